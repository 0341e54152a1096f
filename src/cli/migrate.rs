//! `chartup migrate`

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser as Filled;

use super::output::{Exit, Report};
use super::recover::take_over;
use super::session::{AllowArgs, Session, WriteArgs};
use crate::Result;
use crate::backup::Shelf;
use crate::cluster::Cluster;
use crate::migrate::{MigrateRequest, plan_migration, plan_storage_migration, unfinished};
use crate::object::ObjectRef;
use crate::plan::{Action, Code, Finding, Plan, Step};
use crate::rules::Rules;
use crate::run::{Outcome, Recovery};
use crate::text::duration;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  chartup migrate --from datasets.old.example.io --to datasets.example.io --rules rules.yaml \\
      --stop Deployment/data/controller --keep-stopped Deployment/data/old-controller
  chartup migrate --from datasets.old.example.io --to datasets.example.io --delete-old
  chartup migrate --storage widgets.example.io")]
#[command(group = clap::ArgGroup::new("what").required(true).args(["from", "storage"]))]
pub struct Args {
    /// Only the objects of these names; * and ? are wildcards. -n limits it to one namespace
    #[arg(value_name = "NAME", conflicts_with = "storage", value_parser = Filled::new())]
    names: Vec<String>,
    #[arg(long, hide = true, conflicts_with = "storage", value_parser = Filled::new())]
    name: Vec<String>,
    /// The CRD that has the objects
    #[arg(long, value_name = "CRD", requires = "to")]
    from: Option<String>,
    /// The CRD that gets their copies, and their children
    #[arg(long, value_name = "CRD", conflicts_with = "storage")]
    to: Option<String>,
    /// How objects and children are changed on the way, and what is made for them
    #[arg(long, value_name = "FILE", conflicts_with = "storage")]
    rules: Option<PathBuf>,
    /// Only the objects with these labels
    #[arg(short = 'l', long, value_name = "LABELS", conflicts_with = "storage", value_parser = Filled::new())]
    selector: Option<String>,
    /// In every namespace; this is the default, except as a Helm plugin
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Hold this controller at zero meanwhile, with the webhooks that call it taken down
    #[arg(long, value_name = "KIND/NAMESPACE/NAME", conflicts_with = "storage")]
    stop: Vec<ObjectRef>,
    /// As --stop, and leave it so
    #[arg(long, value_name = "KIND/NAMESPACE/NAME", conflicts_with = "storage")]
    keep_stopped: Vec<ObjectRef>,
    /// Delete the old objects once nothing depends on them, and their CRD once it is empty
    #[arg(long, conflicts_with = "storage")]
    delete_old: bool,
    /// The version to read [default: the storage version]
    #[arg(long, value_name = "VERSION", conflicts_with = "storage", hide_short_help = true)]
    from_version: Option<String>,
    /// The version to write [default: the storage version]
    #[arg(long, value_name = "VERSION", conflicts_with = "storage", hide_short_help = true)]
    to_version: Option<String>,
    /// How long to wait for controllers to stop, and for the garbage collector
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration)]
    timeout: Duration,
    /// Instead, rewrite this CRD's objects in its storage version, so that it can drop the older ones
    #[arg(long, value_name = "CRD")]
    storage: Option<String>,
    #[command(flatten)]
    allow: AllowArgs,
    #[command(flatten)]
    write: WriteArgs,
}

pub async fn run(args: Args, session: &Session) -> Result<Report> {
    if args.from.is_some() && args.from == args.to {
        return super::usage("--from and --to name the same CRD", "--storage moves objects between a CRD's versions");
    }
    let rules = args.rules.as_deref().map(Rules::read).transpose()?.unwrap_or_default();
    let cluster = session.cluster().await?;
    let (Some(from), Some(to)) = (args.from, args.to) else {
        session.progress.busy("Planning");
        let mut plan =
            session.interruptible(plan_storage_migration(&cluster, &args.storage.unwrap_or_default())).await?;
        plan.allow(&args.allow.allow);
        return session.carry_out(&cluster, &plan.finish(session.global.show_secrets), &args.write).await;
    };
    let home = session.namespace(&cluster)?;
    let request = MigrateRequest {
        from,
        to,
        from_version: args.from_version,
        to_version: args.to_version,
        rules,
        namespace: session.limit(&cluster, args.all_namespaces)?,
        labels: args.selector.unwrap_or_default(),
        names: [args.names, args.name].concat(),
        stop: args.stop,
        keep_stopped: args.keep_stopped,
        home,
        delete_old: args.delete_old,
        timeout: args.timeout,
        allow: args.allow.allow,
        for_review: args.write.is_dry_run(),
    };
    let concerns = |plan: &Plan| {
        let crds = plan.steps().filter_map(Step::target).map(|target| target.resource.qualified());
        crds.chain(plan.backup_crds.clone()).any(|name| name == request.from || name == request.to)
    };
    let is_same = |plan: &Plan| {
        let deletes = plan
            .preview
            .changes
            .iter()
            .any(|change| change.id.group == group(&request.from) && change.action == Action::Delete);
        plan.selection == Some(request.selection())
            && plan.rules.as_ref() == Some(&request.rules)
            && (request.delete_old || !deletes)
    };
    let resumed = match finish_earlier(&cluster, session, &args.write, concerns, is_same).await? {
        Some(report) if args.write.is_dry_run() || !matches!(report.exit, Exit::Done | Exit::RolledBack) => {
            return Ok(report);
        }
        resumed => resumed,
    };
    session.progress.busy("Planning");
    let plan = session.interruptible(plan_migration(&cluster, &request)).await?.finish(session.global.show_secrets);
    match resumed {
        Some(report) if plan.stages.is_empty() && !plan.is_blocked() => Ok(report),
        _ => session.carry_out(&cluster, &plan, &args.write).await,
    }
}

fn group(crd: &str) -> &str {
    crd.split_once('.').map_or("", |(_, group)| group)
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
    let runs = session.interruptible(unfinished(cluster, &Shelf(session.backup_dir()?))).await?;
    let Some((past, plan)) = runs.iter().find(|(_, plan)| concerns(plan)) else { return Ok(None) };
    if is_same(plan) {
        return take_over(cluster, past, plan, Recovery::Resume, write, session).await.map(Some);
    }
    let message = format!("run {} has not finished: {}", past.backup.index.id, plan.title);
    let hint = "wait for it to end; if it has died, `chartup recover` undoes it, and with --resume finishes it";
    Ok(Some(Report::of_outcome(&Outcome::blocked(vec![Finding::new(Code::ReleaseLocked, message, hint)]))))
}
