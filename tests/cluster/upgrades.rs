//! Upgrades that succeed.

use serde_json::{Value, json};
use xtask::lab::Helm;

use crate::charts::*;
use crate::site::{Ran, Site, codes, image, name, uid};

fn has_colour(site: &Site) -> bool {
    site.get("CRD/widgets")["spec"]["versions"][0].to_string().contains("colour")
}

/// The release's objects, without what the server sets or the chart generates.
fn objects(site: &Site) -> String {
    let mut all = [site.list("Deployment"), site.list("ConfigMap")].concat();
    for object in &mut all {
        let metadata = &object["metadata"];
        let (labels, annotations) = (&metadata["labels"], &metadata["annotations"]);
        *object = json!({"name": name(object), "labels": labels, "annotations": annotations, "spec": object["spec"], "data": object["data"]});
    }
    format!("{:#}", Value::from(all)).replace(&site.namespace, "ns")
}

#[test]
fn the_result_is_helms_own_and_helm_goes_on_from_it() {
    for helm in Helm::BOTH {
        let (site, oracle) = (Site::new(), Site::new());
        for site in [&site, &oracle] {
            site.fixture("policy-none");
            site.helm(helm, "install rel policy-none/old --set greeting=hi,replicas=2 --labels team=shop");
        }
        oracle.helm(helm, "upgrade rel policy-none/new --reset-then-reuse-values --set colour=red --wait");
        site.chartup("execute rel policy-none/new --set colour=red")
            .exits(0)
            .says(&format!("runs on Kubernetes v{}", xtask::tools::kubernetes_version()))
            .says("Backup: ");

        assert_eq!(objects(&site), objects(&oracle));
        for what in ["values", "values --all", "manifest", "notes"] {
            assert_eq!(
                site.helm(helm, &format!("get {what} rel")).stdout,
                oracle.helm(helm, &format!("get {what} rel")).stdout
            );
        }
        assert_eq!(site.get("Secret/sh.helm.release.v1.rel.v2")["metadata"]["labels"]["team"], "shop");
        assert_eq!(site.statuses(), ["superseded", "deployed"]);

        site.helm(helm, "upgrade rel policy-none/new --set image=example.invalid/web:3");
        site.helm(helm, "rollback rel 1");
        assert_eq!(site.get("ConfigMap/settings")["data"], json!({"greeting": "hi", "revision": "1"}));
        site.helm(helm, "uninstall rel");
        assert!(site.find("Deployment/rel").is_none() && site.statuses().is_empty());
    }
}

#[test]
fn the_installed_chart_restarts_no_pod_and_keeps_its_password() {
    for helm in Helm::BOTH {
        let site = Site::new();
        site.fixture("operator");
        site.helm(helm, "install rel operator/1.0.0 --wait");
        let state = || {
            (site.list("Pod").iter().map(|pod| uid(pod).to_owned()).collect::<Vec<_>>(), site.get("Secret/credentials"))
        };
        let before = state();
        site.chartup("plan rel operator/1.0.0 --exit-code").exits(0).says("no changes");
        site.chartup("execute rel operator/1.0.0").exits(0);
        assert_eq!(state(), before);
    }
}

#[test]
fn the_record_keeps_telling_which_helm_wrote_it() {
    // A null among the defaults stays in Helm 3, and goes in Helm 4.
    let template =
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {has: \"{{ hasKey .Values \"k\" }}\"}}";
    for (helm, expected) in [(Helm::V3, "true"), (Helm::V4, "false")] {
        let site = Site::new();
        site.chart("1.0.0", &[("values.yaml", "k: null"), ("templates/a.yaml", template)]);
        site.helm(helm, "install rel v1.0.0");
        for _ in 0..2 {
            site.chartup("execute rel v1.0.0").exits(0);
            assert_eq!(site.get("ConfigMap/a")["data"]["has"], expected);
        }
    }
}

#[test]
fn apply_reaches_the_crds_of_enabled_subcharts_at_any_depth() {
    let site = Site::new();
    site.fixture("policy-apply");
    site.helm(Helm::V3, "install rel policy-apply/old");
    assert_eq!(site.json("execute rel policy-apply/new", 0)["crd_policy"]["policy"], "apply");
    assert_eq!(site.get("Widget/default")["spec"]["colour"], "red");
    assert!(site.find("CRD/spares").is_none());
}

#[test]
fn create_adds_crds_and_changes_none() {
    let site = Site::new();
    site.fixture("policy-create");
    site.helm(Helm::V4, "install rel policy-create/old");
    site.chartup("execute rel policy-create/new --crd-policy create").exits(0);
    assert!(site.find("CRD/gadgets").is_some() && !has_colour(&site));
}

#[test]
fn templated_crds_come_before_their_objects_and_a_dropped_one_stays() {
    for helm in Helm::BOTH {
        let site = Site::new();
        site.fixture("policy-chart");
        site.helm(helm, "install rel policy-chart/old --wait");
        let relic = site.create(with(widget("old", json!({"size": 1})), json!({"kind": "Relic"})));
        let done = site.json("execute rel policy-chart/new", 0);
        assert_eq!((&done["crd_policy"]["policy"], codes(&done)), (&json!("chart"), vec!["crd-kept"]));
        assert!(has_colour(&site) && site.find("Gadget/default").is_some());
        assert_eq!(site.get("Relic/old"), relic);
        site.helm(helm, "upgrade rel policy-chart/new");
    }
}

#[test]
fn operator_and_none_leave_crds_alone_but_back_them_up() {
    let site = Site::new();
    site.fixture("policy-operator");
    site.helm(Helm::V4, "install rel policy-operator/old");
    site.create(widget("a", json!({"size": 1})));
    for policy in ["operator", "none"] {
        site.chartup(&format!("execute rel policy-operator/new --crd-policy {policy}"))
            .exits(0)
            .says("1 CRD, 1 custom resource");
        assert!(!has_colour(&site) && image(&site.get("Deployment/rel")).ends_with("1.1.0"));
    }
}

#[test]
fn a_known_chart_gets_its_crds_switched_on_only_on_request() {
    let site = Site::new();
    let template = format!("{{{{ if .Values.installCRDs }}}}\n{}\n{{{{ end }}}}", crd(json!({})));
    let metadata = "{apiVersion: v2, name: cert-manager, version: 1.0.0}";
    site.chart(
        "1.0.0",
        &[("Chart.yaml", metadata), ("values.yaml", "installCRDs: false"), ("templates/crd.yaml", &template)],
    );
    site.chartup("execute rel v1.0.0 --install").exits(0);
    assert!(site.find("CRD/widgets").is_none());
    site.chartup("execute rel v1.0.0 --crd-policy chart").exits(0);
    assert!(site.find("CRD/widgets").is_some());
}

#[test]
fn a_crd_loses_the_webhook_that_another_manager_gave_it() {
    let site = Site::new();
    site.create(with(
        converted_by(crd(strings(&["a"])), &site.namespace),
        json!({"spec": {"names": {"shortNames": ["wd"]}}}),
    ));
    site.chart_with_crd("1.0.0", &crd(strings(&["a", "b"])), &[]);
    site.chartup("execute rel v1.0.0 --install").exits(0);
    let spec = &site.get("CRD/widgets")["spec"];
    assert_eq!((&spec["conversion"], &spec["names"]["shortNames"]), (&json!({"strategy": "None"}), &Value::Null));
}

#[test]
fn hooks_run_by_weight_and_go_by_their_policies() {
    let site = Site::new();
    site.fixture("hooks");
    site.helm(Helm::V3, "install rel hooks");
    let first_announcement = site.get("Job/announce");
    site.chartup("execute rel hooks --set setting=b").exits(0);

    let writes = site.audited_writes();
    let applied = writes.iter().filter(|write| write.contains("force=true") && !write.contains("dryRun"));
    let names: Vec<_> = applied.map(|write| write.split('?').next().unwrap().rsplit('/').next().unwrap()).collect();
    assert_eq!(names, ["z-first", "migrate", "a-last", "settings", "announce"]);
    assert!(
        site.find("ConfigMap/z-first").is_none()
            && site.find("Job/a-last").is_none()
            && site.find("Job/migrate").is_some()
    );
    assert_ne!(uid(&site.get("Job/announce")), uid(&first_announcement));
    let status = site.helm(Helm::V3, "status rel -o json").json();
    let phase = |name: &str| {
        status["hooks"].as_array().unwrap().iter().find(|hook| hook["name"] == name).unwrap()["last_run"]["phase"]
            .clone()
    };
    assert_eq!([phase("migrate"), phase("revert")], ["Succeeded", ""]);

    let migration = site.get("Job/migrate");
    site.chartup("execute rel hooks --no-hooks").exits(0);
    assert_eq!(uid(&site.get("Job/migrate")), uid(&migration));
}

#[test]
fn pruning_honours_keep_and_ownership_and_reaches_a_failed_revisions_objects() {
    let site = Site::new();
    let maps = |names: &[&str]| names.iter().map(|name| config_map(name, json!({}))).collect::<Vec<_>>();
    site.chart_of("1.0.0", &maps(&["pruned", "kept", "taken"]));
    site.chart_of("1.0.1", &[maps(&["pruned", "kept", "taken", "stray"]), vec![deployment("slow")]].concat());
    site.chart_of("1.1.0", &maps(&["new"]));
    site.helm(Helm::V3, "install rel v1.0.0");
    Ran::of(site.helm_command(Helm::V3, "upgrade rel v1.0.1 --wait --timeout 1s")).exits(1);
    site.patch("ConfigMap/kept", json!({"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}}));
    site.patch("ConfigMap/taken", json!({"metadata": {"annotations": {"meta.helm.sh/release-name": "other"}}}));
    site.chartup("execute rel v1.1.0").exits(0);
    let left = site.list("ConfigMap");
    assert_eq!(left.iter().map(name).collect::<Vec<_>>(), ["kept", "kube-root-ca.crt", "new", "taken"]);
    assert!(site.find("Deployment/app").is_none());
}

#[test]
fn an_install_from_an_archive_is_one_that_both_helms_can_manage() {
    let site = Site::new();
    site.fixture("policy-none");
    site.helm(Helm::V4, "package policy-none/old");
    let place = format!("-n {}-made", site.namespace);
    site.chartup(&format!("execute rel web-1.0.0.tgz --install --create-namespace {place}")).exits(0);
    for helm in Helm::BOTH {
        site.helm(helm, &format!("upgrade rel policy-none/new {place}"));
        site.helm(helm, &format!("rollback rel 1 {place}"));
    }
    site.helm(Helm::V4, &format!("uninstall rel --keep-history {place}"));
    site.chartup(&format!("execute rel web-1.0.0.tgz {place}")).exits(1).says("--install");
    assert_eq!(site.json(&format!("execute rel web-1.0.0.tgz --install {place}"), 0)["release"]["revision"], 6);
}

#[test]
fn records_in_config_maps_are_read_written_and_trimmed() {
    let site = Site::new();
    site.fixture("policy-none");
    let with_driver = |mut command: std::process::Command| {
        command.env("HELM_DRIVER", "configmap");
        Ran::of(command).exits(0)
    };
    with_driver(site.helm_command(Helm::V3, "install rel policy-none/old --set greeting=hi,db.password=hunter22"));
    site.chartup("history rel").exits(1).says("HELM_DRIVER=configmap");
    for _ in 0..3 {
        with_driver(site.command("execute rel policy-none/new --history-max 2 --no-wait"));
    }
    let ours = with_driver(site.command("history rel -o json")).json();
    let helms = with_driver(site.helm_command(Helm::V4, "history rel -o json")).json();
    let row = |row: &Value| json!([row["revision"], row["status"], row["chart"], row["description"]]);
    let rows = |rows: &Value| rows.as_array().unwrap().iter().map(row).collect::<Vec<_>>();
    assert_eq!((rows(&ours["revisions"]), rows(&helms).len()), (rows(&helms), 2));
    with_driver(site.command("list")).says("web-1.1.0");
    with_driver(site.command("values rel")).says("greeting: hi").omits("hunter22").omits("colour");
    with_driver(site.command("values rel --all --show-secrets")).says("hunter22").says("colour: blue");
}

#[test]
fn a_chart_may_render_the_namespace_that_is_created_for_it() {
    let site = Site::new();
    site.chart_of("1.0.0", &[json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "{{ .Release.Namespace }}", "labels": {"a": "b"}}})]);
    site.chartup(&format!("execute rel v1.0.0 --install --create-namespace -n {}-own", site.namespace)).exits(0);
    site.kubectl(&format!("get namespace {}-own --show-labels", site.namespace)).says("a=b");
}

#[test]
fn a_record_that_is_labelled_during_the_run_keeps_its_label() {
    let site = Site::new();
    site.chart_of("1.0.0", &[config_map("a", json!({"k": "1"}))]);
    site.chart_of("1.1.0", &[config_map("a", json!({"k": "2"}))]);
    site.helm(Helm::V4, "install rel v1.0.0");
    let records = [1, 2].map(|revision| format!("Secret/sh.helm.release.v1.rel.v{revision}"));
    let label = || records.iter().for_each(|it| _ = site.patch(it, json!({"metadata": {"labels": {"team": "a"}}})));
    site.disturbed("execute rel v1.1.0", "/configmaps/a", label).exits(0);
    assert_eq!(site.statuses(), ["superseded", "deployed"]);
    assert!(records.iter().all(|it| site.get(it)["metadata"]["labels"]["team"] == "a"));
}

#[test]
fn a_plan_names_the_namespace_that_a_failure_would_leave() {
    let site = Site::new();
    site.chart_of("1.0.0", &[deployment("1")]);
    let namespace = format!("{}-new", site.namespace);
    let plan = site.json(&format!("plan rel v1.0.0 --install --create-namespace -n {namespace}"), 0);
    assert_eq!(plan["irreversible"], json!([format!("the creation of Namespace/{namespace}")]));
}
