//! Quantities and semantic versions, which share their comparisons.

use std::cmp::Ordering;

use semver::Version;

use super::mismatch;
use crate::pattern::is_match;
use crate::rules::value::Val::{self, Bool, Int, Semver, Text};
use crate::rules::{Fault, Outcome};

pub const NAMES: &str = "quantity isQuantity sign isInteger asInteger asApproximateFloat add sub \
    semver isSemver major minor patch isLessThan isGreaterThan compareTo";

const ONE: i128 = 1_000_000_000;
const TOO_LARGE: Fault = Fault::Unsupported("a quantity is too large");

#[derive(Clone, Copy)]
pub struct Quantity {
    pub nanos: i128,
    /// The server goes by how a quantity is written: `1000m` and `1.5Gi` are no integers to it.
    is_written_whole: bool,
}

pub fn call<'a>(name: &str, args: &[Val<'a>]) -> Outcome<Val<'a>> {
    Ok(match (name, args) {
        ("quantity", [Text(text)]) => Val::Quantity(Quantity::parse(text)?),
        ("isQuantity", [Text(text)]) => Bool(!matches!(Quantity::parse(text), Err(Fault::Error(_)))),
        ("sign", [Val::Quantity(amount)]) => Int(amount.nanos.signum() as i64),
        ("isInteger", [Val::Quantity(amount)]) => Bool(amount.integer().is_some()),
        ("asInteger", [Val::Quantity(amount)]) => {
            Int(amount.integer().ok_or(Fault::Error("a quantity is no integer"))?)
        }
        ("asApproximateFloat", [Val::Quantity(amount)]) => Val::Double(amount.nanos as f64 / ONE as f64),
        ("add" | "sub", [left @ Val::Quantity(_), Int(right)]) => call(
            name,
            &[left.clone(), Val::Quantity(Quantity { nanos: i128::from(*right) * ONE, is_written_whole: true })],
        )?,
        ("add" | "sub", [Val::Quantity(left), Val::Quantity(right)]) => Val::Quantity(Quantity {
            nanos: left.nanos.checked_add(if name == "add" { right.nanos } else { -right.nanos }).ok_or(TOO_LARGE)?,
            is_written_whole: left.is_written_whole && right.is_written_whole,
        }),
        ("semver" | "isSemver", [text @ Text(_)]) => call(name, &[text.clone(), Bool(false)])?,
        ("semver", [Text(text), Bool(tidy)]) => {
            Semver(version(text, *tidy).ok_or(Fault::Error("a text is no semantic version"))?.into())
        }
        ("isSemver", [Text(text), Bool(tidy)]) => Bool(version(text, *tidy).is_some()),
        ("major", [Semver(version)]) => Int(version.major as i64),
        ("minor", [Semver(version)]) => Int(version.minor as i64),
        ("patch", [Semver(version)]) => Int(version.patch as i64),
        ("isLessThan", _) => Bool(order(args)?.is_lt()),
        ("isGreaterThan", _) => Bool(order(args)?.is_gt()),
        ("compareTo", _) => Int(order(args)? as i64),
        _ => return Err(mismatch(args)),
    })
}

fn order(args: &[Val]) -> Outcome<Ordering> {
    match args {
        [Val::Quantity(left), Val::Quantity(right)] => Ok(left.nanos.cmp(&right.nanos)),
        [Semver(left), Semver(right)] => Ok(left.cmp_precedence(right)),
        _ => Err(mismatch(args)),
    }
}

/// Tidying drops a `v` and leading zeros, and fills in a missing minor and patch.
fn version(text: &str, tidy: bool) -> Option<Version> {
    if !tidy {
        return text.parse().ok();
    }
    let without_zeros = |part: &str| match part.trim_start_matches('0') {
        rest if part.is_empty() || rest.starts_with(|c: char| c.is_ascii_digit()) => rest.to_owned(),
        rest => format!("0{rest}"),
    };
    let mut parts: Vec<_> = text.strip_prefix('v').unwrap_or(text).splitn(3, '.').map(without_zeros).collect();
    parts.resize(3, "0".into());
    parts.join(".").parse().ok()
}

impl Quantity {
    fn integer(self) -> Option<i64> {
        (self.nanos / ONE).try_into().ok().filter(|_| self.is_written_whole)
    }

    fn parse(text: &str) -> Outcome<Self> {
        if text.is_empty() || !is_match!(r"^[+-]?\d*(\.\d*)?([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d+)?$", text) {
            return Err(Fault::Error("a text is no quantity"));
        }
        let (number, suffix) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let number = number.trim_start_matches(['+', '-', '0']);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let place = |letters: &str| suffix.get(..1).and_then(|letter| letters.find(letter)).map(|place| place as i64);
        let (twos, tens) = match suffix.len() {
            0 => (0, 0),
            1 => (0, place("num kMGTPE").map_or(0, |place| place * 3 - 9)),
            _ if suffix.ends_with('i') => (place(" KMGTPE").map_or(0, |place| place * 10), 0),
            _ => (0, suffix[1..].parse::<i32>().or(Err(TOO_LARGE))?.into()),
        };
        let scale = tens - fraction.len() as i64;
        let digits =
            format!("0{whole}{fraction}").parse::<u128>().ok().and_then(|digits| digits.checked_mul(1 << twos));
        let power = u32::try_from((scale + 9).abs()).ok().and_then(|exponent| 10_u128.checked_pow(exponent));
        let nanos = digits.zip(power).and_then(|(digits, power)| {
            if scale < -9 { Some(digits.div_ceil(power)) } else { digits.checked_mul(power) }
        });
        let mut nanos = nanos.and_then(|nanos| i128::try_from(nanos).ok()).ok_or(TOO_LARGE)?;
        if twos > 0 {
            nanos = nanos.min(i128::from(i64::MAX) * ONE);
        }
        let most_digits = if twos > 0 { 14 - twos * 3 / 10 } else { 18 };
        Ok(Self {
            nanos: if text.starts_with('-') { -nanos } else { nanos },
            is_written_whole: scale >= 0 && (whole.len().max(1) + fraction.len()) as i64 <= most_digits,
        })
    }
}
