//! What must hold before a stack starts.

use serde_json::json;
use xtask::lab::{Helm, Lab, Options};

use super::{chart, column, install, stack};
use crate::site::{Site, codes, finding};

#[test]
fn a_requirement_is_judged_by_the_version_that_its_subject_will_have() {
    let site = Site::new();
    install(&site, &["a", "b"]);
    let plan = |requires: &str, flags: &str, exit| {
        stack(&site, &[("a", &format!("requires: [{requires}]")), ("b", "")]);
        site.json(&format!("plan {flags}"), exit)
    };
    assert_eq!(column(&plan("{release: b, version: '>=1.1'}, {kubernetes: '>=1.29'}", "", 0), "name"), ["b", "a"]);
    for (requires, flags, state) in [
        ("{release: b, version: '<1.1'}", "--only b", "is to be at 1.1.0"),
        ("{release: b, version: '>=1.1'}", "--only a", "is at 1.0.0"),
        ("{release: b, version: '<1.1'}", "", "is to be at 1.1.0"),
        ("{release: other/c}", "", "is not deployed"),
        ("{kubernetes: '>=1.99'}", "", "is at v1."),
    ] {
        assert!(finding(&plan(requires, flags, 3), "requirement-unmet").contains(state));
    }
    site.chartup("execute").exits(3);
    site.assert_untouched();
    site.chartup("execute --allow requirement-unmet").exits(0);
}

#[test]
fn every_release_that_cannot_be_read_is_named_at_once() {
    let site = Site::new();
    install(&site, &["a"]);
    stack(&site, &[("b", ""), ("a", ""), ("c", "")]);
    site.chartup("plan").exits(1).says("chartup.yaml:2").says("chartup.yaml:4");
}

#[test]
fn max_skew_refuses_a_jump() {
    let site = Site::new();
    install(&site, &["a"]);
    chart(&site, "a", "1.2.0", &[]);
    stack(&site, &[("a", "maxSkew: minor")]);
    site.chartup("plan").exits(0);
    assert_eq!(codes(&site.json("plan a a/1.2.0 --config chartup.yaml", 3)), ["version-skip"]);
    assert_eq!(codes(&site.json("plan a a/1.2.0 --step minor", 3)), ["version-skip"]);
    assert_eq!(codes(&site.json("plan a a/1.2.0", 0)), ["version-skip"]);
}

#[test]
fn the_strict_health_gate_stops_at_workloads_and_at_nodes_that_are_not_cordoned() {
    // A node that is down would trouble the other tests.
    let lab = Lab::start(Options::default()).unwrap();
    let site = Site::on(&lab);
    install(&site, &["a"]);
    stack(&site, &[("a", "healthGate: strict")]);
    site.chartup("plan --out healthy.plan").exits(0);
    site.request("POST", "/api/v1/nodes", &json!({"metadata": {"name": "down"}}));
    assert!(finding(&site.json("execute", 3), "unhealthy").contains("Node/down"));
    assert!(finding(&site.json("execute --plan healthy.plan", 3), "unhealthy").contains("Node/down"));
    assert_eq!(codes(&site.json("plan --health-gate relaxed", 0)), ["unhealthy"]);
    assert_eq!(codes(&site.json("plan --health-gate off", 0)), [""; 0]);
    site.kubectl("cordon down");
    assert_eq!(codes(&site.json("plan", 0)), [""; 0]);

    chart(&site, "b", "1.1.0", &[]);
    site.helm(Helm::V3, "install b b/1.1.0 --set tag=broken");
    stack(&site, &[("a", ""), ("b", "")]);
    assert!(finding(&site.json("execute --health-gate strict", 3), "unhealthy").contains("/b"));
    assert_eq!(column(&site.json("execute", 0), "result"), ["done", "unchanged"]);
}
