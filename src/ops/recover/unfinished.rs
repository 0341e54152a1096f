//! Finds what runs have left unfinished.

use std::collections::HashSet;

use crate::cluster::View;
use crate::helm::{Driver, History, Release, Revision, Status};
use crate::object::ObjectId;
use crate::plan::{Finding, Operation, Plan, Severity, Step};
use crate::runner::{Evidence, Outcome, RunState, Verdict, has_lasted};
use crate::store::{OpenRun, PastRun, Store, Unreadable};
use crate::{Error, Result};

/// What `recover` is asked about.
pub struct Scope {
    pub namespace: String,
    /// Otherwise it is only the default, and does not limit the runs that concern no release.
    pub is_named: bool,
    pub driver: Driver,
    pub only: Option<Release>,
    /// Further releases, of any namespace.
    pub stack: Vec<Release>,
    /// It is no mistake if that has never been installed.
    pub may_be_new: bool,
}

pub enum Unfinished {
    Run(Box<DeadRun>),
    /// Only its pending record is at hand: the run was Helm's, or on another machine.
    Pending(Release),
    /// The run has been undone, but data that went during it is still missing.
    Loss(Box<Outcome>),
    /// Nothing tells what state it has left.
    Unreadable(Error),
    /// Something to know about a run that needs nothing here.
    Remark(Finding),
}

/// A run that has not ended. It may turn out to be alive.
pub struct DeadRun {
    pub past: PastRun,
    pub plan: Plan,
    pub state: RunState,
    /// The later run that has done its work again.
    pub superseded_by: Option<String>,
}

impl Scope {
    fn covers(&self, release: &str) -> bool {
        match &self.only {
            Some(only) => release == only.to_string(),
            None => {
                release.split_once('/').is_some_and(|(namespace, _)| namespace == self.namespace)
                    || self.stack.iter().any(|it| it.to_string() == release)
            }
        }
    }

    fn may_concern(&self, releases: &[String]) -> bool {
        releases.iter().any(|release| self.covers(release)) || (self.only.is_none() && releases.is_empty())
    }

    /// Nodes are in no namespace, and a run with a Lease of its own holds up the whole cluster.
    fn leaves_out(&self, plan: &Plan) -> bool {
        let namespaces: HashSet<_> =
            plan.steps().flat_map(Step::written).map(|id| id.namespace).filter(|it| !it.is_empty()).collect();
        self.is_named
            && plan.locks().next().is_none()
            && !namespaces.is_empty()
            && !namespaces.contains(&self.namespace)
    }
}

/// Newest first.
pub async fn unfinished(view: &View, store: &Store, scope: &Scope) -> Result<Vec<Unfinished>> {
    let identity = view.identity().await?;
    let mut histories = match &scope.only {
        Some(release) => vec![release.history(view).await?],
        None => scope.driver.histories(view, &scope.namespace).await?,
    };
    let others = scope.stack.iter().filter(|release| release.namespace != scope.namespace);
    histories.extend(futures::future::try_join_all(others.map(|release| release.history(view))).await?);
    let (mut found, mut journalled) = (Vec::new(), HashSet::new());
    for run in store.open_runs(&identity)?.into_iter().rev() {
        match run {
            OpenRun::Readable(run) if scope.may_concern(&run.0.backup.index.releases) => {
                let (past, plan) = *run;
                journalled.insert(past.id().to_owned());
                found.extend(readable(view, store, scope, past, plan).await?);
            }
            OpenRun::Readable(run) if scope.only.is_none() && !scope.is_named => {
                found.extend(elsewhere(view, &run.0, &run.1).await)
            }
            OpenRun::Unreadable(run) if run.releases.is_empty() || scope.may_concern(&run.releases) => {
                if run.why.is_out_of_reach() {
                    journalled.insert(run.id.clone());
                }
                found.extend(unreadable(&run, scope, &histories));
            }
            _ => {}
        }
    }
    let is_orphaned = |newest: &Revision| {
        newest.status.is_pending() && !newest.run.as_ref().is_some_and(|run| journalled.contains(run))
    };
    let pending = histories.iter().filter(|history| history.newest().is_some_and(is_orphaned));
    found.extend(pending.map(|history| Unfinished::Pending(history.release.clone())));
    // A release that has moved away is no typing mistake.
    if let Some(release) =
        scope.only.as_ref().filter(|_| !scope.may_be_new && found.is_empty() && histories[0].newest().is_none())
        && !store.readable(&identity)?.iter().any(|backup| scope.may_concern(&backup.index.releases))
    {
        return Err(release.not_found(view, "").await);
    }
    Ok(found)
}

async fn readable(view: &View, store: &Store, scope: &Scope, past: PastRun, plan: Plan) -> Result<Option<Unfinished>> {
    if scope.leaves_out(&plan) {
        let why = format!("it concerns other namespaces than {}", scope.namespace);
        let finding = Finding::not_checked(format!("run {}, which did not finish", past.id()), why);
        return Ok(Some(Unfinished::Remark(finding.with_hint("run `chartup recover` without -n"))));
    }
    let histories = plan.histories(view).await?;
    let run = DeadRun::judge(store, past, plan, &histories)?;
    let is_newest = histories.iter().filter_map(History::newest).any(|newest| newest.is_by(run.past.id()));
    Ok(match run.state {
        RunState::Ended if is_newest => still_lost(view, &run.past).await?,
        // Whoever has gone on from it has left nothing of it to deal with.
        RunState::Ended | RunState::Overtaken if !is_newest => None,
        _ => Some(Unfinished::Run(run.into())),
    })
}

/// For a run that has left a release of another namespace pending, or may have.
async fn elsewhere(view: &View, past: &PastRun, plan: &Plan) -> Option<Unfinished> {
    let is_pending =
        |history: &&History| history.newest().is_some_and(|it| it.is_by(past.id()) && it.status.is_pending());
    let release = match plan.histories(view).await {
        Ok(histories) => histories.iter().find(is_pending)?.release.clone(),
        Err(_) => plan.releases.first()?.release.clone(),
    };
    let finding =
        Finding::not_checked(format!("run {}, which has not finished", past.id()), format!("it is of {release}"));
    Some(Unfinished::Remark(
        finding.at(Severity::Warning).with_hint(format!("run `chartup recover {}`", release.arguments())),
    ))
}

impl DeadRun {
    fn judge(store: &Store, past: PastRun, plan: Plan, histories: &[History]) -> Result<Self> {
        let superseded = store.superseded(&past, &plan)?;
        let (journal, liveness) = (&past.progress, past.liveness());
        let state =
            Evidence { id: past.id(), plan: &plan, journal, histories, liveness, superseded: &superseded }.classify();
        Ok(Self { past, plan, state, superseded_by: superseded.by })
    }
}

async fn still_lost(view: &View, past: &PastRun) -> Result<Option<Unfinished>> {
    let live = view.get_many(&past.progress.lost).await?;
    let before = past.backup.state_before()?;
    // A StatefulSet makes its claim again at once, and empty.
    let is_back =
        |id: ObjectId| before.get(&id).zip(live.get(&id)).is_some_and(|(before, live)| has_lasted(before, live));
    let missing = past.progress.lost.iter().filter(|target| !is_back(target.id()));
    let remains: Vec<_> =
        missing.map(|target| format!("{target} was deleted during the run, and its volume is still missing")).collect();
    let outcome = Outcome {
        id: Some(past.id().into()),
        backup: Some(past.backup.folder.path()),
        error: Some(Error::new(format!("run {} has been undone, but its loss of data has not", past.id()))),
        has_lost_data: true,
        remains,
        ..Outcome::new(Verdict::Incomplete)
    };
    Ok((!outcome.remains.is_empty()).then(|| Unfinished::Loss(outcome.into())))
}

/// Where the run has written a record, the records tell how things stand without it.
fn unreadable(run: &Unreadable, scope: &Scope, histories: &[History]) -> Option<Unfinished> {
    let id = &run.id;
    // The records alone would bring less back than the backup that is there.
    if run.why.is_out_of_reach() {
        let is_over = |history: &History| {
            history.revisions.iter().any(|it| it.is_by(id)) && history.newest().is_some_and(|it| !it.is_by(id))
        };
        return (!histories.iter().any(is_over)).then(|| Unfinished::Unreadable(run.error()));
    }
    let wrote = |history: &&History| history.revisions.iter().any(|revision| revision.is_by(id));
    let is_told =
        |newest: &Revision| !newest.is_by(id) || newest.status.is_pending() || newest.status == Status::Deployed;
    if histories.iter().filter(wrote).filter_map(History::newest).any(is_told) {
        let finding = Finding::not_checked(format!("run {id}, so the release's records are gone by"), &run.why);
        return Some(Unfinished::Remark(finding.at(Severity::Warning)));
    }
    // An ID names its run's release.
    let may_be_its = scope.only.as_ref().is_none_or(|release| !run.releases.is_empty() || id.contains(&release.name));
    may_be_its.then(|| Unfinished::Unreadable(run.error()))
}

impl Unreadable {
    fn error(&self) -> Error {
        let message = format!("run {} may not have finished, and cannot be read: {}", self.id, self.why);
        let hint =
            "use the chartup that wrote it, or a sound copy; or check the cluster by hand, and then delete the folder";
        Error::new(message).with_hint(self.why.hint().filter(|_| self.why.is_out_of_reach()).unwrap_or(hint))
    }
}

/// The oldest run without a release that has not ended, and that new work must wait for. A migration or an undoing that
/// cannot be read may be that run, and is an error.
pub async fn blocking_run(view: &View, store: &Store, concerns: impl Fn(&Plan) -> bool) -> Result<Option<DeadRun>> {
    for run in store.open_runs(&view.identity().await?)? {
        match run {
            OpenRun::Readable(run)
                if run.0.progress.ending.is_none() && run.1.releases.is_empty() && concerns(&run.1) =>
            {
                return DeadRun::judge(store, run.0, run.1, &[]).map(Some);
            }
            OpenRun::Unreadable(run)
                if run.releases.is_empty() && matches!(run.id.split('-').nth(2), Some("migrate" | "undo")) =>
            {
                return Err(run.error());
            }
            _ => {}
        }
    }
    Ok(None)
}

/// The objects that runs of an operation were to write, of those that have not ended.
pub async fn unfinished_writes(view: &View, store: &Store, operation: Operation) -> Result<HashSet<ObjectId>> {
    let mut objects = HashSet::new();
    for run in store.open_runs(&view.identity().await?)? {
        if let OpenRun::Readable(run) = run
            && run.1.operation == operation
        {
            objects.extend(run.1.steps().flat_map(Step::written));
        }
    }
    Ok(objects)
}
