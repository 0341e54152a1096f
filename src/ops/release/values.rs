//! The values that an upgrade carries on, and what the new chart makes of them.

use helmchart::render::Rendered;
use helmchart::{Dialect, Values};
use serde_json::Value;

use super::{ReleaseState, UpgradeRequest};
use crate::base::error::blocking;
use crate::base::text::{shorten, some_of};
use crate::cluster::View;
use crate::helm::{History, Record};
use crate::object::secrets::{HIDDEN, Secrets};
use crate::object::{Fields, set, take};
use crate::plan::{Code, Finding};
use crate::{Error, Result};

type Path<'a> = Vec<&'a str>;

pub(super) struct Resolved {
    /// The user's values: the release's own, under those given now.
    pub config: Values,
    /// The installed chart's true defaults; `None` if its record does not tell them.
    pub old_defaults: Option<Value>,
    pub remarks: Vec<String>,
}

pub(super) async fn resolve(
    view: &View,
    request: &UpgradeRequest,
    state: &ReleaseState,
    dialect: Dialect,
) -> Result<Resolved> {
    let overrides = request.overrides.clone();
    let given = blocking(move || Ok(overrides.load(dialect)?)).await?;
    if let Some((path, _)) =
        leaves(&given.clone().into()).into_iter().find(|(_, value)| value.to_string().contains(HIDDEN))
    {
        return Err(Error::new(format!(
            "the value of {} is chartup's own {HIDDEN:?}, not the secret that it stood for",
            spell(&path)
        ))
        .with_hint("leave the key out to keep the release's value, or print the values with --show-secrets"));
    }
    let base = state.base();
    let old_defaults = match base {
        Some(base) => true_defaults(view, state, base).await,
        None => Some(Value::Null),
    };
    let mut carried = Value::from(base.filter(|_| !request.reset_values).map(Record::config).unwrap_or_default());
    let remarks = edit(&mut carried, request, old_defaults.as_ref())?;
    let config = helmchart::values::carry(carried.as_object().unwrap_or(&Values::new()), &given);
    Ok(Resolved { config, old_defaults, remarks })
}

/// Applies `--rename-value`, `--unset` and `--follow-defaults`. A key that is not there is no error, so that the same
/// command can be run again.
fn edit(carried: &mut Value, request: &UpgradeRequest, old_defaults: Option<&Value>) -> Result<Vec<String>> {
    let mut remarks = Vec::new();
    if request.follow_defaults {
        let Some(defaults) = old_defaults else {
            return Err(Error::new(
                "--follow-defaults cannot tell the old defaults: the record has the user's values mixed into them",
            )
            .with_hint("name the values to drop with --unset"));
        };
        let original = carried.clone();
        for (path, _) in leaves(&original).into_iter().filter(|(path, value)| repeats(defaults, path, value)) {
            remove(carried, &path);
        }
    }
    for (old, new) in &request.rename {
        let (from, to) = (parse_key(old)?, parse_key(new)?);
        let Some(value) = remove(carried, &borrow(&from)) else {
            remarks.push(format!("--rename-value {old}: the release has no such value"));
            continue;
        };
        let to = borrow(&to);
        let blocked = (1..to.len()).any(|length| get(carried, &to[..length]).is_some_and(|value| !value.is_object()));
        if blocked || get(carried, &to).is_some_and(|present| *present != value) {
            return Err(Error::new(format!("cannot rename {old} to {new}: the release has another value there"))
                .with_hint("drop one of the two with --unset"));
        }
        set(carried, &to, value);
    }
    for key in &request.unset {
        if remove(carried, &borrow(&parse_key(key)?)).is_none() {
            remarks.push(format!("--unset {key}: the release has no such value"));
        }
    }
    Ok(remarks)
}

/// After `helm upgrade --reuse-values`, a record's defaults are the previous revision's with its user's values merged
/// in. The true ones are in the last record that is not so.
async fn true_defaults(view: &View, state: &ReleaseState, base: &Record) -> Option<Value> {
    let mut record = base.clone();
    loop {
        let (defaults, config) = (Value::from(record.defaults()), Value::from(record.config()));
        let repeated: Vec<_> = leaves(&config).iter().map(|(path, value)| repeats(&defaults, path, value)).collect();
        if record.revision() == 1 || !repeated.contains(&true) {
            return Some(defaults);
        }
        let copy_of = super::rollback::rollback_target(record.description());
        let below = copy_of.map_or(record.revision(), |original| record.revision().min(original.saturating_add(1)));
        let Ok(Some(earlier)) =
            (History { release: state.origin().clone(), ..state.history.clone() }).last_good(view, below).await
        else {
            return repeated.contains(&false).then_some(defaults);
        };
        let in_force =
            Value::from(helmchart::values::coalesce(&earlier.defaults(), &earlier.config(), earlier.dialect()));
        let is_merged =
            leaves(&in_force).iter().all(|(path, value)| value.is_null() || repeats(&defaults, path, value));
        if copy_of.is_none() && (!is_merged || earlier.config().is_empty()) {
            return Some(defaults);
        }
        record = earlier;
    }
}

pub(super) fn findings(resolved: &Resolved, config: &Values, rendered: &Rendered) -> Vec<Finding> {
    let (config, new) = (Value::from(config.clone()), &rendered.stored_chart["values"]);
    let old = resolved.old_defaults.as_ref().unwrap_or(&Value::Null);
    let mut findings: Vec<_> =
        rendered.unread_values.iter().map(|path| unused(&borrow(path), &config, old, rendered)).collect();
    findings.extend(type_changes(&config, old, new));
    let secrets = &mut Secrets::default();
    let manifests = rendered.hooks.iter().map(|hook| &hook.manifest).chain([&rendered.manifest]);
    let documents = manifests.flat_map(|text| text.split("\n---")).filter(|text| text.contains("Secret"));
    documents
        .flat_map(|text| helmchart::manifest::objects(text).unwrap_or_default())
        .for_each(|it| secrets.learn_object(&it.object));
    for (path, value) in leaves(&config).into_iter().filter(|(path, value)| repeats(old, path, value)) {
        let Some(default) = get(new, &path).filter(|default| !same(default, value) && shape(default) == shape(value))
        else {
            continue;
        };
        let (key, [was, is]) = (spell(&path), [value, default].map(|value| show(&path, value, secrets)));
        let message = match was.contains(HIDDEN) || is.contains(HIDDEN) {
            true => format!("{key} stays at the old default, and the new chart has another"),
            false => format!("{key} stays at the old default, {was}; the new default is {is}"),
        };
        findings.push(Finding::new(
            Code::ValuePinned,
            message,
            format!("to follow the chart, use --unset {key} or --follow-defaults"),
        ));
    }
    if resolved.old_defaults.is_none() {
        let why = "the record's defaults repeat all of the user's values, as after `helm upgrade --reuse-values`";
        findings.push(Finding::not_checked("values that pin an old default", why));
    }
    findings
}

fn show(path: &[&str], value: &Value, secrets: &Secrets) -> String {
    let mut nested = Value::Null;
    set(&mut nested, path, whole_numbers(value));
    secrets.hide_values(&mut nested);
    shorten(&get(&nested, path).unwrap_or(&Value::Null).to_string(), 60)
}

fn unused(path: &[&str], config: &Value, old_defaults: &Value, rendered: &Rendered) -> Finding {
    let key = spell(path);
    let lower = |path: &[&str]| path.concat().to_lowercase().replace(['-', '_'], "");
    let likeness = |known: &Path| {
        let shared_end =
            path.iter().rev().zip(known.iter().rev()).take_while(|(a, b)| a.eq_ignore_ascii_case(b)).count();
        let is_new = !old_defaults.is_null()
            && get(old_defaults, known).is_none()
            && get(&rendered.stored_chart["values"], known).is_some();
        let is_sibling = known.len() == path.len() && known[..known.len() - 1] == path[..path.len() - 1];
        let same_default =
            get(old_defaults, path).is_some_and(|old| get(&rendered.stored_chart["values"], known) == Some(old));
        strsim::normalized_damerau_levenshtein(&lower(path), &lower(known))
            + 0.3 * shared_end as f64
            + if is_new {
                0.25 + 0.2 * f64::from(u8::from(is_sibling)) + 0.3 * f64::from(u8::from(same_default))
            } else {
                0.0
            }
    };
    let known = rendered.known_values.iter().map(|known| borrow(known));
    let unread = |known: &Path| rendered.unread_values.iter().any(|unread| known.starts_with(&borrow(unread)));
    let candidates = known.filter(|known| {
        !known.is_empty() && !unread(known) && !path.starts_with(known) && get(config, known).is_none()
    });
    let best = candidates.map(|known| (likeness(&known), known)).max_by(|a, b| a.0.total_cmp(&b.0));
    match best.filter(|(score, _)| *score >= 0.72).map(|(_, known)| spell(&known)) {
        Some(likely) => Finding::new(
            Code::ValueUnused,
            format!("the new chart never reads {key}; the likely key is {likely}"),
            format!("move it with --rename-value {key}={likely}, or drop it with --unset {key}"),
        ),
        None => Finding::new(
            Code::ValueUnused,
            format!("the new chart never reads {key}"),
            format!("drop it with --unset {key}"),
        ),
    }
}

/// Where the default under a user's value has changed its shape, and the value has not.
pub(super) fn type_changes(config: &Value, old: &Value, new: &Value) -> Vec<Finding> {
    fn walk<'a>(path: &mut Path<'a>, [user, old, new]: [&'a Value; 3], findings: &mut Vec<Finding>) {
        match (shape(user), shape(old), shape(new)) {
            (Some(given), Some(was), Some(is)) if was != is && given != is => {
                let (key, keys) = (spell(path), some_of(new.entries("").map(|(key, _)| key), 4));
                let keys = if keys.is_empty() { keys } else { format!(" ({keys})") };
                let message = format!("{key} was {was} and is now {is}{keys}, but the release sets {given}");
                let hint = format!("move it with --rename-value, or drop it with --unset {key}");
                findings.push(Finding::new(Code::ValueTypeChanged, message, hint));
            }
            _ => {
                for (key, child) in user.entries("") {
                    path.push(key);
                    walk(path, [child, &old[key], &new[key]], findings);
                    path.pop();
                }
            }
        }
    }
    let mut findings = Vec::new();
    walk(&mut Vec::new(), [config, old, new], &mut findings);
    findings
}

fn shape(value: &Value) -> Option<&'static str> {
    match value {
        Value::Null => None,
        Value::Object(_) => Some("a map"),
        Value::Array(_) => Some("a list"),
        _ => Some("a single value"),
    }
}

/// Values with each number spelt one way, whether it came from a file, a flag or a record.
pub fn comparable(values: Values) -> Value {
    whole_numbers(&values.into())
}

fn whole_numbers(value: &Value) -> Value {
    match value {
        Value::Object(map) => {
            Value::Object(map.iter().map(|(key, child)| (key.clone(), whole_numbers(child))).collect())
        }
        Value::Array(items) => items.iter().map(whole_numbers).collect(),
        _ => match value.as_f64() {
            Some(number) if value.is_f64() && number.fract() == 0.0 && number.abs() < 9e15 => (number as i64).into(),
            _ => value.clone(),
        },
    }
}

fn same(a: &Value, b: &Value) -> bool {
    a == b || whole_numbers(a) == whole_numbers(b)
}

fn repeats(defaults: &Value, path: &[&str], value: &Value) -> bool {
    !value.is_null() && get(defaults, path).is_some_and(|default| same(default, value))
}

/// Every value that is not a map. A list is one value: it replaces its default whole.
pub(super) fn leaves(values: &Value) -> Vec<(Path<'_>, &Value)> {
    let mut found = Vec::new();
    for (key, child) in values.entries("") {
        match child.is_object() {
            true => {
                found.extend(leaves(child).into_iter().map(|(path, leaf)| ([vec![key.as_str()], path].concat(), leaf)))
            }
            false => found.push((vec![key.as_str()], child)),
        }
    }
    found
}

pub(super) fn get<'a>(values: &'a Value, path: &[&str]) -> Option<&'a Value> {
    path.iter().try_fold(values, |value, key| value.get(key))
}

/// Removes a value, and the maps that it leaves empty.
/// `key` is spelt as for `--set`.
pub fn has_key(values: &Value, key: &str) -> Result<bool> {
    Ok(get(values, &borrow(&parse_key(key)?)).is_some())
}

fn remove(values: &mut Value, path: &[&str]) -> Option<Value> {
    let removed = take(values, path)?;
    for length in (1..path.len()).rev() {
        if get(values, &path[..length]).is_some_and(|parent| parent.entries("").next().is_none()) {
            take(values, &path[..length]);
        }
    }
    Some(removed)
}

fn borrow(path: &[String]) -> Path<'_> {
    path.iter().map(String::as_str).collect()
}

/// A key as `--set` spells it.
pub(super) fn spell(path: &[&str]) -> String {
    path.iter()
        .map(|key| key.replace('\\', "\\\\").replace('.', "\\.").replace('[', "\\["))
        .collect::<Vec<_>>()
        .join(".")
}

fn parse_key(key: &str) -> Result<Vec<String>> {
    let (mut path, mut part, mut characters) = (Vec::new(), String::new(), key.chars());
    while let Some(character) = characters.next() {
        match character {
            '\\' => part.extend(characters.next()),
            '.' => path.push(std::mem::take(&mut part)),
            '[' => {
                return Err(Error::new(format!("{key} names an item of a list"))
                    .with_hint("a list is one value: name all of it"));
            }
            other => part.push(other),
        }
    }
    path.push(part);
    if path.iter().any(String::is_empty) {
        return Err(Error::new(format!("{key:?} is not a key"))
            .with_hint(r"a key is spelt as for --set: `image.tag`, `labels.a\.b`"));
    }
    Ok(path)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn keys_are_spelt_and_read_alike() {
        let path = ["annotations", "a.b/c", "x[0]"];
        assert_eq!(parse_key(&spell(&path)).unwrap(), path);
        assert!(parse_key("a..b").is_err() && parse_key("a[0]").is_err());
    }

    #[test]
    fn removing_a_value_leaves_no_empty_map() {
        let mut values = json!({"a": {"b": {"c": 1}}, "d": {"e": 1, "f": 2}});
        remove(&mut values, &["a", "b", "c"]);
        remove(&mut values, &["d", "e"]);
        assert_eq!(values, json!({"d": {"f": 2}}));
    }
}
