//! What a review of the values tells the user, and how to fix each key where it came from.

use std::collections::{BTreeMap, HashMap};

use helmchart::render::Request;
use helmchart::values::{Key, get, leaves, with_integers};
use helmchart::{Chart, Values};
use serde_json::Value;

use super::review::{Fate, Installed, Judged, Review, review};
use super::{Resolved, repeats, same, shape, spell};
use crate::base::text::{count, flag, shorten, some_of};
use crate::base::threads::blocking;
use crate::helm::{Record, manifest};
use crate::object::diff::FieldChange;
use crate::object::secrets::{HIDDEN, Secrets};
use crate::object::{Fields, set};
use crate::ops::release::ReleaseState;
use crate::ops::release::render::Renderer;
use crate::plan::{Code, Finding, KeyFate};
use crate::{Error, Result};

/// What the new chart makes of the user's values, and what its own defaults do.
#[derive(Default)]
pub struct Verdicts {
    pub findings: Vec<Finding>,
    pub keys: Vec<KeyFate>,
    pub defaults: Vec<FieldChange>,
    pub moves: Vec<Move>,
    refused: Vec<Key>,
}

/// A key, or a map of them, and where it belongs in the new chart.
pub struct Move {
    pub from: Key,
    pub to: Key,
}

/// `record` is the new revision, if the chart has rendered.
pub async fn judge(
    resolved: &Resolved,
    renderer: &Renderer,
    state: &ReleaseState,
    record: Option<&Record>,
) -> Result<Verdicts> {
    let is_same_chart = |base: &Record| {
        record.is_some_and(|new| new.metadata() == base.metadata() && new.chart()["values"] == base.chart()["values"])
    };
    if resolved.config.is_empty() && state.base().is_none_or(is_same_chart) {
        return Ok(Verdicts::default());
    }
    let resolved = resolved.clone();
    let renderer = renderer.clone();
    let base = state.base().cloned();
    let whole = state.chart.clone();
    let (has_rendered, skip_schema_validation) = (record.is_some(), renderer.request.skip_schema_validation);
    let documents = record.map(Record::documents).transpose()?.unwrap_or_default();
    blocking(move || {
        let root = base.as_ref().filter(|_| whole.is_none() && !resolved.config.is_empty()).and_then(|base| {
            let mut stored = base.chart().clone();
            resolved.old_defaults.iter().for_each(|defaults| set(&mut stored, &["values"], defaults.clone()));
            Chart::root_of_record(&stored, &renderer.chart).ok()
        });
        let installed = |base: &Record| {
            let names = base.metadata().items("/dependencies").iter().map(|it| it.text("/name").to_owned());
            let (config, defaults) = (base.config(), resolved.old_defaults.clone());
            Result::<_>::Ok(Installed {
                chart: whole.as_deref().or(root.as_ref()),
                is_whole: whole.is_some(),
                subcharts: names.collect(),
                config,
                defaults,
                documents: base.documents()?,
            })
        };
        let installed = base.as_ref().map(installed).transpose()?;
        let mut review = renderer.on_deep_stack(|request, answers| {
            review(
                &renderer.chart,
                Request { values: &resolved.config, skip_schema_validation, ..request },
                answers,
                installed,
                has_rendered,
            )
        })?;
        if base.as_ref().is_none_or(|base| base.chart_version() == renderer.chart.version()) {
            review.lacking.clear();
        }
        Ok(Wording::new(&resolved, &review).verdicts(&documents))
    })
    .await
}

/// Adds to the error of a render which of the user's values are the cause, and how to be rid of them.
pub async fn explain(error: Error, resolved: &Resolved, renderer: &Renderer, state: &ReleaseState) -> Error {
    let Ok(verdicts) = judge(resolved, renderer, state, None).await else { return error };
    let concerns = |a: &str, b: &str| format!("{a}.").starts_with(&format!("{b}."));
    let is_refused =
        |key: &str| verdicts.refused.iter().map(|it| spell(it)).any(|it| concerns(key, &it) || concerns(&it, key));
    let is_cause = |it: &&Finding| match it.code {
        Code::ValueTypeChanged => true,
        Code::ValueUnused | Code::ValueRemoved => {
            it.key.as_deref().is_some_and(is_refused) || (verdicts.refused.is_empty() && it.moved_to.is_some())
        }
        _ => false,
    };
    let causes: Vec<_> = verdicts.findings.iter().filter(is_cause).collect();
    let mut lines: Vec<_> = causes.iter().map(|it| format!("{}: {}", it.message, it.hint)).collect();
    let is_named = |key: &str| causes.iter().filter_map(|it| it.key.as_deref()).any(|it| concerns(key, it));
    let carried = resolved
        .carried()
        .map(|(key, _)| key)
        .filter(|key| verdicts.refused.iter().any(|it| !it.is_empty() && key.starts_with(it)));
    let carried = carried.map(|key| spell(&key)).filter(|key| !is_named(key));
    lines.extend(carried.map(|key| {
        format!("{key} is carried from the release: drop it with {}, or give it another value", flag("unset", &key))
    }));
    match lines.len() {
        0 => error,
        1..=12 => error.with_hint(lines.join("\n")),
        all => error.with_hint(format!("{}\nand {} more", lines[..12].join("\n"), all - 12)),
    }
}

struct Wording<'a> {
    resolved: &'a Resolved,
    review: &'a Review,
    /// The file that gives each key.
    files: HashMap<&'a Key, &'a str>,
}

impl<'a> Wording<'a> {
    fn new(resolved: &'a Resolved, review: &'a Review) -> Self {
        let origins = &resolved.given.origins;
        let sources = origins.files.iter().chain(&origins.entries);
        Self {
            resolved,
            review,
            files: sources.flat_map(|(file, keys)| keys.iter().map(move |key| (key, file.as_str()))).collect(),
        }
    }

    fn verdicts(&self, documents: &str) -> Verdicts {
        let (review, config) = (self.review, &self.resolved.config);
        let mut retyped = Vec::new();
        if let Some(old) = &review.old_defaults {
            find_retyped(&mut Key::new(), [config, old, &review.new_defaults], &mut retyped);
        }
        let mut verdicts = Verdicts {
            defaults: review.changed_defaults.clone(),
            refused: review.refused.clone(),
            ..Verdicts::default()
        };
        let is_dead = |it: &&Judged| {
            matches!(it.fate, Fate::Unused | Fate::Removed)
                && !retyped.iter().any(|(key, _)| it.key == *key)
                && !self.only_holds_anchors(it)
        };
        for (key, leaves) in self.groups(review.keys.iter().filter(is_dead).collect()) {
            let tail = leaves[0].key.len() - key.len();
            let [successor, meant] =
                [&leaves[0].successor, &leaves[0].meant].map(|it| it.as_ref().map(|it| it[..it.len() - tail].to_vec()));
            verdicts.findings.push(self.dead(&key, &leaves, successor.as_ref(), meant));

            verdicts.moves.extend(successor.filter(|to| get(config, to).is_none()).map(|to| Move { from: key, to }));
        }
        for (key, message) in retyped {
            let successor = review.keys.iter().find(|it| it.key == key).and_then(|it| it.successor.clone());
            let hint = match &successor {
                Some(_) => self.remedy(&key, successor.as_ref()),
                None => format!("give it in the new form, or {}", self.remedy(&key, None)),
            };
            verdicts.findings.push(
                Finding::new(Code::ValueTypeChanged, message, hint)
                    .of_key(spell(&key), successor.as_deref().map(spell)),
            );
            verdicts.moves.extend(successor.map(|to| Move { from: key, to }));
        }
        verdicts.findings.extend(
            self.switched_off().into_iter().chain(self.pinned(documents)).chain(self.carried()).chain(self.unchecked()),
        );
        let fate = |it: &Judged| KeyFate {
            key: spell(&it.key),
            fate: match it.fate {
                Fate::Unused | Fate::Removed if it.successor.is_some() => "moved",
                Fate::Read => "read",
                Fate::Idle => "idle",
                Fate::SwitchedOff => "switched-off",
                Fate::Unused => "unused",
                Fate::Removed => "removed",
                Fate::Untried => "not-checked",
            },
            moved_to: it.successor.as_deref().map(spell),
        };
        verdicts.keys = review.keys.iter().map(fate).collect();
        verdicts
    }

    /// A map that the chart has dropped, and whose keys have all fared alike, is named in place of them.
    fn groups(&self, dead: Vec<&'a Judged>) -> Vec<(Key, Vec<&'a Judged>)> {
        let (mut groups, mut rest, config) = (Vec::new(), &dead[..], &self.resolved.config);
        while let [first, ..] = rest {
            let group_at = |length: usize| {
                let (start, tail) = first.key.split_at(length);
                let members = rest.iter().take_while(|it| it.key.starts_with(start)).count();
                let all = get(config, start)?.as_object().map_or(0, |inner| leaves(inner).len());
                let home = first
                    .successor
                    .as_ref()
                    .map(|to| {
                        to.strip_suffix(tail).filter(|home| !home.is_empty() && get(config, home).is_none()).ok_or(())
                    })
                    .transpose()
                    .ok()?;
                let is_alike = |it: &&Judged| {
                    it.fate == first.fate && it.successor == home.map(|home| [home, &it.key[length..]].concat())
                };
                (members == all && rest[..members].iter().all(is_alike)).then_some((length, members))
            };
            let (length, members) =
                (first.known + 1..first.key.len()).find_map(group_at).unwrap_or((first.key.len(), 1));
            groups.push((first.key[..length].to_vec(), rest[..members].to_vec()));
            rest = &rest[members..];
        }
        groups
    }

    fn dead(&self, key: &Key, leaves: &[&Judged], successor: Option<&Key>, meant: Option<Key>) -> Finding {
        let (name, is_removed) = (spell(key), leaves[0].fate == Fate::Removed);
        let is_refused =
            self.review.refused.iter().any(|it| !it.is_empty() && (key.starts_with(it) || it.starts_with(key)));
        let message = match () {
            () if is_removed => {
                format!("{name} has left the chart's defaults, though a template may still pass it through")
            }
            () if is_refused => format!("the new chart refuses {name}"),
            () if leaves.iter().any(|it| it.had_effect == Some(true)) => {
                format!("{name} stops working: the new chart ignores it")
            }
            () => format!("the new chart never reads {name}"),
        };
        let free = successor.filter(|to| get(&self.resolved.config, to).is_none());
        let (message, hint) = match (successor.map(|it| spell(it)), meant) {
            (Some(to), _) if free.is_some() => (format!("{message}; it has moved to {to}"), self.remedy(key, free)),
            (Some(to), _) => (format!("{message}; {to} has taken its place, and is set"), self.remedy(key, None)),
            (None, Some(meant)) => {
                (message, format!("did you mean {}? Otherwise {}", spell(&meant), self.remedy(key, None)))
            }
            (None, None) if is_removed => {
                (message, "check in the diff, and in the chart's upgrade notes, whether it still belongs there".into())
            }
            (None, None) if leaves.iter().any(|it| it.had_effect != Some(false)) => (
                message,
                format!("check whether the diff loses something with it, and then {}", self.remedy(key, None)),
            ),
            (None, None) => (message, self.remedy(key, None)),
        };
        Finding::new(if is_removed { Code::ValueRemoved } else { Code::ValueUnused }, message, hint)
            .of_key(name, free.map(|it| spell(it)))
    }

    /// How to move a key, or else to drop it.
    fn remedy(&self, key: &Key, to: Option<&Key>) -> String {
        let Resolved { given, lasting, .. } = self.resolved;
        let (name, to) = (spell(key), to.map(|it| spell(it)));
        let unset = match given.origins.entries.last() {
            Some((file, _)) => format!("`unsetValues: [{}]` in {file}", Value::from(&*name)),
            None => flag("unset", &name),
        };
        let Some(value) = get(&given.values, key) else {
            return match (to, given.origins.entries.last()) {
                (Some(to), None) => format!("move it with {}", flag("rename-value", &format!("{name}={to}"))),
                (Some(to), Some((file, _))) => {
                    format!("move it with `renameValues: {}` in {file}", serde_json::json!({name: to}))
                }
                (None, _) => format!("drop it with {unset}"),
            };
        };
        let first = value.as_object().and_then(|inner| Some(leaves(inner).first()?.0.clone())).unwrap_or_default();
        let edit = match (self.files.get(&[key.clone(), first].concat()), to) {
            (Some(file), Some(_)) => format!("move it in {file}; `chartup compare --write` can do that"),
            (Some(file), None) => format!("take it out of {file}"),
            (None, Some(to)) => format!("set {to} in its place"),
            (None, None) => "leave it out".into(),
        };
        if get(lasting, key).is_some() { format!("{edit}, and drop the release's own with {unset}") } else { edit }
    }

    /// A file may keep what it repeats under a key of its own making.
    fn only_holds_anchors(&self, it: &Judged) -> bool {
        it.known == 0
            && it.had_effect != Some(true)
            && self.resolved.given.origins.anchors.contains(&it.key[0])
            && !self.review.refused.iter().any(|key| key.first() == it.key.first())
    }

    fn switched_off(&self) -> Vec<Finding> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for it in self.review.keys.iter().filter(|it| it.fate == Fate::SwitchedOff) {
            groups
                .entry((it.switch.as_ref(), it.switch.is_none().then(|| &it.key[0])))
                .or_default()
                .push(spell(&it.key));
        }
        let finding = |((switch, _), keys): ((Option<&Key>, _), Vec<String>)| {
            let message = format!(
                "{} had an effect, and the new chart gives {} none",
                some_of(&keys, 3),
                if keys.len() == 1 { "it" } else { "them" }
            );
            let hint = match switch.map(|it| spell(it)) {
                Some(switch) => format!("{} switches that on again", flag("set", &format!("{switch}=true"))),
                None => "check the diff for what goes, and the chart's values for what switches it on".into(),
            };
            Finding::new(Code::ValueSwitchedOff, message, hint).of_key(keys[0].clone(), None)
        };
        groups.into_iter().map(finding).collect()
    }

    fn pinned(&self, documents: &str) -> Vec<Finding> {
        let Some(old) = &self.review.old_defaults else { return Vec::new() };
        let secrets = std::cell::LazyCell::new(|| {
            let mut secrets = Secrets::default();
            let texts = documents.split("\n---").filter(|text| text.contains("Secret"));
            texts
                .flat_map(|text| manifest::parse(text, "").unwrap_or_default())
                .for_each(|it| secrets.learn_object(&it));
            secrets
        });
        let show = |key: &Key, value: &Value| {
            let mut named = Value::from_iter(key.last().map(|name| (name.clone(), with_integers(value))));
            secrets.hide_values(&mut named);
            shorten(&named.entries("").map(|(_, value)| value.to_string()).collect::<String>(), 60)
        };
        let pinned = |it: &Judged| {
            let value = get(&self.resolved.config, &it.key)
                .filter(|value| it.fate == Fate::Read && repeats(old, &it.key, value))?;
            let default = get(&self.review.new_defaults, &it.key)
                .filter(|default| !same(default, value) && shape(default) == shape(value))?;
            let (key, [was, is]) = (spell(&it.key), [value, default].map(|value| show(&it.key, value)));
            let message = match was.contains(HIDDEN) || is.contains(HIDDEN) {
                true => format!("{key} stays at the old default, and the new chart has another"),
                false => format!("{key} stays at the old default, {was}; the new default is {is}"),
            };
            Some(
                Finding::new(
                    Code::ValuePinned,
                    message,
                    format!("to follow the chart, {}", self.remedy(&it.key, None)),
                )
                .of_key(key, None),
            )
        };
        self.review.keys.iter().filter_map(pinned).collect()
    }

    /// Each is named by the shortest key that the given values lack.
    fn carried(&self) -> Vec<Finding> {
        let Resolved { given, .. } = self.resolved;
        let is_dead = |key: &Key| {
            self.review
                .keys
                .binary_search_by(|it| it.key.cmp(key))
                .is_ok_and(|at| self.review.keys[at].fate == Fate::Unused)
        };
        // A stack's entry may have come with its values from another folder, and so count as another source.
        let is_expected_in_a_file = |key: &Key| {
            !given.origins.files.is_empty() || (!given.origins.entries.is_empty() && self.resolved.note.has_source(key))
        };
        let mut groups = BTreeMap::<Key, Vec<Key>>::new();
        for (key, _) in self
            .resolved
            .carried()
            .filter(|(key, value)| is_expected_in_a_file(key) && !value.is_object() && !is_dead(key))
        {
            let length = (1..=key.len()).find(|end| get(&given.values, &key[..*end]).is_none()).unwrap_or(key.len());
            groups.entry(key[..length].to_vec()).or_default().push(key);
        }
        let finding = |(start, mut keys): (Key, Vec<Key>)| {
            let key = keys.pop().filter(|_| keys.is_empty()).unwrap_or(start);
            let message = format!("{} stays in force: the release has it, and no values file does", spell(&key));
            let hint = format!("add it to a file, or {}", self.remedy(&key, None));
            Finding::new(Code::ValueCarried, message, hint).of_key(spell(&key), None)
        };
        groups.into_iter().map(finding).collect()
    }

    fn unchecked(&self) -> Vec<Finding> {
        let (review, mut findings) = (self.review, Vec::new());
        if self.resolved.old_defaults.is_none() {
            let why = "the record's defaults repeat all of the user's values, as after `helm upgrade --reuse-values`";
            findings.push(Finding::not_checked("values that pin an old default", why));
        }
        if !review.lacking.is_empty() {
            let what = format!("what the values under {} did before", some_of(&review.lacking, 5));
            findings.push(
                Finding::not_checked(what, "Helm's record holds no subchart")
                    .with_hint("`chartup compare` judges them with the old chart"),
            );
        }
        let untried: Vec<_> =
            review.keys.iter().filter(|it| it.fate == Fate::Untried).map(|it| spell(&it.key)).collect();
        if !untried.is_empty() {
            let what = format!("whether the new chart uses {} ({})", count(untried.len(), "key"), some_of(untried, 3));
            findings.push(
                Finding::not_checked(what, "it does not render, or too many keys are in doubt")
                    .with_hint("fix those that are named, and look again"),
            );
        }
        findings
    }
}

/// Where the default under a user's value has changed its shape, and the value has not.
fn find_retyped(key: &mut Key, [user, old, new]: [&Values; 3], found: &mut Vec<(Key, String)>) {
    for (name, value) in user {
        let (Some(was), Some(is)) = (old.get(name), new.get(name)) else { continue };
        key.push(name.clone());
        match (value, was, is, [value, was, is].map(shape)) {
            (Value::Object(user), Value::Object(old), Value::Object(new), _) => {
                find_retyped(key, [user, old, new], found)
            }
            (.., [Some(given), Some(before), Some(after)]) if before != after && given != after => {
                let keys = some_of(is.entries("").map(|(name, _)| name), 4);
                let keys = if keys.is_empty() { keys } else { format!(" ({keys})") };
                found.push((
                    key.clone(),
                    format!("{} was {before} and is now {after}{keys}, but the release sets {given}", spell(key)),
                ));
            }
            _ => {}
        }
        key.pop();
    }
}
