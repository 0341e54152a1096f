//! Forward to the end of the plan, or back to where it began.

use tokio_util::sync::CancellationToken;

use super::Recovery;
use crate::plan::{Claim, OnFailure, Phase, Plan, Stake, Step};
use crate::release::{History, Status};
use crate::run::context::Run;
use crate::run::custody::Moment;
use crate::run::journal::{Ending, Entry};
use crate::run::stages::{Failure, Mode};
use crate::run::{Event, Outcome, Verdict, steps, undo};
use crate::{Error, Result};

impl Run {
    pub(super) async fn begin(&mut self, plan: &Plan) -> Outcome {
        match self.histories(plan).await.map(|histories| self.overtakers(plan, &histories)) {
            Ok(blockers) if blockers.is_empty() => self.forward(plan).await,
            Ok(blockers) => Outcome::blocked(blockers),
            Err(error) => Outcome::error(error),
        }
    }

    pub(super) async fn recover(&mut self, plan: &Plan, recovery: Recovery) -> Result<Outcome> {
        let histories = self.histories(plan).await?;
        self.journal.sign().await?;
        if !self.overtakers(plan, &histories).is_empty() {
            self.end(Ending::Overtaken);
            let error = Error::new(format!(
                "run {} can be neither finished nor undone: the release has changed since",
                self.id
            ));
            return Err(
                error.with_hint(format!("its backup still holds the objects: `chartup restore {} --dry-run`", self.id))
            );
        }
        let (undoing, ended) = {
            let progress = self.journal.progress();
            (progress.undoing.clone(), progress.ending.is_some())
        };
        let is_committed = |(claim, history): (&Claim, &History)| match (claim.stake, history.newest()) {
            (Stake::Watches, _) | (Stake::Retires, None) => true,
            (_, newest) => newest.is_some_and(|it| self.wrote(it) && it.status == Status::Deployed),
        };
        let all_but_ended =
            !ended && self.has_begun(plan, Phase::Commit) && plan.claims.iter().zip(&histories).all(is_committed);
        let can_be_undone = plan.settings.on_failure != OnFailure::GoOn;
        if undoing.is_none() && (recovery == Recovery::Resume || all_but_ended || !can_be_undone) {
            if let Some(failure) = self.phase(plan, Phase::Prepare, Mode::Strict).await.into_iter().next() {
                return Err(failure.error);
            }
            return Ok(self.forward(plan).await);
        }
        let mut outcome = self.undo(plan, Error::new(undoing.unwrap_or_else(|| "the run did not finish".into()))).await;
        if outcome.verdict != Verdict::Incomplete {
            // Here, undoing is what was asked for.
            (outcome.verdict, outcome.error) = (Verdict::Done, None);
        }
        Ok(outcome)
    }

    async fn forward(&mut self, plan: &Plan) -> Outcome {
        let mode = if plan.settings.on_failure == OnFailure::GoOn { Mode::Persistent } else { Mode::Strict };
        let failures = self.phases(plan, mode).await;
        let Some(error) = failures.first().map(|failure| failure.error.clone()) else {
            self.trim_histories(plan).await;
            self.end(Ending::Done);
            return Outcome::new(Verdict::Done);
        };
        if self.fence.is_revoked() {
            return self.incomplete(plan, error, self.changes(plan), "recover");
        }
        // Without a pending record nothing was begun, and the likely reason is that somebody else was quicker.
        if !self.has_begun(plan, Phase::Work)
            && let Ok(histories) = self.histories(plan).await
            && !histories.iter().flat_map(|history| &history.revisions).any(|revision| self.wrote(revision))
        {
            self.end(Ending::Undone);
            let blockers = self.overtakers(plan, &histories);
            return if blockers.is_empty() { Outcome::error(error) } else { Outcome::blocked(blockers) };
        }
        match plan.settings.on_failure {
            OnFailure::UndoUntilCommit if self.has_begun(plan, Phase::Commit) => {
                let remains = vec!["the objects have moved, but not all controllers and webhooks are back".into()];
                self.incomplete(plan, error, remains, "recover")
            }
            OnFailure::Undo | OnFailure::UndoUntilCommit | OnFailure::Uncordon => self.undo(plan, error).await,
            OnFailure::Stop => {
                let marks = plan.claims.iter().map(|claim| undo::mark_failed(plan, claim, &error.to_string()));
                let marked = self.tidy(marks).await;
                if marked {
                    self.end(Ending::Failed);
                }
                self.incomplete(plan, error, self.changes(plan), if marked { "rollback" } else { "recover" })
            }
            OnFailure::GoOn => {
                let remains = failures.iter().map(|failure| failure.error.to_string()).collect();
                if plan.stages.iter().any(|stage| stage.phase == Phase::Commit) || !plan.claims.is_empty() {
                    // Its pending records or stopped controllers stay, and with them the need to finish it.
                    return self.incomplete(plan, error, remains, "recover");
                }
                self.end(Ending::Failed);
                Outcome { error: Some(error), remains, ..Outcome::new(Verdict::Incomplete) }
            }
        }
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
            self.report_vanished(plan).await;
        }
        self.still_newest(plan).await.map(drop)
    }

    async fn undo(&mut self, plan: &Plan, error: Error) -> Outcome {
        if plan.settings.on_failure == OnFailure::Uncordon {
            return self.halt(plan, error).await;
        }
        let reason = error.to_string();
        let _ = self.journal.commit(Entry::Undoing { reason: reason.clone() }).await;
        self.emit(Event::Undoing(reason.clone()));
        (self.interrupt, self.since) = (CancellationToken::new(), self.cluster.now());
        let planned = async { undo::plan(self, plan, &self.still_newest(plan).await?, &reason).await };
        let reversal = match planned.await {
            Ok(reversal) => reversal,
            Err(cause) => {
                let remains = [vec![format!("cannot undo: {}", self.hide(cause))], self.changes(plan)].concat();
                return self.incomplete(plan, error, remains, "recover");
            }
        };
        reversal.plan.findings.iter().for_each(|finding| self.report(finding.clone()));
        let failures = self.phases(&reversal.plan, Mode::Undo).await;
        if failures.is_empty() {
            self.trim_histories(plan).await;
            self.end(Ending::Undone);
            let remains = reversal.losses;
            let verdict = if remains.is_empty() { Verdict::RolledBack } else { Verdict::Incomplete };
            return Outcome { error: Some(error), remains, ..Outcome::new(verdict) };
        }
        if self.still_newest(plan).await.is_ok() {
            self.tidy(reversal.on_failure).await;
        }
        let remains = reversal.losses.into_iter().chain(failures.iter().map(|failure| failure.error.to_string()));
        self.incomplete(plan, error, remains.collect(), "recover")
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
        let next = match plan.claims.first() {
            Some(claim) if claim.good.is_none() && command == "rollback" => None,
            Some(claim) => Some(format!("chartup {command} {}", claim.release.arguments())),
            _ => Some("chartup recover".into()),
        };
        Outcome { error: Some(error), remains, next, ..Outcome::new(Verdict::Incomplete) }
    }

    /// Performs steps whose failure changes no verdict, and tells whether all succeeded.
    pub(super) async fn tidy(&self, steps: impl IntoIterator<Item = Step>) -> bool {
        let mut all = true;
        for step in steps {
            if let Err(error) = steps::perform(self, &step, false).await {
                self.emit(Event::Warning(format!("cannot {step}: {}", self.hide(error))));
                all = false;
            }
        }
        all
    }

    /// Unlike Helm, this comes last, so that a run that fails has cost no revision.
    async fn trim_histories(&self, plan: &Plan) {
        let histories = self.histories(plan).await.unwrap_or_default();
        for history in histories.iter().filter(|history| history.newest().is_some_and(|newest| self.wrote(newest))) {
            let delete = |revision: u32| Step::DeleteRecord { release: history.release.clone(), revision };
            self.tidy(history.surplus(plan.settings.history_max).map(|old| delete(old.number)).collect::<Vec<_>>())
                .await;
        }
    }

    pub(super) fn end(&self, ending: Ending) {
        if let Err(error) = self.journal.append(Entry::Ended { ending }) {
            self.emit(Event::Warning(error.to_string()));
        }
    }
}
