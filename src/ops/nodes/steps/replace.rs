//! Moves a Deployment's pod with no rollout, so that the server itself enforces the budget.
//!
//! Without its template's hash a pod is no longer its ReplicaSet's, which makes another. Its Service and its budget
//! still select it, so once the new pod is ready the budget has one to spare, and lets the old one be evicted.

use serde_json::{Value, json};

use super::deadline::Deadline;
use super::evict::is_worth_waiting;
use super::roll::{HINT, unhealthy};
use crate::cluster::{Absent, ApiResult, Listing, Patch, Resource};
use crate::object::managed::CHARTUP;
use crate::object::workload::replicas;
use crate::object::{Fields, ObjectId};
use crate::ops::nodes::fleet::pod::is_healthy;
use crate::runner::Run;
use crate::{Error, Result};

const HASH: &str = "pod-template-hash";
/// The label that holds the hash meanwhile.
const SAVED_HASH: &str = "chartup/pod-template-hash";
/// The annotation with the run's ID.
const REPLACED_BY: &str = "chartup/replaced-by";

pub async fn replace(run: &Run, pod: &Value) -> Result<()> {
    let labels = json!({HASH: null, SAVED_HASH: pod.label(HASH)});
    relabel(run, pod, labels, json!(run.id)).await?;
    evict_when_spare(run, pod, pod.label(HASH)).await
}

/// For a step that is repeated.
pub async fn finish(run: &Run) -> Result<()> {
    for pod in Deadline::new(run, HINT).ask(|| begun(run)).await? {
        evict_when_spare(run, &pod, pod.label(SAVED_HASH)).await?;
    }
    Ok(())
}

/// The ReplicaSet adopts the pod again, and drops the new one that is not ready.
pub async fn put_back(run: &Run) -> Result<()> {
    for pod in begun(run).await? {
        relabel(run, &pod, json!({HASH: pod.label(SAVED_HASH), SAVED_HASH: null}), Value::Null).await?;
    }
    Ok(())
}

async fn begun(run: &Run) -> ApiResult<Vec<Value>> {
    let is_ours = |pod: &Value| pod.annotation(REPLACED_BY) == run.id && !pod.is_terminating();
    run.view.list_where(&Listing::of(&Resource::pods()).labelled(SAVED_HASH), is_ours).await
}

async fn relabel(run: &Run, pod: &Value, labels: Value, run_id: Value) -> Result<()> {
    let patch = json!({"metadata": {"labels": labels, "annotations": {REPLACED_BY: run_id}}});
    let target = Resource::pods().target_of(pod);
    run.writer().as_manager(CHARTUP).patch(&target, "", Patch::Merge(&patch)).await.or_absent()?;
    Ok(())
}

async fn evict_when_spare(run: &Run, pod: &Value, hash: &str) -> Result<()> {
    let (mut deadline, target) = (Deadline::new(run, HINT), Resource::pods().target_of(pod));
    let [pods, sets] = [Resource::pods(), Resource::apps("ReplicaSet")]
        .map(|resource| Listing::of(&resource).within(pod.namespace()).labelled(&format!("{HASH}={hash}")));
    loop {
        let siblings = deadline.ask(|| run.view.list(&pods)).await?;
        let wanted: i64 = deadline.ask(|| run.view.list(&sets)).await?.iter().map(replicas).sum();
        let mut reasons: Vec<_> = siblings.iter().filter_map(unhealthy).collect();
        // For a moment the budget may not count an owner that has no pod, and so seem to have one to spare.
        if (siblings.iter().filter(|it| is_healthy(it)).count() as i64) < wanted {
            reasons.push(format!("{target} waits for its replacement"));
        } else {
            match run.writer().evict(&target, pod.uid()).await {
                Ok(()) => return Ok(()),
                Err(error) if is_worth_waiting(&error) => reasons.push(format!("{target}: {error}")),
                Err(error) => return Err(Error::from(error).context(ObjectId::of(pod))),
            }
        }
        deadline.wait(reasons).await?;
    }
}
