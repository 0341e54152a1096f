//! The values of number, character and string literals.

use std::borrow::Cow;

use super::Number;
use crate::go::{number, text};

pub(super) fn number(literal: &str) -> Option<Number> {
    let has_float_mark = literal.contains(['.', 'e', 'E', 'p', 'P']);
    if let Some(integer) = number::parse_integer(literal) {
        let is_hex = literal.starts_with("0x") || literal.starts_with("0X");
        return Some(Number { integer: Some(integer), float: integer as f64, looks_float: has_float_mark && !is_hex });
    }
    let float = number::parse_float(literal).filter(|float| has_float_mark && float.is_finite())?;
    Some(Number { integer: (float.fract() == 0.0).then_some(float as i128), float, looks_float: true })
}

pub(super) fn character(literal: &[u8]) -> Option<Number> {
    let inner = &literal[1..literal.len() - 1];
    let (code, length) = match inner {
        [b'\\', rest @ ..] => match escape(rest, b'\'')? {
            (Escaped::Byte(byte), length) => (byte.into(), length + 1),
            (Escaped::Character(character), length) => (character.into(), length + 1),
        },
        _ => text::first_rune(inner).map(|(character, length)| (u32::from(character), length))?,
    };
    (length == inner.len()).then_some(Number { integer: Some(code.into()), float: code.into(), looks_float: false })
}

pub(super) fn string(literal: &[u8]) -> Option<Cow<'_, [u8]>> {
    let mut rest = &literal[1..literal.len() - 1];
    let is_raw = literal[0] == b'`';
    if (is_raw && !rest.contains(&b'\r')) || (!is_raw && rest.is_ascii() && !rest.contains(&b'\\')) {
        return Some(rest.into());
    }
    if is_raw {
        return Some(rest.iter().copied().filter(|&byte| byte != b'\r').collect());
    }
    let mut value = Vec::with_capacity(rest.len());
    while let Some((character, length)) = text::first_rune(rest) {
        rest = &rest[length..];
        let (piece, length) = if character == '\\' { escape(rest, b'"')? } else { (Escaped::Character(character), 0) };
        rest = &rest[length..];
        match piece {
            Escaped::Byte(byte) => value.push(byte),
            Escaped::Character(character) => text::push_rune(&mut value, character),
        }
    }
    Some(value.into())
}

enum Escaped {
    Byte(u8),
    Character(char),
}

/// Reads what follows a backslash, and says how long it was.
fn escape(rest: &[u8], quote: u8) -> Option<(Escaped, usize)> {
    let digits = |range, radix| number::from_digits(rest.get::<std::ops::Range<usize>>(range)?, radix);
    Some(match *rest.first()? {
        b'x' => (Escaped::Byte(digits(1..3, 16)?.try_into().ok()?), 3),
        b'0'..=b'7' => (Escaped::Byte(digits(0..3, 8)?.try_into().ok()?), 3),
        b'u' => (Escaped::Character(char::from_u32(digits(1..5, 16)?)?), 5),
        b'U' => (Escaped::Character(char::from_u32(digits(1..9, 16)?)?), 9),
        byte if byte == quote || byte == b'\\' => (Escaped::Byte(byte), 1),
        letter => (Escaped::Byte(text::CONTROL_ESCAPES.iter().find(|escape| escape.1 == letter)?.0), 1),
    })
}
