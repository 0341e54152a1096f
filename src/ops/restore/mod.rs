//! Plans that make backups, and that bring back what one holds.

mod build;
mod create;
mod limits;
mod selection;
pub mod steps;

use crate::graph;
use std::collections::{BTreeSet, HashMap};

pub use create::{Subject, plan_backup};
pub use selection::Selection;
use serde_json::Value;

use crate::cluster::{Listing, Resource, Target, View};
use crate::crd::Crd;
use crate::crd::impact::Judge;
use crate::object::{Fields, ObjectId};
use crate::plan::impact::findings_of;
use crate::plan::{Code, Finding, Plan};
use crate::steps::rights;
use crate::store::{Backup, Role};
use crate::{Error, Result};

#[derive(Debug, Default)]
pub struct RestoreRequest {
    pub selection: Selection,
    /// Objects that exist become as they were too.
    pub overwrite: bool,
    pub other_cluster: bool,
    /// The plan is only for reading, perhaps by somebody who may not write.
    pub for_review: bool,
}

/// What is to come back, and what the cluster has of it.
struct Facts {
    crds: Vec<Value>,
    objects: Vec<(Target, Value)>,
    records: Vec<(Target, Value)>,
    /// Without `overwrite`, only the metadata of custom resources.
    live: HashMap<ObjectId, Value>,
    /// Children that an earlier restore has left with their owners' old uids.
    orphans: Vec<ObjectId>,
    findings: Vec<Finding>,
}

pub async fn plan_restore(view: &View, backup: &Backup, request: &RestoreRequest) -> Result<Plan> {
    backup.verify()?;
    let identity = view.identity().await?;
    if !identity.is_same(&backup.index.cluster) && !request.other_cluster {
        return Err(Error::new(format!(
            "backup {} is of another cluster, at {}",
            backup.index.id, backup.index.cluster.server
        ))
        .with_hint("choose that one with --kube-context, or restore into this one with --other-cluster"));
    }
    let mut facts = request.selection.read(backup)?;
    for lack in backup.index.lacking.iter().filter(|lack| facts.crds.iter().any(|crd| crd.name() == lack.crd)) {
        let message = format!("the backup lacks the objects of {}, which could not be read: {}", lack.crd, lack.reason);
        facts.findings.push(Finding::new(Code::NotRestored, message, "").about([ObjectId::crd(&lack.crd)]));
    }
    observe(view, backup, &mut facts, request.overwrite).await?;
    for saved in facts.crds.iter().filter(|_| request.overwrite) {
        // An older CRD can cost the objects that came after the backup their data.
        let Some(live) =
            facts.live.get(&ObjectId::of(saved)).filter(|live| live["spec"]["versions"] != saved["spec"]["versions"])
        else {
            continue;
        };
        let restored: BTreeSet<_> = facts.objects.iter().map(|(target, _)| target.id()).collect();
        let others = |object| Some(object).filter(|object| !restored.contains(&ObjectId::of(object)));
        let impact = Judge::new(Some(Crd(live)), Crd(saved)).survey(view, others).await?;
        facts.findings.extend(findings_of(Crd(saved), &impact, ""));
    }
    limits::note(view, backup, &mut facts, request).await?;
    let owners = build::renewed(&facts, request);
    if !owners.is_empty() && owners.iter().all(|(target, _)| facts.live.contains_key(&target.id())) {
        let uids: BTreeSet<_> = owners.iter().map(|(_, uid)| uid.as_str()).collect();
        let is_orphan = |child: &Value| child.owners().iter().any(|owner| uids.contains(owner.text("/uid")));
        let namespace = &owners[0].0.namespace;
        let namespace = if owners.iter().all(|(target, _)| target.namespace == *namespace) { namespace } else { "" };
        let children = graph::children(view, &view.discover().await?, namespace, is_orphan).await;
        facts.orphans = children.found.iter().map(|(target, _)| target.id()).collect();
    }
    let mut plan = build::plan(facts, identity, &backup.index.id, request);
    plan.findings.extend(rights::check(view, &plan.needs(|_| false), request.for_review).await);
    Ok(plan)
}

async fn observe(view: &View, backup: &Backup, facts: &mut Facts, whole: bool) -> Result<()> {
    let is_listed =
        |target: &Target| backup.index.entries(Role::CustomResources).any(|entry| entry.resource == target.resource);
    let namespaces: BTreeSet<_> =
        facts.objects.iter().chain(&facts.records).map(|(target, _)| target.namespace.as_str()).collect();
    let namespaces: Vec<_> =
        namespaces.into_iter().filter(|it| !it.is_empty()).map(|it| Resource::namespaces().target("", it)).collect();
    let mut targets: Vec<_> = facts.crds.iter().map(|crd| Target::crd(crd.name())).collect();
    targets.extend(facts.objects.iter().map(|(target, _)| target.clone()).filter(|target| !is_listed(target)));
    facts.live = view.get_many(&targets).await?;
    let read = futures::future::join_all(namespaces.iter().map(|namespace| view.get(namespace))).await;
    for (namespace, found) in namespaces.iter().zip(read) {
        match found {
            // Whoever has rights in a namespace alone cannot make it either.
            Err(error) if error.is_denied() => _ = facts.live.insert(namespace.id(), Value::Null),
            found => facts.live.extend(found?.map(|live| (namespace.id(), live))),
        }
    }
    for saved in &facts.crds {
        let (Some(live), Some(entry)) =
            (facts.live.get(&ObjectId::of(saved)).cloned(), backup.resources_of(saved.name()))
        else {
            continue;
        };
        let shape = |listing: Listing| if whole { listing } else { listing.metadata_only() };
        let keep = |found: &mut Vec<_>, object: Value| {
            found.push((ObjectId::of(&object), object));
            Ok(())
        };
        facts.live.extend(Crd(&live).fold(view, &entry.resource.version, shape, |_| Ok(Vec::new()), keep).await?);
    }
    // Old records beside newer ones would give a release two deployed revisions.
    let mut absent = Vec::new();
    for (target, holder) in std::mem::take(&mut facts.records) {
        let siblings = Listing::of(&target.resource)
            .within(&target.namespace)
            .labelled(&format!("owner=helm,name={}", holder.label("name")));
        if view.list(&siblings.metadata_only()).await?.is_empty() {
            absent.push((target, holder));
        }
    }
    facts.records = absent;
    Ok(())
}
