//! A set of objects, and which of them selects, needs or replaces which.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::mounts::mounts;
use super::references::needs;
use crate::object::selector::has_labels;
use crate::object::workload::{pod_template, split_image};
use crate::object::{Fields, ObjectId};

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
