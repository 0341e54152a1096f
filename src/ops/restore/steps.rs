//! Brings custom resources, and their fields, back.

use futures::{StreamExt, stream};
use serde_json::Value;

use crate::base::text::{count, some_of};
use crate::cluster::{CONCURRENCY, Resource, Target};
use crate::crd::Crd;
use crate::graph::owners_first;
use crate::object::managed::CHARTUP;
use crate::object::merge::{Winner, three_way};
use crate::object::{Fields, take};
use crate::plan::{Code, Finding, RestoreStep};
use crate::runner::Run;
use crate::steps::{edit, owners, revert};
use crate::store::{Backup, Role, Vanished};
use crate::{Error, Result};

pub async fn perform(run: &Run, step: &RestoreStep) -> Result<()> {
    match step {
        RestoreStep::Refill { backup, pruned_by } => refill(run, run.store().named(backup)?, pruned_by).await,
        RestoreStep::Revive { backup } => revive(run, run.store().named(backup)?).await,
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

async fn revive(run: &Run, backup: Backup) -> Result<()> {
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
    if failures.is_empty() { Ok(()) } else { Err(Error::new(some_of(failures, 5)).for_want_of(unanswered)) }
}
