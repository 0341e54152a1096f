//! Reads a backup.

use crate::object::diff::diff;
use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Component, Path, PathBuf};

use aws_lc_rs::digest;
use data_encoding::HEXLOWER;
use helmchart::yaml::{self, Numbers};
use serde_json::Value;

use super::index::{FILE, FORMAT};
use super::{Entry, Index, Role};
use crate::base::files;
use crate::cluster::{Target, View};
use crate::crd::Crd;
use crate::object::{Fields, ObjectId};
use crate::{Error, Result};

/// A complete backup.
#[derive(Debug, Clone)]
pub struct Backup {
    pub folder: PathBuf,
    pub index: Index,
}

#[derive(Default)]
pub struct Vanished {
    pub gone: Vec<(Target, Value)>,
    /// Only finalizers still hold them.
    pub doomed: Vec<ObjectId>,
    /// Recreated without some of their fields.
    pub emptied: Vec<ObjectId>,
    /// All the saved objects that had no owner.
    pub unowned: Vec<ObjectId>,
}

impl Backup {
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(FILE);
        let bytes = std::fs::read(&path).map_err(|cause| match cause.kind() {
            std::io::ErrorKind::NotFound => {
                Error::new(format!("{} is not a complete backup: it has no {FILE}", folder.display()))
                    .with_hint("a run that did not finish its backup changed nothing; use another one")
            }
            _ => Error::file("read", &path, cause),
        })?;
        let index: Value = serde_json::from_slice(&bytes).map_err(|cause| damaged(&path, cause))?;
        files::check_format(&path, u32::try_from(index.int("/format")).unwrap_or(u32::MAX), FORMAT)?;
        let index: Index = serde_json::from_value(index).map_err(|cause| damaged(&path, cause))?;
        let is_inside =
            |entry: &&Entry| Path::new(&entry.path).components().all(|part| matches!(part, Component::Normal(_)));
        match index.files.iter().find(|entry| !is_inside(entry)) {
            Some(entry) => Err(damaged(&path, format!("{:?} lies outside the backup", entry.path))),
            None => Ok(Self { folder: folder.to_owned(), index }),
        }
    }

    /// Checks the saved objects against the index.
    pub fn verify(&self) -> Result<()> {
        self.index.files.iter().try_for_each(|entry| self.verify_file(entry))
    }

    fn verify_file(&self, entry: &Entry) -> Result<()> {
        let (mut digest, mut count) = (digest::Context::new(&digest::SHA256), 0);
        for document in self.documents(entry)? {
            digest.update(&document?);
            count += 1;
        }
        if HEXLOWER.encode(digest.finish().as_ref()) != entry.sha256 || count != entry.count {
            return Err(damaged(&self.folder.join(&entry.path), "its checksum or count is not the one in the index"));
        }
        Ok(())
    }

    fn documents(&self, entry: &Entry) -> Result<impl Iterator<Item = Result<Vec<u8>>> + Send + use<>> {
        const START: &[u8] = b"---\n";
        let path = self.folder.join(&entry.path);
        let file = (entry.count > 0).then(|| File::open(&path)).transpose().map_err(|cause| damaged(&path, cause))?;
        let (mut reader, mut document) = (file.map(BufReader::new), Vec::new());
        Ok(std::iter::from_fn(move || {
            loop {
                let line_start = document.len();
                match reader.as_mut()?.read_until(b'\n', &mut document) {
                    Err(cause) => {
                        reader = None;
                        return Some(Err(damaged(&path, cause)));
                    }
                    Ok(0) => return (!document.is_empty()).then(|| Ok(std::mem::take(&mut document))),
                    Ok(_) if line_start > 0 && document[line_start..] == *START => {
                        document.truncate(line_start);
                        return Some(Ok(std::mem::replace(&mut document, START.to_vec())));
                    }
                    Ok(_) => {}
                }
            }
        }))
    }

    /// The objects of one file, read one at a time once the file has been verified.
    pub fn objects(&self, entry: &Entry) -> Result<impl Iterator<Item = Result<Value>> + Send + use<>> {
        self.verify_file(entry)?;
        let path = self.folder.join(&entry.path);
        let parse = move |document: Result<Vec<u8>>| {
            yaml::parse(&document?, Numbers::Exact).map_err(|cause| damaged(&path, cause))
        };
        Ok(self.documents(entry)?.map(parse))
    }

    /// The CRDs, and the other objects that the run was to touch, as they were before it.
    pub fn state_before(&self) -> Result<HashMap<ObjectId, Value>> {
        let mut state = HashMap::new();
        for entry in self
            .index
            .entries(Role::Crd)
            .chain(self.index.entries(Role::Objects))
            .chain(self.index.entries(Role::Records))
        {
            for object in self.objects(entry)? {
                let object = object?;
                state.insert(ObjectId::of(&object), object);
            }
        }
        Ok(state)
    }

    /// What has become of the saved objects of a live CRD.
    pub async fn vanished(&self, view: &View, live: Crd<'_>) -> Result<Vanished> {
        let Some(entry) = self.resources_of(live.name()).filter(|entry| entry.count > 0) else {
            return Ok(Default::default());
        };
        self.vanished_among(view, entry, &live.list_metadata(view).await?).await
    }

    /// `present` is the metadata of all that there are now.
    pub async fn vanished_among(&self, view: &View, entry: &Entry, present: &[Value]) -> Result<Vanished> {
        let present: HashMap<_, _> = present.iter().map(|it| (ObjectId::of(it), it)).collect();
        let (mut found, mut recreated) = (Vanished::default(), Vec::new());
        for saved in self.objects(entry)? {
            let saved = saved?;
            let (id, target) = (ObjectId::of(&saved), entry.resource.target_of(&saved));
            if saved.is_terminating() {
                continue;
            }
            found.unowned.extend(saved.owners().is_empty().then(|| id.clone()));
            match present.get(&id) {
                None => found.gone.push((target, saved)),
                Some(live) if live.is_terminating() && live.uid() == saved.uid() => found.doomed.push(id),
                Some(live) if live.uid() != saved.uid() && saved.owners().is_empty() => recreated.push((target, saved)),
                Some(_) => {}
            }
        }
        let live = view.get_many(recreated.iter().map(|(target, _)| target)).await?;
        let has_lost = |(target, saved): &&(Target, Value)| {
            live.get(&target.id()).is_some_and(|live| {
                diff(&saved["spec"], &live["spec"]).iter().any(|field| field.after.as_ref().is_none_or(Value::is_null))
            })
        };
        found.emptied = recreated.iter().filter(has_lost).map(|(target, _)| target.id()).collect();
        Ok(found)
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
