//! Plans the way back from a run, out of its journal and its backup.

mod bystanders;
mod migration;
mod objects;
mod records;

use std::path::Path;

use bystanders::Harm;
use objects::Way;
use records::Claimed;
pub(super) use records::mark_failed;
use serde_json::Value;

use super::context::Run;
use super::prepare::State;
use super::{Ending, PastRun};
use crate::backup::Shelf;
use crate::cluster::{Cluster, Discovery};
use crate::object::ObjectId;
use crate::plan::migration::MigrationStep;
use crate::plan::{Action, Change, Claim, Code, Finding, OnFailure, Operation, Phase, Plan, Stake, Step, hooks};
use crate::release::{History, Status};
use crate::{Error, Result};

pub(super) struct Reversal {
    pub plan: Plan,
    /// What leaves the records truthful, and unlocked, if the plan cannot be completed.
    pub on_failure: Vec<Step>,
    /// What the plan cannot bring back, each as a line.
    pub losses: Vec<String>,
}

/// All that is known of the run that is to be undone.
struct Past<'a> {
    id: &'a str,
    plan: &'a Plan,
    /// The steps that may have had an effect, each with the object that it is known to have left.
    begun: Vec<(&'a Step, Option<&'a Value>)>,
    before: &'a State,
    harm: &'a Harm,
    claimed: Vec<Claimed<'a>>,
    backup: &'a Path,
    /// `None` if it succeeded.
    failure: Option<&'a str>,
}

pub(super) async fn plan(run: &Run, forward: &Plan, histories: &[History], reason: &str) -> Result<Reversal> {
    let claimed = Claimed::read(&run.cluster, forward, histories, &run.id).await?;
    let (discovery, progress) = (run.discovery(|_| false).await?, run.journal.progress().clone());
    let begun = progress.begun(forward).collect();
    let (harm, doubt) = match Harm::observe(run, forward).await {
        Ok(harm) => (harm, None),
        Err(error) => {
            (Harm::default(), Some(format!("cannot tell what else has become of the objects: {}", run.hide(error))))
        }
    };
    let (id, before, backup) = (&*run.id, &run.before, &*run.folder);
    let past = Past { id, plan: forward, begun, before, harm: &harm, claimed, backup, failure: Some(reason) };
    let mut reversal = reverse(&past, &discovery);
    reversal.losses.extend(doubt);
    Ok(reversal)
}

/// Plans the reversal of a run that succeeded, as a run of its own with a backup of its own. Gives the run's own plan
/// ahead of it.
pub(crate) async fn plan_undo(
    cluster: &Cluster,
    shelf: &Shelf,
    id: &str,
    operations: &[Operation],
) -> Result<(Plan, Plan)> {
    let backup = shelf.find(id)?;
    let id = backup.index.id.clone();
    let run = PastRun::open(backup)?
        .ok_or_else(|| Error::new(format!("backup {id} has no journal, so there is nothing to undo")))?;
    let (forward, identity) = (run.plan()?, cluster.identity().await?);
    let refuse = |why: &str, hint: &str| Err(Error::new(format!("cannot undo {id}: {why}")).with_hint(hint));
    let was_undone = |other: PastRun| {
        other.progress.ending == Some(Ending::Done) && other.plan().is_ok_and(|plan| plan.undoes.as_ref() == Some(&id))
    };
    let mut later = shelf.backups()?.into_iter().filter(|other| other.index.created >= run.backup.index.created);
    match run.progress.ending {
        _ if !identity.is_same(&forward.cluster) => {
            return refuse("it ran on another cluster", "choose that one with --kube-context");
        }
        _ if !operations.contains(&forward.operation) => {
            return refuse(
                "it was neither an adoption nor a migration to another CRD",
                "`chartup rollback` reverses an upgrade",
            );
        }
        None => return refuse("it did not finish", "`chartup recover` undoes it"),
        Some(ending)
            if ending == Ending::Undone
                || later.any(|other| PastRun::open(other).ok().flatten().is_some_and(was_undone)) =>
        {
            let mut plan = Plan::new(Operation::Undo, title(&forward), identity, forward.settings.clone());
            plan.settings.on_failure = OnFailure::GoOn;
            plan.preview.remarks.push("it has been undone already".into());
            return Ok((forward, plan));
        }
        Some(_) => {}
    }
    run.backup.verify()?;
    let histories =
        futures::future::try_join_all(forward.claims.iter().map(|claim| claim.release.history(cluster))).await?;
    let past = Past {
        id: &id,
        plan: &forward,
        begun: run.progress.begun(&forward).collect(),
        before: &run.backup.state_before()?,
        harm: &Harm::default(),
        claimed: Claimed::read(cluster, &forward, &histories, &id).await?,
        backup: &run.backup.folder,
        failure: None,
    };
    let mut plan = reverse(&past, &cluster.discover().await?).plan;
    (plan.undoes, plan.settings.on_failure) = (Some(id.clone()), OnFailure::GoOn);
    plan.claims.clear();
    for (claim, history) in forward.claims.iter().zip(&histories) {
        let is_as_left = match claim.stake {
            Stake::Retires => history.newest().is_none(),
            Stake::Watches => history.newest() == claim.newest.as_ref(),
            _ if history.newest().is_some_and(|newest| newest.run.as_ref() == Some(&id)) => true,
            _ => forward.operation != Operation::Adopt && is_back_at(cluster, history, claim.revision).await?,
        };
        if !is_as_left {
            return refuse(
                &format!("release {} has changed since", claim.release),
                if forward.operation == Operation::Adopt {
                    "hand the objects back with `chartup adopt` instead"
                } else {
                    "`chartup rollback` goes back to any revision"
                },
            );
        }
        // Either way the records come or go as a whole.
        let stake = if claim.good.is_none() && claim.stake != Stake::Watches { Stake::Retires } else { claim.stake };
        let revision = history.next_number().max(claim.revision);
        plan.claims.push(Claim { revision, ..Claim::new(history, stake) });
    }
    (plan.backup_crds, plan.own_lock) = (forward.backup_crds.clone(), forward.own_lock.clone());
    if forward.claims.iter().any(|claim| claim.stake == Stake::Retires) {
        let findings = changed_since(cluster, &plan, &past).await?;
        plan.findings.extend(findings);
    }
    if forward.operation == Operation::Migrate {
        plan.findings.extend(migration::changed_since(cluster, &past).await?);
    }
    plan.preview.changes = plan.steps().flat_map(change).collect();
    plan.preview.record_changes = true;
    Ok((forward, plan))
}

/// Whether all that came after `revision` has been rolled back.
async fn is_back_at(cluster: &Cluster, history: &History, revision: u32) -> Result<bool> {
    let Some(newest) = history.newest().filter(|newest| newest.status == Status::Deployed) else { return Ok(false) };
    Ok(history.release.record(cluster, newest.number).await?.description() == format!("Rollback to {revision}"))
}

/// A moved release goes back to the backup's Secrets and claims, so what it has gained since would be lost.
async fn changed_since(cluster: &Cluster, plan: &Plan, past: &Past<'_>) -> Result<Vec<Finding>> {
    let deleted: Vec<_> =
        plan.steps().filter(|step| matches!(step, Step::Delete { .. })).filter_map(Step::target).collect();
    let mut findings = Vec::new();
    for (id, live) in cluster.get_many(&deleted).await? {
        let Some(left) =
            past.begun.iter().rev().filter_map(|(_, after)| *after).find(|after| ObjectId::of(after) == id)
        else {
            continue;
        };
        let has_grown =
            id.kind == "StatefulSet" && live["spec"]["replicas"].as_i64() > left["spec"]["replicas"].as_i64();
        let is_edited =
            live["data"] != left["data"] || (!crate::object::is_built_in(&id.group) && live["spec"] != left["spec"]);
        if has_grown || is_edited {
            let message = format!(
                "{id} has {} since the move, and undoing would not take that back with it",
                if has_grown { "gained volumes" } else { "changed" }
            );
            findings.push(
                Finding::new(Code::DataDeleted, message, "move the release back with `chartup adopt --all` instead")
                    .about([id]),
            );
        }
    }
    Ok(findings)
}

fn change(step: &Step) -> Vec<Change> {
    match (step, step.target()) {
        (Step::Revert(revert), Some(target)) => {
            vec![Change::between(target.id(), revert.after.as_ref().unwrap_or(&revert.before), &revert.before)]
        }
        (Step::Create { .. }, Some(target)) => vec![Change::new(target.id(), Action::Create)],
        (Step::Delete { .. } | Step::DropCrd { .. }, Some(target)) => vec![Change::new(target.id(), Action::Delete)],
        (Step::Migrate(step), Some(target)) => match &**step {
            MigrationStep::Reinstate { .. } => vec![Change::new(target.id(), Action::Create)],
            MigrationStep::Repoint { owners, .. } => vec![Change::of_owners(target.id(), owners)],
            _ => vec![Change::new(target.id(), Action::Delete)],
        },
        (Step::Rebind(rebind), _) => {
            vec![Change::new(rebind.from.0.id(), Action::Delete), Change::new(rebind.to.0.id(), Action::Create)]
        }
        _ => Vec::new(),
    }
}

fn title(forward: &Plan) -> String {
    format!("Undo: {}", forward.title)
}

fn reverse(past: &Past, discovery: &Discovery) -> Reversal {
    let mut plan = Plan::new(Operation::Undo, title(past.plan), past.plan.cluster.clone(), past.plan.settings.clone());
    plan.claims = past.plan.claims.clone();
    if past.plan.operation == Operation::Migrate {
        migration::reverse(&mut plan, past);
        return Reversal { plan, on_failure: Vec::new(), losses: Vec::new() };
    }
    let mut way = Way::back_from(past);
    let on_failure = records::lock(&mut plan, past);
    plan.stage(Phase::Work, "Clear away hooks", way.hooks);
    add_hooks(&mut plan, past, "pre-rollback", discovery);
    plan.stage(Phase::Work, "Hold volumes", way.rebinds.iter().map(|rebind| rebind.hold()));
    let owners: Vec<_> = way.new_resources.iter().chain(&way.new_objects).filter_map(Step::target).collect();
    let except = way.rebinds.iter().map(|rebind| rebind.from.0.clone()).collect();
    plan.stage(Phase::Work, "Look for claims to keep", (!owners.is_empty()).then_some(Step::Detach { owners, except }));
    // These go while the new operator can still run their finalizers, and before a broken webhook can block the rest.
    plan.stage(Phase::Work, "Delete new webhooks", way.new_webhooks);
    plan.stage(Phase::Work, "Delete new custom resources", way.new_resources);
    plan.stage(Phase::Work, "Look for data that the old CRDs would hide", way.rescues);
    plan.stage(Phase::Work, "Move stored objects back", way.storage);
    plan.stage(Phase::Work, "Put back CRDs", way.crds);
    // Before the old operator returns, so that it never sees an object without its fields.
    plan.stage(Phase::Work, "Put back pruned fields", way.refills);
    if past.plan.operation == Operation::Adopt {
        // Two controllers must not run together, and a volume can go back only once no pod has it.
        plan.stage(Phase::Work, "Delete new objects", std::mem::take(&mut way.new_objects));
    }
    plan.stage(Phase::Work, "Bind volumes back", way.rebinds.into_iter().map(|rebind| Step::Rebind(rebind.into())));
    plan.stages_by_kind("Put back", way.objects);
    plan.stage(Phase::Work, "Delete new objects", way.new_objects);
    plan.stage(
        Phase::Work,
        "Reconnect children",
        (!way.owners.is_empty()).then_some(Step::Reparent { owners: way.owners }),
    );
    // After a success, what has gone was deleted on purpose.
    let may_have_lost = past.failure.is_some()
        && past.before.keys().any(ObjectId::is_crd)
        && past.begun.iter().any(|(step, _)| step.target().is_some());
    plan.stage(
        Phase::Work,
        "Look for vanished custom resources",
        may_have_lost.then(|| Step::Revive { backup: past.backup.into() }),
    );
    plan.stage(Phase::Work, "Delete new CRDs", way.new_crds);
    plan.unstick(&way.waits);
    plan.wait_for(way.waits);
    add_hooks(&mut plan, past, "post-rollback", discovery);
    records::commit(&mut plan, past);
    plan.findings.extend(way.findings);
    Reversal { plan, on_failure, losses: past.harm.losses.values().cloned().collect() }
}

/// A hook that cannot be planned must not keep the objects from going back.
fn add_hooks(plan: &mut Plan, past: &Past, event: &str, discovery: &Discovery) {
    for Claimed { claim, good, .. } in past.claimed.iter().filter(|claimed| claimed.claim.stake == Stake::Revises) {
        if let Some(Err(error)) =
            good.as_ref().map(|good| hooks::add(plan, good, &claim.release.namespace, event, discovery))
        {
            plan.findings.push(Finding::new(Code::NotRestored, format!("not all {event} hooks were run: {error}"), ""));
        }
    }
}
