//! Pods that would go on with a password or a certificate that is drawn anew.

use crate::base::text::some_of;
use crate::graph::Graph;
use crate::object::workload::{keeps_old_pods, pod_template};
use crate::ops::release::transition::Facts;
use crate::plan::{Code, Finding, Severity};

pub fn check(Facts { goal, survey, .. }: Facts) -> Vec<Finding> {
    let is_changed = |id: &_| {
        survey.live.contains_key(id) && survey.items.iter().all(|item| item.id() != *id || item.changes_live())
    };
    let staying = survey.items.iter().filter(|item| {
        let is_same = |live| {
            pod_template(live).is_some()
                && (pod_template(live) == pod_template(&item.planned) || keeps_old_pods(&item.planned))
        };
        !goal.redrawn.is_empty()
            && item.apply.target.resource.group != "batch"
            && item.live.as_ref().is_some_and(is_same)
    });
    let readers =
        Graph::from_iter(staying.map(|item| &item.planned)).users_of(|id| goal.redrawn.contains(id) && is_changed(id));
    let finding = |(secret, readers): (_, std::collections::BTreeSet<_>)| {
        let message =
            format!("{secret} gets newly generated values, and {} is not restarted to read them", some_of(&readers, 3));
        let hint = "unless it reloads them, run `kubectl rollout restart` on it afterwards";
        Finding::new(Code::SecretRegenerated, message, hint).at(Severity::Warning).about([secret])
    };
    readers.into_iter().map(finding).collect()
}
