//! Objects and data that a hook, or a person, deletes or edits during a run.

use serde_json::{Value, json};
use xtask::lab::Helm;

use crate::charts::*;
use crate::failures::installed;
use crate::site::{Ran, Site};

const UPGRADE: &str = "execute rel v1.1.0";
const CLAIM: &str = "PersistentVolumeClaim/data";
const SET_CLAIM: &str = "PersistentVolumeClaim/data-app-0";

fn hook_at(event: &str, image: &str) -> Value {
    with(job(image), json!({"metadata": {"annotations": {"helm.sh/hook": event}}}))
}

fn hook(image: &str) -> Value {
    hook_at("pre-upgrade", image)
}

fn remove(site: &Site, object: &str) {
    site.delete(object);
    site.until("its end", || site.find(object).is_none());
}

/// Upgrades past a hook, during whose creation the two objects that do not change are deleted and edited.
fn with_a_destructive_hook(image: &str) -> (Site<'static>, Ran) {
    let unchanged = [deployment("1"), config_map("same", json!({"a": "1"}))];
    let site = installed(Helm::V3, &unchanged, &[&unchanged[..], &[hook(image)]].concat());
    let ran = site.disturbed(UPGRADE, "/jobs/", || {
        site.delete("Deployment/app");
        site.patch("ConfigMap/same", json!({"data": {"a": "edited"}}));
    });
    (site, ran)
}

#[test]
fn an_unchanged_object_that_a_hook_harms_is_applied_after_all() {
    let (site, ran) = with_a_destructive_hook("1");
    ran.exits(0).says("deleted after the plan was made");
    assert_eq!(site.get("Deployment/app")["status"]["availableReplicas"], 1);
    assert_eq!(site.get("ConfigMap/same")["data"]["a"], "1");
}

#[test]
fn what_a_failing_hook_has_harmed_comes_back() {
    let (site, ran) = with_a_destructive_hook("broken");
    ran.exits(4);
    assert_eq!(site.get("ConfigMap/same")["data"]["a"], "1");
    assert_eq!(site.get("Deployment/app")["status"]["availableReplicas"], 1);
}

/// A release with a CRD in `crds/`, whose next version has a hook.
fn with_folder_crd() -> Site<'static> {
    let (site, definition) = (Site::new(), crd(strings(&["a"])));
    site.chart_with_crd("1.0.0", &definition, &[config_map("same", json!({}))]);
    site.chart_with_crd("1.1.0", &definition, &[config_map("same", json!({})), hook("1")]);
    site.helm(Helm::V4, "install rel v1.0.0");
    site
}

#[test]
fn a_crd_that_a_hook_deletes_fails_the_run_and_comes_back_with_its_objects() {
    let definition = crd(strings(&["a"]));
    let templated = installed(Helm::V4, std::slice::from_ref(&definition), &[definition.clone(), hook("1")]);
    for site in [templated, with_folder_crd()] {
        site.create(widget("kept", json!({"a": "data"})));
        site.disturbed(UPGRADE, "/jobs/", || remove(&site, "CRD/widgets")).exits(4).says("without its data");
        assert_eq!(site.get("Widget/kept")["spec"]["a"], "data");
    }
}

#[test]
fn an_empty_crd_that_a_hook_deletes_is_made_again() {
    let definition = crd(strings(&["a"]));
    let site = installed(Helm::V4, std::slice::from_ref(&definition), &[definition.clone(), hook("1")]);
    site.disturbed(UPGRADE, "/jobs/", || remove(&site, "CRD/widgets")).exits(0);
    assert!(site.find("CRD/widgets").is_some());
}

#[test]
fn custom_resources_that_go_during_a_hook_are_named() {
    let site = with_folder_crd();
    site.create(widget("gone", json!({"a": "data"})));
    site.create(widget("stays", json!({"a": "data"})));
    site.disturbed(UPGRADE, "/jobs/", || remove(&site, "Widget/gone")).exits(0).says("1 of 2 objects");
}

/// A release with a bound claim, whose next version has a hook at `event`.
fn with_claim(policy: &str, event: &str) -> Site<'static> {
    let site = installed(Helm::V4, &[claim("1Gi")], &[claim("1Gi"), hook_at(event, "1")]);
    set_policy(&site, CLAIM, policy);
    site
}

/// Gives the name of the claim's volume.
fn set_policy(site: &Site, claim: &str, policy: &str) -> String {
    site.until("a volume", || site.find(claim).is_some_and(|claim| claim["status"]["phase"] == "Bound"));
    let volume = volume_of(site, claim);
    site.kubectl(&format!("patch pv {volume} -p {}", json!({"spec": {"persistentVolumeReclaimPolicy": policy}})));
    volume
}

fn volume_of(site: &Site, claim: &str) -> String {
    site.get(claim)["spec"]["volumeName"].as_str().unwrap().into()
}

#[test]
fn a_claim_that_a_hook_deletes_gets_its_volume_back() {
    for event in ["pre-upgrade", "post-upgrade"] {
        let site = with_claim("Retain", event);
        let volume = volume_of(&site, CLAIM);
        site.disturbed(UPGRADE, "/jobs/", || remove(&site, CLAIM)).exits(4);
        assert_eq!((volume_of(&site, CLAIM), &site.get(CLAIM)["status"]["phase"]), (volume, &json!("Bound")));
    }
}

#[test]
fn a_claim_whose_volume_has_gone_is_named_as_lost_unless_that_is_allowed() {
    for (flags, exit, words) in
        [("", 5, "does not hold its contents"), ("--allow data-deleted", 0, "was deleted during")]
    {
        let site = with_claim("Delete", "pre-upgrade");
        site.disturbed(&format!("{UPGRADE} {flags}"), "/jobs/", || remove(&site, CLAIM)).exits(exit).says(words);
        assert_eq!(site.find(CLAIM).is_some(), exit == 0);
    }
}

#[test]
fn a_claim_that_is_made_anew_is_not_taken_for_the_old_one() {
    let site = with_claim("Retain", "pre-upgrade");
    let (volume, marks) = (volume_of(&site, CLAIM), site.get(CLAIM)["metadata"].clone());
    let replace = || {
        remove(&site, CLAIM);
        site.create(with(claim("1Gi"), json!({"metadata": {"labels": marks["labels"]}})));
    };
    site.disturbed(UPGRADE, "/jobs/", replace).exits(5).says("recreated").says(&volume);
    assert_eq!(site.statuses(), ["superseded", "failed", "deployed"]);
}

fn set_that_owns_claims() -> Value {
    let policy = json!({"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}});
    with(stateful_set("1", "1Gi"), json!({"spec": policy}))
}

#[test]
fn the_claim_of_a_stateful_set_is_guarded_too() {
    let (set, claim) = (set_that_owns_claims(), SET_CLAIM);
    let site = installed(Helm::V4, std::slice::from_ref(&set), &[set.clone(), hook("1")]);
    let volume = set_policy(&site, claim, "Retain");
    site.until("its owner", || site.get(claim)["metadata"]["ownerReferences"].is_array());
    let delete = || {
        site.delete("StatefulSet/app");
        site.until("its end", || site.find(claim).is_none());
    };
    site.disturbed(UPGRADE, "/jobs/", delete).exits(4).says("data-app-0");
    assert_eq!((volume_of(&site, claim), &site.get("StatefulSet/app")["status"]["readyReplicas"]), (volume, &json!(1)));
}

#[test]
fn a_run_that_is_resumed_minds_what_went_while_it_was_dead() {
    for (policy, flags, exit) in [("Retain", "", 4), ("Delete", "", 5), ("Delete", "--allow data-deleted", 0)] {
        let labelled = with(claim("1Gi"), json!({"metadata": {"labels": {"new": "yes"}}}));
        let site = installed(Helm::V4, &[claim("1Gi")], &[labelled]);
        let volume = set_policy(&site, CLAIM, policy);
        site.killed(UPGRADE, |request| request.path().contains("/persistentvolumeclaims/"));
        remove(&site, CLAIM);
        let ran = site.chartup(&format!("recover rel --resume {flags}")).exits(exit).says("deleted during the run");
        assert_eq!(ran.all().contains("as it was"), exit == 4);
        assert_eq!(site.find(CLAIM).is_some_and(|claim| claim["spec"]["volumeName"] == volume), exit == 4);
    }
}

#[test]
fn a_failed_run_names_the_claims_that_it_was_allowed_to_delete() {
    let site = installed(Helm::V4, &[set_that_owns_claims()], &[hook_at("post-upgrade", "broken")]);
    set_policy(&site, SET_CLAIM, "Delete");
    site.until("its owner", || site.get(SET_CLAIM)["metadata"]["ownerReferences"].is_array());
    let wait = || site.until("its end", || site.find(SET_CLAIM).is_none());
    site.disturbed(&format!("{UPGRADE} --allow data-deleted"), "/jobs/", wait).exits(5).says("data-app-0 was deleted");
}

#[test]
fn a_waiver_for_a_stateful_set_covers_the_claims_that_it_scales_away() {
    let policy = json!({"whenScaled": "Delete"});
    let set = |replicas: u8| {
        with(
            stateful_set("1", "1Gi"),
            json!({"spec": {"replicas": replicas, "persistentVolumeClaimRetentionPolicy": policy}}),
        )
    };
    let site = installed(Helm::V4, &[set(2)], &[set(1), hook_at("post-upgrade", "1")]);
    let wait = || site.until("its end", || site.find("PersistentVolumeClaim/data-app-1").is_none());
    site.disturbed(&format!("{UPGRADE} --allow data-deleted=sts/app"), "/jobs/", wait).exits(0);
}

#[test]
fn a_saved_plan_is_outdated_once_a_stateful_sets_claim_has_gone() {
    let site = installed(Helm::V4, &[stateful_set("1", "1Gi")], &[stateful_set("2", "1Gi")]);
    set_policy(&site, SET_CLAIM, "Retain");
    site.chartup("plan rel v1.1.0 --out saved.plan").exits(0);
    site.patch("StatefulSet/app", json!({"spec": {"replicas": 0}}));
    remove(&site, SET_CLAIM);
    site.chartup("execute --plan saved.plan").exits(3).says("data-app-0 has been deleted");
}

#[test]
fn a_move_minds_the_claims_that_it_has_bound() {
    let site = installed(Helm::V4, &[claim("1Gi")], &[claim("1Gi"), hook_at("post-upgrade", "1")]);
    let (volume, to) = (set_policy(&site, CLAIM, "Retain"), format!("{}-new", site.namespace));
    let delete = || drop(site.kubectl(&format!("delete pvc data -n {to}")));
    let line = format!("adopt --from rel --to {to}/rel --all --chart v1.1.0");
    site.disturbed(&line, "/jobs/", delete).exits(4).says("without its data");
    assert_eq!(volume_of(&site, CLAIM), volume);
}

#[test]
fn a_rename_does_not_remake_a_stateful_set_that_would_take_its_claims_along() {
    let labels = json!({"release": "{{ .Release.Name }}"});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
    let set = [with(set_that_owns_claims(), json!({"spec": spec}))];
    let site = installed(Helm::V4, &set, &set);
    site.chartup("adopt --from rel --to renamed --all").exits(3).says("its claims would go with it");
}
