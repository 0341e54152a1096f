//! HelmReleases.

use serde_json::{Value, json};
use xtask::lab::Helm;

use super::{apply, changed, lab, plan};
use crate::charts::*;
use crate::site::{Site, codes, finding, yaml};

const PASSWORD: &str =
    "{apiVersion: v1, kind: Secret, metadata: {name: db}, data: {password: '{{ randAlphaNum 24 | b64enc }}'}}";

fn marked(site: &Site, object: Value) -> Value {
    with(
        object,
        json!({"metadata": {"labels": {"helm.toolkit.fluxcd.io/name": "rel", "helm.toolkit.fluxcd.io/namespace": site.namespace}}}),
    )
}

/// Serves the charts, and applies the HelmRelease of 1.0.0 that it gives.
fn helm_release(site: &Site, versions: &str, spec: Value) -> Value {
    let url = site.repository(versions);
    let chart =
        json!({"spec": {"chart": "app", "version": "1.0.0", "sourceRef": {"kind": "HelmRepository", "name": "team"}}});
    let metadata = json!({"name": "rel", "namespace": site.namespace});
    let release = json!({"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "metadata": metadata, "spec": with(json!({"chart": chart}), spec)});
    let source = json!({"apiVersion": "source.toolkit.fluxcd.io/v1", "kind": "HelmRepository", "metadata": {"name": "team"}, "spec": {"url": url}});
    apply(site, &[release.clone(), source]);
    release
}

fn at(release: &Value, version: &str) -> Value {
    with(release.clone(), json!({"spec": {"chart": {"spec": {"version": version}}}}))
}

#[test]
fn a_release_is_left_to_flux_unless_that_is_suspended_and_its_objects_may_be_elsewhere() {
    let lab = lab();
    let (site, target) = (Site::on(&lab), Site::on(&lab));
    for version in ["1.0.0", "1.1.0"] {
        site.chart_of(
            version,
            &[config_map("settings", json!({"v": version, "in": "{{ .Release.Namespace }}"})), claim("1Gi")],
        );
    }
    site.helm(Helm::V3, &format!("install rel v1.0.0 -n {}", target.namespace));
    let record = target.get("Secret/sh.helm.release.v1.rel.v1");
    site.create(with(record, json!({"metadata": {"namespace": site.namespace, "resourceVersion": null, "uid": null}})));
    target.delete("Secret/sh.helm.release.v1.rel.v1");
    let release = helm_release(&site, "v1.0.0", json!({"releaseName": "rel", "targetNamespace": target.namespace}));

    assert!(finding(&site.json("execute rel v1.1.0", 3), "managed-elsewhere").contains("flux suspend helmrelease rel"));
    site.chartup("list").exits(0).says(&format!("HelmRelease/{}/rel", site.namespace));
    apply(&site, &[with(release, json!({"spec": {"suspend": true}}))]);
    site.chartup("execute rel v1.1.0").exits(0).says("when it next acts");
    assert_eq!(target.get("ConfigMap/settings")["data"], json!({"v": "1.1.0", "in": target.namespace}));
    site.chartup("rollback rel").exits(0);
    assert_eq!(target.get("ConfigMap/settings")["data"]["v"], "1.0.0");
    assert_eq!((site.list("PersistentVolumeClaim").len(), site.statuses().len()), (0, 3));

    site.chartup("backup create rel").exits(0);
    target.delete("ConfigMap/settings");
    site.chartup("backup diff latest --release rel").exits(3).says("settings");
}

#[test]
fn what_flux_would_prune_or_draw_anew_stops_the_merge() {
    let lab = lab();
    let site = Site::on(&lab);
    let (definition, kept) = (marked(&site, crd(strings(&["size"]))), marked(&site, claim("1Gi")));
    site.chart(
        "1.0.0",
        &[("templates/all.yaml", &yaml(&[definition.clone(), kept.clone()])), ("templates/db.yaml", PASSWORD)],
    );
    site.chart_with_crd("1.1.0", &definition, &[kept]);
    site.helm(Helm::V4, "install rel v1.0.0");
    site.create(widget("w", json!({"size": "s"})));
    let release = helm_release(&site, "v1.0.0 v1.1.0", json!({}));

    assert_eq!(plan(&site, std::slice::from_ref(&release), "", 0)["releases"][0]["action"], "skip");
    assert!(
        finding(&plan(&site, &[at(&release, "1.1.0")], "", 3), "data-deleted")
            .contains("would be pruned, and its 1 object")
    );
    let other_values = with(release.clone(), json!({"spec": {"values": {"a": 1}}}));
    assert!(
        finding(&plan(&site, &[other_values], "", 3), "secret-regenerated").contains("Flux would regenerate password")
    );
    let renamed = plan(&site, &[with(release.clone(), json!({"spec": {"releaseName": "other"}}))], "", 3);
    assert!(renamed.to_string().contains("Flux uninstalls") && renamed.to_string().contains("PersistentVolumeClaim"));

    let built = json!({"metadata": {"labels": {"kustomize.toolkit.fluxcd.io/name": "apps", "kustomize.toolkit.fluxcd.io/namespace": site.namespace}}});
    apply(&site, &[with(release.clone(), built.clone())]);
    let without_it = plan(&site, &[with(config_map("rest", json!({})), built)], "", 3);
    assert!(finding(&without_it, "release-unlisted").contains("would uninstall"));

    let from_git = json!({"spec": {"chart": {"spec": {"sourceRef": {"kind": "Bucket"}}}}});
    for (change, why) in [(from_git, "Bucket"), (json!({"spec": {"values": {"host": "${domain}"}}}), "${domain}")] {
        let unknown = [with(release.clone(), change)];
        assert!(finding(&plan(&site, &unknown, "", 3), "not-checked").contains(why));
        assert_eq!(
            plan(&site, &unknown, "--allow not-checked=HelmRelease/rel", 0)["releases"][0]["action"],
            "not-checked"
        );
    }
    site.write("built.yaml", "");
    site.chartup("plan --gitops built.yaml").exits(1).says("no Kubernetes object");
    site.chartup("plan --gitops built.yaml --set a=1").exits(2);
    site.assert_untouched();
}

#[test]
fn values_come_in_order_from_the_input_before_the_cluster_and_a_reader_can_plan() {
    let lab = lab();
    let site = Site::on(&lab);
    let settings =
        config_map("settings", json!({"a": "{{ .Values.a }}", "b": "{{ .Values.b }}", "c": "{{ .Values.c }}"}));
    site.chart_of("1.0.0", &[marked(&site, settings.clone()), marked(&site, deployment("good"))]);
    site.chart_of("1.1.0", &[settings, with(deployment("good"), json!({"spec": {"selector": {"matchLabels": {"x": "y"}}, "template": {"metadata": {"labels": {"x": "y"}}}}}))]);
    site.helm(Helm::V4, "install rel v1.0.0 --set a=map,b=inline,c=first-secret");
    let given = |text: &str| config_map("given", json!({"values.yaml": text}));
    let secret = |text: &str| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "given"}, "stringData": {"c": text}});
    apply(&site, &[given("{a: map, b: map, c: map}"), secret("first-secret")]);
    let from = json!([{"kind": "ConfigMap", "name": "given"}, {"kind": "Secret", "name": "given", "valuesKey": "c", "targetPath": "c"}, {"kind": "Secret", "name": "absent", "optional": true}]);
    let release = helm_release(&site, "v1.0.0 v1.1.0", json!({"valuesFrom": from, "values": {"b": "inline"}}));

    plan(&site, std::slice::from_ref(&release), "", 0);
    let namespace = json!({"metadata": {"namespace": site.namespace}});
    let only_values = plan(
        &site,
        &[given("{a: new, b: new}"), secret("second-secret")].map(|it| with(it, namespace.clone())),
        "",
        10,
    );
    assert_eq!(changed(&site, &only_values), ["ConfigMap/settings data.a", "ConfigMap/settings data.c"]);
    assert!(!only_values.to_string().contains("-secret"));

    site.kubectl("create role reader --verb get,list --resource *.*,secrets,configmaps");
    site.kubectl("create rolebinding reader --role reader --user user-1");
    site.until("the role", || site.chartup("list --kube-context user-1").code == Some(0));
    let read = plan(&site, &[at(&release, "1.1.0")], "--kube-context user-1", 3);
    assert!(codes(&read).contains(&"immutable-field") && read.to_string().contains("takes a dry run"), "{read}");
}

#[test]
fn a_post_renderer_gives_what_kustomize_gives() {
    let lab = lab();
    let site = Site::on(&lab);
    let containers = json!([
        {"name": "app", "image": "example.invalid/good:1", "env": [{"name": "A", "value": "1"}, {"name": "B", "value": "1"}, {"name": "D", "value": "1"}]},
        {"name": "side", "image": "example.invalid/good-side:1"},
    ]);
    let workload = with(
        deployment("good"),
        json!({"metadata": {"labels": {"tier": "web"}}, "spec": {"template": {"spec": {"containers": containers}}}}),
    );
    let objects = [workload, config_map("settings", json!({"a": "1", "b": "1"})), config_map("unwanted", json!({}))]
        .map(|it| marked(&site, it));
    let env = json!([{"name": "C", "value": "2"}, {"name": "B", "value": "2"}, {"name": "A", "$patch": "delete"}]);
    let pod = json!({"containers": [{"name": "side", "args": ["x"]}, {"name": "app", "env": env}]});
    let named = |kind: &str, name: &str| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}});
    let patches = json!([
        {"target": {"kind": "Deploy.*", "labelSelector": "tier in (web, db),!other"}, "patch": with(named("Deployment", "any"), json!({"spec": {"template": {"spec": pod}}})).to_string()},
        {"target": {"labelSelector": "tier!=web", "name": "settings"}, "patch": r#"[{"op": "add", "path": "/data/c", "value": "3"}]"#},
        {"patch": "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {a: null}}"},
        {"patch": with(named("ConfigMap", "unwanted"), json!({"$patch": "delete"})).to_string()},
    ]);
    let kustomize = json!({"patches": patches, "images": [{"name": "example.invalid/good", "newTag": "2"}]});
    site.write("k/all.yaml", &yaml(&objects));
    site.write("k/kustomization.yaml", &with(kustomize.clone(), json!({"resources": ["all.yaml"]})).to_string());
    site.chart("1.0.0", &[("templates/all.yaml", &site.kubectl("kustomize k").stdout)]);
    site.chart_of("1.1.0", &objects);
    site.helm(Helm::V4, "install rel v1.0.0");
    let release = helm_release(&site, "v1.0.0 v1.1.0", json!({}));
    let patched = plan(
        &site,
        &[with(at(&release, "1.1.0"), json!({"spec": {"postRenderers": [{"kustomize": kustomize}]}}))],
        "",
        10,
    );
    assert_eq!(patched["releases"][0]["steps"][0]["changes"], json!([]));
}
