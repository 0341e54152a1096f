//! The records of a release under its new name: the revision that is wanted, and the history.

use std::sync::Arc;

use helmchart::Chart;

use super::AdoptRequest;
use super::relocation::Relocation;
use crate::cluster::View;
use crate::helm::manifest::{self, Placed};
use crate::helm::{History, Record, Release, Status};
use crate::object::Fields;
use crate::ops::release::{self, Goal, ReleaseState};
use crate::plan::{Finding, Operation, Severity};
use crate::{Error, Result};

pub fn description(from: &Release) -> String {
    format!("Moved from {from}")
}

/// The given chart; or the record's own, if that still renders the record's manifest. It does not if it lacks its
/// subcharts, or went through a post-renderer.
pub async fn chart(
    view: &View,
    request: &AdoptRequest,
    donor: &ReleaseState,
    old: &Record,
) -> Result<Option<Arc<Chart>>> {
    if request.has_chart {
        return release::fetch(&request.upgrade).await.map(Some);
    }
    let Ok(chart) = Chart::from_record(old.chart()).map(Arc::new) else { return Ok(None) };
    let patches = release::patches(view, donor, old, chart.clone(), request.upgrade.post_renderer.clone()).await;
    Ok(patches.is_ok_and(|patches| patches.is_empty()).then_some(chart))
}

/// The old release's objects, each with its counterpart in a new manifest.
pub fn pairs(state: &ReleaseState, old: &str, new: &str) -> Result<Vec<(Placed, Placed)>> {
    let (from, to) = (state.origin(), state.release());
    let place = |object, release: &Release| manifest::place(object, &release.namespace, &state.discovery).ok();
    let pairs = crate::helm::pairs(old, new, from, to)?.into_iter();
    Ok(pairs.filter_map(|(old, new)| place(old, from).zip(place(new, to))).collect())
}

/// The same for its hooks, tests apart.
pub fn hooks(state: &ReleaseState, old: &Record, new: &Record) -> Result<Vec<(Placed, Placed)>> {
    let text = |record: &Record| record.hooks().map(|hooks| manifest::with_hooks("", &hooks));
    pairs(state, &text(old)?, &text(new)?)
}

pub fn relocation<'a>(
    from: &'a Release,
    to: &'a Release,
    old: &Record,
    pairs: &[(Placed, Placed)],
) -> Result<Relocation<'a>> {
    let renamed = pairs.iter().filter(|(old, new)| old.target.name != new.target.name);
    let services = helmchart::manifest::objects(old.manifest())?.into_iter().filter(|it| it.object.kind() == "Service");
    Ok(Relocation {
        from,
        to,
        names: renamed.map(|(old, new)| (old.target.name.clone(), new.target.name.clone())).collect(),
        services: services.map(|it| it.object.name().to_owned()).collect(),
    })
}

pub async fn goal(
    view: &View,
    request: &AdoptRequest,
    state: &ReleaseState,
    old: &Record,
    chart: Option<Arc<Chart>>,
) -> Result<Goal> {
    let (from, to) = (state.origin(), state.release());
    let why = "the record's own chart does not render its manifest, as when it has subcharts";
    let goal = match chart {
        Some(chart) => release::goal(view, &request.upgrade, state, chart).await?,
        None if from.name != to.name => {
            return Err(Error::new(format!("cannot tell the new names of the objects of {from}: {why}"))
                .with_hint("name its chart with --chart"));
        }
        None => {
            let relocation = relocation(from, to, old, &[])?;
            let record = old.clone().moved(to, |text| relocation.apply(text))?;
            let record = record.into_revision(state.history.next_number(), Status::PendingUpgrade, "Preparing upgrade");
            let finding = Finding::not_checked(
                "where else than in `namespace` fields and its Services' names the chart names its namespace",
                why,
            );
            let findings = vec![finding.with_hint("with --chart it is rendered again").at(Severity::Warning)];
            Goal { findings, ..Goal::new(Operation::Upgrade, record, Vec::new()) }
        }
    };
    Ok(Goal { create_namespace: true, description: Some(description(from)), ..goal })
}

/// The old revisions under the new names, so that a rollback to one of them deletes no claim that has been renamed.
pub async fn history(view: &View, from: &History, relocation: &Relocation<'_>) -> Result<Vec<Record>> {
    let mut copies = Vec::new();
    for revision in &from.revisions {
        let mut copy =
            from.release.record(view, revision.number).await?.moved(relocation.to, |text| relocation.apply(text))?;
        if copy.status() == Status::Deployed {
            copy.set_status(Status::Superseded, None);
        }
        copies.push(copy);
    }
    Ok(copies)
}
