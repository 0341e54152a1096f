//! Work that a drain would cut short: Jobs, and pods that are marked to be left running.

use std::collections::BTreeMap;

use serde_json::Value;

use super::fleet::job::{FragileJob, job_uid};
use super::fleet::{Fleet, pod};
use super::obstacles::{Purpose, placed};
use crate::object::ObjectId;
use crate::plan::node::DrainPolicy;
use crate::plan::{Code, Finding, Severity};

pub fn running_job(job: &FragileJob, policy: &DrainPolicy, purpose: Purpose) -> Finding {
    let message = format!("{} runs {}, and {}", job.id, placed(&job.pods), job.why);
    let finding = Finding::new(Code::JobRunning, message, "").about([&job.id]);
    match purpose {
        Purpose::Vacate => finding.with_hint("let it finish before the drain that follows"),
        _ if !policy.waits_for(job) => finding.with_hint("it is evicted, as --allow says"),
        _ => finding.with_hint("chartup's drain waits for it, up to the timeout").or_waive("evicts it", ""),
    }
}

/// `is_moved` tells the pods that this run moves itself.
pub fn marked_pods(fleet: &Fleet, pods: &[&Value], is_moved: &dyn Fn(&Value) -> bool) -> Vec<Finding> {
    let mut by_owner = BTreeMap::<_, Vec<_>>::new();
    for pod in pods {
        if let Some(mark) = pod::do_not_evict_mark(pod) {
            by_owner.entry((fleet.owner(pod), mark)).or_default().push(*pod);
        }
    }
    let finding = |((owner, mark), pods): ((ObjectId, String), Vec<&Value>)| {
        let message = format!("{owner} is marked not to be disrupted ({mark}): {}", placed(&pods));
        let finding = Finding::new(Code::DoNotEvict, message, "ask its owners for a good time").about([owner]);
        match pods.iter().any(|pod| is_moved(pod)) {
            true => finding.or_waive("moves it", ""),
            false => finding.at(Severity::Warning),
        }
    };
    by_owner.into_iter().map(finding).collect()
}

/// The steps of a workflow, say. Only their operator knows whether it would run them again.
pub fn other_work(pods: &[&Value]) -> Option<Finding> {
    let is_work =
        |pod: &&Value| pod::is_alive(pod) && pod::runs_once(pod) && !pod::is_bare(pod) && job_uid(pod).is_none();
    let work: Vec<_> = pods.iter().copied().filter(is_work).collect();
    let message = format!("a drain evicts pods that run once, and whose owners may not repeat them: {}", placed(&work));
    let finding = Finding::new(Code::JobRunning, message, "if that matters, cordon the node and let them finish first");
    (!work.is_empty()).then(|| finding.about(work.iter().map(|pod| ObjectId::of(pod))))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::ops::nodes::fleet::samples::{fleet, job, job_pod, pod, summary};
    use crate::ops::nodes::obstacles::survey;
    use crate::plan::Waiver;

    #[test]
    fn a_job_is_waited_for_and_another_marked_pod_needs_consent() {
        let marked = |place: &str, key: &str, value: &str| pod("p", "a", json!({"metadata": {place: {key: value}}}));
        let noted = |key, value| marked("annotations", key, value);
        let safe_to_evict = "cluster-autoscaler.kubernetes.io/safe-to-evict";
        let working = job_pod("p", "a", json!({"spec": {"volumes": [{"emptyDir": {}}]}}));
        for (pod, purpose, waiver, expected) in [
            (noted(safe_to_evict, "false"), Purpose::Drain, "", "do-not-evict!"),
            (noted(safe_to_evict, "false"), Purpose::Vacate, "", "do-not-evict"),
            (noted(safe_to_evict, "true"), Purpose::Drain, "", ""),
            (noted("karpenter.sh/do-not-disrupt", "30m"), Purpose::Drain, "", "do-not-evict!"),
            (noted("karpenter.sh/do-not-disrupt", "false"), Purpose::Drain, "", ""),
            (marked("labels", "spotinst.io/restrict-scale-down", "true"), Purpose::Check, "", "do-not-evict!"),
            (working.clone(), Purpose::Drain, "", "job-running"),
            (working, Purpose::Drain, "job-running=Job/ns/nightly", "job-running data-deleted!"),
            (pod("p", "a", json!({"spec": {"restartPolicy": "Never"}})), Purpose::Drain, "", "job-running"),
        ] {
            let fleet = fleet([pod, job(json!({}))]);
            let policy =
                DrainPolicy { waivers: waiver.parse::<Waiver>().into_iter().collect(), ..DrainPolicy::default() };
            let found = survey(&fleet, &fleet.pods_leaving(&["a"]), &policy, purpose).findings;
            assert_eq!(summary(&found), expected, "{}", fleet.pods[0]);
        }
    }
}
