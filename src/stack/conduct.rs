//! Takes the releases through the runner in their order, and back if that is asked for.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::{Course, Leg, Strategy};
use crate::Result;
use crate::backup::Shelf;
use crate::cluster::Cluster;
use crate::plan::{Finding, Operation, Plan};
use crate::release::Release;
use crate::run::{self, Outcome, RunOptions, Verdict};
use crate::upgrade::{self, Standing};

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
pub enum Fate {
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

pub struct Record {
    pub fate: Fate,
    /// The chart's version that it is left at, as far as its last whole step goes.
    pub version: Option<String>,
    /// Those of its steps.
    pub runs: Vec<Outcome>,
    pub reversals: Vec<Outcome>,
    /// Those of the steps that were planned at their turn.
    pub findings: Vec<Finding>,
    /// The steps that stand, each with when it ended and its run's ID.
    standing: Vec<(usize, String)>,
}

impl Record {
    /// Whether the release differs from how it was found.
    pub fn has_moved(&self) -> bool {
        !self.standing.is_empty() || self.fate == Fate::Incomplete
    }

    pub fn all_runs(&self) -> impl Iterator<Item = &Outcome> {
        self.runs.iter().chain(&self.reversals)
    }

    pub fn has_arrived(&self) -> bool {
        matches!(self.fate, Fate::Done | Fate::Unchanged)
    }
}

pub trait Observer {
    /// A plan is about to run, with the options that this gives. `is_new` says that it was made just now.
    fn begin(&self, course: &Course, plan: &Plan, is_new: bool) -> RunOptions;
    fn end(&self, course: &Course, outcome: &Outcome);
}

pub struct Conductor<'a> {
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

impl Conductor<'_> {
    /// Gives a record for each course.
    pub async fn run(&self, strategy: &Strategy) -> Vec<Record> {
        let (courses, shared) = (&strategy.courses, &Shared::default());
        let mut records: Vec<Record> = courses.iter().map(untouched).collect();
        let (mut waiting, mut running) = (Vec::<usize>::from_iter(0..courses.len()), FuturesUnordered::new());
        loop {
            let has_arrived = |release: &Release| {
                courses.iter().zip(&records).all(|(it, record)| it.release != *release || record.has_arrived())
            };
            let next = waiting.iter().position(|at| courses[*at].after.iter().all(has_arrived));
            if let Some(next) = next.filter(|_| running.len() < self.parallel && !self.is_halted(shared)) {
                let at = waiting.remove(next);
                running.push(async move { (at, self.course(&courses[at], shared).await) });
                continue;
            }
            let Some((at, record)) = running.next().await else { break };
            if !record.has_arrived() && self.on_failure == OnFailure::RollbackAll {
                shared.halted.store(true, Ordering::SeqCst);
            }
            records[at] = record;
        }
        if self.on_failure == OnFailure::RollbackAll && !records.iter().all(Record::has_arrived) {
            self.reverse(courses, &mut records).await;
        }
        records
    }

    fn is_halted(&self, shared: &Shared) -> bool {
        shared.halted.load(Ordering::SeqCst) || self.options.interrupt.is_cancelled()
    }

    async fn course(&self, course: &Course, shared: &Shared) -> Record {
        let mut record = untouched(course);
        for leg in &course.legs {
            if self.is_halted(shared) {
                record.fate = if record.has_moved() { Fate::Stopped } else { Fate::NotStarted };
                break;
            }
            let plan = tokio::select! {
                plan = self.at_its_turn(course, leg) => plan,
                () = self.options.interrupt.cancelled() => Err(crate::Error::new("interrupted")),
            };
            let found = plan.iter().flat_map(|plan| &plan.findings);
            record.findings.extend(found.filter(|it| !it.blocks() && !leg.plan.findings.contains(it)).cloned());
            let outcome = match &plan {
                Ok(plan) if plan.is_blocked() => {
                    Outcome::blocked(plan.findings.iter().filter(|it| it.blocks()).cloned().collect())
                }
                Ok(plan) if !plan.has_changes() => {
                    record.fate = if record.has_moved() { Fate::Done } else { Fate::Unchanged };
                    continue;
                }
                Ok(plan) => {
                    run::execute(self.cluster, plan, &self.observer.begin(course, plan, leg.later.is_some())).await
                }
                Err(error) => Outcome::error(error.clone()),
            };
            self.observer.end(course, &outcome);
            record.fate = match outcome.verdict {
                Verdict::Done => Fate::Done,
                Verdict::Error | Verdict::Blocked => Fate::Stopped,
                Verdict::RolledBack => Fate::RolledBack,
                Verdict::Incomplete => Fate::Incomplete,
            };
            let id = outcome.id.clone();
            record.runs.push(outcome);
            let (Fate::Done, Some(id)) = (record.fate, id) else { break };
            record.version = Some(leg.version.clone());
            record.standing.push((shared.steps_done.fetch_add(1, Ordering::SeqCst), id));
        }
        record
    }

    /// The steps before it may have taken long, so the gates are looked at again.
    async fn at_its_turn(&self, course: &Course, leg: &Leg) -> Result<Plan> {
        let mut plan = match &leg.later {
            Some(later) => {
                let mut recipe = later.recipe.clone();
                (recipe.options.for_review, recipe.options.show_secrets) = (false, self.options.show_secrets);
                recipe.plan(self.cluster, &Standing::read(self.cluster, &course.release).await?).await?
            }
            None if !leg.plan.has_changes() => return Ok(leg.plan.clone()),
            None => {
                let mut plan = leg.plan.clone();
                upgrade::recheck(self.cluster, &mut plan).await?;
                plan
            }
        };
        for requirement in &course.requires {
            plan.add_new(requirement.check(self.cluster, &course.release).await?);
        }
        if self.on_failure == OnFailure::RollbackAll && plan.settings.history_max > 0 {
            // Going all the way back takes a revision for each step, and the first must still be there.
            plan.settings.history_max = plan.settings.history_max.max(2 * course.legs.len() + 2);
        }
        plan.allow(&course.allow);
        Ok(plan.finish(self.options.show_secrets))
    }

    /// Newest first. A release stays while one that waits for it could not be put back.
    async fn reverse(&self, courses: &[Course], records: &mut [Record]) {
        let mut steps: Vec<_> =
            (0..records.len()).flat_map(|at| records[at].standing.iter().map(move |it| (it.clone(), at))).collect();
        steps.sort();
        for ((_, id), at) in steps.into_iter().rev() {
            let course = &courses[at];
            if is_needed(courses, records, at) || matches!(records[at].fate, Fate::Incomplete | Fate::NotReversed) {
                records[at].fate = if records[at].fate == Fate::Done { Fate::NotReversed } else { records[at].fate };
                continue;
            }
            let shelf = Shelf(self.options.backup_dir.clone());
            let plan = run::plan_undo(self.cluster, &shelf, &id, &[Operation::Install, Operation::Upgrade]).await;
            let plan = plan.map(|(_, reversal)| reversal.finish(self.options.show_secrets));
            let mut outcome = match &plan {
                Ok(plan) => {
                    // The interruption may be the very reason for going back.
                    let options =
                        RunOptions { interrupt: Default::default(), ..self.observer.begin(course, plan, false) };
                    run::execute(self.cluster, plan, &options).await
                }
                Err(error) => Outcome::error(error.clone()),
            };
            outcome.findings.extend(plan.into_iter().flat_map(|plan| plan.findings));
            self.observer.end(course, &outcome);
            let record = &mut records[at];
            if outcome.verdict == Verdict::Done {
                record.standing.pop();
                let previous = record.standing.len().checked_sub(1).map(|step| course.legs[step].version.clone());
                record.version = previous.or(course.from.clone());
                record.fate = if record.fate == Fate::Done { Fate::Reversed } else { record.fate };
            } else {
                record.fate = if outcome.verdict == Verdict::Incomplete { Fate::Incomplete } else { Fate::NotReversed };
            }
            record.reversals.push(outcome);
        }
    }
}

/// Whether a release that waits for this one, directly or through others, is still not as it was found.
fn is_needed(courses: &[Course], records: &[Record], at: usize) -> bool {
    let mut awaited = vec![&courses[at].release];
    courses.iter().zip(records).skip(at + 1).any(|(course, record)| {
        let waits = course.after.iter().any(|release| awaited.contains(&release));
        awaited.extend(waits.then_some(&course.release));
        waits && record.has_moved()
    })
}

fn untouched(course: &Course) -> Record {
    let is_idle = !course.has_changes() && course.legs.iter().all(|leg| leg.later.is_none());
    let fate = if is_idle && course.after.is_empty() { Fate::Unchanged } else { Fate::NotStarted };
    Record {
        fate,
        version: course.from.clone(),
        runs: Vec::new(),
        reversals: Vec::new(),
        findings: Vec::new(),
        standing: Vec::new(),
    }
}
