//! Brings objects back, with their fields, owners and volumes.

use futures::{StreamExt, stream};
use serde_json::{Value, json};

use super::item::{differences, lacking_owners};
use super::lost::is_on_another_volume;
use crate::base::text::{count, some_of};
use crate::cluster::{CONCURRENCY, Resource, Target};
use crate::crd::Crd;
use crate::graph::owners_first;
use crate::object::managed::CHARTUP;
use crate::object::merge::{Winner, three_way};
use crate::object::secrets::Secrets;
use crate::object::service::keep_addresses;
use crate::object::{Fields, claim, set, take};
use crate::plan::{Code, Finding, RestoreStep, Reversed, Revert};
use crate::runner::Run;
use crate::steps::{edit, owners, revert};
use crate::store::{Backup, Role, Vanished};
use crate::{Error, Result};

pub async fn perform(run: &Run, step: &RestoreStep) -> Result<()> {
    match step {
        RestoreStep::Refill { backup, pruned_by } => refill(run, run.store.named(backup)?, pruned_by).await,
        RestoreStep::RestoreMissing { backup } => restore_missing(run, run.store.named(backup)?).await,
        RestoreStep::BringBack { target, object, .. } => {
            let saved = object.unpack();
            // The run has not learned the secrets of an object that it keeps packed.
            bring_back(run, target, &saved).await.map_err(|error| {
                let secrets = Secrets::of(&saved);
                if run.options.show_secrets { error } else { error.map_text(|text| secrets.hide_text(text)) }
            })
        }
        RestoreStep::GiveOwners { target, owners } => give_owners(run, target, owners).await,
        RestoreStep::ReserveVolume { volume, claim, released_by } => reserve(run, volume, claim, released_by).await,
    }
}

async fn bring_back(run: &Run, target: &Target, saved: &Value) -> Result<()> {
    let (live, is_new) = revert::create(run, target, saved).await?;
    if is_new || differences(saved, &live).is_empty() {
        return Ok(());
    }
    if claim::is_claim(&live) {
        let error = Error::new("somebody has made it meanwhile, without its old volume");
        let hint = "stop what has made it, delete the new claim, and restore again";
        return if is_on_another_volume(saved, &live) { Err(error.with_hint(hint)) } else { Ok(()) };
    }
    // Long after the run has died, it is more likely a person's work than an operator's first guess.
    if run.is_taken_over {
        let message = format!("{target} has been made since the run died, differs from the backup, and stays as it is");
        run.report(Finding::new(Code::Drift, message, "`chartup restore --overwrite` puts it back").about([target]));
        return Ok(());
    }
    let mut before = saved.clone();
    keep_addresses(&mut before, &live);
    revert::revert(run, &Revert { target: target.clone(), before, after: None, reverses: Reversed::Time }).await?;
    let message = format!("{target} was made by somebody else during the restore, and is now as the backup has it");
    run.report(Finding::new(Code::Drift, message, "restart what has read it meanwhile").about([target]));
    Ok(())
}

async fn give_owners(run: &Run, target: &Target, references: &[Value]) -> Result<()> {
    let metadata = json!({"name": target.name, "namespace": target.namespace, "ownerReferences": references});
    let mut child =
        json!({"apiVersion": target.resource.api_version(), "kind": target.resource.kind, "metadata": metadata});
    owners::resolve(run, &mut child).await?;
    let add = |live: &mut Value| {
        let is_controller = |owner: &Value| owner["controller"] == true;
        let lacking = lacking_owners(&child, live)
            .into_iter()
            .filter(|it| !is_controller(it) || !live.owners().iter().any(is_controller));
        let all: Vec<_> = live.owners().iter().cloned().chain(lacking).collect();
        if all != live.owners() {
            set(live, &["metadata", "ownerReferences"], all);
        }
    };
    Ok(edit(run, &run.writer().as_manager(CHARTUP), (target, ""), None, add).await.map(drop)?)
}

async fn reserve(run: &Run, volume: &Target, claim: &Target, released_by: &str) -> Result<()> {
    // A claim that has been bound before takes only a volume that names its uid.
    let present =
        run.view.get(claim).await?.filter(|it| it["spec"]["volumeName"] == *volume.name && !it.is_terminating());
    let free = |live: &mut Value| {
        if live.text("/spec/claimRef/uid") == released_by {
            live["spec"]["claimRef"] = claim::claim_ref(&claim.id());
            present.iter().for_each(|it| live["spec"]["claimRef"]["uid"] = it.uid().into());
        }
    };
    match edit(run, &run.writer().as_manager(CHARTUP), (volume, ""), None, free).await? {
        Some(live) if claim::is_reserved_for(&live, &claim.id()) => {
            // Its controller looks at a lost claim only now and then, and the wait that follows would take it for failed.
            let is_found = || async {
                Ok(run.view.get(claim).await?.is_none_or(|it| it["status"]["phase"] != "Lost").then_some(()))
            };
            if present.is_some() { run.poll(run.settings.timeout, is_found).await.map(drop) } else { Ok(()) }
        }
        Some(live) => {
            Err(Error::new(format!("it is bound to another claim now, {}", live.text("/spec/claimRef/name"))))
        }
        None => Err(Error::new("the volume has gone")),
    }
}

async fn refill(run: &Run, backup: Backup, pruned_by: &Value) -> Result<()> {
    let Some(entry) = backup.resources_of(pruned_by.name()) else { return Ok(()) };
    let writer = &run.writer().as_manager(CHARTUP);
    let refill = |whole: Result<Value>| async move {
        let mut whole = whole?;
        let target = entry.resource.target_of(&whole);
        let uid = whole.uid().to_owned();
        let (mut pruned, _) = Crd(pruned_by).rewritten(&whole);
        if pruned == whole {
            return Ok(());
        }
        let statuses = [take(&mut pruned, &["status"]), take(&mut whole, &["status"])].map(Option::unwrap_or_default);
        let merge = |live: &mut Value| {
            if live.uid() == uid {
                *live = three_way(&pruned, &whole, live, Winner::Live);
            }
        };
        let merge_status = |live: &mut Value| {
            if live.uid() == uid && live["status"].is_object() {
                live["status"] = three_way(&statuses[0], &statuses[1], &live["status"], Winner::Live);
            }
        };
        let write = async {
            let Some(live) = edit(run, writer, (&target, ""), None, merge).await? else { return Ok(()) };
            if edit(run, writer, (&target, "status"), Some(&live), merge_status).await?.is_none() {
                edit(run, writer, (&target, ""), None, merge_status).await?;
            }
            Ok(())
        };
        write.await.map_err(|error: crate::cluster::ApiError| Error::from(error).context(&target))
    };
    let hint = "if the present operator's webhook refuses the fields, scale it to zero and go back again";
    all_of(stream::iter(backup.objects(entry)?).map(refill).buffer_unordered(CONCURRENCY))
        .await
        .map_err(|error| error.with_hint(hint))
}

async fn restore_missing(run: &Run, backup: Backup) -> Result<()> {
    let search = |crd| vanished(run, &backup, crd);
    let searches: Vec<_> = backup.index.entries(Role::Crd).map(search).collect();
    let (mut gone, mut failures) = (Vec::new(), Vec::new());
    for result in stream::iter(searches).buffer_unordered(8).collect::<Vec<_>>().await {
        match result {
            Ok(objects) => gone.extend(objects),
            Err(error) => failures.push(Err(error)),
        }
    }
    if !gone.is_empty() {
        let names = some_of(gone.iter().map(|(target, _)| target), 3);
        let message = format!("{} had gone, and the backup brings back {names}", count(gone.len(), "custom resource"));
        let ids = gone.iter().take(Finding::MOST_NAMED).map(|(target, _)| target);
        run.report(Finding::new(Code::Drift, message, "delete again what was deleted on purpose").about(ids));
    }
    let old_uids: Vec<_> = gone.iter().map(|(target, object)| (target.clone(), object.uid().to_owned())).collect();
    // The garbage collector has taken what they owned, or is about to.
    let uids: std::collections::HashSet<_> = old_uids.iter().map(|(_, uid)| uid.as_str()).collect();
    for entry in backup
        .index
        .entries(Role::Related)
        .filter(|it| !uids.is_empty() && matches!(&*it.resource.kind, "Secret" | "ConfigMap"))
    {
        for child in backup.objects(entry)? {
            let child = child?;
            if !child.is_terminating() && child.owners().iter().any(|owner| uids.contains(owner.text("/uid"))) {
                gone.push((entry.resource.target_of(&child), child));
            }
        }
    }
    for generation in owners_first(gone) {
        let create = |(target, object): (Target, Value)| async move {
            let Err(error) = revert::create(run, &target, &object).await else { return Ok(()) };
            let namespace = Resource::namespaces().target("", &target.namespace);
            if target.namespace.is_empty() || run.view.get(&namespace).await?.is_some_and(|live| !live.is_terminating())
            {
                return Err(error.context(&target));
            }
            let message = format!("the objects of {namespace} do not come back: it has been deleted");
            run.report(
                Finding::new(Code::NotRestored, message, "`chartup restore` brings them back with it")
                    .about([namespace]),
            );
            Ok(())
        };
        failures.push(all_of(stream::iter(generation).map(create).buffer_unordered(CONCURRENCY)).await);
    }
    failures.push(owners::reparent(run, &old_uids).await);
    all_of(stream::iter(failures)).await
}

/// The saved objects of a CRD that are no longer there. The CRD itself is brought back if need be.
async fn vanished(run: &Run, backup: &Backup, crd: &crate::store::Entry) -> Result<Vec<(Target, Value)>> {
    let Some(saved) = backup.objects(crd)?.next().transpose()?.filter(|saved| !saved.is_terminating()) else {
        return Ok(Vec::new());
    };
    let target = Target::crd(saved.name());
    let live = match run.view.get(&target).await?.filter(|live| !live.is_terminating()) {
        Some(live) => live,
        None => revert::create(run, &target, &saved).await?.0,
    };
    let Vanished { gone, doomed, emptied, .. } = backup.vanished(&run.view, Crd(&live)).await?;
    if !emptied.is_empty() {
        let message =
            format!("deleted during the run, and recreated without some of their fields: {}", some_of(&emptied, 5));
        let hint = format!("`chartup restore {} --overwrite` puts them back as they were", backup.index.id);
        run.report(Finding::new(Code::NotRestored, message, hint).about(emptied));
    }
    if !doomed.is_empty() {
        let message = format!("deleted during the run, and held only by finalizers: {}", some_of(&doomed, 5));
        let hint = format!("once they have gone, `chartup restore {}` brings them back", backup.index.id);
        run.report(Finding::new(Code::NotRestored, message, hint).about(doomed));
    }
    Ok(gone)
}

/// Lets all of the work end, so that one bad object does not cost the others their data.
async fn all_of(work: impl futures::Stream<Item = Result<()>>) -> Result<()> {
    let failures: Vec<_> = work.filter_map(|result| std::future::ready(result.err())).collect().await;
    let unanswered = failures.iter().find_map(Error::unanswered).cloned();
    if failures.is_empty() { Ok(()) } else { Err(Error::new(some_of(failures, 5)).with_unanswered(unanswered)) }
}
