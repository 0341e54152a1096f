//! Data that would go with what is pruned or made anew, directly or through the garbage collector.

use std::collections::{BTreeSet, HashMap};

use futures::future::join_all;
use serde_json::Value;

use crate::cluster::{Cluster, Listing, Resource};
use crate::crd::Crd;
use crate::object::{Fields, ObjectId, is_built_in};
use crate::plan::{Code, Finding};
use crate::text::some_of;
use crate::upgrade::transition::Facts;

const LONGEST_CHAIN: usize = 4;

pub async fn check(cluster: &Cluster, facts: Facts<'_>) -> Vec<Finding> {
    let survey = facts.survey;
    let mut findings = Vec::new();
    let recreated = survey.items.iter().filter(|item| item.apply.recreate).filter_map(|item| item.live.as_ref());
    let replaced = survey
        .hooks
        .iter()
        .filter(|hook| replaces_data(&hook.object))
        .filter_map(|hook| survey.live.get(&hook.target.id()));
    let pruned = survey.pruned.iter().map(|pruned| &pruned.live);
    for (live, how) in
        pruned.clone().map(|it| (it, "pruned")).chain(recreated.clone().chain(replaced).map(|it| (it, "made anew")))
    {
        let id = ObjectId::of(live);
        if id.holds_data() {
            let hint = "to keep it, annotate it with helm.sh/resource-policy=keep; --allow data-deleted deletes it";
            findings.push(
                Finding::new(Code::DataDeleted, format!("{id} would be {how}, and its data lost"), hint).about([id]),
            );
        }
    }
    let cascades = |live: &&Value| live.kind() != "StatefulSet" && is_built_in(live.group());
    let doomed: HashMap<_, _> =
        pruned.chain(recreated.filter(cascades)).map(|live| (live.uid(), ObjectId::of(live))).collect();
    if doomed.is_empty() {
        return findings;
    }
    let (candidates, unchecked) = owned_data(cluster, facts, &doomed).await;
    let mut lost = HashMap::<_, BTreeSet<_>>::new();
    let mut verdicts = HashMap::new();
    for child in candidates
        .iter()
        .filter(|child| !doomed.contains_key(child.uid()) && !facts.standing.spares(&ObjectId::of(child)))
    {
        let key = child.at("/metadata/ownerReferences").to_string();
        if !verdicts.contains_key(&key) {
            verdicts.insert(key.clone(), doomed_ancestor(cluster, facts, child, &doomed).await);
        }
        if let Some(owner) = verdicts[&key] {
            lost.entry(owner).or_default().insert(ObjectId::of(child));
        }
    }
    for (owner, children) in lost {
        let message = format!("deleting {owner} would make the garbage collector delete {}", some_of(&children, 3));
        let hint = "remove their ownerReferences, or annotate the owner with helm.sh/resource-policy=keep; --allow data-deleted deletes them";
        findings.push(Finding::new(Code::DataDeleted, message, hint).about(children));
    }
    findings.extend(unchecked);
    findings
}

fn replaces_data(hook: &Value) -> bool {
    let policy = hook.annotation("helm.sh/hook-delete-policy");
    policy.is_empty() || policy.contains("before-hook-creation") || policy.contains("hook-succeeded")
}

/// The claims and the release's custom resources that have an owner.
async fn owned_data(
    cluster: &Cluster,
    facts: Facts<'_>,
    doomed: &HashMap<&str, ObjectId>,
) -> (Vec<Value>, Vec<Finding>) {
    // An ephemeral volume is meant to go with its pod.
    let is_owned = |object: &Value| object.owners().iter().any(|owner| owner.kind() != "Pod");
    let namespaces: BTreeSet<_> = doomed.values().map(|id| id.namespace.as_str()).collect();
    let namespaces = if namespaces.contains("") { BTreeSet::from([""]) } else { namespaces };
    let claims = join_all(namespaces.iter().map(|namespace| async move {
        let listing = Listing::of(&Resource::core("PersistentVolumeClaim")).within(namespace).metadata_only();
        Ok(cluster.list_where(&listing, is_owned).await?)
    }));
    let crds = facts.survey.crds.iter().filter_map(|name| facts.survey.live.get(&ObjectId::crd(name))).map(Crd);
    let resources = join_all(crds.map(|crd| async move {
        let keep = |found: &mut Vec<Value>, mut object: Value| {
            if is_owned(&object) && (object.owners().iter().any(|owner| doomed.contains_key(owner.text("/uid")))) {
                crate::object::take(&mut object, &["metadata", "managedFields"]);
                found.push(object);
            }
            Ok(())
        };
        crd.fold(cluster, crd.storage(), Listing::metadata_only, |_| Ok(Vec::new()), keep).await
    }));
    let (claims, resources): (Vec<crate::Result<_>>, _) = futures::join!(claims, resources);
    let (mut found, mut unchecked) = (Vec::new(), None);
    for result in claims.into_iter().chain(resources) {
        match result {
            Ok(objects) => found.extend(objects),
            Err(error) => unchecked = Some(Finding::not_checked("what the pruned objects own", error)),
        }
    }
    (found, unchecked.into_iter().collect())
}

/// An object is collected once all of its owners have gone.
async fn doomed_ancestor<'a>(
    cluster: &Cluster,
    facts: Facts<'_>,
    child: &Value,
    doomed: &'a HashMap<&str, ObjectId>,
) -> Option<&'a ObjectId> {
    let mut child = child.clone();
    for _ in 0..LONGEST_CHAIN {
        let (gone, staying): (Vec<_>, Vec<_>) =
            child.owners().iter().partition(|owner| doomed.contains_key(owner.text("/uid")));
        let owner = match staying[..] {
            [] => return doomed.get(gone.first()?.text("/uid")),
            [owner] => owner,
            _ => return None,
        };
        let resource = facts.standing.discovery.nearest(owner.api_version(), owner.kind())?;
        child = cluster.get(&resource.target(child.namespace(), owner.text("/name"))).await.ok()??;
    }
    None
}
