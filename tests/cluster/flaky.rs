//! A server that fails for a moment, and one that is another.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::json;
use xtask::lab::{Helm, Lab, Options};
use xtask::proxy::{Fault, Proxy};

use crate::charts::*;
use crate::faults::{Scenario, Upgrade};
use crate::site::{Ran, Site, finding};

#[test]
fn upgrades_and_rollbacks_succeed_with_a_fifth_of_all_requests_failing() {
    for (seed, (image, exit)) in [("operator", 0), ("broken", 4)].into_iter().enumerate() {
        let (scenario, number) = (Upgrade::new(Helm::BOTH[seed]), AtomicU64::new(0));
        let flake = move |_: &_| {
            let mut hasher = DefaultHasher::new();
            (seed, number.fetch_add(1, Ordering::SeqCst)).hash(&mut hasher);
            match hasher.finish() % 25 {
                0 => Fault::Refuse(429),
                1 => Fault::Refuse(500),
                2 => Fault::Refuse(503),
                3 => Fault::Drop,
                4 => Fault::LoseReply(Box::new(|| ())),
                _ => Fault::None,
            }
        };
        let proxy = Proxy::start(scenario.site().lab, flake).unwrap();
        let before = scenario.state();
        Ran::of(scenario.command(&scenario.line(image), &proxy)).exits(exit);
        scenario.assert_data_is_whole();
        assert_eq!(scenario.state() == before, exit == 4);
    }
}

#[test]
fn a_busy_server_is_waited_for_however_often_it_refuses() {
    let (site, refusals) = (Site::new(), AtomicU64::new(0));
    site.chart_of("1.0.0", &[config_map("a", json!({}))]);
    let busy = move |request: &xtask::proxy::Request| {
        let is_it = request.is_write() && request.path().contains("/configmaps");
        if is_it && refusals.fetch_add(1, Ordering::SeqCst) < 11 { Fault::Refuse(429) } else { Fault::None }
    };
    let (proxy, mut command) = (Proxy::start(site.lab, busy).unwrap(), site.command("execute rel v1.0.0 --install"));
    command.env("KUBECONFIG", proxy.kubeconfig());
    Ran::of(command).exits(0);
    assert_eq!(site.statuses(), ["deployed"]);
}

#[test]
fn an_upgrade_outlasts_a_restart_of_the_server_and_another_cluster_is_told_apart() {
    let lab = Lab::start(Options::default()).unwrap();
    let site = Site::on(&lab);
    let after = with(job("1"), json!({"metadata": {"annotations": {"helm.sh/hook": "post-upgrade"}}}));
    site.chart_of("1.0.0", &[deployment("1")]);
    site.chart_of("1.1.0", &[deployment("slow"), after]);
    site.helm(Helm::V4, "install rel v1.0.0");
    site.chartup("plan rel v1.1.0 --out saved").exits(0);
    let run = site.start_slow(site.command("execute rel v1.1.0"), "Deployment/app");
    lab.restart_api_server().unwrap();
    site.patch("Deployment/app", json!({"spec": {"replicas": 0}}));
    Ran::from(run).exits(0);
    assert_eq!(site.statuses(), ["superseded", "deployed"]);

    let other = Site::new();
    let refused = other.json(&format!("execute --plan {}", site.dir.join("saved").display()), 3);
    assert!(finding(&refused, "plan-outdated").contains("another cluster"));
    let restore = format!("restore {}", site.json("backup create rel", 0)["backup"].as_str().unwrap());
    other.chartup(&restore).exits(1).says("--other-cluster");
    other
        .chartup(&format!("{restore} --other-cluster --namespace-map {}={}", site.namespace, other.namespace))
        .exits(0);
    assert!(other.find("Deployment/app").is_some());
}
