//! Parses pipelines.

use std::borrow::Cow;

use super::lexer::{Kind, Mistake, Token};
use super::parser::Parser;
use super::{Command, Operand, Pipeline, Term, Variable, literal};

impl<'a> Parser<'a> {
    /// Parses a pipeline and the `closer` after it.
    pub(super) fn pipeline(&mut self, place: &str, closer: Kind) -> Result<Pipeline, Mistake> {
        let start = self.peek(0).span.start;
        let (variables, assigns) = self.declarations(place)?;
        let first = self.commands.len();
        while self.peek(0).kind != closer {
            if self.peek(0).kind == Kind::Close {
                return Err(Mistake::new("unclosed left parenthesis", start - 1..start));
            }
            let command = self.command()?;
            let is_value = matches!(command.head.term, Term::Dot) || command.head.term.is_constant();
            if self.commands.len() > first && is_value && !command.head.has_fields() {
                return Err(Mistake::new("non executable command in pipeline", command.span));
            }
            self.commands.push(command);
        }
        let commands: Box<[_]> = self.commands.drain(first..).collect();
        let closer = self.take();
        let last = commands.last().ok_or_else(|| Mistake::new(format!("missing value for {place}"), closer.span))?;
        Ok(Pipeline { variables: variables.into(), assigns, span: start..last.span.end, commands })
    }

    fn declarations(&mut self, place: &str) -> Result<(Vec<Variable>, bool), Mistake> {
        let mut variables = Vec::new();
        while self.peek(0).kind == Kind::Variable
            && matches!(self.peek(1).kind, Kind::Declare | Kind::Assign | Kind::Comma)
        {
            let (name, sign) = (self.take(), self.take());
            let (text, unused_number) = (self.text(&name), self.names.len());
            let variable = *self.names.entry(text).or_insert(unused_number);
            self.in_scope.push(variable);
            variables.push(variable);
            if sign.kind != Kind::Comma {
                return Ok((variables, sign.kind == Kind::Assign));
            }
            if place != "range" || variables.len() == 2 {
                return Err(Mistake::new(format!("too many declarations in {place}"), sign.span));
            }
            if self.peek(0).kind != Kind::Variable {
                return Err(Mistake::new("range can only initialize variables", sign.span));
            }
        }
        Ok((variables, false))
    }

    fn command(&mut self) -> Result<Command, Mistake> {
        let head = self.operand()?;
        let first = self.operands.len();
        loop {
            let next = self.peek(0);
            match next.kind {
                Kind::Close | Kind::CloseParen => break,
                Kind::Pipe => {
                    self.take();
                    break;
                }
                _ if next.follows_space => self.operand().map(|argument| self.operands.push(argument))?,
                _ => return Err(self.unexpected(next, "operand")),
            }
        }
        let arguments: Box<[_]> = self.operands.drain(first..).collect();
        let span = head.span.start..arguments.last().unwrap_or(&head).span.end;
        Ok(Command { head, arguments, span })
    }

    fn operand(&mut self) -> Result<Operand, Mistake> {
        let token = self.take();
        let (term, fields_start) = match token.kind {
            Kind::Field => (Term::Dot, token.span.start),
            _ => (self.term(&token)?, self.taken_until()),
        };
        while self.peek(0).kind == Kind::Field && !self.peek(0).follows_space {
            let field = self.take();
            if token.kind == Kind::Dot || term.is_constant() {
                return Err(self.unexpected(&field, "operand"));
            }
        }
        Ok(Operand { term, fields_start, span: token.span.start..self.taken_until() })
    }

    fn term(&mut self, token: &Token) -> Result<Term, Mistake> {
        let text = self.text(token);
        let name = || String::from_utf8_lossy(text);
        let mistake = |message| Mistake::new(message, token.span.clone());
        match token.kind {
            Kind::Dot => Ok(Term::Dot),
            Kind::String => self.string(token).map(|_| Term::String),
            Kind::Number => literal::number(&name())
                .map(Box::new)
                .map(Term::Number)
                .ok_or_else(|| mistake(format!("bad number {:?}", name()))),
            Kind::Character => {
                let hint = "malformed character constant; strings take double quotes";
                literal::character(text).map(Box::new).map(Term::Number).ok_or_else(|| mistake(hint.into()))
            }
            Kind::Variable => match self.names.get(text).filter(|variable| self.in_scope.contains(variable)) {
                Some(&variable) => Ok(Term::Variable(variable)),
                None => Err(mistake(format!("undefined variable {:?}", name()))),
            },
            Kind::OpenParen => {
                let pipeline = self.nested(|parser| parser.pipeline("parentheses", Kind::CloseParen))?;
                Ok(Term::Pipeline(Box::new(pipeline)))
            }
            Kind::Word => match text {
                b"nil" => Ok(Term::Nil),
                b"true" | b"false" => Ok(Term::Bool(text == b"true")),
                b"block" | b"break" | b"continue" | b"define" | b"else" | b"end" | b"if" | b"range" | b"template"
                | b"with" => Err(self.unexpected(token, "command")),
                _ => match self.functions.get(text) {
                    Some(&number) => Ok(Term::Function(number)),
                    None => Err(mistake(format!("function {:?} not defined", name()))),
                },
            },
            _ => Err(self.unexpected(token, "command")),
        }
    }

    pub(super) fn string(&self, token: &Token) -> Result<Cow<'a, [u8]>, Mistake> {
        let value = literal::string(self.text(token));
        value.ok_or_else(|| Mistake::new("invalid escape in string", token.span.clone()))
    }
}

impl Term {
    fn is_constant(&self) -> bool {
        matches!(self, Self::Nil | Self::Bool(_) | Self::String | Self::Number(_))
    }
}
