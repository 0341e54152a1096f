//! The steps that only upgrades and rollbacks take.

mod admission;
mod pods;
mod webhooks;

use serde_json::Value;

use crate::base::text::some_of;
use crate::crd::Crd;
use crate::object::ObjectId;
use crate::plan::{Code, ReleaseStep};
use crate::runner::Run;
use crate::steps::rescue;
use crate::{Error, Result};

/// A step with a subject gives that object as it has left it, by which undoing tells its own writes from others'.
pub async fn perform(run: &Run, step: &ReleaseStep) -> Result<Option<Value>> {
    match step {
        ReleaseStep::ReplaceStuckPods { target } => pods::replace_stuck_pods(run, target).await,
        ReleaseStep::Guard { definition, except } => guard(run, definition, except).await,
        ReleaseStep::AwaitWebhooks { .. }
        | ReleaseStep::TryWebhooks { .. }
        | ReleaseStep::TryAdmission { .. }
        | ReleaseStep::StillRunning { .. }
            if !run.settings.wait =>
        {
            Ok(())
        }
        ReleaseStep::AwaitWebhooks { workloads, services, uncertified } => {
            webhooks::until_replaced(run, workloads, services, uncertified).await
        }
        ReleaseStep::TryWebhooks { crd, services } => webhooks::try_out(run, crd, services).await,
        ReleaseStep::TryAdmission { configuration, services } => admission::try_out(run, configuration, services).await,
        ReleaseStep::StillRunning { target } => pods::still_running(run, target).await,
        ReleaseStep::KeepConverter { definition } => webhooks::keep_converter(run, Crd(definition)).await,
    }
    .map(|()| None)
}

/// Objects are written while a person reads the plan, and while hooks run.
async fn guard(run: &Run, definition: &Value, except: &[ObjectId]) -> Result<()> {
    let (mut ids, _) = rescue::save_losers(run, definition, except).await??;
    ids.retain(|id| !run.waivers.permits(Code::CrFieldLost, id));
    if ids.is_empty() {
        return Ok(());
    }
    let message = format!("it would erase fields written since the plan was made, from {}", some_of(&ids, 3));
    Err(Error::new(message).with_hint("plan again"))
}
