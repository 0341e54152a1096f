//! When a run takes its release for ready.

use serde_json::{Value, json};
use xtask::lab::Helm;

use crate::charts::*;
use crate::site::{Ran, Site, codes, finding, image};

fn installed(objects: &[Value]) -> Site<'static> {
    let site = Site::new();
    site.chart_of("1.0.0", objects);
    site.helm(Helm::V3, "install rel v1.0.0");
    site.until("the pod", || site.get("Deployment/app")["status"]["availableReplicas"] == 1);
    site
}

#[test]
fn a_pod_that_ends_soon_after_turning_ready_fails_the_run() {
    let site = installed(&[deployment("1")]);
    site.chart_of("1.1.0", &[deployment("dying")]);
    let mut by_default = site.command("execute rel v1.1.0");
    by_default.env_remove("CHARTUP_SETTLE");
    Ran::of(by_default).exits(4).says("of turning ready");
    assert_eq!(image(&site.get("Deployment/app")), "example.invalid/1");

    site.chart_of("1.1.0", &[deployment("2")]);
    site.chartup("execute rel v1.1.0 --settle 2s").exits(0);
    // With no new pod there is nothing to wait for.
    site.chart_of("1.1.1", &[deployment("2"), config_map("a", json!({}))]);
    site.chartup("execute rel v1.1.1 --settle 1h").exits(0);
    site.chartup("execute rel v1.1.1 --settle=-1s").exits(2);
}

#[test]
fn a_workload_that_starts_no_pod_is_not_verified() {
    let site = installed(&[deployment("1")]);
    let idle = |tag| with(deployment(tag), json!({"spec": {"paused": true}}));
    site.chart_of("1.1.0", &[idle("2")]);
    assert!(finding(&site.json("execute rel v1.1.0", 0), "not-verified").contains("paused"));
    assert_eq!(codes(&site.json("plan rel v1.1.0", 0)), [""; 0]);

    site.chart_of("1.2.0", &[deployment("slow")]);
    let run = site.start_slow(site.command("execute rel v1.2.0 -o json"), "Deployment/app");
    site.kubectl("scale deployment/app --replicas 0");
    assert!(finding(&Ran::from(run).exits(0).json(), "not-verified").contains("scaled to zero"));
}

#[test]
fn a_failing_test_hook_rolls_back_when_it_is_asked_for() {
    let site = installed(&[deployment("1")]);
    let test = |tag| {
        let metadata = json!({"name": "smoke", "annotations": {"helm.sh/hook": "test"}});
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": job(tag)["spec"]["template"]["spec"]})
    };
    assert!(finding(&site.json("plan rel v1.0.0 --test", 0), "not-checked").contains("no test hook"));
    site.chart_of("1.1.0", &[deployment("2"), test("broken")]);
    site.chartup("execute rel v1.1.0 --test --no-hooks").exits(2);
    site.chartup("execute rel v1.1.0 --test").exits(4).says("test hook Pod/");
    assert_eq!(
        (image(&site.get("Deployment/app")), &site.get("Pod/smoke")["status"]["phase"]),
        ("example.invalid/1", &json!("Failed"))
    );
    site.chartup("execute rel v1.1.0").exits(0);
    site.chart_of("1.1.1", &[deployment("2"), test("sound")]);
    site.chartup("execute rel v1.1.1 --test").exits(0);
    assert_eq!(site.get("Pod/smoke")["status"]["phase"], "Succeeded");
}

#[test]
fn a_pod_that_begins_to_crash_during_a_hook_fails_the_run() {
    let site = installed(&[deployment("1")]);
    let metadata = json!({"name": "last", "annotations": {"helm.sh/hook": "post-upgrade"}});
    site.chart_of(
        "1.1.0",
        &[deployment("2"), with(job("sound"), json!({"metadata": metadata, "spec": {"template": {"metadata": null}}}))],
    );
    let crash = || {
        let container = json!({"name": "app", "ready": false, "restartCount": 5, "state": {"waiting": {"reason": "CrashLoopBackOff"}}});
        let status = json!({"conditions": [{"type": "Ready", "status": "False"}], "containerStatuses": [container]});
        let pod = site
            .list("Pod")
            .into_iter()
            .find(|pod| pod["spec"]["containers"][0]["image"] == "example.invalid/2")
            .unwrap();
        site.patch(&format!("Pod/{}/status", crate::site::name(&pod)), json!({"status": status}));
    };
    site.disturbed("execute rel v1.1.0", "/jobs/", crash).exits(4).says("has failed since it was ready");
}

#[test]
fn a_rollback_that_has_failed_is_repeated_towards_the_same_revision() {
    let metadata = json!({"name": "smoke", "annotations": {"helm.sh/hook": "test"}});
    let site = installed(&[deployment("1"), with(job("broken"), json!({"metadata": metadata}))]);
    site.chart_of("1.1.0", &[deployment("2")]);
    site.chartup("execute rel v1.1.0").exits(0);
    site.chartup("rollback rel --test").exits(4);
    site.chartup("rollback rel").exits(0).says("goes back to revision 1");
    assert_eq!(image(&site.get("Deployment/app")), "example.invalid/1");
}
