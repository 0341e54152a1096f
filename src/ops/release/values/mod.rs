//! The values that an upgrade carries on, and what the new chart makes of them.

mod findings;
mod key;
pub(super) mod numbers;
mod review;
mod sources;

pub(super) use findings::{Move, Verdicts, explain, judge};
use helmchart::values::{Key, get, leaves, merge, put, remove, with_integers};
use helmchart::{Dialect, Values};
use key::parse_key;
pub(super) use key::spell;
pub use key::{has_key, split_renaming};
use serde_json::Value;
pub use sources::{Loaded, Note, Origins};

use super::{ReleaseState, UpgradeRequest, ValueRule};
use crate::base::text::some_of;
use crate::base::threads::blocking;
use crate::cluster::View;
use crate::helm::{History, Record};
use crate::object::secrets::{HIDDEN, Secrets};
use crate::{Error, Result};

#[derive(Clone)]
pub struct Resolved {
    /// The user's values: the release's own, under those given now.
    pub config: Values,
    pub given: Loaded,
    /// Those of the release's own that no source is known for, or that this run's sources have no say in.
    pub lasting: Values,
    /// The installed chart's true defaults; `None` if its record does not tell them.
    pub old_defaults: Option<Values>,
    /// For the new record.
    pub note: sources::Note,
    pub remarks: Vec<String>,
}

pub(super) async fn resolve(
    view: &View,
    request: &UpgradeRequest,
    state: &ReleaseState,
    dialect: Dialect,
) -> Result<Resolved> {
    let given = {
        let request = request.clone();
        blocking(move || Loaded::of(&request, dialect)).await?
    };
    if let Some((key, _)) = leaves(&given.values).into_iter().find(|(_, value)| value.to_string().contains(HIDDEN)) {
        return Err(Error::new(format!(
            "the value of {} is chartup's own {HIDDEN:?}, not the secret that it stood for",
            spell(&key)
        ))
        .with_hint("leave the key out to keep the release's value, or print the values with --show-secrets"));
    }
    let old_defaults = match state.base() {
        Some(base) => true_defaults(view, state, base).await,
        None => Some(Values::new()),
    };
    let rule = request.options.value_rule;
    let resets = request.reset_values || (rule == ValueRule::UnlessGiven && !given.values.is_empty());
    let base = state.base().filter(|_| !resets);
    let (stored, note) = (base.map(Record::config).unwrap_or_default(), sources::Note::of(base));
    let mut lasting = stored.clone();
    let mut remarks = edit(&mut lasting, request, old_defaults.as_ref())?;
    let withdrawn = if rule == ValueRule::Carry { note.withdraw(&mut lasting, &given) } else { Vec::new() };
    for (source, gone) in withdrawn {
        let verb = if gone.len() == 1 { "has" } else { "have" };
        remarks.push(format!(
            "{} {verb} left {source}, and the release with it",
            some_of(gone.iter().map(|key| spell(key)), 8)
        ));
    }
    let mut config = lasting.clone();
    merge(&mut config, given.values.clone());
    // Under Helm's rules a null over a value of the release takes that away, and leaves the chart's default.
    for (key, _) in leaves(&given.values).into_iter().filter(|(_, value)| rule != ValueRule::Carry && value.is_null()) {
        if get(&lasting, &key).is_some() {
            remove_leaf(&mut config, &key);
        }
    }
    Ok(Resolved { note: note.after(&given, &stored, &config), config, given, lasting, old_defaults, remarks })
}

/// The map that held it stays, even if it is empty.
fn remove_leaf(values: &mut Values, key: &[String]) {
    let Some((last, way)) = key.split_last() else { return };
    way.iter().try_fold(values, |map, name| map.get_mut(name)?.as_object_mut()).map(|map| map.remove(last));
}

impl Resolved {
    pub fn without_secrets(&self, error: Error) -> Error {
        let mut secrets = Secrets::default();
        self.note.encrypted_values(&self.config).into_iter().for_each(|value| secrets.learn_contents(value));
        error.map_text(|text| secrets.hide_text(text))
    }

    /// The values that are in force only because the release had them.
    pub fn carried(&self) -> impl Iterator<Item = (Key, &Value)> {
        let is_carried =
            |key: &Key, value| get(&self.config, key) == Some(value) && get(&self.given.values, key).is_none();
        leaves(&self.lasting).into_iter().filter(move |(key, value)| is_carried(key, value))
    }
}

/// Applies `--rename-value`, `--unset` and `--follow-defaults`. A key that is not there is no error, so that the same
/// command can be run again.
fn edit(carried: &mut Values, request: &UpgradeRequest, old_defaults: Option<&Values>) -> Result<Vec<String>> {
    let mut remarks = Vec::new();
    if request.follow_defaults {
        let Some(defaults) = old_defaults else {
            return Err(Error::new(
                "--follow-defaults cannot tell the old defaults: the record has the user's values mixed into them",
            )
            .with_hint("name the values to drop with --unset"));
        };
        let original = carried.clone();
        for (key, _) in leaves(&original).into_iter().filter(|(key, value)| repeats(defaults, key, value)) {
            remove(carried, &key);
        }
    }
    for (old, new) in &request.rename {
        let (from, to) = (parse_key(old)?, parse_key(new)?);
        let Some(value) = remove(carried, &from) else {
            remarks.push(format!("--rename-value {old}: the release has no such value"));
            continue;
        };
        let blocked = (1..to.len()).any(|length| get(carried, &to[..length]).is_some_and(|value| !value.is_object()));
        if blocked || get(carried, &to).is_some_and(|present| !same(present, &value)) {
            return Err(Error::new(format!("cannot rename {old} to {new}: the release has another value there"))
                .with_hint("drop one of the two with --unset"));
        }
        put(carried, &to, value);
    }
    for key in &request.unset {
        if remove(carried, &parse_key(key)?).is_none() {
            remarks.push(format!("--unset {key}: the release has no such value"));
        }
    }
    Ok(remarks)
}

/// After `helm upgrade --reuse-values`, a record's defaults are the previous revision's with its user's values merged
/// in. The true ones are in the last record that is not so.
async fn true_defaults(view: &View, state: &ReleaseState, base: &Record) -> Option<Values> {
    let mut record = base.clone();
    loop {
        let (defaults, config) = (record.defaults(), record.config());
        let repeated: Vec<_> = leaves(&config).iter().map(|(key, value)| repeats(&defaults, key, value)).collect();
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
        let in_force = helmchart::values::coalesce(&earlier.defaults(), &earlier.config(), earlier.dialect());
        let is_merged = leaves(&in_force)
            .iter()
            .all(|(key, value)| value.is_null() || value.is_object() || repeats(&defaults, key, value));
        if copy_of.is_none() && (!is_merged || earlier.config().is_empty()) {
            return Some(defaults);
        }
        record = earlier;
    }
}

/// Values with each number spelled one way, whether it came from a file, a flag or a record.
pub fn comparable(values: Values) -> Value {
    with_integers(&values.into())
}

fn same(a: &Value, b: &Value) -> bool {
    a == b || with_integers(a) == with_integers(b)
}

fn repeats(defaults: &Values, key: &[String], value: &Value) -> bool {
    !value.is_null() && !value.is_object() && get(defaults, key).is_some_and(|default| same(default, value))
}

fn shape(value: &Value) -> Option<&'static str> {
    match value {
        Value::Null => None,
        Value::Object(_) => Some("a map"),
        Value::Array(_) => Some("a list"),
        _ => Some("a single value"),
    }
}
