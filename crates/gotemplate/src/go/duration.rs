//! `time.Duration`.

use crate::{Method, Object, Param, Value};

pub const SECOND: i64 = 1_000_000_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;

pub const PARAM: Param = Param::Named("time.Duration");

/// Nanoseconds.
#[derive(Clone, Copy)]
pub struct Duration(pub i64);

/// The nanoseconds of a duration such as `-1h30.5m`, as Go's `time.ParseDuration` reads it.
pub fn parse_duration(text: &str) -> Option<i64> {
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    if rest == "0" {
        return Some(0);
    }
    let mut total = 0i128;
    loop {
        let is_numeric = |character: char| character.is_ascii_digit() || character == '.';
        let (amount, after) = rest.split_at(rest.find(|character| !is_numeric(character))?);
        let (unit, after) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
        total = total.checked_add(nanoseconds(amount, unit)?)?;
        rest = after;
        if rest.is_empty() {
            return i64::try_from(if text.starts_with('-') { -total } else { total }).ok();
        }
    }
}

impl Duration {
    /// The nearest multiple of `step`; halves go away from zero.
    pub fn round(self, step: i64) -> Self {
        if step <= 0 {
            return self;
        }
        let (value, step) = (i128::from(self.0), i128::from(step));
        Self::saturating((2 * value + value.signum() * step) / (2 * step) * step)
    }

    pub fn saturating(nanoseconds: i128) -> Self {
        Self(nanoseconds.clamp(i64::MIN.into(), i64::MAX.into()) as i64)
    }
}

fn nanoseconds(amount: &str, unit: &str) -> Option<i128> {
    let unit = match unit {
        "ns" => 1,
        "us" | "µs" | "μs" => 1000,
        "ms" => 1_000_000,
        "s" => SECOND,
        "m" => MINUTE,
        "h" => HOUR,
        _ => return None,
    };
    let (whole, fraction) = amount.split_once('.').unwrap_or((amount, ""));
    if fraction.contains('.') || (whole.is_empty() && fraction.is_empty()) {
        return None;
    }
    let whole = if whole.is_empty() { 0 } else { whole.parse::<u64>().ok()? };
    // Go rounds through a float, from as many digits as fit in 63 bits.
    let prefixes = fraction.bytes().scan((0i64, 1f64), |(digits, scale), digit| {
        (*digits, *scale) = (digits.checked_mul(10)?.checked_add((digit - b'0').into())?, *scale * 10.0);
        Some(*digits as f64 * (unit as f64 / *scale))
    });
    Some(i128::from(whole) * i128::from(unit) + prefixes.last().unwrap_or(0.0) as i128)
}

impl std::fmt::Display for Duration {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let decimal = |value: u64, places: usize| {
            let scale = 10u64.pow(places as u32);
            format!("{}.{:0places$}", value / scale, value % scale)
                .trim_end_matches('0')
                .trim_end_matches('.')
                .to_owned()
        };
        let size = self.0.unsigned_abs();
        let (minutes, seconds) = (size / MINUTE as u64, decimal(size % MINUTE as u64, 9));
        f.write_str(if self.0 < 0 { "-" } else { "" })?;
        match (size, minutes) {
            (1..1000, _) => write!(f, "{size}ns"),
            (1000..1_000_000, _) => write!(f, "{}µs", decimal(size, 3)),
            (1_000_000..1_000_000_000, _) => write!(f, "{}ms", decimal(size, 6)),
            (_, 0) => write!(f, "{seconds}s"),
            (_, 1..60) => write!(f, "{minutes}m{seconds}s"),
            _ => write!(f, "{}h{}m{seconds}s", minutes / 60, minutes % 60),
        }
    }
}

fn in_units(duration: &Value, unit: i64) -> Value {
    Value::Float((duration.int() / unit) as f64 + (duration.int() % unit) as f64 / unit as f64)
}

impl Object for Duration {
    fn type_name(&self) -> &'static str {
        "time.Duration"
    }

    fn kind(&self) -> &'static str {
        "int64"
    }

    fn number(&self) -> Option<i64> {
        Some(self.0)
    }

    fn to_text(&self) -> Option<String> {
        Some(self.to_string())
    }

    fn methods(&self) -> &'static [Method] {
        &[
            Method { name: "Abs", params: &[], call: |d, _| Ok(Value::object(Self(d.int().saturating_abs()))) },
            Method { name: "Hours", params: &[], call: |d, _| Ok(in_units(d, HOUR)) },
            Method { name: "Minutes", params: &[], call: |d, _| Ok(in_units(d, MINUTE)) },
            Method { name: "Seconds", params: &[], call: |d, _| Ok(in_units(d, SECOND)) },
            Method { name: "Milliseconds", params: &[], call: |d, _| Ok(Value::Int64(d.int() / 1_000_000)) },
            Method { name: "Microseconds", params: &[], call: |d, _| Ok(Value::Int64(d.int() / 1000)) },
            Method { name: "Nanoseconds", params: &[], call: |d, _| Ok(Value::Int64(d.int())) },
            Method { name: "String", params: &[], call: |d, _| Ok(Self(d.int()).to_string().into()) },
            Method { name: "Round", params: &[PARAM], call: |d, a| Ok(Value::object(Self(d.int()).round(a[0].int()))) },
            Method {
                name: "Truncate",
                params: &[PARAM],
                call: |d, a| Ok(Value::object(Self(d.int() - d.int() % a[0].int().max(1)))),
            },
        ]
    }
}
