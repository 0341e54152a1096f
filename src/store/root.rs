//! The folder, or the prefix of a bucket, that holds a folder for each run.

use std::path::{Path, PathBuf};

use super::place::Place;
use super::{Backup, Folder, Keys};
use crate::base::error::Read;
use crate::base::files;
use crate::base::threads::side_by_side;
use crate::cluster::Identity;
use crate::{Error, Result};

#[derive(Debug, Clone)]
pub struct Store {
    root: Place,
    keys: Keys,
}

impl Store {
    /// `path` may be a bucket's URL.
    pub fn at(path: &Path, keys: Keys) -> Result<Self> {
        Ok(Self { root: Place::parse(path)?, keys })
    }

    pub fn path(&self) -> PathBuf {
        self.root.path()
    }

    pub fn keys(&self) -> &Keys {
        &self.keys
    }

    pub fn folder(&self, id: &str) -> Folder {
        Folder { place: self.root.join(id), keys: self.keys.clone() }
    }

    /// Makes the folder of a new run. IDs sort by time.
    pub fn create(&self, label: &str) -> Result<Folder> {
        let time = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S");
        let folder = self.folder(&format!("{time}-{label}-{}", crate::base::text::random_suffix(4)));
        if let Place::Disk(path) = &folder.place {
            files::create_folder(path)?;
        }
        self.root.sync().map(|()| folder)
    }

    /// Every run's folder with its backup, oldest first. That is absent if it was never completed.
    pub fn read_all(&self) -> Result<Vec<(Folder, Read<Backup>)>> {
        let is_id = |name: &String| {
            name.get(..16).is_some_and(|time| jiff::civil::DateTime::strptime("%Y%m%d-%H%M%S-", time).is_ok())
        };
        let mut ids: Vec<_> = self.root.folders()?.into_iter().filter(is_id).collect();
        ids.sort();
        let read = |id: &String| match Backup::try_open(&self.folder(id)) {
            Err(error) if error.is_out_of_reach() => Err(error),
            backup => Ok((self.folder(id), backup.into())),
        };
        let mut all = side_by_side(&ids, read).into_iter().collect::<Result<Vec<(_, Read<Backup>)>>>()?;
        // A server that has real folders goes on listing one that was emptied.
        let is_emptied = |folder: &Folder| folder.is_in_a_bucket() && folder.list().is_ok_and(|files| files.is_empty());
        all.retain(|(folder, backup)| !matches!(backup, Read::Absent) || !is_emptied(folder));
        all.sort_by_key(|(_, backup)| if let Read::Known(backup) = backup { Some(backup.index.created) } else { None });
        Ok(all)
    }

    /// The backups that can be read, oldest first. [`Self::open_runs`] tells of those that cannot.
    pub fn all_readable(&self) -> Result<impl Iterator<Item = Backup>> {
        Ok(self.read_all()?.into_iter().filter_map(|(_, it)| if let Read::Known(it) = it { Some(it) } else { None }))
    }

    /// Those of one cluster.
    pub fn readable(&self, cluster: &Identity) -> Result<Vec<Backup>> {
        Ok(self.all_readable()?.filter(|backup| backup.index.cluster.is_same(cluster)).collect())
    }

    /// The cluster's backups since `backup` whose IDs have this label. It fails if one cannot be read.
    pub fn later(&self, backup: &Backup, label: &str) -> Result<Vec<Backup>> {
        let (own, mut later) = (&backup.index, Vec::new());
        for (folder, read) in self.read_all()?.into_iter().filter(|(folder, _)| folder.id().contains(label)) {
            match read {
                Read::Known(it) if it.index.cluster.is_same(&own.cluster) && it.index.created > own.created => {
                    later.push(it)
                }
                Read::Unknown(why) if folder.id() > own.id => return Err(why),
                _ => {}
            }
        }
        Ok(later)
    }

    /// The newest of the wanted backups that is sound, and why each that is newer is not.
    pub fn latest(&self, is_wanted: impl Fn(&Backup) -> bool) -> Result<(Option<Backup>, Vec<Error>)> {
        let (mut all, mut passed) = (self.read_all()?, Vec::new());
        // An index that cannot be read tells no time, but its ID does.
        all.sort_by_cached_key(|(folder, _)| folder.id()[..15].to_owned());
        for (_, backup) in all.into_iter().rev() {
            match backup {
                Read::Known(backup) if is_wanted(&backup) => match backup.verify() {
                    Ok(()) => return Ok((Some(backup), passed)),
                    Err(error) if error.is_out_of_reach() => return Err(error),
                    Err(error) => passed.push(error),
                },
                Read::Unknown(error) => passed.push(error),
                _ => {}
            }
        }
        Ok((None, passed))
    }

    /// How a step names a backup: by its ID, so that the store can be moved, unless it lies elsewhere.
    pub fn name_of(&self, backup: &Backup) -> String {
        let (id, path) = (backup.folder.id(), backup.folder.path());
        if self.folder(&id).path() == path { id } else { path.to_string_lossy().into_owned() }
    }

    /// The backup that a step names.
    pub fn named(&self, name: &str) -> Result<Backup> {
        let id = name.trim_end_matches('/').rsplit('/').next().unwrap_or(name);
        Backup::try_open(&self.folder(id))?.map_or_else(|| self.find(name), Ok)
    }

    /// The backup with this ID, or at this path or URL.
    pub fn find(&self, id_or_path: &str) -> Result<Backup> {
        let id = Some(id_or_path.trim_end_matches('/'))
            .filter(|id| !id.is_empty() && !id.contains('/') && !id.starts_with('.'));
        let elsewhere = (!id_or_path.is_empty()).then(|| Place::parse(id_or_path.as_ref()));
        for place in id.map(|id| Ok(self.root.join(id))).into_iter().chain(elsewhere) {
            let folder = Folder { place: place?, keys: self.keys.clone() };
            if folder.place.exists()? {
                return Backup::open(&folder);
            }
        }
        Err(Error::new(format!("there is no backup {id_or_path:?} in {}", self.path().display()))
            .with_hint("`chartup backup list` shows the IDs; --backup-dir names another folder"))
    }
}
