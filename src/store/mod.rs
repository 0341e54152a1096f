//! Where runs are kept: each one's backup, plan and journal. `docs/formats.md` describes the files.
//!
//! Its calls block. The journal's, which a run makes all the time, and the writing of a backup are moved off the async threads.

mod backup;
mod bucket;
mod capture;
mod copies;
mod folder;
mod index;
mod journal;
mod keys;
mod log;
mod place;
mod retention;
mod root;
mod run;
mod vanished;
mod verify;
mod yaml_file;

pub use backup::Backup;
pub use capture::{Capture, Saved};
pub use folder::Folder;
pub use index::{Entry, Index, Purpose, Role, Unread};
pub use journal::{Ending, Journal, JournalEntry, Progress};
pub use keys::Keys;
pub use retention::Surplus;
pub use root::Store;
pub use run::{Liveness, OpenRun, PastRun, RunStatus, Superseded, Unreadable};
pub use vanished::Vanished;
pub use yaml_file::YamlFile;
