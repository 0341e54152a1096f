//! What would have no ready pod during a drain, since no budget keeps one.

use super::fleet::Fleet;
use super::fleet::colocated::Colocated;
use super::fleet::roll::Way;
use super::fleet::webhook::PodWebhook;
use super::obstacles::{Obstacles, placed};
use crate::plan::node::DrainPolicy;
use crate::plan::{Code, Finding, Severity};

/// The nodes of each of the `batches` are emptied together.
pub fn check(fleet: &Fleet, batches: &[Vec<&str>], obstacles: &Obstacles, policy: &DrainPolicy) -> Vec<Finding> {
    let colocated = fleet.colocated(batches, policy);
    let mut findings: Vec<_> = colocated.iter().filter(|it| !fleet.is_one_guarded(&it.pods)).map(replicas).collect();
    for found in fleet.webhooks_leaving(batches) {
        let owner = fleet.owner(found.pods[0]);
        let stays_up = match obstacles.ways.get(&owner) {
            Some(Way::WithGap(_)) if found.pods.len() == 1 => false,
            _ => fleet.is_one_guarded(&found.pods) || colocated.iter().any(|it| it.owner == owner && it.keeps_one),
        };
        let finding = webhook(fleet, &found);
        // Several webhooks of one configuration often share their pods.
        if !stays_up && !findings.contains(&finding) {
            findings.push(finding);
        }
    }
    findings
}

fn replicas(Colocated { owner, pods, keeps_one }: &Colocated) -> Finding {
    let message = format!("every ready pod of {owner} has to leave, and no budget keeps one up: {}", placed(pods));
    let finding = Finding::new(Code::Downtime, message, "").about([owner]);
    match keeps_one {
        true => {
            finding.with_hint("chartup's drain evicts the last once another is ready").or_waive("does not wait", "")
        }
        false => finding.with_hint("they are all down until new ones are ready; choose a quiet time"),
    }
}

fn webhook(fleet: &Fleet, found: &PodWebhook) -> Finding {
    let (configuration, owner) = (&found.configuration, fleet.owner(found.pods[0]));
    let only = format!("{configuration} is served only by {}, of {owner}", placed(&found.pods));
    let finding = |harm: &str| {
        let hint = "run a second replica on another node first";
        Finding::new(Code::Downtime, format!("{only}: {harm}"), hint).about([&owner])
    };
    if found.judges_new_pods() && found.pods.iter().all(|pod| found.selects(fleet, pod) == Some(true)) {
        return finding("without it no pod that it judges can be made, its own replacement included")
            .at(Severity::Blocker)
            .or_waive("evicts it", "");
    }
    let verb = if found.judges_new_pods() { "made" } else { "evicted" };
    let severity = if found.is_in_use(fleet) { Severity::Warning } else { Severity::Note };
    finding(&format!("until it is back, no pod that it judges can be {verb}")).at(severity)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::ops::nodes::fleet::samples::{
        budget, fleet, namespace, patched, pod, summary, unready, volume, workload,
    };

    fn found(objects: Vec<Value>, batches: &[Vec<&str>]) -> Vec<Finding> {
        check(&fleet(objects), batches, &Obstacles::default(), &DrainPolicy::default())
    }

    #[test]
    fn replicas_are_named_if_all_the_ready_ones_leave_together_and_no_budget_keeps_one() {
        let (disk, claim) = volume(json!({"accessModes": ["ReadWriteOnce"]}));
        let (peer, waits) = (|node| pod("q", node, json!({})), "evicts the last");
        let terms = json!([{"topologyKey": "host", "labelSelector": {"matchLabels": {"app": "web"}}}]);
        let affinity = json!({"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}});
        let near_its_peers = json!({"spec": {"affinity": affinity}});
        let (apart, together) = ([vec!["a"], vec!["b"]], [vec!["a", "b"]]);
        for (replicas, own, others, batches, expected) in [
            (1, json!({}), vec![], &apart[..], ""),
            (2, json!({}), vec![peer("a")], &apart, waits),
            (2, json!({}), vec![peer("b")], &apart, ""),
            (2, json!({}), vec![peer("b")], &together, waits),
            (2, json!({}), vec![pod("q", "c", unready())], &apart, waits),
            (2, unready(), vec![pod("q", "a", unready())], &apart, ""),
            (2, json!({}), vec![peer("a"), budget("b", json!({"maxUnavailable": "50%"}))], &apart, ""),
            (2, json!({}), vec![peer("a"), budget("b", json!({"maxUnavailable": "51%"}))], &apart, waits),
            (2, near_its_peers, vec![peer("a")], &apart, "all down"),
            (2, claim, vec![peer("a"), disk], &apart, "all down"),
        ] {
            let objects = [vec![workload("Deployment", replicas, json!({})), pod("p", "a", own)], others].concat();
            let hint: String = found(objects.clone(), batches).into_iter().map(|it| it.hint).collect();
            assert!(hint.contains(expected) && hint.is_empty() == expected.is_empty(), "{objects:?}: {hint}");
        }
    }

    #[test]
    fn a_webhook_blocks_only_if_it_would_refuse_its_own_replacement() {
        let rule = |operation: &str, resource: &str| json!({"rules": [{"operations": [operation], "apiGroups": [""], "resources": [resource]}]});
        let team = |name: &str| json!({"namespaceSelector": {"matchLabels": {"team": name}}});
        for (patch, other, expected) in [
            (json!({}), None, "downtime!"),
            (rule("*", "*"), None, "downtime!"),
            (team("platform"), None, "downtime!"),
            (team("shop"), None, "downtime"),
            (team("nobody"), None, "downtime?"),
            (json!({"objectSelector": {"matchLabels": {"inject": "yes"}}}), None, "downtime?"),
            (json!({"matchConditions": [{"expression": "false"}]}), None, "downtime"),
            (rule("CREATE", "pods/eviction"), None, "downtime"),
            (rule("UPDATE", "pods"), None, ""),
            (rule("CREATE", "secrets"), None, ""),
            (json!({"failurePolicy": "Ignore"}), None, ""),
            (json!({}), Some(pod("q", "b", json!({}))), ""),
            (json!({}), Some(pod("q", "b", unready())), "downtime!"),
            (json!({}), Some(budget("b", json!({"minAvailable": 1}))), ""),
        ] {
            let calls = json!({"clientConfig": {"service": {"namespace": "ns", "name": "hook"}}});
            let webhook = patched(patched(calls, rule("CREATE", "pods")), patch.clone());
            let mut objects = vec![
                json!({"kind": "MutatingWebhookConfiguration", "webhooks": [webhook, webhook]}),
                json!({
                    "apiVersion": "v1", "kind": "Service",
                    "metadata": {"namespace": "ns", "name": "hook"}, "spec": {"selector": {"app": "web"}},
                }),
                namespace("ns", json!({"team": "platform"})),
                namespace("shop", json!({"team": "shop"})),
                workload("Deployment", 1, json!({})),
                pod("p", "a", json!({})),
            ];
            objects.extend(other);
            assert_eq!(summary(&found(objects, &[vec!["a"]])), expected, "{patch}");
        }
    }
}
