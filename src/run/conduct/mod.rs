//! Starts a run with its backup, or takes an earlier one up again.

mod course;
mod lock;
mod nodes;

use super::context::{Run, interrupted};
use super::journal::{Journal, PLAN_FILE, PastRun};
use super::prepare::{self, State};
use super::stages::Mode;
use super::{Event, Outcome, RunOptions, Verdict};
use crate::backup::{Backup, Shelf};
use crate::cluster::Cluster;
use crate::plan::{Code, Finding, Phase, Plan};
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
        let run = Run::new(cluster, plan, options, &past.backup, journal, past.backup.state_before()?);
        Ok(Some(Run { is_taken_over: true, ..run }))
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
    let outdated = prepare::elsewhere(plan, &identity).map_or_else(|| prepare::outdated(plan, &state), |it| vec![it]);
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
            is_taken_over: false,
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
}
