//! Tries admission webhooks, each by the dry run of a request that its rules and selectors take.

use futures::future::join_all;
use serde_json::{Value, json};

use super::webhooks::is_failure;
use crate::base::error::Read;
use crate::base::text::some_of;
use crate::cluster::{ApiError, Discovery, ErrorKind, Listing, Patch, Resource, Target};
use crate::object::selector::selects;
use crate::object::webhook::Webhook;
use crate::object::{Fields, ObjectId, set, take};
use crate::plan::{Code, Finding, Severity};
use crate::runner::Run;
use crate::{Error, Result};

/// How many kinds of a webhook's rules are tried, and how many objects of each are looked through.
const KINDS: usize = 3;
const OBJECTS: usize = 20;

enum Trial {
    Answered,
    /// Nothing that could be sent is sure to reach it.
    Untried,
    /// No request can: the cluster lacks its kinds.
    Idle,
    Failed(Error),
}

/// The runner repeats this for as long as a webhook may be coming up.
pub async fn try_out(run: &Run, configuration: &Target, services: &[ObjectId]) -> Result<()> {
    let live = match run.view.read(configuration).await {
        Read::Known(live) => live,
        Read::Absent => return Ok(()),
        Read::Unknown(why) => {
            run.report(Finding::not_checked(format!("whether the webhooks of {configuration} answer"), why));
            return Ok(());
        }
    };
    let discovery = run.discovery(|_| false).await?;
    let is_mutating = live.kind().starts_with("Mutating");
    let namespaces = run.view.list(&Listing::of(&Resource::namespaces()).metadata_only().impatient()).await;
    let mut namespaces = namespaces.unwrap_or_default();
    namespaces.sort_by_key(|it| services.iter().all(|service| service.namespace != it.name()));
    let own: Vec<_> =
        Webhook::all_of(&live).filter(|it| it.service().is_some_and(|id| services.contains(&id))).collect();
    let trials =
        own.iter().map(|&webhook| Sender { run, webhook, is_mutating, namespaces: &namespaces }.send(&discovery));
    let mut untried = Vec::new();
    for (webhook, trial) in own.iter().zip(join_all(trials.collect::<Vec<_>>()).await) {
        match trial {
            Trial::Failed(error) if is_failure(run, &error, services).await => {
                return Err(error.context(format!("webhook {} does not answer", webhook.name())));
            }
            Trial::Untried => untried.push(webhook.name()),
            Trial::Answered | Trial::Idle | Trial::Failed(_) => {}
        }
    }
    if !untried.is_empty() {
        let message =
            format!("no dry run shows whether these webhooks of {configuration} answer: {}", some_of(untried, 3));
        run.report(Finding::new(Code::NotVerified, message, "").at(Severity::Note).about([configuration]));
    }
    Ok(())
}

struct Sender<'a> {
    run: &'a Run,
    webhook: Webhook<'a>,
    is_mutating: bool,
    /// The webhook's own comes first. There are none if they cannot be listed.
    namespaces: &'a [Value],
}

impl Sender<'_> {
    async fn send(self, discovery: &Discovery) -> Trial {
        let kinds = kinds_for(self.webhook, discovery);
        if kinds.is_empty() {
            return Trial::Idle;
        }
        // The server hides the failure of one that it may pass by.
        for (resource, operations) in kinds.iter().take(KINDS).filter(|_| self.webhook.fails_closed()) {
            match self.send_as(resource, *operations).await {
                Trial::Untried => {}
                // Its conditions may have left the request out.
                Trial::Answered if !self.webhook.0.items("/matchConditions").is_empty() => {}
                trial => return trial,
            }
        }
        Trial::Untried
    }

    fn takes(&self, selector: &str, object: &Value) -> bool {
        self.webhook.0[selector].is_null() || selects(&self.webhook.0[selector], object)
    }

    async fn send_as(&self, resource: &Resource, [creates, updates]: [bool; 2]) -> Trial {
        let takes_all = self.webhook.0.entries("/namespaceSelector").next().is_none();
        let mut homes: Vec<_> =
            self.namespaces.iter().filter(|it| self.takes("namespaceSelector", it)).map(Value::name).collect();
        let own = self.webhook.service().map(|id| id.namespace).unwrap_or_default();
        if homes.is_empty() && takes_all {
            homes.push(&*own);
        }
        let Some(home) = homes.first().copied().or((!resource.namespaced).then_some("")) else { return Trial::Untried };
        let is_taken = |it: &Value| {
            !it.is_terminating()
                && self.takes("objectSelector", it)
                && (!resource.namespaced || takes_all || homes.contains(&it.namespace()))
        };
        let mut sample = None;
        for namespace in [home, ""] {
            if sample.is_none() {
                let listed = self.run.view.some(&Listing::of(resource).within(namespace), OBJECTS).await;
                sample = listed.unwrap_or_default().into_iter().find(is_taken);
            }
        }
        let dry_run = self.run.view.dry_run().impatient();
        let result = match &sample {
            Some(sample) if updates => dry_run.patch(&resource.target_of(sample), "", Patch::Merge(&json!({}))).await,
            _ if creates => {
                let object = sample.as_ref().map_or_else(|| made_up(resource, home, self.webhook), copy);
                if !self.takes("objectSelector", &object) {
                    return Trial::Untried;
                }
                dry_run.create(&resource.target_of(&object), &object).await
            }
            _ => return Trial::Untried,
        };
        result.map_or_else(|error| self.judge(error, sample.is_none()), |_| Trial::Answered)
    }

    fn judge(&self, error: ApiError, is_made_up: bool) -> Trial {
        let is_its = error.webhook() == Some(self.webhook.name());
        match error.kind {
            // An object that lacks everything may crash a sound handler.
            ErrorKind::WebhookDown if is_made_up && !error.has_reached_no_handler() => Trial::Untried,
            ErrorKind::WebhookDown if is_its => Trial::Failed(error.into()),
            ErrorKind::PolicyRefusal if is_its => Trial::Answered,
            ErrorKind::AlreadyExists => Trial::Answered,
            // The server validates after it has mutated.
            _ if self.is_mutating && error.code == 422 => Trial::Answered,
            _ => Trial::Untried,
        }
    }
}

/// The served kinds that its rules name, each with whether it takes creates, and updates.
fn kinds_for(webhook: Webhook, discovery: &Discovery) -> Vec<(Resource, [bool; 2])> {
    let mut kinds = discovery.listable();
    kinds.retain(|it| !it.kind.ends_with("WebhookConfiguration"));
    // Of a rule for everything, this is the kind that is easiest to make up.
    kinds.sort_by_key(|it| it.kind != "ConfigMap");
    let of_rule = |rule: &Value| {
        let has = |list: &str, word: &str| rule[list].items("").iter().any(|it| it == word || it == "*" || it == "*/*");
        let named = kinds.iter().filter(|it| has("apiGroups", &it.group) && has("resources", &it.plural));
        let named = named.filter(|it| rule["scope"] != if it.namespaced { "Cluster" } else { "Namespaced" });
        let versions = named.filter_map(|kind| discovery.versions_of(kind).find(|it| has("apiVersions", &it.version)));
        versions.map(|it| (it.clone(), ["CREATE", "UPDATE"].map(|it| has("operations", it)))).collect::<Vec<_>>()
    };
    webhook.0.items("/rules").iter().flat_map(of_rule).collect()
}

fn copy(sample: &Value) -> Value {
    let mut object = crate::object::intent(sample);
    take(&mut object, &["metadata", "ownerReferences"]);
    object
}

fn made_up(resource: &Resource, namespace: &str, webhook: Webhook) -> Value {
    let metadata = json!({"name": "chartup-trial", "labels": webhook.0["objectSelector"]["matchLabels"]});
    let mut object = json!({"apiVersion": resource.api_version(), "kind": resource.kind, "metadata": metadata});
    if resource.namespaced {
        set(&mut object, &["metadata", "namespace"], namespace);
    }
    if *resource == Resource::pods() {
        object["spec"] = json!({"containers": [{"name": "trial", "image": "trial.invalid/none:1"}]});
    } else if !crate::object::is_built_in(&resource.group) {
        object["spec"] = json!({});
    }
    object
}
