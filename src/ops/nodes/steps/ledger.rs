//! Keeps the ledger by which a later run goes on from this one.

use serde_json::json;

use super::deadline::Deadline;
use crate::Result;
use crate::cluster::{Absent, Patch};
use crate::object::managed::CHARTUP;
use crate::object::{Fields, ObjectId};
use crate::ops::nodes::fleet::ledger::{Attempt, BASELINE};
use crate::plan::node::ledger_target;
use crate::runner::Run;

const HINT: &str = "check that the API server is up";

pub async fn open(run: &Run, tolerated: &[(ObjectId, i64)]) -> Result<()> {
    let (target, writer) = (ledger_target(), run.writer().as_manager(CHARTUP));
    let map = json!({
        "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": target.name, "namespace": target.namespace},
        "data": {BASELINE: json!(tolerated).to_string()},
    });
    Deadline::new(run, HINT).ask(|| writer.patch(&target, "", Patch::Apply(&map))).await.map(drop)
}

/// `None` strikes the node out.
pub async fn note(run: &Run, node: &str, attempt: Option<&Attempt>) -> Result<()> {
    let (target, writer) = (ledger_target(), run.writer().as_manager(CHARTUP));
    let patch = json!({"data": {node: attempt.map(|attempt| json!(attempt).to_string())}});
    let write = || async { writer.patch(&target, "", Patch::Merge(&patch)).await.or_absent() };
    Deadline::new(run, HINT).ask(write).await.map(drop)
}

pub async fn close(run: &Run) -> Result<()> {
    let target = ledger_target();
    if let Some(map) = Deadline::new(run, HINT).ask(|| run.view.get(&target)).await? {
        run.writer().delete(&target, map.uid(), crate::cluster::Propagation::Background).await?;
    }
    Ok(())
}
