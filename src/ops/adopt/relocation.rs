//! A manifest under another release's name, for a move without the chart.

use std::collections::HashMap;

use serde_json::Value;

use crate::Result;
use crate::helm::{Release, manifest};

/// Rewrites a manifest for another release as nearly as can be done without its chart.
pub struct Relocation<'a> {
    pub from: &'a Release,
    pub to: &'a Release,
    /// The objects' new names, by their old.
    pub names: HashMap<String, String>,
    /// The Services that move.
    pub services: Vec<String>,
}

impl Relocation<'_> {
    pub fn apply(&self, text: &str) -> Result<String> {
        manifest::rewrite(text, |_, mut object| {
            self.visit(&mut object, "");
            Some(object)
        })
    }

    fn visit(&self, value: &mut Value, key: &str) {
        let (from, to) = (self.from, self.to);
        match value {
            Value::Object(map) => map.iter_mut().for_each(|(key, child)| self.visit(child, key)),
            Value::Array(items) => items.iter_mut().for_each(|item| self.visit(item, key)),
            Value::String(text)
                if matches!(key, "namespace" | "namespaces" | "matchNames") && *text == from.namespace =>
            {
                text.clone_from(&to.namespace)
            }
            Value::String(text) if self.names.contains_key(text) => *text = self.names[text].clone(),
            Value::String(text) if *text == from.name && key == "app.kubernetes.io/instance" => {
                text.clone_from(&to.name)
            }
            Value::String(text) => {
                for service in &self.services {
                    let moved = self.names.get(service).unwrap_or(service);
                    *text = text.replace(
                        &format!("{service}.{}.svc", from.namespace),
                        &format!("{moved}.{}.svc", to.namespace),
                    );
                }
            }
            _ => {}
        }
    }
}
