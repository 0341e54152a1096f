//! All that a step needs to be planned later, with its chart and values just as they were reviewed.

use std::sync::Arc;

use helmchart::Chart;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::cluster::View;
use crate::helm::Record;
use crate::ops::release::rollback::plan_to;
use crate::ops::release::{ChangeOptions, ReleaseState, UpgradeRequest, only_restarts, plan_from};
use crate::plan::{Code, Plan, Severity, Step};
use crate::store::Store;

#[derive(Clone)]
pub enum Recipe {
    Upgrade(Box<Upgrade>),
    Rollback(Box<Rollback>),
}

#[derive(Clone)]
pub struct Rollback {
    pub target: Record,
    pub store: Store,
    pub options: ChangeOptions,
}

impl Recipe {
    pub async fn plan(&self, view: &View, state: &ReleaseState) -> Result<Plan> {
        match self {
            Self::Upgrade(upgrade) => upgrade.plan(view, state).await,
            Self::Rollback(it) => plan_to(view, state, it.target.clone(), &it.store, &it.options).await,
        }
    }

    /// The chart's.
    pub fn version(&self) -> &str {
        match self {
            Self::Upgrade(upgrade) => upgrade.chart.version(),
            Self::Rollback(rollback) => rollback.target.chart_version(),
        }
    }

    pub fn options(&mut self) -> &mut ChangeOptions {
        match self {
            Self::Upgrade(upgrade) => &mut upgrade.request.options,
            Self::Rollback(rollback) => &mut rollback.options,
        }
    }

    /// The revision that its plan aims at, unless it is skipped.
    pub fn record<'a>(&'a self, plan: &'a Plan) -> Option<&'a Record> {
        let written = |step: &'a Step| if let Step::CreateRecord { record, .. } = step { Some(record) } else { None };
        match self {
            Self::Upgrade(_) => plan.steps().find_map(written),
            Self::Rollback(rollback) => Some(&rollback.target),
        }
    }
}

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
    async fn plan(&self, view: &View, state: &ReleaseState) -> Result<Plan> {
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
                "`step: minor`, or --step minor, walks through the versions in between, which a repository must have; --allow version-skip jumps".into();
        }
        plan.findings.sort_by_key(|finding| finding.severity);
        plan.waive(&self.request.options.waivers());
    }
}
