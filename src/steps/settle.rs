//! Whether a pod that has turned ready stays so.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::object::pod::container_statuses;
use crate::object::ready::Readiness;
use crate::object::{Fields, ObjectId};

#[derive(Default)]
pub struct Settling {
    /// By each pod's uid.
    seen: HashMap<String, Seen>,
    /// How containers have ended after their pod had settled.
    late: BTreeMap<ObjectId, String>,
}

#[derive(Clone, Copy)]
struct Seen {
    /// When it last turned ready.
    ready_since: Option<Timestamp>,
    is_ready: bool,
    restarts: i64,
}

impl Settling {
    pub fn late_endings(&self) -> impl Iterator<Item = (&ObjectId, &String)> {
        self.late.iter()
    }

    /// Looks at a pod once more. It has failed if a container ends within `period` of its turning ready.
    pub fn judge(&mut self, pod: &Value, period: Duration, now: Timestamp) -> Readiness {
        let restarts = container_statuses(pod).map(|it| it.int("/restartCount")).sum();
        let earlier = self.seen.get(pod.uid()).copied();
        let age = |since: Timestamp| Duration::try_from(now.duration_since(since)).unwrap_or_default();
        let has_ended = pod.items("/status/containerStatuses").iter().any(|it| it["state"]["running"].is_null());
        if let Some(Seen { ready_since: Some(since), restarts: had, .. }) = earlier
            && age(since) < period
            && (has_ended || restarts > had)
        {
            return Readiness::Failed(format!(
                "{} within {} s of turning ready",
                ending(pod),
                age(since).as_secs() + 1
            ));
        }
        if earlier.is_some_and(|it| it.ready_since.is_some() && restarts > it.restarts) {
            self.late.insert(ObjectId::of(pod), ending(pod));
        }
        let ready_since = match earlier {
            _ if !pod.holds("Ready") => None,
            Some(Seen { ready_since, is_ready: true, restarts: had }) if had == restarts => ready_since,
            Some(_) => Some(now),
            None => Some(turned_ready(pod).map_or(now, |then| then.min(now))),
        };
        // A readiness probe may fail before the container ends.
        let last = ready_since.or(earlier.and_then(|it| it.ready_since));
        self.seen.insert(pod.uid().into(), Seen { ready_since: last, is_ready: ready_since.is_some(), restarts });
        match ready_since.map(|since| period.saturating_sub(age(since))) {
            Some(Duration::ZERO) => Readiness::Ready,
            Some(left) => Readiness::Waiting(format!("must stay ready for {} s more", left.as_secs() + 1)),
            None => Readiness::Waiting("not ready".into()),
        }
    }
}

/// At the latest, by its own account, which counts whole seconds.
fn turned_ready(pod: &Value) -> Option<Timestamp> {
    let starts = container_statuses(pod).map(|it| it.text("/state/running/startedAt"));
    let others = [pod.text("/metadata/creationTimestamp"), pod.condition("Ready")?.text("/lastTransitionTime")];
    let newest = starts.chain(others).filter_map(|text| text.parse::<Timestamp>().ok()).max()?;
    newest.checked_add(SignedDuration::from_secs(1)).ok()
}

fn ending(pod: &Value) -> String {
    let ends = container_statuses(pod).filter_map(|it| {
        let is_done = it.int("/restartCount") == 0 && !pod.items("/status/containerStatuses").contains(it);
        let end = [it.at("/state/terminated"), it.at("/lastState/terminated")].into_iter().find(|end| end.is_object());
        Some((it.text("/name"), end.filter(|_| !is_done)?))
    });
    match ends.max_by_key(|(_, end)| end.text("/finishedAt")) {
        Some((name, end)) => format!("container {name} ended ({}, exit code {})", end.text("/reason"), end["exitCode"]),
        None => "a container ended".into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// `r` is ready, `u` running and not ready, `x` ended; then the count of restarts.
    fn pod(state: &str) -> Value {
        let status = if state.starts_with('r') { "True" } else { "False" };
        let running = json!({"running": {"startedAt": "2026-01-01T00:00:00Z"}});
        let container = json!({
            "name": "app", "restartCount": state[1..].parse::<i64>().unwrap(),
            "state": if state.starts_with('x') { json!({"terminated": {"exitCode": 3}}) } else { running },
        });
        json!({"status": {"conditions": [{"type": "Ready", "status": status}], "containerStatuses": [container]}})
    }

    #[test]
    fn a_pod_has_settled_once_it_has_stayed_ready_for_the_period() {
        for (name, sightings, expected) in [
            ("ready for long", &[(60, "r0")][..], "ready"),
            ("just started", &[(2, "r0")], "waiting"),
            ("stays", &[(2, "r0"), (11, "r0")], "ready"),
            ("slow to start", &[(0, "u0"), (30, "r0"), (39, "r0")], "waiting"),
            ("restarted before it was ready", &[(0, "u0"), (5, "u2"), (6, "r2"), (16, "r2")], "ready"),
            ("ends", &[(1, "r0"), (2, "x0")], "failed"),
            ("restarts unseen", &[(1, "r0"), (6, "r1")], "failed"),
            ("fails its probe, then ends", &[(1, "r0"), (3, "u0"), (5, "x0")], "failed"),
            ("fails its probe for a while", &[(1, "r0"), (3, "u0"), (9, "r0"), (12, "r0")], "waiting"),
            ("restarts later", &[(1, "r0"), (20, "r1")], "waiting"),
        ] {
            let (mut settling, start) = (Settling::default(), "2026-01-01T00:00:00Z".parse::<Timestamp>().unwrap());
            let mut look = |(second, state): &(i64, &str)| {
                settling.judge(&pod(state), Duration::from_secs(10), start + SignedDuration::from_secs(*second))
            };
            let verdict = match sightings.iter().map(&mut look).collect::<Vec<_>>().pop().unwrap() {
                Readiness::Ready => "ready",
                Readiness::Waiting(_) => "waiting",
                Readiness::Failed(_) => "failed",
            };
            assert_eq!(verdict, expected, "{name}");
        }
    }
}
