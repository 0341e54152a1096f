//! Judges the user's keys by experiment: what each moves in the old chart, and what in the new.
//!
//! Only keys in doubt are tried: those that the new chart does not read, or no longer declares.

mod baseline;
mod defaults;
mod effect;
mod experiments;
mod names;
mod successor;
#[cfg(test)]
mod tests;
mod trial;

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use baseline::find_baseline;
use effect::{Effect, Lines, lines_of};
use experiments::Experiments;
use helmchart::render::{Answers, ParsedChart, Request, ValuesUsage};
use helmchart::values::{Key, get, leaves, merge};
use helmchart::{Chart, Values};
use serde_json::Value;
use trial::{Budget, Change, Trial};

use super::shape;
use crate::object::diff::FieldChange;

/// The chart that a release is upgraded from.
pub struct Installed<'a> {
    /// `None` if its record does not make one.
    pub chart: Option<&'a Chart>,
    /// Whether that has its subcharts.
    pub is_whole: bool,
    /// The names under which the values of those that it lacks stand.
    pub subcharts: Vec<String>,
    pub config: Values,
    /// `None` if they are not known.
    pub defaults: Option<Values>,
    /// What it has rendered.
    pub documents: String,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Fate {
    /// The new chart reads it.
    Read,
    /// It moves nothing with these values, but nothing shows that the chart has dropped it.
    Idle,
    /// It has lost its effect, though the chart still knows it.
    SwitchedOff,
    /// The new chart ignores it, or refuses it.
    Unused,
    /// The new chart no longer declares it, and passes it through.
    Removed,
    /// It was in doubt when no render was left.
    Untried,
}

#[derive(Debug, Clone)]
pub struct Judged {
    pub key: Key,
    pub fate: Fate,
    /// Whether it moved something in the old chart, where that is known.
    pub had_effect: Option<bool>,
    /// The key that gives it its effect back.
    pub switch: Option<Key>,
    pub successor: Option<Key>,
    /// For a key that neither chart has.
    pub meant: Option<Key>,
    /// How many of its parts, from the start, the new chart knows.
    pub known: usize,
}

#[derive(Default)]
pub struct Review {
    /// One for each of the user's values.
    pub keys: Vec<Judged>,
    /// Those that the new chart's schema or templates refuse.
    pub refused: Vec<Key>,
    /// The subcharts whose old versions it would have taken to be sure of their keys.
    pub lacking: BTreeSet<String>,
    pub old_defaults: Option<Values>,
    pub new_defaults: Values,
    pub changed_defaults: Vec<FieldChange>,
}

/// What is known of the old chart without a render.
#[derive(Default)]
struct Old {
    defaults: Option<Values>,
    known: BTreeSet<Key>,
    documents: String,
    lines: OnceCell<Lines>,
}

impl Old {
    fn default_of(&self, key: &[String]) -> Option<&Value> {
        get(self.defaults.as_ref()?, key)
    }

    fn declared(&self, key: &[String]) -> usize {
        (1..=key.len()).take_while(|end| self.default_of(&key[..*end]).is_some()).count()
    }

    fn knows(&self, key: &[String]) -> bool {
        self.known.contains(key) || self.default_of(key).is_some()
    }

    fn lines(&self) -> &Lines {
        self.lines.get_or_init(|| lines_of("", &self.documents))
    }
}

/// What a key did in the old chart.
enum Evidence {
    Effect(Change, Effect),
    /// Without that chart: the lines of its manifest that hold the value, and that the new one lacks.
    Lost(Lines),
    None,
}

/// `request` has the user's values. A chart that `has_rendered` with them has met its schema. It must run on a deep stack.
pub fn review(
    chart: &Chart,
    request: Request<'_>,
    answers: Answers,
    installed: Option<Installed<'_>>,
    has_rendered: bool,
) -> Review {
    let config = request.values;
    let Some(mut new) =
        ParsedChart::new(chart, request, answers.clone()).ok().and_then(|parsed| Trial::new(parsed, config.clone()))
    else {
        return Review::default();
    };
    let start_old = || {
        let installed = installed.as_ref()?;
        let mut values = installed.config.clone();
        merge(&mut values, config.clone());
        let mut trial = Trial::new(
            ParsedChart::new(installed.chart?, Request { draws: &[], ..request }, answers.clone()).ok()?,
            values,
        )?;
        _ = trial.output.is_some() || trial.rebase(installed.config.clone());
        Some(trial)
    };
    let mut old = Old::default();
    if let Some(installed) = &installed {
        (old.defaults, old.documents) = (installed.defaults.clone(), installed.documents.clone());
    }
    let is_whole = installed.as_ref().is_some_and(|it| it.is_whole);
    let mut old_trial = if is_whole || new.output.is_none() { start_old() } else { None };
    if let Some(trial) = old_trial.as_ref().filter(|_| is_whole) {
        old.defaults = trial.usage.defaults().as_object().cloned();
    }
    old.known = old_trial.as_ref().map(|trial| trial.usage.known()).unwrap_or_default();
    let budget = match &new.output {
        Some(output) => Budget::for_documents(output.values()),
        None => Budget::for_documents([&old.documents].into_iter()),
    };

    let mut refused =
        if request.skip_schema_validation || has_rendered { Vec::new() } else { new.parsed.refused(config) };
    if new.output.is_none() {
        refused.extend(find_baseline(&mut new, &old, config, &budget));
    }
    let keys: Vec<_> = leaves(config).into_iter().map(|(key, _)| key).collect();
    let doubts: Vec<_> = keys
        .iter()
        .filter(|key| {
            is_in_doubt(key, &new, &old, config) || refused.iter().any(|it| !it.is_empty() && key.starts_with(it))
        })
        .collect();
    if old_trial.is_none() && !doubts.is_empty() {
        old_trial = start_old();
        old.known = old_trial.as_ref().map(|trial| trial.usage.known()).unwrap_or_default();
    }
    let new_defaults = new.usage.defaults().as_object().cloned().unwrap_or_default();
    let subchart_of = |key: &Key, new: &ValuesUsage| {
        let is_lacking =
            |it: &Installed| !it.is_whole && (it.subcharts.contains(&key[0]) || !new.scope_of(key).is_empty());
        installed.as_ref().filter(|it| is_lacking(it)).map(|_| key[0].clone())
    };
    let subcharts = keys.iter().filter_map(|key| Some((key, subchart_of(key, &new.usage)?))).collect();
    let mut experiments = Experiments {
        new,
        old_trial,
        old: &old,
        config,
        subcharts,
        refused: &refused,
        budget: &budget,
        evidence: BTreeMap::new(),
        is_whole,
        checks_schema: !request.skip_schema_validation,
    };
    let mut judged = budget.keeping(30, || experiments.judge(&doubts));
    let read = |key: &Key| Judged {
        key: key.clone(),
        fate: Fate::Read,
        had_effect: None,
        switch: None,
        successor: None,
        meant: None,
        known: key.len(),
    };
    let keys: Vec<_> = keys.iter().map(|key| judged.remove(key).unwrap_or_else(|| read(key))).collect();
    let is_unsure = |it: &&Judged| it.fate == Fate::Idle || old.default_of(&it.key[..1]).is_none();
    let lacking = keys.iter().filter(is_unsure).filter_map(|it| experiments.subcharts.get(&it.key).cloned()).collect();
    let changed_defaults = defaults::changed(&mut experiments.new, &old, &budget);

    Review {
        keys,
        refused: refused.clone(),
        lacking,
        old_defaults: old.defaults.clone(),
        new_defaults,
        changed_defaults,
    }
}

fn has_changed_shape(key: &[String], new: &ValuesUsage, old: &Old) -> bool {
    let default = |start| new.defaults().as_object().and_then(|defaults| get(defaults, start));
    let shapes = |end: usize| old.default_of(&key[..end]).and_then(shape).zip(default(&key[..end]).and_then(shape));
    (1..=key.len()).filter_map(shapes).any(|(was, is)| was != is)
}

fn is_in_doubt(key: &Key, new: &Trial, old: &Old, config: &Values) -> bool {
    let (usage, value) = (&new.usage, get(config, key).unwrap_or(&Value::Null));
    let has_left = usage.declared(key) < old.declared(key) || has_changed_shape(key, usage, old);
    // A chart may read all of its values, to copy them, and then use only some.
    let has_vanished = value.as_str().filter(|text| text.len() >= 4).is_some_and(|text| {
        old.documents.contains(text) && !new.output.iter().flatten().any(|(_, file)| file.contains(text))
    });
    let is_undeclared = usage.declared(key).max(usage.spelled(key)) <= usage.scope_of(key).len();
    has_left || (!value.is_null() && (!usage.was_read(key) || has_vanished || is_undeclared))
}
