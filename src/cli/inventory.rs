//! `chartup init` and `chartup outdated`

use std::path::PathBuf;

use futures::{StreamExt, TryStreamExt, stream};
use helmchart::semver::Version;
use serde_json::{Value, json};

use super::session::Session;
use crate::base::text::{count, some_of};
use crate::cluster::Cluster;
use crate::helm::Release;
use crate::object::Fields;
use crate::plan::Finding;
use crate::report::{Exit, Report, Text};
use crate::stack::Member;
use crate::stack::config::{self, Config};
use crate::stack::inventory::{self, Installed, newest};
use crate::{Error, Result};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  chartup init\n  chartup init -n kube-system --config system.yaml")]
pub struct InitArgs {
    /// The file to write, or - for standard output
    #[arg(long,  value_name = "FILE", default_value = config::FILE)]
    config: PathBuf,
    /// Take the releases of every namespace; this is the default without -n, except as a Helm plugin
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
    /// Print the file instead of writing it
    #[arg(long)]
    dry_run: bool,
    /// Print the file's JSON Schema, for editors, and do nothing else
    #[arg(long)]
    schema: bool,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  chartup outdated --exit-code")]
pub struct OutdatedArgs {
    /// The stack's file [default: chartup.yaml; without one, the cluster's releases and Helm's repositories]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// With no file, look in every namespace; this is the default without -n, except as a Helm plugin
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Exit with 10 if a newer version exists, or else with 1 if a repository could not be asked
    #[arg(long)]
    exit_code: bool,
}

pub async fn init(args: InitArgs, session: &Session) -> Result<Report> {
    if args.schema {
        return Ok(Report::verbatim("schema", config::SCHEMA.into()));
    }
    let (path, is_printed) = (&args.config, args.dry_run || args.config.as_os_str() == "-");
    if !is_printed && !args.force && path.symlink_metadata().is_ok() {
        return Err(Error::new(format!("{} exists", path.display()))
            .with_hint("name another with --config, or replace it with --force"));
    }
    let cluster = session.cluster().await?;
    let (all, findings) =
        inventory::installed(&cluster.view(), session.driver()?, &session.limit(&cluster, args.all_namespaces)?)
            .await?;
    let content = inventory::as_config(&all);
    if is_printed {
        return Ok(Report::verbatim("config", content).with_findings(&findings));
    }
    crate::base::files::write_whole(path, content.as_bytes())?;
    let mut text = Text::of(format!("Wrote {} with {}.", path.display(), count(all.len(), "release")));
    let guessed: Vec<_> = all.iter().filter(|one| one.source.is_none()).map(|one| one.release.to_string()).collect();
    if !guessed.is_empty() {
        text.line(format!("No repository of Helm's has the chart of {}: set `chart` there.", some_of(&guessed, 5)));
    }
    text.line("Add `needs`, raise the versions, and run `chartup plan`.");
    let releases: Vec<_> = all.iter().map(|one| one.release.to_string()).collect();
    Ok(Report::new(text, json!({"file": path.to_string_lossy(), "releases": releases, "guessed": guessed}))
        .with_findings(&findings))
}

pub async fn outdated(args: OutdatedArgs, session: &Session) -> Result<Report> {
    let cluster = session.cluster().await?;
    session.progress.busy("Asking the repositories");
    let (rows, mut findings): (Vec<_>, _) = match Config::place(args.config) {
        Some(path) => {
            let config = Config::read(&path, &session.namespace(&cluster)?, session.driver()?)?;
            (
                stream::iter(config.entries.iter().map(|entry| listed(&cluster, entry)))
                    .buffered(8)
                    .try_collect()
                    .await?,
                Vec::new(),
            )
        }
        None => {
            let (all, findings) = inventory::installed(
                &cluster.view(),
                session.driver()?,
                &session.limit(&cluster, args.all_namespaces)?,
            )
            .await?;
            let unlisted = || Error::new("no repository of Helm's has its chart; name it in chartup.yaml");
            let found = |one: &Installed| {
                row(&one.release, Some(one), None, one.source.clone().map(|it| it.1).ok_or_else(unlisted))
            };
            (all.iter().map(found).collect(), findings)
        }
    };
    let (rows, unknown): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
    findings.extend(unknown.into_iter().flatten());
    const COLUMNS: [&str; 7] = ["name", "namespace", "chart", "installed", "wanted", "newest", "status"];
    let cells = |row: &Value| COLUMNS.map(|key| row[key].as_str().unwrap_or("-").to_owned()).to_vec();
    let text = Text::table(&COLUMNS.map(str::to_uppercase), rows.iter().map(cells).collect());
    let exit = match args.exit_code {
        true if rows.iter().any(|row| row.text("/status") == "outdated") => Exit::Changes,
        true if !findings.is_empty() => Exit::Error,
        _ => Exit::Done,
    };
    Ok(Report { exit, ..Report::new(text, json!({"releases": rows})) }.with_findings(&findings))
}

async fn listed(cluster: &Cluster, entry: &Member) -> Result<(Value, Option<Finding>)> {
    let (view, chart) = (&cluster.view(), &entry.request.chart);
    let installed = inventory::read(view, &entry.release().history(view).await?).await?;
    let offered = inventory::offered(chart.clone()).await;
    Ok(row(entry.release(), installed.as_ref(), Some(chart.version.as_deref().unwrap_or("*")), offered))
}

fn row(
    release: &Release,
    installed: Option<&Installed>,
    constraint: Option<&str>,
    offered: Result<Vec<String>>,
) -> (Value, Option<Finding>) {
    let versions = offered.as_deref().unwrap_or_default();
    let latest = newest(versions, "*").or(versions.last().cloned());
    let parse = |text: &String| Version::parse(text).ok();
    let status = match (installed.map(|one| parse(&one.version)), latest.as_ref().and_then(parse)) {
        (None, _) => "not installed",
        (Some(Some(installed)), Some(latest)) if installed < latest => "outdated",
        (Some(Some(_)), Some(_)) => "current",
        _ => "not checked",
    };
    let row = json!({
        "name": release.name, "namespace": release.namespace, "chart": installed.map(|one| &one.chart),
        "installed": installed.map(|one| &one.version), "wanted": constraint.and_then(|it| if it == "*" { latest.clone() } else { newest(versions, it) }),
        "newest": latest, "status": status,
    });
    (row, offered.err().map(|error| Finding::not_checked(format!("newer versions for {release}"), error)))
}
