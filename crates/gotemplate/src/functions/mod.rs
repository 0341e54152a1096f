//! The functions that templates can call, by family.
//!
//! The engine checks arguments against a function's parameters first, so bodies index them freely.

mod builtins;
mod case;
pub(crate) mod certificates;
mod convert;
pub(crate) mod crypto;
mod dates;
mod decimal;
mod dicts;
mod encoding;
mod keys;
mod lists;
mod numbers;
mod paths;
mod patterns;
mod random;
mod reflect;
mod strings;
mod toml;
mod versions;

use foldhash::HashMap;

pub(crate) use self::convert::use_helm3;
use crate::function::{Body, Function, Pure};
use crate::{DrawKind, Error, ErrorKind, Param, Signature, Value};

type Outcome = Result<Value, Error>;

fn ok(value: impl Into<Value>) -> Outcome {
    Ok(value.into())
}

/// Turns a failure into a value, unless it is one of our limits, which must not pass unseen.
fn recover(outcome: Outcome, describe: fn(&str) -> Value) -> Outcome {
    outcome.or_else(|error| if *error.kind() == ErrorKind::Limit { Err(error) } else { Ok(describe(error.message())) })
}

/// The number of each function in its [`Library`], which is all that parsing needs.
pub(crate) type FunctionIds = HashMap<&'static [u8], usize>;

#[derive(Default)]
pub(crate) struct Library {
    numbers: FunctionIds,
    /// One that has been replaced stays, for the templates that were parsed before.
    functions: Vec<Function>,
}

impl Library {
    pub fn standard() -> Self {
        let mut library = Self::default();
        for register in [
            builtins::register,
            case::register,
            certificates::register,
            convert::register,
            crypto::register,
            dates::register,
            dicts::register,
            encoding::register,
            lists::register,
            numbers::register,
            paths::register,
            patterns::register,
            random::register,
            reflect::register,
            strings::register,
            versions::register,
        ] {
            register(&mut library);
        }
        library
    }

    pub fn numbers(&self) -> &FunctionIds {
        &self.numbers
    }

    pub fn get(&self, number: usize) -> &Function {
        &self.functions[number]
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.numbers.values().map(|number| self.get(*number).name)
    }

    pub fn insert(&mut self, name: &'static str, signature: Signature, body: Body) {
        self.numbers.insert(name.as_bytes(), self.functions.len());
        self.functions.push(Function { name, signature, body });
    }

    pub fn remove(&mut self, name: &str) {
        self.numbers.remove(name.as_bytes());
    }

    /// Adds a function under each of the space-separated `names`.
    fn add(&mut self, names: &'static str, params: &'static [Param], body: Pure) {
        for name in names.split(' ') {
            let body = DrawKind::of(name).map_or(Body::Pure(body), |kind| Body::Drawing(kind, body));
            self.insert(name, Signature::new(params), body);
        }
    }

    fn add_variadic(&mut self, names: &'static str, params: &'static [Param], rest: Param, body: Pure) {
        names.split(' ').for_each(|name| self.insert(name, Signature::variadic(params, rest), Body::Pure(body)));
    }
}
