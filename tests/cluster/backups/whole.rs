//! A release's backup holds all that brings it back.

use xtask::lab::{Lab, Options};

use super::*;
use crate::site::{codes, yaml};

/// A database with a password that a hook drew, and an operator in a subchart, which has made a claim and a login.
fn install(site: &Site) {
    let hook = "apiVersion: v1\nkind: Secret\nmetadata: {name: drawn, annotations: {helm.sh/hook: pre-install}}\n\
        stringData: {password: {{ randAlphaNum 16 }}}";
    let mut database = stateful_set("1", "1Gi");
    let reads = ["drawn", "given"].map(|name| json!({"secretRef": {"name": name, "optional": true}}));
    database["spec"]["template"]["spec"]["containers"][0]["envFrom"] = json!(reads);
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "app"}, "spec": {
        "type": "NodePort", "selector": {"app": "app"}, "ports": [{"port": 80}],
    }});
    site.chart(
        "1.0.0",
        &[
            ("Chart.yaml", "apiVersion: v2\nname: app\nversion: 1.0.0\ndependencies: [{name: crds, version: 1.0.0}]"),
            ("charts/crds/Chart.yaml", "apiVersion: v2\nname: crds\nversion: 1.0.0"),
            ("charts/crds/crds/all.yaml", &yaml(&[crd(strings(&["secretName"]))])),
            ("templates/hook.yaml", hook),
            ("templates/all.yaml", &yaml(&[database, service, widget("own", json!({}))])),
        ],
    );
    site.kubectl(&format!("label namespace {} team=shop", site.namespace));
    site.helm(Helm::V3, "install rel v1.0.0 --wait");
    let owner = site.create(with(widget("db", json!({"secretName": "named"})), json!({"status": {"phase": "Ready"}})));
    for child in [secret("login", "generated"), with(claim("1Gi"), json!({"metadata": {"name": "db-1"}}))] {
        site.create(owned_by(child, &owner));
    }
    _ = ["given", "named", "unrelated"].map(|name| site.create(secret(name, name)));
    volume_of(site, "db-1");
}

fn state(site: &Site) -> Value {
    let owner = uid(&site.get("Widget/db")).to_owned();
    let is_owned = |reference| site.get(reference)["metadata"]["ownerReferences"][0]["uid"] == owner;
    json!({
        "volumes": (["data-app-0", "db-1"].map(|claim| volume_of(site, claim))),
        "passwords": (["drawn", "given", "named", "login"].map(|name| site.get(&format!("Secret/{name}"))["data"].take())),
        "owned": (["Secret/login", "PersistentVolumeClaim/db-1"].map(is_owned)),
        "widgets": widgets(site),
        "labels": site.request("GET", &format!("/api/v1/namespaces/{}", site.namespace), &Value::Null)["metadata"]["labels"],
        "port": site.get("Service/app")["spec"]["ports"][0]["nodePort"],
    })
}

#[test]
fn the_drill_a_release_comes_back_whole_in_its_own_cluster_and_in_an_empty_one() {
    // On clusters of their own: a subchart's CRDs are told from the others that the cluster has.
    let [first, second] = [(); 2].map(|()| Lab::start(Options::default()).unwrap());
    let site = Site::on(&first);
    install(&site);
    let (before, made) = (state(&site), site.json("backup create rel", 0));
    let listed = site.json("backup show latest", 0)["objects"].to_string();
    assert!(listed.contains(&format!("Widget/{}/db", site.namespace)) && !listed.contains("unrelated"), "{listed}");
    let address = site.get("Service/app")["spec"]["clusterIP"].take();
    delete_namespace(&site);
    delete_crd(&site);

    site.chartup("backup diff latest --release rel").exits(3).says("data-app-0");
    assert_eq!(codes(&site.json("restore latest --release rel", 0)), ["not-checked"]);
    assert_eq!((&state(&site), &site.get("Service/app")["spec"]["clusterIP"]), (&before, &address));
    let again = site.json("restore latest --release rel", 0);
    assert_eq!((&again["has_changes"], codes(&again)), (&json!(false), vec![]));
    site.chartup("backup diff latest --release rel").exits(0).says("Nothing has been lost");
    site.helm(Helm::V4, "upgrade rel v1.0.0 --wait");

    let elsewhere = Site::named(&second, &site.namespace);
    let taken = json!({"metadata": {"name": "other"}, "spec": {"clusterIP": address, "ports": [{"port": 80}]}});
    elsewhere.request("POST", "/api/v1/namespaces/default/services", &taken);
    let restore = format!("restore {}", made["backup"].as_str().unwrap());
    elsewhere.chartup(&restore).exits(1).says("--other-cluster");
    elsewhere.chartup(&format!("{restore} --other-cluster")).exits(0).says("address-lost").says("is recreated");
    assert_eq!(state(&elsewhere), before);
    elsewhere.helm(Helm::V3, &format!("upgrade rel {} --wait", site.dir.join("v1.0.0").display()));
}

#[test]
fn an_included_object_brings_what_it_needs_and_an_unreadable_one_stops_the_backup() {
    let site = Site::new();
    let mut app = deployment("1");
    app["spec"]["template"]["spec"]["volumes"] = json!([{"name": "a", "configMap": {"name": "outside"}}]);
    site.create(config_map("outside", json!({})));
    site.chart_of("1.0.0", &[app]);
    site.helm(Helm::V4, "install rel v1.0.0");
    site.chartup("backup create --include cm/nothing").exits(1).says("there is no ConfigMap");
    site.chartup("backup create --include deploy/app").exits(0);
    site.chartup("backup show latest").exits(0).says("/outside").omits("sh.helm.release");

    site.kubectl("create role reader --verb=get,list --resource=secrets,deployments");
    site.kubectl("create rolebinding reader --role=reader --user=user-1");
    let line = "backup create rel --kube-as-user user-1";
    site.chartup(line).exits(3).says("backup-incomplete").says("/outside");
    site.chartup(&format!("{line} --allow backup-incomplete=cm/{}/outside", site.namespace)).exits(0);
    site.chartup("backup show latest --release rel").exits(0).says("Lacks:    ConfigMap");
}

#[test]
fn an_object_is_backed_up_however_deep() {
    let site = Site::new();
    site.create(crd(json!({"tree": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}})));
    for (name, depth) in [("deep", 130), ("deeper", 3000)] {
        let tree = format!("{}\"leaf\"{}", "{\"a\":".repeat(depth), "}".repeat(depth));
        site.write("deep.json", &widget(name, json!({"tree": "TREE"})).to_string().replace("\"TREE\"", &tree));
        site.kubectl(&format!("create --raw {} -f deep.json", site.path("Widget")));
    }
    let trees = || site.kubectl("get widgets.example.io -o jsonpath={.items[*].spec}").stdout;
    let (before, id) = (trees(), back_up(&site));
    site.kubectl("delete widgets.example.io --all");
    site.chartup(&format!("restore {id}")).exits(0);
    assert!(before.len() > 18_000 && trees() == before);
    site.chartup("backup verify").exits(0);
}

#[test]
fn undoing_brings_back_what_the_revived_resources_owned() {
    let site = Site::new();
    let hook = with(job("1"), json!({"metadata": {"annotations": {"helm.sh/hook": "pre-upgrade"}}}));
    site.chart_with_crd("1.0.0", &crd(json!({})), &[]);
    site.chart_with_crd("1.1.0", &crd(json!({})), &[hook]);
    site.helm(Helm::V4, "install rel v1.0.0");
    let login = site.create(owned_by(secret("login", "generated"), &site.create(widget("db", json!({})))));
    let lose = || _ = ["Secret/login", "Widget/db"].map(|reference| site.delete(reference));
    site.disturbed("execute rel v1.1.0", "/jobs/", lose).exits(4);
    let back = site.get("Secret/login");
    assert_eq!(
        (&back["data"], &back["metadata"]["ownerReferences"][0]["uid"]),
        (&login["data"], &json!(uid(&site.get("Widget/db"))))
    );
}
