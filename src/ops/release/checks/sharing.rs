//! Other releases that ship or use a CRD which changes.

use std::collections::{BTreeMap, BTreeSet};

use crate::base::text::some_of;

use crate::crd::Crd;
use crate::crd::diff::{Effect, diff};
use crate::crd::policy::is_older;
use crate::graph;

use crate::object::ObjectId;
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
    let (own, crds): (_, Vec<_>) = (state.own_releases(), changing.iter().map(|(live, ..)| *live).collect());
    let (mut findings, mut interests) = (Vec::new(), Interests::new());
    let others = graph::interests(view, state.release().driver, &crds, &own).await;
    if let Some(why) = crds.iter().find_map(|crd| others.unknown_since(crd.0)) {
        findings.push(Finding::not_checked("whether other releases ship or use the CRDs that change", why));
    }
    for it in others.found {
        interests.entry((it.release, if it.ships { "ships" } else { "uses" })).or_default().insert(it.crd);
    }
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
