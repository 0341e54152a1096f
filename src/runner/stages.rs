//! Runs stages one after the other, and the steps of each side by side.

use std::collections::{HashMap, HashSet};
use std::sync::PoisonError;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::{StreamExt, stream};

use super::context::interrupted;
use super::data_guard::Moment;
use super::outages::Remaining;
use super::{Event, Run};
use crate::base::text::some_of;
use crate::cluster::CONCURRENCY;
use crate::object::Fields;
use crate::plan::{Category, Code, Finding, Operation, Phase, Plan, Position, Stage, Step};
use crate::store::JournalEntry;
use crate::{Error, Result};

/// A step that failed.
pub struct Failure {
    pub at: Position,
    pub error: Error,
}

fn category(plan: &Plan, at: Position) -> Category {
    plan.stages[at.0].steps[at.1].effects().category
}

/// Tells the steps that count on some that have failed: those that follow up, and later ones on the same object.
fn sequels<'a>(plan: &'a Plan, failed: &[Position]) -> impl Fn(Position) -> bool + use<'a> {
    let object = |at: Position| Some(plan.stages.get(at.0)?.steps.get(at.1)?.target()?.id());
    let first = failed.iter().map(|at| at.0).min();
    let stages: HashMap<_, _> = failed.iter().filter_map(|at| Some((object(*at)?, at.0))).collect();
    move |at| {
        first.is_some_and(|first| first < at.0)
            && (category(plan, at) == Category::FollowUp
                || object(at).and_then(|id| stages.get(&id)).is_some_and(|stage| *stage < at.0))
    }
}

impl Failure {
    fn endangers_data(&self, plan: &Plan) -> bool {
        matches!(category(plan, self.at), Category::GuardsData | Category::GuardsDataForNow)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// Stop at the first failure.
    Strict,
    /// Go on past failures.
    Persistent,
    /// As `Persistent`, for a plan that is not the journal's own.
    Undo,
}

impl Run {
    /// Runs what is left of one phase.
    pub async fn phase(&self, plan: &Plan, phase: Phase, mode: Mode) -> Vec<Failure> {
        let is_open = |at| mode == Mode::Undo || !self.journal.progress().is_done(at);
        let has_open_sequel = |at: Position| {
            let mut later = plan.stages.iter().enumerate().skip(at.0 + 1).filter(|(_, stage)| stage.phase == phase);
            later.any(|(number, stage)| (0..stage.steps.len()).any(|step| is_open((number, step))))
        };
        // Only a run that goes on past failures has done steps after failed ones.
        let mut unfinished: Vec<_> = self.journal.progress().steps.keys().copied().collect();
        unfinished.retain(|at| mode == Mode::Persistent && is_open(*at));
        let follows_failure = sequels(plan, &unfinished);
        let is_left = |at: Position| {
            is_open(at)
                || follows_failure(at)
                || (category(plan, at) == Category::GuardsDataForNow && has_open_sequel(at))
        };
        let failures = self.pass(plan, |at| plan.stages[at.0].phase == phase && is_left(at), mode).await;
        // A later step may have removed the obstacle: a broken webhook, say, that is now put back.
        let is_wait = |at: &Position| category(plan, *at) == Category::Wait;
        let last_wait =
            plan.positioned_steps().map(|(at, _)| at).filter(|_| !failures.is_empty()).filter(is_wait).last();
        let only_waits = failures.iter().all(|failure| is_wait(&failure.at))
            && failures.last().map(|failure| failure.at.0) == last_wait.map(|at| at.0);
        if (mode != Mode::Undo && plan.undoes.is_none())
            || only_waits
            || failures.iter().any(|failure| failure.endangers_data(plan))
            || self.fence.is_revoked()
        {
            return failures;
        }
        let failed: HashSet<_> = failures.iter().map(|failure| failure.at).collect();
        let follows_up = |at: Position| matches!(category(plan, at), Category::FollowUp | Category::Wait);
        let follows_failure = sequels(plan, &Vec::from_iter(failed.iter().copied()));
        let again = |at: Position| {
            failed.contains(&at) || (plan.stages[at.0].phase == phase && (follows_up(at) || follows_failure(at)))
        };
        self.pass(plan, again, mode).await
    }

    async fn pass(&self, plan: &Plan, wanted: impl Fn(Position) -> bool, mode: Mode) -> Vec<Failure> {
        let mut failures = Vec::new();
        // What was read at the start holds until a hook has run, or the run has died.
        let mut is_fresh = !self.is_taken_over;
        for (number, stage) in plan.stages.iter().enumerate() {
            let positions: Vec<_> = (0..stage.steps.len())
                .map(|step| (number, step))
                .filter(|at| wanted(*at) && !self.superseded.covers(&stage.steps[at.1]))
                .collect();
            let Some(first) = positions.first().copied() else { continue };
            if self.interrupt.is_cancelled() && stage.phase != Phase::Commit {
                failures.push(Failure { at: first, error: interrupted() });
                break;
            }
            let needed = async {
                if mode == Mode::Strict && !is_fresh && stage.steps.iter().any(|step| step.manifest().is_some()) {
                    self.check_guarded(plan, Moment::BeforeApplying).await?;
                    is_fresh = true;
                }
                let reading = Remaining { stages: &[], goes_back: false };
                self.past_webhooks(reading, |_| self.needed(stage, positions.clone())).await
            };
            match needed.await {
                Ok(positions) if positions.is_empty() => {}
                Ok(positions) => failures.extend(self.stage(plan, stage, positions, mode).await),
                Err(error) => failures.push(Failure { at: first, error: self.hide(error) }),
            }
            if let Err(error) = self.end_stage(stage).await {
                failures.push(Failure { at: first, error: self.hide(error) });
            }
            is_fresh &= !stage.steps.iter().any(|step| step.effects().category == Category::Hook);
            if mode != Mode::Strict && failures.iter().any(|failure| failure.endangers_data(plan)) {
                failures.push(Failure {
                    at: first,
                    error: Error::new("the later steps were not tried, since they could cost data"),
                });
                break;
            }
            if !failures.is_empty() && (mode == Mode::Strict || stage.phase == Phase::Commit || self.fence.is_revoked())
            {
                break;
            }
        }
        failures
    }

    /// Leaves out the objects that still need no change. One read serves them all, and they stay out of the journal.
    async fn needed(&self, stage: &Stage, mut positions: Vec<Position>) -> Result<Vec<Position>> {
        let ensured = |at: &Position| if let Step::Ensure(ensure) = &stage.steps[at.1] { Some(ensure) } else { None };
        let targets: Vec<_> = positions.iter().filter_map(ensured).map(|it| &it.apply.current).collect();
        // The same read shows what has been written to the others since the backup. Each can also make its own, and wait for a webhook.
        let others = positions.iter().filter(|at| ensured(at).is_none()).filter_map(|at| stage.steps[at.1].manifest());
        let others: Vec<_> = others.map(|it| &it.current).filter(|it| self.before.contains_key(&it.id())).collect();
        let live = match self.view.get_many([&targets[..], &others].concat()).await {
            Err(_) if !others.is_empty() => self.view.get_many(targets).await?,
            live => live?,
        };
        positions.retain(|at| {
            let Some(ensure) = ensured(at) else { return true };
            let id = ensure.apply.target.id();
            let message = match live.get(&id).filter(|live| !live.is_terminating()) {
                Some(live) if ensure.is_met_by(live) => return false,
                Some(live) => {
                    let fields = some_of(ensure.apply.changes(live).into_iter().map(|field| field.path), 3);
                    format!("an edit of {id} after the plan was made is overwritten: {fields}")
                }
                None => format!("{id} was deleted after the plan was made"),
            };
            self.report(Finding::new(Code::Drift, message, "").about([id]));
            true
        });
        self.notes().seen = live;
        Ok(positions)
    }

    async fn stage(&self, plan: &Plan, stage: &Stage, positions: Vec<Position>, mode: Mode) -> Vec<Failure> {
        self.emit(Event::Started { title: stage.title.clone(), steps: positions.len() });
        let failed = &AtomicBool::new(false);
        // No step is abandoned in flight: undoing must not race with a write of ours.
        let attempt = |at: Position| async move {
            if failed.load(Ordering::SeqCst) {
                return None;
            }
            let result = match self.interrupt.is_cancelled() && stage.phase != Phase::Commit {
                true => Err(interrupted()),
                false => self.step(plan, at, mode).await,
            };
            failed
                .fetch_or(result.is_err() && (mode == Mode::Strict || self.interrupt.is_cancelled()), Ordering::SeqCst);
            self.emit(Event::Advanced);
            result.err().map(|error| Failure { at, error: self.hide(error) })
        };
        let results = stream::iter(positions).map(attempt).buffer_unordered(CONCURRENCY);
        let failures: Vec<_> = results.filter_map(std::future::ready).collect().await;
        self.emit(Event::Ended { ok: failures.is_empty(), detail: String::new() });
        let warnings = std::mem::take(&mut *self.warnings.lock().unwrap_or_else(PoisonError::into_inner));
        for warning in warnings {
            self.emit(Event::Warning(format!("the server says: {}", self.secrets.hide_text(&warning))));
        }
        failures
    }

    async fn step(&self, plan: &Plan, at: Position, mode: Mode) -> Result<()> {
        let step = &plan.stages[at.0].steps[at.1];
        let repeated = mode != Mode::Undo && self.journal.progress().steps.contains_key(&at);
        if mode == Mode::Undo {
            // A full disk must not keep the cluster from being put back.
            let _ = self.journal.append(JournalEntry::UndoBegun { step: step.to_string() });
        } else {
            self.journal.commit(JournalEntry::Begun { at, step: step.to_string() }).await?;
        }
        let goes_back =
            plan.operation == Operation::Undo || (!plan.reserved.is_empty() && step.may_bring_operator_back());
        let remaining = Remaining { stages: &plan.stages[at.0..], goes_back };
        let object = self.past_webhooks(remaining, |again| self.perform(plan, step, repeated || again)).await.map_err(
            |error| match category(plan, at) {
                Category::Wait => error,
                Category::Hook => error.context(step),
                _ => error.context(format!("cannot {step}")),
            },
        )?;
        if mode == Mode::Undo { Ok(()) } else { self.journal.append(JournalEntry::Done { at, object }) }
    }
}
