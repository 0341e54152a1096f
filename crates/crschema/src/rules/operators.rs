//! CEL's strict operators.

use super::library::timestamp;
use super::value::Val::{self, Bool, Bytes, Double, Duration, Int, List, Map, Timestamp, Uint};
use super::{Fault, OVERFLOW, Outcome, WRONG_TYPE};

pub const NAMES: &str = "!_ -_ _==_ _!=_ _<_ _<=_ _>_ _>=_ @in _+_ _-_ _*_ _/_ _%_";

pub fn call<'a>(name: &str, args: &[Val<'a>]) -> Outcome<Val<'a>> {
    Ok(match (name, args) {
        ("!_", [Bool(value)]) => Bool(!value),
        ("-_", [Int(number)]) => Int(number.checked_neg().ok_or(OVERFLOW)?),
        ("-_", [Double(number)]) => Double(-number),
        // The sum of an empty list is an integer here, whatever type the server has inferred for it.
        (_, [Int(0), Duration(_) | Timestamp(_)] | [Duration(_) | Timestamp(_), Int(0)])
        | ("_+_" | "_-_" | "_*_" | "_/_" | "_%_", [Int(0), Double(_) | Uint(_)] | [Double(_) | Uint(_), Int(0)]) => {
            return Err(Fault::Unsupported("it reckons with a zero whose type is unknown"));
        }
        ("_==_", [left, right]) => Bool(left.equals(right)?),
        ("_!=_", [left, right]) => Bool(!left.equals(right)?),
        ("_<_", [left, right]) => Bool(left.compare(right)?.is_lt()),
        ("_<=_", [left, right]) => Bool(left.compare(right)?.is_le()),
        ("_>_", [left, right]) => Bool(left.compare(right)?.is_gt()),
        ("_>=_", [left, right]) => Bool(left.compare(right)?.is_ge()),
        ("@in", [item, List(list)]) => Bool(list.contains(item)?),
        ("@in", [key, Map(map)]) => Bool(map.get(key)?.is_some()),
        (_, [Int(left), Int(right)]) => Int(integer(name, (*left).into(), (*right).into())?),
        (_, [Uint(left), Uint(right)]) => Uint(integer(name, (*left).into(), (*right).into())?),
        ("_+_", [Double(left), Double(right)]) => Double(left + right),
        ("_-_", [Double(left), Double(right)]) => Double(left - right),
        ("_*_", [Double(left), Double(right)]) => Double(left * right),
        ("_/_", [Double(left), Double(right)]) => Double(left / right),
        ("_+_", [Val::Text(left), Val::Text(right)]) => Val::text(format!("{left}{right}")),
        ("_+_", [Bytes(left), Bytes(right)]) => Bytes([&**left, &**right].concat().into()),
        ("_+_", [List(left), List(right)]) => List(left.concat(right)?),
        ("_+_" | "_-_", [Duration(left), Duration(right)]) => Duration(integer(name, (*left).into(), (*right).into())?),
        ("_+_" | "_-_", [Timestamp(time), Duration(span)]) | ("_+_", [Duration(span), Timestamp(time)]) => {
            timestamp(integer(name, *time, (*span).into())?)?
        }
        ("_-_", [Timestamp(left), Timestamp(right)]) => Duration(integer(name, *left, *right)?),
        _ => return Err(WRONG_TYPE),
    })
}

fn integer<T: TryFrom<i128>>(operator: &str, left: i128, right: i128) -> Outcome<T> {
    let result = match operator {
        "_+_" => left.checked_add(right),
        "_-_" => left.checked_sub(right),
        "_*_" => left.checked_mul(right),
        "_/_" | "_%_" if right == 0 => return Err(Fault::Error("it divides by zero")),
        "_/_" => left.checked_div(right),
        "_%_" => left.checked_rem(right),
        _ => return Err(WRONG_TYPE),
    };
    result.and_then(|result| result.try_into().ok()).ok_or(OVERFLOW)
}
