//! `chartup execute` and `chartup plan`

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::parser::ValueSource;

use super::global_args::WriteArgs;
use super::session::Session;
use super::upgrade_args::{Planned, UpgradeArgs};
use crate::plan::Plan;
use crate::report::{Detail, Exit, Report};
use crate::stack::{OnFailure, StackPlan};
use crate::{Error, Result, ops};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  chartup execute web ./charts/web -n shop
  chartup execute cert-manager jetstack/cert-manager -n cert-manager --version 1.15.x
  chartup execute --plan web.plan
  chartup execute --config chartup.yaml --parallel 3 --on-failure rollback-all")]
pub struct ExecuteArgs {
    /// Apply a plan that `chartup plan --out` saved, exactly as it is
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
    /// First undo a run of the release that has died, as a retried job needs
    #[arg(long, conflicts_with = "plan")]
    recover: bool,
    #[command(flatten)]
    write: WriteArgs,
    #[command(flatten)]
    upgrade: UpgradeArgs,
    /// How many releases to upgrade at once, of those that do not wait for each other
    #[arg(long, value_name = "N", default_value = "1", help_heading = "Stacks")]
    parallel: NonZeroUsize,
    /// What a failure, or Ctrl-C, means for the other releases and steps
    #[arg(long, value_name = "WHAT", default_value = "rollback", help_heading = "Stacks")]
    on_failure: OnFailure,
}

/// What a saved plan leaves open: waivers, and those of Helm's flags that ask for the default.
const BESIDE_A_PLAN: [&str; 9] = [
    "allow",
    "take_ownership",
    "wait_for_jobs",
    "cleanup_on_fail",
    "force_conflicts",
    "reset_then_reuse_values",
    "hide_notes",
    "hide_secret",
    "disable_openapi_validation",
];
/// What a controller's objects leave open: waivers, checks, and the way to a repository.
const BESIDE_GITOPS: [&str; 13] = [
    "allow",
    "only",
    "health_gate",
    "crd_group",
    "helm_compat",
    "ca_file",
    "cert_file",
    "key_file",
    "insecure_skip_tls_verify",
    "plain_http",
    "repository_config",
    "registry_config",
    "repository_cache",
];

/// Refuses the flags of an upgrade that `--plan` or `--gitops` has settled.
pub fn refuse_what_is_settled(matches: &clap::ArgMatches) -> Result<(), clap::Error> {
    let (given, open, why) = match matches.subcommand() {
        Some(("execute", given)) if given.contains_id("plan") => {
            (given, &BESIDE_A_PLAN[..], "--plan, which runs exactly what was saved; give it to `chartup plan`")
        }
        Some(("plan", given)) if given.contains_id("gitops") => {
            (given, &BESIDE_GITOPS[..], "--gitops, which plans what the controller would do; put it into the input")
        }
        _ => return Ok(()),
    };
    let is_settled = |id: &str| match id {
        "wait" | "atomic" => given.get_one(id) == Some(&false),
        _ => !open.contains(&id),
    };
    let flags = <UpgradeArgs as clap::Args>::augment_args(clap::Command::new(""));
    let mut flags = flags
        .get_arguments()
        .filter(|flag| given.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine));
    let Some(flag) = flags.find(|flag| is_settled(flag.get_id().as_str())) else { return Ok(()) };
    let name = flag.get_long().map_or_else(|| format!("a {}", flag.get_id()), |long| format!("--{long}"));
    Err(clap::Error::raw(clap::error::ErrorKind::ArgumentConflict, format!("{name} cannot be used with {why}\n")))
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  chartup plan web ./charts/web -n shop
  chartup plan web ./charts/web -n shop -o markdown --out web.plan
  chartup plan --only cert-manager --step minor
  kustomize build apps/production | chartup plan --gitops - -o markdown")]
pub struct PlanArgs {
    /// Save the plan for `chartup execute --plan`; the file holds the release's Secrets
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Plan the HelmReleases and Applications in built YAML, as Flux or Argo CD would apply them; - is standard input
    #[arg(long, value_name = "FILE", conflicts_with = "out")]
    gitops: Vec<PathBuf>,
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
    if args.on_failure == OnFailure::RollbackAll && !args.upgrade.flags.change.options(false).rollback {
        return super::usage("--on-failure rollback-all and --no-rollback ask for opposite things", "leave one out");
    }
    if !args.recover {
        return upgrade(&args, session).await;
    }
    let (cluster, _, members) = args.upgrade.members(session, false).await?;
    let releases = members.into_iter().map(|member| (member.release().clone(), member.request.options)).collect();
    match super::recover::first(&cluster, releases, &args.write, session).await? {
        None => upgrade(&args, session).await,
        // The upgrade can be planned only from what the recovery leaves.
        Some(recovery) if recovery.exit != Exit::Done || args.write.is_dry_run() => Ok(recovery),
        Some(recovery) => {
            recovery.text.eprint();
            recovery.complaint.eprint();
            let mut report = upgrade(&args, session).await.unwrap_or_else(|error| Report::failure(Exit::Error, &error));
            report.json["recovered"] = recovery.document();
            Ok(report)
        }
    }
}

async fn upgrade(args: &ExecuteArgs, session: &Session) -> Result<Report> {
    let planning = async {
        let Some(path) = &args.plan else { return args.upgrade.plan(session, args.write.is_dry_run()).await };
        let stack = StackPlan::load(path)?;
        // The plan knows its cluster, so a flag may name that by another context.
        stack.iter().filter_map(|stack| stack.context.as_ref()).for_each(|context| session.prefer_context(context));
        let (cluster, waivers) = (session.cluster().await?, &args.upgrade.flags.waivers());
        if let Some(mut stack) = stack {
            stack.recheck(&cluster.view(), waivers, session.global.show_secrets).await?;
            return Ok((cluster, Planned::Stack(stack)));
        }
        let mut plan = Plan::load(path)?;
        if let Some(other) = session.global.namespace.as_deref().filter(|it| ![plan.namespace(), ""].contains(it)) {
            let message = format!("the plan is for namespace {}, and -n names {other}", plan.namespace());
            return Err(Error::new(message).with_hint("leave -n out, or plan again for that namespace"));
        }
        ops::recheck(&cluster, &mut plan).await?;
        plan.waive(waivers);
        Ok((cluster, Planned::One(plan.finish(session.global.show_secrets).into())))
    };
    match session.interruptible(planning).await? {
        (cluster, Planned::One(mut plan)) => {
            if args.upgrade.flags.hide_notes {
                plan.preview.notes.clear();
            }
            session.carry_out(&cluster, &plan, &args.write).await
        }
        (cluster, Planned::Stack(stack)) => {
            super::stack::carry_out(&cluster, &stack, (args.parallel.get(), args.on_failure), &args.write, session)
                .await
        }
    }
}

pub async fn plan(args: PlanArgs, session: &Session) -> Result<Report> {
    if let Some(report) = args.upgrade.misuse().filter(|_| args.gitops.is_empty()) {
        return report;
    }
    let planned = match &args.gitops[..] {
        [] => args.upgrade.plan(session, true).await?.1,
        files => Planned::Stack(args.upgrade.plan_gitops(files, session).await?),
    };
    let (detail, out) = (if args.no_diff { Detail::Short } else { Detail::Diff }, args.out.as_deref());
    let (mut report, has_changes, saved) = match planned {
        Planned::One(plan) => (Report::of_plan(&plan, detail), plan.has_changes(), out.map(|path| plan.save(path))),
        Planned::Stack(all) => (
            Report::of_stack(&all, detail),
            all.has_changes(),
            out.filter(|_| all.refused.is_empty()).map(|path| all.save(path)),
        ),
    };
    if let Some((path, ())) = out.zip(saved.transpose()?) {
        report.text.line(format!("Saved. `chartup execute --plan {}` applies this.", path.display()));
    }
    if args.exit_code && report.exit == Exit::Done && has_changes {
        report.exit = Exit::Changes;
    }
    Ok(report)
}
