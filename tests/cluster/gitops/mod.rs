//! Releases of Flux and Argo CD, as those leave them. No controller runs.

mod argo;
mod flux;

use std::sync::{Arc, Mutex, Weak};

use serde_json::{Value, json};
use xtask::lab::{Lab, Options};

use crate::site::{Site, yaml};

/// A cluster that serves the controllers' kinds, for as long as one of these tests runs.
fn lab() -> Arc<Lab> {
    static LAB: Mutex<Weak<Lab>> = Mutex::new(Weak::new());
    let mut shared = LAB.lock().unwrap();
    let lab = shared.upgrade().unwrap_or_else(|| {
        let lab = Arc::new(Lab::start(Options { audit_log: true, ..Options::default() }).unwrap());
        let site = Site::on(&lab);
        let kinds = [
            ("helm.toolkit.fluxcd.io", "v2", "HelmRelease", "helmreleases"),
            ("source.toolkit.fluxcd.io", "v1", "HelmRepository", "helmrepositories"),
            ("argoproj.io", "v1alpha1", "Application", "applications"),
        ];
        apply(&site, &kinds.map(|(group, version, kind, plural)| {
            let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
            let versions = json!([{"name": version, "served": true, "storage": true, "schema": schema}]);
            let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions});
            json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("{plural}.{group}")}, "spec": spec})
        }));
        site.until("the kinds", || kinds.iter().all(|(group, version, _, plural)| lab.api().get(&format!("/apis/{group}/{version}/{plural}")).is_some()));
        drop(site);
        lab
    });
    *shared = Arc::downgrade(&lab);
    lab
}

fn apply(site: &Site, objects: &[Value]) {
    site.write("applied.yaml", &yaml(objects));
    site.kubectl("apply --field-manager argocd-controller -f applied.yaml");
}

#[track_caller]
fn plan(site: &Site, objects: &[Value], flags: &str, exit: i32) -> Value {
    site.write("built.yaml", &yaml(objects));
    site.json(&format!("plan --gitops built.yaml --exit-code {flags}"), exit)
}

/// Each changed field, as `Kind/name path`.
fn changed(site: &Site, document: &Value) -> Vec<String> {
    let changes = document["releases"][0]["steps"][0]["changes"].as_array().unwrap();
    let of = |change: &Value| {
        let object = change["object"].as_str().unwrap().replace(&format!("/{}", site.namespace), "");
        Vec::from_iter(
            change["fields"].as_array().unwrap().iter().map(|it| format!("{object} {}", it["path"].as_str().unwrap())),
        )
    };
    changes.iter().flat_map(of).collect()
}
