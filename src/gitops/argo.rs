//! An Application, as Argo CD reads it.

use helmchart::render::{Hook, Rendered};
use serde_json::Value;

use crate::Result;
use crate::cluster::{Discovery, Identity, Target};
use crate::helm::{Driver, Release, manifest};
use crate::object::{Fields, ObjectId, set};

pub const GROUP: &str = "argoproj.io";
pub const KIND: &str = "Application";
const TRACKING: &str = "argocd.argoproj.io/tracking-id";
const INSTANCE_LABELS: [&str; 2] = ["app.kubernetes.io/instance", "argocd.argoproj.io/instance"];
const HOOK: &str = "argocd.argoproj.io/hook";
const OPTIONS: &str = "argocd.argoproj.io/sync-options";

#[derive(Clone)]
pub struct Argo {
    pub application: Value,
    /// It knows its objects by a label, as before version 3. A chart may put that on a CRD too.
    pub tracks_by_label: bool,
}

pub fn sources(application: &Value) -> &[Value] {
    match application.items("/spec/sources") {
        [] => application["spec"].get("source").map_or(&[], std::slice::from_ref),
        several => several,
    }
}

/// What a source is rendered as. It has no record.
pub fn release(application: &Value, source: &Value) -> Release {
    let first = |texts: [&str; 3]| texts.into_iter().find(|it| !it.is_empty()).unwrap_or_default().to_owned();
    let name = first([source.text("/helm/releaseName"), application.name(), ""]);
    let namespace = first([source.text("/helm/namespace"), application.text("/spec/destination/namespace"), "default"]);
    Release::at(&namespace, String::from_iter(name.chars().take(53)).trim_end_matches('-'), Driver::Secret)
}

/// Whether its destination is the cluster that it is in.
pub fn is_local(application: &Value) -> bool {
    let destination = &application["spec"]["destination"];
    destination["name"] == "in-cluster" || destination.text("/server").starts_with("https://kubernetes.default")
}

pub fn names_cluster(application: &Value, cluster: &Identity) -> bool {
    let destination = &application["spec"]["destination"];
    destination.text("/server").trim_end_matches('/') == cluster.server.trim_end_matches('/')
        || cluster.context.as_ref().is_some_and(|context| destination["name"] == **context)
}

pub fn syncs_itself(application: &Value) -> bool {
    let automated = &application["spec"]["syncPolicy"]["automated"];
    automated.is_object() && automated["enabled"] != false
}

pub fn has_option(application: &Value, option: &str) -> bool {
    application.items("/spec/syncPolicy/syncOptions").iter().any(|it| it == option)
}

/// The name of the Application that an object's annotation names. A copy of another object's annotation names none.
pub fn tracker(object: &Value) -> Option<&str> {
    let (instance, about) = object.annotation(TRACKING).split_once(':')?;
    let is_own = about.contains(&format!("/{}:", object.kind())) && about.ends_with(&format!("/{}", object.name()));
    is_own.then(|| without_namespace(instance))
}

/// The names of the Applications that an object's labels may stand for.
pub fn instances(object: &Value) -> impl Iterator<Item = &str> {
    INSTANCE_LABELS.iter().map(|key| without_namespace(object.label(key))).filter(|name| !name.is_empty())
}

fn without_namespace(instance: &str) -> &str {
    instance.rsplit('_').next().unwrap_or_default()
}

fn resources(application: &Value) -> impl Iterator<Item = &Value> {
    application.items("/status/resources").iter().filter(|it| !it.flag("/hook"))
}

pub fn lists(application: &Value, id: &ObjectId) -> bool {
    resources(application).any(|it| {
        it["name"] == *id.name && id.is(it.text("/group"), it.text("/kind")) && it.text("/namespace") == id.namespace
    })
}

/// Its objects, as it saw them last. A kind that is no longer served has none.
pub fn targets(application: &Value, discovery: &Discovery) -> Vec<Target> {
    let target = |it: &Value| {
        let version = format!("{}/{}", it.text("/group"), it.text("/version"));
        let resource = discovery.nearest(version.trim_start_matches('/'), it.text("/kind"))?;
        Some(resource.target(it.text("/namespace"), it.text("/name")))
    };
    resources(application).filter_map(target).collect()
}

/// Every sync runs the hooks of an install and of an upgrade, and Argo CD's own annotation wins over Helm's.
pub(super) fn sort_hooks(rendered: &mut Rendered) -> Result<()> {
    let mut own = Vec::new();
    rendered.manifest = manifest::rewrite(&rendered.manifest, |path, object| {
        if object.annotation(HOOK).is_empty() {
            return Some(object);
        }
        let (name, kind, manifest) = (object.name().into(), object.kind().into(), helmchart::yaml::to_string(&object));
        own.push(Hook { name, kind, manifest, path: path.into(), ..Hook::default() });
        None
    })?;
    rendered.hooks.extend(own);
    for hook in &mut rendered.hooks {
        let objects = manifest::parse(&hook.manifest, &hook.path)?;
        let phases = objects.first().map_or("", |it| it.annotation(HOOK));
        let asked = if phases.is_empty() { hook.events.join(",") } else { phases.into() };
        let when = |names: [&str; 3]| asked.split(',').any(|it| names.contains(&it.trim()));
        let before = when(["pre-install", "pre-upgrade", "PreSync"]) || when(["Sync"; 3]);
        let events = [(before, "pre"), (when(["post-install", "post-upgrade", "PostSync"]), "post")];
        let due = events.iter().filter(|(is_due, _)| *is_due);
        hook.events = due.flat_map(|(_, time)| [format!("{time}-install"), format!("{time}-upgrade")]).collect();
    }
    Ok(())
}

impl Argo {
    pub fn owns(&self, live: &Value) -> bool {
        let name = self.application.name();
        tracker(live).map_or_else(|| self.tracks_by_label && instances(live).any(|it| it == name), |it| it == name)
    }

    pub(super) fn is_on(&self, object: &Value, option: &str) -> bool {
        object.annotation(OPTIONS).split(',').any(|it| it.trim() == option) || has_option(&self.application, option)
    }

    pub(super) fn spares(&self, live: &Value) -> Option<&'static str> {
        let is_held = |option| self.is_on(live, option);
        match () {
            () if !self.owns(live) => Some("the Application does not track it"),
            () if is_held("Prune=false") => Some("it is marked Prune=false"),
            () if is_held("Prune=confirm") => Some("Argo CD asks before it prunes it"),
            () if !syncs_itself(&self.application) || !self.application.flag("/spec/syncPolicy/automated/prune") => {
                Some("the Application does not prune by itself; a sync by hand that prunes would delete it")
            }
            () => None,
        }
    }

    /// Whether each sync deletes the object and makes it again.
    pub fn recreates(&self, object: &Value) -> bool {
        self.is_on(object, "Replace=true") && self.is_on(object, "Force=true") && !ObjectId::of(object).is_crd()
    }

    /// Gives a manifest what a sync leaves as it is: the tracking, and the differences that are to be ignored.
    pub fn keep(&self, object: &mut Value, live: &Value) {
        if tracker(live).is_some() {
            set(object, &["metadata", "annotations", TRACKING], live.annotation(TRACKING));
        }
        for key in INSTANCE_LABELS.iter().filter(|key| without_namespace(live.label(key)) == self.application.name()) {
            set(object, &["metadata", "labels", key], live.label(key));
        }
        let fits = |rule: &&Value| {
            let is = |key: &str, text: &str| rule[key] == "*" || rule[key].text("") == text;
            let is_any_or = |key: &str, text: &str| rule[key].text("").is_empty() || is(key, text);
            is("group", live.group())
                && is("kind", live.kind())
                && is_any_or("name", live.name())
                && is_any_or("namespace", live.namespace())
        };
        for pointer in self.respected().iter().filter(fits).flat_map(|rule| rule.items("/jsonPointers")) {
            if let Some((field, kept)) = object.pointer_mut(pointer.text("")).zip(live.pointer(pointer.text(""))) {
                field.clone_from(kept);
            }
        }
    }

    /// The rules of `ignoreDifferences`, if a sync respects them.
    pub fn respected(&self) -> &[Value] {
        if has_option(&self.application, "RespectIgnoreDifferences=true") {
            self.application.items("/spec/ignoreDifferences")
        } else {
            &[]
        }
    }
}

/// Its fields are then removed by the rules for Helm's.
pub fn count_as_helms(live: &mut Value) {
    let entries = live.pointer_mut("/metadata/managedFields").and_then(Value::as_array_mut).into_iter().flatten();
    entries.filter(|it| it.text("/manager").starts_with("argocd-")).for_each(|it| it["manager"] = "helm".into());
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_is_tracked_is_pruned_and_keep_does_not_count() {
        let (pruning, own) = (json!({"automated": {"prune": true}}), "shop:/Secret:ns/a");
        for (policy, tracking, option, is_pruned) in [
            (&pruning, own, "", true),
            (&pruning, "argocd_shop:/Secret:ns/a", "Delete=false", true),
            (&pruning, own, "Replace=true, Prune=false", false),
            (&pruning, "shop:/Secret:ns/original", "", false),
            (&pruning, "other:/Secret:ns/a", "", false),
            (&json!({"automated": {"prune": true, "enabled": false}}), own, "", false),
            (&json!({"automated": {}}), own, "", false),
        ] {
            let argo = Argo {
                application: json!({"metadata": {"name": "shop"}, "spec": {"syncPolicy": policy}}),
                tracks_by_label: false,
            };
            let annotations = json!({TRACKING: tracking, OPTIONS: option, "helm.sh/resource-policy": "keep"});
            let live = json!({"kind": "Secret", "metadata": {"name": "a", "annotations": annotations}});
            assert_eq!(argo.spares(&live).is_none(), is_pruned, "{policy} {tracking} {option}");
        }
    }
}
