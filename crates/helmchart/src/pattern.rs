//! The two wildcard syntaxes that Helm uses, as regular expressions.

use std::iter::Peekable;
use std::str::Chars;

use regex::Regex;

/// A pattern over slash-separated paths.
#[derive(Debug)]
pub(crate) enum Pattern {
    /// Most of a `.helmignore` is `name` or `*.ending`, which is not worth a regular expression.
    Ending {
        text: String,
        after_star: bool,
    },
    Regex(Regex),
}

impl Pattern {
    /// As in `.helmignore` and `--show-only`: `*`, `?`, `[a-z]`, `[^a-z]` and `\`. `None` if it is malformed.
    pub fn shell(pattern: &str) -> Option<Self> {
        let text = pattern.strip_prefix('*').unwrap_or(pattern);
        if !text.contains(['*', '?', '[', '\\']) {
            return Some(Self::Ending { text: text.into(), after_star: text != pattern });
        }
        let (mut regex, mut rest) = (String::new(), pattern.chars().peekable());
        while let Some(character) = rest.next() {
            match character {
                '*' => regex.push_str("[^/]*"),
                '?' => regex.push_str("[^/]"),
                '[' => regex.push_str(&shell_class(&mut rest)?),
                '\\' => regex.push_str(&literal(rest.next()?)),
                other => regex.push_str(&literal(other)),
            }
        }
        Self::anchored(&regex)
    }

    /// As in `.Files.Glob`, which adds `**` and `{a,b}`, and negates with `[!a-z]`. `None` if it is malformed.
    pub fn glob(pattern: &str) -> Option<Self> {
        // Around a lone `**` the two ends may overlap, so `a/**/b` matches `a/b`, though `a/**/*` does not.
        if let Some((start, end)) = pattern.split_once("**")
            && !format!("{start}{end}").contains(['*', '?', '[', '{', '\\'])
        {
            let overlaps = (1..=start.len()).filter(|&n| end.get(..n).is_some_and(|shared| start.ends_with(shared)));
            let short_forms = overlaps.map(|n| format!("|{}", regex::escape(&format!("{start}{}", &end[n..]))));
            let (start, end) = (regex::escape(start), regex::escape(end));
            return Self::anchored(&format!("{start}.*{end}{}", short_forms.collect::<String>()));
        }

        let (mut regex, mut rest, mut open_braces) = (String::new(), pattern.chars().peekable(), 0);
        while let Some(character) = rest.next() {
            match character {
                '*' if rest.next_if_eq(&'*').is_some() => regex.push_str(".*"),
                '*' => regex.push_str("[^/]*"),
                '?' => regex.push_str("[^/]"),
                '[' => regex.push_str(&glob_class(&mut rest)?),
                '{' => {
                    open_braces += 1;
                    regex.push_str("(?:");
                }
                ',' if open_braces > 0 => regex.push('|'),
                '}' if open_braces > 0 => {
                    open_braces -= 1;
                    regex.push(')');
                }
                '\\' => regex.extend(rest.next().map(literal)),
                other => regex.push_str(&literal(other)),
            }
        }
        Self::anchored(&(regex + &")".repeat(open_braces)))
    }

    pub fn matches(&self, path: &str) -> bool {
        match self {
            Self::Ending { text, after_star } => {
                path.strip_suffix(text).is_some_and(|start| start.is_empty() || (*after_star && !start.contains('/')))
            }
            Self::Regex(regex) => regex.is_match(path),
        }
    }

    fn anchored(regex: &str) -> Option<Self> {
        Regex::new(&format!("(?s)^(?:{regex})$")).ok().map(Self::Regex)
    }
}

fn literal(character: char) -> String {
    format!("\\x{{{:x}}}", u32::from(character))
}

fn shell_class(rest: &mut Peekable<Chars<'_>>) -> Option<String> {
    fn member(rest: &mut Peekable<Chars<'_>>) -> Option<char> {
        match rest.next()? {
            '\\' => rest.next(),
            '-' | ']' => None,
            other => Some(other),
        }
    }
    let mut class = String::from(if rest.next_if_eq(&'^').is_some() { "[^" } else { "[" });
    loop {
        let low = member(rest)?;
        let high = if rest.next_if_eq(&'-').is_some() { member(rest)? } else { low };
        // No path holds NUL, which stands in for an empty range.
        class += &if low <= high { format!("{}-{}", literal(low), literal(high)) } else { literal('\0') };
        if rest.next_if_eq(&']').is_some() {
            return Some(class + "]");
        }
    }
}

/// One range or one list of characters: `[a-zA-Z]` is malformed.
fn glob_class(rest: &mut Peekable<Chars<'_>>) -> Option<String> {
    let mut class = String::from(if rest.next_if_eq(&'!').is_some() { "[^" } else { "[" });
    let mut next = rest.next().filter(|&first| first != ']')?;
    if rest.next_if_eq(&'-').is_some() {
        let high = rest.next()?;
        return rest.next_if_eq(&']').map(|_| format!("{class}{}-{}]", literal(next), literal(high)));
    }
    while next != ']' {
        class += &literal(if next == '\\' { rest.next()? } else { next });
        next = rest.next()?;
    }
    Some(class + "]")
}

/// The last element of a slash-separated path.
pub(crate) fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
