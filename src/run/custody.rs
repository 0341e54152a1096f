//! Notices data that goes during a run by other hands than its own, which mostly are a hook's.

use std::collections::HashSet;

use futures::future::{join_all, try_join_all};
use serde_json::Value;

use super::context::Run;
use crate::backup::Backup;
use crate::cluster::Target;
use crate::crd::Crd;
use crate::object::{Fields, ObjectId};
use crate::plan::{Code, Finding, Plan, Severity, Step};
use crate::text::{count, some_of};
use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Moment {
    /// An apply may still bring back what is absent.
    BeforeApplying,
    AtTheEnd,
}

/// Whether `live` holds what `before` did: it is the same object, or a claim for the same volume.
pub(super) fn has_lasted(before: &Value, live: &Value) -> bool {
    let volume = before.text("/spec/volumeName");
    let is_rebound = !volume.is_empty() && live["spec"]["volumeName"] == volume && live["status"]["phase"] == "Bound";
    !live.is_terminating() && (live.uid() == before.uid() || is_rebound)
}

pub(super) fn is_unbound_claim(object: &Value) -> bool {
    object.kind() == "PersistentVolumeClaim" && object["status"]["phase"] == "Pending"
}

impl Run {
    /// Fails if one of the plan's guarded objects has gone, or has been made anew without its data.
    pub(super) async fn check_guarded(&self, plan: &Plan, moment: Moment) -> Result<()> {
        let guarded = self.guarded(plan);
        let (crds, others): (Vec<_>, Vec<_>) = guarded.iter().map(|it| it.0).partition(|target| target.id().is_crd());
        let read_crds = try_join_all(crds.iter().map(|target| self.cluster.get_metadata(target)));
        let (crds, mut live) = futures::try_join!(read_crds, self.cluster.get_many(others))
            .map_err(|error| Error::from(error).context("cannot tell whether the release's data is still there"))?;
        live.extend(crds.into_iter().flatten().map(|crd| (ObjectId::crd(crd.name()), crd)));

        let mut lost = Vec::new();
        for (target, before) in guarded {
            let id = target.id();
            let is_missed = moment == Moment::AtTheEnd && id.is_crd() && !live.contains_key(&id);
            if !live.get(&id).is_some_and(|live| has_lasted(before, live)) && (is_missed || !self.was_empty(before)?) {
                lost.push(id);
            }
        }
        if lost.is_empty() {
            return Ok(());
        }
        let message = format!("the release would go on without its data: {} deleted during the run", were(&lost));
        if !self.settings.may_delete_data {
            return Err(Error::new(message).with_hint("if the chart means that, pass --allow data-deleted"));
        }
        for id in lost {
            let message = format!("{id} was deleted during the run");
            self.report(Finding::new(Code::DataDeleted, message, "").at(Severity::Warning).about([id]));
        }
        Ok(())
    }

    /// Each as it was at the start. A claim that the run has given a volume counts from then on.
    fn guarded<'a>(&'a self, plan: &'a Plan) -> Vec<(&'a Target, &'a Value)> {
        let kept = plan.guarded.iter().filter_map(|target| Some((target, self.before.get(&target.id())?)));
        let rebound = plan.stages.iter().enumerate().flat_map(|(number, stage)| {
            stage.steps.iter().enumerate().filter_map(move |(position, step)| match step {
                Step::Rebind(it) if self.journal.progress().is_done((number, position)) => Some((&it.to.0, &it.to.1)),
                _ => None,
            })
        });
        kept.filter(|(_, before)| !before.is_terminating()).chain(rebound).collect()
    }

    fn was_empty(&self, before: &Value) -> Result<bool> {
        if !ObjectId::of(before).is_crd() {
            return Ok(is_unbound_claim(before));
        }
        Ok(Backup::open(&self.folder)?.resources_of(before.name()).is_some_and(|entry| entry.count == 0))
    }

    /// Only a warning, since operators and people delete custom resources all the time.
    pub(super) async fn report_vanished(&self, plan: &Plan) {
        if plan.backup_crds.is_empty() || !plan.steps().any(|step| matches!(step, Step::Hook(_))) {
            return;
        }
        let own: HashSet<_> = plan.steps().filter_map(Step::target).map(|target| target.id()).collect();
        let searches = plan.backup_crds.iter().map(|name| self.vanished_from(name));
        let mut gone = Vec::new();
        for result in join_all(searches).await {
            match result {
                Ok(ids) => gone.extend(ids.into_iter().filter(|id| !own.contains(id))),
                Err(error) => self.report(Finding::not_checked("whether custom resources have gone", error)),
            }
        }
        if !gone.is_empty() {
            let message =
                format!("{} went during the run: {}", count(gone.len(), "custom resource"), some_of(&gone, 3));
            let hint = format!("the backup holds them: `chartup restore {} --dry-run`", self.id);
            self.report(
                Finding::new(Code::DataDeleted, message, hint).at(Severity::Warning).about(gone.iter().take(100)),
            );
        }
    }

    async fn vanished_from(&self, crd: &str) -> Result<Vec<ObjectId>> {
        let id = ObjectId::crd(crd);
        let applied = self.journal.progress().objects().filter(|object| ObjectId::of(object) == id).last().cloned();
        let Some(definition) = applied.as_ref().or(self.before.get(&id)) else { return Ok(Vec::new()) };
        let (gone, doomed) = Backup::open(&self.folder)?.vanished(&self.cluster, Crd(definition)).await?;
        Ok(gone.iter().map(|(target, _)| target.id()).chain(doomed).collect())
    }
}

fn were(ids: &[ObjectId]) -> String {
    format!("{} {}", some_of(ids, 3), if ids.len() == 1 { "was" } else { "were" })
}
