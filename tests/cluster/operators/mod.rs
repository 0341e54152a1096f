//! Operators whose webhooks answer only while their pods are ready. `xtask::lab` says what its two operators serve.

mod down;
mod faults;
mod moving;
mod order;

use std::cell::Cell;
use std::ops::Deref;
use std::sync::LazyLock;

use serde_json::{Value, json};
use xtask::lab::{Helm, Lab, Options, Webhooks};

use crate::charts::*;
use crate::site::{Site, image, name};

static LAB: LazyLock<Lab> =
    LazyLock::new(|| Lab::start(Options { webhooks: Webhooks::Live, audit_log: false }).unwrap());

/// A site with an operator's release, and a Widget `w` that the release does not render.
struct Shop(Site<'static>);

impl Deref for Shop {
    type Target = Site<'static>;

    fn deref(&self) -> &Site<'static> {
        &self.0
    }
}

impl Shop {
    fn new() -> Self {
        Self(Site::on(&LAB))
    }

    /// With `operator-1`, a CRD of `v1`, and a webhook for Widgets and these other kinds.
    fn installed(helm: Helm, kinds: &[&str]) -> Self {
        let shop = Self::new();
        shop.install(
            helm,
            &[shop.widgets(&["v1"]), operator("operator-1"), hook(), shop.admission(1, kinds), settings("old")],
        );
        shop
    }

    fn install(&self, helm: Helm, objects: &[Value]) {
        // Helm may install a webhook ahead of what it intercepts.
        let (webhooks, others): (Vec<_>, Vec<_>) = objects.iter().cloned().partition(|it| it["webhooks"].is_array());
        self.chart_of("1.0.0", &others);
        self.helm(helm, "install rel v1.0.0");
        self.until("the operator", || self.get("Deployment/app")["status"]["availableReplicas"] == 1);
        self.chart_of("1.0.0", &[others, webhooks].concat());
        self.helm(helm, "upgrade rel v1.0.0");
        let (path, body) =
            (self.path("Widget"), self.localise(&widget("w", json!({"size": 7})).to_string()).parse().unwrap());
        let attempts = Cell::new(0);
        let is_admitted = || {
            let (_, reply) = self.lab.api().request("POST", &format!("{path}?dryRun=All"), Some(&body));
            attempts.set(attempts.get() + 1);
            // The server's cache of webhooks can miss a change that races with a request, until the next change.
            if attempts.get() % 100 == 0 {
                println!("the webhook has not answered yet: {reply}");
                let configuration = format!("MutatingWebhookConfiguration/{}", self.namespace);
                self.patch(
                    &configuration,
                    json!({"metadata": {"annotations": {"attempts": attempts.get().to_string()}}}),
                );
            }
            reply["metadata"]["annotations"].is_object()
        };
        self.until("the webhook", is_admitted);
        self.create(widget("w", json!({"size": 7})));
    }

    /// The last version is the storage version. With `v2`, the operator converts.
    fn widgets(&self, versions: &[&str]) -> Value {
        let fields = |version: &str| json!({if version == "v1" { "size" } else { "capacity" }: {"type": "integer"}});
        let crd = crd_in(&Vec::from_iter(versions.iter().map(|version| (*version, fields(version)))));
        let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": self.client("/convert")});
        let conversion = versions.contains(&"v2").then(|| json!({"strategy": "Webhook", "webhook": webhook}));
        with(crd, json!({"spec": {"conversion": conversion}}))
    }

    fn client(&self, path: &str) -> Value {
        json!({"service": {"namespace": self.namespace, "name": "hook", "path": path}})
    }

    fn admission(&self, operator: u32, kinds: &[&str]) -> Value {
        let rule = |groups, version, kinds| json!({"apiGroups": groups, "apiVersions": [version], "resources": kinds, "operations": ["CREATE", "UPDATE", "DELETE"]});
        let mut rules = vec![rule(json!(["example.io"]), format!("v{operator}"), json!(["widgets"]))];
        rules.extend((!kinds.is_empty()).then(|| rule(json!(["*"]), "*".into(), json!(kinds))));
        json!({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration", "metadata": {"name": self.namespace},
            "webhooks": [{
                "name": "admit.example.io", "admissionReviewVersions": ["v1"], "sideEffects": "None", "rules": rules,
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.namespace}},
                "clientConfig": self.client(&format!("/admit-v{operator}")),
            }],
        })
    }

    /// Writes a chart with the second operator, which stores Widgets as `v2`.
    fn second(&self, version: &str, tag: &str, more: &[Value]) {
        let objects = [self.widgets(&["v1", "v2"]), operator(tag), hook(), self.admission(2, &[]), settings("new")];
        self.chart_of(version, &[&objects, more].concat());
    }

    fn webhook(&self) -> Value {
        self.get(&format!("MutatingWebhookConfiguration/{}", self.namespace))["webhooks"][0].take()
    }

    /// Gives the name of the operator's pod.
    fn crash(&self) -> String {
        let pod = name(&self.list("Pod")[0]).to_owned();
        let container = json!({"name": "app", "ready": false, "restartCount": 5, "state": {"waiting": {"reason": "CrashLoopBackOff"}}});
        let status = json!({"conditions": [{"type": "Ready", "status": "False"}], "containerStatuses": [container]});
        self.patch(&format!("Pod/{pod}/status"), json!({"status": status}));
        self.until("the crash", || self.get("Deployment/app")["status"]["availableReplicas"].is_null());
        pod
    }

    fn until_seen_by(&self, operator: u32) {
        self.until("the operator's turn", || {
            self.find("Widget/w").is_some_and(|it| it["status"]["operator"] == operator)
        });
    }

    /// Asserts that the first operator runs, with its CRD and its webhook, and that its Widget is whole.
    #[track_caller]
    fn assert_is_first(&self) {
        assert_eq!(image(&self.get("Deployment/app")), "example.invalid/operator-1");
        let (crd, webhook) = (self.get("CRD/widgets"), self.webhook());
        assert_eq!(
            (&crd["spec"]["conversion"], &crd["status"]["storedVersions"]),
            (&json!({"strategy": "None"}), &json!(["v1"]))
        );
        assert_eq!(
            (&webhook["clientConfig"]["service"]["path"], &webhook["matchConditions"]),
            (&json!("/admit-v1"), &Value::Null)
        );
        assert_eq!(self.get("Widget/w")["spec"], json!({"size": 7}));
        // A field manager of a version that has gone would fail this.
        self.write("w.yaml", &widget("w", json!({"size": 7})).to_string());
        self.until("an apply", || {
            let mut apply = self.lab.kubectl();
            apply.args(["apply", "--server-side", "-n", &self.namespace, "-f"]).arg(self.dir.join("w.yaml"));
            apply.output().unwrap().status.success()
        });
    }
}

/// Its old pod goes before the new one comes, which takes a moment.
fn operator(tag: &str) -> Value {
    let annotations = json!({"lab/group": "example.io", "lab/start-seconds": "0.7"});
    with(
        deployment(tag),
        json!({"spec": {"strategy": {"type": "Recreate"}, "template": {"metadata": {"annotations": annotations}}}}),
    )
}

/// Its old pod stays until the new one is ready.
fn rolling(operator: Value) -> Value {
    with(operator, json!({"spec": {"strategy": null}}))
}

fn hook() -> Value {
    with(converter(), json!({"metadata": {"name": "hook"}, "spec": {"selector": {"app": "app"}}}))
}

fn settings(value: &str) -> Value {
    config_map("settings", json!({"value": value}))
}

/// A hook that fails once the operator is up.
fn failing_hook() -> Value {
    let metadata = json!({"name": "check", "annotations": {"helm.sh/hook": "post-upgrade"}});
    with(job("broken"), json!({"metadata": metadata, "spec": {"template": {"metadata": null}}}))
}

fn widget_v2(name: &str, capacity: u32) -> Value {
    with(widget(name, json!({"capacity": capacity})), json!({"apiVersion": "example.io/v2"}))
}
