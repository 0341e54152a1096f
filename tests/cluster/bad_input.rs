//! What goes wrong before the first write gets one message with a hint, and changes nothing.

use serde_json::json;
use xtask::lab::Helm;

use crate::charts::*;
use crate::site::{Ran, Site};

#[test]
fn each_obstacle_is_named_and_nothing_is_changed() {
    let site = Site::new();
    site.chart_of("1.0.0", &[config_map("a", json!({"a": "1"}))]);
    site.helm(Helm::V4, "install rel v1.0.0");
    site.chart("2.0.0", &[("templates/a.yaml", "a: {{ .Values.no.such }}")]);
    site.chart("2.0.1", &[("templates/a.yaml", "a: {{ frobnicate }}")]);
    site.chart("2.0.2", &[("Chart.yaml", "name: [")]);
    site.chart_of("2.0.3", &[config_map("a/../b", json!({}))]);
    site.write("file", "");
    let closed_port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let kubeconfig = std::fs::read_to_string(site.lab.kubeconfig()).unwrap();
    site.write("closed", &kubeconfig.replace(&site.lab.url(), &format!("https://127.0.0.1:{closed_port}")));

    for (line, cause, hint) in [
        ("rel v1.0.0 --kubeconfig closed", "cannot reach the cluster", "--kube-context"),
        ("rel v1.0.0 --kube-context nowhere", "no context", "lab"),
        ("rel v1.0.0 --kube-context user-1", "forbidden", "permission"),
        ("other v1.0.0", "there is no release other", "--install"),
        ("a,b=c v1.0.0", "not a release name", "lower-case"),
        ("rel v2.0.0", "templates/a.yaml", "no"),
        ("rel v2.0.1", "frobnicate", ""),
        ("rel v2.0.2", "Chart.yaml", ""),
        ("rel v2.0.3", "cannot name a ConfigMap", "chartup template"),
        ("rel v1.0.0 --backup-dir file/below", "the backup failed", "--backup-dir"),
        ("rel v1.0.0 --set a=(hidden)", "not the secret", "--show-secrets"),
        ("rel v1.0.0 --recreate ConfigMap/typo", "no such object", "as the plan does"),
    ] {
        let error = &site.json(&format!("execute {line}"), 1)["error"];
        assert!(error["message"].as_str().unwrap().contains(cause), "{line}: {error}");
        assert!(error["hint"].as_str().is_some_and(|text| text.contains(hint)), "{line}: {error}");
    }
    site.assert_untouched();
}

#[test]
fn wrong_usage_is_still_one_json_document() {
    let site = Site::new();
    for line in [
        "execute",
        "execute rel chart --timeout 5",
        "plan rel chart --allow nonsense",
        "execute rel chart --reuse-values",
        "execute --plan a --set b=c",
    ] {
        assert_eq!(site.json(line, 2)["findings"], json!([]));
    }
}

#[test]
fn a_disk_that_fills_during_the_backup_changes_nothing() {
    let site = Site::new();
    site.chart_with_crd("1.0.0", &crd(strings(&["a"])), &[]);
    site.chart_with_crd("1.1.0", &crd(strings(&["a", "b"])), &[]);
    site.helm(Helm::V4, "install rel v1.0.0");
    site.create(widget("large", json!({"a": "x".repeat(200_000)})));
    // A limit on the size of files fails a write as a full disk does, and needs no privilege.
    let chartup = site.command("");
    let mut limited = std::process::Command::new("/bin/sh");
    limited.args(["-c", "trap '' XFSZ; ulimit -f 64; exec \"$0\" execute rel v1.1.0"]).arg(chartup.get_program());
    limited.env_clear().envs(chartup.get_envs().map(|(name, value)| (name, value.unwrap()))).current_dir(&site.dir);
    Ran::of(limited).exits(1).says("the backup failed, so nothing was changed");
    site.assert_untouched();
    assert_eq!(std::fs::read_dir(site.backups()).unwrap().count(), 0);
}
