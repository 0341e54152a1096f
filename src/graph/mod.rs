//! What else a change touches: what owns, mounts, reads, selects, serves and scales what.
//!
//! A [`Graph`] is pure, over any set of objects, live or planned. The functions that take a view extend it outwards from what
//! a plan touches, and say what they could not read.

mod claims;
mod data_paths;
mod dependents;
mod edges;
pub mod mounts;
mod order;
mod owners;
mod references;
mod related;
mod releases;
mod serves;

pub use claims::{Set, claims_of, makes_claims};
pub use data_paths::data_paths;
pub use dependents::dependents;
pub use edges::Graph;
pub use order::{collected, generations, owners_first};
pub use owners::{Children, Descendants, Doomed, children, doomed_among, doomed_claims, may_own_claims};
pub use references::{can_be_needed, names, pod_references, reads_key, scale_target, uses};
pub use related::{Gap, Reach, RelatedObjects};
pub use releases::{Interest, interests};
pub use serves::{CallingWebhooks, Served, Webhooks, services_selecting, webhooks_calling};
