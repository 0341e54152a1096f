//! Keeps the garbage collector from taking along what a deletion was not meant for.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Value, json};

use super::edit;
use crate::Result;
use crate::base::text::{count, some_of};
use crate::cluster::{Resource, Target, View};
use crate::graph::{self, Doomed};
use crate::object::managed::{self, CHARTUP};
use crate::object::{Fields, ObjectId, is_built_in, set_owners};
use crate::plan::{Code, Finding, Severity};
use crate::runner::Run;

pub async fn detach(run: &Run, owners: &[Target], except: &[Target], is_undoing: bool) -> Result<()> {
    let live = super::delete::find_all(run, owners).await?;
    claims(run, &live.iter().map(|(id, owner)| (owner.uid(), id.clone())).collect(), except).await?;
    if is_undoing {
        // A move's copies are dropped later. The collector would set off their finalizers, and keep no copy of them.
        let copies = Vec::from_iter(except.iter().filter(|it| it.resource != Resource::claims()).cloned());
        let live = super::delete::find_all(run, &copies).await?;
        let owned = |it: &Target| Some(it.in_version_of(live.get(&it.id()).filter(|live| !live.owners().is_empty())?));
        anchor_all(run, &Vec::from_iter(copies.iter().filter_map(owned))).await?;
    }
    let roots = Vec::from_iter(live.values());
    if roots.is_empty() { Ok(()) } else { others(run, &roots, except, is_undoing).await }
}

/// A reference to a namespace, as an owner that stays.
pub async fn anchor(view: &View, namespace: &str) -> Result<Option<Value>> {
    if namespace.is_empty() {
        return Ok(None);
    }
    let live = match view.get_metadata(&Resource::namespaces().target("", namespace)).await {
        Err(error) if error.is_denied() => None,
        live => live?,
    };
    Ok(live.map(|live| json!({"apiVersion": "v1", "kind": "Namespace", "name": namespace, "uid": live.uid()})))
}

/// The patch that keeps a child from the garbage collector. An operator puts back an owner that is taken off, and leaves one more.
pub fn anchored(child: &Value, anchor: Option<&Value>) -> Value {
    let others = child.owners().iter().filter(|owner| Some(*owner) != anchor);
    json!({"metadata": {"ownerReferences": anchor.map(|anchor| Vec::from_iter(others.chain([anchor])))}})
}

pub async fn anchor_all(run: &Run, children: impl IntoIterator<Item = &Target>) -> Result<()> {
    let (writer, mut anchors) = (run.writer().as_manager(CHARTUP), HashMap::new());
    for target in Vec::from_iter(children) {
        if !anchors.contains_key(&target.namespace) {
            anchors.insert(&target.namespace, anchor(&run.view, &target.namespace).await?);
        }
        let anchor = anchors[&target.namespace].as_ref();
        edit(run, &writer, (target, ""), None, |live| json_patch::merge(live, &anchored(live, anchor))).await?;
    }
    Ok(())
}

pub async fn claims_of(run: &Run, owner: &Value) -> Result<()> {
    let id = ObjectId::of(owner);
    match id.holds_data() || id.namespace.is_empty() {
        true => Ok(()),
        false => claims(run, &Doomed::from([(owner.uid(), id)]), &[]).await,
    }
}

/// An operator or a hook may have made claims for an object, and they may hold data already.
async fn claims(run: &Run, doomed: &Doomed<'_>, except: &[Target]) -> Result<()> {
    let discovery = run.discovery(|_| true).await?;
    let claims = match graph::doomed_claims(&run.view, &discovery, doomed).await {
        Err(error) if error.is_denied() => {
            run.report(Finding::not_checked("whether the deleted objects own claims", error));
            return Ok(());
        }
        claims => claims?,
    };
    for (claim, why) in claims.unknown {
        run.report(
            Finding::not_checked(format!("whether {claim} goes with the deleted objects"), why)
                .at(Severity::Warning)
                .about([claim]),
        );
    }
    for (claim, owner) in claims.found {
        let target = Resource::claims().target_of(&claim);
        if !except.contains(&target) {
            release(run, &target, |_| true, &format!("{owner}: it may hold data by now")).await?;
        }
    }
    Ok(())
}

async fn release(run: &Run, target: &Target, is_doomed: impl Fn(&Value) -> bool, owner: &str) -> Result<()> {
    let change = |live: &mut Value| {
        let staying = Vec::from_iter(live.owners().iter().filter(|owner| !is_doomed(owner)).cloned());
        set_owners(live, staying);
    };
    edit(run, &run.writer().as_manager(CHARTUP), (target, ""), None, change).await?;
    let message = format!("{target} stays without its owner {owner}");
    run.report(Finding::new(Code::ObjectKept, message, "delete it by hand if it is not needed").about([target]));
    Ok(())
}

/// Whether a child was there before the object that it now descends from.
fn is_older(child: &Value, root: &Value) -> bool {
    let [born, root_born] = [child, root].map(|it| it.text("/metadata/creationTimestamp"));
    // Times count whole seconds. Whoever makes a child writes its owner together with its content.
    let only_adopts = |entry: &Value| {
        entry.entries("/fieldsV1").count() == 1 && !entry.at("/fieldsV1/f:metadata/f:ownerReferences").is_null()
    };
    let writers = managed::entries(child).iter().filter(|entry| !managed::is_subresource(entry));
    born < root_born || (born == root_born && writers.clone().count() > 1 && writers.clone().any(only_adopts))
}

/// Spares what is older than its root or holds data, when undoing, and copies the data of what goes.
async fn others(run: &Run, roots: &[&Value], except: &[Target], is_undoing: bool) -> Result<()> {
    let mut namespaces: BTreeSet<_> = roots
        .iter()
        .filter(|root| !root.namespace().is_empty() || !is_built_in(root.group()))
        .map(|root| root.namespace())
        .collect();
    namespaces.extend(run.releases.first().filter(|_| namespaces.is_empty()).map(|release| release.home()));
    if namespaces.contains("") {
        namespaces = BTreeSet::from([""]);
    }
    // Their controllers take these back, or make them again.
    let is_kept_elsewhere = |it: &Value| {
        matches!(it.kind(), "Pod" | "ReplicaSet" | "ControllerRevision" | "EndpointSlice" | "PersistentVolumeClaim")
    };
    let except: BTreeSet<_> = except.iter().map(Target::id).collect();
    let discovery = run.discovery(|_| false).await?;
    let mut owned = Vec::new();
    for namespace in namespaces {
        let children =
            graph::children(&run.view, &discovery, namespace, |it| !it.owners().is_empty() && !is_kept_elsewhere(it))
                .await;
        // Few users can list every kind, and what is pruned seldom owns more than these.
        let is_notable = is_undoing
            || roots.iter().any(|root| !is_built_in(root.group()))
            || ["Secret", "ConfigMap"].iter().any(|kind| children.lacks(&Resource::core(kind)));
        if let Some(why) = children.unlisted_kinds().filter(|_| is_notable) {
            run.report(Finding::not_checked("what else the deleted objects own", why));
        }
        owned.extend(children.found.into_iter().filter(|(target, _)| !except.contains(&target.id())));
    }
    let mut doomed: HashMap<String, &Value> = roots.iter().map(|root| (root.uid().to_owned(), *root)).collect();
    let mut going = Vec::new();
    loop {
        let root_of = |owner: &Value| doomed.get(owner.text("/uid")).copied();
        let next: Vec<_> =
            owned.extract_if(.., |(_, child)| child.owners().iter().all(|owner| root_of(owner).is_some())).collect();
        if next.is_empty() {
            break;
        }
        for (target, child) in next {
            let (id, root) = (target.id(), doomed[child.owners()[0].text("/uid")]);
            if doomed.contains_key(child.uid()) {
                continue;
            } else if is_undoing && (is_older(&child, root) || id.holds_data() || id.is_crd()) {
                let why = if is_older(&child, root) { "it was there before" } else { "it may hold data by now" };
                release(
                    run,
                    &target,
                    |owner| doomed.contains_key(owner.text("/uid")),
                    &format!("{}: {why}", ObjectId::of(root)),
                )
                .await?;
            } else {
                doomed.insert(child.uid().to_owned(), root);
                // An upgrade that prunes a CronJob means its Jobs to go too.
                let is_data = id.is("", "Secret") || id.is("", "ConfigMap") || !is_built_in(&id.group);
                going.extend((is_undoing || is_data || !is_built_in(root.group())).then_some(target));
            }
        }
    }
    let copies = Vec::from_iter(run.view.get_many(&going).await?.into_values());
    if !copies.is_empty() {
        let (path, ids) = (run.backup.keep_displaced(&copies)?, BTreeSet::from_iter(copies.iter().map(ObjectId::of)));
        let message = format!(
            "the garbage collector deletes {} with their owners: {}",
            count(ids.len(), "object"),
            some_of(&ids, 3)
        );
        let finding = Finding::new(Code::DataDeleted, message, format!("a copy is in {}", path.display()));
        run.report(finding.at(Severity::Note).about_many(&ids));
    }
    Ok(())
}
