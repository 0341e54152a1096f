//! Plans releases in their order, each as the cluster will be by its turn.

use super::recipe::Recipe;
use super::{Later, Member, ReleasePlan, Requirement, StackPlan, Upgrade, VersionStep, layer, passing};
use crate::Result;
use crate::base::text::some_of;
use crate::cluster::{Target, View};
use crate::helm::{Record, Release, is_kept};
use crate::object::ObjectId;
use crate::ops::release::{Pass, ReleaseState, version_step};
use crate::plan::{Action, Code, Finding, Plan, Severity, Step, Waivers};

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

/// A release with the recipe of each of its steps.
pub(super) struct Prepared {
    pub state: ReleaseState,
    pub recipes: Vec<Recipe>,
    /// Its entry's.
    pub place: Option<String>,
    pub after: Vec<Release>,
    pub requires: Vec<Requirement>,
    pub waivers: Waivers,
    pub findings: Vec<Finding>,
    /// Other releases' workloads that the strict health gate covers.
    pub gated: Vec<Target>,
}

impl Prepared {
    pub fn new(member: &Member, state: ReleaseState, recipes: Vec<Recipe>) -> Self {
        let (place, waivers) = (member.place.clone(), member.request.options.waivers());
        let (after, requires, findings, gated) = Default::default();
        Self { state, recipes, place, after, requires, waivers, findings, gated }
    }

    pub fn release(&self) -> &Release {
        self.state.release()
    }
}

/// One that cannot be planned hides no other.
pub(super) async fn plan_in_order(view: &View, all: Vec<Prepared>) -> StackPlan {
    let mut results = plan_each(view, &all, &[]).await;
    let planned = all.iter().zip(&results).filter_map(|(prepared, result)| {
        let (plan, records) = result.as_ref().ok()?;
        Some((prepared, plan, &records[..]))
    });
    // What a chart renders is known only once it has been planned.
    let passes = passing::find(view, &planned.collect::<Vec<_>>()).await;
    if !passes.is_empty() {
        results = plan_each(view, &all, &passes).await;
    }
    let mut stack = StackPlan::default();
    for (prepared, result) in all.iter().zip(results) {
        match result {
            Ok((planned, _)) => stack.releases.push(planned),
            Err(error) => stack.refuse(prepared.release(), prepared.place.as_deref(), error),
        }
    }
    stack
}

async fn plan_each(view: &View, all: &[Prepared], passes: &[Pass]) -> Vec<Result<(ReleasePlan, Vec<Record>)>> {
    let (mut ahead, mut results) = (view.clone(), Vec::new());
    for (at, prepared) in all.iter().enumerate() {
        let own = passes.iter().filter(|pass| [&pass.from, &pass.to].contains(&prepared.release()));
        let earlier: Vec<_> = all[..at].iter().map(Prepared::release).collect();
        results.push(plan_release(&mut ahead, &earlier, prepared, own.cloned().collect()).await);
        // What a failed plan has relied on is not the next one's concern.
        ahead = ahead.with(Default::default());
    }
    results
}

/// Lays each of its plans over `view`. Also gives the record that each aims at.
async fn plan_release(
    view: &mut View,
    earlier: &[&Release],
    prepared: &Prepared,
    passes: Vec<Pass>,
) -> Result<(ReleasePlan, Vec<Record>)> {
    let Prepared { state, recipes, after, requires, waivers, findings, gated, .. } = prepared;
    let mut planned = ReleasePlan {
        release: state.release().clone(),
        from: state.base().map(|base| base.chart_version().to_owned()),
        after: after.clone(),
        requires: requires.clone(),
        waivers: waivers.clone(),
        passes,
        steps: Vec::new(),
    };
    let (state, mut records, mut held) = (&planned.with_passes(state.clone()), Vec::new(), Vec::new());
    for recipe in recipes {
        let version = recipe.version().to_owned();
        let plan = recipe.plan(view, state).await;
        let mut plan = plan.map_err(|it| if recipes.len() > 1 { it.context(format!("at {version}")) } else { it })?;
        records.extend(recipe.record(&plan).or(state.base()).cloned());
        if planned.steps.is_empty() {
            plan.findings.splice(0..0, findings.iter().cloned());
            plan.gated.iter_mut().for_each(|own| own.extend(gated.iter().cloned()));
            plan.waive(waivers);
        }
        let holds = data_made(&plan);
        plan.findings.extend(dropped(&std::mem::replace(&mut held, holds), &plan, &version));
        // Two releases may both make sure of their namespace.
        let touched =
            plan.steps().flat_map(Step::endangered).chain(plan.expectations.iter().map(|it| it.target().clone()));
        touched.for_each(|target| _ = view.earlier(&target.id()));
        let mut reliance = view.reliance();
        let groups = view.awaited_groups();
        reliance.remove(&planned.release.to_string());
        *view = view.with(layer::of(&planned.release, &plan, recipe));
        let why = match (planned.steps.last(), recipe) {
            (Some(previous), Recipe::Upgrade(upgrade)) => {
                plan = forecast(plan, &planned.steps, upgrade);
                Some(format!("it starts from {}", previous.version))
            }
            _ => reliance.iter().next().map(|(other, why)| format!("{other} comes first, and {why}")),
        };
        for other in earlier.iter().copied() {
            let shares_an_object = planned.passes.iter().any(|pass| [&pass.from, &pass.to].contains(&other));
            if (shares_an_object || reliance.contains_key(&other.to_string())) && !planned.after.contains(other) {
                planned.after.push(other.clone());
            }
        }
        let later = why.map(|why| Later { why, groups, recipe: recipe.clone() });
        planned.steps.push(VersionStep { version, plan, later });
    }
    Ok((planned, records))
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
