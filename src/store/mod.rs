//! Where runs are kept: each one's backup, plan and journal. `docs/formats.md` describes the files.
//!
//! Its calls block. The journal's, which a run makes all the time, and the writing of a backup are moved off the async threads.

mod backup;
mod bucket;
mod capture;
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

/// Maps items on several threads, since each may cost a round trip to a bucket.
pub fn side_by_side<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    const THREADS: usize = 16;
    let work_on = &|share: &[T]| Vec::from_iter(share.iter().map(&work));
    if items.len() < 4 {
        return work_on(items);
    }
    std::thread::scope(|scope| {
        let shares = items.chunks(items.len().div_ceil(THREADS));
        let thread = || std::thread::Builder::new().stack_size(crate::base::json::STACK);
        let start = |share| (share, thread().spawn_scoped(scope, move || work_on(share)));
        let threads: Vec<_> = shares.map(start).collect();
        let end = |(share, thread): (_, std::io::Result<std::thread::ScopedJoinHandle<_>>)| match thread {
            Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            Err(_) => work_on(share),
        };
        threads.into_iter().flat_map(end).collect()
    })
}
