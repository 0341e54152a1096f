//! The Lease that tells a live run from a dead one. Helm is kept out by the pending record, not by this.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::Release;
use crate::cluster::{ApiResult, Cluster, Resource, Target};
use crate::object::Fields;

/// A run that has not renewed its Lease for this long is dead.
pub const LEASE_SECONDS: u64 = 15;

#[derive(Debug, Clone, PartialEq)]
pub struct Holder {
    pub run: String,
    pub expires: Timestamp,
}

impl Holder {
    pub fn of(lease: &Value) -> Option<Self> {
        let renewed: Timestamp = lease.text("/spec/renewTime").parse().ok()?;
        let expires = renewed.checked_add(SignedDuration::from_secs(lease.int("/spec/leaseDurationSeconds"))).ok()?;
        Some(Self { run: lease["spec"]["holderIdentity"].as_str()?.to_owned(), expires })
    }

    /// The run whose Lease has not expired.
    pub async fn read(cluster: &Cluster, lease: &Target) -> ApiResult<Option<Self>> {
        Ok(cluster.view().get(lease).await?.as_ref().and_then(Self::of).filter(|holder| holder.expires > cluster.now()))
    }

    /// Waits for the Lease to expire. Gives the run that holds it if that renews it meanwhile, and so is alive.
    pub async fn outlive(cluster: &Cluster, lease: &Target, waiting: impl Fn(&Self)) -> ApiResult<Option<Self>> {
        let Some(first) = Self::read(cluster, lease).await? else { return Ok(None) };
        waiting(&first);
        // A Lease that is dated far ahead must not keep us for ever.
        for _ in 0..LEASE_SECONDS * 4 + 8 {
            tokio::time::sleep(std::time::Duration::from_millis(250)).await;
            match Self::read(cluster, lease).await? {
                Some(holder) if holder == first => {}
                changed => return Ok(changed),
            }
        }
        Ok(Some(first))
    }
}

impl Release {
    pub(crate) fn lease_target(&self) -> Target {
        Resource::leases().target(&self.namespace, &format!("chartup.{}", self.name))
    }
}
