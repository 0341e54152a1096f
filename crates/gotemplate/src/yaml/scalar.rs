//! What an unquoted scalar means.

use crate::go::time::Zone;
use crate::go::{layout, number};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Meaning {
    Null,
    Bool(bool),
    Integer(i128),
    Float(f64),
    Text,
}

pub(super) fn resolve(plain: &str) -> Meaning {
    match plain {
        "" | "~" | "null" | "Null" | "NULL" => Meaning::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => Meaning::Bool(true),
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => Meaning::Bool(false),
        ".nan" | ".NaN" | ".NAN" => Meaning::Float(f64::NAN),
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Meaning::Float(f64::INFINITY),
        "-.inf" | "-.Inf" | "-.INF" => Meaning::Float(f64::NEG_INFINITY),
        _ => match plain.as_bytes()[0] {
            b'.' => number::parse_float(plain).map_or(Meaning::Text, Meaning::Float),
            b'+' | b'-' | b'0'..=b'9' => resolve_number(&plain.replace('_', "")),
            _ => Meaning::Text,
        },
    }
}

fn resolve_number(text: &str) -> Meaning {
    // go-yaml also takes a sign after the binary prefix.
    let signed_binary = || i64::from_str_radix(text.strip_prefix("0b")?, 2).ok().map(i128::from);
    match number::parse_integer(text).or_else(signed_binary) {
        Some(integer) => Meaning::Integer(integer),
        None => text.parse().ok().filter(|float: &f64| float.is_finite()).map_or(Meaning::Text, Meaning::Float),
    }
}

pub(super) fn is_timestamp(text: &str) -> bool {
    const LAYOUTS: [&str; 4] =
        ["2006-1-2", "2006-1-2T15:4:5.999999999Z07:00", "2006-1-2t15:4:5.999999999Z07:00", "2006-1-2 15:4:5.999999999"];
    matches!(text.as_bytes(), [b'0'..=b'9', _, _, _, b'-', ..])
        && text.bytes().all(|byte| byte.is_ascii_digit() || b"-+:., TtZ".contains(&byte))
        && LAYOUTS.iter().any(|layout| layout::parse(layout, text, Zone::utc()).is_some())
}

/// Such as `1:30`. Helm reads it as text, but quotes it for the parsers that do not.
fn is_sexagesimal(text: &str) -> bool {
    let text = text.strip_prefix(['+', '-']).unwrap_or(text);
    if !text.starts_with(|first: char| first.is_ascii_digit()) {
        return false;
    }
    let is_digits = |digits: &str| digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b'_');
    let is_place = |place: &str| matches!(place.as_bytes(), [b'0'..=b'9'] | [b'0'..=b'5', b'0'..=b'9']);
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    whole.split_once(':').is_some_and(|(first, rest)| is_digits(first) && rest.split(':').all(is_place))
        && is_digits(fraction)
}

/// Whether a parser might take the string for another type if it stood unquoted.
pub(super) fn resembles_other_type(text: &str) -> bool {
    resolve(text) != Meaning::Text || is_timestamp(text) || is_sexagesimal(text)
}

pub(super) fn float_text(float: f64) -> String {
    match float {
        f64::INFINITY => ".inf".into(),
        f64::NEG_INFINITY => "-.inf".into(),
        _ if float.is_nan() => ".nan".into(),
        _ => number::shortest(float),
    }
}
