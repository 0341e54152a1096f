//! CustomResourceDefinitions: their schemas, their objects, and who updates them.

mod definition;
pub mod diff;
pub mod impact;
mod listing;
pub mod policy;
pub mod storage;

pub use crschema::{prune, validate};
pub use definition::Crd;
pub use listing::{existing, names_in_groups};
