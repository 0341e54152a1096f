//! The folder that holds a folder for each run.

use std::path::{Path, PathBuf};

use super::{Backup, index};
use crate::base::error::Read;
use crate::base::files;
use crate::cluster::Identity;
use crate::{Error, Result};

#[derive(Debug, Clone)]
pub struct Store(pub PathBuf);

impl Store {
    pub fn delete(folder: &Path) -> Result<()> {
        // The index goes first, so that half a backup is never taken for a whole one.
        let _ = std::fs::remove_file(folder.join(index::FILE));
        std::fs::remove_dir_all(folder).map_err(|cause| Error::file("delete", folder, cause))
    }

    pub fn id_of(folder: &Path) -> String {
        folder.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// Makes the folder of a new run. IDs sort by time.
    pub fn create(&self, label: &str) -> Result<(String, PathBuf)> {
        let time = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S");
        let id = format!("{time}-{label}-{}", crate::base::text::random_suffix(4));
        let folder = std::path::absolute(self.0.join(&id)).map_err(|cause| Error::file("use", &self.0, cause))?;
        files::create_folder(&folder)?;
        Ok((id, folder))
    }

    /// The folders of all runs, complete or not. Anything else that lies there is not ours.
    fn folders(&self) -> Result<Vec<PathBuf>> {
        let entries = match std::fs::read_dir(&self.0) {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.map_err(|cause| Error::file("read", &self.0, cause))?,
        };
        let is_id = |name: &str| {
            name.get(..16).is_some_and(|time| jiff::civil::DateTime::strptime("%Y%m%d-%H%M%S-", time).is_ok())
        };
        let paths = entries.map(|entry| std::path::absolute(entry?.path())).collect::<std::io::Result<Vec<_>>>();
        let mut folders = paths.map_err(|cause| Error::file("read", &self.0, cause))?;
        folders.retain(|path| is_id(&Self::id_of(path)) && path.is_dir());
        folders.sort();
        Ok(folders)
    }

    /// Every folder with its backup, oldest first. That is absent if it was never completed.
    pub fn read_all(&self) -> Result<Vec<(PathBuf, Read<Backup>)>> {
        let read = |folder: &Path| match folder.join(index::FILE).try_exists() {
            Ok(false) => Read::Absent,
            _ => Backup::open(folder).map(Some).into(),
        };
        let mut all: Vec<_> = self.folders()?.into_iter().map(|folder| (folder.clone(), read(&folder))).collect();
        all.sort_by_key(|(_, backup)| if let Read::Known(backup) = backup { Some(backup.index.created) } else { None });
        Ok(all)
    }

    /// The backups of one cluster that can be read, oldest first. [`Self::open_runs`] tells of those that cannot.
    pub fn readable(&self, cluster: &Identity) -> Result<Vec<Backup>> {
        let known =
            self.read_all()?.into_iter().filter_map(|(_, it)| if let Read::Known(it) = it { Some(it) } else { None });
        Ok(known.filter(|backup| backup.index.cluster.is_same(cluster)).collect())
    }

    /// How a step names a backup: by its ID, so that the store can be moved, unless it lies elsewhere.
    pub fn name_of(&self, backup: &Backup) -> String {
        let id = Self::id_of(&backup.folder);
        if self.0.join(&id).is_dir() { id } else { backup.folder.to_string_lossy().into_owned() }
    }

    /// The backup that a step names.
    pub fn named(&self, name: &str) -> Result<Backup> {
        let id = Self::id_of(name.as_ref());
        self.find(if self.0.join(&id).is_dir() { &id } else { name })
    }

    /// The backup with this ID, or at this path.
    pub fn find(&self, id_or_path: &str) -> Result<Backup> {
        let places = [self.0.join(id_or_path), id_or_path.into()];
        match places.iter().find(|place| !id_or_path.is_empty() && place.is_dir()) {
            Some(folder) => {
                Backup::open(&std::path::absolute(folder).map_err(|cause| Error::file("use", folder, cause))?)
            }
            None => Err(Error::new(format!("there is no backup {id_or_path:?} in {}", self.0.display()))
                .with_hint("`chartup backup list` shows the IDs; --backup-dir names another folder")),
        }
    }
}
