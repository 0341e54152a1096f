//! `chartup migrate`

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser as Filled;

use super::global_args::{AllowArgs, WriteArgs};
use super::recover::finish_earlier;
use super::session::Session;
use crate::Result;
use crate::base::text::duration;
use crate::object::ObjectRef;
use crate::ops::migrate::rules::Rules;
use crate::ops::migrate::{MigrateRequest, plan_migration, plan_storage_migration};
use crate::plan::Plan;
use crate::report::{Exit, Report};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  chartup migrate --from datasets.old.example.io --to datasets.example.io --rules rules.yaml \\
      --stop Deployment/data/controller --keep-stopped Deployment/data/old-controller
  chartup migrate --from datasets.old.example.io --to datasets.example.io --delete-old
  chartup migrate --storage widgets.example.io")]
#[command(
    override_usage = "chartup migrate [OPTIONS] --from <CRD> [NAME]...\n       chartup migrate [OPTIONS] --storage <CRD>"
)]
#[command(group = clap::ArgGroup::new("what").required(true).args(["from", "storage"]))]
pub struct Args {
    /// Only the objects of these names; * and ? are wildcards. -n limits it to one namespace
    #[arg(value_name = "NAME", conflicts_with = "storage", value_parser = Filled::new())]
    names: Vec<String>,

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
    let view = &cluster.view();
    let (Some(from), Some(to)) = (args.from, args.to) else {
        let crd = args.storage.unwrap_or_default();
        let planning = plan_storage_migration(view, &crd, args.write.is_dry_run());
        return session.plan_and_run(&cluster, planning, &args.allow, &args.write).await;
    };
    let home = session.namespace(&cluster)?;
    let request = MigrateRequest {
        from,
        to,
        from_version: args.from_version,
        to_version: args.to_version,
        rules,
        namespace: session.namespace_filter(&cluster, args.all_namespaces)?,
        labels: args.selector.unwrap_or_default(),
        names: args.names,
        stop: args.stop,
        keep_stopped: args.keep_stopped,
        home,
        delete_old: args.delete_old,
        timeout: args.timeout,
        waivers: args.allow.waivers(),
        for_review: args.write.is_dry_run(),
    };
    let (concerns, is_same) = (|plan: &Plan| request.is_concerned_by(plan), |plan: &Plan| request.repeats(plan));
    let resumed = match finish_earlier(&cluster, session, &args.write, concerns, is_same).await? {
        Some(report) if args.write.is_dry_run() || !matches!(report.exit, Exit::Done | Exit::RolledBack) => {
            return Ok(report);
        }
        resumed => resumed,
    };
    session.progress.busy("Planning");
    let plan = session.interruptible(plan_migration(view, &request)).await?.finish(session.global.show_secrets);
    match resumed {
        Some(report) if plan.stages.is_empty() && !plan.is_blocked() => Ok(report),
        _ => session.carry_out(&cluster, &plan, &args.write).await,
    }
}
