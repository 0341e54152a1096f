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
