//! Reads `printf`'s format string.

use bstr::ByteSlice;

use super::fmt::{Printer, Style};
use super::{number, text};
use crate::{Error, Value, limits};

/// The widest width and precision that Go takes.
const WIDEST: usize = 1_000_000;

pub fn sprintf(format: &[u8], arguments: &[Value]) -> Result<Vec<u8>, Error> {
    let mut out = Vec::with_capacity(format.len() * 2);
    let mut reader = Reader { format, arguments, next: 0, is_reordered: false, has_bad_index: false };
    while let Some(percent) = reader.format.find_byte(b'%') {
        out.extend_from_slice(&reader.format[..percent]);
        reader.format = &reader.format[percent + 1..];
        reader.directive(&mut out)?;
        limits::check_bytes(out.len())?;
    }
    out.extend_from_slice(reader.format);
    if !reader.is_reordered && reader.next < arguments.len() {
        for (index, extra) in arguments[reader.next..].iter().enumerate() {
            out.extend_from_slice(if index == 0 { b"%!(EXTRA " } else { b", " });
            Printer::new(&mut out, Style::default()).typed(extra)?;
        }
        out.push(b')');
    }
    Ok(out)
}

struct Reader<'a> {
    format: &'a [u8],
    arguments: &'a [Value],
    next: usize,
    is_reordered: bool,
    has_bad_index: bool,
}

impl Reader<'_> {
    fn eat(&mut self, byte: u8) -> bool {
        self.format.strip_prefix(&[byte]).map(|rest| self.format = rest).is_some()
    }

    fn directive(&mut self, out: &mut Vec<u8>) -> Result<(), Error> {
        self.has_bad_index = false;
        let mut style = self.flags();
        self.width_and_precision(&mut style, out);
        let Some((verb, length)) = text::first_rune(self.format) else {
            out.extend_from_slice(b"%!(NOVERB)");
            return Ok(());
        };
        self.format = &self.format[length..];
        match self.arguments.get(self.next) {
            _ if verb == '%' => out.push(b'%'),
            _ if self.has_bad_index => out.extend(format!("%!{verb}(BADINDEX)").bytes()),
            None => out.extend(format!("%!{verb}(MISSING)").bytes()),
            Some(argument) => {
                self.next += 1;
                if matches!(verb, 'v' | 'w') {
                    style.go_syntax = std::mem::take(&mut style.alternate);
                    style.field_names = std::mem::take(&mut style.plus);
                }
                Printer::new(out, style).argument(argument, verb)?;
            }
        }
        Ok(())
    }

    fn flags(&mut self) -> Style {
        let mut style = Style::default();
        loop {
            match self.format.first() {
                Some(b'#') => style.alternate = true,
                Some(b'0') => style.zero = true,
                Some(b'+') => style.plus = true,
                Some(b'-') => style.left = true,
                Some(b' ') => style.space = true,
                _ => return style,
            }
            self.format = &self.format[1..];
        }
    }

    fn width_and_precision(&mut self, style: &mut Style, out: &mut Vec<u8>) {
        let mut follows_index = self.index();
        if self.eat(b'*') {
            follows_index = false;
            match self.star() {
                Some(width) => (style.width, style.left) = (width.unsigned_abs() as usize, style.left || width < 0),
                None => out.extend_from_slice(b"%!(BADWIDTH)"),
            }
        } else if let Some(width) = self.digits() {
            style.width = width;
            self.has_bad_index |= follows_index;
        }
        if self.format.len() > 1 && self.eat(b'.') {
            self.has_bad_index |= follows_index;
            follows_index = self.index();
            if self.eat(b'*') {
                follows_index = false;
                style.precision = self.star().and_then(|precision| precision.try_into().ok());
                if style.precision.is_none() {
                    out.extend_from_slice(b"%!(BADPREC)");
                }
            } else {
                style.precision = Some(self.digits().unwrap_or(0));
            }
        }
        if !follows_index {
            self.index();
        }
    }

    /// Reads `[n]`, which picks the next argument.
    fn index(&mut self) -> bool {
        if !self.eat(b'[') {
            return false;
        }
        self.is_reordered = true;
        let inside = self.format.split_once_str("]").filter(|_| self.format.len() > 1).map(|(inside, rest)| {
            self.format = rest;
            inside
        });
        let position = inside.filter(|digits| !digits.is_empty()).and_then(|digits| number::from_digits(digits, 10));
        match position.map(|position| position as usize) {
            Some(position) if (1..=self.arguments.len()).contains(&position) => self.next = position - 1,
            _ => self.has_bad_index = true,
        }
        position.is_some()
    }

    fn star(&mut self) -> Option<i128> {
        let argument = self.arguments.get(self.next)?;
        self.next += 1;
        argument.as_integer().filter(|number| number.unsigned_abs() <= WIDEST as u128)
    }

    fn digits(&mut self) -> Option<usize> {
        let mut number = None;
        while let [digit @ b'0'..=b'9', rest @ ..] = self.format {
            if number > Some(WIDEST) {
                // Go gives up on the rest of the format.
                self.format = &[];
                return None;
            }
            number = Some(number.unwrap_or(0) * 10 + usize::from(digit - b'0'));
            self.format = rest;
        }
        number
    }
}
