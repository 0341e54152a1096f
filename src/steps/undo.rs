//! What undoing does to each object that a run has written.

use std::collections::{BTreeMap, HashSet};

use serde_json::Value;

use super::{orphans, stop};
use crate::cluster::Target;
use crate::crd::Crd;
use crate::helm::is_kept;
use crate::object::ready::{Readiness, is_workload, readiness};
use crate::object::{ADMISSION_GROUP, Fields, ObjectId, is_built_in, set_owners};
use crate::plan::{
    Action, AdoptStep, Change, Effect, Finding, Operation, Plan, Rebind, ReleaseStep, Reversed, Revert, Step, Verb,
};
use crate::runner::{Objects, Run};
use crate::store::Progress;

/// All that is known of the run that is to be undone.
pub struct Past<'a> {
    pub id: &'a str,
    pub plan: &'a Plan,
    /// The steps that may have had an effect, each with the object that it is known to have left.
    pub begun: Vec<(&'a Step, Option<&'a Value>)>,
    pub before: &'a Objects,
    /// As a step names it.
    pub backup: &'a str,
    /// `None` if it succeeded.
    pub failure: Option<&'a str>,
}

impl<'a> Past<'a> {
    pub fn failed(run: &'a Run, plan: &'a Plan, journal: &'a Progress, reason: &'a str) -> Self {
        let begun = journal.begun(plan).collect();
        Self { id: &run.id, plan, begun, before: &run.before, backup: &run.id, failure: Some(reason) }
    }
}

impl Plan {
    /// The start of the plan that undoes this one.
    pub(crate) fn way_back(&self) -> Self {
        Self::new(Operation::Undo, format!("Undo: {}", self.title), self.cluster.clone(), self.settings.clone())
    }
}

/// What has happened to the objects during a run, other than by its steps. Mostly that is a hook's doing.
#[derive(Default)]
pub struct SideEffects {
    /// Each brings an object back, or its rendered fields.
    pub remedies: Vec<Step>,
    /// For claims that have gone, and whose volumes are still there.
    pub rebinds: Vec<Rebind>,
    /// Objects that have gone with their data, each with what the user must know.
    pub losses: Vec<(Target, String)>,
    /// Objects that others need by now, just as the run has left them.
    pub spared: Vec<ObjectId>,
    /// The CRDs that the release's operator converts for, as they are now.
    pub converted: Vec<Converted>,
    pub findings: Vec<Finding>,
}

pub struct Converted {
    pub live: Value,
    /// Its conversion webhook has no ready pod.
    pub is_down: bool,
}

/// What a step of the way back shows in the preview.
pub fn changes(step: &Step) -> Vec<Change> {
    let effects = step.effects();
    let change = |effect: &Effect| match effect.verb {
        Verb::Create if effect.is_sure => Some(Change::new(effect.target.id(), Action::Create)),
        Verb::Delete if effect.is_sure => Some(Change::new(effect.target.id(), Action::Delete)),
        _ => None,
    };
    match step {
        Step::Revert(it) => vec![Change::between(it.target.id(), it.after.as_ref().unwrap_or(&it.before), &it.before)],
        Step::Hook(_) | Step::DeleteHook { .. } => Vec::new(),
        _ if effects.subject.is_none() && !effects.is_open_ended => Vec::new(),
        _ => effects.named().filter_map(change).collect(),
    }
}

/// An object that the run has, or may have, written.
struct Touched<'a> {
    target: Target,
    /// In order.
    steps: Vec<&'a Step>,
    /// As the last of them left it, if that is known.
    after: Option<&'a Value>,
}

impl Touched<'_> {
    fn any(&self, is: impl Fn(&Step) -> bool) -> bool {
        self.steps.iter().any(|step| is(step))
    }

    /// What a move has withdrawn may have been written to since the backup, as by a pod that was stopping.
    fn last_state(&self, before: &Value) -> Value {
        let is_withdrawn = matches!(self.steps.last(), Some(Step::Adopt(AdoptStep::Withdraw { .. })));
        let mut state = self.after.filter(|_| is_withdrawn).unwrap_or(before).clone();
        set_owners(&mut state, before.owners().to_vec());
        state
    }

    /// What the run has made of it. Patches alone tell that even if their replies were lost.
    fn result(&self, before: &Value) -> Option<Value> {
        let patched = self.steps.iter().try_fold(before.clone(), |mut object, step| {
            let Step::Patch { patch, .. } = step else { return None };
            json_patch::merge(&mut object, patch);
            Some(object)
        });
        patched.or_else(|| self.after.filter(|after| after.api_version() == before.api_version()).cloned())
    }
}

/// The steps back, sorted by when they must run.
#[derive(Default)]
pub struct UndoSteps {
    pub hooks: Vec<Step>,
    pub new_webhooks: Vec<Step>,
    pub new_resources: Vec<Step>,
    pub rescues: Vec<Step>,
    pub storage: Vec<Step>,
    pub converters: Vec<Step>,
    pub crds: Vec<Step>,
    /// For when the old operator is back.
    pub last_storage: Vec<Step>,
    pub last_crds: Vec<Step>,
    pub refills: Vec<Step>,
    pub rebinds: Vec<Rebind>,
    pub objects: Vec<Step>,
    pub new_objects: Vec<Step>,
    /// The waits for the pods of those.
    pub stopping: Vec<Step>,
    /// What a move has copied.
    pub copies: Vec<Target>,
    pub new_crds: Vec<Step>,
    /// Each gives a child back the owners that a move has deleted.
    pub adoptions: Vec<Step>,
    pub owners: Vec<(Target, String)>,
    pub waits: Vec<Target>,
    pub findings: Vec<Finding>,
}

impl UndoSteps {
    /// `repairs` take back what failed revisions had changed before the run.
    pub fn back_from(past: &Past, side_effects: &SideEffects, repairs: Vec<Step>) -> Self {
        let mut all = BTreeMap::<_, Touched>::new();
        for (step, after) in past.begun.iter().copied() {
            let Some(target) = step.target() else { continue };
            let touched = all.entry(target.id()).or_insert(Touched { target, steps: Vec::new(), after });
            touched.steps.push(step);
            touched.after = after;
        }
        let mut back = Self::default();
        // Once a volume is held its claim may go with its workload, before the volume's own step has begun.
        let is_held = |rebind: &&Rebind| all.contains_key(&rebind.volume.id()) || all.contains_key(&rebind.from.0.id());
        back.rebinds.extend(past.plan.steps().filter_map(Step::rebind).filter(is_held).map(Rebind::reversed));
        let rebound: HashSet<_> = back.rebinds.iter().map(|rebind| rebind.volume.id()).collect();
        back.rebinds.extend(side_effects.rebinds.iter().filter(|it| !rebound.contains(&it.volume.id())).cloned());

        let rebound =
            back.rebinds.iter().flat_map(|rebind| [&rebind.volume, &rebind.from.0, &rebind.to.0].map(Target::id));
        let covered: HashSet<_> = repairs
            .iter()
            .filter_map(Step::target)
            .map(|target| target.id())
            .chain(rebound)
            .chain(side_effects.losses.iter().map(|(target, _)| target.id()))
            .chain(side_effects.spared.iter().cloned())
            .collect();
        let orphans = orphans::find(past);
        back.adoptions.extend(orphans.values().map(|orphan| orphan.adoption.clone()));
        for (id, touched) in all.iter().filter(|(id, _)| !covered.contains(id)) {
            match orphans.get(id).map(|orphan| &orphan.object).or(past.before.get(id)) {
                Some(before) => back.put_back(touched, before, past),
                None => back.take_away(touched, past),
            }
        }
        for step in &side_effects.remedies {
            let Some(target) = step.target().filter(|target| !covered.contains(&target.id())) else { continue };
            let step = match (step, orphans.get(&target.id())) {
                (Step::Create { .. }, Some(orphan)) => {
                    Step::Create { target: target.clone(), object: orphan.object.clone() }
                }
                _ => step.clone(),
            };
            back.remedy(step, &past.before[&target.id()], target);
        }
        for converted in side_effects.converted.iter().filter(|it| !covered.contains(&ObjectId::of(&it.live))) {
            let id = ObjectId::of(&converted.live);
            past.before.get(&id).inspect(|before| back.converted(converted, before, all.contains_key(&id)));
        }
        repairs.into_iter().for_each(|step| back.repair(step));
        back
    }

    fn take_away(&mut self, touched: &Touched, past: &Past) {
        let (id, target) = (touched.target.id(), touched.target.clone());
        let written: Vec<_> = touched.steps.iter().flat_map(|step| step.effects().objects).collect();
        let mut releases = past.plan.releases.iter().map(|planned| &planned.release);
        let owner = releases.find(|release| written.first().is_some_and(|object| release.owns(object))).cloned();
        // Undoing a later upgrade may have recreated the release's object.
        let may_be_recreated = owner.is_some() && past.failure.is_none() && past.plan.operation == Operation::Upgrade;
        let uid = touched.after.filter(|_| !may_be_recreated).map(|after| after.uid().to_owned());
        match () {
            () if matches!(touched.steps[0], Step::Adopt(AdoptStep::Carry { .. })) => {
                self.copies.extend(touched.steps[0].target())
            }
            () if written.is_empty() => {}
            () if id.holds_data() => self.findings.push(Finding::may_hold_data(id)),
            () if id.is_crd() => self.new_crds.push(Step::DropCrd { name: id.name }),
            () if matches!(touched.steps[0], Step::Hook(_)) => {
                self.hooks.push(Step::DeleteHook { target, spare_failed: true })
            }
            () if owner.is_some() || uid.is_some() => {
                self.stopping.extend(stop::await_stopped(&target, written[0]).filter(|_| !is_kept(written[0])));
                self.delete(Step::Delete { target, uid, owner })
            }
            () => {}
        }
    }

    fn put_back(&mut self, touched: &Touched, before: &Value, past: &Past) {
        let (id, is_hook) = (touched.target.id(), matches!(touched.steps[0], Step::Hook(_)));
        let was_made_for_another = past.before.get(&id).is_some_and(|it| !it.owners().is_empty());
        if (is_hook || was_made_for_another) && id.runs_once() {
            return;
        }
        let target = touched.target.in_version_of(before);
        let was_deleted = touched.any(Step::deletes);
        let recreate = touched.any(|step| matches!(step, Step::Apply(apply) if apply.recreate));
        if was_deleted && matches!(touched.steps.last(), Some(Step::Apply(_))) {
            self.take_away(touched, past);
        }
        // A move was to point it at the new namespace, and the new operator may have done that itself.
        let repoints = |step: &Step| matches!(step, Step::Create { target: it, .. } if *it == touched.target);
        if was_deleted && id.is_webhook_configuration() && past.plan.steps().any(repoints) {
            self.delete(Step::Delete { target: target.clone(), uid: None, owner: None });
        }
        let revert = match was_deleted {
            // If somebody has recreated it since, theirs stays.
            true => Step::Create { target: target.clone(), object: touched.last_state(before) },
            false => {
                let reverses = match touched.any(|step| step.effects().named().any(|effect| effect.verb != Verb::Patch))
                {
                    true if recreate => Reversed::Recreation,
                    true => Reversed::Apply,
                    false => Reversed::Patch,
                };
                let after = touched.result(before).filter(|_| !is_hook);
                Step::from(Revert { target: target.clone(), before: before.clone(), after, reverses })
            }
        };
        if id.is_crd() {
            self.crd(touched, before, past);
            self.crds.push(revert);
        } else if is_hook {
            self.hooks.push(revert);
        } else {
            self.wait_if_it_was_ready(&target, before);
            if recreate || was_deleted {
                self.owners.push((target, before.uid().to_owned()));
            }
            self.objects.push(revert);
        }
    }

    fn wait_if_it_was_ready(&mut self, target: &Target, before: &Value) {
        if is_workload(before) && readiness(before) == Readiness::Ready {
            self.waits.push(target.clone());
        }
    }

    fn remedy(&mut self, step: Step, before: &Value, target: Target) {
        self.wait_if_it_was_ready(&target, before);
        if matches!(step, Step::Create { .. }) {
            self.owners.push((target.clone(), before.uid().to_owned()));
        }
        if target.id().is_crd() { self.crds.push(step) } else { self.objects.push(step) }
    }

    fn crd(&mut self, touched: &Touched, before: &Value, past: &Past) {
        let mut definitions = touched.steps.iter().filter_map(|step| match step {
            Step::MoveStorage { definition } => Some(definition),
            step => step.effects().objects.first().copied(),
        });
        let Some(newer) = definitions.next_back() else { return };
        let (rescue, storage, refill) = Step::around_older_crd(Crd(before), Crd(newer), Some(past.backup));
        self.rescues.extend(rescue);
        self.storage.extend(storage);
        self.refills.extend(refill);
    }

    /// An operator may have changed the CRD itself, so this goes by the live one.
    fn converted(&mut self, Converted { live, is_down }: &Converted, before: &Value, is_touched: bool) {
        let (old, new) = (Crd(before), Crd(live));
        let is_its = |step: &Step| match step {
            Step::Rescue { definition } | Step::MoveStorage { definition } => definition.name() == old.name(),
            _ => false,
        };
        let (rescue, storage, _) = Step::around_older_crd(old, new, None);
        if storage.is_none() && old.converts_by_webhook() {
            return;
        }
        self.rescues.extend(rescue.filter(|_| !self.rescues.iter().any(is_its)));
        self.storage.retain(|step| !is_its(step));
        let old_converts_all = old.converts_by_webhook() && new.versions().all(|it| old.version(it).is_some());
        if old_converts_all && *is_down {
            self.last_storage.extend(storage)
        } else {
            self.storage.extend(storage)
        }
        if !old_converts_all {
            self.converters.push(Step::Release(ReleaseStep::KeepConverter { definition: before.clone() }));
        }
        let (target, before, after) = (Target::crd(old.name()), before.clone(), Some(live.clone()));
        let revert = Step::from(Revert { target, before, after, reverses: Reversed::Patch });
        if !is_touched {
            self.crds.push(revert.clone());
        }
        // Until it is gone, the new operator may put its webhook in again.
        if !old.converts_by_webhook() {
            self.last_crds.push(revert);
        }
    }

    fn delete(&mut self, step: Step) {
        match step.target().map(|target| target.resource.group.clone()).as_deref() {
            Some(ADMISSION_GROUP) => self.new_webhooks.push(step),
            Some(group) if !is_built_in(group) => self.new_resources.push(step),
            _ => self.new_objects.push(step),
        }
    }

    fn repair(&mut self, step: Step) {
        match &step {
            Step::Apply(apply) => {
                if is_workload(&apply.object) {
                    self.waits.push(apply.target.clone());
                }
                self.objects.push(step);
            }
            _ => self.delete(step),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::plan::samples::*;

    fn way_back(step: Step, before: &[&Value], side_effects: &SideEffects) -> Vec<String> {
        let plan = &mut plan(Operation::Upgrade, [step.clone()]);
        plan.releases.push(crate::plan::PlannedRelease::new(&history(&[]), crate::plan::RecordAction::Add));
        let past =
            Past { id: RUN, plan, begun: vec![(&step, None)], before: &by_id(before), backup: RUN, failure: Some("") };
        let it = UndoSteps::back_from(&past, side_effects, Vec::new());
        let steps =
            [it.new_resources, it.rescues, it.storage, it.crds, it.refills, it.objects, it.new_objects, it.new_crds];
        steps.iter().flatten().map(Step::to_string).chain(it.findings.iter().map(|it| it.code.to_string())).collect()
    }

    #[test]
    fn each_write_has_its_way_back_and_none_deletes_data() {
        let (map, data, cart) = (config_map("a", "1"), claim("data"), widget("cart", json!({})));
        let (old_crd, new_crd) = (widget_crd(&["old"]), widget_crd(&["new"]));
        let mut unmarked = map.clone();
        unmarked["metadata"]["annotations"].take();
        let around_crd = [
            "save the newer fields of widgets.example.io",
            "put back CustomResourceDefinition/widgets.example.io",
            "put back the pruned fields of widgets.example.io",
        ];
        for (step, before, expected) in [
            (apply(&config_map("a", "2")), &[&map][..], &["put back ConfigMap/shop/a"][..]),
            (apply(&map), &[], &["delete ConfigMap/shop/a"]),
            (apply(&cart), &[], &["delete Widget/shop/cart"]),
            (apply(&unmarked), &[], &[]),
            (apply(&data), &[], &["object-kept"]),
            (delete(&map), &[&map], &["create ConfigMap/shop/a"]),
            (delete(&map), &[], &[]),
            (apply(&new_crd), &[], &["delete CRD widgets.example.io"]),
            (apply(&new_crd), &[&old_crd], &around_crd),
        ] {
            assert_eq!(way_back(step.clone(), before, &SideEffects::default()), expected, "{step}");
        }
    }

    #[test]
    fn a_claim_that_has_lost_its_data_does_not_come_back_empty() {
        let data = claim("data");
        let side_effects = SideEffects { losses: vec![(target(&data), String::new())], ..SideEffects::default() };
        assert!(way_back(apply(&data), &[&data], &side_effects).is_empty());
    }
}
