//! Plans that move custom resources: to another CRD, or to their own CRD's storage version.

mod build;
mod checks;
mod dry_run;
mod lineage;
mod pairing;
pub mod rules;
pub mod steps;
mod storage;
mod survey;
pub mod undo;

use std::time::Duration;

pub use storage::plan_storage_migration;
use survey::Survey;

use crate::Result;
use crate::cluster::View;
use crate::object::ObjectRef;
use crate::ops::migrate::rules::Rules;
use crate::plan::migration::Selection;
use crate::plan::{Action, Operation, Plan, Step, Waivers};
use crate::runner::ById;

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
    pub waivers: Waivers,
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

    /// Whether an unfinished run has to do with either CRD.
    pub fn is_concerned_by(&self, earlier: &Plan) -> bool {
        let crds = earlier.steps().filter_map(Step::target).map(|target| target.resource.qualified());
        let migrates = earlier.steps().any(|step| matches!(step, Step::Migrate(_)));
        migrates && crds.chain(earlier.backup_crds.clone()).any(|name| name == self.from || name == self.to)
    }

    /// Whether finishing that run does nothing but what this asks for.
    pub fn repeats(&self, earlier: &Plan) -> bool {
        let group = self.from.split_once('.').map_or("", |(_, group)| group);
        let deletes = earlier.preview.changes.iter().any(|it| it.id.group == group && it.action == Action::Delete);
        earlier.selection == Some(self.selection())
            && earlier.rules.as_ref().is_some_and(|rules| rules.content == self.rules.file().content)
            && (self.delete_old || !deletes)
    }

    fn title(&self) -> String {
        let limits = [("named", &self.names.join(", ")), ("in", &self.namespace), ("labelled", &self.labels)];
        let limits = limits.iter().filter(|(_, limit)| !limit.is_empty()).map(|(how, limit)| format!(" {how} {limit}"));
        format!("Migrate {}{} to {}", self.from, limits.collect::<String>(), self.to)
    }
}

pub async fn plan_migration(view: &View, request: &MigrateRequest) -> Result<Plan> {
    let Some(survey) = Survey::take(view, request).await? else {
        let mut plan = Plan::new(Operation::Migrate, request.title(), view.identity().await?, Default::default());
        plan.preview.remarks.push(format!("{} has been migrated and deleted already", request.from));
        return Ok(plan);
    };
    let moves = pairing::pair(&survey, request)?;
    let wanted = build::creations(&survey, &moves, request)?;
    let present = ById::read(view, wanted.iter().map(|creation| &creation.target).collect(), |_| ()).await?;
    let creations = wanted.into_iter().filter(|creation| present.get(&creation.target.id()).is_none()).collect();
    let mut plan = build::plan(&survey, &moves, creations, request)?;
    plan.findings.extend(checks::all(&survey, &moves, request));
    drop(moves);
    plan.waive(&request.waivers);
    let Survey { controllers, .. } = { survey };
    plan.findings.extend(dry_run::check(view, &plan, &controllers, request).await);
    plan.waive(&request.waivers);
    Ok(plan)
}
