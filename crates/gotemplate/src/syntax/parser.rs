//! Parses a template's structure: text, actions, control blocks and definitions.

use std::sync::Arc;

use foldhash::HashMap;

use super::lexer::{self, Kind, Mistake, Token};
use super::{Command, Control, Name, Node, Operand, Parsed, ROOT, Span, Template, Variable};
use crate::error::Source;
use crate::functions::FunctionIds;
use crate::{Error, ErrorKind, Location, limits};

pub(crate) fn parse(name: &str, text: &[u8], functions: &FunctionIds) -> Result<Parsed, Error> {
    let source = Arc::new(Source { name: name.to_owned(), text: text.into() });
    let parsed = lexer::tokenize(text).and_then(|tokens| Parser::new(&source, functions, tokens).file());
    parsed.map_err(|Mistake { message, span }| {
        Error::of_kind(ErrorKind::Syntax, message).at(Location { source: source.clone(), span, template: None })
    })
}

pub(super) struct Parser<'a> {
    source: &'a Arc<Source>,
    pub functions: &'a FunctionIds,
    tokens: Vec<Token>,
    next: usize,
    pub names: HashMap<&'a [u8], Variable>,
    pub in_scope: Vec<Variable>,
    defines: HashMap<Name, Arc<Template>>,
    depth: usize,
    loops: usize,
    // Lists grow on these stacks, and move into allocations of their exact size when they end.
    pub commands: Vec<Command>,
    pub operands: Vec<Operand>,
    nodes: Vec<Node>,
}

/// What ended a run of nodes.
enum Stop {
    End(Span),
    Else(Span),
    Eof,
}

impl<'a> Parser<'a> {
    fn new(source: &'a Arc<Source>, functions: &'a FunctionIds, tokens: Vec<Token>) -> Self {
        Self {
            source,
            functions,
            tokens,
            next: 0,
            names: [(&b"$"[..], ROOT)].into_iter().collect(),
            in_scope: vec![ROOT],
            defines: HashMap::default(),
            depth: 0,
            loops: 0,
            commands: Vec::new(),
            operands: Vec::new(),
            nodes: Vec::new(),
        }
    }

    pub fn peek(&self, ahead: usize) -> &Token {
        &self.tokens[(self.next + ahead).min(self.tokens.len() - 1)]
    }

    pub fn take(&mut self) -> Token {
        let token = self.peek(0).clone();
        self.next += 1;
        token
    }

    /// The end of the token taken last.
    pub fn taken_until(&self) -> usize {
        self.tokens[self.next - 1].span.end
    }

    pub fn text(&self, token: &Token) -> &'a [u8] {
        &self.source.text[token.span.clone()]
    }

    pub fn unexpected(&self, token: &Token, place: &str) -> Mistake {
        let what = match token.kind {
            Kind::End => "end of file".into(),
            Kind::String => "string".into(),
            _ => format!("{:?}", String::from_utf8_lossy(self.text(token))),
        };
        Mistake::new(format!("unexpected {what} in {place}"), token.span.clone())
    }

    fn expect(&mut self, kind: Kind, place: &str) -> Result<Token, Mistake> {
        let token = self.take();
        if token.kind == kind { Ok(token) } else { Err(self.unexpected(&token, place)) }
    }

    pub fn nested<T>(&mut self, level: impl FnOnce(&mut Self) -> Result<T, Mistake>) -> Result<T, Mistake> {
        if self.depth == limits::SYNTAX_DEPTH {
            let message = format!("nested more than the limit of {} levels deep", limits::SYNTAX_DEPTH);
            return Err(Mistake::new(message, self.peek(0).span.clone()));
        }
        self.depth += 1;
        let result = limits::recurse(|| level(self));
        self.depth -= 1;
        result
    }

    fn file(mut self) -> Result<Parsed, Mistake> {
        let body = match self.nodes()? {
            (body, Stop::Eof) => body,
            (_, Stop::End(span)) => return Err(Mistake::new("unexpected {{end}}", span)),
            (_, Stop::Else(span)) => return Err(Mistake::new("unexpected {{else}}", span)),
        };
        let root = Arc::new(Template { name: self.source.name.as_bytes().into(), source: self.source.clone(), body });
        Ok(Parsed { root, defines: self.defines })
    }

    fn nodes(&mut self) -> Result<(Box<[Node]>, Stop), Mistake> {
        let first = self.nodes.len();
        let stop = loop {
            let token = self.take();
            match token.kind {
                Kind::End => break Stop::Eof,
                Kind::Text => self.nodes.push(Node::Text(token.span)),
                _ => {
                    if let Some(stop) = self.action()? {
                        break stop;
                    }
                }
            }
        };
        Ok((self.nodes.drain(first..).collect(), stop))
    }

    fn action(&mut self) -> Result<Option<Stop>, Mistake> {
        let keyword = self.take();
        let node = match self.text(&keyword) {
            b"end" => return self.expect(Kind::Close, "end").map(|_| Some(Stop::End(keyword.span))),
            b"else" => return Ok(Some(Stop::Else(keyword.span))),
            b"define" if self.depth == 0 => {
                let name = self.template_name("define")?;
                self.expect(Kind::Close, "define")?;
                return self.definition(name, &keyword).map(|()| None);
            }
            b"if" | b"with" | b"range" => self.nested(|parser| parser.control(&keyword))?,
            b"template" => {
                let name = self.template_name("template")?;
                let span = keyword.span.start..self.taken_until();
                let argument = match self.peek(0).kind {
                    Kind::Close => self.expect(Kind::Close, "template").map(|_| None)?,
                    _ => Some(Box::new(self.pipeline("template", Kind::Close)?)),
                };
                Node::Template { name, argument, span }
            }
            b"block" => {
                let name = self.template_name("block")?;
                let argument = Some(Box::new(self.pipeline("block", Kind::Close)?));
                self.definition(name.clone(), &keyword)?;
                Node::Template { name, argument, span: keyword.span }
            }
            word @ (b"break" | b"continue") => {
                if self.loops == 0 {
                    return Err(self.unexpected(&keyword, "a place outside {{range}}"));
                }
                self.expect(Kind::Close, "break or continue")?;
                if word == b"break" { Node::Break } else { Node::Continue }
            }
            _ => {
                self.next -= 1;
                Node::Action(self.pipeline("command", Kind::Close)?)
            }
        };
        self.nodes.push(node);
        Ok(None)
    }

    fn template_name(&mut self, place: &str) -> Result<Name, Mistake> {
        let token = self.expect(Kind::String, place)?;
        self.string(&token).map(Name::from)
    }

    /// Parses the last nodes of the block that `keyword` opened.
    fn until_end(&mut self, keyword: &Token) -> Result<Box<[Node]>, Mistake> {
        match self.nodes()? {
            (nodes, Stop::End(_)) => Ok(nodes),
            (_, Stop::Else(span)) => Err(Mistake::new("expected {{end}}, found {{else}}", span)),
            (_, Stop::Eof) => Err(unclosed(keyword)),
        }
    }

    fn definition(&mut self, name: Name, keyword: &Token) -> Result<(), Mistake> {
        let outer = (std::mem::replace(&mut self.in_scope, vec![ROOT]), std::mem::take(&mut self.loops));
        let body = self.nested(|parser| parser.until_end(keyword))?;
        (self.in_scope, self.loops) = outer;
        let template = Template { name: name.clone(), source: self.source.clone(), body };
        if self.defines.get(&name).is_none_or(|earlier| earlier.is_blank()) {
            self.defines.insert(name, Arc::new(template));
        } else if !template.is_blank() {
            return Err(Mistake::new(
                format!("multiple definition of template {:?}", String::from_utf8_lossy(&name)),
                keyword.span.clone(),
            ));
        }
        Ok(())
    }

    fn control(&mut self, keyword: &Token) -> Result<Node, Mistake> {
        let word = self.text(keyword);
        let (place, node): (_, fn(_) -> _) = match word {
            b"if" => ("if", Node::If),
            b"with" => ("with", Node::With),
            _ => ("range", Node::Range),
        };
        let is_loop = place == "range";
        let outer_variables = self.in_scope.len();
        let pipeline = self.pipeline(place, Kind::Close)?;
        self.loops += usize::from(is_loop);
        let (body, stop) = self.nodes()?;
        self.loops -= usize::from(is_loop);
        let otherwise = match stop {
            Stop::Eof => return Err(unclosed(keyword)),
            Stop::End(_) => Box::default(),
            // `else if` and `else with` open a block that shares this one's `end`.
            Stop::Else(_) if !is_loop && self.text(self.peek(0)) == word => {
                let keyword = self.take();
                [self.nested(|parser| parser.control(&keyword))?].into()
            }
            Stop::Else(_) => {
                self.expect(Kind::Close, "else")?;
                self.until_end(keyword)?
            }
        };
        self.in_scope.truncate(outer_variables);
        Ok(node(Box::new(Control { pipeline, body, otherwise })))
    }
}

fn unclosed(keyword: &Token) -> Mistake {
    Mistake::new("unexpected end of file: this block has no {{end}}", keyword.span.clone())
}
