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
pub enum Tie {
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
pub struct Piece {
    pub from: Target,
    pub to: Target,
    pub live: Value,
    pub tie: Tie,
    /// What sets a copy apart from it.
    pub patch: Value,
    /// The custom resource that it was made for, if that gets another name.
    pub renamed_owner: Option<ObjectId>,
    /// It has an owner that stays.
    pub is_shared: bool,
    /// It is copied, or for a claim, its volume is bound anew.
    pub goes: bool,
    /// The move itself deletes it. The upgrade prunes what is rendered, custom resources apart.
    pub leaves: bool,
}

impl Piece {
    pub fn new(from: Target, to: Target, live: Value, tie: Tie) -> Self {
        let patch = json!({});
        Self { from, to, live, tie, patch, renamed_owner: None, is_shared: false, goes: false, leaves: false }
    }

    pub fn is_custom(&self) -> bool {
        !is_built_in(&self.from.resource.group)
    }

    pub fn is_claim(&self) -> bool {
        self.from.id().is("", "PersistentVolumeClaim")
    }

    /// Nothing is the worse for its being in both places for a while.
    pub fn is_passive(&self) -> bool {
        matches!(self.tie, Tie::Hook(_))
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
pub enum Kin {
    GoesAlong,
    /// An operator makes it again. The move deletes it, and waits for its pods.
    Remade,
    /// A controller makes it again, and the garbage collector takes it.
    Collected,
}

/// `is_carried` tells the owners that are copied, by uid.
pub fn kin(id: &ObjectId, child: &Value, is_carried: impl Fn(&str) -> bool) -> Kin {
    let owned_by =
        |kinds: &[&str]| child.owners().iter().any(|it| is_built_in(it.group()) && kinds.contains(&it.kind()));
    let of_carried = child.owners().iter().any(|owner| is_carried(owner.text("/uid")));
    let is_ephemeral = || child.owners().iter().any(|owner| claim::is_ephemeral(&id.name, owner));
    match (&*id.group, &*id.kind) {
        ("", "PersistentVolumeClaim") if is_ephemeral() => Kin::Collected,
        ("", "PersistentVolumeClaim") => Kin::GoesAlong,
        ("", "Secret" | "ConfigMap") if owned_by(&["Pod", "ReplicaSet", "ServiceAccount"]) => Kin::Collected,
        ("", "Secret" | "ConfigMap") => Kin::GoesAlong,
        (group, _) if of_carried && !is_built_in(group) => Kin::GoesAlong,
        // The check of deletions stops at these.
        _ if id.holds_data() || id.is_crd() => Kin::Collected,
        _ if of_carried && has_custom_owner(child) => Kin::Remade,
        // Their owners are recreated, and so are they.
        _ if owned_by(&["Pod", "ReplicaSet", "Job"]) || has_custom_owner(child) => Kin::Collected,
        (group, _) if !is_built_in(group) => Kin::GoesAlong,
        (_, "Pod" | "ReplicaSet" | "Job" | "ControllerRevision" | "EndpointSlice" | "Lease") => Kin::Collected,
        _ => Kin::Remade,
    }
}

#[derive(Default)]
pub struct Baggage {
    pub pieces: Vec<Piece>,
    pub remade: Vec<(Target, Value)>,
    /// All that descends from the pieces.
    pub descendants: BTreeSet<ObjectId>,
    /// That of the old namespace, if pods run as it.
    pub default_account: Option<Value>,
    pub findings: Vec<Finding>,
}

/// What is known around the pieces.
pub struct Surroundings<'a> {
    pub relocation: &'a Relocation<'a>,
    /// What is in their new places already.
    pub taken: HashMap<ObjectId, Value>,
    /// Those that something needs which stays, with what does.
    pub users: BTreeMap<ObjectId, BTreeSet<ObjectId>>,
    /// A hook's Job runs first, and may make what is missing.
    pub has_early_job: bool,
}

impl Baggage {
    pub fn pack(&mut self, around: &Surroundings) {
        let (mut stranded, mut renamed) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        for piece in &mut self.pieces {
            let (id, there) = (piece.from.id(), around.taken.get(&piece.to.id()));
            let is_others = piece.is_shared
                || owner(&piece.live)
                    .is_some_and(|_| piece.tie != Tie::Owned && !around.relocation.from.owns(&piece.live));
            let is_used = matches!(piece.tie, Tie::Needed | Tie::Named);
            let stale =
                certificates::stale_names(&piece.live, around.relocation).filter(|_| piece.tie != Tie::Rendered);
            (piece.goes, piece.leaves) = match piece.tie {
                _ if piece.from == piece.to => (false, false),
                Tie::Rendered => (there.is_none() && (piece.is_custom() || is_data(&piece.live)), piece.is_custom()),
                Tie::Hook(true) if piece.is_claim() => {
                    let message = format!("{id} is a hook, and would be recreated without its data");
                    let finding = Finding::new(Code::DataDetached, message, "--no-hooks takes it along").about([&id]);
                    self.findings.push(finding.or_waive("leaves it behind", ""));
                    (false, false)
                }
                Tie::Hook(runs_first) => (there.is_none() && (!runs_first || piece.is_custom()), !piece.is_claim()),
                _ if is_used && there.is_some() => {
                    self.findings.extend(there.and_then(|there| other_content(piece, there)));
                    (false, false)
                }
                // A copy would not be kept up to date, and a claim cannot be in two places.
                _ if is_used && (is_others || piece.is_claim() || !is_data(&piece.live)) => {
                    stranded.entry(piece.tie == Tie::Needed).or_default().push(id.clone());
                    (false, false)
                }
                _ if is_used => (stale.is_none() || !around.has_early_job, false),
                _ if is_others && piece.tie == Tie::Included && !is_data(&piece.live) => {
                    let message = format!("{id} is included, but belongs to something that stays");
                    self.findings.push(
                        Finding::new(Code::ForeignOwner, message, "include its owner, or leave it out").about([&id]),
                    );
                    (false, false)
                }
                _ if there.is_some_and(|there| !piece.is_claim() && !is_same(&piece.live, there)) => {
                    let message = format!("{} exists, and is needed for the copy of {id}", piece.to);
                    let finding = Finding::new(Code::Rejected, message, "delete it if its data is not needed");
                    self.findings.push(finding.about([&piece.to]).or_waive("keeps it, and leaves the old one too", ""));
                    (false, false)
                }
                _ => (there.is_none() || piece.is_claim(), !piece.is_claim() && !is_others),
            };
            piece.leaves &= !(is_data(&piece.live) && is_kept(&piece.live) && !matches!(piece.tie, Tie::Hook(_)));
            if let Some(users) = around.users.get(&id).filter(|_| piece.leaves) {
                piece.leaves = false;
                self.findings.push(Finding::still_in_use(&id, users, "is copied, and stays too"));
            }
            if let Some(names) = stale.filter(|_| piece.goes || (is_used && there.is_none() && !is_others)) {
                self.findings.push(certificates::finding(&id, &names, piece.goes));
            }
            if let Some(owner) = &piece.renamed_owner {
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
        let included = self.pieces.iter().filter(|it| it.tie == Tie::Included).map(|it| &it.live);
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
                "see that it watches the new namespace, and that they come up",
            );
            let severity = if *has_no_pods { Severity::Note } else { Severity::Warning };
            self.findings.push(finding.at(severity).about_many(ids.iter().map(|it| &it.1)));
        }
    }

    /// The owners that each piece gets in its new place.
    pub fn owners(&self) -> impl Iterator<Item = (&Piece, Vec<(&Piece, Value)>)> {
        let arrives = |piece: &&Piece| piece.goes || matches!(piece.tie, Tie::Rendered | Tie::Hook(true));
        let by_uid: HashMap<_, _> = self.pieces.iter().filter(arrives).map(|it| (it.live.uid(), it)).collect();
        self.pieces.iter().filter(|it| it.goes || it.from == it.to).filter_map(move |piece| {
            let renamed = |reference: &Value| {
                let (owner, mut reference) = (*by_uid.get(reference.text("/uid"))?, reference.clone());
                reference["name"] = owner.to.name.as_str().into();
                Some((owner, reference))
            };
            let owners: Vec<_> = piece.live.owners().iter().filter_map(renamed).collect();
            (!owners.is_empty()).then_some((piece, owners))
        })
    }
}

fn is_same(one: &Value, other: &Value) -> bool {
    is_data(one) && ["data", "binaryData"].iter().all(|key| one[key] == other[key])
}

/// Each namespace may well have a pull secret of its own.
fn other_content(piece: &Piece, there: &Value) -> Option<Finding> {
    let differs = is_data(there) && !is_same(&piece.live, there) && !there.text("/type").contains("docker");
    let message = format!("{} is there already, and has other data than {}", piece.to, piece.from);
    differs.then(|| Finding::new(Code::Drift, message, "delete it, and the move copies the old one").about([&piece.to]))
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
            (owned_by(loose("Secret", json!({})), &[&cart]), Kin::GoesAlong),
            (owned_by(loose("Secret", json!({})), &[&app]), Kin::GoesAlong),
            (owned_by(loose("ConfigMap", json!({})), &[&pod]), Kin::Collected),
            (owned_by(claim("data"), &[&pod]), Kin::GoesAlong),
            (ephemeral, Kin::Collected),
            (owned_by(widget("part", json!({})), &[&cart]), Kin::GoesAlong),
            (owned_by(widget("made", json!({})), &[&app]), Kin::GoesAlong),
            (owned_by(widget("endpoint", json!({})), &[&pod]), Kin::Collected),
            (owned_by(loose("Service", json!({})), &[&app]), Kin::Remade),
            (owned_by(deployment("db", "1"), &[&cart]), Kin::Remade),
            (owned_by(pod.clone(), &[&app]), Kin::Collected),
        ] {
            assert_eq!(kin(&ObjectId::of(&child), &child, |uid| uid == "cart"), expected, "{child}");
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
        for (live, tie, there, is_used, expected) in [
            (&secret, Tie::Rendered, None, false, "goes"),
            (&cart, Tie::Rendered, None, false, "goes leaves"),
            (&secret, Tie::Owned, None, false, "goes leaves"),
            (&secret, Tie::Owned, None, true, "goes still-in-use"),
            (&secret, Tie::Owned, Some(&secret), false, "leaves"),
            (&secret, Tie::Owned, Some(&other), false, "rejected"),
            (&secret, Tie::Hook(false), None, false, "goes leaves"),
            (&secret, Tie::Hook(true), None, false, "leaves"),
            (&volume, Tie::Hook(true), None, false, "data-detached"),
            (&secret, Tie::Needed, None, false, "goes"),
            (&secret, Tie::Needed, Some(&other), false, "drift"),
            (&theirs, Tie::Needed, None, false, "requirement-unmet"),
            (&theirs, Tie::Included, None, false, "goes"),
            (&volume, Tie::Needed, None, false, "requirement-unmet"),
            (&volume, Tie::Included, None, false, "goes"),
        ] {
            let piece = Piece::new(target(live), target(live).resource.target("new", live.name()), live.clone(), tie);
            let taken = there.map(|it: &Value| (piece.to.id(), it.clone())).into_iter().collect();
            let users = is_used.then(|| (piece.from.id(), BTreeSet::from([ObjectId::of(&cart)]))).into_iter().collect();
            let mut baggage = Baggage { pieces: vec![piece], ..Baggage::default() };
            baggage.pack(&Surroundings { relocation, taken, users, has_early_job: false });
            let Piece { goes, leaves, .. } = baggage.pieces[0];
            let words = [goes.then(|| "goes".to_owned()), leaves.then(|| "leaves".into())].into_iter().flatten();
            let all: Vec<_> = words.chain(baggage.findings.iter().map(|it| it.code.to_string())).collect();
            assert_eq!(all.join(" "), expected, "{} as {tie:?}", live.kind());
        }
    }
}
