//! From a manifest's text to objects with addresses.

use helmchart::render::Hook;
use std::collections::BTreeSet;

use serde_json::Value;

use super::{Record, Release};
use crate::cluster::{Discovery, Target};
use crate::object::normalise::normalise;
use crate::object::removals::removal;
use crate::object::{Fields, ObjectId, set, take};
use crate::{Error, Result};

/// A rendered object, ready to be sent.
#[derive(Debug, Clone)]
pub struct Placed {
    pub target: Target,
    pub object: Value,
}

/// The normalised objects of a manifest. `place` says where the text is from, for errors.
pub fn parse(text: &str, place: &str) -> Result<Vec<Value>> {
    let documents = helmchart::manifest::objects(text).map_err(|cause| Error::from(cause).context(place))?;
    let check = |document: helmchart::manifest::Document| {
        let mut object = document.object;
        let generated = object.text("/metadata/generateName");
        if object.name().is_empty() && !generated.is_empty() {
            // Naming it here keeps the plan exact, and a create whose reply is lost safe to repeat.
            let name =
                format!("{}{}", generated.chars().take(58).collect::<String>(), crate::base::text::random_suffix(5));
            set(&mut object, &["metadata", "name"], name);
        }
        if let Some(fault) = fault(&object) {
            let source = document.source.as_deref().unwrap_or(place);
            return Err(
                Error::new(format!("{source}: {fault}")).with_hint("`chartup template` shows what the chart renders")
            );
        }
        normalise(&mut object);
        Ok(object)
    };
    documents.into_iter().map(check).collect()
}

/// Together they are the text again.
pub fn documents(text: &str) -> Vec<String> {
    let mut documents = vec![String::new()];
    for line in text.split_inclusive('\n') {
        if line.starts_with("---") {
            documents.push(String::new());
        }
        documents.last_mut().into_iter().for_each(|document| document.push_str(line));
    }
    documents
}

/// The manifest with each object as `change` gives it, or without it for `None`. `change` also gets the object's
/// template. A document that does not change keeps its text.
pub fn rewrite(text: &str, mut change: impl FnMut(&str, Value) -> Option<Value>) -> Result<String> {
    let mut result = String::new();
    for document in documents(text) {
        let before = helmchart::manifest::objects(&document)?;
        let after: Vec<_> =
            before.iter().map(|it| change(it.source.as_deref().unwrap_or_default(), it.object.clone())).collect();
        if before.iter().zip(&after).all(|(before, after)| Some(&before.object) == after.as_ref()) {
            result.push_str(&document);
            continue;
        }
        for (before, object) in before.iter().zip(after).filter_map(|(before, after)| Some((before, after?))) {
            let source = before.source.as_ref().map(|source| format!("# Source: {source}\n")).unwrap_or_default();
            result.push_str(&format!("---\n{source}{}", helmchart::yaml::to_string(&object)));
        }
    }
    Ok(result)
}

/// Puts each of these CRDs into a `List` that is marked `keep`. Helm's uninstall reads the mark of the document. On the CRD
/// itself, it would make Helm 3's next upgrade take the live mark away.
pub fn keeping_crds(text: &str, names: &[String]) -> Result<String> {
    rewrite(text, |_, object| {
        if object.kind() != crate::object::CRD_KIND || names.iter().all(|name| name != object.name()) {
            return Some(object);
        }
        let metadata = serde_json::json!({"name": object.name(), "annotations": {super::RESOURCE_POLICY: "keep"}});
        Some(serde_json::json!({"apiVersion": "v1", "kind": "List", "metadata": metadata, "items": [object]}))
    })
}

fn fault(object: &Value) -> Option<String> {
    let is_address = |text: &str| !matches!(text, "." | "..") && !text.contains(['/', '%']);
    let is_map = |pointer| object.at(pointer).is_null() || object.at(pointer).is_object();
    if object.kind().is_empty() || object.api_version().is_empty() {
        Some("an object lacks `kind` or `apiVersion`".into())
    } else if object.name().is_empty() {
        Some(format!("a {} has no `metadata.name`, or one that is not text", object.kind()))
    } else if !is_address(object.name()) || !is_address(object.namespace()) {
        Some(format!("{:?} in namespace {:?} cannot name a {}", object.name(), object.namespace(), object.kind()))
    } else if !is_map("/metadata/labels") || !is_map("/metadata/annotations") {
        Some(format!("the labels or annotations of {}/{} are not a map", object.kind(), object.name()))
    } else {
        None
    }
}

/// Gives an object its address, in the version nearest to its own. Gives it back if the cluster has no such kind.
pub fn place(mut object: Value, namespace: &str, discovery: &Discovery) -> Result<Placed, Value> {
    // An object outlives the group that it was made in, as an Ingress has `extensions`.
    let successor = || discovery.find(removal(object.api_version(), object.kind())?.replacement, object.kind());
    let Some(resource) = discovery.nearest(object.api_version(), object.kind()).or_else(successor) else {
        return Err(object);
    };
    if !resource.namespaced {
        take(&mut object, &["metadata", "namespace"]);
    } else if object.namespace().is_empty() {
        set(&mut object, &["metadata", "namespace"], namespace);
    }
    Ok(Placed { target: resource.target_of(&object), object })
}

/// Objects of one rank do not need each other, so they can be applied side by side. Lower ranks go first.
pub fn rank(target: &Target) -> (u8, &'static str) {
    match (target.resource.group.as_str(), target.resource.kind.as_str()) {
        (_, crate::object::CRD_KIND) => (0, "CRDs"),
        ("", "Namespace") | ("scheduling.k8s.io", _) | ("node.k8s.io", _) => (1, "namespaces and classes"),
        ("", "ResourceQuota" | "LimitRange") => (2, "quotas"),
        ("", "ServiceAccount" | "ConfigMap" | "PersistentVolume")
        | ("policy" | "storage.k8s.io", _)
        | ("networking.k8s.io", "NetworkPolicy" | "IngressClass")
        | ("rbac.authorization.k8s.io", "Role" | "ClusterRole") => (3, "accounts, roles and configuration"),
        // A token Secret is deleted at once if its account does not exist yet.
        ("", "Secret" | "Service" | "PersistentVolumeClaim") | ("rbac.authorization.k8s.io", _) => {
            (4, "secrets, bindings, services and claims")
        }
        ("apiregistration.k8s.io" | "admissionregistration.k8s.io", _) => (7, "webhooks and API services"),
        (group, _) if crate::object::is_built_in(group) => (5, "workloads"),
        // Ahead of new webhooks, whose pods cannot be up yet.
        _ => (6, "custom resources"),
    }
}

/// The objects of a stored manifest. Those of kinds that the cluster no longer has cannot exist, and are left out.
pub fn placed_objects(record: &Record, release: &Release, discovery: &Discovery) -> Result<Vec<Placed>> {
    let objects = parse(record.manifest(), &format!("the manifest of revision {}", record.revision()))?;
    let mut placed: Vec<_> =
        objects.into_iter().filter_map(|object| place(object, release.home(), discovery).ok()).collect();
    placed.iter_mut().for_each(|placed| release.stamp(&mut placed.object));
    Ok(placed)
}

/// The CRDs in a stored chart's `crds/`, as far as its record tells.
pub fn crd_names(record: &Record) -> BTreeSet<String> {
    let names: BTreeSet<_> = record.crd_names().map(str::to_owned).collect();
    if names.is_empty() { root_crd_names(record) } else { names }
}

/// Those of them that are not a subchart's.
pub fn root_crd_names(record: &Record) -> BTreeSet<String> {
    let objects = record.crd_files().flat_map(|(path, text)| parse(&text, path).unwrap_or_default());
    objects.filter(|object| ObjectId::of(object).is_crd()).map(|crd| crd.name().to_owned()).collect()
}

pub fn is_test(hook: &Hook) -> bool {
    hook.events.iter().all(|event| event == "test")
}

/// The objects of the hooks, tests aside, and then those of the manifest, as one text.
pub fn with_hooks(manifest: &str, hooks: &[Hook]) -> String {
    let hooks = hooks.iter().filter(|hook| !is_test(hook));
    hooks
        .map(|hook| format!("---\n# Source: {}\n{}\n", hook.path, hook.manifest))
        .chain([format!("---\n{manifest}")])
        .collect()
}
