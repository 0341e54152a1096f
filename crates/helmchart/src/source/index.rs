//! A repository's index.yaml. It can run to tens of megabytes, so where its layout allows, only one chart's part
//! is parsed.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value as Json;
use serde_json::value::RawValue;

use crate::fields::Fields;
use crate::semver::Version;
use crate::yaml::{self, Numbers};
use crate::{Error, Result};

/// One version of a chart.
pub(super) struct Entry {
    pub version: Version,
    /// May be relative to the repository.
    pub url: Option<String>,
    pub digest: Option<String>,
}

/// The versions of one chart. As in Helm, malformed entries are passed over.
/// The inner error is for a sound index that lacks the chart.
pub(super) fn entries(index: &[u8], name: &str) -> Result<Result<Vec<Entry>>> {
    let listed = match in_json(index, name).or_else(|| in_block_yaml(index, name)) {
        Some(found) => found,
        None => in_any_yaml(index, name)?,
    };
    let entry = |item: &Json| {
        let fields = Fields::of(item, "an entry").ok()?;
        Some(Entry {
            version: Version::parse(&fields.text("version").ok()?).ok()?,
            url: fields.texts("urls").ok()?.into_iter().next(),
            digest: fields.text("digest").ok().filter(|digest| !digest.is_empty()),
        })
    };
    Ok(listed.map(|listed| listed.as_array().into_iter().flatten().filter_map(entry).collect()))
}

fn in_json(index: &[u8], name: &str) -> Option<Result<Json>> {
    #[derive(Deserialize)]
    struct Index<'a> {
        #[serde(borrow)]
        entries: BTreeMap<String, &'a RawValue>,
    }
    let Index { entries } = serde_json::from_slice(index).ok()?;
    Some(match entries.get(name) {
        Some(listed) => Ok(serde_json::from_str(listed.get()).ok()?),
        None => Err(not_listed(name, entries.keys().map(String::as_str))),
    })
}

/// Finds the chart's key by its indentation under `entries:`. `None` leaves the matter to the full parser.
fn in_block_yaml(index: &[u8], name: &str) -> Option<Result<Json>> {
    let text = std::str::from_utf8(index).ok()?;
    let mut offset = 0;
    let lines = text.split_inclusive('\n').map(|line| {
        offset += line.len();
        (offset - line.len(), line.len() - line.trim_start_matches(' ').len(), line.trim())
    });
    let mut lines = lines.filter(|(_, _, content)| !content.is_empty() && !content.starts_with('#'));
    lines.find(|&(_, indent, content)| indent == 0 && content == "entries:")?;

    let (mut names, mut key_indent) = (Vec::new(), None);
    let mut end = text.len();
    for (start, indent, content) in lines {
        let key_indent = *key_indent.get_or_insert(indent);
        if indent == 0 {
            end = start;
            break;
        } else if indent <= key_indent && !content.starts_with('-') {
            let (key, _) = content.split_once(':').filter(|_| indent == key_indent)?;
            names.push((key.trim_matches(['"', '\'']), start));
        }
    }
    let Some(position) = names.iter().position(|(key, _)| *key == name) else {
        return (!text.contains(&format!(" {name}:")) && !names.is_empty())
            .then(|| Err(not_listed(name, names.iter().map(|(key, _)| *key))));
    };
    let section = &index[names[position].1..names.get(position + 1).map_or(end, |next| next.1)];
    yaml::parse(section, Numbers::Exact).ok()?.as_object_mut()?.remove(name).map(Ok)
}

fn in_any_yaml(index: &[u8], name: &str) -> Result<Result<Json>> {
    let not_an_index = |cause: &dyn std::fmt::Display| {
        Error::new(format!("its index.yaml is not a chart repository's index: {cause}"))
            .with_hint("check the repository's URL; it may lead to a web page or a login form")
    };
    let mut document = yaml::parse(index, Numbers::Exact).map_err(|error| not_an_index(&error))?;
    let entries = document.get_mut("entries").and_then(Json::as_object_mut);
    let entries = entries.ok_or_else(|| not_an_index(&"it has no entries"))?;
    Ok(entries.remove(name).ok_or_else(|| not_listed(name, entries.keys().map(String::as_str))))
}

fn not_listed<'a>(name: &str, names: impl Iterator<Item = &'a str>) -> Error {
    let error = Error::new("the repository has no chart of that name");
    let closest = names.map(|other| (strsim::jaro_winkler(name, other), other)).max_by(|a, b| a.0.total_cmp(&b.0));
    match closest.filter(|(likeness, _)| *likeness > 0.8) {
        Some((_, other)) => error.with_hint(format!("did you mean {other}?")),
        None => error,
    }
}
