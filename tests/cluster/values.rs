//! Which values a release keeps from run to run, and how they render.

use serde_json::json;
use xtask::lab::Helm;

use crate::charts::*;
use crate::site::{Site, codes, finding};

/// A site with a chart that has these defaults and prints this.
fn printing(defaults: &str, expression: &str) -> Site<'static> {
    let site = Site::new();
    chart(&site, "1.0.0", defaults, expression);
    site
}

fn chart(site: &Site, version: &str, defaults: &str, expression: &str) {
    let template = format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a}}\ndata:\n  all: '{expression}'\n");
    site.chart(version, &[("values.yaml", defaults), ("templates/a.yaml", &template)]);
}

fn printed(site: &Site) -> String {
    site.get("ConfigMap/a")["data"]["all"].as_str().unwrap().into()
}

#[test]
fn a_key_goes_with_its_line_in_the_file_and_others_are_named() {
    let site = printing("", "{{ toJson .Values }}");
    site.write("prod.yaml", "debug: true\nsize: 2\n");
    site.helm(Helm::V3, "install rel v1.0.0 -f prod.yaml --set id=boot");
    site.write("prod.yaml", "size: 2\n");
    let plan = site.json("plan rel v1.0.0 -f prod.yaml", 0);
    assert_eq!(Vec::from_iter(plan["findings"].as_array().unwrap().iter().map(|it| &it["key"])), ["debug", "id"]);

    site.write("prod.yaml", "debug: true\nsize: 2\n");
    site.chartup("execute rel v1.0.0 -f prod.yaml").exits(0);
    site.chartup("execute rel v1.0.0 --set size=3").exits(0);
    site.write("prod.yaml", "");
    site.chartup("execute rel v1.0.0 -f ./prod.yaml").exits(0).says("debug has left prod.yaml");
    assert_eq!(printed(&site), r#"{"id":"boot","size":3}"#);
    assert_eq!(site.helm(Helm::V4, "get values rel -o json").json(), json!({"id": "boot", "size": 3}));
}

#[test]
fn an_entry_of_a_stack_is_a_source_and_may_be_the_whole_truth() {
    let site = printing("", "{{ toJson .Values }}");
    site.helm(Helm::V4, "install rel v1.0.0 --set id=boot");
    site.write("extra.yaml", "b: 1\n");
    for (stack, expected) in [
        (
            "releases: [{name: rel, chart: ./v1.0.0, values: {a: 1}, valuesFiles: [extra.yaml]}]",
            r#"{"a":1,"b":1,"id":"boot"}"#,
        ),
        ("releases: [{name: rel, chart: ./v1.0.0, values: {c: 1}}]", r#"{"c":1,"id":"boot"}"#),
        ("resetValues: true\nreleases: [{name: rel, chart: ./v1.0.0, values: {c: 1}}]", r#"{"c":1}"#),
    ] {
        site.write("chartup.yaml", stack);
        site.chartup("execute").exits(0);
        assert_eq!(printed(&site), expected);
    }
}

#[test]
fn carried_numbers_render_as_before_and_a_null_as_in_a_first_install() {
    let lines = "{{ .Values.flag }}\n    {{ .Values.file }}\n\n    {{ eq .Values.count 3 }} {{ .Values.limit }}";
    let site = printing("limit: default", lines);
    site.write("v.yaml", "file: 2000000\n");
    site.helm(Helm::V4, "install rel v1.0.0 -f v.yaml --set flag=1000000,count=3,limit=mine");
    assert_eq!(printed(&site), "1000000 2e+06\ntrue mine");
    for _ in 0..2 {
        site.chartup("execute rel v1.0.0 --set limit=null").exits(0);
        assert_eq!(printed(&site), "1000000 2e+06\ntrue ");
    }
}

#[test]
fn a_refused_value_that_is_only_carried_comes_with_the_flag_that_mends_it() {
    let site = printing("logs: info\nport: 1", "{{ .Values.logs }}");
    site.helm(Helm::V4, "install rel v1.0.0 --set logs=debug,port=2");
    chart(&site, "2.0.0", "log: info\nport: a", "{{ .Values.log }}");
    let schema = json!({"additionalProperties": false, "properties": {"log": {}, "port": {"type": "string"}}});
    site.write("v2.0.0/values.schema.json", &schema.to_string());
    site.chartup("plan rel v2.0.0").exits(1).says("--rename-value logs=log").says("--unset port");
    site.chartup("execute rel v2.0.0 --rename-value logs=log --unset port").exits(0);
    assert_eq!(printed(&site), "debug");
}

#[test]
fn a_subchart_under_a_new_alias_is_followed_by_the_manifest_alone() {
    let site = Site::new();
    for (version, alias) in [("1.0.0", "redis"), ("1.1.0", "valkey")] {
        let dependencies = format!("dependencies: [{{name: cache, version: 1.0.0, alias: {alias}}}]");
        let template = config_map("{{ .Chart.Name }}", json!({"size": "{{ .Values.size }}"})).to_string();
        site.chart(
            version,
            &[
                ("Chart.yaml", &format!("apiVersion: v2\nname: app\nversion: {version}\n{dependencies}")),
                ("charts/cache/Chart.yaml", "apiVersion: v2\nname: cache\nversion: 1.0.0"),
                ("charts/cache/values.yaml", "size: small"),
                ("charts/cache/templates/a.yaml", &template),
            ],
        );
    }
    site.helm(Helm::V3, "install rel v1.0.0 --set redis.size=large");
    assert!(finding(&site.json("plan rel v1.1.0", 0), "value-unused").contains("--rename-value redis=valkey"));
}

#[test]
fn a_plan_names_its_cluster_and_shows_the_servers_warnings() {
    let site = Site::new();
    site.kubectl(&format!("label namespace {} pod-security.kubernetes.io/warn=restricted", site.namespace));
    site.chart_of("1.0.0", &[deployment("1")]);
    let plan = site.json("plan rel v1.0.0 --install", 0);
    assert_eq!(codes(&plan), ["server-warning"]);
    assert!(finding(&plan, "server-warning").contains("PodSecurity"));
    site.chartup("plan rel v1.0.0 --install").exits(0).says(plan["cluster"]["server"].as_str().unwrap());
}

#[test]
fn a_rollback_to_helms_revision_does_not_take_a_subcharts_crd_for_dropped() {
    let site = Site::new();
    for version in ["1.0.0", "1.1.0"] {
        let (crd, settings) = (crd(strings(&["a"])).to_string(), config_map("a", json!({"v": version})).to_string());
        let subchart = ("charts/sub/Chart.yaml", "apiVersion: v2\nname: sub\nversion: 1.0.0");
        site.chart(version, &[subchart, ("charts/sub/crds/a.json", &crd), ("templates/a.yaml", &settings)]);
    }
    site.helm(Helm::V4, "install rel v1.0.0");
    site.chartup("execute rel v1.1.0 --backup-dir elsewhere").exits(0);
    assert!(!codes(&site.json("rollback rel --dry-run", 0)).contains(&"crd-kept"));
}
