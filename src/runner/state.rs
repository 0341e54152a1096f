//! The state of an earlier run, and what recovery does about it.

use crate::helm::{History, Status};
use crate::plan::{Finding, OnFailure, Phase, Plan, PlannedRelease, RecordAction};
use crate::store::{Liveness, Progress, Superseded};

/// All that tells a run's state.
#[derive(Clone, Copy)]
pub struct Evidence<'a> {
    pub id: &'a str,
    pub plan: &'a Plan,
    pub journal: &'a Progress,
    /// Of the plan's releases, in their order.
    pub histories: &'a [History],
    pub liveness: Liveness,
    pub superseded: &'a Superseded,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum RunState {
    Ended,
    Running,
    /// Somebody has written another revision of its release since.
    Overtaken,
    /// Its work has been run again since.
    Superseded,
    Undoing,
    /// All of its work is done, and at most the last marks are missing.
    Committed,
    /// It only brings things back, so undoing it would do harm.
    Irreversible,
    Reversible,
}

/// What the user asks for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Recovery {
    Undo,
    Resume,
}

#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Next {
    Nothing,
    Wait,
    /// End it as it stands.
    Close,
    Undo,
    Finish,
}

impl RunState {
    pub fn next(self, recovery: Recovery) -> Next {
        match (self, recovery) {
            (Self::Ended, _) => Next::Nothing,
            (Self::Running, _) => Next::Wait,
            (Self::Overtaken | Self::Superseded, _) => Next::Close,
            (Self::Undoing, _) | (Self::Reversible, Recovery::Undo) => Next::Undo,
            (Self::Committed | Self::Irreversible, _) | (Self::Reversible, Recovery::Resume) => Next::Finish,
        }
    }
}

impl Evidence<'_> {
    pub fn classify(self) -> RunState {
        if self.journal.ending.is_some() {
            RunState::Ended
        } else if self.liveness == Liveness::Alive {
            RunState::Running
        } else if !self.overtakers().is_empty() {
            RunState::Overtaken
        } else if self.is_superseded() {
            RunState::Superseded
        } else if self.is_undoing() {
            RunState::Undoing
        } else if self.is_committed() {
            RunState::Committed
        } else if self.plan.settings.on_failure == OnFailure::GoOn {
            RunState::Irreversible
        } else {
            RunState::Reversible
        }
    }

    /// A blocker for each release whose newest revision is neither the one that was planned from, nor the run's.
    pub fn overtakers(self) -> Vec<Finding> {
        let is_ours = |planned: &PlannedRelease, history: &History| match history.newest() {
            Some(newest) if newest.is_by(self.id) => true,
            // Its records are the run's to delete, and undoing's to put back.
            newest if planned.action == RecordAction::Delete && self.journal.has_begun(self.plan, Phase::Lock) => {
                newest.is_none_or(|newest| newest.number < planned.revision)
            }
            _ => false,
        };
        let foreign =
            self.plan.releases.iter().zip(self.histories).filter(|(planned, history)| !is_ours(planned, history));
        foreign.filter_map(|(planned, history)| planned.overtaken(history)).collect()
    }

    /// Recovery would write what a run that cannot be undone has left out, or take back what another has begun.
    fn is_superseded(self) -> bool {
        let goes_on = self.plan.settings.on_failure == OnFailure::GoOn;
        let mut at_stake =
            self.plan.positioned_steps().filter(|(at, _)| self.journal.steps.contains_key(at) != goes_on);
        self.superseded.by.is_some()
            && at_stake.all(|(_, step)| step.written().is_empty() || self.superseded.covers(step))
    }

    /// The records tell it too, should the journal be an early copy: only undoing writes a revision after the planned one.
    fn is_undoing(self) -> bool {
        let has_rolled_back = |(planned, history): (&PlannedRelease, &History)| {
            history.revisions.iter().any(|it| it.is_by(self.id) && it.number > planned.revision)
        };
        self.journal.undoing.is_some() || self.plan.releases.iter().zip(self.histories).any(has_rolled_back)
    }

    fn is_committed(self) -> bool {
        let is_done = |(planned, history): (&PlannedRelease, &History)| match (planned.action, history.newest()) {
            (RecordAction::Watch, _) | (RecordAction::Delete, None) => true,
            (_, newest) => newest.is_some_and(|it| it.is_by(self.id) && it.status == Status::Deployed),
        };
        let adds_revision =
            self.plan.releases.iter().any(|it| matches!(it.action, RecordAction::Add | RecordAction::Trim));
        (adds_revision || self.journal.has_begun(self.plan, Phase::Commit))
            && self.plan.releases.iter().zip(self.histories).all(is_done)
    }
}

#[cfg(test)]
mod tests {
    use super::RunState::*;
    use super::*;
    use crate::helm::Status::{Deployed, Failed, PendingRollback, PendingUpgrade};
    use crate::object::ObjectId;
    use crate::plan::Operation;
    use crate::plan::samples::*;
    use crate::store::{Ending, JournalEntry};

    fn journal(begun: usize, last: Option<JournalEntry>) -> Progress {
        let mut journal = Progress::default();
        let begun = (0..begun).map(|stage| JournalEntry::Begun { at: (stage, 0), step: String::new() });
        begun.chain(last).for_each(|entry| journal.note(entry));
        journal
    }

    #[test]
    fn an_upgrade_is_classified_by_its_journal_its_records_and_its_lock() {
        let mut plan = plan(Operation::Upgrade, [apply(&config_map("a", "2"))]);
        plan.releases.push(PlannedRelease::new(&history(&[(Deployed, None)]), RecordAction::Add));
        let (old, ours) = ((Deployed, None), |status| (status, Some(RUN)));
        let undoing = || Some(JournalEntry::Undoing { reason: String::new() });
        let ended = || Some(JournalEntry::Ended { ending: Ending::Done, lost: None });
        for (name, last, revisions, liveness, state) in [
            ("killed before its record", None, &[old][..], Liveness::Dead, Reversible),
            ("killed at work", None, &[old, ours(PendingUpgrade)], Liveness::Dead, Reversible),
            ("of another machine", None, &[old, ours(PendingUpgrade)], Liveness::Unknown, Reversible),
            ("at work", None, &[old, ours(PendingUpgrade)], Liveness::Alive, Running),
            ("killed after its last write", None, &[old, ours(Deployed)], Liveness::Dead, Committed),
            ("killed while undoing", undoing(), &[old, ours(PendingUpgrade)], Liveness::Dead, Undoing),
            (
                "undoing, by an early journal",
                None,
                &[old, ours(Failed), ours(PendingRollback)],
                Liveness::Dead,
                Undoing,
            ),
            ("undone, by an early journal", None, &[old, ours(Failed), ours(Deployed)], Liveness::Dead, Undoing),
            ("rolled back by Helm", None, &[old, ours(Failed), (Deployed, None)], Liveness::Dead, Overtaken),
            ("uninstalled", undoing(), &[], Liveness::Dead, Overtaken),
            ("ended", ended(), &[old, ours(Deployed)], Liveness::Dead, Ended),
        ] {
            let (journal, histories, superseded) = (&journal(1, last), &[history(revisions)], &Default::default());
            assert_eq!(
                Evidence { id: RUN, plan: &plan, journal, histories, liveness, superseded }.classify(),
                state,
                "{name}"
            );
        }
    }

    #[test]
    fn work_without_a_lock_is_superseded_once_all_that_recovery_would_write_has_been_written_again() {
        let [a, b] = ["a", "b"].map(|name| config_map(name, "1"));
        for (on_failure, begun, written_again, state) in [
            (OnFailure::GoOn, 1, &[][..], Irreversible),
            (OnFailure::GoOn, 1, &[&b], Superseded),
            (OnFailure::GoOn, 0, &[&b], Irreversible),
            (OnFailure::Uncordon, 1, &[], Reversible),
            (OnFailure::Uncordon, 1, &[&a], Superseded),
            (OnFailure::Uncordon, 2, &[&a], Reversible),
        ] {
            let mut plan = plan(Operation::Restore, [apply(&a), apply(&b)]);
            plan.settings.on_failure = on_failure;
            let objects = written_again.iter().map(|object| ObjectId::of(object)).collect();
            let superseded = &crate::store::Superseded { by: written_again.first().map(|_| "later".into()), objects };
            let (journal, liveness) = (&journal(begun, None), Liveness::Dead);
            let found = Evidence { id: RUN, plan: &plan, journal, histories: &[], liveness, superseded }.classify();
            assert_eq!(found, state, "{on_failure:?} after {begun} steps");
        }
    }

    #[test]
    fn only_a_reversible_run_goes_the_way_that_is_asked_for() {
        for (state, unasked, resumed) in [
            (Reversible, Next::Undo, Next::Finish),
            (Irreversible, Next::Finish, Next::Finish),
            (Committed, Next::Finish, Next::Finish),
            (Undoing, Next::Undo, Next::Undo),
            (Superseded, Next::Close, Next::Close),
            (Running, Next::Wait, Next::Wait),
        ] {
            assert_eq!(
                [Recovery::Undo, Recovery::Resume].map(|asked| state.next(asked)),
                [unasked, resumed],
                "{state:?}"
            );
        }
    }
}
