//! Reads all that a migration concerns.

use std::collections::HashSet;

use serde_json::Value;

use super::MigrateRequest;
use super::lineage::Lineage;
use crate::base::error::Read;
use crate::base::text::{matches_glob, some_of};
use crate::cluster::{Discovery, Identity, Listing, Resource, Target, View};
use crate::crd::{self, Crd};
use crate::graph::{self, Children};
use crate::object::Fields;
use crate::plan::migration::Extent;
use crate::steps::stop::Controllers;
use crate::{Error, Result};

pub struct Survey {
    pub identity: Identity,
    pub discovery: Discovery,
    pub old_crd: Value,
    pub new_crd: Value,
    pub extent: Extent,
    pub olds: Vec<Value>,
    /// Old objects that are being deleted.
    pub leaving: Vec<Value>,
    /// The old CRD holds no others than these.
    pub is_all: bool,
    /// The objects of the new CRD.
    pub present: Vec<Value>,
    /// Those that a rule may change are whole.
    pub children: Children,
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
        let (discovery, new) = (view.discover().await?, resource(Crd(&new_crd), &request.to_version, "--to-version")?);
        let unlistable = |name: &str, cause| Error::from(cause).context(format!("cannot list {name}"));
        let listing = Listing::of(&new).within(&request.namespace);
        let present = view.list(&listing).await.map_err(|cause| unlistable(&request.to, cause))?;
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

        let all = view.list_where(&extent.old_listing(), |old| extent.names(old)).await;
        let all = all.map_err(|cause| unlistable(&request.from, cause))?;
        check_names(request, &all, &present)?;
        let is_all =
            request.delete_old && Crd(&old_crd).list_metadata(view).await.is_ok_and(|it| it.len() == all.len());
        let (leaving, olds): (Vec<_>, Vec<_>) = all.into_iter().partition(Value::is_terminating);
        let children = children(view, &discovery, request, &olds).await?;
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
            controllers,
            kept_stopped,
        }))
    }
}

async fn was_migrated(view: &View, request: &MigrateRequest, present: &[Value]) -> bool {
    present.iter().filter_map(Lineage::of).any(|lineage| lineage.crd == request.from)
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
fn check_names(request: &MigrateRequest, olds: &[Value], present: &[Value]) -> Result<()> {
    let lineages = present.iter().filter_map(Lineage::of).filter(|lineage| lineage.crd == request.from);
    let known: Vec<_> = olds.iter().map(|old| old.name().to_owned()).chain(lineages.map(|it| it.name)).collect();
    match request.names.iter().find(|glob| !known.iter().any(|name| matches_glob(glob, name))) {
        Some(glob) => Err(Error::new(format!("no object of {} is named {glob:?}", request.from))
            .with_hint("check the name, the namespace and the selector")),
        None => Ok(()),
    }
}

async fn children(view: &View, discovery: &Discovery, request: &MigrateRequest, olds: &[Value]) -> Result<Children> {
    if olds.is_empty() {
        return Ok(Children::default());
    }
    let uids: HashSet<_> = olds.iter().map(Value::uid).collect();
    let is_child =
        |it: &Value| !uids.contains(it.uid()) && it.owners().iter().any(|owner| uids.contains(owner.text("/uid")));
    let mut children = graph::children(view, discovery, &request.namespace, is_child).await;
    let ruled = children.found.iter().map(|(target, _)| target);
    let mut whole =
        view.get_many(ruled.filter(|it| request.rules.changes_children_of(&it.resource, discovery))).await?;
    for (target, child) in &mut children.found {
        if let Some(object) = whole.remove(&target.id()) {
            *child = object;
        }
    }
    Ok(children)
}
