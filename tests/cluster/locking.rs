//! One writer at a time, and recovery from runs that died.

use std::process::{Child, Stdio};

use rustix::process::Signal;
use serde_json::json;
use xtask::lab::Helm;

use crate::charts::*;
use crate::site::{Ran, Site, codes, image, signal};

fn installed() -> Site<'static> {
    let site = Site::new();
    site.chart_of("1.0.0", &[deployment("1")]);
    site.chart_of("1.1.0", &[deployment("slow")]);
    site.helm(Helm::V4, "install rel v1.0.0 --wait");
    site
}

fn waiting(site: &Site) -> Child {
    site.start_slow(site.command("execute rel v1.1.0"), "Deployment/app")
}

fn kill(run: Child) {
    signal(run.id(), Signal::KILL);
    assert_eq!(Ran::from(run).code, None);
}

#[test]
fn a_live_run_keeps_out_helm_chartup_and_recover() {
    let site = installed();
    assert!(codes(&site.json("plan rel v1.0.0", 0)).is_empty());
    let run = waiting(&site);
    for helm in Helm::BOTH {
        Ran::of(site.helm_command(helm, "upgrade rel v1.0.0")).exits(1).says("in progress");
    }
    for line in ["execute rel v1.0.0", "rollback rel", "recover rel", "recover rel --backup-dir elsewhere"] {
        assert!(codes(&site.json(line, 3)).contains(&"release-locked"), "{line}");
    }
    signal(run.id(), Signal::INT);
    Ran::from(run).exits(4);
}

#[test]
fn of_runs_started_together_one_at_a_time_writes() {
    let site = installed();
    let marked = |writer: &str| [deployment("slow"), config_map(writer, json!({}))];
    ["a", "b", "c"]
        .iter()
        .enumerate()
        .for_each(|(number, writer)| site.chart_of(&format!("1.1.{number}"), &marked(writer)));
    let mut helm = site.helm_command(Helm::V3, "upgrade rel v1.1.2 --wait");
    helm.stdout(Stdio::null()).stderr(Stdio::null());
    let mut runs = [site.command("execute rel v1.1.0"), site.command("execute rel v1.1.1"), helm]
        .map(|mut run| run.spawn().unwrap());
    // The winner waits for ever, so all that ends has lost.
    while runs.iter_mut().map(|run| run.try_wait().unwrap()).filter(Option::is_some).count() < 2 {
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
    site.until("the winner", || image(&site.get("Deployment/app")).contains("slow"));
    assert_eq!(["a", "b", "c"].iter().filter(|writer| site.find(&format!("ConfigMap/{writer}")).is_some()).count(), 1);
    assert_eq!(site.statuses(), ["deployed", "pending-upgrade"]);
    for mut run in runs {
        run.kill().unwrap();
        assert_ne!(run.wait().unwrap().code(), Some(0));
    }
}

#[test]
fn a_run_that_loses_its_lease_stops_writing() {
    let site = installed();
    let run = waiting(&site);
    site.patch("Lease/chartup.rel", json!({"spec": {"holderIdentity": "another"}}));
    Ran::from(run).exits(5).says("lost its Lease");
    assert_eq!(site.statuses(), ["deployed", "pending-upgrade"]);
    assert!(image(&site.get("Deployment/app")).contains("slow"));
}

#[test]
fn recover_undoes_a_killed_run_or_finishes_it() {
    let site = installed();
    kill(waiting(&site));
    site.chartup("execute rel v1.0.0").exits(3).says("chartup recover rel");
    assert_eq!(site.json("backup prune --keep 0", 0)["pruned"], json!([]));
    site.chartup("recover").exits(0).says("as it was at revision 1");
    assert_eq!(site.statuses(), ["superseded", "failed", "deployed"]);
    site.chartup("recover rel").exits(0).says("Nothing");

    kill(waiting(&site));
    site.chartup("recover rel --resume --no-wait").exits(0);
    assert_eq!(site.statuses(), ["superseded", "failed", "superseded", "deployed"]);
    assert!(image(&site.get("Deployment/app")).contains("slow"));
}

#[test]
fn after_a_lost_machine_recover_waits_out_the_lease_and_goes_by_the_records() {
    let site = installed();
    kill(waiting(&site));
    site.chartup("recover rel --backup-dir elsewhere").exits(0).says("Wait for the Lease");
    assert_eq!(site.statuses(), ["superseded", "failed", "deployed"]);
    assert_eq!(image(&site.get("Deployment/app")), "example.invalid/1");
    // The journal that turns up later must not undo anything again.
    site.chartup("recover rel").exits(0).says("Nothing");
}

#[test]
fn recover_frees_what_helm_left_pending() {
    let quiet = |site: &Site, line: &str| {
        let mut command = site.helm_command(Helm::V3, line);
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        kill(site.start_slow(command, "Deployment/app"));
    };
    let site = installed();
    quiet(&site, "upgrade rel v1.1.0 --wait");
    site.chartup("recover").exits(3).says("still at work");
    site.chartup("recover rel").exits(0);
    assert_eq!(image(&site.get("Deployment/app")), "example.invalid/1");
    site.helm(Helm::V3, "uninstall rel");

    quiet(&site, "install rel v1.1.0 --wait");
    site.chartup("recover rel").exits(0);
    assert_eq!(site.statuses(), ["failed"]);
    site.chartup("execute rel v1.0.0 --allow version-downgrade").exits(0);
}

#[test]
fn a_stored_manifest_with_an_api_that_has_gone_blocks_nothing() {
    let site = Site::new();
    site.create(crd_in(&[("v1beta1", json!({})), ("v1", json!({}))]));
    let old = with(widget("a", json!({})), json!({"apiVersion": "example.io/v1beta1"}));
    site.chart_of("1.0.0", &[old.clone(), with(old, json!({"metadata": {"name": "pruned"}}))]);
    site.helm(Helm::V3, "install rel v1.0.0");
    let is_served = |version: &str| site.lab.api().get(&format!("/apis/{}/{version}", site.group)).is_some();
    site.patch("CRD/widgets", json!([{"op": "replace", "path": "/spec/versions/0/served", "value": false}]));
    site.until("the version to go", || !is_served("v1beta1"));
    site.chart_of("1.1.0", &[widget("a", json!({}))]);
    site.chartup("execute rel v1.1.0").exits(0);
    assert!(site.find("Widget/a").is_some() && site.find("Widget/pruned").is_none());

    site.delete("CRD/widgets");
    site.until("the kind to go", || !is_served("v1"));
    site.chart_of("1.2.0", &[]);
    site.chartup("execute rel v1.2.0").exits(0);
}
