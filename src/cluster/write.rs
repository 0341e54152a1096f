//! Requests that change something, or would.

use http::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::error::is_telling;
use super::transport::backoff;
use super::{Absent, ApiResult, Cluster, Fence, Request, Target, View, Warnings};
use crate::object::managed::HELM;
use crate::object::merge::merge_patch;
use crate::object::{Fields, set};

const JSON: &str = "application/json";

pub enum Patch<'a> {
    Merge(&'a Value),
    /// A forced server-side apply.
    Apply(&'a Value),
}

/// What becomes of an object's children when it is deleted.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Propagation {
    Background,
    Orphan,
}

/// Makes writes. Planners get one that only rehearses them.
#[derive(Clone)]
pub struct Writer {
    view: View,
    /// `None` for dry runs.
    fence: Option<Fence>,
    warnings: Warnings,
    audit: Option<fn(&Target)>,
    manager: &'static str,
    validation: &'static str,
    is_impatient: bool,
}

impl Cluster {
    /// For the runner alone.
    pub(crate) fn writer(&self, fence: Fence) -> Writer {
        Writer { fence: Some(fence), ..self.view().dry_run() }
    }
}

impl View {
    pub fn dry_run(&self) -> Writer {
        Writer {
            view: self.clone(),
            fence: None,
            warnings: Warnings::default(),
            audit: None,
            manager: HELM,
            validation: "",
            is_impatient: false,
        }
    }
}

impl Writer {
    pub fn as_manager(&self, manager: &'static str) -> Self {
        Self { manager, ..self.clone() }
    }

    /// It adds the server's warnings to `warnings`, and shows `audit` each target first.
    pub fn observed(self, warnings: &Warnings, audit: fn(&Target)) -> Self {
        Self { warnings: warnings.clone(), audit: Some(audit), ..self }
    }

    /// What the server has warned this writer of, and its copies.
    pub fn warnings(&self) -> Vec<String> {
        self.warnings
            .lock()
            .unwrap_or_else(std::sync::PoisonError::into_inner)
            .iter()
            .filter(|it| is_telling(it))
            .cloned()
            .collect()
    }

    /// Unknown fields become an error.
    pub fn strict(&self) -> Self {
        Self { validation: "Strict", ..self.clone() }
    }

    /// For dry runs that are not worth waiting for a webhook.
    pub fn impatient(&self) -> Self {
        Self { is_impatient: true, ..self.clone() }
    }

    pub async fn create(&self, target: &Target, object: &Value) -> ApiResult<Value> {
        self.write(target, Request::new(Method::POST, target.resource.path(&target.namespace)).body(JSON, object)).await
    }

    pub async fn replace(&self, target: &Target, subresource: &str, object: &Value) -> ApiResult<Value> {
        self.write(target, Request::new(Method::PUT, path(target, subresource)).body(JSON, object)).await
    }

    pub async fn patch(&self, target: &Target, subresource: &str, patch: Patch<'_>) -> ApiResult<Value> {
        let request = Request::new(Method::PATCH, path(target, subresource));
        match patch {
            Patch::Merge(patch) => self.write(target, request.body("application/merge-patch+json", patch)).await,
            Patch::Apply(object) => {
                // An apply refuses unknown fields in any case. To warn, the server would parse it a second time.
                let validation = if self.validation.is_empty() { "Ignore" } else { self.validation };
                let request = request.body("application/apply-patch+yaml", object).query("force", "true");
                Self { validation, ..self.clone() }.write(target, request).await
            }
        }
    }

    /// Turns `live` into `wanted`, unless somebody has written to it since it was read.
    pub async fn rewrite(&self, target: &Target, subresource: &str, live: &Value, wanted: &Value) -> ApiResult<Value> {
        if live == wanted {
            return Ok(live.clone());
        }
        let mut patch = merge_patch(live, wanted);
        let mut patched = live.clone();
        json_patch::merge(&mut patched, &patch);
        if patched != *wanted {
            // A merge patch cannot say null.
            return self.replace(target, subresource, wanted).await;
        }
        set(&mut patch, &["metadata", "resourceVersion"], live.resource_version());
        self.patch(target, subresource, Patch::Merge(&patch)).await
    }

    /// Deletes the object with this uid. It is no error if that one has gone already.
    pub async fn delete(&self, target: &Target, uid: &str, propagation: Propagation) -> ApiResult<()> {
        match self.delete_if(target, json!({"uid": uid}), propagation).await {
            Err(error) if error.is_other_uid() => Ok(()),
            other => other,
        }
    }

    /// Deletes the object, and gives a conflict if it does not meet the preconditions.
    pub async fn delete_if(&self, target: &Target, preconditions: Value, propagation: Propagation) -> ApiResult<()> {
        let mut options = json!({"propagationPolicy": propagation, "preconditions": preconditions});
        if self.fence.is_none() {
            // With a body, the server reads no option from the query.
            options["dryRun"] = json!(["All"]);
        }
        let request = self.guarded(target, Request::new(Method::DELETE, target.path()).body(JSON, &options));
        self.view.live()?.send(&request).await.or_absent().map(drop)
    }

    /// Asks once for the pod with this uid to go, which its budget may refuse. It is no error if it has gone already.
    pub async fn evict(&self, pod: &Target, uid: &str) -> ApiResult<()> {
        let eviction = json!({
            "apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name, "namespace": pod.namespace},
            "deleteOptions": {"preconditions": {"uid": uid}},
        });
        let request = Request::new(Method::POST, path(pod, "eviction")).body(JSON, &eviction).once();
        match self.view.live()?.send(&self.guarded(pod, request)).await {
            Err(error) if error.is_not_found() => Ok(()),
            other => other.map(drop),
        }
    }

    async fn write(&self, target: &Target, request: Request) -> ApiResult<Value> {
        let request = request.query("fieldManager", self.manager).query("fieldValidation", self.validation);
        let request = if self.is_impatient { request.impatient() } else { request };
        self.view.live()?.json(self.guarded(target, request)).await
    }

    fn guarded(&self, target: &Target, request: Request) -> Request {
        self.audit.inspect(|audit| audit(target));
        let request = request.noting(&self.warnings);
        match &self.fence {
            Some(fence) => request.behind(fence),
            None => request.query("dryRun", "All"),
        }
    }

    /// Repeats a read-modify-write for as long as others get in between, within reason.
    pub async fn until_no_conflict<T, F: Future<Output = ApiResult<T>>>(
        mut attempt: impl FnMut(u32) -> F,
    ) -> ApiResult<T> {
        let mut conflicts = 0;
        loop {
            match attempt(conflicts).await {
                Err(error) if error.is_conflict() && conflicts < 10 => conflicts += 1,
                other => return other,
            }
            tokio::time::sleep(backoff(conflicts - 1)).await;
        }
    }
}

fn path(target: &Target, subresource: &str) -> String {
    if subresource.is_empty() { target.path() } else { format!("{}/{subresource}", target.path()) }
}
