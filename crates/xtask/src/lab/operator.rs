//! A small operator of Widgets, which runs in each ready pod whose image's name holds `operator-1` or `operator-2`.
//!
//! | | Reads | Serves | Refuses |
//! |---|---|---|---|
//! | `operator-1` | `v1`, with `spec.size` | `/admit-v1` | a size over 100 |
//! | `operator-2` | `v2`, which calls that `spec.capacity` | `/admit-v2` and `/convert` | a capacity over 1000 |
//!
//! It notes its number on each Widget that it admits, as the annotation `admitted-by`, and on all of its namespace as
//! `status.operator`. With `injecting` in the image's name it also makes itself its CRD's conversion webhook. The API group
//! is the pod's annotation `lab/group`.

use std::sync::atomic::Ordering;
use std::thread;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::Api;
use super::api::{items, text};
use super::kubelet::Simulation;

pub(super) struct Operator {
    number: u64,
    injects: bool,
    namespace: String,
    group: String,
}

impl Operator {
    pub fn in_pod(pod: &Value) -> Option<Self> {
        let (metadata, image) = (&pod["metadata"], text(&pod["spec"]["containers"][0]["image"]));
        let number = [1, 2].into_iter().find(|number| image.contains(&format!("operator-{number}")))?;
        let runs = metadata["deletionTimestamp"].is_null() && pod["status"]["containerStatuses"][0]["ready"] == true;
        let (namespace, group) =
            (text(&metadata["namespace"]).into(), text(&metadata["annotations"]["lab/group"]).into());
        runs.then(|| Self { number, injects: image.contains("injecting"), namespace, group })
    }

    pub fn run_all(simulation: &Simulation) {
        let (api, stopped) = (simulation.api.clone(), simulation.stopped.clone());
        thread::spawn(move || {
            while !stopped.load(Ordering::Relaxed) {
                let pods = api.get("/api/v1/pods?resourceVersion=0").unwrap_or_default();
                items(&pods["items"]).filter_map(Self::in_pod).for_each(|operator| operator.reconcile(&api));
                thread::sleep(Duration::from_millis(250));
            }
        });
    }

    fn reconcile(&self, api: &Api) {
        let Self { number, namespace, group, .. } = self;
        if self.injects {
            let service = json!({"namespace": namespace, "name": "hook", "path": "/convert"});
            let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"service": service}});
            let path = format!(
                "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.{group}?fieldManager=operator"
            );
            api.request(
                "PATCH",
                &path,
                Some(&json!({"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}})),
            );
        }
        let path = format!("/apis/{group}/v{number}/namespaces/{namespace}/widgets");
        let widgets = api.get(&format!("{path}?limit=500")).unwrap_or_default();
        for widget in items(&widgets["items"]).filter(|widget| widget["status"]["operator"] != *number) {
            let path = format!("{path}/{}/status?fieldManager=operator", text(&widget["metadata"]["name"]));
            api.request("PATCH", &path, Some(&json!({"status": {"operator": number}})));
        }
    }

    /// The response to a review's request. `None` for a path that it does not serve.
    pub fn respond(&self, path: &str, request: &Value) -> Option<Value> {
        if path == "/convert" && self.number == 2 {
            let converted = items(&request["objects"]).map(|it| convert(it, text(&request["desiredAPIVersion"])));
            return Some(json!({"result": {"status": "Success"}, "convertedObjects": Value::from_iter(converted)}));
        }
        (path == format!("/admit-v{}", self.number)).then(|| self.admit(&request["object"]))
    }

    fn admit(&self, object: &Value) -> Value {
        let (field, most) = if self.number == 1 { ("size", 100) } else { ("capacity", 1000) };
        if object["kind"] != "Widget" {
            return json!({"allowed": true});
        } else if object["spec"][field].as_u64() > Some(most) {
            return json!({"allowed": false, "status": {"code": 403, "message": format!("spec.{field} is over {most}")}});
        }
        let mut annotations = object["metadata"]["annotations"].clone();
        annotations["admitted-by"] = self.number.to_string().into();
        let patch = json!([{"op": "add", "path": "/metadata/annotations", "value": annotations}]);
        json!({"allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch.to_string())})
    }
}

fn convert(widget: &Value, api_version: &str) -> Value {
    let (from, to) = if api_version.ends_with("/v2") { ("size", "capacity") } else { ("capacity", "size") };
    let mut widget = widget.clone();
    widget["apiVersion"] = api_version.into();
    if let Some(amount) = widget.get_mut("spec").and_then(Value::as_object_mut).and_then(|spec| spec.remove(from)) {
        widget["spec"][to] = amount;
    }
    widget
}
