//! Regular expressions in Go's dialect, respelt for the `regex` crate.

use regex::{Regex, RegexBuilder};

const SIZE_LIMIT: usize = 64 << 20;

pub fn compile(source: &str) -> Option<Regex> {
    RegexBuilder::new(&respell(source)?).size_limit(SIZE_LIMIT).build().ok()
}

/// Whether a text matches a pattern of our own, which is compiled once.
macro_rules! is_match {
    ($pattern:expr, $text:expr) => {{
        static PATTERN: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| $crate::pattern::compile($pattern).expect("the pattern is a tested constant"));
        PATTERN.is_match($text)
    }};
}
pub(crate) use is_match;

enum Atom {
    Char(char),
    Class(String),
}

fn literal(c: char) -> String {
    format!("\\x{{{:x}}}", u32::from(c))
}

fn next(rest: &mut &str) -> Option<char> {
    let c = rest.chars().next()?;
    *rest = &rest[c.len_utf8()..];
    Some(c)
}

fn eat(rest: &mut &str, prefix: &str) -> bool {
    rest.strip_prefix(prefix).map(|after| *rest = after).is_some()
}

fn until<'a>(rest: &mut &'a str, end: &str) -> Option<&'a str> {
    let (inside, after) = rest.split_once(end)?;
    *rest = after;
    Some(inside)
}

fn respell(mut source: &str) -> Option<String> {
    let (rest, mut out) = (&mut source, String::new());
    while let Some(c) = next(rest) {
        match c {
            '\\' if eat(rest, "Q") => {
                out.extend(until(rest, "\\E").unwrap_or_else(|| std::mem::take(rest)).chars().map(literal));
            }
            '\\' if rest.starts_with(['b', 'B']) => out += &format!("(?-u:\\{})", next(rest)?),
            '\\' if rest.starts_with(['A', 'z']) => out.extend(['\\', next(rest)?]),
            '\\' => match escape(rest)? {
                Atom::Char(c) => out += &literal(c),
                Atom::Class(class) => out += &class,
            },
            '[' => out += &class(rest)?,
            // Go lets two groups share a name.
            '(' if eat(rest, "?P<") || eat(rest, "?<") => out += until(rest, ">").map(|_| "(")?,
            '{' if starts_with_count(rest) => out += &format!("{{{}}}", until(rest, "}")?),
            '{' | '}' | ']' => out += &literal(c),
            _ => out.push(c),
        }
    }
    Some(out)
}

/// A brace that opens no `{n}`, `{n,}` or `{n,m}` stands for itself.
fn starts_with_count(rest: &str) -> bool {
    let is_number = |text: &str| text.parse::<u32>().is_ok_and(|number| number.to_string() == text);
    rest.split_once('}').is_some_and(|(count, _)| {
        let (least, most) = count.split_once(',').unwrap_or((count, ""));
        is_number(least) && (most.is_empty() || is_number(most))
    })
}

/// Go has no nested classes and no set operators, so every member is written as an escape.
fn class(rest: &mut &str) -> Option<String> {
    let mut out = String::from(if eat(rest, "^") { "[^" } else { "[" });
    let member = |rest: &mut &str| next(rest).and_then(|c| if c == '\\' { escape(rest) } else { Some(Atom::Char(c)) });
    loop {
        if rest.contains(":]") && eat(rest, "[:") {
            out += &format!("[:{}:]", until(rest, ":]")?);
        } else {
            match member(rest)? {
                Atom::Class(class) => out += &class,
                Atom::Char(low) if !rest.starts_with("-]") && eat(rest, "-") => {
                    let Atom::Char(high) = member(rest)? else { return None };
                    out += &format!("{}-{}", literal(low), literal(high));
                }
                Atom::Char(c) => out += &literal(c),
            }
        }
        if eat(rest, "]") {
            return Some(out + "]");
        }
    }
}

fn escape(rest: &mut &str) -> Option<Atom> {
    let c = next(rest)?;
    let ascii = |members| Atom::Class(format!("[{}{members}]", if c.is_ascii_uppercase() { "^" } else { "" }));
    Some(match c {
        'd' | 'D' => ascii("0-9"),
        'w' | 'W' => ascii("0-9A-Za-z_"),
        's' | 'S' => ascii("\\t\\n\\f\\r "),
        'p' | 'P' => {
            let name = if eat(rest, "{") { until(rest, "}")?.to_owned() } else { next(rest)?.to_string() };
            let letter = if (c == 'P') != name.starts_with('^') { 'P' } else { 'p' };
            Atom::Class(format!("\\{letter}{{{}}}", name.trim_start_matches('^')))
        }
        'x' => {
            let digits =
                if eat(rest, "{") { until(rest, "}")?.into() } else { String::from_iter([next(rest)?, next(rest)?]) };
            Atom::Char(char::from_u32(u32::from_str_radix(&digits, 16).ok()?)?)
        }
        '0'..='7' => {
            let mut code = c.to_digit(8)?;
            for _ in 0..2 {
                if rest.starts_with(|c: char| c.is_digit(8)) {
                    code = code * 8 + next(rest)?.to_digit(8)?;
                }
            }
            Atom::Char(char::from_u32(code)?)
        }
        'a' => Atom::Char('\x07'),
        'f' => Atom::Char('\x0c'),
        'n' => Atom::Char('\n'),
        'r' => Atom::Char('\r'),
        't' => Atom::Char('\t'),
        'v' => Atom::Char('\x0b'),
        _ if c.is_ascii() && !c.is_ascii_alphanumeric() => Atom::Char(c),
        _ => return None,
    })
}
