//! The chart's defaults that have changed, and that reach the release's objects.

use helmchart::Values;
use helmchart::values::{Key, get, leaves, put, with_integers};
use serde_json::Value;

use super::Old;
use super::effect::Effect;
use super::trial::{Budget, Trial};
use crate::object::diff::FieldChange;
use crate::ops::release::values::{same, spell};

/// Those that switch something come first.
pub fn changed(new: &mut Trial, old: &Old, budget: &Budget) -> Vec<FieldChange> {
    let (Some(before), Some(after), Some(output)) =
        (&old.defaults, new.usage.defaults().as_object().cloned(), new.output.clone())
    else {
        return Vec::new();
    };
    let is_set = |value: &&Value| !value.is_null() && !value.is_object();
    let sides = |key: &Key| [before, &after].map(|defaults| get(defaults, key).filter(is_set));
    let mut keys: Vec<_> = leaves(before).into_iter().chain(leaves(&after)).map(|(key, _)| key).collect();
    keys.sort();
    keys.dedup();
    keys.retain(|key| {
        let scope = new.usage.scope_of(key);
        let is_overridden = (1..=key.len())
            .any(|end| get(&new.values, &key[..end]).is_some_and(|it| end == key.len() || !it.is_object()));
        let is_inherited = !scope.is_empty()
            && key.get(scope.len()).is_some_and(|it| it == "global")
            && get(&after, &key[scope.len()..]).is_some();
        let differs = match sides(key) {
            [Some(before), Some(after)] => {
                !same(before, after) && (new.usage.was_read(key) || new.usage.is_for_helm(key))
            }
            [None, Some(after)] => *after == true && new.usage.was_read(key),
            [Some(_), None] => get(&after, key).is_none_or(Value::is_null),
            [None, None] => false,
        };
        differs && !is_overridden && !is_inherited && (scope.is_empty() || get(before, scope).is_some())
    });

    let shows = |text: &str| output.values().any(|file| file.contains(text));
    let restore = |values: &mut Values, key: &Key| put(values, key, sides(key)[0].cloned().unwrap_or(false.into()));
    let dropped: Vec<_> = keys.iter().filter(|key| sides(key)[1].is_none()).collect();
    let inert = new.inert_under(&dropped, &restore, budget);
    let mut reaching = Vec::new();
    for key in keys.iter().filter(|key| !inert.contains(key)) {
        let [before, after] = sides(key);
        let texts = before
            .and_then(Value::as_str)
            .zip(after.and_then(Value::as_str))
            .filter(|(a, b)| a.len().min(b.len()) >= 4);
        let reaches =
            texts.is_some_and(|(before, after)| old.documents.contains(before) && !shows(before) && shows(after)) || {
                let mut values = new.values.clone();
                restore(&mut values, key);
                match new.render(&values, budget).map(|restored| Effect::between(&output, &restored)) {
                    // A new switch that is on may only stand for what the chart has always done, under this name or another.
                    Some(effect) if before.is_none() => {
                        effect.removed.iter().filter(|line| !old.lines().contains(line)).count() * 2
                            > effect.removed.len()
                    }
                    Some(effect) if after.is_none() => effect.added.iter().any(|line| old.lines().contains(line)),
                    Some(effect) => !effect.is_empty(),
                    None => before.is_some() && after.is_some(),
                }
            };
        if reaches {
            reaching.push(FieldChange {
                path: spell(key),
                before: before.map(with_integers),
                after: after.map(with_integers),
            });
        }
    }
    reaching.sort_by_key(|it| {
        (!it.after.as_ref().is_some_and(Value::is_boolean), it.before.is_none() || it.after.is_none())
    });
    reaching
}
