//! Finds the value that keeps a name or a volume as it is, by trying the likely ones on the chart.

use helmchart::Values;
use helmchart::values::{Key, get, leaves, put};
use serde_json::Value;

use super::transition::Facts;
use super::values::spell;
use crate::base::text::flag;
use crate::helm::manifest;
use crate::object::Fields;
use crate::object::secrets::is_sensitive_key;

const MOST_TRIES: usize = 24;

/// A text that the upgrade changes: an object's name, a claim's, or a folder's.
pub struct Renamed<'a> {
    pub old: &'a str,
    pub new: &'a str,
}

/// The flag with which the chart renders objects that `are_fine`. `subject` is the new object that the value is for.
pub async fn flag_that(
    facts: Facts<'_>,
    subject: &Value,
    renamed: &[Renamed<'_>],
    are_fine: impl Fn(&[Value]) -> bool,
) -> Option<String> {
    let (renderer, base) = (facts.goal.renderer.as_ref()?, facts.state.base()?);
    let values = helmchart::values::effective(&renderer.chart, &renderer.config, renderer.dialect).ok()?;
    let old_values = helmchart::values::coalesce(&base.defaults(), &base.config(), renderer.dialect);
    let documents = helmchart::manifest::objects(facts.goal.record.manifest()).ok()?;
    let template = documents
        .into_iter()
        .find(|it| it.object.kind() == subject.kind() && it.object.name() == subject.name())
        .and_then(|it| it.source);
    let template = template.unwrap_or_default();
    let subcharts: Key =
        template.split("/charts/").skip(1).filter_map(|rest| rest.split('/').next()).map(Into::into).collect();
    let tries = candidates(&values, &old_values, &subcharts, renamed, &facts.state.release().name);
    for (path, value) in tries.into_iter().take(MOST_TRIES) {
        let mut config = renderer.config.clone();
        put(&mut config, &path, value.clone());
        let Ok(rendered) = renderer.with(|it| it.config = config).await else { continue };
        let place = |it| manifest::place(it, facts.namespace(), &facts.survey.discovery).ok();
        let objects = manifest::parse(&rendered.manifest, "").unwrap_or_default();
        if are_fine(&Vec::from_iter(objects.into_iter().filter_map(place).map(|placed| placed.object))) {
            let text = value.as_str().map_or_else(|| helmchart::values::with_integers(&value).to_string(), Into::into);
            let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "._-/".contains(c));
            return is_plain.then(|| flag("set", &format!("{}={text}", spell(&path))));
        }
    }
    None
}

/// The likeliest first.
fn candidates(
    values: &Values,
    old_values: &Values,
    subcharts: &[String],
    renamed: &[Renamed],
    release: &str,
) -> Vec<(Key, Value)> {
    let (mut reverted, mut fitted, mut named) = (Vec::new(), Vec::new(), Vec::new());
    let mut all = leaves(values);
    all.retain(|(path, value)| {
        !value.is_object() && path.starts_with(subcharts) && !path.iter().any(|key| is_sensitive_key(key))
    });
    all.sort_by_key(|(path, _)| path.len());
    for (path, value) in all {
        let key = path.last().map(|key| key.to_lowercase()).unwrap_or_default();
        let old = get(old_values, &path).filter(|old| *old != value && !old.is_array() && !old.is_object());
        let is_involved = |old: &&Value| {
            old.is_boolean()
                || key == "type"
                || key.ends_with("architecture")
                || renamed.iter().any(|it| old.is_string() && it.old.contains(old.text("")))
        };
        reverted.extend(old.filter(is_involved).map(|old| (path.clone(), old.clone())));
        for Renamed { old, new } in renamed {
            let around = new.split_once(value.text("")).filter(|_| !value.text("").is_empty());
            let fitting = around.and_then(|(ahead, behind)| old.strip_prefix(ahead)?.strip_suffix(behind));
            fitted.extend(fitting.map(|text| (path.clone(), Value::from(text))));
            named.extend(
                ["existingclaim", "subpath"]
                    .iter()
                    .any(|end| key.ends_with(end))
                    .then(|| (path.clone(), Value::from(*old))),
            );
        }
    }
    let mut overrides = Vec::new();
    for name in renamed.iter().take(1).map(|it| it.old) {
        for stem in [name].into_iter().chain(name.rmatch_indices('-').map(|(end, _)| &name[..end])) {
            let short = stem.strip_prefix(release).and_then(|rest| rest.strip_prefix('-'));
            let pairs = [("fullnameOverride", stem)].into_iter().chain(short.map(|short| ("nameOverride", short)));
            overrides.extend(pairs.map(|(key, text)| ([subcharts, &[key.into()]].concat(), Value::from(text))));
        }
    }
    reverted.truncate(MOST_TRIES / 2);
    [fitted, reverted, overrides, named].concat()
}
