//! All that a step needs to be planned later, with its chart and values just as they were reviewed.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use helmchart::render::PostRenderer;
use helmchart::values::{Layer, Overrides};
use helmchart::{Chart, Dialect, Values};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Result;
use crate::cluster::Cluster;
use crate::plan::{Code, Plan, Severity};
use crate::upgrade::{ChangeOptions, Standing, UpgradeRequest, only_regenerates, plan_from};

#[derive(Clone, Serialize, Deserialize)]
pub struct Recipe {
    #[serde(serialize_with = "write_chart", deserialize_with = "read_chart")]
    pub chart: Arc<Chart>,
    pub options: ChangeOptions,
    pub rename: Vec<(String, String)>,
    /// More than one minor step is a blocker.
    pub refuses_jumps: bool,
    /// Made-up certificates and passwords alone are no reason for a revision.
    pub skips_regenerated: bool,
    values: Values,
    install: bool,
    create_namespace: bool,
    reset_values: bool,
    unset: Vec<String>,
    follow_defaults: bool,
    dialect: Option<Dialect>,
    post_renderer: Option<(PathBuf, Vec<String>)>,
    skip_schema_validation: bool,
    labels: BTreeMap<String, String>,
    description: Option<String>,
}

fn write_chart<S: Serializer>(chart: &Arc<Chart>, serializer: S) -> Result<S::Ok, S::Error> {
    Chart::serialize(chart, serializer)
}

fn read_chart<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Arc<Chart>, D::Error> {
    Chart::deserialize(deserializer).map(Arc::new)
}

impl Recipe {
    /// `values` are the request's, loaded.
    pub fn new(request: UpgradeRequest, chart: Arc<Chart>, values: Values, refuses_jumps: bool) -> Self {
        Self {
            chart,
            options: request.options,
            rename: request.rename,
            refuses_jumps,
            skips_regenerated: false,
            values,
            install: request.install,
            create_namespace: request.create_namespace,
            reset_values: request.reset_values,
            unset: request.unset,
            follow_defaults: request.follow_defaults,
            dialect: request.dialect,
            post_renderer: request.post_renderer.map(|it| (it.program, it.args)),
            skip_schema_validation: request.skip_schema_validation,
            labels: request.labels,
            description: request.description,
        }
    }

    pub async fn plan(&self, cluster: &Cluster, standing: &Standing) -> Result<Plan> {
        let recipe = self.clone();
        let request = UpgradeRequest {
            install: recipe.install,
            create_namespace: recipe.create_namespace,
            options: recipe.options,
            overrides: Overrides { below: vec![Layer::Values(recipe.values)], ..Default::default() },
            reset_values: recipe.reset_values,
            unset: recipe.unset,
            rename: recipe.rename,
            follow_defaults: recipe.follow_defaults,
            dialect: recipe.dialect,
            post_renderer: recipe.post_renderer.map(|(program, args)| PostRenderer { program, args }),
            skip_schema_validation: recipe.skip_schema_validation,
            labels: recipe.labels,
            description: recipe.description,
            ..UpgradeRequest::new(standing.release().clone(), "")
        };
        let mut plan = plan_from(cluster, &request, standing, recipe.chart.clone()).await?;
        if self.skips_regenerated
            && plan.has_changes()
            && only_regenerates(cluster, &request, standing, recipe.chart, &plan).await?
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
        plan.allow(&self.options.allow);
    }
}
