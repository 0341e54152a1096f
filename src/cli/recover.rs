//! `chartup recover`

use serde_json::json;

use super::change_args::ChangeArgs;
use super::session::{Session, WriteArgs};
use crate::cluster::Cluster;
use crate::helm::Release;
use crate::ops::recover::{DeadRun, Scope, Unfinished, blocking_run, plan_recovery, unfinished};
use crate::plan::{Code, Finding, Lock, OnFailure, Plan};
use crate::report::{Exit, Report, Text};
use crate::runner::{Outcome, Recovery};
use crate::{Error, Result, ops};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  chartup recover web -n shop\n  chartup recover web -n shop --resume")]
pub struct Args {
    /// The release's name [default: all that are unfinished in the namespace]
    release: Option<String>,
    /// Finish the run instead of undoing it
    #[arg(long)]
    resume: bool,
    #[command(flatten)]
    write: WriteArgs,
    #[command(flatten)]
    change: ChangeArgs,
}

pub async fn run(args: Args, session: &Session) -> Result<Report> {
    let cluster = session.cluster().await?;
    let scope = Scope {
        namespace: session.namespace(&cluster)?,
        is_named: session.global.namespace.as_ref().is_some_and(|namespace| !namespace.is_empty()),
        driver: session.driver()?,
        only: args.release.as_ref().map(|name| session.release(&cluster, name)).transpose()?,
    };
    let recovery = if args.resume { Recovery::Resume } else { Recovery::Undo };
    let (mut reports, mut remarks) = (Vec::new(), Vec::new());
    for found in session.interruptible(unfinished(&cluster.view(), &session.store()?, &scope)).await? {
        let report = match found {
            Unfinished::Run(mut run) => match args.adjust(&mut run.plan) {
                Ok(()) => take_over(&cluster, &run, recovery, &args.write, session).await,
                Err(error) => Err(error),
            },
            Unfinished::Pending(release) => from_records(&cluster, &release, recovery, &args, session).await,
            Unfinished::Loss(outcome) => Ok(Report::of_outcome(&outcome)),
            Unfinished::Unreadable(error) => Err(error),
            Unfinished::Remark(finding) => {
                remarks.push(finding);
                continue;
            }
        };
        reports.push(report.unwrap_or_else(|error| Report::failure(Exit::Error, &error)));
    }
    let report = Report::combine(reports).unwrap_or_else(|| {
        let place = scope.only.map_or(format!("in namespace {}", scope.namespace), |release| format!("of {release}"));
        Report::new(Text::of(format!("Nothing {place} is unfinished.")), json!({}))
    });
    Ok(report.with_findings(&remarks))
}

impl Args {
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
        plan.settings.history_max = self.change.history_max.unwrap_or(plan.settings.history_max);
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
    recovery: Recovery,
    args: &Args,
    session: &Session,
) -> Result<Report> {
    let lock = Lock::of_release(release);
    if let Some(alive) = session.run_options()?.outlive_lease(cluster, &lock.lease).await? {
        return Ok(Report::of_outcome(&Outcome::blocked(vec![lock.held_by(&alive)])));
    }
    let (options, store) = (args.change.options(session.global.show_secrets), session.store()?);
    let plan = session
        .interruptible(plan_recovery(&cluster.view(), release, recovery, args.release.is_some(), &store, &options))
        .await?;
    session.carry_out(cluster, &plan, &args.write).await
}
