//! Writes a backup.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::folder::INDEX;
use super::index::{Lack, NEWEST_FORMAT};
use super::{Backup, Entry, Folder, Index, Purpose, Role, Unread, YamlFile};
use crate::base::compressed::Compressed;
use crate::base::threads::{blocking, side_by_side};
use crate::cluster::{Identity, Resource, Target, View};
use crate::crd::Crd;
use crate::graph::{Gap, Reach, RelatedObjects};
use crate::object::Fields;
use crate::{Error, Result};

/// How many CRDs are read at once. Each holds up to two pages in memory.
const CRDS_AT_ONCE: usize = 12;

/// What to back up.
pub struct Capture<'a> {
    pub description: &'a str,
    pub purpose: Purpose,
    pub cluster: &'a Identity,
    pub releases: Vec<String>,
    /// Live CRDs, which are saved with all their objects.
    pub crds: Vec<Value>,
    /// Live objects.
    pub objects: Vec<(Role, Target, Saved)>,
    pub reach: Option<Reach>,
    /// What is known already not to be readable.
    pub unread: Vec<Unread>,
}

pub enum Saved {
    Whole(Value),
    Compressed(Compressed),
}

impl Saved {
    fn object(&self) -> Value {
        match self {
            Self::Whole(object) => object.clone(),
            Self::Compressed(object) => object.unpack(),
        }
    }
}

/// The part of a backup that one CRD makes.
struct OfCrd {
    entries: Vec<Entry>,
    lack: Option<Lack>,
    related: RelatedObjects,
}

impl Capture<'_> {
    /// When this returns, all of the backup would outlast the machine. It also gives the related objects that it lacks.
    pub async fn write(self, view: &View, folder: &Folder) -> Result<(Backup, Vec<Gap>)> {
        let (mut groups, mut related) = (BTreeMap::<_, Vec<_>>::new(), RelatedObjects::new(self.reach));
        for (role, Target { resource, namespace, name }, object) in self.objects {
            if self.reach.is_some() {
                related.of_object(&object.object());
            }
            groups.entry((role, resource)).or_default().push(((namespace, name), object));
        }
        let place = folder.clone();
        let objects = blocking(move || {
            groups.values_mut().for_each(|it| it.sort_by(|a, b| a.0.cmp(&b.0)));
            let write = |((role, resource), objects): &((Role, Resource), Vec<(_, Saved)>)| {
                let mut file = file_of_kind(&place, *role, resource);
                objects.iter().try_for_each(|(_, object)| file.add(object.object()))?;
                file.finish()
            };
            side_by_side(&Vec::from_iter(groups), write).into_iter().collect::<Result<Vec<_>>>()
        });
        let tasks = self.crds.into_iter().map(|crd| {
            let work = write_crd(view.clone(), folder.clone(), crd, self.reach);
            let task = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(work));
            async { task.await.map_err(|cause| Error::new(format!("internal error: {cause}")))? }
        });
        let rest = async {
            let (mut entries, mut lacking) = (Vec::new(), Vec::new());
            for part in stream::iter(tasks).buffer_unordered(CRDS_AT_ONCE).try_collect::<Vec<OfCrd>>().await? {
                entries.extend(part.entries);
                lacking.extend(part.lack);
                related.add(part.related);
            }
            Ok::<_, Error>((entries, lacking, write_related(view, folder, related).await?))
        };
        // Not `try_join`: the files must be left alone by the time that a failure has the folder removed.
        let (objects, rest) = futures::join!(objects, rest);
        let (mut files, mut lacking, (related, gaps)) = rest?;
        files.extend(objects?);
        files.sort_by(|a, b| (a.role, &a.path).cmp(&(b.role, &b.path)));
        lacking.sort_by(|a, b| a.crd.cmp(&b.crd));
        let unread = gaps.iter().map(|gap| Unread { what: gap.what.clone(), reason: gap.why.to_string() });
        let index = Index {
            format: if folder.is_in_a_bucket() || folder.keys.encrypts() { NEWEST_FORMAT } else { 1 },
            id: folder.id(),
            created: jiff::Timestamp::now(),
            description: self.description.into(),
            cluster: self.cluster.clone(),
            releases: self.releases,
            files,
            lacking,
            related,
            unread: self.unread.into_iter().chain(unread).collect(),
            recipients: folder.keys.recipients.clone(),
            purpose: Some(self.purpose),
        };
        let text = serde_json::to_vec_pretty(&index).map_err(|cause| Error::new(format!("internal error: {cause}")))?;
        let place = folder.place.clone();
        blocking(move || place.sync().and_then(|()| place.join(INDEX).write(&text))).await?;
        Ok((Backup { folder: folder.clone(), index }, gaps))
    }
}

fn file_of_kind(folder: &Folder, role: Role, resource: &Resource) -> YamlFile {
    YamlFile::new(folder, role.folder(), role, &format!("{}.{}", resource.qualified(), resource.version), resource)
}

async fn write_related(view: &View, folder: &Folder, related: RelatedObjects) -> Result<(Vec<Entry>, Vec<Gap>)> {
    let mut files = BTreeMap::new();
    let keep = |resource: &Resource, object| {
        files.entry(resource.clone()).or_insert_with(|| file_of_kind(folder, Role::Related, resource)).add(object)
    };
    let gaps = related.gather(view, keep).await?;
    Ok((blocking(move || files.into_values().map(YamlFile::finish).collect()).await?, gaps))
}

async fn write_crd(view: View, folder: Folder, crd: Value, reach: Option<Reach>) -> Result<OfCrd> {
    let (live, mut written, mut lack, mut related) = (Crd(&crd), Vec::new(), None, RelatedObjects::new(reach));
    let hidden = live
        .stored()
        .filter(|version| !live.converts_by_webhook() && live.serves(version) && live.lacks_fields_of(live, version));
    let older = hidden.map(|version| (Role::OlderVersion, version, format!("{}.{version}", crd.name())));
    for (role, version, name) in
        [vec![(Role::CustomResources, live.storage(), crd.name().to_owned())], older.collect()].concat()
    {
        let start = |resource: &Resource| Ok(YamlFile::new(&folder, role.folder(), role, &name, resource));
        let add = |file: &mut YamlFile, object| {
            related.of_one_of_all(&object);
            file.add(object)
        };
        match live.try_fold(&view, version, |listing| listing, start, add).await? {
            Ok(file) => written.push(file),
            Err(why) => lack = Some(Lack { crd: crd.name().into(), reason: why.to_string() }),
        }
    }
    blocking(move || {
        let mut definition = YamlFile::new(&folder, Role::Crd.folder(), Role::Crd, crd.name(), &Resource::crds());
        definition.add(crd)?;
        let entries = written.into_iter().chain([definition]).map(YamlFile::finish).collect::<Result<_>>()?;
        Ok(OfCrd { entries, lack, related })
    })
    .await
}
