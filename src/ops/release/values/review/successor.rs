//! Finds the key that has taken a dead key's place. It gives none unless the evidence leaves just one.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use helmchart::Values;
use helmchart::values::{Key, get, put, remove};
use serde_json::Value;

use super::effect::{Effect, Line, Lines};
use super::names::{Words, are_kin, likeness, nests, switch_alike, words};
use super::trial::{Budget, Change, Trial};
use super::{Evidence, Old};
use crate::ops::release::values::{same, shape};

const MOST_TRIED: usize = 8;

/// A key that the new chart declares or reads.
struct Known {
    key: Key,
    words: Words,
    default: Option<Value>,
    has_keys: bool,
    is_new: bool,
}

pub struct Search<'a> {
    known: Vec<Known>,
    keys: BTreeSet<Key>,
    old: &'a Old,
    config: &'a Values,
    /// The keys that are dead, with their successors so far.
    pub moves: BTreeMap<Key, Option<Key>>,
}

/// A candidate that has passed.
struct Match {
    key: Key,
    /// Of the old key's, the lines that it accounts for.
    lines: Lines,
    /// The share of its own effect that these are.
    precision: f64,
}

impl<'a> Search<'a> {
    pub fn new(new: &Trial, old: &'a Old, config: &'a Values) -> Self {
        let (keys, defaults) = (new.usage.known(), new.usage.defaults().as_object());
        let known = |key: &Key| Known {
            words: words(key),
            default: defaults.and_then(|defaults| get(defaults, key)).filter(|it| !it.is_null()).cloned(),
            has_keys: keys
                .range::<Key, _>((Bound::Excluded(key), Bound::Unbounded))
                .next()
                .is_some_and(|it| it.starts_with(key)),
            is_new: !old.knows(key),
            key: key.clone(),
        };
        let is_copy = |key: &Key| key.iter().skip(1).any(|name| name == "global");
        let known = keys.iter().filter(|key| !key.is_empty() && !is_copy(key)).map(known).collect();
        Self { known, keys, old, config, moves: BTreeMap::new() }
    }

    fn value(&self, key: &[String]) -> &'a Value {
        get(self.config, key).unwrap_or(&Value::Null)
    }

    fn default_of(&self, key: &[String]) -> Option<&Value> {
        self.known.binary_search_by(|it| it.key[..].cmp(key)).ok().and_then(|at| self.known[at].default.as_ref())
    }

    fn has_same_default(&self, key: &[String], candidate: &[String]) -> bool {
        self.old.default_of(key).zip(self.default_of(candidate)).is_some_and(|(old, new)| same(old, new))
    }

    /// The likeliest first. The end of a key may be the user's own, such as a label's name, and is then kept.
    pub fn candidates(&self, key: &Key) -> Vec<Key> {
        let (value, own) = (self.value(key), words(key));
        let fits = |default: &Value| {
            value.is_null() || (shape(default) == shape(value) && default.is_boolean() == value.is_boolean())
        };
        let tails: Vec<_> = (1..key.len()).map(|start| (&key[start..], words(&key[..start]))).collect();
        let mut scored = BTreeMap::<Key, f64>::new();
        for known in self.known.iter().filter(|it| it.is_new || !it.words.is_disjoint(&own)) {
            let novelty = if known.is_new { 0.3 } else { 0.0 };
            if (!known.has_keys || value.is_object() || value.is_null()) && known.default.as_ref().is_none_or(fits) {
                let is_default =
                    known.default.as_ref().zip(self.old.default_of(key)).is_some_and(|(new, old)| same(new, old));
                let signs = [known.key.last() == key.last(), is_default].map(|holds| if holds { 0.2 } else { 0.0 });
                scored.insert(known.key.clone(), likeness(&own, &known.words) + novelty + signs[0] + signs[1] + 0.2);
            }
            for (tail, head) in tails.iter().filter(|_| known.default.as_ref().is_none_or(Value::is_object)) {
                let score = likeness(head, &known.words) + novelty - if known.has_keys { 0.2 } else { 0.0 };
                if score >= 0.3 {
                    let best = scored.entry([&known.key, *tail].concat()).or_default();
                    *best = best.max(score - 0.05 * tail.len() as f64);
                }
            }
        }
        scored.extend(self.by_analogy(key).into_keys().map(|candidate| (candidate, 3.0)));
        let is_open =
            |candidate: &Key| !self.moves.contains_key(candidate) && self.default_of(candidate).is_none_or(fits);
        let mut ranked: Vec<_> =
            scored.into_iter().filter(|(it, score)| *score >= 0.45 && it != key && is_open(it)).collect();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        ranked.into_iter().take(MOST_TRIED).map(|(candidate, _)| candidate).collect()
    }

    /// Where a key would be if it had gone the way of another, each with the length of what they had in common.
    fn by_analogy(&self, key: &Key) -> BTreeMap<Key, usize> {
        let mut found = BTreeMap::new();
        for (from, to) in self.moves.iter().filter_map(|(from, to)| Some((from, to.as_ref()?))) {
            let kept = from.iter().rev().zip(to.iter().rev()).take_while(|(a, b)| a == b).count();
            for (from, to) in (0..=kept).rev().map(|kept| (&from[..from.len() - kept], &to[..to.len() - kept])) {
                found.extend(key.strip_prefix(from).map(|rest| ([to, rest].concat(), from.len())));
            }
        }
        found
    }

    /// Whether another key's move says something about this one.
    pub fn has_new_lead(&self, key: &Key) -> bool {
        !self.by_analogy(key).is_empty() || self.moves.iter().any(|(other, to)| to.is_some() && other[0] == key[0])
    }

    /// What the names and the defaults alone say. `exactly` also asks for the same default.
    pub fn by_name(&self, key: &Key, exactly: bool) -> Option<Key> {
        let is_new = |candidate: &Key| self.keys.contains(candidate) && !self.old.knows(candidate);
        let has_gone = |length: usize| length > 0 && !self.keys.contains(&key[..length]);
        let is_free_form = |candidate: &Key| {
            let start =
                (1..candidate.len()).rev().map(|end| &candidate[..end]).find(|start| self.keys.contains(*start));
            start.filter(|start| !self.old.knows(start)).is_some_and(|start| {
                self.default_of(start).is_some_and(|it| it.as_object().is_some_and(Values::is_empty))
            })
        };
        let analogous = self.by_analogy(key).into_iter();
        let analogous = analogous.filter(|(it, length)| is_new(it) || (has_gone(*length) && is_free_form(it)));
        // Any two switches have the same default, and so have any two keys that are empty.
        let has_telling_default = self
            .old
            .default_of(key)
            .is_some_and(|it| it.is_number() || it.as_str().is_some_and(|text| !text.is_empty()));
        let named = || {
            let fits = |it: &Key| {
                is_new(it)
                    && nests(key, it)
                    && (!exactly || (self.has_same_default(key, it) && (it.ends_with(key) || has_telling_default)))
            };
            only(self.candidates(key).into_iter().filter(fits))
        };
        only(analogous.map(|(candidate, _)| candidate)).or_else(named)
    }

    /// The new chart's values with a key moved. Its dead neighbours go along, since they may work only together.
    fn moved(&self, new: &Trial, key: &Key, candidate: &Key, with_neighbours: bool) -> Values {
        let mut values = new.values.clone();
        let (parent, home) = (&key[..key.len() - 1], &candidate[..candidate.len() - 1]);
        let is_neighbour = |other: &Key| {
            with_neighbours && !parent.is_empty() && key.last() == candidate.last() && other.starts_with(parent)
        };
        for (other, _) in self.moves.iter().filter(|(other, to)| to.is_none() && is_neighbour(other)) {
            let place = [home, &other[parent.len()..]].concat();
            remove(&mut values, other);
            if get(&values, &place).is_none() {
                put(&mut values, &place, self.value(other).clone());
            }
        }
        remove(&mut values, key);
        put(&mut values, candidate, self.value(key).clone());
        values
    }

    fn effect(&self, new: &mut Trial, key: &Key, candidate: &Key, change: Change, budget: &Budget) -> Option<Effect> {
        let value = self.value(key);
        let mut tries = [true, false].map(|with_neighbours| self.moved(new, key, candidate, with_neighbours)).to_vec();
        tries.dedup();
        tries.into_iter().find_map(|before| {
            let mut after = before.clone();
            change.apply(&mut after, candidate, value);
            let after = new.render(&after, budget)?;
            // Another text or number would have shown.
            if change == Change::Alter && !value.is_boolean() && new.output.as_ref() == Some(&after) {
                return Some(Effect::default());
            }
            Some(Effect::between(&new.render(&before, budget)?, &after))
        })
    }

    /// Whether a candidate does in the new chart what the key did in the old one.
    fn repeats(
        &self,
        new: &mut Trial,
        key: &Key,
        candidate: &Key,
        (change, old): (Change, &Effect),
        budget: &Budget,
    ) -> Option<Match> {
        let effect = self.effect(new, key, candidate, change, budget).filter(|it| !it.is_empty())?;
        let shared = old.shared_with(&effect);
        let precision = shared.len() as f64 / effect.len() as f64;
        let is_unrelated_switch = self.value(key).is_boolean()
            && !switch_alike(key, candidate)
            && !(old.is_structural() && self.has_same_default(key, candidate));
        let is_same = shared.len() * 2 > old.len() && precision >= 0.5 && !is_unrelated_switch;
        let (is_new, fields) = (!self.old.knows(candidate), effect.fields());
        let lines: Lines = if is_same || (is_new && !shared.is_empty() && are_kin(key, candidate)) {
            shared.lines().cloned().collect()
        } else if is_new && are_kin(key, candidate) && old.lines().any(|line| fields.contains(&line.field())) {
            carried(self.value(key), old, &effect, |old, new| old.field() == new.field())
        } else if is_new && (nests(key, candidate) || self.by_analogy(key).contains_key(candidate)) {
            // The object, or its container, has another name now.
            let present = BTreeSet::from_iter(new.lines().iter().map(Line::field));
            carried(self.value(key), old, &effect, |old, new| {
                old.kind_of_field() == new.kind_of_field() && !present.contains(&old.field())
            })
        } else {
            return None;
        };
        (!lines.is_empty()).then(|| Match { key: candidate.clone(), lines, precision })
    }

    /// Whether a candidate brings back lines of the installed manifest that the new one lacks.
    fn restores(&self, new: &mut Trial, key: &Key, candidate: &Key, lost: &Lines, budget: &Budget) -> Option<Match> {
        (!self.old.knows(candidate) && (key.last() == candidate.last() || are_kin(key, candidate))).then_some(())?;
        let after = new.render(&self.moved(new, key, candidate, false), budget)?;
        let effect = Effect::between(new.output.as_ref()?, &after);
        let added = BTreeSet::from_iter(effect.added.iter().map(|line| (line.kind_of_field(), &line.text)));
        let lines: Lines =
            lost.iter().filter(|line| added.contains(&(line.kind_of_field(), &line.text))).cloned().collect();
        let precision = lines.intersection(&effect.added).count() as f64 / effect.added.len().max(1) as f64;
        (!lines.is_empty()).then(|| Match { key: candidate.clone(), lines, precision })
    }

    pub fn find(&self, new: &mut Trial, key: &Key, evidence: &Evidence, budget: &Budget) -> Option<Key> {
        let mut matches = Vec::new();
        for candidate in
            if matches!(evidence, Evidence::None) || new.output.is_none() { Vec::new() } else { self.candidates(key) }
        {
            let (found, all) = match evidence {
                Evidence::Effect(change, old) => {
                    (self.repeats(new, key, &candidate, (*change, old), budget), old.len())
                }
                Evidence::Lost(lost) => (self.restores(new, key, &candidate, lost, budget), usize::MAX),
                Evidence::None => (None, 0),
            };
            if found.as_ref().is_some_and(|it| it.lines.len() == all && it.precision == 1.0) && matches.is_empty() {
                let is_expected = are_kin(key, &candidate) || self.by_analogy(key).contains_key(&candidate);
                if is_expected {
                    return Some(candidate);
                }
            }
            matches.extend(found);
        }
        match evidence {
            // A rival may be among those that were not tried.
            _ if budget.is_spent() => None,
            Evidence::Effect(..) if new.output.is_some() => best(key, matches),
            _ if !matches.is_empty() => best(key, matches),
            _ => self.by_name(key, true),
        }
    }

    /// Notes a successor, and has further experiments start from values with it.
    pub fn accept(&mut self, new: &mut Trial, key: &Key, successor: Key, budget: &Budget) {
        if get(self.config, &successor).is_none() {
            [false, true]
                .into_iter()
                .any(|with_neighbours| new.advance(self.moved(new, key, &successor, with_neighbours), budget));
        }
        self.moves.insert(key.clone(), Some(successor));
    }
}

/// The old lines that have a counterpart in which the value stands just so. Without one it would need converting or inverting.
fn carried(value: &Value, old: &Effect, new: &Effect, is_counterpart: impl Fn(&Line, &Line) -> bool) -> Lines {
    let text = match helmchart::values::with_integers(value) {
        Value::String(text) => text,
        Value::Number(number) => number.to_string(),
        _ => String::new(),
    };
    let setting = |line: &Line| {
        let (before, after) = line.text.split_once(&text).filter(|_| !text.is_empty())?;
        Some((before.chars().next_back(), after.chars().next()))
    };
    let is_alike =
        |old: &Line, new: &Line| old.text == new.text || setting(old).is_some_and(|it| Some(it) == setting(new));
    let (old, new) = if old.removed.is_empty() { (&old.added, &new.added) } else { (&old.removed, &new.removed) };
    old.iter().filter(|old| new.iter().any(|new| is_alike(old, new) && is_counterpart(old, new))).cloned().collect()
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}

/// The one that does all that the others do, and the least besides.
fn best(key: &Key, matches: Vec<Match>) -> Option<Key> {
    let whole = matches.iter().filter(|it| matches.iter().all(|other| other.lines.is_subset(&it.lines)));
    let mut ranked: Vec<_> = whole.map(|it| (it.precision + likeness(&words(key), &words(&it.key)), &it.key)).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    match ranked[..] {
        [(first, _), (second, _), ..] if first - second < 0.15 => None,
        _ => ranked.first().map(|(_, key)| (*key).clone()),
    }
}
