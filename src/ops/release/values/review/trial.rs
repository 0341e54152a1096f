//! Experiments on one chart: change a value, render, and see what moves.

use std::cell::Cell;
use std::collections::BTreeSet;

use helmchart::Values;
use helmchart::render::{Output, ParsedChart, ValuesUsage};
use helmchart::values::{Key, get, put, remove};
use serde_json::Value;

use super::effect::{Effect, Lines, lines_of};

/// A way to change a value.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Change {
    /// Into another of its form.
    Alter,
    /// Into nothing, for a chart that only asks whether it is set, or knows only a few.
    Clear,
}

impl Change {
    pub const ALL: [Self; 2] = [Self::Alter, Self::Clear];

    pub fn apply(self, values: &mut Values, key: &[String], value: &Value) {
        let is_blank = value.is_null() || value.is_object() || value.as_array().is_some_and(Vec::is_empty);
        match self {
            Self::Alter => put(values, key, altered(value)),
            Self::Clear if is_blank => _ = remove(values, key),
            Self::Clear => put(values, key, Value::Null),
        }
    }
}

fn altered(value: &Value) -> Value {
    match value {
        Value::Null => Value::Null,
        Value::Bool(flag) => (!flag).into(),
        Value::Number(number) => {
            number.as_i64().map_or_else(|| number.as_f64().map(|it| it + 1.0).into(), |it| it.wrapping_add(1).into())
        }
        // A version or a quantity stays one.
        Value::String(text) => match text.rfind(|c: char| c.is_ascii_digit()) {
            Some(at) => [&text[..at], if &text[at..=at] == "7" { "8" } else { "7" }, &text[at + 1..]].concat().into(),
            None => text
                .split_once('\n')
                .map_or_else(|| format!("{text}x"), |(first, rest)| format!("{first}x\n{rest}"))
                .into(),
        },
        Value::Array(items) => items.iter().map(altered).collect(),
        Value::Object(map) => Value::from_iter(map.iter().map(|(key, inner)| (key.clone(), altered(inner)))),
    }
}

/// How many renders are left, for all charts together.
pub struct Budget(Cell<usize>);

impl Budget {
    /// By the size of the output, and not by the clock, so that the same input gives the same findings. CRDs cost next to nothing.
    pub fn for_documents<'a>(texts: impl Iterator<Item = &'a String>) -> Self {
        let documents = texts.flat_map(|text| text.split("\n---")).filter(|text| !text.contains("openAPIV3Schema"));
        Self(Cell::new(((80 << 20) / documents.map(str::len).sum::<usize>().max(1)).clamp(150, 1000)))
    }

    /// Does some work without the last of the renders.
    pub fn keeping<T>(&self, renders: usize, work: impl FnOnce() -> T) -> T {
        let kept = renders.min(self.0.get() / 2);
        self.0.set(self.0.get() - kept);
        let result = work();
        self.0.set(self.0.get() + kept);
        result
    }

    pub fn is_spent(&self) -> bool {
        self.0.get() == 0
    }
}

pub struct Trial<'a> {
    pub parsed: ParsedChart<'a>,
    pub usage: ValuesUsage,
    /// What each experiment starts from.
    pub values: Values,
    /// `None` if the chart does not render with them.
    pub output: Option<Output>,
    lines: Option<Lines>,
}

/// What changing a value does.
pub enum Outcome {
    Nothing,
    Moves(Change, Effect),
    /// The chart takes no other value.
    Fails,
    /// It does not render, or no render is left.
    Unknown,
}

impl<'a> Trial<'a> {
    pub fn new(mut parsed: ParsedChart<'a>, values: Values) -> Option<Self> {
        // A value in the place of a subchart's map keeps the chart from being read at all.
        let (output, usage) = parsed
            .read(&values)
            .or_else(|_| parsed.read(&Values::new()).map(|(_, it)| (parsed.render(&values), it)))
            .ok()?;
        Some(Self { parsed, usage, values, output: output.ok(), lines: None })
    }

    /// Starts from these values from now on, if the chart renders with them.
    pub fn rebase(&mut self, values: Values) -> bool {
        let Ok((Ok(output), usage)) = self.parsed.read(&values) else { return false };
        (self.values, self.output, self.usage, self.lines) = (values, Some(output), usage, None);
        true
    }

    /// As [`Self::rebase`], with what is known of the chart left as it is.
    pub fn advance(&mut self, values: Values, budget: &Budget) -> bool {
        let Some(output) = self.render(&values, budget) else { return false };
        (self.values, self.output, self.lines) = (values, Some(output), None);
        true
    }

    pub fn render(&mut self, values: &Values, budget: &Budget) -> Option<Output> {
        if *values == self.values {
            return self.output.clone();
        }
        budget.0.set(budget.0.get().checked_sub(1)?);
        self.parsed.render(values).ok()
    }

    pub fn lines(&mut self) -> &Lines {
        self.lines
            .get_or_insert_with(|| self.output.iter().flatten().flat_map(|(file, text)| lines_of(file, text)).collect())
    }

    /// Those of the keys that `change` leaves the output alone for. Many are tried at once, and halved if they move anything.
    pub fn inert_under<'k>(
        &mut self,
        keys: &[&'k Key],
        change: &dyn Fn(&mut Values, &Key),
        budget: &Budget,
    ) -> Vec<&'k Key> {
        if keys.is_empty() || self.output.is_none() {
            return Vec::new();
        }
        let mut values = self.values.clone();
        keys.iter().for_each(|key| change(&mut values, key));
        match self.render(&values, budget) {
            output if output == self.output => keys.to_vec(),
            _ if keys.len() == 1 || budget.is_spent() => Vec::new(),
            _ => keys.chunks(keys.len().div_ceil(2)).flat_map(|half| self.inert_under(half, change, budget)).collect(),
        }
    }

    /// Those of its own keys that move nothing, however they are changed.
    pub fn inert<'k>(&mut self, keys: &[&'k Key], budget: &Budget) -> BTreeSet<&'k Key> {
        // What has been read is likely to move something, which would only split each group that it is in.
        let (read, unread): (Vec<_>, Vec<_>) =
            keys.iter().copied().partition(|key| self.usage.was_read(key) || self.usage.is_for_helm(key));
        let own = self.values.clone();
        let mut inert = BTreeSet::new();
        for mut group in read.chunks(1).map(<[_]>::to_vec).chain([unread]) {
            for change in Change::ALL {
                let apply = |values: &mut Values, key: &Key| {
                    get(&own, key).into_iter().for_each(|value| change.apply(values, key, value))
                };
                group = self.inert_under(&group, &apply, budget);
            }
            inert.extend(group);
        }
        inert
    }

    pub fn outcome(&mut self, key: &Key, budget: &Budget) -> Outcome {
        let (Some(value), Some(before)) = (get(&self.values, key).cloned(), self.output.clone()) else {
            return Outcome::Unknown;
        };
        let mut outcome = Outcome::Nothing;
        for change in Change::ALL {
            let mut values = self.values.clone();
            change.apply(&mut values, key, &value);
            match self.render(&values, budget).map(|after| Effect::between(&before, &after)) {
                Some(effect) if effect.is_empty() => {}
                Some(effect) => return Outcome::Moves(change, effect),
                None if budget.is_spent() => return Outcome::Unknown,
                // A chart that only reads a value may well fail on none.
                None if change == Change::Alter => outcome = Outcome::Fails,
                None => {}
            }
        }
        outcome
    }
}
