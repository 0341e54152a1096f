//! From a webhook to the Service and the pods behind it.

use serde_json::Value;

use super::{ApiResult, Listing, Resource, Target, View};
use crate::Error;
use crate::base::error::Unanswered;
use crate::base::text::some_of;
use crate::object::ready::troubles;
use crate::object::webhook::Webhook;
use crate::object::{Fields, ObjectId};

/// What is behind a Service.
#[derive(Debug, Clone)]
pub struct Backend {
    pub id: ObjectId,
    pub service: Option<Value>,
    /// Those that it selects, and that have not ended.
    pub pods: Vec<Value>,
}

impl Backend {
    pub fn ready_pods(&self) -> impl Iterator<Item = &Value> {
        self.pods.iter().filter(|pod| pod.holds("Ready") && !pod.is_terminating())
    }

    /// One without a selector has its endpoints from elsewhere, and is not known to be down.
    pub fn is_down(&self) -> bool {
        self.service.as_ref().is_none_or(|service| service.at("/spec/selector").is_object())
            && self.ready_pods().next().is_none()
    }

    /// Why it may not answer, with the pods to look at.
    pub fn state(&self) -> String {
        let trouble = |pod: &Value| Some(format!("pod {}: {}", pod.name(), troubles(pod).next()?));
        let names = some_of(self.pods.iter().map(Value::name), 3);
        let state = match self.pods.iter().find_map(trouble) {
            _ if self.service.is_none() => "does not exist".into(),
            Some(trouble) => format!("leads to {trouble}"),
            None if self.pods.is_empty() => "selects no pod".into(),
            None if self.is_down() => format!("has no ready pod among {names}"),
            None => format!("has ready pods ({names}); check the webhook's path and certificate"),
        };
        format!("{} {state}", self.id)
    }
}

impl View {
    pub async fn backend(&self, id: &ObjectId) -> ApiResult<Backend> {
        let service = self.get(&Resource::core("Service").target(&id.namespace, &id.name)).await?;
        let labels = service.iter().flat_map(|service| service.entries("/spec/selector"));
        let selector = labels.map(|(key, value)| format!("{key}={}", value.text(""))).collect::<Vec<_>>().join(",");
        let listing = Listing::of(&Resource::pods()).within(&id.namespace).labelled(&selector);
        let lives = |pod: &Value| !matches!(pod.text("/status/phase"), "Succeeded" | "Failed");
        let pods = if selector.is_empty() { Vec::new() } else { self.list_where(&listing, lives).await? };
        Ok(Backend { id: id.clone(), service, pods })
    }

    /// The live webhook configurations that have such a webhook.
    pub async fn webhook_configurations(&self, is_wanted: impl Fn(Webhook) -> bool) -> ApiResult<Vec<(Target, Value)>> {
        let has_one = |live: &Value| Webhook::all_of(live).any(&is_wanted);
        let [mutating, validating] = Resource::webhook_configurations().map(|resource| async move {
            let found = self.list_where(&Listing::of(&resource).impatient(), has_one).await?;
            ApiResult::Ok(found.into_iter().map(|live| (resource.target_of(&live), live)).collect::<Vec<_>>())
        });
        Ok(<[_; 2]>::from(futures::try_join!(mutating, validating)?).concat())
    }

    /// `None` if that cannot be read, or the webhook has a URL.
    pub(crate) async fn backend_of(&self, webhook: &Unanswered) -> Option<Backend> {
        let service = match &webhook.service {
            Some((namespace, name)) => Resource::core("Service").target(namespace, name).id(),
            None => {
                webhook.name.as_ref()?;
                let found = self.webhook_configurations(|it| it.is(webhook)).await.ok()?;
                Webhook::all_of(&found.first()?.1).find(|it| it.is(webhook))?.service()?
            }
        };
        self.backend(&service).await.ok()
    }

    /// Adds what is behind the webhook, to an error that came of one.
    pub async fn explain(&self, error: Error) -> Error {
        let Some(webhook) = error.unanswered() else { return error };
        match self.backend_of(webhook).await.map(|backend| backend.state()) {
            Some(state) if !error.to_string().contains(&state) => {
                let message = format!("{error}\n{state}");
                error.with_message(message)
            }
            _ => error,
        }
    }
}
