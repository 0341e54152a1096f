//! Moves or renames a whole release: an upgrade of the old records into the new name, with its data taken along.

use std::collections::HashSet;

use super::build::{Facts, build};
use super::callers::{Callers, Moves};
use super::inventory::{Item, Relation, is_data};
use super::namespace::Namespace;
use super::neighbours::Neighbours;
use super::search::{self, Counterparts};
use super::{AdoptRequest, bindings, checks, handover, moved, volumes};
use crate::cluster::{Resource, Target, View};
use crate::graph::pod_references;
use crate::helm::manifest::Placed;
use crate::helm::{History, Release, Status, is_kept};
use crate::object::{Fields, ObjectRef, is_built_in};
use crate::ops::release::{Donor, ReleaseState, Transition};
use crate::plan::{Code, Finding, Operation, Plan, busy};
use crate::steps::detach;
use crate::steps::stop::Controllers;
use crate::{Error, Result};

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
    goal.record = handover::keeping_crds(view, &state, goal.record).await?;
    let pairs = moved::pairs(&state, old.manifest(), goal.record.manifest())?;
    let hooks = moved::hooks(&state, &old, &goal.record)?;
    let relocation = &moved::relocation(&from.release, &to.release, &old, &pairs)?;
    let (discovery, namespace) = (&state.discovery, &from.release.namespace);

    let mut claims = volumes::own(view, &pairs, &to.release).await?;
    let release = &Counterparts { relocation, rendered: &pairs, hooks: &hooks };
    let found =
        search::find(view, discovery, request, release, &claims.iter().map(|it| it.from.id()).collect()).await?;
    let mut inventory = found.inventory;
    claims.extend(inventory.items.iter().filter(|it| it.is_claim() && it.is_copied).map(volumes::Claim::of));
    let (rebinds, findings) = volumes::rebind(view, claims, &found.users).await?;

    let moves = |item: &&Item| item.live.kind() == "Service" && !item.is_custom();
    let services: Moves = inventory.items.iter().filter(moves).map(|it| (it.from.id(), it.to.id())).collect();
    let mut callers = Callers::find(view, discovery, services.clone()).await?;
    let mut controllers =
        Controllers::find(view, discovery, &request.stop, request.stop_selector.as_deref(), namespace).await?;
    callers.admission.retain(|it| controllers.webhooks.iter().all(|known| known.target != it.target));
    controllers.webhooks.extend(callers.admission.iter().cloned());
    // Helm would leave such a one running beside its successor.
    let kept = inventory.items.iter().filter(|it| it.relation == Relation::Rendered && is_kept(&it.live));
    let kept = kept.filter(|it| it.from.id().is("apps", "Deployment") || it.from.id().is("apps", "StatefulSet"));
    let kept: Vec<_> = kept.filter(|it| controllers.workloads.iter().all(|(known, _)| *known != it.from)).collect();
    controllers.workloads.extend(kept.iter().map(|it| (it.from.clone(), it.live.clone())));

    let remade_hooks = hooks
        .iter()
        .filter(|(_, new)| request.upgrade.options.hooks && new.object.annotation("helm.sh/hook").contains("-upgrade"));
    let rendered = pairs.iter().chain(remade_hooks).flat_map(|(old, new)| [old.target.id(), new.target.id()]);
    let mut moving: HashSet<_> = rendered.chain(inventory.descendants.iter().cloned()).collect();
    moving.extend(inventory.items.iter().filter(|it| it.is_deleted).map(|it| it.from.id()));
    let (mut bindings, mut new_namespace) = futures::join!(
        bindings::find(view, discovery, relocation, &inventory, &moving),
        Namespace::read(view, namespace, &to.release.namespace, inventory.default_account.as_ref())
    );
    for found in [&mut inventory.findings, &mut bindings.findings, &mut new_namespace.findings] {
        goal.findings.append(found);
    }
    goal.findings.extend(findings.into_iter().chain(busy(&from)));

    let copies = moved::history(view, &from, relocation).await?;
    if let Some(donor) = &mut state.donor {
        let items = || inventory.items.iter();
        donor.arriving.extend(
            rebinds.iter().map(|rebind| rebind.to.0.id()).chain(items().filter(|it| it.is_copied).map(|it| it.to.id())),
        );
        donor.carried.extend(items().filter(|it| it.is_copied && is_data(&it.live)).map(|it| it.from.id()));
        donor.spared.extend(
            rebinds
                .iter()
                .map(|rebind| rebind.from.0.id())
                .chain(callers.ids())
                .chain(inventory.descendants.iter().cloned()),
        );
        donor.spared.extend(
            items()
                .filter(|it| it.is_deleted)
                .map(|it| it.from.id())
                .chain([Resource::namespaces().target("", namespace).id()]),
        );
        // What the chart renders is the upgrade's to judge, whoever calls or owns it.
        let is_withdrawn: HashSet<_> =
            items().filter(|it| it.is_deleted || it.is_claim()).map(|it| it.from.id()).collect();
        let judged = pairs
            .iter()
            .map(|(old, _)| old.target.id())
            .filter(|id| !is_withdrawn.contains(id) && !id.is_crd() && !id.holds_data());
        judged.for_each(|id| _ = donor.spared.remove(&id));
        donor.namespace = new_namespace.metadata.clone();
    }
    let converts = found.converters.iter().any(|service| services.contains_key(service));
    let facts = Facts {
        anchor: detach::anchor(view, namespace).await?,
        from: &from,
        to: &to.release,
        copies,
        pairs: &pairs,
        rebinds,
        controllers,
        inventory,
        callers,
        bindings,
        namespace: new_namespace,
        converts,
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
        let id = target.id();
        // Deleting a custom resource would set off its finalizers.
        upgrade.findings.iter().any(refuses) && is_built_in(&id.group) && !id.is_crd() && !id.holds_data()
    };
    let stuck: Vec<_> = stays.map(|old| &old.target).filter(is_stuck).map(reference).collect();
    let mut plan = Plan::new(Operation::Adopt, title, state.identity.clone(), options.settings());
    let mut again = options.clone();
    again.recreate.extend(stuck.iter().cloned());
    let upgrade = if stuck.is_empty() { upgrade } else { Transition::examine(view, &state, &goal, &again).await? };

    let survey = &upgrade.survey;
    moving.extend(survey.pruned.iter().map(|it| it.target.id()));
    let (discovery, inventory) = (&state.discovery, &facts.inventory);
    let neighbours = Neighbours { view, discovery, survey, inventory, namespace, moving: &moving };
    plan.findings.extend(neighbours.all(*namespace != to.release.namespace).await);
    plan.findings.extend(checks::all(survey, &facts, relocation));
    plan.findings.extend(checks::collected(view, discovery, survey, &facts, &moving).await);
    build(&mut plan, &upgrade, &facts, &moving)?;
    Ok(upgrade.conclude(plan).await)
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
