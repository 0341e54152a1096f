//! Takes the releases through the runner in their order, and back if that is asked for.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::time::Instant;

use super::{Later, ReleasePlan, StackPlan, VersionStep};
use crate::cluster::Cluster;
use crate::helm::Release;
use crate::ops::recover::plan_undo;
use crate::ops::release::ReleaseState;
use crate::plan::{Code, Finding, Operation, Plan};
use crate::runner::{Outcome, RunOptions, Verdict};
use crate::{Result, ops};

const FOR_WANT_OF_A_CRD: [Code; 4] = [Code::RemovedApi, Code::Rejected, Code::CrFieldLost, Code::CrInvalid];
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum OnFailure {
    /// Roll the failed release back; those that do not wait for it go on
    Rollback,
    /// Start no more, and reverse those that are done as well
    RollbackAll,
}

/// What became of a release.
#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ReleaseResult {
    NotStarted,
    Unchanged,
    Done,
    /// An error or a blocker came at its turn, before the step's first change.
    Stopped,
    RolledBack,
    /// It was done, and then reversed for another's failure.
    Reversed,
    /// It was done, and could not be reversed.
    NotReversed,
    Incomplete,
}

pub struct ReleaseRun {
    pub result: ReleaseResult,
    /// The chart's version that it is left at, as far as its last whole step goes.
    pub version: Option<String>,
    /// Those of its steps.
    pub runs: Vec<Outcome>,
    pub reversals: Vec<Outcome>,
    /// Those of the steps that were planned at their turn.
    pub findings: Vec<Finding>,
    /// The steps that stand, each with when it ended and its run's ID.
    done: Vec<(usize, String)>,
}

impl ReleaseRun {
    /// Whether the release differs from how it was found.
    pub fn has_moved(&self) -> bool {
        !self.done.is_empty() || self.result == ReleaseResult::Incomplete
    }

    pub fn all_runs(&self) -> impl Iterator<Item = &Outcome> {
        self.runs.iter().chain(&self.reversals)
    }

    pub fn has_arrived(&self) -> bool {
        matches!(self.result, ReleaseResult::Done | ReleaseResult::Unchanged)
    }
}

pub trait Observer {
    /// A plan is about to run, with the options that this gives. `is_new` says that it was made just now.
    fn begin(&self, planned: &ReleasePlan, plan: &Plan, is_new: bool) -> RunOptions;
    fn end(&self, planned: &ReleasePlan, outcome: &Outcome);
    /// It waits for an operator to write the CRDs of these groups.
    fn wait(&self, planned: &ReleasePlan, groups: &[String]);
}

pub struct StackRunner<'a> {
    pub cluster: &'a Cluster,
    /// For the interruption, the backup folder and secrets.
    pub options: RunOptions,
    pub observer: &'a dyn Observer,
    pub parallel: usize,
    pub on_failure: OnFailure,
}

#[derive(Default)]
struct Shared {
    /// No further step may start.
    halted: AtomicBool,
    steps_done: AtomicUsize,
}

impl StackRunner<'_> {
    /// Gives a record for each release.
    pub async fn run(&self, stack: &StackPlan) -> Vec<ReleaseRun> {
        let (releases, shared) = (&stack.releases, &Shared::default());
        let mut records: Vec<ReleaseRun> = releases.iter().map(untouched).collect();
        let (mut waiting, mut running) = (Vec::<usize>::from_iter(0..releases.len()), FuturesUnordered::new());
        loop {
            let has_arrived = |release: &Release| {
                releases.iter().zip(&records).all(|(it, record)| it.release != *release || record.has_arrived())
            };
            let next = waiting.iter().position(|at| releases[*at].after.iter().all(has_arrived));
            if let Some(next) = next.filter(|_| running.len() < self.parallel && !self.is_halted(shared)) {
                let at = waiting.remove(next);
                running.push(async move { (at, self.release(&releases[at], shared).await) });
                continue;
            }
            let Some((at, record)) = running.next().await else { break };
            if !record.has_arrived() && self.on_failure == OnFailure::RollbackAll {
                shared.halted.store(true, Ordering::SeqCst);
            }
            records[at] = record;
        }
        if self.on_failure == OnFailure::RollbackAll && !records.iter().all(ReleaseRun::has_arrived) {
            self.reverse(releases, &mut records).await;
        }
        if let (OnFailure::RollbackAll, Ok(store)) = (self.on_failure, self.options.store()) {
            let ids = records.iter().flat_map(|record| &record.runs).filter_map(|run| run.id.as_ref());
            // A hold that stays runs out by itself.
            ids.for_each(|id| drop(store.folder(id).let_go()));
        }
        records
    }

    fn is_halted(&self, shared: &Shared) -> bool {
        shared.halted.load(Ordering::SeqCst) || self.options.interrupt.is_cancelled()
    }

    async fn release(&self, planned: &ReleasePlan, shared: &Shared) -> ReleaseRun {
        let mut record = untouched(planned);
        for step in &planned.steps {
            if self.is_halted(shared) {
                record.result = if record.has_moved() { ReleaseResult::Stopped } else { ReleaseResult::NotStarted };
                break;
            }
            let plan = tokio::select! {
                plan = self.at_its_turn(planned, step) => plan,
                () = self.options.interrupt.cancelled() => Err(crate::Error::new("interrupted")),
            };
            let found = plan.iter().flat_map(|plan| &plan.findings);
            record.findings.extend(found.filter(|it| !it.blocks() && !step.plan.findings.contains(it)).cloned());
            let outcome = match &plan {
                Ok(plan) if plan.is_blocked() => {
                    Outcome::blocked(plan.findings.iter().filter(|it| it.blocks()).cloned().collect())
                }
                Ok(plan) if !plan.has_changes() => {
                    record.result = if record.has_moved() { ReleaseResult::Done } else { ReleaseResult::Unchanged };
                    continue;
                }
                Ok(plan) => {
                    let holds = self.on_failure == OnFailure::RollbackAll;
                    let options = RunOptions { holds, ..self.observer.begin(planned, plan, step.later.is_some()) };
                    ops::execute(self.cluster, plan, &options).await
                }
                Err(error) => Outcome::error(error.clone()),
            };
            self.observer.end(planned, &outcome);
            record.result = match outcome.verdict {
                Verdict::Done => ReleaseResult::Done,
                Verdict::Error | Verdict::Blocked => ReleaseResult::Stopped,
                Verdict::RolledBack => ReleaseResult::RolledBack,
                Verdict::Incomplete => ReleaseResult::Incomplete,
            };
            let id = outcome.id.clone();
            record.runs.push(outcome);
            let (ReleaseResult::Done, Some(id)) = (record.result, id) else { break };
            record.version = Some(step.version.clone());
            record.done.push((shared.steps_done.fetch_add(1, Ordering::SeqCst), id));
        }
        record
    }

    /// The steps before it may have taken long, so the gates are looked at again.
    async fn at_its_turn(&self, planned: &ReleasePlan, step: &VersionStep) -> Result<Plan> {
        let view = &self.cluster.view();
        let mut plan = match &step.later {
            Some(later) => Plan { stack: step.plan.stack.clone(), ..self.plan_now(planned, later).await? },
            None if !step.plan.has_changes() => return Ok(step.plan.clone()),
            None => {
                let mut plan = step.plan.clone();
                ops::recheck(self.cluster, &mut plan).await?;
                plan
            }
        };
        for requirement in &planned.requires {
            plan.add_new(requirement.check(view, &planned.release).await?);
        }
        if self.on_failure == OnFailure::RollbackAll && plan.settings.history_max > 0 {
            // Going all the way back takes a revision for each step, and the first must still be there.
            plan.settings.history_max = plan.settings.history_max.max(2 * planned.steps.len() + 2);
        }
        let span =
            plan.releases.first().zip(planned.good_revision()).map(|(it, good)| it.revision.saturating_sub(good) + 1);
        if let Some(span) = span.filter(|_| plan.stack.is_some() && plan.settings.history_max > 0) {
            // The stack's rollback needs the revision that a walk has started from.
            plan.settings.history_max = plan.settings.history_max.max(span as usize);
        }
        plan.waive(&planned.waivers);
        Ok(plan.finish(self.options.show_secrets))
    }

    /// An operator writes its CRDs some time after its pods are ready, so a plan that they may clear is made again.
    async fn plan_now(&self, planned: &ReleasePlan, later: &Later) -> Result<Plan> {
        let (view, mut recipe) = (&self.cluster.view(), later.recipe.clone());
        let options = recipe.options();
        (options.for_review, options.show_secrets) = (false, self.options.show_secrets);
        options.waivers.extend(planned.waivers.iter().cloned());
        let (deadline, mut pause) = (Instant::now() + options.timeout, FIRST_PAUSE);
        loop {
            let state = planned.with_passes(ReleaseState::read(view, &planned.release).await?);
            let plan = recipe.plan(view, &state).await;
            let may_clear =
                |plan: &Plan| plan.findings.iter().any(|it| it.blocks() && FOR_WANT_OF_A_CRD.contains(&it.code));
            if later.groups.is_empty() || plan.as_ref().is_ok_and(|plan| !may_clear(plan)) || Instant::now() >= deadline
            {
                return plan;
            }
            if pause == FIRST_PAUSE {
                self.observer.wait(planned, &later.groups);
            }
            tokio::time::sleep_until(deadline.min(Instant::now() + pause)).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// Newest first. A release stays while one that waits for it could not be put back.
    async fn reverse(&self, releases: &[ReleasePlan], records: &mut [ReleaseRun]) {
        let mut steps: Vec<_> =
            (0..records.len()).flat_map(|at| records[at].done.iter().map(move |it| (it.clone(), at))).collect();
        steps.sort();
        for ((_, id), at) in steps.into_iter().rev() {
            let planned = &releases[at];
            if is_needed(releases, records, at)
                || matches!(records[at].result, ReleaseResult::Incomplete | ReleaseResult::NotReversed)
            {
                records[at].result = if records[at].result == ReleaseResult::Done {
                    ReleaseResult::NotReversed
                } else {
                    records[at].result
                };
                continue;
            }
            let undo = async {
                plan_undo(&self.cluster.view(), &self.options.store()?, &id, &[Operation::Install, Operation::Upgrade])
                    .await
            };
            let plan = undo.await;
            let plan = plan.map(|plan| plan.finish(self.options.show_secrets));
            let mut outcome = match &plan {
                Ok(plan) => {
                    // The interruption may be the very reason for going back.
                    let options =
                        RunOptions { interrupt: Default::default(), ..self.observer.begin(planned, plan, false) };
                    ops::execute(self.cluster, plan, &options).await
                }
                Err(error) => Outcome::error(error.clone()),
            };
            outcome.findings.extend(plan.into_iter().flat_map(|plan| plan.findings));
            self.observer.end(planned, &outcome);
            let record = &mut records[at];
            if outcome.verdict == Verdict::Done {
                record.done.pop();
                let previous = record.done.len().checked_sub(1).map(|step| planned.steps[step].version.clone());
                record.version = previous.or(planned.from.clone());
                record.result =
                    if record.result == ReleaseResult::Done { ReleaseResult::Reversed } else { record.result };
            } else {
                record.result = if outcome.verdict == Verdict::Incomplete {
                    ReleaseResult::Incomplete
                } else {
                    ReleaseResult::NotReversed
                };
            }
            record.reversals.push(outcome);
        }
    }
}

/// Whether a release that waits for this one, directly or through others, is still not as it was found.
fn is_needed(releases: &[ReleasePlan], records: &[ReleaseRun], at: usize) -> bool {
    let mut awaited = vec![&releases[at].release];
    releases.iter().zip(records).skip(at + 1).any(|(planned, record)| {
        let waits = planned.after.iter().any(|release| awaited.contains(&release));
        if waits {
            awaited.push(&planned.release);
        }
        waits && record.has_moved()
    })
}

fn untouched(planned: &ReleasePlan) -> ReleaseRun {
    let is_idle = !planned.has_changes() && planned.steps.iter().all(|step| step.later.is_none());
    let result = if is_idle && planned.after.is_empty() { ReleaseResult::Unchanged } else { ReleaseResult::NotStarted };
    ReleaseRun {
        result,
        version: planned.from.clone(),
        runs: Vec::new(),
        reversals: Vec::new(),
        findings: Vec::new(),
        done: Vec::new(),
    }
}
