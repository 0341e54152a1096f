//! The API server: requests, typed errors, discovery, and the read-only [`View`].

mod backend;
mod client;
mod connect;
mod discovery;
mod error;
mod fence;
mod kubeconfig;
mod login;
mod offline;
mod oidc;
mod overlay;
mod read;
mod resource;
mod rights;
mod throttle;
mod transport;
mod view;
mod watch;
mod write;

pub use backend::Backend;
pub use connect::{Cluster, ConnectOptions, Identity};
pub use discovery::Discovery;
pub use error::{Absent, ApiError, ApiResult, ErrorKind};
pub use fence::{Fence, Permit};
pub use kubeconfig::Endpoint;
pub use overlay::{ComingCrd, Fate, Layer};
pub use read::Listing;
pub use resource::{Resource, ResourceNames, Target};
pub use rights::{Need, Needs};
pub use throttle::Rate;
pub use transport::{Request, Warnings};
pub use view::View;
pub use watch::Change;
pub use write::{Patch, Propagation, Writer};

/// How many requests are in flight at once: enough to hide latency, and well within a client's usual share.
pub const CONCURRENCY: usize = 32;
