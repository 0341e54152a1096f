//! The folders of runs that finished and of runs that were killed, each with the cluster that it left.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};
use xtask::lab::{Helm, Lab, Options};

use super::{entries, files, sample};
use crate::site::{Site, image, name, uid};

#[derive(Clone, Copy, PartialEq)]
enum State {
    Old,
    New,
}

type Check = fn(&Thawed, State);

/// Each has the samples `NAME-done` and `NAME-killed`, which are also the names of their namespaces.
const RUNS: [(&str, Check); 6] = [
    ("upgrade", assert_upgrade),
    ("handover", assert_handover),
    ("move", assert_move),
    ("migration", assert_migration),
    ("restore", assert_restore),
    ("drain", assert_drain),
];

fn folder(name: &str) -> PathBuf {
    sample("runs-format-1").join(name)
}

fn id(name: &str) -> String {
    entries(&folder(name).join("backups"))[0].file_name().unwrap().to_str().unwrap().into()
}

/// The objects that the run left, each with its key in etcd.
fn frozen(name: &str) -> Vec<(String, Value)> {
    let read = |line| {
        let mut entry: Value = serde_json::from_str(line).unwrap();
        // It has long expired, whatever this machine's clock says.
        if entry["object"]["kind"] == "Lease" {
            entry["object"]["spec"]["renewTime"] = "2020-01-01T00:00:00.000000Z".into();
        }
        (entry["key"].as_str().unwrap().to_owned(), entry["object"].take())
    };
    fs::read_to_string(folder(name).join("cluster.jsonl")).unwrap().lines().map(read).collect()
}

/// A sample on a live cluster, with a copy of its run's folder.
struct Thawed<'a> {
    site: Site<'a>,
    frozen: Vec<(String, Value)>,
}

impl<'a> Thawed<'a> {
    fn on(lab: &'a Lab, name: &str) -> Self {
        let (site, source) = (Site::named(lab, name), folder(name).join("backups"));
        for file in files(&source) {
            let copy = site.backups().join(file.strip_prefix(&source).unwrap());
            fs::create_dir_all(copy.parent().unwrap()).unwrap();
            fs::copy(file, copy).unwrap();
        }
        Self { site, frozen: frozen(name) }
    }

    /// The frozen objects of a kind.
    fn were(&self, kind: &str) -> Vec<&Value> {
        let objects: Vec<_> = self.frozen.iter().map(|(_, it)| it).filter(|it| it["kind"] == kind).collect();
        assert!(!objects.is_empty(), "no {kind} is frozen");
        objects
    }

    fn at(&self, path: &str) -> Option<Value> {
        self.site.lab.api().get(path)
    }

    /// The namespace that an adoption has the release in.
    fn home(&self, state: State) -> String {
        format!("{}{}", self.site.namespace, if state == State::New { "-new" } else { "" })
    }

    fn find_in(&self, namespace: &str, reference: &str) -> Option<Value> {
        self.at(&self.site.path(reference).replace(&self.site.namespace, namespace))
    }

    /// Each release there with its chart and status, as Helm lists them.
    fn releases(&self, namespace: &str) -> Value {
        let listed = self.site.helm(Helm::V3, &format!("list --all -n {namespace} -o json")).json();
        listed.as_array().unwrap().iter().map(|it| json!([it["name"], it["chart"], it["status"]])).collect()
    }
}

/// Runs `test` for each of these runs side by side, on one cluster that has all of their objects.
fn thaw(runs: &[(&str, Check)], ending: &str, test: impl Fn(&str, &Thawed, Check) + Sync) {
    let objects: Vec<_> = runs.iter().flat_map(|(run, _)| frozen(&format!("{run}-{ending}"))).collect();
    let lab = Lab::start_with(Options::default(), &objects).unwrap();
    std::thread::scope(|scope| {
        for (run, check) in runs {
            let (thawed, test) = (Thawed::on(&lab, &format!("{run}-{ending}")), &test);
            let thread = std::thread::Builder::new().name(format!("{run}-{ending}"));
            thread.spawn_scoped(scope, move || test(run, &thawed, *check)).unwrap();
        }
    });
}

#[test]
fn every_run_is_listed_shown_and_verified() {
    let site = Site::new();
    assert_eq!(entries(&sample("runs-format-1")).len(), 2 * RUNS.len());
    for (run, _) in RUNS {
        for (name, ending) in [(format!("{run}-done"), "done"), (format!("{run}-killed"), "unfinished")] {
            let (backups, id) = (folder(&name).join("backups"), id(&name));
            let backup = |line: &str| {
                let mut command = site.command(&format!("backup {line} -o json"));
                command.env("CHARTUP_BACKUP_DIR", &backups);
                crate::site::Ran::of(command).exits(0).json()
            };
            let index: Value =
                serde_json::from_slice(&fs::read(backups.join(&id).join("index.json")).unwrap()).unwrap();
            for summary in [&backup("list")["backups"][0], &backup(&format!("show {id}"))] {
                assert_eq!(summary["run"], ending, "{name}");
                for key in ["id", "created", "description", "cluster", "releases", "files"] {
                    assert_eq!(summary[key], index[key], "{name}");
                }
            }
            assert_eq!(backup("verify")["backups"], json!([{"id": id, "sound": true}]));
        }
    }
}

fn recover(flags: &str, goal: State) {
    thaw(&RUNS, "killed", |run, thawed, check| {
        let (site, id) = (&thawed.site, id(&thawed.site.namespace));
        // A restore is never undone.
        let goal = if run == "restore" { State::New } else { goal };
        site.chartup(&format!("recover {flags}")).exits(0).says(&format!("Run {id} did not finish"));
        check(thawed, goal);
        let ending = if goal == State::New { "done" } else { "rolled-back" };
        assert_eq!(site.json(&format!("backup show {id}"), 0)["run"], ending);
        assert!(site.list("Lease").is_empty());
        site.chartup("recover").exits(0).says("Nothing");
    });
}

#[test]
fn every_killed_run_is_undone() {
    recover("", State::Old);
}

#[test]
fn every_killed_run_is_finished() {
    recover("--resume", State::New);
}

#[test]
fn every_finished_run_that_has_a_way_back_is_reversed() {
    thaw(&RUNS[..4], "done", |run, thawed, check| {
        check(thawed, State::New);
        let undo = format!("undo {}", id(&thawed.site.namespace));
        thawed.site.chartup(if run == "upgrade" { "rollback rel" } else { &undo }).exits(0);
        check(thawed, State::Old);
    });
}

fn assert_operator(thawed: &Thawed, version: &str) {
    let (site, is_new) = (&thawed.site, version == "1.1.0");
    assert_eq!(thawed.releases(&site.namespace), json!([["rel", format!("operator-{version}"), "deployed"]]));
    assert_eq!(image(&site.get("Deployment/rel")), format!("example.invalid/operator:{version}"));
    assert_eq!(site.get("CRD/widgets")["status"]["storedVersions"], json!([if is_new { "v1" } else { "v1alpha1" }]));
    let exists = ["ConfigMap/legacy", "CRD/gadgets", "Gadget/default"].map(|it| site.find(it).is_some());
    assert_eq!(exists, [!is_new, is_new, is_new]);
    assert_eq!(site.get("ConfigMap/settings")["data"]["workers"].is_string(), is_new);
    let password = thawed.were("Secret").into_iter().find(|it| name(it) == "credentials").unwrap();
    assert_eq!(site.get("Secret/credentials")["data"], password["data"]);

    let [owner, child] = ["owner", "child"].map(|name| site.get(&format!("Widget.v1alpha1/{name}")));
    assert_eq!([&owner["spec"], &child["spec"]], [&json!({"size": 1, "note": "data"}), &json!({"size": 2})]);
    assert_eq!([&owner["status"]["phase"], &child["status"]["phase"]], ["Ready"; 2]);
    assert_eq!(child["metadata"]["ownerReferences"][0]["uid"], uid(&owner));
    assert!(thawed.were("Widget").iter().map(|it| uid(it)).eq([uid(&child), uid(&owner)]));
}

/// Killed with the CRDs and workloads applied, before it pruned.
fn assert_upgrade(thawed: &Thawed, state: State) {
    assert_operator(thawed, if state == State::New { "1.1.0" } else { "1.0.0" });
}

/// Killed with a custom resource made, but not yet given its status, and before the release's records.
fn assert_restore(thawed: &Thawed, _: State) {
    assert_operator(thawed, "1.0.0");
}

/// Killed with the old controller stopped and the CRD handed over, before it made the new controller.
fn assert_handover(thawed: &Thawed, state: State) {
    let (site, is_new, elsewhere) = (&thawed.site, state == State::New, thawed.home(State::New));
    let (release, crd) = (if is_new { "queue" } else { "rel" }, site.get("CRD/widgets"));
    assert_eq!(crd["metadata"]["annotations"]["meta.helm.sh/release-name"], release);
    assert_eq!(uid(&crd), uid(thawed.were("CustomResourceDefinition")[0]));
    assert_eq!(site.get("Deployment/rel")["spec"]["replicas"], u8::from(!is_new));
    assert_eq!(thawed.find_in(&elsewhere, "Deployment/queue").is_some(), is_new);
    let webhook = |release| site.find(&format!("ValidatingWebhookConfiguration/{release}.{}", site.group)).is_some();
    assert_eq!(["rel", "queue"].map(webhook), [!is_new, is_new]);
    assert_eq!(site.helm(Helm::V4, "get manifest rel").stdout.contains("CustomResourceDefinition"), !is_new);
    assert_eq!(thawed.releases(&site.namespace), json!([["rel", "umbrella-1.0.0", "deployed"]]));
    let adopter = Value::from_iter(is_new.then(|| json!(["queue", "queue-1.0.0", "deployed"])));
    assert_eq!(thawed.releases(&elsewhere), adopter);
    let widget = site.get("Widget/a");
    assert_eq!((uid(&widget), &widget["spec"]), (uid(thawed.were("Widget")[0]), &json!({"size": 1})));
}

/// Killed with one volume bound to its new claim, and the other to none.
fn assert_move(thawed: &Thawed, state: State) {
    let (home, other) = (thawed.home(state), thawed.home(if state == State::New { State::Old } else { State::New }));
    assert_eq!(thawed.releases(&home), json!([["rel", "database-1.0.0", "deployed"]]));
    assert_eq!(thawed.releases(&other), json!([]));
    for it in ["StatefulSet/rel", "Secret/rel", "PersistentVolumeClaim/rel-archive", "PersistentVolumeClaim/data-rel-0"]
    {
        assert_eq!([&home, &other].map(|namespace| thawed.find_in(namespace, it).is_some()), [true, false], "{it}");
    }
    let password = &thawed.were("Secret").into_iter().find(|it| name(it) == "rel").unwrap()["data"]["password"];
    assert_eq!(&thawed.find_in(&home, "Secret/rel").unwrap()["data"]["password"], password);
    let volumes = thawed.were("PersistentVolume");
    assert_eq!(volumes.len(), 2);
    for volume in volumes {
        let live = thawed.at(&format!("/api/v1/persistentvolumes/{}", name(volume))).unwrap();
        let claim = format!("PersistentVolumeClaim/{}", volume["spec"]["claimRef"]["name"].as_str().unwrap());
        assert_eq!(live["spec"]["claimRef"]["uid"], uid(&thawed.find_in(&home, &claim).unwrap()));
        assert_eq!((uid(&live), &live["status"]["phase"]), (uid(volume), &json!("Bound")));
        assert_eq!(live["spec"]["persistentVolumeReclaimPolicy"], "Delete");
    }
}

/// Killed with the controller stopped and one of two old objects deleted.
fn assert_migration(thawed: &Thawed, state: State) {
    let (site, is_new) = (&thawed.site, state == State::New);
    let (group, field) = if is_new { (site.group.clone(), "count") } else { (format!("old.{}", site.group), "size") };
    for (thing, number) in [("a", 1), ("b", 2)] {
        let live = thawed.at(&format!("/apis/{group}/v1/namespaces/{}/things/{thing}", site.namespace)).unwrap();
        assert_eq!((&live["spec"], &live["status"]["phase"]), (&json!({field: number}), &json!("Ready")));
        assert_eq!(live["metadata"]["finalizers"], if is_new { Value::Null } else { json!(["old.test/clean-up"]) });
        let child = site.get(&format!("ConfigMap/{thing}"));
        assert!(thawed.were("ConfigMap").iter().any(|frozen| uid(frozen) == uid(&child)));
        assert_eq!(child["metadata"]["ownerReferences"][0]["uid"], uid(&live));
        assert_eq!(child["metadata"]["labels"]["owner"], json!(is_new.then_some(thing)));
    }
    assert_eq!(site.list("Thing").len(), if is_new { 2 } else { 0 });
    assert_eq!(["CRD/things.old", "ConfigMap/made"].map(|it| site.find(it).is_some()), [!is_new, is_new]);
    assert_eq!(site.get("Deployment/controller")["spec"]["replicas"], 1);
}

/// Killed with the node cordoned, one pod rolled and one evicted. `db-0` was to be next.
fn assert_drain(thawed: &Thawed, state: State) {
    let (site, node) = (&thawed.site, format!("{}-1", thawed.site.namespace));
    let is_cordoned = thawed.at(&format!("/api/v1/nodes/{node}")).unwrap()["spec"]["unschedulable"] == true;
    let pods = site.list("Pod");
    let left: Vec<_> = pods.iter().filter(|pod| pod["spec"]["nodeName"] == *node).map(uid).collect();
    let stayer = thawed.were("Pod").into_iter().find(|pod| name(pod) == "db-0").unwrap();
    assert_eq!((is_cordoned, left), if state == State::New { (true, vec![]) } else { (false, vec![uid(stayer)]) });
    site.until("the pods", || {
        ["Deployment/web", "StatefulSet/db"].map(|it| site.get(it)["status"]["readyReplicas"].clone()) == [1, 2]
    });
}
