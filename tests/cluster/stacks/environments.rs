//! Several files over each other, and the commands that read or write them.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use xtask::lab::Helm;

use super::{chart, column, install, stack};
use crate::site::{Ran, Site, codes, finding, image};

#[test]
fn a_file_chooses_its_context_and_no_flag_contradicts_it() {
    let site = Site::new();
    install(&site, &["a"]);
    stack(&site, &[("a", "values: {tag: shared}")]);
    site.write("production.yaml", "kubeContext: lab\nreleases: [{name: a, values: {tag: own}}]");
    site.write("elsewhere.yaml", "kubeContext: absent");
    // The current context has no rights.
    let kubeconfig = site.kubectl("config view --raw --flatten").stdout;
    site.write("kubeconfig", &kubeconfig.replace("current-context: lab", "current-context: user-1"));
    let run = |line: &str| site.chartup(&format!("{line} --kubeconfig kubeconfig"));
    let both = "--config chartup.yaml --config production.yaml";
    run("plan").exits(1);
    for command in ["execute", "rollback", "backup create", "outdated", "recover", "cluster check --to 1.35"] {
        run(&format!("{command} {both} --kube-context user-2")).exits(1).says("production.yaml:1: the file is for");
    }
    run("execute --config chartup.yaml --config elsewhere.yaml").exits(1).says("no context \"absent\"");
    site.assert_untouched();

    run(&format!("plan {both} --out saved.plan")).exits(0);
    run("execute --plan saved.plan").exits(0);
    assert_eq!(image(&site.get("Deployment/a")), "example.invalid/own");
}

#[test]
fn a_stack_is_rendered_and_compared_with_no_cluster() {
    let site = Site::new();
    for (name, version) in [("a", "1.0.0"), ("a", "1.1.0"), ("b", "1.1.0")] {
        chart(&site, name, version, &[]);
    }
    site.write("patch", "#!/bin/sh\nexec /bin/sed \"s/invalid/$1/\"\n");
    std::fs::set_permissions(site.dir.join("patch"), PermissionsExt::from_mode(0o755)).unwrap();
    stack(&site, &[("a", "values: {tag: mine}, postRenderer: [./patch, test]"), ("b", "version: 1.1.0")]);
    site.write("old.yaml", "releases: [{name: a, chart: a/1.0.0, values: {tag: old}}]");
    let run = |line: &str| site.chartup(&format!("{line} --config chartup.yaml --kubeconfig absent"));

    run("template").exits(0).says("example.test/mine").says("example.invalid/v1.1.0");
    run("template b").exits(0).omits("mine");
    run("template --set tag=all").exits(2);
    let compared = run("compare --old-config old.yaml --exit-code -o json").exits(10).json();
    assert_eq!(compared["releases"][0]["images"][0]["after"], "example.test/mine");
    assert!(compared["findings"].to_string().contains("/b: the old files lack it"));
    run("compare a/1.0.0 --release a -o markdown").exits(0).says("1.0.0 → 1.1.0");

    stack(&site, &[("b", "version: 1.0.0")]);
    run("template").exits(1).says("version 1.0.0 is asked for");
}

#[test]
fn the_values_that_init_writes_change_nothing_and_its_secrets_are_named() {
    let site = Site::new();
    let settings = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {size: '{{ .Values.size }}', mode: '{{ .Values.mode }}'}}";
    chart(&site, "a", "1.0.0", &[("templates/settings.yaml", settings)]);
    chart(&site, "b", "1.0.0", &[]);
    site.helm(Helm::V3, "install a a/1.0.0 --set size=2000000,mode=on,password=hunter2hunter2");
    site.helm(Helm::V4, "install b b/1.0.0");
    site.write("env/charts/.keep", "");
    for name in ["a", "b"] {
        std::fs::rename(site.dir.join(format!("{name}/1.0.0")), site.dir.join(format!("env/charts/{name}"))).unwrap();
    }
    let init = format!("init -n {} --config env/c.yaml --values values", site.namespace);
    let file = format!("values/{}/a.yaml", site.namespace);
    assert_eq!(site.json(&init, 0)["secret_files"], json!([file]));
    assert_eq!(site.dir.join(&file).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    site.chartup(&init.replace("c.yaml", "d.yaml")).exits(1).says("a.yaml exists");
    site.chartup("plan --config env/c.yaml --exit-code").exits(0);

    site.write(&file, "{size: 2000000, mode: 'on'}");
    let plan = site.json("plan --config env/c.yaml --exit-code", 10);
    assert_eq!(plan["releases"][0]["steps"][0]["values"][0]["path"], "password");

    // A second file of that name, without those values, would take them from the release.
    site.chartup("execute --config env/c.yaml").exits(0);
    let again = |file: &str| site.chartup(&format!("init -n {} --config {file}", site.namespace));
    again("c.yaml").exits(1).says("would drop the values").says("--values");
    assert!(!site.dir.join("c.yaml").exists());
    again("other.yaml").exits(0);
}

#[test]
fn a_release_that_cannot_be_planned_hides_no_other_and_stops_them_all() {
    let site = Site::new();
    install(&site, &["a", "b"]);
    chart(&site, "a", "1.1.0", &[("templates/stop.yaml", "{{ fail \"no such mode\" }}")]);
    stack(&site, &[("a", ""), ("b", "needs: [a]"), ("c", "")]);
    let plan = site.json("plan --out saved.plan", 1);
    assert_eq!(
        (column(&plan, "name"), column(&plan, "action")),
        (vec!["b", "a", "c"], vec!["upgrade", "error", "error"])
    );
    assert!(!site.dir.join("saved.plan").exists());
    let Ran { stdout, .. } = site.chartup("execute -o markdown").exits(1);
    assert!(stdout.contains("no such mode") && stdout.contains("v1.1.0"), "{stdout}");
    site.assert_untouched();
}

#[test]
fn a_pinned_version_stops_another_and_a_failing_need_stops_what_is_chosen() {
    let site = Site::new();
    install(&site, &["a", "b", "c"]);
    stack(&site, &[("a", "version: 1.0.0"), ("b", "needs: [a]"), ("c", "needs: [b]")]);
    assert!(finding(&site.json("plan --only a", 3), "requirement-unmet").contains("is 1.1.0"));
    site.chartup("plan --only c --health-gate strict --out saved.plan").exits(0);

    site.helm(Helm::V4, "upgrade a a/1.0.0 --set tag=broken");
    assert_eq!(codes(&site.json("plan --only c", 0)), ["unhealthy"]);
    assert!(finding(&site.json("execute --only c --health-gate strict", 3), "unhealthy").contains("Deployment/"));
    site.chartup("execute --plan saved.plan").exits(3);
    site.assert_untouched();
}
