//! `chartup template`

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::path::{Component, Path, PathBuf};

use helmchart::render::{self, Capabilities, Piece, Request, TemplateOptions};
use helmchart::source::{self, ChartRef, Progress};
use helmchart::values::Given;
use indicatif::{HumanBytes, ProgressBar};

use super::chart_args::{RenderArgs, SourceArgs, ValueArgs};
use super::session::Session;
use super::stack_args::{ConfigArgs, for_every_release};
use crate::base::files::{create_folder, write_whole};
use crate::base::threads::blocking;
use crate::helm::Release;
use crate::ops::release::UpgradeRequest;
use crate::report::Report;
use crate::stack::{Member, other_version};
use crate::{Error, Result};

/// Render a chart as `helm template` does, with no cluster
#[derive(clap::Args)]
#[command(
    override_usage = "chartup template [OPTIONS] [NAME] <CHART>\n       chartup template [OPTIONS] --config <FILE> [NAME]"
)]
pub struct Args {
    /// The release's name [default: release-name, or with --config all of them]
    #[arg(required_unless_present = "config")]
    name: Option<String>,
    /// A folder, a .tgz file, a URL, REPO/NAME, a name with --repo, or oci://…
    chart: Option<String>,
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
    /// Write a file for each template into this folder
    #[arg(long, value_name = "FOLDER", conflicts_with = "show_only")]
    output_dir: Option<PathBuf>,
    /// With --output-dir, put them below the release's name; several releases go below NAMESPACE/NAME
    #[arg(long, requires = "output_dir")]
    release_name: bool,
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
    let members = match args.stack.named()? {
        Some(files) => args.stack.choose_offline(&files, args.name.as_deref(), session)?,
        None => {
            let (name, chart) = match (&args.name, &args.chart) {
                (Some(name), Some(chart)) => (name.as_str(), chart.as_str()),
                (only, _) => ("release-name", only.as_deref().unwrap_or_default()),
            };
            let release = Release::at(&session.offline_namespace(), name, Default::default());
            vec![Member::new(UpgradeRequest::new(release, chart))]
        }
    };
    if members.len() > 1 && (args.values.are_given() || args.source.is_about_one_chart() || !args.show_only.is_empty())
    {
        return for_every_release();
    }
    let render_all = move || {
        let mut text = String::new();
        for member in &members {
            if members.len() > 1 {
                text += &format!("# Release: {}\n", member.release());
            }
            let below = match () {
                () if members.len() > 1 => member.release().to_string(),
                () if args.release_name => member.release().name.clone(),
                () => String::new(),
            };
            text += &args.render_one(member, &below).map_err(|error| member.blame(error))?;
        }
        Ok(text)
    };
    Ok(Report::verbatim("manifest", blocking(render_all).await?))
}

impl Args {
    /// Returns what Helm would print. `below` is the release's own folder in the output folder.
    fn render_one(&self, member: &Member, below: &str) -> Result<String> {
        let mut asked = member.request.clone();
        self.values.apply(&mut asked);
        self.render.apply(&mut asked);
        let (dialect, reference) =
            (asked.dialect.unwrap_or_default(), self.source.over(&asked.chart, self.chart.as_deref()));
        let Given { values, losses, .. } = asked.overrides.load(dialect)?;
        // The output stays Helm's.
        losses.iter().for_each(|loss| anstream::eprintln!("warning: {loss}"));
        let chart = fetch(&reference)?;
        if let Some(other) = other_version(&reference, &chart).filter(|_| member.pin.is_some()) {
            return Err(Error::new(other.message).with_hint(other.hint));
        }
        let mut capabilities = Capabilities::offline(dialect);
        capabilities.api_versions.extend(self.api_versions.clone());
        let request = Request {
            is_upgrade: self.is_upgrade,
            post_renderer: asked.post_renderer.as_ref(),
            skip_schema_validation: asked.skip_schema_validation,
            ..Request::new(&asked.release.name, &asked.release.namespace, &values, dialect, &capabilities)
        };
        let Self { include_crds, no_hooks, skip_tests, .. } = *self;
        let (kube_version, show_only) = (self.kube_version.clone(), self.show_only.clone());
        let options = TemplateOptions { kube_version, include_crds, no_hooks, skip_tests, show_only };
        match &self.output_dir {
            Some(folder) => write(&render::pieces(&chart, &request, &options)?, folder, below),
            None => Ok(render::template(&chart, &request, &options)?),
        }
    }
}

fn write(pieces: &[Piece], folder: &Path, below: &str) -> Result<String> {
    let (mut files, mut said) = (BTreeMap::<_, String>::new(), String::new());
    for piece in pieces {
        let path = Path::new(if piece.is_crd { "" } else { below }).join(&piece.path);
        if !path.components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(Error::new(format!("{} would lie outside the output folder", path.display()))
                .with_hint("correct the chart's name"));
        }
        said += &format!("wrote {}\n", crate::report::text::clean(&folder.join(&path).to_string_lossy()));
        files.entry(folder.join(path)).or_default().push_str(&piece.text);
    }
    for (path, text) in files {
        path.parent().map(create_folder).transpose()?;
        write_whole(&path, text.as_bytes())?;
    }
    Ok(said + "\n")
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
