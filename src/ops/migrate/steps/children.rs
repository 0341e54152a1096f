//! Moves children between old objects and their copies.

use std::collections::{HashMap, HashSet};

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::copies::STOP_THE_WRITER;
use super::{living, writer};
use crate::base::shared::Shared;
use crate::base::text::some_of;
use crate::cluster::{CONCURRENCY, Listing, Resource, Target};
use crate::graph::{self, Children};
use crate::object::merge::{Winner, three_way};
use crate::object::{Fields, set};
use crate::ops::migrate::lineage::{self, Lineage, MADE_BY};
use crate::ops::migrate::rules::future_uid;
use crate::plan::migration::{Checksums, Extent, OwnerChange, Pair};
use crate::plan::{Code, Finding};
use crate::runner::{ById, Run};
use crate::steps::{edit, revert};
use crate::{Error, Result};

/// By an owner's uid, its successor with that one's uid.
type Successors = HashMap<String, (Target, String)>;

fn with_real_uid(value: &Value, old_uid: &str, copy_uid: &str) -> Value {
    serde_json::from_str(&value.to_string().replace(&future_uid(old_uid), copy_uid)).unwrap_or_else(|_| value.clone())
}

fn gone(owner: &Target) -> Error {
    Error::new(format!("its new owner {owner} has been deleted"))
}

/// Gives the checksums of what it made.
pub async fn create(run: &Run, target: &Target, object: &Value, owner: &OwnerChange) -> Result<Value> {
    let live = living(run, &owner.to).await?.ok_or_else(|| gone(&owner.to))?;
    let mut object = with_real_uid(object, owner.from_uid.as_deref().unwrap_or_default(), live.uid());
    set(&mut object, &["metadata", "annotations", MADE_BY], run.id.as_str());
    Ok(serde_json::json!(Checksums::of(&revert::create(run, target, &object).await?.0)))
}

pub async fn repoint(
    run: &Run,
    target: &Target,
    owners: &[OwnerChange],
    mut patch: Value,
    before: Option<&Value>,
) -> Result<()> {
    let mut successors = Successors::new();
    for OwnerChange { from, from_uid, to } in owners {
        let from_uid = match from_uid {
            Some(uid) => Some(uid.clone()),
            None => run.view.get(from).await?.map(|live| live.uid().to_owned()),
        };
        // Read again each time: a child that points at an owner which has gone is collected at once.
        match (from_uid, living(run, to).await?, before) {
            (Some(from_uid), Some(replacement), _) => {
                patch = match before {
                    None => with_real_uid(&patch, &from_uid, replacement.uid()),
                    Some(before) => before
                        .owners()
                        .iter()
                        .filter(|it| it["name"] == *to.name)
                        .fold(patch, |patch, it| with_real_uid(&patch, it.text("/uid"), &from_uid)),
                };
                successors.insert(from_uid, (to.clone(), replacement.uid().into()));
            }
            (.., None) => return Err(gone(to)),
            _ => {}
        }
    }
    let change = |live: &mut Value| {
        if !has_any(live, &successors) {
            return;
        }
        match before {
            None => json_patch::merge(live, &patch),
            Some(before) if before.uid() == live.uid() => {
                let mut after = before.clone();
                json_patch::merge(&mut after, &patch);
                *live = three_way(&after, before, live, Winner::Live);
            }
            Some(_) => {}
        }
        hand_over(live, &successors);
    };
    let known = run.former(&target.id()).filter(|_| before.is_none());
    match edit(run, &writer(run), (target, ""), known.as_ref(), change).await? {
        Some(written) if has_any(&written, &successors) => {
            Err(Error::new("it still has its former owner").with_hint("look for a webhook that puts it back"))
        }
        None if target.id().holds_data() => {
            let message = format!("{target} has been deleted since the plan was made, and not by this run");
            run.report(Finding::new(Code::NotRestored, message, "").about([target]));
            Ok(())
        }
        _ => Ok(()),
    }
}

fn has_any(child: &Value, successors: &Successors) -> bool {
    child.owners().iter().any(|owner| successors.contains_key(owner.text("/uid")))
}

fn hand_over(child: &mut Value, successors: &Successors) {
    for owner in child.owners().to_vec() {
        if let Some((replacement, uid)) = successors.get(owner.text("/uid")) {
            lineage::repoint(child, owner.text("/uid"), replacement, uid);
        }
    }
}

/// The children of the owners with these uids, which keep their owners among themselves.
async fn remaining(run: &Run, extent: &Extent, uids: &HashSet<&str>) -> Result<Children> {
    let is_child = |object: &Value| {
        object.owners().iter().any(|owner| uids.contains(owner.text("/uid"))) && !uids.contains(object.uid())
    };
    Ok(graph::children(&run.view, &*run.discovery(|_| false).await?, &extent.namespace, is_child).await)
}

async fn hand_all_over(run: &Run, children: &[(Target, Value)], successors: &Successors) -> Result<()> {
    let writer = &writer(run);
    let one = async |(target, child): &(Target, Value)| {
        let edited = edit(run, writer, (target, ""), Some(child), |live| hand_over(live, successors)).await;
        edited.map(drop).map_err(|error| Error::from(error).context(target))
    };
    let edits: Vec<_> = children.iter().map(one).collect();
    stream::iter(edits).buffer_unordered(CONCURRENCY).try_collect().await
}

async fn uids(run: &Run, listing: Listing) -> Result<ById<String>> {
    let uid = |object: &Value| (!object.is_terminating()).then(|| object.uid().to_owned());
    Ok(ById::list(&run.view, &listing.metadata_only(), uid).await?)
}

pub async fn sweep(
    run: &Run,
    extent: &Extent,
    pairs: &[Shared<Pair>],
    ruled: &[Resource],
    needs_all_kinds: bool,
) -> Result<()> {
    let olds = pairs.iter().map(|pair| pair.uid.as_str()).collect();
    let mut children = remaining(run, extent, &olds).await?;
    if !children.found.is_empty() && !children.found.iter().any(|(target, _)| ruled.contains(&target.resource)) {
        let copies = uids(run, extent.new_listing()).await?;
        let successor =
            |pair: &Shared<Pair>| Some((pair.uid.clone(), (pair.new.clone(), copies.get(&pair.new.id())?.clone())));
        hand_all_over(run, &children.found, &pairs.iter().filter_map(successor).collect()).await?;
        children = remaining(run, extent, &olds).await?;
    }
    if !children.found.is_empty() {
        let names = some_of(children.found.iter().map(|(target, _)| target), 5);
        return Err(
            Error::new(format!("the old objects gained children during the run: {names}")).with_hint(STOP_THE_WRITER)
        );
    }
    match children.unlisted_kinds() {
        Some(why) if needs_all_kinds => Err(Error::new(format!("the old objects may have other children: {why}"))
            .with_hint("run it again once every kind can be listed, or without --delete-old")),
        why => {
            why.into_iter().for_each(|why| run.report(Finding::not_checked("whether any child was missed", why)));
            Ok(())
        }
    }
}

pub async fn give_back(run: &Run, extent: &Extent, id: &str) -> Result<()> {
    let olds = uids(run, Listing::of(&extent.old).within(&extent.namespace)).await?;
    let visit = |successors: &mut Successors, copy: Value| {
        let old = Lineage::of(&copy).filter(|it| it.run == id).map(|it| extent.old.target(copy.namespace(), &it.name));
        if let Some((uid, old)) = old.and_then(|old| Some((olds.get(&old.id())?.clone(), old))) {
            successors.insert(copy.uid().into(), (old, uid));
        }
        Ok::<_, Error>(())
    };
    let successors = run.view.fold(&extent.new_listing().metadata_only(), || Ok(Successors::new()), visit).await?;
    drop(olds);
    let children = remaining(run, extent, &successors.keys().map(String::as_str).collect()).await?;
    if let Some(why) = children.unlisted_kinds() {
        run.report(Finding::not_checked("whether the copies have other children, which would lose their owner", why));
    }
    hand_all_over(run, &children.found, &successors).await
}
