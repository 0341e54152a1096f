//! The functions that Kubernetes offers to rules. A method's receiver is its first argument.

mod amounts;
mod conversions;
mod lists;
mod named_formats;
mod network;
mod strings;
mod time;

pub use amounts::Quantity;
pub use lists::sorted;
pub use time::timestamp;

use super::value::Val;
use super::{Fault, Outcome, WRONG_TYPE, operators};

pub type Family = for<'a> fn(&str, &[Val<'a>]) -> Outcome<Val<'a>>;

const FAMILIES: [(&str, Family); 8] = [
    (operators::NAMES, operators::call),
    (amounts::NAMES, amounts::call),
    (conversions::NAMES, conversions::call),
    (lists::NAMES, lists::call),
    (named_formats::NAMES, named_formats::call),
    (network::NAMES, network::call),
    (strings::NAMES, strings::call),
    (time::NAMES, time::call),
];

pub fn find(name: &str) -> Option<(Family, &'static str)> {
    FAMILIES.iter().find_map(|(names, family)| Some((*family, names.split_whitespace().find(|known| *known == name)?)))
}

pub fn call<'a>(family: Family, name: &str, args: &[Val<'a>]) -> Outcome<Val<'a>> {
    match (name, args) {
        // Strings and lists share these names.
        ("indexOf" | "lastIndexOf", [Val::List(_), ..]) => lists::call(name, args),
        _ => family(name, args),
    }
}

/// The steps to charge before a call that can take more than linear time or space.
pub fn effort(name: &str, args: &[Val]) -> usize {
    match (name, args) {
        ("sets.contains" | "sets.equivalent" | "sets.intersects", [Val::List(left), Val::List(right)]) => {
            left.len() * right.len()
        }
        ("distinct", [Val::List(list)]) => list.len() * list.len(),
        ("@in", [_, Val::List(list)]) => list.len(),
        ("lists.range", [Val::Int(count)]) => usize::try_from(*count).unwrap_or(0),
        ("replace", [Val::Text(text), Val::Text(old), Val::Text(new), ..]) => {
            text.matches(&**old).count() * new.len() / 10
        }
        ("join", [Val::List(list), Val::Text(separator)]) => list.len() * separator.len() / 10,
        _ => 0,
    }
}

/// The server has checked the rule's types, so only an int-or-string or a null can be of the wrong one.
/// Anything else is an overload that we lack.
fn mismatch(args: &[Val]) -> Fault {
    if matches!(args, [Val::Int(_), ..]) || args.iter().any(|arg| matches!(arg, Val::Null)) {
        WRONG_TYPE
    } else {
        Fault::Unsupported("it calls a function with arguments that are not supported")
    }
}
