//! A stack that fails in the middle, or is interrupted.

use rustix::process::Signal;
use serde_json::json;

use super::{chart, column, deployed, install, stack};
use crate::charts::*;
use crate::site::{Ran, Site, image, signal, yaml};

#[test]
fn a_failure_stops_its_dependants_and_the_next_run_goes_on() {
    let site = Site::new();
    install(&site, &["a", "b", "c", "d"]);
    let entries = |tag| [("a", ""), ("b", tag), ("c", "needs: [b]"), ("d", "")];
    stack(&site, &entries("needs: [a], values: {tag: broken}"));
    let failed = site.json("execute", 5);
    assert_eq!(column(&failed, "result"), ["done", "rolled-back", "not-started", "done"]);
    assert_eq!(deployed(&site), ["a-1.1.0", "b-1.0.0", "c-1.0.0", "d-1.1.0"]);
    assert!(failed["error"]["message"].as_str().unwrap().contains("CrashLoopBackOff"));

    stack(&site, &entries("needs: [a]"));
    assert_eq!(column(&site.json("execute", 0), "result"), ["unchanged", "done", "done", "unchanged"]);
    assert!(site.find("Secret/sh.helm.release.v1.a.v3").is_none());
}

#[test]
fn rollback_all_reverses_those_that_are_done_newest_first() {
    let site = Site::new();
    install(&site, &["a", "c"]);
    let additions = yaml(&[claim("1Gi"), config_map("extra", json!({}))]);
    chart(
        &site,
        "a",
        "1.1.0",
        &[("crds/crd.yaml", &yaml(&[crd(strings(&["size"]))])), ("templates/more.yaml", &additions)],
    );
    chart(&site, "b", "1.1.0", &[("templates/widget.yaml", &yaml(&[widget("mine", json!({}))]))]);
    stack(&site, &[("a", ""), ("b", "install: true"), ("c", "values: {tag: broken}")]);
    let ran =
        site.chartup("execute --on-failure rollback-all --history-max 1 -o json").exits(4).says("warning[object-kept]");
    assert_eq!(column(&ran.json(), "result"), ["reversed", "reversed", "rolled-back"]);
    assert!(ran.stderr.find("Undo: Install").unwrap() < ran.stderr.find("Undo: Upgrade").unwrap());
    assert_eq!(deployed(&site), ["a-1.0.0", "c-1.0.0"]);
    assert_eq!(image(&site.get("Deployment/a")), "example.invalid/v1.0.0");
    let exists = ["Deployment/b", "ConfigMap/extra", "CRD/widgets", "PersistentVolumeClaim/data"]
        .map(|it| site.find(it).is_some());
    assert_eq!(exists, [false, false, false, true]);
    stack(&site, &[("a", ""), ("b", "install: true"), ("c", "")]);
    site.chartup("execute").exits(0);
}

#[test]
fn an_interruption_aborts_all_that_run_side_by_side() {
    let site = Site::new();
    install(&site, &["a", "b", "c", "d"]);
    let slow = "needs: [a], values: {tag: slow}";
    stack(&site, &[("a", ""), ("b", slow), ("c", slow), ("d", "needs: [a]")]);
    let run = site.start_slow(site.command("execute --parallel 2 --on-failure rollback-all -o json"), "Deployment/c");
    site.until("both", || image(&site.get("Deployment/b")).contains("slow"));
    signal(run.id(), Signal::INT);
    let ran = Ran::from(run).exits(4).says("[b] ");
    assert_eq!(column(&ran.json(), "result"), ["reversed", "rolled-back", "rolled-back", "not-started"]);
    assert_eq!(deployed(&site), ["a-1.0.0", "b-1.0.0", "c-1.0.0", "d-1.0.0"]);
}
