//! Reads a backup.

use std::collections::HashMap;
use std::io::Seek;
use std::path::{Component, Path};

use serde_json::Value;

use super::folder::INDEX;
use super::index::NEWEST_FORMAT;
use super::place::Source;
use super::{Entry, Folder, Index, Role, yaml_file};
use crate::base::files;
use crate::base::threads::side_by_side;
use crate::object::{Fields, ObjectId};
use crate::{Error, Result};

/// A complete backup.
#[derive(Debug, Clone)]
pub struct Backup {
    pub folder: Folder,
    pub index: Index,
}

impl Backup {
    pub fn open(folder: &Folder) -> Result<Self> {
        Self::try_open(folder)?.ok_or_else(|| {
            Error::new(format!("{} is not a complete backup: it has no {INDEX}", folder.path().display()))
                .with_hint("a run that did not finish its backup changed nothing; use another one")
        })
    }

    /// `None` if it has no index.
    pub(super) fn try_open(folder: &Folder) -> Result<Option<Self>> {
        let (path, mut folder) = (folder.path().join(INDEX), folder.clone());
        let Some(bytes) = folder.place.join(INDEX).read()? else { return Ok(None) };
        let index: Value = serde_json::from_slice(&bytes).map_err(|cause| damaged(&path, cause))?;
        files::check_format(&path, u32::try_from(index.int("/format")).unwrap_or(u32::MAX), NEWEST_FORMAT)?;
        let index: Index = serde_json::from_value(index).map_err(|cause| damaged(&path, cause))?;
        let is_inside =
            |entry: &&Entry| Path::new(&entry.path).components().all(|part| matches!(part, Component::Normal(_)));
        if let Some(entry) = index.all().find(|entry| !is_inside(entry)) {
            return Err(damaged(&path, format!("{:?} lies outside the backup", entry.path)));
        }
        folder.keys.recipients = index.recipients.clone();
        Ok(Some(Self { folder, index }))
    }

    /// Checks the saved objects against the index. It needs no key.
    pub fn verify(&self) -> Result<()> {
        let entries: Vec<_> = self.index.all().filter(|entry| entry.count > 0).collect();
        side_by_side(&entries, |entry| self.verified(entry).map(drop)).into_iter().collect()
    }

    fn verified(&self, entry: &Entry) -> Result<Box<dyn Source>> {
        let (mut source, path) = (self.folder.source(&entry.path)?, self.folder.path().join(&entry.path));
        let sum = files::sha256_of(&mut source).and_then(|sum| source.rewind().map(|()| sum));
        match sum.map_err(|cause| damaged(&path, cause))? == entry.sha256 {
            true => Ok(source),
            false => Err(damaged(&path, "its checksum is not the one in the index")),
        }
    }

    /// The objects of one file, read one at a time once the file has been verified.
    pub fn objects(&self, entry: &Entry) -> Result<impl Iterator<Item = Result<Value>> + Send + use<>> {
        let content = match entry.count {
            0 => Box::new(std::io::empty()),
            _ => self.folder.decrypted(&entry.path, self.verified(entry)?)?,
        };
        Ok(yaml_file::objects(content, self.folder.path().join(&entry.path)))
    }

    /// As [`Self::verify`], and also that each file opens, and holds as many objects as the index says.
    pub(super) fn verify_contents(&self) -> Result<()> {
        for entry in self.index.all().filter(|entry| entry.bytes > 0 || entry.count > 0) {
            let (path, content) =
                (self.folder.path().join(&entry.path), self.folder.decrypted(&entry.path, self.verified(entry)?)?);
            let count = yaml_file::documents(content).try_fold(0, |count, document| document.map(|_| count + 1));
            if count.map_err(|cause| damaged(&path, cause))? != entry.count {
                return Err(damaged(&path, "its count is not the one in the index"));
            }
        }
        Ok(())
    }

    /// The CRDs, and the other objects that the run was to touch, as they were before it.
    pub fn state_before(&self) -> Result<HashMap<ObjectId, Value>> {
        let mut state = HashMap::new();
        self.visit_state_before(|id, object| _ = state.insert(id, object))?;
        Ok(state)
    }

    pub fn visit_state_before(&self, mut visit: impl FnMut(ObjectId, Value)) -> Result<()> {
        for entry in [Role::Crd, Role::Objects, Role::Records].into_iter().flat_map(|role| self.index.entries(role)) {
            for object in self.objects(entry)? {
                let object = object?;
                visit(ObjectId::of(&object), object);
            }
        }
        Ok(())
    }

    /// The file of a CRD's objects.
    pub fn resources_of(&self, crd: &str) -> Option<&Entry> {
        self.index.entries(Role::CustomResources).find(|entry| entry.resource.qualified() == crd)
    }
}

pub(super) fn damaged(path: &Path, why: impl std::fmt::Display) -> Error {
    Error::new(format!("the backup is damaged: {}: {why}", path.display()))
        .with_hint("use another copy of it, or another backup; `chartup backup list` shows them")
}
