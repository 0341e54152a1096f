//! The claims that StatefulSets have made, which no manifest lists.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::cluster::{ApiResult, Listing, Resource, View};
use crate::object::workload::{claim_ordinal, deletes_claims_when_scaled};
use crate::object::{Fields, ObjectId};

/// A live StatefulSet, with the ordinal from which its claims may go at any time.
pub struct Set<'a> {
    live: &'a Value,
    transient_from: i64,
}

impl<'a> Set<'a> {
    pub fn new(live: &'a Value, manifests: &[&Value]) -> Self {
        // Beyond the replicas that the chart asks for, they are an autoscaler's.
        let replicas = manifests.iter().filter_map(|set| set.at("/spec/replicas").as_i64()).max().unwrap_or(1);
        let transient_from = match manifests.iter().chain([&live]).any(|set| deletes_claims_when_scaled(set)) {
            true => live.int("/spec/ordinals/start").saturating_add(replicas),
            false => i64::MAX,
        };
        Self { live, transient_from }
    }

    fn keeps(&self, claim: &Value) -> bool {
        let templates = self.live.items("/spec/volumeClaimTemplates").iter();
        let mut ordinals = templates.filter_map(|template| claim_ordinal(self.live, template, claim));
        self.live.namespace() == claim.namespace() && ordinals.any(|ordinal| i64::from(ordinal) < self.transient_from)
    }
}

pub fn makes_claims(object: &Value) -> bool {
    ObjectId::of(object).is("apps", "StatefulSet") && !object.items("/spec/volumeClaimTemplates").is_empty()
}

/// The metadata of the claims that these have made.
pub async fn claims_of(view: &View, sets: &[Set<'_>]) -> ApiResult<Vec<Value>> {
    let (kind, mut claims) = (Resource::claims(), Vec::new());
    for namespace in sets.iter().map(|set| set.live.namespace()).collect::<BTreeSet<_>>() {
        let listing = Listing::of(&kind).within(namespace).metadata_only();
        let kept = view.list_where(&listing, |claim| sets.iter().any(|set| set.keeps(claim))).await?;
        // The run reads them one by one, which takes another right than listing.
        if let Some(first) = kept.first() {
            view.get_metadata(&kind.target_of(first)).await?;
        }
        claims.extend(kept);
    }
    Ok(claims)
}
