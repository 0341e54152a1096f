//! Plans every release of a stack, each as the cluster will be by its turn.

use std::sync::Arc;

use futures::{StreamExt, stream};
use helmchart::Chart;
use helmchart::semver::{Constraint, Version};
use serde_json::Value;

use super::{Course, Later, Leg, Recipe, Requirement, Strategy, Stride, Subject, order, requirement, walk};
use crate::cluster::Cluster;
use crate::crd::policy::{self, CrdPolicy};
use crate::error::blocking;
use crate::object::ObjectId;
use crate::plan::{Action, Code, Finding, Plan, Severity, Step};
use crate::release::{Record, Release, is_kept};
use crate::text::some_of;
use crate::upgrade::{Foresight, Standing, UpgradeRequest, fetch, version_step};
use crate::{Error, Result};

const PREPARED_AT_ONCE: usize = 4;
/// Blockers that no earlier step of a walk can clear.
const LASTING: [Code; 5] =
    [Code::RequirementUnmet, Code::ReleaseTooLarge, Code::RemovedApi, Code::DataDeleted, Code::ForeignOwner];

/// What is asked for one release.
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
    pub step: Option<Stride>,
    pub max_skew: Option<Stride>,
}

/// A release with the recipe of each of its steps.
struct Prepared {
    standing: Standing,
    recipes: Vec<Recipe>,
    findings: Vec<Finding>,
}

impl Member {
    fn blame(&self, error: Error) -> Error {
        match &self.place {
            Some(place) => error.context(format!("{place}: {}", self.request.release)),
            None => error,
        }
    }
}

pub async fn plan_stack(cluster: &Cluster, members: &[Member]) -> Result<Strategy> {
    let releases: Vec<_> = members.iter().map(|member| member.request.release.clone()).collect();
    let preparations =
        members.iter().map(|member| async { prepare(cluster, member).await.map_err(|it| member.blame(it)) });
    let prepared = all_or_errors(stream::iter(preparations).buffered(PREPARED_AT_ONCE).collect().await)?;
    let (order, waits_for) = arrange(members, &releases, &prepared);
    let mut prepared: Vec<_> = prepared.into_iter().enumerate().collect();
    prepared.sort_by_key(|(at, _)| order.iter().position(|other| other == at));
    let (mut foresight, mut courses) = (Foresight::default(), Vec::new());
    for (at, prepared) in prepared {
        let after = waits_for[at].iter().map(|other| releases[*other].clone()).collect();
        let course = course(cluster, &members[at], after, prepared, &mut foresight).await;
        courses.push(course.map_err(|error| members[at].blame(error))?);
    }
    let unmet = requirement::unmet(cluster, &courses).await?;
    for (course, unmet) in courses.iter_mut().zip(unmet) {
        course.legs[0].plan.findings.splice(0..0, unmet);
        course.legs[0].plan.allow(&course.allow);
    }
    Ok(Strategy { courses })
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
            let holds_now =
                prepared[other].standing.base().is_some_and(|base| requirement.admits(base.chart_version()));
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

async fn prepare(cluster: &Cluster, member: &Member) -> Result<Prepared> {
    let mut request = member.request.clone();
    let (standing, target) = futures::try_join!(Standing::read(cluster, &request.release), fetch(&request))?;
    let base = standing.base();
    if base.is_none() && !request.install && member.place.is_some() {
        return Err(request.release.not_found(cluster, " To install it, add `install: true`.").await);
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
    let recipes = blocking(move || {
        let values = request.overrides.load(dialect)?;
        let mut defaults = vec![Value::from(installed.unwrap_or_default())];
        for chart in charts.iter().filter(|_| charts.len() > 1) {
            defaults.push(helmchart::values::effective(chart, &Default::default(), dialect)?.into());
        }
        let recipe = |(step, chart): (usize, Arc<Chart>)| {
            let rename = due(&request.rename, step, |rename| walk::step_of_rename(rename, &defaults))?;
            let unset = due(&request.unset, step, |key| walk::step_of_unset(key, &defaults))?;
            let mut recipe =
                Recipe::new(UpgradeRequest { rename, unset, ..request.clone() }, chart, values.clone(), refuses_jumps);
            recipe.skips_regenerated = may_skip;
            Ok(recipe)
        };
        charts.iter().cloned().enumerate().map(recipe).collect()
    });
    Ok(Prepared { recipes: recipes.await?, standing, findings })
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

async fn course(
    cluster: &Cluster,
    member: &Member,
    after: Vec<Release>,
    prepared: Prepared,
    foresight: &mut Foresight,
) -> Result<Course> {
    let Prepared { mut standing, recipes, mut findings } = prepared;
    let (release, from) = (standing.release().clone(), standing.base().map(|base| base.chart_version().to_owned()));
    let (requires, allow) = (member.requires.clone(), member.request.options.allow.clone());
    let mut course = Course { release, from, after, requires, allow, legs: Vec::new() };
    let (is_walk, mut held) = (recipes.len() > 1, Vec::new());
    for recipe in recipes {
        let version = recipe.chart.version().to_owned();
        standing.foresight = foresight.clone();
        let planned = recipe.plan(cluster, &standing).await;
        let mut plan = planned.map_err(|error| if is_walk { error.context(format!("at {version}")) } else { error })?;
        plan.findings.append(&mut findings);
        let holds = data_made(&plan);
        plan.findings.extend(dropped(&std::mem::replace(&mut held, holds), &plan, &version));
        // Two releases may both make sure of their namespace.
        let touched =
            plan.steps().filter_map(Step::source).chain(plan.expectations.iter().map(|it| it.target().clone()));
        touched.for_each(|target| _ = foresight.change_of(&target.id()));
        let mut reliance = foresight.reliance();
        reliance.remove(&course.release);
        foresight.add(&course.release, &plan, operator_groups(&plan, &recipe));
        let why = match course.legs.last() {
            Some(previous) => {
                plan = forecast(plan, &course.legs, &recipe);
                Some(format!("it starts from {}", previous.version))
            }
            None => reliance.iter().next().map(|(other, why)| format!("{other} comes first, and {why}")),
        };
        let awaited: Vec<_> = reliance.into_keys().filter(|other| !course.after.contains(other)).collect();
        course.after.extend(awaited);
        course.legs.push(Leg { version, plan, later: why.map(|why| Later { why, recipe }) });
    }
    Ok(course)
}

fn operator_groups(plan: &Plan, recipe: &Recipe) -> Vec<String> {
    let known =
        policy::known(recipe.chart.name()).into_iter().flat_map(|known| known.groups).map(|it| (*it).to_owned());
    let is_operators = plan.preview.crd_policy.as_ref().is_some_and(|choice| choice.policy == CrdPolicy::Operator);
    known.chain(recipe.options.crd_groups.clone()).filter(|_| is_operators).collect()
}

/// The claims, volumes and namespaces that a step makes, and that a later one would prune.
fn data_made(plan: &Plan) -> Vec<ObjectId> {
    let made =
        plan.preview.changes.iter().filter(|it| it.action == Action::Create && it.id.holds_data()).map(|it| &it.id);
    let is_pruned = |id: &&ObjectId| {
        plan.steps().any(|step| matches!(step, Step::Apply(it) if it.target.id() == **id && !is_kept(&it.object)))
    };
    made.filter(is_pruned).cloned().collect()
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
fn forecast(mut plan: Plan, earlier: &[Leg], recipe: &Recipe) -> Plan {
    let (from, to) = (&earlier[earlier.len() - 1].version, recipe.chart.version());
    let is_known = |finding: &Finding| {
        let forms = [finding.message.clone(), unless_cleared(finding)];
        earlier
            .iter()
            .flat_map(|leg| &leg.plan.findings)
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
    recipe.judge_jumps(&mut plan);
    let title = format!("{} {from} → {to}", recipe.chart.name());
    let mut forecast = Plan::new(plan.operation, title, plan.cluster, plan.settings);
    (forecast.findings, forecast.preview.record_changes) = (plan.findings, true);
    forecast
}

fn unless_cleared(blocker: &Finding) -> String {
    format!("unless an earlier step clears it, this will stop the walk: {}", blocker.message)
}
