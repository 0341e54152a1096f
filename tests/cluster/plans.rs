//! What a plan shows, that it writes nothing, and that a saved one is applied as it is.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};
use xtask::lab::Helm;

use crate::charts::*;
use crate::site::{Site, codes, finding};

fn operator() -> Site<'static> {
    let site = Site::new();
    site.fixture("operator");
    site.helm(Helm::V3, "install rel operator/1.0.0 --wait");
    site
}

#[test]
fn a_plan_reads_like_this_and_makes_only_dry_runs() {
    let site = operator();
    let shown = site.chartup("plan rel operator/1.1.0 --set logLevel=debug --exit-code").exits(10).stdout;
    let expected = "\
Upgrade ns/rel: operator 1.0.0 → 1.1.0
Cluster lab (SERVER)
Plan: 2 to create, 3 to change, 1 to delete, 1 unchanged.

  - delete    ConfigMap/legacy
  ↻ restart   Deployment/rel
  ↻ image     example.invalid/operator:1.0.0 → 1.1.0 in Deployment/rel
  + create    CRD/gadgets.ns.test, Gadget/default
  ~ change    ConfigMap/settings, CRD/widgets.ns.test, Deployment/rel
  ~ values    logLevel

CRDs    policy apply: the chart has 2 CRDs in crds/
Hooks   pre-upgrade: Job/check
Backup  1 CRD, with all of its objects
Undo    a failure is rolled back, except for whatever is done by Job/check

  + CRD/gadgets.ns.test
  ~ CRD/widgets.ns.test  (1 field added, 2 other changes)
      ~ storage version v1alpha1 → v1
      ~ v1 added
      + v1alpha1 spec.colour added
  + Gadget/default
      + spec: {\"size\":1}
  ~ ConfigMap/settings
      ~ data.logLevel: info → debug
      + data.workers: \"4\"
  ~ Deployment/rel  (restarts)
      ~ spec.template.spec.containers[app].image: example.invalid/operator:1.0.0 → example.invalid/operator:1.1.0
  - ConfigMap/legacy
  ~ 1 version label
  ~ the release's values
      + logLevel: debug

Plan: 2 to create, 3 to change, 1 to delete, 1 unchanged.
";
    let server = regex::Regex::new(r"https://127\.0\.0\.1:\d+").unwrap();
    assert_eq!(server.replace(&shown, "SERVER").replace(&site.namespace, "ns"), expected);
    site.chartup("plan rel operator/1.1.0 -o markdown").exits(0).says("```diff\n+   CRD/gadgets");
    site.chartup("execute rel operator/1.1.0 --dry-run").exits(0);
    assert!(site.audited_writes().len() >= 5);
    site.assert_untouched();
    assert!(!site.backups().exists());
}

#[test]
fn secrets_show_only_on_request() {
    let site = Site::new();
    let template = "
apiVersion: v1
kind: Secret
metadata: {name: s}
stringData: {dsn: '{{ .Values.database }}', same: unchanged}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: c}
data: {url: 'db://{{ .Values.database }}', apiToken: '{{ .Values.other }}'}
";
    site.chart("1.0.0", &[("templates/all.yaml", template), ("templates/NOTES.txt", "{{ .Values.database }}")]);
    site.helm(Helm::V4, "install rel v1.0.0 --set database=first-hush,other=a");
    let change = "rel v1.0.0 --set database=second-hush";
    site.chartup(&format!("plan {change} --show-secrets")).says("db://second-hush");
    site.chartup(&format!("plan {change}")).says("data.dsn: changed (hidden)").omits("data.same");
    for command in ["plan -o text", "plan -o json", "plan -o markdown", "execute -o json"] {
        site.chartup(&format!("{command} {change}"))
            .exits(0)
            .omits("hush")
            .omits("c2Vjb25kLWh1c2g")
            .omits("Zmlyc3QtaHVzaA");
    }
    site.chartup("values rel").exits(0).omits("hush");
    site.chartup("execute rel v1.0.0").exits(0).says("NOTES").omits("hush");
}

#[test]
fn a_saved_plan_is_applied_as_reviewed_and_only_once() {
    let site = Site::new();
    site.chart_of("1.0.0", &[config_map("a", json!({"generated": "{{ randAlphaNum 20 }}"}))]);
    site.helm(Helm::V4, "install rel v1.0.0");
    let reviewed =
        site.json("plan rel v1.0.0 --regenerate ConfigMap/a --out saved", 0)["changes"][0]["fields"][0]["after"]
            .clone();
    assert_eq!(site.dir.join("saved").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    std::fs::remove_dir_all(site.dir.join("v1.0.0")).unwrap();
    site.chartup("execute --plan saved").exits(0);
    assert_eq!(site.get("ConfigMap/a")["data"]["generated"], reviewed);
    assert_eq!(codes(&site.json("execute --plan saved", 3)), ["plan-outdated"]);

    let text = std::fs::read_to_string(site.dir.join("saved")).unwrap();
    site.write("edited", &text.replace(reviewed.as_str().unwrap(), "other"));
    site.chartup("execute --plan edited").exits(1).says("changed since it was saved");
}

#[test]
fn a_saved_plan_refuses_a_crd_or_data_that_has_changed() {
    let site = Site::new();
    site.chart_with_crd("1.0.0", &crd(strings(&["a", "b"])), &[]);
    site.chart_with_crd("1.1.0", &crd(strings(&["a"])), &[]);
    site.helm(Helm::V4, "install rel v1.0.0");
    site.chartup("plan rel v1.1.0 --out saved").exits(0);
    site.create(widget("late", json!({"b": "data"})));
    assert!(finding(&site.json("execute --plan saved", 3), "cr-field-lost").contains("late"));
    site.delete("Widget/late");
    site.patch("CRD/widgets", json!({"spec": {"names": {"categories": Value::from(vec!["shop"])}}}));
    assert!(finding(&site.json("execute --plan saved", 3), "plan-outdated").contains("has changed"));
    site.assert_untouched();
}

#[test]
fn a_saved_plan_overwrites_no_later_edit_and_collects_no_later_claim() {
    let site = Site::new();
    site.chart_of("1.0.0", &[config_map("a", json!({"a": "1", "b": "1"})), config_map("owner", json!({}))]);
    site.chart_of("1.1.0", &[config_map("a", json!({"a": "2", "b": "1"}))]);
    site.helm(Helm::V4, "install rel v1.0.0");
    site.chartup("plan rel v1.1.0 --out saved").exits(0);
    site.patch("ConfigMap/a", json!({"data": {"b": "hotfix", "theirs": "1"}}));
    assert!(finding(&site.json("execute --plan saved", 3), "plan-outdated").contains("has been edited"));
    site.patch("ConfigMap/a", json!({"data": {"b": "1"}}));
    site.create(owned_by(claim("1Gi"), &site.get("ConfigMap/owner")));
    site.chartup("execute --plan saved").exits(0).says("stays without its owner");
}

#[test]
fn a_saved_plan_looks_again_at_the_objects_that_it_found_unchanged() {
    let site = Site::new();
    site.chart_of("1.0.0", &["edited", "deleted", "same"].map(|name| config_map(name, json!({"a": "1"}))));
    site.helm(Helm::V4, "install rel v1.0.0");
    site.chartup("plan rel v1.0.0 --out saved").exits(0);
    site.patch("ConfigMap/edited", json!({"data": {"a": "hotfix"}}));
    assert!(finding(&site.json("execute --plan saved", 3), "plan-outdated").contains("has been edited"));
    site.patch("ConfigMap/edited", json!({"data": {"a": "1"}}));
    site.delete("ConfigMap/deleted");
    assert!(finding(&site.json("execute --plan saved", 0), "drift").contains("deleted"));
    assert_eq!(site.get("ConfigMap/deleted")["data"]["a"], "1");
    assert!(!site.audited_writes().iter().any(|write| write.contains("/same")));
}
