//! Gathers what a person would look up about a workload that failed, before undoing removes it.

use std::time::Duration;

use serde_json::Value;

use crate::base::text::shorten;
use crate::cluster::{Cluster, Listing, Request, Resource};
use crate::object::Fields;
use crate::object::pod::why_unschedulable;
use crate::object::ready::troubles;

const LIMIT: Duration = Duration::from_secs(5);
const EVENTS: usize = 5;
const LOG_LINES: &str = "15";

pub async fn diagnose(cluster: &Cluster, object: &Value, pod: Option<&Value>) -> Vec<String> {
    let mut lines = Vec::new();
    // What cannot be had in time is left out: the failure itself is known.
    let _ = tokio::time::timeout(LIMIT, gather(cluster, object, pod.cloned(), &mut lines)).await;
    lines
}

async fn gather(cluster: &Cluster, object: &Value, mut pod: Option<Value>, lines: &mut Vec<String>) {
    let view = cluster.view();
    let pods = Resource::pods();
    if pod.is_none() && object.kind() == "Job" {
        let listing =
            Listing::of(&pods).within(object.namespace()).labelled(&format!("controller-uid={}", object.uid()));
        pod = view
            .list(&listing.impatient())
            .await
            .unwrap_or_default()
            .into_iter()
            .max_by_key(|pod| troubles(pod).count());
    }
    let subject = pod.as_ref().unwrap_or(object);
    if let Some(pod) = &pod {
        lines.push(format!("pod {} is {}", pod.name(), pod.text("/status/phase")));
        lines.extend(troubles(pod).map(|trouble| format!("  {trouble}")));
        lines.extend(why_unschedulable(pod).map(|why| format!("  not scheduled: {why}")));
    }
    let listing = Listing::of(&Resource::core("Event"))
        .within(subject.namespace())
        .where_field("involvedObject.uid", subject.uid());
    let mut events = view.list(&listing.impatient()).await.unwrap_or_default();
    events.sort_by_key(|event| event.text("/lastTimestamp").max(event.text("/eventTime")).to_owned());
    if !events.is_empty() {
        lines.push("events:".into());
    }
    for event in &events[events.len().saturating_sub(EVENTS)..] {
        lines.push(format!(
            "  {} {}: {}",
            event.text("/type"),
            event.text("/reason"),
            shorten(event.text("/message"), 300)
        ));
    }
    let Some(pod) = &pod else { return };
    let trouble = troubles(pod).next();
    if trouble.as_ref().is_some_and(|trouble| trouble.is_image_pull()) || pod.text("/spec/nodeName").is_empty() {
        return;
    }
    let container = trouble.as_ref().map_or(pod.text("/spec/containers/0/name"), |trouble| &trouble.container);
    let request =
        Request::get(format!("{}/log", pods.target_of(pod).path())).accept("*/*").query("container", container);
    match cluster.send(&request.query("tailLines", LOG_LINES).query("limitBytes", "65536").once()).await {
        Ok(log) => {
            lines.push(format!("log of {container}:"));
            lines.extend(String::from_utf8_lossy(&log).lines().map(|line| format!("  {}", shorten(line, 200))));
        }
        Err(error) => lines.push(format!("log of {container}: not available: {error}")),
    }
}
