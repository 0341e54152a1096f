//! `chartup cluster check`

use serde_json::json;
use xtask::lab::Helm;

use super::{patched, pod, with_nodes, workload};
use crate::site::{codes, finding};

#[test]
fn releases_are_held_against_the_target() {
    with_nodes(&[("m", "v1.34.3", "control-plane"), ("a1", "v1.34.3", "a")], |yard| {
        // A hook that has not run is how a release of this server's comes to hold an API that it lacks.
        let hook =
            "apiVersion: batch/v1beta1\nkind: CronJob\nmetadata: {name: old, annotations: {helm.sh/hook: pre-delete}}";
        let chart = "apiVersion: v2\nname: app\nversion: 1.0.0\nkubeVersion: '>=1.25.0-0 <1.35.0-0'";
        yard.chart("1.0.0", &[("templates/a.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}")]);
        yard.write("v1.0.0/Chart.yaml", chart);
        yard.helm(Helm::V3, "install rel v1.0.0");
        let fine = yard.json("cluster check --to 1.34", 0);
        assert_eq!((codes(&fine), &fine["verdict"], &fine["releases"]), (vec![], &json!("ready"), &json!(1)));

        let requires = |entries: &str| {
            yard.write("chartup.yaml", &format!("releases: [{{name: web, chart: x, requires: [{entries}]}}]"))
        };
        requires("{release: rel, version: '>=1.1'}, {kubernetes: '<1.34'}");
        assert_eq!(codes(&yard.json("cluster check --to 1.34", 3)), ["requirement-unmet"; 2]);
        requires("{release: rel, version: '>=1.0'}, {kubernetes: '>=1.34'}");
        assert_eq!(yard.json("cluster check --to 1.34", 0)["verdict"], "ready");
        std::fs::remove_file(yard.dir.join("chartup.yaml")).unwrap();

        let later = yard.json("cluster check --to 1.35", 3);
        assert!(finding(&later, "requirement-unmet").contains("<1.35.0-0"));
        // Only the version after the newest server is beyond the table.
        let is_beyond = xtask::tools::kubernetes_minor() == 34;
        assert_eq!(later.to_string().contains("newer than chartup's table"), is_beyond);
        yard.chartup("cluster check --to 1.35 --allow requirement-unmet").exits(if is_beyond { 3 } else { 0 });
        let verdict = yard.json("cluster check --to 1.35 --allow requirement-unmet,not-checked", 0)["verdict"].take();
        assert_eq!(verdict, if is_beyond { "not-checked" } else { "ready" });

        yard.chart("2.0.0", &[("templates/a.yaml", hook)]);
        yard.helm(Helm::V4, "install old v2.0.0");
        let removed = finding(&yard.json("cluster check --to 1.34", 3), "removed-api");
        assert!(
            removed.contains(&format!("CronJob/{}/old", yard.namespace)) && removed.contains("replaced by batch/v1"),
            "{removed}"
        );
        yard.chartup("cluster upgrade --to 1.34 --force --node-command false").exits(3).says("removed-api");
        yard.delete("Secret/sh.helm.release.v1.old.v1");

        let mark = |status: &str| {
            yard.patch("Secret/sh.helm.release.v1.rel.v1", json!({"metadata": {"labels": {"status": status}}}))
        };
        mark("pending-upgrade");
        assert_eq!(codes(&yard.json("cluster check --to 1.34", 3)), ["release-locked"]);
        mark("failed");
        assert_eq!(codes(&yard.json("cluster check --to 1.34", 0)), ["unhealthy"]);
        yard.patch("Secret/sh.helm.release.v1.rel.v1", json!({"data": {"release": "AAAA"}}));
        assert_eq!(codes(&yard.json("cluster check --to 1.34 --health-gate off", 3)), ["not-checked"]);
        yard.assert_untouched();
    });
}

#[test]
fn nodes_budgets_and_local_data_go_into_the_verdict() {
    let nodes = [("a1", "v1.33.2-gke.100", "a"), ("a2", "v1.34.3-gke.7", "a"), ("b1", "v1.32.0", "b")];
    with_nodes(&nodes, |yard| {
        yard.on_node("a1", || yard.start(workload("Deployment", "web", 2, json!({}))));
        yard.guard("web", json!({"maxUnavailable": "1%"}));
        let fine = yard.json("cluster check --to 1.34", 0);
        assert_eq!(
            (codes(&fine), &fine["path"], &fine["managed"]),
            (vec!["version-skip"], &json!(["1.33", "1.34"]), &json!(true))
        );
        assert_eq!(codes(&yard.json("cluster check --to 1.34 --via 1.33", 0)), [""; 0]);
        let done: Vec<_> = fine["nodes"].as_array().unwrap().iter().map(|it| json!([it["pool"], it["done"]])).collect();
        assert_eq!(done, [json!(["a", false]), json!(["a", true]), json!(["b", false])]);

        yard.request("PATCH", &yard.budget_path("web"), &json!({"spec": {"maxUnavailable": 0}}));
        yard.create(pod("bare", json!({"spec": {"nodeName": "b1"}})));
        yard.set_ready("/api/v1/nodes/a2", "False");
        yard.add_node("c1", "v1.35.0", &json!({}));
        let blocked = yard.json("cluster check --to 1.34", 3);
        assert_eq!(codes(&blocked), ["data-deleted", "pdb-blocks-drain", "unhealthy", "version-skew", "version-skip"]);
        let budget = finding(&blocked, "pdb-blocks-drain");
        assert!(
            ["PodDisruptionBudget/", "Pod/", "Deployment/", "--roll"].iter().all(|it| budget.contains(it)),
            "{budget}"
        );
        assert!(finding(&blocked, "version-skew").contains("Node/c1"));
        yard.chartup("cluster check --to 1.34 --pool-label team")
            .exits(3)
            .says("no node has the label team")
            .says("Not ready for 1.34");

        let blind = yard.json("cluster check --to 1.34 --kube-context user-1", 3);
        assert_eq!((&blind["verdict"], &blind["managed"]), (&json!("not-checked"), &json!(null)));
        assert_eq!(codes(&blind), ["not-checked"; 10]);
        yard.chartup("cluster check --to latest").exits(2);

        let proxy = json!({"containers": [{"name": "main", "image": "registry.k8s.io/kube-proxy:v1.25.0"}]});
        yard.create(patched(workload("DaemonSet", "proxy", 1, proxy), json!({"spec": {"replicas": null}})));
        yard.until("the proxies", || !yard.homes("proxy").is_empty());
        assert!(yard.json("cluster check --to 1.34", 3).to_string().contains("is too old for an API server at 1.34"));
        yard.assert_untouched();
    });
}
