//! Plans every release of a stack, each as the cluster will be by its turn.

use std::sync::Arc;

use futures::{StreamExt, stream};
use helmchart::Chart;
use helmchart::semver::{Constraint, Version};
use serde_json::Value;

use super::{
    Later, ReleasePlan, Requirement, StackPlan, StepSize, Subject, Upgrade, VersionStep, order, requirement, walk,
};
use crate::base::error::blocking;
use crate::base::text::some_of;
use crate::cluster::View;
use crate::helm::{Record, Release, is_kept};
use crate::object::ObjectId;
use crate::ops::release::{Loaded, ReleaseState, UpgradeRequest, fetch, version_step};
use crate::plan::{Action, Code, Finding, Plan, Severity, Step};
use crate::{Error, Result};

const PREPARED_AT_ONCE: usize = 4;
/// Blockers that no earlier step of a walk can clear.
const LASTING: [Code; 7] = [
    Code::RequirementUnmet,
    Code::ReleaseTooLarge,
    Code::RemovedApi,
    Code::DataDeleted,
    Code::DataDetached,
    Code::AddressLost,
    Code::ForeignOwner,
];

/// What is asked for one release.
#[derive(Clone)]
pub struct Member {
    pub request: UpgradeRequest,
    /// Its entry's, as in `chartup.yaml:12`.
    pub place: Option<String>,
    pub needs: Vec<Release>,
    pub requires: Vec<Requirement>,
    /// What the entries that are left out ask of it.
    pub required_by: Vec<(Release, Requirement)>,
    /// With nothing to change, it gets no revision.
    pub may_skip: bool,
    pub step: Option<StepSize>,
    pub max_skew: Option<StepSize>,
}

/// A release with the recipe of each of its steps.
struct Prepared {
    state: ReleaseState,
    upgrades: Vec<Upgrade>,
    findings: Vec<Finding>,
}

impl Member {
    pub fn new(request: UpgradeRequest) -> Self {
        let (place, needs, requires, required_by, may_skip, step, max_skew) = Default::default();
        Self { request, place, needs, requires, required_by, may_skip, step, max_skew }
    }

    pub fn release(&self) -> &Release {
        &self.request.release
    }

    fn blame(&self, error: Error) -> Error {
        match &self.place {
            Some(place) => error.context(format!("{place}: {}", self.request.release)),
            None => error,
        }
    }
}

pub async fn plan_stack(view: &View, members: &[Member]) -> Result<StackPlan> {
    let releases: Vec<_> = members.iter().map(|member| member.request.release.clone()).collect();
    let preparations =
        members.iter().map(|member| async { prepare(view, member).await.map_err(|it| member.blame(it)) });
    let prepared = all_or_errors(stream::iter(preparations).buffered(PREPARED_AT_ONCE).collect().await)?;
    let (order, waits_for) = arrange(members, &releases, &prepared);
    let mut prepared: Vec<_> = prepared.into_iter().enumerate().collect();
    prepared.sort_by_key(|(at, _)| order.iter().position(|other| other == at));
    let (mut ahead, mut plans) = (view.clone(), Vec::new());
    for (at, prepared) in prepared {
        let after = waits_for[at].iter().map(|other| releases[*other].clone()).collect();
        let planned = plan_release(&mut ahead, members, &members[at], after, prepared).await;
        plans.push(planned.map_err(|error| members[at].blame(error))?);
    }
    let unmet = requirement::unmet(view, &plans).await?;
    for (planned, unmet) in plans.iter_mut().zip(unmet) {
        planned.steps[0].plan.findings.splice(0..0, unmet);
        planned.steps[0].plan.waive(&planned.waivers);
    }
    Ok(StackPlan { releases: plans })
}

/// The error names each release that has one, so that a file is not mended one run at a time.
fn all_or_errors<T>(results: Vec<Result<T>>) -> Result<Vec<T>> {
    let messages: Vec<_> = results.iter().filter_map(|result| Some(result.as_ref().err()?.to_string())).collect();
    results.into_iter().collect::<Result<_>>().map_err(|first| first.with_message(messages.join("\n")))
}

/// The order, and what each waits for: its `needs`, and what it `requires` unless that would close a cycle.
fn arrange(members: &[Member], releases: &[Release], prepared: &[Prepared]) -> (Vec<usize>, Vec<Vec<usize>>) {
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
    let (mut charts, mut refuses_jumps) = (Vec::new(), member.max_skew.is_some());
    if let Some(base) = base.filter(|base| member.step.is_some() && base.chart_name() == target.name()) {
        let reference = request.chart.clone();
        let offered = blocking(move || Ok(helmchart::source::versions(&reference)?)).await?;
        // A folder or a URL has nothing in between, and a jump is not what was asked for.
        refuses_jumps |= offered.len() < 2;
        for stop in walk::stops(base.chart_version(), target.version(), &offered) {
            charts.push(fetch(&request.clone().version(&stop)).await?);
        }
    }
    let mut findings = Vec::from_iter(other_version(&request, &target));
    let holds_now = |it: &&(Release, Requirement)| base.is_some_and(|base| it.1.admits(base.chart_version()));
    let broken =
        |(of, requirement): &(Release, Requirement)| requirement.judge(of, Some(target.version()), "is to be at");
    findings.extend(member.required_by.iter().filter(holds_now).filter_map(broken));
    charts.push(target);
    request.create_namespace &= base.is_none() || member.place.is_none();
    let (dialect, installed) =
        (request.dialect.or(base.map(Record::dialect)).unwrap_or_default(), base.map(Record::defaults));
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
            Ok(Upgrade { chart, request, refuses_jumps, skips_restart: may_skip })
        };
        charts.iter().cloned().enumerate().map(upgrade).collect()
    });
    Ok(Prepared { upgrades: upgrades.await?, state, findings })
}

/// Those whose step has come.
fn due<T: Clone>(all: &[T], step: usize, step_of: impl Fn(&T) -> Result<usize>) -> Result<Vec<T>> {
    all.iter().filter_map(|it| step_of(it).map(|own| (own <= step).then(|| it.clone())).transpose()).collect()
}

/// As in Helm, a folder or a URL is taken whatever version is asked for.
fn other_version(request: &UpgradeRequest, chart: &Chart) -> Option<Finding> {
    let wanted = request.chart.version.as_deref()?;
    let is_it =
        wanted == chart.version() || Constraint::parse(wanted).ok()?.matches(&Version::parse(chart.version()).ok()?);
    let message = format!("version {wanted} is asked for, and the chart at {} is {}", request.chart, chart.version());
    let finding = Finding::new(Code::RequirementUnmet, message, "a version is chosen only from a repository");
    (!is_it).then(|| finding.at(Severity::Warning))
}

/// Lays each of its plans over `view`.
async fn plan_release(
    view: &mut View,
    members: &[Member],
    member: &Member,
    after: Vec<Release>,
    prepared: Prepared,
) -> Result<ReleasePlan> {
    let Prepared { state, upgrades, mut findings } = prepared;
    let (release, from) = (state.release().clone(), state.base().map(|base| base.chart_version().to_owned()));
    let (requires, waivers) = (member.requires.clone(), member.request.options.waivers());
    let mut planned = ReleasePlan { release, from, after, requires, waivers, steps: Vec::new() };
    let (is_walk, mut held) = (upgrades.len() > 1, Vec::new());
    for upgrade in upgrades {
        let version = upgrade.chart.version().to_owned();
        let mut plan = upgrade
            .plan(view, &state)
            .await
            .map_err(|error| if is_walk { error.context(format!("at {version}")) } else { error })?;
        plan.findings.append(&mut findings);
        let holds = data_made(&plan);
        plan.findings.extend(dropped(&std::mem::replace(&mut held, holds), &plan, &version));
        // Two releases may both make sure of their namespace.
        let touched =
            plan.steps().flat_map(Step::endangered).chain(plan.expectations.iter().map(|it| it.target().clone()));
        touched.for_each(|target| _ = view.earlier(&target.id()));
        let mut reliance = view.reliance();
        reliance.remove(&planned.release.to_string());
        *view = view.with(super::layer::of(&planned.release, &plan, &upgrade));
        let why = match planned.steps.last() {
            Some(previous) => {
                plan = forecast(plan, &planned.steps, &upgrade);
                Some(format!("it starts from {}", previous.version))
            }
            None => reliance.iter().next().map(|(other, why)| format!("{other} comes first, and {why}")),
        };
        let relied_on = members.iter().map(Member::release).filter(|other| reliance.contains_key(&other.to_string()));
        let awaited: Vec<_> = relied_on.filter(|other| !planned.after.contains(other)).cloned().collect();
        planned.after.extend(awaited);
        planned.steps.push(VersionStep { version, plan, later: why.map(|why| Later { why, upgrade }) });
    }
    Ok(planned)
}

/// The claims, volumes and namespaces that a step makes, and that a later one would prune.
fn data_made(plan: &Plan) -> Vec<ObjectId> {
    let made = plan.preview.changes.iter().filter(|it| it.action == Action::Create && it.id.holds_data());
    let is_pruned = |id: &ObjectId| {
        plan.steps().any(|step| matches!(step, Step::Apply(it) if it.target.id() == *id && !is_kept(&it.object)))
    };
    made.map(|it| it.id.clone()).filter(is_pruned).collect()
}

/// Each forecast starts from the installed version, so it does not see what only the steps in between have.
fn dropped(made_before: &[ObjectId], plan: &Plan, version: &str) -> Option<Finding> {
    let ids: Vec<_> =
        made_before.iter().filter(|id| !plan.preview.changes.iter().any(|change| change.id == **id)).collect();
    let message = format!("{version} would delete what an earlier step makes: {}", some_of(&ids, 3));
    (!ids.is_empty()).then(|| Finding::new(Code::DataDeleted, message, "--allow data-deleted accepts that").about(ids))
}

/// What a plan made from the installed version says about a later step. The steps before it may clear what stands
/// in its way now, so only what holds in any case stays a blocker.
fn forecast(mut plan: Plan, earlier: &[VersionStep], upgrade: &Upgrade) -> Plan {
    let (from, to) = (&earlier[earlier.len() - 1].version, upgrade.chart.version());
    let is_known = |finding: &Finding| {
        let forms = [finding.message.clone(), unless_cleared(finding)];
        earlier
            .iter()
            .flat_map(|step| &step.plan.findings)
            .any(|it| it.code == finding.code && forms.contains(&it.message))
    };
    plan.findings.retain(|finding| finding.code != Code::VersionSkip && !is_known(finding));
    for finding in &mut plan.findings {
        if finding.blocks() && !LASTING.contains(&finding.code) {
            finding.severity = Severity::Warning;
            finding.message = unless_cleared(finding);
        }
    }
    plan.findings.extend(version_step(from, to));
    upgrade.judge_jumps(&mut plan);
    let title = format!("{} {from} → {to}", upgrade.chart.name());
    let mut forecast = Plan::new(plan.operation, title, plan.cluster, plan.settings);
    (forecast.findings, forecast.preview.record_changes) = (plan.findings, true);
    forecast
}

fn unless_cleared(blocker: &Finding) -> String {
    format!("unless an earlier step clears it, this will stop the walk: {}", blocker.message)
}
