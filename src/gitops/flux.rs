//! A HelmRelease, as helm-controller reads it.

use helmchart::render::Rendered;
use serde_json::Value;

use super::kustomize::Kustomization;
use crate::Result;
use crate::base::files::sha256;
use crate::crd::policy::CrdPolicy;
use crate::helm::{Driver, Record, Release, manifest};
use crate::object::{Fields, ObjectId, set};

pub const GROUP: &str = "helm.toolkit.fluxcd.io";
pub const KIND: &str = "HelmRelease";
pub const NAME_LABEL: &str = "helm.toolkit.fluxcd.io/name";
const NAMESPACE_LABEL: &str = "helm.toolkit.fluxcd.io/namespace";
const LONGEST_NAME: usize = 53;

#[derive(Clone)]
pub struct Flux {
    pub helm_release: Value,
    /// The release gets another name, place or chart, so all of the present one goes first.
    pub uninstalls: bool,
    /// It sends each object whole, in place of a patch.
    pub replaces: bool,
}

/// The release that a HelmRelease makes.
pub fn release(helm_release: &Value) -> Release {
    let given = |key: &str| helm_release["spec"][key].as_str().filter(|it| !it.is_empty());
    let mut name = match (given("releaseName"), given("targetNamespace")) {
        (Some(name), _) => name.into(),
        (None, Some(target)) => format!("{target}-{}", helm_release.name()),
        (None, None) => helm_release.name().to_owned(),
    };
    if name.len() > LONGEST_NAME {
        name = format!("{}-{}", String::from_iter(name.chars().take(40)), &sha256(name.as_bytes())[..12]);
    }
    let [storage, target] =
        ["storageNamespace", "targetNamespace"].map(|key| given(key).unwrap_or(helm_release.namespace()));
    Release::at(storage, &name, Driver::Secret).with_home(target)
}

/// It installs into the cluster that it is in.
pub fn is_local(helm_release: &Value) -> bool {
    helm_release["spec"]["kubeConfig"].is_null()
}

/// The HelmRelease that an object's labels name.
pub fn origin(object: &Value) -> Option<ObjectId> {
    let name = object.label(NAME_LABEL);
    (!name.is_empty()).then(|| ObjectId::new(GROUP, KIND, object.label(NAMESPACE_LABEL), name))
}

fn is_server_side(helm_release: &Value, installed: Option<&Record>) -> bool {
    let choice = helm_release.at("/spec/upgrade/serverSideApply");
    match installed {
        None => *helm_release.at("/spec/install/serverSideApply") != false,
        Some(record) => choice == "enabled" || (choice != "disabled" && record.body["apply_method"] == "ssa"),
    }
}

pub fn replaces(helm_release: &Value, installed: Option<&Record>) -> bool {
    helm_release.flag("/spec/upgrade/force") && installed.is_some() && !is_server_side(helm_release, installed)
}

/// `installed` is the revision that is upgraded.
pub fn crd_policy(helm_release: &Value, installed: Option<&Record>) -> CrdPolicy {
    let action = &helm_release["spec"][if installed.is_some() { "upgrade" } else { "install" }];
    match action.text("/crds") {
        "Skip" => CrdPolicy::None,
        "" if action.flag("/skipCRDs") => CrdPolicy::None,
        "CreateReplace" => CrdPolicy::Apply,
        // Its `Create` is an apply then, which does not mind that the CRD exists.
        _ if is_server_side(helm_release, installed) => CrdPolicy::Apply,
        _ => CrdPolicy::Create,
    }
}

impl Flux {
    pub fn takes_ownership(&self) -> bool {
        !self.helm_release.flag("/spec/upgrade/disableTakeOwnership")
    }

    pub(super) fn post_render(&self, rendered: &mut Rendered) -> Result<()> {
        let (release, spec) = (&self.helm_release, &self.helm_release["spec"]);
        if self.uninstalls {
            (rendered.manifest, rendered.hooks, rendered.crds) = Default::default();
            return Ok(());
        }
        let renderers = spec.items("/postRenderers").iter().map(|it| Kustomization::read(&it["kustomize"]));
        let mut renderers = renderers.collect::<Result<Vec<_>>>()?;
        let mut change = |mut object: Value| -> Result<Option<Value>> {
            for renderer in &mut renderers {
                let Some(changed) = renderer.apply(object)? else { return Ok(None) };
                object = changed;
            }
            for part in ["labels", "annotations"] {
                let common = spec["commonMetadata"][part].entries("");
                common.for_each(|(key, value)| set(&mut object, &["metadata", part, key], value.clone()));
            }
            set(&mut object, &["metadata", "labels", NAME_LABEL], release.name());
            set(&mut object, &["metadata", "labels", NAMESPACE_LABEL], release.namespace());
            Ok(Some(object))
        };
        let hooks = rendered.hooks.iter_mut().filter(|_| spec["postRenderStrategy"] != "nohooks");
        for text in hooks.map(|hook| &mut hook.manifest).chain([&mut rendered.manifest]) {
            let mut outcome: Result<()> = Ok(());
            *text = manifest::rewrite(text, |_, object| {
                change(object).unwrap_or_else(|error| {
                    outcome = Err(error);
                    None
                })
            })?;
            outcome?;
        }
        renderers.iter().try_for_each(Kustomization::check_used)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn of(spec: Value) -> Value {
        json!({"metadata": {"name": "web", "namespace": "flux"}, "spec": spec})
    }

    #[test]
    fn the_release_is_named_and_placed_as_by_flux() {
        let long = "a".repeat(54);
        for (spec, expected, home) in [
            (json!({}), "flux/web".to_owned(), "flux"),
            (json!({"targetNamespace": "shop"}), "flux/shop-web".into(), "shop"),
            (json!({"releaseName": "x", "storageNamespace": "records"}), "records/x".into(), "flux"),
            (json!({"releaseName": long}), format!("flux/{}-{}", &long[..40], &sha256(long.as_bytes())[..12]), "flux"),
        ] {
            let release = release(&of(spec));
            assert_eq!((release.to_string(), release.home()), (expected, home));
        }
    }

    #[test]
    fn create_overwrites_under_server_side_apply() {
        for (upgrade, method, expected) in [
            (json!({}), "csa", CrdPolicy::Create),
            (json!({}), "ssa", CrdPolicy::Apply),
            (json!({"serverSideApply": "disabled"}), "ssa", CrdPolicy::Create),
            (json!({"crds": "CreateReplace"}), "csa", CrdPolicy::Apply),
            (json!({"crds": "Skip"}), "ssa", CrdPolicy::None),
        ] {
            let record = Record { body: json!({"apply_method": method}), labels: Default::default() };
            assert_eq!(crd_policy(&of(json!({"upgrade": upgrade})), Some(&record)), expected, "{upgrade} {method}");
        }
    }
}
