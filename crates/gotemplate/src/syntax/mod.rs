//! The syntax tree of a template, and the parser that builds it. A tree holds no [`Value`](crate::Value), so that it
//! can be built on any thread.

mod expression;
mod lexer;
mod literal;
mod mentions;
mod parser;

use std::ops::Range;

use std::sync::Arc;

use foldhash::HashMap;
pub use mentions::Mentions;
pub(crate) use parser::parse;

use crate::error::Source;

use crate::{Location, Str, go};

pub(crate) type Span = Range<usize>;

/// A template's.
pub(crate) type Name = Arc<[u8]>;

/// A variable's name, numbered within its file.
pub(crate) type Variable = usize;

/// The number of `$`.
pub(crate) const ROOT: Variable = 0;

/// One file: its own body, and what it defines.
#[derive(Clone)]
pub(crate) struct Parsed {
    pub root: Arc<Template>,
    pub defines: HashMap<Name, Arc<Template>>,
}

pub(crate) struct Template {
    pub name: Name,
    pub source: Arc<Source>,
    pub body: Box<[Node]>,
}

impl Template {
    pub fn is_blank(&self) -> bool {
        self.body
            .iter()
            .all(|node| matches!(node, Node::Text(span) if go::text::trim_space(self.text(span)).is_empty()))
    }

    pub fn text(&self, span: &Span) -> &[u8] {
        &self.source.text[span.clone()]
    }

    pub fn locate(&self, span: &Span) -> Location {
        let template = (*self.name != *self.source.name.as_bytes()).then(|| go::text::lossy(&self.name).into_owned());
        Location { source: self.source.clone(), span: span.clone(), template }
    }
}

pub(crate) enum Node {
    Text(Span),
    Action(Pipeline),
    If(Box<Control>),
    With(Box<Control>),
    Range(Box<Control>),
    Template { name: Name, argument: Option<Box<Pipeline>>, span: Span },
    Break,
    Continue,
}

pub(crate) struct Control {
    pub pipeline: Pipeline,
    pub body: Box<[Node]>,
    pub otherwise: Box<[Node]>,
}

pub(crate) struct Pipeline {
    pub variables: Box<[Variable]>,
    /// Whether the variables are set with `=`, not declared with `:=`.
    pub assigns: bool,
    pub commands: Box<[Command]>,
    pub span: Span,
}

pub(crate) struct Command {
    pub head: Operand,
    pub arguments: Box<[Operand]>,
    pub span: Span,
}

/// A term, and the fields that are read from it.
pub(crate) struct Operand {
    pub term: Term,
    /// Where the text of the fields, such as `.a.b`, starts. It runs to the end of the span.
    pub fields_start: usize,
    pub span: Span,
}

impl Operand {
    pub fn has_fields(&self) -> bool {
        self.fields_start < self.span.end
    }

    /// The value of a string literal.
    pub fn string(&self, template: &Template) -> Str {
        literal::string(template.text(&self.span)).as_deref().expect("the parser has checked it").into()
    }

    /// The fields' names, each with the offset in `template` at which it ends.
    pub fn fields<'a>(&self, template: &'a Template) -> impl Iterator<Item = (&'a [u8], usize)> {
        let mut end = self.fields_start;
        template.text(&(self.fields_start..self.span.end)).split(|&byte| byte == b'.').skip(1).map(move |name| {
            end += name.len() + 1;
            (name, end)
        })
    }
}

pub(crate) enum Term {
    Dot,
    Variable(Variable),
    /// Its number in the library.
    Function(usize),
    Pipeline(Box<Pipeline>),
    Nil,
    Bool(bool),
    /// Most are never evaluated, so they stay in the text: see [`Operand::string`].
    String,
    Number(Box<Number>),
}

/// A numeric constant, which has no type until it is used.
#[derive(Clone, Copy)]
pub(crate) struct Number {
    pub integer: Option<i128>,
    pub float: f64,
    /// Whether it becomes a float where any type will do.
    pub looks_float: bool,
}
