//! What comes before the first write: a last look at the cluster, and the backup.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::ById;
use crate::Result;
use crate::base::compressed::Compressed;
use crate::cluster::{Target, View};
use crate::graph::{Gap, Reach};
use crate::helm::History;
use crate::object::{Fields, ObjectId};
use crate::plan::{Expectation, Finding, Plan, Step};
use crate::store::{Backup, Capture, Folder, Purpose, Role, Saved, Unread};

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

/// Tells the objects that only a migration's own steps need. They may be very many, and so are kept compressed.
fn is_compressed(plan: &Plan) -> impl Fn(&ObjectId) -> bool + use<> {
    let is_migration = |step: &&Step| matches!(step, Step::Migrate(_));
    let whole = plan.steps().any(|step| is_migration(&step)).then(|| {
        let others = plan.steps().filter(|step| !is_migration(step)).flat_map(Step::written);
        let named = plan.guarded.iter().chain(plan.expectations.iter().map(Expectation::target));
        others.chain(named.map(Target::id)).collect::<HashSet<_>>()
    });
    // The runner itself looks at these, to get past webhooks.
    let may_be_called = |id: &ObjectId| id.is_crd() || id.is_webhook_configuration() || id.is("", "Service");
    move |id| whole.as_ref().is_some_and(|whole| !whole.contains(id) && !may_be_called(id))
}

/// Reads all that the plan touches or relies on. A plan may be minutes old, or days.
pub async fn observe(view: &View, plan: &Plan) -> Result<(Objects, ById<Compressed>)> {
    let (saved, is_compressed) = (saved(plan), is_compressed(plan));
    let all = saved.iter().chain(plan.expectations.iter().map(Expectation::target));
    let (many, few): (Vec<_>, Vec<_>) = all.partition(|target| is_compressed(&target.id()));
    Ok(futures::try_join!(view.get_many(few), ById::read(view, many, Compressed::new))?)
}

/// The same, from the backup of that plan's run.
pub fn state_before(backup: &Backup, plan: &Plan) -> Result<(Objects, ById<Compressed>)> {
    let (mut whole, mut compressed, is_compressed) = (Objects::new(), ById::default(), is_compressed(plan));
    backup.visit_state_before(|id, object| match is_compressed(&id) {
        true => compressed.insert(&id, Compressed::new(&object)),
        false => _ = whole.insert(id, object),
    })?;
    Ok((whole, compressed))
}

/// What would stop a plan that was made some time ago, if it ran now.
pub async fn preflight(view: &View, plan: &Plan) -> Result<Vec<Finding>> {
    if let Some(finding) = plan.elsewhere(&view.identity().await?) {
        return Ok(vec![finding]);
    }
    let mut findings = plan.outdated(&observe(view, plan).await?.0);
    for planned in &plan.releases {
        findings.extend(planned.overtaken(&planned.release.history(view).await?));
    }
    Ok(findings)
}

pub async fn back_up(
    view: &View,
    plan: &Plan,
    (state, compressed): (&Objects, &ById<Compressed>),
    folder: &Folder,
) -> Result<(Backup, Vec<Gap>)> {
    let (mut crds, mut objects, mut seen) = (Vec::new(), Vec::new(), ById::default());
    let mut releases: Vec<_> = plan.releases.iter().map(|planned| planned.release.to_string()).collect();
    releases.extend(plan.backup_releases.iter().map(ToString::to_string));
    for target in saved(plan) {
        let id = target.id();
        let small = compressed.get(&id);
        let live = state.get(&id).cloned().or_else(|| small.map(Compressed::unpack));
        let Some(live) = live.filter(|_| seen.get(&id).is_none()) else { continue };
        seen.insert(&id, ());
        let mut role = Role::Objects;
        if live.label("owner") == "helm" && id.name.starts_with("sh.helm.release.") {
            role = Role::Records;
            releases.push(format!("{}/{}", live.namespace(), live.label("name")));
        }
        match small {
            _ if id.is_crd() => crds.push(live),
            Some(small) => objects.push((role, target, Saved::Compressed(small.clone()))),
            None => objects.push((role, target, Saved::Whole(live))),
        }
    }
    drop(seen);
    releases.sort();
    releases.dedup();
    let lacks = plan.findings.iter().filter(|_| plan.backup_reach == Some(Reach::Whole)).filter_map(Finding::as_unread);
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
