//! Puts single objects back as a backup holds them.

use serde_json::Value;

use super::{crd, delete, detach, displaced, edit, owners};
use crate::cluster::{ApiResult, ErrorKind, Target, Writer};
use crate::crd::Crd;
use crate::object::managed::{self, CHARTUP, HELM};
use crate::object::merge::{Winner, three_way};
use crate::object::recreate::as_new;
use crate::object::service::{address_fallbacks, node_ports};
use crate::object::{Fields, claim, intent, is_built_in, set, take};
use crate::plan::{Code, Finding, Reversed, Revert, Severity};
use crate::runner::Run;
use crate::{Error, Result};

/// Gives the object, and whether this made it.
pub async fn create(run: &Run, target: &Target, saved: &Value) -> Result<(Value, bool)> {
    let mut object = as_new(saved);
    owners::resolve(run, &mut object).await?;
    let writer = run.writer().as_manager(CHARTUP);
    let created = match create_at_any_address(&writer, target, &object).await {
        Err(error) if error.already_exists() => match run.view.get(target).await? {
            Some(live) if live.is_terminating() => {
                delete::until_gone(run, target, live.uid()).await?;
                return Box::pin(create(run, target, saved)).await;
            }
            Some(live) if live.uid() == saved.uid() => {
                return Ok((call_off_deletion(run, target, &object, live).await?, false));
            }
            Some(live) if is_half_restored(&live, saved) || (error.repeated && is_only_ours(&live)) => live,
            Some(live) => return Ok((live, false)),
            None => return Box::pin(create(run, target, saved)).await,
        },
        result => result?,
    };
    lost_addresses(target, saved, &created).into_iter().for_each(|finding| run.report(finding));
    crd::settle(run, None, &created).await?;
    let created = restore_status(run, target, saved, created).await?;
    Ok((restore_managers(run, target, saved, created).await?, true))
}

/// It has outlived its deletion, but may have been readied for that: its finalizers taken off, its namespace made an owner, its
/// owner deleted. The garbage collector would yet take it for the last.
async fn call_off_deletion(run: &Run, target: &Target, saved: &Value, live: Value) -> Result<Value> {
    let mut owners = saved.owners().to_vec();
    for owner in live.owners().iter().filter(|it| it.kind() != "Namespace") {
        let uid = owners::present_uid(run, owner, &target.namespace).await?;
        let is_new = owners.iter().all(|it| it["uid"] != owner["uid"]);
        if is_new && uid.is_some_and(|uid| owner["uid"] == uid) {
            owners.push(owner.clone());
        }
    }
    let repair = |live: &mut Value| {
        if live.owners() != owners {
            set(live, &["metadata", "ownerReferences"], owners.clone());
        }
        if live.items("/metadata/finalizers").is_empty() && !saved.items("/metadata/finalizers").is_empty() {
            live["metadata"]["finalizers"] = saved["metadata"]["finalizers"].clone();
        }
    };
    let repaired = edit(run, &run.writer().as_manager(CHARTUP), (target, ""), Some(&live), repair).await?;
    repaired.filter(|it| !it.is_terminating()).ok_or_else(|| Error::new("it has been deleted meanwhile"))
}

/// Whether we made the object, and were cut short before we gave its fields back to their managers, which is last.
pub fn is_half_restored(live: &Value, saved: &Value) -> bool {
    live.uid() != saved.uid() && is_only_ours(live) && !managed::entries(saved).is_empty() && !is_only_ours(saved)
}

fn is_only_ours(live: &Value) -> bool {
    let mut writers = managed::entries(live).iter().filter(|entry| !managed::is_subresource(entry)).peekable();
    writers.peek().is_some() && writers.all(|entry| entry["manager"] == CHARTUP)
}

/// A Service keeps as much of its address and node ports as this cluster has free.
pub async fn create_at_any_address(writer: &Writer, target: &Target, object: &Value) -> ApiResult<Value> {
    let mut result = writer.create(target, object).await;
    for freer in address_fallbacks(object) {
        if !result.as_ref().is_err_and(|error| matches!(error.kind, ErrorKind::Allocated | ErrorKind::Invalid)) {
            break;
        }
        result = writer.create(target, &freer).await;
    }
    result
}

/// What a Service that has been made again could not keep.
fn lost_addresses(target: &Target, saved: &Value, created: &Value) -> Option<Finding> {
    let ports = node_ports(saved).into_iter().filter(|(place, port)| created.int(place) != *port);
    let mut changes: Vec<_> =
        ports.map(|(place, port)| format!("node port {} for {port}", created.int(&place))).collect();
    let severity = if changes.is_empty() { Severity::Note } else { Severity::Warning };
    let [old, new] = [saved, created].map(|service| service.text("/spec/clusterIP"));
    if old != new && !old.is_empty() {
        changes.push(format!("address {new} for {old}"));
    }
    let message = format!("{target} has {}, which this cluster does not have free", changes.join(", and "));
    (target.id().is("", "Service") && !changes.is_empty())
        .then(|| Finding::new(Code::AddressLost, message, "").at(severity).about([target]))
}

/// Built-in controllers work a status out again. An operator may have kept in it what it cannot.
async fn restore_status(run: &Run, target: &Target, saved: &Value, live: Value) -> ApiResult<Value> {
    if is_built_in(saved.group()) || saved["status"].is_null() {
        return Ok(live);
    }
    let writer = run.writer().as_manager(CHARTUP);
    let put = |live: &mut Value| live["status"] = saved["status"].clone();
    match edit(run, &writer, (target, "status"), Some(&live), put).await? {
        Some(written) => Ok(written),
        // Its CRD has no status subresource.
        None => Ok(edit(run, &writer, (target, ""), None, put).await?.unwrap_or(live)),
    }
}

/// Gives the fields back to their managers, which would otherwise conflict with us on their next apply.
pub async fn restore_managers(run: &Run, target: &Target, saved: &Value, live: Value) -> ApiResult<Value> {
    let owners = |entries: &[Value]| {
        let keys = ["manager", "operation", "subresource", "fieldsV1"];
        let mut owners: Vec<_> = entries.iter().map(|entry| keys.map(|key| entry[key].to_string())).collect();
        owners.sort();
        owners
    };
    let put = |live: &mut Value| {
        let entries = managed::restored(saved, live, &[HELM, CHARTUP]);
        if !managed::entries(saved).is_empty()
            && !entries.is_empty()
            && owners(&entries) != owners(managed::entries(live))
        {
            set(live, &["metadata", "managedFields"], entries);
        }
    };
    Ok(edit(run, &run.writer().as_manager(CHARTUP), (target, ""), Some(&live), put).await?.unwrap_or(live))
}

pub async fn revert(run: &Run, step: &Revert) -> Result<Value> {
    let Revert { target, before, after, reverses } = step;
    let live = run.view.get(target).await?.filter(|live| !live.is_terminating());
    if *reverses == Reversed::Patch && live.as_ref().is_none_or(|live| live.uid() != before.uid()) {
        return Ok(Value::Null);
    }
    let Some(live) = live else {
        return Ok(create(run, target, before).await?.0);
    };
    if *reverses == Reversed::Time && run.is_taken_over && is_written_since(run, step, &live) {
        let hint = "no backup holds what it has now; run the restore again to overwrite it";
        return Err(Error::new("somebody has written to it since the run died").with_hint(hint));
    }
    if let Some(release) = run.taker(&live).filter(|_| *reverses != Reversed::Time) {
        run.report(
            Finding::new(
                Code::NotRestored,
                format!("{target} is left as it is: it belongs to release {release} now"),
                "",
            )
            .about([target]),
        );
        return Ok(live);
    }
    let is_recreated = live.uid() != before.uid();
    if *reverses == Reversed::Recreation && is_recreated && after.as_ref().is_none_or(|after| after.uid() == live.uid())
    {
        return recreate(run, step, &live).await;
    }
    let mut wanted = if is_recreated { intent(&as_new(before)) } else { intent(before) };
    if wanted.owners() != live.owners() {
        owners::resolve(run, &mut wanted).await?;
    }
    if claim::is_claim(&live) {
        claim::keep_binding(&mut wanted, &live, &live);
        if claim::keep_size(&mut wanted, &live) {
            let message = format!("{target} keeps its size of {}: a claim cannot shrink", live.text(claim::SIZE));
            run.report(Finding::new(Code::NotRestored, message, "").about([target]));
        }
    }
    let put_back = |live: &mut Value| {
        let present = intent(live);
        let base =
            after.as_ref().filter(|after| after.uid() == live.uid()).map(intent).unwrap_or_else(|| present.clone());
        let mut merged = three_way(&base, &wanted, &present, Winner::Wanted);
        // What was injected meanwhile would be refused, or call an operator that cannot convert.
        if target.id().is_crd() && !Crd(&wanted).converts_by_webhook() {
            merged["spec"]["conversion"] = wanted["spec"]["conversion"].clone();
        }
        for (key, value) in live.entries("/metadata").filter(|(key, _)| present["metadata"].get(key).is_none()) {
            merged["metadata"][key] = value.clone();
        }
        if let Some(status) = live.get("status") {
            merged["status"] = status.clone();
        }
        *live = merged;
    };
    let (id, mut result) = (target.id(), live.clone());
    put_back(&mut result);
    if id.is_crd() && !Crd(before).converts_by_webhook() {
        // What an injector has put there is nobody's work.
        result["spec"]["conversion"] = live["spec"]["conversion"].clone();
    }
    displaced::keep(run, &live, Some(&result))?;
    let written = match edit(run, &run.writer().as_manager(CHARTUP), (target, ""), Some(&live), put_back).await {
        Ok(Some(written)) => written,
        Ok(None) => return Ok(create(run, target, before).await?.0),
        Err(error)
            if error.kind == ErrorKind::Immutable
                && *reverses != Reversed::Time
                && is_built_in(&id.group)
                && !id.holds_data()
                && !id.is_crd() =>
        {
            return recreate(run, step, &live).await;
        }
        Err(error) => return Err(Error::from(error)),
    };
    crd::settle(run, Some(&live), &written).await?;
    let written =
        if *reverses == Reversed::Time { restore_status(run, target, before, written).await? } else { written };
    Ok(restore_managers(run, target, before, written).await?)
}

async fn recreate(run: &Run, step: &Revert, live: &Value) -> Result<Value> {
    // Validation refuses an update before any policy has seen it, so only the old object itself may stand in the new one's way.
    if let Err(error) = run.view.dry_run().create(&step.target, &as_new(&step.before)).await
        && !matches!(
            error.kind,
            ErrorKind::AlreadyExists | ErrorKind::Allocated | ErrorKind::QuotaExceeded | ErrorKind::NoDryRun
        )
    {
        return Err(Error::from(error).context("it could be deleted, but not recreated"));
    }
    if !step.target.id().is("apps", "StatefulSet") && is_built_in(live.group()) {
        detach::claims_of(run, live).await?;
    }
    delete::for_recreation(run, &step.target, live.uid()).await?;
    Ok(create(run, &step.target, &step.before).await?.0)
}

/// Whether it is neither as the run's backup has it, nor as the step would leave it.
fn is_written_since(run: &Run, step: &Revert, live: &Value) -> bool {
    let own = |object: &Value| {
        let mut own = intent(object);
        take(&mut own, &["metadata", "ownerReferences"]);
        own
    };
    run.before.get(&step.target.id()).into_iter().chain([&step.before]).all(|known| own(known) != own(live))
}
