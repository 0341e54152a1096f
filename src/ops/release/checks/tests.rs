//! Whole plans, made with no cluster: from the live objects and two manifests to the findings.

use serde_json::{Value, json};

use crate::cluster::{Discovery, Fate, Layer, View};
use crate::helm::Record;
use crate::helm::Status::{Deployed, PendingUpgrade};
use crate::object::ObjectId;
use crate::ops::release::{ChangeOptions, Goal, ReleaseState, Transition};
use crate::plan::samples::*;
use crate::plan::{Code, Operation, Plan, Severity};

struct Case<'a> {
    /// In the installed revision, and live.
    old: &'a [&'a Value],
    new: &'a [&'a Value],
    /// Live, and in no manifest.
    others: &'a [&'a Value],
    unreadable: &'a [&'a str],
    earlier: Option<Layer>,
}

const NOTHING: Case = Case { old: &[], new: &[], others: &[], unreadable: &[], earlier: None };

async fn plan_of(case: Case<'_>) -> Plan {
    let live: Vec<Value> = case.old.iter().chain(case.others).copied().cloned().collect();
    let kinds: Vec<_> = live.iter().chain(case.new.iter().copied()).map(|object| target(object).resource).collect();
    let view = View::offline(live, case.unreadable).with(case.earlier.unwrap_or_default());
    let state = ReleaseState {
        may_do_all: false,
        identity: identity(),
        discovery: Discovery::of(&kinds),
        history: history(&[(Deployed, None)]),
        present: vec![record(1, Deployed, case.old)],
        donor: None,
        passes: Vec::new(),
        controller: None,
        chart: None,
    };
    let wanted: Record = record(2, PendingUpgrade, case.new);
    let goal = Goal::new(Operation::Upgrade, wanted, Vec::new());
    Transition::plan(&view, &state, &goal, &ChangeOptions::default()).await.unwrap()
}

/// Each blocker's and warning's weight and code, with its objects.
async fn alarms(case: Case<'_>) -> Vec<String> {
    let findings = plan_of(case)
        .await
        .findings
        .into_iter()
        .filter(|it| it.severity != Severity::Note && it.code != Code::Unhealthy);
    findings
        .map(|it| format!("{:?} {} {}", it.severity, it.code, it.objects.join(" ").replace("/shop/", "/")))
        .collect()
}

/// Each blocker's code with its objects.
async fn blockers(case: Case<'_>) -> Vec<String> {
    let plan = plan_of(case).await;
    plan.findings.iter().filter(|it| it.blocks()).map(|it| format!("{} {}", it.code, it.objects.join(" "))).collect()
}

#[tokio::test]
async fn data_that_would_go_with_a_pruned_object_blocks() {
    let (db, other, data) = (config_map("db", "1"), config_map("other", "1"), claim("data"));
    let middle = owned_by(deployment("middle", "a"), &[&db]);
    let [child, grandchild, shared] =
        [&[&db][..], &[&middle], &[&db, &other]].map(|owners| owned_by(claim("data"), owners));
    let cart = widget("cart", json!({}));
    let owner = object("v1", "Service", "db", json!({}));
    let between = owned_by(deployment("middle", "a"), &[&owner]);
    let below = owned_by(claim("data"), &[&between]);
    let twice = owned_by(claim("data"), &[&db, &middle]);
    let (lost, unknown) =
        (["data-deleted PersistentVolumeClaim/shop/data"], ["not-checked PersistentVolumeClaim/shop/data"]);
    for (name, case, expected) in [
        ("a claim", Case { old: &[&data], ..NOTHING }, &lost[..]),
        ("a claim that stays", Case { old: &[&data], new: &[&data], ..NOTHING }, &[]),
        ("its owner", Case { old: &[&db], others: &[&child], ..NOTHING }, &lost),
        ("its owner's owner", Case { old: &[&db], others: &[&middle, &grandchild], ..NOTHING }, &lost),
        ("both of its owners", Case { old: &[&db], others: &[&middle, &twice], ..NOTHING }, &lost),
        (
            "claims that cannot be listed",
            Case { old: &[&cart], unreadable: &["PersistentVolumeClaim"], ..NOTHING },
            &["not-checked Widget/shop/cart"],
        ),
        ("one of two owners", Case { old: &[&db], others: &[&other, &shared], ..NOTHING }, &[]),
        (
            "an unreadable owner",
            Case { old: &[&owner], others: &[&between, &below], unreadable: &["Deployment"], ..NOTHING },
            &unknown,
        ),
    ] {
        assert_eq!(blockers(case).await, expected, "{name}");
    }
}

#[tokio::test]
async fn a_schema_is_judged_by_the_objects_as_they_will_be() {
    let (wide, narrow) = (widget_crd(&["size", "note"]), widget_crd(&["size"]));
    let (cart, plain) = (widget("cart", json!({"note": "keep"})), widget("cart", json!({"size": "1"})));
    let deleted = Layer { fates: [(ObjectId::of(&cart), Fate::Deleted)].into(), ..Layer::default() };
    for (name, others, earlier, expected) in [
        ("a field in use", &[&cart], None, &["cr-field-lost Widget/shop/cart"][..]),
        ("a field out of use", &[&plain], None, &[]),
        ("an object that an earlier plan deletes", &[&cart], Some(deleted), &[]),
    ] {
        assert_eq!(
            blockers(Case { old: &[&wide], new: &[&narrow], others, earlier, ..NOTHING }).await,
            expected,
            "{name}"
        );
    }
}

#[tokio::test]
async fn an_object_that_is_anothers_blocks() {
    let map = config_map("a", "1");
    let mut theirs = map.clone();
    theirs["metadata"]["annotations"]["meta.helm.sh/release-name"] = "other".into();
    let made =
        Layer { release: "shop/other".into(), fates: [(ObjectId::of(&map), Fate::Created)].into(), ..Layer::default() };
    let foreign = ["foreign-owner ConfigMap/shop/a"];
    for (name, case, expected) in [
        ("absent", Case { new: &[&map], ..NOTHING }, &[][..]),
        ("another release's", Case { new: &[&map], others: &[&theirs], ..NOTHING }, &foreign),
        ("made by an earlier plan", Case { new: &[&map], earlier: Some(made), ..NOTHING }, &foreign),
    ] {
        assert_eq!(blockers(case).await, expected, "{name}");
    }
}

fn with(mut base: Value, patch: Value) -> Value {
    json_patch::merge(&mut base, &patch);
    base
}

/// A Deployment whose pods have the label `app: NAME`, with more in their container and their spec.
fn workload(name: &str, image: &str, container: Value, pod: Value) -> Value {
    let pod = with(json!({"containers": [with(json!({"name": "main", "image": image}), container)]}), pod);
    with(deployment(name, image), json!({"spec": {"template": {"metadata": {"labels": {"app": name}}, "spec": pod}}}))
}

fn database(name: &str, image: &str, template: &str) -> Value {
    let set = workload(name, image, json!({"volumeMounts": [{"name": template, "mountPath": "/data"}]}), json!({}));
    with(set, json!({"kind": "StatefulSet", "spec": {"volumeClaimTemplates": [{"metadata": {"name": template}}]}}))
}

fn service(name: &str, app: &str, kind: &str) -> Value {
    let status = json!({"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}});
    object(
        "v1",
        "Service",
        name,
        json!({"spec": {"type": kind, "selector": {"app": app}, "ports": [{"port": 80}]}, "status": status}),
    )
}

#[tokio::test]
async fn a_workload_is_not_cut_off_from_its_data() {
    let (db, data, other) = (
        database("db", "pg:14.5", "data"),
        claim("data-db-0"),
        with(claim("data-store-0"), json!({"spec": {"volumeName": "v"}})),
    );
    let unbound = with(data.clone(), json!({"status": {"phase": "Pending"}}));
    let kept = with(db.clone(), json!({"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}}));
    let on_claim = workload(
        "db",
        "pg:14.5",
        json!({"volumeMounts": [{"name": "v", "mountPath": "/data"}]}),
        json!({"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "data-db-0"}}]}),
    );
    let deletable =
        with(db.clone(), json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}}));
    let (stops, warns) = (["Blocker data-detached StatefulSet/db"], ["Warning data-detached StatefulSet/db"]);
    let major = ["Warning data-version-change StatefulSet/db"];
    for (name, old, new, others, expected) in [
        ("a minor version", &db, database("db", "pg:14.9", "data"), &[&data][..], &[][..]),
        ("a major version", &db, database("db", "mirror.example/pg:17", "data"), &[&data], &major),
        ("claims become deletable", &db, deletable, &[&data], &major),
        ("a new name", &db, database("store", "pg:14.5", "data"), &[&data], &stops),
        ("a new name and image", &db, database("store", "valkey:8", "files"), &[&data], &stops),
        ("a new name beside the old", &kept, database("store", "pg:14.5", "data"), &[&data], &stops),
        (
            "a new template",
            &db,
            database("db", "pg:14.5", "files"),
            &[&data],
            &["Blocker immutable-field StatefulSet/db", stops[0]],
        ),
        ("another kind on the same claim", &db, on_claim, &[&data], &[]),
        ("a claim that is filled", &db, database("store", "pg:14.5", "data"), &[&data, &other], &warns),
        ("a claim that never had data", &db, database("store", "pg:14.5", "data"), &[&unbound], &[]),
        ("no successor", &db, deployment("web", "nginx"), &[&data], &warns),
    ] {
        assert_eq!(alarms(Case { old: &[old], new: &[&new], others, ..NOTHING }).await, expected, "{name}");
    }
    let (new, unreadable) = (&[&database("store", "pg:14.5", "data")], &["PersistentVolumeClaim"]);
    assert!(alarms(Case { old: &[&db], new, unreadable, ..NOTHING }).await.contains(&stops[0].into()));
}

#[tokio::test]
async fn a_server_must_be_told_where_its_data_has_moved() {
    let server = |image: &str, path: &str| {
        let mounts = json!([{"name": "v", "mountPath": path}]);
        let container = json!({"volumeMounts": mounts, "envFrom": [{"configMapRef": {"name": "env"}}]});
        workload(
            "db",
            image,
            container,
            json!({"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]}),
        )
    };
    let settings = |data: Value| object("v1", "ConfigMap", "env", json!({"data": data}));
    let (stops, warns) = (["Blocker data-detached Deployment/db"], ["Warning data-detached Deployment/db"]);
    let (none, told) = (json!({}), json!({"PGDATA": "/data/15"}));
    for (name, before, (image, path, after), expected) in [
        ("only the mount moves", &none, ("pg:1.0", "/new", json!({})), &stops[..]),
        ("with another image", &none, ("pg:1.1", "/new", json!({})), &warns),
        ("a file follows it", &none, ("pg:1.0", "/new", json!({"db.conf": "dir /new"})), &[]),
        ("a file names a longer path", &none, ("pg:1.0", "/new", json!({"db.conf": "dir /newer"})), &stops),
        ("a variable follows it", &told, ("pg:1.0", "/new", json!({"PGDATA": "/new/15"})), &[]),
        ("only a variable changes", &told, ("pg:1.0", "/data", json!({"PGDATA": "/data/16"})), &stops),
        ("it goes", &told, ("pg:1.0", "/data", json!({})), &warns),
        ("it moves into a file", &told, ("pg:1.0", "/data", json!({"db.conf": "dir /data/15"})), &[]),
    ] {
        let (old, new) =
            (&[&server("pg:1.0", "/data"), &settings(before.clone())], &[&server(image, path), &settings(after)]);
        assert_eq!(alarms(Case { old, new, others: &[&claim("data")], ..NOTHING }).await, expected, "{name}");
    }
    let mut db = server("pg:1.0", "/data");
    db["spec"]["template"]["spec"]["containers"][0]["envFrom"] = json!([{"secretRef": {"name": "env"}}]);
    // /data/15 and /data/16
    let [old, new] =
        ["L2RhdGEvMTU=", "L2RhdGEvMTY="].map(|it| object("v1", "Secret", "env", json!({"data": {"PGDATA": it}})));
    assert_eq!(
        alarms(Case { old: &[&db, &old], new: &[&db, &new], others: &[&claim("data")], ..NOTHING }).await,
        stops
    );
}

#[tokio::test]
async fn what_is_still_needed_is_not_pruned() {
    let (secret, account) = (
        object("v1", "Secret", "auth", json!({})),
        object("v1", "ServiceAccount", "own", json!({"imagePullSecrets": [{"name": "auth"}]})),
    );
    let reader = |optional| {
        workload("app", "a", json!({"envFrom": [{"secretRef": {"name": "auth", "optional": optional}}]}), json!({}))
    };
    let (needs, may_use, plain) = (reader(false), reader(true), workload("app", "a", json!({}), json!({})));
    let paused = with(plain.clone(), json!({"spec": {"paused": true}}));
    let runs_as = workload("app", "a", json!({}), json!({"serviceAccountName": "own"}));
    let names = widget("cart", json!({"tls": {"secretName": "auth"}}));
    let stays = ["Warning still-in-use Secret/auth"];
    for (name, case, expected) in [
        ("by the release", Case { old: &[&secret, &needs], new: &[&needs], ..NOTHING }, &stays[..]),
        ("no longer", Case { old: &[&secret, &needs], new: &[&plain], ..NOTHING }, &[]),
        (
            "by pods that stay",
            Case { old: &[&secret, &needs], new: &[&paused], ..NOTHING },
            &[stays[0], "Warning not-verified Deployment/app"],
        ),
        ("by what goes too", Case { old: &[&secret, &needs], ..NOTHING }, &[]),
        ("by another", Case { old: &[&secret], others: &[&needs], ..NOTHING }, &stays),
        ("optionally", Case { old: &[&secret], others: &[&may_use], ..NOTHING }, &[]),
        ("by a custom resource", Case { old: &[&secret, &names], new: &[&names], ..NOTHING }, &stays),
        (
            "through an account",
            Case { old: &[&secret, &account], others: &[&runs_as], ..NOTHING },
            &["Warning still-in-use ServiceAccount/own", stays[0]],
        ),
        (
            "perhaps",
            Case { old: &[&secret], others: &[&needs], unreadable: &["Deployment"], ..NOTHING },
            &["Warning not-checked Secret/auth"],
        ),
    ] {
        assert_eq!(alarms(case).await, expected, "{name}");
    }
}

#[tokio::test]
async fn a_service_keeps_its_address_and_its_pods() {
    let (app, edge, inner) = (
        workload("app", "a", json!({}), json!({})),
        service("edge", "app", "LoadBalancer"),
        service("edge", "app", "ClusterIP"),
    );
    let renamed = service("gate", "app", "LoadBalancer");
    let pinned = with(renamed.clone(), json!({"spec": {"loadBalancerIP": "192.0.2.1"}}));
    let relabelled = with(app.clone(), json!({"spec": {"template": {"metadata": {"labels": {"app": "other"}}}}}));
    let (follows, astray) = (service("edge", "other", "ClusterIP"), service("edge", "typo", "ClusterIP"));
    let their_pod = object("v1", "Pod", "theirs", json!({"metadata": {"labels": {"app": "typo"}}}));
    let (gone, unmatched) = (["Warning address-lost Service/edge"], ["Blocker selector-unmatched Service/edge"]);
    for (name, case, expected) in [
        (
            "renamed",
            Case { old: &[&app, &edge], new: &[&app, &renamed], ..NOTHING },
            &["Blocker address-lost Service/edge"][..],
        ),
        ("with its address", Case { old: &[&app, &edge], new: &[&app, &pinned], ..NOTHING }, &[]),
        ("dropped", Case { old: &[&app, &edge], new: &[&app], ..NOTHING }, &gone),
        ("made internal", Case { old: &[&app, &edge], new: &[&app, &inner], ..NOTHING }, &gone),
        ("other labels", Case { old: &[&app, &inner], new: &[&relabelled, &inner], ..NOTHING }, &unmatched),
        ("not the release's", Case { old: &[&app], new: &[&relabelled], others: &[&inner], ..NOTHING }, &unmatched),
        ("both change", Case { old: &[&app, &inner], new: &[&relabelled, &follows], ..NOTHING }, &[]),
        ("another selector", Case { old: &[&app, &inner], new: &[&app, &astray], ..NOTHING }, &unmatched),
        ("for other pods", Case { old: &[&app, &inner], new: &[&app, &astray], others: &[&their_pod], ..NOTHING }, &[]),
        (
            "its workload goes",
            Case { old: &[&app, &inner], new: &[&inner], ..NOTHING },
            &["Warning selector-unmatched Service/edge"],
        ),
    ] {
        assert_eq!(alarms(case).await, expected, "{name}");
    }
}

#[tokio::test]
async fn a_resource_that_owns_a_database_or_a_namespace_is_not_pruned() {
    let tenant = with(widget("team", json!({})), json!({"metadata": {"namespace": null}}));
    let namespace =
        with(object("v1", "Namespace", "team", json!({})), json!({"metadata": {"namespace": null, "uid": "n"}}));
    for (child, expected) in
        [(database("db", "pg", "data"), "data-deleted StatefulSet/shop/db"), (namespace, "data-deleted Namespace/team")]
    {
        assert_eq!(
            blockers(Case { old: &[&tenant], others: &[&owned_by(child, &[&tenant])], ..NOTHING }).await,
            [expected]
        );
    }
}
