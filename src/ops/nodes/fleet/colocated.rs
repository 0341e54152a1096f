//! Owners of several replicas, whose ready pods would all leave together.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Fleet, leave_together, pod};
use crate::object::selector::selects;
use crate::object::workload::replicas;
use crate::object::{Fields, ObjectId};
use crate::plan::Code;
use crate::plan::node::DrainPolicy;

pub struct Colocated<'a> {
    pub owner: ObjectId,
    /// The ready ones, by name.
    pub pods: Vec<&'a Value>,
    /// Whether the drain keeps the first of them until another is ready.
    pub keeps_one: bool,
}

impl Fleet {
    pub fn colocated<'a>(&'a self, batches: &[Vec<&str>], policy: &DrainPolicy) -> Vec<Colocated<'a>> {
        let mut by_owner = BTreeMap::<_, Vec<_>>::new();
        for pod in self.pods.iter().filter(|pod| pod::is_alive(pod) && !pod::runs_once(pod) && !pod::is_bare(pod)) {
            by_owner.entry(self.owner(pod)).or_default().push(pod);
        }
        let colocated = |(owner, all): (ObjectId, Vec<&'a Value>)| {
            let mut pods: Vec<_> = all.iter().copied().filter(|pod| pod.holds("Ready")).collect();
            let workload = self.workload(all[0]);
            if workload.map_or(all.len() as i64, replicas) < 2 || !leave_together(&pods, batches) {
                return None;
            }
            // Steps that run side by side must choose the same pod.
            pods.sort_by_key(|pod| pod.name());
            // An operator may make no pod until all have gone.
            let is_replaced = workload.is_some_and(|workload| !self.is_tied_to_its_peers(pods[0], workload));
            let may_lack_room = policy.waivers.permits(Code::NoRoom, &owner)
                && all.iter().any(|it| pod::why_unschedulable(it).is_some());
            let keeps_one = is_replaced && !may_lack_room && !policy.waivers.permits(Code::Downtime, &owner);
            Some(Colocated { owner, pods, keeps_one })
        };
        by_owner.into_iter().filter_map(colocated).collect()
    }

    /// Whether a volume or an affinity may keep a new pod from starting while an old one is left.
    fn is_tied_to_its_peers(&self, pod: &Value, workload: &Value) -> bool {
        let terms = pod.items("/spec/affinity/podAffinity/requiredDuringSchedulingIgnoredDuringExecution");
        terms.iter().any(|term| selects(&term["labelSelector"], pod))
            || (workload.kind() == "Deployment" && self.has_exclusive_volume(pod))
    }
}
