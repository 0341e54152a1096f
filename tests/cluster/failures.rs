//! Upgrades that fail, and are rolled back.

use rustix::process::Signal;
use serde_json::json;
use xtask::lab::Helm;
use xtask::proxy::{Fault, Proxy};

use crate::charts::*;
use crate::site::{Ran, Site, image, signal, uid};

pub fn installed(helm: Helm, old: &[serde_json::Value], new: &[serde_json::Value]) -> Site<'static> {
    let site = Site::new();
    site.chart_of("1.0.0", old);
    site.chart_of("1.1.0", new);
    site.helm(helm, "install rel v1.0.0 --wait");
    site
}

#[test]
fn a_crashing_pod_fails_early_and_everything_goes_back() {
    for helm in Helm::BOTH {
        let site = Site::new();
        site.fixture("operator");
        site.helm(helm, "install rel operator/1.0.0 --wait");
        let widget = site.create(with(widget("a", json!({"size": 1})), json!({"apiVersion": "example.io/v1alpha1"})));
        let (crd, settings) = (site.get("CRD/widgets"), site.get("ConfigMap/settings"));

        site.chartup("execute rel operator/1.2.0 --timeout 1h")
            .exits(4)
            .says("CrashLoopBackOff after 5 restarts")
            .says("events:")
            .says("log of app");
        assert_eq!(site.statuses(), ["superseded", "failed", "deployed"]);
        assert_eq!(image(&site.get("Deployment/rel")), "example.invalid/operator:1.0.0");
        assert_eq!(site.get("ConfigMap/settings")["data"], settings["data"]);
        assert_eq!(site.get("ConfigMap/legacy")["data"]["mode"], "old");
        let now = site.get("CRD/widgets");
        assert_eq!((&now["spec"], &now["status"]["storedVersions"]), (&crd["spec"], &json!(["v1alpha1"])));
        assert_eq!(uid(&site.get("Widget.v1alpha1/a")), uid(&widget));
        assert!(site.find("CRD/gadgets").is_none() && site.find("Lease/chartup.rel").is_none());
        site.helm(helm, "upgrade rel operator/1.0.0 --set logLevel=debug,image=example.invalid/other");
    }
}

#[test]
fn a_lone_crashing_replica_that_may_be_unavailable_is_no_success() {
    let lax = |tag| with(deployment(tag), json!({"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": 1}}}}));
    let site = installed(Helm::V3, &[lax("1")], &[lax("broken")]);
    site.chartup("execute rel v1.1.0 --timeout 1h").exits(4);
    site.chartup("execute rel v1.1.0 --timeout 5s --max-restarts 6").exits(4).says("not ready after 5 s");
}

#[test]
fn an_image_that_cannot_be_pulled_fails_long_before_the_timeout() {
    let site = installed(Helm::V4, &[deployment("1")], &[deployment("missing")]);
    site.chartup("execute rel v1.1.0 --timeout 1h").exits(4).says("ImagePullBackOff");
}

#[test]
fn a_failed_job_fails_the_upgrade() {
    let site = installed(Helm::V4, &[], &[job("broken")]);
    site.chartup("execute rel v1.1.0 --timeout 1h").exits(4).says("BackoffLimitExceeded");
    assert!(site.find("Job/app").is_none());
}

#[test]
fn a_failed_hook_stops_the_upgrade_and_stays_for_its_logs() {
    let site = Site::new();
    site.fixture("hooks");
    site.helm(Helm::V4, "install rel hooks --no-hooks");
    site.chartup("execute rel hooks --set setting=b,migration=example.invalid/broken")
        .exits(4)
        .says("pre-upgrade hook Job");
    assert_eq!(site.get("ConfigMap/settings")["data"]["setting"], "a");
    assert_eq!(
        ["ConfigMap/z-first", "Job/migrate", "Job/a-last", "Job/revert"].map(|it| site.find(it).is_some()),
        [false, true, false, true]
    );
}

#[test]
fn a_stateful_set_gets_past_its_broken_pod() {
    let site = installed(Helm::V4, &[stateful_set("1", "1Gi")], &[stateful_set("broken", "1Gi")]);
    site.chartup("execute rel v1.1.0").exits(4);
    assert_eq!(site.get("Pod/app-0")["spec"]["containers"][0]["image"], "example.invalid/1");
}

#[test]
fn a_signal_rolls_back_and_what_others_wrote_meanwhile_stays() {
    let site = installed(Helm::V4, &[deployment("1")], &[deployment("slow")]);
    for (number, kind) in [Signal::INT, Signal::TERM].into_iter().enumerate() {
        let run = site.start_slow(site.command("execute rel v1.1.0"), "Deployment/app");
        site.patch("Deployment/app", json!({"metadata": {"labels": {"theirs": number.to_string()}}}));
        signal(run.id(), kind);
        Ran::from(run).exits(4).says("interrupted");
        let live = site.get("Deployment/app");
        assert_eq!(
            (image(&live), &live["metadata"]["labels"]["theirs"]),
            ("example.invalid/1", &json!(number.to_string()))
        );
    }
}

#[test]
fn a_failed_install_leaves_only_what_may_hold_data() {
    let site = Site::new();
    site.chart_of("1.0.0", &[deployment("broken"), claim("1Gi")]);
    site.chartup("execute rel v1.0.0 --install").exits(4).says("object-kept");
    assert!(
        site.statuses().is_empty()
            && site.find("Deployment/app").is_none()
            && site.find("PersistentVolumeClaim/data").is_some()
    );
}

#[test]
fn the_way_back_ends_at_the_last_good_revision_not_at_a_failed_one() {
    let site = installed(Helm::V3, &[deployment("1")], &[deployment("slow"), config_map("stray", json!({}))]);
    Ran::of(site.helm_command(Helm::V3, "upgrade rel v1.1.0 --wait --timeout 1s")).exits(1);
    site.chart_of("1.1.0", &[deployment("broken"), config_map("stray", json!({}))]);
    site.chartup("execute rel v1.1.0").exits(4);
    assert_eq!(site.statuses(), ["superseded", "failed", "failed", "deployed"]);
    assert!(image(&site.get("Deployment/app")).ends_with("/1") && site.find("ConfigMap/stray").is_none());
    site.chartup("rollback rel 2").exits(1).says("never deployed in full");
}

#[test]
fn without_rollback_the_failure_stays_until_asked() {
    let site = installed(Helm::V4, &[deployment("1")], &[deployment("broken")]);
    let failed = site.json("execute rel v1.1.0 --no-rollback", 5);
    assert_eq!(failed["remains"], json!([format!("done: apply Deployment/{}/app", site.namespace)]));
    assert_eq!(site.statuses(), ["deployed", "failed"]);
    site.chartup(failed["next"].as_str().unwrap().strip_prefix("chartup").unwrap()).exits(0);
    assert_eq!(image(&site.get("Deployment/app")), "example.invalid/1");
}

#[test]
fn a_rollback_that_is_refused_names_what_remains() {
    let site = installed(Helm::V4, &[deployment("1")], &[deployment("broken"), config_map("new", json!({}))]);
    let refuse = |request: &xtask::proxy::Request| match (&*request.method, request.path().ends_with("/new")) {
        ("DELETE", true) => Fault::Refuse(403),
        _ => Fault::None,
    };
    let proxy = Proxy::start(site.lab, refuse).unwrap();
    let failed = site.json(&format!("execute rel v1.1.0 --kubeconfig {}", proxy.kubeconfig().display()), 5);
    assert_eq!(
        failed["remains"],
        json!([format!("cannot delete ConfigMap/{}/new: the proxy has refused it", site.namespace)])
    );
    assert_eq!(image(&site.get("Deployment/app")), "example.invalid/1");
    site.chartup("recover rel").exits(0);
    assert!(site.find("ConfigMap/new").is_none());
    assert_eq!(site.statuses(), ["superseded", "failed", "deployed"]);
}
