//! Decides what goes along with a release that moves. Nothing here reads the cluster.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::{Value, json};

use super::certificates;
use super::relocation::Relocation;
use super::steps::has_custom_owner;
use crate::base::text::{flag, some_of};
use crate::cluster::Target;
use crate::helm::{is_kept, owner};
use crate::object::ready::is_workload;
use crate::object::service::load_balancer_addresses;
use crate::object::{Fields, ObjectId, claim, is_built_in};
use crate::plan::{Code, Finding, Severity};

/// What an object has to do with the release.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Relation {
    Rendered,
    /// With whether it runs before the new objects are applied.
    Hook(bool),
    Included,
    /// It descends from one that moves, or is a claim of what an operator runs for one.
    Owned,
    /// Pods cannot start without it.
    Needed,
    /// Pods may read it, or a custom resource seems to name it.
    Named,
}

/// An object in the old place, with its place in the new one.
pub struct Item {
    pub from: Target,
    pub to: Target,
    pub live: Value,
    pub relation: Relation,
    /// What sets a copy apart from it.
    pub patch: Value,
    /// The custom resource that it was made for, if that gets another name.
    pub renamed_owner: Option<ObjectId>,
    /// It has an owner that stays.
    pub is_shared: bool,
    /// It is copied, or for a claim, its volume is bound again.
    pub is_copied: bool,
    /// The move itself deletes it. The upgrade prunes what is rendered, custom resources apart.
    pub is_deleted: bool,
}

impl Item {
    pub fn new(from: Target, to: Target, live: Value, relation: Relation) -> Self {
        let patch = json!({});
        Self {
            from,
            to,
            live,
            relation,
            patch,
            renamed_owner: None,
            is_shared: false,
            is_copied: false,
            is_deleted: false,
        }
    }

    pub fn is_custom(&self) -> bool {
        !is_built_in(&self.from.resource.group)
    }

    pub fn is_claim(&self) -> bool {
        self.from.id().is("", "PersistentVolumeClaim")
    }

    /// Nothing is the worse for its being in both places for a while.
    pub fn is_passive(&self) -> bool {
        matches!(self.relation, Relation::Hook(_))
            && !self.is_custom()
            && !is_workload(&self.live)
            && self.live.kind() != "Service"
            || is_data(&self.live)
    }
}

/// What others write to, so that the manifest does not tell all.
pub fn is_data(live: &Value) -> bool {
    let is_token = live["type"] == "kubernetes.io/service-account-token";
    live.group().is_empty() && matches!(live.kind(), "Secret" | "ConfigMap" | "ServiceAccount") && !is_token
}

/// What becomes of something that descends from a moving object.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ChildFate {
    Copied,
    /// An operator makes it again. The move deletes it, and waits for its pods.
    Remade,
    /// A controller makes it again, and the garbage collector takes it.
    Collected,
}

/// `is_carried` tells the owners that are copied, by uid.
pub fn child_fate(id: &ObjectId, child: &Value, is_carried: impl Fn(&str) -> bool) -> ChildFate {
    let owned_by =
        |kinds: &[&str]| child.owners().iter().any(|it| is_built_in(it.group()) && kinds.contains(&it.kind()));
    let of_carried = child.owners().iter().any(|owner| is_carried(owner.text("/uid")));
    let is_ephemeral = || child.owners().iter().any(|owner| claim::is_ephemeral(&id.name, owner));
    match (&*id.group, &*id.kind) {
        ("", "PersistentVolumeClaim") if is_ephemeral() => ChildFate::Collected,
        ("", "PersistentVolumeClaim") => ChildFate::Copied,
        ("", "Secret" | "ConfigMap") if owned_by(&["Pod", "ReplicaSet", "ServiceAccount"]) => ChildFate::Collected,
        ("", "Secret" | "ConfigMap") => ChildFate::Copied,
        (group, _) if of_carried && !is_built_in(group) => ChildFate::Copied,
        // The check of deletions stops at these.
        _ if id.holds_data() || id.is_crd() => ChildFate::Collected,
        _ if of_carried && has_custom_owner(child) => ChildFate::Remade,
        // Their owners are recreated, and so are they.
        _ if owned_by(&["Pod", "ReplicaSet", "Job"]) || has_custom_owner(child) => ChildFate::Collected,
        (group, _) if !is_built_in(group) => ChildFate::Copied,
        (_, "Pod" | "ReplicaSet" | "Job" | "ControllerRevision" | "EndpointSlice" | "Lease") => ChildFate::Collected,
        _ => ChildFate::Remade,
    }
}

#[derive(Default)]
pub struct Inventory {
    pub items: Vec<Item>,
    pub remade: Vec<(Target, Value)>,
    /// All that descends from the items.
    pub descendants: BTreeSet<ObjectId>,
    /// That of the old namespace, if pods run as it.
    pub default_account: Option<Value>,
    pub findings: Vec<Finding>,
}

/// What is known around the items.
pub struct Context<'a> {
    pub relocation: &'a Relocation<'a>,
    /// What is in their new places already.
    pub taken: HashMap<ObjectId, Value>,
    /// Those that something needs which stays, with what does.
    pub users: BTreeMap<ObjectId, BTreeSet<ObjectId>>,
    /// A hook's Job runs first, and may make what is missing.
    pub has_early_job: bool,
}

impl Inventory {
    pub fn decide(&mut self, context: &Context) {
        let (mut stranded, mut renamed) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        for item in &mut self.items {
            let (id, there) = (item.from.id(), context.taken.get(&item.to.id()));
            let is_others = item.is_shared
                || owner(&item.live)
                    .is_some_and(|_| item.relation != Relation::Owned && !context.relocation.from.owns(&item.live));
            let is_used = matches!(item.relation, Relation::Needed | Relation::Named);
            let stale = certificates::stale_names(&item.live, context.relocation)
                .filter(|_| item.relation != Relation::Rendered);
            (item.is_copied, item.is_deleted) = match item.relation {
                _ if item.from == item.to => (false, false),
                Relation::Rendered => (there.is_none() && (item.is_custom() || is_data(&item.live)), item.is_custom()),
                Relation::Hook(true) if item.is_claim() => {
                    let message = format!("{id} is a hook, and would be recreated without its data");
                    let finding = Finding::new(Code::DataDetached, message, "--no-hooks takes it along").about([&id]);
                    self.findings.push(finding.or_waive("leaves it behind", ""));
                    (false, false)
                }
                Relation::Hook(runs_first) => (there.is_none() && (!runs_first || item.is_custom()), !item.is_claim()),
                _ if is_used && there.is_some() => {
                    self.findings.extend(there.and_then(|there| other_content(item, there)));
                    (false, false)
                }
                // A copy would not be kept up to date, and a claim cannot be in two places.
                _ if is_used && (is_others || item.is_claim() || !is_data(&item.live)) => {
                    stranded.entry(item.relation == Relation::Needed).or_default().push(id.clone());
                    (false, false)
                }
                _ if is_used => (stale.is_none() || !context.has_early_job, false),
                _ if is_others && item.relation == Relation::Included && !is_data(&item.live) => {
                    let message = format!("{id} is included, but belongs to something that stays");
                    self.findings.push(
                        Finding::new(Code::ForeignOwner, message, "include its owner, or leave it out").about([&id]),
                    );
                    (false, false)
                }
                _ if there.is_some_and(|there| !item.is_claim() && !is_same(&item.live, there)) => {
                    let message = format!("{} exists, and is needed for the copy of {id}", item.to);
                    let finding = Finding::new(Code::Rejected, message, "delete it if its data is not needed");
                    self.findings.push(finding.about([&item.to]).or_waive("keeps it, and leaves the old one too", ""));
                    (false, false)
                }
                _ => (there.is_none() || item.is_claim(), !item.is_claim() && !is_others),
            };
            item.is_deleted &=
                !(is_data(&item.live) && is_kept(&item.live) && !matches!(item.relation, Relation::Hook(_)));
            if let Some(users) = context.users.get(&id).filter(|_| item.is_deleted) {
                item.is_deleted = false;
                self.findings.push(Finding::still_in_use(&id, users, "is copied, and stays too"));
            }
            if let Some(names) = stale.filter(|_| item.is_copied || (is_used && there.is_none() && !is_others)) {
                self.findings.push(certificates::finding(&id, &names, item.is_copied));
            }
            if let Some(owner) = &item.renamed_owner {
                renamed.entry(owner.clone()).or_default().push(id);
            }
        }
        self.findings.extend(stranded.into_iter().map(|(is_needed, ids)| left_behind(ids, is_needed)));
        for (owner, children) in renamed {
            let message =
                format!("{owner} gets another name, so its operator may not find {} again", some_of(&children, 3));
            let finding =
                Finding::new(Code::DataDetached, message, "keep its name, through the chart's values").about([owner]);
            self.findings.push(finding.or_waive("puts the new name into theirs", ""));
        }
        self.judge_remade();
    }

    fn judge_remade(&mut self) {
        let included = self.items.iter().filter(|it| it.relation == Relation::Included).map(|it| &it.live);
        for service in self.remade.iter().map(|(_, live)| live).chain(included) {
            let addresses = some_of(load_balancer_addresses(service).filter(|_| service.kind() == "Service"), 3);
            if !addresses.is_empty() {
                let message =
                    format!("{} gives up {addresses}, and its successor would get another", ObjectId::of(service));
                let finding = Finding::new(Code::AddressLost, message, "have the new one ask for that address");
                self.findings.push(finding.about([ObjectId::of(service)]).or_waive("gives it up", ""));
            }
        }
        let mut ids: Vec<_> = self.remade.iter().map(|(target, live)| (!is_workload(live), target.id())).collect();
        ids.sort();
        if let Some((has_no_pods, _)) = ids.first() {
            let message =
                format!("it is left to the operator to recreate these: {}", some_of(ids.iter().map(|it| &it.1), 5));
            let finding = Finding::new(
                Code::NotVerified,
                message,
                "make sure that it watches the new namespace, and that they come up",
            );
            let severity = if *has_no_pods { Severity::Note } else { Severity::Warning };
            self.findings.push(finding.at(severity).about_many(ids.iter().map(|it| &it.1)));
        }
    }

    /// The owners that each item gets in its new place.
    pub fn owners(&self) -> impl Iterator<Item = (&Item, Vec<(&Item, Value)>)> {
        let arrives =
            |item: &&Item| item.is_copied || matches!(item.relation, Relation::Rendered | Relation::Hook(true));
        let by_uid: HashMap<_, _> = self.items.iter().filter(arrives).map(|it| (it.live.uid(), it)).collect();
        self.items.iter().filter(|it| it.is_copied || it.from == it.to).filter_map(move |item| {
            let renamed = |reference: &Value| {
                let (owner, mut reference) = (*by_uid.get(reference.text("/uid"))?, reference.clone());
                reference["name"] = owner.to.name.as_str().into();
                Some((owner, reference))
            };
            let owners: Vec<_> = item.live.owners().iter().filter_map(renamed).collect();
            (!owners.is_empty()).then_some((item, owners))
        })
    }
}

fn is_same(one: &Value, other: &Value) -> bool {
    is_data(one) && ["data", "binaryData"].iter().all(|key| one[key] == other[key])
}

/// Each namespace may well have a pull secret of its own.
fn other_content(item: &Item, there: &Value) -> Option<Finding> {
    let differs = is_data(there) && !is_same(&item.live, there) && !there.text("/type").contains("docker");
    let message = format!("{} is there already, and has other data than {}", item.to, item.from);
    differs.then(|| Finding::new(Code::Drift, message, "delete it, and the move copies the old one").about([&item.to]))
}

fn left_behind(ids: Vec<ObjectId>, is_needed: bool) -> Finding {
    let (verb, severity) = if is_needed { ("needs", Severity::Blocker) } else { ("may need", Severity::Warning) };
    let message = format!("the release {verb} {}, which is not its own and does not move", some_of(&ids, 3));
    let names = ids.iter().take(3).map(|id| flag("include", &format!("{}/{}", id.kind, id.name))).collect::<Vec<_>>();
    let hint = format!("make it in the new namespace first, or take it along with {}", names.join(" "));
    let finding = Finding::new(Code::RequirementUnmet, message, hint).at(severity).about(ids);
    if is_needed { finding.or_waive("goes on without", "") } else { finding }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::helm::Release;
    use crate::plan::samples::*;

    fn loose(kind: &str, rest: Value) -> Value {
        let mut object = object("v1", kind, "it", rest);
        object["metadata"]["annotations"].take();
        object
    }

    #[test]
    fn data_and_custom_resources_go_along_and_what_controllers_make_does_not() {
        let (cart, app, pod) =
            (widget("cart", json!({})), deployment("app", "1"), object("v1", "Pod", "it", json!({})));
        let mut ephemeral = owned_by(claim("it-scratch"), &[&pod]);
        ephemeral["metadata"]["ownerReferences"][0]["controller"] = true.into();
        for (child, expected) in [
            (owned_by(loose("Secret", json!({})), &[&cart]), ChildFate::Copied),
            (owned_by(loose("Secret", json!({})), &[&app]), ChildFate::Copied),
            (owned_by(loose("ConfigMap", json!({})), &[&pod]), ChildFate::Collected),
            (owned_by(claim("data"), &[&pod]), ChildFate::Copied),
            (ephemeral, ChildFate::Collected),
            (owned_by(widget("part", json!({})), &[&cart]), ChildFate::Copied),
            (owned_by(widget("made", json!({})), &[&app]), ChildFate::Copied),
            (owned_by(widget("endpoint", json!({})), &[&pod]), ChildFate::Collected),
            (owned_by(loose("Service", json!({})), &[&app]), ChildFate::Remade),
            (owned_by(deployment("db", "1"), &[&cart]), ChildFate::Remade),
            (owned_by(pod.clone(), &[&app]), ChildFate::Collected),
        ] {
            assert_eq!(child_fate(&ObjectId::of(&child), &child, |uid| uid == "cart"), expected, "{child}");
        }
    }

    #[test]
    fn a_piece_goes_and_leaves_by_its_tie() {
        let (secret, other) =
            (loose("Secret", json!({"data": {"a": "1"}})), loose("Secret", json!({"data": {"a": "2"}})));
        let (volume, cart) = (loose("PersistentVolumeClaim", json!({})), widget("cart", json!({})));
        let theirs =
            object("v1", "Secret", "it", json!({"metadata": {"annotations": {"meta.helm.sh/release-name": "other"}}}));
        let (from, to) = (release(), Release::new("new", "web", Default::default()).unwrap());
        let relocation = &Relocation { from: &from, to: &to, names: HashMap::new(), services: Vec::new() };
        for (live, relation, there, is_used, expected) in [
            (&secret, Relation::Rendered, None, false, "goes"),
            (&cart, Relation::Rendered, None, false, "goes leaves"),
            (&secret, Relation::Owned, None, false, "goes leaves"),
            (&secret, Relation::Owned, None, true, "goes still-in-use"),
            (&secret, Relation::Owned, Some(&secret), false, "leaves"),
            (&secret, Relation::Owned, Some(&other), false, "rejected"),
            (&secret, Relation::Hook(false), None, false, "goes leaves"),
            (&secret, Relation::Hook(true), None, false, "leaves"),
            (&volume, Relation::Hook(true), None, false, "data-detached"),
            (&secret, Relation::Needed, None, false, "goes"),
            (&secret, Relation::Needed, Some(&other), false, "drift"),
            (&theirs, Relation::Needed, None, false, "requirement-unmet"),
            (&theirs, Relation::Included, None, false, "goes"),
            (&volume, Relation::Needed, None, false, "requirement-unmet"),
            (&volume, Relation::Included, None, false, "goes"),
        ] {
            let item =
                Item::new(target(live), target(live).resource.target("new", live.name()), live.clone(), relation);
            let taken = there.map(|it: &Value| (item.to.id(), it.clone())).into_iter().collect();
            let users = is_used.then(|| (item.from.id(), BTreeSet::from([ObjectId::of(&cart)]))).into_iter().collect();
            let mut inventory = Inventory { items: vec![item], ..Inventory::default() };
            inventory.decide(&Context { relocation, taken, users, has_early_job: false });
            let Item { is_copied, is_deleted, .. } = inventory.items[0];
            let words =
                [is_copied.then(|| "goes".to_owned()), is_deleted.then(|| "leaves".into())].into_iter().flatten();
            let all: Vec<_> = words.chain(inventory.findings.iter().map(|it| it.code.to_string())).collect();
            assert_eq!(all.join(" "), expected, "{} as {relation:?}", live.kind());
        }
    }
}
