//! Moves or renames a whole release: an upgrade of the old records into the new name, with its data taken along.

use std::collections::HashSet;
use std::sync::Arc;

use helmchart::Chart;
use serde_json::Value;

use super::stop::{self, Stoppage};
use super::{AdoptRequest, handover, identity, volumes};
use crate::cluster::{Cluster, Resource, Target};
use crate::object::{Fields, ObjectId, ObjectRef, is_built_in, pod_template_path, set, without_server_metadata};
use crate::plan::{
    Action, Change, Claim, Code, Expectation, Finding, Operation, Phase, Plan, Rebind, Severity, Stake, Step,
};
use crate::release::manifest::{self, Placed};
use crate::release::{History, Record, Release, Status};
use crate::text::{count, some_of};
use crate::upgrade::{self, Donor, Goal, Standing, Survey, busy};
use crate::{Error, Result};

struct Facts<'a> {
    from: &'a History,
    to: &'a History,
    /// The old revisions, as the new release's.
    copies: Vec<Record>,
    pairs: Vec<(Placed, Placed)>,
    rebinds: Vec<Rebind>,
    stoppage: Stoppage,
}

pub(super) async fn plan(
    cluster: &Cluster,
    request: &AdoptRequest,
    donor: Standing,
    receiver: Standing,
) -> Result<Plan> {
    let (from, to) = (donor.history.clone(), receiver.history);
    let title = format!("Move {} to {}", from.release, to.release);
    match (from.newest(), to.newest()) {
        (None, Some(_)) => {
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
    let old = super::deployed(cluster, &donor).await?.clone();
    let mut standing = Standing {
        history: History { release: to.release.clone(), ..from.clone() },
        donor: Some(Donor {
            release: Some(from.release.clone()),
            objects: Vec::new(),
            moves: true,
            spared: HashSet::new(),
        }),
        ..donor
    };
    let mut goal = goal(cluster, request, &standing, &old).await?;
    let place = |object, release: &Release| manifest::place(object, &release.namespace, &standing.discovery).ok();
    let pairs = identity::pairs(old.manifest(), goal.record.manifest())?.into_iter();
    let pairs: Vec<_> = pairs.filter_map(|(old, new)| place(old, &from.release).zip(place(new, &to.release))).collect();
    let (rebinds, findings) = volumes::find(cluster, &pairs, &to.release).await?;
    goal.findings
        .extend(findings.into_iter().chain(busy(&from)).chain(left_behind(cluster, &pairs, &from.release).await?));

    let namespace = &from.release.namespace;
    let mut stoppage =
        Stoppage::find(cluster, &standing.discovery, &request.stop, request.stop_selector.as_deref(), namespace)
            .await?;
    let leaving = pairs.iter().filter(|(old, new)| old.target != new.target).map(|(old, _)| old.target.id());
    let services: Vec<_> = leaving.filter(|id| id.is("", "Service")).collect();
    let is_known = |target: &Target| stoppage.webhooks.iter().any(|known| known.0 == *target);
    let webhooks: Vec<_> = stop::calling(cluster, &standing.discovery, &services)
        .await?
        .into_iter()
        .filter(|it| !is_known(&it.0))
        .collect();
    stoppage.webhooks.extend(webhooks);
    if let Some(donor) = &mut standing.donor {
        donor.spared.extend(
            rebinds.iter().map(|rebind| rebind.from.0.id()).chain([Resource::namespaces().target("", namespace).id()]),
        );
    }
    let facts =
        Facts { copies: copies(cluster, &from, &to.release).await?, from: &from, to: &to, pairs, rebinds, stoppage };

    // An object that keeps its name is made anew if it holds a volume that moves, or cannot be changed in place.
    let mut options = request.upgrade.options.clone();
    let holds_moved =
        |old: &Placed| facts.rebinds.iter().any(|rebind| volumes::needs(&old.object).contains(&rebind.from.0.id()));
    let stays = facts.pairs.iter().filter(|(old, new)| old.target == new.target).map(|(old, _)| old);
    options.recreate.extend(stays.clone().filter(|old| holds_moved(old)).map(|old| reference(&old.target)));
    let mut plan =
        upgrade::plan_amended(cluster, &standing, &goal, &options, |plan, survey| amend(plan, survey, &facts)).await?;
    let is_stuck = |target: &Target| {
        plan.findings.iter().any(|it| it.code == Code::ImmutableField && it.objects.contains(&target.to_string()))
    };
    let stuck: Vec<_> = stays
        .map(|old| &old.target)
        .filter(|target| is_stuck(target) && !target.id().is_crd() && !target.id().holds_data())
        .collect();
    if !stuck.is_empty() {
        options.recreate.extend(stuck.into_iter().map(reference));
        plan = upgrade::plan_amended(cluster, &standing, &goal, &options, |plan, survey| amend(plan, survey, &facts))
            .await?;
    }
    (plan.operation, plan.title) = (Operation::Adopt, title);
    Ok(plan)
}

fn reference(target: &Target) -> ObjectRef {
    ObjectRef {
        kind: target.resource.qualified(),
        namespace: Some(target.namespace.clone()),
        name: target.name.clone(),
    }
}

/// From the given chart, else from the record's own, else from the record's manifest alone.
async fn goal(cluster: &Cluster, request: &AdoptRequest, standing: &Standing, old: &Record) -> Result<Goal> {
    let (from, to) = (standing.origin(), standing.release());
    let render = |chart: Arc<Chart>| async move {
        let goal = upgrade::goal(cluster, &request.upgrade, standing, chart.clone()).await?;
        let again = upgrade::goal(cluster, &request.upgrade, standing, chart).await?;
        let manifest = identity::keep_generated(old.manifest(), goal.record.manifest(), again.record.manifest())?;
        Ok::<_, Error>(Goal { record: goal.record.with_manifest(manifest), ..goal })
    };
    let has_subcharts = old.manifest().contains(&format!("# Source: {}/charts/", old.chart_name()));
    let rendered = match Chart::from_record(old.chart()) {
        _ if request.has_chart => Some(render(upgrade::fetch(&request.upgrade).await?).await?),
        // A library that it does not declare shows only now.
        Ok(chart) if !has_subcharts => render(chart.into()).await.ok(),
        _ => None,
    };
    let mut goal = match rendered {
        Some(goal) => goal,
        None if from.name != to.name => {
            return Err(Error::new(format!(
                "the record of {from} lacks its subcharts, so its objects' new names cannot be told"
            ))
            .with_hint("name its chart with --chart"));
        }
        None => {
            let record = old.clone().moved(to, |text| identity::relocate(text, &from.namespace, &to.namespace))?;
            let mut goal = Goal::new(
                Operation::Upgrade,
                record.reissued(standing.history.next_number(), Status::PendingUpgrade, "Preparing upgrade"),
                Vec::new(),
            );
            let why = "the record lacks the subcharts, so only `namespace` fields and DNS names are changed";
            let finding = Finding::not_checked("where else the chart names its namespace", why).at(Severity::Warning);
            goal.findings.push(Finding { hint: "with --chart it is rendered anew".into(), ..finding });
            goal
        }
    };
    (goal.create_namespace, goal.description) = (true, Some(format!("Moved from {from}")));
    Ok(goal)
}

async fn copies(cluster: &Cluster, from: &History, to: &Release) -> Result<Vec<Record>> {
    let mut copies = Vec::new();
    for revision in &from.revisions {
        let record = from.release.record(cluster, revision.number).await?;
        let mut copy = record.moved(to, |text| identity::relocate(text, &from.release.namespace, &to.namespace))?;
        if matches!(copy.status(), Status::Deployed) {
            copy.set_status(Status::Superseded, None);
        }
        copies.push(copy);
    }
    Ok(copies)
}

/// What the pods need that is no part of the release, and so does not move with it.
async fn left_behind(cluster: &Cluster, pairs: &[(Placed, Placed)], from: &Release) -> Result<Option<Finding>> {
    let needed: HashSet<_> = pairs.iter().flat_map(|(_, new)| volumes::needs(&new.object)).collect();
    let mut missing = Vec::new();
    for id in needed
        .into_iter()
        .filter(|id| !pairs.iter().any(|(_, new)| new.target.id() == *id) && id.name != "kube-root-ca.crt")
    {
        let resource = Resource::core(&id.kind);
        let (old, new) = (resource.target(&from.namespace, &id.name), resource.target(&id.namespace, &id.name));
        if cluster.get(&new).await?.is_none() && cluster.get(&old).await?.is_some() {
            missing.push(old.id());
        }
    }
    missing.sort();
    let message = format!("its pods need {}, which is not the release's and does not move", some_of(&missing, 3));
    let hint = "make it in the new namespace first; if a hook or an operator will, use --allow requirement-unmet";
    Ok((!missing.is_empty()).then(|| Finding::new(Code::RequirementUnmet, message, hint).about(missing)))
}

fn amend(plan: &mut Plan, survey: &Survey, facts: &Facts) -> Result<()> {
    let (from, to) = (&facts.from.release, &facts.to.release);
    let mut own = Plan::new(Operation::Adopt, String::new(), plan.cluster.clone(), plan.settings.clone());
    let claim = Claim::new(facts.from, Stake::Retires);
    let placeholder = facts.copies.last().cloned().ok_or_else(|| Error::new("the release has no record"))?;
    own.lock(
        from,
        placeholder.moved(from, |_| Ok(String::new()))?.reissued(
            claim.revision,
            Status::PendingUpgrade,
            &format!("Moving to {to}"),
        ),
    );
    plan.claims = vec![Claim { revision: claim.revision, ..Claim::new(facts.to, Stake::Revises) }];
    let copy = |record: &Record| Step::CreateRecord { release: to.clone(), record: record.clone() };
    plan.stage(Phase::Lock, "Copy the history", facts.copies.iter().map(copy));
    plan.delete_records(
        from,
        &(facts.from.revisions.iter().map(|it| it.number).chain([claim.revision])).collect::<Vec<_>>(),
    );
    own.claims.push(claim);

    own.stage(Phase::Work, "Hold volumes", facts.rebinds.iter().map(Rebind::hold));
    facts.stoppage.add_to(&mut own);
    let down = clear_the_way(&mut own, plan, survey, from);
    for rebind in &facts.rebinds {
        own.expectations.extend([
            Expectation::Absent { target: rebind.to.0.clone() },
            Expectation::unchanged(rebind.from.0.clone(), &rebind.from.1),
        ]);
        own.preview
            .changes
            .extend([Change::new(rebind.from.0.id(), Action::Delete), Change::new(rebind.to.0.id(), Action::Create)]);
        own.preview
            .remarks
            .push(format!("volume {} goes from {} to {}", rebind.volume.name, rebind.from.0, rebind.to.0));
    }
    own.stage(Phase::Work, "Bind volumes", facts.rebinds.iter().map(|rebind| Step::Rebind(rebind.clone().into())));
    own.stage(
        Phase::Work,
        "Copy Secrets",
        facts.pairs.iter().filter_map(|(old, new)| copy_secret(survey.live.get(&old.target.id())?, old, new, to)),
    );
    let crds =
        survey.crd_items().filter_map(|item| Some((item, item.live.as_ref()?))).filter(|(_, live)| from.owns(live));
    own.stage(
        Phase::Work,
        "Mark CRDs to be kept",
        crds.filter_map(|(item, live)| handover::keep(&item.apply.target, live)),
    );

    own.preview.remarks.push(match down.is_empty() {
        true => "no downtime: every workload stays".into(),
        false => format!("downtime: {} from when the old pods stop until the new ones are ready", some_of(down, 4)),
    });
    own.preview
        .remarks
        .push(format!("{} copied, and the records of {from} deleted", count(facts.copies.len(), "revision")));
    for change in plan.preview.changes.iter_mut().filter(|change| change.action == Action::Change) {
        change.action = Action::Adopt;
    }
    plan.preview.irreversible.retain(|line| {
        !facts.rebinds.iter().any(|rebind| line.starts_with("the creation of") && line.contains(&rebind.to.0.name))
    });
    plan.put_first(own);
    Ok(())
}

/// Deletes early what holds volumes, ports or host names, and gives the workloads among that.
fn clear_the_way(own: &mut Plan, plan: &mut Plan, survey: &Survey, from: &Release) -> Vec<ObjectId> {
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
    own.stage(
        Phase::Work,
        "Delete the old custom resources",
        leaving.iter().filter(|(_, live)| !is_built_in(live.group())).map(delete),
    );
    own.stage(
        Phase::Work,
        "Delete the old workloads and services",
        leaving.iter().filter(|(_, live)| is_in_the_way(live)).map(delete),
    );
    own.stage(
        Phase::Work,
        "Wait until their pods have gone",
        leaving.iter().filter_map(|(target, live)| stop::await_stopped(target, live)),
    );
    let gone: HashSet<_> =
        own.steps().filter(|step| matches!(step, Step::Delete { .. })).filter_map(Step::target).collect();
    for stage in &mut plan.stages {
        stage.steps.retain(|step| !matches!(step, Step::Delete { target, .. } if gone.contains(target)));
    }
    plan.stages.retain(|stage| !stage.steps.is_empty());
    leaving.iter().filter(|(target, _)| target.resource.group == "apps").map(|(target, _)| target.id()).collect()
}

/// So that keys which are not in the manifest, such as a certificate that a controller has put there, move too.
fn copy_secret(live: &Value, old: &Placed, new: &Placed, to: &Release) -> Option<Step> {
    (old.target != new.target
        && old.target.id().is("", "Secret")
        && live["type"] != "kubernetes.io/service-account-token")
        .then_some(())?;
    let mut object = without_server_metadata(live);
    // An immutable copy would refuse the manifest's own changes.
    crate::object::take(&mut object, &["immutable"]);
    object["metadata"] = Value::Null;
    set(&mut object, &["metadata", "name"], new.target.name.as_str());
    set(&mut object, &["metadata", "namespace"], new.target.namespace.as_str());
    to.stamp(&mut object);
    Some(Step::Create { target: new.target.clone(), object })
}
