//! The steps that only upgrades and rollbacks take.

use crate::object::ready::is_current_pod;
use std::time::Duration;

use serde_json::Value;

use crate::base::text::some_of;
use crate::cluster::{Listing, Propagation, Resource, Target};
use crate::object::{Fields, ObjectId};
use crate::plan::{Code, ReleaseStep};
use crate::runner::Run;
use crate::steps::rescue;
use crate::{Error, Result};

/// A step with a subject gives that object as it has left it, by which undoing tells its own writes from others'.
pub async fn perform(run: &Run, step: &ReleaseStep) -> Result<Option<Value>> {
    match step {
        ReleaseStep::Unstick { target } => unstick(run, target).await,
        ReleaseStep::Guard { definition, except } => guard(run, definition, except).await,
    }
    .map(|()| None)
}

/// Objects are written while a person reads the plan, and while hooks run.
async fn guard(run: &Run, definition: &Value, except: &[ObjectId]) -> Result<()> {
    let (mut ids, _) = rescue::save_losers(run, definition, except).await?;
    ids.retain(|id| !run.waivers.permits(Code::CrFieldLost, id));
    if ids.is_empty() {
        return Ok(());
    }
    let message = format!("it would erase fields written since the plan was made, from {}", some_of(&ids, 3));
    Err(Error::new(message).with_hint("plan again"))
}

async fn unstick(run: &Run, target: &Target) -> Result<()> {
    let observed = || async {
        let live = run.view.get(target).await?;
        Ok(live.filter(|live| live.int("/status/observedGeneration") >= live.int("/metadata/generation")))
    };
    let Some(set) = run.poll(Duration::from_secs(30), observed).await? else { return Ok(()) };
    if set.text("/spec/updateStrategy/type") == "OnDelete" {
        return Ok(());
    }
    let is_stuck = |pod: &Value| {
        let is_its = pod.owners().iter().any(|owner| owner["uid"] == set.uid());
        is_its && !pod.holds("Ready") && !is_current_pod(&set, pod, std::iter::empty())
    };
    let pods = Resource::pods();
    for pod in run.view.list_where(&Listing::of(&pods).within(&target.namespace), is_stuck).await? {
        run.writer().delete(&pods.target_of(&pod), pod.uid(), Propagation::Background).await?;
    }
    Ok(())
}
