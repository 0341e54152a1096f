//! Services that would lose their address, or their pods.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::Result;
use crate::base::text::some_of;
use crate::cluster::{ApiResult, Listing, Resource};
use crate::graph::Graph;
use crate::object::selector::{as_query, has_labels};
use crate::object::service::load_balancer_addresses;
use crate::object::workload::{pod_template, wants_pods};
use crate::object::{Fields, ObjectId};
use crate::ops::release::hints::{Renamed, flag_that};
use crate::ops::release::survey::Survey;
use crate::ops::release::transition::Facts;
use crate::plan::{Apply, Code, Finding, Severity};

pub async fn check(facts: Facts<'_>) -> Result<Vec<Finding>> {
    let (before, after, mut findings) = (facts.survey.before(), facts.survey.after(), Vec::new());
    for (id, old) in before.services() {
        findings.extend(address(facts, id, old, (&before, &after)).await);
    }
    match unmatched(facts, &before, &after).await {
        Ok(found) => findings.extend(found),
        Err(error) if error.is_denied() => {
            findings.push(Finding::not_checked("whether other Services select the pods that change", error))
        }
        Err(error) => return Err(error.into()),
    }
    Ok(findings)
}

/// What clients outside the cluster reach it by.
fn addresses(service: &Value) -> Vec<String> {
    let ports = service.items("/spec/ports").iter().filter_map(|port| port["nodePort"].as_i64());
    match service.text("/spec/type") {
        "LoadBalancer" => load_balancer_addresses(service).map(Into::into).collect(),
        "NodePort" => ports.map(|port| format!("node port {port}")).collect(),
        _ => Vec::new(),
    }
}

/// Whether a manifest asks for an address: by `loadBalancerIP`, by a provider's annotation, or by `nodePort`.
fn pins(manifest: &Value, address: &str) -> bool {
    let names = |value: &Value| value.text("").split(',').any(|it| it.trim() == address);
    names(manifest.at("/spec/loadBalancerIP"))
        || manifest.entries("/metadata/annotations").any(|(_, value)| names(value))
        || manifest.items("/spec/ports").iter().any(|port| format!("node port {}", port["nodePort"]) == address)
}

/// Whether it is a load balancer whose address no new Service waits for.
pub fn holds_own_address(service: &Value, survey: &Survey) -> bool {
    let all = if service.text("/spec/type") == "LoadBalancer" { addresses(service) } else { Vec::new() };
    !all.is_empty()
        && !survey
            .items
            .iter()
            .any(|item| item.live.is_none() && all.iter().any(|address| pins(&item.apply.object, address)))
}

/// The Service that is newly exposed, for the same pods or the same ports.
fn successor<'a>(old: &Value, (before, after): (&Graph, &Graph<'a>)) -> Option<&'a Value> {
    let is_exposed = |service: &Value| matches!(service.text("/spec/type"), "LoadBalancer" | "NodePort");
    let replacement =
        |id: &ObjectId| after.get(id).or_else(|| before.successor(before.get(id)?, after)).map(ObjectId::of);
    let served: BTreeSet<_> = before.selected_by(old).into_iter().filter_map(replacement).collect();
    let ports =
        |service: &Value| BTreeSet::from_iter(service.items("/spec/ports").iter().map(|port| port.int("/port")));
    let is_like = |new: &Value| {
        let selected = after.selected_by(new);
        selected.iter().any(|id| served.contains(id))
            || new["spec"]["selector"] == old["spec"]["selector"]
            || (served.is_empty() && ports(new) == ports(old))
    };
    let arrivals = after.services().filter(|(id, new)| is_exposed(new) && !before.get(id).is_some_and(is_exposed));
    arrivals
        .map(|(_, new)| new)
        .filter(|new| is_like(new))
        .max_by_key(|new| ports(new).intersection(&ports(old)).count())
}

async fn address(facts: Facts<'_>, id: &ObjectId, old: &Value, graphs: (&Graph<'_>, &Graph<'_>)) -> Option<Finding> {
    let mut lost = Some(addresses(old)).filter(|all| !all.is_empty())?;
    let item = facts.survey.items.iter().find(|item| item.id() == *id);
    let is_retyped = |new: &Value| new["spec"]["type"] != old["spec"]["type"] && new["spec"]["type"] != "LoadBalancer";
    let replacement = match item {
        Some(item) if item.apply.recreate && !is_retyped(&item.planned) => Some(&item.apply.object),
        Some(item) if !is_retyped(&item.planned) => return readdressed(facts, old, &item.apply),
        None if !facts.survey.is_pruned(id) => return None,
        _ => successor(old, graphs),
    };
    lost.retain(|address| !replacement.is_some_and(|replacement| pins(replacement, address)));
    let lost = Some(some_of(lost, 3)).filter(|lost| !lost.is_empty())?;
    let Some(replacement) = replacement else {
        let finding = Finding::new(
            Code::AddressLost,
            format!("{id} gives up {lost}"),
            "make sure that nothing points there any more",
        );
        return Some(finding.at(Severity::Warning).about([id]));
    };
    let keeps_it = |objects: &[Value]| {
        Graph::from_iter(objects).get(id).is_some_and(|new| new["spec"]["type"] == old["spec"]["type"])
    };
    let flag = if ObjectId::of(replacement) == *id {
        None
    } else {
        flag_that(facts, replacement, &[Renamed { old: old.name(), new: replacement.name() }], keeps_it).await
    };
    let hint = match flag {
        Some(flag) => format!("{flag} keeps it"),
        None => {
            "keep the Service as it is, or have the new one ask for that address, through the chart's values".into()
        }
    };
    let message = format!(
        "{id} gives up {lost}, and {} would get another",
        if ObjectId::of(replacement) == *id { "its new self".into() } else { ObjectId::of(replacement).to_string() }
    );
    Some(Finding::new(Code::AddressLost, message, hint).about([id]).or_waive("gives it up", facts.namespace()))
}

/// A Service that stays keeps a node port by the port's number or name, and its address unless it asks for another.
fn readdressed(facts: Facts, old: &Value, apply: &Apply) -> Option<Finding> {
    let (id, new) = (ObjectId::of(old), &apply.object);
    let has_like = |service: &Value, port: &Value| {
        service
            .items("/spec/ports")
            .iter()
            .any(|it| it["port"] == port["port"] || it.text("/name") == port.text("/name"))
    };
    let dropped =
        old.items("/spec/ports").iter().filter(|port| old["spec"]["type"] == "NodePort" && !has_like(new, port));
    let was_pinned = |address: &String| apply.previous.iter().any(|manifest| pins(manifest, address));
    let unpinned =
        addresses(old).into_iter().filter(|address| old["spec"]["type"] == "LoadBalancer" && was_pinned(address));
    let lost = dropped
        .map(|port| format!("node port {}", port["nodePort"]))
        .chain(unpinned)
        .filter(|address| !pins(new, address));
    let lost = Some(some_of(lost, 3)).filter(|lost| !lost.is_empty())?;
    let gets_other = old["spec"]["type"] == "NodePort"
        && new.items("/spec/ports").iter().any(|port| !has_like(old, port) && port["nodePort"].is_null());
    let finding = Finding::new(
        Code::AddressLost,
        format!("{id} gives up {lost}"),
        "to keep it, ask for it through the chart's values",
    )
    .about([id]);
    Some(if gets_other { finding.or_waive("takes another", facts.namespace()) } else { finding.at(Severity::Warning) })
}

fn labels(workload: &Value) -> &Value {
    pod_template(workload).map_or(&Value::Null, |pod| &pod["metadata"]["labels"])
}

async fn unmatched(facts: Facts<'_>, before: &Graph<'_>, after: &Graph<'_>) -> ApiResult<Vec<Finding>> {
    let Facts { view, survey, .. } = facts;
    let loses_labels = |id: &ObjectId, old: &Value| match after.get(id).and_then(pod_template) {
        Some(pod) => !has_labels(pod, labels(old)),
        None => survey.is_pruned(id),
    };
    let changing: Vec<_> = before.workloads().filter(|(id, old)| loses_labels(id, old)).collect();
    // Each as it is and as it will be.
    let mut services: Vec<_> = before
        .services()
        .filter_map(|(id, old)| Some((old.clone(), after.get(id).or((!survey.is_pruned(id)).then_some(old))?.clone())))
        .collect();
    services.retain(|(old, new)| !changing.is_empty() || old["spec"]["selector"] != new["spec"]["selector"]);
    let mut denied = Ok(());
    for namespace in BTreeSet::from_iter(changing.iter().map(|(id, _)| &id.namespace)) {
        let is_others = |service: &Value| before.get(&ObjectId::of(service)).is_none() && service.owners().is_empty();
        match view.list_where(&Listing::of(&Resource::core("Service")).within(namespace), is_others).await {
            Ok(others) => services.extend(others.into_iter().map(|service| (service.clone(), service))),
            Err(error) => denied = Err(error),
        }
    }
    let staying: Graph =
        survey.items.iter().map(|item| &item.planned).chain(&survey.left).filter(|it| it.kind() != "CronJob").collect();
    let mut findings = Vec::new();
    for (old, new) in services
        .iter()
        .filter(|(_, new)| new.entries("/spec/selector").count() > 0 && staying.selected_by(new).is_empty())
    {
        let had: Vec<_> = before
            .selected_by(old)
            .into_iter()
            .filter_map(|id| before.get(id))
            .filter(|it| wants_pods(it) && it.kind() != "CronJob")
            .collect();
        if had.is_empty() || finds_other_pods(facts, new, &changing, after).await {
            continue;
        }
        let replacements =
            had.iter().filter_map(|old| after.get(&ObjectId::of(old)).or_else(|| before.successor(old, after)));
        let (id, replacements) = (ObjectId::of(new), BTreeSet::from_iter(replacements.map(ObjectId::of)));
        findings.push(match replacements.first().and_then(|replacement| after.get(replacement)) {
            Some(replacement) => {
                let lacking = new.entries("/spec/selector").filter(|(key, value)| labels(replacement)[key] != **value);
                let lacking = some_of(lacking.map(|(key, value)| format!("{key}={}", value.text(""))), 3);
                let message =
                    format!("{id} would select no pod: those of {} lack {lacking}", some_of(&replacements, 3));
                let hint = "give the pods that label through the chart's values, or change the selector";
                Finding::new(Code::SelectorUnmatched, message, hint)
                    .about([id])
                    .or_waive("goes on without", facts.namespace())
            }
            None => {
                let message =
                    format!("{id} would select no pod: {} is pruned", some_of(had.into_iter().map(ObjectId::of), 3));
                Finding::new(Code::SelectorUnmatched, message, "delete it too, unless other pods are to come")
                    .at(Severity::Warning)
                    .about([id])
            }
        });
    }
    if findings.is_empty() { denied.map(|()| findings) } else { Ok(findings) }
}

/// Pods of others, or labels that a controller puts on pods as they run, show in no template.
async fn finds_other_pods(
    facts: Facts<'_>,
    service: &Value,
    changing: &[(&ObjectId, &Value)],
    after: &Graph<'_>,
) -> bool {
    let selector = service.at("/spec/selector");
    let keeps_matching = |pod: &Value| {
        changing.iter().filter(|(_, old)| has_labels(pod, labels(old))).all(|(id, old)| {
            let stays = |new: &Value| {
                selector.entries("").all(|(key, value)| labels(old)[key].is_null() || labels(new)[key] == *value)
            };
            after.get(id).is_some_and(stays)
        })
    };
    let listing =
        Listing::of(&Resource::pods()).within(service.namespace()).labelled(&as_query(selector)).metadata_only();
    facts
        .view
        .list_where(&listing, |pod| !pod.is_terminating() && keeps_matching(pod))
        .await
        .is_ok_and(|pods| !pods.is_empty())
}
