//! The decisions of restores, in tables.

use serde_json::{Value, json};

use super::item::{Choice, Item};
use super::lost::{Cause, Loss, losses, refilled};
use super::relocate::relocate;
use super::survey::{LiveRelease, Survey};
use super::volumes::{Binding, Volume, binding};
use crate::base::error::Read;
use crate::object::{Fields, ObjectId, is_built_in};
use crate::plan::samples::*;
use crate::store::Role;

#[test]
fn a_claim_gets_its_volume_only_if_nobody_else_has_had_it() {
    let volume = |policy, namespace: &str, name: &str| json!({"spec": {"persistentVolumeReclaimPolicy": policy, "claimRef": {"namespace": namespace, "name": name, "uid": "data"}}});
    let (own, doomed, theirs) =
        (volume("Retain", "shop", "data"), volume("Delete", "shop", "data"), volume("Retain", "x", "data"));
    let live = |it: &Value| Read::Known(it.clone());
    let reserve = |is_being_reclaimed| Some(Binding::Reserve { released_by: "data".into(), is_being_reclaimed });
    for (name, saved, live, holder, is_other_cluster, expected) in [
        ("released", None, live(&own), Read::Absent, false, reserve(false)),
        ("released under Delete", None, live(&doomed), Read::Absent, false, reserve(true)),
        ("in use", None, live(&own), live(&claim("data")), false, None),
        ("another's since", None, live(&theirs), Read::Absent, false, None),
        ("retained, and its object gone", Some(&own), Read::Absent, Read::Absent, false, Some(Binding::Remake)),
        ("deleted", Some(&doomed), Read::Absent, Read::Absent, false, None),
        ("in another cluster", Some(&doomed), Read::Absent, Read::Absent, true, Some(Binding::Remake)),
        ("in no backup", None, Read::Absent, Read::Absent, true, None),
        (
            "unreadable",
            Some(&own),
            Read::Unknown(crate::Error::new("no")),
            Read::Absent,
            false,
            Some(Binding::Unknown("no".into())),
        ),
    ] {
        let found = binding(&claim("data"), "", &Volume { saved: saved.cloned(), live, holder }, is_other_cluster);
        assert_eq!(Some(found).filter(|it| !matches!(it, Binding::Never(_))), expected, "{name}");
    }
}

#[test]
fn a_mapped_namespace_changes_wherever_it_is_meant_and_only_there() {
    let map = [("shop", "copy"), ("copy", "third")].map(|(old, new)| (old.into(), new.into())).into();
    let subjects = |it: &str| json!({"subjects": [{"namespace": it}, {"namespace": "shop2"}, {"name": format!("system:serviceaccount:{it}:shop")}, {"name": format!("system:serviceaccounts:{it}")}, {"name": "shop"}]});
    type InNamespace<'a> = &'a dyn Fn(&str) -> Value;
    let cases: [(_, _, InNamespace); 4] = [
        ("rbac.authorization.k8s.io/v1", "RoleBinding", &subjects),
        (
            "admissionregistration.k8s.io/v1",
            "MutatingWebhookConfiguration",
            &|it| json!({"webhooks": [{"clientConfig": {"service": {"namespace": it}}}]}),
        ),
        ("v1", "PersistentVolume", &|it| json!({"spec": {"claimRef": {"namespace": it, "name": "shop"}}})),
        ("example.io/v1", "APIService", &|_| json!({"spec": {"service": {"namespace": "shop"}}})),
    ];
    for (api_version, kind, rest) in cases {
        let (mut moved, mut expected) =
            (object(api_version, kind, "a", rest("shop")), object(api_version, kind, "a", rest("copy")));
        relocate(&mut moved, &map);
        expected["metadata"]["namespace"] = "copy".into();
        expected["metadata"]["annotations"]["meta.helm.sh/release-namespace"] = "copy".into();
        assert_eq!(moved, expected);
    }
}

/// Of these saved objects, with those live ones, and with `listed` in the release's manifest.
fn lost(saved: &[&Value], live: &[&Value], listed: &[&Value]) -> Vec<(String, Loss)> {
    let item = |saved: &&Value| {
        let role = match ObjectId::of(saved) {
            id if id.is_crd() => Role::Crd,
            id if is_built_in(&id.group) => Role::Objects,
            _ => Role::CustomResources,
        };
        let mut item = Item::new(target(saved), role, saved, Choice::Yes);
        live.iter()
            .filter(|it| ObjectId::of(it) == item.id())
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|it| item.meet(it));
        item
    };
    let index = json!({"format": 1, "id": RUN, "created": "2026-01-01T00:00:00Z", "description": "", "cluster": identity(), "releases": [], "files": []});
    let mut survey = Survey::new(&serde_json::from_value(index).unwrap(), identity(), saved.iter().map(item).collect());
    let listed = Some(listed.iter().map(|it| (it.kind().into(), it.name().into())).collect());
    survey.releases.insert(release().to_string(), LiveRelease { history: history(&[]), listed });
    survey.bridge_versions();
    losses(&survey).into_iter().map(|(at, loss)| (survey.items[at].target.name.clone(), loss)).collect()
}

#[test]
fn what_has_gone_is_lost_unless_its_release_or_its_owner_has_let_it_go() {
    let (map, db) = (config_map("map", "1"), widget("db", json!({})));
    let (child, volume) = (owned_by(config_map("child", "1"), &[&db]), owned_by(claim("data"), &[&db]));
    let leaving = object("v1", "ConfigMap", "map", json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}));
    for (name, saved, live, listed, expected) in [
        ("deleted", vec![&map], vec![], vec![&map], "map"),
        ("being deleted", vec![&map], vec![&leaving], vec![&map], "map"),
        ("on its way out before", vec![&leaving], vec![], vec![&map], ""),
        ("pruned", vec![&map], vec![], vec![], ""),
        ("a pruned claim", vec![&claim("data")], vec![], vec![], "data"),
        ("dropped by its owner", vec![&db, &child], vec![&db], vec![&db], ""),
        ("with its owner", vec![&db, &child], vec![], vec![&db], "db child"),
        ("a pruned owner of a claim", vec![&db, &child, &volume], vec![], vec![], "db child data"),
    ] {
        let names: Vec<_> = lost(&saved, &live, &listed).into_iter().map(|(name, _)| name).collect();
        assert_eq!(names.join(" "), expected, "{name}");
    }
}

#[test]
fn a_field_is_lost_only_if_a_crd_or_a_recreation_may_have_taken_it() {
    let (saved, bare) = (widget("w", json!({"size": "1", "note": "a"})), widget("w", json!({"size": "2"})));
    let crd = |fields, generation: u32| {
        let mut crd = widget_crd(fields);
        crd["metadata"]["generation"] = generation.into();
        crd
    };
    let (both, mut renewed) = (&["size", "note"][..], bare.clone());
    renewed["metadata"]["uid"] = "new".into();
    for (name, live, now, expected) in [
        ("removed by a person", &bare, crd(both, 2), None),
        ("pruned", &bare, crd(&["size"], 2), Some(Cause::Pruned)),
        ("either", &bare, crd(both, 3), Some(Cause::Unclear)),
        ("recreated", &renewed, crd(both, 1), Some(Cause::Recreated)),
    ] {
        let found = lost(&[&crd(both, 1), &saved], &[&now, live], &[]).pop().map(|(_, loss)| loss);
        assert_eq!(found, expected.map(|cause| Loss::Fields { paths: vec!["spec.note".into()], cause }), "{name}");
    }
}

#[test]
fn a_loss_shows_in_another_version_in_a_recreated_secret_and_in_a_claim_that_is_unbound() {
    let patched = |object: &Value, patch: Value| {
        let mut result = object.clone();
        json_patch::merge(&mut result, &patch);
        result
    };
    let fields = |path: &str, cause| Some(Loss::Fields { paths: vec![path.into()], cause });
    let (old_crd, mut new_crd, cart) = (widget_crd(&["note"]), widget_crd(&[]), widget("w", json!({"note": "a"})));
    new_crd["spec"]["versions"][0]["name"] = "v2".into();
    let (login, data) = (
        object("v1", "Secret", "login", json!({"data": {"key": "YQ=="}})),
        patched(&claim("data"), json!({"spec": {"volumeName": "pv"}})),
    );
    for (saved, change, expected) in [
        (&cart, json!({"apiVersion": "example.io/v2", "spec": {"note": null}}), fields("spec.note", Cause::Pruned)),
        (&login, json!({"metadata": {"uid": "new"}, "data": null}), fields("data.key", Cause::Recreated)),
        (&login, json!({"data": null}), None),
        (&data, json!({"status": {"phase": "Lost"}}), Some(Loss::Volume)),
    ] {
        let found = lost(&[&old_crd, saved], &[&new_crd, &patched(saved, change.clone())], &[]);
        assert_eq!(found.into_iter().next().map(|(_, loss)| loss), expected, "{change}");
    }
}

#[test]
fn refilling_changes_no_value_and_brings_back_no_item() {
    let saved = json!({"spec": {"a": 1, "named": [{"name": "x", "b": 1}, {"name": "y"}], "plain": [{"c": 1, "d": 1}, {"c": 2, "d": 2}]}});
    let live = json!({"spec": {"a": 2, "named": [{"name": "x"}], "plain": [{"c": 1}, {"c": 3}]}});
    assert_eq!(
        refilled(&saved, &live),
        json!({"spec": {"a": 2, "named": [{"name": "x", "b": 1}], "plain": [{"c": 1, "d": 1}, {"c": 3}]}})
    );
}
