//! Timestamps and durations.

use gotemplate::parse_duration;
use jiff::SignedDuration;
use jiff::civil::DateTime;

use super::mismatch;
use crate::formats::time::{self, EPOCH, HOUR, MINUTE, SECOND};
use crate::pattern::is_match;
use crate::rules::value::Val::{self, Duration, Int, Text, Timestamp};
use crate::rules::{Fault, OVERFLOW, Outcome};

pub const NAMES: &str = "timestamp duration getFullYear getMonth getDayOfYear getDayOfMonth getDate getDayOfWeek \
    getHours getMinutes getSeconds getMilliseconds";

/// The start of the year 1, and of the year 10000.
pub const EARLIEST: i128 = -62_135_596_800 * SECOND as i128;
const END: i128 = 253_402_300_800 * SECOND as i128;

pub fn timestamp<'a>(nanos: i128) -> Outcome<Val<'a>> {
    if (EARLIEST..END).contains(&nanos) { Ok(Timestamp(nanos)) } else { Err(OVERFLOW) }
}

pub fn call<'a>(name: &str, args: &[Val<'a>]) -> Outcome<Val<'a>> {
    Ok(match (name, args) {
        ("timestamp", [value @ Timestamp(_)]) | ("duration", [value @ Duration(_)]) => value.clone(),
        ("timestamp", [Text(text)]) => timestamp(time::instant(text).ok_or(Fault::Error("a text is no timestamp"))?)?,
        ("timestamp", [Int(seconds)]) => timestamp(i128::from(*seconds) * i128::from(SECOND))?,
        ("duration", [Text(text)]) => Duration(parse_duration(text).ok_or(Fault::Error("a text is no duration"))?),
        ("duration", [Int(_)]) => return Err(Fault::Unsupported("it makes a duration of an integer")),
        ("getHours", [Duration(nanos)]) => Int(nanos / HOUR),
        ("getMinutes", [Duration(nanos)]) => Int(nanos / MINUTE),
        ("getSeconds", [Duration(nanos)]) => Int(nanos / SECOND),
        ("getMilliseconds", [Duration(nanos)]) => Int(nanos / 1_000_000),
        (_, [Timestamp(nanos)]) => part(name, *nanos, "UTC")?,
        (_, [Timestamp(nanos), Text(zone)]) => part(name, *nanos, zone)?,
        _ => return Err(mismatch(args)),
    })
}

fn part<'a>(name: &str, nanos: i128, zone: &str) -> Outcome<Val<'a>> {
    let time = local(nanos, zone).ok_or(Fault::Unsupported("its time zone is unknown here"))?;
    Ok(Int(match name {
        "getFullYear" => time.year().into(),
        "getMonth" => (time.month() - 1).into(),
        "getDayOfYear" => (time.day_of_year() - 1).into(),
        "getDayOfMonth" => (time.day() - 1).into(),
        "getDate" => time.day().into(),
        "getDayOfWeek" => time.weekday().to_sunday_zero_offset().into(),
        "getHours" => time.hour().into(),
        "getMinutes" => time.minute().into(),
        "getSeconds" => time.second().into(),
        "getMilliseconds" => time.millisecond().into(),
        _ => return Err(mismatch(&[])),
    }))
}

fn local(nanos: i128, zone: &str) -> Option<DateTime> {
    let offset = match zone {
        "UTC" => 0,
        _ if is_match!(r"^[+-]?\d\d:\d\d$", zone) => parse_duration(&format!("{}m", zone.replace(':', "h")))?,
        _ => return Some(jiff::Timestamp::from_nanosecond(nanos).ok()?.in_tz(zone).ok()?.datetime()),
    };
    EPOCH.checked_add(SignedDuration::from_nanos_i128(nanos + i128::from(offset))).ok()
}
