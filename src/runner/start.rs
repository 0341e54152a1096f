//! Starts a run with its backup, or takes an earlier one up again.

use std::borrow::Cow;

use futures::FutureExt;

use super::context::interrupted;
use super::stages::Mode;
use super::{
    ById, Event, Objects, Operations, Outcome, Recovery, Run, RunOptions, Verdict, data_guard, exemptions, prepare,
};
use crate::base::compressed::Compressed;
use crate::cluster::{Cluster, View};
use crate::graph::Reach;
use crate::plan::{Code, Finding, Phase, Plan};
use crate::store::{Backup, Journal, JournalEntry, PastRun, Store};
use crate::{Error, Result};

pub async fn execute(
    cluster: &Cluster,
    plan: &Plan,
    options: &RunOptions,
    operations: &'static dyn Operations,
) -> Outcome {
    if plan.is_blocked() {
        return Outcome::blocked(Vec::new());
    }
    let (mut run, plan) = match start(cluster, plan, options, operations).await {
        Ok(started) => started,
        Err(outcome) => return *outcome,
    };
    let plan = &*plan;
    let outcome = match run.phase(plan, Phase::Prepare, Mode::Strict).await.into_iter().next() {
        Some(failure) => Outcome::error(failure.error),
        None => run.locked(plan, None).await,
    };
    if matches!(outcome.verdict, Verdict::Error | Verdict::Blocked) && !run.has_begun(plan, Phase::Prepare) {
        let _ = run.backup.folder.delete();
        return outcome;
    }
    run.conclude(outcome)
}

pub async fn take_over(
    cluster: &Cluster,
    past: &PastRun,
    plan: &Plan,
    recovery: Recovery,
    options: &RunOptions,
    operations: &'static dyn Operations,
) -> Outcome {
    let reopen = async {
        past.backup.verify()?;
        let Some(journal) = Journal::open(&past.backup).await? else { return Ok(None) };
        journal.catch_up()?;
        let (store, before) = (options.store()?, prepare::state_before(&past.backup, plan)?);
        let superseded = store.superseded(past, plan)?;
        let run = Run::new(cluster, plan, options, operations, (store, past.backup.clone(), journal), before);
        let user = user(&run.view, plan).await;
        Ok(Some(Run { user, is_taken_over: true, superseded, plan_findings: Vec::new(), ..run }))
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

/// Gives the run, and its plan with all that is to be guarded.
async fn start<'a>(
    cluster: &Cluster,
    plan: &'a Plan,
    options: &RunOptions,
    operations: &'static dyn Operations,
) -> Result<(Run, Cow<'a, Plan>), Box<Outcome>> {
    let view = &cluster.view();
    let (identity, user, (mut state, compressed)) =
        futures::try_join!(view.identity(), user(view, plan).map(Ok), prepare::observe(view, plan))
            .map_err(Outcome::error)?;
    let outdated = plan.elsewhere(&identity).map_or_else(|| plan.outdated(&state), |it| vec![it]);
    if !outdated.is_empty() {
        return Err(Outcome::blocked(outdated).into());
    }
    let (mut guarding, leftovers) = (Cow::Borrowed(plan), exemptions::take_leftovers(&mut state));
    for (target, claim) in data_guard::further_claims(view, plan, &state).await.map_err(Outcome::error)? {
        state.insert(target.id(), claim);
        guarding.to_mut().guarded.push(target);
    }
    let plan = &*guarding;
    let unusable = |error: Error| match error.hint() {
        Some(_) => error,
        None => error.with_hint("free some space, or choose a folder that can be written with --backup-dir"),
    };
    let failed = |error: Error| Outcome::error(unusable(error).context("the backup failed, so nothing was changed"));

    let store = options.store().map_err(failed)?;
    let folder = store.create(&plan.label()).map_err(failed)?;
    options.emit(Event::Started { title: "Back up".into(), steps: 1 });
    let write = async {
        if options.holds {
            folder.hold()?;
        }
        let (backup, gaps) = prepare::back_up(view, plan, (&state, &compressed), &folder).await?;
        // The journal comes first, so that a plan without one is known to be damage.
        let journal = Journal::open(&backup)
            .await?
            .ok_or_else(|| Error::file("lock", &folder.path(), "another process has it"))?;
        journal.sign().await?;
        backup.save_plan(plan)?;
        leftovers.into_iter().try_for_each(|target| journal.append(JournalEntry::SetAside { target }))?;
        Ok((backup, journal, gaps))
    };
    let written = tokio::select! {
        written = write => written.map_err(failed),
        () = options.interrupt.cancelled() => Err(Outcome::error(interrupted().with_hint("nothing was changed"))),
    };
    let detail = written.as_ref().map(|(backup, ..)| backup.index.contents()).unwrap_or_default();
    options.emit(Event::Ended { ok: written.is_ok(), detail });
    let (backup, journal, gaps) = written.inspect_err(|_| drop(folder.delete()))?;
    let run =
        Run { user, ..Run::new(cluster, plan, options, operations, (store, backup, journal), (state, compressed)) };
    let mut lacks: Vec<_> =
        run.backup.index.lacking.iter().map(|it| Finding::backup_incomplete(&it.crd, &it.reason)).collect();
    // A run is not held up for what it will not touch. Its index tells of that.
    lacks.extend(gaps.iter().filter(|_| plan.backup_reach == Some(Reach::Whole)).map(Finding::unread));
    run.waivers.mark(&mut lacks);
    lacks.iter_mut().for_each(|finding| finding.hide(&run.secrets));
    if lacks.iter().any(Finding::blocks) {
        let _ = folder.delete();
        return Err(Outcome::blocked(lacks).into());
    }
    run.load_exemptions();
    let is_news = |lack: &Finding| {
        !plan.findings.iter().any(|it| it.code == lack.code && it.objects == lack.objects && !it.objects.is_empty())
    };
    lacks.into_iter().filter(is_news).for_each(|finding| run.report(finding));
    Ok((run, guarding))
}

/// For the records of a plan's releases. Many people may share the cluster's account, so the machine's is named too.
async fn user(view: &View, plan: &Plan) -> Option<String> {
    plan.releases.first()?;
    let in_cluster = view.user().await.ok().filter(|name| !name.is_empty());
    let local = ["GITHUB_ACTOR", "GITLAB_USER_LOGIN", "USER"]
        .into_iter()
        .filter_map(|name| std::env::var(name).ok())
        .find(|it| !it.is_empty());
    match (in_cluster, local) {
        (Some(in_cluster), Some(local)) => Some(format!("{in_cluster} ({local})")),
        (in_cluster, local) => in_cluster.or(local),
    }
}

impl Run {
    fn new(
        cluster: &Cluster,
        plan: &Plan,
        options: &RunOptions,
        operations: &'static dyn Operations,
        (store, backup, journal): (Store, Backup, Journal),
        (before, compressed): (Objects, ById<Compressed>),
    ) -> Self {
        let mut secrets = Default::default();
        if !options.show_secrets {
            secrets = plan.known_secrets();
            before
                .values()
                .filter(|object| object["type"] != "helm.sh/release.v1")
                .for_each(|object| secrets.learn_object(object));
            compressed.values().for_each(|object| secrets.learn_object(&object.unpack()));
        }

        Self {
            user: None,
            set_aside: Default::default(),
            store,
            outages: Default::default(),
            plan_findings: plan.findings.clone(),
            id: backup.index.id.clone(),
            backup,
            operations,
            view: cluster.view(),
            warnings: Default::default(),
            superseded: Default::default(),
            cluster: cluster.clone(),
            fence: Default::default(),
            journal,
            settings: plan.settings.clone(),
            releases: plan
                .releases
                .iter()
                .map(|planned| planned.release.clone())
                .chain(plan.reserved.iter().cloned())
                .collect(),
            waivers: plan.waivers(),
            options: options.clone(),
            before,
            compressed,
            is_taken_over: false,
            since: cluster.now(),
            interrupt: options.interrupt.clone(),
            secrets,
            notes: Default::default(),
            discovery: Default::default(),
        }
    }

    /// Takes on the exemptions that the journal tells of.
    pub(super) fn load_exemptions(&self) {
        let noted = self.journal.progress().set_aside.clone();
        self.set_aside.lock().unwrap_or_else(std::sync::PoisonError::into_inner).extend(noted);
    }

    fn conclude(&self, mut outcome: Outcome) -> Outcome {
        outcome.findings.append(&mut self.notes().findings);
        let ending = self.journal.progress().ending;
        Outcome {
            id: Some(self.id.clone()),
            backup: Some(self.backup.folder.path()),
            ending,
            was_taken_over: self.is_taken_over,
            ..outcome
        }
    }

    pub(super) fn has_begun(&self, plan: &Plan, phase: Phase) -> bool {
        self.journal.progress().has_begun(plan, phase)
    }
}
