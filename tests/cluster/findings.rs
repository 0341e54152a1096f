//! Each finding about values, objects and versions: where it fires, and a near miss where it does not.

use serde_json::{Value, json};
use xtask::lab::{Helm, Lab, Options};

use crate::charts::*;
use crate::site::{Ran, Site, codes, finding, uid};

const NONE: [&str; 0] = [];

fn installed(objects: &[Value]) -> Site<'static> {
    let site = Site::new();
    site.chart_of("1.0.0", objects);
    site.helm(Helm::V3, "install rel v1.0.0");
    site
}

/// The plan for an upgrade to a chart of these objects, whatever the health of the old ones.
#[track_caller]
fn plan(site: &Site, objects: &[Value], exit: i32) -> Value {
    site.chart_of("1.1.0", objects);
    site.json("plan rel v1.1.0 --health-gate off", exit)
}

/// A chart whose one ConfigMap holds `data`.
fn reading(site: &Site, version: &str, values: &str, data: &str) {
    let template = format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a}}\ndata:\n  a: |\n    {data}\n");
    site.chart(version, &[("values.yaml", values), ("templates/a.yaml", &template)]);
}

#[test]
fn value_unused() {
    let site = Site::new();
    let rest = "{{ toJson .Values.labels }} {{ if .Values.tls.enabled }}{{ .Values.tls.issuer }}{{ end }}";
    reading(
        &site,
        "1.0.0",
        "{image: {name: a}, tls: {enabled: false}}",
        &format!("{{{{ .Values.image.name }}}} {rest}"),
    );
    reading(
        &site,
        "1.1.0",
        "{image: {repository: a}, tls: {enabled: false}}",
        &format!("{{{{ .Values.image.repository }}}} {rest}"),
    );
    site.helm(Helm::V4, "install rel v1.0.0 --set image.name=mine,labels.any=key,tls.issuer=unread");
    assert_eq!(codes(&site.json("plan rel v1.0.0", 0)), NONE);
    assert!(
        finding(&site.json("plan rel v1.1.0", 0), "value-unused")
            .contains("--rename-value image.name=image.repository")
    );
    assert_eq!(codes(&site.json("plan rel v1.1.0 --unset image.name", 0)), NONE);
    assert_eq!(codes(&site.json("execute rel v1.1.0 --rename-value image.name=image.repository", 0)), NONE);
    assert_eq!(site.helm(Helm::V4, "get values rel -o json").json()["image"], json!({"repository": "mine"}));
}

#[test]
fn value_pinned() {
    let site = Site::new();
    for (version, values) in [("1.0.0", "{tag: a, size: 1, port: 80}"), ("1.1.0", "{tag: b, size: 2, port: 80}")] {
        reading(&site, version, values, "{{ .Values.tag }} {{ .Values.size }} {{ .Values.port }}");
    }
    site.helm(Helm::V3, "install rel v1.0.0 --set tag=a,size=7,port=80");
    assert!(finding(&site.json("plan rel v1.1.0", 0), "value-pinned").contains("tag stays"));
    // From here on the record's defaults say that size is 7.
    site.helm(Helm::V3, "upgrade rel v1.0.0 --reuse-values");
    assert!(finding(&site.json("plan rel v1.1.0", 0), "value-pinned").contains("tag stays"));
    assert_eq!(codes(&site.json("execute rel v1.1.0 --follow-defaults", 0)), NONE);
    assert_eq!(site.helm(Helm::V3, "get values rel -o json").json(), json!({"size": 7}));
    assert_eq!(site.get("ConfigMap/a")["data"]["a"], "b 7 80\n");
}

#[test]
fn value_type_changed() {
    let site = Site::new();
    reading(&site, "1.0.0", "{host: a, port: 1}", "{{ toJson .Values.host }} {{ toJson .Values.port }}");
    reading(&site, "1.1.0", "{host: [a], port: [1]}", "{{ toJson .Values.host }} {{ toJson .Values.port }}");
    site.helm(Helm::V4, "install rel v1.0.0 --set host=mine");
    assert!(
        finding(&site.json("plan rel v1.1.0", 0), "value-type-changed")
            .contains("host was a single value and is now a list")
    );
    assert_eq!(codes(&site.json("plan rel v1.1.0 --set host={mine}", 0)), NONE);
}

#[test]
fn immutable_field() {
    let site = installed(&[stateful_set("1", "1Gi")]);
    site.until("the pod", || site.get("StatefulSet/app")["status"]["readyReplicas"] == 1);
    let (pod, volume) = (site.get("Pod/app-0"), site.get("PersistentVolumeClaim/data-app-0"));
    assert_eq!(codes(&plan(&site, &[stateful_set("2", "1Gi")], 0)), NONE);
    assert!(
        finding(&plan(&site, &[stateful_set("1", "2Gi")], 3), "immutable-field").contains("--recreate StatefulSet/app")
    );
    site.chartup("execute rel v1.1.0 --recreate sts/app").exits(0);
    assert!(site.get("StatefulSet/app")["spec"]["volumeClaimTemplates"].to_string().contains("2Gi"));
    assert_eq!(
        (uid(&site.get("Pod/app-0")), uid(&site.get("PersistentVolumeClaim/data-app-0"))),
        (uid(&pod), uid(&volume))
    );

    site.chart_of("1.1.0", &[stateful_set("broken", "3Gi")]);
    site.chartup("execute rel v1.1.0 --recreate StatefulSet/app").exits(4);
    assert!(site.get("StatefulSet/app")["spec"]["volumeClaimTemplates"].to_string().contains("2Gi"));
    assert_eq!(uid(&site.get("PersistentVolumeClaim/data-app-0")), uid(&volume));
}

#[test]
fn rejected_by_admission() {
    let site = installed(&[]);
    let quota = json!({"hard": {"count/services": "0"}});
    site.create(json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "none"}, "spec": quota}));
    site.until("the quota", || site.get("ResourceQuota/none")["status"]["used"].is_object());
    assert!(finding(&plan(&site, &[converter()], 3), "rejected").contains("exceeded quota"));

    // The server would refuse this pod now, but not once its account has been made.
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "new"}});
    let spec = with(deployment("1")["spec"]["template"]["spec"].clone(), json!({"serviceAccountName": "new"}));
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": spec});
    assert_eq!(codes(&plan(&site, &[account, pod], 0)), ["not-checked"]);
}

#[test]
fn rejected_by_rbac_or_not_checked_when_read_only() {
    let site = installed(&[deployment("1"), config_map("a", json!({"a": "1"}))]);
    site.chart_of("1.1.0", &[deployment("2"), config_map("a", json!({"a": "2"})), converter()]);
    let grant = |name: &str, verbs: &str, kinds: &str| {
        site.kubectl(&format!("create role {name} --verb {verbs} --resource {kinds}"));
        site.kubectl(&format!("create rolebinding {name} --role {name} --user user-2"));
    };
    let as_user = "rel v1.1.0 --kube-context user-2 --health-gate off";
    grant("read", "get,list,watch", "secrets,configmaps,services,deployments,replicasets,pods");
    let reviewed = site.json(&format!("plan {as_user}"), 0);
    assert!(reviewed["findings"].to_string().contains("read-only"));
    assert_eq!(reviewed["changes"].as_array().unwrap().len(), 3);

    grant("some", "create,update,patch,delete", "secrets,configmaps");
    let refusal = finding(&site.json(&format!("execute {as_user}"), 3), "rejected");
    assert!(
        refusal.contains("patch deployments.apps")
            && refusal.contains("create, delete, patch services")
            && !refusal.contains("configmaps")
    );

    grant("rest", "create,update,patch,delete", "deployments,services");
    site.chartup(&format!("execute {as_user}")).exits(0).says("no right to Leases");
}

#[test]
fn foreign_owner() {
    let site = installed(&[]);
    let existing = site.create(config_map("a", json!({"theirs": "1"})));
    assert_eq!(codes(&plan(&site, &[config_map("b", json!({}))], 0)), NONE);
    assert!(
        finding(&plan(&site, &[config_map("a", json!({"ours": "1"}))], 3), "foreign-owner")
            .contains("chartup adopt --from none")
    );
    assert_eq!(site.json("execute rel v1.1.0 --allow foreign-owner", 0)["findings"][0]["allowed"], true);
    assert_eq!(uid(&site.get("ConfigMap/a")), uid(&existing));
}

#[test]
fn data_deleted() {
    let site = installed(&[claim("1Gi"), config_map("owner", json!({}))]);
    assert!(
        finding(&plan(&site, &[config_map("owner", json!({}))], 3), "data-deleted").contains("PersistentVolumeClaim")
    );
    site.patch("PersistentVolumeClaim/data", json!({"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}}));
    assert_eq!(codes(&plan(&site, &[], 0)), ["object-kept"]);

    let middle = site.create(owned_by(config_map("middle", json!({})), &site.get("ConfigMap/owner")));
    site.create(owned_by(with(claim("1Gi"), json!({"metadata": {"name": "child"}})), &middle));
    assert!(finding(&plan(&site, &[], 3), "data-deleted").contains("garbage collector"));
}

#[test]
fn data_deleted_by_scaling_down() {
    let set = |replicas, policy| {
        with(
            stateful_set("1", "1Gi"),
            json!({"spec": {"replicas": replicas, "persistentVolumeClaimRetentionPolicy": {"whenScaled": policy}}}),
        )
    };
    let site = installed(&[set(2, "Delete")]);
    assert!(finding(&plan(&site, &[set(1, "Delete")], 3), "data-deleted").contains("whenScaled"));
    assert_eq!(codes(&plan(&site, &[set(1, "Retain")], 0)), NONE);
    assert_eq!(
        codes(&plan(&site, &[with(set(2, "Delete"), json!({"spec": {"ordinals": {"start": 1}}}))], 3)),
        ["data-deleted", "data-detached"]
    );
}

#[test]
fn drift() {
    let objects = [config_map("a", json!({"edited": "1", "removed": "1", "upgraded": "1"}))];
    let site = installed(&objects);
    let upgraded = [with(objects[0].clone(), json!({"data": {"upgraded": "2"}}))];
    site.patch("ConfigMap/a", json!({"data": {"theirs": "1"}}));
    assert_eq!(codes(&plan(&site, &upgraded, 0)), NONE);
    let claimed = [with(objects[0].clone(), json!({"data": {"theirs": "2"}}))];
    assert!(finding(&plan(&site, &claimed, 0), "drift").contains("data.theirs"));
    site.patch("ConfigMap/a", json!({"data": {"edited": "2", "removed": null}}));
    assert!(finding(&plan(&site, &upgraded, 0), "drift").contains("overwritten: data.edited, data.removed\""));
}

#[test]
fn a_misspelt_field_and_a_hook_over_anothers_object() {
    let site = installed(&[converter()]);
    let misspelt = with(converter(), json!({"spec": {"sessionAfinity": "ClientIP"}}));
    assert!(finding(&plan(&site, &[misspelt], 0), "rejected").contains("spec.sessionAfinity"));

    site.chart_of("0.1.0", &[config_map("shared", json!({}))]);
    site.helm(Helm::V3, "install other v0.1.0");
    let hook =
        with(config_map("shared", json!({})), json!({"metadata": {"annotations": {"helm.sh/hook": "pre-upgrade"}}}));
    assert!(finding(&plan(&site, &[hook], 3), "foreign-owner").contains("a hook would replace"));
}

#[test]
fn removed_api() {
    let site = installed(&[]);
    let budget = |version: &str| json!({"apiVersion": version, "kind": "PodDisruptionBudget", "metadata": {"name": "a"}, "spec": {"minAvailable": 1}});
    assert!(finding(&plan(&site, &[budget("policy/v1beta1")], 3), "removed-api").contains("in policy/v1;"));
    assert_eq!(codes(&plan(&site, &[budget("policy/v1")], 0)), NONE);
}

#[test]
fn release_too_large() {
    let site = installed(&[]);
    let mut state = 1u64;
    let mut noise = |length| -> String {
        let mut next = || {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            char::from(b'!' + (state >> 33) as u8 % 90)
        };
        (0..length).map(|_| next()).collect()
    };
    site.chart("1.1.0", &[("large.txt", &noise(1_100_000))]);
    assert_eq!(codes(&site.json("plan rel v1.1.0", 3)), ["release-too-large"]);
    site.chart("1.1.0", &[("large.txt", &noise(700_000))]);
    site.chartup("execute rel v1.1.0").exits(0);
}

#[test]
fn version_downgrade_skip_and_requirement_unmet() {
    let site = installed(&[]);
    for (version, kubernetes, exit, expected) in [
        ("0.9.9", ">=1.20", 3, Some("version-downgrade")),
        ("1.0.0", ">=1.20", 0, None),
        ("1.1.9", &format!("1.{}.x", xtask::tools::kubernetes_minor()), 0, None),
        ("1.2.0", ">=1.20", 0, Some("version-skip")),
        ("1.1.0", ">=1.35", 3, Some("requirement-unmet")),
    ] {
        site.chart(
            version,
            &[(
                "Chart.yaml",
                &format!("{{apiVersion: v2, name: app, version: {version}, kubeVersion: '{kubernetes}'}}"),
            )],
        );
        assert_eq!(codes(&site.json(&format!("plan rel v{version}"), exit)), Vec::from_iter(expected));
    }
}

#[test]
fn unhealthy_workloads() {
    let site = installed(&[deployment("1")]);
    site.until("the pod", || site.get("Deployment/app")["status"]["availableReplicas"] == 1);
    assert_eq!(codes(&site.json("plan rel v1.0.0 --health-gate strict", 0)), NONE);
    site.chart_of("1.1.0", &[deployment("broken")]);
    site.helm(Helm::V3, "upgrade rel v1.1.0");
    assert_eq!(codes(&site.json("plan rel v1.1.0", 0)), ["unhealthy"]);
    assert_eq!(codes(&site.json("plan rel v1.1.0 --health-gate strict", 3)), ["unhealthy"]);
}

/// On a cluster of its own: a node that is down, and webhooks, would trouble the other tests.
#[test]
fn unhealthy_nodes_and_webhooks_that_are_down() {
    let lab = Lab::start(Options { webhooks: xtask::lab::Webhooks::Dead, audit_log: false }).unwrap();
    let site = Site::on(&lab);
    site.chart_of("1.0.0", &[]);
    site.helm(Helm::V4, "install rel v1.0.0");
    site.request(
        "PATCH",
        "/api/v1/nodes/node-c/status",
        &json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}}),
    );
    assert!(finding(&site.json("plan rel v1.0.0", 0), "unhealthy").contains("node-c"));
    site.kubectl("cordon node-c");
    assert_eq!(codes(&site.json("plan rel v1.0.0", 0)), NONE);

    let guard = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "metadata": {"name": "guard"}, "webhooks": [{
        "name": "guard.example.invalid", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": {"service": {"namespace": site.namespace, "name": "converter"}},
        "rules": [{"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"], "operations": ["CREATE", "UPDATE"]}],
    }]});
    // The upgrade's own broken webhook must not keep its rollback from putting the Deployment back.
    site.chart_of("1.0.1", &[deployment("1")]);
    site.chartup("execute rel v1.0.1").exits(0);
    site.chart_of("1.0.2", &[deployment("broken"), converter(), guard.clone()]);
    site.chartup("execute rel v1.0.2").exits(4);

    site.create(converter());
    site.request("POST", "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations", &guard);
    site.chart_of("1.1.0", &[deployment("2")]);
    site.until("the webhook", || Ran::of(site.command("plan rel v1.1.0")).stdout.contains("blocker[rejected]"));
}
