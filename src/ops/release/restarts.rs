//! Tells a release that is up to date, although its chart asks for a restart at each render.

use std::collections::BTreeMap;
use std::sync::Arc;

use helmchart::Chart;
use serde_json::Value;

use super::{ReleaseState, UpgradeRequest};
use crate::Result;
use crate::cluster::View;
use crate::helm::{Record, Revision, Status, manifest};
use crate::object::ObjectId;
use crate::object::diff::{FieldChange, diff};
use crate::plan::{Action, Change, Plan, Step};

/// Whether the plan changes only fields that the next revision would change again.
pub async fn only_restarts(
    view: &View,
    request: &UpgradeRequest,
    state: &ReleaseState,
    chart: Arc<Chart>,
    plan: &Plan,
) -> Result<bool> {
    let planned =
        plan.steps().find_map(|step| if let Step::CreateRecord { record, .. } = step { Some(record) } else { None });
    let ([installed], Some(planned)) = (&state.present[..], planned) else { return Ok(false) };
    let is_in_place =
        |change: &Change| matches!(change.action, Action::Change | Action::Recreate) && change.schema.is_empty();
    if installed.status() != Status::Deployed
        || installed.metadata() != planned.metadata()
        || !plan.preview.values.is_empty()
        || !plan.preview.changes.iter().all(|change| is_in_place(&change))
        || !request.options.recreate.is_empty()
        // A certificate that is regenerated has to be.
        || plan.preview.changes.iter().any(|change| change.id.is("", "Secret"))
        || plan.steps().any(|step| matches!(step, Step::MoveStorage { .. }))
    {
        return Ok(false);
    }
    let mut later = state.clone();
    later.history.revisions.push(Revision {
        number: planned.revision(),
        status: Status::Failed,
        uid: String::new(),
        run: None,
    });

    let next = super::goal(view, request, &later, chart).await?.record;
    let (installed, planned, next) = (objects(installed, state)?, objects(planned, state)?, objects(&next, state)?);
    let is_made_up = |id: &ObjectId, fields: &[FieldChange]| {
        let made_up = planned.get(id).zip(next.get(id)).map(|(planned, next)| diff(planned, next)).unwrap_or_default();
        fields.iter().all(|field| made_up.iter().any(|other| other.path == field.path))
    };
    Ok(installed.keys().eq(planned.keys())
        && installed.iter().all(|(id, object)| is_made_up(id, &diff(object, &planned[id])))
        && plan
            .preview
            .changes
            .iter()
            .all(|change| !change.fields.is_empty() && is_made_up(&change.id, &change.fields)))
}

/// Those of the manifest and of the hooks, tests aside.
fn objects(record: &Record, state: &ReleaseState) -> Result<BTreeMap<ObjectId, Value>> {
    let place = |it| manifest::place(it, state.release().home(), &state.discovery).map_or_else(|it| it, |it| it.object);
    // A hook's name may be made up too, so one that runs is known by its place.
    let id = |at: usize, object: &Value| {
        let (id, is_hook) = (ObjectId::of(object), object["metadata"]["annotations"].get("helm.sh/hook").is_some());
        if is_hook && (id.is("batch", "Job") || id.is("", "Pod")) {
            ObjectId { name: format!("#{at}"), ..id }
        } else {
            id
        }
    };
    Ok(manifest::parse(&record.documents()?, "")?
        .into_iter()
        .map(place)
        .enumerate()
        .map(|(at, it)| (id(at, &it), it))
        .collect())
}
