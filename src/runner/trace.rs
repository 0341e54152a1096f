//! Holds a journal against the cluster. One that was copied early, or cut short, lacks steps that were taken.

use serde_json::Value;

use super::{ById, Event, Run};
use crate::Result;
use crate::base::compressed::Compressed;
use crate::base::text::count;
use crate::cluster::Target;
use crate::object::managed::{self, CHARTUP, HELM};
use crate::object::{Fields, ObjectId};
use crate::plan::{Finding, OnFailure, Plan, Position, Severity, Step, Verb};
use crate::store::{JournalEntry, Progress};

impl Run {
    /// Adds to the journal the steps that have left a trace in the cluster.
    pub(super) async fn complete_journal(&self, plan: &Plan) -> Result<()> {
        // Undoing begins after the last step, and work that only goes forward repeats whatever is not known to be done.
        if self.journal.progress().undoing.is_some() || plan.settings.on_failure == OnFailure::GoOn {
            return Ok(());
        }
        let open = plan.positioned_steps().filter(|(at, _)| !self.journal.progress().steps.contains_key(at));
        let targets: Vec<_> = open.filter_map(|(_, step)| traced(step)).collect();
        let live = match ById::read(&self.view, targets.iter().collect(), Compressed::new).await {
            Ok(live) => live,
            Err(error) => {
                self.report(Finding::not_checked("whether the journal has every step", error).at(Severity::Warning));
                return Ok(());
            }
        };
        let lacking = unjournalled(
            plan,
            &self.journal.progress(),
            |id| self.former(id),
            |id| live.get(id).map(Compressed::unpack),
        );
        for at in &lacking {
            self.journal
                .commit(JournalEntry::Begun { at: *at, step: plan.stages[at.0].steps[at.1].to_string() })
                .await?;
        }
        if !lacking.is_empty() {
            let steps = count(lacking.len(), "step");
            self.emit(Event::Warning(format!("the journal lacks {steps} that the cluster shows; they count as begun")));
        }
        Ok(())
    }
}

/// Where a step leaves its trace.
fn traced(step: &Step) -> Option<Target> {
    let effects = step.effects();
    let written = effects.subject.clone().or_else(|| Some(effects.named().next()?.target.clone()));
    step.manifest().map(|apply| apply.current.clone()).or(written)
}

fn unjournalled(
    plan: &Plan,
    journal: &Progress,
    before: impl Fn(&ObjectId) -> Option<Value>,
    live: impl Fn(&ObjectId) -> Option<Value>,
) -> Vec<Position> {
    // Each object as the steps so far have left it, where that is known.
    let mut left = ById::<Option<&Value>>::default();
    let mut lacking = Vec::new();
    for (at, step) in plan.positioned_steps() {
        let Some(target) = traced(step) else { continue };
        let id = target.id();
        if let Some(result) = journal.steps.get(&at) {
            let object = result.iter().flatten().find(|object| ObjectId::of(object) == id);
            left.insert(&id, object);
            continue;
        }
        let Some(known) = left.get(&id).map_or_else(|| Some(before(&id).unwrap_or_default()), |left| left.cloned())
        else {
            continue;
        };
        let is_ours = |entry: &Value| entry["manager"] == HELM || entry.text("/manager").starts_with(CHARTUP);
        let has_trace = match live(&id).filter(|live| !live.is_terminating()) {
            Some(live) => managed::was_written_by(&known, &live, is_ours),
            // Data that has gone must be named as lost, and a Job may go by itself.
            None => {
                !known.is_null() && step.effects().surely(Verb::Delete, &target) && !id.holds_data() && !id.runs_once()
            }
        };
        if has_trace {
            lacking.push(at);
            left.insert(&id, None);
        }
    }
    lacking
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::plan::Operation;
    use crate::plan::samples::*;

    fn written(value: &str, manager: &str, time: &str) -> Value {
        let mut object = config_map("a", value);
        let entry = json!({"manager": manager, "time": time, "fieldsV1": {"f:data": {"f:key": {}}}});
        object["metadata"]["managedFields"] = json!([entry]);
        object
    }

    #[test]
    fn a_step_counts_as_begun_only_where_chartup_has_left_a_trace() {
        let (old, data) = (written("1", HELM, "10:00"), claim("data"));
        let upgrade = || apply(&config_map("a", "2"));
        for (name, step, before, live, has_trace) in [
            ("not applied", upgrade(), Some(&old), Some(&old), false),
            ("applied", upgrade(), Some(&old), Some(&written("2", HELM, "10:01")), true),
            ("applied in the same second", upgrade(), Some(&old), Some(&written("2", HELM, "10:00")), true),
            ("edited by a person", upgrade(), Some(&old), Some(&written("2", "kubectl", "10:01")), false),
            ("created", upgrade(), None, Some(&written("2", HELM, "10:01")), true),
            ("created by a person", upgrade(), None, Some(&written("2", "kubectl", "10:01")), false),
            ("deleted by a person", upgrade(), Some(&old), None, false),
            ("pruned", delete(&old), Some(&old), None, true),
            ("not pruned", delete(&old), Some(&old), Some(&old), false),
            ("data that has gone", delete(&data), Some(&data), None, false),
        ] {
            let found = unjournalled(
                &plan(Operation::Upgrade, [step]),
                &Progress::default(),
                |_| before.cloned(),
                |_| live.cloned(),
            );
            assert_eq!(!found.is_empty(), has_trace, "{name}");
        }
    }

    #[test]
    fn the_trace_of_a_journalled_step_is_not_taken_for_a_later_ones() {
        let (old, first) = (written("1", HELM, "10:00"), written("2", HELM, "10:01"));
        let plan = plan(Operation::Upgrade, [apply(&first), apply(&config_map("a", "3"))]);
        let mut journal = Progress::default();
        journal.note(JournalEntry::Done { at: (0, 0), object: Some(first.clone()) });
        let lacking = |live: &Value| unjournalled(&plan, &journal, |_| Some(old.clone()), |_| Some(live.clone()));
        assert_eq!((lacking(&first), lacking(&written("3", HELM, "10:02"))), (vec![], vec![(1, 0)]));
    }
}
