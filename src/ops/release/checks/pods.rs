//! Asks the server, by a dry run, whether it would admit a pod of each template that changes.

use std::collections::{BTreeMap, HashSet};

use futures::{StreamExt, stream};
use serde_json::{Value, json};

use crate::Result;
use crate::base::text::some_of;
use crate::cluster::{ApiError, CONCURRENCY, ErrorKind, Resource};
use crate::object::normalise::drop_nulls;
use crate::object::quantity::amount;
use crate::object::workload::{pod_template, pod_template_path, replicas, wants_pods};
use crate::object::{Fields, ObjectId, take};
use crate::ops::release::survey::Item;
use crate::ops::release::transition::Facts;
use crate::plan::{Code, Finding, Severity};

pub async fn check(facts: Facts<'_>) -> Result<Vec<Finding>> {
    let Facts { view, survey, .. } = facts;
    let gets_new_pods = |item: &&Item| {
        item.apply.recreate
            || item
                .live
                .as_ref()
                .is_none_or(|live| pod_template(live) != pod_template(&item.planned) || !wants_pods(live))
    };
    let items = survey.items.iter().filter(gets_new_pods).map(|item| (&item.planned, item.live.as_ref()));
    let all = items.chain(survey.hooks.iter().map(|hook| (&hook.object, None)));
    let created = survey.items.iter().filter(|item| item.live.is_none()).map(Item::id);
    let created = created.chain(facts.state.donor.iter().flat_map(|donor| donor.arriving.clone()));
    let coming: &HashSet<_> =
        &created.chain(survey.hooks.iter().map(|hook| hook.target.id())).map(|id| (id.kind, id.name)).collect();
    let tries: Vec<_> = all
        .filter(|(workload, _)| !view.is_offline() && pod_template_path(workload).is_some() && wants_pods(workload))
        .map(|(workload, live)| async move {
            let target = Resource::pods().target(workload.namespace(), "");
            Some((workload, live, view.dry_run().impatient().create(&target, &pod_of(workload, coming)).await.err()?))
        })
        .collect();
    let (mut findings, mut unknown) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for (workload, live, error) in
        stream::iter(tries).buffered(CONCURRENCY).collect::<Vec<_>>().await.into_iter().flatten()
    {
        let id = ObjectId::of(workload);
        if error.is_cut_off() {
            return Err(error.into());
        } else if error.misses_namespace() || fits_in_place(workload, live, &error) {
            // The workload's own dry run has met the namespace too.
        } else if let Some(why) = doubt(&error, facts) {
            unknown.entry(why).or_default().push(id);
        } else {
            let cause = error.cause();
            let message = format!(
                "the pods of {id} would be refused: {}",
                cause.split_once(" is forbidden: ").map_or(&*cause, |(_, why)| why)
            );
            let hint = "change the pods through the chart's values, or the rule that refuses them";
            findings.push(
                Finding::new(Code::PodRejected, message, hint).about([id]).or_waive("tries anyway", facts.namespace()),
            );
        }
    }
    let unchecked = |((severity, why), ids): ((Severity, String), Vec<ObjectId>)| {
        Finding::not_checked(format!("whether the pods of {} are admitted", some_of(&ids, 2)), why)
            .at(severity)
            .about(ids)
    };
    Ok(findings.into_iter().chain(unknown.into_iter().map(unchecked)).collect())
}

/// As its controller would make it, but for the references to what is yet to come.
fn pod_of(workload: &Value, coming: &HashSet<(String, String)>) -> Value {
    let template = pod_template(workload).unwrap_or(workload);
    let (api_version, kind) = match workload.kind() {
        "Deployment" => ("apps/v1", "ReplicaSet"),
        "CronJob" => ("batch/v1", "Job"),
        kind => (workload.api_version(), kind),
    };
    // Some policies refuse a pod that has no owner.
    let owner =
        json!({"apiVersion": api_version, "kind": kind, "name": workload.name(), "uid": "dry-run", "controller": true});
    let metadata = json!({
        "generateName": format!("{}-", workload.name()), "namespace": workload.namespace(), "ownerReferences": [owner],
        "labels": template["metadata"]["labels"], "annotations": template["metadata"]["annotations"],
    });
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]});
    for (key, kind) in [
        ("serviceAccountName", "ServiceAccount"),
        ("serviceAccount", "ServiceAccount"),
        ("priorityClassName", "PriorityClass"),
        ("runtimeClassName", "RuntimeClass"),
    ] {
        if coming.contains(&(kind.into(), pod["spec"][key].text("").into())) {
            take(&mut pod, &["spec", key]);
        }
    }
    let claims = workload.items("/spec/volumeClaimTemplates");
    let own = template
        .items("/spec/volumes")
        .iter()
        .filter(|volume| claims.iter().all(|claim| volume["name"] != claim.name()));
    let claimed = |claim: &Value| json!({"name": claim.name(), "persistentVolumeClaim": {"claimName": format!("{}-{}-0", claim.name(), workload.name())}});
    crate::object::set(
        &mut pod,
        &["spec", "volumes"],
        Value::from_iter(claims.iter().map(claimed).chain(own.cloned())),
    );
    drop_nulls(&mut pod);
    pod
}

/// Why a refusal says nothing about the real pods.
fn doubt(error: &ApiError, Facts { view, survey, .. }: Facts) -> Option<(Severity, String)> {
    let is_its_rule = |object: &Value| match (error.kind, object.kind()) {
        (ErrorKind::QuotaExceeded, kind) => matches!(kind, "ResourceQuota" | "LimitRange"),
        (ErrorKind::PolicyRefusal, kind) => {
            kind.contains("Policy") && kind != "NetworkPolicy"
                || object.items("/webhooks").iter().any(|it| error.webhook() == Some(it.text("/name")))
        }
        (_, kind) => matches!(kind, "Namespace" | "LimitRange" | "ResourceQuota"),
    };
    let changed = survey.items.iter().filter(|item| item.changes_live()).map(|item| &item.planned);
    let pruned = survey.pruned.iter().map(|pruned| &pruned.live);
    let shrunk = survey.items.iter().filter(|item| {
        item.live
            .as_ref()
            .is_some_and(|live| live["spec"]["replicas"].as_i64() > item.planned["spec"]["replicas"].as_i64())
    });
    let frees_quota = pruned.clone().any(|live| pod_template(live).is_some()) || shrunk.count() > 0;
    if error.is_denied() {
        Some((Severity::Note, "no right to create pods".into()))
    } else if error.kind == ErrorKind::NoDryRun || error.may_pass() || error.missing().any(|name| name == "default") {
        Some((Severity::Note, error.cause()))
    } else if let Some(release) = view.fixer_of(error) {
        Some((Severity::Note, format!("that depends on {release}, which comes first")))
    } else if let Some(rule) = changed.chain(pruned).find(|object| is_its_rule(object)) {
        Some((
            Severity::Warning,
            format!("they are refused now, but {} changes too: {}", ObjectId::of(rule), error.cause()),
        ))
    } else {
        (error.kind == ErrorKind::QuotaExceeded && frees_quota)
            .then(|| (Severity::Warning, format!("only if the pods that go make room: {}", error.cause())))
    }
}

/// A dry run counts its pod on top of the old ones, though some workloads stop one of those first.
fn fits_in_place(workload: &Value, live: Option<&Value>, error: &ApiError) -> bool {
    let Some(live) = live.filter(|live| error.kind == ErrorKind::QuotaExceeded && wants_pods(live)) else {
        return false;
    };
    let replicas = replicas(workload);
    let may_be_unavailable = match workload.at("/spec/strategy/rollingUpdate/maxUnavailable") {
        Value::Number(count) => count.as_i64() > Some(0),
        share => share
            .as_str()
            .unwrap_or("25%")
            .trim_end_matches('%')
            .parse::<i64>()
            .is_ok_and(|percent| replicas.saturating_mul(percent) >= 100),
    };
    let stops_first = workload.kind() != "Deployment"
        || workload.text("/spec/strategy/type") == "Recreate"
        || may_be_unavailable
        || matches!(workload.at("/spec/strategy/rollingUpdate/maxSurge").to_string().trim_matches('"'), "0" | "0%");
    let fits = |(resource, amounts): (&str, [&str; 3])| {
        let [requested, used, limit] = amounts.map(|text| amount(&text.into()).unwrap_or_default());
        let (part, name) = resource
            .split_once('.')
            .filter(|(part, _)| matches!(*part, "requests" | "limits"))
            .unwrap_or(("requests", resource));
        let sum = |workload| {
            pod_template(workload)
                .into_iter()
                .flat_map(|pod| pod.items("/spec/containers"))
                .filter_map(|it| amount(&it["resources"][part][name]))
                .sum::<f64>()
        };
        let growth = (sum(workload) - sum(live)).min(requested);
        used + growth <= limit * (1.0 + 1e-9)
    };
    stops_first && error.quota_excess().into_iter().all(fits)
}
