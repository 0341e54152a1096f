//! The children whose owners an adoption has deleted. They come back ahead of those, and get them afterwards.

use std::collections::{BTreeMap, HashSet};

use serde_json::Value;

use super::undo::Past;
use crate::object::{Fields, ObjectId, set_owners};
use crate::plan::{Operation, RestoreStep, Step};

pub struct Orphan {
    /// As it was, but without those owners.
    pub object: Value,
    pub adoption: Step,
}

pub fn find(past: &Past) -> BTreeMap<ObjectId, Orphan> {
    if past.plan.operation != Operation::Adopt {
        return BTreeMap::new();
    }
    let deleted = past.begun.iter().filter(|(step, _)| step.deletes()).filter_map(|(step, _)| step.target());
    let deleted = deleted.filter(|target| !target.id().runs_once());
    let gone: HashSet<_> = deleted.filter_map(|target| Some(past.before.get(&target.id())?.uid())).collect();
    let orphan = |target: crate::cluster::Target| {
        let (id, mut object) = (target.id(), past.before.get(&target.id())?.clone());
        let (owners, others): (Vec<_>, Vec<_>) =
            object.owners().iter().cloned().partition(|owner| gone.contains(owner.text("/uid")));
        set_owners(&mut object, others);
        (!owners.is_empty())
            .then_some((id, Orphan { object, adoption: Step::Restore(RestoreStep::GiveOwners { target, owners }) }))
    };
    let concerned = past.plan.steps().flat_map(Step::endangered).chain(past.plan.backup_objects.iter().cloned());
    concerned.filter_map(orphan).collect()
}
