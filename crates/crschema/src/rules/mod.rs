//! The CEL rules of `x-kubernetes-validations`.
//!
//! The `cel` crate parses them. They are evaluated here, straight on the object's JSON: Kubernetes types each value
//! by its schema, and an error of the rule must be told from a gap of ours even inside `||` and `all`.

mod compile;
mod eval;
mod library;
mod operators;
mod value;

use crate::schema::Node;

/// Why an expression has no value. No text quotes the object.
#[derive(Debug, Clone, Copy)]
pub enum Fault {
    /// The server would meet it too.
    Error(&'static str),
    /// We cannot tell what the server would do.
    Unsupported(&'static str),
}

type Outcome<T> = Result<T, Fault>;

const OVERFLOW: Fault = Fault::Error("a number overflows");
const WRONG_TYPE: Fault = Fault::Error("a value has the wrong type");

pub struct Program {
    body: compile::Expr,
    pub reads_old_self: bool,
}

impl Program {
    /// Evaluates the rule as on a create, where there is no `oldSelf`.
    pub fn run(&self, value: &serde_json::Value, schema: &Node) -> Outcome<bool> {
        eval::run(&self.body, value::Val::read(value, Some(schema))?)
    }
}
