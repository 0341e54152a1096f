//! Stands in for what a control plane lacks: kubelets, a volume provisioner and a load balancer.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::api::{items, text};
use super::{Api, NODES};
use crate::tools::kubernetes_version;

/// Runs until it is dropped.
pub struct Simulation {
    pub(super) api: Api,
    pub(super) stopped: Arc<AtomicBool>,
}

impl Simulation {
    pub fn new(api: &Api) -> Self {
        Self { api: api.clone(), stopped: Arc::default() }
    }

    pub fn start_nodes(&self, gives_addresses: bool) -> Result<()> {
        for node in NODES {
            register_node(&self.api, node, &format!("v{}", kubernetes_version()), &json!({}), &Value::Null)?;
        }
        let mut kubelet = Kubelet { gives_addresses, started: HashMap::new() };
        self.follow("/api/v1/pods", move |api, pod| kubelet.run_pod(api, pod));
        self.follow("/api/v1/persistentvolumeclaims", provision_volume);
        self.follow("/api/v1/services", assign_load_balancer);
        Ok(())
    }

    /// Each watch starts from the current state, which makes up for a failed write or a restart.
    pub(super) fn follow(&self, path: &'static str, mut handle: impl FnMut(&Api, &Value) + Send + 'static) {
        let (api, stopped) = (self.api.clone(), Arc::clone(&self.stopped));
        thread::spawn(move || {
            while !stopped.load(Ordering::Relaxed) {
                if api.watch(path, |object| handle(&api, object)).is_err() {
                    thread::sleep(Duration::from_millis(200));
                }
            }
        });
    }
}

impl Drop for Simulation {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::Relaxed);
    }
}

pub(super) fn register_node(api: &Api, name: &str, version: &str, labels: &Value, taints: &Value) -> Result<()> {
    let room = json!({"cpu": "1000", "memory": "4000Gi", "pods": "1000", "ephemeral-storage": "4000Gi"});
    let node = json!({
        "metadata": {
            "name": name,
            "labels": {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"},
        },
        "status": {
            "capacity": room,
            "allocatable": room,
            "nodeInfo": {"kubeletVersion": version},
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    });
    let (status, reply) = api.request("POST", "/api/v1/nodes", Some(&node));
    ensure!(status == 201, "cannot create {name}: {reply}");
    // Admission taints a new node as not ready, and the controller that would lift that is off.
    let patch = json!({"metadata": {"labels": labels}, "spec": {"taints": taints}});
    let (status, reply) = api.request("PATCH", &format!("/api/v1/nodes/{name}"), Some(&patch));
    ensure!(status == 200, "cannot untaint {name}: {reply}");
    Ok(())
}

fn path_of(resource: &str, object: &Value) -> String {
    let metadata = &object["metadata"];
    format!("/api/v1/namespaces/{}/{resource}/{}", text(&metadata["namespace"]), text(&metadata["name"]))
}

struct Kubelet {
    gives_addresses: bool,
    /// The pods that it has begun to start, each with a number, by their uids.
    started: HashMap<String, u32>,
}

impl Kubelet {
    /// Writes carry the UID: a StatefulSet's next pod has the same name.
    fn run_pod(&mut self, api: &Api, pod: &Value) {
        let (path, uid) = (path_of("pods", pod), pod["metadata"]["uid"].clone());
        if pod["spec"]["nodeName"].is_null() {
            return;
        }
        if !pod["metadata"]["deletionTimestamp"].is_null() {
            api.request("DELETE", &path, Some(&json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}})));
            return;
        }
        if !pod["status"]["startTime"].is_null() {
            return;
        }
        let next = self.started.len() as u32 + 1;
        let number = *self.started.entry(text(&uid).into()).or_insert(next);
        let is_first = number == next;
        // From the range for benchmarks, which nothing dials. Endpoints refuse loopback addresses.
        let address = self.gives_addresses.then(|| Ipv4Addr::from(0xc612_0000 + number));
        let api = api.clone();
        let report = move |spec: &Value| {
            let mut status = pod_status(spec);
            if let Some(address) = address {
                (status["podIP"], status["podIPs"]) = (json!(address), json!([{"ip": address}]));
            }
            api.request("PATCH", &format!("{path}/status"), Some(&json!({"metadata": {"uid": uid}, "status": status})));
        };
        let (spec, delay) = (pod["spec"].clone(), text(&pod["metadata"]["annotations"]["lab/start-seconds"]).parse());
        let is_dying = text(&spec["containers"][0]["image"]).contains("dying");
        if delay.is_err() && !is_dying {
            return report(&spec);
        }
        let live = move || {
            thread::sleep(Duration::from_secs_f64(delay.unwrap_or_default()));
            report(&spec);
            if is_dying {
                thread::sleep(Duration::from_secs(2));
                report(
                    &json!({"restartPolicy": "Always", "containers": [{"name": spec["containers"][0]["name"], "image": "broken"}]}),
                );
            }
        };
        is_first.then(|| thread::spawn(live));
    }
}

fn pod_status(spec: &Value) -> Value {
    let now = jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
    let has_image = |word| items(&spec["containers"]).any(|container| text(&container["image"]).contains(word));
    let runs_once = spec["restartPolicy"] != "Always";
    let running = json!({"running": {"startedAt": now}});
    let waiting = |reason, message| json!({"waiting": {"reason": reason, "message": message}});
    let ended =
        |code, reason| json!({"terminated": {"exitCode": code, "reason": reason, "startedAt": now, "finishedAt": now}});

    let (phase, ready, restarts, state) = if has_image("missing") {
        ("Pending", false, 0, waiting("ImagePullBackOff", "image not found"))
    } else if has_image("slow") {
        ("Running", false, 0, running)
    } else if has_image("broken") && runs_once {
        ("Failed", false, 0, ended(1, "Error"))
    } else if has_image("broken") {
        ("Running", false, 5, waiting("CrashLoopBackOff", "back-off restarting failed container"))
    } else if runs_once {
        ("Succeeded", false, 0, ended(0, "Completed"))
    } else {
        ("Running", true, 0, running)
    };

    // A transition long ago satisfies any minReadySeconds.
    let conditions = [("PodScheduled", true), ("Initialized", true), ("ContainersReady", ready), ("Ready", ready)].map(
        |(kind, holds)| {
            let status = if holds { "True" } else { "False" };
            json!({"type": kind, "status": status, "lastTransitionTime": "2020-01-01T00:00:00Z"})
        },
    );
    let container_status = |container: &Value| {
        json!({
            "name": container["name"], "image": container["image"], "imageID": "",
            "ready": ready, "restartCount": restarts, "state": state,
        })
    };
    let containers: Vec<Value> = items(&spec["containers"]).map(container_status).collect();
    json!({"phase": phase, "startTime": now, "conditions": conditions, "containerStatuses": containers})
}

fn provision_volume(api: &Api, claim: &Value) {
    let (metadata, spec) = (&claim["metadata"], &claim["spec"]);
    if !text(&spec["volumeName"]).is_empty() {
        return;
    }
    let volume = json!({
        "metadata": {"name": format!("pv-{}", text(&metadata["uid"]))},
        "spec": {
            "capacity": spec["resources"]["requests"],
            "accessModes": spec["accessModes"],
            "volumeMode": spec["volumeMode"],
            "storageClassName": text(&spec["storageClassName"]),
            "hostPath": {"path": "/none"},
            "claimRef": {"namespace": metadata["namespace"], "name": metadata["name"], "uid": metadata["uid"]},
        },
    });
    api.request("POST", "/api/v1/persistentvolumes", Some(&volume));
}

fn assign_load_balancer(api: &Api, service: &Value) {
    if service["spec"]["type"] == "LoadBalancer" && service["status"]["loadBalancer"]["ingress"].is_null() {
        let patch = json!({"status": {"loadBalancer": {"ingress": [{"hostname": "localhost"}]}}});
        api.request("PATCH", &format!("{}/status", path_of("services", service)), Some(&patch));
    }
}
