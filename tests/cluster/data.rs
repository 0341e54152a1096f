//! Custom resources and their fields survive: every spot where Helm loses them, rollbacks, and storage versions.

use rustix::process::Signal;
use serde_json::{Value, json};
use xtask::lab::Helm;

use crate::charts::*;
use crate::site::{Ran, Site, codes, finding, image, signal, uid};

fn installed(old: &Value, new: &Value, tag: &str) -> Site<'static> {
    let site = Site::new();
    site.chart_with_crd("1.0.0", old, &[deployment("1")]);
    site.chart_with_crd("1.1.0", new, &[deployment(tag)]);
    site.helm(Helm::V4, "install rel v1.0.0 --wait");
    site
}

fn stored(site: &Site) -> Value {
    site.get("CRD/widgets")["status"]["storedVersions"].clone()
}

/// A later server-side apply fails if `managedFields` still names a version that has gone.
fn assert_appliable(site: &Site, version: &str, name: &str) {
    site.write(
        "apply.json",
        &with(widget(name, json!({})), json!({"apiVersion": format!("example.io/{version}")})).to_string(),
    );
    site.kubectl("apply --server-side --dry-run=server -f apply.json");
}

#[test]
fn a_secret_that_goes_with_its_pruned_owner_is_copied_first() {
    let site = Site::new();
    site.chart_of("1.0.0", &[deployment("1")]);
    site.chart_of("1.1.0", &[config_map("rest", json!({}))]);
    site.helm(Helm::V3, "install rel v1.0.0");
    site.create(owned_by(crate::moves::secret("key"), &site.get("Deployment/app")));
    let report = site.json("execute rel v1.1.0 --health-gate off", 0);
    let note = report["findings"].as_array().unwrap().iter().find(|it| it["code"] == "data-deleted").unwrap();
    let copy = std::fs::read_to_string(note["hint"].as_str().unwrap().strip_prefix("a copy is in ").unwrap()).unwrap();
    assert!(copy.contains("a2V5"), "{copy}");
}

#[test]
fn a_failed_upgrade_gives_back_objects_and_fields_and_keeps_later_edits() {
    let site = installed(&crd(strings(&["kept", "pruned"])), &crd(strings(&["kept", "added"])), "slow");
    site.create(widget("edited", json!({"kept": "1", "pruned": "data"})));
    let owner = site.create(with(widget("owner", json!({"pruned": "data"})), json!({"status": {"phase": "Ready"}})));
    site.create(owned_by(widget("child", json!({})), &owner));

    let run = site.start_slow(site.command("execute rel v1.1.0 --allow cr-field-lost"), "Deployment/app");
    assert_eq!(site.patch("Widget/edited", json!({"spec": {"kept": "2"}}))["spec"], json!({"kept": "2"}));
    site.delete("Widget/child");
    site.delete("Widget/owner");
    site.create(widget("newcomer", json!({"kept": "3", "added": "newer"})));
    signal(run.id(), Signal::INT);
    let report = Ran::from(run).exits(4).says("had fields that the old").stderr;

    assert_eq!(site.get("Widget/edited")["spec"], json!({"kept": "2", "pruned": "data"}));
    assert_eq!(site.get("Widget/newcomer")["spec"], json!({"kept": "3"}));
    let revived = site.get("Widget/owner");
    assert_eq!((&revived["spec"], &revived["status"]), (&owner["spec"], &owner["status"]));
    assert_eq!(site.get("Widget/child")["metadata"]["ownerReferences"][0]["uid"], uid(&revived));
    let rescued = report.split("saved whole in ").nth(1).unwrap().lines().next().unwrap();
    assert!(std::fs::read_to_string(rescued).unwrap().contains("added: newer"));
}

#[test]
fn a_rollback_days_later_brings_back_the_crd_and_its_fields_but_not_what_was_deleted() {
    let site = installed(&crd(strings(&["kept", "pruned"])), &crd(strings(&["kept", "added"])), "2");
    site.create(widget("edited", json!({"kept": "1", "pruned": "data"})));
    site.create(widget("deleted", json!({})));
    site.chartup("execute rel v1.1.0 --allow cr-field-lost").exits(0);
    site.patch("Widget/edited", json!({"spec": {"kept": "2", "added": "newer"}}));
    site.delete("Widget/deleted");

    assert!(finding(&site.json("rollback rel", 3), "cr-field-lost").contains("spec.added"));
    site.patch("Widget/edited", json!({"spec": {"added": null}}));
    site.chartup("rollback rel").exits(0);
    assert_eq!(site.get("Widget/edited")["spec"], json!({"kept": "2", "pruned": "data"}));
    assert!(site.find("Widget/deleted").is_none() && image(&site.get("Deployment/app")).ends_with("/1"));
    site.helm(Helm::V4, "history rel").says("Rollback to 1");
}

#[test]
fn without_a_backup_a_rollback_goes_by_the_records_and_says_so() {
    let site = installed(&crd(strings(&["a"])), &crd(strings(&["a", "b"])), "2");
    let old = site.get("CRD/widgets");
    site.chartup("execute rel v1.1.0").exits(0);
    assert!(
        finding(&site.json("rollback rel --backup-dir empty", 0), "not-restored")
            .contains("no backup from before revision 2")
    );
    assert_eq!(site.get("CRD/widgets")["spec"], old["spec"]);
}

#[test]
fn a_crd_that_the_upgrade_added_stays_if_it_holds_somebodys_objects() {
    let site = Site::new();
    site.chart_of("1.0.0", &[deployment("1")]);
    site.chart_with_crd("1.1.0", &crd(strings(&["a"])), &[deployment("slow")]);
    site.helm(Helm::V3, "install rel v1.0.0");
    let run = site.start_slow(site.command("execute rel v1.1.0"), "Deployment/app");
    let theirs = site.create(widget("theirs", json!({"a": "data"})));
    signal(run.id(), Signal::INT);
    Ran::from(run).exits(4).says("crd-kept");
    assert_eq!(site.get("Widget/theirs"), theirs);
}

#[test]
fn a_templated_crd_that_is_dropped_or_adopted_keeps_its_objects_through_a_failure() {
    let site = Site::new();
    site.create(crd(strings(&["a"])));
    let created = site.create(widget("a", json!({"a": "data"})));
    site.chart_of("1.0.0", &[]);
    site.helm(Helm::V4, "install rel v1.0.0");
    site.chart_of("1.1.0", &[crd(strings(&["a", "b"])), deployment("broken")]);
    site.chartup("execute rel v1.1.0 --take-ownership").exits(4);
    assert!(site.get("CRD/widgets")["metadata"]["annotations"].is_null());

    site.chart_of("1.1.0", &[crd(strings(&["a", "b"]))]);
    site.chartup("execute rel v1.1.0 --take-ownership").exits(0);
    site.chart_of("1.2.0", &[deployment("broken")]);
    site.chartup("execute rel v1.2.0").exits(4);
    assert_eq!(site.get("Widget/a"), created);

    // Handed to another release, it is not the old one's to delete, whichever way that goes.
    site.patch("CRD/widgets", json!({"metadata": {"annotations": {"meta.helm.sh/release-name": "other"}}}));
    site.chart_of("1.2.0", &[]);
    site.chartup("execute rel v1.2.0").exits(0);
    assert!(codes(&site.json("rollback rel", 0)).contains(&"not-restored"));
    assert_eq!(site.get("Widget/a"), created);
}

#[test]
fn a_change_of_storage_version_is_undone_with_the_objects_written_since() {
    let version = |name| (name, strings(&["a"]));
    let site = installed(&crd_in(&[version("v1")]), &crd_in(&[version("v1"), version("v2")]), "2");
    site.create(widget("early", json!({"a": "1"})));
    site.chartup("execute rel v1.1.0").exits(0);
    site.create(with(widget("late", json!({"a": "2"})), json!({"apiVersion": "example.io/v2"})));
    assert_eq!(stored(&site), json!(["v1", "v2"]));
    site.chartup("rollback rel").exits(0);
    assert_eq!((stored(&site), site.list("Widget").len()), (json!(["v1"]), 2));
    assert_appliable(&site, "v1", "late");
}

#[test]
fn migrate_storage_lets_a_chart_drop_a_version_and_that_is_undone_too() {
    let site = installed(&crd_in(&[("v1", strings(&["a"]))]), &crd_in(&[("v2", strings(&["a"]))]), "broken");
    let created = site.create(with(widget("a", json!({"a": "data"})), json!({"status": {"phase": "Ready"}})));
    let assert_whole = |version: &str| {
        let live = site.get(&format!("Widget.{version}/a"));
        assert_eq!(
            (uid(&live), &live["spec"], &live["status"], stored(&site)),
            (uid(&created), &created["spec"], &created["status"], json!([version]))
        );
        assert_appliable(&site, version, "a");
    };
    site.chartup("execute rel v1.1.0 --migrate-storage").exits(4);
    assert_whole("v1");
    site.chart_with_crd("1.1.0", &crd_in(&[("v2", strings(&["renamed"]))]), &[]);
    assert!(finding(&site.json("execute rel v1.1.0 --migrate-storage", 3), "cr-field-lost").contains("spec.a"));
    site.chart_with_crd("1.1.0", &crd_in(&[("v2", strings(&["a"]))]), &[]);
    site.chartup("execute rel v1.1.0 --migrate-storage").exits(0);
    assert_whole("v2");
}

#[test]
fn a_storage_migration_refuses_to_prune_what_the_storage_version_hides() {
    let site = Site::new();
    site.create(crd(strings(&["a", "old"])));
    site.create(widget("fine", json!({"a": "1"})));
    site.create(widget("hidden", json!({"old": "data"})));
    site.patch("CRD/widgets", json!({"spec": {"versions": crd_in(&[("v1", strings(&["a", "old"])), ("v2", strings(&["a"]))])["spec"]["versions"]}}));
    site.until("the new version", || site.find("Widget.v2").is_some());
    assert!(finding(&site.json("migrate --storage widgets.example.io", 3), "cr-field-lost").contains("spec.old"));
    assert_eq!(site.get("Widget/hidden")["spec"]["old"], "data");

    let done = site.json("migrate --storage widgets.example.io --allow cr-field-lost", 0);
    let saved = format!("{}/older-versions/widgets.{}.v1.yaml", done["backup"].as_str().unwrap(), site.group);
    assert!(std::fs::read_to_string(saved).unwrap().contains("old: data"));
    site.patch("CRD/widgets", json!({"spec": {"versions": crd_in(&[("v2", strings(&["a"]))])["spec"]["versions"]}}));
    assert_appliable(&site, "v2", "fine");
    site.chartup("migrate --storage widgets.example.io").exits(0).says("already");
}

#[test]
fn undoing_keeps_the_claims_that_new_objects_own_and_those_of_rollback_hooks() {
    let site = Site::new();
    let hook = with(
        claim("1Gi"),
        json!({"metadata": {"name": "hook", "annotations": {"helm.sh/hook": "pre-install,pre-rollback"}}}),
    );
    site.chart_of("1.0.0", &[deployment("1"), hook]);
    site.chart_of("1.1.0", &[deployment("slow"), config_map("owner", json!({}))]);
    site.helm(Helm::V3, "install rel v1.0.0");
    let hooks_claim = site.get("PersistentVolumeClaim/hook");
    let run = site.start_slow(site.command("execute rel v1.1.0"), "Deployment/app");
    site.create(owned_by(claim("1Gi"), &site.get("ConfigMap/owner")));
    signal(run.id(), Signal::INT);
    Ran::from(run).exits(4).says("stays without its owner");
    assert!(site.get("PersistentVolumeClaim/data")["metadata"]["ownerReferences"].is_null());
    assert_eq!(uid(&site.get("PersistentVolumeClaim/hook")), uid(&hooks_claim));
}

/// Runs an upgrade whose hook lasts until `meanwhile` is done.
fn during_a_hook(site: &Site, objects: &[Value], meanwhile: impl FnOnce()) -> Ran {
    let hook = with(
        job("1"),
        json!({"metadata": {"annotations": {"helm.sh/hook": "pre-upgrade"}}, "spec": {"suspend": true}}),
    );
    site.chart_of("1.1.0", &[objects, &[hook]].concat());
    let run = site.command("execute rel v1.1.0").spawn().unwrap();
    site.until("the hook", || site.find("Job/app").is_some());
    meanwhile();
    site.patch("Job/app", json!({"spec": {"suspend": false}}));
    Ran::from(run)
}

#[test]
fn what_others_write_while_a_hook_runs_stops_the_upgrade_and_stays() {
    let site = Site::new();
    site.chart_of("1.0.0", &[crd(strings(&["a", "b"]))]);
    site.helm(Helm::V4, "install rel v1.0.0 --wait");
    let late = || drop(site.create(widget("late", json!({"b": "data"}))));
    during_a_hook(&site, &[crd(strings(&["a"]))], late).exits(4).says("written since the plan was made");
    assert_eq!(site.get("Widget/late")["spec"]["b"], "data");

    let theirs = || drop(site.create(config_map("shared", json!({"a": "theirs"}))));
    during_a_hook(&site, &[config_map("shared", json!({"a": "ours"}))], theirs)
        .exits(4)
        .says("somebody else has created it");
    assert_eq!(site.get("ConfigMap/shared")["data"]["a"], "theirs");
}

#[test]
fn a_rollback_takes_the_newest_data_and_revives_only_after_a_failure_that_stands() {
    let site = installed(&crd(strings(&["old"])), &crd(json!({})), "broken");
    site.create(widget("a", json!({"old": "first"})));
    site.create(widget("b", json!({})));
    site.chartup("execute rel v1.1.0 --allow cr-field-lost --no-rollback").exits(5);
    site.delete("Widget/b");
    site.chartup("rollback rel").exits(0).says("+ create    Widget/b");
    assert!(site.find("Widget/b").is_some());

    site.patch("Widget/a", json!({"spec": {"old": "second"}}));
    site.chart_with_crd("1.1.0", &crd(json!({})), &[deployment("2")]);
    site.chartup("execute rel v1.1.0 --allow cr-field-lost").exits(0);
    site.delete("Widget/b");
    site.chartup("rollback rel 1").exits(0);
    assert_eq!((&site.get("Widget/a")["spec"]["old"], site.find("Widget/b")), (&json!("second"), None));
}
