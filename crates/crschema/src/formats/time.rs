//! Dates, times and durations. All results are in nanoseconds; instants count from 1970.

use gotemplate::parse_duration;
use jiff::civil::{Date, DateTime};

use crate::pattern::is_match;

pub const SECOND: i64 = 1_000_000_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

pub fn date(text: &str) -> Option<i128> {
    let date: Date = text.parse().ok().filter(|_| is_match!(r"^\d{4}-\d\d-\d\d$", text))?;
    Some(DateTime::from(date).duration_since(EPOCH).as_nanos())
}

/// The format `date-time`, which is laxer than RFC 3339.
pub fn is_date_time(text: &str) -> bool {
    let mut parts = text.split(['t', 'T']);
    parts.next().and_then(date).is_some()
        && parts
            .next()
            .is_some_and(|time| is_match!(r"^([01]\d|2[0-3])(:[0-5]\d){2}(.\d+)?([zZ]|[+-]\d\d:\d\d)$", time))
}

/// An instant in RFC 3339.
pub fn instant(text: &str) -> Option<i128> {
    if !is_match!(r"^[-\d]{10}T([01]\d|2[0-3])(:[0-5]\d){2}([.,]\d+)?(Z|[+-]([01]\d|2[0-4]):[0-5]\d)$", text) {
        return None;
    }
    let clock = |text: &str| -> Option<i64> {
        Some(text[..2].parse::<i64>().ok()? * HOUR + text[3..5].parse::<i64>().ok()? * MINUTE)
    };
    let (seconds, zone) = text[17..].split_at(text[17..].find(['Z', '+', '-'])?);
    let offset = if zone == "Z" { 0 } else { clock(&zone[1..])? * if zone.starts_with('-') { -1 } else { 1 } };
    Some(date(&text[..10])? + i128::from(clock(&text[11..])? - offset) + decimal_seconds(seconds)?)
}

fn decimal_seconds(decimal: &str) -> Option<i128> {
    let (whole, fraction) = decimal.split_once(['.', ',']).unwrap_or((decimal, ""));
    format!("{whole}{fraction:0<9.9}").parse().ok()
}

/// The format `duration`, which also takes any text that has something like `3 days` in it.
pub fn lenient_duration(text: &str) -> Option<i64> {
    const UNITS: [(&[&str], &str, i64); 8] = [
        (&["ns"], "nano", 1),
        (&["us", "µs"], "micro", 1000),
        (&["ms"], "milli", 1_000_000),
        (&["s"], "sec", SECOND),
        (&["m"], "min", MINUTE),
        (&["h", "hr"], "hour", HOUR),
        (&["d"], "day", 24 * HOUR),
        (&["w", "wk"], "week", 7 * 24 * HOUR),
    ];
    if let Some(exact) = parse_duration(text) {
        return Some(exact);
    }
    let (mut rest, mut total) = (text, None::<i64>);
    while let Some(start) = rest.find(|c: char| c.is_ascii_digit()) {
        let after = rest[start..].trim_start_matches(|c: char| c.is_ascii_digit());
        let amount = &rest[start..rest.len() - after.len()];
        let after = after.trim_ascii_start();
        rest = after.trim_start_matches(|c: char| c.is_ascii_alphabetic() || c == 'µ');
        let word = after[..after.len() - rest.len()].to_ascii_lowercase();
        if let Some((.., unit)) =
            UNITS.iter().find(|(short, stem, _)| short.contains(&&*word) || word.starts_with(stem))
        {
            total = Some(total.unwrap_or(0).wrapping_add(amount.parse::<i64>().ok()?.wrapping_mul(*unit)));
        }
    }
    total
}
