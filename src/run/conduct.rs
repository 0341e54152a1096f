//! The course of a run, from its backup to its verdict.

mod nodes;

use tokio_util::sync::CancellationToken;

use super::context::{Run, interrupted};
use super::journal::{Ending, Entry, Journal, PLAN_FILE, PastRun};
use super::lease::{Lease, locked};
use super::prepare::{self, State};
use super::stages::{Failure, Mode};
use super::{Event, Outcome, RunOptions, Verdict, steps, undo};
use crate::backup::{Backup, Shelf};
use crate::cluster::Cluster;
use crate::plan::{Claim, Code, Finding, OnFailure, Operation, Phase, Plan, Stake, Step};
use crate::release::{History, Status};
use crate::{Error, Result};

/// Backs up what the plan touches, then carries it out. Nothing is changed if the plan is blocked or out of date.
pub async fn execute(cluster: &Cluster, plan: &Plan, options: &RunOptions) -> Outcome {
    if plan.is_blocked() {
        return Outcome::blocked(Vec::new());
    }
    let mut run = match start(cluster, plan, options).await {
        Ok(run) => run,
        Err(outcome) => return *outcome,
    };
    let outcome = match run.phase(plan, Phase::Prepare, Mode::Strict).await.into_iter().next() {
        Some(failure) => Outcome::error(failure.error),
        None => run.locked(plan, None).await,
    };
    if matches!(outcome.verdict, Verdict::Error | Verdict::Blocked) && !run.has_begun(plan, Phase::Prepare) {
        let _ = std::fs::remove_dir_all(&run.folder);
        return outcome;
    }
    run.conclude(outcome)
}

/// What to do about an earlier run.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Recovery {
    Undo,
    Resume,
}

/// Goes on from an earlier run's journal. `plan` is that run's, perhaps with other settings.
pub(crate) async fn take_over(
    cluster: &Cluster,
    past: &PastRun,
    plan: &Plan,
    recovery: Recovery,
    options: &RunOptions,
) -> Outcome {
    let reopen = async {
        past.backup.verify()?;
        let Some(journal) = Journal::open(&past.backup.folder).await? else { return Ok(None) };
        Ok(Some(Run::new(cluster, plan, options, &past.backup, journal, past.backup.state_before()?)))
    };
    match reopen.await {
        Ok(Some(mut run)) => {
            let outcome = run.locked(plan, Some(recovery)).await;
            run.conclude(outcome)
        }
        Ok(None) => {
            let message = format!("run {} is still going on", past.backup.index.id);
            Outcome::blocked(vec![Finding::new(Code::ReleaseLocked, message, "wait for it to end")])
        }
        Err(error) => Outcome::error(error),
    }
}

async fn start(cluster: &Cluster, plan: &Plan, options: &RunOptions) -> Result<Run, Box<Outcome>> {
    let (identity, state) =
        futures::try_join!(cluster.identity(), prepare::observe(cluster, plan)).map_err(Outcome::error)?;
    if !identity.is_same(&plan.cluster) {
        let message = format!("the plan was made for another cluster, at {}", plan.cluster.server);
        return Err(Outcome::blocked(vec![Finding::new(
            Code::PlanOutdated,
            message,
            "choose that one with --kube-context",
        )])
        .into());
    }
    let outdated = prepare::outdated(plan, &state);
    if !outdated.is_empty() {
        return Err(Outcome::blocked(outdated).into());
    }
    let unusable = |error: Error| match error.hint() {
        Some(_) => error,
        None => error.with_hint("free some space, or choose a folder that can be written with --backup-dir"),
    };
    let failed = |error: Error| Outcome::error(unusable(error).context("the backup failed, so nothing was changed"));
    let label = plan
        .claims
        .first()
        .map_or_else(|| serde_json::json!(plan.operation).to_string(), |claim| claim.release.name.clone());
    let (id, folder) = Shelf(options.backup_dir.clone()).create(label.trim_matches('"')).map_err(failed)?;
    options.emit(Event::Started { title: "Back up".into(), steps: 1 });
    let write = async {
        let index = prepare::back_up(cluster, plan, &state, &id, &folder).await?;
        plan.save(&folder.join(PLAN_FILE))?;
        let journal =
            Journal::open(&folder).await?.ok_or_else(|| Error::file("lock", &folder, "another process has it"))?;
        journal.sign().await?;
        Ok((index, journal))
    };
    let written = tokio::select! {
        written = write => written.map_err(failed),
        () = options.interrupt.cancelled() => Err(Outcome::error(interrupted().with_hint("nothing was changed"))),
    };
    let detail = written.as_ref().map(|(index, _)| index.contents()).unwrap_or_default();
    options.emit(Event::Ended { ok: written.is_ok(), detail });
    let (index, journal) = written.inspect_err(|_| drop(std::fs::remove_dir_all(&folder)))?;
    Ok(Run::new(cluster, plan, options, &Backup { folder, index }, journal, state))
}

impl Run {
    fn new(
        cluster: &Cluster,
        plan: &Plan,
        options: &RunOptions,
        backup: &Backup,
        journal: Journal,
        before: State,
    ) -> Self {
        let mut secrets = Default::default();
        if !options.show_secrets {
            secrets = plan.known_secrets();
            before
                .values()
                .filter(|object| object["type"] != "helm.sh/release.v1")
                .for_each(|object| secrets.learn_object(object));
        }
        cluster.take_warnings();
        Self {
            id: backup.index.id.clone(),
            folder: backup.folder.clone(),
            cluster: cluster.clone(),
            fence: Default::default(),
            journal,
            settings: plan.settings.clone(),
            releases: plan.claims.iter().map(|claim| claim.release.clone()).collect(),
            may_lose_fields: plan.findings.iter().any(|finding| finding.code == Code::CrFieldLost && finding.allowed),
            rules: plan.rules.clone().unwrap_or_default(),
            options: options.clone(),
            before,
            since: cluster.now(),
            interrupt: options.interrupt.clone(),
            secrets,
            notes: Default::default(),
            discovery: Default::default(),
        }
    }

    fn conclude(&self, mut outcome: Outcome) -> Outcome {
        outcome.findings.append(&mut self.notes().findings);
        Outcome { id: Some(self.id.clone()), backup: Some(self.folder.clone()), ..outcome }
    }

    fn has_begun(&self, plan: &Plan, phase: Phase) -> bool {
        self.journal.progress().steps.keys().any(|at| plan.stages.get(at.0).is_some_and(|stage| stage.phase == phase))
    }

    /// Does the work under the Leases of the plan's releases.
    async fn locked(&mut self, plan: &Plan, recovery: Option<Recovery>) -> Outcome {
        let mut leases = Vec::new();
        let outcome = match (self.lock(plan, recovery.is_some(), &mut leases).await, recovery) {
            (Err(error), _) => Outcome::error(error),
            (Ok(Some(blocker)), _) => Outcome::blocked(vec![blocker]),
            (Ok(None), None) => self.begin(plan).await,
            (Ok(None), Some(recovery)) => self.recover(plan, recovery).await.unwrap_or_else(Outcome::error),
        };
        futures::future::join_all(leases.into_iter().map(Lease::release)).await;
        outcome
    }

    async fn lock(&mut self, plan: &Plan, patient: bool, leases: &mut Vec<Lease>) -> Result<Option<Finding>> {
        let shelf = Shelf(self.options.backup_dir.clone());
        let was_here = self.journal.progress().is_of_this_machine();
        let is_dead = |run: &str| match run == self.id {
            true => was_here,
            false => {
                shelf.find(run).and_then(PastRun::open).is_ok_and(|past| past.is_some_and(|past| past.is_known_dead()))
            }
        };
        if plan.operation == Operation::UpgradeNodes {
            return self.lock_nodes(is_dead, leases).await;
        }
        for release in plan.claims.iter().filter(|claim| claim.stake != Stake::Watches).map(|claim| &claim.release) {
            let mut attempt = Lease::acquire(&self.cluster, release, &self.id, is_dead).await;
            if patient
                && matches!(attempt, Ok(Err(_)))
                && self.options.outlive_lease(&self.cluster, release).await?.is_none()
            {
                attempt = Lease::acquire(&self.cluster, release, &self.id, is_dead).await;
            }
            match attempt {
                Ok(Ok(lease)) => {
                    self.fence.add(lease.permit.clone());
                    leases.push(lease);
                }
                Ok(Err(holder)) => return Ok(Some(locked(release, &holder.run))),
                Err(error) if error.is_denied() => self.emit(Event::Warning(format!(
                    "no right to Leases in {}: the pending record alone locks the release, and cannot tell whether this run is alive",
                    release.namespace
                ))),
                // Only a run that died before it had made its namespace has none, and so nothing to lock.
                Err(error) if patient && error.is_not_found() => {}
                Err(error) => return Err(Error::from(error).context(format!("cannot lock release {release}"))),
            }
        }
        Ok(None)
    }

    async fn histories(&self, plan: &Plan) -> Result<Vec<History>> {
        futures::future::try_join_all(plan.claims.iter().map(|claim| claim.release.history(&self.cluster))).await
    }

    fn overtakers(&self, plan: &Plan, histories: &[History]) -> Vec<Finding> {
        let is_ours = |claim: &Claim, history: &History| match history.newest() {
            Some(newest) if self.wrote(newest) => true,
            // Its records are the run's to delete, and undoing's to make anew.
            newest if claim.stake == Stake::Retires && self.has_begun(plan, Phase::Lock) => {
                newest.is_none_or(|newest| newest.number < claim.revision)
            }
            _ => false,
        };
        let foreign = plan.claims.iter().zip(histories).filter(|(claim, history)| !is_ours(claim, history));
        foreign.filter_map(|(claim, history)| prepare::overtaken(claim, history)).collect()
    }

    fn wrote(&self, revision: &crate::release::Revision) -> bool {
        revision.run.as_ref() == Some(&self.id)
    }

    async fn begin(&mut self, plan: &Plan) -> Outcome {
        match self.histories(plan).await.map(|histories| self.overtakers(plan, &histories)) {
            Ok(blockers) if blockers.is_empty() => self.forward(plan).await,
            Ok(blockers) => Outcome::blocked(blockers),
            Err(error) => Outcome::error(error),
        }
    }

    async fn recover(&mut self, plan: &Plan, recovery: Recovery) -> Result<Outcome> {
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
        // The work is done and verified; undoing it with the controllers half started would be the greater risk.
        if plan.operation == Operation::Migrate && self.has_begun(plan, Phase::Commit) {
            let remains = vec!["the objects have moved, but not all controllers and webhooks are back".into()];
            return self.incomplete(plan, error, remains, "recover");
        }
        match plan.settings.on_failure {
            OnFailure::Undo => self.undo(plan, error).await,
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
            && let Err(error) = self.still_newest(plan).await
        {
            failures.push(Failure { at: (0, 0), error });
        }
        if failures.is_empty() { self.phase(plan, Phase::Commit, mode).await } else { failures }
    }

    /// Helm's rollback and uninstall pay no heed to a pending record.
    async fn still_newest(&self, plan: &Plan) -> Result<Vec<History>> {
        let histories = self.histories(plan).await?;
        match self.overtakers(plan, &histories).into_iter().next() {
            Some(finding) => Err(Error::new(finding.message.replace("since the plan was made", "under this run"))),
            None => Ok(histories),
        }
    }

    async fn undo(&mut self, plan: &Plan, error: Error) -> Outcome {
        if plan.is_about_nodes() {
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
            return Outcome { error: Some(error), ..Outcome::new(Verdict::RolledBack) };
        }
        if self.still_newest(plan).await.is_ok() {
            self.tidy(reversal.on_failure).await;
        }
        self.incomplete(plan, error, failures.iter().map(|failure| failure.error.to_string()).collect(), "recover")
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
    async fn tidy(&self, steps: impl IntoIterator<Item = Step>) -> bool {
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

    fn end(&self, ending: Ending) {
        if let Err(error) = self.journal.append(Entry::Ended { ending }) {
            self.emit(Event::Warning(error.to_string()));
        }
    }
}

impl RunOptions {
    /// Waits out a dead run's Lease. Gives the run that holds it, if that is alive.
    pub(crate) async fn outlive_lease(
        &self,
        cluster: &Cluster,
        release: &crate::release::Release,
    ) -> Result<Option<String>> {
        let waited = std::sync::atomic::AtomicBool::new(false);
        let announce = |holder: &crate::release::lock::Holder| {
            waited.store(true, std::sync::atomic::Ordering::SeqCst);
            self.emit(Event::Started {
                title: format!("Wait for the Lease of run {} to expire", holder.run),
                steps: 1,
            });
        };
        let holder = tokio::select! {
            holder = release.outlive_lease(cluster, announce) => holder,
            () = self.interrupt.cancelled() => return Err(interrupted()),
        };
        if waited.into_inner() {
            self.emit(Event::Ended { ok: matches!(holder, Ok(None)), detail: String::new() });
        }
        match holder {
            Err(error) if error.is_denied() => Ok(None),
            holder => Ok(holder?.map(|holder| holder.run)),
        }
    }
}
