//! The variables and flags that tell a program where its data is.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Graph, pod_references};
use crate::base::text::from_base64;
use crate::object::leaves::leaves_where;
use crate::object::{Fields, ObjectId};

fn words(name: &str) -> Vec<String> {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.map(str::to_ascii_lowercase).collect()
}

fn locates_data(name: &str) -> bool {
    let words = words(name);
    let words = Vec::from_iter(words.iter().map(String::as_str));
    let is_data = |word: &&str| word.ends_with("data") || matches!(*word, "datadir" | "dbpath" | "storage");
    let is_dispensable =
        |word: &&str| matches!(*word, "log" | "logs" | "tmp" | "temp" | "cache" | "config" | "url" | "endpoint");
    (words.iter().any(is_data) || matches!(words[..], ["dir"] | [_, .., "home"])) && !words.iter().any(is_dispensable)
}

/// Whether a setting is for the one folder of a database, and not for some new kind of data.
pub fn is_main_folder(name: &str) -> bool {
    matches!(&*words(name).concat(), "pgdata" | "dbpath" | "datadir")
}

/// By the name of its variable or flag, the absolute paths at which a container is told to keep data.
pub fn data_paths(container: &Value) -> BTreeMap<&str, Vec<String>> {
    let variables = container.items("/env");
    let mut settings: BTreeMap<_, _> = variables.iter().map(|it| (it.text("/name"), it.text("/value"))).collect();
    let line = container.items("/command").iter().chain(container.items("/args"));
    // An argument is one word, unless it is a shell's script.
    let is_script = |text: &str| text.split_whitespace().skip(1).any(|word| word.starts_with('-'));
    let mut words = Vec::new();
    for text in line.map(|word| word.text("")) {
        if is_script(text) { words.extend(text.split_whitespace()) } else { words.push(text) }
    }
    for (at, flag) in words.iter().enumerate().filter(|(_, word)| word.starts_with('-')) {
        settings.extend(flag.split_once('=').or_else(|| Some((*flag, *words.get(at + 1)?))));
    }
    let paths = |value: &str| {
        let value = expanded(value.trim_matches(['"', '\'', ';', '&']), variables);
        Vec::from_iter(value.split(',').filter(|path| path.starts_with('/')).map(String::from))
    };
    settings.into_iter().filter(|(name, _)| locates_data(name)).map(|(name, value)| (name, paths(value))).collect()
}

/// A variable that comes from a field of the pod is replaced by that field's name, so that its own does not count.
fn expanded(text: &str, variables: &[Value]) -> String {
    // Each can refer only to earlier ones.
    variables.iter().rev().fold(text.to_owned(), |text, variable| {
        let value = variable["value"].as_str().or(variable.at("/valueFrom/fieldRef/fieldPath").as_str());
        let reference = format!("$({})", variable.text("/name"));
        match value.filter(|value| text.len() + value.len() < 4096) {
            Some(value) => text.replace(&reference, value),
            None => text,
        }
    })
}

impl Graph<'_> {
    /// The data of a ConfigMap or a Secret, as far as it is text.
    fn texts(&self, id: &ObjectId) -> BTreeMap<&str, String> {
        let text =
            |value: &Value| if id.kind == "Secret" { from_base64(value.text("")) } else { Some(value.text("").into()) };
        let entries = self.get(id).into_iter().flat_map(|object| object.entries("/data"));
        entries.filter_map(|(key, value)| Some((key.as_str(), text(value)?))).collect()
    }

    /// A workload whose containers spell out the variables that they take from these ConfigMaps and Secrets.
    pub fn with_variables(&self, workload: &Value) -> Value {
        let data = |[map, secret]: [&Value; 2]| {
            let (kind, reference) = if map.is_object() { ("ConfigMap", map) } else { ("Secret", secret) };
            self.texts(&ObjectId::new("", kind, workload.namespace(), reference.text("/name")))
        };
        let mut copy = workload.clone();
        let containers = copy.pointer_mut("/spec/template/spec/containers").and_then(Value::as_array_mut);
        for container in containers.into_iter().flatten().filter(|it| it.is_object()) {
            let mut variables = Vec::new();
            for source in container.items("/envFrom") {
                for (key, value) in data([&source["configMapRef"], &source["secretRef"]]) {
                    variables.push(json!({"name": format!("{}{key}", source.text("/prefix")), "value": value}));
                }
            }
            for variable in container.items("/env") {
                let references = ["configMapKeyRef", "secretKeyRef"].map(|key| &variable["valueFrom"][key]);
                let key = references.iter().find_map(|it| it["key"].as_str()).unwrap_or_default();
                variables.push(match data(references).get(key) {
                    Some(value) => json!({"name": variable["name"], "value": value}),
                    None => variable.clone(),
                });
            }
            container["env"] = variables.into();
        }
        copy
    }

    /// Whether a container's settings, or the ConfigMaps and Secrets that its pod reads, hold a path or one below it. Those at or
    /// below `stale` do not count.
    pub fn tells_of(&self, (workload, container): (&Value, &Value), path: &str, stale: Option<&str>) -> bool {
        let is_within = |word: &str, folder: &str| {
            word.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        let path = path.trim_end_matches('/');
        let names_it = |text: &str| {
            let mut words = text.split(|c: char| !c.is_alphanumeric() && !"/._-".contains(c));
            // A shell gives a default as in `${DIR:-/data}`.
            words.any(|word| {
                let word = word.trim_start_matches('-');
                is_within(word, path) && !stale.is_some_and(|stale| is_within(word, stale))
            })
        };
        let settings = ["env", "command", "args", "workingDir"].map(|key| &container[key]);
        let mut settings = settings.into_iter().flat_map(|it| leaves_where(it, Value::is_string));
        let holds = |id: &ObjectId| self.texts(id).values().any(|text| names_it(text));
        settings.any(|(_, text)| names_it(text.text(""))) || pod_references(workload).iter().any(holds)
    }
}
