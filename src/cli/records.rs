//! `chartup list`, `chartup history` and `chartup values`

use crate::runner::Event;
use futures::{StreamExt, stream};
use serde_json::{Value, json};

use super::session::Session;
use crate::Result;
use crate::base::text::count;
use crate::cluster::{CONCURRENCY, Cluster};
use crate::gitops::{Managers, argo, flux};
use crate::helm::{Release, Revision, Status};
use crate::object::{Fields, ObjectId};
use crate::plan::Finding;
use crate::report::{Report, Text};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  chartup list -A")]
pub struct ListArgs {
    /// List those of every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// List uninstalled releases too
    #[arg(short, long)]
    all: bool,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  chartup history web -n shop")]
pub struct HistoryArgs {
    /// The release's name
    release: String,
    /// Show only the newest revisions
    #[arg(long, value_name = "N", default_value_t = 256)]
    max: usize,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  chartup values web -n shop --show-secrets > values.yaml")]
pub struct ValuesArgs {
    /// The release's name
    release: String,
    /// Show the chart's defaults too
    #[arg(short, long)]
    all: bool,
    /// Show those of this revision [default: those that an upgrade would carry on]
    #[arg(long, value_name = "N")]
    revision: Option<u32>,
}

/// One row for each revision. A record that cannot be read still has its labels, and hides no other.
async fn rows(cluster: &Cluster, revisions: Vec<(&Release, &Revision)>) -> (Vec<Value>, Vec<Finding>) {
    let read = |(release, revision): (&Release, &Revision)| {
        let (cluster, release, revision) = (cluster.view(), release.clone(), revision.clone());
        tokio::spawn(async move {
            let mut row = json!({"name": release.name, "namespace": release.namespace, "revision": revision.number, "status": revision.status, "run": revision.run});
            let record = match release.record(&cluster, revision.number).await {
                Ok(record) => record,
                Err(error) => {
                    return (
                        row,
                        Some(Finding::not_checked(format!("revision {} of {release}", revision.number), error)),
                    );
                }
            };
            let chart = format!("{}-{}", record.chart_name(), record.chart_version());
            let details = json!({
                "updated": record.updated(), "chart": chart, "chart_name": record.chart_name(), "chart_version": record.chart_version(),
                "app_version": record.app_version(), "description": record.description(), "labels": record.labels,
            });
            json_patch::merge(&mut row, &details);
            row["objects_namespace"] = release.as_in(&record).home().into();
            row["managed_by"] = json!(record.manifest().contains(flux::NAME_LABEL).then_some(flux::KIND));
            (row, None)
        })
    };
    let results: Vec<_> = stream::iter(revisions).map(read).buffered(CONCURRENCY).collect().await;
    let (rows, findings): (_, Vec<_>) = results.into_iter().flatten().unzip();
    (rows, findings.into_iter().flatten().collect())
}

fn table(rows: &[Value], columns: &[&str]) -> Text {
    let cell = |row: &Value, key: &str| match (&row[key], row.text("/updated").parse::<jiff::Timestamp>()) {
        (_, Ok(time)) if key == "updated" => {
            time.to_zoned(jiff::tz::TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S %Z").to_string()
        }
        (Value::Number(number), _) => number.to_string(),
        (value, _) => value.text("").lines().next().unwrap_or_default().to_owned(),
    };
    let headings: Vec<_> = columns.iter().map(|key| key.replace('_', " ").to_uppercase()).collect();
    Text::table(&headings, rows.iter().map(|row| columns.iter().map(|key| cell(row, key)).collect()).collect())
}

pub async fn list(args: ListArgs, session: &Session) -> Result<Report> {
    let cluster = session.cluster().await?;
    let namespace = if args.all_namespaces { String::new() } else { session.namespace(&cluster)? };
    let (view, driver) = (cluster.view(), session.driver()?);
    let managers = async { Some(Managers::read(&view, &view.discover().await.ok()?).await) };
    let (histories, managers) = futures::join!(driver.histories(&view, &namespace), managers);
    let histories = histories?;
    let newest = histories.iter().filter_map(|history| Some((&history.release, history.newest()?)));
    let (mut rows, findings) =
        rows(&cluster, newest.filter(|(_, newest)| args.all || newest.status != Status::Uninstalled).collect()).await;
    for row in &mut rows {
        let release = Release::at(row.text("/namespace"), row.text("/name"), driver);
        match managers.as_ref().map(|all| (all.of(&release), &all.helm_releases)) {
            Some((Some(manager), _)) => row["managed_by"] = ObjectId::of(manager).to_string().into(),
            Some((None, Ok(_))) => row["managed_by"] = Value::Null,
            // Flux's labels are all that there is to go by.
            _ => {}
        }
    }
    let mut columns = vec!["name", "namespace", "revision", "updated", "status", "chart", "app_version"];
    columns.extend(rows.iter().any(|row| row["managed_by"].is_string()).then_some("managed_by"));
    let mut text = table(&rows, &columns);
    let applications =
        managers.iter().flat_map(|all| all.applications.iter().flatten()).filter(|it| argo::is_local(it));
    let applications =
        applications.filter(|it| namespace.is_empty() || it["spec"]["destination"]["namespace"] == *namespace).count();
    if applications > 0 {
        text.line(format!(
            "Argo CD has {} here, and keeps no record of what it installs.",
            count(applications, "Application")
        ));
    }
    Ok(Report::new(text, json!({"releases": rows})).with_findings(&findings))
}

pub async fn history(args: HistoryArgs, session: &Session) -> Result<Report> {
    let cluster = session.cluster().await?;
    let history = session.release(&cluster, &args.release)?.existing_history(&cluster.view()).await?;
    let shown = history.revisions.iter().skip(history.revisions.len().saturating_sub(args.max));
    let (mut rows, findings) = rows(&cluster, shown.map(|revision| (&history.release, revision)).collect()).await;
    let stamps = history.release.stamps(&cluster.view()).await?;
    for row in &mut rows {
        let stamp = stamps.iter().find(|stamp| row["revision"] == stamp.revision.number);
        (row["backup"], row["user"]) = (row["run"].clone(), json!(stamp.and_then(|stamp| stamp.user.as_ref())));
    }
    let text =
        table(&rows, &["revision", "updated", "status", "chart", "app_version", "user", "backup", "description"]);
    Ok(Report::new(text, json!({"revisions": rows})).with_findings(&findings))
}

pub async fn values(args: ValuesArgs, session: &Session) -> Result<Report> {
    let cluster = session.cluster().await?;
    let release = session.release(&cluster, &args.release)?;
    let history = release.existing_history(&cluster.view()).await?;
    let revision =
        args.revision.or(history.base().or(history.newest()).map(|revision| revision.number)).unwrap_or_default();
    let record = release.record(&cluster.view(), revision).await?;
    let values = if args.all {
        helmchart::values::coalesce(&record.defaults(), &record.config(), record.dialect())
    } else {
        record.config()
    };
    let mut values = crate::ops::release::comparable(values);
    if !session.global.show_secrets {
        let whole = values.clone();
        record.hide_values(&mut values)?;
        if values != whole {
            session.progress.show(Event::Warning("secret values are hidden; --show-secrets shows them".into()));
        }
    }
    let mut report = Report::verbatim("yaml", helmchart::yaml::to_string(&values));
    (report.json["revision"], report.json["values"]) = (revision.into(), values);
    Ok(report)
}
