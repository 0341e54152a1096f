//! What the garbage collector would take with an object.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use super::{ApiResult, Cluster, Discovery, Listing, Resource};
use crate::object::{Fields, ObjectId};

const LONGEST_CHAIN: usize = 4;

/// Objects that are to be deleted, by uid.
pub type Doomed<'a> = HashMap<&'a str, ObjectId>;

impl Cluster {
    /// The claims that would be collected, each with the doomed object that it descends from.
    pub(crate) async fn doomed_claims<'a>(
        &self,
        discovery: &Discovery,
        doomed: &'a Doomed<'_>,
    ) -> ApiResult<Vec<(Value, &'a ObjectId)>> {
        // An ephemeral volume is meant to go with its pod.
        let is_owned = |claim: &Value| claim.owners().iter().any(|owner| owner.kind() != "Pod");
        let namespaces: BTreeSet<_> = doomed.values().map(|id| id.namespace.as_str()).collect();
        let mut found = Vec::new();
        for namespace in if namespaces.contains("") { BTreeSet::from([""]) } else { namespaces } {
            let listing = Listing::of(&Resource::core("PersistentVolumeClaim")).within(namespace).metadata_only();
            for claim in self.list_where(&listing, is_owned).await? {
                found.extend(self.doomed_ancestor(discovery, &claim, doomed).await.map(|ancestor| (claim, ancestor)));
            }
        }
        Ok(found)
    }

    /// An object is collected once all of its owners have gone.
    async fn doomed_ancestor<'a>(
        &self,
        discovery: &Discovery,
        child: &Value,
        doomed: &'a Doomed<'_>,
    ) -> Option<&'a ObjectId> {
        let mut child = child.clone();
        for _ in 0..LONGEST_CHAIN {
            let (gone, staying): (Vec<_>, Vec<_>) =
                child.owners().iter().partition(|owner| doomed.contains_key(owner.text("/uid")));
            let owner = match staying[..] {
                [] => return doomed.get(gone.first()?.text("/uid")),
                [owner] => owner,
                _ => return None,
            };
            let resource = discovery.nearest(owner.api_version(), owner.kind())?;
            child = self.get(&resource.target(child.namespace(), owner.text("/name"))).await.ok()??;
        }
        None
    }
}
