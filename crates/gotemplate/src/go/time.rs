//! `time.Time`. Go's years go far beyond jiff's, so jiff only supplies the zones.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::duration::{self, Duration, SECOND};
use super::layout;
use crate::{Error, Method, Object, Param, Value};

pub const PARAM: Param = Param::Named("time.Time");

pub const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const WEEKDAYS: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

const DAY: i64 = 86_400;
/// The first of January of the year 1, in Unix seconds.
const ZERO: i64 = -62_135_596_800;

#[derive(Clone)]
pub enum Zone {
    Rules(TimeZone),
    Fixed { name: String, offset: i64 },
}

impl Zone {
    pub fn utc() -> Self {
        Self::Rules(TimeZone::UTC)
    }

    pub fn local() -> Self {
        Self::Rules(TimeZone::try_system().unwrap_or(TimeZone::UTC))
    }

    /// An unknown name gives UTC.
    pub fn named(name: &str) -> Self {
        match name {
            "Local" => Self::local(),
            // Unlike jiff, Go minds the case.
            _ => TimeZone::get(name)
                .ok()
                .filter(|zone| zone.iana_name() == Some(name))
                .map_or_else(Self::utc, Self::Rules),
        }
    }

    /// The abbreviation, and the seconds east of UTC, at a Unix time.
    pub fn at(&self, seconds: i64) -> (String, i64) {
        match self {
            Self::Fixed { name, offset } => (name.clone(), *offset),
            Self::Rules(rules) => {
                // The calendar repeats every 400 years, and with it a zone's last rule.
                let cycle = 146_097 * DAY;
                let seconds = if seconds > cycle { cycle + seconds % cycle } else { seconds };
                let info = rules.to_offset_info(Timestamp::from_second(seconds).unwrap_or(Timestamp::MIN));
                (info.abbreviation().to_owned(), info.offset().seconds().into())
            }
        }
    }
}

#[derive(Clone)]
pub struct Time {
    /// Nanoseconds since the Unix epoch.
    pub instant: i128,
    pub zone: Zone,
}

/// A time as the calendar and clock of its zone show it.
#[derive(Default)]
pub struct Civil {
    pub year: i64,
    pub month: i64,
    pub day: i64,
    pub hour: i64,
    pub minute: i64,
    pub second: i64,
    pub nanosecond: i64,
}

impl Civil {
    /// Days since 1970. A month or day out of range carries over.
    pub fn days(&self) -> i128 {
        // Years start in March here, which puts the leap day last.
        let months = i128::from(self.year) * 12 + i128::from(self.month) - 3;
        let (year, month) = (months.div_euclid(12), months.rem_euclid(12));
        let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
        year * 365 + leap_days + (153 * month + 2) / 5 + i128::from(self.day) - 719_469
    }

    pub fn weekday(&self) -> usize {
        (self.days() + 4).rem_euclid(7) as usize
    }

    pub fn year_day(&self) -> i64 {
        (self.days() - Self { year: self.year, month: 1, ..Self::default() }.days()) as i64
    }

    fn clock_seconds(&self) -> i64 {
        self.hour * 3600 + self.minute * 60 + self.second
    }
}

impl Time {
    pub fn now() -> Self {
        Self { instant: Timestamp::now().as_nanosecond(), zone: Zone::local() }
    }

    pub fn zero() -> Self {
        Self::from_unix(ZERO, Zone::utc())
    }

    pub fn from_unix(seconds: i64, zone: Zone) -> Self {
        Self { instant: i128::from(seconds) * i128::from(SECOND), zone }
    }

    pub fn from_civil(civil: &Civil, zone: Zone) -> Self {
        let wall = (civil.days() * i128::from(DAY) + i128::from(civil.clock_seconds())) as i64;
        let offset = zone.at(wall.wrapping_sub(zone.at(wall).1)).1;
        Self::from_unix(wall.wrapping_sub(offset), zone).add(civil.nanosecond)
    }

    pub fn unix(&self) -> i64 {
        self.instant.div_euclid(SECOND.into()) as i64
    }

    pub fn add(&self, nanoseconds: i64) -> Self {
        Self { instant: self.instant + i128::from(nanoseconds), zone: self.zone.clone() }
    }

    pub fn since(&self, earlier: &Self) -> Duration {
        Duration::saturating(self.instant - earlier.instant)
    }

    pub fn in_zone(&self, zone: Zone) -> Self {
        Self { instant: self.instant, zone }
    }

    pub fn civil(&self) -> Civil {
        let wall = self.unix().wrapping_add(self.zone.at(self.unix()).1);
        let (days, clock) = (wall.div_euclid(DAY), wall.rem_euclid(DAY));
        let start = |year, month| Civil { year, month, day: 1, ..Civil::default() }.days() as i64;
        // 400 years have 146,097 days, so this is at most one year off.
        let guess = 1970 + (days * 400).div_euclid(146_097);
        let year = (guess - 1..=guess + 1).rfind(|&year| start(year, 1) <= days).unwrap_or(guess);
        let month = (1..=12).rfind(|&month| start(year, month) <= days).unwrap_or(1);
        Civil {
            year,
            month,
            day: days - start(year, month) + 1,
            hour: clock / 3600,
            minute: clock / 60 % 60,
            second: clock % 60,
            nanosecond: self.instant.rem_euclid(SECOND.into()) as i64,
        }
    }

    pub fn to_rfc3339(&self) -> String {
        layout::format(self, "2006-01-02T15:04:05.999999999Z07:00")
    }

    /// An argument that the signature has shown to be a time.
    pub fn of(value: &Value) -> Self {
        value.downcast().cloned().unwrap_or_else(Self::zero)
    }

    /// The multiple of `step` since the zero time that lies at or before this time plus `bias`.
    fn floor(&self, step: i64, bias: i64) -> Self {
        let since_zero = self.instant + i128::from(bias) - Self::zero().instant;
        if step <= 0 { self.clone() } else { self.add(bias - since_zero.rem_euclid(step.into()) as i64) }
    }

    fn add_date(&self, amounts: &[Value]) -> Self {
        let mut civil = self.civil();
        for (part, amount) in [&mut civil.year, &mut civil.month, &mut civil.day].into_iter().zip(amounts) {
            *part = part.wrapping_add(amount.int());
        }
        Self::from_civil(&civil, self.zone.clone())
    }
}

fn part(time: &Value, pick: fn(Civil) -> i64) -> Result<Value, Error> {
    Ok(Value::Int(pick(Time::of(time).civil())))
}

fn unix_in(time: &Value, unit: i64) -> Result<Value, Error> {
    Ok(Value::Int64(Time::of(time).instant.div_euclid(unit.into()) as i64))
}

fn compare(time: &Value, other: &Value) -> std::cmp::Ordering {
    Time::of(time).instant.cmp(&Time::of(other).instant)
}

fn object(object: impl Object) -> Result<Value, Error> {
    Ok(Value::object(object))
}

const STRING: Method = Method {
    name: "String",
    params: &[],
    call: |value, _| super::fmt::sprint(std::slice::from_ref(value)).map(Value::from),
};

const METHODS: &[Method] = &[
    STRING,
    Method { name: "Year", params: &[], call: |t, _| part(t, |civil| civil.year) },
    Method { name: "Day", params: &[], call: |t, _| part(t, |civil| civil.day) },
    Method { name: "YearDay", params: &[], call: |t, _| part(t, |civil| civil.year_day()) },
    Method { name: "Hour", params: &[], call: |t, _| part(t, |civil| civil.hour) },
    Method { name: "Minute", params: &[], call: |t, _| part(t, |civil| civil.minute) },
    Method { name: "Second", params: &[], call: |t, _| part(t, |civil| civil.second) },
    Method { name: "Nanosecond", params: &[], call: |t, _| part(t, |civil| civil.nanosecond) },
    Method { name: "Month", params: &[], call: |t, _| object(Named::Month(Time::of(t).civil().month as usize)) },
    Method { name: "Weekday", params: &[], call: |t, _| object(Named::Weekday(Time::of(t).civil().weekday())) },
    Method { name: "Unix", params: &[], call: |t, _| unix_in(t, SECOND) },
    Method { name: "UnixMilli", params: &[], call: |t, _| unix_in(t, 1_000_000) },
    Method { name: "UnixMicro", params: &[], call: |t, _| unix_in(t, 1000) },
    Method { name: "UnixNano", params: &[], call: |t, _| unix_in(t, 1) },
    Method { name: "UTC", params: &[], call: |t, _| object(Time::of(t).in_zone(Zone::utc())) },
    Method { name: "Local", params: &[], call: |t, _| object(Time::of(t).in_zone(Zone::local())) },
    Method { name: "IsZero", params: &[], call: |t, _| Ok((Time::of(t).instant == Time::zero().instant).into()) },
    Method {
        name: "Format",
        params: &[Param::Str],
        call: |t, a| Ok(layout::format(&Time::of(t), &a[0].text()).into()),
    },
    Method { name: "After", params: &[PARAM], call: |t, a| Ok(compare(t, &a[0]).is_gt().into()) },
    Method { name: "Before", params: &[PARAM], call: |t, a| Ok(compare(t, &a[0]).is_lt().into()) },
    Method { name: "Equal", params: &[PARAM], call: |t, a| Ok(compare(t, &a[0]).is_eq().into()) },
    Method { name: "Compare", params: &[PARAM], call: |t, a| Ok(Value::Int(compare(t, &a[0]) as i64)) },
    Method { name: "Sub", params: &[PARAM], call: |t, a| object(Time::of(t).since(&Time::of(&a[0]))) },
    Method { name: "Add", params: &[duration::PARAM], call: |t, a| object(Time::of(t).add(a[0].int())) },
    Method { name: "AddDate", params: &[Param::Int; 3], call: |t, a| object(Time::of(t).add_date(a)) },
    Method { name: "Truncate", params: &[duration::PARAM], call: |t, a| object(Time::of(t).floor(a[0].int(), 0)) },
    Method {
        name: "Round",
        params: &[duration::PARAM],
        call: |t, a| object(Time::of(t).floor(a[0].int(), a[0].int() / 2)),
    },
];

impl Object for Time {
    fn type_name(&self) -> &'static str {
        "time.Time"
    }

    fn methods(&self) -> &'static [Method] {
        METHODS
    }

    fn to_text(&self) -> Option<String> {
        Some(layout::format(self, "2006-01-02 15:04:05.999999999 -0700 MST"))
    }

    fn marshal(&self) -> Option<Value> {
        Some(self.to_rfc3339().into())
    }
}

/// A number that prints as a name.
pub enum Named {
    Month(usize),
    Weekday(usize),
}

impl Object for Named {
    fn type_name(&self) -> &'static str {
        if matches!(self, Self::Month(_)) { "time.Month" } else { "time.Weekday" }
    }

    fn kind(&self) -> &'static str {
        "int"
    }

    fn methods(&self) -> &'static [Method] {
        &[STRING]
    }

    fn number(&self) -> Option<i64> {
        let (Self::Month(number) | Self::Weekday(number)) = self;
        Some(*number as i64)
    }

    fn to_text(&self) -> Option<String> {
        Some(match self {
            Self::Month(month) => MONTHS[month - 1].to_owned(),
            Self::Weekday(weekday) => WEEKDAYS[*weekday].to_owned(),
        })
    }
}
