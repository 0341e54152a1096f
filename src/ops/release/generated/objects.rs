//! The objects of one render, each beside the one that its generated values come from.

use std::collections::{BTreeSet, HashMap};

use helmchart::manifest::{Document, objects};
use helmchart::render::Rendered;
use serde_json::{Value, json};

use super::{Field, predecessors};
use crate::cluster::{Target, View};
use crate::helm::{self, Release, manifest};
use crate::object::leaves::{Path, Segment, leaves_where};
use crate::object::normalise::normalise;

use crate::object::{Fields, ObjectId, ObjectRef, set};
use crate::ops::release::ReleaseState;
use crate::{Error, Result};

#[derive(Clone, Default)]
pub struct Objects {
    /// Those of the hooks and of the manifest, as they would be sent.
    pub all: Vec<Value>,
    pub templates: Vec<Option<String>>,
    /// Those of the installed revision, each with its template.
    pub old: Vec<(Value, Option<String>)>,
    /// For a release that moves, what each object was called.
    origins: HashMap<ObjectId, ObjectId>,
    sources: HashMap<ObjectId, Option<Value>>,
    edited: BTreeSet<usize>,
}

/// There a random value is the chart's way to ask for a restart.
pub fn is_pod_metadata(path: &Path) -> bool {
    let is = |segment: &Segment, names: &[&str]| matches!(segment, Segment::Key(key) if names.contains(&key.as_str()));
    // Custom resources have pod templates too.
    path.0.windows(2).any(|pair| {
        (is(&pair[0], &["template", "podTemplate"]) && is(&pair[1], &["metadata"]))
            || is(&pair[0], &["podMetadata", "podAnnotations"])
    })
}

pub fn flag_name(id: &ObjectId, state: &ReleaseState) -> String {
    if id.namespace == state.release().home() { format!("{}/{}", id.kind, id.name) } else { id.to_string() }
}

fn placed(mut object: Value, release: &Release, state: &ReleaseState) -> Value {
    normalise(&mut object);
    manifest::place(object, release.home(), &state.discovery).map_or_else(|object| object, |placed| placed.object)
}

/// Parsing is the slow part, so where only Secrets and their readers matter, the other documents are passed over.
fn parse(text: &str, only_secrets: bool) -> Result<Vec<Document>> {
    let parts =
        text.split("\n---").filter(|part| part.contains("ecret") && !part.contains("\nkind: CustomResourceDefinition"));
    Ok(if only_secrets { objects(&parts.collect::<Vec<_>>().join("\n---"))? } else { objects(text)? })
}

impl Objects {
    pub fn new(rendered: &Rendered, state: &ReleaseState, only_secrets: bool) -> Result<Self> {
        let (from, to, mut it) = (state.origin(), state.release(), Self::default());
        let new = manifest::with_hooks(&rendered.manifest, &rendered.hooks);
        let old = state.base().map(|base| base.documents()).transpose()?.unwrap_or_default();
        let documents = parse(&new, only_secrets).map_err(|error| error.context("the rendered chart"))?;
        (it.all, it.templates) = documents.into_iter().map(|new| (placed(new.object, to, state), new.source)).unzip();
        it.old =
            parse(&old, only_secrets)?.into_iter().map(|old| (placed(old.object, from, state), old.source)).collect();
        if state.is_moving() {
            let id = |object, release| ObjectId::of(&placed(object, release, state));
            it.origins =
                helm::pairs(&old, &new, from, to)?.into_iter().map(|(old, new)| (id(new, to), id(old, from))).collect();
        }
        Ok(it)
    }

    pub fn with_sources_of(self, other: &Self) -> Self {
        Self { sources: other.sources.clone(), ..self }
    }

    /// The positions of the objects that `--regenerate` names.
    pub fn named(&self, references: &[ObjectRef], state: &ReleaseState) -> Result<Vec<usize>> {
        let position = |meant: &ObjectRef| {
            let is_meant = |object: &Value| {
                target(object, &ObjectId::of(object), state)
                    .is_some_and(|it| state.discovery.is_meant(&it, meant, state.release().home()))
            };
            let unknown = || {
                Error::new(format!("--regenerate {meant}: the chart renders no such object"))
                    .with_hint("name it as the plan does")
            };
            self.all.iter().position(is_meant).ok_or_else(unknown)
        };
        references.iter().map(position).collect()
    }

    /// A Job or a Pod is recreated for each run, and so may have values of its own.
    pub fn texts(&self) -> impl Iterator<Item = (Field, &str)> {
        let lasting = self.all.iter().enumerate().filter(|(_, object)| !ObjectId::of(object).runs_once());
        lasting.flat_map(|(at, object)| {
            leaves_where(object, Value::is_string).into_iter().map(move |(path, text)| ((at, path), text.text("")))
        })
    }

    pub fn text(&self, (at, path): &Field) -> Option<&str> {
        path.get(&self.all[*at])?.as_str()
    }

    pub fn live_text(&self, (at, path): &Field) -> Option<&str> {
        path.get(self.source(&ObjectId::of(&self.all[*at]))?)?.as_str().filter(|text| !text.is_empty())
    }

    pub fn source(&self, id: &ObjectId) -> Option<&Value> {
        self.sources.get(id)?.as_ref()
    }

    /// The object as the installed revision renders it.
    pub fn previous(&self, id: &ObjectId) -> Option<&Value> {
        let id = self.origins.get(id).unwrap_or(id);
        self.old.iter().map(|(old, _)| old).find(|old| old.name() == id.name && ObjectId::of(old) == *id)
    }

    /// What this render has in place of an object of the installed revision.
    pub fn counterpart(&self, old: &Value) -> Option<&Value> {
        let id = ObjectId::of(old);
        let id = self.origins.iter().find(|(_, origin)| **origin == id).map_or(&id, |(new, _)| new);
        self.all.iter().find(|new| new.name() == id.name && ObjectId::of(new) == *id)
    }

    /// Each text with what the other render has in its place, where they differ.
    pub fn differences(&self, other: &Self) -> Vec<(Field, String)> {
        let others: HashMap<_, _> = other.all.iter().map(|object| (ObjectId::of(object), object)).collect();
        let twins: Vec<_> =
            self.all.iter().map(|object| others.get(&ObjectId::of(object)).filter(|twin| **twin != object)).collect();
        let differing = |(field, text): (Field, &str)| {
            let theirs = field.1.get(twins[field.0]?)?.as_str().filter(|theirs| *theirs != text)?;
            Some((field, theirs.to_owned()))
        };
        if twins.iter().all(Option::is_none) { Vec::new() } else { self.texts().filter_map(differing).collect() }
    }

    /// An object's source is its live self, or else its last manifest, or else what it takes the place of.
    pub async fn read_sources(
        &mut self,
        view: &View,
        state: &ReleaseState,
        positions: impl Iterator<Item = usize>,
    ) -> Result<()> {
        let mut positions = BTreeSet::from_iter(positions);
        positions.retain(|at| !self.sources.contains_key(&ObjectId::of(&self.all[*at])));
        let found =
            futures::future::try_join_all(positions.iter().map(|at| self.find_source(view, state, *at))).await?;
        self.sources.extend(positions.iter().map(|at| ObjectId::of(&self.all[*at])).zip(found));
        Ok(())
    }

    async fn find_source(&self, view: &View, state: &ReleaseState, at: usize) -> Result<Option<Value>> {
        let (object, id) = (&self.all[at], ObjectId::of(&self.all[at]));
        let live = read(view, target(object, self.origins.get(&id).unwrap_or(&id), state)).await?;
        let as_it_is = async |old: &Value| {
            Result::<_>::Ok(read(view, target(old, &ObjectId::of(old), state)).await?.unwrap_or_else(|| old.clone()))
        };
        let mut source = live.or_else(|| self.previous(&id).cloned());
        if let Some(old) = source.is_none().then(|| predecessors::of_workload(self, object)).flatten() {
            return as_it_is(old).await.map(Some);
        }
        for (key, _) in object.entries("/data").filter(|_| id.is("", "Secret")) {
            let is_new = source.as_ref().is_none_or(|own| own["data"][key].is_null());
            if let Some((old, old_key)) =
                state.base().filter(|_| is_new).and_then(|base| predecessors::of_key(self, at, key, base))
            {
                set(source.get_or_insert_default(), &["data", key], as_it_is(old).await?["data"][old_key].take());
            }
        }
        Ok(source)
    }

    pub fn put(&mut self, (at, path): &Field, value: Value) {
        if path.is_under("/data") && self.all[*at]["data"].is_null() {
            self.all[*at]["data"] = json!({});
        }
        if path.get(&self.all[*at]) != Some(&value) {
            path.put(&mut self.all[*at], Some(value));
            self.edited.insert(*at);
        }
    }

    /// So that the record shows what is live.
    pub fn write(&self, rendered: &mut Rendered, state: &ReleaseState) -> Result<()> {
        let edited: HashMap<_, _> =
            self.edited.iter().map(|at| (ObjectId::of(&self.all[*at]), &self.all[*at])).collect();
        let texts = rendered.hooks.iter_mut().map(|hook| &mut hook.manifest).chain([&mut rendered.manifest]);
        for text in texts.filter(|_| !edited.is_empty()) {
            *text = manifest::rewrite(text, |_, object| {
                let id = ObjectId::of(&placed(object.clone(), state.release(), state));
                Some(edited.get(&id).map_or(object, |edited| (*edited).clone()))
            })?;
        }
        Ok(())
    }
}

fn target(object: &Value, id: &ObjectId, state: &ReleaseState) -> Option<Target> {
    Some(state.discovery.nearest(object.api_version(), object.kind())?.target(&id.namespace, &id.name))
}

/// Who may not read an object may not apply it either, and is told so by the check of rights.
async fn read(view: &View, target: Option<Target>) -> Result<Option<Value>> {
    let Some(target) = target else { return Ok(None) };
    match view.get(&target).await {
        Err(error) if error.is_denied() => Ok(None),
        live => Ok(live?),
    }
}
