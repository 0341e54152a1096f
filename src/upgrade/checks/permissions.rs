//! The rights that a plan needs, and the user lacks.

use std::collections::BTreeSet;

use crate::cluster::{Cluster, Needs, Resource, Target};
use crate::crd::Crd;
use crate::object::ObjectId;
use crate::plan::{Finding, OnFailure, Plan, Step};
use crate::text::some_of;
use crate::upgrade::transition::Facts;

pub(in crate::upgrade) async fn permissions(cluster: &Cluster, plan: &Plan, facts: Facts<'_>) -> Option<Finding> {
    let needs = needs(plan, facts);
    let missing = match cluster.unmet(&needs).await {
        Ok(missing) if missing.is_empty() => return None,
        Ok(missing) => missing,
        Err(error) => return Some(Finding::not_checked("the user's permissions", error)),
    };
    let is_read = |verb: &str| matches!(verb, "get" | "list");
    let is_read_only = needs.all().all(|need| is_read(need.0) || missing.contains(&need));
    if is_read_only && facts.options.for_review {
        let unread =
            missing.iter().filter(|need| is_read(need.0)).map(|need| need.1.qualified()).collect::<BTreeSet<_>>();
        let unread =
            if unread.is_empty() { String::new() } else { format!(", and cannot read {}", some_of(unread, 8)) };
        return Some(Finding::not_checked(
            "what the server would refuse",
            format!("these credentials are read-only{unread}"),
        ));
    }
    Some(Finding::lacks_rights(&needs, &missing))
}

fn needs(plan: &Plan, Facts { survey, .. }: Facts) -> Needs {
    let mut needs = Needs::default();
    let mut need = |verbs: &[&'static str], target: &Target| needs.add(verbs, target);
    for (resource, namespace) in &survey.unreadable {
        if *resource != Resource::namespaces() {
            need(&["get"], &resource.target(namespace, ""));
        }
    }
    for crd in survey.crds.iter().filter_map(|name| survey.live.get(&ObjectId::crd(name))).map(Crd) {
        need(&["list"], &crd.resource(crd.storage()).target("", ""));
    }
    let undoes = plan.settings.on_failure == OnFailure::Undo;
    for step in plan.steps() {
        match step {
            Step::CreateRecord { release, record } => {
                need(&["create", "update"], &release.record_target(record.revision()))
            }
            Step::Apply(apply) if apply.recreate => need(&["patch", "create", "delete"], &apply.target),
            Step::Apply(apply) if survey.live.contains_key(&apply.target.id()) => need(&["patch"], &apply.target),
            Step::Apply(apply) if undoes && !apply.target.id().holds_data() => {
                need(&["patch", "create", "delete"], &apply.target)
            }
            Step::Apply(apply) => need(&["patch", "create"], &apply.target),
            Step::Hook(hook) if hook.target.id().runs_once() => {
                need(&["patch", "create", "delete", "list"], &hook.target)
            }
            Step::Hook(hook) => {
                need(if hook.replace { &["patch", "create", "delete"] } else { &["patch", "create"] }, &hook.target)
            }
            Step::Delete { target, .. } => need(if undoes { &["delete", "create"] } else { &["delete"] }, target),
            Step::DeleteHook { target, .. } => need(&["delete"], target),
            Step::Patch { target, .. } => need(&["patch"], target),
            Step::Rebind(rebind) => {
                [&rebind.from.0, &rebind.to.0].into_iter().for_each(|claim| need(&["create", "delete"], claim))
            }
            Step::DeleteRecord { release, revision } => need(&["delete"], &release.record_target(*revision)),
            Step::Create { target, .. } => need(&["create"], target),
            Step::MoveStorage { definition } => {
                need(&["patch"], &Crd(definition).resource(Crd(definition).storage()).target("", ""))
            }
            Step::Wait { targets, .. } => targets.iter().for_each(|target| need(&["list"], target)),
            _ => {}
        }
    }
    needs
}
