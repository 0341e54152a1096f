//! `chartup cluster upgrade`. The lab's API server stays at 1.34, so the nodes start behind it.

use std::process::Child;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::process::{Pid, Signal};
use serde_json::json;
use xtask::proxy::{Fault, Proxy, Request};

use super::{Yard, with_nodes, workload};
use crate::site::{Ran, codes, finding, name, signal};

const TWO_MINORS: &str = "cluster upgrade --to v1.34.3 --via v1.33.5";
const ONE_MINOR: &str = "cluster upgrade --to v1.34.3";

fn cluster(version: &str) -> [(&str, &str, &str); 4] {
    [("m", version, "control-plane"), ("a1", version, "a"), ("a2", version, "a"), ("b1", version, "b")]
}

/// Starts a run whose command hangs, and gives that command's child too.
fn hanging(yard: &Yard, flags: &str) -> (Child, Pid) {
    let run = yard
        .with_script(&format!("{ONE_MINOR} {flags} --node-command"), "[ -e go ] || hang; in_place")
        .spawn()
        .unwrap();
    yard.until("the command", || yard.dir.join("child").exists());
    (run, Pid::from_raw(yard.take("child")[0].parse().unwrap()).unwrap())
}

fn until_ended(yard: &Yard, child: Pid) {
    // Nobody may be there to reap an orphan.
    let state = || std::fs::read_to_string(format!("/proc/{}/stat", child.as_raw_nonzero()));
    yard.until("the command's child to end", || state().map_or(true, |state| state.contains(") Z ")));
}

#[test]
fn two_minors_are_crossed_in_place_and_a_failed_run_is_resumed() {
    with_nodes(&cluster("v1.32.1"), |yard| {
        yard.on_node("a1", || yard.start(workload("Deployment", "web", 1, json!({}))));
        yard.guard("web", json!({"minAvailable": 1}));
        yard.cordon("b1", true);
        let skipping = yard.json(&format!("{ONE_MINOR} --roll --node-command false"), 3);
        assert!(finding(&skipping, "version-skew").contains("--via 1.33"));
        assert_eq!(codes(&yard.json(&format!("{TWO_MINORS} --node-command false"), 3)), ["pdb-blocks-drain"]);
        yard.chartup(&format!("{ONE_MINOR} --via 1.34.1 --node-command false")).exits(2);
        let line = format!("{TWO_MINORS} --roll --node-command");
        yard.chartup(&format!("{TWO_MINORS} --roll --dry-run=none")).exits(2);
        yard.chartup(&format!("{TWO_MINORS} --roll --dry-run"))
            .exits(0)
            .says("a1, a2")
            .says("an upgraded node is not rolled back");

        yard.always_served("web", || {
            let failed = yard.scripted(&line, "note; [ $CHARTUP_NODE != a2 ] || exit 3; in_place").exits(5);
            failed
                .says("a2: its upgrade was begun")
                .says("a1: upgraded; v1.33.5")
                .says("b1: not begun")
                .says("not rolled back");
            assert_eq!(yard.nodes(), ["a1 v1.33.5", "a2 v1.32.1 cordoned", "b1 v1.32.1 cordoned", "m v1.33.5"]);
            assert_eq!(
                yard.take("calls"),
                ["m control-plane control-plane v1.33.5", "a1 a worker v1.33.5", "a2 a worker v1.33.5"]
            );
            let resumed =
                yard.scripted(&format!("{TWO_MINORS} -o json --roll --node-command"), "note; in_place").exits(0);
            assert_eq!(resumed.says("a2: node/a2 patched").json()["result"], "done");
        });
        let order: Vec<_> =
            yard.take("calls").iter().map(|call| call[..2].to_owned() + &call[call.len() - 4..]).collect();
        assert_eq!(order, ["a233.5", "b133.5", "m 34.3", "a234.3", "a134.3", "b134.3"]);
        assert_eq!(yard.nodes(), ["a1 v1.34.3", "a2 v1.34.3", "b1 v1.34.3 cordoned", "m v1.34.3"]);

        yard.scripted(&line, "note").exits(0).says("Nothing to do");
        yard.scripted(&format!("{TWO_MINORS} --roll --force --node-command"), "note").exits(0).says("must block");
        assert_eq!(yard.take("calls").len(), 4);
    });
}

#[test]
fn two_minors_are_crossed_by_replacement() {
    with_nodes(&cluster("v1.32.1"), |yard| {
        let has_pool = json!({"key": "cloud.google.com/gke-nodepool", "operator": "Exists"});
        let in_pool = json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {
            "nodeSelectorTerms": [{"matchExpressions": [has_pool]}],
        }}}});
        yard.start(workload("Deployment", "web", 2, in_pool));
        yard.guard("web", json!({"maxUnavailable": 1}));
        yard.always_served("web", || {
            yard.scripted(&format!("{TWO_MINORS} --max-unavailable 100% --node-command"), "note; replace").exits(0);
        });
        assert_eq!(yard.nodes(), ["a1xx v1.34.3", "a2xx v1.34.3", "b1xx v1.34.3", "mxx v1.34.3"]);
        assert_eq!(yard.take("calls")[7], "b1x b worker v1.34.3");
    });
}

#[test]
fn a_node_that_does_not_come_back_or_harms_a_workload_stops_the_run() {
    with_nodes(&cluster("v1.33.1")[1..], |yard| {
        yard.chartup("cluster upgrade --to 1.35 --via 1.34 --node-command false")
            .exits(3)
            .says("the provider's to upgrade");
        let line = format!("{ONE_MINOR} --step-timeout 5s --node-command");
        // A new node is no replacement while the old one is there.
        let timed_out = yard.scripted(&line, "join extra $CHARTUP_VERSION").exits(5);
        timed_out.says("timed out after 5s: a1 is at v1.33.1, ready, cordoned");
        yard.request(
            "PATCH",
            "/api/v1/nodes/a1/status",
            &json!({"status": {"nodeInfo": {"kubeletVersion": "v1.34.3"}}}),
        );

        yard.start(workload("Deployment", "web", 1, json!({"nodeName": "extra"})));
        let (pod, unready) = (yard.pods("web").remove(0), json!({"status": {"conditions": null}}));
        let harm =
            format!("in_place; kubectl patch pod {} --subresource status --type merge -p '{unready}'", name(&pod));
        yard.scripted(&line, &harm).exits(5).says("cannot pass the health gate").says("web lacks 1 ready pod");
        assert_eq!(yard.nodes(), ["a1 v1.34.3", "a2 v1.34.3", "b1 v1.33.1", "extra v1.34.3"]);

        assert_eq!(codes(&yard.json(&format!("{line} false --health-gate strict"), 3)), ["unhealthy"]);
        yard.chartup("cluster check --to 1.34").exits(3).says("worse than before the unfinished upgrade");
        yard.scripted(&format!("{ONE_MINOR} --step-timeout 1s --node-command"), "note").exits(5).says("web lacks");
        assert_eq!(yard.take("calls"), [""; 0]);

        yard.set_ready(&yard.path(&format!("Pod/{}", name(&pod))), "True");
        let line = format!("{ONE_MINOR} --node-command");
        yard.scripted(&line, "in_place; join late v1.33.1").exits(5).says("still behind: late");
        yard.scripted(&line, "in_place").exits(0);
        yard.set_ready("/api/v1/nodes/late", "False");
        yard.scripted(&line, "false").exits(3).says("Node/late is not ready");
        yard.chartup("cluster check --to 1.34").exits(3).says("Node/late is not ready");
        yard.cordon("late", true);
        yard.scripted(&line, "false").exits(0).says("Nothing to do");
    });
}

#[test]
fn no_pool_goes_ahead_of_the_api_server_and_its_outage_is_outlasted() {
    with_nodes(&cluster("v1.34.3")[..2], |yard| {
        yard.scripted("cluster upgrade --to v1.35.0 --step-timeout 3s --node-command", "in_place")
            .exits(5)
            .says("the API server is at v1.34.3");
        assert_eq!(yard.nodes(), ["a1 v1.34.3", "m v1.35.0"]);

        let control_plane = json!({"node-role.kubernetes.io/control-plane": ""});
        yard.add_node("m2", "v1.34.3", &control_plane);
        yard.set_ready("/api/v1/nodes/m2", "False");
        let set = |version: &str| json!({"status": {"nodeInfo": {"kubeletVersion": version}}});
        yard.request("PATCH", "/api/v1/nodes/m/status", &set("v1.33.1"));
        yard.scripted(&format!("{ONE_MINOR} --node-command"), "false").exits(3).says("quorum");
        yard.set_ready("/api/v1/nodes/m2", "True");
        // More failures in a row than one request puts up with.
        let (calls, failures) = (yard.dir.join("calls"), Arc::new(AtomicUsize::new(0)));
        let counted = failures.clone();
        let outage = move |request: &Request| {
            let fails =
                request.path() == "/api/v1/nodes" && calls.exists() && counted.fetch_add(1, Ordering::SeqCst) < 10;
            if fails { Fault::Refuse(503) } else { Fault::None }
        };
        let proxy = Proxy::start(yard.lab, outage).unwrap();
        let line = format!("{ONE_MINOR} --kubeconfig {} --node-command", proxy.kubeconfig().display());
        yard.scripted(&line, "note; in_place").exits(0);
        assert!(failures.load(Ordering::SeqCst) > 10);
    });
}

#[test]
fn a_command_that_hangs_is_ended_with_its_children_however_the_run_ends() {
    with_nodes(&cluster("v1.33.1")[1..3], |yard| {
        let (run, child) = hanging(yard, "--step-timeout 1s");
        Ran::from(run).exits(5).says("the command timed out");
        until_ended(yard, child);

        let (run, child) = hanging(yard, "");
        assert_eq!(codes(&yard.json(&format!("{ONE_MINOR} --node-command false"), 3)), ["release-locked"]);
        signal(run.id(), Signal::INT);
        Ran::from(run).exits(5).says("interrupted").says("a2: not begun").says("run the same command again");
        until_ended(yard, child);

        let (run, _) = hanging(yard, "");
        signal(run.id(), Signal::KILL);
        assert_eq!(Ran::from(run).code, None);
        yard.chartup("recover").exits(5).says("a1: its upgrade was begun");
        assert_eq!(yard.nodes(), ["a1 v1.33.1 cordoned", "a2 v1.33.1"]);

        let (run, child) = hanging(yard, "");
        signal(run.id(), Signal::KILL);
        assert_eq!(Ran::from(run).code, None);
        yard.write("go", "");
        yard.chartup("recover --resume").exits(0);
        assert_eq!(yard.nodes(), ["a1 v1.34.3", "a2 v1.34.3"]);
        until_ended(yard, child);
    });
}

#[test]
fn a_failed_command_is_repeated_unless_its_node_was_finished_by_hand_and_a_lost_node_is_missed() {
    with_nodes(&cluster("v1.33.1"), |yard| {
        let line = format!("{ONE_MINOR} -o json --node-command");
        let fail_on = |node: &str, script: &str| {
            yard.scripted(&line, &format!("note; [ $CHARTUP_NODE != {node} ] || {{ {script}; exit 7; }}; in_place"))
                .exits(5)
                .json()
        };
        let failed = fail_on("m", "in_place");
        assert_eq!((&failed["nodes"][0]["unconfirmed"], &failed["nodes"][0]["done"]), (&json!(true), &json!(false)));
        fail_on("a1", "in_place");
        yard.chartup("cluster check --to 1.34").exits(0).says("has left nodes cordoned: a1");
        fail_on("a2", "true");
        yard.request(
            "PATCH",
            "/api/v1/nodes/a2/status",
            &json!({"status": {"nodeInfo": {"kubeletVersion": "v1.34.3"}}}),
        );
        assert_eq!(fail_on("b1", "kubectl delete node b1")["gone"], json!([{"name": "b1", "pool": "b"}]));
        let calls: Vec<_> = yard.take("calls").iter().map(|call| call[..2].to_owned()).collect();
        assert_eq!(calls, ["m ", "m ", "a1", "a1", "a2", "b1"]);

        yard.scripted(&line, "false").exits(3).says("pool b has 0 nodes, and had 1");
        yard.add_node("b2", "v1.34.3", &json!({"cloud.google.com/gke-nodepool": "b"}));
        yard.scripted(&line, "false").exits(0);
        yard.chartup(&format!("{ONE_MINOR} --node-command false")).exits(0).says("Nothing to do").omits("b1");
    });
}

#[test]
fn a_control_plane_node_whose_server_stays_behind_stops_the_next() {
    with_nodes(&[("m1", "v1.34.3", "control-plane"), ("m2", "v1.34.3", "control-plane")], |yard| {
        let server = json!({
            "metadata": {
                "name": "kube-apiserver-m1", "labels": {"component": "kube-apiserver"},
                "annotations": {"kubernetes.io/config.mirror": "1"},
            },
            "spec": {"nodeName": "m1", "containers": [{"name": "main", "image": "kube-apiserver:v1.34.3"}]},
        });
        yard.request("POST", "/api/v1/namespaces/kube-system/pods", &server);
        let line = "cluster upgrade --to v1.35.0 --drain-control-plane --step-timeout 3s --node-command";
        let script = "kubectl get node $CHARTUP_NODE -o jsonpath='{.spec.unschedulable}' > cordoned; in_place";
        yard.scripted(line, script).exits(5).says("kube-apiserver-m1 is at v1.34.3");
        assert_eq!(yard.take("cordoned"), ["true"]);
        assert_eq!(yard.nodes(), ["m1 v1.35.0", "m2 v1.34.3"]);
    });
}

#[test]
fn a_killed_run_that_a_later_one_has_finished_leaves_nothing_to_recover() {
    with_nodes(&cluster("v1.33.1")[1..3], |yard| {
        let (run, child) = hanging(yard, "");
        signal(run.id(), Signal::KILL);
        assert_eq!(Ran::from(run).code, None);
        yard.scripted(&format!("{ONE_MINOR} --node-command"), "in_place").exits(0);
        yard.chartup("recover").exits(0).omits("not begun");
        yard.chartup("recover").exits(0).says("Nothing");
        until_ended(yard, child);
    });
}
