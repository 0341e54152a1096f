use std::any::Any;
use std::fmt;

use super::{Str, Value};
use crate::Method;

/// A Go struct, or a pointer to one, that the host offers to templates.
///
/// Reading a name that is neither a field nor a method is an error, as in Go.
pub trait Object: Any {
    /// The Go type, such as `chart.Metadata`. A pointer's starts with `*`.
    fn type_name(&self) -> &'static str;

    /// The fields, in the order of their declaration.
    fn fields(&self) -> Vec<(&'static str, Value)> {
        Vec::new()
    }

    /// One field. Override this if [`fields`](Self::fields) is costly.
    fn field(&self, name: &str) -> Option<Value> {
        self.fields().into_iter().find(|field| field.0 == name).map(|field| field.1)
    }

    /// The methods. [`Value::downcast`] gets the object back from their receiver.
    fn methods(&self) -> &'static [Method] {
        &[]
    }

    /// The result of Go's `String()`, if the type has it. Printing then uses it.
    fn to_text(&self) -> Option<String> {
        None
    }

    /// What `toJson` and `toYaml` write: the fields under their JSON names, without the omitted ones.
    fn json_fields(&self) -> Vec<(&'static str, Value)> {
        self.fields()
    }

    /// What `toJson` and `toYaml` write in place of fields, if the type has its own `MarshalJSON`.
    fn marshal(&self) -> Option<Value> {
        self.number().map(Value::Int64)
    }

    /// The number behind a named integer type, such as `time.Duration`.
    fn number(&self) -> Option<i64> {
        None
    }

    /// The Go kind, as `kindOf` prints it.
    fn kind(&self) -> &'static str {
        if self.type_name().starts_with('*') { "ptr" } else { "struct" }
    }
}

impl fmt::Debug for dyn Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.type_name())
    }
}

/// The Go type of a map or slice. Hosts declare named types with methods as statics.
#[derive(Debug)]
pub struct Type {
    /// What `typeOf` prints.
    pub name: &'static str,
    /// The type of the items.
    pub element: Element,
    /// The methods, which hide map keys of the same names.
    pub methods: &'static [Method],
}

impl Type {
    /// `map[string]interface{}`
    pub const MAP: &Self = &Self::unnamed("map[string]interface {}", Element::Any);
    /// `map[string]string`
    pub const STRING_MAP: &Self = &Self::unnamed("map[string]string", Element::Str);
    /// `[]interface{}`
    pub const LIST: &Self = &Self::unnamed("[]interface {}", Element::Any);
    /// `[]string`
    pub const STRING_LIST: &Self = &Self::unnamed("[]string", Element::Str);
    /// `[]int`
    pub const INT_LIST: &Self = &Self::unnamed("[]int", Element::Other);

    /// A type without methods.
    pub const fn unnamed(name: &'static str, element: Element) -> Self {
        Self { name, element, methods: &[] }
    }
}

/// The type of a map's or slice's items, which decides what a missing key gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    /// `interface{}`
    Any,
    /// `string`
    Str,
    /// `[]byte`
    Bytes,
    /// Any other type.
    Other,
}

impl Element {
    pub(crate) fn zero(self) -> Value {
        match self {
            Self::Any | Self::Other => Value::Nil,
            Self::Str => Value::Str(Str::default()),
            Self::Bytes => Value::Bytes(Str::default()),
        }
    }
}
