//! Upgrades, rollbacks and undoing while the operator is down.

use std::sync::Mutex;

use serde_json::json;
use xtask::lab::Helm;

use super::*;
use crate::site::finding;

const EVERYTHING: [&str; 6] = ["deployments", "replicasets", "pods", "configmaps", "secrets", "leases"];

#[test]
fn undoing_gets_past_a_dead_webhook_that_intercepts_the_operator_itself() {
    let shop = Shop::installed(Helm::V3, &EVERYTHING);
    let admission = shop.admission(1, &EVERYTHING);
    shop.chart_of("1.1.0", &[shop.widgets(&["v1"]), operator("operator-1-broken"), hook(), admission, settings("new")]);
    shop.chartup("execute rel v1.1.0").exits(4).says("CrashLoopBackOff").says("set aside for its own pods");
    shop.assert_is_first();
    assert_eq!(
        (&shop.get("ConfigMap/settings")["data"]["value"], shop.statuses().pop()),
        (&json!("old"), Some("deployed".into()))
    );
}

#[test]
fn an_exemption_lets_nothing_else_by_and_goes_after_a_kill() {
    let shop = Shop::installed(Helm::V4, &["deployments", "configmaps"]);
    let pod = shop.crash();
    let admission = shop.admission(1, &["deployments", "configmaps"]);
    shop.chart_of("1.0.1", &[shop.widgets(&["v1"]), operator("operator-1-fixed"), hook(), admission, settings("new")]);
    assert!(shop.chartup("plan rel v1.0.1").exits(0).all().contains(&pod));

    static SEEN: Mutex<u32> = Mutex::new(0);
    let is_putting_back = |request: &xtask::proxy::Request| {
        let mut seen = SEEN.lock().unwrap();
        *seen += u32::from(request.path().contains("webhookconfigurations"));
        *seen == 2
    };
    shop.killed("execute rel v1.0.1", is_putting_back);
    assert_eq!(shop.get("ConfigMap/settings")["data"]["value"], "new");
    assert!(shop.webhook()["matchConditions"].is_array());
    let mut other_object = shop.lab.kubectl();
    other_object.args(["create", "configmap", "other", "-n", &shop.namespace]);
    crate::site::Ran::of(other_object).exits(1).says("failed calling webhook");
    let other_user =
        shop.lab.api().request("PATCH", &shop.path("ConfigMap/settings"), Some(&json!({"data": {"a": "b"}})));
    assert_eq!(other_user.0, 500);

    shop.chartup("recover rel --resume").exits(0);
    assert_eq!(
        (image(&shop.get("Deployment/app")), &shop.webhook()["matchConditions"]),
        ("example.invalid/operator-1-fixed", &Value::Null)
    );
}

#[test]
fn another_releases_dead_webhook_is_never_set_aside_and_its_pod_is_named() {
    let shop = Shop::installed(Helm::V4, &["configmaps"]);
    shop.chart_of("2.0.0", &[config_map("theirs", json!({}))]);
    let pod = std::sync::OnceLock::new();
    let ran =
        shop.disturbed("execute other v2.0.0 --install --timeout 2s", "/configmaps/", || _ = pod.set(shop.crash()));
    let pod = pod.get().unwrap();
    ran.exits(4).says(&format!("pod {pod}: container app: CrashLoopBackOff")).omits("set aside");
    assert!(finding(&shop.json("plan other v2.0.0 --install", 3), "rejected").contains(pod));
}

#[test]
fn a_storage_change_whose_operator_never_came_up_is_taken_back() {
    for line in ["execute rel v1.1.0", "execute rel v1.1.0 --no-rollback"] {
        let shop = Shop::installed(Helm::V3, &[]);
        shop.until_seen_by(1);
        shop.second("1.1.0", "operator-2-broken", &[]);
        if shop.chartup(line).code != Some(4) {
            assert_eq!(shop.get("CRD/widgets")["status"]["storedVersions"], json!(["v1", "v2"]));
            shop.chartup("rollback rel").exits(0);
        }
        shop.assert_is_first();
    }
}

#[test]
fn objects_that_only_the_dead_operator_can_convert_stop_a_rollback_and_not_a_mending() {
    let shop = Shop::installed(Helm::V4, &[]);
    // Out of the operator's sight, so that it stays stored as v1.
    let elsewhere = Site::on(&LAB);
    shop.request(
        "POST",
        &shop.path("Widget").replace(&format!("/{}/", shop.namespace), &format!("/{}/", elsewhere.namespace)),
        &widget("old", json!({"size": 1})),
    );
    shop.second("1.1.0", "operator-2", &[widget_v2("own", 2)]);
    shop.chartup("execute rel v1.1.0").exits(0);
    shop.until_seen_by(2);
    let pod = shop.crash();
    // A change of its CRD makes the server drop what it has cached.
    shop.patch("CRD/widgets", json!({"spec": {"names": {"categories": ["all"]}}}));
    shop.until("the cache to go", || {
        shop.lab.api().get(&shop.localise("/apis/example.io/v2/widgets?limit=9")).is_none()
    });

    let stopped = shop.json("rollback rel --allow backup-incomplete", 3);
    assert!(finding(&stopped, "crd-stored-version").contains(&pod));
    assert!(finding(&shop.json("backup create rel", 3), "backup-incomplete").contains(&pod));
    shop.second("1.1.1", "operator-2-fixed", &[widget_v2("own", 4)]);
    assert!(finding(&shop.json("execute rel v1.1.1", 3), "backup-incomplete").contains(&pod));
    let run = shop.json("execute rel v1.1.1 --allow backup-incomplete=crd/widgets.example.io", 0);
    let id = run["id"].as_str().unwrap();
    shop.chartup(&format!("backup show {id}")).exits(0).says(&shop.localise("the objects of widgets.example.io"));
    assert!(finding(&shop.json(&format!("restore {id} --dry-run"), 0), "not-restored").contains("lacks"));
    assert_eq!(
        (&shop.get("Widget/own")["spec"], &shop.get("Widget/w")["spec"]),
        (&json!({"size": 4}), &json!({"size": 7}))
    );
}

#[test]
fn undoing_keeps_a_converter_that_has_died_with_objects_in_its_version() {
    let shop = Shop::installed(Helm::V3, &[]);
    shop.second("1.1.0", "operator-2", &[failing_hook()]);
    let dies = || {
        shop.until_seen_by(2);
        shop.crash();
    };
    shop.disturbed("execute rel v1.1.0 --timeout 5s", "/jobs/", dies).exits(5).says("so the new one stays");
    assert_eq!(image(&shop.get("Deployment/app")), "example.invalid/operator-2");
    shop.delete(&format!("Pod/{}", name(&shop.list("Pod")[0])));
    shop.chartup("recover rel --timeout 1m").exits(0);
    shop.assert_is_first();
}

#[test]
fn a_ready_pod_of_the_old_operator_is_not_taken_for_a_converter() {
    for line in ["execute rel v1.1.0", "execute rel v1.1.0 --no-rollback"] {
        let shop = Shop::new();
        shop.install(
            Helm::V3,
            &[shop.widgets(&["v1"]), rolling(operator("operator-1")), hook(), shop.admission(1, &[])],
        );
        shop.until_seen_by(1);
        let broken = rolling(operator("operator-2-broken"));
        shop.chart_of("1.1.0", &[shop.widgets(&["v1", "v2"]), broken, hook(), shop.admission(2, &[])]);
        if line.ends_with("--no-rollback") {
            shop.chartup(line).exits(5);
            shop.chartup("rollback rel").exits(0);
        } else {
            shop.chartup(line).exits(4);
        }
        shop.assert_is_first();
    }
}

#[test]
fn a_hook_runs_and_the_endpoints_follow_while_the_webhook_that_judges_them_is_down() {
    const KINDS: [&str; 3] = ["pods", "endpoints", "endpointslices"];
    let shop = Shop::installed(Helm::V4, &KINDS);
    shop.crash();
    let metadata = json!({"name": "first", "annotations": {"helm.sh/hook": "pre-upgrade"}});
    let first = with(job("sound"), json!({"metadata": metadata, "spec": {"template": {"metadata": null}}}));
    shop.chart_of(
        "1.0.1",
        &[shop.widgets(&["v1"]), operator("operator-1-fixed"), hook(), shop.admission(1, &KINDS), first],
    );
    shop.chartup("execute rel v1.0.1 --settle 2s").exits(0).says("set aside for the pods of a Job");
    assert!(shop.webhook()["matchConditions"].is_null());
    shop.create(widget("later", json!({"size": 1})));
}

#[test]
fn a_restore_brings_the_operator_back_past_its_own_webhook_and_waits_for_it() {
    let shop = Shop::installed(Helm::V4, &["configmaps", "deployments"]);
    let id = shop.json("backup create rel", 0)["id"].take();
    let configuration = format!("MutatingWebhookConfiguration/{}", shop.namespace);
    let mut surviving = shop.get(&configuration);
    shop.delete(&configuration);
    let deleted = |it: &&str| shop.lab.api().request("DELETE", &shop.path(it), None).0 != 500;
    shop.until("the loss", || ["Widget/w", "ConfigMap/settings", "Deployment/app", "Service/hook"].iter().all(deleted));
    shop.until("the pods to go", || shop.list("Pod").is_empty());
    surviving["metadata"]["resourceVersion"].take();
    shop.request("POST", &shop.path("MutatingWebhookConfiguration"), &surviving);
    let (path, probe) = (format!("{}?dryRun=All", shop.path("ConfigMap")), settings("old"));
    shop.until("the webhook", || shop.lab.api().request("POST", &path, Some(&probe)).0 == 500);

    shop.chartup(&format!("restore {}", id.as_str().unwrap())).exits(0).says("set aside").says("Wait for the webhooks");
    shop.assert_is_first();
}
