//! Turns the items' fates into stages.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

use super::item::{Choice, Fate, Item, differences, lacking_owners};
use super::lost::refilled;
use super::survey::Survey;
use super::volumes::Bindings;
use crate::cluster::{Target, View};
use crate::crd::Crd;
use crate::graph::{self, Graph, generations};
use crate::helm::manifest::rank;
use crate::object::diff::FieldChange;
use crate::object::service::keep_addresses;
use crate::object::{Fields, ObjectId, claim, common_namespace, take};
use crate::plan::{Action, Change, Finding, Phase, Plan, RestoreStep, Reversed, Revert, Rollout, Step, busy};
use crate::store::Role;

/// What matters to a restore beside the backup's own objects.
#[derive(Default)]
pub struct Context {
    /// The live webhook configurations that call a saved Service.
    webhooks: Vec<Value>,
    /// Children that an earlier restore has left with their owners' old uids.
    orphans: Vec<ObjectId>,
    /// For what could not be read of those.
    findings: Vec<Finding>,
}

impl Context {
    pub async fn read(view: &View, survey: &Survey) -> Self {
        let has_work = survey.items.iter().any(|it| it.fate != Fate::Leave);
        let services: Vec<_> = survey.items.iter().filter(|it| has_work && it.is("Service")).map(Item::id).collect();
        let mut context = Self::default();
        match graph::webhooks_calling(view, &services).await {
            Ok(found) => context.webhooks.extend(found.into_iter().map(|it| it.live)),
            Err(why) if survey.items.iter().any(Item::is_custom) => {
                context.findings.push(Finding::unlisted_webhooks(why))
            }
            Err(_) => {}
        }
        let owners = if has_work { Vec::new() } else { renewed(survey) };
        let Some(namespace) = common_namespace(owners.iter().map(|(target, _)| &*target.namespace)) else {
            return context;
        };
        let uids: HashSet<_> = owners.iter().map(|(_, uid)| uid.as_str()).collect();
        let is_orphan = |child: &Value| child.owners().iter().any(|owner| uids.contains(owner.text("/uid")));
        let children = graph::children(view, &survey.discovery, namespace, is_orphan).await;
        context.orphans.extend(children.found.iter().map(|(target, _)| target.id()));
        let unknown = children.unlisted_kinds();
        context
            .findings
            .extend(unknown.map(|why| Finding::not_checked("whether restored owners have other children", why)));
        context
    }
}

/// The objects that have, or will have, another uid than in the backup, each with the old one.
fn renewed(survey: &Survey) -> Vec<(Target, String)> {
    let is_renewed = |it: &&Item| it.fate == Fate::Create || (it.is_renewed() && it.choice != Choice::No);
    let may_own =
        |it: &&Item| it.origin.is_none() && !it.uid.is_empty() && !survey.is_other_cluster && it.role != Role::Records;
    survey.items.iter().filter(is_renewed).filter(may_own).map(|it| (it.target.clone(), it.uid.clone())).collect()
}

/// What an object that exists is to become.
pub fn wanted(item: &Item, live: &Value) -> Value {
    let mut saved = item.saved();
    if item.fate == Fate::Refill {
        return refilled(&saved, live);
    }
    keep_addresses(&mut saved, live);
    if claim::is_claim(live) {
        claim::keep_size(&mut saved, live);
    }
    saved
}

pub fn add(
    plan: &mut Plan,
    mut survey: Survey,
    Bindings { reservations, rebindings, claims }: Bindings,
    context: &Context,
) {
    plan.findings.append(&mut survey.findings);
    plan.findings.extend(context.findings.iter().cloned());
    lock(plan, &survey);
    let (owners, adoptions) = (renewed(&survey), owners_to_give(&mut survey));
    let frame: Vec<_> =
        survey.items.iter().filter(|it| !it.is_custom() && it.role != Role::Records && it.will_exist()).collect();
    let starting: HashSet<_> = frame
        .iter()
        .filter(|it| it.fate != Fate::Leave && it.target.resource.group == "apps")
        .map(|it| it.id())
        .collect();
    let (coming, frame): (Vec<_>, Vec<_>) =
        frame.into_iter().partition(|it| it.id().is_webhook_configuration() && it.fate != Fate::Leave);
    let [coming, frame] = [coming, frame].map(|items| {
        Vec::from_iter(
            items.iter().map(|it| it.live().filter(|_| it.fate == Fate::Leave).unwrap_or_else(|| it.saved())),
        )
    });
    let in_force = Graph::from_iter(frame.iter().chain(&context.webhooks)).webhooks();
    let to_come = Graph::from_iter(
        frame
            .iter()
            .filter(|it| !ObjectId::of(it).is_webhook_configuration() && !ObjectId::of(it).is_crd())
            .chain(&coming),
    )
    .webhooks();
    drop((frame, coming));

    plan.preview.unchanged =
        survey.items.iter().filter(|it| it.fate == Fate::Leave && it.choice != Choice::No && !it.is_gone()).count();
    let mut items: Vec<_> = survey.items.into_iter().filter(|it| it.fate != Fate::Leave).collect();
    let mut take_out = |is_meant: fn(&Item) -> bool| Vec::from_iter(items.extract_if(.., |it| is_meant(it)));
    let namespaces = take_out(|it| it.is("Namespace") && it.fate == Fate::Create);
    let crds = take_out(|it| it.role == Role::Crd);
    // A new quota refuses everything until it has been counted, and a webhook until its pods are up.
    let records = take_out(|it| it.role == Role::Records);
    let last = take_out(|it| it.is("ResourceQuota") || rank(&it.target).0 > 6);

    let namespaces = steps(plan, namespaces);
    plan.stage(Phase::Prepare, "Restore namespaces", namespaces);
    let moves = crds
        .iter()
        .filter(|it| it.fate == Fate::Overwrite)
        .filter_map(|it| Step::around_older_crd(Crd(&it.saved()), Crd(&it.live()?), None).1);
    plan.stage(Phase::Work, "Move stored objects", moves);
    let crds = steps(plan, crds);
    plan.stage(Phase::Work, "Restore CRDs", crds);
    plan.preview.changes.extend(reservations.iter().chain(&rebindings).filter_map(reservation));
    plan.stage(Phase::Work, "Keep volumes for their claims", reservations.into_iter().map(Step::Restore));
    let mut rollout = Rollout::new(&in_force, starting.clone(), false);
    for generation in generations(items, |it| (&it.uid, &it.owners)) {
        let (custom, built_in): (Vec<_>, Vec<_>) = generation.into_iter().partition(Item::is_custom);
        let [built_in, custom] = [built_in, custom].map(|items| steps(plan, items));
        plan.stages_by_kind("Restore", built_in);
        rollout.add(plan, "Restore custom resources", custom);
    }
    plan.stage(Phase::Work, "Bind claims to their volumes", rebindings.into_iter().map(Step::Restore));
    let known: HashSet<_> = if adoptions.is_empty() {
        HashSet::new()
    } else {
        plan.preview.changes.iter().map(|it| it.id.clone()).collect()
    };
    let children = adoptions
        .iter()
        .flat_map(Step::written)
        .filter(|id| !known.contains(id))
        .chain(context.orphans.iter().cloned());
    plan.preview.changes.extend(children.map(|id| Change::new(id, Action::Change)));
    plan.stage(Phase::Work, "Give children their owners", adoptions);
    let is_needed = !owners.is_empty() && (!plan.stages.is_empty() || !context.orphans.is_empty());
    plan.stage(Phase::Work, "Reconnect surviving children", is_needed.then_some(Step::Reparent { owners }));
    Rollout::new(&to_come, starting, false).wait_for_all(plan);
    let [last, records] = [last, records].map(|items| steps(plan, items));
    plan.stages_by_kind("Restore", last);
    plan.stage(Phase::Work, "Restore release records", records);
    plan.stage(
        Phase::Work,
        "Wait until the claims are bound",
        (!claims.is_empty()).then_some(Step::Wait { targets: claims }),
    );
    plan.preview
        .irreversible
        .push("a restore that fails keeps what it has brought back; running it again finishes it".into());
}

/// Takes the Leases of the releases whose objects it writes.
fn lock(plan: &mut Plan, survey: &Survey) {
    let written = survey.items.iter().filter(|it| it.fate != Fate::Leave);
    let names: BTreeSet<_> = written.clone().filter_map(|it| it.release.as_ref()).collect();
    for history in names.into_iter().filter_map(|name| survey.releases.get(name)).map(|it| &it.history) {
        plan.findings.extend(busy(history));
        let namespace = crate::cluster::Resource::namespaces().target("", &history.release.namespace).id();
        if history.newest().is_some() || survey.find(&namespace).is_some_and(Item::will_exist) {
            plan.reserved.push(history.release.clone());
        }
    }
    // An upgrade may come and go while the plan is being read.
    for item in written.filter(|it| it.fate == Fate::Overwrite && it.release.is_some() && !it.is_custom()) {
        plan.expect_unchanged(&item.target, &item.live().unwrap_or_default());
    }
}

/// An operator that meets its resource without the Secrets and claims makes new ones at once, so those come first, and get
/// their owners afterwards. So does what an earlier restore has left without its own.
fn owners_to_give(survey: &mut Survey) -> Vec<Step> {
    let mut steps = Vec::new();
    for at in (0..survey.items.len()).filter(|at| !survey.items[*at].owners.is_empty()).collect::<Vec<_>>() {
        let item = &survey.items[at];
        let target = item.target.clone();
        let will_exist = |owner: &Value| survey.owner(item, owner).is_some_and(|at| survey.items[at].will_exist());
        let mut owners = Vec::new();
        if item.fate == Fate::Create
            && item.holds_data
            && survey.owners_of(item).any(|at| survey.items[at].fate == Fate::Create)
        {
            owners = std::mem::take(&mut survey.items[at].owners);
            survey.items[at].edit(|saved| drop(take(saved, &["metadata", "ownerReferences"])));
        } else if let Some(live) = item.live().filter(|_| item.is_renewed() && item.fate != Fate::Overwrite) {
            let is_wanted =
                item.choice != Choice::No || survey.owners_of(item).any(|at| survey.items[at].choice != Choice::No);
            let is_as_saved = || differences(&item.saved(), &live).is_empty();
            owners.extend(
                lacking_owners(&item.saved(), &live)
                    .into_iter()
                    .filter(|owner| is_wanted && will_exist(owner) && is_as_saved()),
            );
        }
        if !owners.is_empty() {
            steps.push(Step::Restore(RestoreStep::GiveOwners { target, owners }));
        }
    }
    steps
}

fn reservation(step: &RestoreStep) -> Option<Change> {
    let RestoreStep::ReserveVolume { volume, claim, .. } = step else { return None };
    let field = FieldChange { path: "spec.claimRef".into(), before: None, after: Some(claim.to_string().into()) };
    Some(Change { fields: vec![field], ..Change::new(volume.id(), Action::Change) })
}

/// Also adds their changes to the preview.
fn steps(plan: &mut Plan, items: Vec<Item>) -> Vec<Step> {
    let step = |item: Item| {
        let (id, live) = (item.id(), item.live().filter(|_| item.fate != Fate::Finish));
        if !item.is_custom() && item.role != Role::Records {
            plan.secrets.learn_object(&item.saved());
        }
        let Some(live) = live else {
            plan.preview
                .changes
                .push(Change::new(id, if item.fate == Fate::Finish { Action::Change } else { Action::Create }));
            // Whoever makes one of these meanwhile knows better than the backup.
            if matches!(item.role, Role::Crd | Role::Records) || item.is("Namespace") || item.is("PersistentVolume") {
                return Step::Create { object: item.saved(), target: item.target };
            }
            let (holds_data, (target, object)) = (item.holds_data, item.into_parts());
            return Step::Restore(RestoreStep::BringBack { target, object, holds_data });
        };
        let before = wanted(&item, &live);
        let mut change = Change::between(id, &live, &before);
        // Owners that have been restored have new uids.
        change.fields.retain(|field| !field.path.starts_with("metadata.ownerReferences"));
        if item.is_custom() && !before["status"].is_null() && live["status"] != before["status"] {
            change.fields.push(FieldChange {
                path: "status".into(),
                before: live.get("status").cloned(),
                after: before.get("status").cloned(),
            });
        }
        plan.preview.changes.push(change);
        plan.secrets.learn_object(&live);
        let after = (item.fate == Fate::Refill).then_some(live);
        Step::from(Revert { target: item.target, before, after, reverses: Reversed::Time })
    };
    items.into_iter().map(step).collect()
}
