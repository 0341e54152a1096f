//! Plans that move custom resources: to another CRD, or to their own CRD's storage version.

mod build;
mod checks;
mod pairing;
mod rehearsal;
mod storage;
mod survey;

use std::time::Duration;

pub use storage::plan_storage_migration;
use survey::Survey;

use crate::Result;
use crate::backup::Shelf;
use crate::cluster::Cluster;
use crate::object::ObjectRef;
use crate::plan::migration::Selection;
use crate::plan::stop::Stoppage;
use crate::plan::{Code, Operation, Phase, Plan, Step};
use crate::rules::Rules;
use crate::run::PastRun;

pub struct MigrateRequest {
    pub from: String,
    pub to: String,
    /// By default, each CRD's storage version.
    pub from_version: Option<String>,
    pub to_version: Option<String>,
    pub rules: Rules,
    /// Empty for all.
    pub namespace: String,
    pub labels: String,
    pub names: Vec<String>,
    pub stop: Vec<ObjectRef>,
    pub keep_stopped: Vec<ObjectRef>,
    /// Where a controller is that is named without its namespace.
    pub home: String,
    pub delete_old: bool,
    pub timeout: Duration,
    pub allow: Vec<Code>,
    /// The plan is only for reading, perhaps by somebody who may not write.
    pub for_review: bool,
}

impl MigrateRequest {
    pub fn selection(&self) -> Selection {
        let [from, to, namespace, labels] = [&self.from, &self.to, &self.namespace, &self.labels].map(String::clone);
        let (from_version, to_version) = (self.from_version.clone(), self.to_version.clone());
        let [stop, keep_stopped] =
            [&self.stop, &self.keep_stopped].map(|all| all.iter().map(ObjectRef::to_string).collect());
        let names = self.names.iter().cloned().collect();
        Selection { from, to, from_version, to_version, namespace, labels, names, stop, keep_stopped }
    }

    fn title(&self) -> String {
        let limits = [("named", &self.names.join(", ")), ("in", &self.namespace), ("labelled", &self.labels)];
        let limits = limits.iter().filter(|(_, limit)| !limit.is_empty()).map(|(how, limit)| format!(" {how} {limit}"));
        format!("Migrate {}{} to {}", self.from, limits.collect::<String>(), self.to)
    }
}

pub async fn plan_migration(cluster: &Cluster, request: &MigrateRequest) -> Result<Plan> {
    let Some(survey) = Survey::take(cluster, request).await? else {
        let mut plan = Plan::new(Operation::Migrate, request.title(), cluster.identity().await?, Default::default());
        plan.preview.remarks.push(format!("{} has been migrated and deleted already", request.from));
        return Ok(plan);
    };
    let moves = pairing::pair(&survey, request)?;
    let wanted = build::creations(&survey, &moves, request)?;
    let present = cluster.get_many(wanted.iter().map(|creation| &creation.target)).await?;
    let creations = wanted.into_iter().filter(|creation| !present.contains_key(&creation.target.id())).collect();
    let mut plan = build::plan(&survey, &moves, creations, request)?;
    plan.findings.extend(checks::all(&survey, &moves, request));
    plan.allow(&request.allow);
    plan.findings.extend(rehearsal::rehearse(cluster, &plan, &survey, request).await);
    plan.allow(&request.allow);
    Ok(plan)
}

/// The runs of migrations, and of their reversals, that did not finish on this cluster, oldest first.
pub async fn unfinished(cluster: &Cluster, shelf: &Shelf) -> Result<Vec<(PastRun, Plan)>> {
    let identity = cluster.identity().await?;
    let ours =
        shelf.backups()?.into_iter().filter(|it| it.index.cluster.is_same(&identity) && it.index.releases.is_empty());
    let open = ours.filter_map(|backup| PastRun::open(backup).ok()?).filter(|run| run.progress.ending.is_none());
    let planned = open.filter_map(|run| Some((run.plan().ok()?, run)));
    let migrates = |plan: &Plan| plan.steps().any(|step| matches!(step, Step::Migrate(_)));
    Ok(planned.filter(|(plan, _)| migrates(plan)).map(|(plan, run)| (run, plan)).collect())
}

/// Holds the controllers that a migration held, for as long as `reversal` takes it back.
pub async fn hold_controllers(cluster: &Cluster, migration: &Plan, reversal: Plan) -> Result<Plan> {
    let resumed = migration.stages.iter().filter(|stage| stage.phase == Phase::Commit).flat_map(|stage| &stage.steps);
    let workloads: Vec<_> = resumed.filter_map(Step::target).filter(|target| target.resource.group == "apps").collect();
    if migration.operation != Operation::Migrate || workloads.is_empty() || reversal.stages.is_empty() {
        return Ok(reversal);
    }
    let live = cluster.get_many(&workloads).await?;
    let workloads = workloads.into_iter().filter_map(|target| Some((live.get(&target.id())?.clone(), target)));
    let stoppage =
        Stoppage::of(cluster, &cluster.discover().await?, workloads.map(|(live, target)| (target, live)).collect())
            .await?;
    let mut plan = reversal;
    let (stages, changes) = (std::mem::take(&mut plan.stages), std::mem::take(&mut plan.preview.changes));
    stoppage.around(&Stoppage::default(), &mut plan, |plan| {
        plan.stages.extend(stages);
        plan.preview.changes.extend(changes);
    });
    Ok(plan)
}
