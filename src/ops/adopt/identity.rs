//! Which object of a release stands for which under another name, and what it takes over from it.

use std::collections::HashMap;

use base64::prelude::*;
use helmchart::manifest::{Document, objects};
use serde_json::Value;

use crate::Result;
use crate::cluster::{Target, View};
use crate::helm::{Release, manifest};
use crate::object::{Fields, set};

/// Each object of the old manifest with its counterpart in the new one. Names decide: a position in a template could
/// give one claim another's volume.
pub fn pairs(old: &str, new: &str, from: &Release, to: &Release) -> Result<Vec<(Value, Value)>> {
    let (mut old, mut new, mut pairs) = (objects(old)?, objects(new)?, Vec::new());
    let renamed =
        |old: &Document, new: &Document| old.object.name().replacen(&from.name, &to.name, 1) == new.object.name();
    let same_name = |old: &Document, new: &Document| old.object.name() == new.object.name();
    // A chart may derive names in any way, so after a rename the only one of its kind in a template is the same one.
    let same_template = |old: &Document, new: &Document| from.name != to.name && old.source == new.source;
    for matches in [&renamed as &dyn Fn(&Document, &Document) -> bool, &same_name, &same_template] {
        let fits = |old: &Document, new: &Document| old.object.kind() == new.object.kind() && matches(old, new);
        for index in (0..old.len()).rev() {
            let candidates: Vec<_> = (0..new.len()).filter(|other| fits(&old[index], &new[*other])).collect();
            if let [only] = candidates[..]
                && old.iter().filter(|rival| fits(rival, &new[only])).count() == 1
            {
                pairs.push((old.remove(index).object, new.remove(only).object));
            }
        }
    }
    Ok(pairs)
}

/// The new manifest, with the live value wherever two renders of it differ: passwords, keys, and their checksums.
/// `source` says where an object's live counterpart is.
pub async fn keep_generated(
    view: &View,
    new: &str,
    again: &str,
    source: impl Fn(&Value) -> Option<Target>,
) -> Result<String> {
    let key = |object: &Value| (object.kind().to_owned(), object.namespace().to_owned(), object.name().to_owned());
    let again: HashMap<_, _> = objects(again)?.into_iter().map(|it| (key(&it.object), it.object)).collect();
    let mut live = HashMap::new();
    for Document { object, .. } in
        objects(new)?.into_iter().filter(|it| again.get(&key(&it.object)).is_some_and(|again| *again != it.object))
    {
        if let Some(target) = source(&object) {
            live.extend(view.get(&target).await?.map(|live| (key(&object), with_string_data(live))));
        }
    }
    manifest::rewrite(new, |_, mut object| {
        if let (Some(again), Some(live)) = (again.get(&key(&object)), live.get(&key(&object))) {
            keep(&mut object, again, live);
        }
        Some(object)
    })
}

fn with_string_data(mut live: Value) -> Value {
    let decode = |(key, value): (&String, &Value)| {
        Some((key.clone(), String::from_utf8(BASE64_STANDARD.decode(value.as_str()?).ok()?).ok()?))
    };
    let decoded: Vec<_> = live.entries("/data").filter(|_| live.kind() == "Secret").filter_map(decode).collect();
    decoded.into_iter().for_each(|(key, text)| set(&mut live, &["stringData", &key], text));
    live
}

fn keep(new: &mut Value, again: &Value, live: &Value) {
    match new {
        _ if new == again || live.is_null() => {}
        Value::Object(map) => map.iter_mut().for_each(|(key, child)| keep(child, &again[key], &live[key])),
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                let named =
                    live.items("").iter().find(|other| item["name"].is_string() && other["name"] == item["name"]);
                keep(item, &again[index], named.unwrap_or(&live[index]));
            }
        }
        _ => *new = live.clone(),
    }
}

/// Whether a stored manifest is what two renders agree on.
pub fn reproduces(stored: &str, first: &str, again: &str) -> Result<bool> {
    let (stored, first, again) = (objects(stored)?, objects(first)?, objects(again)?);
    let is_same = |((stored, mut first), again): ((&Document, Document), &Document)| {
        keep(&mut first.object, &again.object, &stored.object);
        first.object == stored.object
    };
    Ok(stored.len() == first.len() && stored.iter().zip(first).zip(&again).all(is_same))
}

/// Rewrites a manifest for another release as nearly as can be done without its chart.
pub struct Relocation<'a> {
    pub from: &'a Release,
    pub to: &'a Release,
    /// The objects' new names, by their old.
    pub names: HashMap<String, String>,
    /// The Services that move.
    pub services: Vec<String>,
}

impl Relocation<'_> {
    pub fn apply(&self, text: &str) -> Result<String> {
        manifest::rewrite(text, |_, mut object| {
            self.visit(&mut object, "");
            Some(object)
        })
    }

    fn visit(&self, value: &mut Value, key: &str) {
        let (from, to) = (self.from, self.to);
        match value {
            Value::Object(map) => map.iter_mut().for_each(|(key, child)| self.visit(child, key)),
            Value::Array(items) => items.iter_mut().for_each(|item| self.visit(item, key)),
            Value::String(text)
                if matches!(key, "namespace" | "namespaces" | "matchNames") && *text == from.namespace =>
            {
                text.clone_from(&to.namespace)
            }
            Value::String(text) if self.names.contains_key(text) => *text = self.names[text].clone(),
            Value::String(text) if *text == from.name && key == "app.kubernetes.io/instance" => {
                text.clone_from(&to.name)
            }
            Value::String(text) => {
                for service in &self.services {
                    let moved = self.names.get(service).unwrap_or(service);
                    *text = text.replace(
                        &format!("{service}.{}.svc", from.namespace),
                        &format!("{moved}.{}.svc", to.namespace),
                    );
                }
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn claims_are_paired_by_name_whatever_their_order_or_template() {
        let claims = |source: &str, names: &[&str]| -> String {
            names
                .iter()
                .map(|name| {
                    format!("---\n# Source: {source}\napiVersion: v1\nkind: Claim\nmetadata: {{name: {name}}}\n")
                })
                .collect()
        };
        let [from, to] = ["old", "new"].map(|name| Release::new("ns", name, Default::default()).unwrap());
        let found =
            pairs(&claims("a", &["old-x", "old-y"]), &claims("b", &["new-w", "new-x", "new-y"]), &from, &to).unwrap();
        let names: Vec<_> = found.iter().map(|(old, new)| [old.name(), new.name()]).collect();
        assert_eq!(names, [["old-y", "new-y"], ["old-x", "new-x"]]);
    }
}
