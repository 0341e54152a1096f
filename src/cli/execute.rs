//! `chartup execute` and `chartup plan`

use std::path::PathBuf;
use std::sync::Arc;

use super::change_args::{ChangeArgs, pair};
use super::chart_args::{RenderArgs, SourceArgs, ValueArgs};
use super::output::{Detail, Exit, Report};
use super::session::{Session, WriteArgs};
use crate::cluster::Cluster;
use crate::crd::policy::CrdPolicy;
use crate::plan::{Code, Plan};
use crate::upgrade::{self, ChangeOptions, HealthGate, UpgradeRequest};
use crate::{Error, Result};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  chartup execute web ./charts/web -n shop
  chartup execute cert-manager jetstack/cert-manager -n cert-manager --version 1.15.x
  chartup execute --plan web.plan")]
pub struct ExecuteArgs {
    /// Apply a plan that `chartup plan --out` saved, exactly as it is
    #[arg(long, value_name = "FILE", conflicts_with_all = SETTLED_BY_A_PLAN)]
    plan: Option<PathBuf>,
    #[command(flatten)]
    write: WriteArgs,
    #[command(flatten)]
    upgrade: UpgradeArgs,
}

const SETTLED_BY_A_PLAN: [&str; 27] = [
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
  chartup plan web ./charts/web -n shop -o markdown --out web.plan")]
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

#[derive(clap::Args)]
struct UpgradeArgs {
    /// The release's name
    #[arg(requires = "chart")]
    release: Option<String>,
    /// A folder, a .tgz, a URL, repo/name, a name with --repo, or oci://…
    chart: Option<String>,
    /// Install the release if it is absent
    #[arg(short, long)]
    install: bool,
    /// With --install, create the namespace if it is absent
    #[arg(long)]
    create_namespace: bool,
    /// Who updates the CRDs
    #[arg(long, value_name = "POLICY", default_value = "auto")]
    crd_policy: CrdPolicy,
    /// As in Helm: leave crds/ alone
    #[arg(long, conflicts_with = "crd_policy", hide = true)]
    skip_crds: bool,
    /// Rewrite stored custom resources in the new storage version, so that a CRD can drop an old one
    #[arg(long)]
    migrate_storage: bool,
    /// Adopt objects that exist and are not this release's; the same as --allow foreign-owner
    #[arg(long)]
    take_ownership: bool,
    /// What workloads and nodes that are failing already mean for the run
    #[arg(long, value_name = "GATE", default_value = "relaxed")]
    health_gate: HealthGate,
    /// Labels for the release's record; KEY=null removes one
    #[arg(short, long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = label, hide_short_help = true)]
    labels: Vec<(String, String)>,
    /// A description for the new revision
    #[arg(long, value_name = "TEXT", hide_short_help = true)]
    description: Option<String>,
    #[command(flatten)]
    change: ChangeArgs,
    #[command(flatten)]
    carried: CarriedArgs,
    #[command(flatten)]
    values: ValueArgs,
    #[command(flatten)]
    render: RenderArgs,
    #[command(flatten)]
    source: SourceArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Values")]
struct CarriedArgs {
    /// Drop a value that the release was given
    #[arg(long, value_name = "KEY")]
    unset: Vec<String>,
    /// Move a value that the release was given to another key
    #[arg(long, value_name = "OLD=NEW", value_parser = pair)]
    rename_value: Vec<(String, String)>,
    /// Drop each of the release's values that only repeats the old chart's default
    #[arg(long)]
    follow_defaults: bool,
    /// Drop all the values that the release was given
    #[arg(long)]
    reset_values: bool,
    /// As in Helm; this is the default
    #[arg(long, hide = true)]
    reset_then_reuse_values: bool,
    #[arg(long, hide = true)]
    reuse_values: bool,
}

fn label(text: &str) -> Result<(String, String), String> {
    let (key, value) = pair(text)?;
    match &*key {
        "name" | "owner" | "status" | "version" | "createdAt" | "modifiedAt" => {
            Err(format!("{key} is one of Helm's own labels"))
        }
        _ => Ok((key, value)),
    }
}

impl UpgradeArgs {
    fn misuse(&self) -> Option<Result<Report>> {
        if self.release.is_none() {
            return Some(super::usage(
                "a release and a chart are needed",
                "as in `chartup plan web ./charts/web -n shop`",
            ));
        }
        self.carried.reuse_values.then(|| {
            let hint = "leave it out: chartup keeps the release's own values anyway, over the new chart's defaults";
            super::usage("--reuse-values would keep the old chart's defaults, and hide the new ones", hint)
        })
    }

    async fn plan(self, cluster: &Cluster, session: &Session, for_review: bool) -> Result<Plan> {
        let (Some(release), Some(chart)) = (&self.release, &self.chart) else {
            return Err(Error::new("no release is named"));
        };
        let mut options = ChangeOptions {
            crd_policy: if self.skip_crds { CrdPolicy::None } else { self.crd_policy },
            migrate_storage: self.migrate_storage,
            health_gate: self.health_gate,
            for_review,
            ..self.change.options(session.global.show_secrets)
        };
        options.allow.extend(self.take_ownership.then_some(Code::ForeignOwner));
        let progress = session.progress.clone();
        let request = UpgradeRequest {
            install: self.install,
            create_namespace: self.create_namespace,
            options,
            release: session.release(cluster, release)?,
            chart: self.source.chart_ref(chart),
            overrides: self.values.overrides(),
            reset_values: self.carried.reset_values,
            unset: self.carried.unset,
            rename: self.carried.rename_value,
            follow_defaults: self.carried.follow_defaults,
            dialect: self.render.dialect(),
            post_renderer: self.render.post_renderer(),
            skip_schema_validation: self.render.skip_schema_validation,
            labels: self.labels.into_iter().collect(),
            description: self.description,
            on_event: Arc::new(move |event| progress.show(event)),
        };
        session.progress.busy("Planning");
        upgrade::plan_upgrade(cluster, &request).await
    }
}

pub async fn execute(args: ExecuteArgs, session: &Session) -> Result<Report> {
    if let Some(report) = args.upgrade.misuse().filter(|_| args.plan.is_none()) {
        return report;
    }
    let cluster = session.cluster().await?;
    let planning = async {
        let Some(path) = &args.plan else { return args.upgrade.plan(&cluster, session, args.write.is_dry_run()).await };
        let mut plan = Plan::load(path)?;
        upgrade::recheck(&cluster, &mut plan).await?;
        plan.allow(&args.upgrade.change.allow.allow);
        Ok(plan.finish(session.global.show_secrets))
    };
    session.carry_out(&cluster, &session.interruptible(planning).await?, &args.write).await
}

pub async fn plan(args: PlanArgs, session: &Session) -> Result<Report> {
    if let Some(report) = args.upgrade.misuse() {
        return report;
    }
    let plan = args.upgrade.plan(&session.cluster().await?, session, true).await?;
    let mut report = Report::of_plan(&plan, if args.no_diff { Detail::Short } else { Detail::Diff });
    if let Some(path) = &args.out {
        plan.save(path)?;
        report.text.line(format!("Saved. `chartup execute --plan {}` applies exactly this.", path.display()));
    }
    if args.exit_code && report.exit == Exit::Done && plan.has_changes() {
        report.exit = Exit::Changes;
    }
    Ok(report)
}
