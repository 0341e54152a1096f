//! Releases and charts that Helm upgrades without a word.

use serde_json::{Value, json};
use xtask::lab::Helm;

use crate::charts::*;
use crate::site::Site;

#[test]
fn a_field_goes_from_a_release_that_helms_sdk_wrote_under_another_name() {
    let site = Site::new();
    site.chart_of("1.0.0", &[config_map("settings", json!({"a": "1", "b": "1"}))]);
    site.chart_of("1.1.0", &[config_map("settings", json!({"a": "2"}))]);
    site.helm(Helm::V3, "install rel v1.0.0");
    let mut managers = site.get("ConfigMap/settings")["metadata"]["managedFields"].clone();
    managers[0]["manager"] = "terraform-provider-helm_v2.17.0_x5".into();
    site.patch("ConfigMap/settings", json!({"metadata": {"managedFields": managers}}));
    site.chartup("execute rel v1.1.0").exits(0);
    assert_eq!(site.get("ConfigMap/settings")["data"], json!({"a": "2"}));
}

#[test]
fn a_key_with_an_empty_value_stays_and_kept_history_takes_an_install() {
    let site = Site::new();
    for (version, other) in [("1.0.0", "YQ=="), ("1.1.0", "Yg==")] {
        site.chart_of(version, &[json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "data": {"empty": null, "other": other}})]);
    }
    site.helm(Helm::V4, "install rel v1.0.0");
    site.chartup("execute rel v1.1.0").exits(0);
    assert_eq!(site.get("Secret/s")["data"], json!({"empty": "", "other": "Yg=="}));
    site.helm(Helm::V4, "uninstall rel --keep-history");
    site.chartup("execute rel v1.0.0 --install").exits(0);
    assert_eq!(site.statuses().last().unwrap(), "deployed");
}

#[test]
fn a_hook_may_be_of_a_kind_that_an_earlier_hook_brings() {
    let site = Site::new();
    let hook = |object: Value, weight: &str| {
        with(
            object,
            json!({"metadata": {"annotations": {"helm.sh/hook": "pre-install", "helm.sh/hook-weight": weight}}}),
        )
    };
    site.chart_of("1.0.0", &[hook(crd(strings(&["size"])), "1"), hook(widget("w", json!({"size": "s"})), "2")]);
    site.chartup("execute rel v1.0.0 --install").exits(0);
    assert_eq!(site.get("Widget/w")["spec"]["size"], "s");
}
