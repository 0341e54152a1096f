//! What some objects cannot do without: their claims and volumes, what they read, own or name, and their namespaces.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use futures::future::join_all;
use futures::{StreamExt, stream};
use serde_json::Value;

use super::references::{names, uses};
use super::{Set, claims_of, makes_claims};
use crate::base::text::some_of;
use crate::cluster::{ApiError, CONCURRENCY, Listing, Resource, View};
use crate::object::{Fields, ObjectId, common_namespace, is_built_in};
use crate::{Error, Result};

/// Beyond this many namespaces, one list of all is quicker than a list of each.
const FEW_NAMESPACES: usize = 8;
/// Beyond this many objects of a kind, a list is quicker than a get for each.
const FEW_OBJECTS: usize = 500;

/// How far a backup goes beyond the objects that it is asked for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Reach {
    /// What their pods use, and what the garbage collector would take with them.
    Near,
    /// Also what custom resources only name, and what the pods use that operators run for them.
    Whole,
}

/// Objects that could not be read.
pub struct Gap {
    pub what: String,
    pub why: Error,
    pub is_namespaced: bool,
    /// As far as they are known by name.
    pub ids: Vec<ObjectId>,
}

/// It holds nothing for each custom resource of a whole kind but the names that it has, so memory stays flat.
#[derive(Default)]
pub struct RelatedObjects {
    reach: Option<Reach>,
    /// They are saved, or have been looked for.
    had: HashSet<ObjectId>,
    wanted: BTreeSet<ObjectId>,
    /// Guesses, which may be passwords, and so are only held against a list. An empty namespace stands for the home ones.
    named: HashSet<ObjectId>,
    /// Those of the objects that were asked for one by one.
    home: BTreeSet<String>,
    owning_kinds: HashSet<(String, String)>,
    owning_uids: HashSet<String>,
    /// Where custom resources may have children. An empty name stands for all.
    searched: BTreeSet<String>,
    sets: Vec<Value>,
}

impl RelatedObjects {
    pub fn new(reach: Option<Reach>) -> Self {
        Self { reach, ..Self::default() }
    }

    pub fn of_object(&mut self, object: &Value) {
        self.had.insert(ObjectId::of(object));
        self.home.extend(Some(object.namespace().to_owned()).filter(|it| !it.is_empty()));
        self.wanted.insert(ObjectId::core("Namespace", "", object.namespace()));
        self.follow(object);
        if !is_built_in(object.group()) {
            self.owning_uids.insert(object.uid().into());
            self.of_custom(object);
        }
    }

    /// For an object that is saved with all of its kind.
    pub fn of_one_of_all(&mut self, object: &Value) {
        if self.owning_kinds.is_empty() {
            self.owning_kinds.insert((object.group().into(), object.kind().into()));
        }
        self.of_custom(object);
    }

    fn of_custom(&mut self, object: &Value) {
        if !self.searched.contains(object.namespace()) {
            self.searched.insert(object.namespace().into());
            if self.reach == Some(Reach::Whole) {
                self.wanted.insert(ObjectId::core("Namespace", "", object.namespace()));
            }
        }
        if self.reach == Some(Reach::Whole) {
            self.named.extend(names(object));
        }
    }

    fn follow(&mut self, object: &Value) {
        self.wanted.extend(uses(object).into_iter().filter(|id| !id.is_in_every_namespace()));
        // A run's plan guards these claims, and so has them already.
        if self.reach == Some(Reach::Whole) && makes_claims(object) {
            self.sets.push(object.clone());
        }
    }

    pub fn add(&mut self, other: Self) {
        self.wanted.extend(other.wanted);
        self.named.extend(other.named);
        self.owning_kinds.extend(other.owning_kinds);
        self.searched.extend(other.searched);
    }

    /// Gives `keep` each one that exists, and tells what could not be read.
    pub async fn gather(
        mut self,
        view: &View,
        mut keep: impl FnMut(&Resource, Value) -> Result<()>,
    ) -> Result<Vec<Gap>> {
        let mut gaps = Vec::new();
        if self.reach.is_none() {
            return Ok(gaps);
        }
        self.search(view, &mut gaps).await?;
        let sets: Vec<_> = self.sets.iter().map(|set| Set::new(set, &[set])).collect();
        match claims_of(view, &sets).await {
            Ok(claims) => self.wanted.extend(claims.iter().map(ObjectId::of)),
            Err(error) => gaps.push(gap("the claims of StatefulSets".into(), true, error)?),
        }
        loop {
            let mut kinds = BTreeMap::<_, BTreeSet<_>>::new();
            for id in std::mem::take(&mut self.wanted).into_iter().filter(|id| !id.name.is_empty()) {
                if self.had.insert(id.clone()) {
                    kinds.entry(Resource::core(&id.kind)).or_default().insert(id);
                }
            }
            if kinds.is_empty() {
                return Ok(gaps);
            }
            let mut found = |resource: &Resource, object: Value| {
                self.follow(&object);
                self.wanted.insert(ObjectId::core("Namespace", "", object.namespace()));
                keep(resource, object)
            };
            gaps.extend(fetch(view, kinds, &mut found).await?);
        }
    }

    fn is_owned(&self, object: &Value) -> bool {
        let is_saved = |owner: &Value| {
            self.owning_uids.contains(owner.text("/uid"))
                || self.owning_kinds.contains(&(owner.group().into(), owner.kind().into()))
        };
        object.owners().iter().any(is_saved)
    }

    fn is_named(&self, object: &Value) -> bool {
        let (id, is_home) = (ObjectId::of(object), self.home.is_empty() || self.home.contains(object.namespace()));
        self.named.contains(&id) || (is_home && self.named.contains(&ObjectId { namespace: String::new(), ..id }))
    }

    /// Looks through metadata for what custom resources own or name.
    async fn search(&mut self, view: &View, gaps: &mut Vec<Gap>) -> Result<()> {
        let mut kinds = Vec::from(["Secret", "ConfigMap", "PersistentVolumeClaim"].map(Resource::core));
        if self.reach == Some(Reach::Whole) {
            kinds.extend([Resource::apps("StatefulSet"), Resource::apps("Deployment"), Resource::pods()]);
        }
        let mut namespaces: BTreeSet<_> =
            self.searched.iter().chain(self.named.iter().map(|id| &id.namespace)).map(|it| &**it).collect();
        if namespaces.contains("") || namespaces.len() > FEW_NAMESPACES {
            namespaces = [""].into();
        }
        let places: Vec<_> =
            kinds.iter().flat_map(|kind| namespaces.iter().map(move |namespace| (kind, *namespace))).collect();
        let list = async |(kind, namespace): (&Resource, &str)| {
            let visit = |found: &mut Vec<_>, object: Value| {
                if self.is_owned(&object) || self.is_named(&object) {
                    found.push(kind.target_of(&object));
                }
                Ok::<_, ApiError>(())
            };
            view.fold(&Listing::of(kind).within(namespace).metadata_only(), || Ok(Vec::new()), visit).await
        };
        let mut found = Vec::new();
        for ((kind, namespace), listed) in
            places.iter().zip(join_all(Vec::from_iter(places.iter().map(|it| list(*it)))).await)
        {
            let place = if namespace.is_empty() { String::new() } else { format!(" in {namespace}") };
            match listed {
                Ok(targets) => found.extend(targets),
                Err(error) => gaps.push(gap(
                    format!("the {}{place} that custom resources own or name", kind.plural),
                    true,
                    error,
                )?),
            }
        }
        // An operator makes its workloads again, but not what those keep their data in.
        let (workloads, others): (Vec<_>, Vec<_>) = found.into_iter().partition(|it| kinds[3..].contains(&it.resource));
        self.wanted.extend(others.iter().map(|target| target.id()));
        for some in workloads.chunks(FEW_OBJECTS) {
            match view.get_many(some).await {
                Ok(live) => live.values().for_each(|workload| self.follow(workload)),
                Err(error) => gaps.push(gap(format!("what {} use", some_of(some, 3)), true, error)?),
            }
        }
        Ok(())
    }
}

fn gap(what: String, is_namespaced: bool, error: ApiError) -> Result<Gap> {
    if error.is_cut_off() {
        Err(error.into())
    } else {
        Ok(Gap { what, why: error.into(), is_namespaced, ids: Vec::new() })
    }
}

async fn fetch(
    view: &View,
    mut kinds: BTreeMap<Resource, BTreeSet<ObjectId>>,
    found: &mut impl FnMut(&Resource, Value) -> Result<()>,
) -> Result<Vec<Gap>> {
    for (resource, ids) in kinds.iter_mut().filter(|(_, ids)| ids.len() > FEW_OBJECTS) {
        let namespace = common_namespace(ids.iter().map(|id| &*id.namespace)).unwrap_or_default();
        let (listing, mut failure) = (Listing::of(resource).within(namespace), None);
        let visit = |(): &mut (), object: Value| {
            if failure.is_none() && ids.remove(&ObjectId::of(&object)) {
                failure = found(resource, object).err();
            }
            Ok::<_, ApiError>(())
        };
        // Whatever keeps the list from being read, the gets that follow meet it too, or do without it.
        if view.fold(&listing, || Ok(()), visit).await.is_ok() {
            ids.clear();
        }
        failure.map_or(Ok(()), Err)?;
    }
    let targets =
        kinds.iter().flat_map(|(resource, ids)| ids.iter().map(|id| resource.target(&id.namespace, &id.name)));
    let reads: Vec<_> = targets.map(|target| async move { (view.get(&target).await, target) }).collect();
    let (mut reads, mut unread) = (stream::iter(reads).buffered(CONCURRENCY), BTreeMap::<_, (ApiError, Vec<_>)>::new());
    while let Some((read, target)) = reads.next().await {
        match read {
            Ok(live) => live.map_or(Ok(()), |live| found(&target.resource, live))?,
            Err(error) if error.is_cut_off() => return Err(error.into()),
            Err(error) => unread.entry(target.resource.clone()).or_insert((error, Vec::new())).1.push(target.id()),
        }
    }
    let gaps = unread.into_iter().map(|(resource, (error, ids))| {
        Ok(Gap { ids: ids.clone(), ..gap(some_of(&ids, 3), resource.namespaced, error)? })
    });
    gaps.collect()
}
