//! Faults in a drain. Each has nodes that take only its own pods, so it needs no lab of its own.

use serde_json::{Value, json};
use xtask::lab::Helm;

use super::{Yard, workload};
use crate::faults::{Part, Scenario, State, sweep};
use crate::site::{Site, uid};

const WORKLOADS: [(&str, &str, u32); 2] = [("Deployment", "web", 1), ("StatefulSet", "db", 2)];

/// Of two nodes, the first has a Deployment that its budget has rolled, and a StatefulSet that is evicted.
struct Drain {
    yard: Yard<'static>,
    helm: Helm,
    before: Value,
}

impl Drain {
    fn node(&self, number: u8) -> String {
        format!("{}-{number}", self.yard.namespace)
    }

    /// What no drain may change.
    fn definitions(&self) -> Value {
        let workloads = WORKLOADS.map(|(kind, app, _)| self.yard.get(&format!("{kind}/{app}")));
        let essence = |mut object: Value| {
            if let Some(marks) = object.pointer_mut("/spec/template/metadata/annotations") {
                marks.as_object_mut().unwrap().remove("chartup/rolled-at");
            }
            json!([uid(&object), object["spec"]])
        };
        workloads.into_iter().chain([self.yard.budget("web")]).map(essence).collect()
    }

    fn await_pods(&self) {
        let yard = &self.yard;
        for (_, app, replicas) in WORKLOADS {
            yard.until("the pods", || [yard.pods(app).len(), yard.homes(app).len()] == [replicas as usize; 2]);
        }
    }
}

impl Drop for Drain {
    fn drop(&mut self) {
        let api = self.yard.lab.api();
        api.request("DELETE", &self.yard.path("StatefulSet"), None);
        api.request("DELETE", &format!("/api/v1/nodes?labelSelector=pool%3D{}", self.yard.namespace), None);
    }
}

impl Scenario for Drain {
    fn new(helm: Helm) -> Self {
        let mut drain = Self { yard: Yard(Site::new()), helm, before: Value::Null };
        let (yard, pool) = (&drain.yard, &drain.yard.namespace);
        let place = json!({"nodeSelector": {"pool": pool}, "tolerations": [{"key": "pool", "value": pool}]});
        let marked = json!({"spec": {"template": {"metadata": {"annotations": {"note": "kept"}}}}});
        let objects = WORKLOADS.map(|(kind, app, replicas)| workload(kind, app, replicas, place.clone()));
        yard.chart_of("1.0.0", &objects.map(|object| super::patched(object, marked.clone())));
        yard.lab.add_reserved_node(&drain.node(1), pool).unwrap();
        yard.helm(helm, "install rel v1.0.0");
        drain.await_pods();
        yard.lab.add_reserved_node(&drain.node(2), pool).unwrap();
        yard.guard("web", json!({"maxUnavailable": 0}));
        drain.before = drain.definitions();
        drain
    }

    fn site(&self) -> &Site<'static> {
        &self.yard
    }

    /// With both nodes cordoned, the roll cannot finish.
    fn line(&self, image: &str) -> String {
        match image {
            "broken" => format!("cluster drain {} {} --roll --allow no-room --timeout 2s", self.node(1), self.node(2)),
            _ => format!("cluster drain {} --roll", self.node(1)),
        }
    }

    fn recovery(&self) -> &'static str {
        "recover"
    }

    /// Pods that have moved stay where they are, so it counts only that a cordoned node is empty.
    fn state(&self) -> State {
        let describe = |number| {
            let (yard, node) = (&self.yard, self.node(number));
            let live = yard.request("GET", &format!("/api/v1/nodes/{node}"), &Value::Null);
            let state = match live["spec"]["unschedulable"] == true {
                true => format!(
                    "cordoned, with {} pods",
                    yard.all(&format!("/api/v1/pods?fieldSelector=spec.nodeName%3D{node}")).len()
                ),
                false => "open".into(),
            };
            (format!("node {number}"), state)
        };
        State::from([1, 2].map(describe))
    }

    fn assert_data_is_whole(&self) {
        assert_eq!(self.definitions(), self.before);
        self.await_pods();
    }

    fn assert_helm_goes_on(&self) {
        self.yard.helm(self.helm, "upgrade rel v1.0.0");
    }
}

#[test]
fn faults_in_a_drain() {
    sweep::<Drain>(Part::Run, 1);
}

#[test]
fn faults_in_undoing_a_failed_drain() {
    sweep::<Drain>(Part::Undoing, 1);
}
