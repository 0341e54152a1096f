//! Cutting, joining and quoting strings. As in Go, positions count bytes.

use bstr::ByteSlice;

use super::{Library, Outcome, ok};
use crate::Param::{Any, Int, Str as Text};
use crate::go::{fmt, text};
use crate::{Error, List, Map, Str, Type, Value, limits};

pub(super) fn register(library: &mut Library) {
    library.add("hello", &[], |_| ok("Hello!"));
    library.add("fail", &[Text], |a| Err(Error::raised(a[0].text())));
    library.add("toString", &[Any], |a| ok(to_string(&a[0])?));
    library.add("toStrings", &[Any], |a| ok(to_strings(&a[0])?));
    library.add("plural", &[Text, Text, Int], |a| Ok(a[usize::from(a[2].int() != 1)].clone()));

    library.add("contains", &[Text, Text], |a| ok(a[1].bytes().contains_str(a[0].bytes())));
    library.add("hasPrefix", &[Text, Text], |a| ok(a[1].bytes().starts_with(a[0].bytes())));
    library.add("hasSuffix", &[Text, Text], |a| ok(a[1].bytes().ends_with(a[0].bytes())));

    library.add("trim", &[Text], |a| ok(text::trim_space(a[0].bytes())));
    library.add("trimAll trimall", &[Text, Text], |a| {
        let cutset = a[0].text();
        ok(a[1].bytes().trim_with(|character| cutset.contains(character)))
    });
    library.add("trimPrefix", &[Text, Text], |a| ok(a[1].bytes().strip_prefix(a[0].bytes()).unwrap_or(a[1].bytes())));
    library.add("trimSuffix", &[Text, Text], |a| ok(a[1].bytes().strip_suffix(a[0].bytes()).unwrap_or(a[1].bytes())));
    library.add("trunc", &[Int, Text], |a| {
        let text = a[1].bytes();
        let kept = text.len().min(a[0].int().unsigned_abs() as usize);
        ok(if a[0].int() < 0 { &text[text.len() - kept..] } else { &text[..kept] })
    });
    library.add("substr", &[Int, Int, Text], |a| substring(a[2].bytes(), a[0].int(), a[1].int()));
    library.add("abbrev", &[Int, Text], |a| ok(abbreviate(a[1].bytes(), 0, a[0].int())));
    library.add("abbrevboth", &[Int, Int, Text], |a| ok(abbreviate(a[2].bytes(), a[0].int(), a[1].int())));
    // These two read each byte as a Latin-1 character, as Sprig does.
    library.add("nospace", &[Text], |a| {
        let words = a[0].bytes().split(is_latin1_space);
        if words.clone().count() == 1 { Ok(a[0].clone()) } else { ok(latin1(words.flatten())) }
    });
    library.add("initials", &[Text], |a| ok(latin1(a[0].bytes().split(is_latin1_space).filter_map(<[u8]>::first))));

    library.add("repeat", &[Int, Text], |a| ok(repeat(a[1].bytes(), a[0].int())?));
    library.add("indent", &[Int, Text], |a| indent(b"", a[0].int(), a[1].bytes()));
    library.add("nindent", &[Int, Text], |a| indent(b"\n", a[0].int(), a[1].bytes()));
    library.add("replace", &[Text, Text, Text], |a| replace(a[2].bytes(), a[0].bytes(), a[1].bytes()));
    library.add("wrap", &[Int, Text], |a| ok(join(wrap(a[1].bytes(), a[0].int(), false), b"\n")?));
    library.add("wrapWith", &[Int, Text, Text], |a| {
        ok(join(wrap(a[2].bytes(), a[0].int(), true), if a[1].is_true() { a[1].bytes() } else { b"\n" })?)
    });

    library.add_variadic("cat", &[], Any, |a| words(a, fmt::write));
    library.add_variadic("quote", &[], Any, |a| {
        words(a, |out, value| to_string(value).map(|string| text::push_quoted(out, &string, b'"', false)))
    });
    library.add_variadic("squote", &[], Any, |a| {
        words(a, |out, value| {
            out.push(b'\'');
            fmt::write(out, value).map(|()| out.push(b'\''))
        })
    });
    library.add("join", &[Text, Any], |a| ok(join(to_strings(&a[1])?.iter().map(Value::bytes), a[0].bytes())?));
    library.add("splitList", &[Text, Text], |a| ok(List::of_strings(split(a[1].bytes(), a[0].bytes(), -1)?)));
    library.add("split", &[Text, Text], |a| numbered(split(a[1].bytes(), a[0].bytes(), -1)?));
    library.add("splitn", &[Text, Int, Text], |a| numbered(split(a[2].bytes(), a[0].bytes(), a[1].int())?));
}

pub(super) fn to_string(value: &Value) -> Result<Str, Error> {
    match value {
        Value::Str(text) | Value::Bytes(text) => Ok(text.clone()),
        _ => fmt::sprint(std::slice::from_ref(value)).map(Str::from),
    }
}

pub(super) fn to_strings(value: &Value) -> Result<List, Error> {
    let items = value.items().unwrap_or_else(|| List::from_iter([value.clone()]));
    if items.go_type().name == Type::STRING_LIST.name {
        return Ok(items);
    }
    let mut walk = limits::Walk::default();
    let strings = items.iter().filter(|item| !item.is_nil()).map(|item| {
        let string = to_string(item)?;
        walk.copy(&string).map(|()| string)
    });
    Ok(List::of_strings(strings.collect::<Result<Vec<_>, _>>()?))
}

fn is_latin1_space(byte: &u8) -> bool {
    char::from(*byte).is_whitespace()
}

fn latin1<'a>(bytes: impl Iterator<Item = &'a u8>) -> String {
    bytes.copied().map(char::from).collect()
}

fn substring(text: &[u8], start: i64, end: i64) -> Outcome {
    let length = text.len() as i64;
    let end = if start >= 0 && !(0..=length).contains(&end) { length } else { end };
    let part = text.get(start.max(0) as usize..end as usize);
    part.map(Value::from)
        .ok_or_else(|| Error::new(format!("slice bounds out of range [{start}:{end}] with length {length}")))
}

fn abbreviate(text: &[u8], offset: i64, width: i64) -> Vec<u8> {
    if width < 4 || (offset > 0 && width < 7) || text.len() as i64 <= width {
        return text.to_vec();
    }
    let kept = width as usize - 3;
    match (offset.max(0) as usize).min(text.len() - kept) {
        ..=4 => [&text[..kept], b"..."].concat(),
        offset => [b"...", &*abbreviate(&text[offset..], 0, kept as i64)].concat(),
    }
}

fn repeat(text: &[u8], count: i64) -> Result<Vec<u8>, Error> {
    let count = usize::try_from(count).map_err(|_| Error::new("the count is negative"))?;
    limits::check_bytes(text.len().saturating_mul(count))?;
    Ok(text.repeat(count))
}

fn indent(start: &[u8], width: i64, text: &[u8]) -> Outcome {
    let padding = repeat(b" ", width)?;
    let mut out = Vec::with_capacity(text.len() + padding.len() + 1);
    for (index, line) in text.split_str("\n").enumerate() {
        out.extend_from_slice(if index == 0 { start } else { b"\n" });
        out.extend_from_slice(&padding);
        out.extend_from_slice(line);
        limits::check_bytes(out.len())?;
    }
    ok(out)
}

fn join<'a>(parts: impl Iterator<Item = &'a [u8]>, separator: &[u8]) -> Result<Vec<u8>, Error> {
    let mut out = Vec::new();
    for (index, part) in parts.enumerate() {
        out.extend_from_slice(if index == 0 { b"" } else { separator });
        out.extend_from_slice(part);
        limits::check_bytes(out.len())?;
    }
    Ok(out)
}

fn replace(text: &[u8], old: &[u8], new: &[u8]) -> Outcome {
    if old.is_empty() {
        let ends = [&b""[..]];
        return ok(join(ends.into_iter().chain(text::pieces(text).map(|piece| piece.1)).chain(ends), new)?);
    }
    ok(join(text.split_str(old), new)?)
}

fn wrap(text: &[u8], width: i64, cuts_words: bool) -> impl Iterator<Item = &[u8]> {
    let width = width.max(1) as usize;
    let mut remaining = Some(text);
    std::iter::from_fn(move || {
        let mut text = remaining.take()?;
        while text.len() > width && text[0] == b' ' {
            text = &text[1..];
        }
        let Some(window) = text.get(..=width) else { return Some(text) };
        let (end, next) = match window.rfind_byte(b' ') {
            Some(space) => (space, space + 1),
            None if cuts_words => (width, width),
            None => match text.find_byte(b' ') {
                Some(space) => (space, space + 1),
                None => return Some(text),
            },
        };
        remaining = Some(&text[next..]);
        Some(&text[..end])
    })
}

/// Writes the values that are not nil, with spaces between them.
fn words(values: &[Value], write: fn(&mut Vec<u8>, &Value) -> Result<(), Error>) -> Outcome {
    let mut out = Vec::new();
    for (index, value) in values.iter().filter(|value| !value.is_nil()).enumerate() {
        out.extend((index > 0).then_some(b' '));
        write(&mut out, value)?;
        limits::check_bytes(out.len())?;
    }
    ok(out)
}

/// At most `most` parts, or all if it is negative. An empty separator splits into characters.
fn split<'a>(text: &'a [u8], separator: &[u8], most: i64) -> Result<Vec<&'a [u8]>, Error> {
    let most = usize::try_from(most).unwrap_or(usize::MAX).min(limits::ITEMS + 1);
    let parts: Vec<_> = if separator.is_empty() {
        let mut parts: Vec<_> = text::pieces(text).map(|piece| piece.1).take(most.saturating_sub(1)).collect();
        let rest = &text[parts.iter().map(|part| part.len()).sum()..];
        parts.extend((most > 0 && !rest.is_empty()).then_some(rest));
        parts
    } else {
        text.splitn_str(most, separator).collect()
    };
    limits::check_items(parts.len()).map(|()| parts)
}

fn numbered(parts: Vec<&[u8]>) -> Outcome {
    let map: Map = parts.into_iter().enumerate().map(|(index, part)| (format!("_{index}"), part)).collect();
    ok(map.with_type(Type::STRING_MAP))
}
