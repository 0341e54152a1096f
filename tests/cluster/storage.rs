//! Moves of stored objects that the server would refuse, and CRDs that serve nothing.

use serde_json::{Value, json};
use xtask::lab::Helm;
use xtask::tools::kubernetes_minor;

use crate::charts::*;
use crate::site::{Site, codes, finding};

fn installed(crd: &Value) -> Site<'static> {
    let site = Site::new();
    site.chart_with_crd("1.0.0", crd, &[]);
    site.helm(Helm::V4, "install rel v1.0.0");
    site.until("the CRD", || site.find("Widget").is_some());
    site.create(widget("w", json!({"a": "long"})));
    site
}

fn served(crd: Value, version: usize, is_served: bool) -> Value {
    let mut crd = crd;
    crd["spec"]["versions"][version]["served"] = is_served.into();
    crd
}

#[test]
fn a_move_that_a_transition_rule_would_fail_is_not_started() {
    let site = installed(&crd(strings(&["a"])));
    let mut new = crd_in(&[("v2", strings(&["a", "b"]))]);
    new["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["x-kubernetes-validations"] =
        json!([{"rule": "self.b == oldSelf.b", "message": "b is fixed"}]);
    site.chart_with_crd("1.1.0", &new, &[]);
    assert!(finding(&site.json("execute rel v1.1.0 --migrate-storage", 3), "rejected").contains("b is fixed"));
    site.assert_untouched();
    // The server agrees.
    site.chartup("execute rel v1.1.0 --migrate-storage --allow rejected").exits(4).says("b is fixed");
}

#[test]
fn an_invalid_object_moves_only_on_a_server_that_ratchets() {
    let site = installed(&crd(strings(&["a"])));
    let short = json!({"a": {"type": "string", "maxLength": 2}});
    site.chart_with_crd("1.1.0", &crd_in(&[("v1", short.clone()), ("v2", short)]), &[]);
    site.chartup("execute rel v1.1.0 --allow cr-invalid").exits(0);
    let (by_plan, by_server) = if kubernetes_minor() >= 30 { (0, 0) } else { (3, 1) };
    let mut write = site.lab.kubectl();
    write.args(["label", "-n", &site.namespace, "--dry-run=server", &site.localise("widgets.example.io/w"), "a=b"]);
    crate::site::Ran::of(write).exits(by_server);
    site.chartup("migrate --storage widgets.example.io").exits(by_plan);
}

#[test]
fn a_storage_version_that_the_chart_does_not_serve_stays_unserved() {
    let site = installed(&crd(strings(&["a"])));
    site.chart_with_crd("1.1.0", &served(crd_in(&[("v1", strings(&["a"])), ("v2", strings(&["a"]))]), 1, false), &[]);
    site.chartup("execute rel v1.1.0 --migrate-storage").exits(0);
    let live = site.get("CRD/widgets");
    assert_eq!(
        (&live["spec"]["versions"][1]["served"], &live["status"]["storedVersions"]),
        (&json!(false), &json!(["v2"]))
    );
    assert_eq!(site.get("Widget/w")["spec"]["a"], "long");
}

#[test]
fn a_retired_crd_stops_only_what_could_hurt_its_objects() {
    let site = installed(&crd(strings(&["a"])));
    let retired = |fields| served(crd(strings(fields)), 0, false);
    site.chart_with_crd("1.1.0", &retired(&["a"]), &[]);
    site.chartup("execute rel v1.1.0 --allow crd-unusable").exits(0);
    site.chart_with_crd("1.1.1", &retired(&["a"]), &[config_map("a", json!({}))]);
    let run = site.json("execute rel v1.1.1", 0);
    assert!(finding(&run, "backup-incomplete").contains(r#""severity":"note""#));
    assert_eq!(
        site.json(&format!("backup show {}", run["id"].as_str().unwrap()), 0)["lacking"][0]["reason"],
        "it serves no version"
    );

    site.chart_with_crd("1.1.2", &retired(&["b"]), &[]);
    assert_eq!(codes(&site.json("execute rel v1.1.2", 3))[..2], ["backup-incomplete", "cr-field-lost"]);
    site.chartup("execute rel v1.0.0 --allow version-downgrade").exits(0);
    assert_eq!(site.get("Widget/w")["spec"]["a"], "long");
}
