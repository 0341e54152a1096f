//! `chartup recover`

use serde_json::json;

use super::change_args::ChangeArgs;
use super::output::{Exit, Report, Text};
use super::session::{Session, WriteArgs};
use crate::Result;
use crate::cluster::Cluster;
use crate::plan::{Lock, Plan};
use crate::release::Release;
use crate::run::{self, Ending, Outcome, PastRun, Recovery};
use crate::text::count;
use crate::upgrade::{Casualty, casualties, plan_recovery};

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
    let (namespace, backups) = (session.namespace(&cluster)?, session.backup_dir()?);
    let only = args.release.as_ref().map(|name| session.release(&cluster, name)).transpose()?;
    let found =
        session.interruptible(casualties(&cluster, &namespace, session.driver()?, only.as_ref(), &backups)).await?;
    let recovery = if args.resume { Recovery::Resume } else { Recovery::Undo };
    let mut reports = Vec::new();
    for casualty in found {
        let report = match casualty {
            Casualty::Journaled(run) => {
                take_over(&cluster, &run.0, &args.adjust(run.1.clone()), recovery, &args.write, session).await
            }
            Casualty::Pending(release) => from_records(&cluster, &release, recovery, &args, session).await,
        };
        reports.push(report.unwrap_or_else(|error| Report::failure(Exit::Error, &error)));
    }
    Ok(Report::combine(reports).unwrap_or_else(|| {
        let place = only.map_or_else(|| format!("in namespace {namespace}"), |release| format!("of {release}"));
        Report::new(Text::of(format!("Nothing {place} is unfinished.")), json!({}))
    }))
}

impl Args {
    fn adjust(&self, mut plan: Plan) -> Plan {
        let given = self.change.options(false);
        plan.settings.hooks &= given.hooks;
        plan.settings.wait &= given.wait;
        plan.allow(&given.allow);
        plan.settings.timeout = self.change.timeout.unwrap_or(plan.settings.timeout);
        plan
    }
}

pub async fn take_over(
    cluster: &Cluster,
    past: &PastRun,
    plan: &Plan,
    recovery: Recovery,
    write: &WriteArgs,
    session: &Session,
) -> Result<Report> {
    let (id, begun) =
        (&past.backup.index.id, past.progress.begun(plan).map(|(step, _)| step.to_string()).collect::<Vec<_>>());
    let mut text = Text::heading(format!("Run {id} did not finish: {}", plan.title));
    text.line(format!("It had begun {} of {}.", begun.len(), count(plan.steps().count(), "step")));
    if let Some(last) = begun.last() {
        text.line(format!("The last was: {last}"));
    }
    text.line(match (&past.progress.undoing, recovery) {
        (Some(_), _) => "It was being undone; that will be finished.",
        (None, Recovery::Resume) => "It will be finished.",
        (None, Recovery::Undo) => "It will be undone, unless all of its work was done.",
    });
    if write.is_dry_run() {
        return Ok(Report::new(text, json!({"id": id, "begun": begun})));
    }
    session.confirm(&text, write).await?;
    let started = std::time::Instant::now();
    session.progress.begin_run();
    let outcome = run::take_over(cluster, past, plan, recovery, &session.run_options()?).await;
    session.progress.clear();
    let was_undone =
        PastRun::open(past.backup.clone())?.is_some_and(|past| past.progress.ending == Some(Ending::Undone));
    Ok(if was_undone { Report::of_undoing(plan, &outcome) } else { Report::of_run(plan, &outcome, started.elapsed()) })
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
    let (options, backups) = (args.change.options(session.global.show_secrets), session.backup_dir()?);
    let plan = session
        .interruptible(plan_recovery(cluster, release, recovery, args.release.is_some(), &backups, &options))
        .await?;
    session.carry_out(cluster, &plan, &args.write).await
}
