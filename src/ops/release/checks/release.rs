//! The release as a whole: its lock, size, versions, health, and edits made in the cluster.

use helmchart::Chart;
use helmchart::semver::Version;
use serde_json::Value;

use crate::Result;
use crate::base::text::some_of;
use crate::cluster::{Discovery, Listing, Resource, Target, View};
use crate::helm::manifest::placed_objects;
use crate::helm::{MAX_RECORD_BYTES, Record, Release, Status};
use crate::object::diff::diff;
use crate::object::preview::preview;
use crate::object::ready::{Readiness, is_node_down, is_workload, readiness};
use crate::object::{Fields, ObjectId, intent, managed};
use crate::ops::release::transition::{Facts, ReleaseState};
use crate::plan::{Code, Finding, Operation, Severity, busy};

/// For the hooks' results and a failure's description, which are added later.
const RECORD_HEADROOM: usize = 2048;

pub fn record(Facts { state, goal, .. }: Facts) -> Vec<Finding> {
    let (release, mut findings) = (state.release(), Vec::new());
    findings.extend(busy(&state.history).filter(|_| !goal.abandon_pending && !state.is_moving()));
    let size = goal.record.encode().len();
    if size + RECORD_HEADROOM > MAX_RECORD_BYTES {
        let message =
            format!("the release's record would take {} KiB, and may take {}", size >> 10, MAX_RECORD_BYTES >> 10);
        let hint = "leave large files out of the chart with .helmignore, or move large CRDs into a subchart's crds/";
        findings.push(
            Finding::new(Code::ReleaseTooLarge, message, hint).about([release.record_target(goal.record.revision())]),
        );
    }
    findings
}

pub fn versions(base: Option<&Record>, chart: &Chart, discovery: &Discovery) -> Vec<Finding> {
    let mut findings = Vec::new();
    if !chart.supports_kubernetes(&discovery.server_version) {
        let (needed, present) = (chart.kube_version().unwrap_or_default(), &discovery.server_version);
        let message =
            format!("{} {} needs Kubernetes {needed}, and the cluster is at {present}", chart.name(), chart.version());
        findings.push(Finding::new(
            Code::RequirementUnmet,
            message,
            "upgrade the cluster first, or choose another --version",
        ));
    }
    match base {
        Some(base) if base.chart_name() != chart.name() => {
            let why = format!("the release is of chart {}, and this is {}", base.chart_name(), chart.name());
            findings.push(Finding::not_checked("the step between the versions", why).at(Severity::Warning));
        }
        Some(base) => findings.extend(version_step(base.chart_version(), chart.version())),
        None => {}
    }
    findings
}

pub fn version_step(from: &str, to: &str) -> Option<Finding> {
    let (Ok(old), Ok(new)) = (Version::parse(from), Version::parse(to)) else {
        return Some(Finding::not_checked(
            "the step between the versions",
            format!("{from} or {to} is not a semantic version"),
        ));
    };
    if new < old {
        let hint = "`chartup rollback` goes back with the CRDs and their data; --allow version-downgrade installs it all the same";
        return Some(Finding::new(
            Code::VersionDowngrade,
            format!("the chart, {to}, is older than the installed {from}"),
            hint,
        ));
    }
    let skips =
        if new.major == old.major { new.minor - old.minor > 1 } else { new.major - old.major > 1 || new.minor > 0 };
    let hint = "read the chart's upgrade notes for the versions in between, or go through them one by one";
    skips.then(|| Finding::new(Code::VersionSkip, format!("{from} → {to} is more than one minor step"), hint))
}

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

pub async fn health(Facts { view, survey, options, goal, .. }: Facts<'_>) -> Vec<Finding> {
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
        ..finding.at(severity).with_hint("mend that release first, or add it to --only")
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
            let hint = "a DaemonSet cannot become ready on them; mend or cordon them";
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
        let (id, hint) =
            (ObjectId::of(live), "unless the upgrade mends it, the wait will fail; --no-wait skips the wait");
        findings.push(
            Finding::new(Code::Unhealthy, format!("{id} is not ready already: {why}"), hint).at(severity).about([id]),
        );
    }
    findings
}

pub fn drift(Facts { survey, .. }: Facts) -> Vec<Finding> {
    let mut findings = Vec::new();
    for item in survey.items.iter().filter(|item| !item.apply.previous.is_empty() && item.changes_live()) {
        let id = item.id();
        let Some(live) = &item.live else {
            // Revisions that failed may never have made it, and a Job may be meant to go.
            if survey.earlier.len() == 1 && !id.runs_once() {
                let how = if id.holds_data() || id.is_crd() { " without its data" } else { "" };
                let message = format!("{id} was deleted in the cluster, and comes back{how}");
                findings.push(Finding::new(Code::Drift, message, "").about([id]));
            }
            continue;
        };
        // Only a write by somebody else can be an edit, but one that removes a field leaves no entry.
        let editors: Vec<_> = managed::entries(live)
            .iter()
            .filter(|entry| {
                entry["manager"] != managed::HELM && !managed::is_helms(entry) && entry["subresource"] != "status"
            })
            .collect();
        let present = intent(live);
        let mut overwritten = diff(&present, &intent(&item.planned));
        overwritten.retain(|field| {
            (field.before.is_none() && item.confirmed) || (field.before.is_some() && !editors.is_empty())
        });
        // What others have added, and the new chart now sets, is in no earlier manifest.
        let theirs = diff(&managed::written_by_others(live), &item.planned);
        let added: Vec<_> =
            overwritten.iter().filter(|field| field.before.is_some() && theirs.contains(field)).cloned().collect();
        for previous in item.apply.previous.iter().filter(|previous| previous.api_version() == live.api_version()) {
            if overwritten.is_empty() {
                break;
            }
            let edits = diff(&present, &intent(&preview(live, std::slice::from_ref(previous), previous)));
            overwritten.retain(|field| edits.iter().any(|edit| !edit.adds_nothing() && edit.overlaps(field)));
        }
        overwritten.retain(|field| !added.contains(field));
        overwritten.extend(added);
        overwritten.sort_by(|a, b| a.path.cmp(&b.path));
        if !overwritten.is_empty()
            && item.apply.previous.iter().any(|previous| previous.api_version() == live.api_version())
        {
            let fields = some_of(overwritten.iter().map(|field| &field.path), 3);
            let message = format!("an edit of {id} in the cluster will be overwritten: {fields}");
            findings
                .push(Finding::new(Code::Drift, message, "to keep it, put it into the release's values").about([id]));
        }
    }
    findings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_minor_step_is_ordinary_and_so_is_none() {
        let code = |from, to| version_step(from, to).map(|finding| finding.code);
        for (from, to) in [("1.2.3", "1.2.3"), ("v1.2.3", "1.3.9"), ("1.9.0", "2.0.4"), ("1.0.0-rc.1", "1.0.0")] {
            assert_eq!(code(from, to), None, "{from} to {to}");
        }
        for (from, to) in [("1.2.3", "1.4.0"), ("1.9.0", "2.1.0"), ("1.0.0", "3.0.0")] {
            assert_eq!(code(from, to), Some(Code::VersionSkip), "{from} to {to}");
        }
        assert_eq!(code("1.10.0", "1.9.0"), Some(Code::VersionDowngrade));
    }
}
