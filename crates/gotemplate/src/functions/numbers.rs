//! Arithmetic. Whatever is no number counts as 0, and integers wrap around.

use super::decimal::Decimal;
use super::{Library, Outcome, ok, strings};
use crate::Param::{Any, Float, Int, Str};
use crate::go::number;
use crate::go::time::Named;
use crate::{Error, List, Type, Value, limits};

pub(super) fn register(library: &mut Library) {
    library.add("int", &[Any], |a| Ok(Value::Int(to_int(&a[0]))));
    library.add("int64", &[Any], |a| Ok(Value::Int64(to_int(&a[0]))));
    library.add("float64", &[Any], |a| ok(to_float(&a[0])));
    library.add("atoi", &[Str], |a| Ok(Value::Int(atoi(&a[0].text()))));
    library.add("toDecimal", &[Any], |a| {
        Ok(Value::Int64(i64::from_str_radix(&strings::to_string(&a[0])?.to_string(), 8).unwrap_or(0)))
    });

    library.add("add1", &[Any], |a| Ok(Value::Int64(to_int(&a[0]).wrapping_add(1))));
    library.add_variadic("add", &[], Any, |a| integers(a, i64::wrapping_add));
    library.add("sub", &[Any, Any], |a| integers(a, i64::wrapping_sub));
    library.add_variadic("mul", &[Any], Any, |a| integers(a, i64::wrapping_mul));
    library.add("div", &[Any, Any], |a| divide(a, i64::wrapping_div));
    library.add("mod", &[Any, Any], |a| divide(a, i64::wrapping_rem));
    library.add_variadic("max biggest", &[Any], Any, |a| integers(a, i64::max));
    library.add_variadic("min", &[Any], Any, |a| integers(a, i64::min));

    library.add("add1f", &[Any], |a| decimals(&[a[0].clone(), Value::Int(1)], Decimal::add));
    library.add_variadic("addf", &[], Any, |a| decimals(a, Decimal::add));
    library.add_variadic("subf", &[Any], Any, |a| decimals(a, Decimal::subtract));
    library.add_variadic("mulf", &[Any], Any, |a| decimals(a, Decimal::multiply));
    library.add_variadic("divf", &[Any], Any, |a| decimals(a, Decimal::divide));
    library.add_variadic("maxf", &[Any], Any, |a| ok(extreme(a, 1.0)));
    library.add_variadic("minf", &[Any], Any, |a| ok(extreme(a, -1.0)));
    library.add("ceil", &[Any], |a| ok(to_float(&a[0]).ceil()));
    library.add("floor", &[Any], |a| ok(to_float(&a[0]).floor()));
    library.add_variadic("round", &[Any, Int], Float, |a| {
        let scale = 10f64.powi(a[1].int().clamp(-1000, 1000) as i32);
        let scaled = to_float(&a[0]) * scale;
        ok(if scaled.fract() >= a.get(2).map_or(0.5, to_float) { scaled.ceil() } else { scaled.floor() } / scale)
    });

    library.add("until", &[Int], |a| int_list(steps(0, a[0].int(), a[0].int().signum())?));
    library.add("untilStep", &[Int; 3], |a| int_list(steps(a[0].int(), a[1].int(), a[2].int())?));
    library.add_variadic("seq", &[], Int, sequence);
}

pub(super) fn to_int(value: &Value) -> i64 {
    match value {
        Value::Bool(flag) => (*flag).into(),
        Value::Float(float) => number::truncate(*float),
        Value::Str(_) => {
            let text = value.text();
            let whole = text.trim_end_matches('0').strip_suffix('.').filter(|_| text.ends_with('0')).unwrap_or(&text);
            number::parse_integer(whole).and_then(|integer| integer.try_into().ok()).unwrap_or(0)
        }
        Value::Object(_) if value.downcast::<Named>().is_none() => 0,
        _ => value.as_integer().unwrap_or(0) as i64,
    }
}

fn to_float(value: &Value) -> f64 {
    match value {
        Value::Float(float) => *float,
        Value::Uint64(integer) => *integer as f64,
        Value::Str(_) => number::parse_float(&value.text()).unwrap_or(0.0),
        _ => to_int(value) as f64,
    }
}

/// A decimal integer; the nearest one if it is out of range, and 0 if it is malformed.
pub(super) fn atoi(text: &str) -> i64 {
    text.parse().unwrap_or_else(|error: std::num::ParseIntError| match error.kind() {
        std::num::IntErrorKind::PosOverflow => i64::MAX,
        std::num::IntErrorKind::NegOverflow => i64::MIN,
        _ => 0,
    })
}

fn integers(values: &[Value], combine: fn(i64, i64) -> i64) -> Outcome {
    Ok(Value::Int64(values.iter().map(to_int).reduce(combine).unwrap_or(0)))
}

fn divide(values: &[Value], combine: fn(i64, i64) -> i64) -> Outcome {
    if to_int(&values[1]) == 0 { Err(Error::new("integer divide by zero")) } else { integers(values, combine) }
}

fn decimals(values: &[Value], combine: fn(Decimal, Decimal) -> Result<Decimal, Error>) -> Outcome {
    let mut operands = values.iter().map(|value| Decimal::new(to_float(value)));
    let first = operands.next().unwrap_or_else(|| Decimal::new(0.0))?;
    ok(operands.try_fold(first, |result, operand| combine(result, operand?))?.to_float())
}

/// The largest float for a `direction` of 1, the least for -1. Only infinity beats NaN.
fn extreme(values: &[Value], direction: f64) -> f64 {
    let floats = values.iter().map(|value| to_float(value) * direction);
    if floats.clone().any(f64::is_nan) && !floats.clone().any(|float| float == f64::INFINITY) {
        return f64::NAN;
    }
    floats.filter(|float| !float.is_nan()).max_by(f64::total_cmp).unwrap_or_default() * direction
}

fn steps(start: i64, stop: i64, step: i64) -> Result<impl Iterator<Item = i64>, Error> {
    let distance = (i128::from(stop) - i128::from(start)) * i128::from(step.signum());
    let count = if distance > 0 { (distance as u64).div_ceil(step.unsigned_abs()) } else { 0 };
    limits::check_items(count as usize)?;
    Ok((0..count as i64).map(move |index| start.wrapping_add(index.wrapping_mul(step))))
}

fn int_list(numbers: impl Iterator<Item = i64>) -> Outcome {
    ok(List::new(Type::INT_LIST, numbers.map(Value::Int).collect()))
}

fn sequence(arguments: &[Value]) -> Outcome {
    let (start, step, end) = match arguments {
        [end] => (1, None, end.int()),
        [start, end] => (start.int(), None, end.int()),
        [start, step, end] => (start.int(), Some(step.int()), end.int()),
        _ => return ok(""),
    };
    let direction = if end < start { -1 } else { 1 };
    let numbers = steps(start, end.wrapping_add(direction), step.unwrap_or(direction))?;
    ok(numbers.map(|number| number.to_string()).collect::<Vec<_>>().join(" "))
}
