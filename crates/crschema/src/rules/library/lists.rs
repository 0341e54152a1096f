//! Lists and sets.

use std::cmp::Ordering;

use super::mismatch;
use crate::rules::value::Val::{self, Bool, Int};
use crate::rules::value::{List, any, position};
use crate::rules::{Fault, Outcome, operators};

pub const NAMES: &str = "isSorted sum min max first last slice flatten distinct reverse sort lists.range \
    sets.contains sets.equivalent sets.intersects optional.unwrap unwrapOpt";

pub fn call<'a>(name: &str, args: &[Val<'a>]) -> Outcome<Val<'a>> {
    let covers = |list: &List<'a>, part: &List<'a>| Ok(!any(part.iter().map(|item| Ok(!list.contains(&item?)?)))?);
    Ok(match (name, args) {
        ("lists.range", [Int(count @ 0..)]) => Val::list((0..*count).map(Int)),
        ("lists.range", _) => return Err(Fault::Unsupported("it makes a range of negative length")),
        ("sets.contains", [Val::List(list), Val::List(part)]) => Bool(covers(list, part)?),
        ("sets.equivalent", [Val::List(left), Val::List(right)]) => Bool(covers(left, right)? && covers(right, left)?),
        ("sets.intersects", [Val::List(left), Val::List(right)]) => {
            Bool(any(left.iter().map(|item| right.contains(&item?)))?)
        }
        (_, [Val::List(list), rest @ ..]) => method(name, list.to_vec()?, rest)?,
        _ => return Err(mismatch(args)),
    })
}

fn method<'a>(name: &str, mut items: Vec<Val<'a>>, args: &[Val<'a>]) -> Outcome<Val<'a>> {
    Ok(match (name, args) {
        ("isSorted", []) => {
            Bool(position(items.windows(2).map(|pair| Ok(pair[0].compare(&pair[1])?.is_gt())))?.is_none())
        }
        ("sum", []) => {
            let mut items = items.into_iter();
            let first = items.next().unwrap_or(Int(0));
            items.try_fold(first, |sum, item| operators::call("_+_", &[sum, item]))?
        }
        ("min" | "max", []) => {
            let better = if name == "min" { Ordering::Less } else { Ordering::Greater };
            let first = items.first().ok_or(Fault::Error("an empty list has no least or greatest item"))?;
            items
                .iter()
                .try_fold(first, |best, item| Ok(if item.compare(best)? == better { item } else { best }))?
                .clone()
        }
        ("indexOf", [wanted]) => position(items.iter().map(|item| item.equals(wanted)))?.map_or(Int(-1), Val::count),
        ("lastIndexOf", [wanted]) => position(items.iter().rev().map(|item| item.equals(wanted)))?
            .map_or(Int(-1), |back| Val::count(items.len() - 1 - back)),
        ("first", []) => Val::optional(items.into_iter().next()),
        ("last", []) => Val::optional(items.pop()),
        ("slice", [Int(start), Int(end)]) => {
            let range = usize::try_from(*start).ok().zip(usize::try_from(*end).ok());
            let slice = range.and_then(|(start, end)| items.get(start..end));
            Val::list(slice.ok_or(Fault::Error("an index is out of range"))?.iter().cloned())
        }
        ("flatten", []) => Val::list(flatten(items, 1)?),
        ("flatten", [Int(depth @ 0..)]) => Val::list(flatten(items, *depth)?),
        ("distinct", []) => {
            let mut kept: Vec<Val> = Vec::new();
            for item in items {
                if !any(kept.iter().map(|earlier| item.equals(earlier)))? {
                    kept.push(item);
                }
            }
            Val::list(kept)
        }
        ("reverse", []) => Val::list(items.into_iter().rev()),
        ("sort", []) => sorted(items.into_iter().map(|item| (item.clone(), item)).collect())?,
        ("optional.unwrap" | "unwrapOpt", []) => {
            Val::list(items.into_iter().filter_map(|item| item.into_option().transpose()).collect::<Outcome<Vec<_>>>()?)
        }
        _ => return Err(mismatch(args)),
    })
}

fn flatten(items: Vec<Val>, depth: i64) -> Outcome<Vec<Val>> {
    let mut flat = Vec::new();
    for item in items {
        match item {
            Val::List(list) if depth > 0 => flat.extend(flatten(list.to_vec()?, depth - 1)?),
            _ => flat.push(item),
        }
    }
    Ok(flat)
}

/// Takes each item with the key to sort it by.
pub fn sorted<'a>(mut items: Vec<(Val<'a>, Val<'a>)>) -> Outcome<Val<'a>> {
    for pair in items.windows(2) {
        pair[0].1.compare(&pair[1].1)?;
        if std::mem::discriminant(&pair[0].1) != std::mem::discriminant(&pair[1].1) {
            return Err(crate::rules::WRONG_TYPE);
        }
    }
    items.sort_by(|(_, left), (_, right)| left.compare(right).unwrap_or(Ordering::Equal));
    Ok(Val::list(items.into_iter().map(|(item, _)| item)))
}
