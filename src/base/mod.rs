//! What all the rest needs, and what knows nothing of Kubernetes: errors, text and files.

pub mod compressed;
pub mod document;
pub mod error;
pub mod files;
pub mod json;
pub mod keys;
pub mod shared;
pub mod text;
