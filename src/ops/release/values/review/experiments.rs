//! Tries the keys that are in doubt, and gives each its verdict.

use std::collections::{BTreeMap, BTreeSet};

use helmchart::Values;
use helmchart::render::{Output, ValuesUsage};
use helmchart::values::{Key, get, put, remove};
use serde_json::Value;

use super::effect::{self, Effect, Lines};
use super::successor::Search;
use super::trial::{Budget, Change, Outcome, Trial};
use super::{Evidence, Fate, Judged, Old, has_changed_shape, names};

/// All that a verdict on a key which moves nothing in the new chart rests on.
#[derive(Debug, Default, Clone, Copy)]
struct Signs {
    /// No branch of any template could read it, or the chart fails on it.
    is_out_of_reach: bool,
    /// The defaults or the schema still have it.
    is_declared: bool,
    /// The old templates named it, and the new ones do not.
    has_left_templates: bool,
    /// The same for the defaults and the schema.
    has_left_defaults: bool,
    /// Neither they nor the templates know as much of it as the old chart did.
    is_less_known: bool,
    /// It lies in a map that may hold anything, or the chart still shows it as an example.
    is_free_form: bool,
    /// A template names it in full, in a branch that is not taken.
    is_behind_a_switch: bool,
    may_pass_through: bool,
    had_effect: bool,
}

/// `None` where it depends on what else has moved.
fn verdict(signs: Signs) -> Option<Fate> {
    let has_left = signs.has_left_defaults && !signs.is_free_form && !signs.is_behind_a_switch;
    match () {
        () if signs.is_declared && !signs.had_effect => Some(Fate::Idle),
        () if signs.is_out_of_reach || signs.has_left_templates => Some(Fate::Unused),
        () if has_left && (signs.had_effect || !signs.may_pass_through) => Some(Fate::Unused),
        () if signs.had_effect && signs.is_less_known => Some(Fate::Unused),
        () if has_left => Some(Fate::Removed),
        () if signs.had_effect => None,
        () => Some(Fate::Idle),
    }
}

/// Where the keys in doubt are tried.
pub struct Experiments<'a> {
    pub new: Trial<'a>,
    pub old_trial: Option<Trial<'a>>,
    pub old: &'a Old,
    pub config: &'a Values,
    /// For each key of a subchart that the old chart lacks, its name.
    pub subcharts: BTreeMap<&'a Key, String>,
    pub refused: &'a [Key],
    pub budget: &'a Budget,
    pub evidence: BTreeMap<Key, Evidence>,
    /// The old chart has its subcharts.
    pub is_whole: bool,
    pub checks_schema: bool,
}

impl Experiments<'_> {
    pub fn judge(&mut self, doubts: &[&Key]) -> BTreeMap<Key, Judged> {
        if doubts.is_empty() {
            return BTreeMap::new();
        }
        let mut fates = self.verdicts(doubts);
        let mut search = Search::new(&self.new, self.old, self.config);
        let is_named = |fate: &Option<Fate>| matches!(fate, Some(Fate::Unused | Fate::Removed));
        search.moves.extend(fates.iter().filter(|(_, fate)| is_named(fate)).map(|(key, _)| (key.clone(), None)));
        let open: Vec<_> = doubts.iter().copied().filter(|key| fates[*key].is_none()).collect();
        self.budget.keeping(open.len() * 6, || self.find_successors(&mut search));

        // These may only have lost the switch that they stood behind, and have it back by now.
        let (inert, is_sure) = (self.new.inert(&open, self.budget), !self.budget.is_spent());
        let mut switches = BTreeMap::<Key, Option<Key>>::new();
        for key in open {
            let (evidence, section) = (&self.evidence[key], &key[..key.len() - 1]);
            let is_known_switch = switches.get(section).is_some_and(Option::is_some);
            let successor = (inert.contains(key) && !is_known_switch)
                .then(|| search.find(&mut self.new, key, evidence, self.budget))
                .flatten();
            let fate = match evidence {
                _ if !inert.contains(key) && is_sure => Fate::Read,
                _ if !inert.contains(key) => Fate::Untried,
                _ if successor.is_some() => Fate::Unused,
                Evidence::Effect(_, effect) if is_overruled(effect, self.new.lines()) => Fate::Unused,
                _ => Fate::SwitchedOff,
            };
            if fate == Fate::SwitchedOff && !switches.contains_key(section) {
                switches.insert(section.to_vec(), self.switch_of(key));
            }
            successor.into_iter().for_each(|successor| search.accept(&mut self.new, key, successor, self.budget));
            fates.insert(key.clone(), Some(fate));
        }

        let mut moved_values = self.config.clone();
        let moves = || search.moves.iter().filter_map(|(key, to)| Some((key, to.as_ref()?)));
        moves().for_each(|(key, to)| {
            remove(&mut moved_values, key).into_iter().for_each(|value| put(&mut moved_values, to, value))
        });
        let unfit = if moves().next().is_some() && self.checks_schema {
            self.new.parsed.refused(&moved_values)
        } else {
            Vec::new()
        };
        let is_sound = |to: &Key| {
            !unfit.iter().any(|it| !it.is_empty() && to.starts_with(it))
                && moves().filter(|(_, other)| *other == to).count() == 1
        };
        let known = self.new.usage.known();
        let judged = |(key, fate): (Key, Option<Fate>)| {
            let usage = &self.new.usage;
            let depth = usage.declared(&key).max(usage.spelled(&key));
            let judged = Judged {
                fate: fate.unwrap_or(Fate::Idle),
                had_effect: self.had_effect(&key),
                switch: switches.get(&key[..key.len() - 1]).cloned().flatten(),
                successor: search.moves.get(&key).cloned().flatten().filter(is_sound),
                meant: misspelt(&key, depth, &known).filter(|_| !self.old.knows(&key[..=depth.min(key.len() - 1)])),
                known: depth,
                key: key.clone(),
            };
            (key, judged)
        };
        fates.into_iter().map(judged).collect()
    }

    fn had_effect(&self, key: &Key) -> Option<bool> {
        // A switch may have been the condition of a subchart, of which a record keeps no trace while it is off.
        let is_beyond = self.subcharts.contains_key(key)
            || (!self.is_whole && get(self.config, key).is_some_and(Value::is_boolean));
        let was_tried = self.old_trial.as_ref().is_some_and(|it| it.output.is_some() && get(&it.values, key).is_some())
            && !self.budget.is_spent();
        match self.evidence.get(key)? {
            Evidence::None => (was_tried && !is_beyond).then_some(false),
            _ => Some(true),
        }
    }

    /// The nearest switch that is off by default, and behind which a key stands.
    fn switch_of(&mut self, key: &Key) -> Option<Key> {
        let defaults = self.new.usage.defaults().as_object()?;
        let off = |end: usize| {
            let section = get(defaults, &key[..end]).and_then(Value::as_object).into_iter().flatten();
            section
                .filter(|(name, value)| **value == false && names::is_switch(name))
                .map(move |(name, _)| [&key[..end], std::slice::from_ref(name)].concat())
        };
        let candidates: Vec<_> =
            (1..key.len()).rev().flat_map(off).filter(|it| get(self.config, it).is_none()).take(3).collect();
        let value = get(self.config, key)?;
        candidates.into_iter().find(|switch| {
            let mut before = self.new.values.clone();
            put(&mut before, switch, true.into());
            let mut after = before.clone();
            Change::Alter.apply(&mut after, key, value);
            self.new
                .render(&before, self.budget)
                .is_some_and(|before| self.new.render(&after, self.budget).is_some_and(|after| before != after))
        })
    }

    fn verdicts(&mut self, doubts: &[&Key]) -> BTreeMap<Key, Option<Fate>> {
        let unread = if self.new.output.is_some() { self.new.usage.unread(self.config) } else { Vec::new() };
        let unread: std::collections::HashSet<&[String]> = unread.iter().map(|start| &start[..]).collect();
        let refused: std::collections::HashSet<&[String]> = self.refused.iter().map(|start| &start[..]).collect();
        let is_out_of_reach = |key: &Key| {
            let is_refused = |start: &[String]| refused.contains(start) && start.len() > self.new.usage.declared(key);
            (0..=key.len()).any(|end| unread.contains(&key[..end]) || is_refused(&key[..end]))
        };
        let mut fates = BTreeMap::new();
        let mut signs: Vec<_> = doubts
            .iter()
            .map(|key| (*key, Signs { is_out_of_reach: is_out_of_reach(key), ..self.signs(key) }))
            .collect();
        // A key that neither chart reads with these values, and that both declare, needs no render.
        signs.retain(|(key, signs)| {
            let was_read =
                self.old_trial.as_ref().is_some_and(|it| it.usage.was_read(key) || it.usage.is_for_helm(key));
            let is_lost_to_a_subchart = signs.is_out_of_reach && self.subcharts.contains_key(key);
            let is_quiet =
                verdict(*signs) == Some(Fate::Idle) && !was_read && !signs.has_left_defaults && !is_lost_to_a_subchart;
            let fate =
                if self.new.usage.was_read(key) || self.new.usage.is_for_helm(key) { Fate::Read } else { Fate::Idle };
            if is_quiet {
                fates.insert((*key).clone(), Some(fate));
            }
            !is_quiet
        });
        let tried: Vec<_> = signs
            .iter()
            .filter(|(key, signs)| !signs.is_out_of_reach && get(&self.new.values, key).is_some())
            .map(|(key, _)| *key)
            .collect();
        let inert = self.new.inert(&tried, self.budget);
        let is_dead = |key: &Key, signs: &Signs| signs.is_out_of_reach || inert.contains(key);
        let dead: Vec<_> = signs.iter().filter(|(key, signs)| is_dead(key, signs)).map(|(key, _)| *key).collect();
        let never_moved = self.old_trial.as_mut().map(|old| {
            let unread: Vec<_> =
                dead.iter().copied().filter(|key| !old.usage.was_read(key) && !old.usage.is_for_helm(key)).collect();
            old.inert(&unread, self.budget)
        });
        for (key, signs) in signs {
            let fate = if is_dead(key, &signs) {
                let has_moved = !never_moved.as_ref().is_some_and(|it| it.contains(key));
                let had_effect = self.gather(key, has_moved);
                let has_lost_lines = matches!(self.evidence[key], Evidence::Lost(_));
                verdict(Signs { had_effect: had_effect || (has_lost_lines && signs.is_out_of_reach), ..signs })
            } else if get(&self.new.values, key).is_none() {
                Some(Fate::Untried)
            } else if self.new.output.is_none() {
                // Only the texts are left to go by.
                verdict(signs).filter(|_| self.new.usage.spelled(key) < key.len()).or(Some(Fate::Untried))
            } else if self.budget.is_spent() {
                Some(Fate::Untried)
            } else {
                Some(self.passes_through(key, signs))
            };
            fates.insert(key.clone(), fate);
        }
        fates
    }

    fn signs(&self, key: &Key) -> Signs {
        let (new, old) = (&self.new.usage, self.old_trial.as_ref().map(|it| &it.usage));
        let (declared, spelled) = (new.declared(key), new.spelled(key));
        let was_declared =
            old.filter(|_| self.old.defaults.is_some()).map_or(0, |old| old.declared(key)).max(self.old.declared(key));
        let section = new.defaults().as_object().and_then(|defaults| get(defaults, &key[..declared]));
        let is_open =
            declared > 0 && section.is_none_or(|it| it.is_null() || it.as_object().is_some_and(Values::is_empty));
        let lost_name = |old: &ValuesUsage| {
            key.get(declared.max(spelled)).is_some_and(|name| old.mentions(name) && !new.mentions(name))
        };
        let is_switched_off = new.is_for_helm(key);
        let is_free_form = (is_open && new.may_pass_through(key)) || names::is_kubernetes_own(key);
        Signs {
            has_left_templates: !is_switched_off
                && !is_free_form
                && old.is_some_and(|old| lost_name(old) && (old.spelled(key) > spelled || old.was_read(key)))
                && !new.may_pass_through(key),
            has_left_defaults: !is_switched_off && (declared < was_declared || has_changed_shape(key, new, self.old)),
            is_free_form: (is_free_form
                && declared + 2 >= was_declared
                && new.may_pass_through(key)
                && !self.has_lost_section(key, declared))
                || (new.may_pass_through(key)
                    && key.get(declared).is_some_and(|name| new.has_example(name))
                    && new.was_read(key)),
            is_less_known: !is_switched_off
                && !is_free_form
                && declared.max(spelled) < old.map_or(0, |old| old.spelled(key)).max(was_declared),
            is_behind_a_switch: spelled == key.len() && !new.was_read(key),
            may_pass_through: new.may_pass_through(key),
            is_declared: (declared == key.len()
                || (declared == was_declared
                    && section.is_some_and(|it| it.as_object().is_some_and(Values::is_empty))))
                && !has_changed_shape(key, new, self.old),
            ..Signs::default()
        }
    }

    /// Whether the part of a key that the chart no longer declares starts above what is Kubernetes' own.
    fn has_lost_section(&self, key: &Key, declared: usize) -> bool {
        names::is_kubernetes_own(key)
            && !names::is_kubernetes_own(&key[..(declared + 1).min(key.len())])
            && self.new.usage.spelled(key) <= declared
            && !self.new.usage.was_read(key)
    }

    /// Finds what a key did in the old chart, and tells whether it did anything.
    fn gather(&mut self, key: &Key, may_have_moved: bool) -> bool {
        let outcome = self.old_trial.as_mut().filter(|_| may_have_moved).map(|old| old.outcome(key, self.budget));
        // A text may stand in a line by chance, so that alone proves nothing.
        let had_effect = matches!(outcome, Some(Outcome::Moves(..) | Outcome::Fails));
        let is_beyond =
            self.subcharts.contains_key(key) || self.old_trial.as_ref().is_none_or(|it| it.output.is_none());
        let evidence = match outcome {
            Some(Outcome::Moves(change, effect)) => Evidence::Effect(change, effect),
            _ if had_effect || is_beyond => self.lost_lines(key),
            _ => Evidence::None,
        };
        self.evidence.insert(key.clone(), evidence);
        had_effect
    }

    fn lost_lines(&mut self, key: &Key) -> Evidence {
        let text = match get(self.config, key).map(helmchart::values::with_integers) {
            Some(Value::String(text)) if !text.trim().is_empty() => {
                text.trim().lines().next().unwrap_or_default().to_owned()
            }
            Some(number @ Value::Number(_)) => number.to_string(),
            _ => return Evidence::None,
        };
        let holds = |line: &str| {
            let is_edge = |c: Option<char>| !c.is_some_and(|c| c.is_alphanumeric() || c == '.');
            line.match_indices(&text).any(|(at, _)| {
                is_edge(line[..at].chars().next_back()) && is_edge(line[at + text.len()..].chars().next())
            })
        };
        let present = self.new.lines();
        let lost: Lines =
            self.old.lines().iter().filter(|line| holds(&line.text) && !present.contains(line)).cloned().collect();
        if lost.is_empty() { Evidence::None } else { Evidence::Lost(lost) }
    }

    /// For a key that still changes the output.
    fn passes_through(&mut self, key: &Key, signs: Signs) -> Fate {
        let usage = &self.new.usage;
        if has_changed_shape(&key[..key.len() - 1], usage, self.old) {
            return Fate::Removed;
        }
        let section = usage.defaults().as_object().and_then(|defaults| get(defaults, &key[..usage.declared(key)]));
        let is_open =
            section.is_some_and(|it| it.as_object().is_none_or(Values::is_empty)) || names::is_kubernetes_own(key);
        if !signs.has_left_defaults || is_open || usage.spelled(key) == key.len() {
            return Fate::Read;
        }
        let effect = match self.new.outcome(key, self.budget) {
            Outcome::Moves(_, effect) => effect,
            // A repeated key in the output hides it.
            Outcome::Nothing => {
                self.gather(key, true);
                return Fate::Unused;
            }
            Outcome::Fails | Outcome::Unknown => return Fate::Read,
        };
        let repeats_a_key = |ours: &Output, theirs: &Output| {
            let documents = ours
                .iter()
                .filter(|(file, text)| theirs.get(*file) != Some(text))
                .flat_map(|(_, text)| text.split("\n---"));
            documents
                .filter(|text| helmchart::yaml::first_loss(text.as_bytes()).is_ok_and(|loss| loss.is_some()))
                .count()
        };
        let mut without = self.new.values.clone();
        remove(&mut without, &key[..=self.new.usage.declared(key).min(key.len() - 1)]);
        let without = self.new.render(&without, self.budget);
        let has_rival = without
            .as_ref()
            .zip(self.new.output.as_ref())
            .is_some_and(|(without, with)| repeats_a_key(without, with) < repeats_a_key(with, without));
        if !has_rival
            && (signs.is_free_form || self.has_lost_most_defaults(key) || effect.lines().all(|line| line.is_typed))
        {
            return Fate::Read;
        }
        self.gather(key, true);
        Fate::Removed
    }

    /// Whether the map that held a key has lost most of its defaults, as when a chart stops repeating its program's own.
    fn has_lost_most_defaults(&self, key: &Key) -> bool {
        let section = &key[..self.new.usage.declared(key)];
        let had = self.old.default_of(section).and_then(Value::as_object).map(Values::keys).into_iter().flatten();
        let left: Vec<_> = had
            .map(|name| self.new.usage.declared(&[section, std::slice::from_ref(name)].concat()) == section.len())
            .collect();
        let gone = left.iter().filter(|has_left| **has_left).count();
        gone >= 4 && gone * 2 >= left.len()
    }

    /// Switches go first, since other keys stand behind them. What is found may settle what was not, so it goes round again.
    fn find_successors(&mut self, search: &mut Search) {
        let mut open: Vec<_> = search.moves.keys().cloned().collect();
        let evidence = |key: &Key| self.evidence.get(key).unwrap_or(&Evidence::None);
        let is_whole = |key: &Key| self.old_trial.is_some() && !self.subcharts.contains_key(key);
        open.retain(|key| {
            !matches!(evidence(key), Evidence::None)
                || self.old.knows(key)
                || self.old.declared(key) > 0
                || (!is_whole(key) && !self.old.documents.is_empty())
        });
        open.sort_by_key(|key| {
            (matches!(evidence(key), Evidence::None), !get(self.config, key).is_some_and(Value::is_boolean), key.len())
        });
        for round in 0..2 {
            let before = open.len();
            open.retain(|key| {
                let is_worth_it = round == 0 || search.has_new_lead(key);
                let found = is_worth_it.then(|| search.find(&mut self.new, key, evidence(key), self.budget)).flatten();
                found.map(|successor| search.accept(&mut self.new, key, successor, self.budget)).is_none()
            });
            if open.len() == before {
                break;
            }
        }
    }
}

/// Whether the fields that a key used to fill are all still there, with something else in them.
fn is_overruled(effect: &Effect, present: &Lines) -> bool {
    let fields = BTreeSet::from_iter(present.iter().map(effect::Line::field));
    let is_single = |line: &effect::Line| !line.path.ends_with("[]") && line.is_typed;
    !effect.is_structural()
        && effect
            .removed
            .iter()
            .all(|line| is_single(line) && fields.contains(&line.field()) && !present.contains(line))
}

/// The one known key that differs from this by a slip in its first unknown part.
fn misspelt(key: &Key, depth: usize, known: &BTreeSet<Key>) -> Option<Key> {
    let (parent, name) = (&key[..depth.min(key.len())], key.get(depth)?);
    let mut alike = known
        .iter()
        .filter(|it| it.len() == depth + 1 && it.starts_with(parent) && names::is_misspelling(name, &it[depth]));
    let first = alike.next().filter(|_| alike.next().is_none())?;
    Some([first, &key[depth + 1..]].concat())
}
