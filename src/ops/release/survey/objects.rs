//! Which objects are applied, which are pruned, and whose they are.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::Value;

use super::{Item, Pruned, Survey, crds};
use crate::base::text::some_of;
use crate::cluster::{Fate, Resource, Target, View};
use crate::gitops::argo;
use crate::helm::manifest::{self, Placed};
use crate::helm::{is_kept, owner};
use crate::object::normalise::settle_empty_keys;
use crate::object::preview::preview;
use crate::object::{Fields, ObjectId, is_built_in, split_api_version};
use crate::ops::release::{ChangeOptions, Goal, ReleaseState};
use crate::plan::{Apply, Code, Finding, Operation, Severity};
use crate::{Error, Result};

/// The new revision's objects, each with whether it is from `crds/`.
pub(super) type Wanted = BTreeMap<ObjectId, (bool, Placed)>;

/// Where an object can be read now, if its kind is served at all.
fn readable(state: &ReleaseState, target: &Target) -> Option<Target> {
    let resource = state.discovery.nearest(&target.resource.api_version(), &target.resource.kind)?;
    Some(resource.target(&target.namespace, &target.name))
}

impl Survey {
    pub(super) fn wanted(
        &mut self,
        view: &View,
        state: &ReleaseState,
        folder: Vec<Value>,
        rendered: Vec<Value>,
    ) -> Wanted {
        let (release, mut wanted) = (state.release(), Wanted::new());
        for (in_folder, objects) in [(true, folder), (false, rendered)] {
            for mut placed in self.place(view, objects, state, false) {
                // A CRD that moves from the templates to crds/ stays the release's, so that it can move back.
                let was_marked = |live| state.holds(live) && owner(live).is_some();
                if state.argo().is_none() && (!in_folder || self.live.get(&placed.target.id()).is_some_and(was_marked))
                {
                    release.stamp(&mut placed.object);
                }
                wanted.insert(placed.target.id(), (in_folder, placed));
            }
        }
        wanted
    }

    /// The present objects whose API group does not answer can be neither saved nor pruned.
    pub(super) fn note_unanswered(&mut self, state: &ReleaseState) {
        for api_version in &state.discovery.unavailable {
            let manifests = state.present.iter().map(|record| record.manifest()).filter(|it| it.contains(api_version));
            let objects = manifests.flat_map(|text| manifest::parse(text, "").unwrap_or_default());
            let ids =
                BTreeSet::from_iter(objects.filter(|it| it.api_version() == api_version).map(|it| ObjectId::of(&it)));
            if !ids.is_empty() {
                let what = format!("{}, which will be neither saved nor pruned", some_of(&ids, 3));
                let finding = Finding::not_checked(what, format!("{api_version} does not answer"));
                self.findings.push(finding.at(Severity::Warning).about(ids));
            }
        }
    }

    /// All that the old and new revisions name, but for the CRDs, which have been read.
    pub(super) fn to_read(&self, state: &ReleaseState, goal: &Goal, wanted: &Wanted) -> Vec<Target> {
        let old = self.earlier.iter().flatten().filter(|placed| !wanted.contains_key(&placed.target.id()));
        let all = wanted.values().map(|(_, placed)| placed).chain(old).chain(&self.hooks).map(|placed| &placed.target);
        let namespace = goal.create_namespace.then(|| Resource::namespaces().target("", state.release().home()));
        all.filter(|target| !target.id().is_crd())
            .filter_map(|target| readable(state, target))
            .chain(namespace)
            .collect()
    }

    pub(super) fn add_all(
        &mut self,
        view: &View,
        wanted: Wanted,
        state: &ReleaseState,
        goal: &Goal,
        options: &ChangeOptions,
    ) {
        let mut manifests = HashMap::<_, Vec<Value>>::new();
        for placed in self.earlier.iter().flatten() {
            manifests.entry(placed.target.id()).or_default().push(placed.object.clone());
        }
        if let Some(donor) = &state.donor {
            for placed in
                donor.objects.iter().filter(|it| self.live.get(&it.target.id()).is_some_and(|live| donor.gives(live)))
            {
                manifests.entry(placed.target.id()).or_insert_with(|| vec![placed.object.clone()]);
            }
        }
        let (old_folder, namespace) = (crds::in_old_folder(state, goal), state.release().home());
        let old_hooks: Vec<_> = state.present.iter().flat_map(|record| record.hooks().unwrap_or_default()).collect();
        for (id, (in_folder, Placed { target, object })) in wanted {
            let recreate = options.recreate.iter().any(|meant| self.discovery.is_meant(&target, meant, namespace))
                || state.argo().is_some_and(|argo| argo.recreates(&object));
            let mut previous = manifests.remove(&id).unwrap_or_default();
            let was_rendered = !previous.is_empty();
            previous.extend(state.arrival(&id).filter(|_| !was_rendered).and_then(|pass| pass.manifest.clone()));
            let was_hook = old_hooks.iter().any(|hook| hook.kind == id.kind && hook.name == id.name);
            let was_its = was_rendered || was_hook || (id.is_crd() && old_folder.contains(&id.name));
            let current = readable(state, &target).unwrap_or_else(|| target.clone());
            let current = self.live.get(&id).map_or(current.clone(), |live| current.in_version_of(live));
            if !in_folder
                && !self.live.contains_key(&id)
                && let Some((Fate::Created, other)) = view.earlier(&id)
                && other != state.release().to_string()
            {
                let message = format!("{id} is rendered by release {other} too, which makes it first");
                self.findings
                    .push(Finding::new(Code::ForeignOwner, message, "let only one of them render it").about([&id]));
            }
            self.add(Apply { current, target, object, previous, recreate }, in_folder, was_its, state, goal);
        }
    }

    /// With `may_come`, a custom kind that is not served may be brought by a pod that runs first.
    pub(super) fn place(
        &mut self,
        view: &View,
        objects: Vec<Value>,
        state: &ReleaseState,
        may_come: bool,
    ) -> Vec<Placed> {
        let namespace = state.release().home();
        let (mut placed, mut unserved) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for object in objects {
            match self.discovery.find(object.api_version(), object.kind()) {
                Some(_) => placed.extend(manifest::place(object, namespace, &self.discovery)),
                None => {
                    let id = manifest::place(object.clone(), namespace, &self.discovery)
                        .map_or_else(|it| ObjectId::of(&it), |it| it.target.id());
                    unserved.entry((object.api_version().to_owned(), object.kind().to_owned())).or_default().push(id);
                }
            }
        }
        for ((api_version, kind), ids) in unserved {
            if let Some(release) = view.server_of(split_api_version(&api_version).0) {
                let message = format!(
                    "the cluster does not serve {kind} in {api_version} yet; {release} is expected to bring it"
                );
                self.findings.push(Finding::new(Code::RemovedApi, message, "").at(Severity::Note).about(ids));
                continue;
            }
            if may_come && !is_built_in(split_api_version(&api_version).0) {
                let message = format!(
                    "the cluster does not serve {kind} in {api_version} yet, which a hook needs: {}",
                    some_of(&ids, 3)
                );
                let hint = "the run fails unless an earlier hook, or the release's own pods, bring it";
                self.findings.push(Finding::new(Code::RemovedApi, message, hint).at(Severity::Warning).about(ids));
                continue;
            }
            let hint = match self.discovery.nearest(&api_version, &kind) {
                _ if self.discovery.unavailable.contains(&api_version) => {
                    "its APIService does not answer; fix that first".into()
                }
                Some(served) => {
                    format!("it serves {kind} in {}; use a chart, or values, that render that", served.api_version())
                }
                None => "install its CRD first, or switch off what renders it".into(),
            };
            let message =
                format!("the cluster does not serve {kind} in {api_version}, which {} needs", some_of(&ids, 3));
            self.findings.push(Finding::new(Code::RemovedApi, message, hint).about(ids));
        }
        placed
    }

    fn add(&mut self, mut apply: Apply, in_folder: bool, was_its: bool, state: &ReleaseState, goal: &Goal) {
        let id = apply.target.id();
        // Where the object cannot be read, its last manifest is the best guess.
        let live = self.live.get(&id).or(apply.previous.last().filter(|_| self.is_unreadable(&apply.current))).cloned();
        if let Some(live) = &live {
            let holder = match state.rival(live) {
                Some(rival) => Some((format!("belongs to release {rival}"), rival)),
                None if state.holds(live) || was_its || in_folder => None,
                None => Some(("belongs to no release".into(), "none".into())),
            };
            match holder {
                Some((whose, _)) if goal.operation == Operation::Rollback => {
                    self.findings.push(
                        Finding::new(Code::NotRestored, format!("{id} is left as it is: it {whose} now"), "")
                            .about([id]),
                    );
                    return;
                }
                Some(_) if argo::tracker(live).is_some() => {
                    let name = argo::tracker(live).unwrap_or_default();
                    let message = format!("{id} exists, and belongs to Argo CD's Application {name}");
                    let hint = "change it in Git, where `chartup plan --gitops` checks that";
                    self.findings.push(Finding::new(Code::ForeignOwner, message, hint).about([&id]));
                }
                Some((whose, from)) => {
                    let (to, kind, name) = (state.release(), &id.kind, &id.name);
                    let hint =
                        format!("hand it over with `chartup adopt --from {from} --to {to} --select {kind}/{name}`");
                    self.findings
                        .push(Finding::new(Code::ForeignOwner, format!("{id} exists, and {whose}"), hint).about([&id]));
                }
                None => {}
            }
        }

        apply.recreate &= live.is_some();
        let (last, dialect) = (apply.previous.last().cloned().unwrap_or_default(), goal.record.dialect());
        for manifest in apply.previous.iter_mut().chain([&mut apply.object]) {
            settle_empty_keys(manifest, live.as_ref(), &last, dialect);
        }
        let planned =
            live.as_ref().map_or_else(|| apply.object.clone(), |live| preview(live, &apply.previous, &apply.object));
        let manifest_is_same =
            !apply.previous.is_empty() && apply.previous.iter().all(|previous| *previous == apply.object);
        self.items.push(Item { apply, in_folder, live, planned, confirmed: false, manifest_is_same });
    }

    pub(super) fn find_pruned(&mut self, view: &View, state: &ReleaseState, is_wanted: impl Fn(&ObjectId) -> bool) {
        let dropped = self.earlier.iter().flatten().map(|placed| (placed.target.id(), placed));
        for (id, placed) in
            dropped.filter(|(id, _)| !id.is_crd() && !is_wanted(id) && !state.spares(id)).collect::<BTreeMap<_, _>>()
        {
            let Some(live) = self.live.get(&id).or(Some(&placed.object).filter(|_| self.is_unreadable(&placed.target)))
            else {
                continue;
            };
            let taker = view.earlier(&id).filter(|(_, other)| *other != state.release().to_string());
            let (why, severity) = match state.origin().rival(live).or(taker.map(|(_, other)| other.to_string())) {
                Some(rival) => (format!("it belongs to release {rival} now"), Severity::Note),
                None if !state.origin().owns(live) => {
                    ("it is no longer marked as this release's".into(), Severity::Warning)
                }
                None if is_kept(live) || is_kept(&placed.object) => ("it is marked `keep`".into(), Severity::Note),
                None => {
                    self.pruned.push(Pruned { target: placed.target.in_version_of(live), live: live.clone() });
                    continue;
                }
            };
            self.left.push(live.clone());
            let message = format!("{id} leaves the release and stays: {why}");
            self.findings.push(Finding::new(Code::ObjectKept, message, "").at(severity).about([id]));
        }
    }

    pub(super) fn check_recreations(&self, options: &ChangeOptions, namespace: &str) -> Result<()> {
        for meant in &options.recreate {
            match self.items.iter().find(|item| self.discovery.is_meant(&item.apply.target, meant, namespace)) {
                None => {
                    return Err(Error::new(format!("--recreate {meant}: the chart renders no such object"))
                        .with_hint("name it as the plan does"));
                }
                Some(item) if item.id().is_crd() => {
                    return Err(Error::new(format!(
                        "--recreate {meant}: deleting a CRD would delete all of its objects"
                    ))
                    .with_hint("back them up with `chartup backup create`, and delete it yourself"));
                }
                Some(_) => {}
            }
        }
        Ok(())
    }
}
