//! What comes before the first write: a last look at the cluster, and the backup.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use crate::Result;
use crate::cluster::{Target, View};
use crate::graph::{Gap, Reach};
use crate::helm::History;
use crate::object::{Fields, ObjectId};
use crate::plan::{Code, Expectation, Finding, Plan, Step};
use crate::store::{Backup, Capture, Folder, Purpose, Role, Unread};

pub type Objects = HashMap<ObjectId, Value>;

/// All that a run may change or delete, and the records that undoing goes by.
fn saved(plan: &Plan) -> Vec<Target> {
    let mut targets = Vec::new();
    for planned in &plan.releases {
        let numbers = planned.good.into_iter().chain(planned.newest.as_ref().map(|newest| newest.number));
        targets.extend(numbers.map(|number| planned.release.record_target(number)));
        targets.extend(planned.repair.iter().flat_map(Step::endangered));
    }
    let is_own_record =
        |target: &Target| plan.releases.iter().any(|it| *target == it.release.record_target(it.revision));
    targets.extend(plan.steps().flat_map(Step::endangered).filter(|target| !is_own_record(target)));
    targets.extend(plan.backup_objects.iter().chain(&plan.guarded).cloned());
    targets.extend(plan.backup_crds.iter().map(|name| Target::crd(name)));
    targets
}

/// Reads all that the plan touches or relies on. A plan may be minutes old, or days.
pub async fn observe(view: &View, plan: &Plan) -> Result<Objects> {
    let saved = saved(plan);
    Ok(view.get_many(saved.iter().chain(plan.expectations.iter().map(Expectation::target))).await?)
}

/// What would stop a plan that was made some time ago, if it ran now.
pub async fn preflight(view: &View, plan: &Plan) -> Result<Vec<Finding>> {
    if let Some(finding) = plan.elsewhere(&view.identity().await?) {
        return Ok(vec![finding]);
    }
    let mut findings = plan.outdated(&observe(view, plan).await?);
    for planned in &plan.releases {
        findings.extend(planned.overtaken(&planned.release.history(view).await?));
    }
    Ok(findings)
}

pub async fn back_up(view: &View, plan: &Plan, state: &Objects, folder: &Folder) -> Result<(Backup, Vec<Gap>)> {
    let (mut crds, mut objects, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    for target in saved(plan) {
        let id = target.id();
        let Some(live) = state.get(&id).filter(|_| seen.insert(id.clone())) else { continue };
        let is_record = live.label("owner") == "helm" && id.name.starts_with("sh.helm.release.");
        let role = if is_record { Role::Records } else { Role::Objects };
        if id.is_crd() { crds.push(live.clone()) } else { objects.push((role, target.resource, live.clone())) }
    }
    let mut releases: Vec<_> = plan.releases.iter().map(|planned| planned.release.to_string()).collect();
    let records = objects.iter().filter(|(role, ..)| *role == Role::Records);
    releases.extend(records.map(|(.., holder)| format!("{}/{}", holder.namespace(), holder.label("name"))));
    releases.sort();
    releases.dedup();
    let lacks =
        plan.findings.iter().filter(|it| it.code == Code::BackupIncomplete && plan.backup_reach == Some(Reach::Whole));
    let lacks = lacks.filter_map(|it| it.message.split_once(" cannot be read for the backup: "));
    let unread = lacks.map(|(what, reason)| Unread { what: what.into(), reason: reason.into() }).collect();
    let (description, purpose, reach) = (&plan.title, Purpose::of(plan), plan.backup_reach);
    Capture { description, purpose, cluster: &plan.cluster, releases, crds, objects, reach, unread }
        .write(view, folder)
        .await
}

impl Plan {
    /// Those of its releases, in their order.
    pub(crate) async fn histories(&self, view: &View) -> Result<Vec<History>> {
        futures::future::try_join_all(self.releases.iter().map(|planned| planned.release.history(view))).await
    }
}
