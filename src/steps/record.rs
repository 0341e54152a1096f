//! Writes release records.

use crate::cluster::Writer;
use crate::helm::{Record, Release, STACK_ANNOTATION, Status, USER_ANNOTATION};
use crate::object::take;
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
        other => return Ok(other.map(drop)?),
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
    let (target, writer) = (&release.record_target(revision), &run.writer());
    Writer::until_no_conflict(|_| async move {
        let Some(live) = run.view.get(target).await? else {
            // Only the revision that is to be deployed has to be there.
            return Ok(if status == Status::Deployed { Err(Error::new("its record has gone")) } else { Ok(()) });
        };
        let mut record = match Record::decode(&live) {
            Ok(record) => record,
            Err(error) => return Ok(Err(error)),
        };
        let written_by = Record::run_of(&live);
        let before = record.clone();
        record.set_status(status, description);
        if written_by == Some(&run.id) {
            record.note_hook_runs(&run.notes().hook_runs);
        }
        if record != before {
            let mut holder = live.clone();
            take(&mut holder, &["metadata", "labels"]);
            json_patch::merge(&mut holder, &release.holder(&record, written_by, "modifiedAt"));
            writer.replace(target, "", &holder).await?;
        }
        Ok(Ok(()))
    })
    .await?
}
