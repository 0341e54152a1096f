//! The `chart` of a release's record. Subcharts are not stored, apart from their defaults.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value as Json, json};

use crate::chart::{File, NO_TIME};
use crate::values::tree::Node;
use crate::{Dialect, Result, values};

pub(super) fn stored_chart(root: &Node<'_>, dialect: Dialect) -> Result<Json> {
    let chart = root.chart;
    // Go reads no other years back.
    let time = |time: Option<jiff::Timestamp>| time.map(|time| time.to_string()).filter(|text| !text.starts_with('-'));
    let dated = |mut entry: Json, modified| {
        if let Some(modified) = time(modified).filter(|_| dialect.stores_modification_times()) {
            entry["modtime"] = modified.into();
        }
        entry
    };
    let list = |files: &[File]| {
        let entry =
            |file: &File| dated(json!({"name": file.name, "data": BASE64_STANDARD.encode(&file.data)}), file.modified);
        (!files.is_empty()).then(|| files.iter().map(entry).collect::<Json>())
    };
    let defaults = values::with_integers(&values::to_json(&root.defaults)?.into());
    let mut stored = json!({
        "metadata": root.metadata,
        "lock": chart.lock,
        "templates": list(&chart.templates),
        "values": (chart.values.is_some() || root.metadata.dependencies.is_some()).then_some(defaults),
        "schema": chart.schema.as_ref().map(|schema| BASE64_STANDARD.encode(&schema.data)),
        "files": list(&chart.files),
    });
    if dialect.stores_modification_times() {
        let modified = time(chart.schema.as_ref().and_then(|schema| schema.modified));
        stored["schemamodtime"] = modified.as_deref().unwrap_or(NO_TIME).into();
    }
    Ok(dated(stored, chart.modified))
}
