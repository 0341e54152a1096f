//! Runs templates by walking their syntax trees.

mod arguments;
mod expression;

use std::rc::Rc;
use std::sync::Arc;

use bstr::ByteSlice;
use foldhash::HashMap;

use crate::syntax::{Control, Name, Node, Parsed, ROOT, Span, Template, Variable};
use crate::{Engine, Error, Str, Value, go, limits};

/// What an expression gives. Go tells no value at all (`None`) from a nil that sits in a map or list: reading a field
/// of the former gives no value again, but of the latter fails. A pipeline turns nil into no value, which is why
/// `(.a).b` works where `.a.b` does not.
type Outcome = Option<Value>;

/// A render in progress, through which a function can run more templates.
pub struct Context<'a> {
    engine: &'a Engine,
    /// Nested calls write here too and take their part off again, so one limit covers them all.
    output: Vec<u8>,
    variables: Vec<(Variable, Outcome)>,
    /// The running texts that have `define`s of their own, innermost last.
    texts: Vec<Rc<Parsed>>,
    include_depths: HashMap<Name, usize>,
    depth: usize,
    steps: u64,
    held_at_start: usize,
}

/// The template that is running, and its dot.
#[derive(Clone, Copy)]
struct Scope<'a> {
    template: &'a Template,
    dot: &'a Outcome,
    /// Where this template's variables start.
    first_variable: usize,
}

impl Scope<'_> {
    fn error(&self, span: &Span, message: impl Into<String>) -> Error {
        self.place(span, Error::new(message))
    }

    fn place(&self, span: &Span, error: Error) -> Error {
        error.at(self.template.locate(span))
    }
}

#[derive(PartialEq)]
enum Flow {
    Next,
    Break,
    Continue,
}

impl<'a> Context<'a> {
    pub(crate) fn new(engine: &'a Engine) -> Self {
        Self {
            engine,
            output: Vec::new(),
            variables: Vec::new(),
            texts: Vec::new(),
            include_depths: HashMap::default(),
            depth: 0,
            steps: 0,
            held_at_start: limits::held(),
        }
    }

    pub(crate) fn render(mut self, name: &[u8], data: &Value) -> Result<Vec<u8>, Error> {
        let template = self.find(name)?;
        self.run(&template, outcome(data.clone()))?;
        Ok(self.output)
    }

    /// Runs a named template, as Helm's `include` does, with its limit on recursion.
    pub fn include(&mut self, name: &[u8], data: &Value) -> Result<Vec<u8>, Error> {
        let template = self.find(name)?;
        let depth = *self.include_depths.entry(template.name.clone()).or_default();
        if depth > limits::INCLUDE_DEPTH {
            let (name, limit) = (Str::from(&*template.name), limits::INCLUDE_DEPTH);
            return Err(limits::exceeded(format!("template {name:?} includes itself more than {limit} levels deep")));
        }
        self.include_depths.insert(template.name.clone(), depth + 1);
        let result = self.capture(&template, data);
        self.include_depths.insert(template.name.clone(), depth);
        result
    }

    /// Runs `text` as a template, as Helm's `tpl` does: its `define`s last until it ends. `<no value>` stays.
    pub fn render_text(&mut self, text: &[u8], data: &Value) -> Result<Vec<u8>, Error> {
        if !text.contains_str("{{") {
            return Ok(text.to_vec());
        }
        let parsed = self.engine.parse_text(text)?;
        let outer_texts = self.texts.len();
        if !parsed.defines.is_empty() {
            self.texts.push(parsed.clone());
        }
        let result = self.capture(&parsed.root, data);
        self.texts.truncate(outer_texts);
        result
    }

    fn find(&self, name: &[u8]) -> Result<Arc<Template>, Error> {
        let local = self.texts.iter().rev().filter_map(|parsed| parsed.defines.get(name));
        let mut candidates = local.chain(self.engine.template(name));
        let found = candidates.clone().find(|template| !template.is_blank()).or_else(|| candidates.next_back());
        found.cloned().ok_or_else(|| Error::new(format!("no template {:?} is defined", Str::from(name))))
    }

    fn capture(&mut self, template: &Template, data: &Value) -> Result<Vec<u8>, Error> {
        let start = self.output.len();
        let result = self.run(template, outcome(data.clone()));
        let captured = self.output.split_off(start);
        result.map(|()| captured)
    }

    fn run(&mut self, template: &Template, dot: Outcome) -> Result<(), Error> {
        if self.depth == limits::CALL_DEPTH {
            let limit = limits::CALL_DEPTH;
            return Err(limits::exceeded(format!("templates call each other more than {limit} levels deep")));
        }
        self.step()?;
        let first_variable = self.variables.len();
        self.variables.push((ROOT, dot.clone()));
        self.depth += 1;
        let result = self.nodes(Scope { template, dot: &dot, first_variable }, &template.body);
        self.depth -= 1;
        self.variables.truncate(first_variable);
        result.map(drop)
    }

    fn step(&mut self) -> Result<(), Error> {
        self.steps += 1;
        if self.steps > limits::STEPS {
            return Err(limits::exceeded(format!("more than the limit of {} loop rounds and calls", limits::STEPS)));
        }
        Ok(())
    }

    fn nodes(&mut self, scope: Scope<'_>, nodes: &[Node]) -> Result<Flow, Error> {
        limits::recurse(|| {
            for node in nodes {
                let flow = self.node(scope, node)?;
                if flow != Flow::Next {
                    return Ok(flow);
                }
            }
            Ok(Flow::Next)
        })
    }

    fn node(&mut self, scope: Scope<'_>, node: &Node) -> Result<Flow, Error> {
        match node {
            Node::Text(span) => {
                self.output.extend_from_slice(scope.template.text(span));
                limits::check_bytes(self.output.len()).map_err(|error| scope.place(span, error))?;
            }
            Node::Action(pipeline) => {
                let result = self.pipeline(scope, pipeline)?;
                if pipeline.variables.is_empty() {
                    self.print(result).map_err(|error| scope.place(&pipeline.span, error))?;
                }
            }
            Node::Template { name, argument, span } => {
                let template = self.find(name).map_err(|error| scope.place(span, error))?;
                let dot = match argument {
                    Some(pipeline) => self.pipeline(scope, pipeline)?,
                    None => None,
                };
                self.run(&template, dot).map_err(|error| scope.place(span, error))?;
            }
            Node::If(control) | Node::With(control) | Node::Range(control) => {
                let outer_variables = self.variables.len();
                let subject = self.pipeline(scope, &control.pipeline)?;
                let flow = match node {
                    Node::Range(_) => self.range(scope, control, subject)?,
                    _ if !subject.as_ref().is_some_and(Value::is_true) => self.nodes(scope, &control.otherwise)?,
                    Node::With(_) => self.nodes(Scope { dot: &subject, ..scope }, &control.body)?,
                    _ => self.nodes(scope, &control.body)?,
                };
                self.variables.truncate(outer_variables);
                return Ok(flow);
            }
            Node::Break => return Ok(Flow::Break),
            Node::Continue => return Ok(Flow::Continue),
        }
        Ok(Flow::Next)
    }

    fn print(&mut self, result: Outcome) -> Result<(), Error> {
        match result {
            None => self.output.extend_from_slice(b"<no value>"),
            Some(value) => go::fmt::write(&mut self.output, &value)?,
        }
        limits::check_bytes(self.output.len())
    }

    fn range(&mut self, scope: Scope<'_>, control: &Control, subject: Outcome) -> Result<Flow, Error> {
        let Control { pipeline, body, otherwise } = control;
        let rounds = rounds(subject.unwrap_or_default(), pipeline.variables.len() == 2);
        let mut rounds = rounds.map_err(|error| scope.place(&pipeline.span, error))?.peekable();
        if rounds.peek().is_none() {
            // As in Go, a `break` in the `else` ends this loop and not an outer one.
            return self.nodes(scope, otherwise).map(|flow| if flow == Flow::Break { Flow::Next } else { flow });
        }
        let loop_variables = self.variables.len();
        for (key, item) in rounds {
            self.step().map_err(|error| scope.place(&pipeline.span, error))?;
            let count = pipeline.variables.len();
            for (&variable, value) in pipeline.variables.iter().zip(&[&key, &item][2 - count..]) {
                *self.variable(scope, variable, &pipeline.span)? = Some(Value::clone(value));
            }
            let flow = self.nodes(Scope { dot: &Some(item), ..scope }, body)?;
            self.variables.truncate(loop_variables);
            if flow == Flow::Break {
                break;
            }
        }
        Ok(Flow::Next)
    }

    fn variable(&mut self, scope: Scope<'_>, variable: Variable, span: &Span) -> Result<&mut Outcome, Error> {
        let found = self.variables[scope.first_variable..].iter_mut().rfind(|entry| entry.0 == variable);
        found.map(|entry| &mut entry.1).ok_or_else(|| scope.error(span, "undefined variable; declare it with := first"))
    }
}

fn outcome(value: Value) -> Outcome {
    (!value.is_nil()).then_some(value)
}

/// The keys and items that `range` visits.
fn rounds(subject: Value, wants_keys: bool) -> Result<Box<dyn Iterator<Item = (Value, Value)>>, Error> {
    if let Some(list) = subject.items() {
        return Ok(Box::new((0..list.len()).map(move |index| (Value::Int(index as i64), list[index].clone()))));
    }
    match (&subject, subject.as_integer()) {
        (Value::Nil, _) => Ok(Box::new(std::iter::empty())),
        (Value::Map(map), _) => Ok(Box::new(map.entries().into_iter().map(|(key, item)| (key.into(), item)))),
        (_, Some(_)) if wants_keys => Err(Error::new("can't use a number to iterate over more than one variable")),
        (_, Some(count)) => Ok(Box::new((0..count).map(move |index| {
            let item = match subject {
                Value::Int64(_) => Value::Int64(index as i64),
                Value::Uint8(_) => Value::Uint8(index as u8),
                Value::Uint64(_) => Value::Uint64(index as u64),
                _ => Value::Int(index as i64),
            };
            (Value::Nil, item)
        }))),
        _ => Err(Error::new(format!("range can't iterate over a value of type {}", subject.type_name()))),
    }
}
