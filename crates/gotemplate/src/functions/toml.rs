//! TOML, laid out as BurntSushi's encoder does it.

use toml::de::{DeTable, DeValue};

use super::{Outcome, ok};
use crate::go::time::{Civil, Time, Zone};
use crate::go::{layout, number, text};
use crate::limits::{self, Walk};
use crate::{Element, Error, List, Map, Str, Type, Value};

// The zones of dates and times that were written without an offset.
const LOCAL_DATE_TIME: &str = "datetime-local";
const LOCAL_DATE: &str = "date-local";
const LOCAL_TIME: &str = "time-local";

#[derive(Clone, Copy)]
pub(super) enum Floats {
    Fixed,
    Shortest,
}

pub(super) fn encode(value: &Value, floats: Floats) -> Outcome {
    let mut writer = Writer { out: Vec::new(), floats, path: Vec::new() };
    match shape(value)? {
        Shape::Absent if value.is_nil() => return Err(Error::new("cannot write a value that is not set")),
        Shape::Absent => {}
        Shape::Tables(_) => return Err(Error::new("toml: top-level values must be Go maps or structs")),
        Shape::Table => writer.table(value, &mut Walk::default())?,
        Shape::Inline => writer.inline(value, &mut Walk::default())?,
    }
    ok(writer.out)
}

enum Shape {
    Absent,
    Inline,
    Table,
    Tables(List),
}

fn is_table(value: &Value) -> bool {
    matches!(value, Value::Map(_)) || matches!(value, Value::Object(object) if object.marshal().is_none())
}

fn shape(value: &Value) -> Result<Shape, Error> {
    Ok(match value {
        _ if value.is_any_nil() => Shape::Absent,
        _ if is_table(value) => Shape::Table,
        Value::List(list) if list.iter().any(Value::is_any_nil) => {
            return Err(Error::new("toml: cannot encode array with nil element"));
        }
        Value::List(list) if !list.is_empty() && list.iter().all(is_table) => Shape::Tables(list.clone()),
        _ => Shape::Inline,
    })
}

/// A table's entries, with the tables among them last.
fn entries(table: &Value) -> Result<Vec<(Str, Value, Shape)>, Error> {
    let entries = match table {
        Value::Object(object) => object.fields().into_iter().map(|(name, field)| (name.into(), field)).collect(),
        _ => table.map().entries(),
    };
    let shaped = entries.into_iter().map(|(key, value)| shape(&value).map(|shape| (key, value, shape)));
    let mut shaped = shaped.collect::<Result<Vec<_>, _>>()?;
    shaped.sort_by_key(|entry| matches!(entry.2, Shape::Table | Shape::Tables(_)));
    Ok(shaped)
}

fn quoted(string: &[u8]) -> Vec<u8> {
    let mut out = vec![b'"'];
    for &byte in string {
        match text::CONTROL_ESCAPES.iter().find(|escape| escape.0 == byte && !b"av".contains(&escape.1)) {
            Some(escape) => out.extend([b'\\', escape.1]),
            None if byte == b'"' || byte == b'\\' => out.extend([b'\\', byte]),
            None if byte.is_ascii_control() => out.extend(format!("\\u{byte:04x}").bytes()),
            None => out.push(byte),
        }
    }
    out.push(b'"');
    out
}

fn key_text(key: &[u8]) -> Vec<u8> {
    let is_bare = !key.is_empty() && key.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(byte));
    if is_bare { key.to_vec() } else { quoted(key) }
}

struct Writer {
    out: Vec<u8>,
    floats: Floats,
    path: Vec<Vec<u8>>,
}

impl Writer {
    fn put(&mut self, text: &str) {
        self.out.extend_from_slice(text.as_bytes());
    }

    fn indent(&mut self) {
        self.put(&"  ".repeat(self.path.len() - 1));
    }

    fn header(&mut self, opener: &str, closer: &str, follows_gap: bool) {
        self.put(if follows_gap && !self.out.is_empty() { "\n" } else { "" });
        self.indent();
        self.put(opener);
        self.out.extend(self.path.join(&b'.'));
        self.put(closer);
    }

    fn table(&mut self, table: &Value, walk: &mut Walk) -> Result<(), Error> {
        limits::check_bytes(self.out.len())?;
        let entries = entries(table)?;
        walk.descend(entries.len(), |walk| {
            for (key, value, shape) in entries {
                self.path.push(key_text(&key));
                match shape {
                    Shape::Absent => {}
                    Shape::Inline => {
                        self.indent();
                        self.assignment(&key, &value, walk)?;
                        self.put("\n");
                    }
                    Shape::Table => {
                        self.header("[", "]\n", self.path.len() == 1);
                        self.table(&value, walk)?;
                    }
                    Shape::Tables(tables) => {
                        for table in tables.iter() {
                            self.header("[[", "]]\n", true);
                            self.table(table, walk)?;
                        }
                    }
                }
                self.path.pop();
            }
            Ok(())
        })
    }

    fn assignment(&mut self, key: &[u8], value: &Value, walk: &mut Walk) -> Result<(), Error> {
        self.out.extend(key_text(key));
        self.put(" = ");
        self.inline(value, walk)
    }

    fn inline(&mut self, value: &Value, walk: &mut Walk) -> Result<(), Error> {
        if let Some(items) = value.items() {
            shape(value)?;
            self.put("[");
            walk.descend(items.len(), |walk| {
                items.iter().enumerate().try_for_each(|(index, item)| {
                    self.put(if index > 0 { ", " } else { "" });
                    self.inline(item, walk)
                })
            })?;
            self.put("]");
        } else if is_table(value) {
            let entries = entries(value)?;
            self.put("{");
            // A nil is left out, but the comma before it stays.
            for (index, (key, item, _)) in entries.iter().enumerate().filter(|(_, entry)| !entry.1.is_any_nil()) {
                walk.descend(1, |walk| self.assignment(key, item, walk))?;
                self.put(if index + 1 < entries.len() { ", " } else { "" });
            }
            self.put("}");
        } else {
            self.scalar(value)?;
        }
        limits::check_bytes(self.out.len())
    }

    fn scalar(&mut self, value: &Value) -> Result<(), Error> {
        match (value, value.downcast::<Time>()) {
            (_, Some(time)) => self.put(&match time.zone.at(0).0.as_str() {
                LOCAL_DATE_TIME => layout::format(time, "2006-01-02T15:04:05.999999999"),
                LOCAL_DATE => layout::format(time, "2006-01-02"),
                LOCAL_TIME => layout::format(time, "15:04:05.999999999"),
                _ => time.to_rfc3339(),
            }),
            (Value::Str(string), _) => self.out.extend(quoted(string)),
            (Value::Float(float), _) if !float.is_finite() => self.put(&float.to_string().to_lowercase()),
            (Value::Float(float), _) => {
                let digits =
                    number::format(*float, if matches!(self.floats, Floats::Fixed) { b'f' } else { b'g' }, None);
                self.put(&digits);
                self.put(if digits.contains(['.', 'e']) { "" } else { ".0" });
            }
            (Value::Object(object), _) => self.out.extend(quoted(object.to_text().unwrap_or_default().as_bytes())),
            _ => self.put(&value.to_json()?.to_string()),
        }
        Ok(())
    }
}

pub(super) fn decode(text: &[u8]) -> Outcome {
    let text = str::from_utf8(text).map_err(|_| Error::new("toml: invalid UTF-8"))?;
    let table = DeTable::parse(text).map_err(|error| {
        let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start.min(text.len()))];
        Error::new(format!("toml: line {}: {}", before.split(|&byte| byte == b'\n').count(), error.message()))
    })?;
    from_toml(&DeValue::Table(table.into_inner()), text)
}

fn from_toml(value: &DeValue<'_>, source: &str) -> Outcome {
    const TABLES: &Type = &Type::unnamed("[]map[string]interface {}", Element::Other);
    let out_of_range = || Error::new("toml: a number is out of range");
    limits::recurse(|| match value {
        DeValue::String(text) => ok(&**text),
        DeValue::Integer(integer) => {
            i64::from_str_radix(integer.as_str(), integer.radix()).map(Value::Int64).map_err(|_| out_of_range())
        }
        DeValue::Float(float) => float.as_str().parse().map(Value::Float).map_err(|_| out_of_range()),
        DeValue::Boolean(flag) => ok(*flag),
        DeValue::Datetime(stamp) => Ok(Value::object(from_datetime(*stamp))),
        DeValue::Table(table) => {
            let entries = table.iter().map(|(key, item)| Ok((&**key.get_ref(), from_toml(item.get_ref(), source)?)));
            entries.collect::<Result<Map, Error>>().map(Value::Map)
        }
        DeValue::Array(items) => {
            // Go gives `[[name]]` tables a type of their own.
            let has_headers = items.first().is_some_and(|first| {
                first.get_ref().is_table() && source.get(first.span()).is_some_and(|text| text.starts_with('['))
            });
            let items = items.iter().map(|item| from_toml(item.get_ref(), source)).collect::<Result<_, _>>()?;
            ok(List::new(if has_headers { TABLES } else { Type::LIST }, items))
        }
    })
}

fn from_datetime(stamp: toml::value::Datetime) -> Time {
    let mut civil = Civil { month: 1, day: 1, ..Civil::default() };
    if let Some(date) = stamp.date {
        (civil.year, civil.month, civil.day) = (date.year.into(), date.month.into(), date.day.into());
    }
    if let Some(time) = stamp.time {
        (civil.hour, civil.minute) = (time.hour.into(), time.minute.into());
        (civil.second, civil.nanosecond) = (time.second.unwrap_or(0).into(), time.nanosecond.unwrap_or(0).into());
    }
    let local = |name: &str| Zone::Fixed { name: name.to_owned(), offset: Zone::local().at(Time::now().unix()).1 };
    let zone = match stamp.offset {
        Some(toml::value::Offset::Z) => Zone::utc(),
        Some(toml::value::Offset::Custom { minutes }) => {
            Zone::Fixed { name: String::new(), offset: i64::from(minutes) * 60 }
        }
        None if stamp.time.is_none() => local(LOCAL_DATE),
        None if stamp.date.is_none() => local(LOCAL_TIME),
        None => local(LOCAL_DATE_TIME),
    };
    Time::from_civil(&civil, zone)
}
