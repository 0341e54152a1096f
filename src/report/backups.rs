//! Backups, and what has been lost since one.

use indicatif::HumanBytes;
use serde_json::{Value, json};

use super::findings::findings;
use super::text::{GREEN, RED};
use super::{Exit, Report, Text};
use crate::Result;
use crate::base::error::Read;
use crate::base::threads::side_by_side;
use crate::object::ObjectId;
use crate::plan::{Code, Finding, Severity};
use crate::store::{Backup, Ending, Folder, Role, RunStatus, Store};

/// How the backup's run ended.
fn state(backup: &Backup) -> &'static str {
    match backup.run_status() {
        Ok(RunStatus::Ended(end)) => match end.ending {
            Ending::Done => "done",
            Ending::Undone => "rolled-back",
            Ending::Failed | Ending::Overtaken => "failed",
        },
        Ok(RunStatus::NotRun) => "not-run",
        Ok(RunStatus::Open) | Err(_) => "unfinished",
    }
}

fn summary(backup: &Backup, state: &str) -> Value {
    let index = &backup.index;
    json!({
        "id": index.id, "created": index.created, "description": index.description, "releases": index.releases, "cluster": index.cluster,
        "run": state, "complete": true, "bytes": index.bytes(), "path": backup.folder.path().to_string_lossy(), "files": index.files,
        "lacking": index.lacking, "related": index.related, "unread": index.unread, "recipients": index.recipients,
    })
}

impl Report {
    pub fn of_backups(store: &Store, all: &[(Folder, Read<Backup>)]) -> Self {
        let describe = |(folder, backup): &(Folder, Read<Backup>)| {
            let Read::Known(backup) = backup else {
                let state = if matches!(backup, Read::Absent) {
                    "INCOMPLETE: not usable"
                } else {
                    "UNREADABLE: see `backup verify`"
                };
                let row = vec![folder.id(), String::new(), state.into(), String::new(), String::new()];
                return (row, json!({"id": folder.id(), "complete": false, "path": folder.path().to_string_lossy()}));
            };
            let (index, state) = (&backup.index, state(backup));
            let size = HumanBytes(index.bytes()).to_string();
            (
                vec![index.id.clone(), state.into(), index.contents(), size, index.description.clone()],
                summary(backup, state),
            )
        };
        let (rows, all): (Vec<_>, Vec<_>) = side_by_side(all, describe).into_iter().unzip();
        let text = match rows.is_empty() {
            true => Text::of(format!("There are no backups in {}.", store.path().display())),
            false => Text::table(&["ID", "RUN", "HOLDS", "SIZE", "MADE FOR"], rows),
        };
        Self::new(text, json!({"backups": all}))
    }

    pub fn of_backup(backup: &Backup) -> Result<Self> {
        let (index, state) = (&backup.index, state(backup));
        let (mut text, mut json) = (Text::heading(&index.id), summary(backup, state));
        text.line(format!("Made for: {} ({state})", index.description));
        text.line(format!("Made at:  {}", index.created.strftime("%Y-%m-%d %H:%M:%S UTC")));
        text.line(format!("Cluster:  {}", index.cluster.server));
        text.line(format!("Folder:   {}", backup.folder.path().display()));
        text.line(format!("Holds:    {}", index.contents()));
        index.recipients.iter().for_each(|key| text.line(format!("Key:      {}", crate::base::text::shorten(key, 62))));
        index.gaps().for_each(|(what, why)| text.line(format!("Lacks:    {what}: {why}")));
        text.gap();
        let entries = || index.all().filter(|entry| entry.count > 0);
        let rows =
            entries().map(|entry| vec![entry.resource.kind.clone(), entry.count.to_string(), entry.path.clone()]);
        text.append(Text::table(&["KIND", "COUNT", "FILE"], rows.collect()));
        text.gap();
        if !backup.can_be_opened() {
            text.line("The objects' names are encrypted; --backup-identity lists them.");
            return Ok(Self::new(text, json));
        }
        let mut names = std::collections::BTreeSet::new();
        for entry in entries().filter(|entry| entry.role != Role::OlderVersion) {
            backup
                .objects(entry)?
                .try_for_each(|object| object.map(|it| _ = names.insert(ObjectId::of(&it).to_string())))?;
        }
        names.iter().for_each(|name| text.line(name));
        json["objects"] = Value::from_iter(names);
        Ok(Self::new(text, json))
    }

    pub fn of_losses(backup: &Backup, found: &[Finding]) -> Self {
        let index = &backup.index;
        let blockers = Vec::from_iter(found.iter().filter(|it| it.severity == Severity::Blocker));
        let mut text = Text::heading(format!(
            "Since {} ({}, {})",
            index.id,
            index.description,
            index.created.strftime("%Y-%m-%d %H:%M UTC")
        ));
        match blockers.iter().any(|it| it.code != Code::NotChecked) {
            true => text.styled(RED.bold(), "Data has been lost."),
            false if !blockers.is_empty() => {
                text.styled(RED.bold(), "Not all of it can be read, so data may have been lost.")
            }
            false if found.iter().any(|it| it.severity == Severity::Warning) => {
                text.line("Nothing is lost for certain; read the warnings.")
            }
            false => text.styled(GREEN.bold(), "Nothing has been lost."),
        }
        text.append(findings(found));
        let exit = if blockers.is_empty() { Exit::Done } else { Exit::Blocked };
        Self { exit, ..Self::new(text, json!({"id": index.id, "findings": found})) }
    }
}
