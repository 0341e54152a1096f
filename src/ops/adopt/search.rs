//! Finds what belongs to the objects that move: what they own, read and name, and what their hooks have left.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde_json::{Value, json};

use super::inventory::{ChildFate, Context, Inventory, Item, Relation, child_fate, is_data};
use super::relocation::Relocation;
use super::{AdoptRequest, leftovers};
use crate::base::text::{matches_glob, some_of};
use crate::cluster::{Discovery, Listing, Resource, Target, View};
use crate::crd::Crd;
use crate::graph::{self, Graph, pod_references};
use crate::helm::manifest::Placed;
use crate::helm::owner;
use crate::object::merge::merge_patch;
use crate::object::workload::{claim_ordinal, pod_template};
use crate::object::{Fields, ObjectId, common_namespace, intent, is_built_in};
use crate::plan::{Code, Finding, Severity};
use crate::{Error, Result};

/// A release's objects in its old and its new revision.
pub struct Counterparts<'a> {
    pub relocation: &'a Relocation<'a>,
    pub rendered: &'a [(Placed, Placed)],
    pub hooks: &'a [(Placed, Placed)],
}

struct Search<'a> {
    view: &'a View,
    discovery: &'a Discovery,
    release: &'a Counterparts<'a>,
    /// The metadata of what has an owner or can be needed, and is no item yet.
    others: Vec<(Target, Value)>,
    inventory: Inventory,
}

pub struct Found {
    pub inventory: Inventory,
    /// For the bound claims among them and these, what needs them and stays.
    pub users: BTreeMap<ObjectId, BTreeSet<ObjectId>>,
    /// A conversion webhook is behind these Services for a kind that is carried.
    pub converters: BTreeSet<ObjectId>,
}

/// `claims` are those of the release's own that move.
pub async fn find(
    view: &View,
    discovery: &Discovery,
    request: &AdoptRequest,
    release: &Counterparts<'_>,
    claims: &BTreeSet<ObjectId>,
) -> Result<Found> {
    let mut search = Search { view, discovery, release, others: Vec::new(), inventory: Inventory::default() };
    search.own(request.upgrade.options.hooks).await?;
    search.included(request).await?;
    search.endpoints().await?;
    search.descendants(claims).await?;
    search.used(claims).await?;
    let converters = search.as_stored().await?;

    let mut inventory = search.inventory;
    let places =
        inventory.items.iter().filter(|it| it.relation != Relation::Rendered || it.is_custom() || is_data(&it.live));
    let taken = view.get_many(places.map(|it| &it.to)).await?;
    let may_go = |it: &&Item| {
        !matches!(it.relation, Relation::Rendered | Relation::Needed | Relation::Named)
            && (it.is_claim() || is_data(&it.live))
    };
    let wanted = inventory.items.iter().filter(may_go).map(|it| it.from.id()).chain(claims.iter().cloned()).collect();
    let mut dependents = graph::dependents(view, discovery, &wanted).await?;
    let moving = inventory
        .items
        .iter()
        .filter(|it| !matches!(it.relation, Relation::Needed | Relation::Named))
        .map(|it| it.from.id());
    let moving: HashSet<_> = moving.chain(inventory.descendants.iter().cloned()).collect();
    let is_hook = |it: &Value| release.hooks.iter().any(|(old, _)| old.target.id() == ObjectId::of(it));
    dependents
        .found
        .retain(|it| !moving.contains(&ObjectId::of(it)) && !release.relocation.from.owns(it) && !is_hook(it));
    if !dependents.unlisted.is_empty() {
        let why = format!("no right to list {}", some_of(&dependents.unlisted, 4));
        inventory.findings.push(Finding::not_checked(format!("whether others need {}", some_of(&wanted, 3)), why));
    }
    let users = Graph::from_iter(&dependents.found).users_of(|id| wanted.contains(id));
    let has_early_job = request.upgrade.options.hooks
        && release.hooks.iter().any(|(_, new)| new.target.id().runs_once() && runs_first(&new.object));
    let context = Context { relocation: release.relocation, taken, users, has_early_job };
    inventory.decide(&context);
    let rendered: Vec<_> = release.rendered.iter().map(|(_, new)| &new.object).collect();
    inventory.findings.extend(leftovers::judge(release.relocation.from, &inventory.items, &search.others, &rendered));
    Ok(Found { inventory, users: context.users, converters })
}

/// The Secrets and ConfigMaps to which a role gives rights by name.
fn granted(role: &Value, namespace: &str) -> Vec<ObjectId> {
    let mut ids = Vec::new();
    for (rule, kind) in role.items("/rules").iter().flat_map(|rule| ["Secret", "ConfigMap"].map(|kind| (rule, kind))) {
        let resource = Resource::core(kind);
        let names = rule
            .items("/resourceNames")
            .iter()
            .filter(|_| rule.items("/resources").iter().any(|it| *it == *resource.plural));
        ids.extend(names.map(|name| resource.target(namespace, name.text("")).id()));
    }
    ids
}

fn runs_first(hook: &Value) -> bool {
    hook.annotation("helm.sh/hook").contains("pre-upgrade")
}

impl Search<'_> {
    async fn read(&self, targets: Vec<&Target>) -> Result<HashMap<ObjectId, Value>> {
        let mut found = self.view.get_many_as_stored(&targets, self.discovery).await?;
        found.retain(|id, live| !live.is_terminating() || !is_built_in(&id.group));
        Ok(found)
    }

    fn moved(&self, target: &Target, name: &str) -> Target {
        let Relocation { from, to, .. } = self.release.relocation;
        target.resource.target(if target.namespace == from.namespace { &to.namespace } else { &target.namespace }, name)
    }

    /// For what no manifest has.
    fn add(&mut self, from: Target, name: &str, live: Value, relation: Relation) -> &mut Item {
        let mut item = Item::new(from.clone(), self.moved(&from, name), live, relation);
        if !is_data(&item.live) && !item.is_claim() {
            let content = intent(&item.live);
            item.patch = merge_patch(&content, &self.release.relocation.object(&content));
        }
        if owner(&item.live).is_some() {
            let marks = self.release.relocation.to.marks();
            let unmarked = merge_patch(&marks, &json!({"metadata": {"labels": {}, "annotations": {}}}));
            item.patch["metadata"] =
                if self.release.relocation.from.owns(&item.live) { marks } else { unmarked }["metadata"].take();
        }
        self.inventory.items.push_mut(item)
    }

    async fn own(&mut self, has_hooks: bool) -> Result<()> {
        let Counterparts { relocation, rendered, hooks } = self.release;
        let hooks = hooks.iter().filter(|(old, _)| !old.target.id().runs_once());
        let all = rendered.iter().map(|it| (it, Relation::Rendered));
        let all = all.chain(hooks.map(|it| (it, Relation::Hook(has_hooks && runs_first(&it.1.object)))));
        let stays = |id: ObjectId| id.is_crd() || (id.holds_data() && id.namespace.is_empty());
        let all: Vec<_> =
            all.filter(|((old, new), _)| old.target.id() != new.target.id() && !stays(old.target.id())).collect();
        let mut live = self.read(all.iter().map(|((old, _), _)| &old.target).collect()).await?;
        for ((old, new), relation) in all {
            let is_its = |live: &Value| {
                if relation == Relation::Rendered {
                    relocation.from.owns(live)
                } else {
                    relocation.from.rival(live).is_none()
                }
            };
            let Some(live) = live.remove(&old.target.id()).filter(is_its) else { continue };
            let from = old.target.in_version_of(&live);
            let to = from.resource.target(&new.target.namespace, &new.target.name);
            let mut item = Item::new(from, to, live, relation);
            if relation == Relation::Rendered {
                item.patch = relocation.to.marks();
                // An immutable copy would refuse the manifest's own changes.
                item.patch["immutable"] = Value::Null;
            } else if item.live.kind() != "Secret" && old.object.api_version() == item.live.api_version() {
                item.patch = merge_patch(&old.object, &new.object);
            }
            // Until the manifest is applied, its operator must not act on what it names in the old namespace.
            if item.is_custom() && relation == Relation::Rendered && new.object.api_version() == item.live.api_version()
            {
                let own = [old, new].map(|it| json!({"spec": it.object["spec"]}));
                if let Some(changes) = merge_patch(&own[0], &own[1]).get("spec") {
                    item.patch["spec"] = changes.clone();
                }
            }
            self.inventory.items.push(item);
        }
        Ok(())
    }

    async fn included(&mut self, request: &AdoptRequest) -> Result<()> {
        let from = self.release.relocation.from;
        for meant in &request.included {
            let resource = self.discovery.meant(&meant.kind, "--include")?;
            if !resource.namespaced || meant.namespace.as_ref().is_some_and(|it| *it != from.namespace) {
                return Err(Error::new(format!("--include {meant}: that is not in namespace {}", from.namespace))
                    .with_hint("only what lies there has anywhere to go"));
            }
            let is_meant = |it: &Value| matches_glob(&meant.name, it.name()) && it.label("owner") != "helm";
            let found = self.view.list_where(&Listing::of(resource).within(&from.namespace), is_meant).await?;
            if found.is_empty() {
                return Err(Error::new(format!("--include {meant} matches nothing in {}", from.namespace))
                    .with_hint("name it as KIND/NAME; * and ? are wildcards in the name"));
            }
            let known: HashSet<_> = self.inventory.items.iter().map(|it| it.live.uid().to_owned()).collect();
            for live in
                found.into_iter().filter(|it| !known.contains(it.uid()) && !ObjectId::of(it).is_in_every_namespace())
            {
                let target = resource.target_of(&live);
                if self.moved(&target, live.name()) != target {
                    self.add(target.clone(), &target.name, live, Relation::Included);
                }
            }
        }
        Ok(())
    }

    /// Those of a Service with no selector are somebody's own writing, and belong to it by name.
    async fn endpoints(&mut self) -> Result<()> {
        const SERVICE: &str = "kubernetes.io/service-name";
        let has_own = |it: &&Item| {
            it.from.id().is("", "Service")
                && it.live["spec"]["selector"].is_null()
                && it.live["spec"]["type"] != "ExternalName"
        };
        let services =
            Vec::from_iter(self.inventory.items.iter().filter(has_own).map(|it| (it.from.clone(), it.to.clone())));
        let known: HashSet<_> = self.inventory.items.iter().map(|it| it.live.uid().to_owned()).collect();
        let is_loose = |it: &Value| it.owners().is_empty() && !known.contains(it.uid());
        for (from, to) in services {
            let target = Resource::new("", "v1", "Endpoints", "endpoints", true).target(&from.namespace, &from.name);
            if let Some(live) = self.view.get(&target).await?.filter(is_loose) {
                self.add(target, &to.name, live, Relation::Owned);
            }
            let slices = Resource::new("discovery.k8s.io", "v1", "EndpointSlice", "endpointslices", true);
            let listing = Listing::of(&slices).within(&from.namespace).labelled(&format!("{SERVICE}={}", from.name));
            for live in self.view.list_where(&listing, is_loose).await? {
                let name = match from.namespace == to.namespace {
                    true => format!("{}-{}", to.name, live.name()),
                    false => live.name().into(),
                };
                self.add(slices.target_of(&live), &name, live, Relation::Owned).patch["metadata"]["labels"][SERVICE] =
                    to.name.as_str().into();
            }
        }
        Ok(())
    }

    async fn descendants(&mut self, claims: &BTreeSet<ObjectId>) -> Result<()> {
        let items = &self.inventory.items;
        let scoped = items.iter().filter(|it| it.from.resource.namespaced || it.is_custom());
        let Some(namespace) = common_namespace(scoped.map(|it| &*it.from.namespace)) else {
            return Ok(());
        };
        let can_be_needed = |it: &Value| is_data(it) || it.kind() == "PersistentVolumeClaim";
        let known: HashSet<_> = items.iter().map(|it| it.live.uid()).collect();
        let is_wanted = |it: &Value| (!it.owners().is_empty() || can_be_needed(it)) && !known.contains(it.uid());
        let listed = graph::children(self.view, self.discovery, namespace, is_wanted).await;
        let resources: Vec<_> = items.iter().filter(|it| it.is_custom()).map(|it| &it.from).collect();
        if let Some(why) = listed.unlisted_kinds() {
            let kinds = [
                Resource::core("Secret"),
                Resource::core("ConfigMap"),
                Resource::claims(),
                Resource::apps("StatefulSet"),
            ];
            let finding = Finding::not_checked("what else belongs to the objects that move", why);
            self.inventory.findings.push(match (kinds.iter().any(|kind| listed.lacks(kind)), resources.is_empty()) {
                (true, false) => finding
                    .with_hint("get the right to list those")
                    .at(Severity::Blocker)
                    .about(&resources)
                    .or_waive("leaves that behind", ""),
                (true, true) | (false, false) => finding.at(Severity::Warning),
                (false, true) => finding,
            });
        }
        self.others = listed.found;

        // By uid: whether it is copied with its children, and the item that it descends from.
        let lineage = |(at, it): (usize, &Item)| (it.live.uid().to_owned(), (it.is_custom() || is_data(&it.live), at));
        let mut family: HashMap<_, _> = items.iter().enumerate().map(lineage).collect();
        let (roots, mut fates) = (Vec::from_iter(family.keys().cloned()), Vec::new());
        let mut others = std::mem::take(&mut self.others);
        let judge = |family: &HashMap<String, (bool, usize)>, target: &Target, child: &Value| {
            let root = child.owners().iter().find_map(|owner| Some(family.get(owner.text("/uid"))?.1))?;
            Some((child_fate(&target.id(), child, |uid| family.get(uid).is_some_and(|it| it.0)), root))
        };
        let collected = graph::collected(roots, &mut others, |target, child| {
            let Some((fate, root)) = judge(&family, target, child) else { return true };
            family.insert(child.uid().into(), (fate == ChildFate::Copied, root));
            fates.push((target.clone(), fate, root, false));
            fate == ChildFate::Copied && self.moved(target, &renamed(&target.name, &items[root])) == *target
        });
        let is_shared = |(target, child): &mut (Target, Value)| {
            let fate =
                judge(&family, target, child).filter(|(fate, _)| *fate == ChildFate::Copied && can_be_needed(child));
            fate.inspect(|(fate, root)| fates.push((target.clone(), *fate, *root, true))).is_some()
        };
        others.extract_if(.., is_shared).for_each(drop);
        self.others = others;
        self.inventory.descendants = collected.iter().map(|(target, _)| target.id()).collect();
        let is_alone = |it: &Value| it.owners().iter().all(|owner| family.contains_key(owner.text("/uid")));
        self.inventory
            .items
            .iter_mut()
            .for_each(|it| it.is_shared = it.relation == Relation::Included && !is_alone(&it.live));
        // These may have claims, however far down they are.
        let is_deep_workload = |target: &Target, root: usize| {
            matches!(&*target.resource.kind, "StatefulSet" | "Pod") && self.inventory.items[root].is_custom()
        };
        fates.retain(|(target, fate, root, _)| {
            (*fate != ChildFate::Collected || is_deep_workload(target, *root)) && !claims.contains(&target.id())
        });

        let mut live = self.read(fates.iter().map(|(target, ..)| target).collect()).await?;
        let included = self.inventory.items.iter().enumerate().filter(|(_, it)| it.relation == Relation::Included);
        let mut runners: Vec<_> = included.map(|(at, it)| (at, it.live.clone())).collect();
        for (target, fate, root, is_shared) in fates {
            let Some(live) = live.remove(&target.id()) else { continue };
            let target = target.in_version_of(&live);
            let is_token = live.kind() == "Secret" && !is_data(&live);
            if fate == ChildFate::Copied && !is_token {
                self.add_owned(target, live, root).is_shared = is_shared;
                continue;
            }
            if fate != ChildFate::Collected && !is_shared {
                self.inventory.remade.push((target, live.clone()));
            }
            runners.push((root, live));
        }

        // An operator's claims seldom have an owner.
        let mut mounted = Vec::new();
        for (root, runner) in &runners {
            let (named, templates) = (pod_references(runner), runner.items("/spec/volumeClaimTemplates"));
            let is_its = |(target, claim): &mut (Target, Value)| {
                let is_made = templates.iter().any(|template| claim_ordinal(runner, template, claim).is_some());
                let is_free = self.inventory.items[*root].is_custom() && owner(claim).is_none();
                target.resource == Resource::claims()
                    && target.namespace == runner.namespace()
                    && !claims.contains(&target.id())
                    && (is_made || (is_free && named.contains(&target.id())))
            };
            mounted.extend(self.others.extract_if(.., is_its).map(|(target, _)| (target, *root)));
        }
        let mut live = self.read(mounted.iter().map(|(target, _)| target).collect()).await?;
        for (target, root) in mounted {
            live.remove(&target.id()).map(|live| self.add_owned(target, live, root));
        }
        Ok(())
    }

    fn add_owned(&mut self, target: Target, live: Value, root: usize) -> &mut Item {
        let root = &self.inventory.items[root];
        let name = renamed(&target.name, root);
        let owner = (root.is_custom() && root.from.name != root.to.name).then(|| root.from.id());
        let item = self.add(target, &name, live, Relation::Owned);
        item.renamed_owner = owner;
        item
    }

    /// Until an account's pull secrets have been found too.
    async fn used(&mut self, claims: &BTreeSet<ObjectId>) -> Result<()> {
        let Counterparts { relocation, rendered, hooks } = self.release;
        let (from, to) = (relocation.from, relocation.to);
        let new = || rendered.iter().chain(*hooks).map(|(_, new)| new);
        let mut provided: HashSet<_> = new().map(|it| it.target.id()).collect();
        provided.extend(self.inventory.items.iter().map(|it| it.to.id()));
        let mut users: Vec<_> = new().map(|it| it.object.clone()).collect();
        let unrendered = self
            .inventory
            .items
            .iter()
            .filter(|it| it.relation != Relation::Rendered || it.live.kind() == "ServiceAccount");
        let unrendered = unrendered.map(|it| &it.live).chain(self.inventory.remade.iter().map(|(_, live)| live));
        users.extend(unrendered.map(|it| relocation.object(it)));
        let is_default = |it: &Value| {
            pod_template(it).is_some_and(|pod| matches!(pod.text("/spec/serviceAccountName"), "" | "default"))
        };
        if users.iter().any(is_default) && from.namespace != to.namespace {
            let account = Resource::core("ServiceAccount").target(&from.namespace, "default");
            self.inventory.default_account = self.view.get(&account).await?;
            users.extend(self.inventory.default_account.iter().map(|it| relocation.object(it)));
        }
        let present: HashMap<_, _> = self.others.iter().map(|(target, _)| (target.id(), target.clone())).collect();
        while !users.is_empty() {
            let mut wanted = BTreeMap::new();
            for user in users.drain(..) {
                let guesses =
                    if is_built_in(user.group()) { granted(&user, &to.namespace) } else { graph::names(&user) };
                let needed = pod_references(&user);
                for id in graph::uses(&user).into_iter().chain(guesses).filter(|id| id.namespace == to.namespace) {
                    let is_needed = needed.contains(&id) || id.kind == "ServiceAccount";
                    *wanted.entry(id).or_default() |= is_needed;
                }
            }
            let mut sources = Vec::new();
            for (id, is_needed) in wanted.into_iter().filter(|(id, _)| provided.insert(id.clone())) {
                let names = [id.name.clone(), id.name.replacen(&to.name, &from.name, 1)];
                let source = names
                    .into_iter()
                    .find_map(|name| present.get(&ObjectId { namespace: from.namespace.clone(), name, ..id.clone() }));
                let source =
                    source.filter(|it| !id.is_in_every_namespace() && it.id() != id && !claims.contains(&it.id()));
                sources.extend(
                    source.map(|target| (target, id.name, if is_needed { Relation::Needed } else { Relation::Named })),
                );
            }
            let mut live = self.read(sources.iter().map(|(target, ..)| *target).collect()).await?;
            for (target, name, relation) in sources {
                let Some(live) = live.remove(&target.id()) else { continue };
                if live.kind() == "ServiceAccount" {
                    users.push(relocation.object(&live));
                }
                let item = self.add(target.clone(), &name, live, relation);
                item.is_shared = !item.live.owners().is_empty();
            }
        }
        Ok(())
    }

    /// In its storage version, a custom resource can be deleted and made while its operator is away. Gives the converters.
    async fn as_stored(&mut self) -> Result<BTreeSet<ObjectId>> {
        let custom = || self.inventory.items.iter().filter(|it| it.is_custom());
        let names: BTreeSet<_> = custom().map(|it| it.from.resource.qualified()).collect();
        for item in custom().filter(|it| it.live.is_terminating()).map(|it| it.from.clone()).collect::<Vec<_>>() {
            let finding = Finding::new(Code::Rejected, format!("{item} is being deleted"), "wait until it has gone");
            self.inventory.findings.push(finding.about([item]));
        }
        let crds = match self.view.get_many(&Vec::from_iter(names.iter().map(|name| Target::crd(name)))).await {
            // Without the right to read CRDs, they move in the version that they were read in.
            Err(error) if error.is_denied() => Default::default(),
            crds => crds?,
        };
        let converted: Vec<_> = crds.values().map(Crd).filter(|crd| crd.converts_by_webhook()).collect();
        for crd in converted.iter().filter(|crd| crd.serves(crd.storage())) {
            let stored = crd.resource(crd.storage());
            let is_its = |it: &&mut Item| {
                crd.defines(&it.from.resource.group, &it.from.resource.kind) && it.from.resource != stored
            };
            for item in self.inventory.items.iter_mut().filter(is_its) {
                (item.from.resource, item.to.resource) = (stored.clone(), stored.clone());
                item.patch = json!({"metadata": item.patch.get("metadata").unwrap_or(&json!({}))});
            }
        }
        Ok(converted.iter().filter_map(|crd| crd.converter()).collect())
    }
}

fn renamed(name: &str, root: &Item) -> String {
    if root.is_custom() { name.replacen(&root.from.name, &root.to.name, 1) } else { name.into() }
}
