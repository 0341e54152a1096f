//! What a stored manifest has that its own chart and values do not give: the work of a post-renderer.

use std::collections::BTreeMap;
use std::sync::Arc;

use helmchart::Chart;
use helmchart::render::PostRenderer;
use serde_json::Value;

use super::render::Renderer;
use super::{ReleaseState, UpgradeRequest};
use crate::Result;
use crate::cluster::View;
use crate::helm::{Record, manifest};
use crate::object::ObjectId;
use crate::object::diff::{FieldChange, diff};

/// By object, the fields that lead from the chart's to the stored one. One that the chart lacks has none.
pub type Patches = BTreeMap<ObjectId, Vec<FieldChange>>;

/// `chart` is the record's own.
pub async fn patches(
    view: &View,
    state: &ReleaseState,
    record: &Record,
    chart: Arc<Chart>,
    post_renderer: Option<PostRenderer>,
) -> Result<Patches> {
    let request = UpgradeRequest {
        post_renderer,
        skip_schema_validation: true,
        ..UpgradeRequest::new(state.origin().clone(), "")
    };
    let mut renderer = Renderer::new(&view.present(), request, state, chart, record.config(), record.dialect());
    (renderer.revision, renderer.is_upgrade) = (record.revision(), record.revision() > 1);
    let first = renderer.with(|_| ()).await?.manifest;
    if first == record.manifest() {
        return Ok(Patches::new());
    }
    // The cluster, the time and the draws were others then. What depends on any of them proves nothing.
    let otherwise = |it: &mut Renderer| (it.sees_cluster, it.revision) = (false, it.revision + 1);
    let mut others = vec![renderer.with(otherwise).await?.manifest];
    others.extend(renderer.with(|it| it.is_upgrade = !it.is_upgrade).await.map(|it| it.manifest));
    let objects = |text: &str| -> Result<BTreeMap<ObjectId, Value>> {
        let place =
            |it| manifest::place(it, state.origin().home(), &state.discovery).map_or_else(|it| it, |it| it.object);
        Ok(manifest::parse(text, "")?.into_iter().map(place).map(|it| (ObjectId::of(&it), it)).collect())
    };
    let (first, others) = (objects(&first)?, others.iter().map(|text| objects(text)).collect::<Result<Vec<_>>>()?);
    let is_steady = others.iter().all(|other| other.keys().eq(first.keys()));
    let patched = |(id, stored): (ObjectId, Value)| {
        let Some(plain) = first.get(&id) else { return is_steady.then_some((id, Vec::new())) };
        let varying: Vec<_> =
            others.iter().filter_map(|other| other.get(&id)).flat_map(|other| diff(plain, other)).collect();
        // A number comes back from the record as a float.
        let is_float = |field: &FieldChange| field.before.as_ref().is_some_and(|text| text.to_string().contains("e+"));
        let mut fields = diff(plain, &stored);
        fields.retain(|field| !is_float(field) && !varying.iter().any(|other| other.overlaps(field)));
        (!fields.is_empty()).then_some((id, fields))
    };
    Ok(objects(record.manifest())?.into_iter().filter_map(patched).collect())
}
