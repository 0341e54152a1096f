//! A set of templates, and the functions that they may call.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;

use crate::draws::Tape;
use crate::function::{Body, Function};
use crate::functions::{self, FunctionIds, Library};
use crate::syntax::{self, Name, Parsed, Template};
use crate::{Context, Draw, Error, Mentions, Signature, Str, Value};

/// The file name that errors give for a text run by [`Context::render_text`].
const TEXT_NAME: &str = "tpl";

/// Bounds the cache of texts, which a loop could otherwise fill without end.
const MOST_CACHED_TEXTS: usize = 10_000;

/// A set of templates that share their `define`s.
pub struct Engine {
    library: Library,
    templates: HashMap<Name, Arc<Template>>,
    texts: RefCell<HashMap<Str, Rc<Parsed>>>,
    pub(crate) tape: RefCell<Tape>,
}

/// Parses templates for one [`Engine`].
#[derive(Clone, Copy)]
pub struct Compiler<'a>(&'a FunctionIds);

/// A template that is parsed, and not yet part of its [`Engine`].
#[derive(Clone)]
pub struct Compiled(Parsed);

impl Compiler<'_> {
    /// Fails on a syntax error, or a function that the engine lacks.
    pub fn compile(self, name: &str, text: &[u8]) -> Result<Compiled, Error> {
        syntax::parse(name, text, self.0).map(Compiled)
    }
}

impl Engine {
    /// An engine with Go's built-in functions, Sprig, and Helm 4's conversion functions.
    pub fn new() -> Self {
        Self {
            library: Library::standard(),
            templates: HashMap::default(),
            texts: RefCell::default(),
            tape: RefCell::default(),
        }
    }

    /// Goes back to Helm 3's conversion functions: no `mustToYaml` or `mustToToml`, and no exponents from `toToml`.
    pub fn use_helm3_functions(&mut self) {
        functions::use_helm3(&mut self.library);
    }

    /// Adds or replaces a function. Templates that call it must be parsed afterwards.
    pub fn add_function(
        &mut self,
        name: &'static str,
        signature: Signature,
        call: impl Fn(&mut Context<'_>, &[Value]) -> Result<Value, Error> + 'static,
    ) {
        self.library.insert(name, signature, Body::Hosted(Box::new(call)));
    }

    /// The names of the functions, in no order.
    pub fn function_names(&self) -> impl Iterator<Item = &'static str> {
        self.library.names()
    }

    /// Adds a template and its `define`s. Each replaces an earlier one of its name, unless its body is blank.
    pub fn parse(&mut self, name: &str, text: &[u8]) -> Result<(), Error> {
        let compiled = self.compiler().compile(name, text)?;
        self.add(compiled);
        Ok(())
    }

    /// For the first half of [`parse`](Self::parse), which any thread can do, in any order.
    pub fn compiler(&self) -> Compiler<'_> {
        Compiler(self.library.numbers())
    }

    /// The second half of [`parse`](Self::parse), for what this engine's compiler has made.
    pub fn add(&mut self, Compiled(parsed): Compiled) {
        for template in std::iter::once(parsed.root).chain(parsed.defines.into_values()) {
            if !template.is_blank() || !self.templates.contains_key(&template.name) {
                self.templates.insert(template.name.clone(), template);
            }
        }
    }

    /// Forgets the templates and the draws, for another render with the same functions.
    pub fn clear(&mut self) {
        self.templates.clear();
        self.tape.take();
    }

    /// Runs a template. Nil prints as `<no value>`.
    pub fn render(&self, name: &str, data: &Value) -> Result<Vec<u8>, Error> {
        Context::new(self).render(name.as_bytes(), data)
    }

    /// Has the random functions give these results, each at its site and in order, where they fit the call.
    pub fn replay(&mut self, draws: &[Draw]) {
        self.tape.get_mut().offer(draws);
    }

    /// What the random functions have given so far.
    pub fn draws(&self) -> Vec<Draw> {
        self.tape.borrow().drawn.clone()
    }

    /// What the parsed templates name.
    pub fn mentions(&self) -> Mentions {
        let mut mentions = Mentions::default();
        self.templates.values().for_each(|template| mentions.add(template));
        mentions
    }

    pub(crate) fn function(&self, number: usize) -> &Function {
        self.library.get(number)
    }

    pub(crate) fn template(&self, name: &[u8]) -> Option<&Arc<Template>> {
        self.templates.get(name)
    }

    pub(crate) fn parse_text(&self, text: &[u8]) -> Result<Rc<Parsed>, Error> {
        let mut texts = self.texts.borrow_mut();
        if let Some(parsed) = texts.get(text) {
            return Ok(parsed.clone());
        }
        let parsed = Rc::new(syntax::parse(TEXT_NAME, text, self.library.numbers())?);
        if texts.len() < MOST_CACHED_TEXTS {
            texts.insert(text.into(), parsed.clone());
        }
        Ok(parsed)
    }
}

impl Default for Engine {
    fn default() -> Self {
        Self::new()
    }
}
