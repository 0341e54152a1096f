//! All that a step needs to be planned later, with its chart and values just as they were reviewed.

use std::sync::Arc;

use helmchart::Chart;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::cluster::View;
use crate::ops::release::{ReleaseState, UpgradeRequest, only_restarts, plan_from};
use crate::plan::{Code, Plan, Severity};

#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "super::format::StoredUpgrade", into = "super::format::StoredUpgrade")]
pub struct Upgrade {
    pub chart: Arc<Chart>,
    /// With its values loaded.
    pub request: UpgradeRequest,
    /// More than one minor step is a blocker.
    pub refuses_jumps: bool,
    /// A restart that the chart asks for at each render is no reason for a revision.
    pub skips_restart: bool,
}

impl Upgrade {
    pub async fn plan(&self, view: &View, state: &ReleaseState) -> Result<Plan> {
        let request = UpgradeRequest { release: state.release().clone(), ..self.request.clone() };
        let mut plan = plan_from(view, &request, state, self.chart.clone()).await?;
        if self.skips_restart
            && plan.has_changes()
            && only_restarts(view, &request, state, self.chart.clone(), &plan).await?
        {
            plan.preview.unchanged += std::mem::take(&mut plan.preview.changes).len();
            (plan.preview.record_changes, plan.stages, plan.expectations) = (false, Vec::new(), Vec::new());
            plan.findings.retain(|finding| finding.code != Code::Drift);
        }
        self.judge_jumps(&mut plan);
        Ok(plan)
    }

    pub fn judge_jumps(&self, plan: &mut Plan) {
        for finding in plan.findings.iter_mut().filter(|it| it.code == Code::VersionSkip && self.refuses_jumps) {
            finding.severity = Severity::Blocker;
            finding.hint =
                "`step: minor`, or --step minor, walks through the versions in between if a repository has them".into();
        }
        plan.findings.sort_by_key(|finding| finding.severity);
        plan.waive(&self.request.options.waivers());
    }
}
