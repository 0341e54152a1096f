//! `chartup cluster`

use std::time::Duration;

use super::global_args::{AllowArgs, WriteArgs};
use super::session::Session;
use crate::Result;
use crate::base::text::duration;
use crate::cluster::Cluster;
use crate::object::KubeVersion;
use crate::ops::nodes::{self, BatchSize, Choice, Destination, DrainRequest, Layout, NodeUpgradeRequest};
use crate::ops::recover::unfinished_writes;
use crate::plan::node::DrainPolicy;
use crate::plan::{Finding, HealthGate, Operation};
use crate::report::{Exit, Report, nodes as output};
use crate::stack::config::{Config, Files};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Say whether releases and nodes are ready for a Kubernetes version; write nothing
    Check(CheckArgs),
    /// Cordon nodes and move their pods off, within the disruption budgets
    Drain(DrainArgs),
    /// Take every node to a Kubernetes version, with a command of yours
    Upgrade(Box<UpgradeArgs>),
}

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  chartup cluster check --to 1.35\n  chartup cluster check --to 1.35 --roll -o json"
)]
pub struct CheckArgs {
    #[command(flatten)]
    destination: DestinationArgs,
    #[command(flatten)]
    policy: PolicyArgs,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  chartup cluster drain node-a node-b --roll
  chartup cluster drain --selector pool=gpu --vacate-only --roll --roll-command ./roll-ray.sh")]
pub struct DrainArgs {
    /// The nodes' names
    #[arg(value_name = "NODE", required_unless_present = "selector", conflicts_with = "selector", value_parser = node_name)]
    nodes: Vec<String>,
    /// The nodes with these labels
    #[arg(short = 'l', long, value_name = "LABELS", value_parser = text)]
    selector: Option<String>,
    /// Cordon and roll, but evict nothing: for an upgrade that drains by itself
    #[arg(long)]
    vacate_only: bool,
    /// As kubectl has it; their pods always stay
    #[arg(long = "ignore-daemonsets", hide = true)]
    _ignore_daemonsets: bool,
    /// How long to wait for each rollout, and for the evictions
    #[arg(long,  value_name = "DURATION", default_value = "10m", value_parser = duration)]
    timeout: Duration,
    #[command(flatten)]
    policy: PolicyArgs,
    #[command(flatten)]
    write: WriteArgs,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  chartup cluster upgrade --to v1.34.3 --node-command ./upgrade-node.sh --dry-run
  chartup cluster upgrade --to v1.34.3 --via v1.33.6 --node-command ./upgrade-node.sh --max-unavailable 2

An upgraded node is not rolled back. After a failure, the same command goes on where it stopped.")]
pub struct UpgradeArgs {
    #[command(flatten)]
    destination: DestinationArgs,
    /// A shell command that upgrades or replaces one node. It gets CHARTUP_NODE, CHARTUP_POOL, CHARTUP_ROLE and
    /// CHARTUP_VERSION
    #[arg(long, value_name = "CMD", required_unless_present = "dry_run", value_parser = text)]
    node_command: Option<String>,
    /// How many nodes of a pool to take at a time: a number, or a share such as 25%
    #[arg(long, value_name = "N", default_value = "1", value_parser = batch_size)]
    max_unavailable: BatchSize,
    /// Drain the control plane's nodes too
    #[arg(long)]
    drain_control_plane: bool,
    /// Do the nodes that are at the version already, too
    #[arg(long)]
    force: bool,
    /// How long each step may take: a drain, the command, the wait for a node, the health gate
    #[arg(long,  value_name = "DURATION", default_value = "20m", value_parser = duration)]
    step_timeout: Duration,
    #[command(flatten)]
    policy: PolicyArgs,
    #[command(flatten)]
    write: WriteArgs,
}

#[derive(clap::Args)]
struct DestinationArgs {
    /// The Kubernetes version, such as 1.35 or v1.35.2
    #[arg(long, value_name = "VERSION")]
    to: KubeVersion,
    /// A stop on the way; one for each minor version in between
    #[arg(long, value_name = "VERSION", value_delimiter = ',')]
    via: Vec<KubeVersion>,
    /// The label that names a node's pool [default: the providers' usual ones]
    #[arg(long, value_name = "LABEL", value_parser = text)]
    pool_label: Option<String>,
    /// What nodes, workloads and releases that are failing already mean
    #[arg(long, value_name = "GATE", default_value = "relaxed")]
    health_gate: HealthGate,
    /// The stack's file, whose `requires` entries must hold [default: chartup.yaml, if it is there]
    #[arg(long, value_name = "FILE")]
    config: Vec<std::path::PathBuf>,
}

#[derive(clap::Args)]
struct PolicyArgs {
    /// Restart Deployments and StatefulSets elsewhere, if a budget would never let their pods be evicted
    #[arg(long)]
    roll: bool,
    /// A shell command that does the same for any other owner; implies --roll. It gets CHARTUP_NAMESPACE,
    /// CHARTUP_OWNER_KIND, CHARTUP_OWNER_NAME, CHARTUP_POD, CHARTUP_PODS and CHARTUP_NODE
    #[arg(long, value_name = "CMD", value_parser = text)]
    roll_command: Option<String>,
    /// Accept that pods lose the data in their emptyDir volumes
    #[arg(long)]
    delete_emptydir_data: bool,
    #[command(flatten)]
    allow: AllowArgs,
}

/// A variable that is not set must not select every node, or pass for a command.
fn text(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("it is empty") } else { Ok(text.into()) }
}

fn node_name(name: &str) -> Result<String, &'static str> {
    text(name.split_once('/').filter(|(kind, _)| ["node", "nodes", "no"].contains(kind)).map_or(name, |it| it.1))
}

fn batch_size(text: &str) -> Result<BatchSize, &'static str> {
    match (text.strip_suffix('%').map(str::parse), text.parse()) {
        (Some(Ok(percent @ 1..=100)), _) => Ok(BatchSize::Percent(percent)),
        (_, Ok(nodes @ 1..)) => Ok(BatchSize::Nodes(nodes)),
        _ => Err("give a number from 1, or a share from 1% to 100%"),
    }
}

impl DestinationArgs {
    /// Puts the stops in order, and refuses those that cannot be.
    fn misplaced_stop(&mut self) -> Option<Result<Report>> {
        self.via.sort_by_key(|stop| stop.minor);
        let stops: Vec<_> = self.via.iter().chain([&self.to]).collect();
        let [stop, next] = stops.array_windows().find(|[stop, next]| stop.minor >= next.minor)?;
        let message = format!("--via {stop} is not of an older minor version than {next}");
        Some(super::usage(message, "name one stop for each minor version before that of --to"))
    }

    /// A file that was not named does not choose the cluster.
    async fn connect(&self, session: &Session) -> Result<Cluster> {
        match Files::read(&self.config)? {
            Some(files) => Ok(session.stack(&files).await?.0),
            None => session.cluster().await,
        }
    }

    async fn destination(self, cluster: &Cluster, session: &Session) -> Result<Destination> {
        let (Self { to: version, via, pool_label, health_gate, config }, driver) = (self, session.driver()?);
        let mut findings = Vec::new();
        if let Some(files) = Files::read(&Files::paths(&config))? {
            let (config, view) = (Config::of(&files, &session.namespace(cluster)?, driver)?, cluster.view());
            findings = match &config.context {
                Some(other) if view.identity().await?.context.as_ref() != Some(other) => {
                    vec![Finding::not_checked(
                        format!("what {} requires", config.file),
                        format!("it is for context {other}"),
                    )]
                }
                _ => config.unmet_at(&view, &version).await,
            };
        }
        Ok(Destination { version, via, pool_label, health_gate, driver, findings })
    }
}

impl PolicyArgs {
    fn policy(&self) -> DrainPolicy {
        DrainPolicy {
            roll: self.roll || self.roll_command.is_some(),
            roll_command: self.roll_command.clone(),
            delete_emptydir_data: self.delete_emptydir_data,
            waivers: self.allow.waivers(),
        }
    }
}

pub async fn run(command: Command, session: &Session) -> Result<Report> {
    match command {
        Command::Check(args) => session.interruptible(check(args, session)).await,
        Command::Drain(args) => drain(args, session).await,
        Command::Upgrade(args) => upgrade(*args, session).await,
    }
}

async fn check(mut args: CheckArgs, session: &Session) -> Result<Report> {
    if let Some(refusal) = args.destination.misplaced_stop() {
        return refusal;
    }
    let cluster = args.destination.connect(session).await?;
    let destination = args.destination.destination(&cluster, session).await?;
    session.progress.busy("Checking");
    Ok(output::check(&nodes::check(&cluster.view(), &destination, &args.policy.policy()).await?))
}

async fn drain(args: DrainArgs, session: &Session) -> Result<Report> {
    let cluster = session.cluster().await?;
    let request = DrainRequest {
        nodes: args.selector.map_or(Choice::Named(args.nodes), Choice::Labelled),
        policy: args.policy.policy(),
        vacate_only: args.vacate_only,
        timeout: args.timeout,
        unfinished: session
            .interruptible(unfinished_writes(&cluster.view(), &session.store()?, Operation::Drain))
            .await?,
    };
    let view = cluster.view();
    session
        .plan_and_run(&cluster, nodes::plan_drain(&view, &request), &args.policy.allow, &args.write)
        .await
        .map(output::with_states)
}

async fn upgrade(mut args: UpgradeArgs, session: &Session) -> Result<Report> {
    if let Some(refusal) = args.destination.misplaced_stop() {
        return refusal;
    }
    if args.node_command.is_none() && !args.write.is_dry_run() {
        return super::usage("--node-command is missing", "only a dry run can do without it");
    }
    let cluster = args.destination.connect(session).await?;
    let request = NodeUpgradeRequest {
        destination: session.interruptible(args.destination.destination(&cluster, session)).await?,
        command: args.node_command.unwrap_or_default(),
        max_unavailable: args.max_unavailable,
        drain_control_plane: args.drain_control_plane,
        force: args.force,
        policy: args.policy.policy(),
        step_timeout: args.step_timeout,
    };
    session.progress.busy("Planning");
    let mut upgrade = session.interruptible(nodes::plan_node_upgrade(&cluster.view(), &request)).await?;
    upgrade.plan.waive(&request.policy.waivers);
    upgrade.plan = upgrade.plan.finish(session.global.show_secrets);
    let (shown, plan) = (output::strategy(&upgrade, &request.destination.version), &upgrade.plan);
    if args.write.is_dry_run() || plan.is_blocked() || plan.stages.is_empty() {
        return Ok(shown);
    }
    session.confirm(&shown.text, &args.write).await?;
    let mut report = output::with_states(session.run(&cluster, plan).await?);
    report.json["strategy"] = shown.json["strategy"].clone();
    if !matches!(report.exit, Exit::Done) {
        // The API server may be what has failed.
        let view = cluster.view();
        let now = Layout::read(&view, request.destination.pool_label.as_deref());
        if let Ok(Ok(layout)) = tokio::time::timeout(Duration::from_secs(10), now).await {
            output::describe_layout(&mut report.json, &layout, &request.destination.version);
        }
    }
    Ok(report)
}
