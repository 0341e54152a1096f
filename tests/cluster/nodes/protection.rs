//! What a drain keeps running: Jobs, marked pods, a workload's last replica, a budget, and a webhook.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::drain::{NODES, cordoned};
use super::{patched, pod, with_nodes, workload};
use crate::site::{Ran, codes, finding, name, signal, uid};

fn annotated(workload: Value, annotations: Value) -> Value {
    patched(workload, json!({"spec": {"template": {"metadata": {"annotations": annotations}}}}))
}

fn slow(workload: Value) -> Value {
    annotated(workload, json!({"lab/start-seconds": "0.3"}))
}

#[test]
fn a_job_without_retries_is_left_to_finish_and_one_with_retries_is_evicted() {
    with_nodes(&NODES, |yard| {
        yard.on_node("a1", || {
            for (app, retries) in [("once", 0), ("retried", 1)] {
                let spec = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": "slow"}]});
                let spec =
                    json!({"backoffLimit": retries, "template": {"metadata": {"labels": {"app": app}}, "spec": spec}});
                yard.create(json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": app}, "spec": spec}));
                yard.until("its pod", || yard.pods(app).iter().any(|pod| pod["status"]["phase"] == "Running"));
            }
        });
        let stopped = yard.json("cluster drain a1 --timeout 1s", 4);
        assert!(stopped["error"].to_string().contains("once has not finished"), "{stopped}");
        assert_eq!((codes(&stopped), cordoned(yard)), (vec!["job-running"], vec![]));
        assert!(
            yard.pods("retried")
                .iter()
                .all(|pod| pod["spec"]["nodeName"] != "a1" || !pod["metadata"]["deletionTimestamp"].is_null())
        );

        let run = yard.command("cluster drain a1").spawn().unwrap();
        yard.until("the cordon", || cordoned(yard) == ["a1"]);
        let path = yard.path(&format!("Pod/{}/status", name(&yard.pods("once")[0])));
        yard.request("PATCH", &path, &json!({"status": {"phase": "Succeeded"}}));
        Ran::from(run).exits(0);
        yard.until("the Job's success", || yard.get("Job/once")["status"]["succeeded"] == 1);
    });
}

#[test]
fn a_marked_pod_needs_consent_and_the_last_replica_outstays_the_others() {
    with_nodes(&NODES, |yard| {
        let marked = json!({"karpenter.sh/do-not-disrupt": "true"});
        yard.on_node("a1", || {
            yard.start(annotated(workload("Deployment", "session", 1, json!({})), marked));
            yard.start(slow(workload("Deployment", "web", 1, json!({}))));
        });
        yard.on_node("a2", || {
            yard.patch("Deployment/web", json!({"spec": {"replicas": 2}}));
            yard.until("the second replica", || yard.homes("web").len() == 2);
        });
        assert_eq!(codes(&yard.json("cluster drain a1 a2", 3)), ["do-not-evict", "downtime"]);
        yard.always_served("web", || {
            let waiver = format!("do-not-evict=Deployment/{}/session", yard.namespace);
            yard.chartup(&format!("cluster drain a1 a2 --allow {waiver}")).exits(0);
        });
    });
}

#[test]
fn a_deployment_whose_rollout_would_break_its_budget_has_its_pods_replaced() {
    with_nodes(&NODES, |yard| {
        yard.on_node("a1", || yard.start(slow(workload("Deployment", "web", 4, json!({})))));
        yard.guard("web", json!({"maxUnavailable": 0}));
        let spec = yard.get("Deployment/web")["spec"].clone();
        let owned = || -> Vec<_> {
            let describe =
                |pod: &Value| json!([uid(pod), pod["metadata"]["labels"], pod["metadata"]["ownerReferences"]]);
            yard.pods("web").iter().map(describe).collect()
        };
        let before = owned();

        let run = yard.command("cluster drain a1 a2 b1 --roll --allow no-room").spawn().unwrap();
        yard.until("a replacement", || yard.pods("web").len() == 5);
        signal(run.id(), Signal::KILL);
        assert_eq!(Ran::from(run).code, None);
        yard.chartup("recover").exits(0);
        yard.until("the pods to be as they were", || {
            let now = owned();
            now.len() == 4 && now.iter().all(|pod| pod[1] == before[0][1] && pod[2] == before[0][2])
        });

        yard.always_ready("web", 4, || drop(yard.chartup("cluster drain a1 --roll").exits(0)));
        assert!(!yard.homes("web").contains(&"a1".into()));
        assert_eq!(yard.get("Deployment/web")["spec"], spec);
    });
}

#[test]
fn the_only_pod_of_a_webhook_is_named_and_a_bare_pod_goes_within_its_budget_and_is_restored() {
    with_nodes(&NODES, |yard| {
        yard.on_node("a1", || yard.start(workload("Deployment", "hook", 1, json!({}))));
        let spec = json!({"selector": {"app": "hook"}, "ports": [{"port": 443}]});
        yard.create(json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "hook"}, "spec": spec}));
        let webhook = json!({
            "name": "pods.example.io", "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "clientConfig": {"service": {"namespace": yard.namespace, "name": "hook"}},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": yard.namespace}},
            "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}],
        });
        let kind = "ValidatingWebhookConfiguration";
        yard.request("POST", &yard.path(kind), &json!({"metadata": {"name": "hook"}, "webhooks": [webhook]}));
        let blocked = yard.json("cluster drain a1", 3);
        yard.delete(&format!("{kind}/hook"));
        assert!(finding(&blocked, "downtime").contains("its own replacement included"));

        let volumes = json!([{"name": "own", "configMap": {"name": "own"}}]);
        let bare = yard.create(pod("hook", json!({"spec": {"nodeName": "b1", "volumes": volumes}})));
        let owners = json!([{"apiVersion": "v1", "kind": "Pod", "name": "hook", "uid": uid(&bare)}]);
        yard.create(
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "own", "ownerReferences": owners}}),
        );
        yard.until("the bare pod", || yard.homes("hook").len() == 2);
        yard.guard("hook", json!({"maxUnavailable": 0}));
        let done = yard.json("cluster drain b1 --allow data-deleted", 0);
        assert_eq!(codes(&done), ["data-deleted"]);
        yard.until("the collector", || yard.find("ConfigMap/own").is_none());
        yard.chartup(&format!("restore {} --kind Pod --kind ConfigMap", done["id"].as_str().unwrap())).exits(0);
        yard.until("the restored pod", || yard.homes("hook").len() == 2);
        assert!(!yard.homes("hook").contains(&"b1".into()));
        assert_eq!(yard.get("ConfigMap/own")["metadata"]["ownerReferences"][0]["uid"], uid(&yard.get("Pod/hook")));
    });
}
