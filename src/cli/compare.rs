//! `chartup compare`

use std::path::PathBuf;

use helmchart::source::ChartRef;
use helmchart::values::Overrides;

use super::chart_args::{RenderArgs, SourceArgs, ValueArgs};
use super::global_args::AllowArgs;
use super::session::Session;
use super::stack_args::{ConfigArgs, for_every_release};
use crate::Result;
use crate::crd::policy::CrdPolicy;
use crate::helm::{Driver, Release};
use crate::object::{KubeVersion, ObjectRef};
use crate::ops::release::UpgradeRequest;
use crate::ops::release::compare::{CompareRequest, compare};
use crate::ops::release::fetch;
use crate::plan::Finding;
use crate::report::{Detail, Exit, Report};
use crate::stack::config::{Config, Files};
use crate::stack::{Member, other_version};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  chartup compare ./old ./new -f prod.yaml
  chartup compare traefik/traefik --old-version 37.4.0 --version 41.3.0 -f prod.yaml -o markdown
  chartup compare ./old ./new -f prod.yaml --write
  chartup compare --config chartup.yaml --old-config main/chartup.yaml")]
pub struct Args {
    /// The installed chart: a folder, a .tgz, a URL, repo/name, a name with --repo, or oci://…
    #[arg(required_unless_present = "config")]
    old: Option<String>,
    /// The chart to go to [default: the same, at --version]
    #[arg(required_unless_present_any = ["old_version", "config"])]
    new: Option<String>,
    /// The installed chart's version
    #[arg(long, value_name = "VERSION")]
    old_version: Option<String>,
    /// The values files that the installed chart has, if they differ from those of -f
    #[arg(long, value_name = "FILE", value_delimiter = ',')]
    old_values: Vec<String>,
    /// The stack's files as they were [default: from each entry's version to the newest]
    #[arg(long, value_name = "FILE", requires = "config", conflicts_with_all = ["old", "old_version", "old_values"])]
    old_config: Vec<PathBuf>,
    /// The release's name [default: release-name]
    #[arg(long, value_name = "NAME", conflicts_with = "only")]
    release: Option<String>,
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
    /// Who would update the CRDs [default: auto]
    #[arg(long, value_name = "POLICY")]
    crd_policy: Option<CrdPolicy>,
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
    #[command(flatten)]
    stack: ConfigArgs,
}

pub async fn run(args: Args, session: &Session) -> Result<Report> {
    let detail = if args.no_diff { Detail::Short } else { Detail::Diff };
    let mut report = match args.stack.named()? {
        None => {
            let name = args.release.as_deref().unwrap_or("release-name");
            let release = Release::new(&session.offline_namespace(), name, Driver::default())?;
            let upgrade = UpgradeRequest::new(release, args.old.as_deref().unwrap_or_default());
            session.progress.busy("Comparing");
            Report::of_comparison(&compare(args.request(upgrade, session)).await?, detail)
        }
        Some(files) => {
            let members = args.stack.choose_offline(&files, args.release.as_deref(), session)?;
            if members.len() > 1 && args.is_about_one_release() {
                return for_every_release();
            }
            let old = Files::read(&args.old_config)?;
            let old =
                old.map(|files| Config::of(&files, &session.offline_namespace(), Driver::default())).transpose()?;
            session.progress.busy("Comparing");
            let (mut all, mut findings) = (Vec::new(), Vec::new());
            for member in &members {
                match args.of_entry(member, old.as_ref(), session) {
                    Some(request) => {
                        let checked = async {
                            let chart = &request.upgrade.chart;
                            if member.pin.is_some()
                                && let Some(other) = other_version(chart, &*fetch(&request.upgrade).await?)
                            {
                                return Err(crate::Error::new(other.message).with_hint(other.hint));
                            }
                            compare(request).await
                        };
                        all.push((member.release().clone(), checked.await.map_err(|it| member.blame(it))))
                    }
                    None => findings
                        .push(Finding::not_checked(format!("release {}", member.release()), "the old files lack it")),
                }
            }
            Report::of_comparisons(&all, detail).with_findings(&findings)
        }
    };
    if args.exit_code && report.exit == Exit::Done && report.json["has_changes"] == true {
        report.exit = Exit::Changes;
    }
    Ok(report)
}

impl Args {
    fn is_about_one_release(&self) -> bool {
        self.values.are_given()
            || self.source.is_about_one_chart()
            || self.old.as_ref().or(self.old_version.as_ref()).is_some()
            || !(self.old_values.is_empty() && self.recreate.is_empty())
    }

    /// A flag wins over what `upgrade` has.
    fn request(&self, mut upgrade: UpgradeRequest, session: &Session) -> CompareRequest {
        let old_chart =
            ChartRef { version: self.old_version.clone(), ..self.source.over(&upgrade.chart, self.old.as_deref()) };
        upgrade.chart = self.source.over(&upgrade.chart, self.new.as_deref());
        self.values.apply(&mut upgrade);
        self.render.apply(&mut upgrade);
        let options = &mut upgrade.options;
        options.crd_policy = self.crd_policy.unwrap_or(options.crd_policy);
        options.migrate_storage |= self.migrate_storage;
        options.recreate.clone_from(&self.recreate);
        options.waivers.extend(self.allow.waivers().iter().cloned());
        options.show_secrets = session.global.show_secrets;
        let old_values = Overrides { files: self.old_values.clone(), ..self.values.overrides() };
        CompareRequest {
            upgrade,
            old_chart,
            old_values: (!self.old_values.is_empty()).then_some(old_values),
            kube_version: self.kube_version.clone(),
            api_versions: self.api_versions.clone(),
            objects: self.objects.clone(),
            write: self.write,
        }
    }

    /// `None` for an entry that the old files lack.
    fn of_entry(&self, member: &Member, old: Option<&Config>, session: &Session) -> Option<CompareRequest> {
        let mut request = self.request(member.request.clone(), session);
        // Nothing is carried, and not every entry has a file to rewrite.
        (request.upgrade.rename, request.upgrade.unset) = Default::default();
        request.write &= !request.upgrade.overrides.all_files().is_empty();
        if let Some(old) = old {
            let old = &old.entries.iter().find(|it| it.release() == member.release())?.request;
            request.old_chart = ChartRef { version: old.chart.version.clone(), ..self.source.over(&old.chart, None) };
            request.old_values = Some(old.overrides.clone());
        } else if self.old.is_none() && self.old_version.is_none() {
            request.old_chart.version.clone_from(&member.request.chart.version);
            request.upgrade.chart.version.clone_from(&self.source.version);
        }
        Some(request)
    }
}
