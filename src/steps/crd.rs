//! Waits until a CRD that was just written is in force. Its status does not tell.

use std::time::Duration;

use serde_json::Value;

use crate::cluster::{Absent, Request, Target};
use crate::crd::Crd;
use crate::crd::diff::{Effect, SchemaChange, diff};
use crate::object::{Fields, ObjectId, set};
use crate::runner::Run;
use crate::{Error, Result};

const LIMIT: Duration = Duration::from_secs(60);
/// For changes that no request can observe harmlessly: ten times what a server has been seen to need.
const MARGIN: Duration = Duration::from_millis(250);
const UNKNOWN_FIELD: &str = "chartupProbe";

/// Does nothing for other kinds.
pub async fn settle(run: &Run, before: Option<&Value>, written: &Value) -> Result<()> {
    if !ObjectId::of(written).is_crd() {
        return Ok(());
    }
    let (crd, changes) = (Crd(written), before.map(|before| diff(Crd(before), Crd(written))));
    if changes.as_ref().is_some_and(Vec::is_empty) && written.holds("Established") {
        return Ok(());
    }
    if run.poll(LIMIT, || is_served(run, crd)).await?.is_none() {
        return Err(Error::new(format!("the server does not serve it after {} s", LIMIT.as_secs())));
    }
    let changes = changes.unwrap_or_default();
    let observable = |change: &&SchemaChange| {
        let is_plain = change.path.first().is_some_and(|first| first != "metadata");
        matches!(change.effect, Effect::FieldAdded | Effect::FieldRemoved) && is_plain && crd.serves(&change.version)
    };
    let observed = match changes.iter().filter(observable).min_by_key(|change| change.path.len()) {
        Some(change) => run.poll(Duration::from_secs(10), || probe(run, crd, change)).await? == Some(true),
        None => changes.is_empty(),
    };
    if !observed {
        tokio::time::sleep(MARGIN).await;
    }
    Ok(())
}

async fn is_served(run: &Run, crd: Crd<'_>) -> Result<Option<()>> {
    if !crd.0.holds("Established") {
        let live = run.view.get(&Target::crd(crd.name())).await?.ok_or_else(|| Error::new("it has been deleted"))?;
        if let Some(refusal) = live.condition("NamesAccepted").filter(|condition| condition["status"] == "False") {
            return Err(Error::new(format!("the server does not accept its names: {}", refusal.text("/message"))));
        }
        if !live.holds("Established") {
            return Ok(None);
        }
    }
    for version in crd.served() {
        if discovered(run, crd, version).await?.is_none() {
            return Ok(None);
        }
    }
    Ok(Some(()))
}

/// The CRD's entry in the discovery of one version.
pub async fn discovered(run: &Run, crd: Crd<'_>, version: &str) -> Result<Option<Value>> {
    let resource = crd.resource(version);
    let list = run.cluster.json(Request::get(resource.version_path())).await.or_absent()?.unwrap_or_default();
    Ok(list.items("/resources").iter().find(|entry| entry["name"] == *resource.plural).cloned())
}

/// Asks whether the server knows a field, by a dry run that it must refuse as it decodes it: no webhook sees it.
/// `None` while the old schema is in force, and `false` if the answer does not tell.
async fn probe(run: &Run, crd: Crd<'_>, change: &SchemaChange) -> Result<Option<bool>> {
    let (resource, mut object) = (crd.resource(&change.version), change.example());
    set(&mut object, &["apiVersion"], resource.api_version());
    set(&mut object, &["kind"], crd.kind());
    set(&mut object, &["metadata", UNKNOWN_FIELD], true);
    let Err(refusal) = run.view.dry_run().strict().create(&resource.target("default", ""), &object).await else {
        return Ok(Some(false));
    };
    let unknown = refusal.unknown_fields();
    if !unknown.iter().any(|field| field.ends_with(UNKNOWN_FIELD)) {
        return Ok(Some(false));
    }
    let is_known = unknown.len() == 1;
    Ok((is_known == (change.effect == Effect::FieldAdded)).then_some(true))
}
