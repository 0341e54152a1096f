//! Keeps owner references true. The garbage collector deletes a child within moments of its owner's uid going stale.

use std::collections::HashMap;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::edit;
use crate::cluster::{CONCURRENCY, Target};
use crate::object::managed::CHARTUP;
use crate::object::{Fields, ObjectId, common_namespace, set, set_owners};
use crate::plan::{Code, Finding};
use crate::runner::Run;
use crate::{Result, graph};

/// Points an object that is about to be created at its owners as they are now, and drops those that have gone.
pub async fn resolve(run: &Run, object: &mut Value) -> Result<()> {
    let mut references = Vec::new();
    for mut reference in object.owners().to_vec() {
        match present_uid(run, &reference, object.namespace()).await? {
            Some(uid) => {
                reference["uid"] = uid.into();
                references.push(reference);
            }
            None => {
                let (id, owner) = (ObjectId::of(object), format!("{}/{}", reference.kind(), reference.text("/name")));
                let message = format!("{id} comes back without its owner {owner}, which has gone");
                run.report(
                    Finding::new(Code::NotRestored, message, "with a reference to it, it would be collected at once")
                        .about([id]),
                );
            }
        }
    }
    set_owners(object, references);
    Ok(())
}

pub(super) async fn present_uid(run: &Run, reference: &Value, namespace: &str) -> Result<Option<String>> {
    let (api_version, kind) = (reference.api_version(), reference.kind());
    let discovery = run.discovery(|known| known.nearest(api_version, kind).is_some()).await?;
    let Some(resource) = discovery.nearest(api_version, kind) else { return Ok(None) };
    let target = resource.target(namespace, reference.text("/name"));
    if let Some(uid) = run.notes().owners.get(&target.id()) {
        return Ok(Some(uid.clone()));
    }
    let owner = run.view.get(&target).await?.filter(|owner| !owner.is_terminating());
    let uid = owner.map(|owner| owner.uid().to_owned());
    run.notes().owners.extend(uid.clone().map(|uid| (target.id(), uid)));
    Ok(uid)
}

pub async fn reparent(run: &Run, owners: &[(Target, String)]) -> Result<()> {
    let live = run.view.uids(owners.iter().map(|(target, _)| target)).await?;
    let renewed =
        owners.iter().filter_map(|(target, old)| Some((target, old.as_str(), live.get(&target.id())?.as_str())));
    let renewed: Vec<_> = renewed.filter(|(_, old, new)| old != new).collect();
    let new_uids: HashMap<_, _> =
        renewed.iter().map(|(target, old, new)| (*old, (target.namespace.as_str(), *new))).collect();
    // A child lives in its owner's namespace, unless the owner has none.
    let Some(namespace) = common_namespace(renewed.iter().map(|(target, ..)| target.namespace.as_str())) else {
        return Ok(());
    };
    let new_uid = |child: &Value, reference: &Value| {
        let (owners_namespace, uid) = new_uids.get(reference.text("/uid"))?;
        (owners_namespace.is_empty() || *owners_namespace == child.namespace()).then_some(*uid)
    };
    let repoint = |child: &mut Value| {
        let mut references = child.owners().to_vec();
        for reference in &mut references {
            if let Some(uid) = new_uid(child, reference) {
                reference["uid"] = uid.into();
            }
        }
        if references != child.owners() {
            set(child, &["metadata", "ownerReferences"], references);
        }
    };
    let discovery = run.discovery(|_| false).await?;
    let is_child = |object: &Value| object.owners().iter().any(|reference| new_uid(object, reference).is_some());
    let children = graph::children(&run.view, &discovery, namespace, is_child).await;
    let writer = run.writer().as_manager(CHARTUP);
    let edits: Vec<_> =
        children.found.iter().map(|(target, child)| edit(run, &writer, (target, ""), Some(child), repoint)).collect();
    stream::iter(edits).buffer_unordered(CONCURRENCY).try_collect::<Vec<_>>().await?;
    if let Some(why) = children.unlisted_kinds() {
        run.report(Finding::not_checked("whether restored owners have other children", why));
    }
    Ok(())
}
