//! Go's regular expressions, rewritten for the regex crate.
//!
//! The two match alike, but spell differently: in Go `\w`, `\d`, `\s` and `\b` are ASCII, a brace that counts nothing
//! is a literal, and classes do not nest or intersect.

use std::cell::RefCell;
use std::rc::Rc;

use foldhash::HashMap;
use regex::bytes::{Captures, Regex, RegexBuilder};

use super::{number, text};
use crate::{Error, limits};

const MOST_CACHED: usize = 256;
const MOST_REPEATS: u32 = 1000;

thread_local! {
    static CACHE: RefCell<HashMap<Vec<u8>, Rc<Regexp>>> = RefCell::default();
}

pub struct Regexp {
    pub regex: Regex,
    /// The groups' names, by number. Go allows names that the regex crate does not.
    names: Vec<String>,
}

impl Regexp {
    pub fn compile(pattern: &[u8]) -> Result<Rc<Self>, Error> {
        if let Some(found) = CACHE.with_borrow(|cache| cache.get(pattern).cloned()) {
            return Ok(found);
        }
        let compiled = Rc::new(Self::build(pattern)?);
        CACHE.with_borrow_mut(|cache| {
            if cache.len() == MOST_CACHED {
                cache.clear();
            }
            cache.insert(pattern.to_vec(), compiled.clone());
        });
        Ok(compiled)
    }

    fn build(pattern: &[u8]) -> Result<Self, Error> {
        let invalid = |reason: &str| Error::new(format!("error parsing regexp: {reason}"));
        let rest = str::from_utf8(pattern).map_err(|_| invalid("invalid UTF-8"))?;
        let translator = Translator::run(rest).map_err(invalid)?;
        let regex =
            RegexBuilder::new(&translator.out).size_limit(limits::STRING_BYTES / 2).build().map_err(|error| {
                // The lines before the last show the rewritten pattern, which the user never wrote.
                let message = error.to_string();
                let reason = message.lines().last().unwrap_or_default().trim_start_matches("error: ");
                if matches!(error, regex::Error::CompiledTooBig(_)) || reason.starts_with("exceed") {
                    return limits::exceeded("the regular expression is too large or too deeply nested".into());
                }
                invalid(reason)
            })?;
        Ok(Self { regex, names: translator.names })
    }

    /// The matches, without the empty ones inside a character.
    pub fn matches<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = std::ops::Range<usize>> {
        self.regex.find_iter(text).map(|found| found.range()).filter(|found| is_boundary(text, found.start))
    }

    pub fn captures<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = Captures<'a>> {
        self.regex.captures_iter(text).filter(|found| is_boundary(text, found.get_match().start()))
    }

    /// Appends `template` with `$1`, `${name}` and `$$` filled in.
    pub fn expand(&self, out: &mut Vec<u8>, mut template: &[u8], captures: &Captures<'_>) -> Result<(), Error> {
        while let Some(dollar) = template.iter().position(|&byte| byte == b'$') {
            out.extend_from_slice(&template[..dollar]);
            template = &template[dollar + 1..];
            let Some((name, rest)) = reference(template) else {
                out.push(b'$');
                template = template.strip_prefix(b"$").unwrap_or(template);
                continue;
            };
            template = rest;
            let group = match number::from_digits(name, 10).filter(|_| name.len() == 1 || name[0] != b'0') {
                Some(number) => captures.get(number as usize),
                None => {
                    (0..self.names.len()).filter(|&n| self.names[n].as_bytes() == name).find_map(|n| captures.get(n))
                }
            };
            out.extend_from_slice(group.map_or(&[], |group| group.as_bytes()));
            limits::check_bytes(out.len())?;
        }
        out.extend_from_slice(template);
        Ok(())
    }
}

fn is_boundary(text: &[u8], at: usize) -> bool {
    (1..=at.min(3)).all(|back| text::first_rune(&text[at - back..]).is_none_or(|(_, length)| length <= back))
}

/// The group name that follows a `$`, and the text after it.
fn reference(template: &[u8]) -> Option<(&[u8], &[u8])> {
    let braced = template.strip_prefix(b"{");
    let inner = braced.unwrap_or(template);
    let is_name = |character| character == '_' || text::is_letter(character) || text::is_digit(character);
    let (name, rest) = inner.split_at(text::pieces(inner).take_while(|p| is_name(p.0)).map(|p| p.1.len()).sum());
    let rest = if braced.is_some() { rest.strip_prefix(b"}")? } else { rest };
    (!name.is_empty()).then_some((name, rest))
}

struct Translator<'a> {
    rest: &'a str,
    out: String,
    /// Such as `(?i)`, held back because in Go a repeat after it applies to what came before.
    flags: String,
    names: Vec<String>,
}

enum Escape {
    Character(char),
    /// In the regex crate's syntax, and valid within a class too.
    Class(String),
}

type Failure = &'static str;

/// A pattern of Go's as the regex crate spells it, unless Go would refuse it.
pub fn translate_regexp(pattern: &str) -> Option<String> {
    Translator::run(pattern).ok().map(|translator| translator.out)
}

impl<'a> Translator<'a> {
    fn run(rest: &'a str) -> Result<Self, Failure> {
        let mut translator = Self { rest, out: String::new(), flags: String::new(), names: vec![String::new()] };
        translator.pattern().map(|()| translator)
    }

    fn next(&mut self) -> Option<char> {
        let character = self.rest.chars().next()?;
        self.rest = &self.rest[character.len_utf8()..];
        Some(character)
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn literal(&mut self, character: char) {
        self.out += &regex::escape(character.encode_utf8(&mut [0; 4]));
    }

    fn pattern(&mut self) -> Result<(), Failure> {
        let mut follows_repeat = false;
        while let Some(character) = self.next() {
            let repeat = match character {
                '*' | '+' | '?' => Some(character.to_string()),
                '{' => self.counted_repeat()?,
                _ => None,
            };
            if repeat.is_none() {
                self.out += &std::mem::take(&mut self.flags);
            }
            match (&repeat, character) {
                (Some(_), _) if follows_repeat => return Err("invalid nested repetition operator"),
                (Some(repeat), _) => {
                    let lazy = if self.eat("?") { "?" } else { "" };
                    self.out.extend([repeat, lazy]);
                }
                (_, '(') => self.group()?,
                (_, '[') => self.class()?,
                (_, '\\') => self.backslash()?,
                (_, ')' | '|' | '^' | '$' | '.') => self.out.push(character),
                _ => self.literal(character),
            }
            follows_repeat = repeat.is_some();
        }
        Ok(())
    }

    /// Reads the rest of `{2}`, `{2,}` or `{2,5}`.
    fn counted_repeat(&mut self) -> Result<Option<String>, Failure> {
        let after = self.rest.trim_start_matches(|next: char| next.is_ascii_digit() || next == ',');
        let inside = &self.rest[..self.rest.len() - after.len()];
        let (least, most) = inside.split_once(',').unwrap_or((inside, ""));
        let has_leading_zero = |count: &str| count.len() > 1 && count.starts_with('0');
        if !after.starts_with('}')
            || least.is_empty()
            || most.contains(',')
            || [least, most].into_iter().any(has_leading_zero)
        {
            return Ok(None);
        }
        if [least, most].iter().any(|count| number::from_digits(count.as_bytes(), 10).is_none_or(|n| n > MOST_REPEATS))
        {
            return Err("invalid repeat count");
        }
        self.rest = &after[1..];
        Ok(Some(format!("{{{inside}}}")))
    }

    fn group(&mut self) -> Result<(), Failure> {
        if self.eat("?P<") || self.eat("?<") {
            let is_name = |name: &str| !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
            let (name, rest) =
                self.rest.split_once('>').filter(|split| is_name(split.0)).ok_or("invalid named capture")?;
            self.names.push(name.to_owned());
            self.rest = rest;
        } else if self.eat("?") {
            let after = self.rest.trim_start_matches(['i', 'm', 's', 'U', '-']);
            let flags = &self.rest[..self.rest.len() - after.len()];
            self.rest = after;
            let end = self.next().filter(|end| matches!(end, ':' | ')')).ok_or("invalid or unsupported Perl syntax")?;
            if end == ':' || !flags.is_empty() {
                let target = if end == ':' { &mut self.out } else { &mut self.flags };
                *target += &format!("(?{flags}{end}");
            }
            return Ok(());
        } else {
            self.names.push(String::new());
        }
        self.out.push('(');
        Ok(())
    }

    fn backslash(&mut self) -> Result<(), Failure> {
        if self.eat("Q") {
            let (quoted, rest) = self.rest.split_once("\\E").unwrap_or((self.rest, ""));
            self.out += &regex::escape(quoted);
            self.rest = rest;
        } else if let Some(anchor) = ["A", "z", "b", "B"].into_iter().find(|anchor| self.eat(anchor)) {
            self.out += &format!("(?-u:\\{anchor})");
        } else {
            match self.escape()? {
                Escape::Character(character) => self.literal(character),
                Escape::Class(class) => self.out += &class,
            }
        }
        Ok(())
    }

    fn escape(&mut self) -> Result<Escape, Failure> {
        const INVALID: Failure = "invalid escape sequence";
        let start = self.rest;
        let letter = self.next().ok_or("trailing backslash at end of expression")?;
        let negation = if letter.is_ascii_uppercase() { "^" } else { "" };
        let code = match letter {
            'd' | 'D' => return Ok(Escape::Class(format!("[{negation}0-9]"))),
            'w' | 'W' => return Ok(Escape::Class(format!("[{negation}0-9A-Za-z_]"))),
            's' | 'S' => return Ok(Escape::Class(format!("[{negation}\\t\\n\\f\\r ]"))),
            'p' | 'P' => {
                let name = self.braced_or(1).filter(|name| !name.contains(['=', ':'])).ok_or(INVALID)?;
                let is_negated = (letter == 'P') != name.starts_with('^');
                let name = name.strip_prefix('^').unwrap_or(&name);
                return Ok(Escape::Class(format!("\\{}{{{name}}}", if is_negated { 'P' } else { 'p' })));
            }
            'x' => self.braced_or(2).and_then(|digits| number::from_digits(digits.as_bytes(), 16)),
            '0'..='7' => {
                let length = start.bytes().take(3).take_while(|digit| matches!(digit, b'0'..=b'7')).count();
                self.rest = &start[length..];
                // A lone digit would be a back reference.
                number::from_digits(&start.as_bytes()[..length], 8).filter(|_| letter == '0' || length > 1)
            }
            'a' | 'f' | 'n' | 'r' | 't' | 'v' => {
                text::CONTROL_ESCAPES.iter().find(|escape| char::from(escape.1) == letter).map(|escape| escape.0.into())
            }
            _ => (letter.is_ascii() && !letter.is_ascii_alphanumeric()).then_some(letter.into()),
        };
        code.and_then(char::from_u32).map(Escape::Character).ok_or(INVALID)
    }

    /// Takes what stands in braces, or else `length` bytes.
    fn braced_or(&mut self, length: usize) -> Option<String> {
        let (taken, rest) =
            if self.eat("{") { self.rest.split_once('}')? } else { self.rest.split_at_checked(length)? };
        self.rest = rest;
        (!taken.is_empty()).then(|| taken.to_owned())
    }

    fn class(&mut self) -> Result<(), Failure> {
        let opener = if self.eat("^") { "[^" } else { "[" };
        self.out += opener;
        loop {
            self.class_item()?;
            if self.eat("]") {
                self.out.push(']');
                return Ok(());
            }
        }
    }

    fn class_item(&mut self) -> Result<(), Failure> {
        const BAD_RANGE: Failure = "invalid character class range";
        const NAMES: &str = "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit";
        if let Some((name, rest)) = self.rest.strip_prefix("[:").and_then(|after| after.split_once(":]")) {
            NAMES.split(' ').find(|known| *known == name.strip_prefix('^').unwrap_or(name)).ok_or(BAD_RANGE)?;
            self.out += &format!("[:{name}:]");
            self.rest = rest;
            return Ok(());
        }
        match self.class_character()? {
            Escape::Class(class) => self.out += &class,
            Escape::Character(first) => {
                self.out += &format!("\\x{{{:x}}}", u32::from(first));
                if !self.rest.starts_with("-]") && self.eat("-") {
                    let Escape::Character(last) = self.class_character()? else { return Err(BAD_RANGE) };
                    self.out += &format!("-\\x{{{:x}}}", u32::from(last));
                }
            }
        }
        Ok(())
    }

    fn class_character(&mut self) -> Result<Escape, Failure> {
        match self.next().ok_or("missing closing ]")? {
            '\\' => self.escape(),
            character => Ok(Escape::Character(character)),
        }
    }
}
