//! From the revision that is there to the one that is wanted: survey, check, build.

use std::path::PathBuf;

use serde_json::Value;

use super::survey::Survey;
use super::{ChangeOptions, build, checks};
use crate::Result;
use crate::cluster::{Cluster, Discovery, Identity};
use crate::plan::{Finding, Operation, Plan};
use crate::release::{History, Record, Release};

/// The cluster and the release as they are.
pub(super) struct Standing {
    pub identity: Identity,
    pub discovery: Discovery,
    pub history: History,
    /// The records of [`History::present`].
    pub present: Vec<Record>,
}

impl Standing {
    pub fn release(&self) -> &Release {
        &self.history.release
    }

    pub fn base(&self) -> Option<&Record> {
        let base = self.history.base()?.number;
        self.present.iter().find(|record| record.revision() == base)
    }

    /// The revision that undoing goes back to.
    pub fn good(&self) -> Option<&Record> {
        self.present.first().filter(|record| record.was_good())
    }
}

/// The revision that is wanted.
pub(super) struct Goal {
    pub operation: Operation,
    /// Pending.
    pub record: Record,
    /// The CRDs that are no part of the manifest.
    pub folder_crds: Vec<Value>,
    /// For the record once it is deployed.
    pub description: Option<String>,
    pub create_namespace: bool,
    /// The names of the chart and its enabled subcharts.
    pub charts: Vec<String>,
    /// Pending revisions of dead runs, to be marked as failed.
    pub abandon_pending: bool,
    pub recall: Recall,
    pub findings: Vec<Finding>,
    pub remarks: Vec<String>,
}

/// What a rollback takes from the backups of the runs that it reverses.
#[derive(Default)]
pub(super) struct Recall {
    /// Each backup with a CRD that its run applied, oldest first.
    pub prunings: Vec<(PathBuf, Value)>,
    /// CRDs that those runs added.
    pub added_crds: Vec<String>,
    /// The backups of those that failed.
    pub failed: Vec<PathBuf>,
}

impl Goal {
    pub fn new(operation: Operation, record: Record, folder_crds: Vec<Value>) -> Self {
        let charts = vec![record.chart_name().to_owned()];
        let (description, create_namespace, abandon_pending, recall, findings, remarks) = Default::default();
        Self {
            operation,
            record,
            folder_crds,
            description,
            create_namespace,
            charts,
            abandon_pending,
            recall,
            findings,
            remarks,
        }
    }

    /// The hook events before and after the objects are applied.
    pub fn events(&self) -> [&'static str; 2] {
        match self.operation {
            Operation::Install => ["pre-install", "post-install"],
            Operation::Rollback => ["pre-rollback", "post-rollback"],
            _ => ["pre-upgrade", "post-upgrade"],
        }
    }
}

/// All that a check or the builder may look at.
#[derive(Clone, Copy)]
pub(super) struct Facts<'a> {
    pub standing: &'a Standing,
    pub goal: &'a Goal,
    pub survey: &'a Survey,
    pub options: &'a ChangeOptions,
}

pub(super) async fn plan(cluster: &Cluster, standing: &Standing, goal: Goal, options: &ChangeOptions) -> Result<Plan> {
    let mut survey = Survey::take(cluster, standing, &goal, options).await?;
    let facts = Facts { standing, goal: &goal, survey: &survey, options };
    let (rehearsal, findings) = futures::try_join!(checks::rehearse(cluster, facts), checks::all(cluster, facts))?;
    survey.learn(rehearsal.results);

    let facts = Facts { standing, goal: &goal, survey: &survey, options };
    let mut plan = build::plan(facts)?;
    plan.findings.extend(
        [goal.findings.clone(), survey.findings.clone(), rehearsal.findings, findings, checks::drift(facts)].concat(),
    );
    plan.findings.extend(checks::permissions(cluster, &plan, facts).await);
    plan.allow(&options.allow);
    Ok(plan)
}
