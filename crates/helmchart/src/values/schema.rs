//! Checks values against each chart's values.schema.json.

use std::collections::BTreeSet;

use jsonschema::error::ValidationErrorKind;
use jsonschema::{Draft, PatternOptions, Retrieve, Uri};
use serde_json::Value as Json;

use super::Key;
use super::tree::Node;
use crate::error::Context;
use crate::{Dialect, Error, Result, limits, source};

const VIOLATIONS_SHOWN: usize = 20;

/// `values` are the release's, with every default filled in.
pub(crate) fn validate(root: &Node<'_>, values: &gotemplate::Map, dialect: Dialect) -> Result<()> {
    let mut charts = root.descendants();
    charts.retain(|(_, node)| node.chart.schema.is_some());
    if charts.is_empty() {
        return Ok(());
    }
    let values = super::with_integers(&super::to_json(values)?.into());
    let (mut violations, mut refused) = (Vec::new(), Vec::new());
    for (names, node) in &charts {
        let Some(schema) = &node.chart.schema else { continue };
        let validator = compile(&schema.data, dialect);
        let validator = validator.context(format_args!("{}/values.schema.json", node.folder))?;
        let section = names.iter().fold(&values, |values, name| &values[name]);
        for error in validator.iter_errors(section) {
            let pointer = error.instance_path().as_str().split('/').skip(1);
            let keys = pointer.map(|key| key.replace("~1", "/").replace("~0", "~"));
            let path: Vec<String> = names.iter().map(ToString::to_string).chain(keys).collect();
            let place = if path.is_empty() { "at the top".to_owned() } else { path.join(".") };
            violations.push(format!("\n  {place}: {}", error.masked_with("the value")));
            match error.kind() {
                ValidationErrorKind::AdditionalProperties { unexpected } => {
                    refused.extend(unexpected.iter().map(|name| [&path[..], std::slice::from_ref(name)].concat()))
                }
                ValidationErrorKind::Required { .. } => {}
                _ => refused.push(path),
            }
        }
    }
    if violations.is_empty() {
        return Ok(());
    }
    violations.sort();
    violations.dedup();
    if violations.len() > VIOLATIONS_SHOWN {
        let hidden = violations.split_off(VIOLATIONS_SHOWN).len();
        violations.push(format!("\n  and {hidden} more"));
    }
    Err(Error::new(format!("the values do not meet the schema of {}:{}", root.name(), violations.concat()))
        .with_hint("correct these values, or pass --skip-schema-validation")
        .about(refused))
}

/// The keys that the schemas of a release's charts describe.
pub(crate) fn keys(root: &Node<'_>) -> BTreeSet<Key> {
    /// References can make a schema endless.
    fn visit(
        root: &Json,
        schema: &Json,
        key: &mut Key,
        (depth, steps): (usize, &mut usize),
        found: &mut BTreeSet<Key>,
    ) {
        if depth == 0 || *steps == 0 {
            return;
        }
        *steps -= 1;
        let referred = schema["$ref"].as_str().and_then(|pointer| root.pointer(pointer.strip_prefix('#')?));
        let branches =
            ["allOf", "anyOf", "oneOf"].into_iter().filter_map(|keyword| schema[keyword].as_array()).flatten();
        referred.into_iter().chain(branches).for_each(|other| visit(root, other, key, (depth - 1, steps), found));
        for (name, inner) in schema["properties"].as_object().into_iter().flatten() {
            key.push(name.clone());
            found.insert(key.clone());
            visit(root, inner, key, (depth - 1, steps), found);
            key.pop();
        }
    }
    let mut found = BTreeSet::new();
    for (names, node) in root.descendants() {
        let Some(schema) = node.chart.schema.as_ref().and_then(|it| serde_json::from_slice(&it.data).ok()) else {
            continue;
        };
        visit(&schema, &schema, &mut names.iter().map(ToString::to_string).collect(), (16, &mut 50_000), &mut found);
    }
    found
}

fn compile(text: &[u8], dialect: Dialect) -> Result<jsonschema::Validator> {
    let mut schema: Json = serde_json::from_slice(text).context("not JSON")?;
    let draft = take_draft(&mut schema)?;
    let options = jsonschema::options()
        .with_draft(draft)
        .with_base_uri("file:///values.schema.json")
        .with_pattern_options(PatternOptions::regex())
        .with_retriever(Retriever(dialect));
    options.build(&schema).map_err(|error| {
        let place = error.instance_path().as_str();
        Error::new(if place.is_empty() { error.to_string() } else { format!("at {place}: {}", error.masked()) })
            .with_hint("the fault is in the chart; --skip-schema-validation goes on without its schema")
    })
}

/// Charts spell `$schema` in more ways than the validator knows.
fn take_draft(schema: &mut Json) -> Result<Draft> {
    let Some(Json::String(url)) = schema.as_object_mut().and_then(|schema| schema.remove("$schema")) else {
        return Ok(Draft::Draft202012);
    };
    let without_scheme = url.split_once("://").map_or("", |(_, rest)| rest);
    match without_scheme.trim_end_matches('#').strip_prefix("json-schema.org/") {
        Some("draft-04/schema") => Ok(Draft::Draft4),
        Some("draft-06/schema") => Ok(Draft::Draft6),
        Some("draft-07/schema") => Ok(Draft::Draft7),
        Some("draft/2019-09/schema") => Ok(Draft::Draft201909),
        Some("draft/2020-12/schema" | "schema") => Ok(Draft::Draft202012),
        _ => Err(Error::new(format!("$schema names {url:?}, which is not a known draft of JSON Schema"))),
    }
}

/// Follows `$ref`s over HTTP, as Helm does. A chart gets no file of this machine.
struct Retriever(Dialect);

impl Retrieve for Retriever {
    fn retrieve(&self, uri: &Uri<String>) -> Result<Json, Box<dyn std::error::Error + Send + Sync>> {
        match uri.scheme().as_str() {
            "http" | "https" => {
                let mut schema = serde_json::from_slice(&source::download(uri.as_str(), limits::VALUES_BYTES)?)?;
                if let Json::Object(keywords) = &mut schema {
                    keywords.retain(|key, url| key != "$schema" || !url.to_string().contains("json-schema.org/schema"));
                }
                Ok(schema)
            }
            "urn" if self.0.ignores_urn_references() => Ok(Json::Bool(true)),
            _ => Err("only http and https references are followed".into()),
        }
    }
}
