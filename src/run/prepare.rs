//! What comes before the first write: a last look at the cluster, and the backup.

use std::collections::HashMap;
use std::path::Path;

use serde_json::Value;

use crate::Result;
use crate::backup::{Capture, Index, Role};
use crate::cluster::{Cluster, Identity, Target};
use crate::object::{Fields, ObjectId};
use crate::plan::{Claim, Code, Expectation, Finding, Plan, Step};
use crate::release::{History, owner};

const PLAN_AGAIN: &str = "plan again; nothing has been changed";

pub(super) type State = HashMap<ObjectId, Value>;

fn records(plan: &Plan) -> Vec<Target> {
    let mut targets = Vec::new();
    for claim in &plan.claims {
        let numbers = claim.good.into_iter().chain(claim.newest.as_ref().map(|newest| newest.number));
        targets.extend(numbers.map(|number| claim.release.record_target(number)));
    }
    for step in plan.steps() {
        if let Step::SetStatus { release, revision, .. } | Step::DeleteRecord { release, revision } = step
            && !plan.claims.iter().any(|claim| claim.release == *release && claim.revision == *revision)
        {
            targets.push(release.record_target(*revision));
        }
    }
    targets
}

fn objects(plan: &Plan) -> Vec<Target> {
    let repairs = plan.claims.iter().flat_map(|claim| &claim.repair);
    let crds = plan.backup_crds.iter().map(|name| Target::crd(name));
    plan.steps()
        .chain(repairs)
        .filter_map(Step::source)
        .chain(plan.backup_objects.iter().chain(&plan.guarded).cloned())
        .chain(crds)
        .collect()
}

/// Reads all that the plan touches or relies on. A plan may be minutes old, or days.
pub(super) async fn observe(cluster: &Cluster, plan: &Plan) -> Result<State> {
    let saved = [objects(plan), records(plan)].concat();
    Ok(cluster.get_many(saved.iter().chain(plan.expectations.iter().map(Expectation::target))).await?)
}

pub(super) fn outdated(plan: &Plan, state: &State) -> Vec<Finding> {
    let applies: HashMap<_, _> = plan.steps().filter_map(Step::manifest).map(|it| (it.target.id(), it)).collect();
    let broken = |expectation: &Expectation| {
        let live = state.get(&expectation.target().id());
        let what = match (expectation, live) {
            (Expectation::Absent { .. }, Some(_)) => "has been created",
            (Expectation::Unchanged { .. }, None) => "has been deleted",
            (Expectation::Unchanged { uid, generation, .. }, Some(live))
                if live.uid() != uid || live.int("/metadata/generation") != *generation || live.is_terminating() =>
            {
                "has changed"
            }
            (Expectation::OwnedBy { owner: expected, .. }, Some(live)) if owner(live) != *expected => {
                "has changed hands"
            }
            (Expectation::Overwrites { target, fields }, Some(live))
                if applies.get(&target.id())?.overwrites(live).iter().any(|field| !fields.contains(field)) =>
            {
                "has been edited, in a field that would be overwritten,"
            }
            _ => return None,
        };
        let target = expectation.target();
        Some(
            Finding::new(Code::PlanOutdated, format!("{target} {what} since the plan was made"), PLAN_AGAIN)
                .about([target]),
        )
    };
    plan.expectations.iter().filter_map(broken).collect()
}

/// What would stop a plan that was made some time ago, if it ran now.
pub(crate) async fn preflight(cluster: &Cluster, plan: &Plan) -> Result<Vec<Finding>> {
    if let Some(finding) = elsewhere(plan, &cluster.identity().await?) {
        return Ok(vec![finding]);
    }
    let mut findings = outdated(plan, &observe(cluster, plan).await?);
    for claim in &plan.claims {
        findings.extend(overtaken(claim, &claim.release.history(cluster).await?));
    }
    Ok(findings)
}

pub(super) fn elsewhere(plan: &Plan, identity: &Identity) -> Option<Finding> {
    let message = format!("the plan was made for another cluster, at {}", plan.cluster.server);
    (!identity.is_same(&plan.cluster))
        .then(|| Finding::new(Code::PlanOutdated, message, "choose that one with --kube-context"))
}

pub(super) fn overtaken(claim: &Claim, history: &History) -> Option<Finding> {
    let release = &claim.release;
    (history.newest() != claim.newest.as_ref()).then(|| match history.newest() {
        Some(newest) if newest.status.is_pending() => Finding::new(
            Code::ReleaseLocked,
            format!("another run has taken release {release}: its revision {} is {}", newest.number, newest.status),
            "wait for it to end, then plan again",
        ),
        Some(newest) => Finding::new(
            Code::PlanOutdated,
            format!(
                "release {release} has changed since the plan was made: its revision {} is {}",
                newest.number, newest.status
            ),
            PLAN_AGAIN,
        ),
        None => Finding::new(
            Code::PlanOutdated,
            format!("release {release} has been uninstalled since the plan was made"),
            PLAN_AGAIN,
        ),
    })
}

pub(super) async fn back_up(cluster: &Cluster, plan: &Plan, state: &State, id: &str, folder: &Path) -> Result<Index> {
    let (mut crds, mut saved, mut seen) = (Vec::new(), Vec::new(), std::collections::HashSet::new());
    for (role, targets) in [(Role::Records, records(plan)), (Role::Objects, objects(plan))] {
        for target in targets {
            let id = target.id();
            let Some(live) = state.get(&id).filter(|_| seen.insert(id.clone())) else { continue };
            let role = if live.label("owner") == "helm" && id.name.starts_with("sh.helm.release.") {
                Role::Records
            } else {
                role
            };
            if id.is_crd() { crds.push(live.clone()) } else { saved.push((role, target.resource, live.clone())) }
        }
    }
    let mut releases: Vec<_> = plan.claims.iter().map(|claim| claim.release.to_string()).collect();
    let records = saved.iter().filter(|(role, ..)| *role == Role::Records);
    releases.extend(records.map(|(.., holder)| format!("{}/{}", holder.namespace(), holder.label("name"))));
    releases.sort();
    releases.dedup();
    Capture { id, description: &plan.title, cluster: &plan.cluster, releases, crds, objects: saved }
        .write(cluster, folder)
        .await
}
