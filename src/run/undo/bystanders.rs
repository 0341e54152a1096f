//! What has happened to the release's objects during a run, other than by its steps. Mostly that is a hook's doing.

use std::collections::HashSet;

use serde_json::Value;

use crate::Result;
use crate::cluster::{Resource, Target};
use crate::object::{Fields, ObjectId};
use crate::plan::{Apply, Ensure, Plan, Rebind, Step};
use crate::run::context::Run;

#[derive(Default)]
pub(super) struct Harm {
    /// Each brings an object back, or its rendered fields.
    pub remedies: Vec<Step>,
    /// For claims that have gone, and whose volumes are still there.
    pub rebinds: Vec<Rebind>,
    /// Objects that have gone with their data.
    pub losses: Vec<ObjectId>,
}

impl Harm {
    pub async fn observe(run: &Run, forward: &Plan) -> Result<Self> {
        let progress = run.journal.progress().clone();
        let begun: Vec<_> = progress.begun(forward).map(|(step, _)| step).collect();
        let has_run_hooks = begun.iter().any(|step| matches!(step, Step::Hook(_)));
        // Undoing a step makes its object anew, which would not do for data.
        let is_own_doing = |step: &&&Step| step.manifest().is_none_or(|it| it.recreate || !it.target.id().holds_data());
        let touched: HashSet<_> =
            begun.iter().filter(is_own_doing).filter_map(|step| Some(step.target()?.id())).collect();
        let bystanders =
            forward.steps().filter(|step| step.manifest().is_some() || matches!(step, Step::Delete { .. }));
        let bystanders: Vec<_> = bystanders
            .filter_map(|step| Some((step.source()?, step.manifest())))
            .filter_map(|(target, apply)| Some((present(run.before.get(&target.id()))?, target, apply)))
            .filter(|(_, target, _)| !touched.contains(&target.id()) && !target.id().runs_once())
            .collect();
        let live = run.cluster.get_many(bystanders.iter().map(|(_, target, _)| target)).await?;

        let mut harm = Self::default();
        for (before, target, apply) in bystanders {
            match present(live.get(&target.id())) {
                Some(live) => {
                    harm.remedies.extend(apply.filter(|_| has_run_hooks).and_then(|it| unedit(it, before, live)))
                }
                None if target.id().holds_data() => harm.note_gone_data(run, target, before).await,
                None => harm.remedies.push(Step::Create { target, object: before.clone() }),
            }
        }
        Ok(harm)
    }

    async fn note_gone_data(&mut self, run: &Run, target: Target, before: &Value) {
        if target.id().is("", "PersistentVolumeClaim") && before["status"]["phase"] == "Pending" {
            return self.remedies.push(Step::Create { target, object: before.clone() });
        }
        let volumes = Resource { namespaced: false, ..Resource::core("PersistentVolume") };
        let volume = volumes.target("", before.text("/spec/volumeName"));
        let live = if volume.name.is_empty() { None } else { run.cluster.get(&volume).await.ok().flatten() };
        match present(live.as_ref()).map(|live| live.text("/spec/persistentVolumeReclaimPolicy")) {
            Some(policy @ "Retain") => {
                let claim = (target, before.clone());
                self.rebinds.push(Rebind { volume, policy: policy.into(), from: claim.clone(), to: claim });
            }
            _ => self.losses.push(target.id()),
        }
    }
}

fn present(object: Option<&Value>) -> Option<&Value> {
    object.filter(|object| !object.is_terminating())
}

/// Applies the old manifest again, unless the object had drifted from it before the run.
fn unedit(apply: &Apply, before: &Value, live: &Value) -> Option<Step> {
    let object = apply.previous.last().filter(|old| old.api_version() == before.api_version())?.clone();
    let (target, previous) = (apply.current.clone(), vec![object.clone()]);
    let old = Apply { current: target.clone(), target, object, previous, recreate: false };
    let ensure = Ensure::new(&old, before);
    (!old.target.id().is_crd() && old.changes(before).is_empty() && !ensure.is_met_by(live))
        .then(|| Step::Ensure(ensure.into()))
}
