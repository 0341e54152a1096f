//! Types, enums, numbers and strings.

use std::cmp::Ordering;

use serde_json::{Number, Value};

use super::{Verdict, shorten};
use crate::path::Path;
use crate::schema::{Node, Type};
use crate::{formats, pattern};

impl Verdict {
    /// Returns whether the type fits.
    pub(super) fn check_type(&mut self, value: &Value, node: &Node, path: Path) -> bool {
        let is_integer = || value.is_i64() || value.as_f64().is_some_and(is_whole);
        let (fits, name) = match node.kind {
            Type::Any => (true, ""),
            Type::Object => (value.is_object(), "object"),
            Type::Array => (value.is_array(), "array"),
            // With a format, the server takes a list for a string.
            Type::String => (value.is_string() || value.is_array() && node.known_format.is_some(), "string"),
            Type::Boolean => (value.is_boolean(), "boolean"),
            Type::Integer => (is_integer(), "integer"),
            Type::Number => (value.is_number(), "number"),
            Type::IntOrString => (value.is_string() || is_integer(), "integer or string"),
        };
        let fits = fits || value.is_null() && node.is_nullable;
        if !fits {
            self.fail(path, format!("must be of type {name}"));
        }
        fits
    }

    pub(super) fn check_choices(&mut self, value: &Value, node: &Node, path: Path) {
        // The server casts the value to each choice's type. Null is no choice, even where it is listed.
        let is_chosen = |choice: &Value| match (value.as_f64(), choice.as_f64()) {
            _ if value.is_i64() && choice.is_i64() => value == choice,
            (Some(value), Some(choice)) if choice.fract() == 0.0 => value.trunc() == choice,
            _ => !value.is_null() && value == choice,
        };
        if !node.choices.is_empty() && !node.choices.iter().any(is_chosen) {
            let choices: Vec<_> =
                node.choices.iter().filter(|choice| !choice.is_null()).map(Value::to_string).collect();
            self.fail(path, format!("must be one of {}", shorten(&choices.join(", "))));
        }
    }

    /// For a value written as an integer, the server cuts the fraction off the schema's numbers.
    pub(super) fn check_number(&mut self, number: &Number, node: &Node, path: Path) {
        let float = number.as_f64().unwrap_or_default();
        for (bound, beyond, words) in [
            (node.minimum, Ordering::Less, ["at least", "more than"]),
            (node.maximum, Ordering::Greater, ["at most", "less than"]),
        ] {
            let Some(bound) = bound else { continue };
            let order = match number.as_i64() {
                Some(integer) => Some(integer.cmp(&(bound.limit as i64))),
                None => float.partial_cmp(&bound.limit),
            };
            if order == Some(beyond) || bound.is_exclusive && order == Some(Ordering::Equal) {
                self.fail(path, format!("must be {} {}", words[usize::from(bound.is_exclusive)], bound.limit));
            }
        }
        let Some(factor) = node.multiple_of else { return };
        let is_multiple = match number.as_i64() {
            _ if factor <= 0.0 => false,
            Some(_) if factor < 1.0 => {
                return self.fail(path, format!("cannot be an integer where multipleOf is {factor}"));
            }
            Some(integer) => integer % factor as i64 == 0,
            None => is_whole(if factor < 1.0 { 1.0 / factor * float } else { float / factor }),
        };
        if !is_multiple {
            self.fail(path, format!("must be a multiple of {factor}"));
        }
    }

    pub(super) fn check_string(&mut self, text: &str, node: &Node, path: Path) {
        self.check_size(|| text.chars().count(), node.length, ["character", "characters"], path);
        if let Some(pattern) = &node.pattern {
            match pattern.get(pattern::compile) {
                Some(regex) if regex.is_match(text) => {}
                Some(_) => self.fail(path, format!("must match {}", shorten(pattern.source))),
                None => self.leave_unchecked(format!("pattern `{}`: it cannot be compiled", shorten(pattern.source))),
            }
        }
        if node.known_format.is_some_and(|fits| !fits(text)) {
            self.fail(path, format!("must have the format {}", node.format));
        }
        if formats::of_later_servers(node.format).is_some_and(|fits| !fits(text)) {
            self.leave_unchecked(format!(
                "format {}: a value lacks it, and only servers after 1.34 may refuse that",
                node.format
            ));
        }
    }
}

/// Within the range where floats are exact, and with the server's tolerance above a positive integer.
fn is_whole(number: f64) -> bool {
    const EXACT: f64 = ((1_u64 << 53) - 1) as f64;
    number.abs() <= EXACT
        && (number.fract() == 0.0 || number > 1.0 && number.fract() / (number + number.trunc()) < 1e-9)
}
