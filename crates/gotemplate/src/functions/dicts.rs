//! Maps. Go lists keys in random order; here they are sorted.

use super::{Library, Outcome, ok, strings};
use crate::Param::{self, Any, Str};
use crate::limits::Walk;
use crate::value::Entry;
use crate::{Error, List, Map, Type, Value};

const MAP: Param = Param::Map;

pub(super) fn register(library: &mut Library) {
    library.add_variadic("dict", &[], Any, |a| {
        let entry =
            |pair: &[Value]| Ok((strings::to_string(&pair[0])?, pair.get(1).cloned().unwrap_or_else(|| "".into())));
        a.chunks(2).map(entry).collect::<Result<Map, _>>().map(Value::Map)
    });
    library.add("get", &[MAP, Str], |a| Ok(a[0].map().get(a[1].bytes()).unwrap_or_else(|| "".into())));
    library.add("hasKey", &[MAP, Str], |a| ok(a[0].map().get(a[1].bytes()).is_some()));
    library.add_variadic("dig", &[Any; 3], Any, dig);
    library.add_variadic("pluck", &[Str], MAP, |a| {
        ok(a[1..].iter().filter_map(|map| map.map().get(a[0].bytes())).collect::<List>())
    });
    library.add_variadic("keys", &[], MAP, |a| {
        ok(List::of_strings(a.iter().flat_map(|map| map.map().entries()).map(|entry| entry.0)))
    });
    library.add("values", &[MAP], |a| ok(a[0].map().entries().into_iter().map(|entry| entry.1).collect::<List>()));
    library.add_variadic("pick", &[MAP], Str, |a| select(&a[0].map(), &a[1..], true));
    library.add_variadic("omit", &[MAP], Str, |a| select(&a[0].map(), &a[1..], false));

    library.add("set", &[MAP, Str, Any], |a| {
        if a[0].is_any_nil() {
            return Err(Error::new("assignment to entry in nil map"));
        }
        a[0].map().insert(a[1].bytes(), a[2].clone());
        Ok(a[0].clone())
    });
    library.add("unset", &[MAP, Str], |a| {
        a[0].map().remove(a[1].bytes());
        Ok(a[0].clone())
    });
    library.add_variadic("merge mustMerge", &[MAP], MAP, |a| merge_all(a, false));
    library.add_variadic("mergeOverwrite mustMergeOverwrite", &[MAP], MAP, |a| merge_all(a, true));
    library.add("deepCopy mustDeepCopy", &[Any], |a| match &a[0] {
        Value::Nil => Err(Error::new("cannot copy a value that is not set")),
        value => deep_copy(value, &mut Walk::default()),
    });
}

fn dig(arguments: &[Value]) -> Outcome {
    let (keys, ends) = arguments.split_at(arguments.len() - 2);
    let expect = |value: &Value, wanted: &str| match value.type_name() {
        actual if actual == wanted => Ok(()),
        actual => Err(Error::new(format!("interface conversion: interface {{}} is {actual}, not {wanted}"))),
    };
    keys.iter().try_for_each(|key| expect(key, "string"))?;
    let mut current = ends[1].clone();
    for key in keys {
        expect(&current, Type::MAP.name)?;
        let Some(next) = current.map().get(key.bytes()) else { return Ok(ends[0].clone()) };
        current = next;
    }
    Ok(current)
}

fn select(source: &Map, keys: &[Value], keeps_named: bool) -> Outcome {
    let selected = Map::new();
    for (key, entry) in source.unread_entries() {
        if keys.iter().any(|named| named.bytes() == &*key) == keeps_named {
            selected.put(key, entry);
        }
    }
    ok(selected)
}

fn deep_copy(value: &Value, walk: &mut Walk) -> Outcome {
    match value {
        Value::Map(map) => ok(walk.descend(map.len(), |walk| map.copy_with(|item| deep_copy(item, walk)))?),
        Value::List(list) if !list.is_nil() => {
            let items = walk.descend(list.len(), |walk| list.iter().map(|item| deep_copy(item, walk)).collect())?;
            ok(List::new(list.go_type(), items))
        }
        _ => Ok(value.clone()),
    }
}

fn merge_all(maps: &[Value], overwrites: bool) -> Outcome {
    let mut target = maps[0].map();
    for source in maps[1..].iter().filter(|source| !source.is_any_nil()) {
        if target.is_nil() {
            target = Map::new();
        }
        merge(&target, &source.map(), overwrites, &mut Walk::default())?;
    }
    ok(target)
}

/// Changes `target` in place. What it takes from `source` is shared, not copied.
fn merge(target: &Map, source: &Map, overwrites: bool, walk: &mut Walk) -> Result<(), Error> {
    if target.is_same(source) {
        return Ok(());
    }
    let entries = source.unread_entries();
    walk.descend(entries.len(), |walk| {
        for (key, new) in entries {
            let old = target.unread_entry(&key);
            let replaces = match (old.as_ref().map(|old| &old.value), &new.value) {
                (_, Value::Nil) => overwrites,
                (None, _) => true,
                (Some(Value::Map(old)), Value::Map(new)) if !old.is_nil() => {
                    merge(old, new, overwrites, walk)?;
                    old.is_empty()
                }
                (Some(old), _) => overwrites || !old.is_true(),
            };
            if let Some(old) = &old {
                let (winner, loser) = if replaces { (&new, old) } else { (old, &new) };
                count_as_read(loser, winner, walk)?;
            }
            if replaces {
                target.put(key, new);
            }
        }
        Ok(())
    })
}

/// An entry that loses a merge was still weighed, and nothing can read it through the result.
fn count_as_read(loser: &Entry, winner: &Entry, walk: &mut Walk) -> Result<(), Error> {
    match (loser.read(), &winner.value) {
        (Value::Map(_), Value::Map(_)) => Ok(()),
        (value, _) => read_whole(value, walk),
    }
}

fn read_whole(value: &Value, walk: &mut Walk) -> Result<(), Error> {
    match value {
        Value::Map(map) if map.is_tracked() => {
            let entries = map.entries();
            walk.descend(entries.len(), |walk| entries.iter().try_for_each(|entry| read_whole(&entry.1, walk)))
        }
        _ => Ok(()),
    }
}
