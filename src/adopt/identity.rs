//! Which object of a moved release stands for which, and what it takes over from it.

use std::collections::HashMap;

use serde_json::Value;

use crate::Result;
use crate::object::Fields;
use crate::release::manifest;

/// An object's template, its kind, and how many of that kind the template has rendered before it.
type Origin = (String, String, usize);

#[derive(Default)]
struct Origins(HashMap<(String, String), usize>);

impl Origins {
    fn of(&mut self, source: &str, object: &Value) -> Origin {
        let earlier = self.0.entry((source.to_owned(), object.kind().to_owned())).or_default();
        *earlier += 1;
        (source.to_owned(), object.kind().to_owned(), *earlier)
    }
}

fn by_origin(text: &str) -> Result<HashMap<Origin, Value>> {
    let (mut origins, documents) = (Origins::default(), helmchart::manifest::objects(text)?);
    Ok(documents
        .into_iter()
        .map(|it| (origins.of(it.source.as_deref().unwrap_or_default(), &it.object), it.object))
        .collect())
}

/// Each object of the old manifest with its counterpart in the new one, whatever that is called.
pub fn pairs(old: &str, new: &str) -> Result<Vec<(Value, Value)>> {
    let mut new = by_origin(new)?;
    let mut old: Vec<_> = by_origin(old)?.into_iter().collect();
    old.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(old.into_iter().filter_map(|(origin, old)| Some((old, new.remove(&origin)?))).collect())
}

/// The new manifest, with the old one's value wherever two renders of it differ: passwords, keys, and their checksums.
pub fn keep_generated(old: &str, new: &str, again: &str) -> Result<String> {
    fn keep(new: &mut Value, again: &Value, old: &Value) {
        match new {
            _ if new == again || old.is_null() => {}
            Value::Object(map) => map.iter_mut().for_each(|(key, child)| keep(child, &again[key], &old[key])),
            Value::Array(items) => {
                items.iter_mut().enumerate().for_each(|(index, item)| keep(item, &again[index], &old[index]))
            }
            _ => *new = old.clone(),
        }
    }
    let (old, again, mut origins) = (by_origin(old)?, by_origin(again)?, Origins::default());
    manifest::rewrite(new, |source, mut object| {
        let origin = origins.of(source, &object);
        if let (Some(again), Some(old)) = (again.get(&origin), old.get(&origin)) {
            keep(&mut object, again, old);
        }
        Some(object)
    })
}

/// A manifest as near to another namespace's as can be had without its chart: `namespace` fields, and DNS names.
pub fn relocate(text: &str, from: &str, to: &str) -> Result<String> {
    fn visit(value: &mut Value, key: &str, from: &str, to: &str) {
        match value {
            Value::Object(map) => map.iter_mut().for_each(|(key, child)| visit(child, key, from, to)),
            Value::Array(items) => items.iter_mut().for_each(|item| visit(item, key, from, to)),
            Value::String(text) if text == from && matches!(key, "namespace" | "namespaces" | "matchNames") => {
                *text = to.into()
            }
            Value::String(text) => *text = text.replace(&format!(".{from}.svc"), &format!(".{to}.svc")),
            _ => {}
        }
    }
    manifest::rewrite(text, |_, mut object| {
        visit(&mut object, "", from, to);
        Some(object)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_generated_comes_from_the_old_manifest() {
        let secret = |name, password| {
            format!(
                "---\n# Source: s.yaml\napiVersion: v1\ndata:\n  name: {name}\n  password: {password}\nkind: Secret\n"
            )
        };
        assert_eq!(
            keep_generated(&secret("old", "a"), &secret("new", "b"), &secret("new", "c")).unwrap(),
            secret("new", "a")
        );
    }
}
