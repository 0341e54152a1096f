//! What a move takes along, repoints or names, beside what the chart renders.

use serde_json::{Value, json};
use xtask::lab::Helm;

use crate::adoption::elsewhere;
use crate::charts::*;
use crate::site::{Site, codes, finding, uid};

pub fn secret(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"password": name}})
}

fn account(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}})
}

fn service() -> Value {
    with(converter(), json!({"metadata": {"name": "db"}}))
}

fn with_pod(workload: Value, spec: Value) -> Value {
    with(workload, json!({"spec": {"template": {"spec": spec}}}))
}

fn named(workload: Value, name: &str) -> Value {
    let labels = json!({"app": name});
    with(
        workload,
        json!({"metadata": {"name": name}, "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}}),
    )
}

pub fn held(object: Value) -> Value {
    with(object, json!({"metadata": {"finalizers": ["example.io/drop-the-database"]}}))
}

/// The site of the namespace that it moves to, with the same API group.
pub fn destination<'a>(site: &Site<'a>) -> Site<'a> {
    let mut there = Site::named(site.lab, &elsewhere(site));
    there.group = site.group.clone();
    there
}

pub fn volume(site: &Site, claim: &str) -> Value {
    let reference = format!("PersistentVolumeClaim/{claim}");
    site.until("the claim", || site.get(&reference)["status"]["phase"] == "Bound");
    site.get(&reference)["spec"]["volumeName"].take()
}

/// The names of an object's owners, each if its uid is that of the live one.
pub fn owners(site: &Site, reference: &str) -> Value {
    let live = |owner: &Value| {
        let found = site.find(&format!("{}/{}", owner["kind"].as_str()?, owner["name"].as_str()?))?;
        (owner["uid"] == uid(&found)).then(|| owner["name"].clone())
    };
    site.get(reference)["metadata"]["ownerReferences"].as_array().into_iter().flatten().map(live).collect()
}

fn alarms(report: &Value) -> Vec<&Value> {
    report["findings"].as_array().unwrap().iter().filter(|it| it["severity"] != "note").map(|it| &it["code"]).collect()
}

fn installed(objects: &[Value]) -> (Site<'static>, Site<'static>, String) {
    let site = Site::new();
    site.create(crd(strings(&["secretName"])));
    site.chart_of("1.0.0", objects);
    site.helm(Helm::V3, "install rel v1.0.0");
    let (there, line) =
        (destination(&site), format!("adopt --from rel --to {}/rel --all --timeout 60s", elsewhere(&site)));
    (site, there, line)
}

#[test]
fn a_resource_goes_with_its_family_and_comes_back_and_no_finalizer_is_set_off() {
    // Nobody runs these finalizers, so an object whose deletion had set one off would stay.
    let (site, there, line) = installed(&[held(widget("db", json!({"secretName": "given"})))]);
    let db = site.patch("Widget/db/status", json!({"status": {"primary": 2}}));
    let part = site.create(owned_by(held(widget("part", json!({}))), &db));
    site.create(owned_by(secret("login"), &part));
    site.create(owned_by(stateful_set("1", "1Gi"), &part));
    site.create(owned_by(claim("1Gi"), &db));
    _ = ["given", "unrelated"].map(|name| site.create(secret(name)));
    site.until("the pod", || site.get("StatefulSet/app")["status"]["readyReplicas"] == 1);
    let state = |site: &Site| {
        json!([
            (["data", "data-app-0"].map(|claim| volume(site, claim))),
            (["login", "given"].map(|name| site.get(&format!("Secret/{name}"))["data"].take())),
            (["Widget/part", "Secret/login", "PersistentVolumeClaim/data"].map(|it| owners(site, it))),
            (["db", "part"]
                .map(|name| site.get(&format!("Widget/{name}")))
                .map(|it| json!([it["status"], it["metadata"]["finalizers"]]))),
        ])
    };
    let before = state(&site);

    let moved = site.json(&line, 0);
    assert_eq!(alarms(&moved), ["not-verified"]);
    assert_eq!(state(&there), before);
    assert!(["Widget", "StatefulSet", "PersistentVolumeClaim"].iter().all(|kind| site.list(kind).is_empty()));
    assert_eq!([site.find("Secret/login"), there.find("Secret/unrelated")], [None, None]);

    let undo = format!("undo {}", moved["id"].as_str().unwrap());
    there.create(owned_by(secret("later"), &there.get("Widget/db")));
    there.patch("Secret/login", json!({"stringData": {"password": "rotated"}}));
    site.chartup(&undo).exits(3).says("/later has been made").says("/login has changed");
    there.delete("Secret/later");
    there.patch("Secret/login", json!({"stringData": {"password": "login"}}));
    there.create(owned_by(stateful_set("1", "1Gi"), &there.get("Widget/part")));
    site.chartup(&undo).exits(0);
    assert_eq!((state(&site), owners(&site, "StatefulSet/app")), (before, json!(["part"])));
    assert!(
        ["Widget", "StatefulSet", "PersistentVolumeClaim", "Secret"].iter().all(|kind| there.list(kind).is_empty())
    );
}

#[test]
fn what_pods_write_as_they_stop_is_carried_and_outlives_a_failure() {
    let (site, there, line) = installed(&[deployment("1"), config_map("state", json!({}))]);
    site.create(owned_by(secret("login"), &site.get("Deployment/app")));
    site.chart_of("1.1.0", &[deployment("broken"), config_map("state", json!({}))]);
    let write = |offset: &str| _ = site.patch("ConfigMap/state", json!({"data": {"offset": offset}}));
    site.disturbed(&format!("{line} --chart v1.1.0"), "/deployments/", || write("1")).exits(4).omits("warning[drift]");
    assert_eq!(
        (&site.get("ConfigMap/state")["data"]["offset"], owners(&site, "Secret/login")),
        (&json!("1"), json!(["app"]))
    );
    let moved = site.disturbed(&format!("{line} -o json"), "/deployments/", || write("2")).exits(0).json();
    assert_eq!(
        (&there.get("ConfigMap/state")["data"]["offset"], owners(&there, "Secret/login")),
        (&json!("2"), json!(["app"]))
    );
    site.chartup(&format!("undo {}", moved["id"].as_str().unwrap())).exits(0);
    assert_eq!(site.get("ConfigMap/state")["data"]["offset"], "2");
}

#[test]
fn accounts_pull_secrets_rights_and_the_namespaces_labels_follow() {
    let hook = |object, event| with(object, json!({"metadata": {"annotations": {"helm.sh/hook": event}}}));
    let app = with_pod(deployment("1"), json!({"serviceAccountName": "runner"}));
    let objects = [
        hook(account("runner"), "pre-install"),
        hook(account("setup"), "pre-install,pre-upgrade"),
        app,
        named(deployment("1"), "plain"),
    ];
    let (site, there, line) = installed(&objects);
    for (name, pull) in [("runner", "registry"), ("default", "mirror")] {
        site.create(secret(pull));
        site.patch(&format!("ServiceAccount/{name}"), json!({"imagePullSecrets": [{"name": pull}]}));
    }
    let namespace = &site.namespace;
    site.kubectl(&format!("label namespace {namespace} pod-security.kubernetes.io/enforce=baseline"));
    site.kubectl(&format!(
        "create clusterrolebinding {namespace} --clusterrole view --serviceaccount {namespace}:runner"
    ));
    site.kubectl(&format!("create rolebinding local --clusterrole edit --serviceaccount {namespace}:runner"));

    let moved = site.json(&line, 0);
    assert!(finding(&moved, "still-in-use").contains("/local") && alarms(&moved).len() == 1, "{}", moved["findings"]);
    let pulls = ["runner", "default"]
        .map(|name| there.get(&format!("ServiceAccount/{name}"))["imagePullSecrets"][0]["name"].take());
    assert!(
        pulls == ["registry", "mirror"] && there.find("Secret/registry").and(there.find("Secret/mirror")).is_some()
    );
    assert_eq!([site.find("ServiceAccount/runner"), site.find("ServiceAccount/setup")], [None, None]);
    site.kubectl(&format!("get namespace {} --show-labels", there.namespace)).says("enforce=baseline");
    let subjects =
        || site.kubectl(&format!("get clusterrolebinding {namespace} -o jsonpath={{.subjects[*].namespace}}")).stdout;
    assert_eq!(subjects(), there.namespace);
    site.chartup(&format!("undo {}", moved["id"].as_str().unwrap())).exits(0);
    assert!(subjects() == *namespace && site.find("ServiceAccount/runner").is_some());
}

#[test]
fn what_is_not_the_releases_is_named_or_included() {
    let mounting = |name| {
        with_pod(
            named(deployment("1"), name),
            json!({"volumes": [{"name": "a", "persistentVolumeClaim": {"claimName": "data"}}]}),
        )
    };
    let (site, there, line) = installed(&[mounting("app"), service()]);
    site.create(claim("1Gi"));
    site.create(mounting("sidekick"));
    site.create(config_map("client", json!({"url": "postgres://db:5432"})));
    let before = volume(&site, "data");
    site.chartup(&line).exits(3).says("--include PersistentVolumeClaim/data");
    site.chartup(&format!("{line} --include pvc/typo")).exits(1).says("matches nothing");
    site.chartup(&format!("{line} --include pvc/data")).exits(3).says("also mounted by Deployment/");
    let moved = site.json(&format!("{line} --include pvc/data,deploy/side*"), 0);
    assert!(finding(&moved, "still-in-use").contains("/client"));
    assert_eq!(
        (volume(&there, "data"), there.get("Deployment/sidekick")["status"]["readyReplicas"].take()),
        (before, json!(1))
    );
    assert!(site.list("Deployment").is_empty());
}

#[test]
fn a_rename_an_operators_load_balancer_and_a_certificate_do_not_pass_in_silence() {
    let (site, _there, line) = installed(&[widget("{{ .Release.Name }}", json!({})), service()]);
    let (db, host) = (site.get("Widget/rel"), format!("db.{}.svc", site.namespace));
    let certificate = rcgen::generate_simple_self_signed([host.clone()]).unwrap().cert.pem();
    site.create(owned_by(with(secret("rel-tls"), json!({"stringData": {"tls.crt": certificate}})), &db));
    site.create(owned_by(
        with(service(), json!({"metadata": {"name": "edge"}, "spec": {"type": "LoadBalancer"}})),
        &db,
    ));
    site.until("the address", || site.get("Service/edge")["status"]["loadBalancer"]["ingress"].is_array());
    let stopped = site.json(&line, 3);
    assert!(
        finding(&stopped, "address-lost").contains("/edge") && finding(&stopped, "requirement-unmet").contains(&host)
    );
    site.chartup("adopt --from rel --to renamed --all --allow address-lost").exits(3).says("gets another name");
    site.chartup("adopt --from rel --to renamed --all --allow address-lost,data-detached").exits(0);
    assert_eq!(owners(&site, "Secret/renamed-tls"), json!(["renamed"]));
}

#[test]
fn what_a_workload_owns_and_what_belongs_by_name_goes_along_and_comes_back() {
    let rule = json!({"apiGroups": [""], "resources": ["secrets"], "resourceNames": ["key"], "verbs": ["get"]});
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "own"}, "rules": [rule]});
    let legacy = with(service(), json!({"spec": {"selector": null}}));
    let (site, there, line) = installed(&[deployment("1"), legacy, role]);
    site.create(owned_by(held(widget("made", json!({}))), &site.get("Deployment/app")));
    let subsets = json!([{"addresses": [{"ip": "192.0.2.5"}], "ports": [{"port": 80}]}]);
    let endpoints = json!({"apiVersion": "v1", "kind": "Endpoints", "metadata": {"name": "db"}, "subsets": subsets});
    site.write("endpoints.json", &endpoints.to_string());
    site.kubectl("create -f endpoints.json").exits(0);
    site.create(secret("key"));
    site.create(with(claim("1Gi"), json!({"spec": {"volumeName": "not-yet"}})));
    let state = |site: &Site| {
        let address = site.kubectl("get endpoints db -o jsonpath={..ip}").stdout;
        let made = site.get("Widget/made")["metadata"].take();
        let rest = ["Secret/key", "PersistentVolumeClaim/data"].map(|it| site.find(it).is_some());
        json!([address, made["finalizers"], made["deletionTimestamp"], owners(site, "Widget/made"), rest])
    };
    let before = state(&site);
    // A copy that the collector took with its new owner would have its finalizer set off, and so would stay.
    site.await_collector(&widget("orphan", json!({})));
    site.chart_of("1.1.0", &[deployment("broken"), with(service(), json!({"spec": {"selector": null}}))]);
    site.chartup(&format!("{line} --chart v1.1.0")).exits(4);
    assert_eq!((state(&site), there.find("Widget/made")), (before.clone(), None));

    let moved = site.json(&format!("{line} --include pvc/data"), 0);
    assert_eq!((state(&there), site.find("Widget/made")), (before.clone(), None));
    let undo = format!("undo {}", moved["id"].as_str().unwrap());
    there.create(owned_by(widget("later", json!({})), &there.get("Deployment/app")));
    there.patch("Widget/made", json!({"metadata": {"annotations": {"cloud/id": "7"}}}));
    site.chartup(&undo).exits(3).says("/later has been made").says("/made has changed");
    there.create(with_pod(named(deployment("1"), "other"), json!({"imagePullSecrets": [{"name": "key"}]})));
    site.chartup(&format!("{undo} --allow data-deleted")).exits(0).says("still-in-use");
    assert_eq!((state(&site), there.find("Widget/made")), (before, None));
    assert!(there.find("Secret/key").and(there.find("PersistentVolumeClaim/data")).is_some());
}

#[test]
fn a_move_a_renaming_and_their_undoing_leave_no_child_to_the_collector() {
    let renamed = |object, name| with(object, json!({"metadata": {"name": format!("{{{{ .Release.Name }}}}-{name}")}}));
    let map = |name| renamed(config_map("", json!({})), name);
    let hook = |when| {
        with(map(when), json!({"metadata": {"annotations": {"helm.sh/hook": format!("{when}-upgrade,pre-install")}}}))
    };
    let chart = |tag| [map("own"), hook("pre"), hook("post"), renamed(claim("1Gi"), "data"), deployment(tag)];
    let (site, there, line) = installed(&chart("1"));
    site.chart_of("1.1.0", &chart("broken"));
    volume(&site, "rel-data");
    let parents =
        [("ConfigMap", "own"), ("ConfigMap", "pre"), ("ConfigMap", "post"), ("PersistentVolumeClaim", "data")];
    let children = parents.map(|(kind, name)| {
        let owner = site.get(&format!("{kind}/rel-{name}"));
        _ = [held(widget(name, json!({}))), secret(name)].map(|child| site.create(owned_by(child, &owner)));
        [format!("Widget/{name}"), format!("Secret/{name}")]
    });
    let state = |site: &Site| {
        let each = |it: &String| Some(json!([site.find(it)?["metadata"]["deletionTimestamp"], owners(site, it)]));
        Value::from_iter(children.iter().flatten().filter_map(each)).to_string().replace("renamed-", "rel-")
    };
    let before = (state(&site), "[]".to_owned());
    site.await_collector(&widget("orphan", json!({})));
    for (line, place) in [("adopt --from rel --to renamed --all", &site), (&line, &there)] {
        site.chartup(&format!("{line} --chart v1.1.0")).exits(4);
        assert_eq!((state(&site), state(&there)), before, "{line}");
        let moved = site.json(line, 0);
        assert_eq!(state(place), before.0, "{line}");
        site.chartup(&format!("undo {}", moved["id"].as_str().unwrap())).exits(0);
        assert_eq!((state(&site), state(&there)), before, "{line}");
    }
}

#[test]
fn a_renaming_stops_at_what_would_go_with_an_object_that_it_recreates() {
    let site = Site::new();
    let fixed = json!({"type": "string", "x-kubernetes-validations": [{"rule": "self == oldSelf", "message": "field is immutable"}]});
    site.create(crd(json!({"of": fixed})));
    let labels = json!({"app": "{{ .Release.Name }}"});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
    let database = held(widget("db", json!({"of": "{{ .Release.Name }}"})));
    site.chart_of("1.0.0", &[with(deployment("1"), json!({"spec": spec})), database]);
    site.helm(Helm::V3, "install rel v1.0.0");
    site.create(owned_by(secret("key"), &site.get("Deployment/app")));
    let stopped = site.json("adopt --from rel --to renamed --all", 3);
    assert!(finding(&stopped, "data-deleted").contains("/key"));
    assert!(finding(&stopped, "immutable-field").contains("/db"));
}

#[test]
fn what_counts_on_the_old_place_from_afar_stops_the_move_or_is_named() {
    let spec = json!({"defaultBackend": {"service": {"name": "db", "port": {"number": 80}}}});
    let ingress =
        json!({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": "web"}, "spec": spec});
    let app = with(deployment("1"), json!({"spec": {"replicas": 1}}));
    let (site, _there, line) = installed(&[app, service(), account("ci"), secret("driver"), held(ingress)]);
    let namespace = &site.namespace;
    site.kubectl("scale deployment app --replicas 0");
    site.kubectl(r#"patch ingress web --subresource status --type merge -p {"status":{"loadBalancer":{"ingress":[{"hostname":"own.example"}]}}}"#);
    let metadata = json!({"annotations": {"kubernetes.io/service-account.name": "ci"}});
    site.create(with(secret("token"), json!({"type": "kubernetes.io/service-account-token", "metadata": metadata})));
    site.create(with(secret("loose"), json!({"metadata": {"labels": {"app.kubernetes.io/instance": "rel"}}})));
    site.create(owned_by(
        config_map("peers", json!({"seed": format!("db.{namespace}.svc")})),
        &site.get("Deployment/app"),
    ));
    let parameters = json!({"csi.storage.k8s.io/provisioner-secret-name": "driver", "csi.storage.k8s.io/provisioner-secret-namespace": namespace});
    let class = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": namespace}, "provisioner": "example.io/csi", "parameters": parameters});
    let peer = json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}}});
    let spec = json!({"podSelector": {"matchLabels": {"app": "far"}}, "ingress": [{"from": [peer]}]});
    let policy = json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "gate"}, "spec": spec});
    site.write("afar.json", &format!("{class}{policy}"));
    site.kubectl("create -f afar.json").exits(0);

    let stopped = site.json(&line, 3);
    let has = |report: &Value, severity: &str, text: &str| {
        let mut findings = report["findings"].as_array().unwrap().iter();
        findings.any(|it| it["severity"] == severity && it["message"].as_str().unwrap().contains(text))
    };
    for text in ["/token ends with", "is named by StorageClass/", "gives up own.example"] {
        assert!(has(&stopped, "blocker", text), "{text}: {}", stopped["findings"]);
    }
    for text in ["spec.replicas", "/loose", "/peers", "/gate"] {
        assert!(has(&stopped, "warning", text), "{text}: {}", stopped["findings"]);
    }
    site.kubectl("annotate secret driver helm.sh/resource-policy=keep");
    assert!(!has(&site.json(&line, 3), "blocker", "StorageClass/"));
}

#[test]
fn an_adopted_crd_outlives_its_new_release_and_two_operators_do_not_run_side_by_side() {
    let site = Site::new();
    site.chart_of("1.0.0", &[crd(json!({})), deployment("operator")]);
    site.chart_of("1.1.0", &[crd(json!({})), named(deployment("operator"), "next")]);
    site.helm(Helm::V3, "install rel v1.0.0");
    site.create(widget("w", json!({})));
    let line = "adopt --from rel --to new --chart v1.1.0";
    site.chartup(line).exits(3).says(&format!("--stop Deployment/{}/app", site.namespace));
    site.chartup(&format!("{line} --stop Deployment/app")).exits(0);
    let again = site.json("plan new v1.1.0", 0);
    assert_eq!((&again["has_changes"], codes(&again)), (&json!(false), vec![]));
    site.chartup("execute new v1.1.0 --set other=value").exits(0);
    site.helm(Helm::V4, "rollback new");
    site.helm(Helm::V4, "uninstall new");
    assert!(site.get("CRD/widgets")["metadata"]["deletionTimestamp"].is_null() && site.find("Widget/w").is_some());
}
