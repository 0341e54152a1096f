//! Copies what others have written into the run's folder, before a step overwrites or deletes it.

use serde_json::Value;

use crate::Result;
use crate::base::text::some_of;
use crate::object::{Fields, ObjectId, managed};
use crate::plan::{Code, Finding, Severity};
use crate::runner::Run;

/// `result` is what the step makes of `live`, or `None` if it deletes it. What the backup holds needs no copy.
pub fn keep(run: &Run, live: &Value, result: Option<&Value>) -> Result<()> {
    let id = ObjectId::of(live);
    let before = run.before.get(&id);
    if before.is_some_and(|before| before == live) {
        return Ok(());
    }
    let lost = managed::found_only_in(live, &Vec::from_iter(before.into_iter().chain(result)));
    // A move's copy has its original's managers.
    let is_copied = || {
        let journal = run.journal.progress();
        let made = journal.objects().find(|it| it.uid() == live.uid());
        made.is_some_and(|made| managed::found_only_in(live, &[made]).is_empty())
    };
    if lost.is_empty() || (before.is_none() && is_copied()) {
        return Ok(());
    }
    let path = run.backup.keep_displaced(std::slice::from_ref(live))?;
    let fate = if result.is_some() { "overwritten" } else { "deleted with it" };
    let message = format!("what somebody has written to {id} since the backup is {fate}: {}", some_of(&lost, 3));
    let severity = if lost.iter().all(|path| path.is_under("/metadata")) { Severity::Note } else { Severity::Warning };
    run.report(Finding::new(Code::Drift, message, format!("a copy is in {}", path.display())).at(severity).about([id]));
    Ok(())
}
