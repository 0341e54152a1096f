//! What stays behind, and counts on a release being where it is. Nothing but its owner can fix it, so it is named.

use std::collections::{BTreeSet, HashSet};

use futures::future::join_all;
use regex::Regex;
use serde_json::Value;

use super::inventory::{Inventory, Item, Relation};
use crate::base::text::{count, some_of};
use crate::cluster::{Discovery, Listing, Resource, View};
use crate::crd::Crd;
use crate::graph::{self, scale_target};
use crate::object::leaves::leaves_where;
use crate::object::pod::containers;
use crate::object::selector::selects;
use crate::object::service::load_balancer_addresses;
use crate::object::workload::pod_template;
use crate::object::{Fields, ObjectId, is_built_in};
use crate::ops::release::Survey;
use crate::plan::{Code, Finding, Severity};

/// Tells whether a text calls one of some Services by its old name.
pub struct Hosts {
    qualified: Regex,
    /// As it is written within their own namespace.
    short: Regex,
    namespaces: BTreeSet<String>,
}

impl Hosts {
    pub fn of(services: &[ObjectId]) -> Option<Self> {
        let any = |name: fn(&ObjectId) -> String| {
            Vec::from_iter(services.iter().map(|id| regex::escape(&name(id)))).join("|")
        };
        let (long, short) = (any(|id| format!("{}.{}", id.name, id.namespace)), any(|id| id.name.clone()));
        Some(Self {
            qualified: Regex::new(&format!(r"(^|[^\w-])({long})(\.svc|$|[^\w.-])"))
                .ok()
                .filter(|_| !services.is_empty())?,
            short: Regex::new(&format!(
                r"(://|@)({short})($|[:/])|(^|[\s,=])({short}):\d\d|(?i:host|addr|server)\w*[=:] ?({short})(?m:$)"
            ))
            .ok()?,
            namespaces: services.iter().map(|id| id.namespace.clone()).collect(),
        })
    }

    pub fn are_called_by(&self, object: &Value) -> bool {
        let is_near = self.namespaces.contains(object.namespace());
        let calls = |text: &str| self.qualified.is_match(text) || (is_near && self.short.is_match(text));
        let Some(pod) = pod_template(object) else {
            let texts = ["data", "spec"].into_iter().flat_map(|key| leaves_where(&object[key], Value::is_string));
            return texts.into_iter().any(|(_, text)| calls(text.text("")));
        };
        containers(pod).any(|container| {
            let mut words = container.items("/command").iter().chain(container.items("/args"));
            words.any(|word| calls(word.text("")))
                || container
                    .items("/env")
                    .iter()
                    .any(|it| calls(&format!("{}={}", it.text("/name"), it.text("/value"))))
        })
    }
}

pub struct Neighbours<'a> {
    pub view: &'a View,
    pub discovery: &'a Discovery,
    pub survey: &'a Survey,
    pub inventory: &'a Inventory,
    /// The namespace that is left.
    pub namespace: &'a str,
    /// What does not stay as it is.
    pub moving: &'a HashSet<ObjectId>,
}

impl Neighbours<'_> {
    /// The objects of these kinds that stay and are wanted, and a finding for the kinds that cannot be listed.
    async fn among(
        &self,
        kinds: &[(&str, &str)],
        namespace: &str,
        what: &str,
        is_wanted: impl Fn(&Value) -> bool,
    ) -> (Vec<ObjectId>, Option<Finding>) {
        let (found, unknown) = self.objects_among(kinds, namespace, what, is_wanted).await;
        (found.iter().map(ObjectId::of).collect(), unknown)
    }

    async fn objects_among(
        &self,
        kinds: &[(&str, &str)],
        namespace: &str,
        what: &str,
        is_wanted: impl Fn(&Value) -> bool,
    ) -> (Vec<Value>, Option<Finding>) {
        let kinds: Vec<_> = kinds.iter().filter_map(|(group, kind)| self.discovery.preferred(group, kind)).collect();
        let stays = |object: &Value| !self.moving.contains(&ObjectId::of(object)) && is_wanted(object);
        let list = async |kind| self.view.list_where(&Listing::of(kind).within(namespace), &stays).await;
        let (mut found, mut unlisted) = (Vec::new(), Vec::new());
        for (kind, listed) in kinds.iter().zip(join_all(Vec::from_iter(kinds.iter().map(|kind| list(kind)))).await) {
            match listed {
                Ok(objects) => found.extend(objects),
                Err(_) => unlisted.push(kind.qualified()),
            }
        }
        (
            found,
            (!unlisted.is_empty()).then(|| Finding::not_checked(what, format!("cannot list {}", some_of(unlisted, 4)))),
        )
    }

    pub async fn all(&self, leaves_namespace: bool) -> Vec<Finding> {
        let mut findings = [self.clients().await, self.readers().await, self.ingresses().await].concat();
        if leaves_namespace {
            findings.extend([self.guardians().await, self.admitters().await].concat());
            findings.extend(self.resources().await);
        }
        findings
    }

    async fn clients(&self) -> Vec<Finding> {
        let Inventory { items, remade, .. } = self.inventory;
        let gone = items.iter().map(|it| &it.from).chain(remade.iter().map(|(target, _)| target));
        let services: Vec<_> = gone.map(|it| it.id()).filter(|id| id.is("", "Service")).collect();
        let Some(hosts) = Hosts::of(&services) else { return Vec::new() };
        let kinds = [
            ("apps", "Deployment"),
            ("apps", "StatefulSet"),
            ("apps", "DaemonSet"),
            ("batch", "CronJob"),
            ("", "ConfigMap"),
            ("", "Service"),
        ];
        let (mut clients, unknown) =
            self.among(&kinds, "", "who calls its Services by name", |it| hosts.are_called_by(it)).await;
        let own = self.survey.items.iter().map(|item| &item.apply.object).filter(|it| !ObjectId::of(it).is_crd());
        let calls_far = |it: &&Value| hosts.qualified.is_match(&it.to_string());
        clients.extend(own.filter(calls_far).map(ObjectId::of));
        let is_copied_as_it_is =
            |it: &&Item| it.is_copied && it.relation != Relation::Rendered && it.live.kind() == "ConfigMap";
        let copies = items.iter().filter(is_copied_as_it_is);
        clients.extend(copies.filter(|it| hosts.qualified.is_match(&it.live["data"].to_string())).map(|it| it.to.id()));
        let message = format!(
            "the old names of {} stop resolving, and are in {}",
            some_of(services.iter(), 2),
            some_of(&clients, 5)
        );
        let hint = "give those the new names, or leave a Service of the type ExternalName in the old place";
        (!clients.is_empty())
            .then(|| Finding::new(Code::StillInUse, message, hint).about(clients))
            .into_iter()
            .chain(unknown)
            .collect()
    }

    /// What is of cluster scope, and names a Secret that goes.
    async fn readers(&self) -> Vec<Finding> {
        let pruned = self.survey.pruned.iter().map(|it| it.target.id());
        let withdrawn = self.inventory.items.iter().filter(|it| it.is_deleted).map(|it| it.from.id());
        let secrets: BTreeSet<_> = pruned.chain(withdrawn).filter(|id| id.is("", "Secret")).collect();
        if secrets.is_empty() {
            return Vec::new();
        }
        let custom = self.discovery.listable().into_iter().filter(|it| !it.namespaced && !is_built_in(&it.group));
        let kinds = custom.map(|it| (&*it.group, &*it.kind));
        let kinds: Vec<_> = kinds.chain([("", "PersistentVolume"), ("storage.k8s.io", "StorageClass")]).collect();
        let named = |it: &Value| BTreeSet::from_iter(graph::names(it).into_iter().chain(class_secrets(it)));
        let what = "what of cluster scope names its Secrets";
        let (readers, unknown) = self.objects_among(&kinds, "", what, |it| !named(it).is_disjoint(&secrets)).await;
        let finding = |secret: &ObjectId| {
            let readers = readers.iter().filter(|it| named(it).contains(secret)).map(ObjectId::of);
            let readers = Some(some_of(readers, 3)).filter(|all| !all.is_empty())?;
            let hint = "annotate it with helm.sh/resource-policy=keep, and it is copied and stays too";
            let finding =
                Finding::new(Code::RequirementUnmet, format!("{secret} goes, and is named by {readers}"), hint);
            Some(finding.about([secret]).or_waive("deletes it", ""))
        };
        secrets.iter().filter_map(finding).chain(unknown).collect()
    }

    /// An address that nothing else has may be the Ingress's own. A controller that makes a load balancer for each sets a finalizer.
    async fn ingresses(&self) -> Vec<Finding> {
        let Inventory { items, remade, .. } = self.inventory;
        let gone = self.survey.pruned.iter().map(|it| &it.live).chain(remade.iter().map(|(_, live)| live));
        let gone = gone.chain(items.iter().filter(|it| it.is_deleted).map(|it| &it.live));
        let gone: Vec<_> = gone.filter(|it| it.kind() == "Ingress" && !addresses(it).is_empty()).collect();
        let held: BTreeSet<_> = gone.iter().flat_map(|it| addresses(it)).collect();
        let kinds = if gone.is_empty() { &[][..] } else { &[("", "Service"), ("networking.k8s.io", "Ingress")] };
        let (sharers, _) = self.objects_among(kinds, "", "", |it| !addresses(it).is_disjoint(&held)).await;
        let shared: BTreeSet<_> = sharers.iter().flat_map(addresses).collect();
        let finding = |ingress: &Value| {
            let (id, own) = (ObjectId::of(ingress), some_of(addresses(ingress).difference(&shared), 3));
            let message = format!("{id} gives up {own}, and its successor may get another");
            let finding = Finding::new(Code::AddressLost, message, "have the new one ask for that address").about([id]);
            (!own.is_empty()).then(|| match ingress.items("/metadata/finalizers") {
                [] => finding.at(Severity::Warning),
                _ => finding.or_waive("gives it up", ""),
            })
        };
        gone.into_iter().filter_map(finding).collect()
    }

    fn pods(&self) -> Vec<&Value> {
        let pruned = self.survey.pruned.iter().map(|it| &it.live);
        let workloads = pruned.chain(self.inventory.remade.iter().map(|(_, live)| live));
        workloads.filter(|it| it.namespace() == self.namespace).filter_map(pod_template).collect()
    }

    /// Network policies that let the pods through by their namespace's name.
    async fn admitters(&self) -> Vec<Finding> {
        let pods = self.pods();
        let is_them = |peer: &Value| {
            let texts = leaves_where(&peer["namespaceSelector"], Value::is_string);
            texts.iter().any(|(_, text)| **text == *self.namespace)
                && pods.iter().any(|pod| peer["podSelector"].is_null() || selects(&peer["podSelector"], pod))
        };
        let admits = |policy: &Value| {
            let rules = policy.items("/spec/ingress").iter().chain(policy.items("/spec/egress"));
            rules.flat_map(|rule| rule.items("/from").iter().chain(rule.items("/to"))).any(is_them)
        };
        let kinds = if pods.is_empty() { &[][..] } else { &[("networking.k8s.io", "NetworkPolicy")] };
        let (ids, unknown) = self.among(kinds, "", "which network policies name its namespace", admits).await;
        let message = format!("the pods are chosen by their old namespace's name in {}", some_of(&ids, 3));
        let finding = (!ids.is_empty()).then(|| Finding::new(Code::StillInUse, message, "add the new one there first"));
        finding.map(|it| it.about(ids)).into_iter().chain(unknown).collect()
    }

    /// Policies, budgets and autoscalers of the pods that leave the namespace.
    async fn guardians(&self) -> Vec<Finding> {
        let pods = self.pods();
        let is_about_them = |it: &Value| {
            pods.iter().any(|pod| selects(it.at("/spec/podSelector"), pod) || selects(it.at("/spec/selector"), pod))
                || scale_target(it).is_some_and(|id| self.moving.contains(&id))
        };
        let kinds = [
            ("networking.k8s.io", "NetworkPolicy"),
            ("policy", "PodDisruptionBudget"),
            ("autoscaling", "HorizontalPodAutoscaler"),
        ];
        let kinds = if pods.is_empty() { &[][..] } else { &kinds };
        let (ids, unknown) = self.among(kinds, self.namespace, "what guards or scales its pods", is_about_them).await;
        let message = format!("the new pods are no longer under {}", some_of(&ids, 3));
        let finding =
            (!ids.is_empty()).then(|| Finding::new(Code::ObjectKept, message, "--include KIND/NAME takes one along"));
        finding.map(|it| it.at(Severity::Warning).about(ids)).into_iter().chain(unknown).collect()
    }

    /// An operator may watch only its own namespace.
    async fn resources(&self) -> Option<Finding> {
        let crds = self.survey.crds.iter().filter_map(|name| self.survey.live.get(&ObjectId::crd(name)));
        let mut ids = Vec::new();
        for crd in crds.map(Crd).filter(|crd| crd.resource("").namespaced) {
            let listing = Listing::of(&crd.resource(crd.storage())).within(self.namespace).metadata_only();
            let stays = |it: &Value| it.owners().is_empty() && !self.moving.contains(&ObjectId::of(it));
            // The backup stops at what cannot be listed.
            ids.extend(self.view.list_where(&listing, stays).await.unwrap_or_default().iter().map(ObjectId::of));
        }
        let hint = format!(
            "if the operator watches only its own namespace, take them along, as with --include '{}/*'",
            ids.first()?.kind
        );
        let message = format!(
            "{} of its CRDs, not rendered by it, stay behind: {}",
            count(ids.len(), "object"),
            some_of(&ids, 3)
        );
        Some(Finding::new(Code::ObjectKept, message, hint).at(Severity::Warning).about_many(&ids))
    }
}

fn addresses(object: &Value) -> BTreeSet<&str> {
    load_balancer_addresses(object).collect()
}

/// Those that a StorageClass hands to its driver.
fn class_secrets(class: &Value) -> impl Iterator<Item = ObjectId> {
    class.entries("/parameters").filter_map(|(key, name)| {
        let namespace = &class["parameters"][format!("{}-secret-namespace", key.strip_suffix("-secret-name")?)];
        Some(Resource::core("Secret").target(namespace.as_str()?, name.as_str()?).id())
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::plan::samples::*;

    #[test]
    fn a_service_is_called_by_its_host_name_and_not_by_any_word_like_it() {
        let service = ObjectId::of(&object("v1", "Service", "db", json!({})));
        let hosts = Hosts::of(&[service]).unwrap();
        for (namespace, name, value, expected) in [
            ("far", "URL", "postgres://db.shop.svc.cluster.local/x", true),
            ("far", "URL", "db.shop:5432", true),
            ("far", "URL", "db-0.db.shop", true),
            ("far", "URL", "my-db.shop.svc", false),
            ("far", "URL", "https://db.shop.example.com", false),
            ("far", "DB_HOST", "db", false),
            ("shop", "DB_HOST", "db", true),
            ("shop", "URL", "me:secret@db:5432", true),
            ("shop", "KIND", "db", false),
        ] {
            let mut app = deployment("app", "db:16");
            app["metadata"]["namespace"] = namespace.into();
            app["spec"]["template"]["spec"]["containers"][0]["env"] = json!([{"name": name, "value": value}]);
            assert_eq!(hosts.are_called_by(&app), expected, "{name}={value} in {namespace}");
        }
    }
}
