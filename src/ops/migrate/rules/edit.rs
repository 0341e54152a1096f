//! One rule that changes an object: a condition, a merge patch and a JSON Patch.

use crschema::Condition;
use json_patch::PatchOperation;
use serde_json::{Value, json};

use super::size::Size;
use super::template::Templated;
use crate::base::document::Node;
use crate::object::{Fields, ObjectId};
use crate::{Error, Result};

/// What a rule can read beside the object that it changes.
pub struct Scope<'a> {
    /// The object to name in an error.
    pub subject: ObjectId,
    pub old: &'a Value,
    pub owner: &'a Value,
}

/// A rule's condition with its place, if it has one.
pub struct When(Option<(String, Condition)>);

impl When {
    pub fn parse(rule: Node) -> Result<Self> {
        let Some(node) = rule.get("when").present() else { return Ok(Self(None)) };
        let source = if node.value.is_boolean() { node.value.to_string() } else { node.text()?.into() };
        let condition = Condition::compile(&source, &["object", "old", "owner"]).map_err(|why| {
            node.error(format!("`when` is not valid: {why}"), "it is CEL, as in object.spec.type in ['A', 'B']")
        })?;
        Ok(Self(Some((node.place(), condition))))
    }

    pub fn holds(&self, object: &Value, scope: &Scope) -> Result<bool> {
        let Some((place, condition)) = &self.0 else { return Ok(true) };
        condition.holds(&[object, scope.old, scope.owner]).map_err(|why| {
            Error::new(format!("{place}: for {}: `when` fails: {why}", scope.subject))
                .with_hint("it must give true or false; has(object.a.b) tests for a field")
        })
    }
}

pub struct Edit {
    pub place: String,
    when: When,
    merge: Option<Templated>,
    /// Each operation with its place.
    patch: Vec<(String, Templated)>,
}

impl Edit {
    pub fn parse(rule: Node) -> Result<Self> {
        let (merge, patch) = (rule.get("merge").present(), rule.get("patch"));
        if merge.is_none() && patch.present().is_none() {
            return Err(rule.error("this rule has neither `merge` nor `patch`", "add one, or leave the rule out"));
        }
        let operation = |node: Node| {
            serde_json::from_value::<PatchOperation>(node.with_keys(&["op", "path", "from", "value"])?.value.clone())
                .map_err(|cause| {
                let hint = "as in {op: move, from: /spec/a, path: /spec/b}";
                node.error(format!("this is no JSON Patch operation: {cause}"), hint)
            })?;
            Ok((node.place(), Templated::parse(node)?))
        };
        Ok(Self {
            place: rule.place(),
            when: When::parse(rule)?,
            merge: merge.map(|node| node.entries().and_then(|_| Templated::parse(node))).transpose()?,
            patch: patch.each(operation)?,
        })
    }

    /// It may not change the fields at the pointers in `fixed`.
    pub fn apply(&self, object: &mut Value, scope: &Scope, fixed: &[&str], size: &mut Size) -> Result<()> {
        if !self.when.holds(object, scope)? {
            return Ok(());
        }
        let (data, subject) = (json!({"object": object, "old": scope.old, "owner": scope.owner}), &scope.subject);
        if let Some(merge) = &self.merge {
            json_patch::merge(object, &merge.render(&data, subject)?);
            size.note(object, &self.place, subject)?;
        }
        for (place, operation) in &self.patch {
            let operation = operation.render(&data, subject)?;
            let failed = |why: String| {
                let paths = [operation.text("/from"), operation.text("/path")].join(" to ");
                let what = format!("{} {}", operation.text("/op"), paths.trim_start_matches(" to "));
                Error::new(format!("{place}: for {subject}: cannot {what}: {why}"))
                    .with_hint("a `when` with has(object.a.b) keeps a rule from objects that lack the field")
            };
            let parsed = serde_json::from_value(operation.clone()).map_err(|cause| failed(cause.to_string()))?;
            json_patch::patch(object, &[parsed]).map_err(|cause| failed(cause.kind.to_string()))?;
            size.note(object, place, subject)?;
        }
        if let Some(fault) = metadata_fault(object, &data["object"]) {
            return Err(Error::new(format!("{}: for {subject}: this rule {fault}", self.place))
                .with_hint("check its spelling and its quotes"));
        }
        let changed = fixed.iter().find(|pointer| object.at(pointer) != data["object"].at(pointer));
        match changed.or(object.name().is_empty().then_some(&"/metadata/name")) {
            Some(pointer) => {
                let field = pointer[1..].replace('/', ".");
                Err(Error::new(format!("{}: for {subject}: this rule changes {field}", self.place))
                    .with_hint("that field is not the rules' to set; leave it out"))
            }
            None => Ok(()),
        }
    }
}

/// The server would refuse these too, but could not name the rule.
fn metadata_fault(object: &Value, before: &Value) -> Option<String> {
    let is_known = |key: &str| {
        ["name", "labels", "annotations", "finalizers", "ownerReferences", "namespace"].contains(&key)
            || before["metadata"].get(key).is_some()
    };
    let unknown =
        object.entries("/metadata").find(|(key, _)| !is_known(key)).map(|(key, _)| format!("sets metadata.{key}"));
    let mut marks = object.entries("/metadata/labels").chain(object.entries("/metadata/annotations"));
    unknown.or_else(|| {
        marks.find(|(_, value)| !value.is_string()).map(|(key, _)| format!("gives {key} a value that is not text"))
    })
}
