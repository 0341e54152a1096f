//! Whole plans, made with no cluster: from the live objects and two manifests to the findings.

use serde_json::{Value, json};

use crate::cluster::{Discovery, Fate, Layer, View};
use crate::helm::Record;
use crate::helm::Status::{Deployed, PendingUpgrade};
use crate::object::ObjectId;
use crate::ops::release::{ChangeOptions, Goal, ReleaseState, Transition};
use crate::plan::Operation;
use crate::plan::samples::*;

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

/// Each blocker's code with its objects.
async fn blockers(case: Case<'_>) -> Vec<String> {
    let live: Vec<Value> = case.old.iter().chain(case.others).copied().cloned().collect();
    let kinds: Vec<_> = live.iter().chain(case.new.iter().copied()).map(|object| target(object).resource).collect();
    let view = View::offline(live, case.unreadable).with(case.earlier.unwrap_or_default());
    let state = ReleaseState {
        identity: identity(),
        discovery: Discovery::of(&kinds),
        history: history(&[(Deployed, None)]),
        present: vec![record(1, Deployed, case.old)],
        donor: None,
    };
    let wanted: Record = record(2, PendingUpgrade, case.new);
    let goal = Goal::new(Operation::Upgrade, wanted, Vec::new());
    let plan = Transition::plan(&view, &state, &goal, &ChangeOptions::default()).await.unwrap();
    plan.findings.iter().filter(|it| it.blocks()).map(|it| format!("{} {}", it.code, it.objects.join(" "))).collect()
}

#[tokio::test]
async fn data_that_would_go_with_a_pruned_object_blocks() {
    let (db, other, data) = (config_map("db", "1"), config_map("other", "1"), claim("data"));
    let middle = owned_by(deployment("middle", "a"), &[&db]);
    let [child, grandchild, shared] =
        [&[&db][..], &[&middle], &[&db, &other]].map(|owners| owned_by(claim("data"), owners));
    let cart = widget("cart", json!({}));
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
            Case { old: &[&db], others: &[&middle, &grandchild], unreadable: &["Deployment"], ..NOTHING },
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
