//! Small functions over text: wording for messages, globs, durations and encodings.

use std::fmt::Display;

use base64::prelude::*;

use crate::Result;

/// `1 object`, `2 objects`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The first `most` items, and how many more there are.
pub fn some_of<T: Display>(items: impl IntoIterator<Item = T>, most: usize) -> String {
    let mut items = items.into_iter();
    let shown: Vec<String> = items.by_ref().take(most).map(|item| item.to_string()).collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// At most `most` characters, with an ellipsis where it was cut.
pub fn shorten(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";

pub fn may_be_random_suffix(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|it| ALPHABET.contains(&it))
}

/// Lower-case letters and digits that are valid in any Kubernetes name.
pub fn random_suffix(length: usize) -> String {
    (0..length).filter_map(|_| fastrand::choice(ALPHABET)).map(|letter| char::from(*letter)).collect()
}

/// Matches with `*` for any text and `?` for one character.
pub fn matches_glob(glob: &str, text: &str) -> bool {
    let pattern = regex::escape(glob).replace(r"\*", ".*").replace(r"\?", ".");
    match glob.contains(['*', '?']) {
        true => regex::Regex::new(&format!("^{pattern}$")).is_ok_and(|pattern| pattern.is_match(text)),
        false => glob == text,
    }
}

/// The word that was most likely meant.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let likeness = |other: &'a str| (strsim::jaro_winkler(&word.to_lowercase(), &other.to_lowercase()), other);
    let alike = known.into_iter().map(likeness).filter(|(likeness, _)| *likeness > 0.8);
    alike.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, other)| other)
}

pub fn duration(text: &str) -> Result<std::time::Duration, String> {
    let nanoseconds = gotemplate::parse_duration(text).and_then(|nanoseconds| u64::try_from(nanoseconds).ok());
    nanoseconds
        .filter(|nanoseconds| *nanoseconds > 0)
        .map(std::time::Duration::from_nanos)
        .ok_or_else(|| "a duration is positive and has a unit, as in 90s, 5m or 1h30m".into())
}

pub fn duration_or_zero(text: &str) -> Result<std::time::Duration, String> {
    if gotemplate::parse_duration(text) == Some(0) { Ok(std::time::Duration::ZERO) } else { duration(text) }
}

/// A flag with its value, as it can be pasted into a shell.
pub fn flag(name: &str, value: &str) -> String {
    let is_plain = value.chars().all(|c| c.is_alphanumeric() || "=,.:_-/@+%".contains(c));
    let word = if is_plain { value.into() } else { shlex::try_quote(value).unwrap_or_default() };
    format!("--{name}{}{word}", if value.starts_with('-') { '=' } else { ' ' })
}

/// `None` unless it decodes to UTF-8.
pub fn from_base64(encoded: &str) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()
}

/// Whether it looks like an MD5 or a longer checksum, in hexadecimal.
pub fn is_digest(text: &str) -> bool {
    text.len() >= 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
