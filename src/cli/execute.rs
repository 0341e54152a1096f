//! `chartup execute` and `chartup plan`

use std::num::NonZeroUsize;
use std::path::PathBuf;

use super::output::{Detail, Exit, Report};
use super::session::{Session, WriteArgs};
use super::upgrade_args::{Planned, UpgradeArgs};
use crate::plan::Plan;
use crate::stack::{OnFailure, Strategy};
use crate::{Result, upgrade};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  chartup execute web ./charts/web -n shop
  chartup execute cert-manager jetstack/cert-manager -n cert-manager --version 1.15.x
  chartup execute --plan web.plan
  chartup execute --config chartup.yaml --parallel 3 --on-failure rollback-all")]
pub struct ExecuteArgs {
    /// Apply a plan that `chartup plan --out` saved, exactly as it is
    #[arg(long, value_name = "FILE", conflicts_with_all = SETTLED_BY_A_PLAN)]
    plan: Option<PathBuf>,
    #[command(flatten)]
    write: WriteArgs,
    #[command(flatten)]
    upgrade: UpgradeArgs,
    /// How many releases to upgrade at once, of those that do not wait for each other
    #[arg(long, value_name = "N", default_value = "1", help_heading = "Stacks and steps")]
    parallel: NonZeroUsize,
    /// What a failure, or Ctrl-C, means for the other releases and steps
    #[arg(long, value_name = "WHAT", default_value = "rollback", help_heading = "Stacks and steps")]
    on_failure: OnFailure,
}

const SETTLED_BY_A_PLAN: [&str; 32] = [
    "config",
    "only",
    "step",
    "max_skew",
    "health_gate",
    "release",
    "chart",
    "install",
    "create_namespace",
    "crd_policy",
    "crd_group",
    "migrate_storage",
    "recreate",
    "no_hooks",
    "no_wait",
    "no_rollback",
    "timeout",
    "max_restarts",
    "reset_values",
    "unset",
    "rename_value",
    "follow_defaults",
    "files",
    "set",
    "set_string",
    "set_json",
    "set_file",
    "set_literal",
    "chart_version",
    "repo",
    "helm_compat",
    "post_renderer",
];

#[derive(clap::Args)]
#[command(after_help = "Examples:
  chartup plan web ./charts/web -n shop
  chartup plan web ./charts/web -n shop -o markdown --out web.plan
  chartup plan --only cert-manager --step minor")]
pub struct PlanArgs {
    /// Save the plan for `chartup execute --plan`; the file holds the release's Secrets
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Exit with 10 if there are changes
    #[arg(long)]
    exit_code: bool,
    /// Name the objects that change, but not their fields
    #[arg(long)]
    no_diff: bool,
    #[command(flatten)]
    upgrade: UpgradeArgs,
}

pub async fn execute(args: ExecuteArgs, session: &Session) -> Result<Report> {
    if let Some(report) = args.upgrade.misuse().filter(|_| args.plan.is_none()) {
        return report;
    }
    if args.on_failure == OnFailure::RollbackAll && !args.upgrade.change.options(false).rollback {
        return super::usage("--on-failure rollback-all and --no-rollback ask for opposite things", "leave one out");
    }
    let planning = async {
        let Some(path) = &args.plan else { return args.upgrade.plan(session, args.write.is_dry_run()).await };
        let (cluster, allow) = (session.cluster().await?, &args.upgrade.change.allow.allow);
        if let Some(mut strategy) = Strategy::load(path)? {
            strategy.recheck(&cluster, allow, session.global.show_secrets).await?;
            return Ok((cluster, Planned::Stack(strategy)));
        }
        let mut plan = Plan::load(path)?;
        upgrade::recheck(&cluster, &mut plan).await?;
        plan.allow(allow);
        Ok((cluster, Planned::One(plan.finish(session.global.show_secrets).into())))
    };
    match session.interruptible(planning).await? {
        (cluster, Planned::One(plan)) => session.carry_out(&cluster, &plan, &args.write).await,
        (cluster, Planned::Stack(strategy)) => {
            super::stack::carry_out(&cluster, &strategy, (args.parallel.get(), args.on_failure), &args.write, session)
                .await
        }
    }
}

pub async fn plan(args: PlanArgs, session: &Session) -> Result<Report> {
    if let Some(report) = args.upgrade.misuse() {
        return report;
    }
    let (detail, out) = (if args.no_diff { Detail::Short } else { Detail::Diff }, args.out.as_deref());
    let (mut report, has_changes, saved) = match args.upgrade.plan(session, true).await?.1 {
        Planned::One(plan) => (Report::of_plan(&plan, detail), plan.has_changes(), out.map(|path| plan.save(path))),
        Planned::Stack(all) => (Report::of_strategy(&all, detail), all.has_changes(), out.map(|path| all.save(path))),
    };
    if let Some((path, ())) = out.zip(saved.transpose()?) {
        report.text.line(format!("Saved. `chartup execute --plan {}` applies this.", path.display()));
    }
    if args.exit_code && report.exit == Exit::Done && has_changes {
        report.exit = Exit::Changes;
    }
    Ok(report)
}
