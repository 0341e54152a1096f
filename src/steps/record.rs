//! Writes release records.

use serde_json::Value;

use crate::cluster::{ApiResult, Writer};
use crate::helm::{Record, Release, STACK_ANNOTATION, Status, USER_ANNOTATION};
use crate::object::{Fields, take};
use crate::plan::Plan;
use crate::runner::Run;
use crate::{Error, Result};

pub async fn create(run: &Run, plan: &Plan, release: &Release, record: &Record) -> Result<()> {
    let (target, mut record) = (release.record_target(record.revision()), record.clone());
    if record.status().is_pending() {
        record.set_deployed_at(jiff::Timestamp::now());
    }
    let mut holder = release.holder(&record, Some(&run.id), "createdAt");
    // The other records are copies of earlier revisions.
    if record.status().is_pending() {
        for (name, note) in [(USER_ANNOTATION, &run.user), (STACK_ANNOTATION, &plan.stack)] {
            note.iter().for_each(|note| holder["metadata"]["annotations"][name] = note.as_str().into());
        }
    }
    match run.writer().create(&target, &holder).await {
        Err(error) if error.already_exists() => {}
        written => {
            run.notes().records.insert(target.id(), written?);
            return Ok(());
        }
    }
    if run.view.get(&target).await?.as_ref().and_then(Record::run_of) != Some(&run.id) {
        return Err(Error::new("somebody else has just written that revision"));
    }
    set_status(run, release, record.revision(), record.status(), Some(record.description())).await
}

pub async fn set_status(
    run: &Run,
    release: &Release,
    revision: u32,
    status: Status,
    description: Option<&str>,
) -> Result<()> {
    let target = &release.record_target(revision);
    let updated = &|live: &Value| updated(run, release, live, status, description);
    let write = &async |holder: Value| {
        let written = run.writer().replace(target, "", &holder).await?;
        run.notes().records.insert(target.id(), written);
        ApiResult::Ok(())
    };
    // What the run knows saves a read. The write names its resource version, and so fails if that is out of date.
    let written = run.notes().records.remove(&target.id());
    let known = written.as_ref().or(run.before.get(&target.id())).filter(|it| !it.resource_version().is_empty());
    if let Some(Ok(Some(holder))) = known.map(updated) {
        match write(holder).await {
            Err(error) if error.is_conflict() || error.is_not_found() => {}
            result => return Ok(result?),
        }
    }
    Writer::until_no_conflict(|_| async move {
        let Some(live) = run.view.get(target).await? else {
            // Only the revision that is to be deployed has to be there.
            return Ok(if status == Status::Deployed { Err(Error::new("its record has gone")) } else { Ok(()) });
        };
        match updated(&live) {
            Ok(Some(holder)) => write(holder).await.map(Ok),
            unchanged => Ok(unchanged.map(drop)),
        }
    })
    .await?
}

/// The Secret or ConfigMap with its record in this status, unless that changes nothing.
fn updated(
    run: &Run,
    release: &Release,
    live: &Value,
    status: Status,
    description: Option<&str>,
) -> Result<Option<Value>> {
    let before = Record::decode(live)?;
    let written_by = Record::run_of(live);
    let mut record = before.clone();
    record.set_status(status, description);
    if written_by == Some(&run.id) {
        record.note_hook_runs(&run.notes().hook_runs);
    }
    if record == before {
        return Ok(None);
    }
    let mut holder = live.clone();
    take(&mut holder, &["metadata", "labels"]);
    json_patch::merge(&mut holder, &release.holder(&record, written_by, "modifiedAt"));
    Ok(Some(holder))
}
