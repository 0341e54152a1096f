//! How objects depend on each other: what owns what, and which Services serve which webhooks.

mod order;
mod owners;
mod serves;

pub use order::owners_first;
pub use owners::{Children, Doomed, DoomedClaims, children, doomed_claims};
pub use serves::{CallingWebhooks, services_selecting, webhooks_calling};
