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
        r"(?i-u)(pass(words?|wd|phrase)?|pwd?|salt|secret|token|credentials|key|base|data|string|dsn|auth(orization)?)\b",
    )
});
/// Forms that tell by themselves, each after a text that it must hold. Their group is the secret.
static FORMS: LazyLock<[(&str, Regex); 7]> = LazyLock::new(|| {
    [
        ("PRIVATE KEY", r"(?s)-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----(.*?)(?:-----END|$)"),
        ("@tcp(", r#"(?-u:[\w.-]):([^ \t\n"]+)@tcp\("#),
        ("@unix(", r#"(?-u:[\w.-]):([^ \t\n"]+)@unix\("#),
        ("Bearer ", r"(?-u)Bearer ([\w.~+/=-]{8,})"),
        ("hooks.slack.com/", r"(?-u)hooks\.slack\.com/\w+/([\w/]+)"),
        ("sig=", r"(?-u)[?&]sig=([\w%+/=-]+)"),
        ("curl ", r#"(?: -u| --user) ["']?[^: \n]+:([^ \n"']+)"#),
    ]
    .map(|(sign, pattern)| (sign, regex(pattern)))
});

/// Whether a value only says where the secret is, or that there is none.
pub fn is_placeholder(value: &str) -> bool {
    let is_variable = |name: &str| {
        (name.starts_with(['(', '{'])
            && (name.contains([')', '}']) || name[1..].bytes().all(|it| it.is_ascii_lowercase())))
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
        // A list of URLs has the next one after a sign. Without that, the `://` is part of a password.
        let first = rest.split("://").next().unwrap_or_default();
        let rest = if first.contains([' ', ',', '"', '/', '@', ';']) { first } else { rest };
        let user = rest.split([':', '@']).next().unwrap_or_default();
        let is_token = user.len() >= 16
            && user.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_')
            && user.bytes().any(|it| it.is_ascii_digit() || it.is_ascii_uppercase());
        let password = password_in(rest);
        let is_login = password.is_some() || rest[user.len()..].starts_with('@');
        found.extend(
            (is_token && is_login)
                .then_some(0..user.len())
                .into_iter()
                .chain(password)
                .map(|it| start + it.start..start + it.end),
        );
    }
    for (sign, pattern) in &*FORMS {
        let all = text.contains(sign).then(|| pattern.captures_iter(text)).into_iter().flatten();
        found.extend(all.filter_map(|it| it.get(1)).filter(|it| !is_placeholder(it.as_str())).map(|it| it.range()));
    }
    found
}

/// In what follows a URL's scheme. A password that was not encoded may hold any character.
fn password_in(rest: &str) -> Option<Range<usize>> {
    let word = [" ", "\t", "\",", "\"}"].iter().fold(rest, |word, end| word.split(end).next().unwrap_or_default());
    let colon = word.find([':', '/', '[']).filter(|at| word[*at..].starts_with(':'))?;
    let after = &rest[colon + 1..];
    let beyond_digits = after.trim_start_matches(|c: char| c.is_ascii_digit());
    let may_be_port =
        beyond_digits.len() < after.len() && !beyond_digits.starts_with(|c: char| c.is_alphanumeric() || c == '@');
    let at = match word.rfind('@').filter(|at| *at > colon) {
        Some(at) if may_be_port && word[at..].starts_with("@sha256:") => return None,
        Some(at) => at,
        None if may_be_port || after.starts_with(['$', '{', '%', '<']) => return None,
        None => colon + 1 + after.find('@').filter(|at| *at <= 64)?,
    };
    let password = &rest[colon + 1..at];
    (password.is_empty() || password.starts_with('/') || !is_placeholder(password) || password.contains('@'))
        .then_some(colon + 1..at)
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
            if !is_placeholder(text[value.clone()].trim()) {
                found.push(value);
            }
        }
    }
    found
}

fn line_of(text: &str) -> &str {
    text.split(['\n', '\r']).next().unwrap_or_default()
}

/// What stands around a key.
struct Setting<'a> {
    before: &'a str,
    /// The same without the key's quotes and the space before them.
    lead: &'a str,
    /// The column of the key, if nothing but a list's dash or a comment's sign stands before it.
    indent: Option<usize>,
    is_flag: bool,
    is_query: bool,
}

const QUOTES: [char; 3] = ['"', '\'', '\\'];
const BLANKS: [char; 2] = [' ', '\t'];

fn value_of(text: &str, key: Range<usize>, is_content: bool) -> Option<Range<usize>> {
    let before = &text[..key.start];
    let lead = before.trim_end_matches(QUOTES).trim_end_matches(BLANKS);
    let margin = lead.trim_end_matches(['-', '#']).trim_end_matches(BLANKS);
    let (is_flag, is_query) = (text[key.clone()].starts_with('-'), before.ends_with(['?', '&']));
    let indent = (margin.is_empty() || margin.ends_with('\n')).then(|| key.start - margin.len());
    let (setting, after) = (Setting { before, lead, indent, is_flag, is_query }, &text[key.end..]);
    let rest = match after.strip_prefix('=').filter(|_| is_flag || is_query) {
        Some(rest) => rest,
        None => setting.start_of_value(after).filter(|_| is_content)?.trim_start_matches(BLANKS),
    };
    let (start, value) = (text.len() - rest.len(), setting.extent_of_value(rest)?);
    Some(start + value.start..start + value.end)
}

impl Setting<'_> {
    /// Given what follows the key, the text from its value on.
    fn start_of_value<'t>(&self, after: &'t str) -> Option<&'t str> {
        let (is_quoted, is_spaced) = (after.starts_with(QUOTES), after.starts_with(BLANKS));
        let sign = after.trim_start_matches(QUOTES).trim_start_matches(']').trim_start_matches(BLANKS);
        let is_name = ["name:", "\"name\":", "name=", "key=", "<name>"].iter().any(|it| self.lead.ends_with(it));
        if is_name {
            let next = sign.trim_start_matches(',').trim_start_matches("</name>").trim_start();
            return ["value:", "\"value\":", "value=", "<value"].iter().find_map(|it| next.strip_prefix(it));
        }
        let is_in_a_map = is_quoted || self.lead.ends_with(['{', ',']) || self.before.ends_with(QUOTES);
        match sign.chars().next()? {
            '=' if !sign.starts_with("==") => Some(sign[1..].trim_start_matches('>')),
            ':' if !self.is_flag
                && (self.indent.is_some() || is_quoted || (is_in_a_map && sign[1..].starts_with(BLANKS))) =>
            {
                Some(&sign[1..])
            }
            '>' if self.before.ends_with('<') => Some(sign),
            '\n' | '\r' | ',' if self.is_flag => {
                let next = sign[1..].trim_start();
                let item = if sign.starts_with(',') { next } else { next.strip_prefix("- ")? };
                Some(item).filter(|item| !item.trim_start_matches(QUOTES).starts_with('-'))
            }
            first if is_spaced && self.is_flag => Some(sign).filter(|_| !"-|&;\\<>".contains(first)),
            _ => Some(sign)
                .filter(|_| is_spaced && self.indent.is_some() && line_of(sign).split_whitespace().count() == 1),
        }
    }

    fn extent_of_value(&self, rest: &str) -> Option<Range<usize>> {
        let between = |open: &str, close: &str| {
            let inner = rest.strip_prefix(open)?;
            Some(open.len()..open.len() + inner.find(close).unwrap_or(inner.len()))
        };
        let pairs = [("\"\"\"", "\"\"\""), ("'''", "'''"), ("\\\"", "\\\""), ("><![CDATA[", "]]>"), ("[\"", "]")];
        if let Some(inner) = pairs.iter().find_map(|(open, close)| between(open, close)) {
            return Some(inner);
        }
        let length = match (rest.chars().next()?, self.indent.filter(|_| !self.is_flag)) {
            ('>', _) if self.before.ends_with('<') || self.lead.ends_with("<name>") => return between(">", "<"),
            (quote @ ('"' | '\''), _) => return Some(1..1 + quoted_length(&rest[1..], quote)),
            ('|' | '>' | '\n' | '\r', Some(indent))
                if line_of(rest).split(" #").next().is_some_and(|it| it.trim().len() <= 3) =>
            {
                return block_below(rest, indent);
            }
            _ if self.is_query => rest.find(|c: char| c.is_whitespace() || "&\"'".contains(c)),
            (_, Some(_)) => Some(line_of(rest).trim_end().len()),
            _ if self.lead.ends_with("name:") => Some(line_of(rest).trim_end().len()),
            _ if self.lead.ends_with(['{', ',']) || self.before.ends_with(QUOTES) => {
                rest.find(['\n', ',', '}', '"', '\''])
            }
            _ => rest.find(|c: char| c.is_whitespace() || "\"'".contains(c) || (c == ';' && self.lead.ends_with(';'))),
        };
        Some(0..length.unwrap_or(rest.len()))
    }
}

/// Up to the closing quote, or to the end of the line.
fn quoted_length(inner: &str, quote: char) -> usize {
    let mut characters = inner.char_indices().peekable();
    while let Some((at, character)) = characters.next() {
        let is_doubled = character == '\'' && characters.peek().is_some_and(|(_, next)| *next == '\'');
        if character == '\\' || is_doubled {
            characters.next();
        } else if character == quote || character == '\n' {
            return at;
        }
    }
    inner.len()
}

/// The lines under a key of YAML, unless they are a map: that says where the secret is, or has keys of its own.
fn block_below(rest: &str, indent: usize) -> Option<Range<usize>> {
    let first = rest.find('\n')? + 1;
    let is_inside = |line: &&str| {
        let depth = line.len() - line.trim_start().len();
        line.trim().is_empty() || depth > indent || (depth == indent && line.trim_start().starts_with("- "))
    };
    let opening =
        rest[first..].split_inclusive('\n').take_while(is_inside).find(|line| !line.trim().is_empty())?.trim_end();
    if !rest.starts_with(['|', '>'])
        && (opening.contains(": ") || opening.ends_with(':') || opening.trim_start().starts_with('#'))
    {
        return None;
    }
    let block =
        &rest[first..first + rest[first..].split_inclusive('\n').take_while(is_inside).map(str::len).sum::<usize>()];
    Some(first + block.len() - block.trim_start().len()..first + block.trim_end().len())
}
