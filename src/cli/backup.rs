//! `chartup backup`

use serde_json::json;

use super::backup_args::{WORTH_RESTORING, Which};
use super::global_args::{AllowArgs, WriteArgs};
use super::session::Session;
use super::stack_args::{Chosen, ConfigArgs};
use crate::base::text::count;
use crate::cluster::Cluster;
use crate::object::ObjectRef;
use crate::ops::backup::{Subject, plan_backup};
use crate::ops::restore::{RestoreRequest, lost_since};
use crate::plan::Finding;
use crate::report::{Detail, Exit, Report, Text};
use crate::store::{Backup, Folder, Store, Surplus};
use crate::{Error, Result};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Back up a release, a stack, API groups or all CRDs, each CRD with all of its objects
    #[command(
        after_help = "Examples:\n  chartup backup create web -n shop\n  chartup backup create --group cert-manager.io\n  chartup backup create --config chartup.yaml"
    )]
    #[command(override_usage = "chartup backup create [OPTIONS] [RELEASE]")]
    #[command(group = clap::ArgGroup::new("subject").required(true).multiple(true).arg("config"))]
    Create {
        /// A release: its records, objects and CRDs, and the claims and Secrets that they need
        #[arg(group = "subject")]
        release: Option<String>,
        /// The CRDs of an API group
        #[arg(long, group = "subject", value_delimiter = ',')]
        group: Vec<String>,
        /// Every CRD in the cluster
        #[arg(long, group = "subject")]
        all: bool,
        /// One more object, with what it needs
        #[arg(long, group = "subject", value_name = "KIND/NAME", value_delimiter = ',')]
        include: Vec<ObjectRef>,
        #[command(flatten)]
        stack: ConfigArgs,
        #[command(flatten)]
        allow: AllowArgs,
        #[command(flatten)]
        write: WriteArgs,
    },
    /// List the backups, oldest first
    #[command(after_help = "Example:\n  chartup backup list")]
    List,
    /// List the objects that a backup holds
    #[command(after_help = "Example:\n  chartup backup show 20261225-101500-web-x7k2")]
    Show {
        /// The backup's ID, its folder, or `latest`
        id: String,
        #[command(flatten)]
        which: Which,
    },
    /// Tell what the cluster has lost since a backup; exit with 3 if anything
    #[command(after_help = "Example:\n  chartup backup diff latest --release web -n shop")]
    Diff {
        /// The backup's ID, its folder, or `latest`
        id: String,
        #[command(flatten)]
        which: Which,
        /// Compare with another cluster than the backup's
        #[arg(long)]
        other_cluster: bool,
    },
    /// Check every file of a backup and its run against its checksum
    #[command(after_help = "Example:\n  chartup backup verify 20261225-101500-web-x7k2")]
    Verify {
        /// The backup's ID, its folder, or `latest` [default: all]
        id: Option<String>,
        #[command(flatten)]
        which: Which,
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
        Command::Create { release, group, all, include, stack, allow, write } => {
            let (cluster, releases, findings) = releases(release.as_deref(), &stack, session).await?;
            let (namespace, groups) = (session.namespace(&cluster)?, group);
            let subject = Subject { groups, all_crds: all, included: include, namespace, ..releases };
            let mut plan = session.interruptible(plan_backup(&cluster.view(), &subject)).await?;
            plan.findings.extend(findings);
            plan.waive(&allow.waivers());
            if write.is_dry_run() || plan.is_blocked() {
                Ok(Report::of_plan(&plan, Detail::Short))
            } else {
                session.run(&cluster, &plan).await
            }
        }
        Command::List => Ok(Report::of_backups(&store, &store.read_all()?)),
        Command::Show { id, which } => Report::of_backup(&which.find(&id, &WORTH_RESTORING, false, session).await?),
        Command::Diff { id, which, other_cluster } => {
            let (backup, cluster) =
                (which.find(&id, &WORTH_RESTORING, other_cluster, session).await?, session.cluster().await?);
            let request = RestoreRequest { other_cluster, driver: session.driver()?, ..RestoreRequest::default() };
            Ok(Report::of_losses(
                &backup,
                &session.interruptible(lost_since(&cluster.view(), &backup, &request)).await?,
            ))
        }
        Command::Verify { id: Some(id), which } => {
            let backup = which.find(&id, &WORTH_RESTORING, false, session).await?;
            Ok(Report::new(
                Text::of(verify(&backup)?),
                json!({"id": backup.index.id, "opened": backup.can_be_opened()}),
            ))
        }
        Command::Verify { id: None, .. } => verify_all(&store),
        Command::Prune { keep, write } => prune(&store, keep, &write, session).await,
    }
}

/// The release that is named, or those of a stack that are installed.
async fn releases(
    name: Option<&str>,
    stack: &ConfigArgs,
    session: &Session,
) -> Result<(Cluster, Subject, Vec<Finding>)> {
    let (mut subject, mut findings) = (Subject::default(), Vec::new());
    let Some(files) = stack.named()? else {
        let cluster = session.cluster().await?;
        subject.releases.extend(name.map(|name| session.release(&cluster, name)).transpose()?);
        return Ok((cluster, subject, findings));
    };
    let Chosen { cluster, members, .. } = stack.choose(&files, name, session).await?;
    for request in members.into_iter().map(|member| member.request) {
        // Without `install`, a release that is missing is a mistake in the file, or the wrong cluster.
        if request.install && request.release.history(&cluster.view()).await?.newest().is_none() {
            findings.push(Finding::not_checked(format!("release {}", request.release), "it is not installed yet"));
        } else {
            subject.releases.push(request.release);
        }
        subject.further_groups.extend(request.options.crd_groups);
    }
    if subject.releases.is_empty() {
        return Err(
            Error::new("no release of the stack is installed").with_hint("`chartup list -A` shows those that are")
        );
    }
    Ok((cluster, subject, findings))
}

fn verify(backup: &Backup) -> Result<String> {
    backup.verify_run()?;
    let how = if backup.can_be_opened() { "" } else { " by its checksums (--backup-identity also tries the key)" };
    Ok(format!("{} is sound{how}: {}", backup.index.id, backup.index.contents()))
}

fn verify_all(store: &Store) -> Result<Report> {
    let (mut text, mut verdicts) = (Text::default(), Vec::new());
    for (folder, _) in store.read_all()? {
        let result = Backup::open(&folder).and_then(|backup| verify(&backup));
        verdicts.push(json!({"id": folder.id(), "sound": result.is_ok()}));
        text.line(result.unwrap_or_else(|error| error.to_string()));
    }
    if verdicts.is_empty() {
        return Err(Error::new(format!("there are no backups in {}", store.path().display()))
            .with_hint("--backup-dir names another folder"));
    }
    let exit = if verdicts.iter().all(|verdict| verdict["sound"] == true) { Exit::Done } else { Exit::Error };
    Ok(Report { exit, ..Report::new(text, json!({"backups": verdicts})) })
}

async fn prune(store: &Store, keep: usize, write: &WriteArgs, session: &Session) -> Result<Report> {
    let Surplus { folders, spared } = store.surplus(keep)?;
    let ids: Vec<_> = folders.iter().map(Folder::id).collect();
    let reasons: Vec<_> = spared.iter().map(|(id, why)| json!({"id": id, "reason": why})).collect();
    let json = json!({"pruned": ids, "spared": reasons, "dry_run": write.is_dry_run()});
    let mut text = Text::heading(format!("{} to delete", count(ids.len(), "backup")));
    ids.iter().for_each(|id| text.line(format!("  {id}")));
    spared.iter().for_each(|(id, why)| text.line(format!("{id} stays: {why}.")));
    if write.is_dry_run() || ids.is_empty() {
        return Ok(Report::new(text, json));
    }
    session.confirm(&text, write).await?;
    folders.iter().try_for_each(Folder::delete)?;
    Ok(Report::new(Text::of(format!("Deleted {}.", count(ids.len(), "backup"))), json))
}
