//! Migrations that go through, and their way back.

use serde_json::{Value, json};

use super::datasets::{Datasets, MIGRATE, SOURCES, STOP};
use crate::charts::*;
use crate::faults::Scenario;
use crate::site::{codes, finding, name, uid};

fn owner(child: &Value) -> &str {
    child["metadata"]["ownerReferences"][0]["uid"].as_str().unwrap()
}

#[test]
fn a_resumed_deletion_looks_for_children_again() {
    let (all, line) = (Datasets::of(&["PVC"]), format!("{MIGRATE} --delete-old"));
    all.site.killed(&line, |request| request.method == "DELETE");
    all.site.create(owned_by(config_map("late", json!({})), &all.olds()[0]));
    all.site.chartup(&line).exits(0);
    assert_eq!(owner(&all.site.get("ConfigMap/late")), uid(&all.site.get("Dataset/pvc")));
}

#[test]
fn a_copy_whose_step_was_cut_short_keeps_a_later_edit() {
    let all = Datasets::of(&["PVC"]);
    all.site.killed(MIGRATE, |request| request.path().ends_with("/pvc/status") && !request.url.contains("dryRun"));
    all.site.patch("Dataset/pvc", json!({"spec": {"dataSyncRound": 7}}));
    all.site.chartup("recover").exits(0).says("somebody has edited it");
    assert_eq!(all.site.get("Dataset/pvc")["spec"]["dataSyncRound"], 7);
}

#[test]
fn datasets_of_every_source_move_with_their_children_and_come_back() {
    let all = Datasets::of(&SOURCES);
    let (site, before, line) = (&all.site, all.state(), format!("{MIGRATE} --rules rules.yaml {STOP}"));
    site.chartup(&format!("{line} --dry-run"))
        .exits(0)
        .says("syncMode")
        .says("5 PersistentVolumeClaim")
        .says("old.test/clean-up");
    site.assert_untouched();

    let first = site.json(&line, 0);
    let s3 = site.get("Dataset/s3");
    assert_eq!(s3["spec"], json!({"dataSyncRound": 1, "source": {"type": "S3", "options": {"syncMode": "copy"}}}));
    assert_eq!(s3["status"], json!({"phase": "READY", "inProcessing": false, "lastSucceedRound": 1, "pvcName": "s3"}));
    assert_eq!(s3["metadata"]["labels"], json!({"team": "s3", "app.kubernetes.io/part-of": "baize"}));
    assert_eq!((&s3["metadata"]["annotations"]["note"], &s3["metadata"]["finalizers"]), (&json!("kept"), &Value::Null));
    assert_eq!(site.get("PersistentVolumeClaim/s3")["metadata"]["labels"], json!({"baize.io/dataset-name": "s3"}));
    assert_eq!(
        site.list("Job").iter().map(name).collect::<Vec<_>>(),
        ["dataset-git-round-1", "dataset-http-round-1", "dataset-s3-round-1"]
    );
    assert_eq!((all.olds().len(), all.replicas()), (5, [json!(0), json!(1)]));
    assert_eq!(site.json(&line, 0)["has_changes"], false);

    // Once this one has been collected, the collector knows the new kind and has seen all before it.
    let canary = site.create(json!({"apiVersion": "example.io/v1", "kind": "Dataset", "metadata": {"name": "canary"}}));
    site.create(owned_by(config_map("canary", json!({})), &canary));
    let second = site.json(&format!("{MIGRATE} --delete-old"), 0);
    site.delete("Dataset/canary");
    site.until("the collector", || site.find("ConfigMap/canary").is_none());
    assert!(site.find("CRD/datasets.old").is_none());
    all.assert_data_is_whole();
    let (copies, children) = (site.list("Dataset"), all.children());
    assert_eq!(children.iter().filter(|child| copies.iter().any(|copy| uid(copy) == owner(child))).count(), 9);
    site.chartup(&line).exits(0).says("migrated and deleted already");

    let undo = |run: &Value| format!("undo {}", run["id"].as_str().unwrap());
    site.chartup(&undo(&first)).exits(3).says("undo the run that deleted them first");
    site.chartup(&undo(&second)).exits(0);
    site.patch("Dataset/git", json!({"spec": {"dataSyncRound": 2}}));
    assert!(finding(&site.json(&undo(&first), 3), "data-deleted").contains("/git"));
    site.create(owned_by(config_map("later", json!({})), &s3));
    site.chartup(&format!("{} --allow data-deleted", undo(&first))).exits(0).says("Stop controllers");
    assert_eq!(all.state(), before);
    assert_eq!(owner(&site.get("ConfigMap/later")), uid(&site.request("GET", &all.old_path("/s3"), &Value::Null)));
    all.assert_data_is_whole();
    site.chartup(&undo(&first)).exits(0).says("undone already");
}

#[test]
fn owners_among_the_objects_are_remapped_in_any_order_and_under_a_new_kind() {
    let all = Datasets::of(&[]);
    let site = &all.site;
    site.create(crd_in(&[("v2", json!({"source": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}))]));
    let root = all.create_old("root", json!({}));
    let middle = all.create_old("middle", owned_by(json!({}), &root));
    let leaf = all.create_old("leaf", owned_by(json!({}), &middle));
    site.create(owned_by(config_map("data", json!({})), &leaf));
    site.write("r.yaml", "children: [{kind: cm, merge: {data: {owner: '{{ .owner.metadata.uid }}'}}}]");
    let line = "migrate --from datasets.old.example.io --to widgets.example.io --rules r.yaml";
    site.chartup(&format!("{line} -l team=middle")).exits(0);
    assert_eq!(site.list("Widget.v2").len(), 1);
    site.chartup(&format!("{line} nothing")).exits(1).says("is named \"nothing\"");
    site.chartup(&format!("{line} r* leaf")).exits(0);
    let [root, middle, leaf] = ["root", "middle", "leaf"].map(|name| site.get(&format!("Widget.v2/{name}")));
    let data = site.get("ConfigMap/data");
    assert_eq!([owner(&middle), owner(&leaf), owner(&data)], [uid(&root), uid(&middle), uid(&leaf)]);
    assert_eq!(
        (&data["metadata"]["ownerReferences"][0]["kind"], &data["data"]["owner"]),
        (&json!("Widget"), &json!(uid(&leaf)))
    );
}

#[test]
fn what_is_written_during_the_run_is_carried_over_or_fails_it() {
    let all = Datasets::of(&["S3"]);
    let (site, before, line) = (&all.site, all.state(), format!("{MIGRATE} --rules rules.yaml {STOP} --delete-old"));
    let write = |region: Value| {
        site.request("PATCH", &all.old_path("/s3"), &json!({"spec": {"source": {"options": {"region": region}}}}));
    };
    all.site
        .disturbed(&line, "/persistentvolumeclaims/", || write("late".into()))
        .exits(4)
        .says("written to during the run");
    assert_eq!(all.olds()[0]["spec"]["source"]["options"]["region"], "late");
    write(Value::Null);
    assert_eq!(all.state(), before);

    all.site
        .disturbed(&line, "/deployments/", || drop(all.create_old("new", json!({}))))
        .exits(4)
        .says("made during the run");

    let ran = all.site.disturbed(&line, "/deployments/", || {
        write("early".into());
        site.create(owned_by(config_map("straggler", json!({})), &all.olds()[1]));
    });
    ran.exits(0);
    let copy = site.get("Dataset/s3");
    assert_eq!(copy["spec"]["source"]["options"], json!({"region": "early", "syncMode": "copy"}));
    assert_eq!(owner(&site.get("ConfigMap/straggler")), uid(&copy));
}

#[test]
fn a_second_run_finishes_one_that_was_killed_with_or_without_its_journal() {
    for has_journal in [true, false] {
        let all = Datasets::of(&["S3"]);
        let (site, line) = (&all.site, format!("{MIGRATE} --rules rules.yaml {STOP}"));
        all.site.killed(&line, |request| request.path().ends_with("/status"));
        for other in [MIGRATE.into(), format!("{line} s3"), format!("{line} --to-version v9")] {
            assert_eq!(codes(&site.json(&other, 3)), ["release-locked"]);
        }
        if !has_journal {
            std::fs::remove_dir_all(site.backups()).unwrap();
        }
        site.chartup(&line).exits(0).says(if has_journal { "It will be finished" } else { "at zero already" });
        let copy = site.get("Dataset/s3");
        assert_eq!(
            (&copy["status"]["pvcName"], all.replicas()),
            (&json!("s3"), [json!(0), json!(u8::from(has_journal))])
        );
        assert_eq!(all.children().iter().map(owner).collect::<Vec<_>>(), [uid(&copy); 2]);
        site.chartup("recover").exits(0).says("Nothing");
    }
}

#[test]
fn a_run_from_another_machine_is_kept_out() {
    let all = Datasets::of(&["PVC"]);
    let second = || {
        let refusal = all.site.json(&format!("{MIGRATE} --backup-dir elsewhere"), 3);
        assert!(finding(&refusal, "release-locked").contains("holds the migration of datasets.old"));
    };
    all.site.disturbed(MIGRATE, "/persistentvolumeclaims/", second).exits(0);
}

#[test]
fn a_copy_that_was_deleted_is_not_made_again_in_silence() {
    let all = Datasets::of(&["PVC"]);
    all.create_old("spare", json!({}));
    all.site.chartup(MIGRATE).exits(0);
    all.site.delete("Dataset/spare");
    all.site.chartup(&format!("{MIGRATE} --delete-old --dry-run")).exits(0).says("their copies were deleted");
}

#[test]
fn a_held_controller_gets_its_webhook_back() {
    let all = Datasets::of(&["PVC"]);
    let site = &all.site;
    site.create(with(converter(), json!({"spec": {"selector": {"app": "new"}}})));
    let webhook = json!({"name": "a.example.io", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"service": {"namespace": site.namespace, "name": "converter"}}});
    let (path, object) = (
        format!("ValidatingWebhookConfiguration/{}", site.namespace),
        json!({"metadata": {"name": site.namespace}, "webhooks": [webhook]}),
    );
    let before = site.request("POST", &site.path("ValidatingWebhookConfiguration"), &object);
    all.site.disturbed(&format!("{MIGRATE} {STOP}"), "/datasets", || assert!(site.find(&path).is_none())).exits(0);
    assert_eq!(site.get(&path)["webhooks"], before["webhooks"]);
}

#[test]
fn undoing_keeps_the_claims_of_what_the_rules_made() {
    let all = Datasets::of(&["PVC"]);
    let site = &all.site;
    site.write("r.yaml", "create: [{template: '{apiVersion: v1, kind: ConfigMap, metadata: {name: made}}'}]");
    let run = site.json(&format!("{MIGRATE} --rules r.yaml"), 0);
    site.create(owned_by(claim("1Gi"), &site.get("ConfigMap/made")));
    assert_eq!(codes(&site.json(&format!("undo {}", run["id"].as_str().unwrap()), 0)), ["object-kept"]);
    assert!(site.find("ConfigMap/made").is_none());
    assert_eq!(site.get("PersistentVolumeClaim/data")["metadata"]["ownerReferences"], Value::Null);
}

/// So many are read by lists, and not one by one.
#[test]
fn over_a_hundred_objects_each_get_their_own_copy_and_child() {
    let all = Datasets::of(&[]);
    let site = &all.site;
    for round in 0..101 {
        let patch = json!({"metadata": {"finalizers": null}, "spec": {"dataSyncRound": round}});
        let old = all.create_old(&format!("d{round}"), patch);
        let child = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name(&old)}, "data": {"was": name(&old)}});
        site.create(owned_by(child, &old));
    }
    site.write("r.yaml", "children: [{kind: ConfigMap, merge: {data: {is: '{{ .object.data.was }}'}}}]");
    let done = site.json(&format!("{MIGRATE} --rules r.yaml -n {}", site.namespace), 0);
    assert_eq!(done["changes"].as_array().unwrap().len(), 202);
    let (copies, children) = (site.list("Dataset"), site.list("ConfigMap"));
    assert_eq!(copies.len(), 101);
    for copy in &copies {
        let child = children.iter().find(|child| name(child) == name(copy)).unwrap();
        assert_eq!(format!("d{}", copy["spec"]["dataSyncRound"]), name(copy));
        assert_eq!((owner(child), child["data"]["is"].as_str()), (uid(copy), Some(name(copy))));
    }
    site.patch("Dataset/d57", json!({"spec": {"dataSyncRound": 0}}));
    let undo = site.json(&format!("undo {} --dry-run", done["id"].as_str().unwrap()), 3);
    assert_eq!(codes(&undo), ["data-deleted"]);
    assert_eq!(undo["findings"][0]["objects"], json!([format!("Dataset/{}/d57", site.namespace)]));
}
