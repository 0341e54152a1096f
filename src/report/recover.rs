//! A run that has not ended, and what recovery makes of it.

use std::time::Duration;

use serde_json::json;

use super::{Report, Text};
use crate::base::text::count;
use crate::ops::recover::DeadRun;
use crate::plan::Plan;
use crate::runner::{Outcome, Recovery, RunState, Verdict};
use crate::store::Ending;

impl Report {
    pub fn of_dead_run(run: &DeadRun, recovery: Recovery) -> Self {
        let DeadRun { past, plan, state, superseded_by } = run;
        let begun: Vec<_> = past.progress.begun(plan).map(|(step, _)| step.to_string()).collect();
        let mut text = Text::heading(format!("Run {} did not finish: {}", past.id(), plan.title));
        text.line(format!("It had begun {} of {}.", begun.len(), count(plan.steps().count(), "step")));
        if let Some(last) = begun.last() {
            text.line(format!("The last was: {last}"));
        }
        text.line(match (state, recovery) {
            (RunState::Ended, _) => "It has ended meanwhile.".into(),
            (RunState::Running, _) => "It is still going on.".into(),
            (RunState::Overtaken, _) => {
                "The release has changed since, so it can be neither finished nor undone.".into()
            }
            (RunState::Superseded, _) => {
                format!(
                    "Run {} has done its work again since, so it will be closed as it is.",
                    superseded_by.as_deref().unwrap_or_default()
                )
            }
            (RunState::Undoing, _) => "It was being undone; that will be finished.".into(),
            (RunState::Committed, _) => "All of its work was done, so it will be finished.".into(),
            (RunState::Irreversible, _) => "It only brings things back, so it will be finished.".into(),
            (RunState::Reversible, Recovery::Resume) => "It will be finished.".into(),
            (RunState::Reversible, Recovery::Undo) => "It will be undone.".into(),
        });
        Self::new(text, json!({"id": past.id(), "begun": begun, "action": state.next(recovery)}))
    }

    pub fn of_recovery(plan: &Plan, outcome: &Outcome, time: Duration) -> Self {
        match outcome.ending {
            Some(Ending::Undone) => Self::of_undoing(plan, outcome),
            Some(Ending::Overtaken) if outcome.verdict == Verdict::Done => {
                Self::new(Text::of("Closed: a later run has done its work; nothing was changed."), json!({}))
                    .ended(outcome)
            }
            _ => Self::of_run(plan, outcome, time),
        }
    }
}
