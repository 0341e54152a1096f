//! Forward to the end of the plan, or back to where it began.

use tokio_util::sync::CancellationToken;

use super::data_guard::Moment;
use super::outages::Remaining;
use super::stages::{Failure, Mode};
use super::{Event, Next, Outcome, Recovery, Run, RunState, Undo, Verdict};
use crate::base::text::some_of;
use crate::cluster::Target;
use crate::helm::History;
use crate::plan::{OnFailure, Phase, Plan, Stage, Step};
use crate::store::{Ending, JournalEntry};
use crate::{Error, Result};

impl Run {
    pub async fn begin(&mut self, plan: &Plan) -> Outcome {
        match self.histories(plan).await.map(|histories| self.overtakers(plan, &histories)) {
            Ok(blockers) if blockers.is_empty() => self.forward(plan, Phase::Lock).await,
            Ok(blockers) => Outcome::blocked(blockers),
            Err(error) => Outcome::error(error),
        }
    }

    /// With its Leases in hand, the run is known to be dead.
    pub async fn recover(&mut self, plan: &Plan, recovery: Recovery) -> Result<Outcome> {
        self.journal.catch_up()?;
        self.load_exemptions();
        if self.journal.progress().ending.is_some() {
            return Ok(Outcome::new(Verdict::Done));
        }
        self.journal.sign().await?;
        self.put_webhooks_back().await?;
        let histories = self.histories(plan).await?;
        self.complete_journal(plan).await?;
        let state = self.with_evidence(plan, &histories, |evidence| evidence.classify());
        match state.next(recovery) {
            Next::Nothing | Next::Wait => Ok(Outcome::new(Verdict::Done)),
            Next::Close => {
                self.end(Ending::Overtaken).await;
                if state == RunState::Superseded {
                    return Ok(Outcome::new(Verdict::Done));
                }
                let message =
                    format!("run {} can be neither finished nor undone: the release has changed since", self.id);
                Err(Error::new(message)
                    .with_hint(format!("its backup still holds the objects: `chartup restore {} --dry-run`", self.id)))
            }
            Next::Finish if state == RunState::Committed => Ok(self.forward(plan, Phase::Commit).await),
            Next::Finish => match self.phase(plan, Phase::Prepare, Mode::Strict).await.into_iter().next() {
                Some(failure) => Err(failure.error),
                None => Ok(self.forward(plan, Phase::Lock).await),
            },
            Next::Undo => {
                let reason = self.journal.progress().undoing.clone().unwrap_or_else(|| "the run did not finish".into());
                let outcome = self.undo(plan, Error::new(reason)).await;
                // Here, undoing is what was asked for.
                Ok(if outcome.verdict == Verdict::Incomplete {
                    outcome
                } else {
                    Outcome { verdict: Verdict::Done, error: None, ..outcome }
                })
            }
        }
    }

    async fn forward(&mut self, plan: &Plan, from: Phase) -> Outcome {
        let mode = if plan.settings.on_failure == OnFailure::GoOn { Mode::Persistent } else { Mode::Strict };
        let failures =
            if from == Phase::Commit { self.phase(plan, from, mode).await } else { self.phases(plan, mode).await };
        let Some(error) = failures.first().map(|failure| failure.error.clone()) else {
            // A release has no more revisions than its newest one's number.
            if plan.releases.iter().any(|planned| planned.revision as usize > plan.settings.history_max) {
                self.trim_histories(plan).await;
            }
            self.end(Ending::Done).await;
            return Outcome::new(Verdict::Done);
        };
        if self.fence.is_revoked() || self.journal.is_taken() {
            return self.incomplete(plan, error, self.changes(plan), "recover");
        }
        // Without a pending record nothing was begun, and the likely reason is that somebody else was quicker.
        if !self.has_begun(plan, Phase::Work)
            && let Ok(histories) = self.histories(plan).await
            && !histories.iter().any(|history| self.has_written_to(plan, history))
        {
            self.end(Ending::Undone).await;
            let blockers = self.overtakers(plan, &histories);
            return if blockers.is_empty() { Outcome::error(error) } else { Outcome::blocked(blockers) };
        }
        match plan.settings.on_failure {
            OnFailure::UndoUntilCommit if self.has_begun(plan, Phase::Commit) => {
                let commit = plan
                    .stages
                    .iter()
                    .filter(|stage| stage.phase == Phase::Commit)
                    .map(|stage| stage.title.to_lowercase());
                let remains = vec![format!("the work is done, but not all of its end: {}", some_of(commit, 4))];
                self.incomplete(plan, error, remains, "recover")
            }
            OnFailure::Undo | OnFailure::UndoUntilCommit | OnFailure::Uncordon => self.undo(plan, error).await,
            OnFailure::Stop => {
                let marks = plan.releases.iter().map(|planned| plan.mark_failed(planned, &error.to_string()));
                let marked = self.tidy(plan, marks).await;
                if marked {
                    self.end(Ending::Failed).await;
                }
                self.incomplete(plan, error, self.changes(plan), if marked { "rollback" } else { "recover" })
            }
            OnFailure::GoOn => {
                let remains = failures.iter().map(|failure| failure.error.to_string()).collect();
                if plan.stages.iter().any(|stage| stage.phase == Phase::Commit) || !plan.releases.is_empty() {
                    // Its pending records or stopped controllers stay, and with them the need to finish it.
                    return self.incomplete(plan, error, remains, "recover");
                }
                self.end(Ending::Failed).await;
                Outcome { error: Some(error), remains, ..Outcome::new(Verdict::Incomplete) }
            }
        }
    }

    /// A record that an undo has put back has no mark of the run's.
    fn has_written_to(&self, plan: &Plan, history: &History) -> bool {
        let is_put_back =
            |record: Target| plan.steps().any(|it| matches!(it, Step::Create { target, .. } if *target == record));
        history.revisions.iter().any(|it| it.is_by(&self.id) || is_put_back(history.release.record_target(it.number)))
    }

    async fn phases(&self, plan: &Plan, mode: Mode) -> Vec<Failure> {
        let mut failures = self.phase(plan, Phase::Lock, mode).await;
        if failures.is_empty() || mode == Mode::Undo {
            failures.extend(self.phase(plan, Phase::Work, mode).await);
        }
        if failures.is_empty()
            && let Err(error) = self.may_commit(plan, mode).await
        {
            failures.push(Failure { at: (0, 0), error });
        }
        if failures.is_empty() { self.phase(plan, Phase::Commit, mode).await } else { failures }
    }

    async fn may_commit(&self, plan: &Plan, mode: Mode) -> Result<()> {
        if mode == Mode::Strict && !self.has_begun(plan, Phase::Commit) {
            self.check_guarded(plan, Moment::AtTheEnd).await.map_err(|error| self.hide(error))?;
            self.check_resources(plan).await.map_err(|error| self.hide(error))?;
        }
        self.still_newest(plan).await.map(drop)
    }

    async fn undo(&mut self, plan: &Plan, error: Error) -> Outcome {
        let (reason, only_tidies) = (error.to_string(), plan.settings.on_failure == OnFailure::Uncordon);
        let _ = self.journal.commit(JournalEntry::Undoing { reason: reason.clone() }).await;
        if self.journal.is_taken() {
            return self.incomplete(plan, error, self.changes(plan), "recover");
        }
        if !only_tidies {
            self.emit(Event::Undoing(reason.clone()));
        }
        (self.interrupt, self.since) = (CancellationToken::new(), self.cluster.now());
        self.outages = Default::default();
        let Undo { plan: way_back, on_failure, lasting, lost, ending } =
            match self.operations.plan_undo(self, plan, &reason).await {
                Ok(undo) => undo,
                Err(cause) => {
                    let remains = [vec![format!("cannot undo: {}", self.hide(cause))], self.changes(plan)].concat();
                    return self.incomplete(plan, error, remains, "recover");
                }
            };
        way_back.findings.iter().for_each(|finding| self.report(finding.clone()));
        let failures = self.phases(&way_back, Mode::Undo).await;
        let verdict = match lasting.is_empty() {
            true if only_tidies && way_back.stages.is_empty() => Verdict::Error,
            true => Verdict::RolledBack,
            false => Verdict::Incomplete,
        };
        let mut remains = lasting;
        remains.extend(failures.iter().map(|failure| failure.error.to_string()));
        remains.extend(self.operations.describe(self, plan).await);
        if let Some(ending) = ending.filter(|_| failures.is_empty()) {
            self.trim_histories(plan).await;
            let has_lost_data = !lost.is_empty();
            self.end_with(ending, lost).await;
            return Outcome { error: Some(error), remains, has_lost_data, ..Outcome::new(verdict) };
        }
        if !failures.is_empty() && self.still_newest(plan).await.is_ok() {
            self.tidy(plan, on_failure).await;
        }
        self.incomplete(plan, error, remains, "recover")
    }

    /// What the run has done, or may have.
    fn changes(&self, plan: &Plan) -> Vec<String> {
        let progress = self.journal.progress();
        let steps = progress
            .steps
            .keys()
            .filter_map(|at| Some((plan.stages.get(at.0)?.steps.get(at.1)?, progress.is_done(*at))));
        let changes = steps.filter(|(step, _)| step.target().is_some());
        changes.map(|(step, done)| format!("{}: {step}", if done { "done" } else { "begun" })).collect()
    }

    fn incomplete(&self, plan: &Plan, error: Error, remains: Vec<String>, command: &str) -> Outcome {
        let next = match plan.releases.first() {
            Some(planned) if planned.good.is_none() && command == "rollback" => None,
            Some(planned) => Some(format!("chartup {command} {}", planned.release.arguments())),
            _ => Some("chartup recover".into()),
        };
        Outcome { error: Some(error), remains, next, ..Outcome::new(Verdict::Incomplete) }
    }

    /// Performs steps whose failure changes no verdict, and tells whether all succeeded.
    async fn tidy(&self, plan: &Plan, steps: impl IntoIterator<Item = Step>) -> bool {
        let stage = [Stage { phase: Phase::Commit, title: String::new(), steps: Vec::from_iter(steps) }];
        let (mut all, remaining) = (true, Remaining { stages: &stage, goes_back: true });
        for step in &stage[0].steps {
            if let Err(error) = self.past_webhooks(remaining, |again| self.perform(plan, step, again)).await {
                self.emit(Event::Warning(format!("cannot {step}: {}", self.hide(error))));
                all = false;
            }
        }
        if let Err(error) = self.end_stage(&stage[0]).await {
            self.emit(Event::Warning(error.to_string()));
            all = false;
        }
        all
    }

    /// Unlike Helm, this comes last, so that a run that fails has cost no revision.
    async fn trim_histories(&self, plan: &Plan) {
        let histories = self.histories(plan).await.unwrap_or_default();
        for history in histories.iter().filter(|history| history.newest().is_some_and(|newest| newest.is_by(&self.id)))
        {
            let delete = |revision: u32| Step::DeleteRecord { release: history.release.clone(), revision };
            self.tidy(
                plan,
                history.surplus(plan.settings.history_max).map(|old| delete(old.number)).collect::<Vec<_>>(),
            )
            .await;
        }
    }

    async fn end(&self, ending: Ending) {
        self.end_with(ending, Vec::new()).await;
    }

    async fn end_with(&self, ending: Ending, lost: Vec<Target>) {
        if let Err(error) = self.journal.end(ending, lost).await {
            self.emit(Event::Warning(error.to_string()));
        }
    }
}
