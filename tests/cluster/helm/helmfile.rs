//! The real helmfile, with the stand-in for its Helm.

use std::process::Command;

use serde_json::json;
use xtask::lab::Helm;

use crate::charts::*;
use crate::site::{Ran, Site};

#[test]
fn helmfile_diffs_applies_syncs_and_destroys_through_it() {
    let site = Site::new();
    site.fixture("database");
    site.chart_with_crd("1.0.0", &crd(strings(&["size"])), &[]);
    site.chart_with_crd("1.1.0", &crd(strings(&["size", "note"])), &[]);
    site.chart_of("2.0.0", &[widget("w", json!({"size": "{{ .Values.size }}"}))]);
    let ours = super::command(&site, Helm::V4, "");
    std::os::unix::fs::symlink(ours.get_program(), site.dir.join("chartup-helm")).unwrap();
    let program = xtask::tools::helmfile().unwrap();
    let helmfile = |line: &str, operator: &str, size: &str| {
        let releases = json!([
            {"name": "user", "chart": "./v2.0.0", "needs": ["operator", "db"], "values": [{"size": size}]},
            {"name": "operator", "chart": operator},
            {"name": "db", "chart": "./database"},
        ]);
        site.write("helmfile.yaml", &format!("releases: {releases}"));
        let mut helmfile = Command::new(&program);
        helmfile.env_clear().envs(ours.get_envs().filter_map(|(name, value)| Some((name, value?))));
        helmfile.env("HELMFILE_UPGRADE_NOTICE_DISABLED", "true").current_dir(&site.dir);
        helmfile
            .arg("--helm-binary")
            .arg(site.dir.join("chartup-helm"))
            .args(["-n", &site.namespace])
            .args(line.split(' '));
        Ran::of(helmfile)
    };
    helmfile("apply --skip-deps", "./v1.0.0", "small").exits(0);
    assert_eq!(site.get("Widget/w")["spec"]["size"], "small");
    helmfile("diff --skip-deps --detailed-exitcode", "./v1.1.0", "large").exits(2).says("small → large");
    helmfile("sync", "./v1.1.0", "large").exits(0);
    assert!(site.get("CRD/widgets")["spec"].to_string().contains("note"));
    helmfile("diff --skip-deps --detailed-exitcode", "./v1.1.0", "large").exits(0);
    helmfile("destroy --skip-deps", "./v1.1.0", "large").exits(0);
    assert!(site.find("Widget/w").is_none());
}
