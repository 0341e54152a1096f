//! The checks of a saved plan that cannot be pinned to the objects it names: custom resources come and go, and so does
//! health.

use std::collections::HashSet;

use crate::Result;
use crate::cluster::View;
use crate::crd::Crd;
use crate::crd::diff::diff;
use crate::crd::impact::Judge;
use crate::object::ObjectId;
use crate::plan::impact::findings_of;
use crate::plan::{Plan, Severity, Step};

pub async fn recheck(view: &View, plan: &mut Plan) -> Result<()> {
    if !view.identity().await?.is_same(&plan.cluster) {
        return Ok(());
    }
    let writes = plan.steps().filter(|step| !matches!(step, Step::Ensure(_)));
    let written: HashSet<_> = writes.filter_map(Step::target).map(|target| target.id()).collect();
    let mut findings = Vec::new();
    for step in plan.steps() {
        let Step::Apply(apply) = step else { continue };
        let live = if apply.target.id().is_crd() { view.get(&apply.target).await? } else { None };
        if let Some(live) = live.filter(|live| !diff(Crd(live), Crd(&apply.object)).is_empty()) {
            let others = |object| Some(object).filter(|object| !written.contains(&ObjectId::of(object)));
            let impact = Judge::new(Some(Crd(&live)), Crd(&apply.object)).survey(view, others).await?;
            findings.extend(findings_of(Crd(&live), &impact, ""));
        }
    }
    if let Some(workloads) = &plan.gated {
        let live = view.get_many(workloads).await?;
        findings.extend(super::checks::failing(view, &live.values().collect::<Vec<_>>(), Severity::Blocker).await);
    }
    findings.retain(|new| {
        let was_named = |object| plan.findings.iter().any(|old| old.code == new.code && old.objects.contains(object));
        new.severity == Severity::Blocker && !new.objects.iter().all(was_named)
    });
    plan.findings.splice(0..0, findings);
    Ok(())
}
