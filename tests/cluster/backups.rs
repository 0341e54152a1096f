//! Backups as a feature, and restoring them.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};
use xtask::lab::Helm;
use xtask::proxy::{Fault, Proxy, Request};

use crate::charts::*;
use crate::site::{Site, finding, name, uid};

fn back_up(site: &Site) -> String {
    site.json("backup create --group example.io", 0)["id"].as_str().unwrap().to_owned()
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
    // Its finalizer keeps the child there, with the old uid, after the collector has come for it.
    site.create(owned_by(
        with(config_map("child", json!({})), json!({"metadata": {"finalizers": ["example.io/hold"]}})),
        &owner,
    ));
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
    site.chartup(&format!("restore {id} --overwrite")).exits(0);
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
