//! Reads what the cluster has of a backup's objects.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use futures::future::join_all;
use futures::{StreamExt, stream};
use serde_json::Value;

use super::item::{Choice, Item, Now};
use crate::cluster::{ApiError, CONCURRENCY, Discovery, Identity, Listing, Resource, Target, View};
use crate::crd::Crd;
use crate::graph::{self, Graph, can_be_needed};
use crate::helm::{Driver, History, Release, manifest};
use crate::object::{Fields, ObjectId, common_namespace};
use crate::plan::{Finding, Operation, Severity};
use crate::store::{Index, Role};
use crate::{Error, Result};

/// From this many objects of a kind, a list is quicker than a get for each.
const WORTH_A_LIST: usize = 100;

pub struct Survey {
    /// The backup's.
    pub id: String,
    /// It was made to hold all of its subject, and holds all that was there.
    pub is_whole: bool,
    /// What it lacks, each with the reason.
    pub gaps: Vec<(String, String)>,
    pub identity: Identity,
    pub is_other_cluster: bool,
    pub items: Vec<Item>,
    pub(super) places: HashMap<ObjectId, usize>,
    pub discovery: Discovery,
    /// The live ones, by `namespace/name`.
    pub releases: BTreeMap<String, LiveRelease>,
    /// Of what a later revision has pruned, that which live objects need.
    pub in_use: BTreeSet<ObjectId>,
    pub findings: Vec<Finding>,
}

pub struct LiveRelease {
    pub history: History,
    /// The kinds and names in its manifests, if it is installed and lacks a saved object.
    pub listed: Option<HashSet<(String, String)>>,
}

impl Survey {
    pub fn new(index: &Index, identity: Identity, mut items: Vec<Item>) -> Self {
        let namespaces: BTreeSet<_> =
            items.iter().map(|item| item.target.namespace.clone()).filter(|it| !it.is_empty()).collect();
        let saved: HashSet<_> =
            items.iter().filter(|item| item.is("Namespace")).map(|item| item.target.name.clone()).collect();
        for name in namespaces.iter().filter(|name| !saved.contains(*name)) {
            let bare = serde_json::json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
            items.push(Item::new(Resource::namespaces().target("", name), Role::Related, &bare, Choice::No));
        }
        let gaps: Vec<_> = index.gaps().map(|(what, why)| (what, why.to_owned())).collect();
        Self {
            id: index.id.clone(),
            is_whole: gaps.is_empty() && index.purpose.as_ref().is_some_and(|it| it.operation == Operation::Backup),
            gaps,
            is_other_cluster: !identity.is_same(&index.cluster),
            identity,
            places: items.iter().enumerate().map(|(at, item)| (item.id(), at)).collect(),
            items,
            discovery: Discovery::default(),
            releases: BTreeMap::new(),
            in_use: BTreeSet::new(),
            findings: Vec::new(),
        }
    }

    pub fn place(&self, id: &ObjectId) -> Option<usize> {
        self.places.get(id).copied()
    }

    pub fn find(&self, id: &ObjectId) -> Option<&Item> {
        self.place(id).map(|at| &self.items[at])
    }

    pub fn crd_of(&self, resource: &Resource) -> Option<&Item> {
        self.find(&ObjectId::crd(&resource.qualified()))
    }

    /// Where an item's owners are, of those that the backup holds.
    pub fn owners_of<'a>(&'a self, item: &'a Item) -> impl Iterator<Item = usize> + 'a {
        item.owners.iter().filter_map(|owner| self.owner(item, owner))
    }

    pub fn owner(&self, item: &Item, reference: &Value) -> Option<usize> {
        let id = ObjectId::new(reference.group(), reference.kind(), &item.target.namespace, reference.text("/name"));
        self.place(&id).or_else(|| self.place(&ObjectId { namespace: String::new(), ..id }))
    }

    /// Whether it has gone because its release no longer renders it.
    pub fn is_pruned(&self, item: &Item) -> bool {
        let listed = item.release.as_ref().and_then(|release| self.releases.get(release)?.listed.as_ref());
        let key = || (item.target.resource.kind.clone(), item.target.name.clone());
        item.role != Role::Records && item.is_gone() && listed.is_some_and(|listed| !listed.contains(&key()))
    }

    pub async fn observe(mut self, view: &View, driver: Driver) -> Result<Self> {
        self.discovery = view.discover().await?;
        let mut kinds = BTreeMap::<_, Vec<_>>::new();
        self.items
            .iter()
            .enumerate()
            .for_each(|(at, item)| kinds.entry((item.is_custom(), item.target.resource.clone())).or_default().push(at));
        let mut single = Vec::new();
        for ((is_custom, resource), places) in kinds {
            if is_custom && !single.is_empty() {
                // The CRDs tell how their objects can be read.
                self.get_each(view, std::mem::take(&mut single)).await?;
            }
            let Some(served) = self.discovery.nearest(&resource.api_version(), &resource.kind).cloned() else {
                if self.discovery.unavailable.contains(&resource.api_version()) {
                    self.give_up(&places, &Error::new(format!("{} does not answer", resource.api_version())));
                } else if self.crd_of(&resource).and_then(Item::live).is_some_and(|crd| Crd(&crd).served().count() == 0)
                {
                    self.give_up(&places, &Error::new("its CRD serves no version"));
                }
                continue;
            };
            let is_listed = places.len() >= WORTH_A_LIST && self.list(view, &served, &places).await?;
            if !is_listed {
                let targets = places
                    .iter()
                    .map(|at| (*at, served.target(&self.items[*at].target.namespace, &self.items[*at].target.name)));
                single.extend(targets);
            }
        }
        self.get_each(view, single).await?;
        self.bridge_versions();
        self.read_releases(view, driver).await?;
        self.read_users(view).await?;
        Ok(self)
    }

    /// For custom resources whose saved version is no longer served. Without a webhook, versions differ only in name.
    pub(super) fn bridge_versions(&mut self) {
        let is_plain = |crd: &Item| {
            crd.live().is_some_and(|live| [live, crd.saved()].iter().all(|it| !Crd(it).converts_by_webhook()))
        };
        let plain: HashSet<_> = self
            .items
            .iter()
            .filter(|it| it.role == Role::Crd && is_plain(it))
            .map(|it| it.target.name.clone())
            .collect();
        let mut unknown = BTreeMap::<_, Vec<_>>::new();
        for item in self.items.iter_mut().filter(|it| it.is_custom()) {
            let Some(live) = item.live().filter(|it| it.api_version() != item.target.resource.api_version()) else {
                continue;
            };
            if plain.contains(&item.target.resource.qualified()) {
                item.target = item.target.in_version_of(&live);
                item.edit(|saved| saved["apiVersion"] = live.api_version().into());
                item.meet(&live);
            } else {
                item.now = Now::Present { uid: live.uid().into(), object: None };
                unknown
                    .entry(item.target.resource.api_version())
                    .or_default()
                    .extend((item.choice != Choice::No).then(|| item.id()));
            }
        }
        for (version, ids) in unknown.into_iter().filter(|(_, ids)| !ids.is_empty()) {
            let what = format!("whether the fields of {} are as they were", crate::base::text::some_of(&ids, 3));
            let finding =
                Finding::not_checked(what, format!("the backup has them in {version}, which is no longer served"));
            self.findings.push(finding.at(Severity::Warning).about_many(&ids));
        }
    }

    fn give_up(&mut self, places: &[usize], why: &Error) {
        places.iter().for_each(|at| self.items[*at].now = Now::Unknown(why.clone()));
    }

    async fn get_each(&mut self, view: &View, targets: Vec<(usize, Target)>) -> Result<()> {
        let discovery = &self.discovery;
        let get =
            |(at, target): (usize, Target)| async move { (at, view.get_many_as_stored(&[&target], discovery).await) };
        let mut reads = stream::iter(targets).map(get).buffer_unordered(CONCURRENCY);
        while let Some((at, read)) = reads.next().await {
            match read {
                Ok(found) => found.values().for_each(|live| self.items[at].meet(live)),
                Err(error) if error.is_cut_off() => return Err(error.into()),
                Err(error) => self.items[at].now = Now::Unknown(error.into()),
            }
        }
        Ok(())
    }

    /// Tells whether the server has listed them.
    async fn list(&mut self, view: &View, resource: &Resource, places: &[usize]) -> Result<bool> {
        let namespaces = places.iter().map(|at| &*self.items[*at].target.namespace);
        let namespace = &common_namespace(namespaces).unwrap_or_default().to_owned();
        let crd = self.crd_of(resource).and_then(Item::live);
        let mut meet =
            |live: Value| self.places.get(&ObjectId::of(&live)).into_iter().for_each(|at| self.items[*at].meet(&live));
        let Some(crd) = crd else {
            let visit = |(): &mut (), live| Ok::<(), ApiError>(()).map(|()| meet(live));
            return Ok(view.fold(&Listing::of(resource).within(namespace), || Ok(()), visit).await.is_ok());
        };
        let visit = |(): &mut (), live| Ok(()).map(|()| meet(live));
        if let Err(why) =
            Crd(&crd).try_fold(view, &resource.version, |it| it.within(namespace), |_| Ok(()), visit).await?
        {
            if why.unanswered().is_none() {
                return Ok(false);
            }
            self.give_up(places, &why);
        }
        Ok(true)
    }

    async fn read_releases(&mut self, view: &View, driver: Driver) -> Result<()> {
        // For each, whether an object of its own has gone.
        let mut names = BTreeMap::<_, bool>::new();
        for (name, item) in self.items.iter().filter_map(|item| Some((item.release.clone()?, item))) {
            *names.entry(name).or_default() |= item.is_gone() && item.role != Role::Records;
        }
        let record = self.items.iter().find(|item| item.role == Role::Records);
        let driver = record.map_or(driver, |it| if it.is("Secret") { Driver::Secret } else { Driver::ConfigMap });
        let read = async |name: &String, lacks_some: bool| {
            let Some(Ok(release)) = name.split_once('/').map(|(namespace, name)| Release::new(namespace, name, driver))
            else {
                return Ok(None);
            };
            let history = release.history(view).await?;
            let mut listed = None::<HashSet<_>>;
            for revision in history.present().iter().filter(|_| lacks_some) {
                let objects = manifest::parse(release.record(view, revision.number).await?.manifest(), name)?;
                listed
                    .get_or_insert_default()
                    .extend(objects.iter().map(|it| (it.kind().to_owned(), it.name().to_owned())));
            }
            Ok::<_, Error>(Some(LiveRelease { history, listed }))
        };
        let all = join_all(Vec::from_iter(names.iter().map(|(name, lacks_some)| read(name, *lacks_some)))).await;
        for (name, release) in names.into_keys().zip(all) {
            match release {
                Ok(release) => self.releases.extend(release.map(|release| (name, release))),
                Err(why) => self.findings.push(Finding::not_checked(format!("what has become of release {name}"), why)),
            }
        }
        Ok(())
    }

    async fn read_users(&mut self, view: &View) -> Result<()> {
        let pruned: BTreeSet<_> =
            self.items.iter().filter(|item| self.is_pruned(item)).map(Item::id).filter(can_be_needed).collect();
        let users = graph::dependents(view, &self.discovery, &pruned).await?;
        self.in_use = Graph::from_iter(&users.found).users_of(|id| pruned.contains(id)).into_keys().collect();
        if !users.unlisted.is_empty() {
            let why = format!("cannot list {}", crate::base::text::some_of(&users.unlisted, 4));
            self.findings.push(Finding::not_checked("what needs the pruned objects", why));
        }
        Ok(())
    }
}
