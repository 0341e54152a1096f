//! Sets each object of the old and the new manifests beside its live state.

mod claims;
mod controller;
mod crds;
mod filled;
mod in_use;
mod objects;
mod webhooks;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use futures::future::try_join_all;
use serde_json::Value;

use super::{ChangeOptions, Goal, ReleaseState};
use crate::cluster::{Discovery, Fate, Resource, Target, View};
use crate::crd::Crd;
use crate::graph::{Graph, Webhooks};
use crate::helm::manifest::{self, Placed};
use crate::object::ready::is_workload;
use crate::object::{ObjectId, has_same_intent};
use crate::plan::{Apply, CrdChoice, Finding};
use crate::{Error, Result};

/// An object that the new revision has.
pub struct Item {
    pub apply: Apply,
    /// From `crds/`, and so nobody's.
    pub in_folder: bool,
    pub live: Option<Value>,
    /// What `live` becomes.
    pub planned: Value,
    /// The server has said so, in a dry run.
    pub confirmed: bool,
    /// Every present revision renders it just so.
    pub manifest_is_same: bool,
}

impl Item {
    pub fn id(&self) -> ObjectId {
        self.apply.target.id()
    }

    pub fn changes_live(&self) -> bool {
        self.apply.recreate || self.live.as_ref().is_none_or(|live| !has_same_intent(live, &self.planned))
    }

    /// An apply that changes no value may still change which fields are Helm's.
    pub fn is_applied(&self) -> bool {
        self.changes_live() || (!self.in_folder && !self.manifest_is_same)
    }
}

/// A live object that the new revision no longer has, and that goes.
pub struct Pruned {
    pub target: Target,
    pub live: Value,
}

pub struct Survey {
    pub items: Vec<Item>,
    /// In the order of their IDs.
    pub pruned: Vec<Pruned>,
    /// The live objects that leave the release, and stay in the cluster.
    pub left: Vec<Value>,
    /// The objects of each present revision.
    pub earlier: Vec<Vec<Placed>>,
    /// The objects of the hooks that will run.
    pub hooks: Vec<Placed>,
    /// Everything that was read and exists.
    pub live: HashMap<ObjectId, Value>,
    /// Kinds that the user may not read, with the namespace.
    pub unreadable: BTreeSet<(Resource, String)>,
    /// The metadata of the claims that the release's StatefulSets have made.
    pub set_claims: Vec<Value>,
    /// The release's live CRDs.
    pub crds: BTreeSet<String>,
    /// Those of them that the old chart had and the new one lacks.
    pub dropped_crds: Vec<String>,
    /// For a rollback, those of these that must stay all the same, each with the reason.
    pub shared_crds: BTreeMap<String, String>,
    /// The release's CRDs whose objects cannot be listed for want of a version or a conversion, each with the reason.
    pub unlistable: BTreeMap<String, Error>,
    /// Those whose conversion webhook does not answer.
    pub unconverted: BTreeSet<String>,
    /// As they will be.
    pub webhooks: Webhooks,
    /// The kinds as they will be served.
    pub discovery: Discovery,
    pub policy: CrdChoice,
    pub findings: Vec<Finding>,
}

impl Survey {
    pub async fn take(view: &View, state: &ReleaseState, goal: &Goal, options: &ChangeOptions) -> Result<Self> {
        let rendered = manifest::parse(goal.record.manifest(), "the rendered chart")?;
        let mut hooks = Vec::new();
        for hook in goal.record.hooks()? {
            let is_due = |event: &String| goal.events().contains(&event.as_str()) || (options.test && event == "test");
            if options.hooks && hook.events.iter().any(is_due) {
                hooks.extend(manifest::parse(&hook.manifest, &hook.path)?);
            }
        }
        let earlier = state.present.iter().map(|record| state.placed(record));
        let (items, pruned, live, unreadable, crds, dropped_crds, findings) = Default::default();
        let mut survey = Self {
            earlier: earlier.collect::<Result<_>>()?,
            discovery: state.discovery.clone(),
            policy: crds::policy(goal, &rendered, options),
            hooks: Vec::new(),
            left: Vec::new(),
            shared_crds: BTreeMap::new(),
            set_claims: Vec::new(),
            unlistable: BTreeMap::new(),
            unconverted: BTreeSet::new(),
            webhooks: Webhooks::default(),
            items,
            pruned,
            live,
            unreadable,
            crds,
            dropped_crds,
            findings,
        };
        view.announce(&mut survey.discovery);
        survey.note_unanswered(state);
        // A plan expects the objects as they are now. Where an earlier plan changes one, this one is made again at its turn.
        let present = &view.present();
        let folder = survey.read_crds(present, state, goal, options, rendered.iter().chain(&hooks)).await?;
        let runs_pods = rendered.iter().chain(&hooks).any(is_workload);
        survey.hooks = survey.place(view, hooks, state, runs_pods);
        let mut wanted = survey.wanted(view, state, folder, rendered);
        survey.read(present, &state.discovery, survey.to_read(state, goal, &wanted)).await?;
        let is_pruned_first = |id: &ObjectId| view.earlier(id) == Some((Fate::Deleted, &state.release().to_string()));
        survey.live.retain(|id, _| !(wanted.contains_key(id) && is_pruned_first(id)));
        match &state.controller {
            None => survey.find_pruned(view, state, |id| wanted.contains_key(id)),
            Some(controller) => survey.follow(controller, &mut wanted),
        }
        survey.add_all(view, wanted, state, goal, options);
        survey.check_recreations(options, state.release().home())?;
        if state.controller.is_none() {
            survey.keep_filled(view, goal).await?;
        }
        survey.keep_needed(view, state).await?;
        survey.find_shared_crds(present, state, goal).await;
        survey.read_set_claims(present, state).await?;
        survey.read_webhooks(present, goal).await?;
        Ok(survey)
    }

    async fn read(&mut self, view: &View, discovery: &Discovery, targets: Vec<Target>) -> Result<()> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        targets.iter().for_each(|target| {
            groups.entry((target.resource.clone(), target.namespace.clone())).or_default().push(target)
        });
        let read = groups.into_iter().map(|(group, targets)| async move {
            match view.get_many_as_stored(&targets, discovery).await {
                Err(error) if !error.is_denied() => {
                    Err(view.explain(error.into()).await.context(format!("cannot read {}", group.0.qualified())))
                }
                found => Ok((group, found.ok())),
            }
        });
        for (group, found) in try_join_all(read.collect::<Vec<_>>()).await? {
            match found {
                Some(found) => self.live.extend(found),
                None => drop(self.unreadable.insert(group)),
            }
        }
        Ok(())
    }

    pub fn is_unreadable(&self, target: &Target) -> bool {
        self.unreadable
            .iter()
            .any(|(resource, namespace)| *resource == target.resource && *namespace == target.namespace)
    }

    /// Takes the server's word for what the items become, by their position.
    pub fn learn(&mut self, results: Vec<(usize, Value)>) {
        for (position, result) in results {
            (self.items[position].planned, self.items[position].confirmed) = (result, true);
        }
    }

    /// The new revision's workloads that are there already.
    pub fn workloads(&self) -> impl Iterator<Item = (&Target, &Value)> {
        let live = self.items.iter().filter_map(|item| Some((&item.apply.current, self.live.get(&item.id())?)));
        live.filter(|(_, live)| is_workload(live))
    }

    /// The release's live objects.
    pub fn before(&self) -> Graph<'_> {
        let pruned = self.pruned.iter().map(|pruned| &pruned.live);
        self.items.iter().filter_map(|item| item.live.as_ref()).chain(pruned).chain(&self.left).collect()
    }

    /// The new revision's objects, as they will be.
    pub fn after(&self) -> Graph<'_> {
        self.items.iter().map(|item| &item.planned).collect()
    }

    pub fn is_pruned(&self, id: &ObjectId) -> bool {
        self.pruned.binary_search_by(|pruned| pruned.target.id().cmp(id)).is_ok()
    }

    pub fn crd_items(&self) -> impl Iterator<Item = &Item> {
        self.items.iter().filter(|item| item.apply.target.resource.kind == crate::object::CRD_KIND)
    }

    /// The CRD of this kind, if the run creates it or changes its versions.
    pub fn changing_crd(&self, resource: &Resource) -> Option<&Item> {
        let changes = |item: &&Item| {
            item.live.as_ref().is_none_or(|live| live["spec"]["versions"] != item.planned["spec"]["versions"])
        };
        self.crd_items().find(|item| Crd(&item.planned).defines(&resource.group, &resource.kind)).filter(changes)
    }
}
