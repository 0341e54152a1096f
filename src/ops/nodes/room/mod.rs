//! Whether the other nodes can take the pods that leave. It places them as the scheduler might, largest first.

mod demand;
mod returns;
mod rules;
mod spread;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use demand::Demand;
use returns::Return;
use rules::ScheduledPod;
use serde_json::Value;
use spread::Spread;

use crate::Result;
use crate::base::text::{count, some_of};
use crate::object::workload::replicas;
use crate::object::{Fields, ObjectId};
use crate::ops::nodes::fleet::roll::Way;
use crate::ops::nodes::fleet::topology::is_cordoned;
use crate::ops::nodes::fleet::{Fleet, pod};
use crate::ops::nodes::obstacles::Obstacles;
use crate::plan::{Code, Finding, Severity};

/// `batches` are emptied one after the other, each from the cluster as it is now. The nodes in `reopened` are
/// cordoned, but will take pods again.
pub fn check(fleet: &Fleet, batches: &[Vec<&str>], reopened: &[&str], obstacles: &Obstacles) -> Vec<Finding> {
    let nodes: HashMap<_, _> = fleet.nodes.iter().map(|node| (node.name(), node)).collect();
    let scheduled_pods: Vec<_> = (fleet.pods.iter().filter(|pod| pod::is_alive(pod)))
        .filter_map(|pod| Some(ScheduledPod::new(pod, nodes.get(pod::node(pod))?)))
        .collect();
    let mut used = HashMap::<_, Demand>::new();
    let mut leaving = HashMap::<_, Vec<_>>::new();
    let mut neighbours = HashMap::<_, Vec<_>>::new();
    for scheduled in &scheduled_pods {
        neighbours.entry(scheduled.pod.namespace()).or_default().push(*scheduled);
        let is_replaced = !pod::is_bare(scheduled.pod) && !obstacles.awaited.contains(&ObjectId::of(scheduled.pod));
        if pod::leaves(scheduled.pod) && is_replaced {
            leaving.entry(scheduled.node_name).or_default().push(scheduled.pod);
        }
        used.entry(scheduled.node.name()).or_default().add(&Demand::of(scheduled.pod));
    }
    let is_open = |node: &&Value| {
        reopened.contains(&node.name()) || (node.holds("Ready") && !is_cordoned(node) && !node.is_terminating())
    };
    let (mut unschedulable, mut unsure) = (BTreeMap::<_, (Vec<ObjectId>, String)>::new(), Vec::new());
    let (idle, mut stalled_rolls) = (Demand::default(), BTreeMap::new());
    let mut returning = BTreeMap::<_, Vec<_>>::new();
    let open = fleet.nodes.iter().filter(is_open);
    let open: Vec<_> = open.map(|node| (node.name(), node, used.get(node.name()).unwrap_or(&idle))).collect();
    let with_anti_affinity: Vec<_> = scheduled_pods.iter().copied().filter(ScheduledPod::has_anti_affinity).collect();
    for batch in batches {
        let others = open.iter().filter(|(name, ..)| !batch.contains(name));
        let hosts = others.map(|(_, node, used)| (*node, Cow::Borrowed(*used))).collect();
        let mut trial = Trial {
            fleet,
            obstacles,
            hosts,
            emptied: batch,
            scheduled_pods: &scheduled_pods,
            with_anti_affinity: &with_anti_affinity,
            neighbours: &neighbours,
            placed: Vec::new(),
        };
        let mut pods: Vec<_> = batch.iter().filter_map(|node| leaving.get(node)).flatten().copied().collect();
        pods.sort_by_cached_key(|pod| (trial.choices(pod), std::cmp::Reverse(Demand::of(pod).size())));
        for &pod in &pods {
            if let Some(why) = Return::of(fleet, pod, nodes[pod::node(pod)], trial.hosts.iter().map(|(node, _)| *node))
            {
                returning.entry((fleet.owner(pod), why)).or_default().push(pod);
                if why != Return::Tolerated {
                    continue;
                }
            }
            match trial.place(pod) {
                Ok(()) if pod.items("/spec/resourceClaims").is_empty() => {}
                Ok(()) => unsure.push(ObjectId::of(pod)),
                Err(why) => {
                    let why = format!("{} on {}: {why}", ObjectId::of(pod), pod::node(pod));
                    unschedulable.entry(fleet.owner(pod)).or_insert((Vec::new(), why)).0.push(ObjectId::of(pod));
                }
            }
        }
        // The replicas on other nodes are replaced too, which takes room for one pod more.
        for owner in pods
            .iter()
            .map(|pod| fleet.owner(pod))
            .filter(|it| obstacles.rolls_by(it, &Way::Surge))
            .collect::<BTreeSet<_>>()
        {
            let own: Vec<_> = pods.iter().filter(|pod| fleet.owner(pod) == owner).collect();
            if fleet.workload(own[0]).is_some_and(|workload| replicas(workload) > own.len() as i64)
                && let Err(why) = trial.find(own[0])
            {
                stalled_rolls.insert(owner, why);
            }
        }
    }
    stalled_rolls.retain(|owner, _| !unschedulable.contains_key(owner));
    let blocker = |(owner, (pods, why)): (ObjectId, (Vec<ObjectId>, String))| {
        let message = format!("no other node has room for {} of {owner}, such as {why}", count(pods.len(), "pod"));
        let hint = "add a node; if an autoscaler will, or the pods can wait for their node, add --allow no-room";
        Finding::new(Code::NoRoom, message, hint).about(pods).about([owner])
    };
    let mut findings: Vec<_> = unschedulable.into_iter().map(blocker).collect();
    findings.extend(returning.iter().map(|((owner, why), pods)| why.finding(owner, pods)));
    for (owner, why) in stalled_rolls {
        let message =
            format!("the roll of {owner} may stall: it restarts every replica, and one more has no room: {why}");
        let hint = "add a node; a rollout that stalls is called off at the timeout";
        findings.push(Finding::new(Code::NoRoom, message, hint).at(Severity::Warning).about([owner]));
    }
    if !unsure.is_empty() {
        let what = format!("room for {}", some_of(&unsure, 3));
        findings.push(Finding::not_checked(what, "device claims are left to the scheduler").about(unsure));
    }
    findings
}

struct Trial<'a> {
    fleet: &'a Fleet,
    obstacles: &'a Obstacles,
    /// Each with what its pods ask for.
    hosts: Vec<(&'a Value, Cow<'a, Demand>)>,
    emptied: &'a [&'a str],
    /// All trials share these three, so they include the pods on the emptied nodes.
    scheduled_pods: &'a [ScheduledPod<'a>],
    with_anti_affinity: &'a [ScheduledPod<'a>],
    /// By namespace.
    neighbours: &'a HashMap<&'a str, Vec<ScheduledPod<'a>>>,
    placed: Vec<ScheduledPod<'a>>,
}

impl<'a> Trial<'a> {
    /// Pods that few nodes suit go first, or others would take their place.
    fn choices(&self, pod: &Value) -> usize {
        const PLENTY: usize = 5;
        self.hosts.iter().filter(|(node, _)| rules::mismatch(self.fleet, pod, node).is_none()).take(PLENTY).count()
    }

    fn place(&mut self, pod: &'a Value) -> Result<(), String> {
        let host = self.find(pod)?;
        let (node, used) = &mut self.hosts[host];
        used.to_mut().add(&Demand::of(pod));
        self.placed.push(ScheduledPod::new(pod, node));
        Ok(())
    }

    /// The first host that takes the pod, or the reasons of all.
    fn find(&self, pod: &'a Value) -> Result<usize, String> {
        let present = |all: &'a [ScheduledPod<'a>]| {
            all.iter().filter(|it| !self.emptied.contains(&it.node_name)).chain(&self.placed).copied()
        };
        let demand = Demand::of(pod);
        let affinity =
            rules::PodAffinity::of(self.fleet, pod, present(self.scheduled_pods), present(self.with_anti_affinity));
        let neighbours = self.neighbours.get(pod.namespace()).map_or(&[][..], Vec::as_slice);
        let neighbours = present(neighbours).filter(|it| it.pod.namespace() == pod.namespace());
        let restarts = || self.obstacles.rolls_by(&self.fleet.owner(pod), &Way::Surge);
        let spreads: Vec<_> = (spread::constraints(pod).filter(|it| !(spread::is_by_revision(it) && restarts())))
            .map(|constraint| Spread::of(constraint, pod, &self.fleet.nodes, self.emptied, neighbours.clone()))
            .collect();
        let skew = |node| spreads.iter().any(|it| !it.admits(node)).then_some("a spread constraint keeps it off");
        let mut refusals = BTreeMap::<_, usize>::new();
        for (host, (node, used)) in self.hosts.iter().enumerate() {
            let refusal = rules::mismatch(self.fleet, pod, node)
                .or_else(|| affinity.refusal(node))
                .or_else(|| skew(node))
                .map(String::from);
            let Some(why) = refusal.or_else(|| demand.shortage(used, node)) else { return Ok(host) };
            *refusals.entry(why).or_default() += 1;
        }
        Err(match refusals.is_empty() {
            true => "none is ready and schedulable".into(),
            false => some_of(refusals.iter().map(|(why, nodes)| format!("{why} ({})", count(*nodes, "node"))), 5),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::ops::nodes::fleet::samples::{
        budget, fleet, namespace, node, patched, pod, summary, unready, volume, workload,
    };

    #[test]
    fn a_pod_needs_a_node_that_meets_all_of_its_rules() {
        let spec = |spec: Value| json!({"spec": spec});
        let cpu = |amount: &str| json!({"resources": {"requests": {"cpu": amount}}});
        let asks = |amount| spec(json!({"containers": [cpu(amount)]}));
        let sidecar = json!({"restartPolicy": "Always", "resources": {"requests": {"cpu": "1"}}});
        let tainted = |effect: &str| spec(json!({"taints": [{"key": "gpu", "value": "yes", "effect": effect}]}));
        let tolerates = |value: &str| spec(json!({"tolerations": [{"key": "gpu", "value": value}]}));
        let on = |host: &str| {
            let expression = json!({"key": "host", "operator": "In", "values": [host]});
            json!({"nodeSelectorTerms": [{"matchExpressions": [expression]}]})
        };
        let affinity = |kind: &str, rule: Value| {
            spec(json!({"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": rule}}}))
        };
        let near = |app: &str| json!([{"topologyKey": "host", "labelSelector": {"matchLabels": {"app": app}}}]);
        let of_team = |team: &str, listed: &[&str]| {
            let scope = json!({"namespaceSelector": {"matchLabels": {"team": team}}, "namespaces": listed});
            json!([patched(near("web")[0].clone(), scope)])
        };
        let spread = |patch: Value| {
            let constraint =
                patched(near("web")[0].clone(), json!({"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}));
            spec(json!({"topologySpreadConstraints": [patched(constraint, patch)]}))
        };
        let port = || spec(json!({"containers": [{"ports": [{"hostPort": 80}]}]}));
        let (disk, claim) = volume(json!({"nodeAffinity": {"required": on("a")}}));
        let none = || json!({});
        // The pod that leaves `a`, the node `b`, the pod there, and why it does not fit.
        for (leaving, other, scheduled, expected) in [
            (asks("1500m"), none(), asks("0.5"), ""),
            (asks("1501m"), none(), asks("0.5"), "too little cpu"),
            (spec(json!({"containers": [cpu("1")], "initContainers": [cpu("2")]})), none(), none(), ""),
            (spec(json!({"containers": [cpu("1.5")], "initContainers": [sidecar]})), none(), none(), "too little cpu"),
            (
                spec(json!({"containers": [{"resources": {"requests": {"a.io/gpu": "1"}}}]})),
                none(),
                none(),
                "too little a.io/gpu",
            ),
            (none(), json!({"status": {"allocatable": {"pods": "1"}}}), none(), "too little room for pods"),
            (none(), unready(), none(), "none is ready"),
            (none(), spec(json!({"unschedulable": true})), none(), "none is ready"),
            (none(), tainted("PreferNoSchedule"), none(), ""),
            (tolerates("yes"), tainted("NoSchedule"), none(), ""),
            (tolerates("no"), tainted("NoSchedule"), none(), "taint"),
            (spec(json!({"nodeSelector": {"host": "a"}})), none(), none(), "selector"),
            (affinity("nodeAffinity", on("b")), none(), none(), ""),
            (affinity("nodeAffinity", on("a")), none(), none(), "affinity"),
            (claim, none(), none(), "volume"),
            (affinity("podAntiAffinity", near("db")), none(), none(), ""),
            (affinity("podAntiAffinity", near("web")), none(), none(), "anti-affinity"),
            (none(), none(), affinity("podAntiAffinity", near("web")), "anti-affinity"),
            (affinity("podAntiAffinity", of_team("ours", &[])), none(), none(), "anti-affinity"),
            (affinity("podAntiAffinity", of_team("other", &[])), none(), none(), ""),
            (affinity("podAntiAffinity", of_team("other", &["ns"])), none(), none(), "anti-affinity"),
            (none(), none(), affinity("podAntiAffinity", of_team("other", &[])), ""),
            (affinity("podAffinity", of_team("other", &[])), none(), none(), "pod affinity"),
            (spread(json!({})), none(), none(), "spread constraint"),
            (spread(json!({"maxSkew": 2})), none(), none(), ""),
            (spread(json!({"nodeTaintsPolicy": "Honor"})), none(), none(), ""),
            (spread(json!({"nodeTaintsPolicy": "Honor", "minDomains": 2})), none(), none(), "spread constraint"),
            (spread(json!({"whenUnsatisfiable": "ScheduleAnyway"})), none(), none(), ""),
            (spread(json!({})), none(), json!({"metadata": {"namespace": "other"}}), ""),
            (affinity("podAffinity", near("web")), none(), none(), ""),
            (affinity("podAffinity", near("db")), none(), none(), "pod affinity"),
            (port(), none(), none(), ""),
            (port(), none(), port(), "port"),
            (spec(json!({"resourceClaims": [{"name": "gpu"}]})), none(), none(), "not checked"),
        ] {
            let nodes = [node("a", "", none()), node("b", "", other), namespace("ns", json!({"team": "ours"}))];
            let fleet = fleet(nodes.into_iter().chain([
                pod("p", "a", leaving.clone()),
                pod("q", "b", scheduled),
                disk.clone(),
            ]));
            let found: String = check(&fleet, &[vec!["a"]], &[], &Obstacles::default())
                .into_iter()
                .map(|finding| finding.message)
                .collect();
            assert!(found.contains(expected) && found.is_empty() == expected.is_empty(), "{leaving}: {found}");
        }
    }

    #[test]
    fn pods_that_leave_together_share_the_room_and_a_template_may_name_its_node() {
        let large = || json!({"spec": {"containers": [{"resources": {"requests": {"cpu": "2"}}}]}});
        let objects = || {
            ["a", "b", "c"]
                .map(|name| node(name, "", json!({})))
                .into_iter()
                .chain([pod("p", "a", large()), pod("q", "b", large())])
        };
        assert_eq!(check(&fleet(objects()), &[vec!["a"], vec!["b"]], &[], &Obstacles::default()), []);
        assert_eq!(check(&fleet(objects()), &[vec!["a", "b"]], &[], &Obstacles::default())[0].code, Code::NoRoom);
        let pinned = workload("StatefulSet", 2, json!({"spec": {"template": {"spec": {"nodeName": "a"}}}}));
        assert_eq!(
            check(&fleet(objects().chain([pinned])), &[vec!["a"]], &[], &Obstacles::default())[0].code,
            Code::NoRoom
        );
    }

    #[test]
    fn a_pod_that_tolerates_the_cordon_may_come_back_and_does_if_it_prefers_its_node() {
        let prefers = |host: &str| {
            let term = json!({"matchExpressions": [{"key": "host", "operator": "In", "values": [host]}]});
            let terms = json!([{"weight": 1, "preference": term}]);
            json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": terms}})
        };
        for (toleration, affinity, expected) in [
            (json!({"operator": "Exists"}), json!({}), "no-room"),
            (json!({"operator": "Exists", "effect": "NoSchedule"}), prefers("a"), "no-room!"),
            (json!({"operator": "Exists", "key": "node.kubernetes.io/unschedulable"}), prefers("b"), "no-room"),
            (json!({"operator": "Exists", "effect": "NoExecute"}), prefers("a"), ""),
            (json!({"operator": "Exists", "key": "gpu"}), prefers("a"), ""),
        ] {
            let leaving = pod("p", "a", json!({"spec": {"tolerations": [toleration], "affinity": affinity}}));
            let fleet = fleet([node("a", "", json!({})), node("b", "", json!({})), leaving]);
            assert_eq!(summary(&check(&fleet, &[vec!["a"]], &[], &Obstacles::default())), expected, "{toleration}");
        }
    }

    #[test]
    fn a_roll_needs_room_for_one_pod_more_than_its_replicas() {
        let apart = json!([{"topologyKey": "host", "labelSelector": {"matchLabels": {"app": "web"}}}]);
        let apart = json!({"spec": {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}}}});
        for (nodes, expected) in
            [("a b", Some(Severity::Blocker)), ("a b c", Some(Severity::Warning)), ("a b c d", None)]
        {
            let web =
                [workload("Deployment", 2, json!({})), pod("p", "a", apart.clone()), pod("q", "b", apart.clone())];
            let fleet = fleet(nodes.split(' ').map(|name| node(name, "", json!({}))).chain(web));
            let obstacles =
                Obstacles { ways: [(fleet.owner(&fleet.pods[0]), Way::Surge)].into(), ..Obstacles::default() };
            let found = check(&fleet, &[vec!["a"]], &[], &obstacles);
            assert_eq!(found.iter().map(|it| it.severity).collect::<Vec<_>>(), Vec::from_iter(expected), "{nodes}");
        }
    }

    #[test]
    fn the_one_pod_without_room_is_found_among_30_000_on_1_000_nodes() {
        let names: Vec<_> = (0..1000).map(|number| format!("n{number}")).collect();
        let nodes = names.iter().map(|name| node(name, "", json!({"status": {"allocatable": {"pods": "110"}}})));
        let within = |number: usize| json!({"metadata": {"namespace": format!("ns{}", number % 500)}});
        let pods = (0..30_000).map(|number| pod(&format!("p{number}"), &names[number / 30], within(number)));
        let budgets = (0..500).map(|number| patched(budget("b", json!({"maxUnavailable": 1})), within(number)));
        let pinned = pod("pinned", "n7", json!({"spec": {"nodeSelector": {"host": "n7"}}}));
        let fleet = fleet(nodes.chain(pods).chain(budgets).chain([pinned]));
        assert!(fleet.guards(&fleet.pods_leaving(&names)).is_empty());
        let found = check(&fleet, &Vec::from_iter(names.iter().map(|name| vec![&**name])), &[], &Obstacles::default());
        assert_eq!(found.iter().map(|it| &*it.objects[0]).collect::<Vec<_>>(), ["Pod/ns/pinned"]);
    }
}
