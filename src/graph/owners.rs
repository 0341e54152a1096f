//! Owners and their children, as the garbage collector sees them.

use std::collections::{BTreeSet, HashMap, HashSet};

use futures::future::join_all;
use serde_json::Value;

use crate::Error;
use crate::base::error::Read;
use crate::cluster::Absent;
use crate::cluster::{ApiResult, Discovery, Listing, Resource, Target, View};
use crate::object::claim::is_ephemeral;
use crate::object::workload::deletes_claims_when_deleted;
use crate::object::{Fields, ObjectId, is_built_in};

/// Objects that are to be deleted, by uid.
pub type Doomed<'a> = HashMap<&'a str, ObjectId>;

#[derive(Default)]
pub struct Children {
    /// The metadata of each.
    pub found: Vec<(Target, Value)>,
    /// The kinds, and API groups, that could not be listed.
    unlisted: BTreeSet<String>,
}

impl Children {
    pub fn lacks(&self, resource: &Resource) -> bool {
        self.unlisted.contains(&resource.qualified())
    }

    /// Whether a kind of this API group is among those.
    pub fn lacks_group(&self, group: &str) -> bool {
        let is_its = |name: &String| {
            name.split_once('.').is_some_and(|(_, its)| its == group) || name.starts_with(&format!("{group}/"))
        };
        self.unlisted.iter().any(is_its)
    }

    /// Why there may be more.
    pub fn unlisted_kinds(&self) -> Option<String> {
        (!self.unlisted.is_empty()).then(|| format!("cannot list {}", crate::base::text::some_of(&self.unlisted, 6)))
    }
}

/// Looks through every kind, in `namespace` or in all, and at cluster scope.
pub async fn children(
    view: &View,
    discovery: &Discovery,
    namespace: &str,
    is_child: impl Fn(&Value) -> bool,
) -> Children {
    let kinds: Vec<_> = discovery.listable().into_iter().filter(|kind| kind.kind != "Event").collect();
    let list = async |resource: &Resource| {
        let listing = Listing::of(resource).within(namespace).metadata_only().impatient();
        view.list_where(&listing, &is_child).await.or_absent()
    };
    let lists = join_all(kinds.iter().map(|kind| list(kind)).collect::<Vec<_>>()).await;
    let mut children = Children { found: Vec::new(), unlisted: discovery.unavailable.clone() };
    for (resource, listed) in kinds.into_iter().zip(lists) {
        match listed {
            Ok(found) => children.found.extend(found.into_iter().flatten().map(|it| (resource.target_of(&it), it))),
            Err(_) => drop(children.unlisted.insert(resource.qualified())),
        }
    }
    children
}

#[derive(Default)]
pub struct Descendants<'a> {
    /// Each with the doomed object that it descends from.
    pub found: Vec<(Value, &'a ObjectId)>,
    /// Those with an owner that cannot be read, which so may descend from one.
    pub unknown: Vec<(ObjectId, Error)>,
}

/// Operators and StatefulSets are known to own claims. For other objects it is rare.
pub fn may_own_claims(object: &Value) -> bool {
    !is_built_in(object.group()) || deletes_claims_when_deleted(object)
}

/// The metadata of the claims that the garbage collector would delete.
pub async fn doomed_claims<'a>(
    view: &View,
    discovery: &Discovery,
    doomed: &'a Doomed<'_>,
) -> ApiResult<Descendants<'a>> {
    let is_lasting = |claim: &Value| claim.owners().iter().any(|owner| !is_ephemeral(claim.name(), owner));
    doomed_among(view, discovery, doomed, Listing::of(&Resource::claims()).metadata_only(), is_lasting).await
}

/// The objects of one kind that the garbage collector would delete, of those that are wanted.
pub async fn doomed_among<'a>(
    view: &View,
    discovery: &Discovery,
    doomed: &'a Doomed<'_>,
    listing: Listing,
    is_wanted: impl Fn(&Value) -> bool,
) -> ApiResult<Descendants<'a>> {
    let mut namespaces: BTreeSet<_> = doomed.values().map(|id| id.namespace.as_str()).collect();
    // Only an owner of cluster scope can have children there, or in any namespace.
    if namespaces.contains("") || !listing.resource.namespaced {
        namespaces.retain(|namespace| namespace.is_empty());
    }
    let mut all = Descendants::default();
    for namespace in namespaces {
        let is_candidate = |object: &Value| !object.owners().is_empty() && is_wanted(object);
        for object in view.list_where(&listing.clone().within(namespace), is_candidate).await? {
            match doomed_ancestor(view, discovery, &object, doomed).await {
                Read::Known(ancestor) => all.found.push((object, ancestor)),
                Read::Absent => {}
                Read::Unknown(why) => all.unknown.push((ObjectId::of(&object), why)),
            }
        }
    }
    Ok(all)
}

/// An object is collected once all of its owners have gone.
async fn doomed_ancestor<'a>(
    view: &View,
    discovery: &Discovery,
    child: &Value,
    doomed: &'a Doomed<'_>,
) -> Read<&'a ObjectId> {
    let (mut children, mut seen, mut ancestor) = (vec![child.clone()], HashSet::new(), None);
    let mut doubt = None;
    while let Some(child) = children.pop() {
        if child.owners().is_empty() {
            return Read::Absent;
        }
        for owner in child.owners().iter().filter(|owner| seen.insert(owner.text("/uid").to_owned())) {
            if let Some(id) = doomed.get(owner.text("/uid")) {
                ancestor = ancestor.or(Some(id));
                continue;
            }
            let Some(resource) = discovery.nearest(owner.api_version(), owner.kind()) else {
                if !discovery.unavailable.contains(owner.api_version()) {
                    // The collector cannot look it up either, and so leaves its children alone.
                    return Read::Absent;
                }
                doubt = Some(Error::new(format!("{} does not answer", owner.api_version())));
                continue;
            };
            match view.read(&resource.target(child.namespace(), owner.text("/name"))).await {
                Read::Known(live) if live.uid() == owner.text("/uid") => children.push(live),
                Read::Known(_) | Read::Absent => {}
                Read::Unknown(why) => doubt = Some(why),
            }
        }
    }
    match doubt {
        Some(why) => Read::Unknown(why),
        None => ancestor.map_or(Read::Absent, Read::Known),
    }
}
