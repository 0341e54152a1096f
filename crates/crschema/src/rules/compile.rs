//! From a rule's text to a tree in which every name is resolved.

use std::panic::catch_unwind;

use cel::common::ast::{CallExpr, EntryExpr, Expr as Syntax, IdedExpr, LiteralValue};
use regex::Regex;

use super::Program;
use super::library::{self, Family};
use super::value::TYPE_NAMES;
use crate::pattern;

const LONGEST_RULE: usize = 50_000;
const DEEPEST_RULE: usize = 250;
/// The parser recurses, with large frames. Only the pages that it touches cost memory.
const PARSER_STACK: usize = 256 << 20;

pub enum Expr {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    Text(String),
    Bytes(Vec<u8>),
    Type(&'static str),
    Pattern(Regex),
    /// A place on the stack of variables, which for a schema's rule starts with `self` and `oldSelf`.
    Variable(usize),
    Select(Box<Expr>, Field, Access),
    Index(Box<[Expr; 2]>, Access),
    /// Each item with whether it is optional.
    List(Vec<(Expr, bool)>),
    Map(Vec<(Expr, Expr, bool)>),
    /// `||` if the deciding value is true, else `&&`.
    Logic(bool, Vec<Expr>),
    Conditional(Box<[Expr; 3]>),
    /// `orValue` if it unwraps, else `or`.
    Fallback {
        sides: Box<[Expr; 2]>,
        unwraps: bool,
    },
    /// The variable's value, then the body.
    Bind(Binding, Box<[Expr; 2]>),
    Loop(Box<Loop>),
    Call(Family, &'static str, Vec<Expr>),
}

pub struct Field {
    pub written: String,
    pub unescaped: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Plain,
    Optional,
    Test,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Binding {
    Plain,
    OptMap,
    OptFlatMap,
}

pub struct Loop {
    pub kind: LoopKind,
    pub range: Expr,
    pub has_two_variables: bool,
    pub filter: Option<Expr>,
    pub body: Expr,
}

#[derive(Clone, Copy, PartialEq)]
pub enum LoopKind {
    All,
    Exists,
    ExistsOne,
    Filter,
    List,
    Map,
    MapEntries,
    SortBy,
}

type Compiled<T> = Result<T, String>;

impl Program {
    /// The error says why the rule cannot be evaluated.
    pub fn compile(source: &str) -> Compiled<Self> {
        Self::compile_over(source, &["self", "oldSelf"])
    }

    pub(super) fn compile_over(source: &str, variables: &[&str]) -> Compiled<Self> {
        if source.len() > LONGEST_RULE {
            return Err("it is too long".into());
        }
        stacker::grow(PARSER_STACK, || {
            // An empty environment expands no macro, so all of them arrive as calls.
            let parsed = catch_unwind(|| cel::Env::default().parser().enable_optional_syntax(true).parse(source).ok());
            let syntax = parsed.ok().flatten().ok_or("it cannot be parsed")?;
            let mut compiler = Compiler { variables: variables.to_vec(), depth: 0, reads_old_self: false };
            Ok(Self { body: compiler.expr(&syntax)?, reads_old_self: compiler.reads_old_self })
        })
    }
}

struct Compiler<'s> {
    variables: Vec<&'s str>,
    depth: usize,
    reads_old_self: bool,
}

impl<'s> Compiler<'s> {
    fn expr(&mut self, syntax: &'s IdedExpr) -> Compiled<Expr> {
        if self.depth == DEEPEST_RULE {
            return Err("it is nested too deeply".into());
        }
        self.depth += 1;
        let expr = self.lower(syntax);
        self.depth -= 1;
        expr
    }

    fn lower(&mut self, syntax: &'s IdedExpr) -> Compiled<Expr> {
        if let Some(name) = self.global_name(syntax).and_then(|name| TYPE_NAMES.iter().find(|known| **known == name)) {
            return Ok(Expr::Type(name));
        }
        Ok(match &syntax.expr {
            Syntax::Literal(LiteralValue::Null) => Expr::Null,
            Syntax::Literal(LiteralValue::Boolean(value)) => Expr::Bool(*value.inner()),
            Syntax::Literal(LiteralValue::Int(value)) => Expr::Int(*value.inner()),
            Syntax::Literal(LiteralValue::UInt(value)) => Expr::Uint(*value.inner()),
            Syntax::Literal(LiteralValue::Double(value)) => Expr::Double(*value.inner()),
            Syntax::Literal(LiteralValue::String(value)) => Expr::Text(value.inner().into()),
            Syntax::Literal(LiteralValue::Bytes(value)) => Expr::Bytes(value.inner().into()),
            Syntax::Ident(name) => {
                let place = self.variables.iter().rposition(|variable| variable == name);
                self.reads_old_self |= place == Some(1);
                Expr::Variable(place.ok_or_else(|| format!("the name {name} is unknown"))?)
            }
            Syntax::Select(select) => self.select(&select.operand, &select.field, Access::Plain)?,
            Syntax::List(list) => Expr::List(
                (list.elements.iter().enumerate())
                    .map(|(index, item)| Ok((self.expr(item)?, list.optional_indices.contains(&index))))
                    .collect::<Compiled<_>>()?,
            ),
            Syntax::Map(map) => Expr::Map(
                (map.entries.iter())
                    .map(|entry| match &entry.expr {
                        EntryExpr::MapEntry(entry) => {
                            Ok((self.expr(&entry.key)?, self.expr(&entry.value)?, entry.optional))
                        }
                        EntryExpr::StructField(_) => Err("it builds a message".into()),
                    })
                    .collect::<Compiled<_>>()?,
            ),
            Syntax::Call(call) => self.call(call)?,
            _ => return Err("its syntax is not supported".into()),
        })
    }

    /// A dotted name that starts with no variable, such as `sets` or `net.IP`.
    fn global_name(&self, syntax: &IdedExpr) -> Option<String> {
        match &syntax.expr {
            Syntax::Ident(name) if !self.variables.contains(&name.as_str()) => Some(name.clone()),
            Syntax::Select(select) => Some(format!("{}.{}", self.global_name(&select.operand)?, select.field)),
            _ => None,
        }
    }

    fn select(&mut self, operand: &'s IdedExpr, field: &str, access: Access) -> Compiled<Expr> {
        let field = Field { written: field.into(), unescaped: unescape(field) };
        Ok(Expr::Select(Box::new(self.expr(operand)?), field, access))
    }

    fn pair(&mut self, first: &'s IdedExpr, second: &'s IdedExpr) -> Compiled<Box<[Expr; 2]>> {
        Ok(Box::new([self.expr(first)?, self.expr(second)?]))
    }

    fn scoped(&mut self, variables: &[&'s IdedExpr], body: &'s IdedExpr) -> Compiled<Expr> {
        let outer = self.variables.len();
        for variable in variables {
            let Syntax::Ident(name) = &variable.expr else { return Err("a macro's variable is not a name".into()) };
            self.variables.push(name);
        }
        let body = self.expr(body);
        self.variables.truncate(outer);
        body
    }

    fn call(&mut self, call: &'s CallExpr) -> Compiled<Expr> {
        let target = call.target.as_deref();
        let namespace = target.and_then(|target| self.global_name(target));
        let args: Vec<_> = target.filter(|_| namespace.is_none()).into_iter().chain(&call.args).collect();
        let name = namespace.map_or_else(|| call.func_name.clone(), |space| format!("{space}.{}", call.func_name));
        if let Some(expr) = self.comprehension(&name, &args)? {
            return Ok(expr);
        }
        Ok(match (name.as_str(), args.as_slice()) {
            ("has", [IdedExpr { expr: Syntax::Select(select), .. }]) => {
                self.select(&select.operand, &select.field, Access::Test)?
            }
            ("_?._", [operand, IdedExpr { expr: Syntax::Literal(LiteralValue::String(field)), .. }]) => {
                self.select(operand, field.inner(), Access::Optional)?
            }
            ("_[_]", [operand, key]) => Expr::Index(self.pair(operand, key)?, Access::Plain),
            ("_[?_]", [operand, key]) => Expr::Index(self.pair(operand, key)?, Access::Optional),
            ("_||_" | "_&&_", _) => Expr::Logic(name == "_||_", self.each(&args)?),
            ("_?_:_", [test, then, otherwise]) => {
                Expr::Conditional(Box::new([self.expr(test)?, self.expr(then)?, self.expr(otherwise)?]))
            }
            ("or" | "orValue", [first, second]) => {
                Expr::Fallback { sides: self.pair(first, second)?, unwraps: name == "orValue" }
            }
            ("cel.bind", [variable, value, body]) | ("optMap" | "optFlatMap", [value, variable, body]) => {
                let binding = match name.as_str() {
                    "optMap" => Binding::OptMap,
                    "optFlatMap" => Binding::OptFlatMap,
                    _ => Binding::Plain,
                };
                Expr::Bind(binding, Box::new([self.expr(value)?, self.scoped(&[variable], body)?]))
            }
            _ => {
                let (family, name) = library::find(&name).ok_or_else(|| format!("the function {name} is unknown"))?;
                let mut args = self.each(&args)?;
                if let ("matches" | "find" | "findAll", Some(Expr::Text(source))) = (name, args.get(1)) {
                    args[1] = Expr::Pattern(pattern::compile(source).ok_or("its pattern cannot be compiled")?);
                }
                Expr::Call(family, name, args)
            }
        })
    }

    fn each(&mut self, args: &[&'s IdedExpr]) -> Compiled<Vec<Expr>> {
        args.iter().map(|arg| self.expr(arg)).collect()
    }

    fn comprehension(&mut self, name: &str, args: &[&'s IdedExpr]) -> Compiled<Option<Expr>> {
        let (kind, variable_count) = match (name, args.len()) {
            ("all", count @ (3 | 4)) => (LoopKind::All, count - 2),
            ("exists", count @ (3 | 4)) => (LoopKind::Exists, count - 2),
            ("exists_one" | "existsOne", count @ (3 | 4)) => (LoopKind::ExistsOne, count - 2),
            ("filter", 3) => (LoopKind::Filter, 1),
            ("sortBy", 3) => (LoopKind::SortBy, 1),
            ("map", 3 | 4) => (LoopKind::List, 1),
            ("transformList", 4 | 5) => (LoopKind::List, 2),
            ("transformMap", 4 | 5) => (LoopKind::Map, 2),
            ("transformMapEntry", 4 | 5) => (LoopKind::MapEntries, 2),
            _ => return Ok(None),
        };
        let (variables, bodies) = args[1..].split_at(variable_count);
        Ok(Some(Expr::Loop(Box::new(Loop {
            kind,
            range: self.expr(args[0])?,
            has_two_variables: variable_count == 2,
            filter: if let [filter, _] = bodies { Some(self.scoped(variables, filter)?) } else { None },
            body: self.scoped(variables, bodies[bodies.len() - 1])?,
        }))))
    }
}

/// The property that a field's name stands for: `a__dash__b` is `a-b`, and `__namespace__` is `namespace`.
pub fn unescape(mut name: &str) -> String {
    let (whole, mut property) = (name.len(), String::new());
    while let Some((before, (word, after))) =
        name.split_once("__").and_then(|(before, rest)| Some((before, rest.split_once("__")?)))
    {
        property += before;
        property += match word {
            "underscores" => "__",
            "dot" => ".",
            "dash" => "-",
            "slash" => "/",
            _ if word.len() + 4 == whole => word,
            _ => return property + "__" + word + "__" + after,
        };
        name = after;
    }
    property + name
}
