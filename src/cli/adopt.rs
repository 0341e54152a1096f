//! `chartup adopt`

use super::change_args::{ChangeArgs, pair};
use super::chart_args::{RenderArgs, SourceArgs, ValueArgs};
use super::global_args::WriteArgs;
use super::session::Session;
use crate::Result;
use crate::crd::policy::CrdPolicy;
use crate::helm::Release;
use crate::object::ObjectRef;
use crate::ops::adopt::{AdoptRequest, Selection, plan_adoption};
use crate::ops::release::{ChangeOptions, UpgradeRequest};
use crate::report::Report;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  chartup adopt --from agent-system/agent --to kueue-system/kueue --chart ./kueue \\
      --stop Deployment/agent-kueue-controller-manager --require Workload=Admitted
  chartup adopt --from none --to shop/web --select 'ConfigMap/web-*'
  chartup adopt --from shop/db --to data/db --all")]
#[command(override_usage = "chartup adopt [OPTIONS] --from <FROM> --to <TO>")]
#[command(group = clap::ArgGroup::new("what").required(true).multiple(true).args(["chart", "all", "select", "selector", "crd_group"]))]
pub struct Args {
    /// The release that gives, or `none` for objects that no release owns
    #[arg(long, value_name = "NS/RELEASE")]
    from: String,
    /// The release that receives; it need not exist
    #[arg(long, value_name = "NS/RELEASE")]
    to: String,
    /// Take the objects that this chart needs, then install or upgrade it
    #[arg(long)]
    chart: Option<String>,
    /// Move or rename the whole release, with its values, history, secrets and volumes
    #[arg(long, conflicts_with_all = ["select", "selector"])]
    all: bool,
    /// Take these objects; * and ? are wildcards in the name. --crd-group takes a group's CRDs
    #[arg(long, value_name = "KIND/GLOB")]
    select: Vec<ObjectRef>,
    /// With --all, take this object along too; * and ? are wildcards in the name. Without, as --select
    #[arg(long, value_name = "KIND/NAME", value_delimiter = ',')]
    include: Vec<ObjectRef>,
    /// Take the objects with these labels
    #[arg(short = 'l', long, value_name = "LABELS", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    selector: Option<String>,
    /// Scale this controller to zero first, and take down the webhooks that call it
    #[arg(long, value_name = "KIND/NAME")]
    stop: Vec<ObjectRef>,
    /// As --stop, for the Deployments and StatefulSets with these labels
    #[arg(long, value_name = "LABELS", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    stop_selector: Option<String>,
    /// Go on only if every object of this kind has this condition
    #[arg(long, value_name = "KIND=CONDITION", value_parser = pair)]
    require: Vec<(String, String)>,
    /// Who updates the chart's CRDs
    #[arg(long, value_name = "POLICY", default_value = "auto", hide_short_help = true)]
    crd_policy: CrdPolicy,
    /// Rewrite stored custom resources, so that the chart's CRDs can drop an old version
    #[arg(long, hide_short_help = true)]
    migrate_storage: bool,
    /// As in Helm; this is the default
    #[arg(long, hide = true)]
    create_namespace: bool,
    #[command(flatten)]
    write: WriteArgs,
    #[command(flatten)]
    change: ChangeArgs,
    #[command(flatten)]
    values: ValueArgs,
    #[command(flatten)]
    render: RenderArgs,
    #[command(flatten)]
    source: SourceArgs,
}

pub async fn run(args: Args, session: &Session) -> Result<Report> {
    let (overrides, options) = (args.values.overrides(), args.change.options(session.global.show_secrets));
    if args.chart.is_none() && args.values.are_given() {
        return super::usage("values need a chart to render", "name it with --chart");
    }
    if args.all && args.from == "none" {
        return super::usage(
            "--all moves a release, and --from none names none",
            "choose objects with --select, --selector or --chart",
        );
    }
    if !options.rollback {
        return super::usage(
            "an adoption that fails is always undone",
            "leave --no-rollback out: half of one would leave both releases broken",
        );
    }
    let cluster = session.cluster().await?;
    let release = |text: &str| match text.split_once('/') {
        Some((namespace, name)) => Release::new(namespace, name, session.driver()?),
        None => session.release(&cluster, text),
    };
    let chart = args.chart.as_deref().unwrap_or_default();
    let (selected, included) =
        if args.all { (args.select, args.include) } else { ([args.select, args.include].concat(), Vec::new()) };
    let mut request = AdoptRequest {
        from: Some(&args.from).filter(|from| *from != "none").map(|from| release(from)).transpose()?,
        has_chart: args.chart.is_some(),
        all: args.all,
        included,
        selection: Selection { objects: selected, labels: args.selector, crd_groups: options.crd_groups.clone() },
        stop: args.stop,
        stop_selector: args.stop_selector,
        require: args.require,
        upgrade: UpgradeRequest {
            create_namespace: true,
            options: ChangeOptions { crd_policy: args.crd_policy, migrate_storage: args.migrate_storage, ..options },
            chart: args.source.chart_ref(chart),
            overrides,

            ..UpgradeRequest::new(release(&args.to)?, chart)
        },
    };
    args.render.apply(&mut request.upgrade);
    session.progress.busy("Planning");
    let plan = session.interruptible(plan_adoption(&cluster.view(), &request)).await?;
    session.carry_out(&cluster, &plan, &args.write).await
}
