//! Threads whose stacks are deep enough for nested values.

use crate::{Error, Result};

/// Enough for walks over values that are nested up to the limit, whatever the caller's stack.
const STACK_BYTES: usize = 64 << 20;

/// Runs `work` on a thread with a deep stack, while this thread runs `meanwhile`.
pub(crate) fn on_deep_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send, meanwhile: impl FnOnce()) -> Result<T> {
    std::thread::scope(|scope| {
        let worker = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        let worker = worker.map_err(|error| Error::new(format!("cannot start a thread: {error}")))?;
        meanwhile();
        worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// On a thread with a deep stack, which nothing waits for.
pub(crate) fn drop_elsewhere(value: impl Send + 'static) {
    let _ = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || drop(value));
}

/// As [`on_deep_stack`], with both results.
pub(crate) fn join<A: Send, B>(there: impl FnOnce() -> Result<A> + Send, here: impl FnOnce() -> B) -> Result<(A, B)> {
    let mut result = None;
    let other = on_deep_stack(there, || result = Some(here()))?;
    Ok((other, result.expect("it runs once the thread has started")))
}
