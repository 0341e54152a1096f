//! Writes a backup.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use aws_lc_rs::digest;
use data_encoding::HEXLOWER;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::index::{FILE, FORMAT, Lack};
use super::{Entry, Index, Role};
use crate::base::error::blocking;
use crate::base::files;
use crate::cluster::{Identity, Resource, View};
use crate::crd::Crd;
use crate::object::{Fields, take};
use crate::{Error, Result};

/// How many CRDs are read at once. Each holds up to two pages in memory.
const CRDS_AT_ONCE: usize = 12;

/// What to back up.
pub struct Capture<'a> {
    pub id: &'a str,
    pub description: &'a str,
    pub cluster: &'a Identity,
    pub releases: Vec<String>,
    /// Live CRDs, which are saved with all their objects.
    pub crds: Vec<Value>,
    /// Live objects.
    pub objects: Vec<(Role, Resource, Value)>,
}

impl Capture<'_> {
    /// When this returns the index, all of the backup is on disk.
    pub async fn write(self, view: &View, folder: &Path) -> Result<Index> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (role, resource, object) in self.objects {
            groups.entry((role, resource)).or_default().push(object);
        }
        let place = folder.to_owned();
        let objects = blocking(move || {
            let write = |((role, resource), mut objects): ((Role, Resource), Vec<Value>)| {
                objects.sort_by(|a, b| (a.namespace(), a.name()).cmp(&(b.namespace(), b.name())));
                let mut file =
                    YamlFile::new(&place, role, &format!("{}.{}", resource.qualified(), resource.version), &resource);
                objects.into_iter().try_for_each(|object| file.add(object))?;
                file.finish()
            };
            groups.into_iter().map(write).collect::<Result<Vec<_>>>()
        });
        let tasks = self.crds.into_iter().map(|crd| {
            let task =
                tokio_util::task::AbortOnDropHandle::new(tokio::spawn(write_crd(view.clone(), folder.to_owned(), crd)));
            async { task.await.map_err(|cause| Error::new(format!("internal error: {cause}")))? }
        });
        let crds = stream::iter(tasks).buffer_unordered(CRDS_AT_ONCE).try_collect::<Vec<_>>();
        // Not `try_join`: the files must be left alone by the time that a failure has the folder removed.
        let (objects, crds) = futures::join!(objects, crds);
        let (of_crds, lacking): (Vec<_>, Vec<_>) = crds?.into_iter().unzip();
        let mut entries: Vec<Entry> = objects?.into_iter().chain(of_crds.into_iter().flatten()).collect();
        let mut lacking: Vec<_> = lacking.into_iter().flatten().collect();
        lacking.sort_by(|a, b| a.crd.cmp(&b.crd));
        entries.sort_by(|a, b| (a.role, &a.path).cmp(&(b.role, &b.path)));
        let index = Index {
            format: FORMAT,
            id: self.id.into(),
            created: jiff::Timestamp::now(),
            description: self.description.into(),
            cluster: self.cluster.clone(),
            releases: self.releases,
            files: entries,
            lacking,
        };
        for role in Role::ALL {
            if index.count(role) > 0 {
                files::sync_folder(&folder.join(role.folder()))?;
            }
        }
        let path = folder.join(FILE);
        files::write_whole(
            &path,
            &serde_json::to_vec_pretty(&index).map_err(|cause| Error::file("write", &path, cause))?,
        )?;
        files::sync_folder(folder.parent().unwrap_or(folder))?;
        Ok(index)
    }
}

async fn write_crd(view: View, folder: PathBuf, crd: Value) -> Result<(Vec<Entry>, Option<Lack>)> {
    let (live, mut written, mut lack) = (Crd(&crd), Vec::new(), None);
    let hidden = live
        .stored()
        .filter(|version| !live.converts_by_webhook() && live.serves(version) && live.lacks_fields_of(live, version));
    let older = hidden.map(|version| (Role::OlderVersion, version, format!("{}.{version}", crd.name())));
    for (role, version, name) in
        [vec![(Role::CustomResources, live.storage(), crd.name().to_owned())], older.collect()].concat()
    {
        let start = |resource: &Resource| Ok(YamlFile::new(&folder, role, &name, resource));
        match live.try_fold(&view, version, |listing| listing, start, YamlFile::add).await? {
            Ok(file) => written.push(file),
            Err(why) => {
                // With no objects, this removes what the attempt has written.
                start(&live.resource(version))?.finish()?;
                lack = Some(Lack { crd: crd.name().into(), reason: why.to_string() });
            }
        }
    }
    blocking(move || {
        let mut definition = YamlFile::new(&folder, Role::Crd, crd.name(), &Resource::crds());
        definition.add(crd)?;
        Ok((written.into_iter().chain([definition]).map(YamlFile::finish).collect::<Result<_>>()?, lack))
    })
    .await
}

/// A file of YAML documents that is being written.
pub struct YamlFile {
    path: PathBuf,
    file: Option<BufWriter<File>>,
    digest: digest::Context,
    entry: Entry,
}

impl YamlFile {
    pub fn new(folder: &Path, role: Role, name: &str, resource: &Resource) -> Self {
        // Names come from the server, but a file's name must not depend on its good behaviour.
        let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && !"-.".contains(c), "_");
        let path = format!("{}/{}.yaml", role.folder(), crate::base::text::shorten(&name, 240));
        Self {
            path: folder.join(&path),
            file: None,
            digest: digest::Context::new(&digest::SHA256),
            entry: Entry { path, role, resource: resource.clone(), count: 0, bytes: 0, sha256: String::new() },
        }
    }

    pub fn add(&mut self, mut object: Value) -> Result<()> {
        // It means nothing later, and would make the server refuse to create the object.
        take(&mut object, &["metadata", "resourceVersion"]);
        let unwritable = |cause| Error::file("write", &self.path, cause);
        let file = match &mut self.file {
            Some(file) => file,
            none => {
                files::create_folder(self.path.parent().unwrap_or(&self.path))?;
                let file =
                    files::private().write(true).create(true).truncate(true).open(&self.path).map_err(unwritable)?;
                none.insert(BufWriter::with_capacity(1 << 16, file))
            }
        };
        for text in ["---\n", &helmchart::yaml::to_string(&object)] {
            file.write_all(text.as_bytes()).map_err(unwritable)?;
            self.digest.update(text.as_bytes());
            self.entry.bytes += text.len() as u64;
        }
        self.entry.count += 1;
        Ok(())
    }

    pub fn finish(mut self) -> Result<Entry> {
        match self.file {
            Some(mut file) => {
                file.flush()
                    .and_then(|()| file.get_ref().sync_all())
                    .map_err(|cause| Error::file("write", &self.path, cause))?;
            }
            // An attempt that was started over may have left one.
            None => drop(std::fs::remove_file(&self.path)),
        }
        self.entry.sha256 = HEXLOWER.encode(self.digest.finish().as_ref());
        Ok(self.entry)
    }
}
