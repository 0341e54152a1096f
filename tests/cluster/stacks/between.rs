//! What goes from one release to another.

use serde_json::json;
use xtask::lab::Helm;

use super::{chart, column, stack};
use crate::charts::*;
use crate::site::{Ran, Site, uid, yaml};

const KEY: &str =
    "{apiVersion: v1, kind: Secret, metadata: {name: key}, data: {key: '{{ randAlphaNum 24 | b64enc }}'}}";

/// From 1.1.0 on, `taker` renders a generated Secret, a claim and a ConfigMap that `giver` did.
fn giver_and_taker() -> Site<'static> {
    let site = Site::new();
    let shared = |data| yaml(&[claim("1Gi"), config_map("settings", data)]);
    chart(
        &site,
        "giver",
        "1.0.0",
        &[("templates/key.yaml", KEY), ("templates/shared.yaml", &shared(json!({"old": "1"})))],
    );
    chart(
        &site,
        "taker",
        "1.1.0",
        &[("templates/key.yaml", KEY), ("templates/shared.yaml", &shared(json!({"new": "2"})))],
    );
    chart(&site, "giver", "1.1.0", &[]);
    chart(&site, "taker", "1.0.0", &[]);
    site.helm(Helm::V3, "install giver giver/1.0.0");
    site.helm(Helm::V3, "install taker taker/1.0.0");
    site
}

/// What must outlast the passing, and whose the objects are.
fn state(site: &Site) -> (String, Vec<String>) {
    let all = ["Secret/key", "PersistentVolumeClaim/data", "ConfigMap/settings"].map(|it| site.get(it));
    let mut owners = all
        .each_ref()
        .map(|it| it["metadata"]["annotations"]["meta.helm.sh/release-name"].as_str().unwrap().to_owned())
        .to_vec();
    owners.dedup();
    (json!([all.each_ref().map(uid), all[0]["data"]]).to_string(), owners)
}

#[test]
fn an_object_passes_whole_in_either_order_and_back() {
    for order in [["giver", "taker"], ["taker", "giver"]] {
        let site = giver_and_taker();
        let (before, _) = state(&site);
        stack(&site, &order.map(|name| (name, "")));
        site.chartup("plan --out saved.plan").exits(0).says("3 to adopt").omits("to delete");
        site.chartup("execute --plan saved.plan --parallel 2").exits(0);
        assert_eq!(state(&site), (before.clone(), vec!["taker".into()]));
        assert_eq!(site.get("ConfigMap/settings")["data"], json!({"new": "2"}));

        site.chartup("rollback --config chartup.yaml").exits(0);
        assert_eq!(state(&site), (before, vec!["giver".into()]));
        assert_eq!(site.get("ConfigMap/settings")["data"], json!({"old": "1"}));
    }
}

#[test]
fn an_object_goes_back_to_a_giver_that_has_failed_or_stops_the_takers_rollback() {
    let site = giver_and_taker();
    let before = state(&site);
    stack(&site, &[("taker", ""), ("giver", "values: {tag: broken}")]);
    site.chartup("execute").exits(5);
    site.chartup("rollback --config chartup.yaml --only taker --allow data-deleted=PersistentVolumeClaim/data")
        .exits(3)
        .says("take the two back together");
    site.chartup("rollback --config chartup.yaml").exits(0);
    assert_eq!(state(&site), before);
}

#[test]
fn a_release_that_the_run_installed_gives_back_what_it_took() {
    let site = giver_and_taker();
    let before = state(&site);
    site.helm(Helm::V3, "uninstall taker");
    stack(&site, &[("giver", ""), ("taker", "install: true")]);
    site.chartup("execute").exits(0);
    site.chartup("rollback --config chartup.yaml").exits(0).says("helm uninstall taker");
    site.chartup("rollback --config chartup.yaml").exits(0).says("nothing is left");
    site.helm(Helm::V3, "uninstall taker");
    assert_eq!(state(&site), before);
    site.helm(Helm::V3, "get manifest giver").says("PersistentVolumeClaim");
}

#[test]
fn an_object_waits_for_a_taker_that_has_failed() {
    let site = giver_and_taker();
    let before = state(&site);
    stack(&site, &[("giver", ""), ("taker", "values: {tag: broken}")]);
    site.chartup("execute --on-failure rollback-all").exits(4);
    assert_eq!(state(&site), before);
    site.chartup("execute").exits(5);
    assert_eq!(state(&site), before);
    stack(&site, &[("giver", ""), ("taker", "")]);
    assert_eq!(column(&site.json("execute", 0), "result"), ["unchanged", "done"]);
    assert_eq!(state(&site), (before.0, vec!["taker".into()]));
}

#[test]
fn a_release_waits_for_the_version_that_an_operator_adds() {
    let site = Site::new();
    let fields = || strings(&["size"]);
    site.create(crd(fields()));
    chart(&site, "operator", "1.1.0", &[]);
    let resource = with(widget("w", json!({"size": "s"})), json!({"apiVersion": "example.io/v2"}));
    chart(&site, "user", "1.1.0", &[("templates/w.yaml", &yaml(&[resource]))]);
    let operator = ("operator", "install: true, crds: {policy: operator, groups: [example.io]}");
    stack(&site, &[operator, ("user", "install: true")]);

    let log = site.dir.join("log");
    let run = site.command("execute").stderr(std::fs::File::create(&log).unwrap()).spawn().unwrap();
    site.until("the wait", || std::fs::read_to_string(&log).unwrap().contains("waits for an operator"));
    site.patch("CRD/widgets", json!({"spec": crd_in(&[("v1", fields()), ("v2", fields())])["spec"]}));
    Ran::from(run).exits(0);
    assert_eq!(site.get("Widget.v2/w")["spec"]["size"], "s");
}
