//! Other releases that ship or use a CRD which changes.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::base::text::some_of;
use crate::cluster::{ApiError, Listing};
use crate::crd::Crd;
use crate::crd::diff::{Effect, diff};
use crate::crd::policy::is_older;
use crate::helm::Record;
use crate::helm::manifest::{self, crd_names};
use crate::object::{Fields, ObjectId};
use crate::ops::release::transition::Facts;
use crate::plan::{Code, Finding, Operation};

/// By the release and what it does, the CRDs concerned.
type Interests = BTreeMap<(String, &'static str), BTreeSet<String>>;

pub async fn check(Facts { view, state, survey, goal, .. }: Facts<'_>) -> Vec<Finding> {
    let pairs = survey.crd_items().filter_map(|item| Some((Crd(item.live.as_ref()?), Crd(&item.planned))));
    let changing: Vec<_> =
        pairs.map(|(live, new)| (live, new, diff(live, new))).filter(|(.., changes)| !changes.is_empty()).collect();
    if changing.is_empty() {
        return Vec::new();
    }
    let release = state.release();
    let donor = state.donor.iter().find_map(|donor| donor.release.as_ref()).map(ToString::to_string);
    let listing = Listing::of(&release.driver.resource()).labelled("owner=helm,status=deployed").page_size(25);
    let visit = |interests: &mut Interests, holder: Value| {
        let other = format!("{}/{}", holder.namespace(), holder.label("name"));
        if let Some(Ok(record)) =
            (other != release.to_string() && Some(&other) != donor.as_ref()).then(|| Record::decode(&holder))
        {
            for (verb, name) in interests_of(&record, changing.iter().map(|(live, ..)| *live)) {
                interests.entry((other.clone(), verb)).or_default().insert(name);
            }
        }
        Ok::<_, ApiError>(())
    };
    let mut findings = Vec::new();
    let interests = view.fold(&listing, || Ok(Interests::new()), visit).await.unwrap_or_else(|error| {
        findings.push(Finding::not_checked("whether other releases ship or use the CRDs that change", error));
        Interests::new()
    });
    for ((other, verb), names) in &interests {
        let hint = match *verb {
            "ships" => {
                "its next upgrade may change them again; let one release own them, and give the other --crd-policy create"
            }
            _ => "check that its objects fit the new schemas",
        };
        let message = format!("release {other} {verb} CRDs that change: {}", some_of(names, 3));
        findings.push(Finding::new(Code::CrdShared, message, hint).about(names.iter().map(|name| ObjectId::crd(name))));
    }
    for (live, new, changes) in changing.iter().filter(|_| goal.operation != Operation::Rollback) {
        let shipper = interests.iter().find(|((_, verb), names)| *verb == "ships" && names.contains(live.name()));
        let only_removes = changes.iter().any(|it| it.effect == Effect::FieldRemoved)
            && !changes.iter().any(|it| it.effect == Effect::FieldAdded);
        let evidence = match (is_older(new.0, live.0), shipper) {
            (Some((ours, theirs)), _) => format!("is older ({ours}) than the cluster's ({theirs})"),
            (None, Some(((other, _), _))) if only_removes => {
                format!("looks older than the cluster's, which {other} ships too: it only removes fields")
            }
            _ => continue,
        };
        let message = format!("the chart's CRD {} {evidence}", live.name());
        findings.push(
            Finding::new(Code::CrdShared, message, "--crd-policy create leaves it as it is")
                .about([ObjectId::crd(live.name())]),
        );
    }
    findings
}

fn interests_of<'a>(record: &Record, crds: impl Iterator<Item = Crd<'a>> + Clone) -> Vec<(&'static str, String)> {
    // Parsing is the slow part, and most releases never mention the group.
    let mentions = |text: &str| crds.clone().any(|crd| text.contains(crd.group()));
    let objects = if mentions(record.manifest()) {
        manifest::parse(record.manifest(), "").unwrap_or_default()
    } else {
        Vec::new()
    };
    let may_ship = record.crd_names().next().is_some() || record.crd_files().any(|(_, text)| mentions(&text));
    let in_folder = if may_ship { crd_names(record) } else { BTreeSet::new() };
    let interest = |crd: Crd| {
        let ships = in_folder.contains(crd.name())
            || objects.iter().any(|object| ObjectId::of(object) == ObjectId::crd(crd.name()));
        let uses = objects.iter().any(|object| crd.defines(object.group(), object.kind()));
        (ships || uses).then(|| (if ships { "ships" } else { "uses" }, crd.name().to_owned()))
    };
    crds.clone().filter_map(interest).collect()
}
