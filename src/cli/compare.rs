//! `chartup compare`

use std::path::PathBuf;

use helmchart::source::ChartRef;

use super::chart_args::{RenderArgs, SourceArgs, ValueArgs};
use super::session::{AllowArgs, Session};
use crate::Result;
use crate::crd::policy::CrdPolicy;
use crate::helm::{Driver, Release};
use crate::object::{KubeVersion, ObjectRef};
use crate::ops::release::UpgradeRequest;
use crate::ops::release::compare::{CompareRequest, compare};
use crate::report::{Detail, Exit, Report};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  chartup compare ./old ./new -f prod.yaml
  chartup compare traefik/traefik --old-version 37.4.0 --version 41.3.0 -f prod.yaml -o markdown
  chartup compare ./old ./new -f prod.yaml --write")]
pub struct Args {
    /// The installed chart: a folder, a .tgz, a URL, repo/name, a name with --repo, or oci://…
    old: String,
    /// The chart to go to [default: the same, at --version]
    #[arg(required_unless_present = "old_version")]
    new: Option<String>,
    /// The installed chart's version
    #[arg(long, value_name = "VERSION")]
    old_version: Option<String>,
    /// The values files that the installed chart has, if they differ from those of -f
    #[arg(long, value_name = "FILE", value_delimiter = ',')]
    old_values: Vec<String>,
    /// The release's name
    #[arg(long, value_name = "NAME", default_value = "release-name")]
    release: String,
    /// The Kubernetes version to assume [default: 1.34]
    #[arg(long, value_name = "VERSION")]
    kube_version: Option<KubeVersion>,
    /// More entries for .Capabilities.APIVersions
    #[arg(short, long, value_name = "API", value_delimiter = ',')]
    api_versions: Vec<String>,
    /// A file of custom resources to hold against the new CRDs
    #[arg(long, value_name = "FILE")]
    objects: Vec<PathBuf>,
    /// Move the keys that have a new place, in the values files themselves
    #[arg(long)]
    write: bool,
    /// Exit with 10 if there are changes
    #[arg(long)]
    exit_code: bool,
    /// Name the objects that change, but not their fields
    #[arg(long)]
    no_diff: bool,
    /// Who would update the CRDs
    #[arg(long, value_name = "POLICY", default_value = "auto")]
    crd_policy: CrdPolicy,
    /// The upgrade would rewrite stored custom resources
    #[arg(long)]
    migrate_storage: bool,
    /// The upgrade would delete and recreate this object
    #[arg(long, value_name = "KIND/NAME")]
    recreate: Vec<ObjectRef>,
    #[command(flatten)]
    allow: AllowArgs,
    #[command(flatten)]
    values: ValueArgs,
    #[command(flatten)]
    render: RenderArgs,
    #[command(flatten)]
    source: SourceArgs,
}

pub async fn run(args: Args, session: &Session) -> Result<Report> {
    let release = Release::new(&session.offline_namespace(), &args.release, Driver::default())?;
    let chart = args.source.chart_ref(args.new.as_ref().unwrap_or(&args.old));
    let mut upgrade = UpgradeRequest { chart, overrides: args.values.overrides(), ..UpgradeRequest::new(release, "") };
    args.render.apply(&mut upgrade);
    let options = &mut upgrade.options;
    (options.crd_policy, options.migrate_storage, options.recreate) =
        (args.crd_policy, args.migrate_storage, args.recreate);
    (options.waivers, options.show_secrets) = (args.allow.waivers(), session.global.show_secrets);
    let request = CompareRequest {
        upgrade,
        old_chart: ChartRef { version: args.old_version, ..args.source.chart_ref(&args.old) },
        old_values: args.old_values,
        kube_version: args.kube_version,
        api_versions: args.api_versions,
        objects: args.objects,
        write: args.write,
    };
    session.progress.busy("Comparing");
    let comparison = compare(request).await?;
    let mut report = Report::of_comparison(&comparison, if args.no_diff { Detail::Short } else { Detail::Diff });
    if args.exit_code && report.exit == Exit::Done && comparison.plan.is_ok_and(|plan| plan.has_changes()) {
        report.exit = Exit::Changes;
    }
    Ok(report)
}
