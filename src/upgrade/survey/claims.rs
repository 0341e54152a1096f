//! The claims that the release's StatefulSets have made, which no manifest lists.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Survey;
use crate::Result;
use crate::cluster::{Cluster, Listing, Resource};
use crate::object::{Fields, claim_ordinal};
use crate::plan::Finding;

impl Survey {
    pub(super) async fn read_set_claims(&mut self, cluster: &Cluster) -> Result<()> {
        // Under this policy an autoscaler may delete claims at any time.
        let is_lasting = |set: &Value| set.text("/spec/persistentVolumeClaimRetentionPolicy/whenScaled") != "Delete";
        let sets = self.items.iter().filter(|item| item.id().is("apps", "StatefulSet") && is_lasting(&item.planned));
        let sets: Vec<_> = sets.filter_map(|item| item.live.as_ref()).filter(|live| is_lasting(live)).collect();
        let with_claims = sets.iter().filter(|set| !set.items("/spec/volumeClaimTemplates").is_empty());
        let claims = Resource::core("PersistentVolumeClaim");
        for namespace in with_claims.map(|set| set.namespace()).collect::<BTreeSet<_>>() {
            let listing = Listing::of(&claims).within(namespace).metadata_only();
            match cluster.list_where(&listing, |claim| sets.iter().any(|set| has_made(set, claim))).await {
                Ok(made) => self.set_claims.extend(made.iter().map(|claim| claims.target_of(claim))),
                Err(error) if error.is_denied() => {
                    self.findings.push(Finding::not_checked("whether the StatefulSets' claims outlast the run", error))
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }
}

fn has_made(set: &Value, claim: &Value) -> bool {
    let mut templates = set.items("/spec/volumeClaimTemplates").iter();
    set.namespace() == claim.namespace() && templates.any(|template| claim_ordinal(set, template, claim).is_some())
}
