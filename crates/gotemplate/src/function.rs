//! The Go signatures of functions and methods.

use crate::{Context, DrawKind, Error, Value};

/// A parameter's Go type. The engine refuses arguments of other types, as Go does, before the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Param {
    /// `interface{}`
    Any,
    /// `bool`
    Bool,
    /// `int`
    Int,
    /// `int64`
    Int64,
    /// `uint32`, which arrives as [`Value::Uint64`].
    Uint32,
    /// `float64`
    Float,
    /// `string`
    Str,
    /// `map[string]interface{}`, or a named type of it. No value arrives as a nil [`Map`](crate::Map).
    Map,
    /// `[]interface{}`
    List,
    /// The type of this name, such as `time.Time`.
    Named(&'static str),
}

/// The parameters of a function or method.
#[derive(Clone, Copy, Debug)]
pub struct Signature {
    pub(crate) fixed: &'static [Param],
    pub(crate) rest: Option<Param>,
}

impl Signature {
    /// Exactly these parameters.
    pub const fn new(fixed: &'static [Param]) -> Self {
        Self { fixed, rest: None }
    }

    /// These parameters, then any number of `rest`.
    pub const fn variadic(fixed: &'static [Param], rest: Param) -> Self {
        Self { fixed, rest: Some(rest) }
    }
}

/// A method of an [`Object`](crate::Object) or of a named [`Type`](crate::Type).
#[derive(Debug)]
pub struct Method {
    /// The name that templates use.
    pub name: &'static str,
    /// The parameters after the receiver.
    pub params: &'static [Param],
    /// Takes the receiver, and arguments that match `params`.
    pub call: fn(&Value, &[Value]) -> Result<Value, Error>,
}

pub(crate) type Pure = fn(&[Value]) -> Result<Value, Error>;
type Hosted = dyn Fn(&mut Context<'_>, &[Value]) -> Result<Value, Error>;

pub(crate) struct Function {
    pub name: &'static str,
    pub signature: Signature,
    pub body: Body,
}

pub(crate) enum Body {
    Pure(Pure),
    /// Its result differs from call to call.
    Drawing(DrawKind, Pure),
    Hosted(Box<Hosted>),
    /// `and` and `or`, which stop at the first argument of this truth.
    StopAt(bool),
}

impl Param {
    pub(crate) fn type_name(self) -> &'static str {
        match self {
            Self::Any => "interface {}",
            Self::Bool => "bool",
            Self::Int => "int",
            Self::Int64 => "int64",
            Self::Uint32 => "uint32",
            Self::Float => "float64",
            Self::Str => "string",
            Self::Map => "map[string]interface {}",
            Self::List => "[]interface {}",
            Self::Named(name) => name,
        }
    }
}
