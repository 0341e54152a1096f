//! Types, emptiness and equality.

use super::{Library, ok};
use crate::Param::{Any, Bool, Str};
use crate::limits::Walk;
use crate::{Error, Value};

pub(super) fn register(library: &mut Library) {
    library.add_variadic("default", &[Any], Any, |a| {
        Ok(a.get(1).filter(|given| given.is_true()).unwrap_or(&a[0]).clone())
    });
    library.add("empty", &[Any], |a| ok(!a[0].is_true()));
    library.add_variadic("coalesce", &[], Any, |a| {
        Ok(a.iter().find(|value| value.is_true()).cloned().unwrap_or_default())
    });
    library.add_variadic("all", &[], Any, |a| ok(a.iter().all(Value::is_true)));
    library.add_variadic("any", &[], Any, |a| ok(a.iter().any(Value::is_true)));
    library.add("ternary", &[Any, Any, Bool], |a| Ok(a[usize::from(!a[2].is_true())].clone()));

    library.add("typeOf", &[Any], |a| ok(a[0].type_name()));
    library.add("kindOf", &[Any], |a| ok(a[0].kind()));
    library.add("typeIs", &[Str, Any], |a| ok(a[0].text() == a[1].type_name()));
    library.add("kindIs", &[Str, Any], |a| ok(a[0].text() == a[1].kind()));
    library.add("typeIsLike", &[Str, Any], |a| {
        ok([a[1].type_name(), a[1].type_name().trim_start_matches('*')].contains(&&*a[0].text()))
    });
    library.add("deepEqual", &[Any, Any], |a| ok(deep_equal(&a[0], &a[1])?));
}

/// `reflect.DeepEqual`: values of different types differ, `1` and `1.0` too.
pub(super) fn deep_equal(left: &Value, right: &Value) -> Result<bool, Error> {
    equal(left, right, &mut Walk::default())
}

fn equal(left: &Value, right: &Value, walk: &mut Walk) -> Result<bool, Error> {
    if left.type_name() != right.type_name() || left.is_any_nil() != right.is_any_nil() {
        return Ok(false);
    }
    match (left, right) {
        (Value::Bool(left), Value::Bool(right)) => Ok(left == right),
        (Value::Float(left), Value::Float(right)) => Ok(left == right),
        (Value::List(left), Value::List(right)) => all_equal(left, right, walk),
        (Value::Map(left), Value::Map(right)) if left.is_same(right) => Ok(true),
        (Value::Map(left), Value::Map(right)) => {
            let [left, right]: [(Vec<_>, Vec<_>); 2] = [left, right].map(|map| map.entries().into_iter().unzip());
            Ok(left.0 == right.0 && all_equal(&left.1, &right.1, walk)?)
        }
        (Value::Object(left), Value::Object(right)) => {
            let [a, b]: [Vec<_>; 2] =
                [left, right].map(|object| object.fields().into_iter().map(|field| field.1).collect());
            Ok(left.to_text() == right.to_text() && all_equal(&a, &b, walk)?)
        }
        _ => Ok(left.bytes() == right.bytes() && left.as_integer() == right.as_integer()),
    }
}

fn all_equal(left: &[Value], right: &[Value], walk: &mut Walk) -> Result<bool, Error> {
    if left.len() != right.len() {
        return Ok(false);
    }
    walk.descend(left.len(), |walk| {
        let mut results = left.iter().zip(right).map(|(left, right)| equal(left, right, walk));
        results.find(|result| !matches!(result, Ok(true))).unwrap_or(Ok(true))
    })
}
