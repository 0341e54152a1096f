//! How alike two keys are by their words.

use std::collections::BTreeSet;

use heck::ToSnakeCase;

pub type Words = BTreeSet<String>;

/// All the ways in which charts call a switch count as this one.
const SWITCH: &str = "enable";

pub fn words(key: &[String]) -> Words {
    let word = |word: &str| match word {
        "enabled" | "create" | "install" | "deploy" | "use" => SWITCH.to_owned(),
        _ => word.strip_suffix('s').filter(|stem| stem.len() > 2).unwrap_or(word).to_owned(),
    };
    let name = |name: &String| name.replace("CRDs", "Crds").to_snake_case().split('_').map(word).collect::<Vec<_>>();
    key.iter().flat_map(name).collect()
}

pub fn is_switch(name: &str) -> bool {
    words(&[name.into()]).contains(SWITCH)
}

/// From 0 to 1.
pub fn likeness(a: &Words, b: &Words) -> f64 {
    let shared = a.intersection(b).count();
    shared as f64 / (a.len() + b.len() - shared).max(1) as f64
}

fn ends_alike(a: &[String], b: &[String]) -> bool {
    let [a, b] = [a, b].map(|key| words(&key[key.len().saturating_sub(1)..]));
    a.is_subset(&b) || b.is_subset(&a)
}

/// Whether `new` says all that `old` does, as when a key has moved into a section.
pub fn nests(old: &[String], new: &[String]) -> bool {
    let (old_words, new_words) = (words(old), words(new));
    // A switch for a part of something is not the switch for all of it.
    let subject = new
        .iter()
        .rev()
        .map(|name| &words(std::slice::from_ref(name)) - &Words::from([SWITCH.into()]))
        .find(|it| !it.is_empty());
    let is_for_a_part = old_words.len() > 1 && subject.is_some_and(|subject| subject.is_disjoint(&old_words));
    old_words.is_subset(&new_words) && ends_alike(old, new) && !is_for_a_part
}

pub fn are_kin(old: &[String], new: &[String]) -> bool {
    nests(old, new) || nests(new, old)
}

/// Whether two switches are about the same thing, by the parts in which their keys differ.
pub fn switch_alike(a: &[String], b: &[String]) -> bool {
    let shared = a.iter().zip(b).take_while(|(a, b)| a == b).count();
    let [a, b] = [a, b].map(|key| &words(&key[shared..]) - &Words::from([SWITCH.into()]));
    a.is_empty() || b.is_empty() || !a.is_disjoint(&b)
}

/// Whether one could be the other with a typing mistake.
pub fn is_misspelling(a: &str, b: &str) -> bool {
    let [a, b] = [a, b].map(|name| name.to_lowercase().replace(['-', '_'], ""));
    strsim::damerau_levenshtein(&a, &b) <= (a.len().min(b.len()) / 4).clamp(usize::from(a.len() > 2), 2)
}

/// Whether a key lies in something of which Kubernetes says what it may hold, whatever a chart's defaults show.
pub fn is_kubernetes_own(key: &[String]) -> bool {
    const PARTS: [&str; 9] =
        ["resources", "annotations", "labels", "selector", "context", "affinity", "probe", "strategy", "env"];
    key[..key.len() - 1].iter().any(|name| PARTS.iter().any(|part| name.to_lowercase().ends_with(part)))
}
