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
}

impl Release {
    /// Waits for the Lease to expire. Gives the run that holds it if that renews it meanwhile, and so is alive.
    pub(crate) async fn outlive_lease(
        &self,
        cluster: &Cluster,
        waiting: impl Fn(&Holder),
    ) -> ApiResult<Option<Holder>> {
        let Some(first) = self.lease_holder(cluster).await? else { return Ok(None) };
        waiting(&first);
        // A Lease that is dated far ahead must not keep us for ever.
        for _ in 0..LEASE_SECONDS * 4 + 8 {
            tokio::time::sleep(std::time::Duration::from_millis(250)).await;
            match self.lease_holder(cluster).await? {
                Some(holder) if holder == first => {}
                changed => return Ok(changed),
            }
        }
        Ok(Some(first))
    }

    pub(crate) fn lease_target(&self) -> Target {
        Resource::leases().target(&self.namespace, &format!("chartup.{}", self.name))
    }

    /// The run whose Lease has not expired.
    pub(crate) async fn lease_holder(&self, cluster: &Cluster) -> ApiResult<Option<Holder>> {
        let lease = cluster.get(&self.lease_target()).await?;
        Ok(lease.as_ref().and_then(Holder::of).filter(|holder| holder.expires > cluster.now()))
    }
}
