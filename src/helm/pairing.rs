//! Which object of a release stands for which under another name.

use std::collections::BTreeMap;

use helmchart::manifest::{Document, objects};
use serde_json::Value;

use super::Release;
use crate::Result;
use crate::object::Fields;

/// Each object of the old manifest with its counterpart in the new one. Names decide: a position in a template could
/// give one claim another's volume.
pub fn pairs(old: &str, new: &str, from: &Release, to: &Release) -> Result<Vec<(Value, Value)>> {
    let (mut old, mut new, mut pairs) = (objects(old)?, objects(new)?, Vec::new());
    let home = |it: &Document, release: &Release| {
        Some(it.object.namespace()).filter(|it| *it != release.namespace).unwrap_or_default().to_owned()
    };
    let name = |it: &Document| it.object.name().to_owned();
    let renamed = |it: &Document| name(it).replacen(&from.name, &to.name, 1);
    let template = |it: &Document| it.source.clone().unwrap_or_default();
    type Key<'a> = &'a dyn Fn(&Document) -> String;
    let placed: [Key; 2] = [&|it| home(it, from) + "/" + &renamed(it), &|it| home(it, to) + "/" + &name(it)];
    let mut signs = vec![placed, [&renamed, &name], [&name, &name]];
    // A chart may derive names in any way, so after a rename the only one of its kind in a template is the same one.
    signs.extend((from.name != to.name).then_some::<[Key; 2]>([&template, &template]));
    for keys in signs {
        let mut alike = BTreeMap::<_, [Vec<_>; 2]>::new();
        for (side, documents) in [&mut old, &mut new].into_iter().enumerate() {
            for it in documents.drain(..) {
                alike.entry((it.object.kind().to_owned(), keys[side](&it))).or_default()[side].push(it);
            }
        }
        for [mut ones, mut others] in alike.into_values() {
            if ones.len() == 1 && others.len() == 1 {
                pairs.push((ones.remove(0).object, others.remove(0).object));
            }
            old.extend(ones);
            new.extend(others);
        }
    }
    Ok(pairs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn claims_are_paired_by_name_whatever_their_order_or_template() {
        let claims = |source: &str, names: &[&str]| -> String {
            names
                .iter()
                .map(|name| {
                    format!("---\n# Source: {source}\napiVersion: v1\nkind: Claim\nmetadata: {{name: {name}}}\n")
                })
                .collect()
        };
        let [from, to] = ["old", "new"].map(|name| Release::new("ns", name, Default::default()).unwrap());
        let found =
            pairs(&claims("a", &["old-x", "old-y"]), &claims("b", &["new-w", "new-x", "new-y"]), &from, &to).unwrap();
        let names: Vec<_> = found.iter().map(|(old, new)| [old.name(), new.name()]).collect();
        assert_eq!(names, [["old-x", "new-x"], ["old-y", "new-y"]]);
    }
}
