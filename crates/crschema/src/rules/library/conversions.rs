//! Types, conversions, sizes and optionals.

use super::{mismatch, time};
use crate::formats::time::SECOND;
use crate::rules::value::Val::{self, Bool, Bytes, Double, Duration, Int, Optional, Text, Timestamp, Uint};
use crate::rules::value::{List, Map};
use crate::rules::{Fault, OVERFLOW, Outcome};

pub const NAMES: &str = "size type dyn bool int uint double string bytes \
    optional.of optional.ofNonZeroValue optional.none hasValue value";

const INCONVERTIBLE: Fault = Fault::Error("a value cannot be converted");

pub fn call<'a>(name: &str, args: &[Val<'a>]) -> Outcome<Val<'a>> {
    Ok(match (name, args) {
        ("size", [value]) => Val::count(size(value).ok_or(mismatch(args))?),
        ("type", [value]) => Val::Type(type_name(value)?),
        ("dyn", [value])
        | ("bool", [value @ Bool(_)])
        | ("int", [value @ Int(_)])
        | ("uint", [value @ Uint(_)])
        | ("double", [value @ Double(_)])
        | ("string", [value @ Text(_)])
        | ("bytes", [value @ Bytes(_)]) => value.clone(),
        ("bool", [Text(text)]) => match &**text {
            "1" | "t" | "T" | "true" | "True" | "TRUE" => Bool(true),
            "0" | "f" | "F" | "false" | "False" | "FALSE" => Bool(false),
            _ => return Err(INCONVERTIBLE),
        },
        ("int", [Uint(number)]) => Int((*number).try_into().or(Err(OVERFLOW))?),
        ("int", [Double(number)]) if number.abs() < i64::MAX as f64 => Int(*number as i64),
        ("int", [Text(text)]) => Int(text.parse().or(Err(INCONVERTIBLE))?),
        ("int", [Timestamp(nanos)]) => Int(nanos.div_euclid(SECOND.into()) as i64),
        ("int", [Duration(nanos)]) => Int(*nanos),
        ("uint", [Int(number)]) => Uint((*number).try_into().or(Err(OVERFLOW))?),
        ("uint", [Double(number)]) if (0.0..u64::MAX as f64).contains(number) => Uint(*number as u64),
        ("uint", [Text(text)]) => Uint(text.parse().ok().filter(|_| !text.starts_with('+')).ok_or(INCONVERTIBLE)?),
        ("int" | "uint", [Double(_)]) => return Err(OVERFLOW),
        ("double", [Int(number)]) => Double(*number as f64),
        ("double", [Uint(number)]) => Double(*number as f64),
        ("double", [Text(text)]) if !text.contains(['x', 'X']) => {
            let is_in_range = |number: &f64| number.is_finite() || text.contains(['n', 'N']);
            Double(text.parse().ok().filter(is_in_range).ok_or(INCONVERTIBLE)?)
        }
        ("string", [Bytes(bytes)]) => Val::text(str::from_utf8(bytes).or(Err(INCONVERTIBLE))?),
        ("string", [value]) => Val::text(spell(value).ok_or(mismatch(args))?),
        ("bytes", [Text(text)]) => Bytes(text.as_bytes().to_vec().into()),
        ("optional.of", [value]) => Val::optional(Some(value.clone())),
        ("optional.ofNonZeroValue", [value]) => Val::optional((!is_zero(value)).then(|| value.clone())),
        ("optional.none", []) => Optional(None),
        ("hasValue", [Optional(value)]) => Bool(value.is_some()),
        ("value", [Optional(value)]) => value.as_deref().cloned().ok_or(Fault::Error("an optional has no value"))?,
        _ => return Err(mismatch(args)),
    })
}

fn size(value: &Val) -> Option<usize> {
    match value {
        Text(text) => Some(text.chars().count()),
        Bytes(bytes) => Some(bytes.len()),
        Val::List(list) => Some(list.len()),
        Val::Map(map) => Some(map.len()),
        _ => None,
    }
}

/// To the server, an object's own lists and maps are never zero.
fn is_zero(value: &Val) -> bool {
    matches!(value, Val::Null | Bool(false) | Int(0) | Uint(0) | Double(0.0) | Duration(0) | Timestamp(time::EARLIEST))
        || size(value) == Some(0) && !matches!(value, Val::List(List::Json(..)) | Val::Map(Map::Json(..)))
}

fn type_name(value: &Val) -> Outcome<&'static str> {
    Ok(match value {
        Val::Null => "null_type",
        Bool(_) => "bool",
        Int(_) => "int",
        Uint(_) => "uint",
        Double(_) => "double",
        Text(_) => "string",
        Bytes(_) => "bytes",
        Timestamp(_) => "google.protobuf.Timestamp",
        Duration(_) => "google.protobuf.Duration",
        Val::List(_) => "list",
        Val::Map(_) => "map",
        Optional(_) => "optional_type",
        Val::Type(_) => "type",
        Val::Ip(_) => "net.IP",
        Val::Cidr(_) => "net.CIDR",
        _ => return Err(Fault::Unsupported("it asks for the type of a library's value")),
    })
}

/// A timestamp is left out, since it is spelt in the zone that it was written in.
pub fn spell(value: &Val) -> Option<String> {
    Some(match value {
        Text(text) => text.to_string(),
        Bool(value) => value.to_string(),
        Int(number) => number.to_string(),
        Uint(number) => number.to_string(),
        Double(number) if number.is_finite() => gotemplate::format_float(*number),
        Duration(nanos) => format!("{}s", (nanos / SECOND) as f64 + (nanos % SECOND) as f64 / 1e9),
        Val::Ip(address) => address.to_string(),
        Val::Cidr(network) => network.to_string(),
        _ => return None,
    })
}
