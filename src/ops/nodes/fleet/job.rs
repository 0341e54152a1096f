//! Which Jobs an eviction would fail. Their controller counts an evicted pod as a failed one.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::Value;

use super::{Fleet, Part, pod};
use crate::base::text::count;
use crate::object::{Fields, ObjectId};
use crate::plan::Code;
use crate::plan::node::DrainPolicy;

/// Of a container that SIGTERM or SIGKILL has ended.
const EXIT_CODES: [i64; 2] = [143, 137];
/// A pod keeps this until its Job has counted it.
const TRACKING: &str = "batch.kubernetes.io/job-tracking";

/// A Job that must finish where it is.
pub struct FragileJob<'a> {
    pub id: ObjectId,
    pub pods: Vec<&'a Value>,
    pub why: String,
}

impl DrainPolicy {
    pub fn waits_for(&self, job: &FragileJob) -> bool {
        !self.waivers.permits(Code::JobRunning, &job.id)
    }
}

pub fn job_uid(pod: &Value) -> Option<&str> {
    pod::controller(pod)
        .filter(|owner| owner.kind() == "Job" && owner.group() == "batch")
        .map(|owner| owner.text("/uid"))
}

impl Fleet {
    pub(super) fn job(&self, pod: &Value) -> Option<&Value> {
        self.jobs.get(job_uid(pod)?)
    }

    /// `pods` are those that must leave their nodes.
    pub fn fragile_jobs<'a>(&self, pods: &[&'a Value]) -> Vec<FragileJob<'a>> {
        let mut by_job = BTreeMap::<_, Vec<_>>::new();
        for pod in pods.iter().filter(|pod| pod::is_alive(pod) && job_uid(pod).is_some()) {
            by_job.entry(self.owner(pod)).or_default().push(*pod);
        }
        let uncounted = self.uncounted_failures();
        let fragile = |(id, pods): (ObjectId, Vec<&'a Value>)| {
            let why = match self.job(pods[0]) {
                Some(job) if is_over(job) => None,
                Some(job) => failure(job, &pods, uncounted.get(job.uid()).map_or(0, HashSet::len)),
                None if self.has(Part::Jobs) => None,
                None => Some("it cannot be read, so an eviction may fail it".into()),
            };
            let mark = || pods.iter().find_map(|pod| pod::do_not_evict_mark(pod));
            let why = why.or_else(|| Some(format!("its pod is marked {}", mark()?)))?;
            Some(FragileJob { id, pods, why })
        };
        by_job.into_iter().filter_map(fragile).collect()
    }

    /// By Job, the uids of the pods that `status.failed` is yet to include.
    fn uncounted_failures(&self) -> HashMap<&str, HashSet<&str>> {
        let mut failures = HashMap::<_, HashSet<_>>::new();
        for job in self.jobs.values() {
            for uid in job.items("/status/uncountedTerminatedPods/failed") {
                failures.entry(job.uid()).or_default().insert(uid.text(""));
            }
        }
        for pod in self.pods.iter().filter(|pod| !pod::is_alive(pod) && pod.text("/status/phase") != "Succeeded") {
            if let Some(job) = job_uid(pod)
                && pod.items("/metadata/finalizers").iter().any(|it| it == TRACKING)
            {
                failures.entry(job).or_default().insert(pod.uid());
            }
        }
        failures
    }
}

fn is_over(job: &Value) -> bool {
    job.is_terminating()
        || job.flag("/spec/suspend")
        || ["Complete", "SuccessCriteriaMet", "Failed", "FailureTarget"].iter().any(|it| job.holds(it))
}

/// Why the Job would fail if these of its pods were evicted.
fn failure(job: &Value, pods: &[&Value], uncounted: usize) -> Option<String> {
    let is_starting = pods.iter().any(|pod| pod.text("/status/phase") == "Pending");
    let actions = EXIT_CODES.map(|code| action(job, code, is_starting));
    if let Some(action) = actions.iter().find(|action| ["FailJob", "FailIndex"].contains(action)) {
        return Some(format!("its podFailurePolicy answers an eviction with {action}"));
    }
    if actions == ["Ignore"; 2] {
        return None;
    }
    let per_index = job.at("/spec/backoffLimitPerIndex").as_i64();
    let failures = |pod: &&Value| pod.annotation("batch.kubernetes.io/job-index-failure-count").parse().unwrap_or(0);
    if let Some(limit) = per_index.filter(|limit| pods.iter().map(failures).any(|failed: i64| failed >= *limit)) {
        return Some(format!("an eviction would fail an index, under its backoffLimitPerIndex of {limit}"));
    }
    let limit = job.at("/spec/backoffLimit").as_i64()?;
    let failed = job.int("/status/failed") as usize + uncounted;
    let so_far = if failed == 0 { String::new() } else { format!(", after {}", count(failed, "failure")) };
    ((failed + pods.len()) as i64 > limit)
        .then(|| format!("an eviction would fail it, under its backoffLimit of {limit}{so_far}"))
}

/// What the first rule that matches does about an evicted pod whose containers exit so.
fn action(job: &Value, exit_code: i64, is_starting: bool) -> &str {
    let matches = |rule: &&Value| {
        let is_listed = rule.items("/onExitCodes/values").iter().any(|it| *it == exit_code);
        let is_eviction = |it: &Value| it["type"] == "DisruptionTarget" && ["", "True"].contains(&it.text("/status"));
        let mut inits = job.items("/spec/template/spec/initContainers").iter();
        let is_for_init =
            inits.any(|it| it["name"] == *rule.text("/onExitCodes/containerName") && it["restartPolicy"] != "Always");
        match rule.text("/onExitCodes/operator") {
            // That container has ended, or will have by the eviction.
            _ if is_for_init && (!is_starting || rule["action"] == "Ignore") => false,
            "In" => is_listed,
            "NotIn" => !is_listed,
            _ => rule.items("/onPodConditions").iter().any(is_eviction),
        }
    };
    job.items("/spec/podFailurePolicy/rules").iter().find(matches).map_or("Count", |rule| rule.text("/action"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::ops::nodes::fleet::samples::{fleet, job, job_pod};

    #[test]
    fn a_job_is_fragile_only_if_the_eviction_would_be_its_last_failure() {
        let limit = |limit: i64| json!({"spec": {"backoffLimit": limit}});
        let policy =
            |most: i64, rules: &[&Value]| json!({"spec": {"backoffLimit": most, "podFailurePolicy": {"rules": rules}}});
        let evicted =
            |action| json!({"action": action, "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]});
        let exits =
            |operator, code| json!({"action": "FailJob", "onExitCodes": {"operator": operator, "values": [code]}});
        let per_index = || json!({"spec": {"backoffLimit": i32::MAX, "backoffLimitPerIndex": 1}});
        let retried = json!({"metadata": {"annotations": {"batch.kubernetes.io/job-index-failure-count": "1"}}});
        let marked = json!({"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}});
        let stopping = json!({"metadata": {"deletionTimestamp": "now", "finalizers": [TRACKING]}});
        let for_init = |most: i64, action: &str| {
            let codes = json!({"containerName": "init", "operator": "NotIn", "values": [1]});
            let mut job = policy(most, &[&json!({"action": action, "onExitCodes": codes})]);
            job["spec"]["template"] = json!({"spec": {"initContainers": [{"name": "init"}]}});
            job
        };
        let one = || vec![json!({})];
        for (patch, pods, expected) in [
            (limit(0), one(), "backoffLimit of 0"),
            (limit(0), vec![json!({"status": {"phase": "Succeeded"}})], ""),
            (limit(1), one(), ""),
            (limit(1), vec![json!({}), json!({})], "backoffLimit of 1"),
            (limit(1), vec![json!({}), stopping], "after 1 failure"),
            (json!({"spec": {"backoffLimit": 6}, "status": {"failed": 6}}), one(), "after 6 failures"),
            (json!({"status": {"conditions": [{"type": "FailureTarget", "status": "True"}]}}), one(), ""),
            (policy(0, &[&evicted("Ignore")]), one(), ""),
            (policy(0, &[&evicted("Count")]), one(), "backoffLimit"),
            (policy(6, &[&evicted("FailJob")]), one(), "FailJob"),
            (policy(6, &[&evicted("FailIndex")]), one(), "FailIndex"),
            (policy(6, &[&exits("In", 42)]), one(), ""),
            (policy(6, &[&exits("In", 137)]), one(), "FailJob"),
            (policy(6, &[&exits("NotIn", 1), &evicted("Ignore")]), one(), "FailJob"),
            (policy(6, &[&evicted("Ignore"), &exits("NotIn", 1)]), one(), ""),
            (for_init(0, "Ignore"), one(), "backoffLimit of 0"),
            (for_init(6, "FailJob"), one(), ""),
            (for_init(6, "FailJob"), vec![json!({"status": {"phase": "Pending"}})], "FailJob"),
            (per_index(), vec![json!({}), json!({})], ""),
            (per_index(), vec![retried], "backoffLimitPerIndex of 1"),
            (limit(6), vec![marked], "do-not-disrupt"),
        ] {
            let pods = pods.into_iter().enumerate().map(|(number, patch)| job_pod(&format!("p{number}"), "a", patch));
            let fleet = fleet(pods.chain([job(patch.clone())]));
            let why: String = fleet.fragile_jobs(&fleet.pods_leaving(&["a"])).into_iter().map(|it| it.why).collect();
            assert!(why.contains(expected) && why.is_empty() == expected.is_empty(), "{patch}: {why}");
        }
    }
}
