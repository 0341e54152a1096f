//! Which pods the eviction API would refuse, and whether waiting helps.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use super::{Fleet, pod, share};
use crate::base::text::count;
use crate::object::Fields;
use crate::object::selector::selects;
use crate::object::workload::replicas;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Hold {
    /// Even with every pod healthy.
    Always,
    /// Until somebody fixes a pod.
    Stuck,
    /// Until pods turn ready.
    Brief,
}

/// Pods that are refused for one reason.
pub struct Guard<'a> {
    pub budgets: Vec<&'a Value>,
    pub pods: Vec<&'a Value>,
    pub hold: Hold,
    pub why: String,
    /// How many pods may be down with no budget broken.
    pub spare: i64,
    /// Whether one ready pod more would have an eviction allowed.
    pub lacks_one: bool,
}

/// Whether the controller has not caught up with the budget's spec, so that its status says nothing.
pub fn is_stale(budget: &Value) -> bool {
    budget.int("/status/observedGeneration") < budget.int("/metadata/generation")
}

pub fn covers(budget: &Value, pod: &Value) -> bool {
    budget.namespace() == pod.namespace() && selects(&budget["spec"]["selector"], pod)
}

impl Fleet {
    pub fn guards<'a>(&'a self, pods: &[&'a Value]) -> Vec<Guard<'a>> {
        let mut groups = BTreeMap::<Vec<usize>, Vec<_>>::new();
        let (budgets_in, pods_in) = (by_namespace(&self.budgets), by_namespace(&self.pods));
        // The server asks no budget about the others.
        for pod in pods.iter().filter(|pod| pod::is_alive(pod) && pod.text("/status/phase") != "Pending") {
            let near = budgets_in.get(pod.namespace()).into_iter().flatten().copied();
            let covering = near.filter(|index| covers(&self.budgets[*index], pod));
            groups.entry(covering.collect()).or_default().push(*pod);
        }
        let guard = |(indices, mut pods): (Vec<usize>, Vec<&'a Value>)| {
            let budgets: Vec<_> = indices.into_iter().map(|index| &self.budgets[index]).collect();
            let near = pods_in.get(budgets.first()?.namespace()).into_iter().flatten().map(|index| &self.pods[*index]);
            let tallies: Vec<_> = budgets.iter().map(|budget| Tally::of(self, budget, near.clone())).collect();
            let spare = tallies.iter().map(|it| it.healthy.min(it.expected) - it.required).min()?.max(0);
            let [tally] = &tallies[..] else {
                let why = "the server evicts no pod that has more than one budget".into();
                return Some(Guard { budgets, pods, hold: Hold::Always, why, spare, lacks_one: false });
            };
            // No pod takes the place of a bare one.
            let lasting = tally.expected - pods.iter().filter(|pod| pod::is_bare(pod)).count() as i64;
            pods.retain(|pod| pod.holds("Ready") || !tally.lets_unready_go());
            let lacks_one = tally.required == lasting && tally.defect().is_none();
            if lacks_one && !pods.iter().all(|pod| pod::is_bare(pod)) {
                pods.retain(|pod| !pod::is_bare(pod));
            }
            // A pod that is replaced needs one to spare while it is away.
            let needed = tally.required + i64::from(!pods.iter().all(|pod| pod::is_bare(pod)));
            let (hold, why) = tally.hold(lasting < needed)?;
            (!pods.is_empty()).then_some(Guard { budgets, pods, hold, why, spare, lacks_one })
        };
        groups.into_iter().filter_map(guard).collect()
    }

    /// Whether a budget keeps one of these ready pods of one namespace up.
    pub fn is_one_guarded(&self, pods: &[&Value]) -> bool {
        self.budgets.iter().any(|budget| {
            let covered = pods.iter().filter(|pod| covers(budget, pod)).count() as i64;
            covered > 0 && {
                let tally = Tally::of(self, budget, self.pods.iter());
                tally.healthy - covered < tally.required
            }
        })
    }
}

fn by_namespace(objects: &[Value]) -> HashMap<&str, Vec<usize>> {
    let mut indices = HashMap::<_, Vec<_>>::new();
    objects.iter().enumerate().for_each(|(index, object)| indices.entry(object.namespace()).or_default().push(index));
    indices
}

/// A budget's sums, from its spec and the pods. Its status can lag behind both.
struct Tally<'a> {
    budget: &'a Value,
    members: Vec<&'a Value>,
    /// How many pods there are when all is well.
    expected: i64,
    healthy: i64,
    required: i64,
}

impl<'a> Tally<'a> {
    fn of(fleet: &'a Fleet, budget: &'a Value, pods: impl Iterator<Item = &'a Value>) -> Self {
        let members: Vec<_> = pods.filter(|pod| covers(budget, pod) && pod::is_alive(pod)).collect();
        let mut owners = HashMap::<_, i64>::new();
        let (bare, owned): (Vec<&Value>, Vec<_>) = members.iter().partition(|pod| pod::is_bare(pod));
        for pod in &owned {
            // A pod may be between two lives. But a budget may also pick single pods, such as a leader.
            let whole = fleet.workload(pod).filter(|workload| {
                workload.kind() != "DaemonSet" && selects(&budget["spec"]["selector"], &workload["spec"]["template"])
            });
            let size = owners.entry(fleet.owner(pod)).or_default();
            *size = whole.map_or(*size + 1, replicas);
        }
        let (expected, spec) = (owners.values().sum::<i64>(), &budget["spec"]);
        // Unless it names a number of pods to keep, a budget reckons with the full size of their owners.
        // Bare pods add nothing to that, though they count as healthy.
        let scale = if is_stale(budget) { expected } else { expected.max(budget.int("/status/expectedPods")) };
        // Of an operator's size only the status tells.
        let is_scaled = !spec["minAvailable"].is_i64() && owned.iter().any(|pod| fleet.workload(pod).is_none());
        let expected = bare.len() as i64 + if is_scaled { scale } else { expected };
        let required = (share(&spec["maxUnavailable"], scale, f64::ceil).map(|most| (scale - most).max(0)))
            .or_else(|| share(&spec["minAvailable"], scale, f64::ceil))
            .unwrap_or(expected);
        let healthy = members.iter().filter(|pod| pod.holds("Ready")).count() as i64;
        Self { budget, members, expected, healthy, required }
    }

    fn lets_unready_go(&self) -> bool {
        self.budget.text("/spec/unhealthyPodEvictionPolicy") == "AlwaysAllow"
            || (self.required > 0 && self.healthy >= self.required)
    }

    /// Why its controller allows no eviction, however many pods there are.
    fn defect(&self) -> Option<String> {
        let spec = &self.budget["spec"];
        if spec["minAvailable"].is_null() && spec["maxUnavailable"].is_null() {
            return Some("it sets no limit".into());
        }
        if let Some(failure) = self.budget.condition("DisruptionAllowed").filter(|it| it["reason"] == "SyncFailed") {
            return Some(format!("its controller cannot count the pods: {}", failure.text("/message")));
        }
        (!spec["minAvailable"].is_i64() && self.members.iter().all(|pod| pod::is_bare(pod)))
            .then(|| "it needs a number of replicas, and its pods have no controller".into())
    }

    fn hold(&self, has_too_few: bool) -> Option<(Hold, String)> {
        let spec = &self.budget["spec"];
        let rule = ["maxUnavailable", "minAvailable"].into_iter().find(|key| !spec[key].is_null());
        if let Some(key) = rule.filter(|_| has_too_few) {
            let rule = format!("{key} is {}", spec[key]).replace('"', "");
            let bare =
                if self.members.iter().any(|pod| pod::is_bare(pod)) { ", and no bare one comes back" } else { "" };
            return Some((Hold::Always, format!("{rule}, with {}{bare}", count(self.expected as usize, "pod"))));
        }
        if let Some(why) = self.defect() {
            return Some((Hold::Always, why));
        }
        if self.healthy > self.required && (is_stale(self.budget) || self.budget.int("/status/disruptionsAllowed") > 0)
        {
            return None;
        }
        let why = format!("it needs {} healthy, and has {}", count(self.required as usize, "pod"), self.healthy);
        let unready = self.members.iter().filter(|pod| !pod.holds("Ready"));
        let failing: Vec<_> = unready.filter_map(|pod| pod::why_stuck(pod)).collect();
        Some(match failing.first().filter(|_| self.expected - failing.len() as i64 <= self.required) {
            Some(stuck) => (Hold::Stuck, format!("{why}; {stuck}")),
            None => (Hold::Brief, why),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Hold::*;
    use super::*;
    use crate::ops::nodes::fleet::samples::{budget, fleet, patched, pod, unready, workload};

    /// The hold on the first of the pods, which are given as patches.
    fn hold(budgets: &[Value], replicas: i64, pods: &[Value]) -> Option<Hold> {
        let pods = pods.iter().enumerate().map(|(number, patch)| pod(&format!("web-{number}"), "a", patch.clone()));
        let fleet = fleet(pods.chain(budgets.iter().cloned()).chain([workload("StatefulSet", replicas, json!({}))]));
        fleet.guards(&[&fleet.pods[0]]).first().map(|guard| guard.hold)
    }

    #[test]
    fn a_budget_that_healthy_pods_cannot_satisfy_always_holds() {
        let others =
            json!({"matchLabels": null, "matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["web"]}]});
        for (spec, expected) in [
            (json!({"maxUnavailable": 0}), Some(Always)),
            (json!({"maxUnavailable": "0%"}), Some(Always)),
            (json!({"maxUnavailable": "1%"}), None),
            (json!({"minAvailable": 3}), Some(Always)),
            (json!({"minAvailable": 2}), None),
            (json!({"minAvailable": "67%"}), Some(Always)),
            (json!({"minAvailable": "66%"}), None),
            (json!({}), Some(Always)),
            (json!({"maxUnavailable": 0, "selector": null}), None),
            (json!({"maxUnavailable": 0, "selector": {"matchLabels": null}}), Some(Always)),
            (json!({"maxUnavailable": 0, "selector": others}), None),
        ] {
            assert_eq!(hold(&[budget("b", spec.clone())], 3, &[json!({}), json!({}), json!({})]), expected, "{spec}");
        }
    }

    #[test]
    fn a_bare_pod_counts_as_healthy_but_not_as_a_replica_and_never_comes_back() {
        // The nodes of the replicas, those of the bare pods, and the pods on `a` that are held for good.
        for (spec, owned, bare, expected) in [
            (json!({"maxUnavailable": 0}), "ab", "b", ""),
            (json!({"minAvailable": "100%"}), "ab", "b", ""),
            (json!({"maxUnavailable": 0}), "bb", "a", ""),
            (json!({"maxUnavailable": 0}), "ab", "a", "owned0"),
            (json!({"maxUnavailable": 1}), "ab", "aa", ""),
            (json!({"minAvailable": 2}), "", "abb", ""),
            (json!({"minAvailable": 2}), "", "aab", "bare0bare1"),
            (json!({"maxUnavailable": 1}), "", "ab", "bare0"),
        ] {
            let pods = |name: &'static str, nodes: &'static str, patch: Value| {
                nodes
                    .char_indices()
                    .map(move |(at, node)| pod(&format!("{name}{at}"), &node.to_string(), patch.clone()))
            };
            let pods = pods("owned", owned, json!({})).chain(pods(
                "bare",
                bare,
                json!({"metadata": {"ownerReferences": null}}),
            ));
            let fleet = fleet(pods.chain([budget("b", spec.clone()), workload("StatefulSet", 2, json!({}))]));
            let guards = fleet.guards(&fleet.pods_leaving(&["a"]));
            assert!(guards.iter().all(|guard| guard.hold == Always));
            let held: String = guards.iter().flat_map(|guard| &guard.pods).map(|pod| pod.name()).collect();
            assert_eq!(held, expected, "{spec} {owned} {bare}");
        }
    }

    #[test]
    fn the_state_of_the_pods_decides_whether_waiting_helps() {
        let (ready, one) = (|| json!({}), || vec![budget("b", json!({"maxUnavailable": 1}))]);
        let strict = |policy| vec![budget("b", json!({"maxUnavailable": 0, "unhealthyPodEvictionPolicy": policy}))];
        let crash = json!({"status": {"containerStatuses": [{"state": {"waiting": {"reason": "CrashLoopBackOff"}}}]}});
        let seen = |spec, status| vec![patched(budget("b", spec), json!({"status": status}))];
        let failed = json!({"conditions": [{"type": "DisruptionAllowed", "reason": "SyncFailed"}]});
        let leader = json!({"minAvailable": 1, "selector": {"matchLabels": {"role": "leader"}}});
        let elsewhere = patched(budget("b", json!({"maxUnavailable": 0})), json!({"metadata": {"namespace": "other"}}));
        for (case, budgets, pods, expected) in [
            ("a peer is starting", one(), vec![ready(), unready()], Some(Brief)),
            ("a peer is not made yet", one(), vec![ready()], Some(Brief)),
            ("a peer crashes", one(), vec![ready(), patched(unready(), crash)], Some(Stuck)),
            ("the unready pod itself", one(), vec![unready(), ready()], None),
            ("unready, and below the budget", strict("IfHealthyBudget"), vec![unready(), ready()], Some(Always)),
            ("unready, and always allowed", strict("AlwaysAllow"), vec![unready(), ready()], None),
            ("ready, and so not allowed", strict("AlwaysAllow"), vec![ready(), ready()], Some(Always)),
            ("pending", strict("IfHealthyBudget"), vec![json!({"status": {"phase": "Pending"}})], None),
            ("two budgets", [one(), one()].concat(), vec![ready(), ready()], Some(Always)),
            ("another namespace", vec![elsewhere], vec![ready(), ready()], None),
            ("no controller", one(), vec![json!({"metadata": {"ownerReferences": null}})], Some(Always)),
            (
                "a leader",
                vec![budget("b", leader)],
                vec![json!({"metadata": {"labels": {"role": "leader"}}})],
                Some(Always),
            ),
            ("no scale", seen(json!({"maxUnavailable": 1}), failed), vec![ready(), ready()], Some(Always)),
            (
                "stale",
                seen(json!({"maxUnavailable": 0}), json!({"disruptionsAllowed": 1})),
                vec![ready(), ready()],
                Some(Always),
            ),
            (
                "used up",
                seen(json!({"maxUnavailable": 1}), json!({"observedGeneration": 1})),
                vec![ready(), ready()],
                Some(Brief),
            ),
        ] {
            assert_eq!(hold(&budgets, 2, &pods), expected, "{case}");
        }
    }
}
