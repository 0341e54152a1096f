//! Generated values that are meant to change: who does not get them, and which go back to older ones.

use crate::base::text::{from_base64, some_of};
use crate::graph::Graph;
use crate::helm::Status;
use crate::helm::manifest::Placed;
use crate::object::workload::{keeps_old_pods, pod_template};
use crate::object::{Fields, ObjectId};
use crate::ops::release::generated::{has_generated_word_beyond, is_certificate};
use crate::ops::release::survey::Item;
use crate::ops::release::transition::Facts;
use crate::plan::{Code, Finding, Operation, Severity};
use serde_json::Value;

pub fn check(facts: Facts) -> Vec<Finding> {
    [not_restarted(facts), rolled_back(facts), regenerated_by_controller(facts)].concat()
}

/// A certificate is meant to be replaced along with what trusts it. A password is not.
fn regenerated_by_controller(Facts { goal, survey, state, .. }: Facts) -> Vec<Finding> {
    let Some(controller) = &state.controller else { return Vec::new() };
    let new = survey.items.iter().map(|item| &item.planned).chain(survey.hooks.iter().map(|hook| &hook.object));
    let finding = |new: &Value| {
        let id = ObjectId::of(new);
        let (keys, live) = (goal.regenerated_keys.get(&id)?, survey.live.get(&id)?);
        let keys: Vec<_> =
            keys.iter().filter(|key| live["data"][key].is_string() && live["data"][key] != new["data"][key]).collect();
        let is_password = keys.iter().any(|key| is_certificate(live["data"][key].text("")).is_none());
        let message = format!("{} would regenerate {} of {id}", controller.name(), some_of(&keys, 3));
        let finding =
            Finding::new(Code::SecretRegenerated, message, "give the chart the present value, or an existing Secret")
                .about([id]);
        (!keys.is_empty()).then(|| {
            if is_password {
                finding.or_waive("lets it", state.release().home())
            } else {
                finding.at(Severity::Warning)
            }
        })
    };
    new.filter_map(finding).collect()
}

/// The data goes by a value that somebody has chosen to replace. One that Helm or a failed revision has put there is often
/// the very mistake that the rollback is for.
fn rolled_back(Facts { goal, survey, state, .. }: Facts) -> Vec<Finding> {
    let Some(base) = state.base().filter(|_| goal.operation == Operation::Rollback) else { return Vec::new() };
    let may_be_mistake = |id: &ObjectId, key: &str, value: &str| {
        let has_it = |placed: &Placed| {
            let plain = placed.object["stringData"][key].as_str();
            placed.target.id() == *id
                && (placed.object["data"][key] == value || (plain.is_some() && plain == from_base64(value).as_deref()))
        };
        let first = state.present.iter().zip(&survey.earlier).find(|(_, objects)| objects.iter().any(has_it));
        first.is_some_and(|(record, _)| !record.is_by_chartup() || record.status() != Status::Deployed)
    };
    let finding = |item: &Item| {
        let (id, live) = (item.id(), item.live.as_ref()?);
        let is_replaced = |(key, value): &(&String, &Value)| {
            let Some(old) = item.planned["data"][key].as_str().filter(|old| *value != old) else { return false };
            let goes = has_generated_word_beyond(value.text(""), old, base);
            let returns = has_generated_word_beyond(old, value.text(""), &goal.record);
            // A file of settings may just gain or lose a line.
            let is_one_word = from_base64(old).is_none_or(|text| !text.trim().contains(char::is_whitespace));
            (goes && returns) || (is_one_word && (goes || returns))
        };
        let replaced: Vec<_> = live.entries("/data").filter(|_| id.is("", "Secret")).filter(is_replaced).collect();
        if replaced.is_empty() {
            return None;
        }
        let keys = some_of(replaced.iter().map(|(key, _)| key), 3);
        let message = format!("{id} goes back to an earlier generated value of {keys}");
        let is_chosen = |(key, value): &(&String, &Value)| {
            is_certificate(value.text("")).is_none() && !may_be_mistake(&id, key, value.text(""))
        };
        Some(if replaced.iter().any(is_chosen) {
            Finding::new(
                Code::SecretRegenerated,
                message,
                "`chartup execute` with the earlier chart, its values and --reset-values keeps the present one",
            )
            .about([id])
            .or_waive("goes back to it", state.release().home())
        } else {
            let hint = "if the data goes by the present one, `chartup restore ID --kind Secret --name NAME --overwrite` brings that back";
            Finding::new(Code::SecretRegenerated, message, hint).at(Severity::Warning).about([id])
        })
    };
    survey.items.iter().filter_map(finding).collect()
}

fn not_restarted(Facts { goal, survey, .. }: Facts) -> Vec<Finding> {
    let is_changed = |id: &_| {
        survey.live.contains_key(id) && survey.items.iter().all(|item| item.id() != *id || item.changes_live())
    };
    let staying = survey.items.iter().filter(|item| {
        let is_same = |live| {
            pod_template(live).is_some()
                && (pod_template(live) == pod_template(&item.planned) || keeps_old_pods(&item.planned))
        };
        !goal.regenerated.is_empty()
            && item.apply.target.resource.group != "batch"
            && item.live.as_ref().is_some_and(is_same)
    });
    let readers = Graph::from_iter(staying.map(|item| &item.planned))
        .users_of(|id| goal.regenerated.contains(id) && is_changed(id));
    let finding = |(secret, readers): (_, std::collections::BTreeSet<_>)| {
        let message =
            format!("{secret} gets newly generated values, and {} is not restarted to read them", some_of(&readers, 3));
        let hint = "unless it reloads them, run `kubectl rollout restart` on it afterwards";
        Finding::new(Code::SecretRegenerated, message, hint).at(Severity::Warning).about([secret])
    };
    readers.into_iter().map(finding).collect()
}
