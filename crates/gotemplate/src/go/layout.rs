//! Go's time layouts, which spell a format as the time `Mon Jan 2 15:04:05 MST 2006`.

use super::number;
use super::time::{Civil, MONTHS, Time, WEEKDAYS, Zone};

#[derive(Clone, Copy, PartialEq)]
enum Part<'a> {
    Literal(&'a str),
    /// One of [`FIELDS`].
    Field(&'static str),
    /// One of [`OFFSETS`], after `-`, or after `Z` if UTC is written so.
    Offset {
        shape: &'static str,
        has_z: bool,
    },
    /// `.000`, or `.999` if trailing zeros are dropped.
    Fraction(&'a str),
}

/// A longer spelling comes before any that it starts with.
const FIELDS: [&str; 23] = [
    "January", "Jan", "Monday", "Mon", "MST", "01", "02", "03", "04", "05", "06", "002", "15", "1", "2006", "2", "_2",
    "__2", "3", "4", "5", "PM", "pm",
];
const OFFSETS: [&str; 5] = ["070000", "07:00:00", "0700", "07:00", "07"];

fn parts(mut layout: &str) -> impl Iterator<Item = Part<'_>> {
    std::iter::from_fn(move || {
        let first = layout.chars().next()?.len_utf8();
        let (part, length) = part_at(layout).unwrap_or((Part::Literal(&layout[..first]), first));
        layout = &layout[length..];
        Some(part)
    })
}

fn part_at(layout: &str) -> Option<(Part<'_>, usize)> {
    match layout.as_bytes() {
        [sign @ (b'-' | b'Z'), ..] => {
            let shape = OFFSETS.into_iter().find(|shape| layout[1..].starts_with(shape))?;
            Some((Part::Offset { shape, has_z: *sign == b'Z' }, shape.len() + 1))
        }
        [b'.' | b',', digit @ (b'0' | b'9'), ..] => {
            let after = layout[1..].trim_start_matches(char::from(*digit));
            let length = layout.len() - after.len();
            (!after.starts_with(|next: char| next.is_ascii_digit()))
                .then(|| (Part::Fraction(&layout[..length]), length))
        }
        _ if layout.starts_with("_2006") => None,
        _ => {
            let field = FIELDS.into_iter().find(|field| layout.starts_with(field))?;
            let goes_on = layout[field.len()..].starts_with(|next: char| next.is_ascii_lowercase());
            (!(goes_on && matches!(field, "Jan" | "Mon"))).then_some((Part::Field(field), field.len()))
        }
    }
}

pub fn format(time: &Time, layout: &str) -> String {
    let civil = time.civil();
    let (zone_name, offset) = time.zone.at(time.unix());
    let pieces = parts(layout).map(|part| match part {
        Part::Literal(text) => text.to_owned(),
        Part::Field("MST") if zone_name.is_empty() => format_offset(offset, "0700"),
        Part::Field("MST") => zone_name.clone(),
        Part::Field(field) => format_field(&civil, field),
        Part::Offset { has_z: true, .. } if offset == 0 => "Z".to_owned(),
        Part::Offset { shape, .. } => format_offset(offset, shape),
        Part::Fraction(shape) => {
            let mut fraction = format!("{}{:09}", &shape[..1], civil.nanosecond);
            fraction.truncate(shape.len());
            if shape.ends_with('9') {
                fraction.trim_end_matches('0').trim_end_matches(['.', ',']).into()
            } else {
                fraction
            }
        }
    });
    pieces.collect()
}

fn format_field(civil: &Civil, field: &str) -> String {
    let number = match field {
        "January" => return MONTHS[civil.month as usize - 1].into(),
        "Jan" => return MONTHS[civil.month as usize - 1][..3].into(),
        "Monday" => return WEEKDAYS[civil.weekday()].into(),
        "Mon" => return WEEKDAYS[civil.weekday()][..3].into(),
        "PM" => return if civil.hour < 12 { "AM" } else { "PM" }.into(),
        "pm" => return if civil.hour < 12 { "am" } else { "pm" }.into(),
        "2006" => civil.year,
        "06" => civil.year.abs() % 100,
        "1" | "01" => civil.month,
        "2" | "02" | "_2" => civil.day,
        "002" | "__2" => civil.year_day(),
        "15" => civil.hour,
        "3" | "03" => (civil.hour + 11) % 12 + 1,
        "4" | "04" => civil.minute,
        _ => civil.second,
    };
    let width = field.len() + usize::from(number < 0);
    if field.starts_with('_') { format!("{number:width$}") } else { format!("{number:0width$}") }
}

fn format_offset(offset: i64, shape: &str) -> String {
    let size = offset.abs();
    let numbers = [size / 3600, size / 60 % 60, size % 60].map(|number| format!("{number:02}"));
    let sign = if offset / 60 < 0 { '-' } else { '+' };
    format!("{sign}{}", numbers[..offset_numbers(shape)].join(if shape.contains(':') { ":" } else { "" }))
}

/// Reads `text`. A time that names no zone is taken to be in `zone`.
pub fn parse(layout: &str, text: &str, zone: Zone) -> Option<Time> {
    let civil = Civil { month: 1, day: 1, ..Civil::default() };
    let mut reader = Reader { rest: text.as_bytes(), civil, ..Reader::default() };
    let parts: Vec<_> = parts(layout).collect();
    for (index, part) in parts.iter().enumerate() {
        match *part {
            Part::Literal(" ") if index > 0 && parts[index - 1] == *part => {}
            Part::Literal(" ") => {
                reader.eat(" ").or(reader.rest.is_empty().then_some(()))?;
                while reader.eat(" ").is_some() {}
            }
            Part::Literal(literal) => reader.eat(literal)?,
            Part::Field(field) => {
                reader.field(field)?;
                // Seconds may have a fraction that the layout does not mention.
                let next = || parts[index + 1..].iter().find(|part| !matches!(part, Part::Literal(_)));
                if matches!(field, "5" | "05") && !matches!(next(), Some(Part::Fraction(_))) {
                    reader.fraction(None);
                }
            }
            Part::Offset { has_z: true, .. } if reader.eat("Z").is_some() => reader.zone_name = Some("UTC".into()),
            Part::Offset { shape, .. } => reader.offset(shape)?,
            Part::Fraction(shape) if shape.ends_with('9') => reader.fraction(None).unwrap_or(()),
            Part::Fraction(shape) => reader.fraction(Some(shape.len() - 1))?,
        }
    }
    reader.finish(zone)
}

#[derive(Default)]
struct Reader<'a> {
    rest: &'a [u8],
    civil: Civil,
    has_month: bool,
    has_day: bool,
    year_day: Option<i64>,
    is_afternoon: Option<bool>,
    offset: Option<i64>,
    zone_name: Option<String>,
}

impl Reader<'_> {
    fn eat(&mut self, literal: &str) -> Option<()> {
        self.rest = self.rest.strip_prefix(literal.as_bytes())?;
        Some(())
    }

    fn number(&mut self, fewest: usize, most: usize, range: std::ops::RangeInclusive<i64>) -> Option<i64> {
        let length = self.rest.iter().take(most).take_while(|byte| byte.is_ascii_digit()).count();
        let number = number::from_digits(self.rest.split_off(..length)?, 10)?.into();
        (length >= fewest && range.contains(&number)).then_some(number)
    }

    /// The position, from 1, of the name that comes next.
    fn name(&mut self, names: &[&str], is_short: bool) -> Option<i64> {
        let (name, position) =
            names.iter().map(|name| if is_short { &name[..3] } else { name }).zip(1..).find(|(name, _)| {
                self.rest.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name.as_bytes()))
            })?;
        self.rest = &self.rest[name.len()..];
        Some(position)
    }

    fn field(&mut self, field: &str) -> Option<()> {
        let fewest = if field.starts_with('0') { field.len() } else { 1 };
        for _ in field.matches('_') {
            self.eat(" ");
        }
        match field {
            "January" | "Jan" => (self.civil.month, self.has_month) = (self.name(&MONTHS, field == "Jan")?, true),
            "Monday" | "Mon" => self.name(&WEEKDAYS, field == "Mon").map(drop)?,
            "MST" => self.zone_name()?,
            "PM" | "pm" if self.eat(field).is_some() => self.is_afternoon = Some(true),
            "PM" | "pm" => {
                self.is_afternoon = self.eat(if field == "PM" { "AM" } else { "am" }).map(|()| Some(false))?
            }
            "2006" => self.civil.year = self.number(4, 4, 0..=9999)?,
            "06" => {
                self.civil.year = self.number(2, 2, 0..=99).map(|year| year + if year < 69 { 2000 } else { 1900 })?
            }
            "1" | "01" => (self.civil.month, self.has_month) = (self.number(fewest, 2, 1..=12)?, true),
            "2" | "02" | "_2" => (self.civil.day, self.has_day) = (self.number(fewest, 2, 1..=31)?, true),
            "002" | "__2" => self.year_day = Some(self.number(fewest, 3, 1..=366)?),
            "15" => self.civil.hour = self.number(1, 2, 0..=23)?,
            "3" | "03" => self.civil.hour = self.number(fewest, 2, 0..=12)?,
            "4" | "04" => self.civil.minute = self.number(fewest, 2, 0..=59)?,
            _ => self.civil.second = self.number(fewest, 2, 0..=59)?,
        }
        Some(())
    }

    fn fraction(&mut self, exact_length: Option<usize>) -> Option<()> {
        let [b'.' | b',', after @ ..] = self.rest else { return None };
        let available = after.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let length = exact_length.unwrap_or(available.max(1));
        let digits = after[..available].get(..length)?;
        let digits = &digits[..length.min(9)];
        self.civil.nanosecond = i64::from(number::from_digits(digits, 10)?) * 10i64.pow(9 - digits.len() as u32);
        self.rest = &after[length..];
        Some(())
    }

    fn offset(&mut self, shape: &str) -> Option<()> {
        let sign = self.eat("+").map(|()| 1).or_else(|| self.eat("-").map(|()| -1))?;
        let mut seconds = 3600 * self.number(2, 2, 0..=24)?;
        for unit in [60, 1].into_iter().take(offset_numbers(shape) - 1) {
            self.eat(if shape.contains(':') { ":" } else { "" })?;
            seconds += unit * self.number(2, 2, 0..=60)?;
        }
        self.offset = Some(sign * seconds);
        Some(())
    }

    fn zone_name(&mut self) -> Option<()> {
        let signed_hours = |text: &[u8]| {
            let [b'+' | b'-', after @ ..] = text else { return None };
            let length = after.iter().take_while(|byte| byte.is_ascii_digit()).count();
            (length > 0 && number::from_digits(&after[..length], 10)? <= 23).then_some(length + 1)
        };
        let capitals = self.rest.iter().take_while(|byte| byte.is_ascii_uppercase()).count();
        let length = match self.rest {
            [b'U', b'T', b'C', ..] => 3,
            [b'G', b'M', b'T', after @ ..] => 3 + signed_hours(after).unwrap_or(0),
            [b'C', b'h', b'S', b'T', ..] | [b'M', b'e', b'S', b'T', ..] => 4,
            [b'W', b'I', b'T', b'A', ..] if capitals == 4 => 4,
            _ if capitals == 3 || (matches!(capitals, 4 | 5) && self.rest[capitals - 1] == b'T') => capitals,
            _ => signed_hours(self.rest).filter(|_| self.rest.len() >= 3)?,
        };
        self.zone_name = Some(String::from_utf8_lossy(self.rest.split_off(..length)?).into_owned());
        Some(())
    }

    fn finish(mut self, zone: Zone) -> Option<Time> {
        let civil = &mut self.civil;
        match self.is_afternoon {
            Some(true) if civil.hour < 12 => civil.hour += 12,
            Some(false) if civil.hour == 12 => civil.hour = 0,
            _ => {}
        }
        let (month, day) = (civil.month, civil.day);
        if let Some(year_day) = self.year_day {
            (civil.month, civil.day) = (1, year_day);
        }
        let as_utc = Time::from_civil(civil, Zone::utc());
        let actual = as_utc.civil();
        let agrees = (!self.has_month || actual.month == month) && (!self.has_day || actual.day == day);
        if !self.rest.is_empty() || actual.year != civil.year || !agrees {
            return None;
        }
        let in_zone = Time::from_civil(civil, zone.clone());
        Some(match (self.offset, self.zone_name) {
            (_, Some(name)) if name == "UTC" => as_utc,
            (None, None) => in_zone,
            (None, Some(name)) if zone.at(in_zone.unix()).0 == name => in_zone,
            // Go keeps an unknown abbreviation, but reads the clock as UTC.
            (None, Some(name)) => {
                let hours = name.strip_prefix("GMT").and_then(|hours| hours.parse::<i64>().ok()).unwrap_or(0);
                as_utc.in_zone(Zone::Fixed { name, offset: hours * 3600 })
            }
            (Some(offset), name) => {
                let time = Time::from_civil(civil, Zone::Fixed { name: name.clone().unwrap_or_default(), offset });
                let (local_name, local_offset) = zone.at(time.unix());
                if local_offset == offset && name.is_none_or(|name| name == local_name) {
                    time.in_zone(zone)
                } else {
                    time
                }
            }
        })
    }
}

/// How many of hours, minutes and seconds an offset of this shape has.
fn offset_numbers(shape: &str) -> usize {
    shape.bytes().filter(u8::is_ascii_digit).count() / 2
}
