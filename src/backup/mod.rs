//! Backups on disk: a folder of plain YAML under an index. `docs/formats.md` describes them.

mod capture;
mod folder;
mod index;
mod order;

pub use capture::{Capture, Sheet};
pub use folder::{Backup, Shelf};
pub use index::{Entry, Index, Role};
pub use order::owners_first;
