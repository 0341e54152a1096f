//! What stops a migration before its first write.

use serde_json::json;
use xtask::proxy::{Fault, Proxy, Request};

use super::datasets::{Datasets, MIGRATE};
use crate::site::{Ran, codes, finding};

#[test]
fn harm_and_mistakes_are_named_before_any_write() {
    let all = Datasets::of(&["S3", "GIT"]);
    let site = &all.site;
    assert!(finding(&site.json(MIGRATE, 3), "cr-field-lost").contains("spec.source.options.rcloneOp from Dataset"));
    let with_rules = |rules: &str| {
        site.write("r.yaml", rules);
        site.chartup(&format!("{MIGRATE} git --rules r.yaml"))
    };
    with_rules("rules: [{merge: {spec: {source: {type: FTP}}}}]").exits(3).says("blocker[cr-invalid]");
    with_rules("rules: [{merge: {metadata: {labels: {a: 'b c'}}}}]").exits(3).says("blocker[rejected]");
    with_rules("children: [{kind: pvc, merge: {spec: {storageClassName: x}}}]").exits(3).says("immutable");
    let object = format!("r.yaml:3: for Dataset/{}/git", site.namespace);
    with_rules("rules:\n- patch:\n  - {op: remove, path: /spec/nothing}").exits(1).says(&object);
    with_rules("children:\n- {kind: PersistentVolumClaim, merge: {}}")
        .exits(1)
        .says("r.yaml:2")
        .says("mean PersistentVolumeClaim");
    with_rules("create:\n- template: '{apiVersion: v9, kind: Job, metadata: {name: a}}'").exits(1).says("r.yaml:2");
    let long = r#"'{{ repeat 300000 "x" }}'"#;
    with_rules(&format!("children:\n- kind: pvc\n  merge:\n    metadata:\n      annotations:\n        a: {long}"))
        .exits(1)
        .says(&format!("r.yaml:2: for PersistentVolumeClaim/{}/git", site.namespace))
        .says("annotations");
    let large = r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {a: {{ repeat 2000000 "x" }} } }"#;
    with_rules(&format!("create:\n- template: '{large}'")).exits(1).says("r.yaml:2").says("ConfigMap/a 1954 KiB");
    site.chartup("migrate --from dataset.old.example.io --to datasets.example.io").exits(1).says("did you mean");

    site.create(json!({"apiVersion": "example.io/v1", "kind": "Dataset", "metadata": {"name": "git"}, "spec": {}}));
    assert_eq!(codes(&site.json(&format!("{MIGRATE} git"), 3)), ["foreign-owner"]);
    site.assert_untouched();
    site.patch("Dataset/git", json!({"spec": {"source": {"type": "GIT"}}}));
    site.chartup(&format!("{MIGRATE} git -n {}", site.namespace))
        .exits(0)
        .says("copies lack the old object's metadata.annotations.note");
    assert_eq!(site.get("Dataset/git")["status"]["pvcName"], "git");
}

#[test]
fn the_old_objects_stay_while_anything_may_depend_on_them() {
    let all = Datasets::of(&["PVC"]);
    let site = &all.site;
    let blind =
        |request: &Request| if request.path().ends_with("/cronjobs") { Fault::Refuse(403) } else { Fault::None };
    let proxy = Proxy::start(site.lab, blind).unwrap();
    let unseeing = |flags: &str| {
        let mut command = site.command(&format!("{MIGRATE} {flags}"));
        command.env("KUBECONFIG", proxy.kubeconfig());
        Ran::of(command)
    };
    unseeing("--delete-old").exits(3).says("blocker[not-checked]").says("cronjobs.batch");
    site.assert_untouched();
    unseeing("").exits(0).says("not-checked").says("cronjobs.batch");

    let delete = format!("{MIGRATE} --delete-old --dry-run");
    site.write("r.yaml", "rules: [{merge: {spec: {dataSyncRound: 2}}}]");
    assert!(finding(&site.json(&format!("{MIGRATE} --rules r.yaml"), 3), "foreign-owner").contains("other rules"));
    site.request("PATCH", &all.old_path("/pvc/status"), &json!({"status": {"volume": "later"}}));
    assert!(finding(&site.json(&delete, 3), "data-deleted").contains("status.volume"));
    site.patch("Dataset/pvc/status", json!({"status": {"phase": "its own"}}));
    assert_eq!(codes(&site.json(&delete, 0)), ["drift"]);

    site.patch("Dataset/pvc/status", json!({"status": {"volume": "later"}}));
    site.patch("Dataset/pvc", json!({"spec": {"dataSyncRound": 7}}));
    let edit = json!({"metadata": {"labels": {"late": "yes"}}});
    site.request("PATCH", &all.old_path("/pvc"), &edit);
    assert_eq!((codes(&site.json(MIGRATE, 0)), codes(&site.json(&delete, 3))), (vec!["drift"], vec!["data-deleted"]));
    site.patch("Dataset/pvc", edit);
    assert_eq!(codes(&site.json(&delete, 0)), [""; 0]);
}
