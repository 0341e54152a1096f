//! `chartup template`

use std::io::IsTerminal;

use helmchart::render::{self, Capabilities, Request, TemplateOptions};
use helmchart::source::{self, ChartRef, Progress};
use helmchart::values::Given;
use indicatif::{HumanBytes, ProgressBar};

use super::chart_args::{RenderArgs, SourceArgs, ValueArgs};
use crate::Result;

/// Render a chart as `helm template` does, with no cluster
#[derive(clap::Args)]
#[command(allow_missing_positional = true)]
pub struct Args {
    /// The release's name
    #[arg(default_value = "release-name")]
    name: String,
    /// A folder, a .tgz file, a URL, REPO/NAME, a name with --repo, or oci://…
    chart: String,
    /// Start with the files in crds/
    #[arg(long)]
    include_crds: bool,
    /// The Kubernetes version for .Capabilities and the chart's kubeVersion
    #[arg(long, value_name = "VERSION")]
    kube_version: Option<String>,
    /// More entries for .Capabilities.APIVersions
    #[arg(short, long, value_name = "API", value_delimiter = ',')]
    api_versions: Vec<String>,
    /// Print only what these templates give, such as templates/service.yaml
    #[arg(short, long, value_name = "PATH")]
    show_only: Vec<String>,
    /// Set .Release.IsUpgrade in place of .Release.IsInstall
    #[arg(long)]
    is_upgrade: bool,
    /// Leave out hooks
    #[arg(long)]
    no_hooks: bool,
    /// Leave out test hooks
    #[arg(long)]
    skip_tests: bool,
    #[command(flatten)]
    values: ValueArgs,
    #[command(flatten)]
    render: RenderArgs,
    #[command(flatten)]
    source: SourceArgs,
}

/// Returns what Helm would print.
pub fn run(args: Args, namespace: &str) -> Result<String, helmchart::Error> {
    let dialect = args.render.dialect().unwrap_or_default();
    let Given { values, losses, .. } = args.values.overrides().load(dialect)?;
    // The output stays Helm's.
    losses.iter().for_each(|loss| anstream::eprintln!("warning: {loss}"));
    let chart = fetch(&args.source.chart_ref(&args.chart))?;
    let mut capabilities = Capabilities::offline(dialect);
    capabilities.api_versions.extend(args.api_versions);
    let post_renderer = args.render.post_renderer();
    let request = Request {
        is_upgrade: args.is_upgrade,
        post_renderer: post_renderer.as_ref(),
        skip_schema_validation: args.render.skip_schema_validation,
        ..Request::new(&args.name, namespace, &values, dialect, &capabilities)
    };
    let Args { kube_version, include_crds, no_hooks, skip_tests, show_only, .. } = args;
    render::template(&chart, &request, &TemplateOptions { kube_version, include_crds, no_hooks, skip_tests, show_only })
}

/// Downloads show on a terminal and then vanish. Retries stay, in a log too.
fn fetch(reference: &ChartRef) -> Result<helmchart::Chart, helmchart::Error> {
    let line = if std::io::stderr().is_terminal() { ProgressBar::new_spinner() } else { ProgressBar::hidden() };
    let chart = source::fetch(reference, &|progress| match progress {
        Progress::Downloading { url, received, total } => {
            let of_total = total.map(|total| format!(" of {}", HumanBytes(total))).unwrap_or_default();
            line.set_message(format!("Downloading {url}: {}{of_total}", HumanBytes(received)));
        }
        Progress::Retrying { url, reason } => line.suspend(|| anstream::eprintln!("Trying {url} again: {reason}")),
    });
    line.finish_and_clear();
    chart
}
