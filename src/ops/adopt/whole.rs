//! Moves or renames a whole release: an upgrade of the old records into the new name, with its data taken along.

use std::collections::HashSet;

use serde_json::Value;

use super::{AdoptRequest, handover, moved, volumes};
use crate::base::text::{count, some_of};
use crate::cluster::{Resource, Target, View};
use crate::graph::pod_references;
use crate::helm::manifest::Placed;
use crate::helm::{History, Record, Release, Status};
use crate::object::diff::diff;
use crate::object::workload::pod_template_path;
use crate::object::{Fields, ObjectId, ObjectRef, is_built_in, managed, set, take};
use crate::ops::release::{Donor, ReleaseState, Survey, Transition};
use crate::plan::{
    Action, Change, Code, Expectation, Finding, Operation, Phase, Plan, PlannedRelease, Rebind, RecordAction, Stage,
    Step, busy,
};
use crate::steps::stop::{self, Controllers};
use crate::{Error, Result, graph};

struct Facts<'a> {
    from: &'a History,
    to: &'a Release,
    /// The old revisions, as the new release's.
    copies: Vec<Record>,
    pairs: Vec<(Placed, Placed)>,
    rebinds: Vec<Rebind>,
    controllers: Controllers,
}

pub(super) async fn plan(
    view: &View,
    request: &AdoptRequest,
    donor: ReleaseState,
    receiver: ReleaseState,
) -> Result<Plan> {
    let (from, to) = (donor.history.clone(), receiver.history);
    let title = format!("Move {} to {}", from.release, to.release);
    match (from.newest(), to.newest()) {
        (None, Some(_)) if has_moved(view, &from.release, &to).await? => {
            let mut plan = Plan::new(Operation::Adopt, title, donor.identity, request.upgrade.options.settings());
            plan.preview.remarks.push(format!("there is no {}, and {} is there", from.release, to.release));
            return Ok(plan);
        }
        (Some(_), Some(_)) => {
            return Err(Error::new(format!("release {} exists", to.release))
                .with_hint("--all needs a free name; --chart hands objects to a release that exists"));
        }
        _ => {}
    }
    let old = super::deployed(view, &donor).await?.clone();
    let chart = moved::chart(view, request, &donor, &old).await?;
    let mut state = ReleaseState {
        history: History { release: to.release.clone(), ..from.clone() },
        donor: Some(Donor { release: Some(from.release.clone()), moves: true, ..Donor::default() }),
        ..donor
    };
    let mut goal = moved::goal(view, request, &state, &old, chart).await?;
    let pairs = moved::pairs(&state, &old, goal.record.manifest())?;
    let (rebinds, findings) = volumes::find(view, &pairs, &to.release).await?;
    goal.findings
        .extend(findings.into_iter().chain(busy(&from)).chain(left_behind(view, &pairs, &from.release).await?));

    let namespace = &from.release.namespace;
    let mut controllers =
        Controllers::find(view, &state.discovery, &request.stop, request.stop_selector.as_deref(), namespace).await?;
    let leaving = pairs.iter().filter(|(old, new)| old.target != new.target).map(|(old, _)| old.target.id());
    let services: Vec<_> = leaving.filter(|id| id.is("", "Service")).collect();
    let is_known = |target: &Target| controllers.webhooks.iter().any(|known| known.target == *target);
    let webhooks: Vec<_> =
        graph::webhooks_calling(view, &services).await?.into_iter().filter(|it| !is_known(&it.target)).collect();
    controllers.webhooks.extend(webhooks);
    if let Some(donor) = &mut state.donor {
        donor.rebound.extend(rebinds.iter().map(|rebind| rebind.to.0.id()));
        donor.spared.extend(
            rebinds.iter().map(|rebind| rebind.from.0.id()).chain([Resource::namespaces().target("", namespace).id()]),
        );
    }
    let facts = Facts {
        copies: moved::history(view, &state, &from, &old, &pairs).await?,
        from: &from,
        to: &to.release,
        pairs,
        rebinds,
        controllers,
    };

    // An object that keeps its name is recreated if it holds a volume that moves, or cannot be changed in place.
    let mut options = request.upgrade.options.clone();
    let holds_moved =
        |old: &Placed| facts.rebinds.iter().any(|rebind| pod_references(&old.object).contains(&rebind.from.0.id()));
    let stays = facts.pairs.iter().filter(|(old, new)| old.target == new.target).map(|(old, _)| old);
    options.recreate.extend(stays.clone().filter(|old| holds_moved(old)).map(|old| reference(&old.target)));
    let upgrade = Transition::examine(view, &state, &goal, &options).await?;
    let is_stuck = |target: &&Target| {
        let refuses = |it: &Finding| it.code == Code::ImmutableField && it.objects.contains(&target.to_string());
        upgrade.findings.iter().any(refuses) && !target.id().is_crd() && !target.id().holds_data()
    };
    let stuck: Vec<_> = stays.map(|old| &old.target).filter(is_stuck).map(reference).collect();
    let plan = Plan::new(Operation::Adopt, title, state.identity.clone(), options.settings());
    if stuck.is_empty() {
        return build(plan, &upgrade, &facts).await;
    }
    options.recreate.extend(stuck);
    build(plan, &Transition::examine(view, &state, &goal, &options).await?, &facts).await
}

async fn has_moved(view: &View, from: &Release, to: &History) -> Result<bool> {
    for revision in
        to.revisions.iter().filter(|revision| revision.run.is_some() || revision.status == Status::Superseded)
    {
        if to.release.record(view, revision.number).await?.description() == moved::description(from) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn reference(target: &Target) -> ObjectRef {
    ObjectRef {
        kind: target.resource.qualified(),
        namespace: Some(target.namespace.clone()),
        name: target.name.clone(),
    }
}

/// What the pods need that is no part of the release, and so does not move with it.
async fn left_behind(view: &View, pairs: &[(Placed, Placed)], from: &Release) -> Result<Option<Finding>> {
    let needed: HashSet<_> = pairs.iter().flat_map(|(_, new)| pod_references(&new.object)).collect();
    let mut missing = Vec::new();
    for id in needed
        .into_iter()
        .filter(|id| !pairs.iter().any(|(_, new)| new.target.id() == *id) && id.name != "kube-root-ca.crt")
    {
        let resource = Resource::core(&id.kind);
        let (old, new) = (resource.target(&from.namespace, &id.name), resource.target(&id.namespace, &id.name));
        if view.get(&new).await?.is_none() && view.get(&old).await?.is_some() {
            missing.push(old.id());
        }
    }
    missing.sort();
    let message = format!("its pods need {}, which is not the release's and does not move", some_of(&missing, 3));
    let hint = "make it in the new namespace first; if a hook or an operator will, use --allow requirement-unmet";
    Ok((!missing.is_empty()).then(|| Finding::new(Code::RequirementUnmet, message, hint).about(missing)))
}

/// Clears the way and carries the data over, and then has the new release upgraded into place.
async fn build(mut plan: Plan, upgrade: &Transition<'_>, facts: &Facts<'_>) -> Result<Plan> {
    let (from, to, survey) = (&facts.from.release, facts.to, &upgrade.survey);
    let old = PlannedRelease::new(facts.from, RecordAction::Delete);
    let revisions: Vec<_> = facts.from.revisions.iter().map(|it| it.number).chain([old.revision]).collect();
    let placeholder = facts.copies.last().cloned().ok_or_else(|| Error::new("the release has no record"))?;
    let placeholder = placeholder.moved(from, |_| Ok(String::new()))?;
    plan.lock(from, placeholder.reissued(old.revision, Status::PendingUpgrade, &format!("Moving to {to}")));
    plan.releases.push(old);

    plan.stage(Phase::Work, "Hold volumes", facts.rebinds.iter().map(Rebind::hold));
    facts.controllers.add_to(&mut plan);
    let down = clear_the_way(&mut plan, survey, from);
    for Rebind { volume, from: (old, live), to: (new, _), .. } in &facts.rebinds {
        plan.expectations
            .extend([Expectation::Absent { target: new.clone() }, Expectation::unchanged(old.clone(), live)]);
        plan.preview.changes.extend([Change::new(old.id(), Action::Delete), Change::new(new.id(), Action::Create)]);
        plan.preview.remarks.push(format!("volume {} goes from {old} to {new}", volume.name));
    }
    plan.stage(Phase::Work, "Bind volumes", facts.rebinds.iter().cloned().map(Step::from));
    let copies =
        facts.pairs.iter().filter_map(|(old, new)| copy_data(survey.live.get(&old.target.id())?, old, new, to));
    plan.stage(Phase::Work, "Copy Secrets, ConfigMaps and custom resources", copies);
    plan.findings.extend(not_carried(survey, facts).into_iter().chain(volumes::collected_in_place(survey)));
    let crds =
        survey.crd_items().filter_map(|item| Some((item, item.live.as_ref()?))).filter(|(_, live)| from.owns(live));
    plan.stage(
        Phase::Work,
        "Mark CRDs to be kept",
        crds.filter_map(|(item, live)| handover::keep(&item.apply.target, live)),
    );
    plan.preview.remarks.push(match down.is_empty() {
        true if facts.controllers.workloads.is_empty() => "no downtime: every workload stays".into(),
        true => "no downtime but for what is stopped: every workload stays".into(),
        false => format!("downtime: {} from when the old pods stop until the new ones are ready", some_of(down, 4)),
    });
    plan.preview
        .remarks
        .push(format!("{} copied, and the records of {from} deleted", count(facts.copies.len(), "revision")));

    upgrade.add_to(&mut plan, vec![keep_replicas(survey, facts)])?;
    let copy = |record: &Record| Step::CreateRecord { release: to.clone(), record: record.clone() };
    plan.stage(Phase::Lock, "Copy the history", facts.copies.iter().map(copy));
    plan.delete_records(from, &revisions);
    Ok(upgrade.conclude(plan).await)
}

/// Deletes early what holds volumes, ports or host names, and gives the workloads among that.
fn clear_the_way(plan: &mut Plan, survey: &Survey, from: &Release) -> Vec<ObjectId> {
    let recreated = survey
        .items
        .iter()
        .filter(|item| item.apply.recreate)
        .filter_map(|item| Some((&item.apply.current, item.live.as_ref()?)));
    let leaving: Vec<_> = survey.pruned.iter().map(|pruned| (&pruned.target, &pruned.live)).chain(recreated).collect();
    let has_pods = |live: &Value| pod_template_path(live).is_some() || live.kind() == "Pod";
    let delete = |(target, live): &(&Target, &Value)| Step::Delete {
        target: (*target).clone(),
        uid: Some(live.uid().into()),
        owner: Some(from.clone()),
    };
    let is_in_the_way = |live: &Value| has_pods(live) || matches!(live.kind(), "Service" | "Ingress");
    // While the operator that runs their finalizers is still there.
    plan.stage(
        Phase::Work,
        "Delete the old custom resources",
        leaving.iter().filter(|(_, live)| !is_built_in(live.group())).map(delete),
    );
    plan.stage(
        Phase::Work,
        "Delete the old workloads and services",
        leaving.iter().filter(|(_, live)| is_in_the_way(live)).map(delete),
    );
    plan.stage(
        Phase::Work,
        "Wait until their pods have gone",
        leaving.iter().filter_map(|(target, live)| stop::await_stopped(target, live)),
    );

    leaving.iter().filter(|(target, _)| target.resource.group == "apps").map(|(target, _)| target.id()).collect()
}

fn is_copied(live: &Value) -> bool {
    let is_token = live["type"] == "kubernetes.io/service-account-token";
    matches!((live.group(), live.kind()), ("", "Secret" | "ConfigMap") if !is_token) || !is_built_in(live.group())
}

/// So that what is not in the manifest moves too: a certificate that a controller has put there, or a status.
fn copy_data(live: &Value, old: &Placed, new: &Placed, to: &Release) -> Option<Step> {
    (old.target != new.target && old.target.resource == new.target.resource && is_copied(live)).then_some(())?;
    let mut object = live.clone();
    // An immutable copy would refuse the manifest's own changes.
    for path in [&["immutable"][..], &["metadata", "ownerReferences"], &["metadata", "finalizers"]] {
        take(&mut object, path);
    }
    set(&mut object, &["metadata", "name"], new.target.name.as_str());
    if new.target.resource.namespaced {
        set(&mut object, &["metadata", "namespace"], new.target.namespace.as_str());
    }
    to.stamp(&mut object);
    Some(Step::Create { target: new.target.clone(), object })
}

/// A workload whose chart leaves its replicas to others arrives with as many as it had.
fn keep_replicas(survey: &Survey, facts: &Facts) -> Stage {
    let scale = |(old, new): &(Placed, Placed)| {
        let replicas =
            survey.live.get(&old.target.id())?.at("/spec/replicas").as_i64().filter(|replicas| *replicas != 1)?;
        let patch = serde_json::json!({"spec": {"replicas": replicas}});
        let is_left_open = new.target.resource.group == "apps" && new.object["spec"]["replicas"].is_null();
        is_left_open.then(|| Step::Patch { target: new.target.clone(), patch, as_helm: false })
    };
    Stage { phase: Phase::Work, title: "Scale as before".into(), steps: facts.pairs.iter().filter_map(scale).collect() }
}

/// Data without a counterpart, and edits that the new objects will lack.
fn not_carried(survey: &Survey, facts: &Facts) -> Vec<Finding> {
    let mut findings = Vec::new();
    for pruned in &survey.pruned {
        let (id, live) = (pruned.target.id(), &pruned.live);
        let Some((_, new)) = facts.pairs.iter().find(|(old, _)| old.target == pruned.target) else {
            if id.is("", "Secret") || !live.items("/spec/volumeClaimTemplates").is_empty() {
                let message = format!("the new chart has no counterpart of {id}, so its data would not move");
                findings.push(
                    Finding::new(
                        Code::DataDeleted,
                        message,
                        "move with the chart and values that it has, and upgrade afterwards",
                    )
                    .about([id]),
                );
            }
            continue;
        };
        let mut manifest = new.object.clone();
        crate::object::normalise::normalise(&mut manifest);
        let mut edits = diff(&managed::written_by_others(live), &manifest);
        let is_lost =
            |path: &str| path.starts_with("data") || (path.starts_with("spec") && !path.contains("restartedAt"));
        edits.retain(|edit| edit.before.is_some() && is_lost(&edit.path) && (edit.after.is_some() || !is_copied(live)));
        edits.retain(|edit| !(edit.path == "spec.replicas" && edit.after.is_none()));
        if !edits.is_empty() {
            let message = format!(
                "an edit of {id} in the cluster does not move: {}",
                some_of(edits.iter().map(|edit| &edit.path), 3)
            );
            findings
                .push(Finding::new(Code::Drift, message, "to keep it, put it into the release's values").about([id]));
        }
    }
    findings
}
