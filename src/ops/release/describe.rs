//! What a plan tells a person: the changes, and what cannot be undone.

use crate::helm::manifest::is_test;
use std::collections::{BTreeMap, HashSet};

use serde_json::{Value, json};

use super::build::{may_drop, storage_move};
use super::survey::Item;
use super::transition::Facts;
use crate::base::text::{count, some_of};
use crate::crd::Crd;
use crate::crd::policy::CrdPolicy;
use crate::graph::mounts::mounts;
use crate::helm::{Record, Status};
use crate::object::diff::diff;
use crate::object::leaves::leaves_where;
use crate::object::ready::is_workload;
use crate::object::workload::{pod_template, scales_claims_away};
use crate::object::{Fields, ObjectId, is_built_in, take};
use crate::plan::{Action, Change, ImageChange, Operation, Plan, Step};

pub(super) fn describe(plan: &mut Plan, facts: Facts) {
    let Facts { state, goal, survey, .. } = facts;
    survey.live.values().for_each(|live| plan.secrets.learn_object(live));
    let hooks: Vec<_> = plan
        .steps()
        .filter_map(|step| if let Step::Hook(hook) = step { Some(hook.target.id()) } else { None })
        .collect();
    let earlier: Vec<_> = plan.preview.changes.drain().collect();
    let (preview, mut changes) = (&mut plan.preview, Vec::new());
    for item in &survey.items {
        match change(item) {
            Some(change) => changes.push(change),
            None => preview.unchanged += 1,
        }
    }
    changes.extend(survey.pruned.iter().map(|pruned| Change::new(pruned.target.id(), Action::Delete)));
    changes.extend(goal.recall.vanished.iter().map(|id| Change::new(id.clone(), Action::Create)));
    for hook in survey.hooks.iter().filter(|hook| matches!(hook.object.kind(), "Secret" | "ConfigMap")) {
        let Some(live) = survey.live.get(&hook.target.id()) else { continue };
        let fields = diff(&json!({"data": live["data"]}), &json!({"data": hook.object["data"]}));
        if !fields.is_empty() && !changes.iter().any(|change| change.id == hook.target.id()) {
            changes.push(Change { fields, ..Change::new(hook.target.id(), Action::Recreate) });
        }
    }
    let same_record = |base: &Record| base.status() == Status::Deployed && base.metadata() == goal.record.metadata();
    // A test often has a random name.
    let hooks_of =
        |record: &Record| record.hooks().ok().map(|all| Vec::from_iter(all.into_iter().filter(|hook| !is_test(hook))));
    let same_hooks = |base: &Record| !facts.options.hooks || hooks_of(base) == hooks_of(&goal.record);
    preview.record_changes |= !matches!(&state.present[..], [base] if same_record(base) && same_hooks(base))
        || survey.items.iter().any(|item| !item.in_folder && !item.manifest_is_same);
    if changes.is_empty() && matches!(&state.present[..], [base] if same_record(base) && !same_hooks(base)) {
        preview.remarks.push("the chart's hooks differ from the last revision's".into());
    }
    let has_crds = survey.policy.policy != CrdPolicy::None || !survey.crds.is_empty();
    preview.crd_policy = Some(survey.policy.clone()).filter(|_| has_crds && goal.operation != Operation::Rollback);
    preview.notes = goal.record.notes().into();
    preview.images = survey.items.iter().flat_map(images).collect();
    if state.is_moving() {
        let pods = survey.pruned.iter().filter_map(|pruned| pod_template(&pruned.live));
        let containers =
            pods.flat_map(|pod| pod.items("/spec/containers").iter().chain(pod.items("/spec/initContainers")));
        let old: HashSet<_> = containers.map(|it| it.text("/image")).collect();
        preview
            .images
            .retain(|it| it.before.is_some() || !it.after.as_deref().is_some_and(|image| old.contains(image)));
    }
    if let Some((base, renderer)) =
        state.base().zip(goal.renderer.as_ref()).filter(|(base, it)| base.chart_name() == it.chart.name())
    {
        preview.upgrade_notes =
            super::upgrade_notes::between(renderer.chart.files(), base.chart_version(), renderer.chart.version());
    }
    let [before, after] =
        [state.base().map(Record::config).unwrap_or_default(), goal.record.config()].map(super::comparable);
    state.base().inspect(|base| base.add_secrets_to(&mut plan.secrets));
    preview.values = diff(&before, &after);
    preview.record_changes |= before != after || state.passes.iter().any(|pass| pass.from == *state.release());
    preview.remarks.splice(0..0, goal.remarks.iter().cloned());
    for item in survey.crd_items().filter(|item| storage_move(item, facts).is_some()) {
        preview.record_changes = true;
        preview.remarks.push(format!(
            "every object of {} is rewritten as {}",
            item.id().name,
            Crd(&item.apply.object).storage()
        ));
    }
    let mut passes = BTreeMap::<_, Vec<_>>::new();
    state.passes.iter().for_each(|pass| passes.entry((&pass.from, &pass.to)).or_default().push(&pass.id));
    let remark =
        |((from, to), ids): (_, Vec<_>)| format!("left in place, to pass from {from} to {to}: {}", some_of(ids, 5));
    preview.remarks.extend(passes.into_iter().map(remark));
    let dropped = survey.dropped_crds.iter().filter(|name| may_drop(facts, name));
    preview.remarks.extend(dropped.map(|name| format!("CRD {name} is deleted if it holds no objects")));
    preview.irreversible = irreversible(facts, &changes, &hooks);

    // Where an adoption has named an object already, what the upgrade does to it says more.
    let adopted: HashSet<_> = earlier.iter().filter(|it| it.action == Action::Adopt).map(|it| &it.id).collect();
    for change in &mut changes {
        let is_taken = state.is_moving() || adopted.contains(&change.id) || state.arrival(&change.id).is_some();
        if change.action == Action::Change && is_taken {
            change.action = Action::Adopt;
        }
    }
    let own: HashSet<_> = changes.iter().map(|change| change.id.clone()).collect();
    preview.changes = changes.into_iter().chain(earlier.into_iter().filter(|it| !own.contains(&it.id))).collect();
}

fn change(item: &Item) -> Option<Change> {
    let id = item.id();
    let Some(live) = &item.live else {
        let mut change = Change::new(id, Action::Create);
        if !change.id.is_crd() {
            let mut object = item.apply.object.clone();
            for key in ["apiVersion", "kind", "metadata"] {
                take(&mut object, &[key]);
            }
            change.fields = diff(&json!({}), &object);
        }
        return Some(change);
    };
    item.changes_live().then_some(())?;
    let mut change = Change::between(id, live, &item.planned);
    if item.apply.recreate {
        change.action = Action::Recreate;
    }
    let schemas_differ = live["spec"]["versions"] != item.planned["spec"]["versions"];
    change.fields.retain(|field| {
        (item.confirmed || !field.adds_nothing()) && !field.path.contains("deprecated.daemonset.template")
    });
    let is_lazy = item.planned.text("/spec/updateStrategy/type") == "OnDelete" || item.planned.flag("/spec/paused");
    let new_template = change.fields.iter().any(|field| field.path.starts_with("spec.template"));
    let keeps_pods = !item.apply.recreate || change.id.kind == "StatefulSet";
    let rolls = matches!(&*change.id.kind, "Deployment" | "StatefulSet" | "DaemonSet") && change.id.group == "apps";
    change.restarts = (rolls && new_template && !is_lazy) || (is_workload(live) && !keeps_pods);
    (item.apply.recreate || !change.fields.is_empty() || (change.id.is_crd() && schemas_differ)).then_some(change)
}

fn images(item: &Item) -> Vec<ImageChange> {
    let all = |object: &Value| -> BTreeMap<String, String> {
        let Some(pod) = pod_template(object) else {
            let is_custom = !is_built_in(object.group());
            let texts = leaves_where(&object["spec"], |value| {
                is_custom && value.as_str().is_some_and(|it| it.contains([':', '/']))
            });
            let fields = texts.into_iter().map(|(path, value)| (format!("spec.{path}"), value.text("").to_owned()));
            return fields
                .filter(|(path, _)| path.ends_with(".image") || path.ends_with("Image") || path.ends_with(".imageName"))
                .collect();
        };
        let containers = pod.items("/spec/containers").iter().chain(pod.items("/spec/initContainers"));
        containers.map(|it| (it.text("/name").into(), it.text("/image").into())).collect()
    };
    let (before, after) = (item.live.as_ref().map(all).unwrap_or_default(), all(&item.planned));
    let change = |container: &String| {
        let (before, after) = (before.get(container).cloned(), after.get(container).cloned());
        (before != after).then(|| ImageChange { object: item.id(), container: container.clone(), before, after })
    };
    after.keys().chain(before.keys().filter(|name| !after.contains_key(*name))).filter_map(change).collect()
}

fn irreversible(Facts { survey, state, .. }: Facts, changes: &[Change], hooks: &[ObjectId]) -> Vec<String> {
    let mut all = Vec::new();
    let mut add = |ids: Vec<&ObjectId>, what: &str| {
        let mut seen = HashSet::new();
        let names: Vec<_> =
            ids.into_iter().filter(|id| seen.insert(*id)).map(|id| format!("{}/{}", id.kind, id.name)).collect();
        all.extend((!names.is_empty()).then(|| format!("{what} {}", some_of(names, 3))));
    };
    let matching = |wanted: &dyn Fn(&Change) -> bool| {
        changes.iter().filter(|change| wanted(change)).map(|change| &change.id).collect()
    };
    let removes = |change: &Change| matches!(change.action, Action::Delete | Action::Recreate);
    let jobs: Vec<_> =
        matching(&|change| change.id.runs_once() && change.action != Action::Delete && change.action != Action::Change);
    add(hooks.iter().filter(|id| id.runs_once()).chain(jobs).collect(), "whatever is done by");
    add(matching(&|change| change.id.holds_data() && removes(change)), "the loss of the data in");
    let is_rebound = |id: &ObjectId| state.donor.as_ref().is_some_and(|donor| donor.arriving.contains(id));
    let makes_storage = |change: &Change| change.id.holds_data() && change.action == Action::Create;
    add(matching(&|change| makes_storage(change) && !is_rebound(&change.id)), "the creation of");
    let grows = |change: &Change| change.fields.iter().any(|field| field.path == "spec.resources.requests.storage");
    add(matching(&|change| change.id.kind == "PersistentVolumeClaim" && grows(change)), "the growth of");
    let has_claim =
        |id: &ObjectId| survey.live.get(id).is_some_and(|live| mounts(live).iter().any(|it| it.claim.is_some()));
    add(matching(&|change| change.restarts && has_claim(&change.id)), "what new pods write to the volumes of");
    add(
        matching(&|change| !is_built_in(&change.id.group) && removes(change)),
        "the loss of what an operator has made for",
    );
    let grown = survey
        .items
        .iter()
        .filter(|item| item.live.as_ref().is_some_and(|live| scales_claims_away(&item.planned, live)));
    add(grown.map(Item::id).collect::<Vec<_>>().iter().collect(), "the loss of the new replicas' claims in");
    let rollback_hooks = state.good().and_then(|good| good.hooks().ok()).unwrap_or_default();
    let rollback_hooks =
        rollback_hooks.iter().filter(|hook| hook.events.iter().any(|event| event.ends_with("-rollback")));
    let names = some_of(rollback_hooks.map(|hook| format!("{}/{}", hook.kind, hook.name)), 3);
    all.extend((!names.is_empty()).then(|| format!("whatever is done by the rollback hooks {names}")));
    if survey.policy.policy == CrdPolicy::Operator {
        all.push(format!("the operator's changes to its CRDs ({} in the backup)", count(survey.crds.len(), "CRD")));
    }
    let unsaved = some_of(survey.unlistable.keys().filter(|name| !super::checks::is_retired(name, survey)), 3);
    all.extend(
        (!unsaved.is_empty()).then(|| format!("whatever becomes of the objects of {unsaved}, which the backup lacks")),
    );
    if state.base().is_some() && state.good().is_none() {
        all.push("the earlier failure: the release has no good revision, so it goes back to how it is now".into());
    }
    all
}
