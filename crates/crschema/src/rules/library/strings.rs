//! Strings and regular expressions. Positions count characters.

use super::{conversions, mismatch};
use crate::pattern;
use crate::rules::value::Val::{self, Bool, Int, List, Pattern, Text};
use crate::rules::{Fault, Outcome, WRONG_TYPE};

pub const NAMES: &str = "contains startsWith endsWith charAt indexOf lastIndexOf lowerAscii upperAscii replace split \
    substring trim join format strings.quote matches find findAll";

const OUT_OF_RANGE: Fault = Fault::Error("an index is out of range");

pub fn call<'a>(name: &str, args: &[Val<'a>]) -> Outcome<Val<'a>> {
    match (name, args) {
        ("join", [List(list)]) => join(&list.to_vec()?, ""),
        ("join", [List(list), Text(separator)]) => join(&list.to_vec()?, separator),
        (_, [Text(text), rest @ ..]) => method(name, text, rest),
        _ => Err(mismatch(args)),
    }
}

fn method<'a>(name: &str, text: &str, args: &[Val<'a>]) -> Outcome<Val<'a>> {
    let limit = |count: &i64| usize::try_from(*count).unwrap_or(usize::MAX);
    let position = |found: Option<usize>| found.map_or(Int(-1), |offset| Val::count(text[..offset].chars().count()));
    Ok(match (name, args) {
        ("contains", [Text(part)]) => Bool(text.contains(&**part)),
        ("startsWith", [Text(part)]) => Bool(text.starts_with(&**part)),
        ("endsWith", [Text(part)]) => Bool(text.ends_with(&**part)),
        ("charAt", [Int(index)]) => Val::text(String::from_iter(text[offset(text, *index)?..].chars().next())),
        ("indexOf", [Text(part)]) => position(text.find(&**part)),
        ("lastIndexOf", [Text(part)]) => position(text.rfind(&**part)),
        ("indexOf" | "lastIndexOf", [Text(part), Int(from)]) => {
            let beyond =
                Fault::Unsupported("it searches from outside a string, which server versions treat differently");
            let from = offset(text, *from).ok().filter(|from| *from < text.len()).ok_or(beyond)?;
            let mut starts =
                text.char_indices().map(|(start, _)| start).filter(|start| text[*start..].starts_with(&**part));
            position(if name == "indexOf" {
                starts.find(|start| *start >= from)
            } else {
                starts.rfind(|start| *start <= from)
            })
        }
        ("lowerAscii", []) => Val::text(text.to_ascii_lowercase()),
        ("upperAscii", []) => Val::text(text.to_ascii_uppercase()),
        ("trim", []) => Val::text(text.trim()),
        ("replace", [Text(old), Text(new)]) => Val::text(text.replace(&**old, new)),
        ("replace", [Text(old), Text(new), Int(count)]) => Val::text(text.replacen(&**old, new, limit(count))),
        ("split", [Text(separator)]) => split(text, separator, usize::MAX),
        ("split", [Text(separator), Int(count)]) => split(text, separator, limit(count)),
        ("substring", [Int(start)]) => Val::text(&text[offset(text, *start)?..]),
        ("substring", [Int(start), Int(end)]) => {
            Val::text(text.get(offset(text, *start)?..offset(text, *end)?).ok_or(OUT_OF_RANGE)?)
        }
        ("format", [List(values)]) => {
            Val::text(format(text, &values.to_vec()?).ok_or(Fault::Unsupported("its format string is not supported"))?)
        }
        ("strings.quote", []) => Val::text(quote(text)),
        ("matches", [Pattern(regex)]) => Bool(regex.is_match(text)),
        ("find", [Pattern(regex)]) => Val::text(regex.find(text).map_or("", |found| found.as_str())),
        ("findAll", [pattern @ Pattern(_)]) => method(name, text, &[pattern.clone(), Int(-1)])?,
        ("findAll", [Pattern(regex), Int(count)]) => {
            Val::list(regex.find_iter(text).take(limit(count)).map(|found| Val::text(found.as_str())))
        }
        ("matches" | "find" | "findAll", [Text(source), rest @ ..]) => {
            let regex = pattern::compile(source).ok_or(Fault::Unsupported("a pattern cannot be compiled"))?;
            let mut args = vec![Pattern(&regex)];
            args.extend(rest.iter().filter_map(|count| if let Int(count) = count { Some(Int(*count)) } else { None }));
            detach(method(name, text, &args)?)?
        }
        _ => return Err(mismatch(args)),
    })
}

/// The result of a search, without its tie to the pattern.
fn detach<'a>(result: Val) -> Outcome<Val<'a>> {
    Ok(match result {
        List(list) => Val::list(list.iter().map(|item| detach(item?)).collect::<Outcome<Vec<_>>>()?),
        Text(text) => Val::text(text),
        _ => Bool(result.into_bool()?),
    })
}

fn offset(text: &str, index: i64) -> Outcome<usize> {
    let mut offsets = text.char_indices().map(|(offset, _)| offset).chain([text.len()]);
    usize::try_from(index).ok().and_then(|index| offsets.nth(index)).ok_or(OUT_OF_RANGE)
}

fn split<'a>(text: &str, separator: &str, limit: usize) -> Val<'a> {
    if separator.is_empty() {
        let parts = text.splitn(limit.saturating_add(1), "").filter(|part| !part.is_empty());
        return Val::list(parts.take(limit).map(Val::text));
    }
    Val::list(text.splitn(limit, separator).map(Val::text))
}

fn join<'a>(items: &[Val], separator: &str) -> Outcome<Val<'a>> {
    let texts = items.iter().map(|item| if let Text(text) = item { Ok(&**text) } else { Err(WRONG_TYPE) });
    Ok(Val::text(texts.collect::<Outcome<Vec<_>>>()?.join(separator)))
}

fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for c in text.chars() {
        match "\x07\x08\x0c\n\r\t\x0b\\\"".find(c) {
            Some(index) => quoted.extend(['\\', char::from(b"abfnrtv\\\""[index])]),
            None => quoted.push(c),
        }
    }
    quoted + "\""
}

/// The clauses for strings, booleans and integers.
fn format(template: &str, values: &[Val]) -> Option<String> {
    let (mut out, mut chars, mut values) = (String::new(), template.chars(), values.iter());
    while let Some(c) = chars.next() {
        let clause = if c == '%' { chars.next()? } else { '%' };
        if clause == '%' {
            out.push(c);
            continue;
        }
        out += &match (clause, values.next()?) {
            ('s', value @ (Text(_) | Bool(_))) | ('s' | 'd', value @ (Int(_) | Val::Uint(_))) => {
                conversions::spell(value)?
            }
            ('x', Int(number @ 0..)) => format!("{number:x}"),
            ('X', Int(number @ 0..)) => format!("{number:X}"),
            ('o', Int(number @ 0..)) => format!("{number:o}"),
            ('b', Int(number @ 0..)) => format!("{number:b}"),
            _ => return None,
        };
    }
    Some(out)
}
