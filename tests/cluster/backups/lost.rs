//! What another tool has lost since a backup.

use super::*;
use crate::site::codes;

#[test]
fn a_loss_is_told_from_an_edit_and_only_the_loss_comes_back() {
    let site = Site::new();
    let chart = |version, fields: &[&str], more: &[Value]| {
        site.chart_of(version, &[&[crd(strings(fields)), config_map("a", json!({"v": version}))], more].concat());
    };
    chart("1.0.0", &["size", "note"], &[config_map("legacy", json!({})), claim("1Gi")]);
    site.helm(Helm::V3, "install rel v1.0.0");
    _ = ["lost", "edited", "noted"].map(|name| site.create(widget(name, json!({"size": "1", "note": name}))));
    let volume = volume_of(&site, "data");
    back_up_release(&site);
    let (diff, restore) = ("backup diff latest --release rel", "restore latest --release rel --lost");

    chart("1.1.0", &["size", "note"], &[claim("1Gi")]);
    site.helm(Helm::V3, "upgrade rel v1.1.0");
    site.patch("Widget/edited", json!({"spec": {"size": "5", "note": null}}));
    assert_eq!(codes(&site.json(diff, 0)), ["drift"]);
    assert_eq!(site.json(restore, 0)["has_changes"], false);

    chart("1.2.0", &["size"], &[]);
    site.helm(Helm::V3, "upgrade rel v1.2.0");
    site.delete("Widget/lost");
    site.until("the claim to go", || site.find("PersistentVolumeClaim/data").is_none());
    site.until("the new schema", || {
        site.patch("Widget/noted", json!({"spec": {"size": "2"}}))["spec"]["note"].is_null()
    });
    site.chartup(diff).exits(3).says("/lost").says("/data").says("spec.note");
    site.chartup(restore).exits(3).says("no place for the lost fields");

    chart("1.3.0", &["size", "note"], &[]);
    site.helm(Helm::V3, "upgrade rel v1.3.0");
    site.until("the old schema", || {
        site.patch("Widget/edited", json!({"spec": {"note": "mine"}}))["spec"]["note"] == "mine"
    });
    site.chartup(restore).exits(0);
    let specs = ["lost", "edited", "noted"].map(|name| site.get(&format!("Widget/{name}"))["spec"].take());
    assert_eq!(
        json!(specs),
        json!([{"size": "1", "note": "lost"}, {"size": "5", "note": "mine"}, {"size": "2", "note": "noted"}])
    );
    assert!(
        volume_of(&site, "data") == volume
            && site.get("ConfigMap/a")["data"]["v"] == "1.3.0"
            && site.find("ConfigMap/legacy").is_none()
    );
    site.chartup(diff).exits(0);
}

#[test]
fn latest_is_the_newest_sound_backup_of_the_release() {
    let site = Site::new();
    site.chart_of("1.0.0", &[]);
    site.chartup("backup show latest").exits(1).says("no sound backup");
    _ = ["rel", "other"].map(|release| site.helm(Helm::V4, &format!("install {release} v1.0.0")));
    let [sound, damaged] = [(); 2].map(|()| back_up_release(&site));
    let other = site.json("backup create other", 0)["id"].take();
    site.write(&format!("backups/{damaged}/records/secrets.v1.yaml"), "");
    assert_eq!(site.json("backup show latest", 0)["id"], other);
    site.chartup("backup show latest --release rel").exits(0).says(&sound).says("passes over");
    site.chartup(&format!("backup show {sound} --release other")).exits(1).says("no backup of release");
}

#[test]
fn a_claim_whose_volume_object_has_gone_is_bound_again() {
    let site = Site::new();
    site.chart_of("1.0.0", &[claim("1Gi")]);
    site.helm(Helm::V4, "install rel v1.0.0");
    let (volume, id) = (volume_of(&site, "data"), back_up_release(&site));
    site.kubectl(&format!("delete pv {volume} --wait=false"));
    site.request("PATCH", &format!("/api/v1/persistentvolumes/{volume}"), &json!({"metadata": {"finalizers": null}}));
    site.until("the loss", || site.get("PersistentVolumeClaim/data")["status"]["phase"] == "Lost");
    site.chartup(&format!("backup diff {id}")).exits(3).says("no longer bound");
    site.chartup(&format!("restore {id} --lost")).exits(0);
    assert_eq!(volume_of(&site, "data"), volume);
    site.chartup(&format!("backup diff {id}")).exits(0);
}

#[test]
fn no_backup_is_pruned_for_one_that_holds_less() {
    let site = Site::new();
    site.create(config_map("outside", json!({})));
    site.chart_of("1.0.0", &[config_map("own", json!({}))]);
    site.helm(Helm::V4, "install rel v1.0.0");
    site.kubectl("create role reader --verb=get,list --resource=secrets,namespaces");
    site.kubectl(&format!("create clusterrole {} --verb=get --resource=namespaces", site.namespace));
    site.kubectl(&format!("create clusterrolebinding {0} --clusterrole={0} --user=reader-{0}", site.namespace));
    site.kubectl(&format!("create rolebinding own --role=reader --user=reader-{}", site.namespace));
    let partial = format!("--kube-as-user reader-{} --allow backup-incomplete", site.namespace);
    let ids = ["--include cm/outside", "", "", &partial, &partial]
        .map(|flags| site.json(&format!("backup create rel {flags}"), 0)["id"].take());
    let pruned = site.json("backup prune --keep 1", 0)["pruned"].take();
    assert!(
        pruned.as_array().unwrap().len() == 2 && [1, 3].iter().all(|at| pruned.as_array().unwrap().contains(&ids[*at])),
        "{pruned}"
    );
}
