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

    pub fn object(&self, object: &Value) -> Value {
        let mut moved = object.clone();
        self.visit(&mut moved, "");
        moved
    }

    /// The new form of a host name within the cluster, if the move changes it.
    pub fn host(&self, name: &str) -> Option<String> {
        let mut labels: Vec<_> = name.split('.').collect();
        let is_namespace =
            |at: &usize| labels[*at] == self.from.namespace && labels.get(at + 1).is_none_or(|next| *next == "svc");
        let at = (1..labels.len()).find(is_namespace)?;
        labels[at] = &self.to.namespace;
        labels[at - 1] = self.names.get(labels[at - 1]).map_or(labels[at - 1], |renamed| renamed);
        Some(labels.join(".")).filter(|moved| moved != name)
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
            Value::String(text) if text.contains(".svc") => {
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
