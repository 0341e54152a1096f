//! What is failing before the run, and what the run will not see working.

use serde_json::Value;

use crate::Result;
use crate::base::text::some_of;
use crate::cluster::{Listing, Resource, Target, View};
use crate::helm::manifest::placed_objects;
use crate::helm::{Release, Status};
use crate::object::ready::{Readiness, is_node_down, is_workload, readiness};
use crate::object::{Fields, ObjectId};
use crate::ops::release::transition::{Facts, ReleaseState};
use crate::plan::{Code, Finding, Operation, Severity};

/// What the run will not see at work.
pub fn verification(Facts { survey, goal, options, .. }: Facts) -> Vec<Finding> {
    let workloads = survey.items.iter().filter(|_| options.wait);
    let mut findings: Vec<_> =
        workloads.filter_map(|it| Finding::not_verified(it.live.as_ref(), &it.planned)).collect();
    let has_tests =
        || goal.record.hooks().is_ok_and(|all| all.iter().any(|it| it.events.iter().any(|it| it == "test")));
    if options.test && !has_tests() {
        findings.push(Finding::not_checked("--test", "the chart has no test hook").at(Severity::Warning));
    }
    findings
}

pub async fn check(Facts { view, survey, options, goal, .. }: Facts<'_>) -> Vec<Finding> {
    match options.health_gate.severity().filter(|_| goal.operation != Operation::Rollback) {
        Some(severity) => failing(view, &survey.workloads().map(|(_, live)| live).collect::<Vec<_>>(), severity).await,
        None => Vec::new(),
    }
}

/// What is failing in a release that another one needs, and its workloads.
pub async fn health_of_need(view: &View, need: &Release, severity: Severity) -> Result<(Vec<Finding>, Vec<Target>)> {
    let state = ReleaseState::read(view, need).await?;
    let placed = state.base().map(|base| placed_objects(base, state.release(), &state.discovery)).transpose()?;
    let workloads = placed.into_iter().flatten().filter(|it| is_workload(&it.object));
    let targets: Vec<_> = workloads.map(|it| it.target).collect();
    let live = view.get_many(&targets).await?;
    let mut findings = unready(&live.values().collect::<Vec<_>>(), severity);
    let gone = targets.iter().filter(|target| !live.contains_key(&target.id()) && !target.id().runs_once());
    findings.extend(gone.map(|it| Finding::new(Code::Unhealthy, format!("{it} has been deleted"), "").about([it])));
    if let Some(newest) = state.history.newest().filter(|it| it.status == Status::Failed || it.status.is_pending()) {
        findings.push(Finding::new(
            Code::Unhealthy,
            format!("its revision {} is {}", newest.number, newest.status),
            "",
        ));
    }
    let of_need = |finding: Finding| Finding {
        message: format!("it needs release {need}: {}", finding.message),
        ..finding.at(severity).with_hint("fix that release first, or add it to --only")
    };
    Ok((findings.into_iter().map(of_need).collect(), targets))
}

/// Which of these workloads, and of the nodes, are failing.
pub async fn failing(view: &View, workloads: &[&Value], severity: Severity) -> Vec<Finding> {
    let mut findings = unready(workloads, severity);
    match view.list_where(&Listing::of(&Resource::nodes()).impatient(), is_node_down).await {
        Ok(down) if down.is_empty() => {}
        Ok(down) => {
            let message = format!("nodes are not ready: {}", some_of(down.iter().map(Value::name), 5));
            let hint = "a DaemonSet cannot become ready on them; fix or cordon them";
            findings
                .push(Finding::new(Code::Unhealthy, message, hint).at(severity).about(down.iter().map(ObjectId::of)));
        }
        Err(error) => findings.push(Finding::not_checked(
            "the nodes' health",
            if error.is_denied() { "no right to list nodes".into() } else { error.message },
        )),
    }
    findings
}

fn unready(workloads: &[&Value], severity: Severity) -> Vec<Finding> {
    let mut findings = Vec::new();
    for live in workloads {
        let why = match readiness(live) {
            Readiness::Waiting(why) if live.kind() != "Job" => why,
            Readiness::Failed(why) => why,
            _ => continue,
        };
        let id = ObjectId::of(live);
        let hint = "unless the upgrade fixes it, the wait will fail; --no-wait skips the wait";
        findings.push(
            Finding::new(Code::Unhealthy, format!("{id} is not ready already: {why}"), hint).at(severity).about([id]),
        );
    }
    findings
}
