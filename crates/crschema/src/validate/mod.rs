//! Validates a custom resource as the server would on a create, or on a write that changes nothing.

mod embedded;
mod scalars;

use std::collections::HashSet;

use serde_json::{Map, Value};

use crate::path::Path;
use crate::rules::{Fault, Program};
use crate::schema::{ListType, Node, Rule, Size};

const QUOTED_LENGTH: usize = 120;

/// One way in which an object fails its schema. It never quotes the object's values, which may be secret.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Violation {
    /// As in `spec.rules[2].port`; empty for the object as a whole.
    pub path: String,
    /// Reads on from the path, as in `must be at most 8`.
    pub message: String,
}

/// An object is known to be valid only if both lists are empty.
#[derive(Debug, Default)]
pub struct Verdict {
    pub violations: Vec<Violation>,
    /// The rules that apply to the object but could not be evaluated, each with the reason.
    pub unchecked: Vec<String>,
    /// On a write that changes nothing, the violations of transition rules.
    transitions: Option<Vec<Violation>>,
}

/// A version's `openAPIV3Schema`, prepared for many objects. Rules and patterns are compiled when first needed.
pub struct Validator<'a> {
    root: Node<'a>,
}

impl<'a> Validator<'a> {
    pub fn new(schema: &'a Value) -> Self {
        Self { root: Node::root(schema) }
    }

    /// The object must have been pruned and defaulted by the same schema.
    pub fn check(&self, object: &Value) -> Verdict {
        let mut verdict = Verdict::default();
        verdict.visit(object, &self.root, Path::Root);
        verdict
    }

    /// As [`Self::check`], for a write that changes nothing. A server that `ratchets`, as from Kubernetes 1.30 on, then
    /// applies only the transition rules.
    pub fn check_unchanged(&self, object: &Value, ratchets: bool) -> Verdict {
        let mut verdict = Verdict { transitions: Some(Vec::new()), ..Verdict::default() };
        verdict.visit(object, &self.root, Path::Root);
        verdict.violations.retain(|_| !ratchets);
        verdict.violations.extend(verdict.transitions.take().unwrap_or_default());
        verdict
    }
}

impl Verdict {
    fn fail(&mut self, path: Path, message: impl Into<String>) {
        self.violations.push(Violation { path: path.spell(), message: message.into() });
    }

    fn leave_unchecked(&mut self, text: String) {
        if !self.unchecked.contains(&text) {
            self.unchecked.push(text);
        }
    }

    fn visit(&mut self, value: &Value, node: &Node, path: Path) {
        let earlier = self.violations.len();
        if !self.check_type(value, node, path) {
            return;
        }
        self.check_choices(value, node, path);
        match value {
            Value::Null => return,
            Value::Bool(_) => {}
            Value::Number(number) => self.check_number(number, node, path),
            Value::String(text) => self.check_string(text, node, path),
            Value::Array(items) => crate::with_stack(|| self.check_list(items, node, path)),
            Value::Object(fields) => crate::with_stack(|| self.check_object(fields, node, path)),
        }
        crate::with_stack(|| self.check_alternatives(value, node, path));
        let is_sound = self.violations.len() == earlier;
        for rule in &node.rules {
            self.check_rule(rule, value, node, path, is_sound);
        }
    }

    fn check_size(&mut self, size: impl Fn() -> usize, limits: Size, [one, many]: [&str; 2], path: Path) {
        let amount = |count| format!("{count} {}", if count == 1 { one } else { many });
        if let Some(least) = limits.least.filter(|least| (size() as u64) < *least) {
            self.fail(path, format!("must have at least {}", amount(least)));
        }
        if let Some(most) = limits.most.filter(|most| size() as u64 > *most) {
            self.fail(path, format!("must have at most {}", amount(most)));
        }
    }

    fn check_list(&mut self, items: &[Value], node: &Node, path: Path) {
        self.check_size(|| items.len(), node.item_count, ["item", "items"], path);
        let mut seen = HashSet::new();
        for (index, item) in items.iter().enumerate() {
            let path = Path::Index(&path, index);
            if let Some(schema) = &node.items {
                self.visit(item, schema, path);
            }
            match &node.list_type {
                ListType::Set if !seen.insert(vec![Some(item)]) => self.fail(path, "repeats an earlier item"),
                ListType::Map(keys)
                    if item.is_object() && !seen.insert(keys.iter().map(|key| item.get(key)).collect()) =>
                {
                    self.fail(path, format!("has the same {} as an earlier item", keys.join(" and ")));
                }
                _ => {}
            }
        }
    }

    fn check_object(&mut self, fields: &Map<String, Value>, node: &Node, path: Path) {
        self.check_size(|| fields.len(), node.property_count, ["field", "fields"], path);
        for key in node.required.iter().filter(|key| !fields.contains_key(**key)) {
            self.fail(Path::Key(&path, key), "is required");
        }
        for (key, child) in fields {
            match node.property(key) {
                Some(schema) => self.visit(child, schema, Path::Key(&path, key)),
                None if node.forbids_additional => self.fail(Path::Key(&path, key), "is not allowed"),
                None => {}
            }
        }
        if node.is_resource && !matches!(path, Path::Root) {
            self.check_embedded(fields, path);
        }
    }

    fn check_alternatives(&mut self, value: &Value, node: &Node, path: Path) {
        for part in &node.all_of {
            self.visit(value, part, path);
        }
        if !node.any_of.is_empty() && self.count_matches(value, &node.any_of) == Some(0) {
            self.fail(path, "must match one of the schema's alternatives (anyOf)");
        }
        if !node.one_of.is_empty() && self.count_matches(value, &node.one_of).is_some_and(|count| count != 1) {
            self.fail(path, "must match exactly one of the schema's alternatives (oneOf)");
        }
        if node.not.as_deref().is_some_and(|not| self.count_matches(value, std::slice::from_ref(not)) == Some(1)) {
            self.fail(path, "has a form that the schema rules out (not)");
        }
    }

    /// `None` if the count hangs on something that could not be checked.
    fn count_matches(&mut self, value: &Value, alternatives: &[Node]) -> Option<usize> {
        let mut count = Some(0);
        for alternative in alternatives {
            let mut trial = Self::default();
            trial.visit(value, alternative, Path::Root);
            if trial.violations.is_empty() {
                count = count.filter(|_| trial.unchecked.is_empty()).map(|count| count + 1);
                trial.unchecked.into_iter().for_each(|text| self.leave_unchecked(text));
            }
        }
        count
    }

    /// On a value that is not sound, a rule's error only echoes a violation that is already named.
    fn check_rule(&mut self, rule: &Rule, value: &Value, node: &Node, path: Path, is_sound: bool) {
        let source = rule.program.source;
        let program = match rule.program.get(Program::compile) {
            Ok(program) => program,
            Err(reason) => return self.leave_unchecked(format!("rule `{}`: {reason}", shorten(source))),
        };
        let is_transition = program.reads_old_self && self.transitions.is_some();
        let outcome = match program.reads_old_self {
            true if is_transition => program.run_unchanged(value, node, rule.has_optional_old_self),
            true if !rule.has_optional_old_self => return,
            _ => program.run(value, node),
        };
        let failure = || format!("fails the rule: {}", rule.message.map_or_else(|| shorten(source), one_line));
        let message = match outcome {
            Ok(false) => failure(),
            Err(Fault::Error(cause)) if is_sound || is_transition => format!("{} ({cause})", failure()),
            Ok(true) | Err(Fault::Error(_)) => return,
            Err(Fault::Unsupported(reason)) => {
                return self.leave_unchecked(format!("rule `{}`: {reason}", shorten(source)));
            }
        };
        match self.transitions.as_mut().filter(|_| is_transition) {
            Some(transitions) => transitions.push(Violation { path: path.spell(), message }),
            None => self.fail(path, message),
        }
    }
}

fn one_line(text: &str) -> String {
    text.split(|c: char| c.is_whitespace() || c.is_control())
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}

/// Callers compare these texts across schemas, so a checksum keeps apart two that differ only past the cut.
fn shorten(text: &str) -> String {
    let line = one_line(text);
    let Some((cut, _)) = line.char_indices().nth(QUOTED_LENGTH) else { return line };
    let checksum = line.bytes().fold(0_u32, |sum, byte| sum.wrapping_mul(31).wrapping_add(byte.into()));
    format!("{}… #{checksum:08x}", &line[..cut])
}

#[cfg(test)]
mod tests;
