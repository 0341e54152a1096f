//! Turns the facts into stages, in the order that never leaves a child without a live owner.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde_json::{Value, json};

use super::lineage::{Lineage, reference, spec_fields};
use super::pairing::Move;
use super::{MigrateRequest, Survey};
use crate::base::compressed::Compressed;
use crate::base::text::{count, some_of};
use crate::cluster::Target;
use crate::graph::generations;
use crate::object::diff::diff;
use crate::object::merge::merge_patch;
use crate::object::{Fields, ObjectId, set, take, without_server_metadata};
use crate::plan::migration::{MigrationStep, OwnerChange};
use crate::plan::{Action, Change, Code, Expectation, Lock, OnFailure, Operation, Phase, Plan, Settings, Step};
use crate::{Error, Result};

/// Labels and annotations by which a tool knows its objects, and prunes those that it no longer deploys.
const TRACKING_MARKS: [&str; 4] = [
    "argocd.argoproj.io/tracking-id",
    "argocd.argoproj.io/instance",
    "applyset.kubernetes.io/part-of",
    "kapp.k14s.io/app",
];

/// An object that the rules make where it is absent.
pub struct Creation {
    pub target: Target,
    object: Compressed,
    owner: Box<OwnerChange>,
}

pub fn creations(survey: &Survey, moves: &[Move], request: &MigrateRequest) -> Result<Vec<Creation>> {
    let (mut all, mut makers) = (Vec::new(), HashMap::new());
    for each in moves.iter().filter(|_| request.rules.creates()) {
        let (owner, home) = (each.owner(), each.pair.old.namespace.as_str());
        for (place, mut object) in request.rules.creations(&each.old.unpack(), &owner)? {
            let mistake = |what: String, hint: &str| Error::new(format!("{place}: {what}")).with_hint(hint);
            let resource = survey.discovery.find(object.api_version(), object.kind()).ok_or_else(|| {
                let what = format!("the cluster does not serve {} in {}", object.kind(), object.api_version());
                mistake(what, "`kubectl api-resources` shows what it does")
            })?;
            let target =
                resource.target(Some(object.namespace()).filter(|it| !it.is_empty()).unwrap_or(home), object.name());
            if resource.namespaced && (target.namespace.is_empty() || (!home.is_empty() && target.namespace != home)) {
                let hint = "a child is in its owner's namespace; under an owner that has none, name one";
                return Err(mistake(format!("{target} cannot belong to {}", each.pair.new), hint));
            }
            if let Some(other) = makers.insert(target.id(), &each.pair.old) {
                return Err(mistake(
                    format!("{target} is made for {other} too"),
                    "put {{ .owner.metadata.name }} into its name",
                ));
            }
            take(&mut object, &["metadata", "namespace"]);
            if resource.namespaced {
                set(&mut object, &["metadata", "namespace"], target.namespace.as_str());
            }
            let is_other = |it: &&Value| it["name"] != *owner.name() || it.api_version() != owner.api_version();
            let mut owners: Vec<_> = object.owners().iter().filter(is_other).cloned().collect();
            let mut own = reference(&each.pair.new, owner.uid());
            own["controller"] = (!owners.iter().any(|other| other.flag("/controller"))).into();
            owners.push(own);
            set(&mut object, &["metadata", "ownerReferences"], owners);
            all.push(Creation { target, object: Compressed::new(&object), owner: each.pair.owner_change().into() });
        }
    }
    Ok(all)
}

pub fn plan(survey: &Survey, moves: &[Move], creations: Vec<Creation>, request: &MigrateRequest) -> Result<Plan> {
    let settings = Settings { on_failure: OnFailure::UndoUntilCommit, timeout: request.timeout, ..Settings::default() };
    let mut plan = Plan::new(Operation::Migrate, request.title(), survey.identity.clone(), settings);
    let mut work = plan.clone();
    copy(&mut work, survey, moves);
    reparent(&mut work, survey, moves, request)?;
    let earlier: HashSet<_> = moves.iter().filter(|each| each.pair.earlier).map(|each| &each.pair.new).collect();
    let again = some_of(creations.iter().filter(|it| earlier.contains(&it.owner.to)).map(|it| &it.target), 3);
    if !again.is_empty() {
        work.preview.remarks.push(format!("absent, and so made for objects that were migrated earlier: {again}"));
    }
    create(&mut work, creations);
    if !moves.is_empty() && (!work.stages.is_empty() || request.delete_old) {
        work.stage(Phase::Work, "Verify objects and children", verification(survey, moves, request).map(Step::from));
    }
    if request.delete_old {
        delete_old(&mut work, survey, moves);
    }
    match moves.iter().filter(|each| each.pair.earlier).count() {
        0 if moves.is_empty() => work.preview.remarks.push("there is no object to migrate".into()),
        earlier => work.preview.unchanged = earlier,
    }
    if work.stages.is_empty() && survey.kept_stopped.is_at_rest() {
        return Ok(work);
    }
    if !request.delete_old {
        work.preview.remarks.push("the old objects and their CRD stay; --delete-old removes them, now or later".into());
    }
    survey.controllers.around(&survey.kept_stopped, &mut plan, |plan| {
        plan.stages.extend(work.stages);
        plan.preview.changes.extend(work.preview.changes.drain());
        plan.preview.remarks.extend(work.preview.remarks);
    });
    (plan.preview.unchanged, plan.preview.irreversible) = (work.preview.unchanged, work.preview.irreversible);
    (plan.own_lock, plan.selection) = (Some(Lock::of_migration(&request.from)), Some(request.selection()));
    (plan.preview.record_changes, plan.rules) = (true, Some(request.rules.file().clone()));
    if request.namespace.is_empty() {
        plan.backup_crds = vec![request.from.clone(), request.to.clone()];
    } else {
        // The user's rights may end at the namespace.
        plan.backup_objects = moves.iter().flat_map(|each| [each.pair.old.clone(), each.pair.new.clone()]).collect();
    }
    for crd in [&survey.old_crd, &survey.new_crd] {
        plan.expectations.push(Expectation::unchanged(Target::crd(crd.name()), crd));
    }
    survey.children.iter().for_each(|(_, child)| plan.secrets.learn_object(&child.unpack()));
    moves.iter().for_each(|each| plan.secrets.learn_object(&each.old.unpack()));
    Ok(plan)
}

fn copy(plan: &mut Plan, survey: &Survey, moves: &[Move]) {
    let status_apart = survey.has_status_apart();
    let mut steps = Vec::with_capacity(moves.len());
    let mut marks = BTreeSet::new();
    for each in moves {
        let target = each.pair.new.clone();
        if each.present.is_none() {
            let stored = each.stored();
            let fields = diff(&without_server_metadata(&each.old.unpack()), &stored);
            plan.preview.changes.push(Change { fields, ..Change::new(target.id(), Action::Create) });
            steps.push(
                MigrationStep::Copy { pair: each.pair.clone(), object: each.converted.clone(), status_apart }.into(),
            );
            marks.extend(
                TRACKING_MARKS
                    .into_iter()
                    .filter(|mark| !stored.label(mark).is_empty() || !stored.annotation(mark).is_empty()),
            );
        } else if each.gap.needs_status {
            let fields = diff(&json!({}), &json!({"status": each.stored()["status"]}));
            plan.preview.changes.push(Change { fields, ..Change::new(target.id(), Action::Change) });
            steps.push(MigrationStep::Finish { target, status: each.converted.unpack()["status"].clone() }.into());
        }
    }
    plan.stage(Phase::Work, "Copy objects", steps);
    let again = some_of(passed_over(moves), 3);
    if !again.is_empty() {
        let remark = format!("older than the earlier copies, so left out then, or their copies were deleted: {again}");
        plan.preview.remarks.push(remark);
    }
    let names = finalizers(moves.iter().filter(|each| each.present.is_none()));
    if !names.is_empty() {
        let remark = format!("finalizers are not copied, since the new controller might never remove them: {names}");
        plan.preview.remarks.push(remark);
    }
    let marks = some_of(marks, 3);
    if !marks.is_empty() {
        let remark = format!(
            "the copies keep {marks}: let that tool deploy the new kind, or it may prune them with their children"
        );
        plan.preview.remarks.push(remark);
    }
}

/// The old objects that have no copy, although an earlier migration could have seen them.
fn passed_over<'a>(moves: &'a [Move]) -> impl Iterator<Item = &'a Target> {
    let made = |object: &Compressed| object.unpack().text("/metadata/creationTimestamp").to_owned();
    let latest = moves.iter().filter_map(|each| each.present).map(made).max();
    let is_older = move |each: &Move| latest.as_ref().is_some_and(|latest| made(each.old) <= *latest);
    moves.iter().filter(move |each| each.present.is_none() && is_older(each)).map(|each| &each.pair.old)
}

fn finalizers<'a>(moves: impl Iterator<Item = &'a Move<'a>>) -> String {
    let mut names = BTreeSet::new();
    for each in moves {
        names.extend(each.old.unpack().items("/metadata/finalizers").iter().map(|name| name.text("").to_owned()));
    }
    some_of(names, 4)
}

/// A copy is made under the old object's own owners, and so is a child like any other.
fn reparent(plan: &mut Plan, survey: &Survey, moves: &[Move], request: &MigrateRequest) -> Result<()> {
    let by_uid: HashMap<_, _> = moves.iter().map(|each| (each.pair.uid.as_str(), each)).collect();
    let (mut steps, mut kinds) = (Vec::with_capacity(survey.children.len()), BTreeMap::<_, usize>::new());
    let repoint = |target: &Target, owners: &Vec<_>, patch: &Value| {
        Step::from(MigrationStep::Repoint {
            target: target.clone(),
            owners: Compressed::new(owners),
            patch: Compressed::new(patch),
            before: None,
        })
    };
    for (target, child) in &survey.children {
        let child = &child.unpack();
        let (mut changed, mut owners) = (child.clone(), Vec::new());
        for each in child.owners().iter().filter_map(|owner| by_uid.get(owner.text("/uid"))) {
            let is_its_kind = |kind: &str| survey.discovery.is_called(&target.resource, kind);
            request.rules.change_child(&mut changed, is_its_kind, &each.old.unpack(), &each.owner())?;
            owners.push(each.pair.owner_change());
        }
        let mut change = Change::of_owners(target.id(), &owners);
        change.fields.extend(diff(child, &changed));
        plan.preview.changes.push(change);
        *kinds.entry(&target.resource.kind).or_default() += 1;
        steps.push(repoint(target, &owners, &merge_patch(child, &changed)));
    }
    let earlier = LazyCell::new(|| earlier_owners(survey, request));
    let successor =
        |uid: &str| by_uid.get(uid).map(|each| each.pair.owner_change()).or_else(|| earlier.get(uid).cloned());
    for each in moves.iter().filter(|each| each.present.is_none()) {
        let owners: Vec<_> = each.old.unpack().owners().iter().filter_map(|it| successor(it.text("/uid"))).collect();
        if !owners.is_empty() {
            steps.push(repoint(&each.pair.new, &owners, &json!({})));
        }
    }
    plan.stage(Phase::Work, "Re-parent children", steps);
    let found = some_of(kinds.iter().map(|(kind, number)| format!("{number} {kind}")), 12);
    if !found.is_empty() {
        plan.preview.remarks.push(format!("children are re-parented: {found}"));
    }
    Ok(())
}

/// The old objects that earlier runs have copied, by their uids.
fn earlier_owners(survey: &Survey, request: &MigrateRequest) -> HashMap<String, OwnerChange> {
    let owner = |copy: Value| {
        let lineage = Lineage::of(&copy).filter(|lineage| lineage.crd == request.from)?;
        let from = survey.extent.old.target(copy.namespace(), &lineage.name);
        let to = survey.extent.new.target_of(&copy);
        Some((lineage.uid.clone(), OwnerChange { from, from_uid: Some(lineage.uid), to }))
    };
    survey.present.iter().map(Compressed::unpack).filter_map(owner).collect()
}

fn create(plan: &mut Plan, creations: Vec<Creation>) {
    let mut steps = Vec::new();
    for Creation { target, object, owner } in creations {
        let fields = diff(&json!({}), &spec_fields(&object.unpack()));
        plan.preview.changes.push(Change { fields, ..Change::new(target.id(), Action::Create) });
        steps.push(Step::from(MigrationStep::CreateChild { target, object, owner }));
    }
    let made = || steps.iter().filter_map(Step::target).map(|target| target.id());
    for (what, is) in
        [("whatever is done by", ObjectId::runs_once as fn(&_) -> _), ("the creation of", ObjectId::holds_data)]
    {
        let names = some_of(made().filter(is), 2);
        if !names.is_empty() {
            plan.preview.irreversible.push(format!("{what} {names}"));
        }
    }
    plan.stages_by_kind("Create", steps);
}

fn verification(survey: &Survey, moves: &[Move], request: &MigrateRequest) -> [MigrationStep; 2] {
    let ruled =
        survey.discovery.listable().into_iter().filter(|it| request.rules.changes_children_of(it, &survey.discovery));
    let (extent, pairs) = (Box::new(survey.extent.clone()), Vec::from_iter(moves.iter().map(|each| each.pair.clone())));
    let needs_all_kinds = request.delete_old && !request.waivers.permits_all(Code::NotChecked);
    [
        MigrationStep::Verify { extent: extent.clone(), pairs: pairs.clone() },
        MigrationStep::Sweep { extent, pairs, ruled: ruled.cloned().collect(), needs_all_kinds },
    ]
}

fn delete_old(plan: &mut Plan, survey: &Survey, moves: &[Move]) {
    // Children first, so that each still names its owner if it has to be brought back.
    let owned = moves.iter().map(|each| (&each.pair, each.old.unpack().owners().to_vec())).collect();
    for generation in generations(owned, |(pair, owners)| (&pair.uid, owners)).into_iter().rev() {
        let steps = generation.into_iter().map(|(pair, _)| MigrationStep::Retire(pair.clone()).into());
        plan.stage(Phase::Work, "Delete the old objects", steps);
    }
    let (extent, name) = (&survey.extent, survey.old_crd.name());
    if !moves.is_empty() || !survey.leaving.is_empty() {
        let wait = MigrationStep::AwaitCollected { resource: extent.old.clone(), namespace: extent.namespace.clone() };
        plan.stage(Phase::Work, "Wait until they have gone", [wait.into()]);
    }
    plan.preview.changes.extend(moves.iter().map(|each| Change::new(each.pair.old.id(), Action::Delete)));
    if !moves.is_empty() {
        plan.preview.irreversible.push(format!("the uids of {} once deleted", count(moves.len(), "old object")));
    }
    let names = finalizers(moves.iter());
    if !names.is_empty() {
        let remark = format!("the old objects lose their finalizers first, so no clean-up of theirs runs: {names}");
        plan.preview.remarks.push(remark);
    }
    if survey.is_all {
        plan.stage(Phase::Work, "Delete the old CRD", [Step::DropCrd { name: name.into() }]);
        plan.preview.changes.push(Change::new(ObjectId::crd(name), Action::Delete));
    } else {
        plan.preview.remarks.push(format!("CRD {name} stays, since it may hold other objects"));
    }
}
