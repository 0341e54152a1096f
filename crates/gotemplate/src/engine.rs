//! A set of templates, and the functions that they may call.

use std::collections::BTreeSet;

use crate::{Error, Signature, Value};

/// A set of templates that share their `define`s.
#[derive(Default)]
pub struct Engine {}

/// What the parsed templates name anywhere, in branches taken or not.
#[derive(Clone, Debug, Default)]
pub struct Mentions {
    /// Chains of field names: `$.Values.image.tag` gives `["Values", "image", "tag"]`.
    pub field_chains: BTreeSet<Vec<String>>,
    /// String literals.
    pub strings: BTreeSet<String>,
}

impl Engine {
    /// An engine with Go's built-in functions, Sprig, and Helm's conversion functions.
    pub fn new() -> Self {
        Self {}
    }

    /// Adds or replaces a function. Templates that call it must be parsed afterwards.
    pub fn add_function(
        &mut self,
        _name: &'static str,
        _signature: Signature,
        _call: impl Fn(&mut Context<'_>, &[Value]) -> Result<Value, Error> + 'static,
    ) {
    }

    /// Removes a function, so that calling it is a syntax error in templates parsed afterwards.
    pub fn remove_function(&mut self, _name: &str) {}

    /// Adds a template and its `define`s. Each replaces an earlier one of its name, unless its body is blank.
    pub fn parse(&mut self, _name: &str, _text: &[u8]) -> Result<(), Error> {
        Err(Error::new("the parser is not available"))
    }

    /// Runs a template. Nil prints as `<no value>`.
    pub fn render(&self, _name: &str, _data: &Value) -> Result<Vec<u8>, Error> {
        Err(Error::new("the evaluator is not available"))
    }

    /// What the parsed templates name.
    pub fn mentions(&self) -> Mentions {
        Mentions::default()
    }
}

/// A render in progress, through which a function can run more templates.
pub struct Context<'a>(&'a Engine);

impl Context<'_> {
    /// Runs a named template, as Helm's `include` does, with its limit on recursion.
    pub fn include(&mut self, name: &[u8], data: &Value) -> Result<Vec<u8>, Error> {
        self.0.render(&String::from_utf8_lossy(name), data)
    }

    /// Runs `text` as a template, as Helm's `tpl` does: its `define`s last until it ends. `<no value>` stays.
    pub fn render_text(&mut self, text: &[u8], data: &Value) -> Result<Vec<u8>, Error> {
        self.include(text, data)
    }
}
