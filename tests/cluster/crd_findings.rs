//! Each finding about CRDs and their objects: where it fires, and a near miss where it does not.

use serde_json::{Value, json};
use xtask::lab::Helm;

use crate::charts::*;
use crate::site::{Site, codes, finding, yaml};

const NONE: [&str; 0] = [];

fn installed(crd: &Value, objects: &[Value]) -> Site<'static> {
    let site = Site::new();
    site.chart_with_crd("1.0.0", crd, objects);
    site.helm(Helm::V4, "install rel v1.0.0");
    site
}

#[track_caller]
fn plan(site: &Site, crd: &Value, objects: &[Value], exit: i32) -> Value {
    site.chart_with_crd("1.1.0", crd, objects);
    site.json("plan rel v1.1.0", exit)
}

#[test]
fn cr_field_lost_or_only_a_schema_change() {
    let all = with(strings(&["used", "unused"]), json!({"defaulted": {"type": "string", "default": "x"}}));
    let site = installed(&crd(all.clone()), &[]);
    site.create(widget("uses", json!({"used": "data"})));
    site.create(widget("bare", json!({})));
    let lost = finding(&plan(&site, &crd(with(all.clone(), json!({"used": null}))), &[], 3), "cr-field-lost");
    assert!(lost.contains("spec.used") && lost.contains(&format!("[\"Widget/{}/uses\"]", site.namespace)), "{lost}");
    assert!(
        finding(&plan(&site, &crd(strings(&["used"])), &[], 0), "crd-schema-change").contains("none of its 2 objects")
    );
    assert_eq!(codes(&plan(&site, &crd(with(all, strings(&["added"]))), &[], 0)), NONE);
    site.patch("Widget/bare", json!({"spec": {"defaulted": "chosen"}}));
    assert!(finding(&plan(&site, &crd(strings(&["used"])), &[], 3), "cr-field-lost").contains("spec.defaulted"));
}

#[test]
fn an_object_that_the_chart_renders_is_judged_by_its_new_manifest() {
    let site = installed(&crd(strings(&["old"])), &[widget("own", json!({"old": "a"}))]);
    assert_eq!(
        codes(&plan(&site, &crd(strings(&["new"])), &[widget("own", json!({"new": "a"}))], 0)),
        ["crd-schema-change"]
    );
    assert_eq!(
        codes(&plan(&site, &crd(strings(&["new"])), &[widget("own", json!({"new": 1}))], 3)),
        ["cr-invalid", "crd-schema-change"]
    );
    site.chart_with_crd("1.1.0", &crd(strings(&["new"])), &[widget("own", json!({"new": "a"}))]);
    site.chartup("execute rel v1.1.0").exits(0);
    assert_eq!(site.get("Widget/own")["spec"], json!({"new": "a"}));
}

#[test]
fn cr_defaulted_and_a_crd_that_serves_nothing() {
    let site = installed(&crd(strings(&["policy"])), &[]);
    let defaulted = crd(json!({"policy": {"type": "string", "default": "Delete"}}));
    site.create(widget("set", json!({"policy": "Keep"})));
    assert_eq!(codes(&plan(&site, &defaulted, &[], 0)), NONE);
    site.create(widget("unset", json!({})));
    assert!(finding(&plan(&site, &defaulted, &[], 0), "cr-defaulted").contains("spec.policy"));

    let mut unserved = crd(strings(&["policy"]));
    unserved["spec"]["versions"][0]["served"] = false.into();
    assert!(finding(&plan(&site, &unserved, &[], 3), "crd-unusable").contains("serve no version"));
}

#[test]
fn cr_invalid() {
    let sized = |rules: Value| crd(json!({"size": with(json!({"type": "integer"}), rules)}));
    let site = installed(&sized(json!({})), &[]);
    site.create(widget("large", json!({"size": 9})));
    let rule = |rule: &str| json!({"x-kubernetes-validations": [{"rule": rule}]});
    for stricter in [json!({"type": "string"}), json!({"maximum": 8}), rule("self < 9")] {
        assert!(finding(&plan(&site, &sized(stricter), &[], 3), "cr-invalid").contains("spec.size"));
    }
    for harmless in [json!({"maximum": 9}), rule("self < 10")] {
        assert_eq!(codes(&plan(&site, &sized(harmless), &[], 0)), ["crd-schema-change"]);
    }
    // What is invalid already is not the next upgrade's doing.
    site.chart_with_crd("1.1.0", &sized(json!({"maximum": 8})), &[]);
    site.chartup("execute rel v1.1.0 --allow cr-invalid").exits(0);
    assert_eq!(codes(&plan(&site, &sized(json!({"maximum": 8, "minimum": 1})), &[], 0)), ["crd-schema-change"]);
}

#[test]
fn crd_stored_version_and_scope() {
    let version = |name| (name, strings(&["a"]));
    let site = installed(&crd_in(&[version("v1beta1"), version("v1")]), &[]);
    assert!(
        finding(&plan(&site, &crd_in(&[version("v1beta1")]), &[], 3), "crd-stored-version")
            .contains("--migrate-storage")
    );
    assert_eq!(codes(&plan(&site, &crd_in(&[version("v1")]), &[], 0)), ["crd-schema-change"]);
    let clustered = with(crd_in(&[version("v1")]), json!({"spec": {"scope": "Cluster"}}));
    assert!(finding(&plan(&site, &clustered, &[], 3), "immutable-field").contains("spec.scope"));
}

#[test]
fn crd_kept_unless_it_only_moves() {
    let site = Site::new();
    site.chart_of("1.0.0", &[crd(strings(&["a"]))]);
    site.helm(Helm::V3, "install rel v1.0.0 --wait");
    let created = site.create(widget("a", json!({"a": "data"})));
    site.chart_of("1.1.0", &[]);
    assert_eq!(codes(&site.json("plan rel v1.1.0", 0)), ["crd-kept"]);
    // From the templates to crds/, where Helm would delete it, and back again.
    site.chart_with_crd("1.1.0", &crd(strings(&["a", "b"])), &[]);
    site.chart_of("1.2.0", &[crd(strings(&["a", "b", "c"]))]);
    for version in ["1.1.0", "1.2.0"] {
        assert_eq!(codes(&site.json(&format!("execute rel v{version}"), 0)), NONE);
        assert_eq!(site.get("Widget/a"), created);
    }
}

#[test]
fn crd_shared() {
    let marked = |fields: &[&str], version: &str| {
        with(crd(strings(fields)), json!({"metadata": {"annotations": {"app.kubernetes.io/version": version}}}))
    };
    let site = installed(&marked(&["a", "b"], "2.0.0"), &[]);
    assert_eq!(codes(&plan(&site, &marked(&["a", "b", "c"], "3.0.0"), &[], 0)), NONE);
    site.chart("0.1.0", &[("templates/a.yaml", &yaml(&[widget("theirs", json!({"a": "1"}))]))]);
    site.helm(Helm::V4, "install user v0.1.0");
    assert!(finding(&site.json("plan rel v1.1.0", 0), "crd-shared").contains("/user uses"));
    assert_eq!(codes(&site.json("plan rel v1.0.0", 0)), NONE);

    site.helm(Helm::V4, "uninstall user");
    let older = plan(&site, &marked(&["a"], "1.0.0"), &[], 0);
    assert!(finding(&older, "crd-shared").contains("is left as it is") && older["changes"] == json!([]));
    assert!(finding(&site.json("plan rel v1.1.0 --crd-policy apply", 0), "crd-shared").contains("is older (1.0.0)"));
}

#[test]
fn crd_unusable() {
    let site = installed(&crd(strings(&["a"])), &[]);
    let converted = converted_by(crd_in(&[("v2", strings(&["b"])), ("v1", strings(&["a"]))]), &site.namespace);
    assert!(finding(&plan(&site, &converted, &[], 3), "crd-unusable").contains("neither live nor rendered"));
    assert_eq!(codes(&plan(&site, &converted, &[converter()], 0)), NONE);

    site.create(with(widget("held", json!({})), json!({"metadata": {"finalizers": ["example.io/hold"]}})));
    site.delete("CRD/widgets");
    assert!(finding(&site.json("plan rel v1.0.0", 3), "crd-unusable").contains("being deleted"));
    site.patch("Widget/held", json!({"metadata": {"finalizers": null}}));
}

#[test]
fn what_only_a_conversion_webhook_can_tell_is_not_checked() {
    let site = Site::new();
    let converted =
        |v2: &[&str]| converted_by(crd_in(&[("v2", strings(v2)), ("v1", strings(&["a"]))]), &site.namespace);
    site.chart_with_crd("1.0.0", &converted(&["b", "c"]), &[converter()]);
    site.helm(Helm::V3, "install rel v1.0.0");
    site.create(widget("a", json!({"a": "data"})));
    let planned = plan(&site, &converted(&["b"]), &[converter()], 0);
    assert!(
        finding(&planned, "not-checked").contains("webhook is down")
            && finding(&planned, "crd-schema-change").contains("as far as")
    );
    site.delete("Widget/a");
}
