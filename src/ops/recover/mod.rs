//! What comes after a run: finds those that have not ended, and plans the undoing of those that have.

mod records;
mod undo;
mod unfinished;

pub use records::plan_recovery;
pub use undo::plan_undo;
pub use unfinished::{DeadRun, Scope, Unfinished, blocking_run, unfinished, unfinished_writes};
