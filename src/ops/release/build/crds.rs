//! The stages that change CRDs, and move their objects to another storage version.

use std::collections::BTreeSet;

use crate::cluster::{Resource, Target};
use crate::crd::Crd;
use crate::crd::diff::may_prune;
use crate::crd::storage::bridge;
use crate::graph::Served;
use crate::helm::{is_kept, owner};
use crate::object::ObjectId;
use crate::object::workload::wants_pods;
use crate::ops::release::survey::Item;
use crate::ops::release::transition::Facts;
use crate::plan::{Apply, Operation, Phase, Plan, ReleaseStep, Step};

/// When a CRD's objects are rewritten.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum StorageMove {
    /// Before the CRD, which drops a version, is applied, and while the present operator converts.
    First,
    /// It drops a version, and only the new operator knows the new one. So it keeps both until that has converted them.
    Bridged,
    /// It keeps all of its versions.
    Last,
}

/// Unasked, stored objects are rewritten only where the older CRD would otherwise be refused, or break later applies.
pub fn storage_move(item: &Item, Facts { goal, options, .. }: Facts) -> Option<StorageMove> {
    let (live, new) = (Crd(item.live.as_ref()?), Crd(&item.apply.object));
    let drops_version = live.versions().any(|version| new.version(version).is_none());
    if !drops_version {
        (options.migrate_storage && live.stores_other_versions(new)).then_some(StorageMove::Last)
    } else if !options.migrate_storage && goal.operation != Operation::Rollback {
        None
    } else if new.converts_by_webhook() && live.version(new.storage()).is_none() {
        Some(StorageMove::Bridged)
    } else {
        Some(StorageMove::First)
    }
}

/// Whether a rollback deletes a CRD that its target lacks, should that hold nothing.
pub fn may_drop(Facts { state, goal, survey, .. }: Facts, name: &str) -> bool {
    let is_its = |live| {
        state.release().owns(live) || (owner(live).is_none() && goal.recall.added_crds.iter().any(|it| it == name))
    };
    goal.operation == Operation::Rollback
        && !survey.shared_crds.contains_key(name)
        && survey.live.get(&ObjectId::crd(name)).is_some_and(|live| is_its(live) && !is_kept(live))
}

/// Whether a move must do without conversion. A webhook that is called for another version would then fail it.
pub(super) fn moves_unconverted(facts: Facts) -> bool {
    let is_unconverted = |item: &&Item| facts.survey.unconverted.contains(&item.apply.target.name);
    facts.survey.crd_items().filter(is_unconverted).any(|item| storage_move(item, facts) == Some(StorageMove::First))
}

pub(super) fn apply(plan: &mut Plan, items: &[&Item], facts: Facts) {
    plan.stage(
        Phase::Work,
        "Look once more for data that would be erased",
        items.iter().filter_map(|it| guard(it, facts)),
    );
    let first = items.iter().filter(|item| storage_move(item, facts) == Some(StorageMove::First));
    plan.stage(Phase::Work, "Move stored objects", first.map(|item| move_objects(item)));
    let apply =
        |item: &&Item| match item.live.as_ref().filter(|_| storage_move(item, facts) == Some(StorageMove::Bridged)) {
            Some(live) => Apply { object: bridge(Crd(live), Crd(&item.apply.object)), ..item.apply.clone() },
            None => item.apply.clone(),
        };
    plan.stage(Phase::Work, "Apply CRDs", items.iter().map(apply).map(Step::from));
}

/// For when the new operator is up.
pub(super) fn finish_moves(plan: &mut Plan, facts: Facts) {
    let with = |when| facts.survey.crd_items().filter(move |item| storage_move(item, facts) == Some(when));
    plan.stage(
        Phase::Work,
        "Move stored objects",
        with(StorageMove::Bridged).chain(with(StorageMove::Last)).map(move_objects),
    );
    plan.stage(Phase::Work, "Drop old versions", with(StorageMove::Bridged).map(|item| item.apply.clone().into()));
}

/// Tries the webhooks whose pods or configurations the run has changed. Those that it scales to zero are not meant to answer.
pub(super) fn try_webhooks(plan: &mut Plan, Facts { survey, .. }: Facts) {
    let (rolling_out, after) = (survey.rolling_out(), survey.after());
    let runs = |workload: &Target| after.get(&workload.id()).is_some_and(wants_pods);
    let services = |served: Vec<&Served>| {
        let changed = served.into_iter().filter(|it| it.workloads.iter().any(runs) && it.depends_on(&rolling_out));
        Some(Vec::from_iter(BTreeSet::from_iter(changed.filter_map(|it| it.webhook().service()))))
            .filter(|all| !all.is_empty())
    };
    let of_crd = |name: &String| {
        let services = services(survey.webhooks.judging(&Crd(survey.live.get(&ObjectId::crd(name))?).resource("")))?;
        Some(ReleaseStep::TryWebhooks { crd: name.clone(), services })
    };
    let of_configuration = |id: &ObjectId| {
        let resource = Resource::webhook_configurations().into_iter().find(|it| it.kind == id.kind)?;
        let services = services(survey.webhooks.all.iter().filter(|it| it.holder == *id).collect())?;
        Some(ReleaseStep::TryAdmission { configuration: resource.target("", &id.name), services })
    };
    let crds = survey.crds.iter().filter(|it| !survey.dropped_crds.contains(it)).filter_map(of_crd);
    let configurations =
        BTreeSet::from_iter(survey.webhooks.all.iter().map(|it| &it.holder)).into_iter().filter_map(of_configuration);
    if plan.settings.wait {
        plan.stage(Phase::Work, "Try the webhooks", crds.chain(configurations).map(Step::Release));
    }
}

fn move_objects(item: &Item) -> Step {
    Step::MoveStorage { definition: item.apply.object.clone() }
}

fn guard(item: &Item, Facts { survey, .. }: Facts) -> Option<Step> {
    let (live, new) = (Crd(item.live.as_ref()?), Crd(&item.apply.object));
    let own = survey.items.iter().map(Item::id).chain(survey.pruned.iter().map(|pruned| pruned.target.id()));
    let except = own.filter(|id| new.defines(&id.group, &id.kind)).collect();
    // Where nothing can tell, or only a webhook, the plan has said so.
    let can_tell =
        (!live.converts_by_webhook() || live.storage() == new.storage()) && !survey.unlistable.contains_key(new.name());
    let prunes =
        |version| live.schema(live.storage()).zip(new.schema(version)).is_some_and(|(old, new)| may_prune(old, new));
    (can_tell && new.versions_on_write(live.storage()).into_iter().any(prunes))
        .then(|| Step::Release(ReleaseStep::Guard { definition: new.0.clone(), except }))
}
