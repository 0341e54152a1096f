//! Prunes, defaults and validates custom resources as the Kubernetes API server does, without a server.

mod formats;
mod path;
mod pattern;
pub mod prune;
mod rules;
mod schema;
pub mod validate;

pub use path::join;
pub use rules::Condition;

/// Runs one level of a recursion, on a new piece of stack if this one is nearly spent.
fn with_stack<T>(level: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(512 << 10, 4 << 20, level)
}
