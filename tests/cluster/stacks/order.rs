//! Stacks that go through.

use serde_json::json;
use xtask::lab::Helm;

use super::{chart, column, deployed, install, stack};
use crate::charts::*;
use crate::site::{Site, codes, finding, image, yaml};

#[test]
fn four_policies_upgrade_from_one_file_and_keep_their_values() {
    let policies =
        [("operator", "groups: [example.io]"), ("chart", "values: {installCRDs: true}"), ("apply", ""), ("none", "")];
    let (site, mut file) = (Site::new(), String::from("releases:\n"));
    let definition = |name: &str, fields: &[&str]| {
        let names = json!({"kind": format!("K{name}"), "plural": format!("{name}s")});
        yaml(&[with(
            crd(strings(fields)),
            json!({"metadata": {"name": format!("{name}s.example.io")}, "spec": {"names": names}}),
        )])
    };
    let settings = |name: &str| {
        format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {{a: {{{{ .Values.own }}}} }} }}")
    };
    for ((policy, keys), plural) in policies.into_iter().zip(["relic", "gadget", "widget", ""]) {
        for (version, fields) in [("1.0.0", &["old"][..]), ("1.1.0", &["old", "new"])] {
            let crd = match policy {
                "chart" => (
                    "templates/crd.yaml",
                    format!("{{{{ if .Values.installCRDs }}}}\n{}{{{{ end }}}}", definition(plural, fields)),
                ),
                "none" => ("README.md", String::new()),
                _ => ("crds/crd.yaml", definition(plural, fields)),
            };
            chart(&site, policy, version, &[(crd.0, &crd.1), ("templates/settings.yaml", &settings(policy))]);
        }
        site.helm(
            Helm::V3,
            &format!("install {policy} {policy}/1.0.0 --set own=boot-{policy},installCRDs={}", policy == "chart"),
        );
        file += &format!("- {{name: {policy}, chart: ../{policy}/1.1.0, crds: {{policy: {policy}, {keys}}} }}\n");
    }
    site.write("deploy/stack.yaml", &file);
    let initial = site.chartup(&format!("init -n {} --config -", site.namespace)).exits(0).omits("boot-");
    let policies_found: Vec<_> =
        initial.stdout.lines().filter_map(|line| line.trim().strip_prefix("policy: ")).collect();
    assert_eq!(policies_found, ["apply", "auto", "auto", "apply"]);

    site.chartup("plan --config deploy/stack.yaml --exit-code").exits(10);
    site.assert_untouched();
    site.chartup("execute --config deploy/stack.yaml").exits(0).says("4 releases changed");
    let is_new = |plural: &str| site.get(&format!("CRD/{plural}"))["spec"].to_string().contains("\"new\"");
    assert_eq!(["relics", "gadgets", "widgets"].map(is_new), [false, true, true]);
    for (policy, _) in policies {
        assert_eq!(site.get(&format!("ConfigMap/{policy}"))["data"]["a"], format!("boot-{policy}"));
    }
    assert_eq!(column(&site.json("execute --config deploy/stack.yaml", 0), "action"), ["skip"; 4]);
}

#[test]
fn a_release_relies_on_what_an_earlier_one_brings() {
    let site = Site::new();
    install(&site, &["base"]);
    let token = yaml(&[config_map("token", json!({"value": "abc"}))]);
    chart(
        &site,
        "base",
        "1.1.0",
        &[("crds/crd.yaml", &yaml(&[crd(strings(&["size"]))])), ("templates/token.yaml", &token)],
    );
    let user = |size: &str| {
        let object = yaml(&[widget("mine", json!({"size": "SIZE"}))]).replace("SIZE", size);
        chart(&site, "user", "1.1.0", &[("templates/widget.yaml", &object)]);
    };
    stack(&site, &[("user", "install: true, needs: [base]"), ("base", "")]);
    user("5");
    assert!(finding(&site.json("execute", 3), "cr-invalid").contains("/user"));
    user("big");
    assert_eq!(codes(&site.json("execute --only user", 3)), ["removed-api"]);
    site.assert_untouched();

    user(r#"{{ (lookup "v1" "ConfigMap" .Release.Namespace "token").data.value }}"#);
    site.chartup("plan --out stack.plan").exits(0).says("only be planned when its turn comes").says("ConfigMap/");
    // The saved plan holds the chart as it was reviewed.
    user("tampered");
    assert_eq!(column(&site.json("execute --plan stack.plan", 0), "name"), ["base", "user"]);
    assert_eq!(site.get("Widget/mine")["spec"]["size"], "abc");
    assert!(codes(&site.json("execute --plan stack.plan", 3)).contains(&"plan-outdated"));
}

#[test]
fn two_releases_may_not_make_the_same_object() {
    let site = Site::new();
    for name in ["a", "b"] {
        chart(&site, name, "1.1.0", &[("templates/shared.yaml", &yaml(&[config_map("shared", json!({}))]))]);
    }
    stack(&site, &[("a", "install: true"), ("b", "install: true")]);
    assert!(finding(&site.json("execute", 3), "foreign-owner").contains("ConfigMap"));
    stack(&site, &[("a", "")]);
    site.chartup("execute").exits(1).says("chartup.yaml:2").says("install: true");
    site.chartup("execute --set a=1").exits(2);
    site.assert_untouched();
}

#[test]
fn one_release_takes_its_entry_under_the_flags() {
    let site = Site::new();
    install(&site, &["a", "b"]);
    site.write("a.yaml", "tag: file");
    stack(&site, &[("a", "valuesFiles: [a.yaml], needs: [b]"), ("b", "values: {tag: entry}")]);
    assert_eq!(site.json("execute a a/1.1.0 --config chartup.yaml", 0)["operation"], "upgrade");
    assert_eq!(deployed(&site), ["a-1.1.0", "b-1.0.0"]);
    site.chartup("execute b --config chartup.yaml --set tag=flag").exits(0);
    assert_eq!(
        ["a", "b"].map(|name| image(&site.get(&format!("Deployment/{name}"))).to_owned()),
        ["example.invalid/file", "example.invalid/flag"]
    );
}

#[test]
fn what_an_earlier_release_writes_is_held_against_a_later_ones_crd() {
    let site = Site::new();
    let definition = |fields: &[&str]| yaml(&[crd(strings(fields))]);
    chart(&site, "operator", "1.0.0", &[("crds/crd.yaml", &definition(&["a", "b"]))]);
    chart(&site, "operator", "1.1.0", &[("crds/crd.yaml", &definition(&["a"]))]);
    let user = |version, spec| chart(&site, "user", version, &[("templates/w.yaml", &yaml(&[widget("mine", spec)]))]);
    site.helm(Helm::V4, "install operator operator/1.0.0");
    stack(&site, &[("user", "install: true"), ("operator", "")]);
    user("1.1.0", json!({"b": "data"}));
    assert!(finding(&site.json("execute --parallel 2", 3), "cr-field-lost").contains("spec.b"));

    site.helm(Helm::V4, "install user user/1.1.0");
    user("1.1.0", json!({"a": "moved"}));
    assert_eq!(
        site.json("execute --parallel 2", 0)["releases"][1]["after"],
        json!([format!("{}/user", site.namespace)])
    );
}

#[test]
fn a_made_up_password_alone_is_no_reason_to_upgrade() {
    let site = Site::new();
    let secret =
        "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {made: {{ randAlpha 9 }}, fixed: same} }";
    chart(&site, "a", "1.1.0", &[("templates/s.yaml", secret), ("crds/crd.yaml", &yaml(&[crd(json!({}))]))]);
    stack(&site, &[("a", "install: true, crds: {policy: none}")]);
    assert_eq!(codes(&site.json("execute", 0)), ["crd-skipped"]);
    assert_eq!(column(&site.json("plan", 0), "action"), ["skip"]);
    site.patch("Secret/s", json!({"stringData": {"fixed": "edited"}}));
    assert_eq!(column(&site.json("plan", 0), "action"), ["upgrade"]);
}
