//! The Go values that templates work on.

mod list;
mod map;
mod object;
mod string;
mod usage;

use std::any::Any;
use std::rc::Rc;

pub use list::List;
pub(crate) use map::Entry;
pub use map::Map;
pub use object::{Element, Object, Type};
pub use string::Str;
pub use usage::Usage;

use crate::limits::{self, Walk};
use crate::{Error, Method};

/// A Go value. Cloning is cheap, and clones of a map share its entries.
#[derive(Clone, Debug, Default)]
pub enum Value {
    /// `nil`, which is also what a missing key gives.
    #[default]
    Nil,
    /// `bool`
    Bool(bool),
    /// `int`: literals and lengths.
    Int(i64),
    /// `int64`: arithmetic and `--set`.
    Int64(i64),
    /// `uint8`: a byte of a string.
    Uint8(u8),
    /// `uint64`
    Uint64(u64),
    /// `float64`: every number in a values file.
    Float(f64),
    /// `string`
    Str(Str),
    /// `[]byte`
    Bytes(Str),
    /// A slice.
    List(List),
    /// A map with string keys.
    Map(Map),
    /// A struct, a pointer to one, or a named number such as `time.Duration`.
    Object(Rc<dyn Object>),
}

impl Value {
    /// Wraps a host object.
    pub fn object(object: impl Object) -> Self {
        Self::Object(Rc::new(object))
    }

    /// The host object inside, if it is a `T`.
    pub fn downcast<T: Object>(&self) -> Option<&T> {
        match self {
            Self::Object(object) => (&**object as &dyn Any).downcast_ref(),
            _ => None,
        }
    }

    /// Whether this is nil.
    pub fn is_nil(&self) -> bool {
        matches!(self, Self::Nil)
    }

    /// The bytes of a string or `[]byte`; empty for anything else.
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Str(text) | Self::Bytes(text) => text,
            _ => &[],
        }
    }

    /// [`bytes`](Self::bytes) as text, with U+FFFD for what is not UTF-8.
    pub fn text(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(self.bytes())
    }

    /// The map inside.
    pub fn as_map(&self) -> Option<&Map> {
        match self {
            Self::Map(map) => Some(map),
            _ => None,
        }
    }

    /// The list inside.
    pub fn as_list(&self) -> Option<&List> {
        match self {
            Self::List(list) => Some(list),
            _ => None,
        }
    }

    /// What `if` makes of the value.
    pub fn is_true(&self) -> bool {
        match self {
            Self::Nil => false,
            Self::Bool(flag) => *flag,
            Self::Int(number) | Self::Int64(number) => *number != 0,
            Self::Uint8(number) => *number != 0,
            Self::Uint64(number) => *number != 0,
            Self::Float(number) => *number != 0.0,
            Self::Str(text) | Self::Bytes(text) => !text.is_empty(),
            Self::List(list) => !list.is_empty(),
            Self::Map(map) => !map.is_empty(),
            Self::Object(object) => object.number() != Some(0),
        }
    }

    /// The Go type, as `typeOf` and `%T` print it.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Nil => "<nil>",
            Self::Bytes(_) => "[]uint8",
            Self::List(list) => list.go_type().name,
            Self::Map(map) => map.go_type().name,
            Self::Object(object) => object.type_name(),
            _ => self.kind(),
        }
    }

    /// The Go kind, as `kindOf` prints it.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Nil => "invalid",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Int64(_) => "int64",
            Self::Uint8(_) => "uint8",
            Self::Uint64(_) => "uint64",
            Self::Float(_) => "float64",
            Self::Str(_) => "string",
            Self::Bytes(_) | Self::List(_) => "slice",
            Self::Map(_) => "map",
            Self::Object(object) => object.kind(),
        }
    }

    /// The value as `encoding/json` would marshal it. Fails on a cycle, NaN or infinity.
    pub fn to_json(&self) -> Result<serde_json::Value, Error> {
        self.json_tree(&mut Walk::default())
    }

    fn json_tree(&self, walk: &mut Walk) -> Result<serde_json::Value, Error> {
        use base64::Engine as _;
        use serde_json::Value as Json;
        walk.copy(self.bytes())?;
        Ok(match self {
            Self::Nil => Json::Null,
            Self::Bool(flag) => (*flag).into(),
            Self::Int(number) | Self::Int64(number) => (*number).into(),
            Self::Uint8(number) => (*number).into(),
            Self::Uint64(number) => (*number).into(),
            Self::Float(number) if number.is_finite() => (*number).into(),
            Self::Float(number) => {
                return Err(Error::new(format!("json: unsupported value: {}", crate::go::number::shortest(*number))));
            }
            Self::Str(text) => crate::go::text::lossy(text).into(),
            Self::Bytes(bytes) => base64::prelude::BASE64_STANDARD.encode(&**bytes).into(),
            Self::List(list) if list.is_nil() => Json::Null,
            Self::List(list) => {
                walk.descend(list.len(), |walk| list.iter().map(|item| item.json_tree(walk)).collect())?
            }
            Self::Map(map) if map.is_nil() => Json::Null,
            Self::Map(map) => {
                let entries = map.entries();
                walk.descend(entries.len(), |walk| {
                    entries.iter().map(|(key, item)| Ok((key.to_string(), item.json_tree(walk)?))).collect()
                })?
            }
            Self::Object(object) => match object.marshal() {
                Some(value) => value.json_tree(walk)?,
                None => Self::Map(object.json_fields().into_iter().collect()).json_tree(walk)?,
            },
        })
    }

    /// The number in any of the signed integer types.
    pub(crate) fn as_int(&self) -> Option<i64> {
        match self {
            Self::Int(number) | Self::Int64(number) => Some(*number),
            Self::Object(object) => object.number(),
            _ => None,
        }
    }

    /// The number in any of the integer types.
    pub(crate) fn as_integer(&self) -> Option<i128> {
        match self {
            Self::Uint8(number) => Some((*number).into()),
            Self::Uint64(number) => Some((*number).into()),
            _ => self.as_int().map(i128::from),
        }
    }

    /// An argument that the signature has shown to be a signed integer.
    pub(crate) fn int(&self) -> i64 {
        self.as_int().unwrap_or_default()
    }

    /// An argument that the signature has shown to be a map.
    pub(crate) fn map(&self) -> Map {
        self.as_map().cloned().unwrap_or_default()
    }

    /// The items of any slice, `[]byte` included.
    pub(crate) fn items(&self) -> Option<List> {
        const BYTES: &Type = &Type::unnamed("[]uint8", Element::Other);
        match self {
            Self::List(list) => Some(list.clone()),
            Self::Bytes(bytes) => Some(List::new(BYTES, bytes.iter().copied().map(Self::Uint8).collect())),
            _ => None,
        }
    }

    /// Whether this is nil, a nil map or a nil slice.
    pub(crate) fn is_any_nil(&self) -> bool {
        match self {
            Self::List(list) => list.is_nil(),
            Self::Map(map) => map.is_nil(),
            _ => self.is_nil(),
        }
    }

    pub(crate) fn method(&self, name: &[u8]) -> Option<&'static Method> {
        let methods = match self {
            Self::List(list) => list.go_type().methods,
            Self::Map(map) => map.go_type().methods,
            Self::Object(object) => object.methods(),
            _ => return None,
        };
        methods.iter().find(|method| method.name.as_bytes() == name)
    }
}

/// JSON integers become `int64`, and other numbers `float64`.
impl From<&serde_json::Value> for Value {
    fn from(json: &serde_json::Value) -> Self {
        use serde_json::Value as Json;
        match json {
            Json::Null => Self::Nil,
            Json::Bool(flag) => Self::Bool(*flag),
            Json::Number(number) => match number.as_i64() {
                Some(integer) => Self::Int64(integer),
                None => Self::Float(number.as_f64().unwrap_or_default()),
            },
            Json::String(text) => text.as_str().into(),
            Json::Array(items) => limits::recurse(|| Self::List(items.iter().map(Self::from).collect())),
            Json::Object(entries) => limits::recurse(|| Self::Map(entries.into())),
        }
    }
}

macro_rules! value_from {
    ($($source:ty => $variant:ident),*) => {$(
        impl From<$source> for Value {
            fn from(source: $source) -> Self {
                Self::$variant(source.into())
            }
        }
    )*};
}

value_from!(bool => Bool, f64 => Float, Map => Map, List => List);
value_from!(Str => Str, &str => Str, String => Str, &[u8] => Str, Vec<u8> => Str);
