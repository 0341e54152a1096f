//! Backups as a feature, and restoring them.

mod bucket;
mod encrypted;
mod lost;
mod restoring;
mod whole;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};
use xtask::lab::Helm;
use xtask::proxy::{Fault, Proxy, Request};

use crate::charts::*;
use crate::site::{Ran, Site, finding, name, signal, uid};

fn back_up(site: &Site) -> String {
    site.json("backup create --group example.io", 0)["id"].as_str().unwrap().to_owned()
}

fn back_up_release(site: &Site) -> String {
    site.json("backup create rel", 0)["id"].as_str().unwrap().to_owned()
}

fn secret(name: &str, password: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"password": password}})
}

/// The volume that a claim is bound to, once it is.
fn volume_of(site: &Site, claim: &str) -> String {
    let reference = format!("PersistentVolumeClaim/{claim}");
    site.until("the claim", || site.find(&reference).is_some_and(|it| it["status"]["phase"] == "Bound"));
    site.get(&reference)["spec"]["volumeName"].as_str().unwrap().into()
}

fn delete_claim(site: &Site, claim: &str) {
    let reference = format!("PersistentVolumeClaim/{claim}");
    site.delete(&reference);
    site.until("the claim to go", || site.find(&reference).is_none());
}

fn delete_namespace(site: &Site) {
    let path = format!("/api/v1/namespaces/{}", site.namespace);
    site.request("DELETE", &path, &Value::Null);
    site.until("the namespace to go", || site.lab.api().get(&path).is_none());
}

fn delete_crd(site: &Site) {
    site.delete("CRD/widgets");
    site.until("the CRD to go", || site.find("CRD/widgets").is_none());
}

/// The widgets without server-set metadata, each owner named if its uid is a live one.
fn widgets(site: &Site) -> Vec<Value> {
    let all = site.list("Widget");
    let owner =
        |reference: &Value| all.iter().find(|owner| reference["uid"] == uid(owner)).map(|owner| name(owner).to_owned());
    let essence = |widget: &Value| {
        let metadata = &widget["metadata"];
        let owners: Vec<_> = metadata["ownerReferences"].as_array().into_iter().flatten().map(owner).collect();
        json!([name(widget), metadata["labels"], metadata["finalizers"], owners, widget["spec"], widget["status"]])
    };
    all.iter().map(essence).collect()
}

#[test]
fn a_thousand_objects_come_back_with_owners_and_status_and_stay() {
    let site = Site::new();
    site.create(crd(strings(&["text"])));
    std::thread::scope(|scope| {
        for family in 0..10 {
            let site = &site;
            scope.spawn(move || {
                let mut owner = None;
                for number in 0..100 {
                    let spec = json!({"text": format!("yes\n---\n0{number} é \u{1F600}")});
                    let object = with(
                        widget(&format!("w{family}-{}", 99 - number), spec),
                        json!({"status": {"n": number, "ratio": 0.5}}),
                    );
                    let created = site.create(owner.as_ref().map_or(object.clone(), |owner| owned_by(object, owner)));
                    owner = if number < 3 { Some(created) } else { owner };
                }
            });
        }
    });
    let before = widgets(&site);
    // The second page's token has expired, once.
    let expired = AtomicBool::new(false);
    let expire =
        move |request: &Request| match request.url.contains("continue=") && !expired.swap(true, Ordering::SeqCst) {
            true => Fault::Refuse(410),
            false => Fault::None,
        };
    let proxy = Proxy::start(site.lab, expire).unwrap();
    let made = site.json(&format!("backup create --group example.io --kubeconfig {}", proxy.kubeconfig().display()), 0);
    delete_crd(&site);

    site.chartup(&format!("restore {}", made["backup"].as_str().unwrap())).exits(0).says("1001 to create");
    assert_eq!((before.len(), widgets(&site) == before), (1000, true));
    site.await_collector(&widget("orphan", json!({})));
    assert!(widgets(&site) == before);
}

#[test]
fn filters_maps_and_overwrite() {
    let site = Site::new();
    site.create(crd(strings(&["a"])));
    site.create(with(widget("cart-1", json!({"a": "1"})), json!({"status": {"phase": "Old"}})));
    site.create(widget("till", json!({"a": "2"})));
    let (id, before) = (back_up(&site), widgets(&site));
    delete_crd(&site);

    site.chartup(&format!("restore {id} --kind Nothing")).exits(1).says("nothing in backup");
    site.chartup(&format!("restore {id} --kind widget --name cart-* -n {}", site.namespace)).exits(0);
    assert_eq!(widgets(&site), before[..1]);
    site.patch("Widget/cart-1", json!({"spec": {"a": "edited"}}));
    site.patch("Widget/cart-1/status", json!({"status": {"phase": "New"}}));
    site.chartup(&format!("restore {id}")).exits(0).says("--overwrite");
    assert_eq!(site.get("Widget/cart-1")["spec"]["a"], "edited");
    site.chartup(&format!("restore {id} --overwrite")).exits(0);
    assert_eq!(widgets(&site), before);
    site.chartup(&format!("restore {id} --overwrite")).exits(0).says("no changes");

    site.chartup(&format!("restore {id} --namespace-map {0}={0}-copy", site.namespace)).exits(0);
    assert!(
        site.lab
            .api()
            .get(
                &site
                    .path("Widget/till")
                    .replace(&format!("/{}/", site.namespace), &format!("/{}-copy/", site.namespace))
            )
            .is_some()
    );
}

#[test]
fn a_restore_keeps_finalizers_and_reconnects_a_surviving_child() {
    let site = Site::new();
    site.create(crd(json!({})));
    let owner = site.create(with(widget("owner", json!({})), json!({"metadata": {"finalizers": ["example.io/hold"]}})));
    // The collector leaves an object alone while it does not know the kind of one of its owners.
    let mut child = owned_by(config_map("child", json!({})), &owner);
    let unknown = json!({"apiVersion": "unknown.test/v1", "kind": "Unknown", "name": "other", "uid": "other"});
    child["metadata"]["ownerReferences"].as_array_mut().unwrap().push(unknown);
    site.create(child);
    let id = back_up(&site);
    site.patch("Widget/owner", json!({"metadata": {"finalizers": null}}));
    site.delete("Widget/owner");
    site.chartup(&format!("restore {id}")).exits(0);
    let restored = site.get("Widget/owner");
    assert_eq!(restored["metadata"]["finalizers"], owner["metadata"]["finalizers"]);
    assert_eq!(site.get("ConfigMap/child")["metadata"]["ownerReferences"][0]["uid"], uid(&restored));
    site.patch("Widget/owner", json!({"metadata": {"finalizers": null}}));
}

#[test]
fn a_restore_does_not_lose_fields_to_a_newer_crd() {
    let site = Site::new();
    site.create(crd(strings(&["old"])));
    site.create(widget("a", json!({"old": "data"})));
    let id = back_up(&site);
    site.delete("Widget/a");
    site.patch("CRD/widgets", json!({"spec": {"versions": crd(strings(&["new"]))["spec"]["versions"]}}));
    assert!(finding(&site.json(&format!("restore {id}"), 3), "cr-field-lost").contains("--overwrite"));
    site.chartup(&format!("restore {id} --overwrite")).exits(0).says("for the whole cluster");
    assert_eq!(site.get("Widget/a")["spec"]["old"], "data");
}

#[test]
fn an_uninstalled_release_comes_back_for_helm_to_manage() {
    let site = Site::new();
    site.fixture("operator");
    site.helm(Helm::V4, "install rel operator/1.0.0");
    let password = site.get("Secret/credentials")["data"].clone();
    let (made, partial) =
        (site.json("backup create rel", 0), site.json("execute rel operator/1.0.0 --set logLevel=warn", 0));
    site.helm(Helm::V4, "uninstall rel");
    delete_crd(&site);
    site.chartup(&format!("restore {} --kind Secret --dry-run", partial["id"].as_str().unwrap()))
        .exits(0)
        .says("records of release rel are left out");
    site.chartup(&format!("restore {}", made["id"].as_str().unwrap())).exits(0);
    site.helm(Helm::V4, "upgrade rel operator/1.0.0 --set image=example.invalid/2,logLevel=debug");
    assert!(site.get("Secret/credentials")["data"] == password && site.find("CRD/widgets").is_some());
}

fn walk(path: &Path) -> Vec<PathBuf> {
    let children = std::fs::read_dir(path).into_iter().flatten().flat_map(|entry| walk(&entry.unwrap().path()));
    children.chain([path.to_owned()]).collect()
}

#[test]
fn backups_are_private_readable_by_kubectl_verified_and_pruned() {
    let site = Site::new();
    site.create(crd(strings(&["a"])));
    site.create(widget("a", json!({"a": "data"})));
    let ids = [(); 3].map(|()| back_up(&site));
    for path in walk(&site.backups()) {
        assert_eq!(
            path.metadata().unwrap().permissions().mode() & 0o777,
            if path.is_dir() { 0o700 } else { 0o600 },
            "{path:?}"
        );
    }
    site.chartup(&format!("backup show {}", ids[0])).exits(0).says("1 CRD, 1 custom resource");
    site.chartup("backup verify").exits(0);

    let file = format!("backups/{}/resources/widgets.{}.yaml", ids[2], site.group);
    site.write(&file, &std::fs::read_to_string(site.dir.join(&file)).unwrap().replace("a: data", "a: date"));
    site.delete("Widget/a");
    for command in ["backup verify", "restore"] {
        site.chartup(&format!("{command} {}", ids[2])).exits(1).says("damaged");
    }
    site.assert_untouched();

    // The restore's own backup is newer, and empty.
    site.chartup(&format!("restore {}", ids[1])).exits(0);
    site.delete("Widget/a");
    assert_eq!(site.json("backup prune --keep 1", 0)["pruned"], json!([ids[0]]));
    site.kubectl(&format!("create -f backups/{}/resources", ids[1]));
    assert_eq!(site.get("Widget/a")["spec"]["a"], "data");
    std::fs::remove_file(site.backups().join(&ids[1]).join("index.json")).unwrap();
    site.chartup("backup list").exits(0).says("INCOMPLETE");
    site.chartup(&format!("restore {}", ids[1])).exits(1).says("not a complete backup");
}

#[test]
fn with_the_conversion_webhook_down_a_backup_is_whole_or_is_refused() {
    let site = Site::new();
    site.create(converter());
    site.create(crd(strings(&["a"])));
    site.create(widget("a", json!({"a": "data"})));
    let converted = converted_by(crd_in(&[("v1", strings(&["a"])), ("v2", strings(&["b"]))]), &site.namespace);
    site.patch("CRD/widgets", json!({"spec": converted["spec"]}));
    site.until("the new version", || site.lab.api().get(&format!("/apis/{}/v2", site.group)).is_some());
    site.chartup("backup create --group example.io").exits(0).says("1 custom resource");

    site.create(with(widget("b", json!({"b": "data"})), json!({"apiVersion": "example.io/v2"})));
    site.chartup("backup create --group example.io").exits(3).says("backup-incomplete");
    assert_eq!(site.json("backup list", 0)["backups"].as_array().unwrap().len(), 1);
    site.patch("CRD/widgets", json!({"spec": {"conversion": {"strategy": "None", "webhook": null}}}));
}

#[test]
fn prune_spares_what_is_not_its_own_and_what_is_still_needed() {
    let site = Site::new();
    site.create(crd(strings(&["a"])));
    let ids = [(); 5].map(|()| back_up(&site));
    let files = [
        "20200101-020000-velero/resources/pods.yaml".to_owned(),
        "20200101-020000-dump-bcdf/dump.sql".into(),
        "20200101-020000-web-bcdf/crds/a.yaml".into(),
        format!("{}/rescued-20200101-020000.000/resources/a.yaml", ids[0]),
        format!("{}/notes.txt", ids[1]),
        format!("{}/held", ids[2]),
    ];
    for file in &files {
        site.write(&format!("backups/{file}"), "---\n");
        let age = std::time::Duration::from_secs(if file.ends_with("held") { 60 } else { 200_000 });
        let file = std::fs::File::options().write(true).open(site.backups().join(file)).unwrap();
        file.set_modified(std::time::SystemTime::now() - age).unwrap();
    }
    std::fs::rename(site.backups().join(&ids[3]), site.backups().join(format!("{}-before-the-move", ids[3]))).unwrap();
    let pruned = site.json("backup prune --keep 0", 0);
    let mut expected = ["20200101-020000-web-bcdf", &ids[1], &ids[4]];
    expected.sort();
    assert_eq!((&pruned["pruned"], pruned["spared"].as_array().unwrap().len()), (&json!(expected), 3));
    assert_eq!(files.map(|file| site.backups().join(file).exists()), [true, true, false, true, true, true]);
}

#[test]
fn a_running_stack_holds_the_backups_that_it_may_go_back_to() {
    let site = Site::new();
    site.chart_of("1.0.0", &[config_map("first", json!({"v": "1"}))]);
    site.helm(Helm::V4, "install rel v1.0.0");
    site.chart_of("1.1.0", &[config_map("first", json!({"v": "2"}))]);
    site.chart_of("2.0.0", &[deployment("broken")]);
    site.write(
        "chartup.yaml",
        "releases: [{name: rel, chart: ./v1.1.0}, {name: next, chart: ./v2.0.0, install: true, needs: [rel]}]",
    );
    let prune = || _ = site.chartup("backup prune --keep 0").exits(0).says("a running stack");
    site.disturbed("execute --on-failure rollback-all", "/deployments/", prune).exits(4);
    assert_eq!(site.get("ConfigMap/first")["data"]["v"], "1");
    assert_eq!(site.json("backup prune --keep 0", 0)["spared"], json!([]));
}

#[test]
fn an_undo_that_cannot_rescue_a_field_leaves_it_in_the_cluster() {
    let site = Site::new();
    site.chart_with_crd("1.0.0", &crd(strings(&["a"])), &[deployment("1")]);
    site.chart_with_crd("1.1.0", &crd(strings(&["a", "added"])), &[deployment("slow")]);
    site.helm(Helm::V3, "install rel v1.0.0");
    // No file may grow past 100 KB, as on a disk that is nearly full.
    let (unlimited, mut limited) = (site.command("execute rel v1.1.0"), std::process::Command::new("/bin/sh"));
    limited
        .args(["-c", "trap '' XFSZ; ulimit -f 200; exec \"$@\"", "sh"])
        .arg(unlimited.get_program())
        .args(unlimited.get_args());
    limited
        .env_clear()
        .envs(unlimited.get_envs().filter_map(|(name, value)| Some((name, value?))))
        .current_dir(&site.dir);
    limited.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let run = site.start_slow(limited, "Deployment/app");
    site.create(widget("w", json!({"added": "x".repeat(300_000) + "the-only-copy"})));
    signal(run.id(), rustix::process::Signal::TERM);
    Ran::from(run).exits(5).says("could cost data");
    assert!(site.get("Widget/w")["spec"]["added"].is_string());
    site.chartup("recover rel").exits(0).says("saved whole in");
    assert!(
        walk(&site.backups()).iter().any(|it| std::fs::read_to_string(it).is_ok_and(|it| it.contains("the-only-copy")))
    );
}
