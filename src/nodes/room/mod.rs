//! Whether the other nodes can take the pods that leave. It places them as the scheduler might, largest first.

mod demand;
mod rules;

use std::collections::{BTreeMap, HashMap};

use demand::Demand;
use rules::Resident;
use serde_json::Value;

use crate::fleet::topology::is_cordoned;
use crate::fleet::{Fleet, pod};
use crate::object::{Fields, ObjectId};
use crate::plan::{Code, Finding};
use crate::text::{count, some_of};

/// `batches` are emptied one after the other, each from the cluster as it is now. The nodes in `reopened` are
/// cordoned, but will take pods again.
pub fn check(fleet: &Fleet, batches: &[Vec<&str>], reopened: &[&str]) -> Vec<Finding> {
    let nodes: HashMap<_, _> = fleet.nodes.iter().map(|node| (node.name(), node)).collect();
    let residents: Vec<_> = (fleet.pods.iter().filter(|pod| pod::is_alive(pod)))
        .filter_map(|pod| Some(Resident::new(pod, nodes.get(pod::node(pod))?)))
        .collect();
    let mut used = HashMap::<_, Demand>::new();
    for resident in &residents {
        used.entry(resident.node.name()).or_default().add(&Demand::of(resident.pod));
    }
    let is_open = |node: &&Value| {
        reopened.contains(&node.name()) || (node.holds("Ready") && !is_cordoned(node) && !node.is_terminating())
    };
    let (mut homeless, mut unsure) = (BTreeMap::<_, (Vec<ObjectId>, String)>::new(), Vec::new());
    for batch in batches {
        let (leaving, staying): (Vec<&Resident>, Vec<_>) =
            residents.iter().partition(|it| batch.contains(&it.node_name));
        let open = fleet.nodes.iter().filter(is_open).filter(|node| !batch.contains(&node.name()));
        let hosts = open.map(|node| (node, used.get(node.name()).cloned().unwrap_or_default())).collect();
        let mut trial = Trial { fleet, hosts, residents: staying.into_iter().copied().collect() };
        let mut pods: Vec<_> =
            leaving.iter().map(|it| it.pod).filter(|pod| pod::leaves(pod) && !pod::is_bare(pod)).collect();
        pods.sort_by_cached_key(|pod| (trial.choices(pod), std::cmp::Reverse(Demand::of(pod).size())));
        for pod in pods {
            match trial.place(pod) {
                Ok(()) => unsure.extend(rules::has_unknown_rules(pod).then(|| ObjectId::of(pod))),
                Err(why) => {
                    let why = format!("{} on {}: {why}", ObjectId::of(pod), pod::node(pod));
                    homeless.entry(fleet.owner(pod)).or_insert((Vec::new(), why)).0.push(ObjectId::of(pod));
                }
            }
        }
    }
    let blocker = |(owner, (pods, why)): (ObjectId, (Vec<ObjectId>, String))| {
        let message = format!("no other node has room for {} of {owner}, such as {why}", count(pods.len(), "pod"));
        let hint = "add a node; if an autoscaler will, or the pods can wait for their node, add --allow no-room";
        Finding::new(Code::NoRoom, message, hint).about(pods).about([owner])
    };
    let mut findings: Vec<_> = homeless.into_iter().map(blocker).collect();
    if !unsure.is_empty() {
        let what = format!("room for {}", some_of(&unsure, 3));
        findings.push(
            Finding::not_checked(what, "spread constraints and device claims are left to the scheduler").about(unsure),
        );
    }
    findings
}

struct Trial<'a> {
    fleet: &'a Fleet,
    /// Each with what its pods ask for.
    hosts: Vec<(&'a Value, Demand)>,
    residents: Vec<Resident<'a>>,
}

impl<'a> Trial<'a> {
    /// Pods that few nodes suit go first, or others would take their place.
    fn choices(&self, pod: &Value) -> usize {
        self.hosts.iter().filter(|(node, _)| rules::mismatch(self.fleet, pod, node).is_none()).count()
    }

    /// Fails with the reasons of the nodes.
    fn place(&mut self, pod: &'a Value) -> Result<(), String> {
        let (demand, company) = (Demand::of(pod), rules::Company::of(pod, &self.residents));
        let mut refusals = BTreeMap::<_, usize>::new();
        for (node, used) in &mut self.hosts {
            let refusal = rules::mismatch(self.fleet, pod, node).or_else(|| company.refusal(node)).map(String::from);
            let Some(why) = refusal.or_else(|| demand.shortage(used, node)) else {
                used.add(&demand);
                self.residents.push(Resident::new(pod, node));
                return Ok(());
            };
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
    use crate::fleet::samples::{fleet, node, pod, unready, volume, workload};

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
        let port = || spec(json!({"containers": [{"ports": [{"hostPort": 80}]}]}));
        let (disk, claim) = volume(json!({"nodeAffinity": {"required": on("a")}}));
        let none = || json!({});
        // The pod that leaves `a`, the node `b`, the pod there, and why it does not fit.
        for (leaving, other, resident, expected) in [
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
            (affinity("podAffinity", near("web")), none(), none(), ""),
            (affinity("podAffinity", near("db")), none(), none(), "pod affinity"),
            (port(), none(), none(), ""),
            (port(), none(), port(), "port"),
            (
                spec(json!({"topologySpreadConstraints": [{"whenUnsatisfiable": "DoNotSchedule"}]})),
                none(),
                none(),
                "not checked",
            ),
        ] {
            let nodes = [node("a", "", none()), node("b", "", other)];
            let fleet =
                fleet(nodes.into_iter().chain([pod("p", "a", leaving.clone()), pod("q", "b", resident), disk.clone()]));
            let found: String = check(&fleet, &[vec!["a"]], &[]).into_iter().map(|finding| finding.message).collect();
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
        assert_eq!(check(&fleet(objects()), &[vec!["a"], vec!["b"]], &[]), []);
        assert_eq!(check(&fleet(objects()), &[vec!["a", "b"]], &[])[0].code, Code::NoRoom);
        let pinned = workload("StatefulSet", 2, json!({"spec": {"template": {"spec": {"nodeName": "a"}}}}));
        assert_eq!(check(&fleet(objects().chain([pinned])), &[vec!["a"]], &[])[0].code, Code::NoRoom);
    }
}
