//! CEL's values, and how an object's JSON reads as them.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::net::IpAddr;
use std::rc::Rc;

use base64::Engine;
use serde_json::Value;

use super::library::Quantity;
use super::{Fault, Outcome, WRONG_TYPE};
use crate::formats::network::Url;
use crate::formats::{Format, time};
use crate::schema::{ListType, Node, Type};

pub const TYPE_NAMES: [&str; 15] = [
    "null_type",
    "bool",
    "int",
    "uint",
    "double",
    "string",
    "bytes",
    "list",
    "map",
    "type",
    "optional_type",
    "google.protobuf.Timestamp",
    "google.protobuf.Duration",
    "net.IP",
    "net.CIDR",
];

type Schema<'a> = Option<&'a Node<'a>>;

#[derive(Clone)]
pub enum Val<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
    /// Nanoseconds since 1970.
    Timestamp(i128),
    Duration(i64),
    List(List<'a>),
    Map(Map<'a>),
    Optional(Option<Rc<Val<'a>>>),
    Type(&'static str),
    Pattern(&'a regex::Regex),
    Url(Rc<Url>),
    Ip(IpAddr),
    Cidr(ipnet::IpNet),
    Quantity(Quantity),
    Semver(Rc<semver::Version>),
    Format(&'static str, Format),
    /// The list of messages from a failed `validate`, whose number and wording are the server's own.
    Complaints,
}

#[derive(Clone)]
pub enum List<'a> {
    Json(&'a [Value], Schema<'a>),
    /// The schema is that of the set or map list from which it was made.
    Built(Rc<[Val<'a>]>, Schema<'a>),
}

#[derive(Clone)]
pub enum Map<'a> {
    Json(&'a serde_json::Map<String, Value>, Schema<'a>),
    Built(Rc<[(Val<'a>, Val<'a>)]>),
}

impl<'a> Val<'a> {
    /// A schema's rule reads only a resource's `apiVersion`, `kind` and `metadata` without one.
    pub fn read(json: &'a Value, schema: Schema<'a>) -> Outcome<Self> {
        let (kind, format) = schema.map_or((Type::Any, ""), |node| (node.kind, node.format));
        Ok(match (json, kind) {
            (_, Type::Any) if schema.is_some() => return Err(Fault::Unsupported("it reads a value that has no type")),
            (Value::Null, _) => Val::Null,
            (Value::Bool(value), Type::Boolean | Type::Any) => Val::Bool(*value),
            (Value::Number(number), Type::Number) => Val::Double(number.as_f64().ok_or(WRONG_TYPE)?),
            (Value::Number(number), Type::Any) if number.is_f64() => Val::Double(number.as_f64().ok_or(WRONG_TYPE)?),
            (Value::Number(number), Type::Integer | Type::IntOrString | Type::Any) => {
                Val::Int(number.as_i64().ok_or(WRONG_TYPE)?)
            }
            (Value::String(text), Type::String) => Self::formatted(text, format)?,
            (Value::String(text), Type::IntOrString | Type::Any) => Val::Text(text.into()),
            (Value::Array(items), Type::Array | Type::Any) => Val::List(List::Json(items, schema)),
            (Value::Object(fields), Type::Object | Type::Any) => Val::Map(Map::Json(fields, schema)),
            _ => return Err(WRONG_TYPE),
        })
    }

    fn formatted(text: &'a str, format: &str) -> Outcome<Self> {
        const MALFORMED: Fault = Fault::Error("a value does not have its format");
        match format {
            "duration" => time::lenient_duration(text).map(Val::Duration).ok_or(MALFORMED),
            "date" => time::date(text).map(Val::Timestamp).ok_or(MALFORMED),
            "date-time" => time::instant(text)
                .map(Val::Timestamp)
                .ok_or(Fault::Unsupported("it reads a time that is not in RFC 3339")),
            // The server validates the standard alphabet, but decodes the one for URLs.
            "byte" => match base64::engine::general_purpose::URL_SAFE.decode(text) {
                Ok(bytes) => Ok(Val::Bytes(bytes.into())),
                Err(base64::DecodeError::InvalidLastSymbol { .. }) => {
                    Err(Fault::Unsupported("it reads irregular base64"))
                }
                Err(_) => Err(Fault::Error("rules can read only base64 without + and /")),
            },
            _ => Ok(Val::Text(text.into())),
        }
    }

    pub fn text(text: impl Into<String>) -> Self {
        Val::Text(Cow::Owned(text.into()))
    }

    pub fn count(count: usize) -> Self {
        Val::Int(count as i64)
    }

    pub fn list(items: impl IntoIterator<Item = Self>) -> Self {
        Val::List(List::Built(items.into_iter().collect(), None))
    }

    pub fn optional(value: Option<Self>) -> Self {
        Val::Optional(value.map(Rc::new))
    }

    pub fn into_bool(self) -> Outcome<bool> {
        if let Val::Bool(value) = self { Ok(value) } else { Err(WRONG_TYPE) }
    }

    pub fn into_option(self) -> Outcome<Option<Self>> {
        if let Val::Optional(value) = self { Ok(value.map(Rc::unwrap_or_clone)) } else { Err(WRONG_TYPE) }
    }

    pub fn equals(&self, other: &Self) -> Outcome<bool> {
        Ok(match (self, other) {
            (Val::Null, Val::Null) | (Val::Optional(None), Val::Optional(None)) => true,
            (Val::List(left), Val::List(right)) => crate::with_stack(|| left.equals(right))?,
            (Val::Map(left), Val::Map(right)) => crate::with_stack(|| left.equals(right))?,
            (Val::Optional(Some(left)), Val::Optional(Some(right))) => left.equals(right)?,
            (Val::Type(left), Val::Type(right)) | (Val::Format(left, _), Val::Format(right, _)) => left == right,
            (Val::Url(left), Val::Url(right)) => left == right,
            (Val::Ip(left), Val::Ip(right)) => left == right,
            (Val::Cidr(left), Val::Cidr(right)) => left == right,
            (Val::Quantity(left), Val::Quantity(right)) => left.nanos == right.nanos,
            (Val::Semver(left), Val::Semver(right)) => left.cmp_precedence(right).is_eq(),
            _ => self.compare(other).is_ok_and(Ordering::is_eq),
        })
    }

    pub fn compare(&self, other: &Self) -> Outcome<Ordering> {
        let float = |value: &Self| match *value {
            Val::Int(number) => Ok(number as f64),
            Val::Uint(number) => Ok(number as f64),
            Val::Double(number) => Ok(number),
            _ => Err(WRONG_TYPE),
        };
        Ok(match (self, other) {
            (Val::Bool(left), Val::Bool(right)) => left.cmp(right),
            (Val::Int(left), Val::Int(right)) | (Val::Duration(left), Val::Duration(right)) => left.cmp(right),
            (Val::Uint(left), Val::Uint(right)) => left.cmp(right),
            (Val::Int(left), Val::Uint(right)) => i128::from(*left).cmp(&i128::from(*right)),
            (Val::Uint(left), Val::Int(right)) => i128::from(*left).cmp(&i128::from(*right)),
            (Val::Text(left), Val::Text(right)) => left.cmp(right),
            (Val::Bytes(left), Val::Bytes(right)) => left.cmp(right),
            (Val::Timestamp(left), Val::Timestamp(right)) => left.cmp(right),
            _ => float(self)?.partial_cmp(&float(other)?).ok_or(Fault::Error("NaN has no order"))?,
        })
    }
}

impl<'a> List<'a> {
    pub fn len(&self) -> usize {
        match self {
            List::Json(items, _) => items.len(),
            List::Built(items, _) => items.len(),
        }
    }

    pub fn get(&self, index: usize) -> Option<Outcome<Val<'a>>> {
        match self {
            List::Json(items, schema) => {
                Some(Val::read(items.get(index)?, schema.and_then(|node| node.items.as_deref())))
            }
            List::Built(items, _) => items.get(index).cloned().map(Ok),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Outcome<Val<'a>>> {
        (0..).map_while(|index| self.get(index))
    }

    pub fn to_vec(&self) -> Outcome<Vec<Val<'a>>> {
        self.iter().collect()
    }

    pub fn contains(&self, wanted: &Val<'a>) -> Outcome<bool> {
        any(self.iter().map(|item| wanted.equals(&item?)))
    }

    /// The schema of a set or a map list, whose order does not count.
    fn unordered(&self) -> Schema<'a> {
        let (List::Json(_, schema) | List::Built(_, schema)) = self;
        schema.filter(|node| !matches!(node.list_type, ListType::Atomic))
    }

    /// The left side alone decides whether order counts.
    fn equals(&self, other: &Self) -> Outcome<bool> {
        if self.len() != other.len() {
            return Ok(false);
        }
        let differs = match self.unordered() {
            Some(_) => any(other.iter().map(|item| Ok(!self.contains(&item?)?))),
            None => any(self.iter().zip(other.iter()).map(|(left, right)| Ok(!left?.equals(&right?)?))),
        };
        Ok(!differs?)
    }

    /// A union for a set, and a merge by key for a map list.
    pub fn concat(&self, other: &Self) -> Outcome<Self> {
        let mut items = self.to_vec()?;
        let Some(schema) = self.unordered() else {
            items.extend(other.to_vec()?);
            return Ok(List::Built(items.into(), None));
        };
        let is_same = |old: &Val<'a>, new: &Val<'a>| match (&schema.list_type, old, new) {
            (ListType::Map(keys), Val::Map(Map::Json(old, _)), Val::Map(Map::Json(new, _))) => {
                Ok(keys.iter().all(|key| old.get(*key) == new.get(*key)))
            }
            _ => old.equals(new),
        };
        for new in other.to_vec()? {
            match position(items.iter().map(|old| is_same(old, &new)))? {
                Some(index) => items[index] = new,
                None => items.push(new),
            }
        }
        Ok(List::Built(items.into(), Some(schema)))
    }
}

impl<'a> Map<'a> {
    pub fn len(&self) -> usize {
        match self {
            Map::Json(fields, _) => fields.len(),
            Map::Built(entries) => entries.len(),
        }
    }

    /// Whether it has declared fields, whose names are escaped and for which null means absent.
    pub fn is_object(&self) -> bool {
        matches!(self, Map::Json(_, Some(node)) if node.additional.is_none() || node.is_resource)
    }

    pub fn get(&self, key: &Val<'a>) -> Outcome<Option<Val<'a>>> {
        match (self, key) {
            (Map::Json(fields, schema), Val::Text(key)) => {
                let Some(json) = fields.get(&**key).filter(|json| !json.is_null() || !self.is_object()) else {
                    return Ok(None);
                };
                match schema {
                    Some(node) if !(node.is_resource && matches!(&**key, "apiVersion" | "kind" | "metadata")) => {
                        node.property(key).map(|child| Val::read(json, Some(child))).transpose()
                    }
                    _ => Val::read(json, None).map(Some),
                }
            }
            (Map::Json(..), _) => Err(WRONG_TYPE),
            (Map::Built(entries), _) => {
                Ok(position(entries.iter().map(|(own, _)| own.equals(key)))?.map(|index| entries[index].1.clone()))
            }
        }
    }

    pub fn keys(&self) -> Vec<Val<'a>> {
        match self {
            Map::Json(fields, _) => fields.keys().map(|key| Val::Text(key.into())).collect(),
            Map::Built(entries) => entries.iter().map(|(key, _)| key.clone()).collect(),
        }
    }

    fn equals(&self, other: &Self) -> Outcome<bool> {
        let differs = |key: &Val<'a>| match (self, other, key) {
            (Map::Json(left, _), Map::Json(right, _), Val::Text(key)) if left.get(&**key) == right.get(&**key) => {
                Ok(false)
            }
            _ => match (self.get(key)?, other.get(key)?) {
                (Some(left), Some(right)) => Ok(!left.equals(&right)?),
                _ => Ok(true),
            },
        };
        Ok(self.len() == other.len() && !any(self.keys().iter().map(differs))?)
    }
}

pub fn position(tests: impl Iterator<Item = Outcome<bool>>) -> Outcome<Option<usize>> {
    for (index, test) in tests.enumerate() {
        if test? {
            return Ok(Some(index));
        }
    }
    Ok(None)
}

/// CEL's `||`: a true term wins over any fault. Failing that, a term that we cannot evaluate might have been true.
pub fn any(terms: impl Iterator<Item = Outcome<bool>>) -> Outcome<bool> {
    let mut outcome = Ok(false);
    for term in terms {
        match term {
            Ok(true) => return Ok(true),
            Err(_) if !matches!(outcome, Err(Fault::Unsupported(_))) => outcome = term,
            _ => {}
        }
    }
    outcome
}
