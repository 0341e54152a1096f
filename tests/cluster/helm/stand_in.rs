//! `chartup helm` beside both Helms.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};
use xtask::lab::Helm;

use super::{command, stand_in};
use crate::charts::*;
use crate::site::{Ran, Site, yaml};

const SETTINGS: &str =
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {all: {{ toJson .Values | quote }} }}";

/// One after the other, on one release.
const LINES: [&str; 16] = [
    "upgrade rel v1.0.0",
    "upgrade --install=true rel v1.0.0 --set a=5 --labels team=",
    "--timeout 0 upgrade rel v1.1.0",
    "upgrade rel v1.0.0 -f b.yaml --timeout 1m --timeout 1.5m --hide-notes",
    "upgrade rel v1.1.0 --reuse-values --set c=1",
    "--namespace NS upgrade rel v1.1.0 --reset-then-reuse-values --set b=null,d=x",
    "upgrade rel v1.0.0 --reset-values --reuse-values --description -why",
    "upgrade rel v1.1.0 --set a=9 --dry-run=server",
    "upgrade rel v1.1.0 --set refuse=true",
    "upgrade rel v1.1.0 --no-such-flag",
    "rollback rel 3",
    "rollback rel --wait=false",
    "rollback rel 99",
    "upgrade rel v1.2.0 --history-max 3",
    "upgrade rel v1.2.0 --set tag=missing --atomic --timeout 2s",
    "uninstall rel",
];

fn site_with_charts() -> Site<'static> {
    let site = Site::new();
    let settings = format!("{SETTINGS}{{{{ if .Values.refuse }}}}{{{{ fail \"refused\" }}}}{{{{ end }}}}");
    let workload = format!("{{{{ if .Values.tag }}}}{}{{{{ end }}}}", yaml(&[deployment("{{ .Values.tag }}")]));
    for (version, values) in [("1.0.0", "a: 1\nold: 1"), ("1.1.0", "a: 2\nold: 2\nnew: 2"), ("1.2.0", "a: 3")] {
        site.chart(
            version,
            &[
                ("values.yaml", values),
                ("templates/settings.yaml", &settings),
                ("templates/workload.yaml", &workload),
                ("templates/NOTES.txt", "a is {{ .Values.a }}\n"),
            ],
        );
    }
    site.write("b.yaml", "b: 2");
    site
}

/// What a caller sees of a command, and what the release is afterwards.
fn seen(site: &Site, ran: Ran) -> Value {
    let values = Ran::of(site.helm_command(Helm::V4, "get values rel -o json")).stdout;
    let printed = ran.stdout.lines().filter(|line| !line.starts_with("LAST DEPLOYED") && ran.code == Some(0));
    let printed = Vec::from_iter(printed.map(|line| line.replace(&site.namespace, "NS")));
    let (settings, workloads) =
        (site.find("ConfigMap/settings").map(|it| it["data"].clone()), site.list("Deployment").len());
    json!({"exit": ran.code, "printed": printed, "values": values, "statuses": site.statuses(), "settings": settings, "workloads": workloads})
}

fn agrees_with(helm: Helm) {
    let (theirs, ours) = (site_with_charts(), site_with_charts());
    for line in LINES {
        let expected = seen(&theirs, Ran::of(theirs.helm_command(helm, &line.replace("NS", &theirs.namespace))));
        let mut run = command(&ours, helm, &line.replace("NS", &ours.namespace));
        run.env("CHARTUP_ALLOW", "version-downgrade");
        let ran = Ran::of(run);
        let said = ran.stderr.clone();
        assert_eq!(seen(&ours, ran), expected, "{line}\n{said}");
    }
}

#[test]
fn it_agrees_with_helm_3() {
    agrees_with(Helm::V3);
}

#[test]
fn it_agrees_with_helm_4() {
    agrees_with(Helm::V4);
}

#[test]
fn it_waits_only_when_asked_and_frees_a_pending_release_by_a_rollback() {
    let site = site_with_charts();
    let record = stand_in(&site, Helm::V4, "upgrade -i rel v1.0.0 -o json").exits(0).json();
    assert_eq!((&record["version"], &record["info"]["status"]), (&json!(1), &json!("deployed")));
    stand_in(&site, Helm::V4, "upgrade rel v1.1.0 --set tag=broken").exits(0);
    stand_in(&site, Helm::V4, "upgrade rel v1.1.0 --set tag=missing --wait --timeout 1s")
        .exits(1)
        .says("Error: UPGRADE FAILED: ");
    assert_eq!(site.statuses(), ["superseded", "deployed", "failed"]);
    stand_in(&site, Helm::V4, "rollback rel 1").exits(0);

    site.killed("execute rel v1.1.0", |request| request.path().contains("/configmaps/"));
    stand_in(&site, Helm::V4, "upgrade rel v1.1.0")
        .exits(1)
        .says("another operation (install/upgrade/rollback) is in progress");
    assert_eq!(stand_in(&site, Helm::V4, "rollback rel").exits(0).stdout, "Rollback was a success! Happy Helming!\n");
    assert_eq!(site.statuses().last().unwrap(), "deployed");
}

#[test]
fn the_release_that_it_prints_shows_secrets_only_when_asked() {
    let site = Site::new();
    let data = json!({"p": "{{ .Values.word }}"});
    site.chart_of(
        "1.0.0",
        &[json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": data})],
    );
    let install =
        |flags: &str| stand_in(&site, Helm::V4, &format!("upgrade -i rel v1.0.0 --set word=open-sesame {flags}"));
    site.write("v1.0.0/values.yaml", "password: by-default");
    site.write("v1.0.0/tls.key", "private");
    let settings = config_map("c", json!({"file": "basic_auth:\n  password: within-a-file\n"}));
    site.write("v1.0.0/templates/settings.yaml", &helmchart::yaml::to_string(&settings));
    for flags in ["--dry-run", "--dry-run -o json", "-o yaml"] {
        install(flags).exits(0).omits("open-sesame").omits("by-default").omits("cHJpdmF0ZQ").omits("within-a-file");
    }
    assert_eq!(install("-o json --show-secrets").exits(0).json()["config"]["word"], "open-sesame");
}

#[test]
fn a_diff_tells_changes_from_blockers_and_a_variable_waives_those() {
    let site = Site::new();
    let secret = |password: &str| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"p": password}});
    site.chart_of("1.0.0", &[claim("1Gi"), secret("first-password"), config_map("c", json!({"k": "before"}))]);
    site.chart_of("1.1.0", &[secret("second-password"), config_map("c", json!({"k": "after"}))]);
    let diff = |line: &str, waiver: &str| {
        let mut diff = command(&site, Helm::V3, &format!("diff upgrade rel {line} --detailed-exitcode --context 3"));
        diff.env("CHARTUP_ALLOW", waiver);
        Ran::of(diff).omits("-password")
    };
    diff("v1.0.0", "").exits(1).says("has no deployed releases");
    diff("v1.0.0 --allow-unreleased --color", "").exits(2).says("\x1b[");
    stand_in(&site, Helm::V3, "upgrade -i rel v1.0.0 --dry-run").exits(0).says("# HIDDEN").omits("-password");
    site.helm(Helm::V3, "install rel v1.0.0");
    assert_eq!(diff("v1.0.0", "").exits(0).stdout, "");
    diff("v1.1.0", "").exits(1).says("CHARTUP_ALLOW=data-deleted");
    stand_in(&site, Helm::V3, "--timeout 5m upgrade rel v1.1.0").exits(1).says("data-deleted");
    stand_in(&site, Helm::V3, "upgrade -i other v1.0.0 -n absent --dry-run").exits(0);
    diff("v1.1.0 --no-such-flag", "").exits(1);
    diff("v1.1.0", "drift, data-deleted").exits(2).says("before → after");
    diff("v1.1.0 --suppress Secret,configmap", "data-deleted").exits(2).omits("before → after");
    assert_eq!(diff("v1.1.0 --output json", "data-deleted").exits(2).json().as_array().unwrap().len(), 3);
    site.assert_untouched();
}

#[test]
fn a_plugin_post_renders_for_helm_4_and_a_helm_that_leads_back_is_named() {
    let site = site_with_charts();
    let script = |path: &str, body: &str| {
        site.write(path, &format!("#!/bin/sh\n{body}\n"));
        std::fs::set_permissions(site.dir.join(path), PermissionsExt::from_mode(0o755)).unwrap();
    };
    script("plugins/rename/run", "sed \"s/name: settings/name: $HELM_PLUGIN_NAME-$1/\"");
    let runtime = json!({"platformCommand": [{"command": "${HELM_PLUGIN_DIR}/run"}]});
    let plugin = json!({"apiVersion": "v1", "name": "rename", "version": "1.0.0", "type": "postrenderer/v1", "runtime": "subprocess", "runtimeConfig": runtime});
    site.write("plugins/rename/plugin.yaml", &plugin.to_string());
    let mut install = command(&site, Helm::V4, "upgrade -i rel v1.0.0 --post-renderer rename --post-renderer-args it");
    install.env("HELM_PLUGINS", site.dir.join("plugins"));
    Ran::of(install).exits(0);
    site.get("ConfigMap/rename-it");

    script("loop", &format!("exec '{}' helm \"$@\"", env!("CARGO_BIN_EXE_chartup")));
    let mut list = site.command("helm list");
    list.env("CHARTUP_HELM", site.dir.join("loop"));
    Ran::of(list).exits(1).says("leads back to chartup");
}

#[test]
fn a_plugin_that_calls_helm_comes_back_to_the_stand_in() {
    for helm in Helm::BOTH {
        let site = site_with_charts();
        let plugin = json!({"name": "wrap", "version": "1.0.0", "platformCommand": [{"command": "$HELM_BIN"}]});
        site.write("plugins/wrap/plugin.yaml", &plugin.to_string());
        let template = command(&site, helm, "");
        std::os::unix::fs::symlink(template.get_program(), site.dir.join("chartup-helm")).unwrap();
        let mut upgrade = std::process::Command::new(site.dir.join("chartup-helm"));
        upgrade.env_clear().envs(template.get_envs().filter_map(|(name, value)| Some((name, value?))));
        upgrade.current_dir(&site.dir).env("HELM_PLUGINS", site.dir.join("plugins"));
        upgrade.args(["wrap", "upgrade", "--install", "rel", "v1.0.0"]);
        Ran::of(upgrade).exits(0).says("Backup: ");
    }
}
