//! What a new CRD would do to the objects that exist.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde_json::Value;

use super::Crd;
use super::diff::{SchemaChange, diff};
use super::validate::{Validator, Violation};
use crate::cluster::View;
use crate::object::{Fields, ObjectId, managed, split_api_version};
use crate::{Error, Result};

/// So that a plan's memory does not grow with the number of objects.
const NAMED_OBJECTS: usize = 200;
const NAMED_FIELDS: usize = 50;

/// Objects that share a kind of trouble.
#[derive(Debug, Default)]
pub struct Affected {
    pub total: usize,
    /// The first of them.
    pub ids: BTreeSet<ObjectId>,
    /// Each field, without list indices and with what is wrong there.
    pub fields: BTreeMap<String, String>,
}

impl Affected {
    pub(super) fn add(&mut self, id: ObjectId, fields: impl IntoIterator<Item = (String, String)>) {
        let mut fields = fields.into_iter().peekable();
        if fields.peek().is_none() || self.ids.contains(&id) {
            return;
        }
        self.total += 1;
        if self.ids.len() < NAMED_OBJECTS {
            self.ids.insert(id);
        }
        let room = NAMED_FIELDS.saturating_sub(self.fields.len());
        self.fields.extend(fields.map(|(path, what)| (without_indices(&path), what)).take(room));
    }

    pub fn touches(&self, change: &SchemaChange) -> bool {
        let field = change.field();
        let field = field.split(".*").next().unwrap_or_default();
        !field.is_empty() && self.fields.keys().any(|path| path.starts_with(field) || field.starts_with(path.as_str()))
    }
}

fn without_indices(path: &str) -> String {
    let is_index = |part: &str| part.split_once(']').is_some_and(|(index, _)| index.parse::<usize>().is_ok());
    let part = |part: &str| {
        if is_index(part) { part.trim_start_matches(|c: char| c.is_ascii_digit()).to_owned() } else { part.to_owned() }
    };
    path.split('[').map(part).collect::<Vec<_>>().join("[")
}

#[derive(Debug, Default)]
pub struct Impact {
    pub examined: usize,
    pub lost: Affected,
    pub invalid: Affected,
    /// Objects that gain a value through a new default.
    pub defaulted: Affected,
    /// What could not be checked, each with the reason.
    pub unchecked: BTreeSet<String>,
    /// Stored versions that go, have fields which the new storage version lacks, and cannot be read.
    pub unreadable: Vec<String>,
    /// The version that objects will be stored in, if it loses fields and the webhook that converts to it is down.
    pub unconverted: Option<String>,
}

/// Judges objects by a new CRD, against how they fare under the live one.
pub struct Judge<'a> {
    live: Option<Crd<'a>>,
    new: Crd<'a>,
    /// For each version: the live schema's, if there is one, and the new one's.
    validators: BTreeMap<&'a str, (Option<Validator<'a>>, Validator<'a>)>,
}

impl<'a> Judge<'a> {
    pub fn new(live: Option<Crd<'a>>, new: Crd<'a>) -> Self {
        let pair = |version| {
            Some((
                version,
                (live.and_then(|live| live.schema(version)).map(Validator::new), Validator::new(new.schema(version)?)),
            ))
        };
        Self { live, new, validators: new.versions().filter_map(pair).collect() }
    }

    /// An object that the chart renders is sent as it is, so all that is wrong with it counts.
    pub fn rendered(&self, object: &Value, impact: &mut Impact) {
        let (result, lost) = self.new.rewritten(object);
        impact.lost.add(ObjectId::of(object), lost.into_iter().map(|path| (path, String::new())));
        let violations = self.violations(&result, split_api_version(object.api_version()).1, impact);
        impact.invalid.add(ObjectId::of(object), violations.into_iter().map(|it| (it.path, it.message)));
    }

    fn live_object(&self, live: Crd, object: &Value, impact: &mut Impact) {
        impact.examined += 1;
        let (id, read_as) = (ObjectId::of(object), split_api_version(object.api_version()).1);
        let mut versions = BTreeSet::from([if self.new.serves(read_as) { read_as } else { self.new.storage() }]);
        if !live.converts_by_webhook() && !self.new.converts_by_webhook() {
            // Its writers' versions hold the same fields, under schemas of their own.
            let written_as =
                managed::entries(object).iter().map(|entry| split_api_version(entry.text("/apiVersion")).1);
            versions.extend(written_as.filter(|version| self.new.serves(version) && live.serves(version)));
        }
        let (mut lost, mut invalid) = (Vec::new(), Vec::new());
        for version in versions {
            let mut present = object.clone();
            if version != read_as {
                present["apiVersion"] = self.new.resource(version).api_version().into();
                if live.serves(version) && self.new.serves(read_as) {
                    present = live.rewritten(&present).0;
                }
            }
            lost.extend(self.new.loses(live, &present).into_iter().map(|path| (path, String::new())));
            let result = self.new.rewritten(&present).0;
            let gained =
                crate::object::diff::diff(&present, &result).into_iter().filter(|change| change.before.is_none());
            impact
                .defaulted
                .add(id.clone(), gained.map(|change| (change.path, change.after.unwrap_or_default().to_string())));
            let mut violations = self.violations(&result, version, impact);
            if let Some((Some(old), _)) =
                self.validators.get(version).filter(|_| !violations.is_empty() && version == read_as)
            {
                let known = old.check(&present).violations;
                let known: HashSet<_> = known.iter().map(|it| (&it.path, &it.message)).collect();
                violations.retain(|it| !known.contains(&(&it.path, &it.message)));
            }
            invalid.extend(violations.into_iter().map(|it| (it.path, it.message)));
        }
        impact.lost.add(id.clone(), lost);
        impact.invalid.add(id, invalid);
    }

    fn violations(&self, object: &Value, version: &str, impact: &mut Impact) -> Vec<Violation> {
        let Some((old, new)) = self.validators.get(version) else { return Vec::new() };
        let verdict = new.check(object);
        if verdict.unchecked.iter().any(|rule| !impact.unchecked.contains(rule)) {
            // The server has already let the object pass a rule that does not change.
            let unchanged_rules = old
                .as_ref()
                .filter(|_| !object.uid().is_empty())
                .map(|old| old.check(object).unchecked)
                .unwrap_or_default();
            impact.unchecked.extend(verdict.unchecked.into_iter().filter(|rule| !unchanged_rules.contains(rule)));
        }
        verdict.violations
    }

    /// Goes through the live objects. `adjust` gives each as it is to be judged, or `None` to leave it out.
    pub async fn survey(&self, view: &View, adjust: impl Fn(Value) -> Option<Value>) -> Result<Impact> {
        let Some(live) = self.live else { return Ok(Impact::default()) };
        let mut impact = Impact::default();
        for version in self.versions_to_read(live, &mut impact) {
            let mut listed = String::new();
            let start = |resource: &crate::cluster::Resource| {
                listed = resource.version.clone();
                Ok((Impact::default(), !live.converts_by_webhook() || resource.version == version))
            };
            let visit = |(found, is_comparable): &mut (Impact, bool), object| {
                match adjust(object) {
                    Some(object) if *is_comparable => self.live_object(live, &object, found),
                    Some(_) => found.examined += 1,
                    None => {}
                }
                Ok::<_, Error>(())
            };
            let (found, is_comparable) = live.fold(view, version, |listing| listing, start, visit).await?;
            if !is_comparable && found.examined > 0 {
                impact.unchecked.insert(format!(
                    "version {version}: the conversion webhook is down, so the objects can be read only as {listed}"
                ));
                if version == self.new.storage() && self.new.lacks_fields_of(live, version) {
                    impact.unconverted = Some(version.into());
                }
            }
            impact.absorb(found);
        }
        Ok(impact)
    }

    /// Where a webhook converts, only it knows what an object looks like in another version.
    fn versions_to_read(&self, live: Crd<'a>, impact: &mut Impact) -> Vec<&'a str> {
        let new = self.new;
        if !new.converts_by_webhook() && (!live.converts_by_webhook() || new.version(live.storage()).is_some()) {
            // Objects that are still stored in an old version show its fields only when they are read in it.
            let hides = |version: &&str| {
                *version != live.storage() && new.version(version).is_none() && new.lacks_fields_of(live, version)
            };
            let (readable, unreadable): (Vec<_>, Vec<_>) =
                live.stored().filter(hides).partition(|version| live.serves(version));
            impact.unreadable.extend(unreadable.into_iter().map(str::to_owned));
            return [vec![live.storage()], readable].concat();
        }
        let changes = diff(live, new);
        let tightens = |version: &str| changes.iter().any(|change| change.version == version && change.is_breaking());
        let mut versions: Vec<_> = live.served().filter(|version| new.serves(version) && tightens(version)).collect();
        let main =
            [live.storage(), new.storage()].into_iter().find(|version| live.serves(version) && new.serves(version));
        match main {
            Some(main) if !versions.contains(&main) => versions.push(main),
            Some(_) => {}
            None => drop(impact.unchecked.insert(format!(
                "version {}: only the new conversion webhook can tell what the objects become",
                new.storage()
            ))),
        }
        versions
    }
}

impl Impact {
    /// What rewriting every object in the CRD's own storage version would erase.
    pub async fn of_rewrite(view: &View, live: &Value) -> Result<Self> {
        let mut stored_only = live.clone();
        stored_only["spec"]["versions"] = Value::from_iter(Crd(live).version(Crd(live).storage()).cloned());
        let impact = Judge::new(Some(Crd(live)), Crd(&stored_only)).survey(view, Some).await?;
        // What the server would refuse is for `RewriteCheck` to find.
        Ok(Self { invalid: Affected::default(), unchecked: BTreeSet::new(), ..impact })
    }

    fn absorb(&mut self, other: Self) {
        self.examined = self.examined.max(other.examined);
        self.unchecked.extend(other.unchecked);
        for (ours, theirs) in
            [(&mut self.lost, other.lost), (&mut self.invalid, other.invalid), (&mut self.defaulted, other.defaulted)]
        {
            ours.ids.extend(theirs.ids);
            ours.fields.extend(theirs.fields);
            ours.total = ours.total.max(theirs.total).max(ours.ids.len());
            ours.ids = std::mem::take(&mut ours.ids).into_iter().take(NAMED_OBJECTS).collect();
        }
    }
}
