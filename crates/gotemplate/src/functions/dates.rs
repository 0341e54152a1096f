//! Times and durations.

use super::{Library, Outcome, numbers, ok};
use crate::Param::{Any, Str};
use crate::go::duration::{Duration, HOUR, MINUTE, SECOND, parse_duration};
use crate::go::layout;
use crate::go::time::{self, Time, Zone};
use crate::{Error, Value};

pub(super) fn register(library: &mut Library) {
    library.add("now", &[], |_| Ok(Value::object(Time::now())));
    library.add("date", &[Str, Any], |a| format(&a[1], &a[0].text(), "Local"));
    library.add("dateInZone date_in_zone", &[Str, Any, Str], |a| format(&a[1], &a[0].text(), &a[2].text()));
    library.add("htmlDate", &[Any], |a| format(&a[0], "2006-01-02", "Local"));
    library.add("htmlDateInZone", &[Any, Str], |a| format(&a[0], "2006-01-02", &a[1].text()));
    library.add("unixEpoch", &[time::PARAM], |a| ok(Time::of(&a[0]).unix().to_string()));
    library.add("toDate", &[Str, Str], |a| parse(a).or_else(|_| Ok(Value::object(Time::zero()))));
    library.add("mustToDate", &[Str, Str], parse);
    library.add("dateModify date_modify", &[Str, time::PARAM], |a| modify(a).or_else(|_| Ok(a[1].clone())));
    library.add("mustDateModify must_date_modify", &[Str, time::PARAM], modify);

    library.add("ago", &[Any], |a| ok(Time::now().since(&time_or_now(&a[0])).round(SECOND).to_string()));
    library.add("duration", &[Any], |a| {
        let seconds = if let Value::Int64(seconds) = a[0] { seconds } else { numbers::atoi(&a[0].text()) };
        ok(Duration(seconds.wrapping_mul(SECOND)).to_string())
    });
    library.add("durationRound", &[Any], |a| ok(largest_unit(&a[0])));
}

fn time_or_now(value: &Value) -> Time {
    match value {
        Value::Int(seconds) | Value::Int64(seconds) => Time::from_unix(*seconds, Zone::utc()),
        _ => value.downcast().cloned().unwrap_or_else(Time::now),
    }
}

fn format(time: &Value, layout: &str, zone: &str) -> Outcome {
    ok(layout::format(&time_or_now(time).in_zone(Zone::named(zone)), layout))
}

fn parse(arguments: &[Value]) -> Outcome {
    let layout = arguments[0].text();
    let time = layout::parse(&layout, &arguments[1].text(), Zone::local());
    time.map(Value::object).ok_or_else(|| Error::new(format!("the text is not a time in the layout {layout:?}")))
}

fn modify(arguments: &[Value]) -> Outcome {
    let change = parse_duration(&arguments[0].text())
        .map(Duration)
        .ok_or_else(|| Error::new("expected a duration such as -1h30m"))?;
    Ok(Value::object(Time::of(&arguments[1]).add(change.0)))
}

fn largest_unit(value: &Value) -> String {
    const DAY: i64 = 24 * HOUR;
    let nanoseconds = match (value, value.downcast()) {
        (Value::Int64(nanoseconds), _) => *nanoseconds,
        (_, Some(time)) => Time::now().since(time).0,
        _ => parse_duration(&value.text()).unwrap_or(0),
    };
    let size = nanoseconds.saturating_abs();
    let units = [(365 * DAY, "y"), (30 * DAY, "mo"), (DAY, "d"), (HOUR, "h"), (MINUTE, "m"), (SECOND, "s")];
    units.iter().find(|unit| size > unit.0).map_or_else(|| "0s".into(), |(unit, name)| format!("{}{name}", size / unit))
}
