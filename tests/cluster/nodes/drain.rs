//! `chartup cluster drain`

use rustix::process::Signal;
use serde_json::{Value, json};
use xtask::lab::Helm;

use super::{Yard, patched, pod, with_nodes, workload};
use crate::site::{Ran, codes, finding, name, signal, uid};

pub const NODES: [(&str, &str, &str); 3] = [("a1", "v1.34.3", "a"), ("a2", "v1.34.3", "a"), ("b1", "v1.34.3", "b")];

pub fn cordoned(yard: &Yard) -> Vec<String> {
    yard.nodes().iter().filter_map(|node| node.strip_suffix(" v1.34.3 cordoned").map(Into::into)).collect()
}

fn strict() -> Value {
    json!({"maxUnavailable": 0})
}

#[test]
fn blockers_come_first_and_only_what_belongs_to_the_node_stays() {
    with_nodes(&NODES, |yard| {
        let scratch = json!({
            "volumes": [{"name": "cache", "emptyDir": {}}], "nodeSelector": {"cloud.google.com/gke-nodepool": "a"},
        });
        yard.on_node("a1", || yard.start(workload("Deployment", "web", 2, scratch)));
        yard.create(patched(workload("DaemonSet", "agent", 1, json!({})), json!({"spec": {"replicas": null}})));
        yard.create(pod("bare", json!({"spec": {"nodeName": "a1"}})));
        yard.create(pod(
            "mirror",
            json!({"metadata": {"annotations": {"kubernetes.io/config.mirror": "1"}}, "spec": {"nodeName": "a1"}}),
        ));
        yard.until("the agents", || yard.homes("agent").len() == 3);

        let blocked = yard.json("cluster drain --selector cloud.google.com/gke-nodepool=a", 3);
        assert_eq!(codes(&blocked), ["data-deleted", "data-deleted", "downtime", "no-room"]);
        yard.chartup("cluster drain a1 --delete-emptydir-data").exits(3).says("/bare");
        yard.chartup("cluster drain a1 --allow data-deleted --dry-run").exits(0).says("spec.unschedulable");
        yard.chartup("cluster drain a9").exits(1).says("there is no node \"a9\"");
        yard.chartup("cluster drain -l pool=none").exits(1).says("no node has the labels");
        yard.chartup("cluster drain").exits(2);
        yard.kubectl("create clusterrole reader --verb get,list --resource nodes,pods");
        yard.kubectl("create clusterrolebinding reader --clusterrole reader --user user-2");
        let denied = yard.json("cluster drain a1 --allow data-deleted --kube-context user-2", 3);
        assert!(finding(&denied, "rejected").contains("patch nodes; create pods/eviction"));
        assert_eq!(cordoned(yard), [""; 0]);
        yard.assert_untouched();

        let done = yard.json("cluster drain a1 --allow data-deleted", 0);
        let mut left: Vec<_> = yard
            .all("/api/v1/pods?fieldSelector=spec.nodeName%3Da1")
            .iter()
            .map(|pod| pod["metadata"]["labels"]["app"].clone())
            .collect();
        left.sort_by_key(Value::to_string);
        assert_eq!((left, cordoned(yard)), (vec![json!("agent"), json!("mirror")], vec!["a1".to_owned()]));
        assert!(yard.audited_writes().iter().all(|write| write.starts_with("create") && write.ends_with("/eviction")));
        let saved = std::path::Path::new(done["backup"].as_str().unwrap()).join("objects/pods.v1.yaml");
        assert!(std::fs::read_to_string(saved).unwrap().contains("name: bare"));
        yard.chartup("cluster drain node/a1 --ignore-daemonsets").exits(0).says("nothing to do");
    });
}

#[test]
fn a_guarded_deployment_is_rolled_with_a_ready_pod_at_every_moment_and_no_drift() {
    with_nodes(&NODES, |yard| {
        yard.chart_of("1.0.0", &[workload("Deployment", "web", 1, json!({}))]);
        yard.on_node("a1", || {
            yard.helm(Helm::V4, "install rel v1.0.0");
            yard.until("the pod", || yard.homes("web") == ["a1"]);
            yard.start(workload("StatefulSet", "db", 1, json!({})));
            yard.start(patched(
                workload("Deployment", "gap", 1, json!({})),
                json!({"spec": {"strategy": {"type": "Recreate"}}}),
            ));
        });
        ["web", "db", "gap"].into_iter().for_each(|app| yard.guard(app, strict()));
        assert_eq!(codes(&yard.json("cluster drain a1", 3)), ["pdb-blocks-drain"; 3]);
        yard.chartup("cluster drain a1 --roll").exits(3).says("since its strategy is Recreate");
        yard.request("DELETE", &yard.budget_path("gap"), &Value::Null);
        let budget = yard.budget("web");

        yard.chartup("cluster drain a1 --roll").exits(3).says("a StatefulSet stops each pod before it starts the next");
        yard.always_served("web", || {
            let waiver = format!("pdb-blocks-drain=StatefulSet/{}/db", yard.namespace);
            yard.chartup(&format!("cluster drain a1 --roll --vacate-only --allow {waiver}")).exits(0);
        });
        assert!([yard.homes("web"), yard.homes("db")].iter().all(|homes| homes.len() == 1 && homes[0] != "a1"));
        assert_eq!((yard.homes("gap"), cordoned(yard)), (vec!["a1".to_owned()], vec!["a1".to_owned()]));
        assert_eq!((uid(&budget), &budget["spec"]), (uid(&yard.budget("web")), &yard.budget("web")["spec"]));
        assert_eq!(codes(&yard.json("plan rel v1.0.0 --exit-code", 0)), [""; 0]);
    });
}

#[test]
fn an_operators_pod_is_rolled_by_the_users_command() {
    with_nodes(&NODES, |yard| {
        let owner = yard.create(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "ray"}}));
        let reference =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "ray", "uid": uid(&owner), "controller": true});
        let head = |name: &str| pod("head", json!({"metadata": {"name": name, "ownerReferences": [reference]}}));
        yard.create(patched(head("head-1"), json!({"spec": {"nodeName": "a1"}})));
        yard.until("the head", || yard.homes("head") == ["a1"]);
        yard.guard("head", strict());
        assert!(finding(&yard.json("cluster drain a1 --roll", 3), "pdb-blocks-drain").contains("--roll-command"));

        yard.cordon("a2", true);
        yard.scripted("cluster drain a1 a2 --roll-command", "echo no luck; exit 7")
            .exits(4)
            .says("no luck")
            .says("exit status: 7");
        yard.scripted("cluster drain a1 --timeout 1s --roll-command", "true").exits(4).says("head-1 is still on a1");
        assert_eq!(cordoned(yard), ["a2"]);

        // The command only asks. The test is the operator, and takes its time.
        let script = "echo \"$CHARTUP_NODE $CHARTUP_OWNER_KIND/$CHARTUP_OWNER_NAME $CHARTUP_POD\" | tee asked";
        yard.always_served("head", || {
            let run = yard.with_script("cluster drain a1 -o json --roll --roll-command", script).spawn().unwrap();
            yard.until("the request", || yard.dir.join("asked").exists());
            yard.create(head("head-2"));
            yard.until("the new head", || yard.homes("head").len() == 2);
            yard.delete("Pod/head-1");
            assert_eq!(Ran::from(run).exits(0).json()["result"], "done");
        });
        assert_eq!(
            (yard.take("asked"), yard.homes("head")),
            (vec!["a1 ConfigMap/ray head-1".to_owned()], vec!["b1".to_owned()])
        );
    });
}

#[test]
fn an_exhausted_budget_is_waited_for_and_a_drain_that_stops_lifts_its_cordon() {
    with_nodes(&NODES, |yard| {
        yard.on_node("a1", || yard.start(workload("Deployment", "web", 1, json!({}))));
        let peer = yard.create(pod("web", json!({"metadata": {"name": "peer"}, "spec": {"nodeName": "b1"}})));
        let peer = yard.path(&format!("Pod/{}", name(&peer)));
        yard.until("the peer", || yard.homes("web").len() == 2);
        yard.set_ready(&peer, "False");
        yard.guard("web", json!({"minAvailable": 1}));
        yard.until("the budget to be used up", || yard.budget("web")["status"]["disruptionsAllowed"] == 0);
        yard.chartup("cluster drain a1 --timeout 1s").exits(4).says("is held by PodDisruptionBudget/");
        assert_eq!(cordoned(yard), [""; 0]);

        let start = || {
            let run = yard.command("cluster drain a1").spawn().unwrap();
            yard.until("the cordon", || cordoned(yard) == ["a1"]);
            run
        };
        for (stop, code) in [(Signal::INT, Some(4)), (Signal::KILL, None)] {
            let run = start();
            signal(run.id(), stop);
            assert_eq!(Ran::from(run).code, code);
            yard.chartup("recover").exits(0).says(if code.is_none() { "cordons are lifted" } else { "Nothing" });
            assert_eq!((cordoned(yard), yard.homes("web")), (vec![], vec!["a1".to_owned()]));
        }
        let run = start();
        yard.set_ready(&peer, "True");
        Ran::from(run).exits(0).says("warning[pdb-blocks-drain]");
        assert!(!yard.homes("web").contains(&"a1".into()));
    });
}

#[test]
fn a_roll_that_cannot_finish_is_called_off_and_a_pod_that_returns_fails_the_drain() {
    with_nodes(&NODES, |yard| {
        yard.start(workload("Deployment", "web", 1, json!({"nodeSelector": {"kubernetes.io/hostname": "a1"}})));
        yard.guard("web", strict());
        let before = (yard.get("Deployment/web")["spec"].clone(), yard.pods("web"));
        assert_eq!(codes(&yard.json("cluster drain a1 --roll --vacate-only", 3)), ["no-room"]);
        yard.chartup("cluster drain a1 --roll --allow no-room --timeout 1s").exits(4).says("is not ready (0/3 nodes");
        assert_eq!((&yard.get("Deployment/web")["spec"], cordoned(yard)), (&before.0, vec![]));
        assert!(yard.pods("web").iter().any(|pod| uid(pod) == uid(&before.1[0])));

        yard.chartup("cluster check --to 1.34.4 --roll").exits(3).says("blocker[no-room]");
        yard.until("the rollout's end", || yard.pods("web").len() == 1);
        let run = yard.command("cluster drain a1 --roll --allow no-room").spawn().unwrap();
        yard.until("the new pod", || yard.pods("web").len() == 2);
        signal(run.id(), Signal::KILL);
        assert_eq!(Ran::from(run).code, None);
        yard.chartup("recover").exits(0);
        assert_eq!((&yard.get("Deployment/web")["spec"], cordoned(yard)), (&before.0, vec![]));

        yard.start(workload("Deployment", "pinned", 1, json!({"nodeName": "b1"})));
        yard.chartup("cluster drain b1 --allow no-room").exits(4).says("name the node");
    });
}

#[test]
fn recover_leaves_the_cordon_of_a_drain_that_was_run_again() {
    with_nodes(&NODES, |yard| {
        yard.on_node("a1", || yard.start(workload("Deployment", "web", 1, json!({}))));
        // The second drain finds work to do, or none.
        for (node, is_emptied_by_hand) in [("a1", false), ("a2", true)] {
            yard.create(pod(node, json!({"spec": {"nodeName": node}})));
            let line = format!("cluster drain {node} --allow data-deleted");
            yard.killed(&line, |request| request.url.contains("/eviction"));
            if is_emptied_by_hand {
                yard.kubectl("delete deployment web");
                yard.kubectl(&format!("delete pods --field-selector spec.nodeName={node}"));
            }
            yard.chartup(&line).exits(0);
            yard.chartup("recover").exits(0).says("has done its work again");
            assert!(cordoned(yard).contains(&node.into()));
            yard.chartup("recover").exits(0).says("Nothing");
        }
    });
}
