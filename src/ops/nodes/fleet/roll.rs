//! How pods that may not be evicted can be moved by their owner.

use std::collections::{BTreeMap, HashSet};

use serde_json::Value;

use super::budget::{Guard, Hold, covers};
use super::{Fleet, pod, share};
use crate::base::text::count;
use crate::object::selector::selects;
use crate::object::workload::replicas;
use crate::object::{Fields, ObjectId};
use crate::plan::Code;
use crate::plan::node::DrainPolicy;

#[derive(Debug, Clone, PartialEq)]
pub enum Way {
    /// A Deployment restarts, new pods first.
    Surge,
    /// A Deployment's rollout would stop too many, so each pod is taken out of its ReplicaSet, replaced, and evicted.
    Replace,
    /// A StatefulSet stops each pod before it starts the next, and its budgets can spare that.
    OneByOne,
    /// A restart would break the budget, for this reason.
    WithGap(String),
    Impossible(String),
    /// Only the user knows how.
    Command,
}

/// An owner whose pods no eviction will ever move.
pub struct Roll<'a> {
    pub owner: ObjectId,
    pub way: Way,
    pub pods: Vec<&'a Value>,
    pub budgets: Vec<&'a Value>,
    pub why: String,
}

impl Roll<'_> {
    /// Those of a namespace's pods that stand in for the old ones. `known` are its pods from before the roll.
    pub fn successors<'a>(&self, known: &[Value], pods: &'a [Value], budgets: &[Value]) -> Vec<&'a Value> {
        fn owner(pod: &Value) -> Option<&Value> {
            pod::controller(pod).or(pod.owners().first())
        }
        let owners = known.iter().filter_map(owner).map(|owner| owner.text("/uid"));
        let old: HashSet<_> = known.iter().map(Value::uid).chain(owners).collect();
        let new = pods.iter().filter(|pod| !old.contains(pod.uid()) && pod::is_alive(pod));
        let (mut covered, mut kin): (Vec<_>, Vec<_>) =
            new.partition(|pod| self.budgets.iter().any(|it| covers(it, pod)));
        if covered.len() < self.pods.len() {
            // An operator may put the new pods under a new owner, with a new budget.
            let kind = self.pods.first().and_then(|pod| owner(pod)).map(Value::kind).filter(|it| *it != "ReplicaSet");
            kin.retain(|pod| owner(pod).is_some_and(|it| Some(it.kind()) == kind && !old.contains(it.text("/uid"))));
            let is_guarded = |pod: &&Value| budgets.iter().any(|budget| covers(budget, pod));
            if kin.iter().any(is_guarded) {
                kin.retain(is_guarded);
            }
            covered.extend(kin);
        }
        covered
    }
}

impl Fleet {
    /// The workloads whose restart would not finish as they are now, each with the reason.
    pub fn stuck_workloads(&self) -> BTreeMap<ObjectId, String> {
        let is_overdue =
            |it: &&Value| it.condition("Progressing").is_some_and(|it| it["reason"] == "ProgressDeadlineExceeded");
        let overdue = self.workloads.values().filter(is_overdue);
        let failing = self.pods.iter().filter(|pod| pod::is_alive(pod) && !pod.holds("Ready")).filter_map(|pod| {
            let why = pod::why_stuck(pod)?;
            self.workload(pod).map(|_| (self.owner(pod), why))
        });
        overdue.map(|it| (ObjectId::of(it), "its last rollout is past its deadline".into())).chain(failing).collect()
    }

    pub fn rolls<'a>(&self, guards: &[Guard<'a>]) -> Vec<Roll<'a>> {
        let mut rolls = BTreeMap::new();
        for guard in guards.iter().filter(|guard| guard.hold == Hold::Always) {
            for pod in &guard.pods {
                let roll = rolls.entry(self.owner(pod)).or_insert_with_key(|owner| Roll {
                    owner: owner.clone(),
                    way: self.way(pod, guard),
                    pods: Vec::new(),
                    budgets: Vec::new(),
                    why: guard.why.clone(),
                });
                roll.pods.push(*pod);
                let new: Vec<_> = guard.budgets.iter().filter(|budget| !roll.budgets.contains(budget)).collect();
                roll.budgets.extend(new);
            }
        }
        rolls.into_values().collect()
    }

    fn way(&self, pod: &Value, guard: &Guard) -> Way {
        let Some(workload) = self.workload(pod) else { return Way::Command };
        let impossible = |why: &str| Way::Impossible(why.into());
        if workload.kind() == "StatefulSet" {
            let strategy = &workload["spec"]["updateStrategy"];
            let down = share(strategy.at("/rollingUpdate/maxUnavailable"), replicas(workload), f64::ceil).unwrap_or(1);
            return match () {
                () if strategy["type"] == "OnDelete" => impossible("its update strategy is OnDelete"),
                () if strategy.int("/rollingUpdate/partition") > 0 => impossible("a partition holds its rollout back"),
                () if down > guard.spare => {
                    Way::WithGap("a StatefulSet stops each pod before it starts the next".into())
                }
                () => Way::OneByOne,
            };
        }
        let (strategy, replicas) = (&workload["spec"]["strategy"], replicas(workload));
        let surge = share(strategy.at("/rollingUpdate/maxSurge"), replicas, f64::ceil).unwrap_or(1);
        let down = share(strategy.at("/rollingUpdate/maxUnavailable"), replicas, f64::floor).unwrap_or(0);
        let is_exclusive = self.has_exclusive_volume(pod);
        let covers_new_pods =
            guard.budgets.iter().all(|it| selects(&it["spec"]["selector"], &workload["spec"]["template"]));
        let stops_too_many =
            || Way::WithGap(format!("its maxUnavailable lets {} go at once", count(down as usize, "pod")));
        match () {
            () if workload.flag("/spec/paused") => impossible("it is paused"),
            () if strategy["type"] == "Recreate" => Way::WithGap("its strategy is Recreate".into()),
            () if surge == 0 => Way::WithGap("its maxSurge is 0".into()),
            () if is_exclusive && down >= replicas => stops_too_many(),
            () if is_exclusive => impossible("its volume can be on only one node at a time"),
            () if down <= guard.spare => Way::Surge,
            () if guard.lacks_one && covers_new_pods => Way::Replace,
            () => stops_too_many(),
        }
    }
}

impl DrainPolicy {
    pub fn rolls(&self, roll: &Roll) -> bool {
        self.roll
            && match roll.way {
                Way::Surge | Way::Replace | Way::OneByOne => true,
                Way::WithGap(_) => self.waivers.permits(Code::PdbBlocksDrain, &roll.owner),
                Way::Command => self.roll_command.is_some(),
                Way::Impossible(_) => false,
            }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::ops::nodes::fleet::samples::{budget, fleet, pod, volume, workload};

    #[test]
    fn only_a_deployment_that_starts_a_pod_first_surges() {
        let rolling = |surge: Value, down: Value| {
            let limits = json!({"maxSurge": surge, "maxUnavailable": down});
            json!({"strategy": {"rollingUpdate": limits}})
        };
        for (kind, replicas, spec, mode, expected) in [
            ("Deployment", 1, rolling(json!("25%"), json!("25%")), "ReadWriteMany", "Surge"),
            ("Deployment", 4, rolling(json!("25%"), json!("25%")), "ReadWriteMany", "Replace"),
            ("Deployment", 1, rolling(json!(1), json!(1)), "ReadWriteMany", "Replace"),
            ("Deployment", 1, rolling(json!(1), json!(1)), "ReadWriteOnce", "WithGap"),
            ("Deployment", 3, rolling(json!("0%"), json!(1)), "ReadWriteMany", "WithGap"),
            ("Deployment", 1, json!({"strategy": {"type": "Recreate"}}), "ReadWriteOnce", "WithGap"),
            ("Deployment", 1, json!({}), "ReadWriteOnce", "Impossible"),
            ("Deployment", 1, json!({"paused": true}), "ReadWriteMany", "Impossible"),
            ("StatefulSet", 1, json!({}), "ReadWriteOnce", "WithGap"),
            ("StatefulSet", 1, json!({"updateStrategy": {"type": "OnDelete"}}), "ReadWriteOnce", "Impossible"),
            ("ReplicaSet", 1, json!({}), "ReadWriteOnce", "Command"),
        ] {
            let (volume, claim) = volume(json!({"accessModes": [mode]}));
            let strict = budget("b", json!({"maxUnavailable": 0}));
            let fleet = fleet([workload(kind, replicas, json!({"spec": spec})), pod("p", "a", claim), volume, strict]);
            assert!(way(&fleet).starts_with(expected), "{kind} {spec}: {}", way(&fleet));
        }
    }

    fn way(fleet: &Fleet) -> String {
        format!("{:?}", fleet.rolls(&fleet.guards(&[&fleet.pods[0]]))[0].way)
    }

    #[test]
    fn a_restart_may_stop_only_what_every_budget_can_spare() {
        let at_most = |pods: i64| json!({"maxUnavailable": pods});
        for (kind, budgets, expected) in [
            ("StatefulSet", vec![at_most(1), at_most(2)], "OneByOne"),
            ("StatefulSet", vec![at_most(1), at_most(0)], "WithGap"),
            ("Deployment", vec![at_most(2), at_most(2)], "Surge"),
            ("Deployment", vec![at_most(1), at_most(2)], "WithGap"),
            ("Deployment", vec![json!({"minAvailable": "80%"})], "Replace"),
            ("Deployment", vec![json!({"minAvailable": 5})], "WithGap"),
        ] {
            let owner = workload(kind, 4, json!({"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": "50%"}}}}));
            let pods = ["p", "q", "r", "s"].map(|name| pod(name, "a", json!({})));
            let fleet = fleet(budgets.iter().map(|spec| budget("b", spec.clone())).chain(pods).chain([owner]));
            assert!(way(&fleet).starts_with(expected), "{kind} {budgets:?}: {}", way(&fleet));
        }
    }

    #[test]
    fn only_covered_pods_and_those_of_a_new_owner_succeed_an_operators_pod() {
        let ray = |name: &str, owner: &str, app: &str| {
            let owners = json!([{"kind": "RayCluster", "uid": owner, "controller": true}]);
            pod(name, "a", json!({"metadata": {"labels": {"app": app}, "ownerReferences": owners}}))
        };
        let known = [ray("head", "ours", "web"), ray("neighbour", "other", "x")];
        let budgets = [budget("old", json!({})), budget("new", json!({"selector": {"matchLabels": {"app": "next"}}}))];
        let (owner, why) = (ObjectId::of(&known[0]), String::new());
        let roll = Roll { owner, way: Way::Command, pods: vec![&known[0]], budgets: vec![&budgets[0]], why };
        for (pods, expected) in [
            (vec![ray("p", "other", "next"), ray("q", "ours", "worker")], ""),
            (vec![ray("p", "ours", "web"), ray("q", "fresh", "worker")], "p"),
            (vec![ray("p", "fresh", "next"), ray("q", "fresh", "worker")], "p"),
            (vec![ray("p", "fresh", "head"), ray("q", "other", "worker")], "p"),
        ] {
            assert_eq!(
                roll.successors(&known, &pods, &budgets).into_iter().map(Value::name).collect::<String>(),
                expected
            );
        }
    }
}
