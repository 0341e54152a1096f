//! `chartup recover`

use std::path::PathBuf;

use serde_json::json;

use super::change_args::ChangeArgs;
use super::global_args::WriteArgs;
use super::session::Session;
use crate::cluster::Cluster;
use crate::helm::Release;
use crate::ops::recover::{DeadRun, Scope, Unfinished, blocking_run, plan_recovery, unfinished};
use crate::ops::release::ChangeOptions;
use crate::plan::{Code, Finding, Lock, OnFailure, Plan};
use crate::report::{Exit, Report, Text};
use crate::runner::{Event, Outcome, Recovery};
use crate::stack::config::Files;
use crate::{Error, Result, ops};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  chartup recover web -n shop\n  chartup recover web -n shop --resume")]
pub struct Args {
    /// The release's name [default: all that are unfinished in the namespace, and in chartup.yaml]
    release: Option<String>,
    /// Finish the run instead of undoing it
    #[arg(long)]
    resume: bool,
    /// A stack's file, whose releases are looked at too; a later one lies over the earlier ones
    #[arg(long, value_name = "FILE", conflicts_with = "release")]
    config: Vec<PathBuf>,
    #[command(flatten)]
    write: WriteArgs,
    #[command(flatten)]
    change: ChangeArgs,
}

pub async fn run(args: Args, session: &Session) -> Result<Report> {
    let (cluster, stack) = args.connect(session).await?;
    let scope = Scope {
        stack,
        namespace: session.namespace(&cluster)?,
        is_named: session.global.namespace.as_ref().is_some_and(|namespace| !namespace.is_empty()),
        driver: session.driver()?,
        only: args.release.as_ref().map(|name| session.release(&cluster, name)).transpose()?,
        may_be_new: false,
    };
    let asked = Asked {
        recovery: if args.resume { Recovery::Resume } else { Recovery::Undo },
        was_named: args.release.is_some(),
        write: &args.write,
    };
    let options = args.change.options(session.global.show_secrets);
    let (reports, remarks) = recover(&cluster, &scope, &asked, &options, |plan| args.adjust(plan), session).await?;
    let report = Report::combine(reports).unwrap_or_else(|| {
        let stack = if scope.stack.is_empty() { "" } else { " or in the stack" };
        let place =
            scope.only.map_or(format!("in namespace {}{stack}", scope.namespace), |release| format!("of {release}"));
        Report::new(Text::of(format!("Nothing {place} is unfinished.")), json!({}))
    });
    Ok(report.with_findings(&remarks))
}

struct Asked<'a> {
    recovery: Recovery,
    /// The user vouches that no Helm is at work on the release.
    was_named: bool,
    write: &'a WriteArgs,
}

/// Gives a report for each run, and what there is to say of others.
async fn recover(
    cluster: &Cluster,
    scope: &Scope,
    asked: &Asked<'_>,
    options: &ChangeOptions,
    adjust: impl Fn(&mut Plan) -> Result<()>,
    session: &Session,
) -> Result<(Vec<Report>, Vec<Finding>)> {
    let (mut reports, mut remarks) = (Vec::new(), Vec::new());
    for found in session.interruptible(unfinished(&cluster.view(), &session.store()?, scope)).await? {
        let report = match found {
            Unfinished::Run(mut run) => match adjust(&mut run.plan) {
                Ok(()) => take_over(cluster, &run, asked.recovery, asked.write, session).await,
                Err(error) => Err(error),
            },
            Unfinished::Pending(release) => from_records(cluster, &release, asked, options, session).await,
            Unfinished::Loss(outcome) => Ok(Report::of_outcome(&outcome)),
            Unfinished::Unreadable(error) => Err(error),
            Unfinished::Remark(finding) => {
                remarks.push(finding);
                continue;
            }
        };
        reports.push(report.unwrap_or_else(|error| Report::failure(Exit::Error, &error)));
    }
    Ok((reports, remarks))
}

/// Undoes what dead runs have left of these releases, for an upgrade that is to follow. `None` if there was nothing.
pub async fn first(
    cluster: &Cluster,
    releases: Vec<(Release, ChangeOptions)>,
    write: &WriteArgs,
    session: &Session,
) -> Result<Option<Report>> {
    let (asked, mut all, mut remarks) =
        (Asked { recovery: Recovery::Undo, was_named: false, write }, Vec::new(), Vec::new());
    for (release, given) in releases {
        let (reports, said) =
            recover(cluster, &scope_of(release), &asked, &given.for_going_back(), |_| Ok(()), session).await?;
        all.extend(reports);
        remarks.extend(said);
    }
    Ok(Report::combine(all).map(|report| report.with_findings(&remarks)))
}

/// As `chartup recover RELEASE`. `None` unless the release is pending.
pub async fn named(
    cluster: &Cluster,
    release: &Release,
    options: &ChangeOptions,
    write: &WriteArgs,
    session: &Session,
) -> Result<Option<Report>> {
    if !release.history(&cluster.view()).await?.newest().is_some_and(|newest| newest.status.is_pending()) {
        return Ok(None);
    }
    let asked = Asked { recovery: Recovery::Undo, was_named: true, write };
    let (reports, remarks) = recover(cluster, &scope_of(release.clone()), &asked, options, |_| Ok(()), session).await?;
    Ok(Report::combine(reports).map(|report| report.with_findings(&remarks)))
}

fn scope_of(release: Release) -> Scope {
    let (namespace, driver) = (release.namespace.clone(), release.driver);
    Scope { namespace, stack: Vec::new(), is_named: true, driver, only: Some(release), may_be_new: true }
}

impl Args {
    /// Also gives the stack's releases. A file that was not named must not stand in the way of a recovery.
    async fn connect(&self, session: &Session) -> Result<(Cluster, Vec<Release>)> {
        let is_bare = self.release.is_none() && !session.names_namespace();
        let paths = if is_bare { Files::paths(&self.config) } else { self.config.clone() };
        let stack = async {
            let Some(files) = Files::read(&paths)? else { return Ok(None) };
            session.stack(&files).await.map(|(cluster, config)| Some((cluster, config.releases())))
        };
        match stack.await {
            Ok(Some(found)) => return Ok(found),
            Ok(None) => {}
            Err(error) if self.config.is_empty() => {
                session.progress.show(Event::Warning(format!("the stack is left out: {error}")))
            }
            Err(error) => return Err(error),
        }
        Ok((session.cluster().await?, Vec::new()))
    }

    fn adjust(&self, plan: &mut Plan) -> Result<()> {
        let given = self.change.options(false);
        if !given.recreate.is_empty() || !given.crd_groups.is_empty() || given.test {
            let error =
                Error::new("--recreate, --crd-group and --test cannot change a run that has its plan and its backup");
            return Err(error.with_hint("leave them out"));
        }
        if self.resume && !given.rollback && plan.settings.on_failure == OnFailure::Undo && !plan.releases.is_empty() {
            plan.settings.on_failure = OnFailure::Stop;
        }
        plan.settings.max_restarts = self.change.max_restarts.unwrap_or(plan.settings.max_restarts);
        plan.settings.history_max = self.change.history_max().unwrap_or(plan.settings.history_max);
        plan.settings.settle = self.change.settle.unwrap_or(plan.settings.settle);
        plan.settings.hooks &= given.hooks;
        plan.settings.wait &= given.wait;
        plan.settings.timeout = self.change.timeout.unwrap_or(plan.settings.timeout);
        plan.waive(&given.waivers());
        Ok(())
    }
}

async fn take_over(
    cluster: &Cluster,
    run: &DeadRun,
    recovery: Recovery,
    write: &WriteArgs,
    session: &Session,
) -> Result<Report> {
    let shown = Report::of_dead_run(run, recovery);
    if write.is_dry_run() {
        return Ok(shown);
    }
    session.confirm(&shown.text, write).await?;
    let started = std::time::Instant::now();
    session.progress.begin_run();
    let outcome = ops::take_over(cluster, &run.past, &run.plan, recovery, &session.run_options()?).await;
    session.progress.clear();
    Ok(Report::of_recovery(&run.plan, &outcome, started.elapsed()))
}

/// Only an interrupted run's journal knows the controllers that it stopped, so the same command finishes that run,
/// and any other waits for it.
pub async fn finish_earlier(
    cluster: &Cluster,
    session: &Session,
    write: &WriteArgs,
    concerns: impl Fn(&Plan) -> bool,
    is_same: impl Fn(&Plan) -> bool,
) -> Result<Option<Report>> {
    let Some(run) = session.interruptible(blocking_run(&cluster.view(), &session.store()?, concerns)).await? else {
        return Ok(None);
    };
    if is_same(&run.plan) {
        return take_over(cluster, &run, Recovery::Resume, write, session).await.map(Some);
    }
    let message = format!("run {} has not finished: {}", run.past.id(), run.plan.title);
    let hint = "wait for it to end; if it has died, `chartup recover` undoes it, and with --resume finishes it";
    Ok(Some(Report::of_outcome(&Outcome::blocked(vec![Finding::new(Code::ReleaseLocked, message, hint)]))))
}

async fn from_records(
    cluster: &Cluster,
    release: &Release,
    asked: &Asked<'_>,
    options: &ChangeOptions,
    session: &Session,
) -> Result<Report> {
    let lock = Lock::of_release(release);
    if let Some(alive) = session.run_options()?.outlive_lease(cluster, &lock.lease).await? {
        return Ok(Report::of_outcome(&Outcome::blocked(vec![lock.held_by(&alive)])));
    }
    let (view, store) = (cluster.view(), session.store()?);
    let plan =
        session.interruptible(plan_recovery(&view, release, asked.recovery, asked.was_named, &store, options)).await?;
    session.carry_out(cluster, &plan, asked.write).await
}
