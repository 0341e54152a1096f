//! Reads all that a migration concerns.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Mutex, PoisonError};

use serde_json::Value;

use super::MigrateRequest;
use super::lineage::Lineage;
use crate::base::compressed::Compressed;
use crate::base::error::Read;
use crate::base::text::{matches_glob, some_of};
use crate::cluster::{ApiError, ApiResult, Discovery, Identity, Listing, Resource, Target, View};
use crate::crd::{self, Crd};
use crate::graph;
use crate::object::{Fields, ObjectId};
use crate::plan::migration::Extent;
use crate::runner::ById;
use crate::steps::stop::Controllers;
use crate::{Error, Result};

pub struct Survey {
    pub identity: Identity,
    pub discovery: Discovery,
    pub old_crd: Value,
    pub new_crd: Value,
    pub extent: Extent,
    pub olds: Vec<Compressed>,
    /// Old objects that are being deleted.
    pub leaving: Vec<ObjectId>,
    /// The old CRD holds no others than these.
    pub is_all: bool,
    /// The objects of the new CRD.
    pub present: Vec<Compressed>,
    /// Those that a rule may change are whole.
    pub children: Vec<(Target, Compressed)>,
    /// Why there may be more children.
    pub unlisted_kinds: Option<String>,
    pub controllers: Controllers,
    pub kept_stopped: Controllers,
}

impl Survey {
    pub fn has_status_apart(&self) -> bool {
        Crd(&self.new_crd).has_status(&self.extent.new.version)
    }

    /// `None` if the old CRD has gone, and its objects' copies are there.
    pub async fn take(view: &View, request: &MigrateRequest) -> Result<Option<Self>> {
        let (identity, new_crd) = futures::try_join!(view.identity(), crd::existing(view, &request.to))?;
        let discovery = view.discover().await?;
        let new = resource(Crd(&new_crd), &request.to_version, "--to-version")?;
        let unlistable = |name: &str, cause| Error::from(cause).context(format!("cannot list {name}"));
        let listing = Listing::of(&new).within(&request.namespace);
        let present = list(view, &listing, |_| true).await.map_err(|cause| unlistable(&request.to, cause))?;
        let old_crd = match crd::existing(view, &request.from).await {
            Err(_) if was_migrated(view, request, &present).await => return Ok(None),
            found => found?,
        };
        let extent = extent(request, resource(Crd(&old_crd), &request.from_version, "--from-version")?, new)?;
        request.rules.check_kinds(&discovery)?;
        check_namespace(view, &request.namespace).await?;
        let stopped = [request.stop.clone(), request.keep_stopped.clone()].concat();
        let controllers = Controllers::find(view, &discovery, &stopped, None, &request.home).await?;
        let kept_stopped = Controllers::find(view, &discovery, &request.keep_stopped, None, &request.home).await?;

        let all = list(view, &extent.old_listing(), |old| extent.names(old)).await;
        let mut olds = all.map_err(|cause| unlistable(&request.from, cause))?;
        check_names(request, &olds, &present)?;
        let is_all = request.delete_old && Crd(&old_crd).count_objects(view).await.is_ok_and(|all| all == olds.len());
        let (mut leaving, mut uids) = (Vec::new(), HashSet::new());
        olds.retain(|old| {
            let old = old.unpack();
            match old.is_terminating() {
                true => leaving.push(ObjectId::of(&old)),
                false => _ = uids.insert(old.uid().into()),
            }
            !old.is_terminating()
        });
        let (mut children, unlisted_kinds) = children(view, &discovery, &request.namespace, uids).await;
        read_whole(view, &mut children, |kind| request.rules.changes_children_of(kind, &discovery)).await?;
        Ok(Some(Self {
            identity,
            discovery,
            old_crd,
            new_crd,
            extent,
            olds,
            leaving,
            is_all,
            present,
            children,
            unlisted_kinds,
            controllers,
            kept_stopped,
        }))
    }
}

async fn list(view: &View, listing: &Listing, is_wanted: impl Fn(&Value) -> bool) -> ApiResult<Vec<Compressed>> {
    let keep = |all: &mut Vec<_>, object| {
        if is_wanted(&object) {
            all.push(Compressed::new(&object));
        }
        Ok::<_, ApiError>(())
    };
    view.fold(listing, || Ok(Vec::new()), keep).await
}

async fn was_migrated(view: &View, request: &MigrateRequest, present: &[Compressed]) -> bool {
    present.iter().filter_map(|copy| Lineage::of(&copy.unpack())).any(|lineage| lineage.crd == request.from)
        && matches!(view.read(&Target::crd(&request.from)).await, Read::Absent)
}

fn resource(crd: Crd, chosen: &Option<String>, flag: &str) -> Result<Resource> {
    match chosen.as_deref().unwrap_or(crd.storage()) {
        version if crd.serves(version) => Ok(crd.resource(version)),
        version => Err(Error::new(format!("{} does not serve version {version}", crd.name()))
            .with_hint(format!("choose with {flag}; it serves: {}", some_of(crd.served(), 8)))),
    }
}

fn extent(request: &MigrateRequest, old: Resource, new: Resource) -> Result<Extent> {
    let MigrateRequest { from, to, namespace, labels, names, .. } = request;
    if old.namespaced != new.namespaced {
        return Err(Error::new(format!("only one of {from} and {to} is namespaced"))
            .with_hint("an object cannot keep its children across scopes; choose two CRDs of one scope"));
    }
    if !old.namespaced && !namespace.is_empty() {
        return Err(Error::new(format!("the objects of {from} are in no namespace")).with_hint("add --all-namespaces"));
    }
    Ok(Extent { old, new, namespace: namespace.clone(), labels: labels.clone(), names: names.clone() })
}

async fn check_namespace(view: &View, name: &str) -> Result<()> {
    match name.is_empty() || !matches!(view.read(&Resource::namespaces().target("", name)).await, Read::Absent) {
        true => Ok(()),
        false => Err(Error::new(format!("there is no namespace {name}")).with_hint("check the name after -n")),
    }
}

/// A name that matches nothing is a typing mistake, unless that object has been migrated and deleted.
fn check_names(request: &MigrateRequest, olds: &[Compressed], present: &[Compressed]) -> Result<()> {
    if request.names.is_empty() {
        return Ok(());
    }
    let lineages =
        present.iter().filter_map(|copy| Lineage::of(&copy.unpack())).filter(|lineage| lineage.crd == request.from);
    let known: Vec<_> =
        olds.iter().map(|old| old.unpack().name().to_owned()).chain(lineages.map(|it| it.name)).collect();
    match request.names.iter().find(|glob| !known.iter().any(|name| matches_glob(glob, name))) {
        Some(glob) => Err(Error::new(format!("no object of {} is named {glob:?}", request.from))
            .with_hint("check the name, the namespace and the selector")),
        None => Ok(()),
    }
}

/// The metadata of the children of these owners, and why there may be more.
async fn children(
    view: &View,
    discovery: &Discovery,
    namespace: &str,
    uids: HashSet<Box<str>>,
) -> (Vec<(Target, Compressed)>, Option<String>) {
    if uids.is_empty() {
        return Default::default();
    }
    // They are taken as they pass, since the search would keep each unpacked.
    let kinds = Mutex::new(BTreeMap::<_, BTreeMap<_, _>>::new());
    let take = |it: &Value| {
        if !uids.contains(it.uid()) && it.owners().iter().any(|owner| uids.contains(owner.text("/uid"))) {
            let (ObjectId { kind, group, namespace, name }, child) = (ObjectId::of(it), Compressed::new(it));
            let mut kinds = kinds.lock().unwrap_or_else(PoisonError::into_inner);
            kinds.entry((group, kind)).or_default().insert((namespace, name), child);
        }
        false
    };
    let search = graph::children(view, discovery, namespace, take).await;
    let (mut kinds, mut children) = (kinds.into_inner().unwrap_or_else(PoisonError::into_inner), Vec::new());
    for resource in discovery.listable() {
        let found = kinds.remove(&(resource.group.clone(), resource.kind.clone())).unwrap_or_default();
        children
            .extend(found.into_iter().map(|((namespace, name), child)| (resource.target(&namespace, &name), child)));
    }
    (children, search.unlisted_kinds())
}

async fn read_whole(
    view: &View,
    children: &mut [(Target, Compressed)],
    is_ruled: impl Fn(&Resource) -> bool,
) -> Result<()> {
    let ruled = children.iter().map(|(target, _)| target).filter(|target| is_ruled(&target.resource)).collect();
    let whole = ById::read(view, ruled, Compressed::new).await?;
    for (target, child) in children {
        if let Some(object) = whole.get(&target.id()) {
            *child = object.clone();
        }
    }
    Ok(())
}
