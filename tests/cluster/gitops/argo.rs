//! Applications.

use std::process::Command;

use serde_json::{Value, json};

use super::{apply, changed, lab, plan};
use crate::charts::*;
use crate::site::{Site, codes, finding, name, yaml};

/// Applies the objects as a sync does, and the Application that it gives.
fn synced(site: &Site, objects: &[Value], spec: Value) -> Value {
    let (namespace, group) = (&site.namespace, |it: &Value| {
        it["apiVersion"].as_str().unwrap().rsplit_once('/').unwrap_or_default().0.to_owned()
    });
    let tracked = |it: &Value| {
        let id = format!("{namespace}:{}/{}:{namespace}/{}", group(it), it["kind"].as_str().unwrap(), name(it));
        with(it.clone(), json!({"metadata": {"annotations": {"argocd.argoproj.io/tracking-id": id}}}))
    };
    apply(site, &Vec::from_iter(objects.iter().map(tracked)));
    let resources = objects.iter().map(
        |it| json!({"group": group(it), "version": "v1", "kind": it["kind"], "namespace": namespace, "name": name(it)}),
    );
    let spec = with(
        json!({"destination": {"name": "in-cluster", "namespace": namespace}, "syncPolicy": {"automated": {"prune": true}}}),
        spec,
    );
    let application = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": namespace, "namespace": namespace}, "spec": spec});
    apply(site, &[with(application.clone(), json!({"status": {"resources": Value::from_iter(resources)}}))]);
    application
}

#[test]
fn a_sync_is_planned_with_its_own_pruning_and_no_lookup_and_can_be_backed_up() {
    let lab = lab();
    let site = Site::on(&lab);
    let kept = with(claim("1Gi"), json!({"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}}));
    let secret = |text: &str| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "data": {"password": text}});
    let looked_up = "{{ dig \"data\" \"password\" (randAlphaNum 24 | b64enc) (lookup \"v1\" \"Secret\" .Release.Namespace \"db\") }}";
    let template = format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: db}}\ndata:\n  password: {looked_up}\n");
    let settings = config_map("settings", json!({"a": "1", "old": "1"}));
    site.chart(
        "1.0.0",
        &[("templates/all.yaml", &yaml(&[kept.clone(), settings.clone()])), ("templates/db.yaml", &template)],
    );
    site.chart(
        "1.1.0",
        &[
            ("templates/all.yaml", &yaml(&[config_map("settings", json!({"a": "{{ .Values.a }}"}))])),
            ("templates/db.yaml", &template),
        ],
    );
    let source = json!({"repoURL": site.repository("v1.0.0 v1.1.0"), "chart": "app", "targetRevision": "1.0.0"});
    let application =
        synced(&site, &[kept, settings, secret("YUJjRGVGZ0hpSmtMbU5vUHFSc1R1VndY")], json!({"source": source}));

    assert_eq!(plan(&site, std::slice::from_ref(&application), "", 0)["releases"][0]["action"], "skip");
    for (options, code) in
        [(json!(["Replace=true"]), "immutable-field"), (json!(["Replace=true", "Force=true"]), "data-deleted")]
    {
        site.until("the volume", || site.get("PersistentVolumeClaim/data")["spec"]["volumeName"].is_string());
        let replacing = with(application.clone(), json!({"spec": {"syncPolicy": {"syncOptions": options}}}));
        assert!(finding(&plan(&site, &[replacing], "", 3), code).contains("PersistentVolumeClaim"));
    }
    let helm =
        json!({"values": "a: ignored", "valuesObject": {"a": "lower"}, "parameters": [{"name": "a", "value": "x,y"}]});
    let bumped = with(application, json!({"spec": {"source": {"targetRevision": "1.1.0", "helm": helm}}}));
    let stopped = plan(&site, std::slice::from_ref(&bumped), "", 3);
    assert!(
        finding(&stopped, "data-deleted").contains("Prune=false") && codes(&stopped).contains(&"secret-regenerated")
    );

    let policy = json!({"automated": {"prune": false}, "syncOptions": ["RespectIgnoreDifferences=true"]});
    let careful = json!({"spec": {"syncPolicy": policy, "ignoreDifferences": [{"kind": "Secret", "jsonPointers": ["/data/password"]}]}});
    let passed = plan(&site, &[with(bumped, careful)], "", 10);
    assert_eq!(changed(&site, &passed), ["ConfigMap/settings data.a", "ConfigMap/settings data.old"]);
    assert!(passed.to_string().contains("x,y") && finding(&passed, "object-kept").contains("by hand"));
    site.assert_untouched();

    site.chartup("execute rel v1.0.0 --install").exits(3).says("belongs to Argo CD's Application");
    assert!(codes(&site.json("execute rel v1.0.0 --install --take-ownership", 3)).contains(&"managed-elsewhere"));
    site.chartup(&format!("backup create {}", site.namespace)).exits(0);
    site.delete("Secret/db");
    site.chartup(&format!("backup diff latest --release {}", site.namespace)).exits(3).says("db");
}

#[test]
fn values_in_git_are_read_from_a_checkout_of_that_repository_or_else_named() {
    let lab = lab();
    let site = Site::on(&lab);
    site.chart_of("1.0.0", &[config_map("settings", json!({"a": "{{ .Values.a }}"}))]);
    let chart = json!({"repoURL": site.repository("v1.0.0"), "chart": "app", "targetRevision": "1.0.0", "helm": {"valueFiles": ["$own/shop.yaml"]}});
    let sources = json!({"sources": [chart, {"repoURL": "https://git.invalid/team/deploy", "ref": "own"}]});
    let application = [synced(&site, &[config_map("settings", json!({"a": "1"}))], sources)];
    assert!(finding(&plan(&site, &application, "", 0), "not-checked").contains("no checkout"));

    for words in ["init -q", "remote add origin git@git.invalid:team/deploy.git"] {
        assert!(Command::new("git").args(words.split(' ')).current_dir(&site.dir).status().unwrap().success());
    }
    site.write("shop.yaml", "a: 1");
    plan(&site, &application, "", 0);
    let (mut moved, mut more) = (application[0].clone(), application[0].clone());
    moved["spec"]["sources"][1]["targetRevision"] = "app-2.0.0".into();
    assert!(finding(&plan(&site, &[moved], "", 3), "not-checked").contains("another revision"));
    more["spec"]["sources"].as_array_mut().unwrap().push(json!({"repoURL": "http://127.0.0.1:1", "chart": "db"}));
    plan(&site, &[more], "", 3);
    site.write("shop.yaml", "a: 2");
    assert_eq!(changed(&site, &plan(&site, &application, "", 10)), ["ConfigMap/settings data.a"]);
}
