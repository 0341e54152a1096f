//! Finds secrets in a text by what stands around them.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::is_sensitive_key;

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("it is valid")
}

/// The last words of the keys that may be sensitive.
static KEY_END: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?i-u)(pass(words?|wd|phrase)?|pwd|salt|secret|token|credentials|key|base|data|string|dsn|auth(orization)?)\b",
    )
});
static PRIVATE_KEY: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?s)-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----(.*?)(?:-----END|$)"));
static GO_DSN: LazyLock<Regex> = LazyLock::new(|| regex(r#"(?-u:[\w.-]):([^ \t\n"]+)@(?:tcp|unix)\("#));

/// Whether a value only says where the secret is, or that there is none.
pub fn is_placeholder(value: &str) -> bool {
    let is_variable = |name: &str| {
        name.starts_with(['(', '{'])
            || name.starts_with("__")
            || name.bytes().all(|it| it.is_ascii_uppercase() || it == b'_')
    };
    let is_path = value.strip_prefix('/').is_some_and(|rest| {
        rest.bytes().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || b"/._-".contains(&it))
    });
    is_path
        || value.strip_prefix('$').is_some_and(is_variable)
        || value.starts_with("{{")
        || matches!(
            &*value.to_ascii_lowercase(),
            "" | "true" | "false" | "yes" | "no" | "null" | "~" | "{}" | "[]" | "{" | "["
        )
}

pub fn is_secret_flag(flag: &str) -> bool {
    is_sensitive_key(flag) && !flag.starts_with("--no-")
}

pub fn in_message(text: &str) -> Vec<Range<usize>> {
    [in_addresses(text), after_keys(text, false)].concat()
}

pub fn in_content(text: &str) -> Vec<Range<usize>> {
    [in_addresses(text), after_keys(text, true)].concat()
}

fn in_addresses(text: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    for (at, _) in text.match_indices("://") {
        let start = at + 3;
        let rest = text[start..text.floor_char_boundary(start + 512)].split(['\n', '\r']).next().unwrap_or_default();
        let is_web = ["http", "https", "oci", "docker", "ssh"].iter().any(|scheme| text[..at].ends_with(scheme));
        found.extend(
            login_in(rest.split("://").next().unwrap_or_default(), is_web).map(|it| start + it.start..start + it.end),
        );
    }
    for (sign, pattern) in [("PRIVATE KEY", &PRIVATE_KEY), ("@tcp(", &GO_DSN), ("@unix(", &GO_DSN)] {
        let all = text.contains(sign).then(|| pattern.captures_iter(text)).into_iter().flatten();
        found.extend(all.filter_map(|it| it.get(1)).filter(|it| !is_placeholder(it.as_str())).map(|it| it.range()));
    }
    found
}

/// The secret part of what follows a URL's scheme. A password that was not encoded may hold any character.
fn login_in(rest: &str, is_web: bool) -> Option<Range<usize>> {
    let word = [" ", "\t", "\",", "\"}"].iter().fold(rest, |word, end| word.split(end).next().unwrap_or_default());
    let Some(colon) = word.find([':', '/', '[']).filter(|at| word[*at..].starts_with(':')) else {
        let token = word.split_once('@')?.0;
        return (token.len() >= 16 && token.bytes().all(|it| it.is_ascii_alphanumeric() || b"_-".contains(&it)))
            .then_some(0..token.len());
    };
    let after = &rest[colon + 1..];
    let beyond_digits = after.trim_start_matches(|c: char| c.is_ascii_digit());
    let may_be_port =
        beyond_digits.len() < after.len() && !beyond_digits.starts_with(|c: char| c.is_alphanumeric() || c == '@');
    let at = match word.rfind('@').filter(|at| *at > colon) {
        Some(_) if may_be_port && is_web && beyond_digits.starts_with('/') => return None,
        Some(at) => at,
        None if may_be_port || after.starts_with(['$', '{', '%', '<']) => return None,
        None => colon + 1 + after.find('@').filter(|at| *at <= 64)?,
    };
    let password = &rest[colon + 1..at];
    (password.starts_with('/') || !is_placeholder(password) || password.contains('@')).then_some(colon + 1..at)
}

/// In a message only flags and queries count.
fn after_keys(text: &str, is_content: bool) -> Vec<Range<usize>> {
    let (mut found, mut done) = (Vec::new(), 0);
    for ending in KEY_END.find_iter(text) {
        let (end, from) = (ending.end(), text.floor_char_boundary(ending.end().saturating_sub(128)));
        let start =
            from + text[from..end].trim_end_matches(|c: char| c.is_ascii_alphanumeric() || "_.-".contains(c)).len();
        if start >= done && !text[end..].starts_with(['.', '-']) && is_secret_flag(&text[start..end]) {
            let Some(value) = value_of(text, start..end, is_content) else { continue };
            done = value.end;
            found.extend((!is_placeholder(text[value.clone()].trim())).then_some(value));
        }
    }
    found
}

fn line_at(text: &str, start: usize) -> &str {
    text[start..].split(['\n', '\r']).next().unwrap_or_default()
}

fn value_of(text: &str, key: Range<usize>, is_content: bool) -> Option<Range<usize>> {
    let (before, after) = (&text[..key.start], &text[key.end..]);
    let (is_flag, is_query) = (text[key.clone()].starts_with('-'), before.ends_with(['?', '&']));
    let lead = before.trim_end_matches(['"', '\'']).trim_end_matches([' ', '\t']);
    let margin = lead.trim_end_matches(['-', '#']).trim_end_matches([' ', '\t']);
    let starts_line = !is_flag && (margin.is_empty() || margin.ends_with('\n'));
    let past = |rest: &str| text.len() - rest.trim_start_matches([' ', '\t']).len();
    let sign = after.trim_start_matches(['"', '\'']).trim_start_matches([' ', '\t']);
    let is_quoted = after.starts_with(['"', '\'']);
    let start = match sign.chars().next()? {
        '=' if is_flag || is_query => Some(key.end + 1).filter(|_| after.starts_with('='))?,
        _ if !is_content => return None,
        '=' if !sign.starts_with("==") => past(sign[1..].trim_start_matches('>')),
        ':' if is_quoted
            || ((starts_line || lead.ends_with(['{', ',']) || before.ends_with(['"', '\'']))
                && sign[1..].starts_with([' ', '\t'])) =>
        {
            past(&sign[1..])
        }
        '>' if before.ends_with('<') => return Some(key.end + 1..key.end + 1 + after[1..].find('<')?),
        '\n' | '\r' | ',' if lead.ends_with("name:") || lead.ends_with("\"name\":") => {
            let next = sign[1..].trim_start();
            past(next.strip_prefix("value:").or(next.strip_prefix("\"value\":"))?)
        }
        first if after.starts_with([' ', '\t']) && is_flag && !"-|&;\\<>".contains(first) => past(after),
        _ if after.starts_with([' ', '\t'])
            && starts_line
            && line_at(text, past(after)).split_whitespace().count() == 1 =>
        {
            past(after)
        }
        _ => return None,
    };
    let rest = &text[start..];
    let length = match rest.chars().next()? {
        quote @ ('"' | '\'') => {
            let mut is_escaped = false;
            let is_end = |c: char| {
                let was_escaped = std::mem::replace(&mut is_escaped, false);
                is_escaped = c == '\\' && !was_escaped;
                c == '\n' || (c == quote && !was_escaped)
            };
            return Some(start + 1..start + 1 + rest[1..].find(is_end).unwrap_or(rest.len() - 1));
        }
        '|' | '>' if starts_line && line_at(text, start).trim_end().len() <= 3 => {
            let (indent, first) = (key.start - margin.len(), start + rest.find('\n')? + 1);
            let is_inside = |line: &&str| line.trim().is_empty() || line.len() - line.trim_start().len() > indent;
            let block = &text
                [first..first + text[first..].split_inclusive('\n').take_while(is_inside).map(str::len).sum::<usize>()];
            return Some(first + block.len() - block.trim_start().len()..first + block.trim_end().len())
                .filter(|it| !it.is_empty());
        }
        _ if is_query => rest.find(|c: char| c.is_whitespace() || "&\"'".contains(c)),
        _ if starts_line || lead.ends_with("name:") => Some(line_at(text, start).trim_end().len()),
        _ if sign.starts_with(':') => rest.find(['\n', ',', '}', '"', '\'']),
        _ => rest.find(|c: char| c.is_whitespace() || "\"'".contains(c) || (c == ';' && lead.ends_with(';'))),
    };
    Some(start..start + length.unwrap_or(rest.len()))
}
