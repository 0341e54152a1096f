//! Data that would go with what is pruned, recreated or scaled down, directly or through the garbage collector.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use serde_json::Value;

use crate::base::text::{count, some_of};
use crate::cluster::{Listing, Resource, View};
use crate::crd::Crd;
use crate::graph::{self, Descendants, Doomed};
use crate::object::workload::scales_claims_away;
use crate::object::{Fields, ObjectId, is_built_in};
use crate::ops::release::transition::Facts;
use crate::plan::{Code, Finding, Severity};
use crate::{Error, Result};

pub async fn check(facts: Facts<'_>) -> Vec<Finding> {
    // Owners are known by their uids, which only what exists has.
    let view = &facts.view.present();
    let (survey, mut findings) = (facts.survey, Vec::new());
    let recreated = survey.items.iter().filter(|item| item.apply.recreate).filter_map(|item| item.live.as_ref());
    let replaced = survey
        .hooks
        .iter()
        .filter(|hook| is_replaced(&hook.object))
        .filter_map(|hook| survey.live.get(&hook.target.id()));
    let pruned = survey.pruned.iter().map(|pruned| &pruned.live);
    for (live, how) in
        pruned.clone().map(|it| (it, "pruned")).chain(recreated.clone().chain(replaced).map(|it| (it, "recreated")))
    {
        let id = ObjectId::of(live);
        if id.holds_data() {
            let hint = "to keep it, annotate it with helm.sh/resource-policy=keep";
            findings.push(
                Finding::new(Code::DataDeleted, format!("{id} would be {how}, and its data lost"), hint)
                    .about([id])
                    .or_waive("deletes it", facts.namespace()),
            );
        }
    }
    for crd in pruned.clone().filter(|live| ObjectId::of(live).is_crd()) {
        findings.push(pruned_crd(view, Crd(crd)).await);
    }
    let shrinking = survey
        .items
        .iter()
        .filter(|item| item.live.as_ref().is_some_and(|live| scales_claims_away(live, &item.planned)));
    findings.extend(shrinking.map(|item| Finding::scaled_away(&item.id())));

    for hook in survey.hooks.iter().filter_map(|hook| survey.live.get(&hook.target.id())) {
        if let Some(rival) = facts.state.rival(hook) {
            let message = format!("a hook would replace {}, which belongs to release {rival}", ObjectId::of(hook));
            findings.push(
                Finding::new(Code::ForeignOwner, message, "give the hook another name, or use --no-hooks")
                    .about([ObjectId::of(hook)]),
            );
        }
    }

    let cascades = |live: &&Value| live.kind() != "StatefulSet" && is_built_in(live.group());
    let doomed: Doomed =
        pruned.chain(recreated.filter(cascades)).map(|live| (live.uid(), ObjectId::of(live))).collect();
    if doomed.is_empty() {
        return findings;
    }
    let crds = survey.crds.iter().filter_map(|name| survey.live.get(&ObjectId::crd(name))).map(Crd);
    let discovery = &facts.state.discovery;
    let holders =
        [Resource::namespaces(), Resource::volumes(), Resource::crds()].map(|kind| Listing::of(&kind).metadata_only());
    // An operator deletes a database's claims by its finalizer, whoever owns them.
    let of_operators: Doomed =
        doomed.iter().filter(|(_, id)| !is_built_in(&id.group)).map(|(uid, id)| (*uid, id.clone())).collect();
    let (claims, databases, others, mut results) = futures::join!(
        graph::doomed_claims(view, discovery, &doomed),
        graph::doomed_among(
            view,
            discovery,
            &of_operators,
            Listing::of(&Resource::apps("StatefulSet")),
            graph::makes_claims
        ),
        join_all(holders.map(|listing| graph::doomed_among(view, discovery, &doomed, listing, |_| true))),
        join_all(crds.map(|crd| doomed_resources(view, crd, &doomed)))
    );

    let claims =
        claims.inspect_err(|error| findings.push(unknown_claims(facts, error.clone().into()))).unwrap_or_default();
    // A move takes a database's claims along.
    for descendants in [Ok(claims)].into_iter().chain((!facts.state.is_moving()).then_some(databases)).chain(others) {
        match descendants {
            Ok(Descendants { found, unknown }) => {
                results.push(Ok(found.into_iter().map(|(child, owner)| (ObjectId::of(&child), owner)).collect()));
                findings.extend(unknown.into_iter().filter(|(child, _)| !facts.state.spares(child)).map(unknown_owner));
            }
            Err(error) => results.push(Err(error.into())),
        }
    }
    let (mut lost, mut unchecked) = (BTreeMap::<_, BTreeSet<_>>::new(), None);
    let doomed: BTreeSet<_> = doomed.values().collect();
    let goes_anyway = |child: &ObjectId| doomed.contains(child) || facts.state.spares(child);
    for result in results {
        match result {
            Ok(found) => found
                .into_iter()
                .filter(|(child, _)| !goes_anyway(child))
                .for_each(|(child, owner)| _ = lost.entry(owner).or_default().insert(child)),
            Err(error) => unchecked = Some(Finding::not_checked("what the pruned objects own", error)),
        }
    }
    for (owner, children) in lost {
        let message = format!("deleting {owner} would make the garbage collector delete {}", some_of(&children, 3));
        let hint = "remove their ownerReferences, or annotate the owner with helm.sh/resource-policy=keep";
        findings.push(
            Finding::new(Code::DataDeleted, message, hint).about(children).or_waive("deletes them", facts.namespace()),
        );
    }
    findings.extend(unchecked);
    findings
}

/// Only a controller prunes one.
async fn pruned_crd(view: &View, crd: Crd<'_>) -> Finding {
    let held = crd.count_objects(view).await;
    let message = match &held {
        Ok(0) => format!("CRD {} would be pruned; it holds no objects", crd.name()),
        Ok(number) => format!("CRD {} would be pruned, and its {} with it", crd.name(), count(*number, "object")),
        Err(error) => {
            format!("CRD {} would be pruned with all its objects, which cannot be listed: {error}", crd.name())
        }
    };
    let hint = "to keep it, annotate it with helm.sh/resource-policy=keep before the merge";
    let finding = Finding::new(Code::DataDeleted, message, hint).about([ObjectId::crd(crd.name())]);
    if matches!(held, Ok(0)) { finding.at(Severity::Warning) } else { finding.or_waive("deletes them", "") }
}

fn is_replaced(hook: &Value) -> bool {
    let policy = hook.annotation("helm.sh/hook-delete-policy");
    policy.is_empty() || policy.contains("before-hook-creation") || policy.contains("hook-succeeded")
}

/// The objects of a CRD whose owners are all doomed, each with the first of those.
async fn doomed_resources<'a>(
    view: &View,
    crd: Crd<'_>,
    doomed: &'a Doomed<'_>,
) -> Result<Vec<(ObjectId, &'a ObjectId)>> {
    let keep = |found: &mut Vec<_>, object: Value| {
        let owners: Option<Vec<_>> = object.owners().iter().map(|owner| doomed.get(owner.text("/uid"))).collect();
        found.extend(owners.and_then(|owners| Some((ObjectId::of(&object), *owners.first()?))));
        Ok(())
    };
    crd.fold(view, crd.storage(), Listing::metadata_only, |_| Ok(Vec::new()), keep).await
}

fn unknown_claims(facts: Facts, why: Error) -> Finding {
    let may_own = |live: &&Value| graph::may_own_claims(live);
    let owners: Vec<_> =
        facts.survey.pruned.iter().map(|pruned| &pruned.live).filter(may_own).map(ObjectId::of).collect();
    let finding =
        Finding::not_checked("whether what is deleted owns claims", why).with_hint("get the right to list claims");
    finding
        .at(if owners.is_empty() { Severity::Warning } else { Severity::Blocker })
        .about(owners)
        .or_waive("goes on without knowing", facts.namespace())
}

fn unknown_owner((claim, why): (ObjectId, Error)) -> Finding {
    let finding =
        Finding::not_checked(format!("whether {claim} goes with what is deleted, since an owner cannot be read"), why);
    finding
        .with_hint("get the right to read its owners")
        .at(Severity::Blocker)
        .about([&claim])
        .or_waive("lets it go", &claim.namespace)
}
