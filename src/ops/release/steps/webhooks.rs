//! The steps that wait for an operator's webhooks, try them, and keep the one that stored objects depend on.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::base::text::some_of;
use crate::cluster::{ApiResult, Listing, Patch, Target};
use crate::crd::Crd;
use crate::object::webhook::Webhook;
use crate::object::{Fields, ObjectId};
use crate::plan::{Code, Finding};
use crate::runner::{Event, Run};
use crate::steps::wait;
use crate::{Error, Result};

/// The server keeps its connection to a pod for as long as that runs. One on a dead node never ends, and never answers.
const OLD_PODS: Duration = Duration::from_secs(60);
const INJECTION: Duration = Duration::from_secs(20);
/// For the server to learn of a new configuration and new endpoints, which nothing shows.
const MARGIN: Duration = Duration::from_millis(300);

pub async fn until_replaced(
    run: &Run,
    workloads: &[Target],
    services: &[ObjectId],
    uncertified: &[Target],
) -> Result<()> {
    wait::until_ready(run, workloads).await?;
    for service in services {
        let have_gone = || async {
            let pods = run.view.backend(service).await.map(|backend| backend.pods).unwrap_or_default();
            let old = some_of(pods.iter().filter(|pod| pod.is_terminating()).map(Value::name), 3);
            run.emit(Event::Waiting(vec![format!("{service}: old pods still answer: {old}")]));
            Ok(old.is_empty().then_some(()))
        };
        run.poll(OLD_PODS.min(run.settings.timeout), have_gone).await?;
    }
    let deadline = Instant::now() + INJECTION.min(run.settings.timeout);
    for target in uncertified {
        let is_certified = || async {
            run.emit(Event::Waiting(vec![format!("{target}: no certificate has been injected yet")]));
            let live = run.view.get(target).await?.unwrap_or_default();
            Ok(Webhook::all_of(&live).all(|it| it.has_certificate() || it.service().is_none()).then_some(()))
        };
        if run.poll(deadline.saturating_duration_since(Instant::now()), is_certified).await?.is_none() {
            let message = format!("{target} has no certificate, so the server passes its webhook by");
            run.report(Finding::new(Code::NotVerified, message, "look at what should inject it").about([target]));
        }
    }
    tokio::time::sleep(MARGIN).await;
    Ok(())
}

/// The runner repeats this for as long as the webhook may be coming up.
pub async fn try_out(run: &Run, name: &str, services: &[ObjectId]) -> Result<()> {
    let Some(live) = run.view.get(&Target::crd(name)).await? else { return Ok(()) };
    let crd = Crd(&live);
    for version in crd.served() {
        let error = match read_and_write(run, crd, version).await {
            Err(error) if error.is_cut_off() => return Err(error.into()),
            Err(error) if error.may_lack_conversion() => crd.unconverted(error),
            Err(error) => error.into(),
            Ok(()) => continue,
        };
        if is_failure(run, &error, services).await {
            return Err(error.context(format!("the objects of {name} cannot be used as {version}")));
        }
    }
    Ok(())
}

/// Whether an error shows that a webhook behind these Services does not answer.
pub(super) async fn is_failure(run: &Run, error: &Error, services: &[ObjectId]) -> bool {
    let Some(webhook) = error.unanswered() else { return false };
    let Some(backend) = run.view.backend_of(webhook).await.filter(|it| services.contains(&it.id)) else { return false };
    // A ready pod has an address, except on simulated nodes.
    if backend.is_down() || backend.ready_pods().any(|pod| !pod.text("/status/podIP").is_empty()) {
        return true;
    }
    let message = format!("the webhook behind {} has not been seen to answer: its pods have no address", backend.id);
    run.report(Finding::new(Code::NotVerified, message, "").about([backend.id]));
    false
}

async fn read_and_write(run: &Run, crd: Crd<'_>, version: &str) -> ApiResult<()> {
    let resource = crd.resource(version);
    let Some(object) = run.view.first(&resource).await? else { return Ok(()) };
    run.view.dry_run().impatient().patch(&resource.target_of(&object), "", Patch::Merge(&json!({}))).await.map(drop)
}

pub async fn keep_converter(run: &Run, old: Crd<'_>) -> Result<()> {
    let Some(live) = run.view.get(&Target::crd(old.name())).await? else { return Ok(()) };
    let live = Crd(&live);
    let is_read =
        |version: &&str| *version == old.storage() || (old.converts_by_webhook() && old.version(version).is_some());
    let newer = some_of(live.stored().filter(|version| !is_read(version)), 3);
    if newer.is_empty() || !live.converts_by_webhook() {
        return Ok(());
    }
    let backend = match live.converter() {
        Some(service) => run.view.backend(&service).await.ok(),
        None => None,
    };
    // What can be listed with no converter is stored in that version.
    let is_down = backend.as_ref().is_some_and(|backend| backend.is_down());
    let fails = || async { is_down || live.fails_to_convert(&run.view).await };
    let had_failed = fails().await;
    let listed = run.view.list(&Listing::of(&live.resource(old.storage())).metadata_only().impatient()).await;
    if let Ok(objects) = listed
        && (objects.is_empty() || (had_failed && fails().await))
    {
        return Ok(());
    }
    let message =
        format!("objects may still be stored as {newer}, which the old operator cannot read, so the new one stays");
    let state = backend.filter(|_| had_failed).map(|backend| format!("\n{}", backend.state())).unwrap_or_default();
    let hint = "once it answers, recover goes on; or fix it by another upgrade, with --allow backup-incomplete";
    Err(Error::new(message + &state).with_hint(hint))
}
