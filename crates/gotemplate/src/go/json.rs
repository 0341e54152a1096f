//! `encoding/json`. Its messages are kept word for word, because `fromJson` hands them to the template.

use base64::Engine as _;

use super::{number, text};
use crate::limits::{self, Walk};
use crate::{Error, Map, Str, Value};

#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    Compact,
    /// Compact, with `<`, `>` and `&` left as they are.
    Raw,
    Indented,
}

pub fn encode(value: &Value, layout: Layout) -> Result<Vec<u8>, Error> {
    let mut writer = Writer { out: Vec::new(), layout, depth: 0 };
    writer.value(value, &mut Walk::default())?;
    Ok(writer.out)
}

/// A finite float as JSON spells it.
pub fn float(number: f64) -> String {
    if number != 0.0 && !(1e-6..1e21).contains(&number.abs()) {
        number::format(number, b'e', None).replace("e-0", "e-")
    } else {
        number.to_string()
    }
}

struct Writer {
    out: Vec<u8>,
    layout: Layout,
    depth: usize,
}

impl Writer {
    fn value(&mut self, value: &Value, walk: &mut Walk) -> Result<(), Error> {
        match value {
            _ if value.is_any_nil() => self.out.extend_from_slice(b"null"),
            Value::Float(number) if number.is_finite() => self.out.extend(float(*number).bytes()),
            Value::Str(text) => self.string(text),
            Value::Bytes(bytes) => self.string(base64::prelude::BASE64_STANDARD.encode(bytes).as_bytes()),
            Value::List(list) => self.collection(*b"[]", list.iter().map(|item| (None, item)), walk)?,
            Value::Map(map) => self.collection(*b"{}", map.entries().iter().map(|(k, v)| (Some(&**k), v)), walk)?,
            Value::Object(object) => match object.marshal() {
                Some(value) => self.value(&value, walk)?,
                None => {
                    self.collection(*b"{}", object.json_fields().iter().map(|(k, v)| (Some(k.as_bytes()), v)), walk)?
                }
            },
            _ => self.out.extend(value.to_json()?.to_string().bytes()),
        }
        limits::check_bytes(self.out.len())
    }

    fn collection<'v>(
        &mut self,
        [opener, closer]: [u8; 2],
        entries: impl ExactSizeIterator<Item = (Option<&'v [u8]>, &'v Value)>,
        walk: &mut Walk,
    ) -> Result<(), Error> {
        let length = entries.len();
        self.out.push(opener);
        self.depth += 1;
        walk.descend(length, |walk| {
            entries.enumerate().try_for_each(|(index, (key, item))| {
                self.out.extend((index > 0).then_some(b','));
                self.new_line();
                if let Some(key) = key {
                    self.string(key);
                    self.out.extend_from_slice(if self.layout == Layout::Indented { b": " } else { b":" });
                }
                self.value(item, walk)
            })
        })?;
        self.depth -= 1;
        if length > 0 {
            self.new_line();
        }
        self.out.push(closer);
        Ok(())
    }

    fn new_line(&mut self) {
        if self.layout == Layout::Indented {
            self.out.push(b'\n');
            self.out.extend(std::iter::repeat_n(b' ', 2 * self.depth));
        }
    }

    fn string(&mut self, string: &[u8]) {
        self.out.push(b'"');
        for (character, bytes) in text::pieces(string) {
            let is_escaped = match character {
                '<' | '>' | '&' => self.layout != Layout::Raw,
                '\0'..' ' | '"' | '\\' | '\u{2028}' | '\u{2029}' => true,
                _ => text::is_invalid(bytes),
            };
            if !is_escaped {
                self.out.extend_from_slice(bytes);
            } else if let Some(escape) = ESCAPES.iter().find(|escape| bytes == [escape.0]) {
                self.out.extend([b'\\', escape.1]);
            } else {
                self.out.extend(format!("\\u{:04x}", u32::from(character)).bytes());
            }
        }
        self.out.push(b'"');
    }
}

/// Bytes with the letters of their escapes.
const ESCAPES: [(u8, u8); 8] =
    [(b'"', b'"'), (b'\\', b'\\'), (b'/', b'/'), (8, b'b'), (9, b't'), (10, b'n'), (12, b'f'), (13, b'r')];

/// Every number becomes a float.
pub fn decode(text: &[u8]) -> Result<Value, Error> {
    let mut reader = Reader { rest: text };
    let value = reader.value(&mut Walk::default())?;
    reader.skip_space();
    if reader.rest.is_empty() { Ok(value) } else { Err(reader.unexpected("after top-level value")) }
}

struct Reader<'a> {
    rest: &'a [u8],
}

impl Reader<'_> {
    fn unexpected(&self, place: &str) -> Error {
        // Go feeds its scanner a space at the end, so a cut-off token complains of that.
        let byte = match self.rest.first() {
            Some(byte) => *byte,
            None if place.starts_with("in ") || place.contains("numeric") => b' ',
            None => return Error::new("unexpected end of JSON input"),
        };
        let mut quoted = Vec::new();
        text::push_quoted(&mut quoted, char::from(byte).to_string().as_bytes(), b'\'', false);
        Error::new(format!("invalid character {} {place}", String::from_utf8_lossy(&quoted)))
    }

    fn eat(&mut self, wanted: &[u8]) -> bool {
        let found = self.rest.first().is_some_and(|byte| wanted.contains(byte));
        self.rest = &self.rest[usize::from(found)..];
        found
    }

    fn expect(&mut self, wanted: &[u8], place: &str) -> Result<(), Error> {
        if self.eat(wanted) { Ok(()) } else { Err(self.unexpected(place)) }
    }

    fn skip_space(&mut self) {
        while self.eat(b" \t\r\n") {}
    }

    fn value(&mut self, walk: &mut Walk) -> Result<Value, Error> {
        self.skip_space();
        match self.rest.first() {
            Some(b'{') => walk.descend(0, |walk| self.object(walk)),
            Some(b'[') => walk.descend(0, |walk| self.array(walk)),
            Some(b'"') => self.string().map(Value::Str),
            Some(b'-' | b'0'..=b'9') => self.number(),
            Some(b't') => self.word("true", true.into()),
            Some(b'f') => self.word("false", false.into()),
            Some(b'n') => self.word("null", Value::Nil),
            _ => Err(self.unexpected("looking for beginning of value")),
        }
    }

    /// Calls `item` for each item between the bracket at hand and `closer`.
    fn items(
        &mut self,
        closer: &[u8],
        place: &str,
        mut item: impl FnMut(&mut Self) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.rest = &self.rest[1..];
        self.skip_space();
        if self.eat(closer) {
            return Ok(());
        }
        loop {
            item(self)?;
            self.skip_space();
            if !self.eat(b",") {
                return self.expect(closer, place);
            }
        }
    }

    fn array(&mut self, walk: &mut Walk) -> Result<Value, Error> {
        let mut items = Vec::new();
        self.items(b"]", "after array element", |reader| {
            items.push(reader.value(walk)?);
            limits::check_items(items.len())
        })?;
        Ok(Value::List(items.into_iter().collect()))
    }

    fn object(&mut self, walk: &mut Walk) -> Result<Value, Error> {
        let map = Map::new();
        self.items(b"}", "after object key:value pair", |reader| {
            reader.skip_space();
            let key = reader.string()?;
            reader.skip_space();
            reader.expect(b":", "after object key")?;
            reader.value(walk).map(|value| map.insert(key, value))
        })?;
        Ok(map.into())
    }

    fn word(&mut self, word: &str, value: Value) -> Result<Value, Error> {
        match word.chars().find(|&letter| !self.eat(&[letter as u8])) {
            Some(letter) => Err(self.unexpected(&format!("in literal {word} (expecting '{letter}')"))),
            None => Ok(value),
        }
    }

    fn digits(&mut self, place: &str) -> Result<(), Error> {
        self.expect(b"0123456789", place)?;
        while self.eat(b"0123456789") {}
        Ok(())
    }

    fn number(&mut self) -> Result<Value, Error> {
        let start = self.rest;
        self.eat(b"-");
        if !self.eat(b"0") {
            self.digits("in numeric literal")?;
        }
        if self.eat(b".") {
            self.digits("after decimal point in numeric literal")?;
        }
        if self.eat(b"eE") {
            self.eat(b"+-");
            self.digits("in exponent of numeric literal")?;
        }
        let literal = String::from_utf8_lossy(&start[..start.len() - self.rest.len()]);
        let number = literal.parse().ok().filter(|number: &f64| number.is_finite()).map(Value::Float);
        number
            .ok_or_else(|| Error::new(format!("json: cannot unmarshal number {literal} into Go value of type float64")))
    }

    fn string(&mut self) -> Result<Str, Error> {
        self.expect(b"\"", "looking for beginning of object key string")?;
        let mut string = String::new();
        loop {
            let plain = self.rest.iter().take_while(|&&byte| byte >= b' ' && byte != b'"' && byte != b'\\').count();
            string += &text::lossy(&self.rest[..plain]);
            self.rest = &self.rest[plain..];
            match self.rest {
                [] => return Err(Error::new("unexpected end of JSON input")),
                [b'\\', b'u', ..] => {
                    let units = self.code_units()?;
                    string.extend(char::decode_utf16(units).map(|unit| unit.unwrap_or(char::REPLACEMENT_CHARACTER)));
                }
                [b'\\', rest @ ..] => {
                    self.rest = rest;
                    let escape = ESCAPES.iter().find(|escape| self.eat(&[escape.1]));
                    string.push(escape.ok_or_else(|| self.unexpected("in string escape code"))?.0.into());
                }
                _ => return self.expect(b"\"", "in string literal").map(|()| string.into()),
            }
        }
    }

    /// Reads a run of `\u` escapes, which may pair up.
    fn code_units(&mut self) -> Result<Vec<u16>, Error> {
        let mut units = Vec::new();
        while let Some(digits) = self.rest.strip_prefix(b"\\u") {
            self.rest = digits;
            for _ in 0..4 {
                self.expect(b"0123456789abcdefABCDEF", "in \\u hexadecimal character escape")?;
            }
            units.extend(number::from_digits(&digits[..4], 16).map(|unit| unit as u16));
        }
        Ok(units)
    }
}
