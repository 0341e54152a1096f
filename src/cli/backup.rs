//! `chartup backup`

use indicatif::HumanBytes;
use serde_json::{Value, json};

use super::output::{Detail, Exit, Report, Text};
use super::session::{Session, WriteArgs};
use crate::backup::{Backup, Shelf};
use crate::restore::{Subject, plan_backup, surplus};
use crate::run::{Ending, PastRun};
use crate::text::count;
use crate::{Error, Result};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Back up a release, API groups or all CRDs, each CRD with all of its objects
    #[command(
        after_help = "Examples:\n  chartup backup create web -n shop\n  chartup backup create --group cert-manager.io"
    )]
    #[command(group = clap::ArgGroup::new("subject").required(true).multiple(true))]
    Create {
        /// A release: its records, objects and CRDs
        #[arg(group = "subject")]
        release: Option<String>,
        /// The CRDs of an API group
        #[arg(long, group = "subject", value_delimiter = ',', alias = "crd-group")]
        group: Vec<String>,
        /// Every CRD in the cluster
        #[arg(long, group = "subject")]
        all: bool,
        #[command(flatten)]
        write: WriteArgs,
    },
    /// List the backups, oldest first
    #[command(alias = "ls", after_help = "Example:\n  chartup backup list")]
    List,
    /// Show what a backup holds
    #[command(after_help = "Example:\n  chartup backup show 20261225-101500-web-x7k2")]
    Show {
        /// The backup's ID, or its folder
        id: String,
    },
    /// Check backups against their checksums
    #[command(after_help = "Example:\n  chartup backup verify 20261225-101500-web-x7k2")]
    Verify {
        /// The backup's ID, or its folder [default: all]
        id: Option<String>,
    },
    /// Delete old backups; those of unfinished runs stay
    #[command(after_help = "Example:\n  chartup backup prune --keep 5")]
    Prune {
        /// How many sound backups to keep of each release, or other subject
        #[arg(long, value_name = "N")]
        keep: usize,
        #[command(flatten)]
        write: WriteArgs,
    },
}

pub async fn run(command: Command, session: &Session) -> Result<Report> {
    let shelf = Shelf(session.backup_dir()?);
    match command {
        Command::Create { release, group, all, write } => {
            let cluster = session.cluster().await?;
            let release = release.map(|name| session.release(&cluster, &name)).transpose()?;
            let plan = session
                .interruptible(plan_backup(&cluster, &Subject { release, groups: group, all_crds: all }))
                .await?;
            if write.is_dry_run() {
                Ok(Report::of_plan(&plan, Detail::Short))
            } else {
                session.run(&cluster, &plan).await
            }
        }
        Command::List => list(&shelf),
        Command::Show { id } => Ok(show(&shelf.find(&id)?)),
        Command::Verify { id } => verify(&shelf, id),
        Command::Prune { keep, write } => prune(&shelf, keep, &write, session).await,
    }
}

/// How the backup's run ended.
fn state(backup: &Backup) -> &'static str {
    match PastRun::open(backup.clone()).map(|past| past.map(|past| past.progress.ending)) {
        Ok(Some(Some(Ending::Done))) => "done",
        Ok(Some(Some(Ending::Undone))) => "rolled-back",
        Ok(Some(Some(Ending::Failed | Ending::Overtaken))) => "failed",
        Ok(None) => "not-run",
        Ok(Some(None)) | Err(_) => "unfinished",
    }
}

fn summary(backup: &Backup) -> Value {
    let index = &backup.index;
    json!({
        "id": index.id, "created": index.created, "description": index.description, "releases": index.releases, "cluster": index.cluster,
        "run": state(backup), "complete": true, "bytes": index.bytes(), "path": backup.folder.to_string_lossy(), "files": index.files,
    })
}

fn name_of(folder: &std::path::Path) -> String {
    folder.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn list(shelf: &Shelf) -> Result<Report> {
    let (mut rows, mut all, backups) = (Vec::new(), Vec::new(), shelf.backups()?);
    for folder in shelf.folders()?.iter().filter(|folder| !backups.iter().any(|backup| backup.folder == **folder)) {
        rows.push(vec![name_of(folder), String::new(), "INCOMPLETE: not usable".into(), String::new(), String::new()]);
        all.push(json!({"id": name_of(folder), "complete": false, "path": folder.to_string_lossy()}));
    }
    for backup in &backups {
        let index = &backup.index;
        rows.push(vec![
            index.id.clone(),
            state(backup).into(),
            index.contents(),
            HumanBytes(index.bytes()).to_string(),
            index.description.clone(),
        ]);
        all.push(summary(backup));
    }
    let text = if rows.is_empty() {
        Text::of(format!("There are no backups in {}.", shelf.0.display()))
    } else {
        Text::table(&["ID", "RUN", "HOLDS", "SIZE", "MADE FOR"], rows)
    };
    Ok(Report::new(text, json!({"backups": all})))
}

fn show(backup: &Backup) -> Report {
    let index = &backup.index;
    let mut text = Text::heading(&index.id);
    text.line(format!("Made for: {} ({})", index.description, state(backup)));
    text.line(format!("Made at:  {}", index.created.strftime("%Y-%m-%d %H:%M:%S UTC")));
    text.line(format!("Cluster:  {}", index.cluster.server));
    text.line(format!("Folder:   {}", backup.folder.display()));
    text.line(format!("Holds:    {}", index.contents()));
    text.line("");
    let row =
        |entry: &crate::backup::Entry| vec![entry.resource.kind.clone(), entry.count.to_string(), entry.path.clone()];
    text.append(Text::table(
        &["KIND", "COUNT", "FILE"],
        index.files.iter().filter(|entry| entry.count > 0).map(row).collect(),
    ));
    Report::new(text, summary(backup))
}

fn verify(shelf: &Shelf, id: Option<String>) -> Result<Report> {
    let sound = |backup: Backup| {
        backup
            .verify()
            .map(|()| (format!("{} is sound: {}", backup.index.id, backup.index.contents()), backup.index.id))
    };
    if let Some(id) = id {
        let (line, id) = sound(shelf.find(&id)?)?;
        return Ok(Report::new(Text::of(line), json!({"id": id})));
    }
    let (mut text, mut verdicts) = (Text::default(), Vec::new());
    for folder in shelf.folders()? {
        let result = Backup::open(&folder).and_then(sound);
        verdicts.push(json!({"id": name_of(&folder), "sound": result.is_ok()}));
        text.line(result.map_or_else(|error| error.to_string(), |(line, _)| line));
    }
    if verdicts.is_empty() {
        return Err(Error::new(format!("there are no backups in {}", shelf.0.display()))
            .with_hint("--backup-dir names another folder"));
    }
    let exit = if verdicts.iter().all(|verdict| verdict["sound"] == true) { Exit::Done } else { Exit::Error };
    Ok(Report { exit, ..Report::new(text, json!({"backups": verdicts})) })
}

async fn prune(shelf: &Shelf, keep: usize, write: &WriteArgs, session: &Session) -> Result<Report> {
    let surplus = surplus(shelf, keep)?;
    let json = json!({"pruned": surplus.iter().map(|folder| name_of(folder)).collect::<Vec<_>>(), "dry_run": write.is_dry_run()});
    let mut text = Text::heading(format!("{} to delete", count(surplus.len(), "backup")));
    surplus.iter().for_each(|folder| text.line(format!("  {}", name_of(folder))));
    if write.is_dry_run() || surplus.is_empty() {
        return Ok(Report::new(text, json));
    }
    session.confirm(&text, write).await?;
    surplus.iter().try_for_each(|folder| Shelf::delete(folder))?;
    Ok(Report::new(Text::of(format!("Deleted {}.", count(surplus.len(), "backup"))), json))
}
