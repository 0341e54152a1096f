//! How a command names a backup.

use std::collections::BTreeSet;

use super::session::Session;
use crate::base::text::some_of;
use crate::plan::Operation;
use crate::runner::Event;
use crate::store::Backup;
use crate::{Error, Result};

const LATEST: &str = "latest";
/// The runs whose backups show a release or a kind whole. A restore's holds only what it overwrote.
pub const WORTH_RESTORING: [Operation; 6] = [
    Operation::Backup,
    Operation::Upgrade,
    Operation::Rollback,
    Operation::Adopt,
    Operation::Migrate,
    Operation::MigrateStorage,
];

#[derive(clap::Args)]
pub struct Which {
    /// With `latest`: of this release, in the namespace of -n
    #[arg(long, value_name = "NAME", requires = "id")]
    pub release: Option<String>,
}

impl Which {
    /// `latest` is the newest sound backup that one of `operations` made of this cluster, or with `of_another` of the other one.
    pub async fn find(
        &self,
        id: &str,
        operations: &[Operation],
        of_another: bool,
        session: &Session,
    ) -> Result<Backup> {
        let store = session.store()?;
        if id != LATEST && self.release.is_none() {
            return store.find(id);
        }
        let cluster = session.cluster().await?;
        let release =
            self.release.as_ref().map(|name| session.release(&cluster, name)).transpose()?.map(|it| it.to_string());
        let is_its = |backup: &Backup| release.as_ref().is_none_or(|release| backup.index.releases.contains(release));
        let of_release = release.as_ref().map(|release| format!(" of release {release}")).unwrap_or_default();
        if id != LATEST {
            let error = Error::new(format!("{id} is no backup{of_release}"))
                .with_hint("leave --release out, or name its namespace with -n");
            return Some(store.find(id)?).filter(is_its).ok_or(error);
        }
        let identity = cluster.view().identity().await?;
        let within = format!("{}/", session.namespace_filter(&cluster, release.is_some())?);
        let is_there = |releases: &[String]| {
            within == "/" || releases.is_empty() || releases.iter().any(|it| it.starts_with(&within))
        };
        let is_fit = |backup: &Backup| {
            is_its(backup)
                && is_there(&backup.index.releases)
                && backup.purpose().is_ok_and(|it| it.is_none_or(|it| operations.contains(&it.operation)))
        };
        let is_wanted = |backup: &Backup| backup.index.cluster.is_same(&identity) != of_another && is_fit(backup);
        let others = || -> Result<BTreeSet<_>> {
            let others = store.all_readable()?.filter(|it| !it.index.cluster.is_same(&identity) && is_fit(it));
            Ok(others.map(|it| it.index.cluster).map(|it| it.uid.unwrap_or(it.server)).collect())
        };
        if of_another && others()?.len() > 1 {
            let message = format!("`latest` could mean a backup of any of these clusters: {}", some_of(others()?, 3));
            return Err(Error::new(message).with_hint("`chartup backup list` shows the IDs"));
        }
        let (found, passed) = store.latest(is_wanted)?;
        passed.iter().for_each(|why| {
            session.progress.show(Event::Warning(format!("`latest` passes over a newer backup: {why}")))
        });
        let Some(backup) = found else {
            let whose = if of_another { "another" } else { "this" };
            let hint = match !of_another && !others()?.is_empty() {
                true => "there are some of another cluster, which `restore` takes with --other-cluster",
                false => "`chartup backup list` shows what there is; --backup-dir names another folder",
            };
            return Err(Error::new(format!(
                "{} has no sound backup{of_release} from {whose} cluster",
                store.path().display()
            ))
            .with_hint(hint));
        };
        let is_alone =
            |it: &Backup| it.index.releases.is_empty() || it.index.releases == backup.index.releases || !is_wanted(it);
        if release.is_none() && !store.readable(&backup.index.cluster)?.iter().all(is_alone) {
            let message = format!("`latest` is \"{}\"; --release chooses another release's", backup.index.description);
            session.progress.show(Event::Warning(message));
        }
        Ok(backup)
    }
}
