//! Keeps carried numbers rendering as they did.
//!
//! To a template a number from a file is a float, and one from `--set` an integer: it prints them as `1e+06` and `1000000`, and
//! cannot compare one with the other. Helm's record does not tell which a whole number was, but its manifest does.

use std::collections::HashSet;

use helmchart::Values;
use helmchart::render::Rendered;
use helmchart::values::{Key, get, leaves, put, with_floats, with_integers};
use serde_json::Value;

use super::Resolved;
use crate::Result;
use crate::helm::{Record, manifest};

const FIRST_WITH_EXPONENT: u64 = 1_000_000;
const MOST_TRIED_ALONE: usize = 24;

#[derive(Default)]
pub struct Numbers {
    /// The carried values that hold integers, the largest first.
    keys: Vec<Key>,
    /// What the release has rendered.
    documents: String,
}

impl Numbers {
    pub fn of(resolved: &Resolved, base: Option<&Record>) -> Result<Self> {
        let mut whole: Vec<_> = resolved.carried().filter(|(_, value)| with_floats(value) != **value).collect();
        // A file that repeats the release's own number, as those of `init --values` do, must not change how it prints.
        let stored = base.map(Record::config).unwrap_or_default();
        let is_repeated = |(key, value): &(Key, &Value)| {
            let is_large = value.as_i64().is_some_and(|number| number.unsigned_abs() >= FIRST_WITH_EXPONENT);
            is_large && get(&resolved.given.values, key) == Some(&with_floats(value))
        };
        whole.extend(leaves(&stored).into_iter().filter(is_repeated));
        whole.sort_by_key(|(_, value)| std::cmp::Reverse(value.as_i64().unwrap_or(i64::MAX)));
        let documents = base.filter(|_| !whole.is_empty()).map(Record::documents).transpose()?.unwrap_or_default();
        Ok(Self { keys: whole.into_iter().map(|(key, _)| key).collect(), documents })
    }

    /// Renders with each number as the type that gives more of the release's own lines. In doubt it stays whole.
    pub fn render(
        &self,
        config: Values,
        mut render: impl FnMut(&Values) -> Result<Rendered>,
    ) -> (Values, Result<Rendered>) {
        let known: HashSet<_> = self.documents.lines().map(str::trim).collect();
        let mut trial = |floats: &[bool]| {
            let mut values = config.clone();
            for (key, is_float) in self.keys.iter().zip(floats) {
                let retype = if *is_float { with_floats } else { with_integers };
                put(&mut values, key, get(&config, key).map(retype).unwrap_or_default());
            }
            let rendered = render(&values);
            let text = rendered
                .as_ref()
                .ok()
                .filter(|_| !known.is_empty())
                .map(|it| manifest::with_hooks(&it.manifest, &it.hooks));
            let kept: Option<HashSet<&str>> =
                text.map(|text| text.lines().filter_map(|line| known.get(line.trim()).copied()).collect());
            (values, rendered, kept)
        };
        let mut floats = vec![false; self.keys.len()];
        let mut best = trial(&floats);
        if self.keys.is_empty() {
            return (best.0, best.1);
        }
        let mut other = trial(&vec![true; self.keys.len()]);
        let score = |kept: &Option<HashSet<&str>>| kept.as_ref().map(HashSet::len);
        if score(&other.2) > score(&best.2) || best.1.is_err() {
            floats.fill(true);
            std::mem::swap(&mut best, &mut other);
        }
        // Some may have come from a file, and some from flags.
        let is_mixed = best.2.as_ref().is_none_or(|kept| other.2.as_ref().is_none_or(|theirs| !theirs.is_subset(kept)));
        for at in (0..self.keys.len()).take(MOST_TRIED_ALONE).filter(|_| is_mixed && self.keys.len() > 1) {
            floats[at] ^= true;
            match trial(&floats) {
                better if score(&better.2) > score(&best.2) => best = better,
                _ => floats[at] ^= true,
            }
        }
        (best.0, best.1)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_number_takes_the_type_that_the_manifest_shows() {
        let render = |values: &Values| {
            let line = |(key, value): (&String, &serde_json::Value)| {
                format!("{key}: {}\n", if value.is_f64() { "1e+06" } else { "1000000" })
            };
            Ok(Rendered { manifest: values.iter().map(line).collect(), ..Rendered::default() })
        };
        for (before, after) in [
            ("a: 1000000\nb: 1000000\n", None),
            ("a: 1e+06\nb: 1e+06\n", None),
            ("a: 1000000\nb: 1e+06\n", None),
            ("a: 1e+06\nb: 1000000\n", None),
            ("other: 1\n", Some("a: 1000000\nb: 1000000\n")),
        ] {
            let numbers = Numbers { keys: vec![vec!["a".into()], vec!["b".into()]], documents: before.into() };
            let config = json!({"a": 1000000, "b": 1000000}).as_object().cloned().unwrap();
            assert_eq!(numbers.render(config, render).1.unwrap().manifest, after.unwrap_or(before));
        }
    }
}
