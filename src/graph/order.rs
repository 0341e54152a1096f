//! The order in which saved objects can come back.

use std::collections::HashSet;

use serde_json::Value;

use crate::object::Fields;

/// Splits objects into generations, so that each one's owners are in an earlier one.
pub fn owners_first<T>(objects: Vec<(T, Value)>) -> Vec<Vec<(T, Value)>> {
    generations(objects, |(_, object)| (object.uid(), object.owners()))
}

/// The same for anything that tells its uid and its owners.
pub fn generations<T>(mut items: Vec<T>, lineage: impl Fn(&T) -> (&str, &[Value])) -> Vec<Vec<T>> {
    let mut generations = Vec::new();
    while !items.is_empty() {
        let waiting: HashSet<String> = items.iter().map(|item| lineage(item).0.to_owned()).collect();
        let is_free = |item: &T| !lineage(item).1.iter().any(|owner| waiting.contains(owner.text("/uid")));
        let (mut free, mut rest): (Vec<_>, Vec<_>) = items.into_iter().partition(is_free);
        if free.is_empty() {
            // They own each other, so one must come back without its owner.
            free.extend(rest.pop());
        }
        generations.push(free);
        items = rest;
    }
    generations
}

/// Takes out of `owned` what the garbage collector would delete with these uids, owners first. What `stays` says that of is
/// taken out too, but its children are not.
pub fn collected<T>(
    roots: impl IntoIterator<Item = String>,
    owned: &mut Vec<(T, Value)>,
    mut stays: impl FnMut(&T, &Value) -> bool,
) -> Vec<(T, Value)> {
    let (mut doomed, mut all) = (HashSet::<_>::from_iter(roots), Vec::new());
    loop {
        let goes = |child: &Value| {
            let mut owners = child.owners().iter().map(|owner| owner.text("/uid")).peekable();
            owners.peek().is_some() && owners.all(|uid| doomed.contains(uid)) && !doomed.contains(child.uid())
        };
        let next: Vec<_> = owned.extract_if(.., |(_, child)| goes(child)).collect();
        if next.is_empty() {
            return all;
        }
        doomed.extend(next.iter().filter(|(it, child)| !stays(it, child)).map(|(_, child)| child.uid().to_owned()));
        all.extend(next);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn children_follow_their_owners_and_a_cycle_ends() {
        let object = |uid: &'static str, owner: &str| {
            (uid, json!({"metadata": {"uid": uid, "ownerReferences": [{"uid": owner}]}}))
        };
        let generations =
            owners_first(vec![object("c", "b"), object("b", "a"), object("a", "outside"), object("x", "x")]);
        let names: Vec<Vec<_>> =
            generations.into_iter().map(|all| all.into_iter().map(|(name, _)| name).collect()).collect();
        assert_eq!(names, [["a"], ["b"], ["c"], ["x"]]);
    }
}
