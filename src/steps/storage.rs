//! Moves a CRD's objects to another storage version.

use std::time::Duration;

use aws_lc_rs::digest;
use base64::prelude::*;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::{crd, edit};
use crate::cluster::{Absent, CONCURRENCY, Listing, Patch, Resource, Target};
use crate::crd::Crd;
use crate::crd::storage::make_interim;
use crate::object::managed::{self, CHARTUP};
use crate::object::{Fields, set};
use crate::runner::{Event, Run};
use crate::{Error, Result};

pub async fn move_storage(run: &Run, definition: &Value) -> Result<()> {
    let (wanted, target) = (Crd(definition), Target::crd(definition.name()));
    let Some(live) = run.view.get(&target).await? else { return Ok(()) };
    let version = wanted.storage();
    let departing: Vec<String> = Crd(&live).leaves(wanted).into_iter().map(str::to_owned).collect();
    if departing.is_empty() {
        return Ok(());
    }
    let (writer, must_move) = (run.writer(), Crd(&live).stores_other_versions(wanted));
    let interim = edit(run, &writer, (&target, ""), Some(&live), |live| make_interim(live, wanted)).await?;
    let interim = interim.ok_or_else(|| Error::new("the CRD has been deleted"))?;
    let Some(through) = Crd(&interim).writable() else {
        return if must_move { Err(Error::new("it serves no version to rewrite its objects in")) } else { Ok(()) };
    };
    let resource = wanted.resource(through);
    crd::settle(run, Some(&live), &interim).await?;
    if !must_move {
        return rewrite_all(run, &resource, &departing, Rewrite::Managed).await;
    }
    until_stored_as(run, Crd(&interim), through).await?;
    rewrite_all(run, &resource, &departing, Rewrite::All).await?;
    if may_have_several_servers(run).await {
        // Another server may have written in the old version for a moment longer.
        tokio::time::sleep(Duration::from_secs(3)).await;
        rewrite_all(run, &resource, &departing, Rewrite::All).await?;
    }
    // The server takes this on trust. Were one object left behind, it could no longer list any.
    edit(run, &writer, (&target, "status"), None, |live| set(live, &["status", "storedVersions"], [version])).await?;
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum Rewrite {
    All,
    /// Only those whose field managers name a version that goes.
    Managed,
}

/// Until discovery shows the new storage version, a write may still be stored in the old one.
async fn until_stored_as(run: &Run, crd: Crd<'_>, served: &str) -> Result<()> {
    let name = format!("{}/{}/{}", crd.group(), crd.storage(), crd.kind());
    let hash = BASE64_STANDARD.encode(&digest::digest(&digest::SHA256, name.as_bytes()).as_ref()[..8]);
    let switched = || async {
        let entry = crd::discovered(run, crd, served).await?;
        Ok(entry.filter(|entry| entry["storageVersionHash"].as_str().is_none_or(|found| found == hash)))
    };
    run.poll(Duration::from_secs(60), switched)
        .await?
        .ok_or_else(|| Error::new("the server has not switched its storage version"))?;
    tokio::time::sleep(Duration::from_millis(100)).await;
    Ok(())
}

async fn rewrite_all(run: &Run, resource: &Resource, departing: &[String], which: Rewrite) -> Result<()> {
    let departing = departing.iter().filter(|version| **version != resource.version);
    let departing: Vec<_> = departing.map(|version| format!("{}/{version}", resource.group)).collect();
    let is_departing = |entry: &Value| departing.iter().any(|version| entry["apiVersion"] == **version);
    // A later server-side apply fails on an entry whose version has gone.
    let rename = |live: &mut Value| {
        let entries = live.pointer_mut("/metadata/managedFields").and_then(Value::as_array_mut).into_iter().flatten();
        entries
            .filter(|entry| is_departing(entry))
            .for_each(|entry| entry["apiVersion"] = resource.api_version().into());
    };
    let note = |found: &mut Vec<_>, object: Value| {
        let has_entries = managed::entries(&object).iter().any(is_departing);
        if has_entries || which == Rewrite::All {
            found.push((resource.target_of(&object), has_entries));
        }
        Ok::<_, crate::Error>(())
    };
    let objects = run.view.fold(&Listing::of(resource).metadata_only(), || Ok(Vec::new()), note).await?;
    let (writer, total) = (&run.writer().as_manager(CHARTUP), objects.len());
    let rewrite = |(number, (target, has_entries)): (usize, (Target, bool))| async move {
        if run.interrupt.is_cancelled() {
            return Err(crate::runner::interrupted());
        }
        if number % 100 == 0 {
            run.emit(Event::Waiting(vec![format!("{}: {number} of {total} rewritten", resource.qualified())]));
        }
        let write = async {
            let stored = writer.patch(&target, "", Patch::Merge(&json!({}))).await.or_absent()?;
            if has_entries && stored.is_some() {
                edit(run, writer, (&target, ""), stored.as_ref(), rename).await?;
            }
            Ok(())
        };
        write.await.map_err(|error: crate::cluster::ApiError| Error::from(error).context(&target))
    };
    stream::iter(objects.into_iter().enumerate()).map(rewrite).buffer_unordered(CONCURRENCY).try_collect().await
}

async fn may_have_several_servers(run: &Run) -> bool {
    let identities =
        Listing::of(&Resource::leases()).within("kube-system").labelled("apiserver.kubernetes.io/identity");
    !run.view.list(&identities.metadata_only()).await.is_ok_and(|servers| servers.len() == 1)
}
