//! The releases that a run concerns, and the stages that write their records.

use super::{Operation, Phase, Plan, Step};
use crate::helm::{History, Record, Release, Revision, Status};

/// A release that the run concerns.
#[derive(Debug, Clone)]
pub struct PlannedRelease {
    pub release: Release,
    /// The newest revision when the plan was made.
    pub newest: Option<Revision>,
    /// The revision that undoing goes back to.
    pub good: Option<u32>,
    pub revision: u32,
    /// What takes the objects back to `good` that failed revisions had changed before this run.
    pub repair: Vec<Step>,
    pub action: RecordAction,
}

/// What a run does to a release's records.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum RecordAction {
    /// The run adds a revision, with its hooks.
    Add,
    /// It adds a revision that only lists fewer objects.
    Trim,
    /// It deletes the release's records.
    Delete,
    /// It writes no record, but relies on nobody else doing so.
    Watch,
}

impl PlannedRelease {
    pub fn new(history: &History, action: RecordAction) -> Self {
        let good = history
            .deployed()
            .map(|revision| revision.number)
            .filter(|_| matches!(action, RecordAction::Add | RecordAction::Trim));
        Self {
            release: history.release.clone(),
            newest: history.newest().cloned(),
            good,
            revision: history.next_number(),
            repair: Vec::new(),
            action,
        }
    }
}

impl Plan {
    pub(crate) fn lock(&mut self, release: &Release, pending: Record) {
        let title = format!("Record revision {} of {release} as pending", pending.revision());
        self.stage(Phase::Lock, title, [Step::CreateRecord { release: release.clone(), record: pending }]);
    }

    /// Adds the stages that delete records. The newest goes last, since it may be the one that locks the release.
    pub(crate) fn delete_records(&mut self, release: &Release, revisions: &[u32]) {
        let Some((newest, older)) = revisions.split_last() else { return };
        let delete = |revision: &u32| Step::DeleteRecord { release: release.clone(), revision: *revision };
        self.stage(Phase::Commit, format!("Delete the history of {release}"), older.iter().map(delete));
        self.stage(Phase::Commit, format!("Delete revision {newest} of {release}"), [delete(newest)]);
    }

    /// Adds the stages that make `revision` the deployed one. Until the last, the newest revision stays pending.
    pub(crate) fn commit(
        &mut self,
        release: &Release,
        superseded: impl IntoIterator<Item = u32>,
        revision: u32,
        description: &str,
    ) {
        let supersede = |number| Step::set_status(release, number, Status::Superseded, None);
        self.stage(Phase::Commit, "Retire the old revision", superseded.into_iter().map(supersede));
        let deploy = Step::set_status(release, revision, Status::Deployed, Some(description.into()));
        self.stage(Phase::Commit, format!("Record revision {revision} of {release} as deployed"), [deploy]);
    }

    /// The step that records the run's revision as failed.
    pub(crate) fn mark_failed(&self, planned: &PlannedRelease, reason: &str) -> Step {
        let verb = match self.operation {
            Operation::Install => "Release",
            Operation::Rollback => "Rollback",
            _ => "Upgrade",
        };
        let reason = crate::base::text::shorten(reason.lines().next().unwrap_or_default(), 300);
        let description = format!("{verb} \"{}\" failed: {reason}", planned.release.name);
        Step::set_status(&planned.release, planned.revision, Status::Failed, Some(description))
    }
}
