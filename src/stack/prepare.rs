//! Turns what is asked for each release into recipes, and puts the releases in order.

use std::sync::Arc;

use futures::{StreamExt, stream};
use helmchart::Chart;
use helmchart::semver::satisfies;
use helmchart::source::ChartRef;
use serde_json::Value;

use super::config::Pin;
use super::planner::{Prepared, plan_in_order};
use super::recipe::Recipe;
use super::{Requirement, StackPlan, StepSize, Subject, Upgrade, order, requirement, walk};
use crate::base::threads::blocking;
use crate::cluster::View;
use crate::helm::{Record, Release};
use crate::ops::release::{Loaded, ReleaseState, UpgradeRequest, fetch, health_of_need};
use crate::plan::{Code, Finding, Severity};
use crate::{Error, Result};

const PREPARED_AT_ONCE: usize = 4;
/// What is asked for one release.
#[derive(Clone)]
pub struct Member {
    pub request: UpgradeRequest,
    /// Its entry's, as in `chartup.yaml:12`.
    pub place: Option<String>,
    pub pin: Option<Pin>,
    pub needs: Vec<Release>,
    /// The entries that it needs, directly or not, and that the run leaves out.
    pub needs_left_out: Vec<Release>,
    pub requires: Vec<Requirement>,
    /// What the entries that are left out ask of it.
    pub required_by: Vec<(Release, Requirement)>,
    /// With nothing to change, it gets no revision.
    pub may_skip: bool,
    pub step: Option<StepSize>,
    pub max_skew: Option<StepSize>,
}

impl Member {
    pub fn new(request: UpgradeRequest) -> Self {
        let (place, pin, needs, needs_left_out, requires, required_by, may_skip, step, max_skew) = Default::default();
        Self { request, place, pin, needs, needs_left_out, requires, required_by, may_skip, step, max_skew }
    }

    pub fn release(&self) -> &Release {
        &self.request.release
    }

    pub fn blame(&self, error: Error) -> Error {
        super::blame(self.release(), self.place.as_deref(), error)
    }
}

pub async fn plan_stack(view: &View, members: &[Member]) -> Result<StackPlan> {
    let results = stream::iter(members).map(|member| prepare(view, member)).buffered(PREPARED_AT_ONCE);
    let (mut sound, mut prepared, mut errors) = (Vec::new(), Vec::new(), Vec::new());
    for (member, result) in members.iter().zip(results.collect::<Vec<_>>().await) {
        match result {
            Ok(it) => {
                sound.push(member);
                prepared.push(it);
            }
            Err(error) => errors.push((member, error)),
        }
    }
    let releases: Vec<_> = sound.iter().map(|member| member.release().clone()).collect();
    let (order, waits_for) = arrange(&sound, &releases, &prepared);
    for (prepared, awaited) in prepared.iter_mut().zip(waits_for) {
        prepared.after = awaited.into_iter().map(|other| releases[other].clone()).collect();
    }
    prepared.sort_by_cached_key(|it| order.iter().position(|at| releases[*at] == *it.release()));
    let mut stack = plan_in_order(view, prepared).await;
    errors.into_iter().for_each(|(member, error)| stack.refuse(member.release(), member.place.as_deref(), error));
    stack.refused.sort_by_key(|(release, _)| members.iter().position(|member| member.release() == release));
    let unmet = requirement::unmet(view, &stack).await?;
    for (planned, unmet) in stack.releases.iter_mut().zip(unmet) {
        planned.steps[0].plan.findings.splice(0..0, unmet);
        planned.steps[0].plan.waive(&planned.waivers);
    }
    Ok(stack)
}

/// The order, and what each waits for: its `needs`, and what it `requires` unless that would close a cycle.
fn arrange(members: &[&Member], releases: &[Release], prepared: &[Prepared]) -> (Vec<usize>, Vec<Vec<usize>>) {
    let mut waits_for: Vec<_> = members.iter().map(|member| order::positions(releases, &member.needs)).collect();
    let mut edges = Vec::new();
    for (at, requirement) in members.iter().enumerate().flat_map(|(at, it)| it.requires.iter().map(move |it| (at, it)))
    {
        if let Some(other) = releases.iter().position(|it| requirement.subject == Subject::Release(it.clone())) {
            let holds_now = prepared[other].state.base().is_some_and(|base| requirement.admits(base.chart_version()));
            edges.push((holds_now, at, other));
        }
    }
    // In a cycle, it is a requirement that holds already that gives way.
    edges.sort();
    edges.dedup();
    for (_, at, other) in edges {
        if !waits_for[at].contains(&other) {
            waits_for[at].push(other);
            if order::sorted(&waits_for).is_err() {
                waits_for[at].pop();
            }
        }
    }
    (order::sorted(&waits_for).expect("the file's reader refuses a cycle of needs"), waits_for)
}

async fn prepare(view: &View, member: &Member) -> Result<Prepared> {
    let mut request = member.request.clone();
    let (state, target) = futures::try_join!(ReleaseState::read(view, &request.release), fetch(&request))?;
    let base = state.base();
    if base.is_none() && !request.install && member.place.is_some() {
        return Err(request.release.not_found(view, " To install it, add `install: true`.").await);
    }
    // A folder, a URL or a gap in the repository has nothing in between, and a jump is not what a walk asks for.
    let (mut charts, refuses_jumps) = (Vec::new(), member.max_skew.or(member.step).is_some());
    if let Some(base) = base.filter(|base| member.step.is_some() && base.chart_name() == target.name()) {
        let reference = request.chart.clone();
        let offered = blocking(move || Ok(helmchart::source::versions(&reference)?)).await?;
        for stop in walk::stops(base.chart_version(), target.version(), &offered) {
            charts.push(fetch(&request.clone().version(&stop)).await?);
        }
    }
    // As in Helm, a folder or a URL is taken whatever --version asks for.
    let severity = if member.pin.is_some() { Severity::Blocker } else { Severity::Warning };
    let mut findings = Vec::from_iter(other_version(&request.chart, &target).map(|it| it.at(severity)));
    let mut gated = Vec::new();
    if let Some(severity) = request.options.health_gate.severity() {
        for need in &member.needs_left_out {
            let unknown = |error| vec![Finding::not_checked(format!("the health of {need}"), error).at(severity)];
            let (found, workloads) =
                health_of_need(view, need, severity).await.unwrap_or_else(|it| (unknown(it), Vec::new()));
            findings.extend(found);
            gated.extend(workloads);
        }
    }
    let holds_now = |it: &&(Release, Requirement)| base.is_some_and(|base| it.1.admits(base.chart_version()));
    let broken =
        |(of, requirement): &(Release, Requirement)| requirement.judge(of, Some(target.version()), "is to be at");
    findings.extend(member.required_by.iter().filter(holds_now).filter_map(broken));
    charts.push(target);
    request.create_namespace &= base.is_none() || member.place.is_none();
    let dialect = request.dialect.or(base.map(Record::dialect)).unwrap_or_default();
    let installed = base.map(Record::defaults);
    let may_skip = member.may_skip;
    let upgrades = blocking(move || {
        request.loaded = Some(Loaded::of(&request, dialect)?);
        let mut defaults = vec![Value::from(installed.unwrap_or_default())];
        for chart in charts.iter().filter(|_| charts.len() > 1) {
            defaults.push(helmchart::values::effective(chart, &Default::default(), dialect)?.into());
        }
        let upgrade = |(step, chart): (usize, Arc<Chart>)| {
            let rename = due(&request.rename, step, |rename| walk::step_of_rename(rename, &defaults))?;
            let unset = due(&request.unset, step, |key| walk::step_of_unset(key, &defaults))?;
            let request = UpgradeRequest { rename, unset, ..request.clone() };
            Ok(Recipe::Upgrade(Upgrade { chart, request, refuses_jumps, skips_restart: may_skip }.into()))
        };
        charts.iter().cloned().enumerate().map(upgrade).collect()
    });
    Ok(Prepared { findings, gated, requires: member.requires.clone(), ..Prepared::new(member, state, upgrades.await?) })
}

/// Those whose step has come.
fn due<T: Clone>(all: &[T], step: usize, step_of: impl Fn(&T) -> Result<usize>) -> Result<Vec<T>> {
    all.iter().filter_map(|it| step_of(it).map(|own| (own <= step).then(|| it.clone())).transpose()).collect()
}

/// For a folder or a URL that holds another version than is asked for.
pub fn other_version(reference: &ChartRef, chart: &Chart) -> Option<Finding> {
    let wanted = reference.version.as_deref()?;
    let message = format!("version {wanted} is asked for, and the chart at {reference} is {}", chart.version());
    let hint = "put that version of the chart there, or ask for the one that it is";
    (wanted != chart.version() && !satisfies(chart.version(), wanted))
        .then(|| Finding::new(Code::RequirementUnmet, message, hint))
}
