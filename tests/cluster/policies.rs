//! Admission policies, rights and waivers: what chartup concludes when it is refused, or allowed.

use serde_json::{Value, json};
use xtask::lab::Helm;
use xtask::tools::kubernetes_minor;

use crate::charts::*;
use crate::site::{Ran, Site, codes, finding, uid};

/// From now on, no Deployment of the site may have an image with this tag.
fn forbid_tag(site: &Site, tag: &str) {
    let api = if kubernetes_minor() < 30 {
        "admissionregistration.k8s.io/v1beta1"
    } else {
        "admissionregistration.k8s.io/v1"
    };
    let name = &site.namespace;
    let rule = json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["deployments"]});
    let validation = json!({
        "expression": format!("!object.spec.template.spec.containers[0].image.endsWith('/{tag}')"),
        "message": "field is immutable: use an immutable tag",
    });
    let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": name}});
    let spec = json!({"matchConstraints": {"resourceRules": [rule], "namespaceSelector": selector}, "validations": [validation]});
    let policy =
        json!({"apiVersion": api, "kind": "ValidatingAdmissionPolicy", "metadata": {"name": name}, "spec": spec});
    site.request("POST", &format!("/apis/{api}/validatingadmissionpolicies"), &policy);
    let spec = json!({"policyName": name, "validationActions": ["Deny"]});
    let binding = json!({"metadata": {"name": name}, "spec": spec});
    site.request("POST", &format!("/apis/{api}/validatingadmissionpolicybindings"), &binding);
    site.chart_of("9.0.0", &[with(deployment(tag), json!({"metadata": {"name": "probe"}}))]);
    site.until("the policy", || Ran::of(site.command("plan probe v9.0.0 --install")).code == Some(3));
}

#[test]
fn a_rollback_that_a_policy_refuses_deletes_nothing() {
    let relabelled = |deployment: Value| {
        let labels = json!({"tier": "new"});
        with(
            deployment,
            json!({"spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}}),
        )
    };
    for (new, flags) in [(deployment("broken"), ""), (relabelled(deployment("broken")), "--recreate Deployment/app")] {
        let site = Site::new();
        site.chart_of("1.0.0", &[deployment("1")]);
        site.chart_of("1.1.0", &[new]);
        site.helm(Helm::V4, "install rel v1.0.0 --wait");
        forbid_tag(&site, "1");
        site.chartup(&format!("execute rel v1.1.0 --timeout 2s {flags}")).exits(5).says("use an immutable tag");
        assert!(site.find("Deployment/app").is_some(), "{flags}");
    }
}

#[test]
fn a_waiver_for_one_claim_leaves_the_other_guarded() {
    let site = Site::new();
    let named = |name: &str| with(claim("1Gi"), json!({"metadata": {"name": name}}));
    site.chart_of("1.0.0", &[named("scratch"), named("database")]);
    site.chart_of("1.1.0", &[config_map("a", json!({}))]);
    site.chart_of("1.2.0", &[named("database")]);
    site.helm(Helm::V4, "install rel v1.0.0 --wait");
    let database = site.get("PersistentVolumeClaim/database");
    site.chartup("execute rel v1.1.0 --allow data-deleted=pvc/scratch").exits(3);
    site.chartup("execute rel v1.2.0 --allow data-deleted=pvc/scratch").exits(0);
    site.until("the scratch claim's end", || site.find("PersistentVolumeClaim/scratch").is_none());
    assert_eq!(uid(&site.get("PersistentVolumeClaim/database")), uid(&database));
    site.chartup("plan rel v1.1.0 --allow data-delted").exits(2).says("did you mean `data-deleted`");
}

#[test]
fn a_restore_asks_for_its_rights_before_the_first_write() {
    let site = Site::new();
    site.chart_of("1.0.0", &[config_map("a", json!({})), deployment("1")]);
    site.helm(Helm::V4, "install rel v1.0.0");
    let line = format!("restore {} --kube-as-user restorer", site.json("backup create rel", 0)["id"].as_str().unwrap());
    site.kubectl("delete configmap/a deployment/app");
    site.kubectl("create role writer --verb * --resource configmaps,secrets");
    site.kubectl("create role reader --verb get --resource deployments");
    for role in ["writer", "reader"] {
        site.kubectl(&format!("create rolebinding {role} --role {role} --user restorer"));
    }
    site.until("the rights", || site.chartup(&format!("{line} --dry-run")).code != Some(1));
    assert!(finding(&site.json(&line, 3), "rejected").contains("create deployments.apps"));
    assert!(site.find("ConfigMap/a").is_none());
}

#[test]
fn a_saved_plan_refuses_the_flags_that_it_has_settled() {
    let site = Site::new();
    site.chart_of("1.0.0", &[deployment("1")]);
    site.chart_of("1.1.0", &[deployment("1"), config_map("theirs", json!({}))]);
    site.helm(Helm::V4, "install rel v1.0.0");
    site.create(config_map("theirs", json!({})));
    assert_eq!(codes(&site.json("plan rel v1.1.0 --out saved", 3)), ["foreign-owner"]);
    for flag in [
        "--skip-crds",
        "--description mine",
        "--labels a=b",
        "--history-max 3",
        "--wait=false",
        "--atomic=false",
        "--devel",
    ] {
        site.chartup(&format!("execute --plan saved {flag}")).exits(2).says("cannot be used with --plan");
    }
    site.chartup("execute --plan saved -n default").exits(1).says("the plan is for namespace");
    let mut command = site.command("execute --plan saved --take-ownership --wait --atomic");
    command.env("HELM_MAX_HISTORY", "3");
    Ran::of(command).exits(0);
}

#[test]
fn a_flag_wins_over_the_files_crd_policy_even_as_auto() {
    let site = Site::new();
    site.chart_with_crd("1.0.0", &crd(strings(&["a"])), &[deployment("1")]);
    site.write("chartup.yaml", "releases: [{name: rel, chart: ./v1.0.0, install: true, crds: {policy: create}}]");
    for (flag, policy) in [("", "create"), ("--crd-policy auto", "apply")] {
        assert_eq!(site.json(&format!("plan {flag}"), 0)["releases"][0]["steps"][0]["crd_policy"]["policy"], policy);
    }
}
