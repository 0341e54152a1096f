//! A scratch CRD, and both verdicts on its objects.

use std::time::{Duration, Instant};

use crschema::prune::{apply_defaults, prune};
use crschema::validate::{Validator, Verdict};
use serde_json::{Value, json};
use xtask::lab::Api;

const PATIENCE: Duration = Duration::from_secs(120);

pub struct Scratch<'a> {
    api: &'a Api,
    group: String,
    pub schema: Value,
}

impl<'a> Scratch<'a> {
    pub fn install(api: &'a Api, name: &str, schema: Value) -> Self {
        let group = format!("{name}.example.com");
        let crd = json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("things.{group}")},
            "spec": {
                "group": group, "scope": "Cluster", "names": {"plural": "things", "kind": "Thing"},
                "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
            },
        });
        let (status, reply) =
            api.request("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", Some(&crd));
        let causes: Vec<_> = causes(&reply).map(|(field, message)| format!("{field}: {message}")).collect();
        assert_eq!(status, 201, "the CRD {name} was refused:\n{}", causes.join("\n"));
        Self { api, group, schema }
    }

    pub fn object(&self, name: &str, mut fields: Value) -> Value {
        fields["apiVersion"] = format!("{}/v1", self.group).into();
        fields["kind"] = "Thing".into();
        fields["metadata"] = json!({"name": name});
        fields
    }

    /// The object as the server would store it, or its refusal.
    pub fn create(&self, object: &Value) -> Result<Value, Value> {
        let (path, start) = (format!("/apis/{}/v1/things?dryRun=All", self.group), Instant::now());
        loop {
            match self.api.request("POST", &path, Some(object)) {
                (201, stored) => return Ok(stored),
                (400 | 422, refusal) => return Err(refusal),
                (404, _) if start.elapsed() < PATIENCE => std::thread::sleep(Duration::from_millis(50)),
                (status, reply) => panic!("{status}: {reply}"),
            }
        }
    }
}

/// Each field that a refusal names, with the message.
pub fn causes(refusal: &Value) -> impl Iterator<Item = (&str, &str)> {
    let causes = refusal["details"]["causes"].as_array().into_iter().flatten();
    causes.map(|cause| (cause["field"].as_str().unwrap_or_default(), cause["message"].as_str().unwrap_or_default()))
}

pub fn judge(validator: &Validator, schema: &Value, object: &Value) -> (Value, Verdict) {
    let mut stored = object.clone();
    prune(&mut stored, schema);
    apply_defaults(&mut stored, schema);
    let verdict = validator.check(&stored);
    (stored, verdict)
}
