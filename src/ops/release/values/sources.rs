//! Where each value came from, so that a key which is taken out of its file goes.

use std::collections::BTreeMap;

use helmchart::values::{Key, get, leaves, put, remove};
use helmchart::{Dialect, Values};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Result;
use crate::base::files::{relative, without_dots};
use crate::helm::Record;
use crate::ops::release::UpgradeRequest;

/// Stands before a stack file's name, to name the release's entry there as a source.
const ENTRY: &str = "the entry in ";

/// The values that a run is given.
#[derive(Clone, Default)]
pub struct Loaded {
    pub values: Values,
    pub origins: Origins,
}

/// A stack's saved plan holds this.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Origins {
    /// Each values file as it was named, with the keys that it has the last word on.
    pub files: Vec<(String, Vec<Key>)>,
    /// The same for the inline values of the release's entry in each of a stack's files.
    pub entries: Vec<(String, Vec<Key>)>,
    /// By its lasting name, the keys of each source that a later run can recognise.
    sources: BTreeMap<String, Vec<Key>>,
    encrypted: Vec<Key>,
    /// The top-level keys under which a file defines an anchor.
    pub anchors: Vec<String>,
}

impl Loaded {
    /// From elsewhere than files. `secret` are the keys that must not be shown.
    pub fn given(values: Values, secret: Vec<Key>) -> Self {
        Self { values, origins: Origins { encrypted: secret, ..Origins::default() } }
    }

    pub fn of(request: &UpgradeRequest, dialect: Dialect) -> Result<Self> {
        if let Some(loaded) = &request.loaded {
            return Ok(loaded.clone());
        }
        let given = request.overrides.load(dialect)?;
        if let Some(loss) = given.losses.into_iter().next() {
            return Err(loss.into());
        }
        let mut origins = Origins { encrypted: given.encrypted, anchors: given.anchors, ..Origins::default() };
        let mut start = 0;
        for (file, layers) in &request.entries {
            let sources = &given.sources[start..start + layers];
            start += layers;
            let own = || sources.iter();
            let inline = own().filter(|source| source.file.is_none()).flat_map(|source| source.keys.clone());
            origins.entries.push((file.clone(), inline.collect()));
            let all = own().flat_map(|source| source.keys.clone()).collect();
            origins.sources.extend(lasting_name(file).map(|name| (format!("{ENTRY}{name}"), all)));
        }
        for (file, keys) in given.sources.into_iter().filter_map(|source| Some((source.file?, source.keys))) {
            if let Some(name) = lasting_name(&file) {
                origins.sources.entry(name).or_default().extend(keys.iter().cloned());
            }
            origins.files.push((if file.contains("://") { without_login(&file) } else { file }, keys));
        }
        Ok(Self { values: given.values, origins })
    }
}

fn without_login(url: &str) -> String {
    let (scheme, rest) = url.split(['?', '#']).next().and_then(|it| it.split_once("://")).unwrap_or_default();
    format!("{scheme}://{}", rest.rsplit('@').next().unwrap_or_default())
}

/// A file's path from the working folder. Standard input, a pipe and a URL with a query may be anything next time.
fn lasting_name(file: &str) -> Option<String> {
    if file.contains("://") {
        return Some(without_login(file)).filter(|_| !file.contains('?'));
    }
    let path = without_dots(&std::path::absolute(file).ok()?);
    let is_file = file.trim() != "-"
        && path.is_file()
        && !["/dev/fd", "/dev/stdin", "/proc"].iter().any(|it| path.starts_with(it));
    relative(".".as_ref(), &path)?.to_str().filter(|_| is_file).map(Into::into)
}

/// What a record notes of its values. Each set of keys is a tree whose leaves are `true`.
#[derive(Clone, Default, Debug)]
pub struct Note {
    sources: BTreeMap<String, Values>,
    encrypted: Values,
}

fn tree(keys: impl IntoIterator<Item = Key>) -> Values {
    let mut tree = Values::new();
    keys.into_iter().for_each(|key| put(&mut tree, &key, true.into()));
    tree
}

fn keys(tree: &Values) -> impl Iterator<Item = Key> {
    leaves(tree).into_iter().map(|(key, _)| key)
}

impl Note {
    pub fn of(record: Option<&Record>) -> Self {
        let Some((sources, encrypted)) = record.map(Record::value_notes) else { return Self::default() };
        let tree = |value: Value| value.as_object().cloned().unwrap_or_default();
        Self { sources: sources.into_iter().map(|(name, keys)| (name, tree(keys))).collect(), encrypted }
    }

    pub fn write(&self, record: &mut Record) {
        let sources = self.sources.iter().map(|(name, keys)| (name.clone(), keys.clone().into()));
        record.set_value_notes(sources.collect(), self.encrypted.clone());
    }

    /// Takes out what the sources that are given again gave last time. Tells which keys nothing gives now.
    pub fn withdraw(&self, stored: &mut Values, given: &Loaded) -> Vec<(&str, Vec<Key>)> {
        let mut all = Vec::new();
        for (name, tree) in self.sources.iter().filter(|(name, _)| given.origins.sources.contains_key(*name)) {
            // Where it gave an empty map, others may have put keys since.
            let is_its = |stored: &Values, key: &Key| {
                get(stored, key).is_some_and(|it| it.as_object().is_none_or(Values::is_empty))
            };
            let withdrawn = keys(tree).filter(|key| is_its(stored, key) && remove(stored, key).is_some());
            let gone: Vec<_> = withdrawn.filter(|key| get(&given.values, key).is_none()).collect();
            if !gone.is_empty() {
                all.push((name.as_str(), gone));
            }
        }
        all
    }

    /// By stack file, the keys that the release's entry there has given.
    pub fn entries(&self) -> Vec<(String, Vec<Key>)> {
        let of_entry = |(name, tree): (&String, _)| Some((name.strip_prefix(ENTRY)?.to_owned(), keys(tree).collect()));
        self.sources.iter().filter_map(of_entry).collect()
    }

    pub fn has_source(&self, key: &[String]) -> bool {
        self.sources.values().any(|keys| get(keys, key).is_some())
    }

    pub fn encrypted_values<'a>(&self, config: &'a Values) -> Vec<&'a Value> {
        keys(&self.encrypted).filter_map(|key| get(config, &key)).collect()
    }

    /// For the revision that has `config`, after one that had `stored`. A key that is given now belongs to what gives it.
    pub fn after(&self, given: &Loaded, stored: &Values, config: &Values) -> Self {
        let carried = |tree: &Values| -> Vec<Key> {
            keys(tree).filter(|key| get(config, key).is_some() && get(&given.values, key).is_none()).collect()
        };
        let mut sources: BTreeMap<_, _> =
            self.sources.iter().map(|(name, keys)| (name.clone(), tree(carried(keys)))).collect();
        sources.extend(given.origins.sources.iter().map(|(name, keys)| (name.clone(), tree(keys.iter().cloned()))));
        sources.retain(|_, keys| !keys.is_empty());
        // A secret stays one under whatever key it goes on.
        let secrets = self.encrypted_values(stored);
        let still_secret =
            leaves(config).into_iter().filter(|(_, value)| !value.is_boolean() && secrets.contains(value));
        Self { sources, encrypted: tree(still_secret.map(|(key, _)| key).chain(given.origins.encrypted.clone())) }
    }
}

#[cfg(test)]
mod tests {
    use helmchart::values::merge;
    use serde_json::json;

    use super::*;

    /// The release's values after runs that are each given files, by name, and flags.
    fn after(runs: &[(Value, Value)]) -> Value {
        let (mut config, mut note) = (Values::new(), Note::default());
        for (files, flags) in runs {
            let (mut given, flags) = (Loaded::default(), flags.as_object().unwrap());
            for (name, values) in files.as_object().unwrap() {
                let values = values.as_object().unwrap();
                given
                    .origins
                    .sources
                    .insert(name.clone(), keys(values).filter(|key| get(flags, key).is_none()).collect());
                merge(&mut given.values, values.clone());
            }
            merge(&mut given.values, flags.clone());
            note.withdraw(&mut config, &given);
            merge(&mut config, given.values.clone());
            note = note.after(&given, &config, &config);
        }
        config.into()
    }

    #[test]
    fn a_key_goes_only_when_its_own_file_is_given_without_it() {
        let file = |name: &str, values| (json!({name: values}), json!({}));
        let (first, emptied) = (file("prod", json!({"a": {"b": 1}, "c": 2})), file("prod", json!({"c": 2})));
        let flags = |values| (json!({}), values);
        for (runs, expected) in [
            (vec![first.clone(), emptied.clone()], json!({"c": 2})),
            (vec![first.clone(), flags(json!({"d": 3}))], json!({"a": {"b": 1}, "c": 2, "d": 3})),
            (vec![first.clone(), flags(json!({"a": {"e": 3}})), emptied.clone()], json!({"a": {"e": 3}, "c": 2})),
            (vec![first.clone(), flags(json!({"a": {"b": 5}})), emptied.clone()], json!({"a": {"b": 5}, "c": 2})),
            (vec![first.clone(), file("other", json!({}))], json!({"a": {"b": 1}, "c": 2})),
            (
                vec![first.clone(), file("other", json!({"a": {"b": 7}})), emptied.clone()],
                json!({"a": {"b": 7}, "c": 2}),
            ),
            (vec![first, file("prod", json!({"a": {}}))], json!({"a": {}})),
            (
                vec![file("prod", json!({"a": {}})), flags(json!({"a": {"e": 3}})), emptied],
                json!({"a": {"e": 3}, "c": 2}),
            ),
        ] {
            assert_eq!(after(&runs), expected, "{runs:?}");
        }
    }

    #[test]
    fn a_file_is_known_by_its_path_from_the_working_folder() {
        let absolute = std::env::current_dir().unwrap().join("Cargo.toml");
        for file in ["Cargo.toml", "./src/../Cargo.toml", absolute.to_str().unwrap()] {
            assert_eq!(lasting_name(file).as_deref(), Some("Cargo.toml"));
        }
        assert_eq!(lasting_name("https://me:pw@host.invalid/a.yaml").as_deref(), Some("https://host.invalid/a.yaml"));
        for file in ["-", "/dev/stdin", "/dev/fd/63", "https://host.invalid/a?ref=main"] {
            assert_eq!(lasting_name(file), None);
        }
    }
}
