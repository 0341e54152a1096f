//! Admission and conversion webhooks, and the match conditions by which one is set aside for some requests.

use serde_json::{Value, json};

use super::{Fields, ObjectId, take};
use crate::base::error::Unanswered;

/// Starts the names of our match conditions.
const OURS: &str = "chartup/";

/// An item of a configuration's `webhooks`, or a CRD's `conversion.webhook`.
#[derive(Debug, Clone, Copy)]
pub struct Webhook<'a>(pub &'a Value);

impl<'a> Webhook<'a> {
    pub fn all_of(configuration: &'a Value) -> impl Iterator<Item = Self> {
        configuration.items("/webhooks").iter().map(Self)
    }

    pub fn converting(crd: &'a Value) -> Option<Self> {
        (crd.text("/spec/conversion/strategy") == "Webhook").then(|| Self(crd.at("/spec/conversion/webhook")))
    }

    pub fn name(self) -> &'a str {
        self.0.text("/name")
    }

    /// `None` if it has a URL.
    pub fn service(self) -> Option<ObjectId> {
        let service = self.0.get("clientConfig")?.get("service")?;
        Some(ObjectId::core("Service", service.text("/namespace"), service.text("/name")))
    }

    /// Two configurations may each have a webhook of one name.
    pub(crate) fn is(self, unanswered: &Unanswered) -> bool {
        let service = self.service().map(|id| (id.namespace, id.name));
        unanswered.name.as_deref() == Some(self.name())
            && (unanswered.service.is_none() || service.is_none() || unanswered.service == service)
    }

    /// Whether a request is refused while it does not answer.
    pub fn fails_closed(self) -> bool {
        self.0["failurePolicy"] != "Ignore"
    }

    pub fn has_certificate(self) -> bool {
        // Charts leave a placeholder for the injector, such as a line end.
        self.0.text("/clientConfig/caBundle").len() > 100
    }

    /// Whether a rule is for this kind in any version. `by_wildcard` counts a rule for all groups too.
    pub fn has_rule_for(self, group: &str, plural: &str, by_wildcard: bool) -> bool {
        self.0.items("/rules").iter().any(|rule| {
            rule.items("/apiGroups").iter().any(|it| it == group || (by_wildcard && it == "*"))
                && rule.items("/resources").iter().any(|it| it == plural || it == "*" || it == "*/*")
        })
    }
}

/// The requests for which the server leaves a webhook out.
#[derive(Debug, PartialEq)]
pub enum Exemption {
    /// This user's, about these objects. An empty name stands for all of a kind, and no list for all objects.
    Writes { user: String, objects: Option<Vec<ObjectId>> },
    /// Those about the pods with these labels, what their controller keeps for them, and the endpoints of their Service.
    Pods { namespace: String, labels: Value, service: Option<String> },
}

impl Exemption {
    /// JSON's strings are CEL's too. A request leaves out the fields that are empty.
    fn condition(&self) -> Value {
        const NAMESPACE: &str = "(has(request.namespace) ? request.namespace : '')";
        let (name, terms) = match self {
            Self::Writes { user, objects } => {
                let is_named = objects.as_ref().map(|objects| {
                    let (kinds, named): (Vec<_>, Vec<_>) = objects.iter().partition(|id| id.name.is_empty());
                    let kinds = Value::from_iter(kinds.iter().map(|id| format!("{}/{}", id.group, id.kind)));
                    let spell = |id: &&ObjectId| format!("{}/{}/{}/{}", id.group, id.kind, id.namespace, id.name);
                    let (kind, named) = ("request.kind.group + '/' + request.kind.kind", Value::from_iter(named.iter().map(spell)));
                    format!("({kind} in {kinds} || has(request.name) && {kind} + '/' + {NAMESPACE} + '/' + request.name in {named})")
                });
                ("own-writes", [Some(format!("request.userInfo.username == {}", json!(user))), is_named])
            }
            Self::Pods { namespace, labels, service } => {
                let labelled = |kinds: &str, labels: &Value| {
                    let has = |(key, value): (&String, &Value)| {
                        format!(" && {0} in it.metadata.labels && it.metadata.labels[{0}] == {value}", json!(key))
                    };
                    let labels: String = labels.entries("").map(has).collect();
                    format!(
                        "request.resource.resource in [{kinds}] && [object, oldObject].exists(it, it != null && has(it.metadata.labels){labels})"
                    )
                };
                let mut its = vec![labelled("'pods', 'replicasets', 'controllerrevisions'", labels)];
                if let Some(name) = service {
                    its.push(labelled("'endpointslices'", &json!({"kubernetes.io/service-name": name})));
                    its.push(format!(
                        "request.resource.resource == 'endpoints' && has(request.name) && request.name == {}",
                        json!(name)
                    ));
                }
                let name = if service.is_some() { "own-pods" } else { "job-pods" };
                (name, [Some(format!("{NAMESPACE} == {}", json!(namespace))), Some(format!("({})", its.join(" || ")))])
            }
        };
        let terms: Vec<_> = terms.into_iter().flatten().collect();
        json!({"name": format!("{OURS}{name}"), "expression": format!("!({})", terms.join(" && "))})
    }

    /// Gives it to some of a configuration's webhooks.
    pub fn add_to(&self, configuration: &mut Value, is_meant: impl Fn(Webhook) -> bool) {
        let condition = self.condition();
        for webhook in webhooks_mut(configuration).filter(|webhook| is_meant(Webhook(webhook))) {
            let others = webhook.items("/matchConditions").iter().filter(|it| it["name"] != condition["name"]);
            webhook["matchConditions"] = others.chain([&condition]).cloned().collect();
        }
    }

    /// Takes them all out of a configuration, and tells whether it had any.
    pub fn remove_all(configuration: &mut Value) -> bool {
        let is_ours = |condition: &Value| condition.text("/name").starts_with(OURS);
        let mut had_any = false;
        for webhook in webhooks_mut(configuration).filter(|it| it.items("/matchConditions").iter().any(is_ours)) {
            had_any = true;
            let all = take(webhook, &["matchConditions"]).unwrap_or_default();
            let others: Vec<_> = all.items("").iter().filter(|it| !is_ours(it)).cloned().collect();
            if !others.is_empty() {
                webhook["matchConditions"] = others.into();
            }
        }
        had_any
    }
}

fn webhooks_mut(configuration: &mut Value) -> impl Iterator<Item = &mut Value> {
    configuration.get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exemption_goes_to_one_webhook_and_leaves_no_trace() {
        let own = json!([{"name": "theirs", "expression": "true"}]);
        let before = json!({"webhooks": [{"name": "a"}, {"name": "b", "matchConditions": own}, {"name": "c"}]});
        let mut configuration = before.clone();
        for user in ["first", "second"] {
            Exemption::Writes { user: user.into(), objects: None }.add_to(&mut configuration, |it| it.name() != "c");
        }
        let counts: Vec<_> = Webhook::all_of(&configuration).map(|it| it.0.items("/matchConditions").len()).collect();
        assert_eq!(counts, [1, 2, 0]);
        assert!(Exemption::remove_all(&mut configuration) && !Exemption::remove_all(&mut configuration));
        assert_eq!(configuration, before);
    }
}
