//! Owners and their children, as the garbage collector sees them.

use std::collections::{BTreeSet, HashMap};

use futures::future::join_all;
use serde_json::Value;

use super::{Absent, ApiResult, Cluster, Discovery, Listing, Resource, Target};
use crate::object::{Fields, ObjectId};

const LONGEST_CHAIN: usize = 4;

/// Objects that are to be deleted, by uid.
pub type Doomed<'a> = HashMap<&'a str, ObjectId>;

#[derive(Default)]
pub struct Children {
    /// The metadata of each.
    pub found: Vec<(Target, Value)>,
    /// The kinds, and API groups, that could not be listed.
    unlisted: BTreeSet<String>,
}

impl Children {
    /// Why there may be more.
    pub fn unlisted_kinds(&self) -> Option<String> {
        (!self.unlisted.is_empty()).then(|| format!("cannot list {}", crate::text::some_of(&self.unlisted, 6)))
    }
}

impl Cluster {
    /// Looks through every kind, in `namespace` or in all, and at cluster scope.
    pub(crate) async fn children(
        &self,
        discovery: &Discovery,
        namespace: &str,
        is_child: impl Fn(&Value) -> bool,
    ) -> Children {
        let kinds: Vec<_> = discovery.listable().into_iter().filter(|kind| kind.kind != "Event").collect();
        let list = async |resource: &Resource| {
            let listing = Listing::of(resource).within(namespace).metadata_only().impatient();
            self.list_where(&listing, &is_child).await.or_absent()
        };
        let lists = join_all(kinds.iter().map(|kind| list(kind)).collect::<Vec<_>>()).await;
        let mut children = Children { found: Vec::new(), unlisted: discovery.unavailable.clone() };
        for (resource, listed) in kinds.into_iter().zip(lists) {
            match listed {
                Ok(found) => children.found.extend(found.into_iter().flatten().map(|it| (resource.target_of(&it), it))),
                Err(_) => drop(children.unlisted.insert(resource.qualified())),
            }
        }
        children
    }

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
