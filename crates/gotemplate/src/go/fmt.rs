//! Prints one value under one of `fmt`'s verbs.

use super::{number, text};
use crate::limits::{self, Walk};
use crate::{Error, Object, Value};

/// Appends the value as `%v` prints it.
pub fn write(out: &mut Vec<u8>, value: &Value) -> Result<(), Error> {
    match value {
        Value::Str(text) => {
            out.extend_from_slice(text);
            limits::check_bytes(out.len())
        }
        _ => Printer::new(out, Style::default()).argument(value, 'v'),
    }
}

/// `fmt.Sprint`, which puts a space between two operands if neither is a string.
pub fn sprint(values: &[Value]) -> Result<Vec<u8>, Error> {
    let is_string = |value: &Value| matches!(value, Value::Str(_));
    let mut out = Vec::new();
    for (index, value) in values.iter().enumerate() {
        if index > 0 && !is_string(value) && !is_string(&values[index - 1]) {
            out.push(b' ');
        }
        write(&mut out, value)?;
    }
    Ok(out)
}

/// A directive's flags, width and precision.
#[derive(Clone, Copy, Default)]
pub(super) struct Style {
    pub width: usize,
    pub precision: Option<usize>,
    pub left: bool,
    pub zero: bool,
    pub plus: bool,
    pub space: bool,
    pub alternate: bool,
    /// `%#v`
    pub go_syntax: bool,
    /// `%+v`
    pub field_names: bool,
}

pub(super) struct Printer<'a> {
    out: &'a mut Vec<u8>,
    style: Style,
    /// Within a complaint about a verb, Go calls no `String` method.
    is_complaining: bool,
}

impl<'a> Printer<'a> {
    pub fn new(out: &'a mut Vec<u8>, style: Style) -> Self {
        Self { out, style, is_complaining: false }
    }

    pub fn argument(&mut self, value: &Value, verb: char) -> Result<(), Error> {
        match (value, verb) {
            (Value::Nil, 'v' | 'T') => self.pad(b"<nil>"),
            (_, 'T') => self.string(value.type_name().as_bytes(), 's'),
            (Value::Nil, _) | (_, 'p' | 'w') => self.complain(value, verb)?,
            (Value::Bytes(bytes), 'v') if self.style.go_syntax => {
                let items: Vec<_> = bytes.iter().map(|byte| format!("{byte:#x}")).collect();
                self.put(&format!("[]byte{{{}}}", items.join(", ")));
            }
            _ => self.value(value, verb, &mut Walk::default())?,
        }
        Ok(())
    }

    /// Prints `type=value`.
    pub fn typed(&mut self, value: &Value) -> Result<(), Error> {
        if value.is_nil() {
            self.put("<nil>");
            return Ok(());
        }
        self.put(value.type_name());
        self.put("=");
        self.value(value, 'v', &mut Walk::default())
    }

    fn complain(&mut self, value: &Value, verb: char) -> Result<(), Error> {
        self.put(&format!("%!{verb}("));
        self.is_complaining = true;
        self.typed(value)?;
        self.is_complaining = false;
        self.put(")");
        Ok(())
    }

    fn value(&mut self, value: &Value, verb: char, walk: &mut Walk) -> Result<(), Error> {
        let go_syntax = self.style.go_syntax;
        if let Value::Object(object) = value
            && "vsqxX".contains(verb)
            && !go_syntax
            && !self.is_complaining
            && let Some(text) = object.to_text()
        {
            self.string(text.as_bytes(), verb);
            return Ok(());
        }
        match (value, verb, value.as_integer()) {
            (Value::Nil, ..) => self.put(if go_syntax { "interface {}(nil)" } else { "<nil>" }),
            (Value::Bool(flag), 't' | 'v', _) => self.pad(flag.to_string().as_bytes()),
            (Value::Uint8(_) | Value::Uint64(_), 'v', Some(number)) if go_syntax => self.put(&format!("{number:#x}")),
            (_, 'v' | 'd' | 'b' | 'o' | 'O' | 'x' | 'X', Some(number)) => self.integer(number, verb),
            (_, 'c' | 'q' | 'U', Some(number)) => self.character(number as u64, verb),
            (Value::Float(number), 'v' | 'b' | 'e' | 'E' | 'f' | 'F' | 'g' | 'G' | 'x' | 'X', _) => {
                self.float(*number, verb)
            }
            (Value::Str(text), 'v', _) | (Value::Str(text) | Value::Bytes(text), 's' | 'q' | 'x' | 'X', _) => {
                self.string(text, verb);
            }
            (Value::List(_) | Value::Map(_), ..) if go_syntax && value.is_any_nil() => {
                self.put(&format!("{}(nil)", value.type_name()));
            }
            (Value::Map(map), ..) => {
                let entries = map.entries().into_iter().map(|(key, item)| (Some(key.into()), item)).collect();
                self.collection(value, "map[", entries, verb, walk)?;
            }
            (Value::List(_) | Value::Bytes(_), ..) => {
                let items =
                    value.items().iter().flat_map(|items| items.iter()).map(|item| (None, item.clone())).collect();
                self.collection(value, "[", items, verb, walk)?;
            }
            (Value::Object(object), _, None) => self.structure(&**object, verb, walk)?,
            _ => self.complain(value, verb)?,
        }
        limits::check_bytes(self.out.len())
    }

    fn collection(
        &mut self,
        whole: &Value,
        opener: &str,
        entries: Vec<(Option<Value>, Value)>,
        verb: char,
        walk: &mut Walk,
    ) -> Result<(), Error> {
        let go_syntax = self.style.go_syntax;
        self.put(if go_syntax { whole.type_name() } else { opener });
        self.put(if go_syntax { "{" } else { "" });
        walk.descend(entries.len(), |walk| {
            entries.iter().enumerate().try_for_each(|(index, (key, item))| {
                self.separate(index);
                if let Some(key) = key {
                    self.value(key, verb, walk)?;
                    self.put(":");
                }
                self.value(item, verb, walk)
            })
        })?;
        self.put(if go_syntax { "}" } else { "]" });
        Ok(())
    }

    fn structure(&mut self, object: &dyn Object, verb: char, walk: &mut Walk) -> Result<(), Error> {
        let name = object.type_name();
        self.put(if name.starts_with('*') { "&" } else { "" });
        self.put(if self.style.go_syntax { name.trim_start_matches('*') } else { "" });
        self.put("{");
        for (index, (name, field)) in object.fields().iter().enumerate() {
            self.separate(index);
            if self.style.go_syntax || self.style.field_names {
                self.put(&format!("{name}:"));
            }
            walk.descend(1, |walk| self.value(field, verb, walk))?;
        }
        self.put("}");
        Ok(())
    }

    fn separate(&mut self, index: usize) {
        if index > 0 {
            self.put(if self.style.go_syntax { ", " } else { " " });
        }
    }

    fn put(&mut self, text: &str) {
        self.out.extend_from_slice(text.as_bytes());
    }

    fn pads_with_zeros(&self) -> bool {
        self.style.zero && !self.style.left
    }

    fn pad(&mut self, text: &[u8]) {
        self.pad_with(text, if self.pads_with_zeros() { b'0' } else { b' ' });
    }

    fn pad_with(&mut self, text: &[u8], filler: u8) {
        let width = self.style.width;
        let padding = std::iter::repeat_n(filler, width - text::runes(text).take(width).count());
        if self.style.left {
            self.out.extend_from_slice(text);
            self.out.extend(padding);
        } else {
            self.out.extend(padding);
            self.out.extend_from_slice(text);
        }
    }

    fn sign(&self, is_negative: bool) -> &'static str {
        match self.style {
            _ if is_negative => "-",
            Style { plus: true, .. } => "+",
            Style { space: true, .. } => " ",
            _ => "",
        }
    }

    fn integer(&mut self, number: i128, verb: char) {
        if self.style.precision == Some(0) && number == 0 {
            return self.pad_with(b"", b' ');
        }
        let (sign, magnitude) = (self.sign(number < 0), number.unsigned_abs());
        let (digits, prefix) = match verb {
            'b' => (format!("{magnitude:b}"), "0b"),
            'o' | 'O' => (format!("{magnitude:o}"), "0"),
            'x' => (format!("{magnitude:x}"), "0x"),
            'X' => (format!("{magnitude:X}"), "0X"),
            _ => (magnitude.to_string(), ""),
        };
        let filled = if self.pads_with_zeros() { self.style.width.saturating_sub(sign.len()) } else { 0 };
        let digits = "0".repeat(self.style.precision.unwrap_or(filled).saturating_sub(digits.len())) + &digits;
        let prefix = if self.style.alternate && !(prefix == "0" && digits.starts_with('0')) { prefix } else { "" };
        let octal = if verb == 'O' { "0o" } else { "" };
        self.pad_with([sign, octal, prefix, &digits].concat().as_bytes(), b' ');
    }

    fn character(&mut self, code: u64, verb: char) {
        let valid = u32::try_from(code).ok().and_then(char::from_u32);
        let character = valid.unwrap_or(char::REPLACEMENT_CHARACTER).to_string();
        match verb {
            'c' => self.pad(character.as_bytes()),
            'q' => {
                let mut quoted = Vec::new();
                text::push_quoted(&mut quoted, character.as_bytes(), b'\'', self.style.plus);
                self.pad(&quoted);
            }
            _ => {
                let digits = format!("{code:04X}");
                let zeros = "0".repeat(self.style.precision.unwrap_or(0).saturating_sub(digits.len()));
                let is_shown = self.style.alternate && valid.is_some_and(text::is_printable);
                let shown = if is_shown { format!(" '{character}'") } else { String::new() };
                self.pad_with(format!("U+{zeros}{digits}{shown}").as_bytes(), b' ');
            }
        }
    }

    fn float(&mut self, number: f64, verb: char) {
        let style = if verb == 'v' { b'g' } else { verb.to_ascii_lowercase() as u8 };
        let precision = self.style.precision.or(matches!(style, b'e' | b'f').then_some(6));
        let mut digits = number::format(number.abs(), style, precision);
        let mut sign = self.sign(number.is_sign_negative() && !number.is_nan());
        if !number.is_finite() {
            sign = if sign.is_empty() && number.is_infinite() { "+" } else { sign };
            return self.pad_with([sign, digits.trim_start_matches('+')].concat().as_bytes(), b' ');
        }
        if self.style.alternate && style != b'b' {
            let significant = if style == b'g' || verb == 'x' { precision.unwrap_or(6) } else { 0 };
            digits = with_point_and_zeros(&digits, if style == b'x' { 'p' } else { 'e' }, significant);
        }
        if verb.is_ascii_uppercase() {
            digits.make_ascii_uppercase();
        }
        let filled = if self.pads_with_zeros() { self.style.width } else { 0 };
        let zeros = "0".repeat(filled.saturating_sub(sign.len() + digits.len()));
        self.pad_with([sign, &zeros, &digits].concat().as_bytes(), b' ');
    }

    fn string(&mut self, text: &[u8], verb: char) {
        if matches!(verb, 'x' | 'X') {
            return self.hex(text, verb == 'X');
        }
        let kept = |precision| text::pieces(text).take(precision).map(|piece| piece.1.len()).sum();
        let text = &text[..self.style.precision.map_or(text.len(), kept)];
        let fits_backquotes = |(character, bytes): (char, _)| {
            !(text::is_invalid(bytes)
                || "`\u{feff}".contains(character)
                || (character.is_ascii_control() && character != '\t'))
        };
        if verb != 'q' && !self.style.go_syntax {
            self.pad(text);
        } else if self.style.alternate && text::pieces(text).all(fits_backquotes) {
            self.pad(&[b"`", text, b"`"].concat());
        } else {
            let mut quoted = Vec::with_capacity(text.len() + 2);
            text::push_quoted(&mut quoted, text, b'"', self.style.plus);
            self.pad(&quoted);
        }
    }

    fn hex(&mut self, bytes: &[u8], is_upper: bool) {
        let mut hex = String::new();
        for (index, byte) in bytes.iter().take(self.style.precision.unwrap_or(usize::MAX)).enumerate() {
            hex += if self.style.space && index > 0 { " " } else { "" };
            hex += if self.style.alternate && (self.style.space || index == 0) { "0x" } else { "" };
            hex += &format!("{byte:02x}");
        }
        if is_upper {
            hex.make_ascii_uppercase();
        }
        self.pad(hex.as_bytes());
    }
}

/// What the `#` flag does to a float: there is always a point, and zeros make up `significant` digits.
fn with_point_and_zeros(number: &str, exponent_mark: char, significant: usize) -> String {
    let (mantissa, exponent) = number.split_at(number.find(exponent_mark).unwrap_or(number.len()));
    let present = mantissa.trim_start_matches(['0', '.']).replace('.', "").len() + usize::from(mantissa == "0");
    let point = if mantissa.contains('.') { "" } else { "." };
    [mantissa, point, &"0".repeat(significant.saturating_sub(present)), exponent].concat()
}
