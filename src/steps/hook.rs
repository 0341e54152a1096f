//! Runs one hook.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::{apply, crd, delete, wait};
use crate::cluster::{Discovery, Target};
use crate::helm::HookRun;
use crate::object::{Fields, is_built_in};
use crate::plan::{Apply, Hook};
use crate::runner::{Event, Run};
use crate::{Error, Result};

/// An operator writes its CRDs soon after it has started.
const KIND_PATIENCE: Duration = Duration::from_secs(60);

pub async fn run_hook(run: &Run, hook: &Hook, repeated: bool) -> Result<Value> {
    let started = Timestamp::now();
    let result = create_and_await(run, hook, repeated).await;
    // It has not run, and the runner tries again.
    if result.as_ref().is_err_and(|error| error.unanswered().is_some()) {
        return result;
    }
    let (path, name) = (hook.path.clone(), hook.name.clone());
    run.notes().hook_runs.push(HookRun { path, name, started, ended: Timestamp::now(), succeeded: result.is_ok() });
    if result.is_err() {
        for target in &hook.delete_on_failure {
            if let Err(error) = delete::delete_hook(run, target, false).await {
                run.emit(Event::Warning(format!("cannot delete hook {target}: {}", run.hide(error))));
            }
        }
    }
    result
}

async fn create_and_await(run: &Run, hook: &Hook, repeated: bool) -> Result<Value> {
    let served = run.poll(run.settings.timeout.min(KIND_PATIENCE), || address(run, &hook.target)).await?;
    let target = &served.ok_or_else(|| {
        Error::new(format!("the cluster does not serve its kind in {}", hook.target.resource.api_version()))
            .with_hint("install that kind first, or leave the hooks out with --no-hooks")
    })?;
    let before = run.before.get(&target.id());
    // A Job that the dead run had started is awaited, not run twice.
    let is_new = |live: &Value| {
        let from_earlier_step = run.journal.progress().objects().any(|object| object.uid() == live.uid());
        before.is_none_or(|before| before.uid() != live.uid()) && !from_earlier_step && !live.is_terminating()
    };
    let started = if repeated { run.view.get(target).await?.filter(is_new) } else { None };
    let object = match started {
        Some(object) => object,
        None => {
            if hook.replace {
                delete::delete_hook(run, target, false).await?;
            }
            apply::apply_or_patch(run, &Apply::new(target.clone(), hook.object.clone(), Vec::new())).await?
        }
    };
    crd::settle(run, before, &object).await?;
    if target.id().runs_once() {
        wait::until_complete(run, target, &object).await?;
    }
    Ok(object)
}

/// Where a hook's object is, if its kind is served by now. The plan may only have guessed.
pub(super) async fn address(run: &Run, planned: &Target) -> Result<Option<Target>> {
    if is_built_in(&planned.resource.group) {
        return Ok(Some(planned.clone()));
    }
    let find = |discovery: &Discovery| discovery.find(&planned.resource.api_version(), &planned.resource.kind).cloned();
    let discovery = run.discovery(|known| find(known).is_some()).await?;
    Ok(find(&discovery).map(|resource| resource.target(&planned.namespace, &planned.name)))
}
