//! What a new workload, or a Secret's new key, takes the place of.

use serde_json::Value;

use super::objects::Objects;
use super::text;
use crate::base::text::from_base64;
use crate::graph::{Graph, pod_references};
use crate::helm::Record;
use crate::object::workload::pod_template;
use crate::object::{Fields, ObjectId};

/// A key of one of the installed revision's Secrets.
pub struct OldKey<'a> {
    pub secret: &'a Value,
    pub template: Option<&'a str>,
    pub key: &'a str,
}

/// Each workload of the installed revision, with what it becomes.
fn workloads(objects: &Objects) -> Vec<(&Value, &Value)> {
    let (before, after): (Graph, Graph) =
        (objects.old.iter().map(|(old, _)| old).collect(), objects.all.iter().collect());
    before
        .workloads()
        .filter_map(|(_, old)| Some((old, objects.counterpart(old).or_else(|| before.successor(old, &after))?)))
        .collect()
}

pub fn of_workload<'a>(objects: &'a Objects, new: &Value) -> Option<&'a Value> {
    pod_template(new)?;
    workloads(objects).into_iter().find(|(_, replacement)| *replacement == new).map(|(old, _)| old)
}

/// The keys whose values this render does not have under the same names.
pub fn changed_keys(objects: &Objects) -> Vec<OldKey<'_>> {
    let mut all = Vec::new();
    for (secret, template) in objects.old.iter().filter(|(old, _)| ObjectId::of(old).is("", "Secret")) {
        let new = objects.counterpart(secret);
        let changed = secret.entries("/data").filter(|(key, value)| new.is_none_or(|new| new["data"][key] != **value));
        all.extend(changed.map(|(key, _)| OldKey { secret, template: template.as_deref(), key }));
    }
    all
}

impl OldKey<'_> {
    pub fn value(&self) -> &str {
        self.secret["data"][self.key].text("")
    }

    pub fn leaves(&self, objects: &Objects) -> bool {
        objects.counterpart(self.secret).is_none_or(|new| new["data"][self.key].text("").is_empty())
    }

    pub fn has_same_reader_as(&self, new: &ObjectId, objects: &Objects) -> bool {
        workloads(objects).into_iter().any(|(old, replacement)| {
            pod_references(old).contains(&ObjectId::of(self.secret)) && pod_references(replacement).contains(new)
        })
    }
}

/// The words of a Secret's value that the installed chart seems to have drawn: its draws are not stored. They are in neither its
/// values nor its templates, and look random, unless their own template is known to draw.
pub fn generated_words(value: &str, template: Option<&str>, base: &Record) -> Vec<String> {
    let files = base.chart().items("/templates").iter().chain(base.chart().items("/files"));
    let files = files.filter_map(|it| Some((it.text("/name"), from_base64(it.text("/data"))?)));
    let (names, mut given): (Vec<_>, Vec<_>) = files.unzip();
    let draws = |text: &String| ["rand", "uuidv4", "genPrivateKey", "genCA"].iter().any(|name| text.contains(name));
    let own = template
        .and_then(|path| path.split_once('/'))
        .and_then(|(_, path)| names.iter().position(|name| *name == path));
    if own.is_some() && !given.iter().any(draws) && base.metadata().items("/dependencies").is_empty() {
        return Vec::new();
    }
    let is_known_to_draw = own.is_some_and(|own| draws(&given[own]));
    given.extend([&base.body["config"], &base.chart()["values"]].map(Value::to_string));
    let plain = text::layers(value).into_iter().nth(1).unwrap_or_else(|| value.into());
    let is_drawn = |word: &&str| {
        (text::looks_random(word) || (is_known_to_draw && *word == plain && word.chars().all(char::is_alphanumeric)))
            && !text::holds(&given, word)
    };
    text::words(&plain).filter(is_drawn).map(Into::into).collect()
}

/// The variables that a workload's containers fill from a key.
fn variables<'a>(workload: &'a Value, secret: &str, key: &str) -> Vec<&'a Value> {
    let containers = pod_template(workload).into_iter().flat_map(|pod| pod.items("/spec/containers"));
    let is_from = |variable: &&Value| {
        variable.text("/valueFrom/secretKeyRef/name") == secret && variable.text("/valueFrom/secretKeyRef/key") == key
    };
    containers.flat_map(|container| container.items("/env")).filter(is_from).map(|variable| &variable["name"]).collect()
}

/// Of the keys that leave, the only one that the surest sign points to.
pub fn of_key<'a>(objects: &'a Objects, at: usize, key: &str, base: &Record) -> Option<(&'a Value, &'a str)> {
    let (new, mut leaving) = (&objects.all[at], changed_keys(objects));
    leaving.retain(|old| old.leaves(objects));
    let workloads = if leaving.is_empty() { Vec::new() } else { workloads(objects) };
    let fills_same_variable = |old: &OldKey| {
        workloads.iter().any(|(before, after)| {
            variables(before, old.secret.name(), old.key)
                .iter()
                .any(|name| variables(after, new.name(), key).contains(name))
        })
    };
    let is_of_same_template = |old: &OldKey| old.template == objects.templates[at].as_deref();
    let is_generated = |old: &OldKey| !generated_words(old.value(), old.template, base).is_empty();
    let sort = text::is_certificate(new["data"][key].text(""));
    let signs: [&dyn Fn(&OldKey) -> bool; 4] = [
        &fills_same_variable,
        &|old| old.key == key && is_of_same_template(old) && is_generated(old),
        &|old| old.key == key && old.has_same_reader_as(&ObjectId::of(new), objects) && is_generated(old),
        &|old| sort.is_some() && text::is_certificate(old.value()) == sort && is_of_same_template(old),
    ];
    signs.iter().find_map(|sign| {
        if let [only] = leaving.iter().filter(|old| sign(old)).collect::<Vec<_>>()[..] {
            Some((only.secret, only.key))
        } else {
            None
        }
    })
}
