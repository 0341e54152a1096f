//! How a CRD's schema changes.

use serde_json::{Value, json};

use super::Crd;
use crate::object::Fields;

/// Stand in a path for the items of a list and the entries of a map.
const ITEMS: &str = "[]";
const ENTRIES: &str = "*";

const NOW_DECLARED: &str = "now declared, and so validated";
const NOT_ANY_KEY: &str = "no longer takes any key";
const NOT_FREE_FORM: &str = "no longer free-form";

#[derive(Debug, Clone, PartialEq)]
pub struct SchemaChange {
    /// Empty for a change to the CRD as a whole.
    pub version: String,
    pub path: Vec<String>,
    pub effect: Effect,
    pub detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Effect {
    FieldAdded,
    FieldRemoved,
    /// Objects or clients that worked may no longer.
    Breaking,
    Compatible,
}

impl SchemaChange {
    pub fn is_breaking(&self) -> bool {
        matches!(self.effect, Effect::FieldRemoved | Effect::Breaking)
    }

    pub fn field(&self) -> String {
        self.path.join(".").replace(".[]", "[]")
    }

    /// An object that has just this field.
    pub fn example(&self) -> Value {
        self.path
            .iter()
            .rev()
            .fold(json!({}), |inner, key| if key == ITEMS { json!([inner]) } else { json!({key: inner}) })
    }
}

impl std::fmt::Display for SchemaChange {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let parts = [self.version.clone(), self.field(), self.detail.clone()];
        f.write_str(&parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" "))
    }
}

/// Every change that bears on objects or clients. Descriptions and printer columns do not.
pub fn diff(old: Crd, new: Crd) -> Vec<SchemaChange> {
    let mut walk = Walk { version: String::new(), path: Vec::new(), changes: Vec::new() };
    for (pointer, what) in [("/spec/scope", "scope"), ("/spec/names/kind", "kind")] {
        if old.0.at(pointer) != new.0.at(pointer) {
            walk.note(Effect::Breaking, format!("{what} {} → {}", old.0.text(pointer), new.0.text(pointer)));
        }
    }
    if old.storage() != new.storage() {
        walk.note(Effect::Compatible, format!("storage version {} → {}", old.storage(), new.storage()));
    }
    if old.converts_by_webhook() != new.converts_by_webhook() {
        let detail = if new.converts_by_webhook() { "conversion webhook added" } else { "conversion webhook removed" };
        walk.note(Effect::Compatible, detail.into());
    }
    for version in old.versions().chain(new.versions().filter(|version| old.version(version).is_none())) {
        walk.version = version.to_owned();
        match (old.version(version), new.version(version)) {
            (Some(_), None) => walk.note(Effect::Breaking, "removed".into()),
            (None, _) => walk.note(Effect::Compatible, "added".into()),
            (Some(_), Some(_)) => {
                if old.serves(version) != new.serves(version) {
                    walk.tightened_if(
                        old.serves(version),
                        if old.serves(version) { "no longer served" } else { "served" },
                    );
                }
                if old.has_status(version) != new.has_status(version) {
                    let verb = if new.has_status(version) { "added" } else { "removed" };
                    walk.note(Effect::Breaking, format!("status subresource {verb}"));
                }
                for (pointer, what) in
                    [("/subresources/scale", "scale subresource"), ("/selectableFields", "selectable fields")]
                {
                    let [had, has] =
                        [old, new].map(|crd| crd.version(version).map_or(&Value::Null, |version| version.at(pointer)));
                    let keeps_all = had.is_null()
                        || (had.is_array() && had.items("").iter().all(|field| has.items("").contains(field)));
                    if had != has {
                        walk.tightened_if(
                            !keeps_all,
                            format!("{what} {}", if keeps_all { "added" } else { "changed or removed" }),
                        );
                    }
                }
                walk.schemas(old.schema(version).unwrap_or(&Value::Null), new.schema(version).unwrap_or(&Value::Null));
            }
        }
    }
    walk.changes
}

/// Whether an object that fits one schema can have fields that the other would prune.
pub fn may_prune(from: &Value, to: &Value) -> bool {
    let mut walk = Walk { version: String::new(), path: Vec::new(), changes: Vec::new() };
    walk.schemas(from, to);
    let narrows = |change: &SchemaChange| [NOT_FREE_FORM, NOT_ANY_KEY, NOW_DECLARED].contains(&&*change.detail);
    walk.changes.iter().any(|change| change.effect == Effect::FieldRemoved || narrows(change))
}

struct Walk {
    version: String,
    path: Vec<String>,
    changes: Vec<SchemaChange>,
}

impl Walk {
    fn note(&mut self, effect: Effect, detail: String) {
        self.changes.push(SchemaChange { version: self.version.clone(), path: self.path.clone(), effect, detail });
    }

    fn tightened_if(&mut self, tighter: bool, detail: impl Into<String>) {
        self.note(if tighter { Effect::Breaking } else { Effect::Compatible }, detail.into());
    }

    fn under(&mut self, key: &str, work: impl FnOnce(&mut Self)) {
        self.path.push(key.to_owned());
        work(self);
        self.path.pop();
    }

    fn schemas(&mut self, old: &Value, new: &Value) {
        if old == new {
            return;
        }
        if old["type"] != new["type"] && old["type"].is_string() && new["type"].is_string() {
            let widened = old["type"] == "integer" && new["type"] == "number";
            return self.tightened_if(!widened, format!("type {} → {}", old.text("/type"), new.text("/type")));
        }
        self.constraints(old, new);
        let keeps_unknown = |schema: &Value| schema.flag("/x-kubernetes-preserve-unknown-fields");
        if keeps_unknown(old) != keeps_unknown(new) {
            self.tightened_if(keeps_unknown(old), if keeps_unknown(old) { NOT_FREE_FORM } else { "now free-form" });
        }
        for (key, before) in old.entries("/properties") {
            self.under(key, |walk| match super::prune::property(new, key) {
                Some(after) => walk.schemas(before, after),
                None if keeps_unknown(new) => walk.note(Effect::Compatible, "no longer declared".into()),
                None => walk.note(Effect::FieldRemoved, "removed".into()),
            });
        }
        for (key, _) in new.entries("/properties").filter(|(key, _)| old["properties"].get(key).is_none()) {
            let was_allowed = keeps_unknown(old) || !old["additionalProperties"].is_null();
            self.under(key, |walk| match was_allowed {
                true => walk.note(Effect::Breaking, NOW_DECLARED.into()),
                false => walk.note(Effect::FieldAdded, "added".into()),
            });
        }
        if old["items"].is_object() || new["items"].is_object() {
            self.under(ITEMS, |walk| walk.schemas(&old["items"], &new["items"]));
        }
        match (&old["additionalProperties"], &new["additionalProperties"]) {
            (Value::Null, Value::Null) => {}
            (Value::Null, _) => self.note(Effect::Compatible, "takes any key".into()),
            (_, Value::Null) => self.tightened_if(!keeps_unknown(new), NOT_ANY_KEY),
            (old, new) => self.under(ENTRIES, |walk| walk.schemas(old, new)),
        }
    }

    fn constraints(&mut self, old: &Value, new: &Value) {
        let show = |value: &Value| {
            if value.is_null() { "none".into() } else { crate::base::text::shorten(&value.to_string(), 40) }
        };
        let change = |key: &str| format!("{key} {} → {}", show(&old[key]), show(&new[key]));
        let differs = |key: &&str| {
            old[*key] != new[*key] && (old[*key].as_f64().is_none() || old[*key].as_f64() != new[*key].as_f64())
        };
        for key in ["maximum", "maxLength", "maxItems", "maxProperties"].into_iter().filter(differs) {
            self.tightened_if(
                new[key].as_f64().unwrap_or(f64::MAX) < old[key].as_f64().unwrap_or(f64::MAX),
                change(key),
            );
        }
        for key in ["minimum", "minLength", "minItems", "minProperties"].into_iter().filter(differs) {
            self.tightened_if(
                new[key].as_f64().unwrap_or(f64::MIN) > old[key].as_f64().unwrap_or(f64::MIN),
                change(key),
            );
        }
        let restrictions = [
            "type",
            "pattern",
            "format",
            "multipleOf",
            "exclusiveMaximum",
            "exclusiveMinimum",
            "oneOf",
            "anyOf",
            "allOf",
            "not",
        ];
        for key in restrictions
            .into_iter()
            .chain(["x-kubernetes-list-map-keys", "x-kubernetes-embedded-resource"])
            .filter(differs)
        {
            if !(new[key] == false && old[key].is_null()) {
                self.tightened_if(!new[key].is_null() && new[key] != false, change(key));
            }
        }
        if differs(&"x-kubernetes-list-type") {
            self.tightened_if(
                matches!(new.text("/x-kubernetes-list-type"), "set" | "map"),
                change("x-kubernetes-list-type"),
            );
        }
        if old.flag("/nullable") != new.flag("/nullable") {
            self.tightened_if(old.flag("/nullable"), change("nullable"));
        }
        if differs(&"default") {
            self.note(Effect::Compatible, change("default"));
        }
        if differs(&"enum") {
            let gone: Vec<_> = old.items("/enum").iter().filter(|value| !new.items("/enum").contains(value)).collect();
            match (old["enum"].is_null(), new["enum"].is_null() || gone.is_empty()) {
                (true, _) => self.note(
                    Effect::Breaking,
                    format!("limited to {}", crate::base::text::some_of(new.items("/enum"), 4)),
                ),
                (_, false) => {
                    self.note(Effect::Breaking, format!("no longer takes {}", crate::base::text::some_of(gone, 4)))
                }
                (_, true) => self.note(Effect::Compatible, "takes more values".into()),
            }
        }
        for (from, to, tighter) in [(old, new, true), (new, old, false)] {
            for key in to.items("/required").iter().filter(|key| !from.items("/required").contains(key)) {
                if tighter || new["properties"].get(key.text("")).is_some() {
                    self.under(key.text(""), |walk| {
                        walk.tightened_if(tighter, if tighter { "now required" } else { "now optional" })
                    });
                }
            }
            let known = |rule: &&Value| {
                from.items("/x-kubernetes-validations").iter().any(|other| other["rule"] == rule["rule"])
            };
            for rule in to.items("/x-kubernetes-validations").iter().filter(|rule| !known(rule)) {
                self.tightened_if(
                    tighter,
                    format!("{} rule {}", if tighter { "new" } else { "dropped" }, show(&rule["rule"])),
                );
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn crd(spec: Value) -> Value {
        json!({"spec": {"versions": [{"name": "v1", "schema": {"openAPIV3Schema": {"properties": {"spec": spec}}}}]}})
    }

    #[test]
    fn changes_are_named_and_graded() {
        let old = crd(json!({"properties": {"a": {"maximum": 9}, "b": {}, "c": {"items": {"properties": {}}}}}));
        let new = crd(
            json!({"required": ["a"], "properties": {"a": {"maximum": 10}, "c": {"items": {"properties": {"d": {}}}}}}),
        );
        let changes = diff(Crd(&old), Crd(&new));
        let summary: Vec<_> = changes.iter().map(|change| (change.to_string(), change.is_breaking())).collect();
        let expected = [
            ("v1 spec.a now required", true),
            ("v1 spec.a maximum 9 → 10", false),
            ("v1 spec.b removed", true),
            ("v1 spec.c[].d added", false),
        ];
        assert_eq!(summary, expected.map(|(text, breaking)| (text.to_owned(), breaking)));
        assert_eq!(changes[3].example(), json!({"spec": {"c": [{"d": {}}]}}));
    }
}
