//! Hands some objects from one release to another.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::AdoptRequest;
use crate::Result;
use crate::base::text::{count, flag, some_of};
use crate::cluster::{Patch, Target, View};
use crate::helm::manifest::{self, Placed, placed_objects};
use crate::helm::{RESOURCE_POLICY, Record, Release, Status, is_kept, owner};
use crate::object::workload::{split_image, wants_pods};
use crate::object::{Fields, ObjectId};
use crate::ops::release::{self, Donor, ReleaseState, Survey, Transition};
use crate::plan::{
    Action, Code, Expectation, Finding, Operation, Phase, Plan, PlannedRelease, RecordAction, Step, busy,
};
use crate::steps::rights;
use crate::steps::stop::{self, Controllers};

type Objects = BTreeMap<ObjectId, (Target, Value)>;

struct Facts<'a> {
    /// The release that gives, with its deployed record.
    donor: Option<(&'a ReleaseState, &'a Record)>,
    receiver: &'a ReleaseState,
    controllers: &'a Controllers,
    title: &'a str,
}

pub(super) async fn plan(
    view: &View,
    request: &AdoptRequest,
    donor: Option<ReleaseState>,
    mut receiver: ReleaseState,
) -> Result<Plan> {
    let (to, options) = (&request.upgrade.release, &request.upgrade.options);
    let donor = match &donor {
        Some(donor) => Some((donor, super::deployed(view, donor).await?)),
        None => None,
    };
    let rendered = donor
        .map(|(donor, record)| placed_objects(record, donor.release(), &donor.discovery))
        .transpose()?
        .unwrap_or_default();
    let (namespace, discovery) = (&request.from.as_ref().unwrap_or(to).namespace, &receiver.discovery);
    let (selected, mut findings) = request.selection.find(view, discovery, namespace, &rendered).await?;
    let controllers =
        Controllers::find(view, discovery, &request.stop, request.stop_selector.as_deref(), namespace).await?;
    receiver.donor = Some(Donor { release: request.from.clone(), objects: rendered, ..Donor::default() });

    let mut wanted = Objects::new();
    for (target, live) in selected {
        match receiver.holds(&live) {
            true => drop(wanted.insert(target.id(), (target, live))),
            false => findings.push(foreign(&live, "is selected, but")),
        }
    }
    let third_parties =
        controllers.workloads.iter().map(|it| &it.1).chain(controllers.webhooks.iter().map(|it| &it.live));
    findings.extend(
        third_parties.filter(|live| receiver.rival(live).is_some()).map(|live| foreign(live, "would be stopped, but")),
    );
    let title =
        format!("Adopt into {to} from {}", request.from.as_ref().map_or("no release".into(), Release::to_string));
    let facts = Facts { donor, receiver: &receiver, controllers: &controllers, title: &title };

    let mut plan = if request.has_chart {
        let mut goal =
            release::goal(view, &request.upgrade, &receiver, release::fetch(&request.upgrade).await?).await?;
        goal.record = keeping_crds(view, &receiver, goal.record).await?;
        let upgrade = Transition::examine(view, &receiver, &goal, options).await?;
        let needed = upgrade.survey.items.iter().filter_map(|item| Some((item, item.live.clone()?)));
        let needed = needed.filter(|(item, live)| receiver.holds(live) && !(item.in_folder && owner(live).is_none()));
        wanted.extend(needed.map(|(item, live)| (item.id(), (item.apply.current.clone(), live))));
        if wanted.is_empty() && request.from.is_some() && !receiver.history.is_installed() {
            let message =
                "the chart needs none of the old release's objects, so this would only install it, with no data";
            findings.push(Finding::new(
                Code::RequirementUnmet,
                message,
                "--all moves a release with its volumes and passwords",
            ));
        }
        if wanted.iter().any(|(id, (_, live))| id.is_crd() && !to.owns(live)) {
            findings.extend(rivals(view, &facts, &upgrade.survey).await?);
        }
        let mut plan = hand_over(&facts, &wanted, options.settings())?;
        let hands_over = !plan.stages.is_empty();
        upgrade.add_to(&mut plan, Vec::new())?;
        plan.preview.remarks.insert(0, upgrade.title());
        if !hands_over && !plan.has_changes() {
            plan.stages.clear();
        }
        upgrade.conclude(plan).await
    } else {
        let mut plan = hand_over(&facts, &wanted, options.settings())?;
        plan.releases.push(PlannedRelease::new(&receiver.history, RecordAction::Watch));
        findings.extend(busy(&receiver.history));
        findings.extend(refusals(view, &plan).await);
        findings.extend(rights::check(view, &plan.needs(|_| true), false).await);
        plan
    };

    plan.findings.extend(findings);
    Ok(plan)
}

/// The record, with the CRDs that the release is given marked so that they outlive it.
pub(super) async fn keeping_crds(view: &View, receiver: &ReleaseState, record: Record) -> Result<Record> {
    let mut names = BTreeSet::from_iter(record.kept_crds());
    for crd in manifest::parse(record.manifest(), "the rendered chart")?.iter().filter(|it| ObjectId::of(it).is_crd()) {
        let live = match view.get_metadata(&Target::crd(crd.name())).await {
            // The check of permissions stops the plan, and names all that are missing.
            Err(error) if error.is_denied() => None,
            live => live?,
        };
        let is_given = live.is_some_and(|live| receiver.holds(&live) && !receiver.release().owns(&live));
        if is_given && !is_kept(crd) {
            names.insert(crd.name().to_owned());
        }
    }
    record.keeping_crds(Vec::from_iter(names))
}

/// The old release's controllers that would go on beside a new one of the same image, over the same custom resources.
async fn rivals(view: &View, facts: &Facts<'_>, survey: &Survey) -> Result<Vec<Finding>> {
    let images = |workload: &Value| -> BTreeSet<String> {
        let containers = workload.items("/spec/template/spec/containers").iter().filter(|_| workload.group() == "apps");
        let names = containers.map(|it| split_image(it.text("/image")).0);
        // Many operators have this one beside them.
        names.filter(|name| *name != "kube-rbac-proxy").map(Into::into).collect()
    };
    let after = survey.after();
    let new = survey.items.iter().filter(|item| item.live.is_none() && wants_pods(&item.planned));
    let coming: BTreeSet<_> = new.flat_map(|item| images(&item.planned)).collect();
    let goes_on = |it: &&Placed| {
        after.get(&it.target.id()).is_none()
            && facts.controllers.workloads.iter().all(|(stopped, _)| *stopped != it.target)
    };
    let old = facts
        .receiver
        .donor
        .iter()
        .flat_map(|donor| &donor.objects)
        .filter(|it| it.target.resource.kind != "DaemonSet");
    let old: Vec<_> =
        old.filter(|it| !images(&it.object).is_disjoint(&coming)).filter(goes_on).map(|it| &it.target).collect();
    let finding = |id: ObjectId| {
        let message = format!("{id} would go on beside the new operator, over the same custom resources");
        let hint = format!("{} stops it first", flag("stop", &id.to_string()));
        Finding::new(Code::RequirementUnmet, message, hint).about([id]).or_waive("lets both run", "")
    };
    Ok(view.get_many(old).await?.into_iter().filter(|(_, live)| wants_pods(live)).map(|(id, _)| finding(id)).collect())
}

fn foreign(live: &Value, what: &str) -> Finding {
    let (id, whose) = (ObjectId::of(live), owner(live).map_or("no release".into(), |owner| format!("release {owner}")));
    let hint = format!(
        "leave it out, or adopt it in a run of its own with --from {}",
        owner(live).as_deref().unwrap_or("none")
    );
    Finding::new(Code::ForeignOwner, format!("{id} {what} belongs to {whose}"), hint).about([id])
}

/// All but the receiver's own upgrade. `wanted` may hold objects that are the receiver's already.
fn hand_over(facts: &Facts, wanted: &Objects, settings: crate::plan::Settings) -> Result<Plan> {
    let to = facts.receiver.release();
    let mut plan = Plan::new(Operation::Adopt, facts.title.into(), facts.receiver.identity.clone(), settings);
    facts.controllers.add_to(&mut plan);
    let is_taken_down =
        |id: &ObjectId| facts.controllers.webhooks.iter().any(|it| it.target.id() == *id && it.others.is_empty());
    let (mut owners, mut keeps) = (Vec::new(), Vec::new());
    let is_taken = |id: &ObjectId| wanted.get(id).is_some_and(|(_, live)| !to.owns(live)) && !is_taken_down(id);
    plan.preview.changes.retain(|change| !is_taken(&change.id));
    for (id, (target, live)) in wanted.iter().filter(|(id, _)| is_taken(id)) {
        owners.push(stop::patch(&mut plan, target, live, to.marks(), Action::Adopt));
        plan.expectations.push(Expectation::OwnedBy { target: target.clone(), owner: owner(live) });
        if id.is_crd() {
            plan.backup_crds.push(id.name.clone());
            keeps.extend(keep(target, live));
        }
    }
    if !keeps.is_empty() {
        plan.preview.remarks.push(format!("{} marked `keep`", count(keeps.len(), "CRD")));
    }
    plan.stage(Phase::Work, "Mark CRDs to be kept", keeps);
    plan.stage(Phase::Work, "Hand over", owners);
    if let Some((donor, record)) = facts.donor {
        trim(&mut plan, donor, record, wanted)?;
    }
    Ok(plan)
}

/// Not as Helm's field, which the next apply would remove.
pub(super) fn keep(target: &Target, live: &Value) -> Option<Step> {
    let patch = json!({"metadata": {"annotations": {RESOURCE_POLICY: "keep"}}});
    (!is_kept(live)).then(|| Step::Patch { target: target.clone(), patch, as_helm: false })
}

/// Helm deletes whatever a release's manifest lists, whoever owns it by then. So the donor gets one that does not.
fn trim(plan: &mut Plan, donor: &ReleaseState, record: &Record, given: &Objects) -> Result<()> {
    let (release, mut sources) = (donor.release(), Vec::new());
    let trimmed = manifest::rewrite(record.manifest(), |source, object| {
        match manifest::place(object.clone(), &release.namespace, &donor.discovery) {
            Ok(Placed { target, .. }) if given.contains_key(&target.id()) => {
                sources.push((source.to_owned(), target.id()))
            }
            _ => return Some(object),
        }
        None
    })?;
    plan.findings.extend(busy(&donor.history));
    if sources.is_empty() && donor.present.len() == 1 {
        plan.releases.push(PlannedRelease::new(&donor.history, RecordAction::Watch));
        return Ok(());
    }
    let planned = PlannedRelease::new(&donor.history, RecordAction::Trim);
    // A subchart's delete hooks exist to remove what it has made, which is no longer the donor's.
    let given_subcharts = subcharts(&sources);
    let mut pending = record.clone().with_manifest(trimmed);
    pending.retain_hooks(|path| subchart(path).is_none_or(|name| !given_subcharts.contains(name)));
    let deleters =
        pending.hooks()?.into_iter().filter(|hook| hook.events.iter().any(|event| event.ends_with("-delete")));
    let deleters = some_of(deleters.map(|hook| format!("{}/{}", hook.kind, hook.name)), 3);
    if !deleters.is_empty() {
        let message = format!("uninstalling {release} runs {deleters}, which may delete what it has given away");
        plan.findings.push(Finding::new(Code::StillRendered, message, "uninstall it with --no-hooks"));
    }
    plan.lock(release, pending.into_revision(planned.revision, Status::PendingUpgrade, "Preparing upgrade"));
    plan.commit(release, planned.good, planned.revision, &format!("Gave away {}", count(sources.len(), "object")));
    plan.preview.remarks.push(format!(
        "{release} gets revision {}, which no longer lists {}",
        planned.revision,
        count(sources.len(), "object")
    ));
    plan.preview.record_changes = true;
    plan.releases.push(planned);
    plan.findings.extend(still_rendered(release, record, &sources));

    Ok(())
}

fn subchart(template: &str) -> Option<&str> {
    template.split("/charts/").nth(1)?.split('/').next()
}

fn subcharts(sources: &[(String, ObjectId)]) -> BTreeSet<&str> {
    sources.iter().filter_map(|(source, _)| subchart(source)).collect()
}

fn still_rendered(release: &Release, record: &Record, sources: &[(String, ObjectId)]) -> Option<Finding> {
    let subcharts = subcharts(sources);
    let dependencies =
        record.metadata().items("/dependencies").iter().filter(|it| subcharts.contains(it.text("/name")));
    let switches: Vec<_> = dependencies
        .filter_map(|it| it["condition"].as_str()?.split(',').next())
        .map(|key| format!("--set {}=false", key.trim()))
        .collect();
    let how = if switches.is_empty() {
        "with a chart or values that leave them out".into()
    } else {
        format!("with {}", switches.join(" "))
    };
    let message = format!(
        "the chart of {release}, with its present values, would still render {}",
        some_of(sources.iter().map(|(_, id)| id), 3)
    );
    let hint = format!("upgrade it {how}, and do not roll it back past this revision with Helm");
    (!sources.is_empty())
        .then(|| Finding::new(Code::StillRendered, message, hint).about(sources.iter().map(|(_, id)| id)))
}

async fn refusals(view: &View, plan: &Plan) -> Vec<Finding> {
    let dry_run = &view.dry_run();
    let attempt = async |step: &Step| {
        let Step::Patch { target, patch, .. } = step else { return None };
        let error = dry_run
            .patch(target, "", Patch::Merge(patch))
            .await
            .err()
            .filter(|error| !error.is_webhook_down() && !error.is_denied())?;
        Some(
            Finding::new(Code::Rejected, format!("the server would refuse to change {target}: {error}"), "")
                .about([target]),
        )
    };
    futures::future::join_all(plan.steps().map(attempt)).await.into_iter().flatten().collect()
}
