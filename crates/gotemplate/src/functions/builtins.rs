//! The functions of `text/template` itself. Sprig replaces its `slice`.

use std::cmp::Ordering;

use super::{Library, Outcome, ok, reflect};
use crate::Param::{Any, Str};
use crate::function::Body;
use crate::go::{fmt, printf, text, url};
use crate::{Error, Signature, Value};

pub(super) fn register(library: &mut Library) {
    library.insert("and", Signature::variadic(&[Any], Any), Body::StopAt(false));
    library.insert("or", Signature::variadic(&[Any], Any), Body::StopAt(true));
    library.add("not", &[Any], |a| ok(!a[0].is_true()));
    library.add("len", &[Any], |a| length(&a[0]));
    library.add_variadic("index", &[Any], Any, index);
    library
        .add_variadic("call", &[Any], Any, |a| Err(Error::new(format!("non-function of type {}", a[0].type_name()))));

    library.add_variadic("eq", &[Any, Any], Any, |a| {
        let mut results = a[1..].iter().map(|other| equal(&a[0], other));
        results.find(|result| !matches!(result, Ok(false))).unwrap_or(Ok(false)).map(Value::Bool)
    });
    library.add("ne", &[Any, Any], |a| ok(!equal(&a[0], &a[1])?));
    library.add("lt", &[Any, Any], |a| ok(order(&a[0], &a[1])?.is_lt()));
    library.add("le", &[Any, Any], |a| ok(order(&a[0], &a[1])?.is_le()));
    library.add("gt", &[Any, Any], |a| ok(order(&a[0], &a[1])?.is_gt()));
    library.add("ge", &[Any, Any], |a| ok(order(&a[0], &a[1])?.is_ge()));

    library.add_variadic("print", &[], Any, |a| ok(fmt::sprint(a)?));
    library.add_variadic("printf", &[Str], Any, |a| ok(printf::sprintf(a[0].bytes(), &a[1..])?));
    library.add_variadic("println", &[], Any, |a| {
        ok(printf::sprintf((vec!["%v"; a.len()].join(" ") + "\n").as_bytes(), a)?)
    });
    library.add_variadic("html", &[], Any, |a| ok(escape_html(&printed(a)?)));
    library.add_variadic("js", &[], Any, |a| ok(escape_js(&printed(a)?)));
    library.add_variadic("urlquery", &[], Any, |a| ok(url::escape_query(&printed(a)?)));
}

fn length(value: &Value) -> Outcome {
    let length = match value {
        Value::Str(bytes) | Value::Bytes(bytes) => bytes.len(),
        Value::List(list) => list.len(),
        Value::Map(map) => map.len(),
        Value::Nil => return Err(Error::new("len of nil pointer")),
        _ => return Err(Error::new(format!("len of type {}", value.type_name()))),
    };
    Ok(Value::Int(length as i64))
}

fn index(arguments: &[Value]) -> Outcome {
    if arguments[0].is_nil() {
        return Err(Error::new("index of untyped nil"));
    }
    arguments[1..].iter().try_fold(arguments[0].clone(), |item, key| {
        let position = |length: usize| match key.as_integer() {
            Some(index) if (0..length as i128).contains(&index) => Ok(index as usize),
            Some(index) => Err(Error::new(format!("index out of range: {index}"))),
            None => Err(Error::new(format!("cannot index slice/array with type {}", key.type_name()))),
        };
        match (&item, key) {
            (Value::Map(map), Value::Str(key)) => Ok(map.get(key).unwrap_or_else(|| map.go_type().element.zero())),
            (Value::Map(_), _) => Err(Error::new(format!("value has type {}; should be string", key.type_name()))),
            (Value::List(list), _) => Ok(list[position(list.len())?].clone()),
            (Value::Str(bytes) | Value::Bytes(bytes), _) => Ok(Value::Uint8(bytes[position(bytes.len())?])),
            (Value::Nil, _) => Err(Error::new("index of nil pointer")),
            _ => Err(Error::new(format!("can't index item of type {}", item.type_name()))),
        }
    })
}

fn mismatch(problem: &str, left: &Value, right: &Value) -> Error {
    Error::new(format!("{problem} for comparison: {} and {}", left.type_name(), right.type_name()))
}

fn equal(left: &Value, right: &Value) -> Result<bool, Error> {
    match (left, right) {
        (Value::Nil, other) | (other, Value::Nil) => Ok(other.is_any_nil()),
        (Value::Bool(left), Value::Bool(right)) => Ok(left == right),
        _ if left.kind() == right.kind() && (left.is_any_nil() || right.is_any_nil()) => {
            Ok(left.is_any_nil() == right.is_any_nil())
        }
        (Value::Object(a), Value::Object(b)) if a.number().is_none() && a.kind() == b.kind() => {
            Ok(if a.kind() == "ptr" { std::rc::Rc::ptr_eq(a, b) } else { reflect::deep_equal(left, right)? })
        }
        _ => order(left, right).map(Ordering::is_eq),
    }
}

fn order(left: &Value, right: &Value) -> Result<Ordering, Error> {
    match (left, right, left.as_integer().zip(right.as_integer())) {
        (_, _, Some((left, right))) => Ok(left.cmp(&right)),
        (Value::Str(left), Value::Str(right), _) => Ok(left.cmp(right)),
        // Go defines `gt` as the opposite of `le`, so it holds for NaN.
        (Value::Float(left), Value::Float(right), _) => Ok(left.partial_cmp(right).unwrap_or(Ordering::Greater)),
        _ if left.kind() == right.kind() || left.is_nil() || right.is_nil() => {
            Err(mismatch("invalid type", left, right))
        }
        _ => Err(mismatch("incompatible types", left, right)),
    }
}

fn printed(arguments: &[Value]) -> Result<Vec<u8>, Error> {
    let shown = arguments.iter().map(|value| if value.is_nil() { "<no value>".into() } else { value.clone() });
    fmt::sprint(&shown.collect::<Vec<_>>())
}

fn escape_html(input: &[u8]) -> Vec<u8> {
    let escaped = text::pieces(input).flat_map(|(character, bytes)| match character {
        '"' => &b"&#34;"[..],
        '\'' => b"&#39;",
        '&' => b"&amp;",
        '<' => b"&lt;",
        '>' => b"&gt;",
        '\0' => "\u{fffd}".as_bytes(),
        _ => bytes,
    });
    escaped.copied().collect()
}

fn escape_js(input: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    for (character, bytes) in text::pieces(input) {
        if "\\'\"".contains(character) {
            out.extend([b'\\', bytes[0]]);
        } else if "<>&=".contains(character) || !(text::is_printable(character) || character == '\u{7f}') {
            out.extend(format!("\\u{:04X}", u32::from(character)).bytes());
        } else {
            out.extend_from_slice(bytes);
        }
    }
    out
}
