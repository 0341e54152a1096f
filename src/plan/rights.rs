//! The rights that a plan's steps need, and those that undoing them would.

use super::{Effect, OnFailure, Plan, Step, Verb};
use crate::cluster::Needs;
use crate::object::ObjectId;

impl Plan {
    /// `exists` tells the objects that an apply will only change.
    pub(crate) fn needs(&self, exists: impl Fn(&ObjectId) -> bool) -> Needs {
        let may_undo = matches!(self.settings.on_failure, OnFailure::Undo | OnFailure::UndoUntilCommit);
        let mut needs = Needs::default();
        for effects in self.steps().map(Step::effects) {
            for Effect { verb, target, .. } in effects.all.iter().filter(|effect| effect.is_sure) {
                let id = target.id();
                let creates = *verb == Verb::Create
                    || (*verb == Verb::Apply && (!exists(&id) || effects.surely(Verb::Delete, target)));
                let verbs: &[_] = match verb {
                    Verb::Create => &["create"],
                    Verb::Apply if creates => &["patch", "create"],
                    Verb::Apply | Verb::Patch => &["patch"],
                    Verb::PatchStatus => &["patch status"],
                    Verb::Delete if may_undo => &["delete", "create"],
                    Verb::Delete => &["delete"],
                    Verb::Evict => &["create eviction"],
                    Verb::Record => &["create", "update"],
                    Verb::Update => &["update"],
                    Verb::Watch => &["list"],
                };
                needs.add(verbs, target);
                // Undoing leaves what may hold data, unless it is a claim whose volume goes back.
                let stays = id.holds_data() && effects.subject.as_ref() == Some(target);
                if creates && may_undo && !stays {
                    needs.add(&["delete"], target);
                }
            }
        }
        needs
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::Operation;
    use crate::plan::samples::*;

    #[test]
    fn rights_follow_from_effects_and_from_what_a_failure_leads_to() {
        let (old, new, data) = (config_map("old", "1"), config_map("new", "1"), claim("data"));
        for (step, on_failure, expected) in [
            (apply(&old), OnFailure::Undo, "patch"),
            (apply(&new), OnFailure::Undo, "create, delete, patch"),
            (apply(&new), OnFailure::Stop, "create, patch"),
            (apply(&data), OnFailure::Undo, "create, patch"),
            (delete(&old), OnFailure::Undo, "create, delete"),
            (delete(&old), OnFailure::Stop, "delete"),
            (Step::Create { target: target(&new), object: new.clone() }, OnFailure::GoOn, "create"),
            (Step::Wait { targets: vec![target(&old)] }, OnFailure::Undo, "list"),
        ] {
            let mut plan = plan(Operation::Upgrade, [step.clone()]);
            plan.settings.on_failure = on_failure;
            let verbs: Vec<_> = plan.needs(|id| id.name == "old").all().map(|need| need.0).collect();
            assert_eq!(verbs.join(", "), expected, "{step} under {on_failure:?}");
        }
    }
}
