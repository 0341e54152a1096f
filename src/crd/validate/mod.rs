//! Validates a custom resource as the server would on a create.

use serde_json::Value;

use crate::object::Fields;
use crate::object::diff::join;

/// One way in which an object fails its schema. It never quotes the object's values, which may be secret.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Violation {
    /// As in `spec.rules[2].port`.
    pub path: String,
    pub message: String,
}

#[derive(Debug, Default)]
pub struct Verdict {
    pub violations: Vec<Violation>,
    /// The rules that apply to the object but could not be evaluated, each with the reason.
    pub unchecked: Vec<String>,
}

/// A version's `openAPIV3Schema`, prepared for many objects.
pub struct Validator<'a> {
    schema: &'a Value,
}

impl<'a> Validator<'a> {
    pub fn new(schema: &'a Value) -> Self {
        Self { schema }
    }

    /// The object must have been pruned and defaulted by the same schema.
    pub fn check(&self, object: &Value) -> Verdict {
        let mut verdict = Verdict::default();
        walk(object, self.schema, "", &mut verdict);
        verdict
    }
}

fn walk(value: &Value, schema: &Value, path: &str, verdict: &mut Verdict) {
    const CHECKED: [&str; 7] =
        ["type", "required", "properties", "additionalProperties", "items", "description", "default"];
    let fits = match schema.text("/type") {
        "object" => value.is_object(),
        "array" => value.is_array(),
        "string" => value.is_string(),
        "boolean" => value.is_boolean(),
        "integer" => value.is_i64(),
        "number" => value.is_number(),
        _ => true,
    };
    if !fits && !value.is_null() {
        verdict
            .violations
            .push(Violation { path: path.into(), message: format!("must be of type {}", schema.text("/type")) });
    }
    for key in schema
        .items("/required")
        .iter()
        .map(|key| key.text(""))
        .filter(|key| value.is_object() && value.get(key).is_none())
    {
        verdict.violations.push(Violation { path: join(path, key), message: "is required".into() });
    }
    verdict.unchecked.extend(
        schema.entries("").map(|(keyword, _)| keyword.clone()).filter(|keyword| !CHECKED.contains(&&**keyword)),
    );
    for (key, child) in value.entries("") {
        walk(child, super::prune::property(schema, key).unwrap_or(&Value::Null), &join(path, key), verdict);
    }
    for (index, item) in value.items("").iter().enumerate() {
        walk(item, &schema["items"], &format!("{path}[{index}]"), verdict);
    }
}
