//! Which values a chart knows, and which of the user's it ignores.
//!
//! The render shows what was read with these values. The templates' text shows what might be read with others.
//! A key is reported only if neither accounts for it, so doubt means silence.

use std::collections::BTreeSet;
use std::ops::Bound;

use gotemplate::{Map, Mentions, Usage};
use serde_json::Value as Json;

use super::engine::{is_partial, new_engine};
use crate::values::Key;
use crate::values::tree::Node;
use crate::{Dialect, Error, Result, Values, values};

/// What one render, and the text of its templates, tell of a chart's values.
pub struct ValuesUsage {
    usage: Usage,
    /// `.Values` before any template changed them.
    effective: Json,
    /// `.Values` as they would be with no user's values.
    defaults: Json,
    /// Keys at which each enabled chart's values start.
    scopes: BTreeSet<Key>,
    /// Keys below which nothing is reported: globals, disabled subcharts, conditions and tags.
    exempt: BTreeSet<Key>,
    /// Keys that an expression spells out from `.Values` to its end.
    spelled: BTreeSet<Key>,
    /// Those of them that the chart's own files spell, not helpers that may be meant for another chart.
    spelled_by_owner: BTreeSet<Key>,
    /// Those, and what libraries and the values' own templates spell.
    spelled_for_it: BTreeSet<Key>,
    /// Field chains that start somewhere else, such as inside `with`, and string literals, split at dots.
    relative: BTreeSet<Key>,
    /// Every key in those.
    words: BTreeSet<String>,
    /// Those that a schema describes.
    described: BTreeSet<Key>,
    /// The keys that the values files have in comments, as in `# port: 80`.
    commented: BTreeSet<String>,
}

impl ValuesUsage {
    /// Call before rendering with `values`.
    pub(super) fn start(root: &Node<'_>, values: &Map) -> Result<Self> {
        let effective = Json::from(values::to_json(values)?);
        let defaults = values::to_json(&root.coalesce(Map::new(), Dialect::Helm3).unwrap_or_default())?.into();
        let charts = root.descendants();
        let mut trace = Self {
            usage: values.track().map_err(Error::new)?,
            effective,
            defaults,
            scopes: charts.iter().map(|(names, _)| owned(names)).collect(),
            exempt: BTreeSet::new(),
            spelled: BTreeSet::new(),
            spelled_by_owner: BTreeSet::new(),
            spelled_for_it: BTreeSet::new(),
            relative: BTreeSet::new(),
            words: BTreeSet::new(),
            described: values::schema::keys(root),
            commented: charts
                .iter()
                .filter_map(|(_, node)| node.chart.values.as_ref())
                .flat_map(|file| commented(&file.data))
                .collect(),
        };

        // Helpers, and text for `tpl` in values and files, may run with any chart's values.
        let (mut common, mut shared) = (Vec::new(), Vec::new());
        embedded_templates(&trace.effective, &mut common);
        for (_, node) in &charts {
            let files = node.chart.files.iter().filter(|file| {
                !file.name.starts_with("README") && memchr::memmem::find(&file.data, b".Values").is_some()
            });
            let (helpers, own): (Vec<_>, Vec<_>) = node.chart.templates.iter().partition(|file| is_partial(&file.name));
            let borrowed = own.iter().copied().filter(|file| memchr::memmem::find(&file.data, b"define \"").is_some());
            common.extend(files.map(|file| file.data.as_slice()));
            let pool = if node.chart.metadata.is_library() { &mut common } else { &mut shared };
            pool.extend(helpers.into_iter().chain(borrowed).map(|file| file.data.as_slice()));
        }
        let (common, shared) = (mentions(common), mentions(shared));
        for (names, node) in &charts {
            let scope = owned(names);
            let own = trace.note(&scope, &mentions(node.chart.templates.iter().map(|file| file.data.as_slice())));
            let common = trace.note(&scope, &common);
            trace.spelled_for_it.extend(own.iter().cloned().chain(common));
            trace.spelled_by_owner.extend(own);
            trace.note(&scope, &shared);
            trace.note_switches(&scope, node);
        }
        trace.words = trace.relative.iter().flatten().cloned().collect();
        Ok(trace)
    }

    /// Returns the paths that were spelled out.
    fn note(&mut self, scope: &Key, mentions: &Mentions) -> Vec<Key> {
        let literals = mentions.strings.iter().filter(|text| text.len() < 200);
        let literals = literals.flat_map(|text| [vec![text.clone()], text.split('.').map(str::to_owned).collect()]);
        let mut spelled = Vec::new();
        for chain in mentions.field_chains.iter().cloned().chain(literals) {
            let Some(anchor) = chain.iter().position(|field| field == "Values") else {
                self.relative.insert(chain);
                continue;
            };
            let subcharts = chain[..anchor].windows(2).filter(|pair| pair[0] == "Subcharts").map(|pair| &pair[1]);
            let keys = chain[anchor + 1..].iter().filter(|key| *key != "AsMap");
            spelled.push(scope.iter().chain(subcharts).chain(keys).cloned().collect());
        }
        self.spelled.extend(spelled.iter().cloned());
        // Helpers take paths as text too, such as "auth.password".
        let dotted = mentions.strings.iter().filter(|text| text.contains('.') && !text.contains(' '));
        self.spelled
            .extend(dotted.map(|text| scope.iter().cloned().chain(text.split('.').map(str::to_owned)).collect()));
        spelled
    }

    /// Exempts what Helm itself reads.
    fn note_switches(&mut self, scope: &Key, node: &Node<'_>) {
        let under = |keys: &[&str]| [scope.clone(), owned(keys)].concat();
        self.exempt.insert(under(&["global"]));
        for dependency in node.chart.metadata.declared() {
            let conditions = dependency.condition.split(',').map(str::trim);
            self.exempt.extend(conditions.map(|path| under(&path.split('.').collect::<Vec<_>>())));
            self.exempt.extend(dependency.tags.iter().map(|tag| owned(&["tags", tag])));
            if node.children.iter().all(|child| child.name() != dependency.key()) {
                self.exempt.insert(under(&[dependency.key()]));
            }
        }
    }

    /// `.Values` as they would be with none of the user's.
    pub fn defaults(&self) -> &Json {
        &self.defaults
    }

    /// Where the values of the enabled subchart start that a key is for. It is empty for the chart's own.
    pub fn scope_of<'a>(&self, key: &'a [String]) -> &'a [String] {
        (0..=key.len()).rev().map(|end| &key[..end]).find(|start| self.scopes.contains(*start)).unwrap_or_default()
    }

    /// A key as each chart sees it, which for a global is in several places.
    fn places(&self, key: &[String]) -> Vec<Key> {
        let scope = self.scope_of(key);
        if key.get(scope.len()).is_none_or(|name| name != "global") {
            return vec![key.to_vec()];
        }
        let below = self.scopes.iter().filter(|other| other.starts_with(scope));
        below.map(|other| [other, &key[scope.len()..]].concat()).collect()
    }

    /// How many parts of a key, from its start, are something of which `holds` is true.
    fn depth(&self, key: &[String], holds: impl Fn(&[String]) -> bool) -> usize {
        let lacking = |place: Key| (1..=place.len()).rev().take_while(|end| !holds(&place[..*end])).count();
        key.len().saturating_sub(self.places(key).into_iter().map(lacking).min().unwrap_or(key.len()))
    }

    /// Whether the render has looked at it.
    pub fn was_read(&self, key: &[String]) -> bool {
        let usage = |place: &Key| place.iter().try_fold(&self.usage, |usage, name| usage.children().get(name));
        self.places(key).iter().filter_map(usage).any(Usage::was_read)
    }

    /// Whether Helm itself reads it, to choose the subcharts, or it is for one that is switched off.
    pub fn is_for_helm(&self, key: &[String]) -> bool {
        (1..=key.len()).any(|end| self.exempt.contains(&key[..end]) && key[end - 1] != "global")
    }

    /// How many parts of a key the defaults or a schema have.
    pub fn declared(&self, key: &[String]) -> usize {
        self.depth(key, |start| at(&self.defaults, start).is_some() || self.described.contains(start))
    }

    /// How many parts of a key the templates spell out, in any branch.
    pub fn spelled(&self, key: &[String]) -> usize {
        self.depth(key, |start| reaches(&self.spelled_for_it, start))
    }

    /// Whether an expression ends at a map above it, and so may pass it on without naming it.
    pub fn may_pass_through(&self, key: &[String]) -> bool {
        let first = self.scope_of(key).len() + 1;
        (first..key.len()).any(|end| self.is_taken_whole(&key[..end].to_vec()))
    }

    /// Whether a template has this name anywhere, as a field or as text.
    pub fn mentions(&self, name: &str) -> bool {
        self.words.contains(name) || self.spelled.iter().flatten().any(|other| other == name)
    }

    /// Whether a values file shows this name in a comment, as an example.
    pub fn has_example(&self, name: &str) -> bool {
        self.commented.contains(name)
    }

    /// The user's keys that no template has read, or would read in a branch not taken.
    ///
    /// Of a map that is unread as a whole, only the map's own key is listed.
    pub fn unread(&self, user: &Values) -> Vec<Key> {
        let mut found = Vec::new();
        self.visit(&mut Vec::new(), user, &self.usage, false, &mut found);
        found
    }

    /// Judges the keys that the user set in the map at `path`. `handed_on` tells whether an expression stops at a map
    /// above this one, so that keys may be reached without being spelled out.
    fn visit(&self, path: &mut Key, user: &Values, usage: &Usage, handed_on: bool, found: &mut Vec<Key>) {
        let is_scope = self.scopes.contains(path);
        let handed_on = handed_on || self.is_taken_whole(path);
        if handed_on && !is_scope && self.may_be_free_form(path, usage) {
            return;
        }
        for (key, value) in user {
            path.push(key.clone());
            // A key that the effective values lack was a null, and has done its work on a default.
            if let Some(usage) = usage.children().get(key).filter(|_| !self.exempt.contains(path)) {
                let has_default = at(&self.defaults, path).is_some();
                let reachable = handed_on && (self.words.contains(key) || (has_default && !is_scope));
                if !(usage.was_read() || reachable || self.leads_somewhere(path)) {
                    found.push(path.clone());
                } else if let Json::Object(inner) = value {
                    self.visit(path, inner, usage, handed_on && !is_scope, found);
                }
            }
            path.pop();
        }
    }

    /// Whether some expression ends at this map, to test it, to enter it, or to pass it to a function.
    fn is_taken_whole(&self, path: &Key) -> bool {
        let parent_is_taken = || path.split_last().is_some_and(|(_, parent)| self.is_entered(parent));
        let ends_here = |chain: &Key| chain.last() == path.last();
        self.spelled.contains(path) || (parent_is_taken() && self.relative.iter().any(ends_here))
    }

    fn is_entered(&self, path: &[String]) -> bool {
        (0..=path.len()).any(|length| self.spelled.contains(&path[..length]))
    }

    /// Whether a map that is taken whole might be copied out, keys and all, in a branch that was not taken.
    ///
    /// It is not if the chart gives it keys of its own, and picks keys out of it with none of them switched off.
    fn may_be_free_form(&self, path: &Key, usage: &Usage) -> bool {
        let has_own_keys = at(&self.defaults, path).and_then(Json::as_object).is_some_and(|keys| !keys.is_empty());
        let mut read = usage.children().iter().filter(|(_, child)| child.was_read()).map(|(key, _)| key).peekable();
        let was_picked_from = read.peek().is_some();
        let is_off = |key: &String| at(&self.effective, path).is_some_and(|map| map[key] == false);
        !has_own_keys || !was_picked_from || read.any(is_off)
    }

    /// Whether something that is read, or exempt, lies at or below `path`.
    fn leads_somewhere(&self, path: &Key) -> bool {
        [&self.spelled, &self.exempt, &self.scopes].into_iter().any(|keys| reaches(keys, path))
    }

    /// The keys that the chart declares or reads, maps as well as their keys.
    pub fn known(&self) -> BTreeSet<Key> {
        let mut known = self.described.clone();
        add_paths(&self.defaults, &mut Vec::new(), &mut known);
        add_reads(&self.usage, &mut Vec::new(), &mut known);
        for path in &self.spelled_by_owner {
            known.extend((1..=path.len()).map(|length| path[..length].to_vec()));
        }
        known.extend(self.exempt.iter().cloned());
        known
    }
}

/// Whether one of the keys lies at or below `start`.
fn reaches(keys: &BTreeSet<Key>, start: &[String]) -> bool {
    keys.range::<[String], _>((Bound::Included(start), Bound::Unbounded))
        .next()
        .is_some_and(|key| key.starts_with(start))
}

fn commented(text: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(text);
    let comments = text.lines().filter_map(|line| line.trim_start().strip_prefix('#'));
    let names = comments.filter_map(|comment| Some(comment.trim_start_matches(['#', ' ']).split_once(':')?.0));
    names.filter(|name| !name.contains(' ')).map(Into::into).collect()
}

fn owned(keys: &[&str]) -> Key {
    keys.iter().map(ToString::to_string).collect()
}

fn at<'a>(values: &'a Json, path: &[String]) -> Option<&'a Json> {
    path.iter().try_fold(values, |value, key| value.get(key))
}

/// Text that does not parse cannot run, so it reads nothing.
fn mentions<'a>(texts: impl IntoIterator<Item = &'a [u8]>) -> Mentions {
    let mut all = Mentions::default();
    for text in texts {
        // An engine for each, because a later `define` would hide an earlier one.
        let mut engine = new_engine(Dialect::Helm4);
        if engine.parse("text", text).is_ok() {
            let found = engine.mentions();
            all.field_chains.extend(found.field_chains);
            all.strings.extend(found.strings);
        }
    }
    all
}

fn embedded_templates<'a>(value: &'a Json, found: &mut Vec<&'a [u8]>) {
    match value {
        Json::String(text) if text.contains("{{") => found.push(text.as_bytes()),
        Json::Array(items) => items.iter().for_each(|item| embedded_templates(item, found)),
        Json::Object(entries) => {
            found.extend(entries.keys().filter(|key| key.contains("{{")).map(String::as_bytes));
            entries.values().for_each(|item| embedded_templates(item, found));
        }
        _ => {}
    }
}

fn add_paths(value: &Json, path: &mut Key, known: &mut BTreeSet<Key>) {
    for (key, inner) in value.as_object().into_iter().flatten() {
        path.push(key.clone());
        known.insert(path.clone());
        add_paths(inner, path, known);
        path.pop();
    }
}

fn add_reads(usage: &Usage, path: &mut Key, known: &mut BTreeSet<Key>) {
    known.extend(usage.absent_keys().into_iter().map(|key| [path.as_slice(), &[key]].concat()));
    for (key, inner) in usage.children() {
        path.push(key.clone());
        if inner.was_read() {
            known.insert(path.clone());
        }
        add_reads(inner, path, known);
        path.pop();
    }
}
