//! Go's view of bytes as characters.

use unicode_general_category::{GeneralCategory as Category, get_general_category};

/// Control characters, with the letters of their backslash escapes.
pub const CONTROL_ESCAPES: [(u8, u8); 7] =
    [(7, b'a'), (8, b'b'), (9, b't'), (10, b'n'), (11, b'v'), (12, b'f'), (13, b'r')];

/// The first character and its length. A byte that is not UTF-8 counts as U+FFFD.
pub fn first_rune(text: &[u8]) -> Option<(char, usize)> {
    match *text.first()? {
        byte if byte.is_ascii() => Some((byte.into(), 1)),
        _ => match bstr::decode_utf8(text) {
            (Some(character), length) => Some((character, length)),
            (None, _) => Some((char::REPLACEMENT_CHARACTER, 1)),
        },
    }
}

/// Each character with its bytes.
pub fn pieces(mut text: &[u8]) -> impl Iterator<Item = (char, &[u8])> {
    std::iter::from_fn(move || {
        let (character, length) = first_rune(text)?;
        Some((character, text.split_off(..length)?))
    })
}

pub fn runes(text: &[u8]) -> impl Iterator<Item = char> {
    pieces(text).map(|piece| piece.0)
}

/// Whether a piece from [`pieces`] is a byte that is not UTF-8.
pub fn is_invalid(bytes: &[u8]) -> bool {
    matches!(bytes, [0x80..=0xff])
}

/// The text with U+FFFD for each byte that is not UTF-8.
pub fn lossy(text: &[u8]) -> std::borrow::Cow<'_, str> {
    str::from_utf8(text).map_or_else(|_| runes(text).collect(), Into::into)
}

pub fn push_rune(out: &mut Vec<u8>, character: char) {
    out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
}

pub fn trim_space(text: &[u8]) -> &[u8] {
    bstr::ByteSlice::trim_with(text, char::is_whitespace)
}

fn is_in_class(character: char, class: char) -> bool {
    get_general_category(character).abbreviation().starts_with(class)
}

pub fn is_letter(character: char) -> bool {
    if character.is_ascii() { character.is_ascii_alphabetic() } else { is_in_class(character, 'L') }
}

pub fn is_digit(character: char) -> bool {
    if character.is_ascii() {
        character.is_ascii_digit()
    } else {
        get_general_category(character) == Category::DecimalNumber
    }
}

pub fn is_punctuation(character: char) -> bool {
    is_in_class(character, 'P')
}

pub fn is_upper(character: char) -> bool {
    get_general_category(character) == Category::UppercaseLetter
}

pub fn is_lower(character: char) -> bool {
    get_general_category(character) == Category::LowercaseLetter
}

pub fn is_printable(character: char) -> bool {
    matches!(character, ' '..='~') || !(is_in_class(character, 'C') || is_in_class(character, 'Z'))
}

/// Go maps one character to one, so `ß` stays.
pub fn to_upper(character: char) -> char {
    let mut upper = character.to_uppercase();
    match (upper.len(), character) {
        (1, _) => upper.next().unwrap_or(character),
        // Greek with a subscript iota: the capital lies 8 or 9 further on.
        (_, 'ᾀ'..='ᾇ' | 'ᾐ'..='ᾗ' | 'ᾠ'..='ᾧ') => char::from_u32(character as u32 + 8).unwrap_or(character),
        (_, 'ᾳ' | 'ῃ' | 'ῳ') => char::from_u32(character as u32 + 9).unwrap_or(character),
        _ => character,
    }
}

pub fn to_lower(character: char) -> char {
    character.to_lowercase().next().unwrap_or(character)
}

pub fn to_title(character: char) -> char {
    match character {
        'Ǆ'..='ǆ' => 'ǅ',
        'Ǉ'..='ǉ' => 'ǈ',
        'Ǌ'..='ǌ' => 'ǋ',
        'Ǳ'..='ǳ' => 'ǲ',
        // Georgian has capitals, but does not start words with them.
        '\u{10d0}'..='\u{10ff}' => character,
        _ => to_upper(character),
    }
}

/// Appends `text` as a Go literal between `quote`s.
pub fn push_quoted(out: &mut Vec<u8>, text: &[u8], quote: u8, ascii_only: bool) {
    out.push(quote);
    for (character, bytes) in pieces(text) {
        let code = u32::from(character);
        if bytes == [quote] || character == '\\' {
            out.extend([b'\\', bytes[0]]);
        } else if !is_invalid(bytes) && is_printable(character) && (character.is_ascii() || !ascii_only) {
            out.extend_from_slice(bytes);
        } else if let Some(escape) = CONTROL_ESCAPES.iter().find(|escape| bytes == [escape.0]) {
            out.extend([b'\\', escape.1]);
        } else {
            let escape = match bytes {
                [byte] => format!("\\x{byte:02x}"),
                _ if code <= 0xffff => format!("\\u{code:04x}"),
                _ => format!("\\U{code:08x}"),
            };
            out.extend_from_slice(escape.as_bytes());
        }
    }
    out.push(quote);
}
