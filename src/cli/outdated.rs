//! `chartup outdated`

use futures::{StreamExt, TryStreamExt, stream};
use helmchart::semver::Version;
use serde_json::{Value, json};

use super::session::Session;
use super::stack_args::{Chosen, ConfigArgs};
use crate::cluster::Cluster;
use crate::helm::Release;
use crate::object::Fields;
use crate::plan::Finding;
use crate::report::{Exit, Report, Text};
use crate::stack::Member;
use crate::stack::config::{Raised, raise};
use crate::stack::inventory::{self, Installed, newest};
use crate::{Error, Result};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  chartup outdated --exit-code
  chartup outdated --write --only cert-manager

With neither --config nor a chartup.yaml, it goes by the cluster's releases and Helm's repositories.")]
pub struct Args {
    #[command(flatten)]
    stack: ConfigArgs,
    /// Raise each version in the stack's files to the newest; exit with 1 if a repository could not be asked
    #[arg(long)]
    write: bool,
    /// With no file, look in every namespace; this is the default without -n, except as a Helm plugin
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Exit with 10 if a newer version exists, or else with 1 if a repository could not be asked
    #[arg(long)]
    exit_code: bool,
}

pub async fn run(args: Args, session: &Session) -> Result<Report> {
    session.progress.busy("Asking the repositories");
    let mut entries = Vec::new();
    let (rows, mut findings): (Vec<_>, _) = match args.stack.or_usual()? {
        Some(files) => {
            let Chosen { cluster, members, .. } = args.stack.choose(&files, None, session).await?;
            entries = members;
            let rows = stream::iter(&entries).map(|entry| listed(&cluster, entry)).buffered(8);
            (rows.try_collect().await?, Vec::new())
        }
        None if args.write => return super::usage("--write needs a stack's file", "`chartup init` writes one"),
        None => {
            let cluster = session.cluster().await?;
            let (all, findings) = inventory::installed(
                &cluster.view(),
                session.driver()?,
                &session.namespace_filter(&cluster, args.all_namespaces)?,
            )
            .await?;
            let unlisted = || Error::new("no repository of Helm's has its chart; name it in chartup.yaml");
            let found = |one: &Installed| {
                row(&one.release, Some(one), None, one.source.clone().map(|it| it.1).ok_or_else(unlisted))
            };
            (all.iter().map(found).collect(), findings)
        }
    };
    let (mut rows, unknown): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
    findings.extend(unknown.into_iter().flatten());
    const COLUMNS: [&str; 7] = ["name", "namespace", "chart", "installed", "wanted", "newest", "status"];
    let cells = |row: &Value| COLUMNS.map(|key| row[key].as_str().unwrap_or("-").to_owned()).to_vec();
    let mut text = Text::table(&COLUMNS.map(str::to_uppercase), rows.iter().map(cells).collect());
    if args.write {
        text.gap();
        let nothing = if findings.is_empty() { "No version needs raising." } else { "No version was raised." };
        text.append(Some(write(&entries, &mut rows)?).filter(|it| !it.is_empty()).unwrap_or_else(|| Text::of(nothing)));
    }
    let exit = match args.exit_code {
        true if rows.iter().any(|row| row.text("/status") == "outdated") => Exit::Changes,
        asked if (asked || args.write) && !findings.is_empty() => Exit::Error,
        _ => Exit::Done,
    };
    Ok(Report { exit, ..Report::new(text, json!({"releases": rows})) }.with_findings(&findings))
}

/// Notes in each entry's row what it was raised to.
fn write(entries: &[Member], rows: &mut [Value]) -> Result<Text> {
    let pinned = entries.iter().zip(rows).filter_map(|(entry, row)| {
        let newest = row["newest"].as_str().filter(|it| Version::parse(it).is_ok_and(|it| it.prerelease.is_empty()));
        Some((entry, entry.pin.as_ref()?, newest?.to_owned(), row))
    });
    let (pinned, mut text) = (pinned.collect::<Vec<_>>(), Text::default());
    let results = raise(&Vec::from_iter(pinned.iter().map(|(_, pin, newest, _)| (*pin, newest.as_str()))))?;
    for ((entry, pin, _, row), result) in pinned.into_iter().zip(results) {
        let (release, file, old) = (entry.release(), &pin.file, &pin.version);
        match result {
            Raised::NotNeeded => {}
            Raised::Left(why) => {
                text.line(format!("Left {release} at {old} in {file}: {why}."));
                row["not_written"] = why.into();
            }
            Raised::To(new) => {
                text.line(format!("Raised {release} from {old} to {new} in {file}."));
                row["written"] = new.into();
            }
        }
    }
    Ok(text)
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
