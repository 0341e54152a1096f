//! The releases that ship or use a CRD.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::Error;
use crate::cluster::{ApiError, Listing, View};
use crate::crd::Crd;
use crate::helm::manifest::{self, crd_names};
use crate::helm::{Driver, Record};
use crate::object::{Fields, ObjectId};

/// What one release has to do with one CRD.
pub struct Interest {
    /// As `namespace/name`.
    pub release: String,
    pub crd: String,
    pub ships: bool,
    /// What it ships, unless that is in a subchart's `crds/`, which no record holds.
    pub definition: Option<Value>,
    /// Those of its manifest's objects that are of the CRD.
    pub objects: Vec<Value>,
    /// When the server made its record.
    pub since: String,
}

#[derive(Default)]
pub struct Interests {
    pub found: Vec<Interest>,
    unlisted: Option<Error>,
    /// When each record that cannot be decoded was made.
    corrupt: Vec<(String, Error)>,
}

impl Interests {
    /// Why there may be more of them in what was made at this time. An older record cannot have come to need that.
    pub fn unknown_since(&self, made: &Value) -> Option<&Error> {
        let later = self.corrupt.iter().find(|(since, _)| **since >= *made.text("/metadata/creationTimestamp"));
        self.unlisted.as_ref().or(later.map(|(_, why)| why))
    }
}

/// Of the revisions that are in force or underway, in all namespaces, but for the `own` releases.
pub async fn interests(view: &View, driver: Driver, crds: &[Crd<'_>], own: &[String]) -> Interests {
    let listing = Listing::of(&driver.resource())
        .labelled("owner=helm,status notin (superseded,failed,uninstalled)")
        .page_size(25);
    let visit = |interests: &mut Interests, holder: Value| {
        let release = format!("{}/{}", holder.namespace(), holder.label("name"));
        if !own.contains(&release) {
            let since = holder.text("/metadata/creationTimestamp");
            match Record::decode(&holder) {
                Ok(record) => interests.found.extend(of_record(&record, crds, &release, since)),
                Err(why) => interests.corrupt.push((since.into(), why)),
            }
        }
        Ok::<_, ApiError>(())
    };
    let listed = view.fold(&listing, || Ok(Interests::default()), visit).await;
    listed.unwrap_or_else(|why| Interests { unlisted: Some(why.into()), ..Interests::default() })
}

fn of_record(record: &Record, crds: &[Crd], release: &str, since: &str) -> Vec<Interest> {
    // Parsing is the slow part, and most releases never mention the group.
    let mentions = |text: &str| crds.iter().any(|crd| text.contains(crd.group()));
    let texts =
        record.crd_files().map(|(_, text)| text).chain([record.manifest().to_owned()]).filter(|text| mentions(text));
    let all: Vec<_> = texts.flat_map(|text| manifest::parse(&text, "").unwrap_or_default()).collect();
    let in_folder = if record.crd_names().next().is_some() { crd_names(record) } else { BTreeSet::new() };
    let interest = |crd: &Crd| {
        let definition = all.iter().find(|object| ObjectId::of(object) == ObjectId::crd(crd.name())).cloned();
        let objects: Vec<_> = all.iter().filter(|object| crd.defines(object.group(), object.kind())).cloned().collect();
        let ships = definition.is_some() || in_folder.contains(crd.name());
        (ships || !objects.is_empty()).then(|| Interest {
            release: release.into(),
            crd: crd.name().into(),
            ships,
            definition,
            objects,
            since: since.into(),
        })
    };
    crds.iter().filter_map(interest).collect()
}
