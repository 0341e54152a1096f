//! The changes on which Helm 3's patch and a server-side apply disagree, over objects of either Helm.

use serde_json::{Value, json};
use xtask::lab::Helm;

use crate::charts::*;
use crate::site::{Site, finding, image};

const CERTIFICATE: &str = "aW5qZWN0ZWQ=";

fn pod(site: &Site, name: &str) -> Value {
    site.get(&format!("Deployment/{name}"))["spec"]["template"]["spec"].clone()
}

fn webhook(site: &Site, name: &str) -> String {
    format!("ValidatingWebhookConfiguration/{}-{name}", site.namespace)
}

fn meddle(site: &Site) {
    let add = |path: &str, value: Value| json!([{"op": "add", "path": path, "value": value}]);
    site.patch(
        "Deployment/others",
        add("/spec/template/spec/containers/-", json!({"name": "proxy", "image": "example.invalid/proxy"})),
    );
    site.patch(
        "Deployment/others",
        add("/spec/template/spec/containers/0/env/-", json!({"name": "B", "value": "theirs"})),
    );
    site.patch("Deployment/edited", add("/spec/template/spec/containers/0/image", json!("example.invalid/hotfix")));
    for name in ["others", "edited", "scaled", "nulled"] {
        site.patch(&format!("Deployment/{name}/scale"), json!({"spec": {"replicas": 2}}));
    }
    for name in ["injected", "placeholder"] {
        site.patch(&webhook(site, name), add("/webhooks/0/clientConfig/caBundle", json!(CERTIFICATE)));
    }
    site.patch("Widget/edited", json!({"spec": {"size": 9}}));
    site.patch("ConfigMap/edited", json!({"data": {"dropped": "edited"}}));
}

fn assert_upgraded(site: &Site) {
    let replicas = |name: &str| site.get(&format!("Deployment/{name}"))["spec"]["replicas"].clone();
    let bundle = |name: &str| site.get(&webhook(site, name))["webhooks"][0]["clientConfig"]["caBundle"].clone();
    let others = pod(site, "others");
    assert_eq!(others["containers"][0]["env"], json!([{"name": "A", "value": "2"}, {"name": "B", "value": "theirs"}]));
    assert_eq!(others["containers"][1]["name"], "proxy");
    assert_eq!(["others", "edited", "scaled", "nulled"].map(replicas), [2, 1, 2, 2]);
    assert_eq!(["injected", "placeholder"].map(bundle), [CERTIFICATE; 2]);
    assert_eq!(image(&site.get("Deployment/edited")), "example.invalid/app:1");
    assert_eq!(site.get("Widget/edited")["spec"], json!({"size": 1}));
    assert_eq!(site.get("ConfigMap/edited")["data"], json!({"stays": "a"}));
    assert_eq!(
        pod(site, "duplicate")["containers"][0]["env"],
        json!([{"name": "A", "value": "1"}, {"name": "A", "value": "2"}])
    );
    assert_eq!(pod(site, "unknown")["containers"][0]["tty"], true);
    assert_eq!(site.get("Widget/unknown")["spec"], json!({"size": 2}));
    assert_eq!(site.get("ConfigMap/nulls")["data"], json!({"a": "b"}));
    assert_eq!(site.get("Widget/nulls")["spec"], json!({"size": 1}));
    assert_eq!(site.get("Secret/strings")["data"], json!({"stays": "YQ=="}));
    assert_eq!(site.get("Deployment/defaults")["spec"]["strategy"], json!({"type": "Recreate"}));
    assert_eq!(
        pod(site, "defaults")["volumes"],
        json!([{"name": "data", "configMap": {"name": "nulls", "defaultMode": 420}}])
    );
    assert!(!pod(site, "account").to_string().contains("serviceAccount"));
    assert_eq!(site.get("Service/typed")["spec"]["ports"], json!([{"port": 80, "protocol": "TCP", "targetPort": 80}]));
    assert_eq!(pod(site, "quantity")["containers"][0]["resources"]["limits"]["cpu"], "500m");
    assert_eq!(site.get("Service/twin")["spec"]["ports"][1]["protocol"], "UDP");
    assert!(pod(site, "probe")["containers"][0]["livenessProbe"]["httpGet"].is_null());
}

fn every_row_holds(helm: Helm) {
    let site = Site::new();
    site.fixture("apply-table");
    site.helm(helm, "install rel apply-table/old");
    // The second time, the defaults are nobody's fields any more.
    for _ in 0..2 {
        meddle(&site);
        site.chartup("execute rel apply-table/new --no-wait").exits(0);
        assert_upgraded(&site);
        site.chartup("plan rel apply-table/new --exit-code").exits(0).omits("drift");
        site.chartup("rollback rel --no-wait").exits(0);
        site.patch("Deployment/others", json!([{"op": "remove", "path": "/spec/template/spec/containers/1"}, {"op": "remove", "path": "/spec/template/spec/containers/0/env/1"}]));
    }
    // Helm 4 conflicts with whoever has filled its placeholder in.
    site.patch(&webhook(&site, "placeholder"), json!([{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]));
    site.helm(helm, "upgrade rel apply-table/old");
    site.helm(helm, "rollback rel 1");
    site.helm(helm, "uninstall rel");
}

#[test]
fn every_row_holds_over_helm_3() {
    every_row_holds(Helm::V3);
}

#[test]
fn every_row_holds_over_helm_4() {
    every_row_holds(Helm::V4);
}

#[test]
fn what_no_way_of_applying_can_do_is_stopped_by_the_plan() {
    let site = Site::new();
    site.chart_of("1.0.0", &[deployment("1"), config_map("a", json!({"a": "1"}))]);
    site.helm(Helm::V3, "install rel v1.0.0");
    let null_item = with(deployment("1"), json!({"spec": {"template": {"spec": {"volumes": [null]}}}}));
    for objects in
        [[deployment("1"), config_map("a", json!({"a": 1}))], [null_item, config_map("a", json!({"a": "1"}))]]
    {
        site.chart_of("1.1.0", &objects);
        assert!(finding(&site.json("execute rel v1.1.0", 3), "rejected").contains("the server would refuse"));
    }
    site.assert_untouched();
}

#[test]
fn helm_4_meets_no_conflict_after_an_edit_that_the_upgrade_overwrote() {
    let site = Site::new();
    for (version, tag) in [("1.0.0", "1"), ("1.1.0", "2"), ("1.2.0", "3")] {
        site.chart_of(version, &[deployment(tag)]);
    }
    site.helm(Helm::V4, "install rel v1.0.0");
    site.kubectl("set image deployment/app app=example.invalid/2");
    site.chartup("execute rel v1.1.0").exits(0);
    site.helm(Helm::V4, "upgrade rel v1.2.0");
    site.helm(Helm::V4, "rollback rel 1");
    assert_eq!(image(&site.get("Deployment/app")), "example.invalid/1");
}
