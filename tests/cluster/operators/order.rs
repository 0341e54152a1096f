//! Who judges and converts a custom resource, on the way forward and back.

use serde_json::json;
use xtask::lab::Helm;

use super::*;
use crate::site::{codes, finding, uid};

#[test]
fn a_custom_resource_is_judged_by_the_operator_of_its_own_revision() {
    let shop = Shop::new();
    let first = [rolling(operator("operator-1")), hook(), shop.admission(1, &[])];
    shop.install(Helm::V3, &[&first[..], &[shop.widgets(&["v1"])]].concat());
    shop.chart_of("1.0.1", &[&first[..], &[shop.widgets(&["v1"]), widget("own", json!({"size": 1}))]].concat());
    shop.chartup("execute rel v1.0.1").exits(0);
    shop.chart_of("1.0.2", &[&first[..], &[shop.widgets(&["v1"]), widget("own", json!({"size": 500}))]].concat());
    assert!(finding(&shop.json("plan rel v1.0.2", 3), "rejected").contains("over 100"));

    let second = [
        shop.widgets(&["v1", "v2"]),
        rolling(operator("operator-2")),
        hook(),
        shop.admission(2, &[]),
        widget_v2("own", 500),
    ];
    let own = || {
        json!([
            shop.get("Widget/own")["spec"]["size"],
            shop.get("Widget/own")["metadata"]["annotations"]["admitted-by"]
        ])
    };
    shop.chart_of("1.1.0", &second);
    shop.chartup("execute rel v1.1.0").exits(0);
    assert_eq!(own(), json!([500, "2"]));
    shop.chartup("rollback rel").exits(0);
    assert_eq!(own(), json!([1, "1"]));
    shop.chart_of("1.1.0", &[&second[..], &[failing_hook()]].concat());
    shop.chartup("execute rel v1.1.0").exits(4).omits("set aside");
    assert_eq!(own(), json!([1, "1"]));
    shop.assert_is_first();
}

#[test]
fn the_old_webhooks_refusal_does_not_stop_what_the_new_one_accepts() {
    let shop = Shop::new();
    let chart = |tag, operator, size| {
        let mut admission = shop.admission(operator, &[]);
        admission["webhooks"][0]["rules"][0]["apiVersions"] = json!(["v1"]);
        vec![shop.widgets(&["v1"]), super::operator(tag), hook(), admission, widget("own", json!({"size": size}))]
    };
    shop.install(Helm::V4, &chart("operator-1", 1, 1)[..4]);
    shop.chart_of("1.1.0", &chart("operator-2", 2, 500));
    assert!(finding(&shop.json("execute rel v1.1.0", 0), "not-checked").contains("over 100"));
    assert_eq!(shop.get("Widget/own")["spec"]["size"], 500);
}

#[test]
fn an_operator_that_runs_and_does_not_serve_its_webhook_is_rolled_back() {
    let shop = Shop::installed(Helm::V4, &[]);
    shop.chart_of("1.1.0", &[shop.widgets(&["v1"]), operator("operator-2"), hook(), shop.admission(1, &[])]);
    shop.chartup("execute rel v1.1.0 --timeout 8s")
        .exits(4)
        .says("failed calling webhook")
        .says("check the webhook's path");
    shop.assert_is_first();
}

#[test]
fn undoing_converts_the_objects_back_before_it_replaces_their_converter() {
    let shop = Shop::installed(Helm::V3, &[]);
    shop.second("1.1.0", "operator-2", &[failing_hook()]);
    let born = || {
        shop.until_seen_by(2);
        shop.create(widget_v2("born", 3));
    };
    shop.disturbed("execute rel v1.1.0", "/jobs/", born).exits(4);
    shop.assert_is_first();
    assert_eq!(shop.get("Widget/born")["spec"], json!({"size": 3}));
}

#[test]
fn undoing_takes_away_a_conversion_that_the_operator_has_injected() {
    let shop = Shop::installed(Helm::V4, &[]);
    let mut admission = shop.admission(2, &[]);
    admission["webhooks"][0]["rules"][0]["apiVersions"] = json!(["v1"]);
    shop.chart_of(
        "1.1.0",
        &[shop.widgets(&["v1"]), operator("operator-2-injecting"), hook(), admission, failing_hook()],
    );
    let injected =
        || shop.until("the injection", || shop.get("CRD/widgets")["spec"]["conversion"]["strategy"] == "Webhook");
    shop.disturbed("execute rel v1.1.0", "/jobs/", injected).exits(4);
    shop.assert_is_first();
}

#[test]
fn a_version_is_dropped_at_once_by_way_of_the_new_converter() {
    let shop = Shop::installed(Helm::V3, &[]);
    let before = shop.get("Widget/w");
    shop.chart_of("1.1.0", &[shop.widgets(&["v2"]), operator("operator-2"), hook(), shop.admission(2, &[])]);
    assert!(codes(&shop.json("plan rel v1.1.0", 3)).contains(&"crd-stored-version"));
    shop.chartup("execute rel v1.1.0 --migrate-storage").exits(0);
    let (crd, after) = (shop.get("CRD/widgets"), shop.get("Widget.v2/w"));
    assert_eq!(
        (&crd["status"]["storedVersions"], crd["spec"]["versions"].as_array().unwrap().len()),
        (&json!(["v2"]), 1)
    );
    assert_eq!((uid(&after), &after["spec"]), (uid(&before), &json!({"capacity": 7})));
}

#[test]
fn a_new_webhook_that_does_not_answer_fails_the_run_whatever_it_is_for() {
    for (group, kind, operation) in
        [("example.io", "widgets", "CREATE"), ("", "configmaps", "CREATE"), ("apps", "daemonsets", "*")]
    {
        let shop = Shop::installed(Helm::V4, &[]);
        let chart = |path: &str, replicas: u32| {
            let mut admission = shop.admission(1, &[]);
            admission["webhooks"][0]["rules"] =
                json!([{"apiGroups": [group], "apiVersions": ["*"], "resources": [kind], "operations": [operation]}]);
            admission["webhooks"][0]["clientConfig"] = shop.client(path);
            let operator = with(operator("operator-1-next"), json!({"spec": {"replicas": replicas}}));
            shop.chart_of("1.1.0", &[shop.widgets(&["v1"]), operator, hook(), admission, settings("old")]);
        };
        chart("/nowhere", 1);
        shop.chartup("execute rel v1.1.0 --timeout 10s").exits(4).says("does not answer");
        chart("/admit-v1", u32::from(kind != "widgets"));
        shop.chartup("execute rel v1.1.0").exits(0);
    }
}

#[test]
fn a_certificate_that_only_an_upgrades_hook_injects_is_not_waited_for() {
    let shop = Shop::new();
    let mut admission = shop.admission(1, &[]);
    admission["webhooks"][0]["failurePolicy"] = json!("Ignore");
    admission["webhooks"][0]["clientConfig"]["caBundle"] = json!("");
    let name = admission["metadata"]["name"].clone();
    let mut injector = failing_hook();
    injector["metadata"]["annotations"] = json!({"helm.sh/hook": "post-upgrade"});
    injector["spec"]["template"]["spec"]["containers"] = json!([{"name": "patch", "image": "patch", "args": [name]}]);
    let chart = |tag, size| {
        let own = ["a", "b"].map(|name| widget(name, json!({"size": size})));
        [&[shop.widgets(&["v1"]), operator(tag), hook(), admission.clone(), injector.clone()], &own[..]].concat()
    };
    shop.install(Helm::V4, &chart("operator-1", 1)[..5]);
    for (version, size) in [("1.0.1", 1), ("1.0.2", 2)] {
        shop.chart_of(version, &chart(if size == 1 { "operator-1" } else { "operator-1-next" }, size));
        shop.chartup(&format!("execute rel v{version}")).exits(0).omits("no certificate");
    }
    shop.chartup("rollback rel").exits(0).omits("no certificate");
    assert_eq!(shop.get("Widget/b")["spec"]["size"], 1);
}
