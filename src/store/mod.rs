//! Where runs are kept: each one's backup, plan and journal. `docs/formats.md` describes the files.

mod backup;
mod capture;
mod folder;
mod index;
mod journal;
mod retention;
mod run;
mod verify;

pub use backup::{Backup, Vanished};
pub use capture::{Capture, YamlFile};
pub use folder::Store;
pub use index::{Entry, Index, Role};
pub use journal::{Ending, Journal, JournalEntry, Progress};
pub use run::{Liveness, OpenRun, PastRun, Superseded, Unreadable};
