//! What the server asks of a resource that is embedded in another.

use serde_json::{Map, Value};

use super::Verdict;
use crate::formats::names;
use crate::path::Path;

impl Verdict {
    pub(super) fn check_embedded(&mut self, fields: &Map<String, Value>, path: Path) {
        let is_version: fn(&str) -> bool = |text| !text.is_empty() && text.matches('/').count() <= 1;
        let is_kind: fn(&str) -> bool = |text| names::is_dns_1035_label(&text.to_lowercase());
        for (key, fits) in [("apiVersion", is_version), ("kind", is_kind)] {
            match fields.get(key) {
                None => self.fail(Path::Key(&path, key), "is required"),
                Some(value) if value.as_str().is_some_and(fits) => {}
                Some(_) => self.fail(Path::Key(&path, key), format!("must be a valid {key}")),
            }
        }
        match fields.get("metadata") {
            None | Some(Value::Null) => {}
            Some(Value::Object(metadata)) => self.check_metadata(metadata, Path::Key(&path, "metadata")),
            Some(_) => self.fail(Path::Key(&path, "metadata"), "must be of type object"),
        }
    }

    fn check_metadata(&mut self, metadata: &Map<String, Value>, path: Path) {
        for (key, value) in metadata.iter().filter(|(_, value)| !value.is_null()) {
            let text = |fits: fn(&str) -> bool| value.as_str().is_some_and(fits);
            let entries = |fits: fn(&str, &str) -> bool| {
                value.as_object().is_some_and(|map| {
                    map.iter().all(|(key, value)| {
                        value.as_str().or(value.is_null().then_some("")).is_some_and(|value| fits(key, value))
                    })
                })
            };
            let items = |fits: fn(&Value) -> bool| value.as_array().is_some_and(|items| items.iter().all(fits));
            let (fits, demand) = match key.as_str() {
                "name" => (text(|name| !name.contains(['/', '%']) && name != "." && name != ".."), "a valid name"),
                "generateName" => (text(|prefix| !prefix.contains(['/', '%'])), "the start of a valid name"),
                "namespace" => (text(|name| name.is_empty() || names::is_dns_label(name)), "a valid namespace"),
                "labels" => (
                    entries(|key, value| names::is_qualified_name(key) && names::is_label_value(value)),
                    "valid labels",
                ),
                "annotations" => (entries(|key, _| names::is_qualified_name(&key.to_lowercase())), "valid annotations"),
                "finalizers" => (items(|name| name.as_str().is_some_and(names::is_qualified_name)), "valid finalizers"),
                "ownerReferences" => (items(is_owner_reference), "complete references"),
                "generation" => (value.as_i64().is_some_and(|number| number >= 0), "an integer of at least 0"),
                "uid" | "resourceVersion" => (value.is_string(), "of type string"),
                _ => continue,
            };
            if !fits {
                self.fail(Path::Key(&path, key), format!("must be {demand}"));
            }
        }
    }
}

fn is_owner_reference(owner: &Value) -> bool {
    ["apiVersion", "kind", "name", "uid"].iter().all(|key| owner[key].as_str().is_some_and(|text| !text.is_empty()))
}
