//! The claims that the release's StatefulSets have made, which no manifest lists.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Survey;
use crate::Result;
use crate::cluster::{ApiResult, Listing, Resource, View};
use crate::object::workload::claim_ordinal;
use crate::object::{Fields, ObjectId};
use crate::ops::release::ReleaseState;
use crate::plan::Finding;

/// A live StatefulSet, with the ordinal from which its claims may go at any time.
struct Set<'a> {
    live: &'a Value,
    transient_from: i64,
}

impl<'a> Set<'a> {
    fn new(live: &'a Value, manifests: &[&Value]) -> Self {
        let scales_away = |set: &&Value| set.text("/spec/persistentVolumeClaimRetentionPolicy/whenScaled") == "Delete";
        // Beyond the replicas that the chart asks for, they are an autoscaler's.
        let replicas = manifests.iter().filter_map(|set| set.at("/spec/replicas").as_i64()).max().unwrap_or(1);
        let transient_from = match manifests.iter().chain([&live]).any(scales_away) {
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

impl Survey {
    pub(super) async fn read_set_claims(&mut self, view: &View, state: &ReleaseState) -> Result<()> {
        let staying = self.items.iter().filter_map(|item| {
            let manifests: Vec<_> = item.apply.previous.iter().chain([&item.apply.object]).collect();
            Some(Set::new(item.live.as_ref().filter(|live| makes_claims(live))?, &manifests))
        });
        let pruned = self.pruned.iter().map(|pruned| &pruned.live).filter(|live| makes_claims(live));
        let sets: Vec<_> = staying.chain(pruned.map(|live| Set::new(live, &[live]))).collect();
        match claims_of(view, &sets).await {
            Ok(claims) => self.set_claims = claims,
            Err(error) if error.is_denied() => {
                self.findings.push(Finding::not_checked("whether the StatefulSets' claims outlast the run", error))
            }
            Err(error) => return Err(error.into()),
        }
        self.set_claims.retain(|claim| !state.spares(&ObjectId::of(claim)) && !claim.is_terminating());
        Ok(())
    }
}

fn makes_claims(object: &Value) -> bool {
    ObjectId::of(object).is("apps", "StatefulSet") && !object.items("/spec/volumeClaimTemplates").is_empty()
}

async fn claims_of(view: &View, sets: &[Set<'_>]) -> ApiResult<Vec<Value>> {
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
