//! What has happened to the release's objects during a run, other than by its steps. Mostly that is a hook's doing.

use std::collections::{BTreeMap, HashSet};

use serde_json::Value;

use crate::Result;
use crate::cluster::{Resource, Target};
use crate::object::claim::is_unbound_claim;
use crate::object::{Fields, take};
use crate::plan::{Apply, Code, Ensure, Finding, Plan, Rebind, Step};
use crate::runner::{Run, has_lasted};
use crate::steps::undo::SideEffects;

pub async fn observe(run: &Run, forward: &Plan) -> Result<SideEffects> {
    let progress = run.journal.progress().clone();
    let begun: Vec<_> = progress.begun(forward).map(|(step, _)| step).collect();
    let has_run_hooks = begun.iter().any(|step| matches!(step, Step::Hook(_)));
    // Undoing a step recreates its object, which would not do for data.
    let is_own_doing = |step: &&&Step| step.manifest().is_none_or(|it| it.recreate || !it.target.id().holds_data());
    let touched: HashSet<_> = begun.iter().filter(is_own_doing).filter_map(|step| Some(step.target()?.id())).collect();
    let steps = forward.steps().filter(|step| step.manifest().is_some() || matches!(step, Step::Delete { .. }));
    let unlisted = forward.guarded.iter().filter(|target| target.id().holds_data()).map(|it| (it.clone(), None));
    let bystanders: BTreeMap<_, _> = unlisted
        .chain(steps.filter_map(|step| Some((step.endangered().pop()?, step.manifest()))))
        .filter(|(target, _)| !touched.contains(&target.id()) && !target.id().runs_once())
        .filter_map(|(target, apply)| Some((target.id(), (present(run.before.get(&target.id()))?, target, apply))))
        .collect();
    let targets: Vec<_> = bystanders.values().map(|(_, target, _)| target).collect();
    let live = run.view.get_many_as_stored(&targets, &*run.discovery(|_| true).await?).await?;

    let mut side_effects = SideEffects::default();
    for (id, (before, target, apply)) in bystanders {
        let holds_data = id.holds_data() && !is_unbound_claim(before);
        match present(live.get(&id)) {
            live if holds_data && !live.is_some_and(|live| has_lasted(before, live)) => {
                note_gone_data(&mut side_effects, run, target, before, live.is_some()).await
            }
            Some(live) => side_effects.remedies.extend(
                apply
                    .filter(|_| has_run_hooks && live.api_version() == before.api_version())
                    .and_then(|it| unedit(it, before, live)),
            ),
            None => {
                side_effects.findings.push(
                    Finding::new(Code::Drift, format!("{id} was deleted during the run, and comes back"), "")
                        .about([&id]),
                );
                side_effects.remedies.push(Step::Create { target, object: before.clone() });
            }
        }
    }
    Ok(side_effects)
}

async fn note_gone_data(side_effects: &mut SideEffects, run: &Run, target: Target, before: &Value, is_replaced: bool) {
    let volumes = Resource::volumes();
    let (id, volume) = (target.id(), volumes.target("", before.text("/spec/volumeName")));
    let live = if volume.name.is_empty() { Ok(None) } else { run.view.get(&volume).await };
    let policy = live.map(|live| present(live.as_ref()).map(|it| it["spec"]["persistentVolumeReclaimPolicy"].clone()));
    let fate = match policy {
        Ok(Some(policy)) if policy == "Retain" && !is_replaced => {
            // Its owner may have gone, and would take it along again.
            let mut claim = before.clone();
            take(&mut claim, &["metadata", "ownerReferences"]);
            let claim = (target, claim);
            return side_effects.rebinds.push(Rebind {
                volume,
                policy: "Retain".into(),
                from: claim.clone(),
                to: claim,
            });
        }
        Ok(Some(policy)) if policy == "Retain" => format!("its data is still on {volume}: bind that to it again"),
        Ok(_) => "a backup does not hold its contents: restore them before the next upgrade".into(),
        Err(_) => {
            format!("{volume}, which cannot be read, may still hold its data: check that before the next upgrade")
        }
    };
    let what = if is_replaced { "deleted and recreated" } else { "deleted" };
    side_effects.losses.push((target, format!("{id} was {what} during the run, and {fate}")));
}

fn present(object: Option<&Value>) -> Option<&Value> {
    object.filter(|object| !object.is_terminating())
}

/// Applies the old manifest again, unless the object had drifted from it before the run.
fn unedit(apply: &Apply, before: &Value, live: &Value) -> Option<Step> {
    let object = apply.previous.last().filter(|old| old.api_version() == before.api_version())?.clone();
    let old = Apply::new(apply.current.clone(), object.clone(), vec![object]);
    let ensure = Ensure::new(&old, before);
    (!old.target.id().is_crd() && old.changes(before).is_empty() && !ensure.is_met_by(live))
        .then(|| Step::Ensure(ensure.into()))
}
