//! The stages that run a release's hooks.

use serde_json::Value;

use super::{Hook, Operation, Phase, Plan, Step};
use crate::cluster::{Discovery, Resource, Target};
use crate::helm::Record;
use crate::helm::manifest::{self, Placed};
use crate::object::{Fields, split_api_version};
use crate::{Error, Result};

/// Adds the hooks of one event, one after the other, and then the deletion of those that ask for it.
pub fn add(plan: &mut Plan, record: &Record, namespace: &str, event: &str, discovery: &Discovery) -> Result<()> {
    let mut hooks = if plan.settings.hooks { record.hooks()? } else { Vec::new() };
    hooks.retain(|hook| hook.events.iter().any(|name| name == event));
    hooks.sort_by(|a, b| (a.weight, &a.name).cmp(&(b.weight, &b.name)));
    let mut delete_on_success: Vec<Target> = Vec::new();
    for hook in hooks {
        let asks = |policy: &str| hook.delete_policies.iter().any(|name| name == policy);
        for object in manifest::parse(&hook.manifest, &hook.path)? {
            let Placed { target, object } = match manifest::place(object, namespace, discovery) {
                Ok(placed) => placed,
                Err(object) if plan.operation != Operation::Undo => guess(object, namespace),
                Err(object) => {
                    return Err(Error::new(format!(
                        "{}: the cluster has no {} in {}",
                        hook.path,
                        object.kind(),
                        object.api_version()
                    )));
                }
            };
            // Nobody has reviewed an automatic rollback, so it may not cost data.
            let deletable = !(target.id().is_crd() || (target.id().holds_data() && plan.operation == Operation::Undo));
            // A Job that is left over must run again: its old result would say nothing.
            let replace = asks("before-hook-creation") || hook.delete_policies.is_empty() || target.id().runs_once();
            let own = Some(target.clone()).filter(|_| deletable && asks("hook-failed"));
            let step = Hook {
                delete_on_failure: delete_on_success.iter().cloned().chain(own).collect(),
                replace: deletable && replace,
                target: target.clone(),
                object,
                event: event.into(),
                path: hook.path.clone(),
                name: hook.name.clone(),
            };
            plan.stage(
                Phase::Work,
                format!("Run {event} hook {}/{}", target.resource.kind, target.name),
                [Step::Hook(step.into())],
            );
            delete_on_success.extend(Some(target).filter(|_| deletable && asks("hook-succeeded")));
        }
    }
    let deletions = delete_on_success.into_iter().rev().map(|target| Step::DeleteHook { target, spare_failed: false });
    plan.stage(Phase::Work, format!("Delete {event} hooks"), deletions);
    Ok(())
}

/// For a kind that is yet to come. The step looks its address up when it runs.
fn guess(object: Value, namespace: &str) -> Placed {
    let (group, version) = split_api_version(object.api_version());
    let resource = Resource::new(group, version, object.kind(), &format!("{}s", object.kind().to_lowercase()), true);
    let namespace = Some(object.namespace()).filter(|own| !own.is_empty()).unwrap_or(namespace);
    Placed { target: resource.target(namespace, object.name()), object }
}
