//! What earlier releases have stored still opens whole. The files in `tests/samples/` are frozen.

mod plans;
mod runs;

use std::path::{Path, PathBuf};

use aws_lc_rs::digest;
use serde_json::{Value, json};
use xtask::lab::{Lab, Options};

use crate::site::{Site, codes, image, uid};

fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples").join(name)
}

/// What a folder holds, in order.
fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut entries: Vec<_> = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    entries.sort();
    entries
}

/// The files under a folder, at any depth.
fn files(path: &Path) -> Vec<PathBuf> {
    if path.is_dir() { entries(path).iter().flat_map(|entry| files(entry)).collect() } else { vec![path.into()] }
}

#[test]
fn every_format_is_read_and_used() {
    // On a cluster of its own, since the samples' names are fixed.
    let lab = Lab::start(Options::default()).unwrap();
    let mut site = Site::on(&lab);
    (site.namespace, site.group) = ("default".into(), "example.io".into());
    let marks: Value = serde_json::from_str(include_str!("../../samples/marks-format-1.json")).unwrap();
    an_upgrade_is_restored(&site);
    a_stack_is_run(&site);
    an_encrypted_run_is_opened(&site);
    a_migrated_copy_is_known(&site, &marks["migrated-from"]);
    a_node_upgrade_is_remembered(&site, &marks["cluster-upgrade"]);
}

fn an_upgrade_is_restored(site: &Site) {
    let sample = sample("run-format-1");
    let plan = chartup::Plan::load(&sample.join("plan.json")).unwrap();
    assert!(plan.has_changes() && plan.findings().iter().any(|finding| finding.allowed));

    let shown = site.json(&format!("backup show {}", sample.display()), 0);
    assert_eq!(shown["run"], "rolled-back");
    site.chartup(&format!("restore {} --other-cluster", sample.display())).exits(0);
    let widget = site.get("Widget.v1alpha1/cart");
    assert_eq!(
        (&widget["spec"], &widget["status"]),
        (&json!({"size": 3, "note": "keep me"}), &json!({"phase": "Ready"}))
    );
    assert_eq!(image(&site.get("Deployment/rel")), "example.invalid/operator:1.0.0");
    assert_eq!(site.get("ConfigMap/legacy")["data"]["mode"], "old");
}

fn an_encrypted_run_is_opened(site: &Site) {
    let (run, key) = (entries(&sample("run-format-2/backups")).remove(0), sample("run-format-2/test-key.txt"));
    let flags = format!("{} --backup-identity {}", run.display(), key.display());
    assert_eq!(site.json(&format!("backup show {}", run.display()), 0)["run"], "rolled-back");
    assert_eq!(site.json(&format!("backup verify {flags}"), 0)["opened"], true);
    site.chartup(&format!("restore {flags} --other-cluster")).exits(0);
    site.kubectl("get secret login -n vault -o jsonpath={.data.password}").says("c2FtcGxl");
    site.kubectl("get locks.vault.example.io front -n vault -o jsonpath={.spec.code}").says("1234");
}

fn a_stack_is_run(site: &Site) {
    let path = sample("stack-format-1.plan");
    site.chartup(&format!("execute --plan {}", path.display())).exits(3).says("another cluster");

    let text = std::fs::read_to_string(path).unwrap();
    let mut plan = serde_json::from_str::<Value>(&text).unwrap()["plan"].take();
    let here = site.request("GET", "/api/v1/namespaces/kube-system", &Value::Null);
    for course in plan["courses"].as_array_mut().unwrap() {
        course["legs"][0]["plan"]["cluster"]["uid"] = uid(&here).into();
    }
    let sum = digest::digest(&digest::SHA256, plan.to_string().as_bytes());
    let sum: String = sum.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    site.write("here.plan", &json!({"chartup-stack-plan": 1, "sha256": sum, "plan": plan}).to_string());
    site.chartup("execute --plan here.plan").exits(0);
    assert_eq!(site.get("ConfigMap/use")["data"]["v"], "abc-kept");
}

fn a_migrated_copy_is_known(site: &Site, mark: &Value) {
    let run = sample("migration-format-1");
    assert!(chartup::Plan::load(&run.join("plan.json")).unwrap().has_changes());
    assert_eq!(site.json(&format!("backup show {}", run.display()), 0)["run"], "done");
    site.chartup(&format!("restore {} --other-cluster", run.display())).exits(0);
    let metadata = json!({"name": "a", "annotations": {"chartup/migrated-from": mark}});
    let edited = json!({"apiVersion": "new.example.io/v1", "kind": "Thing", "metadata": metadata, "spec": {"size": 2}});
    site.request("POST", "/apis/new.example.io/v1/namespaces/default/things", &edited);
    let plan = site.json("migrate --from things.old.example.io --to things.new.example.io --delete-old --dry-run", 0);
    assert_eq!((codes(&plan), &plan["unchanged"]), (vec![], &json!(1)));
}

fn a_node_upgrade_is_remembered(site: &Site, ledger: &Value) {
    assert!(chartup::Plan::load(&sample("nodes-format-1/plan.json")).unwrap().has_changes());
    let map = json!({"metadata": {"name": "chartup-cluster-upgrade"}, "data": ledger});
    site.request("POST", "/api/v1/namespaces/kube-system/configmaps", &map);
    site.kubectl("cordon node-a");
    assert_eq!(site.chartup("cluster check --to 1.34 -o json").json()["nodes"][0]["unconfirmed"], true);
}
