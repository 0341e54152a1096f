//! Built YAML, with the cluster behind it.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::base::document;
use crate::base::text::from_base64;
use crate::cluster::{Discovery, View};
use crate::object::{Fields, ObjectId};
use crate::{Error, Result};

pub fn read(paths: &[PathBuf]) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    for path in paths {
        let (file, name) = if path == "-" {
            (Path::new("/dev/stdin"), "standard input".into())
        } else {
            (&**path, path.to_string_lossy())
        };
        let bytes = document::read(file)?;
        let text = helmchart::yaml::decode(&bytes).map_err(|cause| Error::file("read", path, cause))?;
        let found = helmchart::manifest::objects(&text).map_err(|cause| Error::from(cause).context(&name))?;
        if found.iter().all(|it| it.object.kind().is_empty()) {
            return Err(Error::new(format!("{name} holds no Kubernetes object"))
                .with_hint("look whether the build before it has failed"));
        }
        objects.extend(found.into_iter().map(|it| it.object));
    }
    Ok(objects)
}

/// Where references are looked up: in `input`, and then in the cluster.
#[derive(Clone, Copy)]
pub struct Lookup<'a> {
    pub view: &'a View,
    pub discovery: &'a Discovery,
    pub input: &'a [Value],
}

impl<'a> Lookup<'a> {
    pub fn without_input(self) -> Self {
        Self { input: &[], ..self }
    }

    /// One without a namespace gets its referrer's when it is applied.
    pub fn given(self, id: &ObjectId) -> Option<&'a Value> {
        let named = self.input.iter().filter(|it| it.name() == id.name && id.is(it.group(), it.kind()));
        named.filter(|it| [&*id.namespace, ""].contains(&it.namespace())).max_by_key(|it| it.namespace())
    }

    pub async fn live(self, id: &ObjectId) -> Result<Option<Value>> {
        let Some(resource) = self.discovery.preferred(&id.group, &id.kind) else { return Ok(None) };
        let is_name = |text: &str| !text.is_empty() && !text.starts_with('.') && !text.contains(['/', '?', '#', '%']);
        if !is_name(&id.name) || !is_name(&id.namespace) {
            return Err(Error::new(format!("{id} is no object's name")));
        }
        self.view
            .get(&resource.target(&id.namespace, &id.name))
            .await
            .map_err(|cause| Error::from(cause).context(format!("cannot read {id}")))
    }

    /// For one that is encrypted in the input, the cluster has the only readable copy.
    pub async fn find(self, id: &ObjectId) -> Result<Option<Value>> {
        match self.given(id) {
            Some(given) if !is_encrypted(given) => Ok(Some(given.clone())),
            _ => self.live(id).await,
        }
    }

    pub async fn get(self, id: &ObjectId) -> Result<Value> {
        self.find(id)
            .await?
            .ok_or_else(|| Error::new(format!("{id} is neither in the cluster nor readable in the input")))
    }
}

pub fn is_encrypted(object: &Value) -> bool {
    object.get("sops").is_some()
}

/// A key of a ConfigMap or a Secret.
pub fn data(holder: &Value, key: &str) -> Option<String> {
    let decoded = |text: &str| from_base64(&text.replace(['\n', '\r'], ""));
    match (holder["stringData"][key].as_str(), holder["data"][key].as_str()) {
        (None, Some(text)) if holder.kind() == "Secret" => decoded(text),
        (plain, other) => plain.or(other).map(Into::into),
    }
}

/// The server adds defaults, so only what `given` has counts.
pub fn is_within(given: &Value, live: &Value) -> bool {
    match (given, live) {
        (Value::Object(fields), Value::Object(_)) => fields.iter().all(|(key, field)| is_within(field, &live[key])),
        (Value::Array(items), Value::Array(others)) => {
            items.len() == others.len() && items.iter().zip(others).all(|(a, b)| is_within(a, b))
        }
        _ => given.is_null() || given == live,
    }
}
