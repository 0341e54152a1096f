//! Saved plans, which between them hold every kind of step.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{files, sample};

const STEPS: &str = "create-record set-status delete-record apply ensure hook delete delete-hook create revert patch \
    rebind await-stopped move-storage drop-crd rescue refill revive reparent unstick detach guard wait \
    await-webhooks try-webhooks try-admission still-running keep-converter \
    bring-back give-owners reserve-volume withdraw carry drop-copies";
const MIGRATION_STEPS: &str =
    "copy finish spawn repoint verify sweep retire reinstate give-back discard await-collected";
/// `call-off-rolls` is never stored: a drain that stops makes it up, and performs it at once.
const NODE_STEPS: &str = "cordon roll evict verify-empty command await-nodes uncordon await-server await-own-servers \
    open-ledger close-ledger await-health verify-version";

fn plans() -> Vec<PathBuf> {
    let of_runs = files(&sample("runs-format-1")).into_iter().filter(|path| path.ends_with("plan.json"));
    of_runs.chain(files(&sample("plans-format-1"))).collect()
}

fn plan_in(path: &Path) -> Value {
    serde_json::from_slice::<Value>(&std::fs::read(path).unwrap()).unwrap()["plan"].take()
}

fn kind(step: &Value) -> String {
    let tags = ["do", "migrate", "action"].iter().filter_map(|tag| step[tag].as_str());
    tags.collect::<Vec<_>>().join(" ")
}

#[test]
fn every_kind_of_step_has_a_sample() {
    let mut found = BTreeSet::new();
    for plan in plans().iter().map(|path| plan_in(path)) {
        let stages = plan["stages"].as_array().unwrap();
        found.extend(stages.iter().flat_map(|stage| stage["steps"].as_array().unwrap()).map(kind));
    }
    let families = [("", STEPS), ("migrate ", MIGRATION_STEPS), ("node ", NODE_STEPS)];
    let all = families.iter().flat_map(|(family, kinds)| kinds.split(' ').map(move |kind| format!("{family}{kind}")));
    assert_eq!(found, all.collect());
}

#[test]
fn a_plan_that_is_loaded_and_saved_loses_nothing() {
    let (folder, plans) = (tempfile::tempdir().unwrap(), plans());
    assert!(!plans.is_empty());
    for path in plans {
        let again = folder.path().join("again");
        let plan = chartup::Plan::load(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        plan.save(&again).unwrap();
        let mut changes = json_patch::diff(&plan_in(&path), &plan_in(&again));
        // A key may be spelt out that was left out for being empty, and the list of waivers is optional.
        let is_empty =
            |value: &Value| value.is_null() || *value == false || value.as_array().is_some_and(Vec::is_empty);
        changes.0.retain(|change| {
            !matches!(change, json_patch::PatchOperation::Add(it) if is_empty(&it.value) || it.path.as_str().ends_with("/waivers"))
        });
        assert!(changes.is_empty(), "{}: {changes:#}", path.display());
    }
}
