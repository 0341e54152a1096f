//! Regular expressions.

use super::{Library, Outcome, ok, recover};
use crate::Param::{Int, Str};
use crate::go::regexp::Regexp;
use crate::{List, Type, Value, limits};

pub(super) fn register(library: &mut Library) {
    library.add("regexMatch", &[Str, Str], |a| recover(is_match(a), |_| false.into()));
    library.add("mustRegexMatch", &[Str, Str], is_match);
    library.add("regexFind mustRegexFind", &[Str, Str], |a| {
        let text = a[1].bytes();
        ok(&text[Regexp::compile(a[0].bytes())?.matches(text).next().unwrap_or_default()])
    });
    library.add("regexFindAll mustRegexFindAll", &[Str, Str, Int], |a| {
        let (regexp, text) = (Regexp::compile(a[0].bytes())?, a[1].bytes());
        let found = List::of_strings(regexp.matches(text).take(most(&a[2])).map(|found| &text[found]));
        limits::check_items(found.len())?;
        ok(found.nil_if_empty())
    });
    library.add("regexReplaceAll mustRegexReplaceAll", &[Str; 3], |a| replace(a, a[2].bytes().contains(&b'$')));
    library.add("regexReplaceAllLiteral mustRegexReplaceAllLiteral", &[Str; 3], |a| replace(a, false));
    library.add("regexSplit mustRegexSplit", &[Str, Str, Int], split);
    library.add("regexQuoteMeta", &[Str], |a| {
        let escaped = |byte: &u8| br"\.+*?()|[]{}^$".contains(byte).then_some(b'\\').into_iter().chain([*byte]);
        ok(a[0].bytes().iter().flat_map(escaped).collect::<Vec<_>>())
    });
}

/// A negative count means all, of which one more than the limit is enough to refuse.
fn most(count: &Value) -> usize {
    usize::try_from(count.int()).unwrap_or(usize::MAX).min(limits::ITEMS + 1)
}

fn is_match(arguments: &[Value]) -> Outcome {
    ok(Regexp::compile(arguments[0].bytes())?.regex.is_match(arguments[1].bytes()))
}

fn replace(arguments: &[Value], expands: bool) -> Outcome {
    let (regexp, text, replacement) =
        (Regexp::compile(arguments[0].bytes())?, arguments[1].bytes(), arguments[2].bytes());
    let (mut out, mut done) = (Vec::new(), 0);
    for captures in regexp.captures(text) {
        let found = captures.get_match();
        out.extend_from_slice(&text[done..found.start()]);
        if expands {
            regexp.expand(&mut out, replacement, &captures)?
        } else {
            out.extend_from_slice(replacement)
        }
        limits::check_bytes(out.len())?;
        done = found.end();
    }
    out.extend_from_slice(&text[done..]);
    ok(out)
}

fn split(arguments: &[Value]) -> Outcome {
    let (regexp, text, most) = (Regexp::compile(arguments[0].bytes())?, arguments[1].bytes(), most(&arguments[2]));
    if most == 0 {
        return ok(List::nil(Type::STRING_LIST));
    }
    // An empty match at either end splits nothing off.
    let separators = regexp.matches(text).filter(|found| found.end > 0 && found.start < text.len());
    let mut done = 0;
    let mut parts: Vec<_> =
        separators.take(most - 1).map(|found| &text[std::mem::replace(&mut done, found.end)..found.start]).collect();
    if !text.is_empty() || arguments[0].is_true() {
        parts.push(&text[done..]);
    }
    limits::check_items(parts.len())?;
    ok(List::of_strings(parts))
}
