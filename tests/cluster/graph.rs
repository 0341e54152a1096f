//! Harm that shows only between objects: data that is left behind, pods that are refused, and fields that are not the chart's.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::{Value, json};
use xtask::lab::Helm;

use crate::charts::*;
use crate::site::{Ran, Site, finding, image, signal, uid, yaml};

fn installed(helm: Helm, old: &[Value], new: &[Value]) -> Site<'static> {
    let site = Site::new();
    site.chart_of("1.0.0", old);
    site.chart_of("1.1.0", new);
    site.helm(helm, "install rel v1.0.0 --wait");
    site
}

fn in_container(workload: Value, more: Value) -> Value {
    let container = with(workload["spec"]["template"]["spec"]["containers"][0].clone(), more);
    with(workload, json!({"spec": {"template": {"spec": {"containers": [container]}}}}))
}

fn database(claims: &[&str]) -> Value {
    let templates =
        Value::from_iter(claims.iter().map(|name| json!({"metadata": {"name": name}, "spec": claim("1Gi")["spec"]})));
    let mounts = Value::from_iter(claims.iter().map(|name| json!({"name": name, "mountPath": format!("/{name}")})));
    in_container(
        with(stateful_set("1", "1Gi"), json!({"spec": {"volumeClaimTemplates": templates}})),
        json!({"volumeMounts": mounts}),
    )
}

fn secret(name: &str, key: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"key": key}})
}

/// Upgrades to a `slow` image, and interrupts the run once `meanwhile` has happened.
fn interrupted(site: &Site, meanwhile: impl FnOnce()) -> Value {
    let run = site.start_slow(site.command("execute rel v1.1.0 -o json"), "Deployment/app");
    meanwhile();
    signal(run.id(), Signal::INT);
    Ran::from(run).exits(4).json()
}

#[test]
fn a_renamed_database_stops_the_run_and_the_hint_names_a_value_that_works() {
    let site = Site::new();
    for (version, name) in [("1.0.0", "db"), ("1.1.0", "db-primary")] {
        let name = format!(r#"{{{{ .Values.fullnameOverride | default "{name}" }}}}"#);
        let set = yaml(&[with(database(&["data"]), json!({"metadata": {"name": "NAME"}}))]).replace("NAME", &name);
        site.chart(version, &[("templates/set.yaml", &set)]);
    }
    site.helm(Helm::V4, "install rel v1.0.0 --wait");
    let found = finding(&site.json("execute rel v1.1.0", 3), "data-detached");
    assert!(
        ["data-db-0", "--set fullnameOverride=db ", "--allow data-detached=StatefulSet/db "]
            .iter()
            .all(|it| found.contains(it)),
        "{found}"
    );
    site.chartup("plan rel v1.1.0 --set fullnameOverride=db").exits(0);
    site.chartup("execute rel v1.1.0 --allow data-detached=StatefulSet/db").exits(0);
    site.chartup("rollback rel").exits(0).says("the old claim stays");
}

#[test]
fn the_pods_of_a_recreated_set_get_its_new_claims() {
    let site = installed(Helm::V4, &[database(&["data"])], &[database(&["data", "wal"])]);
    site.chartup("execute rel v1.1.0 --recreate StatefulSet/app").exits(0);
    assert!(site.get("Pod/app-0")["spec"]["volumes"].to_string().contains("wal-app-0"));
}

#[test]
fn pods_that_would_be_refused_stop_the_run_and_those_that_fit_in_place_do_not() {
    let asking = |cpu: &str| in_container(database(&[]), json!({"resources": {"requests": {"cpu": cpu}}}));
    let site = installed(
        Helm::V4,
        &[asking("600m")],
        &[in_container(asking("600m"), json!({"securityContext": {"privileged": true}}))],
    );
    site.kubectl(&format!("label namespace {} pod-security.kubernetes.io/enforce=baseline", site.namespace));
    site.until("the policy", || site.chartup("plan rel v1.1.0").code == Some(3));
    assert!(finding(&site.json("execute rel v1.1.0", 3), "pod-rejected").contains("privileged"));

    site.kubectl("create quota cpu --hard requests.cpu=1");
    site.until("the quota", || site.get("ResourceQuota/cpu")["status"]["used"]["requests.cpu"] == "600m");
    site.chart_of("1.1.0", &[asking("1100m")]);
    site.until("its enforcement", || site.chartup("plan rel v1.1.0").all().contains("exceeded quota"));
    site.chart_of("1.1.0", &[asking("900m")]);
    site.chartup("plan rel v1.1.0").exits(0).omits("quota");
}

#[test]
fn replicas_stay_with_their_autoscaler() {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "app"});
    let spec = json!({"scaleTargetRef": target, "maxReplicas": 9});
    let autoscaler = json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "app"}, "spec": spec});
    let counted = |tag| with(deployment(tag), json!({"spec": {"replicas": 2}}));
    for helm in [Helm::V3, Helm::V4] {
        let site = installed(helm, &[counted("1")], &[deployment("1"), autoscaler.clone()]);
        let replicas = || site.get("Deployment/app")["spec"]["replicas"].clone();
        site.chartup("execute rel v1.1.0").exits(0).says("field-kept");
        assert_eq!(replicas(), 2);
        site.kubectl("scale deployment app --replicas 3");
        site.chart_of("1.2.0", &[counted("2"), autoscaler.clone()]);
        site.chart_of("1.3.0", &[counted("2")]);
        for (version, expected) in [("1.2.0", 3), ("1.3.0", 2)] {
            site.chartup(&format!("execute rel v{version}")).exits(0);
            assert_eq!(replicas(), expected, "{version}");
        }
    }
}

#[test]
fn a_placeholder_does_not_replace_what_was_filled_in_but_a_value_does() {
    let labelled = with(secret("ca", ""), json!({"metadata": {"labels": {"new": "yes"}}}));
    let site = installed(Helm::V3, &[secret("ca", "")], &[labelled]);
    site.patch("Secret/ca", json!({"data": {"key": "cmVhbA=="}}));
    site.chart_of("1.2.0", &[with(secret("ca", ""), json!({"stringData": null}))]);
    site.chart_of("1.3.0", &[secret("ca", "mine")]);
    for (version, expected) in
        [("1.1.0", "cmVhbA=="), ("1.1.0", "cmVhbA=="), ("1.2.0", "cmVhbA=="), ("1.3.0", "bWluZQ==")]
    {
        site.chartup(&format!("execute rel v{version}")).exits(0);
        assert_eq!(site.get("Secret/ca")["data"]["key"], expected, "{version}");
    }
}

#[test]
fn a_claim_that_has_grown_or_names_its_volume_does_not_stop_the_way_back() {
    let site = Site::new();
    let class = json!({"metadata": {"name": site.namespace}, "provisioner": "example.invalid/none", "allowVolumeExpansion": true});
    site.request("POST", "/apis/storage.k8s.io/v1/storageclasses", &class);
    let sized = |size, volume: Value| {
        with(claim(size), json!({"spec": {"storageClassName": site.namespace, "volumeName": volume}}))
    };
    site.chart_of("1.0.0", &[sized("1Gi", Value::Null), deployment("1")]);
    site.helm(Helm::V4, "install rel v1.0.0 --wait");
    let volume = site.get("PersistentVolumeClaim/data")["spec"]["volumeName"].clone();
    site.chart_of("1.1.0", &[sized("2Gi", volume.clone()), deployment("slow")]);
    assert!(finding(&interrupted(&site, || ()), "not-restored").contains("keeps its size of 2Gi"));
    site.chart_of("1.1.0", &[sized("3Gi", volume.clone()), deployment("2")]);
    site.chartup("execute rel v1.1.0").exits(0);
    site.chartup("rollback rel").exits(0);
    assert!(image(&site.get("Deployment/app")).ends_with("/1"));
    assert_eq!(site.get("PersistentVolumeClaim/data")["spec"]["volumeName"], volume);
}

#[test]
fn undoing_spares_what_was_there_before_or_is_needed_by_now_and_copies_what_it_deletes() {
    let balancer = with(converter(), json!({"spec": {"type": "LoadBalancer"}}));
    let new = [deployment("slow"), config_map("parent", json!({})), secret("wanted", "a"), secret("filled", "")];
    let site = installed(Helm::V4, &[deployment("1"), balancer], &new);
    let (balancer, older) = (site.get("Service/converter"), site.create(secret("older", "only copy")));
    let report = interrupted(&site, || {
        site.patch("Secret/older", json!({"metadata": owned_by(json!({}), &site.get("ConfigMap/parent"))["metadata"]}));
        site.patch("Secret/filled", json!({"data": {"key": "cmVhbA=="}}));
        let reader = in_container(deployment("1"), json!({"envFrom": [{"secretRef": {"name": "wanted"}}]}));
        site.create(with(reader, json!({"metadata": {"name": "theirs"}, "spec": {"replicas": 0}})));
    });
    assert!(finding(&report, "still-in-use").contains("theirs") && site.find("Secret/wanted").is_some());
    assert_eq!(
        (uid(&site.get("Secret/older")), &site.get("Secret/older")["metadata"]["ownerReferences"]),
        (uid(&older), &Value::Null)
    );
    assert_eq!(uid(&site.get("Service/converter")), uid(&balancer));
    let copies = fs::read_dir(format!("{}/displaced", report["backup"].as_str().unwrap())).unwrap();
    assert!(copies.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).any(|text| text.contains("cmVhbA==")));
    site.chartup("backup verify").exits(0);
}

#[test]
fn undoing_leaves_a_crd_that_another_release_needs_by_now() {
    let site = Site::new();
    let (old, new) = (crd(strings(&["size"])), crd(strings(&["size", "note"])));
    site.chart_with_crd("1.0.0", &old, &[deployment("1")]);
    site.chart_with_crd("1.1.0", &new, &[deployment("slow")]);
    site.chart_of("2.0.0", &[widget("cart", json!({"note": "needed"}))]);
    site.helm(Helm::V4, "install rel v1.0.0 --wait");
    let report = interrupted(&site, || drop(site.chartup("execute other v2.0.0 --install").exits(0)));
    assert!(finding(&report, "not-restored").contains("/other needs it"));
    assert_eq!(site.get("Widget/cart")["spec"]["note"], "needed");
}

#[test]
fn the_loss_of_a_kinds_objects_fails_the_run_and_churn_does_not() {
    for (deleted, flags, exit) in [(1, "", 0), (4, "", 4), (4, "--allow data-deleted=crd/widgets.example.io", 0)] {
        let site = Site::new();
        site.chart_with_crd("1.0.0", &crd(strings(&[])), &[]);
        site.chart_with_crd("1.1.0", &crd(strings(&[])), &[config_map("a", json!({}))]);
        site.helm(Helm::V4, "install rel v1.0.0");
        site.until("the CRD", || site.find("Widget").is_some());
        (0..4).for_each(|number| drop(site.create(widget(&format!("w{number}"), json!({})))));
        let delete = || (0..deleted).for_each(|number| site.delete(&format!("Widget/w{number}")));
        site.disturbed(&format!("execute rel v1.1.0 {flags}"), "/configmaps/", delete).exits(exit).says("/w0");
        assert_eq!(site.list("Widget").len(), if exit == 4 { 4 } else { 4 - deleted });
    }
}

#[test]
fn a_claim_that_was_made_after_the_plan_is_guarded_too() {
    let site = installed(Helm::V4, &[database(&["data"])], &[database(&["data"]), config_map("a", json!({}))]);
    site.chartup("plan rel v1.1.0 --out saved").exits(0);
    site.create(with(claim("1Gi"), json!({"metadata": {"name": "data-app-1"}})));
    site.until("its volume", || site.get("PersistentVolumeClaim/data-app-1")["status"]["phase"] == "Bound");
    let delete = || drop(site.kubectl("delete pvc data-app-1"));
    let ran =
        site.disturbed("execute --plan saved", "/configmaps/", delete).says("data-app-1 was deleted during the run");
    assert!(matches!(ran.code, Some(4 | 5)));
}

#[test]
fn a_hook_is_replaced_without_its_claim_and_an_edit_meanwhile_is_copied() {
    let hook = with(
        config_map("hook", json!({})),
        json!({"metadata": {"annotations": {"helm.sh/hook": "pre-install,pre-upgrade"}}}),
    );
    let settings = |version: &str| config_map("settings", json!({"key": "1", "version": version}));
    let site = installed(Helm::V4, &[hook.clone(), settings("1")], &[hook, settings("2")]);
    site.create(owned_by(claim("1Gi"), &site.get("ConfigMap/hook")));
    let edit = || drop(site.patch("ConfigMap/settings", json!({"data": {"key": "rotated"}})));
    let report = site.disturbed("execute rel v1.1.0 -o json", "/configmaps/hook", edit).exits(0).json();
    assert_eq!(site.get("PersistentVolumeClaim/data")["metadata"]["ownerReferences"], Value::Null);
    let drift = report["findings"].as_array().unwrap().iter().find(|it| it["code"] == "drift").unwrap();
    assert!(
        fs::read_to_string(drift["hint"].as_str().unwrap().rsplit(' ').next().unwrap()).unwrap().contains("rotated")
    );
}

#[test]
fn the_patches_of_a_forgotten_post_renderer_are_named() {
    let site = Site::new();
    site.chart_of("1.0.0", &[deployment("1")]);
    site.chart_of("1.1.0", &[deployment("2")]);
    site.write("mirror", "#!/bin/sh\nexec /bin/sed s/example.invalid/mirror.invalid/\n");
    fs::set_permissions(site.dir.join("mirror"), fs::Permissions::from_mode(0o755)).unwrap();
    site.helm(Helm::V3, "install rel v1.0.0 --post-renderer ./mirror");
    assert!(finding(&site.json("plan rel v1.1.0", 0), "drift").contains("containers[app].image"));
    site.chartup("plan rel v1.1.0 --post-renderer ./mirror").exits(0).omits("drift");
}

#[test]
fn a_gateway_bundle_stays_in_its_channel() {
    let site = Site::new();
    let bundle = |channel: &str, fields| {
        with(crd(strings(fields)), json!({"metadata": {"annotations": {"gateway.networking.k8s.io/channel": channel}}}))
    };
    site.create(bundle("experimental", &["size", "retry"]));
    site.chart_with_crd("1.0.0", &bundle("standard", &["size"]), &[]);
    site.chartup("execute rel v1.0.0 --install").exits(0).says("experimental channel");
    assert!(site.get("CRD/widgets").to_string().contains("retry"));
}
