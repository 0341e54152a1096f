//! Work on other threads.

use super::json::STACK;
use crate::{Error, Result};

/// Runs blocking work off the async threads.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|cause| Error::new(format!("internal error: {cause}")))?
}

/// Maps items on several threads: enough to hide the round trips to a bucket.
pub fn side_by_side<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    const THREADS: usize = 16;
    let work_on = &|share: &[T]| Vec::from_iter(share.iter().map(&work));
    if items.len() < 4 {
        return work_on(items);
    }
    std::thread::scope(|scope| {
        let shares = items.chunks(items.len().div_ceil(THREADS));
        let thread = || std::thread::Builder::new().stack_size(STACK);
        let start = |share| (share, thread().spawn_scoped(scope, move || work_on(share)));
        let threads: Vec<_> = shares.map(start).collect();
        let end = |(share, thread): (_, std::io::Result<std::thread::ScopedJoinHandle<_>>)| match thread {
            Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            Err(_) => work_on(share),
        };
        threads.into_iter().flat_map(end).collect()
    })
}
