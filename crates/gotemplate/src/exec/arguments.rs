//! Go's rules for passing a value to a typed parameter. Only constants are ever converted.

use super::Outcome;
use crate::syntax::Number;
use crate::{Element, Error, List, Map, Param, Signature, Type, Value};

pub(super) fn check_count(name: &str, signature: Signature, count: usize) -> Result<(), Error> {
    let wanted = signature.fixed.len();
    if count == wanted || (count > wanted && signature.rest.is_some()) {
        return Ok(());
    }
    let at_least = if signature.rest.is_some() { "at least " } else { "" };
    Err(Error::new(format!("wrong number of args for {name}: want {at_least}{wanted} got {count}")))
}

pub(super) fn convert(argument: Outcome, param: Param) -> Result<Value, Error> {
    let wanted = param.type_name();
    let Some(value) = argument else {
        return match param {
            Param::Any => Ok(Value::Nil),
            Param::Map => Ok(Map::nil(Type::MAP).into()),
            Param::List => Ok(List::nil(Type::LIST).into()),
            _ => Err(Error::new(format!("invalid value; expected {wanted}; got a value that is not set"))),
        };
    };
    match (param, &value) {
        (Param::Any, _) | (Param::Str, Value::Str(_)) => Ok(value),
        (Param::Map, Value::Map(map)) if map.go_type().element == Element::Any => Ok(map.with_type(Type::MAP).into()),
        (_, Value::Nil) => {
            Err(Error::new(format!("wrong type for value; expected {wanted}; got a value that is not set")))
        }
        _ if value.type_name() == wanted => Ok(value),
        _ => Err(Error::new(format!("wrong type for value; expected {wanted}; got {}", value.type_name()))),
    }
}

pub(super) fn number(number: &Number, param: Param) -> Result<Value, Error> {
    let signed = number.integer.and_then(|integer| i64::try_from(integer).ok());
    let value = match param {
        Param::Any if number.looks_float => Some(Value::Float(number.float)),
        Param::Any => return signed.map(Value::Int).ok_or_else(|| Error::new("the number overflows int")),
        Param::Int => signed.map(Value::Int),
        Param::Int64 | Param::Named("time.Duration") => signed.map(Value::Int64),
        Param::Uint32 => number.integer.and_then(|integer| u64::try_from(integer).ok()).map(Value::Uint64),
        Param::Float => Some(Value::Float(number.float)),
        _ => None,
    };
    value.ok_or_else(|| Error::new(format!("expected {}; found the number {}", param.type_name(), number.float)))
}
