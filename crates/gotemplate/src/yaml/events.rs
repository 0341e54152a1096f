//! The boundary to libyaml-safer: decodes the text, contains the parser's panics, and evens out where it differs from
//! go-yaml.

use std::borrow::Cow;
use std::cell::Cell;
use std::io::BufReader;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use libyaml_safer::{Encoding, ErrorKind, Event, EventData, Mark, Parser, ScalarStyle};

use super::Error;

/// The parser panics if a block scalar's last line has no line break, so one is added. This one survives into the
/// scalar as itself, where it can be told from the text's own.
const ADDED_BREAK: char = '\u{2028}';

/// Stands in for a `:` that go-yaml takes as part of a plain scalar and libyaml refuses, as in `[a:]`.
const COLON_STAND_IN: char = '\u{10fffd}';

/// Each repair means parsing again. This bounds the bytes parsed over all attempts.
const MOST_REPARSED_BYTES: usize = 64 << 20;

/// The parser expands all the input that it is offered to four bytes a character, so it gets a little at a time.
const CHUNK_BYTES: usize = 1024;

pub(crate) struct Failure {
    pub error: Error,
    pub is_limit: bool,
    /// The line that go-yaml would name; 0 for none.
    go_line: u64,
    /// What go-yaml would say, where we say something else.
    go_words: Option<String>,
    mark: Mark,
}

impl Failure {
    pub(super) fn new(message: impl Into<String>, mark: Mark) -> Self {
        let error = Error { message: message.into(), line: mark.line as usize + 1, column: mark.column as usize + 1 };
        Self { error, is_limit: false, go_line: 0, go_words: None, mark }
    }

    pub(super) fn limit(message: String, mark: Mark) -> Self {
        Self { is_limit: true, ..Self::new(message, mark) }
    }

    pub(super) fn in_syntax(message: &str, mark: Mark) -> Self {
        Self { go_line: go_line(mark, false), ..Self::new(message, mark) }
    }

    /// The name is left out: it may be a password that lacks its quotes.
    pub(super) fn unknown_anchor(name: &str, mark: Mark) -> Self {
        let failure = Self::new("unknown anchor; a value that starts with `*` needs quotes", mark);
        Self { go_words: Some(format!("unknown anchor '{name}' referenced")), ..failure }
    }

    pub(super) fn reworded(self, message: &str) -> Self {
        Self::new(message, self.mark)
    }

    fn after(message: &str, before: &str) -> Self {
        let mut mark = Mark::default();
        mark.index = before.len() as u64;
        mark.line = before.matches('\n').count() as u64;
        mark.column = before.rsplit('\n').next().unwrap_or_default().chars().count() as u64;
        Self::new(message, mark)
    }

    /// The message in go-yaml's words, which `fromYaml` hands to the template.
    pub fn go_message(&self) -> String {
        match (self.go_words.as_ref().unwrap_or(&self.error.message), self.go_line) {
            (message, _) if message.starts_with("json: ") || message.starts_with("unsupported map key") => {
                message.clone()
            }
            (message, 0) => format!("yaml: {message}"),
            (message, line) => format!("yaml: line {line}: {message}"),
        }
    }
}

pub(super) struct Events<'a> {
    parser: Parser<BufReader<&'a [u8]>>,
    text: &'a str,
    has_added_break: bool,
    has_stand_in: bool,
    last_mark: Mark,
}

/// Calls `consume` on the events of `bytes`, and again after each repair of the text.
pub(super) fn read<T>(bytes: &[u8], consume: impl Fn(&mut Events<'_>) -> Result<T, Failure>) -> Result<T, Failure> {
    let mut text = decode(bytes)?;
    let has_added_break = !text.ends_with(is_break) && text.contains(['|', '>']);
    if has_added_break {
        text.to_mut().push(ADDED_BREAK);
    }
    let (mut has_stand_in, mut parsed_bytes) = (false, 0);
    loop {
        let mut parser = Parser::new();
        // Left to guess, the parser takes any character from U+F000 up for a broken byte order mark.
        parser.set_encoding(Encoding::Utf8);
        parser.set_input(BufReader::with_capacity(CHUNK_BYTES, text.as_bytes()));
        let mut events = Events { parser, text: &text, has_added_break, has_stand_in, last_mark: Mark::default() };
        let failure = match contain_panic(|| consume(&mut events)) {
            Some(Ok(result)) => return Ok(result),
            Some(Err(failure)) => failure,
            None => Failure::new("malformed YAML at or after this place", events.last_mark),
        };
        let at = failure.mark.index as usize;
        parsed_bytes += at;
        let rest = text.get(at..).filter(|_| parsed_bytes < MOST_REPARSED_BYTES).unwrap_or_default();
        let replacement = match failure.error.message.as_str() {
            "found unknown escape character" if rest.starts_with("\\'") => String::new(),
            "found unexpected ':'" if rest.starts_with(':') && (has_stand_in || !text.contains(COLON_STAND_IN)) => {
                has_stand_in = true;
                COLON_STAND_IN.to_string()
            }
            _ => return Err(failure),
        };
        text.to_mut().replace_range(at..=at, &replacement);
    }
}

impl Events<'_> {
    pub fn next(&mut self) -> Result<Event, Failure> {
        let mut event = self.parser.parse().map_err(|error| self.failure(&error))?;
        self.last_mark = event.end_mark;
        if let EventData::Scalar { value, style, .. } = &mut event.data {
            if *style == ScalarStyle::DoubleQuoted && value.contains('/') {
                self.refuse_escaped_slash(event.start_mark.index as usize..event.end_mark.index as usize)?;
            }
            let is_block = matches!(style, ScalarStyle::Literal | ScalarStyle::Folded);
            let is_last = event.end_mark.index as usize == self.text.len();
            if self.has_added_break && is_block && is_last && value.ends_with(ADDED_BREAK) {
                value.pop();
            }
            if self.has_stand_in {
                *value = value.replace(COLON_STAND_IN, ":");
            }
        }
        Ok(event)
    }

    /// YAML 1.1 has no `\/`.
    fn refuse_escaped_slash(&self, quoted: std::ops::Range<usize>) -> Result<(), Failure> {
        let mut is_escaped = false;
        for (at, byte) in quoted.clone().zip(self.text.get(quoted).unwrap_or_default().bytes()) {
            if is_escaped && byte == b'/' {
                let failure = Failure::after("found unknown escape character", &self.text[..at - 1]);
                return Err(Failure { go_line: go_line(failure.mark, true), ..failure });
            }
            is_escaped = !is_escaped && byte == b'\\';
        }
        Ok(())
    }

    fn failure(&self, error: &libyaml_safer::Error) -> Failure {
        let Some(mut mark) = error.problem_mark().filter(|_| error.kind() != ErrorKind::Reader) else {
            let at = self.text.find(|character| !is_allowed(character)).unwrap_or_default();
            return Failure::after(error.problem(), &self.text[..at]);
        };
        let is_scanner = error.kind() == ErrorKind::Scanner;
        if is_scanner && self.has_added_break && mark.index as usize == self.text.len() && mark.line > 0 {
            mark.line -= 1;
        }
        let go_line = go_line(mark, is_scanner);
        // The parser notices an unclosed quote or a missing colon only later; the cause is where the token began.
        let is_late = matches!(error.problem(), "found unexpected end of stream" | "could not find expected ':'");
        let failure = Failure::new(error.problem(), error.context_mark().filter(|_| is_late).unwrap_or(mark));
        let line = self.text.split('\n').nth(mark.line as usize).unwrap_or_default();
        if is_late || !line.trim_start_matches([' ', '-']).starts_with('\t') {
            return Failure { go_line, ..failure };
        }
        let message = "a tab indents this line, and YAML takes only spaces";
        Failure { go_line, go_words: Some(failure.error.message), ..Failure::new(message, mark) }
    }
}

/// go-yaml counts from 1 in its scanner and from 0 in its parser, and never names the first line.
fn go_line(mark: Mark, is_scanner: bool) -> u64 {
    if mark.line == 0 { 0 } else { mark.line + u64::from(is_scanner) }
}

pub(super) fn is_break(character: char) -> bool {
    matches!(character, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

/// Whether a YAML text may hold the character unescaped.
pub(super) fn is_allowed(character: char) -> bool {
    matches!(character, '\t' | '\n' | '\r' | ' '..='~' | '\u{85}' | '\u{a0}'..='\u{fffd}' | '\u{10000}'..)
}

pub(super) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Failure> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text),
        (text, encoding, true) => {
            let before = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
            Err(Failure::after(&format!("invalid {}; save the file as UTF-8", encoding.name()), before))
        }
    }
}

thread_local! {
    static IS_PARSING: Cell<bool> = const { Cell::new(false) };
}

/// Runs `parse`. If the parser panics, prints nothing and returns `None`; any other panic is reported as usual.
fn contain_panic<T>(parse: impl FnOnce() -> T) -> Option<T> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !(IS_PARSING.get() && info.location().is_some_and(|place| place.file().contains("libyaml"))) {
                report(info);
            }
        }));
    });
    IS_PARSING.set(true);
    let result = panic::catch_unwind(AssertUnwindSafe(parse));
    IS_PARSING.set(false);
    result.ok()
}
