//! The way back from an adoption.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::Value;

use super::inventory::{ChildFate, child_fate};
use crate::cluster::{Resource, View};
use crate::graph::{self, Set};
use crate::object::leaves::Path;
use crate::object::{Fields, ObjectId, common_namespace, is_built_in, managed};
use crate::ops::release;
use crate::ops::release::undo::NewObjects;
use crate::plan::{AdoptStep, Code, Finding, Plan, RecordAction, Severity, Step};
use crate::runner::{Run, Undo};
use crate::steps::undo::Past;
use crate::{Error, Result};

/// Two controllers must not run together, and a volume can go back only once no pod has it.
const ORDER: NewObjects = NewObjects::GoFirst;

pub async fn after_failure(run: &Run, forward: &Plan, reason: &str) -> Result<Undo> {
    release::undo::after_failure(run, forward, reason, ORDER).await
}

pub async fn after_success(view: &View, past: &Past<'_>) -> Result<Plan> {
    let histories = past.plan.histories(view).await?;
    for (planned, history) in past.plan.releases.iter().zip(&histories) {
        let is_as_left = match planned.action {
            RecordAction::Delete => history.newest().is_none(),
            RecordAction::Watch => history.newest() == planned.newest.as_ref(),
            RecordAction::Add | RecordAction::Trim => history.newest().is_some_and(|newest| newest.is_by(past.id)),
        };
        if !is_as_left {
            let error = Error::new(format!("release {} has changed since", planned.release));
            return Err(error.with_hint("hand the objects back with `chartup adopt` instead"));
        }
    }
    let mut plan = release::undo::after_success(view, past, &histories, ORDER).await?;
    if past.plan.releases.iter().any(|planned| planned.action == RecordAction::Delete) {
        let findings = changed_since(view, &plan, past).await?;
        plan.findings.extend(findings);
    }
    Ok(plan)
}

/// A moved release goes back to the Secrets and claims that it had, so what it has gained since would be lost.
async fn changed_since(view: &View, plan: &Plan, past: &Past<'_>) -> Result<Vec<Finding>> {
    let is_removal = |step: &&Step| matches!(step, Step::Delete { .. } | Step::Adopt(AdoptStep::DropCopies { .. }));
    let removals: Vec<_> = plan.steps().filter(is_removal).map(Step::effects).collect();
    let live = view.get_many(removals.iter().flat_map(|it| it.named()).map(|effect| &effect.target)).await?;
    let left: HashMap<_, _> =
        past.begun.iter().filter_map(|(_, after)| *after).map(|it| (ObjectId::of(it), it)).collect();
    let mut changes = BTreeMap::new();
    for (id, live, left) in live.iter().filter_map(|(id, live)| Some((id, live, *left.get(id)?))) {
        let content = |it: &'_ Value| {
            let spec =
                (!is_built_in(&id.group) && live.api_version() == left.api_version()).then(|| it["spec"].clone());
            (it["data"].clone(), it["binaryData"].clone(), spec)
        };
        if id.kind == "StatefulSet" && live["spec"]["replicas"].as_i64() > left["spec"]["replicas"].as_i64() {
            changes.insert(id.clone(), "has gained volumes");
        } else if content(live) != content(left) || is_edited(live, left) {
            changes.insert(id.clone(), "has changed");
        }
    }
    let known: HashSet<_> = past.plan.steps().flat_map(Step::written).collect();
    let (data, unknown) = data_of(view, &Vec::from_iter(live.values())).await?;
    changes.extend(data.into_iter().filter(|id| !known.contains(id)).map(|id| (id, "has been made")));
    let finding = |(id, what): (ObjectId, &str)| {
        let message = format!("{id} {what} since the move, and undoing would not take that back with it");
        let finding =
            Finding::new(Code::DataDeleted, message, "move the release back with `chartup adopt --all` instead");
        finding.about([id]).or_waive("gives it up", "")
    };
    Ok(changes.into_iter().map(finding).chain(unknown).collect())
}

/// Whether somebody has written to its spec, or has noted something on a custom resource, such as what it stands for in a cloud.
fn is_edited(live: &Value, left: &Value) -> bool {
    let is_note = |path: &Path| !is_built_in(live.group()) && path.is_under("/metadata/annotations");
    let is_kubectls = |path: &Path| path.to_string().contains("kubectl.kubernetes.io/");
    let mut paths = managed::found_only_in(live, &[left]).into_iter();
    live.api_version() == left.api_version()
        && paths.any(|path| (path.is_under("/spec") || is_note(&path)) && !is_kubectls(&path))
}

/// What a move would take along with these, and a finding if there may be more.
async fn data_of(view: &View, roots: &[&Value]) -> Result<(Vec<ObjectId>, Option<Finding>)> {
    let scoped = roots.iter().filter(|it| !it.namespace().is_empty() || !is_built_in(it.group()));
    let Some(namespace) = common_namespace(scoped.map(|it| it.namespace())) else { return Ok(Default::default()) };
    let mut owned = graph::children(view, &view.discover().await?, namespace, |it| !it.owners().is_empty()).await;
    let family = graph::collected(roots.iter().map(|it| it.uid().to_owned()), &mut owned.found, |_, _| false);
    let sets =
        view.get_many(family.iter().map(|(target, _)| target).filter(|it| it.id().is("apps", "StatefulSet"))).await?;
    let claims = graph::claims_of(view, &Vec::from_iter(sets.values().map(|set| Set::new(set, &[set])))).await?;
    let mut carried: HashSet<_> = roots.iter().filter(|it| !is_built_in(it.group())).map(|it| it.uid()).collect();
    let mut ids: Vec<_> = claims.iter().map(ObjectId::of).collect();
    for (target, child) in &family {
        if child_fate(&target.id(), child, |uid| carried.contains(uid)) == ChildFate::Copied {
            carried.insert(child.uid());
            ids.push(target.id());
        }
    }
    // Operators keep data in these kinds and in their own. The children of other objects can be made again.
    let holders = [Resource::claims(), Resource::core("Secret"), Resource::apps("StatefulSet")];
    let mut custom = roots.iter().map(|it| it.group()).filter(|group| !is_built_in(group));
    let may_miss_data = custom.any(|group| owned.lacks_group(group) || holders.iter().any(|kind| owned.lacks(kind)));
    let unknown = owned.unlisted_kinds().map(|why| {
        let finding = Finding::not_checked("what the release has gained since the move", why);
        if may_miss_data { finding.at(Severity::Blocker).with_hint("--allow not-checked gives it up") } else { finding }
    });
    Ok((ids, unknown))
}
