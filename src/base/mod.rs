//! What all the rest needs, and what knows nothing of Kubernetes: errors, text, files and threads.

pub mod compressed;
pub mod document;
pub mod error;
pub mod files;
pub mod json;
pub mod keys;
pub mod shared;
pub mod text;
pub mod threads;

/// An environment variable. An empty one counts as unset.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
