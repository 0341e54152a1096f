//! From the revision that is there to the one that is wanted: survey, check, build.

use std::collections::HashSet;
use std::path::PathBuf;

use serde_json::Value;

use super::survey::Survey;
use super::{ChangeOptions, build, checks};
use crate::Result;
use crate::cluster::{Cluster, Discovery, Identity};
use crate::object::ObjectId;
use crate::plan::{Finding, Operation, Plan};
use crate::release::manifest::Placed;
use crate::release::{History, Record, Release, owner};

/// The cluster and the release as they are.
pub(crate) struct Standing {
    pub identity: Identity,
    pub discovery: Discovery,
    pub history: History,
    /// The records of [`History::present`].
    pub present: Vec<Record>,
    pub donor: Option<Donor>,
    pub foresight: super::Foresight,
}

/// Whom the release may take objects from.
#[derive(Default)]
pub(crate) struct Donor {
    /// `None` for objects that belong to no release.
    pub release: Option<Release>,
    /// What it renders them as.
    pub objects: Vec<Placed>,
    /// The release is the donor itself under a new name: the history and the present records are the donor's.
    pub moves: bool,
    /// Objects that are not pruned, because other steps see to them.
    pub spared: HashSet<ObjectId>,
    /// New claims for volumes that exist, which undoing gives back.
    pub rebound: HashSet<ObjectId>,
}

impl Donor {
    /// A CRD from a `crds/` is nobody's, so any donor may give it.
    pub fn gives(&self, live: &Value) -> bool {
        match (&self.release, owner(live)) {
            (Some(release), Some(_)) => release.owns(live),
            (Some(_), None) => ObjectId::of(live).is_crd(),
            (None, owner) => owner.is_none(),
        }
    }
}

impl Standing {
    pub fn release(&self) -> &Release {
        &self.history.release
    }

    /// The release whose objects the present records describe.
    pub fn origin(&self) -> &Release {
        self.donor.iter().filter(|donor| donor.moves).find_map(|donor| donor.release.as_ref()).unwrap_or(self.release())
    }

    pub fn is_moving(&self) -> bool {
        self.origin() != self.release()
    }

    pub fn spares(&self, id: &ObjectId) -> bool {
        self.donor.as_ref().is_some_and(|donor| donor.spared.contains(id))
    }

    /// Whether an object is the release's, or is given to it.
    pub fn holds(&self, live: &Value) -> bool {
        self.release().owns(live) || self.donor.as_ref().is_some_and(|donor| donor.gives(live))
    }

    /// The third release that an object belongs to.
    pub fn rival(&self, live: &Value) -> Option<String> {
        owner(live).filter(|_| !self.holds(live))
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
pub(crate) struct Goal {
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
pub(crate) struct Recall {
    /// Each backup with a CRD that its run applied, newest first.
    pub prunings: Vec<(PathBuf, Value)>,
    /// CRDs that those runs added.
    pub added_crds: Vec<String>,
    /// The backups of those that failed, with no success since.
    pub failed: Vec<PathBuf>,
    /// The custom resources in these that have gone.
    pub vanished: Vec<ObjectId>,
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
pub(crate) struct Facts<'a> {
    pub standing: &'a Standing,
    pub goal: &'a Goal,
    pub survey: &'a Survey,
    pub options: &'a ChangeOptions,
}

pub(super) async fn plan(cluster: &Cluster, standing: &Standing, goal: Goal, options: &ChangeOptions) -> Result<Plan> {
    plan_amended(cluster, standing, &goal, options, |_, _| Ok(())).await
}

/// `amend` adds another planner's steps, before the permissions for all are checked.
pub(crate) async fn plan_amended(
    cluster: &Cluster,
    standing: &Standing,
    goal: &Goal,
    options: &ChangeOptions,
    amend: impl FnOnce(&mut Plan, &Survey) -> Result<()>,
) -> Result<Plan> {
    let mut survey = Survey::take(cluster, standing, goal, options).await?;
    let facts = Facts { standing, goal, survey: &survey, options };
    let (rehearsal, findings) = futures::try_join!(checks::rehearse(cluster, facts), checks::all(cluster, facts))?;
    survey.learn(rehearsal.results);

    let facts = Facts { standing, goal, survey: &survey, options };
    let mut plan = build::plan(facts)?;
    plan.findings.extend(
        [goal.findings.clone(), survey.findings.clone(), rehearsal.findings, findings, checks::drift(facts)].concat(),
    );
    amend(&mut plan, &survey)?;
    plan.findings.extend(checks::permissions(cluster, &plan, facts).await);
    plan.allow(&options.allow);
    Ok(plan)
}
