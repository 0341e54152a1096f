//! What cannot be read is unknown, and never counts as absent.

use serde_json::{Value, json};
use xtask::lab::{Helm, Lab, Options};
use xtask::proxy::{Fault, Proxy, Request};

use crate::charts::*;
use crate::failures::installed;
use crate::site::{Ran, Site, finding};

/// Runs `line` while the server answers with `status` to each read of a path that ends in `ending`.
fn without(site: &Site, (status, ending): (u16, &str), line: &str) -> Ran {
    let ending = ending.to_owned();
    let refuse = move |request: &Request| match request.method == "GET" && request.path().ends_with(&ending) {
        true => Fault::Refuse(status),
        false => Fault::None,
    };
    let proxy = Proxy::start(site.lab, refuse).unwrap();
    let mut command = site.command(line);
    command.env("KUBECONFIG", proxy.kubeconfig());
    Ran::of(command)
}

/// Runs `line` as a user who may do all with these kinds, and with Secrets, in the site's namespace.
fn with_rights_to(site: &Site, kinds: &str, line: &str) -> Ran {
    site.kubectl(&format!("create role own --verb * --resource secrets,configmaps,leases,{kinds}"));
    site.kubectl("create rolebinding own --role own --user tenant");
    site.until("the rights", || site.chartup("history rel --kube-as-user tenant").code == Some(0));
    site.chartup(&format!("{line} --kube-as-user tenant"))
}

#[test]
fn a_corrupt_record_is_named_and_its_release_may_need_a_new_crd() {
    // Every release in the cluster would meet that record.
    let lab = Lab::start(Options::default()).unwrap();
    let site = Site::on(&lab);
    site.chart_of("1.0.0", &[config_map("{{ .Release.Name }}", json!({}))]);
    site.chart_with_crd("1.1.0", &widgets(), &[]);
    let corrupt = |release: &str| {
        site.helm(Helm::V4, &format!("install {release} v1.0.0"));
        site.patch(&format!("Secret/sh.helm.release.v1.{release}.v1"), json!({"data": {"release": "SDRzSUFBQUE="}}));
    };
    site.helm(Helm::V4, "install rel v1.0.0");
    site.chartup("execute rel v1.1.0").exits(0);
    corrupt("other");
    site.chartup("execute other v1.0.0").exits(1).says("is corrupt").says("hint:");
    site.chartup("list").exits(0).says("deployed").says("is corrupt");
    site.chartup("rollback rel").exits(0).says("cannot be read, may need it");
    assert!(site.find("CRD/widgets").is_some());
}

fn widgets() -> Value {
    crd(strings(&["size"]))
}

#[test]
fn undoing_keeps_a_new_custom_resource_whose_claims_cannot_be_listed() {
    let new = [deployment("broken"), widget("db", json!({})), config_map("new", json!({}))];
    let site = installed(Helm::V4, &[deployment("1")], &new);
    site.create(widgets());
    with_rights_to(&site, "deployments,replicasets,pods,widgets.example.io", "execute rel v1.1.0")
        .exits(4)
        .says("may own claims");
    assert!(site.find("Widget/db").is_some() && site.find("ConfigMap/new").is_none());
}

#[test]
fn a_secret_is_not_pruned_while_its_readers_cannot_be_listed() {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "auth"}});
    let site = installed(Helm::V4, &[secret], &[config_map("new", json!({}))]);
    with_rights_to(&site, "pods", "execute rel v1.1.0").exits(0).says("pods may need it");
    assert!(site.find("Secret/auth").is_some());
}

#[test]
fn a_plan_says_that_it_cannot_list_the_webhooks() {
    let chart = |image| [deployment(image), converter(), widget("a", json!({}))];
    let site = Site::new();
    site.create(widgets());
    site.chart_of("1.0.0", &chart("1"));
    let plan = without(&site, (403, "/validatingwebhookconfigurations"), "plan rel v1.0.0 --install -o json");
    assert!(finding(&plan.exits(0).json(), "not-checked").contains("webhooks that an operator has set up"));
}

#[test]
fn a_restore_says_that_it_cannot_list_the_quotas() {
    let site = installed(Helm::V4, &[config_map("a", json!({}))], &[]);
    site.chartup("backup create rel").exits(0);
    site.delete("ConfigMap/a");
    without(&site, (403, "/resourcequotas"), "restore latest --dry-run").exits(0).says("whether the quotas have room");
}

#[test]
fn a_move_stops_if_the_default_account_cannot_be_read() {
    let site = installed(Helm::V4, &[deployment("1")], &[]);
    let line = format!("adopt --from {0}/rel --to {0}-new/rel --all --dry-run", site.namespace);
    site.chartup(&line).exits(0);
    without(&site, (400, "/serviceaccounts/default"), &line).exits(1).says("the proxy has refused it");
}

#[test]
fn undoing_a_move_stops_if_what_an_operator_has_made_since_cannot_be_listed() {
    let site = Site::new();
    site.create(widgets());
    site.chart_of("1.0.0", &[widget("db", json!({}))]);
    site.helm(Helm::V4, "install rel v1.0.0");
    let moved = site.json(&format!("adopt --from {0}/rel --to {0}-new/rel --all", site.namespace), 0);
    let line = format!("undo {} --dry-run", moved["id"].as_str().unwrap());
    site.chartup(&line).exits(0);
    without(&site, (400, "/nodes"), &line).exits(0);
    without(&site, (400, "/statefulsets"), &line).exits(3).says("what the release has gained since the move");
}
