//! The connection to the API server: requests, discovery, lists and watches.

mod ancestry;
mod connect;
mod discovery;
mod error;
mod fence;
mod kubeconfig;
mod login;
mod read;
mod resource;
mod rights;
mod throttle;
mod transport;
mod watch;
mod write;

pub use ancestry::{Children, Doomed};
pub use connect::{Cluster, ConnectOptions, Identity};
pub use discovery::Discovery;
pub use error::{Absent, ApiError, ApiResult};
pub use fence::{Fence, Permit};
pub use kubeconfig::Endpoint;
pub use read::Listing;
pub use resource::{Resource, Target};
pub use rights::{Need, Needs};
pub use transport::Request;
pub use watch::Change;
pub use write::{Patch, Propagation, Writer};

/// How many requests are in flight at once: enough to hide latency, and well within a client's usual share.
pub const CONCURRENCY: usize = 32;
