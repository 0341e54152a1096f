//! Which object of a release stands for which under another name.

use helmchart::manifest::{Document, objects};
use serde_json::Value;

use super::Release;
use crate::Result;
use crate::object::Fields;

/// Each object of the old manifest with its counterpart in the new one. Names decide: a position in a template could
/// give one claim another's volume.
pub fn pairs(old: &str, new: &str, from: &Release, to: &Release) -> Result<Vec<(Value, Value)>> {
    let (mut old, mut new, mut pairs) = (objects(old)?, objects(new)?, Vec::new());
    let renamed =
        |old: &Document, new: &Document| old.object.name().replacen(&from.name, &to.name, 1) == new.object.name();
    let same_name = |old: &Document, new: &Document| old.object.name() == new.object.name();
    // A chart may derive names in any way, so after a rename the only one of its kind in a template is the same one.
    let same_template = |old: &Document, new: &Document| from.name != to.name && old.source == new.source;
    for matches in [&renamed as &dyn Fn(&Document, &Document) -> bool, &same_name, &same_template] {
        let fits = |old: &Document, new: &Document| old.object.kind() == new.object.kind() && matches(old, new);
        for index in (0..old.len()).rev() {
            let candidates: Vec<_> = (0..new.len()).filter(|other| fits(&old[index], &new[*other])).collect();
            if let [only] = candidates[..]
                && old.iter().filter(|rival| fits(rival, &new[only])).count() == 1
            {
                pairs.push((old.remove(index).object, new.remove(only).object));
            }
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
        assert_eq!(names, [["old-y", "new-y"], ["old-x", "new-x"]]);
    }
}
