//! Asks the server which of many rights the user lacks.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use serde_json::json;

use super::{ApiResult, Resource, Target, View};
use crate::object::Fields;

/// A verb, a kind and a namespace.
pub type Need = (&'static str, Resource, String);

/// Each need with the names concerned. An empty name stands for the collection.
#[derive(Default)]
pub struct Needs(BTreeMap<Need, BTreeSet<String>>);

impl Needs {
    /// A verb may name a subresource, as in `patch status`.
    pub fn add(&mut self, verbs: &[&'static str], target: &Target) {
        for verb in verbs {
            self.0
                .entry((verb, target.resource.clone(), target.namespace.clone()))
                .or_default()
                .insert(target.name.clone());
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Need> {
        self.0.keys()
    }

    pub fn targets(&self, need: &Need) -> impl Iterator<Item = Target> {
        self.0.get(need).into_iter().flatten().filter(|name| !name.is_empty()).map(|name| need.1.target(&need.2, name))
    }
}

impl View {
    /// Whether RBAC lets the user do this. The review is sent as a dry run, so that a plan makes no other request.
    async fn may(&self, verb: &str, target: &Target, subresource: &str) -> ApiResult<bool> {
        let (group, kind) = ("authorization.k8s.io", "SelfSubjectAccessReview");
        let reviews = Resource::new(group, "v1", kind, "selfsubjectaccessreviews", false);
        let review = json!({"apiVersion": reviews.api_version(), "kind": kind, "spec": {"resourceAttributes": {
            "verb": verb, "group": target.resource.group, "resource": target.resource.plural,
            "subresource": subresource, "namespace": target.namespace, "name": target.name,
        }}});
        Ok(self.dry_run().create(&reviews.target("", ""), &review).await?["status"]["allowed"] == true)
    }

    /// The name by which the server knows the user.
    pub async fn user(&self) -> ApiResult<String> {
        let kind = "SelfSubjectReview";
        let reviews = Resource::new("authentication.k8s.io", "v1", kind, "selfsubjectreviews", false);
        let review = json!({"apiVersion": reviews.api_version(), "kind": kind});
        Ok(self.dry_run().create(&reviews.target("", ""), &review).await?.text("/status/userInfo/username").into())
    }

    pub async fn may_do_all(&self) -> ApiResult<bool> {
        self.may("*", &Resource::new("*", "", "", "*", false).target("", ""), "").await
    }

    pub async fn unmet<'a>(&self, needs: &'a Needs) -> ApiResult<Vec<&'a Need>> {
        if self.may_do_all().await? {
            return Ok(Vec::new());
        }
        let ask = |(need, names): (&'a Need, &'a BTreeSet<String>)| async move {
            let (verb, resource, namespace) = need;
            let (verb, subresource) = verb.split_once(' ').unwrap_or((verb, ""));
            if self.may(verb, &resource.target(namespace, ""), subresource).await? {
                return Ok(None);
            }
            // A role may name its objects.
            for name in names {
                if name.is_empty() || !self.may(verb, &resource.target(namespace, name), subresource).await? {
                    return Ok(Some(need));
                }
            }
            Ok(None)
        };
        join_all(needs.0.iter().map(ask).collect::<Vec<_>>())
            .await
            .into_iter()
            .filter_map(ApiResult::transpose)
            .collect()
    }
}
