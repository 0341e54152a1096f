//! The edges that can be read from the objects themselves.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::mounts::mounts;
use crate::object::leaves::{Segment, leaves_where};
use crate::object::selector::has_labels;
use crate::object::workload::{pod_template, split_image};
use crate::object::{Fields, ObjectId, is_built_in, split_api_version};

/// Some objects as they are, or as they will be.
#[derive(Default)]
pub struct Graph<'a>(BTreeMap<ObjectId, &'a Value>);

impl<'a> FromIterator<&'a Value> for Graph<'a> {
    fn from_iter<I: IntoIterator<Item = &'a Value>>(objects: I) -> Self {
        Self(objects.into_iter().map(|object| (ObjectId::of(object), object)).collect())
    }
}

impl<'a> Graph<'a> {
    pub fn get(&self, id: &ObjectId) -> Option<&'a Value> {
        self.0.get(id).copied()
    }

    pub fn objects(&self) -> impl Iterator<Item = (&ObjectId, &'a Value)> {
        self.0.iter().map(|(id, object)| (id, *object))
    }

    /// All that has pods, but for Jobs, which are not there to stay.
    pub fn workloads(&self) -> impl Iterator<Item = (&ObjectId, &'a Value)> {
        self.objects().filter(|(id, object)| id.kind != "Job" && pod_template(object).is_some())
    }

    pub fn services(&self) -> impl Iterator<Item = (&ObjectId, &'a Value)> {
        self.objects().filter(|(id, _)| id.is("", "Service"))
    }

    /// The workloads whose pods a Service selects.
    pub fn selected_by(&self, service: &Value) -> BTreeSet<&ObjectId> {
        // The controllers add these to each pod, so no template has them.
        const ADDED: [&str; 4] = [
            "statefulset.kubernetes.io/pod-name",
            "apps.kubernetes.io/pod-index",
            "controller-revision-hash",
            "pod-template-hash",
        ];
        let selector = service.entries("/spec/selector").filter(|(key, _)| !ADDED.contains(&key.as_str()));
        let selector = Value::Object(selector.map(|(key, value)| (key.clone(), value.clone())).collect());
        let selects = |workload| {
            selector.entries("").count() > 0 && pod_template(workload).is_some_and(|pod| has_labels(pod, &selector))
        };
        self.workloads()
            .filter(|(id, workload)| id.namespace == service.namespace() && selects(workload))
            .map(|(id, _)| id)
            .collect()
    }

    /// Of some objects, those that these need, each with who does.
    pub fn users_of(&self, is_wanted: impl Fn(&ObjectId) -> bool) -> BTreeMap<ObjectId, BTreeSet<ObjectId>> {
        let mut users = BTreeMap::<_, BTreeSet<_>>::new();
        for (id, object) in &self.0 {
            for needed in needs(object).into_iter().filter(&is_wanted) {
                users.entry(needed).or_default().insert(id.clone());
            }
        }
        users
    }

    /// The workload that `after` has in place of one that it lacks, if a new one is like it.
    pub fn successor<'b>(&self, gone: &Value, after: &Graph<'b>) -> Option<&'b Value> {
        let serving = |graph: &Graph, workload: &Value| -> BTreeSet<ObjectId> {
            let services =
                graph.services().filter(|(_, service)| graph.selected_by(service).contains(&ObjectId::of(workload)));
            services.map(|(id, _)| id.clone()).collect()
        };
        let paths = |workload: &Value| -> BTreeSet<_> {
            mounts(workload).into_iter().filter(|it| it.claim.is_some()).map(|it| it.path).collect()
        };
        let image =
            |workload| pod_template(workload).map(|pod| split_image(pod.text("/spec/containers/0/image")).0.to_owned());
        let is_image_shared = self
            .workloads()
            .any(|(id, other)| id.kind != "CronJob" && after.get(id).is_some() && image(other) == image(gone));
        let likeness = |new: &Value| {
            let [old_pod, new_pod] = [gone, new].map(|workload| pod_template(workload).unwrap_or(workload));
            let [old_image, new_image] =
                [old_pod, new_pod].map(|pod| split_image(pod.text("/spec/containers/0/image")).0);
            let [old_role, new_role] = [old_pod, new_pod].map(|pod| {
                ["app", "app.kubernetes.io/name", "app.kubernetes.io/component"].map(|key| pod.label(key).to_owned())
            });
            let signs = [
                gone.name() == new.name(),
                // The parts of one product often share an image.
                old_image == new_image && old_role[2] == new_role[2] && !is_image_shared,
                old_role == new_role && !old_role.concat().is_empty(),
                !paths(gone).is_disjoint(&paths(new)),
                !serving(self, gone).is_disjoint(&serving(after, new)),
            ];
            // A job on a schedule often has the image and the labels of the server that it works for.
            let is_same_sort = (gone.kind() == "CronJob") == (new.kind() == "CronJob");
            signs.into_iter().filter(|sign| *sign && is_same_sort).count()
        };
        let arrivals =
            after.workloads().filter(|(id, _)| !self.0.contains_key(id)).map(|(_, new)| (likeness(new), new));
        let rank =
            |(signs, new): &(usize, &Value)| (*signs, std::cmp::Reverse(strsim::levenshtein(gone.name(), new.name())));
        arrivals.filter(|(signs, _)| *signs > 0).max_by_key(rank).map(|(_, new)| new)
    }
}

/// Whether others can need it so, that it is better left than pruned.
pub fn can_be_needed(id: &ObjectId) -> bool {
    id.group.is_empty() && matches!(&*id.kind, "Secret" | "ConfigMap" | "ServiceAccount" | "Service")
}

/// What an object reads, names, or is served by.
pub(super) fn needs(object: &Value) -> BTreeSet<ObjectId> {
    let local = |kind, name: &Value| ObjectId::core(kind, object.namespace(), name.text(""));
    let service = |reference: &Value| ObjectId::core("Service", reference.text("/namespace"), reference.text("/name"));
    let pulls = |holder: &Value| {
        Vec::from_iter(holder.items("/imagePullSecrets").iter().map(|it| local("Secret", &it["name"])))
    };
    let mut all = pod_references(object);
    match (object.kind(), pod_template(object)) {
        (_, Some(pod)) => {
            all.extend(["serviceAccountName", "serviceAccount"].map(|key| local("ServiceAccount", &pod["spec"][key])));
            all.extend(pulls(&pod["spec"]));
        }
        ("ServiceAccount", _) => all.extend(pulls(object)),
        ("Ingress", _) => {
            all.extend(object.items("/spec/tls").iter().map(|tls| local("Secret", &tls["secretName"])));
            let paths = object.items("/spec/rules").iter().flat_map(|rule| rule.items("/http/paths"));
            let backends = paths.map(|path| &path["backend"]).chain([object.at("/spec/defaultBackend")]);
            all.extend(backends.map(|backend| local("Service", backend.at("/service/name"))));
        }
        ("MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration", _) => {
            all.extend(object.items("/webhooks").iter().map(|webhook| service(webhook.at("/clientConfig/service"))));
        }
        ("APIService", _) => all.extend([service(object.at("/spec/service"))]),
        (crate::object::CRD_KIND, _) => {
            all.extend([service(object.at("/spec/conversion/webhook/clientConfig/service"))])
        }
        _ if !is_built_in(object.group()) => {
            all.extend(named_secrets(object).into_iter().map(|name| local("Secret", name)))
        }
        _ => {}
    }
    all.retain(|id| !id.name.is_empty());
    all
}

/// A guess, by the keys of a custom resource. A certificate's `secretName` is what it writes, and it would do so again.
fn named_secrets(resource: &Value) -> Vec<&Value> {
    let names_one = |path: &[Segment]| {
        let key = |segment: Option<&Segment>| {
            if let Some(Segment::Key(key)) = segment { key.to_lowercase() } else { String::new() }
        };
        let (last, parent) = (key(path.last()), key(path.iter().nth_back(1)));
        last.ends_with("secretname")
            || (last == "name" && ["secret", "secretref", "secretkeyref"].iter().any(|end| parent.ends_with(end)))
    };
    let texts = leaves_where(&resource["spec"], Value::is_string).into_iter();
    texts.filter(|(path, _)| resource.kind() != "Certificate" && names_one(&path.0)).map(|(_, name)| name).collect()
}

/// What an object gets its data from, optional or not, as a backup must hold it.
pub fn uses(object: &Value) -> BTreeSet<ObjectId> {
    if !is_built_in(object.group()) {
        return BTreeSet::new();
    }
    let mut all: BTreeSet<_> = references(object).into_iter().map(|(id, _)| id).chain(needs(object)).collect();
    if crate::object::claim::is_claim(object) {
        all.insert(ObjectId::core("PersistentVolume", "", object.text("/spec/volumeName")));
    }
    all.retain(|id| id.kind != "Service" && !id.name.is_empty());
    all
}

/// The Secrets, ConfigMaps and claims that a custom resource may mean, by its keys. This guesses widely, for a backup.
pub fn names(resource: &Value) -> Vec<ObjectId> {
    let has =
        |key: &str, word: &str| key.as_bytes().windows(word.len()).any(|it| it.eq_ignore_ascii_case(word.as_bytes()));
    let (mut open, mut found) = (vec![&resource["spec"]], Vec::new());
    while let Some(holder) = open.pop() {
        open.extend(holder.as_array().into_iter().flatten());
        for (key, value) in holder.as_object().into_iter().flatten() {
            open.push(value);
            let kind = match value {
                _ if has(key, "configmap") => "ConfigMap",
                _ if has(key, "claim") => "PersistentVolumeClaim",
                _ if has(key, "secret") || has(key, "credential") || key == "certificateRefs" => "Secret",
                Value::Object(map) if map.contains_key("name") && map.contains_key("key") => "Secret",
                _ => continue,
            };
            for item in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
                let namespace = [item, holder].into_iter().find_map(|it| it["namespace"].as_str());
                let name = item.as_str().or(item["name"].as_str()).filter(|name| (1..=253).contains(&name.len()));
                found.extend(name.map(|name| {
                    ObjectId::core(kind, namespace.filter(|it| is_namespace(it)).unwrap_or(resource.namespace()), name)
                }));
            }
        }
    }
    found
}

fn is_namespace(text: &str) -> bool {
    crate::helm::check_namespace(text).is_ok()
}

/// Each reference in a workload's pods to a Secret, a ConfigMap or a claim, with what it refers to.
fn references(workload: &Value) -> Vec<(ObjectId, &Value)> {
    const REFERENCES: [(&str, &str, &str); 9] = [
        ("secret", "secretName", "Secret"),
        ("secret", "name", "Secret"),
        ("secretRef", "name", "Secret"),
        ("secretKeyRef", "name", "Secret"),
        ("nodePublishSecretRef", "name", "Secret"),
        ("configMap", "name", "ConfigMap"),
        ("configMapRef", "name", "ConfigMap"),
        ("configMapKeyRef", "name", "ConfigMap"),
        ("persistentVolumeClaim", "claimName", "PersistentVolumeClaim"),
    ];
    let (mut open, mut found) = (Vec::from_iter(pod_template(workload).map(|pod| &pod["spec"])), Vec::new());
    while let Some(value) = open.pop() {
        for (key, field, kind) in REFERENCES {
            found.extend(
                value[key][field].as_str().map(|name| (ObjectId::core(kind, workload.namespace(), name), &value[key])),
            );
        }
        open.extend(value.entries("").map(|(_, child)| child).chain(value.items("")));
    }
    found
}

/// The Secrets, ConfigMaps and claims that a workload's pods cannot start without.
pub fn pod_references(workload: &Value) -> BTreeSet<ObjectId> {
    references(workload).into_iter().filter(|(_, reference)| reference["optional"] != true).map(|(id, _)| id).collect()
}

/// Whether a workload's pods get a key of a Secret or ConfigMap: `true` by its name, and `false` with all the others.
pub fn reads_key(workload: &Value, holder: &ObjectId, key: &str) -> Option<bool> {
    let reading = references(workload).into_iter().filter(|(id, _)| id == holder).filter_map(|(_, reference)| {
        let mut named =
            reference.items("/items").iter().chain([reference]).filter_map(|it| it["key"].as_str()).peekable();
        if named.peek().is_none() { Some(false) } else { named.any(|named| named == key).then_some(true) }
    });
    reading.max()
}

/// What an autoscaler scales: a HorizontalPodAutoscaler, or KEDA's ScaledObject, which makes one.
pub fn scale_target(object: &Value) -> Option<ObjectId> {
    let reference = object["spec"].get("scaleTargetRef")?;
    let group = reference["apiVersion"].as_str().map_or("apps", |version| split_api_version(version).0);
    let kind = reference["kind"].as_str().unwrap_or("Deployment");
    Some(ObjectId::new(group, kind, object.namespace(), reference.text("/name")))
}
