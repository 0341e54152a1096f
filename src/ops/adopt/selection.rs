//! Finds the objects that `--select`, `--selector` and `--crd-group` name.

use std::collections::BTreeMap;

use futures::future::join_all;
use serde_json::Value;

use crate::base::text::{matches_glob, some_of};
use crate::cluster::{Discovery, Listing, Resource, Target, View};
use crate::crd::names_in_groups;
use crate::helm::manifest::Placed;
use crate::object::{Fields, ObjectId, ObjectRef};
use crate::plan::Finding;
use crate::{Error, Result};

#[derive(Debug, Default)]
pub struct Selection {
    /// Their names are globs.
    pub objects: Vec<ObjectRef>,
    pub labels: Option<String>,
    pub crd_groups: Vec<String>,
}

impl Selection {
    /// The live objects, whoever owns them. They are looked for in `namespace`, and wherever `rendered` has any.
    pub(super) async fn find(
        &self,
        view: &View,
        discovery: &Discovery,
        namespace: &str,
        rendered: &[Placed],
    ) -> Result<(Vec<(Target, Value)>, Vec<Finding>)> {
        let places = |resource: &Resource| {
            let of_kind = rendered
                .iter()
                .map(|placed| &placed.target)
                .filter(|target| target.id().is(&resource.group, &resource.kind));
            let all = of_kind.map(|target| target.namespace.as_str()).chain([if resource.namespaced {
                namespace
            } else {
                ""
            }]);
            all.map(|namespace| Listing::of(resource).within(namespace).metadata_only())
                .collect::<std::collections::BTreeSet<_>>()
        };
        let (mut found, mut findings) = (BTreeMap::<ObjectId, Target>::new(), Vec::new());
        let mut add = |flag: String, targets: Vec<Target>| {
            let none = || {
                Error::new(format!("{flag} matches nothing"))
                    .with_hint(format!("it is looked for in {namespace}, and among the release's objects"))
            };
            (!targets.is_empty())
                .then(|| found.extend(targets.into_iter().map(|target| (target.id(), target))))
                .ok_or_else(none)
        };
        // What a controller has made is that controller's, and Helm's records are nobody's objects.
        let is_adoptable = |object: &Value| {
            !object.owners().iter().any(|owner| owner["controller"] == true) && object.label("owner") != "helm"
        };
        for meant in &self.objects {
            let resource = discovery.meant(&meant.kind, "--select")?;
            let listings = meant
                .namespace
                .as_ref()
                .map_or_else(|| places(resource), |given| [Listing::of(resource).within(given).metadata_only()].into());
            let mut targets = Vec::new();
            for listing in listings {
                let matching = view
                    .list_where(&listing, |object| matches_glob(&meant.name, object.name()) && is_adoptable(object))
                    .await?;
                targets.extend(matching.iter().map(|object| resource.target_of(object)));
            }
            add(format!("--select {meant}"), targets)?;
        }
        if let Some(selector) = &self.labels {
            let kinds = discovery
                .listable()
                .into_iter()
                .filter(|it| !matches!(&*it.kind, "Event" | "Endpoints" | "EndpointSlice" | "Node"));
            let listings: Vec<_> =
                kinds.flat_map(places).map(|listing| listing.labelled(selector).impatient()).collect();
            let (mut targets, mut unlisted) = (Vec::new(), Vec::new());
            for (listing, result) in listings
                .iter()
                .zip(join_all(listings.iter().map(|listing| view.list_where(listing, is_adoptable))).await)
            {
                match result {
                    Ok(objects) => targets.extend(objects.iter().map(|object| listing.resource.target_of(object))),
                    Err(error) if error.is_invalid() => {
                        return Err(Error::from(error)
                            .context("--selector")
                            .with_hint("it is a label selector, as in app=web"));
                    }
                    Err(_) => unlisted.push(listing.resource.qualified()),
                }
            }
            if !unlisted.is_empty() {
                findings.push(Finding::not_checked(
                    "what else --selector matches",
                    format!("cannot list {}", some_of(unlisted, 4)),
                ));
            }
            add(format!("--selector {selector}"), targets)?;
        }
        for group in &self.crd_groups {
            let names = names_in_groups(view, Some(std::slice::from_ref(group))).await?;
            add(format!("--crd-group {group}"), names.iter().map(|name| Target::crd(name)).collect())?;
        }
        let mut live = view.get_many(found.values()).await?;
        Ok((found.into_iter().filter_map(|(id, target)| Some((target, live.remove(&id)?))).collect(), findings))
    }
}
