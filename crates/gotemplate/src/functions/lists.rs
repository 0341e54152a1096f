//! Lists. Only `sortAlpha` changes its argument, and only a `[]string`.

use super::numbers::to_int;
use super::reflect::deep_equal;
use super::{Library, Outcome, ok, strings};
use crate::Param::{Any, Int};
use crate::{Element, Error, List, Type, Value, limits};

pub(super) fn register(library: &mut Library) {
    library.add_variadic("list tuple", &[], Any, |a| list(a));
    library.add("append push mustAppend mustPush", &[Any, Any], |a| list(items(&a[0])?.iter().chain(&a[1..])));
    library.add("prepend mustPrepend", &[Any, Any], |a| list(a[1..].iter().chain(&*items(&a[0])?)));
    library.add_variadic("concat", &[], Any, |a| {
        let lists = a.iter().map(items).collect::<Result<Vec<_>, _>>()?;
        limits::check_items(lists.iter().map(|list| list.len()).sum())?;
        ok(lists.iter().flat_map(|list| list.iter().cloned()).collect::<List>().nil_if_empty())
    });

    library.add("first mustFirst", &[Any], |a| Ok(items(&a[0])?.first().cloned().unwrap_or_default()));
    library.add("last mustLast", &[Any], |a| Ok(items(&a[0])?.last().cloned().unwrap_or_default()));
    library.add("rest mustRest", &[Any], |a| list_or_nil(items(&a[0])?.split_first()));
    library.add("initial mustInitial", &[Any], |a| list_or_nil(items(&a[0])?.split_last()));
    library.add_variadic("slice mustSlice", &[Any], Any, slice);
    library.add("chunk mustChunk", &[Int, Any], |a| chunk(a[0].int(), &items(&a[1])?));

    library.add("reverse mustReverse", &[Any], |a| list(items(&a[0])?.iter().rev()));
    library.add("sortAlpha", &[Any], |a| {
        let strings = if a[0].is_nil() { List::of_strings(["<nil>"]) } else { strings::to_strings(&a[0])? };
        strings.sort_strings();
        ok(strings)
    });
    library.add("compact mustCompact", &[Any], |a| list(items(&a[0])?.iter().filter(|item| item.is_true())));
    library.add("uniq mustUniq", &[Any], |a| keep(&a[0], |kept, item| Ok(!contains(kept, item)?)));
    library.add_variadic("without mustWithout", &[Any], Any, |a| keep(&a[0], |_, item| Ok(!contains(&a[1..], item)?)));
    library.add("has mustHas", &[Any, Any], |a| ok(!a[1].is_nil() && contains(&items(&a[1])?, &a[0])?));
}

fn items(value: &Value) -> Result<List, Error> {
    value.items().ok_or_else(|| Error::new(format!("expected a list; got {}", value.type_name())))
}

fn list<'a>(items: impl IntoIterator<Item = &'a Value>) -> Outcome {
    ok(items.into_iter().cloned().collect::<List>())
}

fn list_or_nil(split: Option<(&Value, &[Value])>) -> Outcome {
    split.map_or_else(|| ok(List::nil(Type::LIST)), |(_, others)| list(others))
}

fn contains(items: &[Value], wanted: &Value) -> Result<bool, Error> {
    items.iter().map(|item| deep_equal(item, wanted)).find(|result| !matches!(result, Ok(false))).unwrap_or(Ok(false))
}

/// The items that pass `test`, which also sees those kept so far.
fn keep(value: &Value, test: impl Fn(&[Value], &Value) -> Result<bool, Error>) -> Outcome {
    let mut kept = Vec::new();
    for item in items(value)?.iter() {
        if test(&kept, item)? {
            kept.push(item.clone());
        }
    }
    ok(List::new(Type::LIST, kept))
}

fn slice(arguments: &[Value]) -> Outcome {
    let items = items(&arguments[0])?;
    if items.is_empty() {
        return Ok(Value::Nil);
    }
    let length = items.len() as i64;
    let (start, end) = (arguments.get(1).map_or(0, to_int), arguments.get(2).map_or(length, to_int));
    let range = start as usize..end as usize;
    match (&arguments[0], items.get(range.clone())) {
        (_, None) => Err(Error::new(format!("slice bounds out of range [{start}:{end}] with length {length}"))),
        (Value::Bytes(bytes), _) => Ok(Value::Bytes(bytes[range].into())),
        (_, Some(part)) => ok(List::new(items.go_type(), part.to_vec())),
    }
}

fn chunk(size: i64, items: &[Value]) -> Outcome {
    const CHUNKS: &Type = &Type::unnamed("[][]interface {}", Element::Other);
    let size =
        usize::try_from(size).ok().filter(|&size| size > 0).ok_or_else(|| Error::new("the size must be positive"))?;
    ok(List::new(CHUNKS, items.chunks(size).map(list).collect::<Result<_, _>>()?))
}
