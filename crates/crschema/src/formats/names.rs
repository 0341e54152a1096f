//! The kinds of name that Kubernetes has.

use crate::pattern::is_match;

fn is_label_of_any_length(text: &str) -> bool {
    is_match!("^[a-z0-9]([-a-z0-9]*[a-z0-9])?$", text)
}

pub fn is_dns_label(text: &str) -> bool {
    text.len() <= 63 && is_label_of_any_length(text)
}

pub fn is_dns_1035_label(text: &str) -> bool {
    is_dns_label(text) && text.starts_with(|c: char| c.is_ascii_lowercase())
}

pub fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_label_of_any_length)
}

pub fn is_label_value(text: &str) -> bool {
    text.len() <= 63 && is_match!(r"^([A-Za-z0-9]([-\w.]*[A-Za-z0-9])?)?$", text)
}

pub fn is_qualified_name(text: &str) -> bool {
    let (prefix, name) = text.split_once('/').map_or((None, text), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(is_dns_subdomain) && !name.is_empty() && is_label_value(name)
}

/// A prefix as the server judges it: a final dash, and the byte before it, count as one letter.
pub fn completed(prefix: &str) -> String {
    let stem = prefix.strip_suffix('-').and_then(|stem| stem.get(..stem.len().checked_sub(1)?));
    stem.map_or_else(|| prefix.to_owned(), |stem| format!("{stem}a"))
}
