//! Small objects and plans for tables of tests.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{Apply, Operation, Phase, Plan, Settings, Step};
use crate::cluster::{Identity, Resource, Target};
use crate::helm::{History, Record, Release, Revision, Status};
use crate::object::{CRD_KIND, Fields, ObjectId, intent, split_api_version};

pub const RUN: &str = "20260101-000000-web-aaaa";

pub fn release() -> Release {
    Release::new("shop", "web", Default::default()).unwrap()
}

/// Of the release, with its name as its uid.
pub fn object(api_version: &str, kind: &str, name: &str, rest: Value) -> Value {
    let metadata = json!({"name": name, "namespace": "shop", "uid": name});
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata});
    release().stamp(&mut object);
    json_patch::merge(&mut object, &rest);
    object
}

pub fn config_map(name: &str, value: &str) -> Value {
    object("v1", "ConfigMap", name, json!({"data": {"key": value}}))
}

pub fn claim(name: &str) -> Value {
    object("v1", "PersistentVolumeClaim", name, json!({"status": {"phase": "Bound"}}))
}

pub fn deployment(name: &str, image: &str) -> Value {
    let template = json!({"spec": {"containers": [{"name": "app", "image": image}]}});
    object("apps/v1", "Deployment", name, json!({"spec": {"replicas": 1, "template": template}}))
}

/// The CRD of `widget`, with these fields in its `spec`.
pub fn widget_crd(fields: &[&str]) -> Value {
    let fields = Value::from_iter(fields.iter().map(|field| (*field, json!({"type": "string"}))));
    let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}});
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}});
    let names = json!({"kind": "Widget", "plural": "widgets"});
    let spec = json!({"group": "example.io", "scope": "Namespaced", "names": names, "versions": [version]});
    let rest = json!({"metadata": {"namespace": null}, "spec": spec, "status": {"storedVersions": ["v1"]}});
    object("apiextensions.k8s.io/v1", CRD_KIND, "widgets.example.io", rest)
}

pub fn widget(name: &str, spec: Value) -> Value {
    object("example.io/v1", "Widget", name, json!({"spec": spec}))
}

pub fn owned_by(mut child: Value, owners: &[&Value]) -> Value {
    let reference =
        |it: &&Value| json!({"apiVersion": it.api_version(), "kind": it.kind(), "name": it.name(), "uid": it.uid()});
    child["metadata"]["ownerReferences"] = owners.iter().map(reference).collect();
    child
}

pub fn target(object: &Value) -> Target {
    let (group, version) = split_api_version(object.api_version());
    let plural = format!("{}s", object.kind().to_lowercase());
    Resource::new(group, version, object.kind(), &plural, !object.namespace().is_empty()).target_of(object)
}

pub fn apply(object: &Value) -> Step {
    Apply::new(target(object), intent(object), Vec::new()).into()
}

pub fn delete(object: &Value) -> Step {
    Step::Delete { target: target(object), uid: Some(object.uid().into()), owner: Some(release()) }
}

pub fn by_id(objects: &[&Value]) -> HashMap<ObjectId, Value> {
    objects.iter().map(|object| (ObjectId::of(object), (*object).clone())).collect()
}

pub fn identity() -> Identity {
    Identity { server: "https://cluster.invalid".into(), ..Identity::default() }
}

/// With a stage of work for each step.
pub fn plan(operation: Operation, steps: impl IntoIterator<Item = Step>) -> Plan {
    let mut plan = Plan::new(operation, "Title".into(), identity(), Settings::default());
    steps.into_iter().for_each(|step| plan.stage(Phase::Work, "Work", [step]));
    plan
}

/// Each revision with the run that wrote it.
pub fn history(revisions: &[(Status, Option<&str>)]) -> History {
    let revision = |((status, run), number): (&(Status, Option<&str>), u32)| Revision {
        number,
        status: *status,
        uid: number.to_string(),
        run: run.map(Into::into),
    };
    History::new(release(), revisions.iter().zip(1..).map(revision).collect())
}

pub fn record(revision: u32, status: Status, objects: &[&Value]) -> Record {
    let manifest: String = objects.iter().map(|object| format!("---\n{}\n", intent(object))).collect();
    let body = json!({"chart": {"metadata": {"name": "web", "version": "1.0.0"}}, "manifest": manifest, "info": {}});
    Record { body, labels: Default::default() }.into_revision(revision, status, "")
}
