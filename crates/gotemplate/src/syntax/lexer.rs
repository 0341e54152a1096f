//! Splits a template into text, and the tokens of its actions.

use bstr::ByteSlice;

use super::Span;
use crate::go::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Text,
    Open,
    Close,
    Word,
    Field,
    Variable,
    Dot,
    Number,
    Character,
    String,
    Declare,
    Assign,
    Comma,
    Pipe,
    OpenParen,
    CloseParen,
    End,
}

#[derive(Clone, Debug)]
pub(super) struct Token {
    pub kind: Kind,
    pub span: Span,
    pub follows_space: bool,
}

/// A syntax error that has no file yet.
pub(super) struct Mistake {
    pub message: String,
    pub span: Span,
}

impl Mistake {
    pub fn new(message: impl Into<String>, span: Span) -> Self {
        Self { message: message.into(), span }
    }
}

/// The last token is always [`Kind::End`].
pub(super) fn tokenize(source: &[u8]) -> Result<Vec<Token>, Mistake> {
    let mut lexer = Lexer { source, at: 0, tokens: Vec::new() };
    let opener = bstr::Finder::new("{{");
    while let Some(offset) = opener.find(lexer.rest()) {
        let open = lexer.at + offset;
        let trims = matches!(source[open + 2..], [b'-', space, ..] if is_space(space));
        let spaces = if trims { source[lexer.at..open].iter().rev().take_while(|&&b| is_space(b)).count() } else { 0 };
        lexer.push_text(open - spaces);
        lexer.at = open + if trims { 4 } else { 2 };
        if lexer.rest().starts_with(b"/*") { lexer.comment(open)? } else { lexer.action(open)? }
    }
    lexer.push_text(source.len());
    lexer.push(Kind::End, source.len()..source.len(), false);
    Ok(lexer.tokens)
}

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r' | b'\n')
}

struct Lexer<'a> {
    source: &'a [u8],
    at: usize,
    tokens: Vec<Token>,
}

impl<'a> Lexer<'a> {
    fn rest(&self) -> &'a [u8] {
        &self.source[self.at..]
    }

    fn push(&mut self, kind: Kind, span: Span, follows_space: bool) {
        self.tokens.push(Token { kind, span, follows_space });
    }

    fn push_text(&mut self, end: usize) {
        if self.at < end {
            self.push(Kind::Text, self.at..end, false);
        }
    }

    fn skip_while(&mut self, wanted: impl Fn(u8) -> bool) {
        self.at += self.rest().iter().take_while(|&&byte| wanted(byte)).count();
    }

    fn skip_one_of(&mut self, wanted: &[u8]) -> bool {
        let found = self.rest().first().is_some_and(|byte| wanted.contains(byte));
        self.at += usize::from(found);
        found
    }

    /// Takes `}}` or ` -}}`, and the space that the latter trims. Returns the place of the braces.
    fn close(&mut self) -> Option<Span> {
        let length = match self.rest() {
            [b'}', b'}', ..] => 2,
            [space, b'-', b'}', b'}', ..] if is_space(*space) => 4,
            _ => return None,
        };
        self.at += length;
        let braces = self.at - 2..self.at;
        if length == 4 {
            self.skip_while(is_space);
        }
        Some(braces)
    }

    fn comment(&mut self, open: usize) -> Result<(), Mistake> {
        let length = self.rest()[2..].find("*/").ok_or_else(|| Mistake::new("unclosed comment", open..self.at + 2))?;
        self.at += length + 4;
        match self.close() {
            Some(_) => Ok(()),
            None => Err(Mistake::new("comment ends before closing delimiter", self.at - 2..self.at)),
        }
    }

    fn action(&mut self, open: usize) -> Result<(), Mistake> {
        self.push(Kind::Open, open..open + 2, false);
        let mut follows_space = false;
        loop {
            if let Some(braces) = self.close() {
                self.push(Kind::Close, braces, follows_space);
                return Ok(());
            }
            let start = self.at;
            let first = *self.rest().first().ok_or_else(|| Mistake::new("unclosed action", open..open + 2))?;
            self.at += 1;
            if !is_space(first) {
                let kind = self.token(first, start)?;
                self.push(kind, start..self.at, follows_space);
            }
            follows_space = is_space(first);
        }
    }

    fn token(&mut self, first: u8, start: usize) -> Result<Kind, Mistake> {
        match first {
            b'|' => Ok(Kind::Pipe),
            b'(' => Ok(Kind::OpenParen),
            b')' => Ok(Kind::CloseParen),
            b',' => Ok(Kind::Comma),
            b'=' => Ok(Kind::Assign),
            b':' if self.skip_one_of(b"=") => Ok(Kind::Declare),
            b'"' | b'`' => self.quoted(first, start).map(|()| Kind::String),
            b'\'' => self.quoted(first, start).map(|()| Kind::Character),
            b'$' => self.name().map(|()| Kind::Variable),
            b'.' if !self.rest().first().is_some_and(u8::is_ascii_digit) => {
                self.name().map(|()| if self.at == start + 1 { Kind::Dot } else { Kind::Field })
            }
            b'.' | b'+' | b'-' | b'0'..=b'9' => self.number(start),
            _ => {
                self.at = start;
                if self.name_character().is_none() {
                    return Err(self.bad_character());
                }
                self.name().map(|()| Kind::Word)
            }
        }
    }

    fn quoted(&mut self, quote: u8, start: usize) -> Result<(), Mistake> {
        let is_raw = quote == b'`';
        let mut is_escaped = false;
        while let Some(&byte) = self.rest().first().filter(|&&byte| is_raw || byte != b'\n') {
            self.at += 1;
            if byte == quote && !is_escaped {
                return Ok(());
            }
            is_escaped = !is_raw && !is_escaped && byte == b'\\';
        }
        Err(Mistake::new("unterminated quoted string", start..start + 1))
    }

    /// The length of the next character, if a name may hold it.
    fn name_character(&self) -> Option<usize> {
        let (character, length) = text::first_rune(self.rest())?;
        (character == '_' || text::is_letter(character) || text::is_digit(character)).then_some(length)
    }

    fn name(&mut self) -> Result<(), Mistake> {
        self.skip_while(|byte| byte.is_ascii_alphanumeric());
        while let Some(length) = self.name_character() {
            self.at += length;
        }
        match self.rest() {
            [] | [b'.' | b',' | b'|' | b':' | b'(' | b')', ..] | [b'}', b'}', ..] => Ok(()),
            [space, ..] if is_space(*space) => Ok(()),
            _ => Err(self.bad_character()),
        }
    }

    fn bad_character(&self) -> Mistake {
        let (character, length) = text::first_rune(self.rest()).unwrap_or_default();
        let hint = if character == '-' { "; read a key with a dash as in `index . \"a-b\"`" } else { "" };
        Mistake::new(format!("bad character {character:?} in action{hint}"), self.at..self.at + length)
    }

    fn number(&mut self, start: usize) -> Result<Kind, Mistake> {
        self.at = start;
        self.skip_one_of(b"+-");
        let is_hex = matches!(self.rest(), [b'0', b'x' | b'X', ..]);
        let exponent: &[u8] = if is_hex { b"pP" } else { b"eE" };
        // This takes too much of a malformed number, which then fails to parse.
        while let Some(&byte) = self.rest().first().filter(|b| b.is_ascii_alphanumeric() || b"._".contains(b)) {
            self.at += 1;
            if exponent.contains(&byte) {
                self.skip_one_of(b"+-");
            }
        }
        Ok(Kind::Number)
    }
}
