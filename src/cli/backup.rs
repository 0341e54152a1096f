//! `chartup backup`

use indicatif::HumanBytes;
use serde_json::{Value, json};

use super::session::{AllowArgs, Session, WriteArgs};
use crate::base::error::Read;
use crate::base::text::count;
use crate::ops::restore::{Subject, plan_backup};
use crate::report::{Detail, Exit, Report, Text};
use crate::store::{Backup, Ending, PastRun, Store};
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
        #[arg(long, group = "subject", value_delimiter = ',')]
        group: Vec<String>,
        /// Every CRD in the cluster
        #[arg(long, group = "subject")]
        all: bool,
        #[command(flatten)]
        allow: AllowArgs,
        #[command(flatten)]
        write: WriteArgs,
    },
    /// List the backups, oldest first
    #[command(after_help = "Example:\n  chartup backup list")]
    List,
    /// Show what a backup holds
    #[command(after_help = "Example:\n  chartup backup show 20261225-101500-web-x7k2")]
    Show {
        /// The backup's ID, or its folder
        id: String,
    },
    /// Check every file of a backup and its run against its checksum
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
    let store = session.store()?;
    match command {
        Command::Create { release, group, all, allow, write } => {
            let cluster = session.cluster().await?;
            let release = release.map(|name| session.release(&cluster, &name)).transpose()?;
            let mut plan = session
                .interruptible(plan_backup(&cluster.view(), &Subject { release, groups: group, all_crds: all }))
                .await?;
            plan.waive(&allow.waivers());
            if write.is_dry_run() {
                Ok(Report::of_plan(&plan, Detail::Short))
            } else {
                session.run(&cluster, &plan).await
            }
        }
        Command::List => list(&store),
        Command::Show { id } => Ok(show(&store.find(&id)?)),
        Command::Verify { id } => verify(&store, id),
        Command::Prune { keep, write } => prune(&store, keep, &write, session).await,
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
        "lacking": index.lacking,
    })
}

fn list(store: &Store) -> Result<Report> {
    let (mut rows, mut all) = (Vec::new(), Vec::new());
    for (folder, backup) in &store.read_all()? {
        let Read::Known(backup) = backup else {
            let state = if matches!(backup, Read::Absent) {
                "INCOMPLETE: not usable"
            } else {
                "UNREADABLE: see `backup verify`"
            };
            rows.push(vec![Store::id_of(folder), String::new(), state.into(), String::new(), String::new()]);
            all.push(json!({"id": Store::id_of(folder), "complete": false, "path": folder.to_string_lossy()}));
            continue;
        };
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
        Text::of(format!("There are no backups in {}.", store.0.display()))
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
    index.lacking.iter().for_each(|lack| text.line(format!("Lacks:    the objects of {}: {}", lack.crd, lack.reason)));
    text.line("");
    let row =
        |entry: &crate::store::Entry| vec![entry.resource.kind.clone(), entry.count.to_string(), entry.path.clone()];
    text.append(Text::table(
        &["KIND", "COUNT", "FILE"],
        index.files.iter().filter(|entry| entry.count > 0).map(row).collect(),
    ));
    Report::new(text, summary(backup))
}

fn verify(store: &Store, id: Option<String>) -> Result<Report> {
    let sound = |backup: Backup| {
        backup
            .verify_run()
            .map(|()| (format!("{} is sound: {}", backup.index.id, backup.index.contents()), backup.index.id))
    };
    if let Some(id) = id {
        let (line, id) = sound(store.find(&id)?)?;
        return Ok(Report::new(Text::of(line), json!({"id": id})));
    }
    let (mut text, mut verdicts) = (Text::default(), Vec::new());
    for (folder, _) in store.read_all()? {
        let result = Backup::open(&folder).and_then(sound);
        verdicts.push(json!({"id": Store::id_of(&folder), "sound": result.is_ok()}));
        text.line(result.map_or_else(|error| error.to_string(), |(line, _)| line));
    }
    if verdicts.is_empty() {
        return Err(Error::new(format!("there are no backups in {}", store.0.display()))
            .with_hint("--backup-dir names another folder"));
    }
    let exit = if verdicts.iter().all(|verdict| verdict["sound"] == true) { Exit::Done } else { Exit::Error };
    Ok(Report { exit, ..Report::new(text, json!({"backups": verdicts})) })
}

async fn prune(store: &Store, keep: usize, write: &WriteArgs, session: &Session) -> Result<Report> {
    let surplus = store.surplus(keep)?;
    let json = json!({"pruned": surplus.iter().map(|folder| Store::id_of(folder)).collect::<Vec<_>>(), "dry_run": write.is_dry_run()});
    let mut text = Text::heading(format!("{} to delete", count(surplus.len(), "backup")));
    surplus.iter().for_each(|folder| text.line(format!("  {}", Store::id_of(folder))));
    if write.is_dry_run() || surplus.is_empty() {
        return Ok(Report::new(text, json));
    }
    session.confirm(&text, write).await?;
    surplus.iter().try_for_each(|folder| Store::delete(folder))?;
    Ok(Report::new(Text::of(format!("Deleted {}.", count(surplus.len(), "backup"))), json))
}
