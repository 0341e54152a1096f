//! The connection to a cluster, and what tells one cluster from another.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use jiff::{SignedDuration, Timestamp};
use tokio::time::Instant;

use super::kubeconfig::{self, Endpoint};
use super::login::Login;
use super::throttle::{Rate, Throttle};
use crate::Result;

/// Which cluster to talk to, and as whom.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct ConnectOptions {
    /// A kubeconfig to use instead of `KUBECONFIG` or `~/.kube/config`.
    pub kubeconfig: Option<PathBuf>,
    /// A context to use instead of the current one.
    pub context: Option<String>,
    /// A user to impersonate.
    pub as_user: Option<String>,
    /// Groups to impersonate.
    pub as_groups: Vec<String>,
    pub(crate) endpoint: Endpoint,
    pub(crate) rate: Rate,
}

/// A connection to an API server. Clones share it.
#[derive(Clone)]
pub struct Cluster(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub login: Login,
    pub compresses: bool,
    pub server: String,
    pub context: Option<String>,
    pub namespace: String,
    pub throttle: Throttle,
    pub seen: Mutex<Seen>,
}

/// What the replies so far have told about the server.
#[derive(Default)]
pub(super) struct Seen {
    pub answered: bool,
    /// A request has succeeded.
    pub accepted: bool,
    pub last_outage: Option<Instant>,
    pub clock_ahead: SignedDuration,
}

/// What tells one cluster from another.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Identity {
    /// Empty where there is no cluster.
    pub server: String,
    /// The kubeconfig's name for it, which is only for showing, and is not stored.
    pub context: Option<String>,
    /// The uid of `kube-system`, where the user may read it.
    pub uid: Option<String>,
}

impl Identity {
    pub fn is_same(&self, other: &Self) -> bool {
        match (&self.uid, &other.uid) {
            (Some(ours), Some(theirs)) => ours == theirs,
            _ => self.server == other.server,
        }
    }
}

impl Cluster {
    /// Reads the configuration, and runs its credential plugin if it has one. No request is made yet.
    pub async fn connect(options: &ConnectOptions) -> Result<Self> {
        let context = kubeconfig::load(options)?;
        let server = context.server.as_str().trim_end_matches('/').to_owned();
        let (name, namespace) = (context.name.clone(), context.namespace.clone());
        Ok(Self(Arc::new(Shared {
            compresses: context.cluster["disable-compression"] != true,
            login: Login::new(context).await?,
            server,
            context: name,
            namespace,
            throttle: Throttle::new(options.rate),
            seen: Mutex::default(),
        })))
    }

    /// The namespace of the kubeconfig's context.
    pub fn default_namespace(&self) -> &str {
        &self.0.namespace
    }

    /// The time on the server's clock, to the second.
    pub(crate) fn now(&self) -> Timestamp {
        Timestamp::now() + self.seen().clock_ahead
    }

    pub(super) fn seen(&self) -> std::sync::MutexGuard<'_, Seen> {
        self.0.seen.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}
