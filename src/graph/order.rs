//! The order in which saved objects can come back.

use std::collections::HashSet;

use serde_json::Value;

use crate::object::Fields;

/// Splits objects into generations, so that each one's owners are in an earlier one.
pub fn owners_first<T>(mut objects: Vec<(T, Value)>) -> Vec<Vec<(T, Value)>> {
    let mut generations = Vec::new();
    while !objects.is_empty() {
        let waiting: HashSet<String> = objects.iter().map(|(_, object)| object.uid().to_owned()).collect();
        let is_free =
            |(_, object): &(T, Value)| !object.owners().iter().any(|owner| waiting.contains(owner.text("/uid")));
        let (mut free, mut rest): (Vec<_>, Vec<_>) = objects.into_iter().partition(is_free);
        if free.is_empty() {
            // They own each other, so one must come back without its owner.
            free.extend(rest.pop());
        }
        generations.push(free);
        objects = rest;
    }
    generations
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
