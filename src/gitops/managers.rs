//! Finds the HelmRelease or Application that manages a release.

use std::collections::BTreeSet;

use futures::future::join_all;
use serde_json::Value;

use super::{argo, flux};
use crate::cluster::{Absent, Discovery, Listing, View};
use crate::helm::Release;
use crate::object::{Fields, ObjectId};
use crate::{Error, Result};

pub enum Manager {
    /// The HelmRelease or Application.
    Found(Value),
    /// The objects name one that this cluster does not have.
    Absent(ObjectId),
    Unreadable(ObjectId, Error),
}

impl Manager {
    pub fn id(&self) -> ObjectId {
        match self {
            Self::Found(object) => ObjectId::of(object),
            Self::Absent(id) | Self::Unreadable(id, _) => id.clone(),
        }
    }

    /// `objects` are the release's, live or as rendered.
    pub async fn all_of(view: &View, discovery: &Discovery, release: &Release, objects: &[&Value]) -> Vec<Self> {
        let (flux, argo) =
            futures::join!(of_flux(view, discovery, release, objects), of_argo(view, discovery, objects));
        flux.into_iter().chain(argo).collect()
    }
}

/// All objects of a kind that need not be served, or those of one name.
async fn list(
    view: &View,
    discovery: &Discovery,
    (group, kind): (&str, &str),
    name: Option<&str>,
) -> Result<Vec<Value>> {
    let Some(resource) = discovery.preferred(group, kind) else { return Ok(Vec::new()) };
    let listing = name.iter().fold(Listing::of(resource), |all, name| all.where_field("metadata.name", name));
    Ok(view.list(&listing).await.or_absent()?.unwrap_or_default())
}

fn makes(helm_release: &Value, release: &Release) -> bool {
    let its = flux::release(helm_release);
    // A release of the same name in its target namespace would have the same objects.
    flux::is_local(helm_release)
        && its.name == release.name
        && (its.namespace == release.namespace || its.home() == release.home())
}

async fn of_flux(view: &View, discovery: &Discovery, release: &Release, objects: &[&Value]) -> Option<Manager> {
    let named = objects.iter().find_map(|object| flux::origin(object));
    let candidates = match (list(view, discovery, (flux::GROUP, flux::KIND), None).await, &named) {
        (Ok(all), _) => all,
        (Err(_), None) => return None,
        (Err(_), Some(id)) => {
            match view.get(&discovery.preferred(flux::GROUP, flux::KIND)?.target(&id.namespace, &id.name)).await {
                Ok(found) => Vec::from_iter(found),
                Err(error) => return Some(Manager::Unreadable(id.clone(), error.into())),
            }
        }
    };
    let found = candidates.into_iter().filter(|it| makes(it, release)).min_by_key(|it| it.flag("/spec/suspend"));
    found.map(Manager::Found).or(named.map(Manager::Absent))
}

async fn of_argo(view: &View, discovery: &Discovery, objects: &[&Value]) -> Vec<Manager> {
    let tracking: BTreeSet<_> = objects.iter().filter_map(|object| argo::tracker(object)).collect();
    let names: BTreeSet<_> =
        objects.iter().flat_map(|object| argo::instances(object)).chain(tracking.clone()).collect();
    let look = async |name: &str| {
        let id = ObjectId::new(argo::GROUP, argo::KIND, "", name);
        let has_them = |it: &Value| {
            argo::is_local(it)
                && (tracking.contains(name) || objects.iter().any(|object| argo::lists(it, &ObjectId::of(object))))
        };
        // Every chart sets the label, so that alone tells nothing.
        match list(view, discovery, (argo::GROUP, argo::KIND), Some(name)).await {
            Ok(all) => all
                .into_iter()
                .find(has_them)
                .map(Manager::Found)
                .or(tracking.contains(name).then_some(Manager::Absent(id))),
            Err(error) => tracking.contains(name).then_some(Manager::Unreadable(id, error)),
        }
    };
    let is_name = |name: &&&str| name.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c));
    join_all(Vec::from_iter(names.iter().filter(is_name).map(|name| look(name)))).await.into_iter().flatten().collect()
}

/// All that a cluster has.
pub struct Managers {
    pub helm_releases: Result<Vec<Value>>,
    pub applications: Result<Vec<Value>>,
}

impl Managers {
    pub async fn read(view: &View, discovery: &Discovery) -> Self {
        let all = |kind| list(view, discovery, kind, None);
        let (helm_releases, applications) =
            futures::join!(all((flux::GROUP, flux::KIND)), all((argo::GROUP, argo::KIND)));
        Self { helm_releases, applications }
    }

    /// The one that renders a release under its name.
    pub fn of(&self, release: &Release) -> Option<&Value> {
        let renders = |it: &&Value| {
            let is_it = |source| {
                let its = argo::release(it, source);
                (&its.namespace, &its.name) == (&release.namespace, &release.name)
            };
            argo::is_local(it) && argo::sources(it).iter().any(is_it)
        };
        let of_flux = self.helm_releases.iter().flatten().find(|it| makes(it, release));
        of_flux.or_else(|| self.applications.iter().flatten().find(renders))
    }

    /// The one that has this name in this namespace.
    pub fn named(&self, namespace: &str, name: &str) -> Option<&Value> {
        let mut all = self.helm_releases.iter().chain(&self.applications).flatten();
        all.find(|it| {
            it.name() == name && (it.namespace() == namespace || it["spec"]["destination"]["namespace"] == namespace)
        })
    }
}
