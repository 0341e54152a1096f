//! The checks of a plan. Each reads the cluster at most, and gives findings.

mod crds;
mod data;
mod deletion;
mod permissions;
mod release;
mod server;
mod sharing;

pub(super) use permissions::permissions;
pub(crate) use release::{busy, version_step};
pub(super) use release::{drift, failing, versions};
pub(super) use server::rehearse;

use super::transition::Facts;
use crate::Result;
use crate::cluster::Cluster;
use crate::plan::Finding;

/// The checks that need no dry run.
pub(super) async fn all(cluster: &Cluster, facts: Facts<'_>) -> Result<Vec<Finding>> {
    let (crds, data, deletion, sharing, health) = futures::join!(
        crds::check(cluster, facts),
        data::check(cluster, facts),
        deletion::check(cluster, facts),
        sharing::check(cluster, facts),
        release::health(cluster, facts),
    );
    Ok([release::record(facts), crds, data?, deletion, sharing, health].concat())
}
