//! A restore is planned like an upgrade, and does no more than it is asked to.

use super::*;
use crate::site::{codes, image};

fn installed(objects: &[Value]) -> (Site<'static>, String) {
    let site = Site::new();
    site.chart_of("1.0.0", objects);
    site.helm(Helm::V3, "install rel v1.0.0 --wait");
    let id = back_up_release(&site);
    (site, id)
}

#[test]
fn quotas_policies_and_rights_stop_it_before_the_first_write() {
    let (site, id) = installed(&[config_map("a", json!({})), config_map("b", json!({})), deployment("1")]);
    site.helm(Helm::V3, "uninstall rel");
    for (most, says) in [(1, "exceeded quota"), (2, "no room for all")] {
        site.kubectl(&format!("create quota tight --hard=configmaps={most}"));
        site.until("the quota", || site.get("ResourceQuota/tight")["status"]["used"]["configmaps"] == "1");
        site.chartup(&format!("restore {id}")).exits(3).says(says);
        site.delete("ResourceQuota/tight");
    }
    site.kubectl("create role some --verb=* --resource=configmaps,secrets");
    site.kubectl("create role look --verb=get,list --resource=deployments");
    _ = ["some", "look"].map(|role| site.kubectl(&format!("create rolebinding {role} --role={role} --user=user-2")));
    site.chartup(&format!("restore {id} --kube-as-user user-2")).exits(3).says("create deployments.apps");
    site.assert_untouched();
}

#[test]
fn it_keeps_out_of_a_running_upgrade_and_keeps_one_out() {
    let (site, id) = installed(&[deployment("1")]);
    site.chart_of("1.1.0", &[deployment("2")]);
    let restore = format!("restore {id} --overwrite");
    site.chartup("execute rel v1.1.0").exits(0);
    site.chart_of("1.2.0", &[deployment("3")]);
    let blocked = |line: &str| _ = site.chartup(line).exits(3).says("release-locked");
    site.disturbed("execute rel v1.2.0", "/deployments/", || blocked(&restore)).exits(0);
    site.chart_of("1.3.0", &[deployment("4")]);
    site.disturbed(&restore, "/deployments/", || blocked("execute rel v1.3.0")).exits(0).says("stays at revision 3");
    assert_eq!(image(&site.get("Deployment/app")), "example.invalid/1");
}

#[test]
fn one_object_goes_back_without_its_crd_and_every_word_of_a_filter_must_match() {
    let site = Site::new();
    site.create(crd(strings(&["a"])));
    _ = ["cart", "orders"].map(|name| site.create(widget(name, json!({"a": "old"}))));
    let id = back_up(&site);
    site.patch("CRD/widgets", json!({"spec": {"versions": crd(strings(&["a", "added"]))["spec"]["versions"]}}));
    _ = ["cart", "orders"].map(|name| site.patch(&format!("Widget/{name}"), json!({"spec": {"a": "new"}})));
    site.chartup(&format!("restore {id} --name cart,order")).exits(1).says("did you mean orders?");
    site.chartup(&format!("restore {id} --kind Widget,Secret")).exits(1).says("--kind Secret");
    site.chartup(&format!("restore {id}")).exits(0).says("/cart differs").says("/orders differs").says("spec.a");
    for filter in ["--kind Widget --name cart", "--name *"] {
        site.chartup(&format!("restore {id} {filter} --overwrite")).exits(0);
        assert!(site.get("CRD/widgets").to_string().contains("added") && site.get("Widget/cart")["spec"]["a"] == "old");
    }
}

#[test]
fn what_was_being_deleted_or_has_been_pruned_comes_back_only_by_name() {
    let site = Site::new();
    site.chart_of("1.0.0", &[crd(json!({})), config_map("legacy", json!({}))]);
    site.chart_of("1.1.0", &[crd(json!({}))]);
    site.helm(Helm::V4, "install rel v1.0.0");
    site.create(with(widget("leaving", json!({})), json!({"metadata": {"finalizers": ["example.io/hold"]}})));
    site.delete("Widget/leaving");
    let id = back_up_release(&site);
    site.patch("Widget/leaving", json!({"metadata": {"finalizers": null}}));
    site.helm(Helm::V4, "upgrade rel v1.1.0");
    site.chartup(&format!("restore {id}")).exits(0).says("/leaving").says("/legacy");
    assert!(site.find("Widget/leaving").is_none() && site.find("ConfigMap/legacy").is_none());
    site.chartup(&format!("restore {id} --name legacy")).exits(0);
    assert!(site.find("ConfigMap/legacy").is_some());
}

#[test]
fn a_claim_that_a_finalizer_holds_stops_it_at_once_and_a_config_map_is_waited_for() {
    let held = crate::moves::held;
    let (site, id) =
        installed(&[held(claim("1Gi")), held(config_map("held", json!({}))), config_map("other", json!({}))]);
    _ = ["PersistentVolumeClaim/data", "ConfigMap/held", "ConfigMap/other"].map(|it| site.delete(it));
    site.chartup(&format!("restore {id}"))
        .exits(3)
        .says("blocker[rejected] still being deleted: PersistentVolumeClaim/");
    assert!(site.find("ConfigMap/other").is_none());
    let line = format!("restore {id} --kind ConfigMap");
    site.chartup(&format!("{line} --timeout 1s")).exits(5).says("warning[rejected] still being deleted: ConfigMap/");
    assert!(site.find("ConfigMap/other").is_some());
    site.patch("ConfigMap/held", json!({"metadata": {"finalizers": null}}));
    site.chartup(&line).exits(0);
    assert!(site.get("ConfigMap/held")["metadata"]["deletionTimestamp"].is_null());
}

#[test]
fn no_workload_starts_on_an_empty_volume_unasked() {
    let (site, id) = installed(&[stateful_set("1", "1Gi")]);
    let (volume, copy) = (volume_of(&site, "data-app-0"), format!("--namespace-map {0}={0}-copy", site.namespace));
    site.chartup(&format!("restore {id} {copy}")).exits(3).says(&format!("in use by {}/data-app-0", site.namespace));

    let lose = || {
        site.delete("StatefulSet/app");
        delete_claim(&site, "data-app-0");
    };
    lose();
    site.chartup(&format!("restore {id} --kind sts")).exits(0);
    assert_eq!(volume_of(&site, "data-app-0"), volume);

    let path = format!("/api/v1/persistentvolumes/{volume}");
    site.request("PATCH", &path, &json!({"spec": {"persistentVolumeReclaimPolicy": "Delete"}}));
    let id = back_up_release(&site);
    lose();
    site.kubectl(&format!("delete pv {volume}"));
    assert!(finding(&site.json(&format!("restore {id}"), 3), "data-detached").contains("has been deleted"));
    site.chartup(&format!("restore {id} --allow data-detached=pvc/{}/data-app-0", site.namespace)).exits(0);
    assert_ne!(volume_of(&site, "data-app-0"), volume);
    site.delete("StatefulSet/app");
    site.chartup(&format!("restore {id}")).exits(3).says("another volume");
}

#[test]
fn a_copy_has_its_own_account_and_the_volume_that_the_original_has_left() {
    let subject = json!({"kind": "ServiceAccount", "name": "default", "namespace": "{{ .Release.Namespace }}"});
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "view"});
    let binding = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": {"name": "view"}, "roleRef": role, "subjects": [subject]});
    let (site, id) = installed(&[binding, claim("1Gi")]);
    let (volume, copy) = (volume_of(&site, "data"), Site::named(site.lab, &format!("{}-copy", site.namespace)));
    site.helm(Helm::V3, "uninstall rel --wait");
    site.chartup(&format!("restore {id} --namespace-map {}={}", site.namespace, copy.namespace)).exits(0);
    assert_eq!(
        (volume_of(&copy, "data"), copy.get("RoleBinding/view")["subjects"][0]["namespace"].take()),
        (volume, json!(copy.namespace))
    );

    site.create(claim("1Gi"));
    site.chartup(&format!("backup create --include pvc/data,pvc/{}/data", copy.namespace)).exits(0);
    site.chartup(&format!("restore latest --namespace-map {}={}", site.namespace, copy.namespace))
        .exits(1)
        .says("would both become");
}

#[test]
fn what_an_operator_makes_first_is_replaced_and_a_second_run_gives_owners_back() {
    let site = Site::new();
    site.create(crd(strings(&["a"])));
    let parent = site.create(widget("parent", json!({})));
    site.create(owned_by(widget("child", json!({"a": "saved"})), &parent));
    site.create(owned_by(secret("login", "saved"), &parent));
    let (before, restore) = (widgets(&site), format!("restore {}", back_up(&site)));
    let lose = || {
        _ = ["Secret/login", "Widget/child", "Widget/parent"]
            .map(|it| site.lab.api().request("DELETE", &site.path(it), None))
    };

    lose();
    let operator = || {
        assert!(site.find("Secret/login").is_some(), "an operator would have drawn a new password");
        site.create(widget("child", json!({"a": "fresh"})));
    };
    site.disturbed(&restore, "/widgets", operator).exits(0).says("made by somebody else").says("a copy is in");
    assert_eq!(widgets(&site), before);

    lose();
    let is_first = AtomicBool::new(true);
    let refuse = move |it: &Request| match it.is_write()
        && it.path().ends_with("/widgets")
        && is_first.swap(false, Ordering::SeqCst)
    {
        true => Fault::Refuse(403),
        false => Fault::None,
    };
    let proxy = Proxy::start(site.lab, refuse).unwrap();
    site.chartup(&format!("{restore} --kubeconfig {}", proxy.kubeconfig().display())).exits(5);
    assert_eq!(codes(&site.json(&restore, 0)), [""; 0]);
    assert_eq!(widgets(&site), before);
    assert_eq!(site.get("Secret/login")["metadata"]["ownerReferences"][0]["uid"], uid(&site.get("Widget/parent")));
}

#[test]
fn a_pod_is_not_pinned_and_no_node_is_made() {
    let site = Site::new();
    site.lab.add_reserved_node(&site.namespace, &site.namespace).unwrap();
    let spec = with(deployment("1")["spec"]["template"]["spec"].take(), json!({"nodeName": site.namespace}));
    site.create(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "bare"}, "spec": spec}));
    site.chartup(&format!("backup create --include pod/bare,node/{}", site.namespace)).exits(0);
    site.kubectl(&format!("delete --force pod/bare node/{}", site.namespace));
    site.chartup("restore latest --dry-run").exits(0).says("--kind Pod brings them back");
    assert!(finding(&site.json("restore latest --kind Pod,Node", 0), "not-restored").contains("Node/"));
    assert_ne!(site.get("Pod/bare")["spec"]["nodeName"], site.namespace);
    assert!(site.lab.api().get(&format!("/api/v1/nodes/{}", site.namespace)).is_none());
}
