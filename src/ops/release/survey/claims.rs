//! The claims that the release's StatefulSets have made, which no manifest lists.

use super::Survey;
use crate::Result;
use crate::cluster::View;
use crate::graph::{Set, claims_of, makes_claims};
use crate::object::{Fields, ObjectId};
use crate::ops::release::ReleaseState;
use crate::plan::Finding;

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
