//! The patches and images of a HelmRelease's post-renderer.

use helmchart::yaml::{self, Numbers};
use regex::Regex;
use serde_json::Value;

use crate::object::{Fields, ObjectId, is_built_in, split_api_version};
use crate::{Error, Result};

const DIRECTIVE: &str = "$patch";

pub struct Kustomization<'a> {
    patches: Vec<Patch<'a>>,
    images: &'a [Value],
}

struct Patch<'a> {
    /// A list of JSON Patch operations, or part of an object.
    content: Value,
    /// Without one, it is for the object that it names.
    target: Option<&'a Value>,
    is_used: bool,
}

impl<'a> Kustomization<'a> {
    pub fn read(kustomize: &'a Value) -> Result<Self> {
        if let Some((key, _)) = kustomize.entries("").find(|(key, _)| !["patches", "images"].contains(&key.as_str())) {
            return Err(Error::new(format!("the post-renderer has `{key}`, which chartup does not know")));
        }
        let mut patches = Vec::new();
        for patch in kustomize.items("/patches") {
            let documents = yaml::parse_all(patch.text("/patch").as_bytes(), Numbers::Exact);
            let documents =
                documents.map_err(|cause| Error::new(format!("a patch of the post-renderer is not YAML: {cause}")))?;
            let target = patch.get("target").filter(|it| !it.is_null());
            patches.extend(documents.into_iter().filter(|it| !it.is_null()).map(|content| Patch {
                content,
                target,
                is_used: false,
            }));
        }
        Ok(Self { patches, images: kustomize.items("/images") })
    }

    /// `None` if a patch deletes it.
    pub fn apply(&mut self, mut object: Value) -> Result<Option<Value>> {
        for patch in &mut self.patches {
            if !patch.selects(&object)? {
                continue;
            }
            patch.is_used = true;
            let id = ObjectId::of(&object);
            let fails = |cause: String| Error::new(format!("a patch of the post-renderer does not fit {id}: {cause}"));
            if patch.content.is_array() {
                let operations: json_patch::Patch =
                    serde_json::from_value(patch.content.clone()).map_err(|it| fails(it.to_string()))?;
                json_patch::patch(&mut object, &operations).map_err(|it| fails(it.to_string()))?;
                continue;
            }
            // A patch does not say which object it is about by changing that.
            let mut content = patch.content.clone();
            for path in [&["apiVersion"][..], &["kind"], &["metadata", "name"], &["metadata", "namespace"]] {
                crate::object::take(&mut content, path);
            }
            match merged(&object, &content, "", is_built_in(&id.group)).map_err(fails)? {
                Some(changed) => object = changed,
                None => return Ok(None),
            }
        }
        self.images.iter().for_each(|image| set_images(&mut object, image));
        Ok(Some(object))
    }

    /// Kustomize fails on a patch that names an object which is not there.
    pub fn check_used(&self) -> Result<()> {
        match self.patches.iter().find(|patch| !patch.is_used && patch.target.is_none()) {
            Some(patch) => Err(Error::new(format!(
                "the post-renderer patches {}, which the chart does not render",
                ObjectId::of(&patch.content)
            ))),
            None => Ok(()),
        }
    }
}

impl Patch<'_> {
    fn selects(&self, object: &Value) -> Result<bool> {
        let Some(target) = self.target else {
            let [a, b] = [&self.content, object].map(|it| (it.api_version(), it.kind(), it.name()));
            return Ok(
                a == b && (self.content.namespace().is_empty() || self.content.namespace() == object.namespace())
            );
        };
        let (group, version) = split_api_version(object.api_version());
        for (key, text) in [
            ("group", group),
            ("version", version),
            ("kind", object.kind()),
            ("name", object.name()),
            ("namespace", object.namespace()),
        ] {
            let Some(pattern) = target[key].as_str().filter(|it| !it.is_empty() && *it != text) else { continue };
            let pattern = Regex::new(&format!("^(?:{pattern})$"));
            if !pattern
                .map_err(|_| Error::new(format!("the `{key}` of a patch's target is no pattern")))?
                .is_match(text)
            {
                return Ok(false);
            }
        }
        Ok(admits(target.text("/labelSelector"), &object["metadata"]["labels"])
            && admits(target.text("/annotationSelector"), &object["metadata"]["annotations"]))
    }
}

/// A selector as kubectl takes it.
fn admits(selector: &str, labels: &Value) -> bool {
    let mut depth = 0;
    let terms = selector.split(|c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        c == ',' && depth == 0
    });
    terms.map(str::trim).filter(|term| !term.is_empty()).all(|term| {
        let is_among = |key: &str, list: &str| {
            list.trim().trim_matches(['(', ')']).split(',').any(|value| labels[key.trim()] == value.trim())
        };
        let operators = [("!=", false), ("==", true), ("=", true), (" notin", false), (" in", true)];
        let compared = operators
            .iter()
            .find_map(|(word, wanted)| term.split_once(word).map(|(key, list)| is_among(key, list) == *wanted));
        compared.unwrap_or_else(|| labels[term.trim_start_matches('!')].is_null() == term.starts_with('!'))
    })
}

/// The field by which the items of a built-in kind's list are merged.
fn merge_key(list: &str, item: &Value) -> Option<&'static str> {
    match list {
        "containers" | "initContainers" | "env" | "volumes" | "imagePullSecrets" | "secrets" | "webhooks"
        | "schedulingGates" | "resourceClaims" | "matchConditions" => Some("name"),
        "volumeMounts" => Some("mountPath"),
        "volumeDevices" => Some("devicePath"),
        "hostAliases" => Some("ip"),
        "topologySpreadConstraints" => Some("topologyKey"),
        "ports" if item.get("containerPort").is_some() => Some("containerPort"),
        "ports" if item.get("port").is_some() => Some("port"),
        _ => None,
    }
}

/// A strategic merge. `None` for a value that is deleted.
fn merged(value: &Value, patch: &Value, field: &str, is_built_in: bool) -> Result<Option<Value>, String> {
    match patch {
        Value::Null => Ok(None),
        Value::Object(_) if patch[DIRECTIVE] == "delete" => Ok(None),
        Value::Object(changes) => {
            let mut fields = value.as_object().filter(|_| patch[DIRECTIVE] != "replace").cloned().unwrap_or_default();
            for (key, change) in changes.iter().filter(|(key, _)| *key != DIRECTIVE) {
                if ["$retainKeys", "$setElementOrder", "$deleteFromPrimitiveList"].iter().any(|it| key.starts_with(it))
                {
                    return Err(format!("chartup does not know {key}"));
                }
                let old = fields.remove(key).unwrap_or_default();
                fields.extend(merged(&old, change, key, is_built_in)?.map(|new| (key.clone(), new)));
            }
            Ok(Some(fields.into()))
        }
        Value::Array(changes) => {
            let (directives, changes): (Vec<_>, Vec<_>) =
                changes.iter().partition(|it| it.get(DIRECTIVE).is_some() && it.entries("").count() == 1);
            let key = changes
                .first()
                .and_then(|item| merge_key(field, item))
                .filter(|_| is_built_in && directives.is_empty());
            let Some(key) = key else { return Ok(Some(changes.into_iter().cloned().collect())) };
            let (old, mut items) = (value.items(""), Vec::new());
            for change in &changes {
                items.extend(merged(
                    old.iter().find(|it| it[key] == change[key]).unwrap_or(&Value::Null),
                    change,
                    "",
                    true,
                )?);
            }
            items.extend(old.iter().filter(|it| changes.iter().all(|change| change[key] != it[key])).cloned());
            Ok(Some(items.into()))
        }
        _ => Ok(Some(patch.clone())),
    }
}

fn set_images(value: &mut Value, change: &Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| set_images(item, change)),
        Value::Object(fields) => {
            for (key, field) in fields {
                match field.as_array_mut().filter(|_| key == "containers" || key == "initContainers") {
                    Some(containers) => {
                        for image in containers.iter_mut().filter_map(|it| it.get_mut("image")) {
                            *image =
                                image.as_str().and_then(|it| renamed(it, change)).map_or(image.clone(), Into::into);
                        }
                    }
                    None => set_images(field, change),
                }
            }
        }
        _ => {}
    }
}

fn renamed(image: &str, change: &Value) -> Option<String> {
    let rest = image.strip_prefix(change.text("/name"));
    let rest = rest.filter(|rest| rest.is_empty() || (rest.starts_with([':', '@']) && !rest.contains('/')))?;
    let given =
        |key: &str, lead: &str| change[key].as_str().filter(|it| !it.is_empty()).map(|it| format!("{lead}{it}"));
    let version: String = [given("newTag", ":"), given("digest", "@")].into_iter().flatten().collect();
    Some(given("newName", "").or(given("name", ""))? + if version.is_empty() { rest } else { &version })
}
