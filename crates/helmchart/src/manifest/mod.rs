//! Manifests: the text that a release stores, and the objects in it.

pub(crate) mod sort;

use serde_json::Value as Json;

use crate::error::Context;
use crate::fields::describe;
use crate::yaml::Numbers;
use crate::{Error, Result, documents, limits};

/// One object of a manifest.
#[derive(Clone, Debug, PartialEq)]
pub struct Document {
    /// The template that it came from, if a `# Source:` line tells.
    pub source: Option<String>,
    /// A map with a `kind` and an `apiVersion`.
    pub object: Json,
}

/// The objects of a stored manifest, a hook or a file in `crds/`, as Helm would send them to a cluster.
///
/// Integers stay integers, empty documents are dropped, and lists give way to their items.
pub fn objects(text: &str) -> Result<Vec<Document>> {
    let mut found = Vec::new();
    if let Some(stream) = json_stream(text) {
        stream.into_iter().try_for_each(|object| flatten(object, None, &mut found))?;
        return Ok(found);
    }
    let mut tally = limits::Tally::default();
    for (index, part) in documents::split(text.as_bytes())?.into_iter().enumerate() {
        let first_line = part.text.split(|&byte| byte == b'\n').next().unwrap_or_default();
        let source = first_line.strip_prefix(b"# Source: ");
        let source = source.map(|path| String::from_utf8_lossy(path.trim_ascii()).into_owned());
        let place = source.clone().unwrap_or_else(|| format!("document {}", index + 1));
        part.parse(Numbers::Exact, &mut tally)
            .and_then(|object| flatten(object, source.as_deref(), &mut found))
            .context(place)?;
    }
    Ok(found)
}

/// JSON objects may follow each other with no `---` between them.
fn json_stream(text: &str) -> Option<Vec<Json>> {
    let stream = serde_json::Deserializer::from_str(text).into_iter();
    text.trim_start().starts_with('{').then(|| stream.collect::<Result<_, _>>().ok())?
}

fn flatten(object: Json, source: Option<&str>, found: &mut Vec<Document>) -> Result<()> {
    let mut fields = match object {
        Json::Object(fields) => fields,
        Json::Null => return Ok(()),
        other => return Err(Error::new(format!("expected a Kubernetes object, not {}", describe(&other)))),
    };
    let required = |key: &str| {
        let text = fields.get(key).and_then(Json::as_str).filter(|text| !text.is_empty());
        text.map(str::to_owned).ok_or_else(|| Error::new(format!("an object has no {key}")))
    };
    let (kind, api_version) = (required("kind")?, required("apiVersion")?);
    let Some(item_kind) = kind.strip_suffix("List").filter(|_| kind == "List" || fields.contains_key("items")) else {
        found.push(Document { source: source.map(str::to_owned), object: fields.into() });
        return Ok(());
    };
    let items = match fields.remove("items").unwrap_or_default() {
        Json::Array(items) => items,
        Json::Null => Vec::new(),
        other => return Err(Error::new(format!("the items of a {kind} must be a list, not {}", describe(&other)))),
    };
    for mut item in items {
        if item.is_object() && item["kind"].is_null() && item["apiVersion"].is_null() {
            (item["kind"], item["apiVersion"]) = (item_kind.into(), api_version.as_str().into());
        }
        flatten(item, source, found)?;
    }
    Ok(())
}
