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
        eval::run(&self.body, vec![Ok(value::Val::read(value, Some(schema))?), Ok(value::Val::Optional(None))])
    }

    /// Evaluates the rule as on an update that changes nothing.
    pub fn run_unchanged(&self, value: &serde_json::Value, schema: &Node, is_optional: bool) -> Outcome<bool> {
        let new = value::Val::read(value, Some(schema))?;
        let old = if is_optional { value::Val::Optional(Some(new.clone().into())) } else { new.clone() };
        eval::run(&self.body, vec![Ok(new), Ok(old)])
    }
}

/// A CEL expression over JSON values that have no schema, with Kubernetes' functions.
pub struct Condition(Program);

impl Condition {
    /// The error says what is wrong with the expression.
    pub fn compile(source: &str, variables: &[&str]) -> Result<Self, String> {
        Program::compile_over(source, variables).map(Self)
    }

    /// `values` are those of the variables, in order. The error quotes none of them.
    pub fn holds(&self, values: &[&serde_json::Value]) -> Result<bool, &'static str> {
        let variables = values.iter().map(|value| value::Val::read(value, None)).collect();
        eval::run(&self.0.body, variables).map_err(|(Fault::Error(why) | Fault::Unsupported(why))| why)
    }
}
