//! Finds the objects that one release of a stack stops rendering while another starts to.

use std::collections::{HashMap, HashSet};

use super::ReleasePlan;
use super::planner::Prepared;
use crate::cluster::View;
use crate::helm::Record;
use crate::helm::manifest::{Placed, placed_objects};
use crate::ops::release::Pass;
use crate::plan::Code;

fn objects<'a>(records: impl IntoIterator<Item = &'a Record>, prepared: &Prepared) -> Vec<Placed> {
    let placed = |record| placed_objects(record, prepared.release(), &prepared.state.discovery).unwrap_or_default();
    records.into_iter().flat_map(placed).collect()
}

/// `planned` has each release's plan, with the records that its steps aim at. An object that cannot be read does not
/// pass, and the finding about its owner stands.
pub(super) async fn find(view: &View, planned: &[(&Prepared, &ReleasePlan, &[Record])]) -> Vec<Pass> {
    let mut passes = Vec::new();
    for (taker, plan, records) in planned.iter().filter(|(taker, ..)| taker.state.controller.is_none()) {
        let findings = plan.steps.iter().flat_map(|step| step.plan.findings());
        let refusals = findings.filter(|it| matches!(it.code, Code::ForeignOwner | Code::NotRestored));
        let named: HashSet<_> = refusals.flat_map(|finding| &finding.objects).collect();
        if named.is_empty() {
            continue;
        }
        let wanted = objects(*records, taker).into_iter().map(|placed| placed.target);
        let wanted: Vec<_> = wanted.filter(|target| named.contains(&target.id().to_string())).collect();
        let live = view.present().get_many_as_stored(&Vec::from_iter(&wanted), &taker.state.discovery).await;
        let live = live.unwrap_or_default();
        for (giver, _, records) in planned.iter().filter(|(giver, ..)| giver.release() != taker.release()) {
            let owned: Vec<_> = live.iter().filter(|(_, live)| giver.release().owns(live)).map(|(id, _)| id).collect();
            if owned.is_empty() {
                continue;
            }
            let kept: HashSet<_> = objects(records.last(), giver).iter().map(|it| it.target.id()).collect();
            let mut manifests: HashMap<_, _> =
                objects(&giver.state.present, giver).into_iter().map(|it| (it.target.id(), it.object)).collect();
            for id in owned.into_iter().filter(|id| !kept.contains(id)) {
                let (from, to) = (giver.release().clone(), taker.release().clone());
                passes.push(Pass { id: id.clone(), from, to, manifest: manifests.remove(id) });
            }
        }
    }
    // Of two that want one object, the first takes it, and the second is refused.
    passes.sort_by(|a, b| a.id.cmp(&b.id));
    passes.dedup_by(|a, b| a.id == b.id);
    passes
}
