//! Runs a stack, or a walk through versions, for `chartup execute` and `chartup rollback`.

use std::sync::Arc;

use super::global_args::WriteArgs;
use super::progress::Progress;
use super::session::Session;
use crate::Result;
use crate::cluster::Cluster;
use crate::plan::Plan;
use crate::report::{Detail, Exit, Report, Text, plan_text};
use crate::runner::{Outcome, RunOptions, Verdict};
use crate::stack::{Observer, OnFailure, ReleasePlan, StackPlan, StackRunner};

struct Narrator<'a> {
    session: &'a Session,
    options: RunOptions,
    detail: Detail,
    side_by_side: bool,
}

impl Observer for Narrator<'_> {
    fn begin(&self, planned: &ReleasePlan, plan: &Plan, is_new: bool) -> RunOptions {
        if !self.side_by_side {
            Text::of("").eprint();
        }
        (if is_new { plan_text(plan, self.detail) } else { Text::heading(&plan.title) }).eprint();
        if !self.side_by_side {
            return self.options.clone();
        }
        let progress = Progress::labelled(&planned.release.name);
        RunOptions { on_event: Arc::new(move |event| progress.show(event)), ..self.options.clone() }
    }

    fn wait(&self, planned: &ReleasePlan, groups: &[String]) {
        Text::of(format!("{} waits for an operator to write the CRDs of {}", planned.release, groups.join(", ")))
            .eprint();
    }

    fn end(&self, planned: &ReleasePlan, outcome: &Outcome) {
        self.session.progress.clear();
        // A blocker's usual "nothing was changed" would not be true of the stack.
        let verdict = if outcome.verdict == Verdict::Blocked { Verdict::Error } else { outcome.verdict };
        let complaint = Report::of_outcome(&Outcome { verdict, ..outcome.clone() }).complaint;
        if !complaint.is_empty() && (self.side_by_side || outcome.id.is_none()) {
            Text::heading(format!("{}:", planned.release)).eprint();
        }
        complaint.eprint();
    }
}

pub async fn carry_out(
    cluster: &Cluster,
    stack: &StackPlan,
    (parallel, on_failure): (usize, OnFailure),
    write: &WriteArgs,
    session: &Session,
) -> Result<Report> {
    let planned = Report::of_stack(stack, write.detail());
    if write.is_dry_run() || planned.exit != Exit::Done || !stack.has_changes() {
        return Ok(planned);
    }
    session.confirm(&planned.text, write).await?;
    let (options, started) = (session.run_options()?, std::time::Instant::now());
    let side_by_side = parallel > 1 && stack.releases.len() > 1;
    let narrator = Narrator { session, options: options.clone(), detail: write.detail(), side_by_side };
    session.progress.begin_run();
    let records = StackRunner { cluster, options, observer: &narrator, parallel, on_failure }.run(stack).await;
    Ok(Report::of_stack_run(stack, &records, started.elapsed()))
}
