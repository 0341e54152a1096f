//! `chartup cluster`. Nodes belong to a whole cluster, so these tests take turns on a lab of their own.
//!
//! They are written for a server at 1.34.3. On another, versions are translated on their way in and out.

mod check;
mod drain;
mod faults;
mod protection;
mod upgrade;

use std::ops::Deref;
use std::process::Command;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use regex::Regex;
use serde_json::{Value, json};
use xtask::lab::{Lab, Options};
use xtask::tools::kubernetes_version;

use crate::site::{Ran, Site, name};

static LAB: LazyLock<Mutex<Lab>> =
    LazyLock::new(|| Lab::start(Options { audit_log: true, ..Options::default() }).unwrap().into());

/// Gives `test` the lab with just these nodes: a name, a kubelet's version, and a pool or `control-plane`.
fn with_nodes(nodes: &[(&str, &str, &str)], test: impl FnOnce(&Yard)) {
    let lab: MutexGuard<Lab> = LAB.lock().unwrap_or_else(PoisonError::into_inner);
    let yard = Yard(Site::on(&lab));
    yard.clear();
    for (name, version, pool) in nodes {
        let labels = match *pool {
            "control-plane" => json!({"node-role.kubernetes.io/control-plane": ""}),
            pool => json!({"cloud.google.com/gke-nodepool": pool}),
        };
        yard.add_node(name, version, &labels);
    }
    // What a node command would do to a machine, done to its Node.
    let kubectl = lab.kubectl();
    let script = include_str!("machine.sh").replace("KUBECTL", &kubectl.get_program().to_string_lossy());
    yard.write("machine.sh", &script);
    test(&yard);
}

/// Moves the versions in a text that lie near `from`, as far as `to` is from that.
fn shifted(text: &str, from: &str, to: &str) -> String {
    static VERSION: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"1\.(\d\d)(\.\d+)?\b").unwrap());
    let parts = |version: &str| [1, 2].map(|at| version.split('.').nth(at).unwrap().parse::<i32>().unwrap());
    let ([minor, patch], [new_minor, new_patch]) = (parts(from), parts(to));
    let shift = |found: &regex::Captures| {
        let (own, own_patch) =
            (found[1].parse::<i32>().unwrap(), found.get(2).map(|it| it.as_str()[1..].parse::<i32>().unwrap()));
        let step = if own == minor { new_patch - patch } else { 0 };
        let ending = own_patch.map(|it| format!(".{}", it + step)).unwrap_or_default();
        if (minor - 2..=minor + 1).contains(&own) {
            format!("1.{}{ending}", own + new_minor - minor)
        } else {
            found[0].to_owned()
        }
    };
    VERSION.replace_all(text, shift).into()
}

fn for_lab(text: &str) -> String {
    shifted(text, "1.34.3", kubernetes_version())
}

fn from_lab(text: &str) -> String {
    shifted(text, kubernetes_version(), "1.34.3")
}

struct Yard<'a>(Site<'a>);

impl<'a> Deref for Yard<'a> {
    type Target = Site<'a>;

    fn deref(&self) -> &Site<'a> {
        &self.0
    }
}

impl Yard<'_> {
    fn add_node(&self, name: &str, version: &str, labels: &Value) {
        self.lab.add_node(name, &for_lab(version), labels).unwrap();
    }

    fn command(&self, line: &str) -> Command {
        self.0.command(&for_lab(line))
    }

    fn run(&self, command: Command) -> Ran {
        let ran = Ran::of(command);
        Ran { stdout: from_lab(&ran.stdout), stderr: from_lab(&ran.stderr), ..ran }
    }

    fn chartup(&self, line: &str) -> Ran {
        self.run(self.command(line))
    }

    #[track_caller]
    fn json(&self, line: &str, exit: i32) -> Value {
        self.chartup(&format!("{line} -o json")).exits(exit).json()
    }

    fn write(&self, path: &str, text: &str) {
        self.0.write(path, &for_lab(text));
    }

    #[track_caller]
    fn request(&self, method: &str, path: &str, body: &Value) -> Value {
        self.0.request(method, path, &serde_json::from_str(&for_lab(&body.to_string())).unwrap())
    }

    /// Removes what the test before has left.
    fn clear(&self) {
        let collections = [
            ("apis/apps/v1", "deployments"),
            ("apis/apps/v1", "statefulsets"),
            ("apis/apps/v1", "daemonsets"),
            ("apis/apps/v1", "replicasets"),
            ("apis/batch/v1", "jobs"),
            ("apis/policy/v1", "poddisruptionbudgets"),
            ("api/v1", "secrets"),
            ("api/v1", "pods"),
        ];
        let delete = |(api, plural): &(&str, &str)| {
            let objects = self.all(&format!("/{api}/{plural}"));
            for object in &objects {
                let namespace = object["metadata"]["namespace"].as_str().unwrap();
                let path = format!("/{api}/namespaces/{namespace}/{plural}/{}?gracePeriodSeconds=0", name(object));
                self.lab.api().request("DELETE", &path, None);
            }
            objects.len()
        };
        self.until("an empty cluster", || collections.iter().map(delete).sum::<usize>() == 0);
        self.lab.api().request("DELETE", "/api/v1/namespaces/kube-system/configmaps/chartup-cluster-upgrade", None);
        self.request("DELETE", "/api/v1/nodes", &Value::Null);
    }

    fn all(&self, path: &str) -> Vec<Value> {
        self.request("GET", path, &Value::Null)["items"].as_array().unwrap().clone()
    }

    /// Each as `name version`, with ` cordoned` if it is.
    fn nodes(&self) -> Vec<String> {
        let describe = |node: &Value| {
            let cordoned = if node["spec"]["unschedulable"] == true { " cordoned" } else { "" };
            format!(
                "{} {}{cordoned}",
                name(node),
                from_lab(node["status"]["nodeInfo"]["kubeletVersion"].as_str().unwrap())
            )
        };
        self.all("/api/v1/nodes").iter().map(describe).collect()
    }

    fn cordon(&self, node: &str, cordoned: bool) {
        self.request("PATCH", &format!("/api/v1/nodes/{node}"), &json!({"spec": {"unschedulable": cordoned}}));
    }

    fn set_ready(&self, path: &str, status: &str) {
        self.request(
            "PATCH",
            &format!("{path}/status"),
            &json!({"status": {"conditions": [{"type": "Ready", "status": status}]}}),
        );
    }

    fn pods(&self, app: &str) -> Vec<Value> {
        self.all(&format!("{}?labelSelector=app%3D{app}", self.path("Pod")))
    }

    /// The nodes of an app's ready pods.
    fn homes(&self, app: &str) -> Vec<String> {
        let pods = self.pods(app);
        pods.iter().filter(|pod| is_ready(pod)).map(|pod| pod["spec"]["nodeName"].as_str().unwrap().into()).collect()
    }

    /// Has `make` start its pods while only `node` takes any.
    fn on_node(&self, node: &str, make: impl FnOnce()) {
        let others: Vec<_> = self.all("/api/v1/nodes").into_iter().filter(|other| name(other) != node).collect();
        others.iter().for_each(|other| self.cordon(name(other), true));
        make();
        others.iter().for_each(|other| self.cordon(name(other), false));
    }

    /// Creates a workload, and waits for its pods.
    fn start(&self, workload: Value) {
        let reference = format!("{}/{}", workload["kind"].as_str().unwrap(), name(&workload));
        self.create(workload.clone());
        self.until("the pods", || self.get(&reference)["status"]["availableReplicas"] == workload["spec"]["replicas"]);
    }

    fn budget_path(&self, name: &str) -> String {
        format!("/apis/policy/v1/namespaces/{}/poddisruptionbudgets/{name}", self.namespace)
    }

    /// Gives an app a budget of its name, and waits until the controller has seen that.
    fn guard(&self, app: &str, mut spec: Value) {
        spec["selector"] = json!({"matchExpressions": [{"key": "app", "operator": "In", "values": [app]}]});
        self.request(
            "POST",
            self.budget_path("").trim_end_matches('/'),
            &json!({"metadata": {"name": app}, "spec": spec}),
        );
        self.until("the budget", || self.budget(app)["status"]["conditions"].is_array());
    }

    fn budget(&self, name: &str) -> Value {
        self.request("GET", &self.budget_path(name), &Value::Null)
    }

    /// Unlike a site's command, this can take a last argument with spaces. `machine.sh` is at hand in that.
    fn with_script(&self, line: &str, script: &str) -> Command {
        let mut command = self.command(line);
        command.arg(format!(". ./machine.sh; {}", for_lab(script)));
        command
    }

    fn scripted(&self, line: &str, script: &str) -> Ran {
        self.run(self.with_script(line, script))
    }

    /// The lines that scripts have written to this file. It is removed.
    fn take(&self, file: &str) -> Vec<String> {
        let text = std::fs::read_to_string(self.dir.join(file)).unwrap_or_default();
        let _ = std::fs::remove_file(self.dir.join(file));
        text.lines().map(from_lab).collect()
    }

    /// Asserts that an app has a ready pod after every change that the server makes to its pods during `work`.
    fn always_served(&self, app: &str, work: impl FnOnce()) {
        self.always_ready(app, 1, work);
    }

    fn always_ready(&self, app: &str, least: usize, work: impl FnOnce()) {
        let path = format!("{}?labelSelector=app%3D{app}", self.path("Pod"));
        let start = self.request("GET", &path, &Value::Null);
        work();
        let since = start["metadata"]["resourceVersion"].as_str().unwrap();
        let (_, events) =
            self.lab.api().request("GET", &format!("{path}&watch=1&resourceVersion={since}&timeoutSeconds=1"), None);
        let mut pods = start["items"].as_array().unwrap().clone();
        for line in events.as_str().unwrap().lines() {
            let event: Value = serde_json::from_str(line).unwrap();
            pods.retain(|pod| name(pod) != name(&event["object"]));
            pods.extend((event["type"] != "DELETED").then(|| event["object"].clone()));
            assert!(pods.iter().filter(|pod| is_ready(pod)).count() >= least, "too few ready pods after {event}");
        }
        assert!(events.as_str().unwrap().contains("DELETED"), "no pod was replaced");
    }
}

fn is_ready(pod: &Value) -> bool {
    let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
    pod["metadata"]["deletionTimestamp"].is_null()
        && conditions.any(|it| it["type"] == "Ready" && it["status"] == "True")
}

fn patched(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

fn pod(app: &str, patch: Value) -> Value {
    let spec = json!({"containers": [{"name": "main", "image": "app"}]});
    patched(
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": app, "labels": {"app": app}}, "spec": spec}),
        patch,
    )
}

/// `spec` is a patch for that of its pods.
fn workload(kind: &str, app: &str, replicas: u32, spec: Value) -> Value {
    let template = pod(app, json!({"apiVersion": null, "kind": null, "metadata": {"name": null}, "spec": spec}));
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": {"app": app}}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": app}, "spec": spec})
}
