//! Finds a generated value in a field's text, and what stands at the same place in another text.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::LazyLock;

use base64::prelude::*;
use regex::Regex;

/// A shorter one turns up by chance.
const SHORTEST: usize = 4;

static PEM: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"-----BEGIN ([A-Z ]+)-----([^-]+)-----END [A-Z ]+-----").expect("it is valid"));

fn decoded(text: &str) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok().filter(|text| !text.is_empty())
}

/// A text, and what it is the base64 of, and what that is of.
pub fn layers(text: &str) -> Vec<String> {
    std::iter::successors(Some(text.to_owned()), |text| decoded(text)).take(3).collect()
}

/// The PEM blocks in a text, however they are indented or escaped, each with whether it is a certificate.
fn blocks(text: &str) -> Vec<(bool, String)> {
    let block = |found: regex::Captures| {
        let lines: String = found[2].replace("\\n", "\n").split_whitespace().flat_map(|line| [line, "\n"]).collect();
        (&found[1] == "CERTIFICATE", format!("-----BEGIN {0}-----\n{lines}-----END {0}-----\n", &found[1]))
    };
    if text.contains("-----BEGIN") { PEM.captures_iter(text).map(block).collect() } else { Vec::new() }
}

pub fn holds(layers: &[String], value: &str) -> bool {
    let is_in = |layer: &String| {
        layer.contains(value)
            || (layer.len() > value.len() && layer.contains(&BASE64_STANDARD.encode(value)))
            || (value.starts_with("-----BEGIN") && blocks(layer).iter().any(|(_, block)| block == value))
    };
    value.len() >= SHORTEST && layers.iter().any(is_in)
}

/// What `live` has where `new` has `value`. Nothing near it that is one of the `others` can show the place.
pub fn counterpart(new: &str, value: &str, others: &[&str], live: &str) -> Option<String> {
    let (new, live) = (layers(new), layers(live));
    let depth = new.iter().rposition(|layer| holds(std::slice::from_ref(layer), value))?;
    let (new, live) = (&new[depth], live.get(depth)?);
    if let Some((is_certificate, _)) = blocks(new).into_iter().find(|(_, block)| block == value) {
        let like = |text| blocks(text).into_iter().filter(move |it| it.0 == is_certificate).map(|it| it.1);
        return like(live).nth(like(new).position(|block| block == value)?);
    }
    let forms = |value: &str| [value.to_owned(), BASE64_STANDARD.encode(value)];
    let find = |form: &String| Vec::from_iter(new.match_indices(form).map(|(start, _)| start..start + form.len()));
    let holes: Vec<_> =
        others.iter().filter(|it| it.len() >= SHORTEST).flat_map(|it| forms(it)).flat_map(|form| find(&form)).collect();
    let [plain, encoded] =
        forms(value).map(|form| find(&form).into_iter().find_map(|hole| at_same_place(new, hole, &holes, live)));
    plain.map(Into::into).or_else(|| decoded(encoded?))
}

/// The place is known by the text ahead of it on its line, and its end by the character that follows.
fn at_same_place<'a>(new: &str, hole: Range<usize>, holes: &[Range<usize>], live: &'a str) -> Option<&'a str> {
    let earliest = holes.iter().map(|other| other.end).filter(|end| *end <= hole.start).max().unwrap_or(0);
    let ahead = &new[earliest..hole.start];
    let lead = ahead[ahead.trim_end().rfind('\n').map_or(0, |end| end + 1)..].trim_start();
    let start = match lead {
        "" if earliest == 0 => live.len() - live.trim_start().len(),
        "" => return None,
        _ => {
            let is_literal = |start: &usize| holes.iter().all(|hole| !hole.contains(start));
            let in_new: Vec<_> = new.match_indices(lead).map(|(start, _)| start).filter(is_literal).collect();
            let in_live: Vec<_> = live.match_indices(lead).map(|(start, _)| start + lead.len()).collect();
            let number = in_new.iter().position(|start| start + lead.len() == hole.start)?;
            *in_live.get(number).filter(|_| in_live.len() == in_new.len())?
        }
    };
    let rest = &live[start..];
    let length = match new[hole.end..].chars().next() {
        None if hole.start == 0 => rest.len(),
        None => rest.find('\n').unwrap_or(rest.len()),
        Some(next)
            if rest.get(hole.len()..).is_some_and(|after| after.starts_with(next))
                && !rest[..hole.len()].contains('\n') =>
        {
            hole.len()
        }
        Some('\n') => rest.find('\n').unwrap_or(rest.len()),
        Some(next) => rest.lines().next()?.find(next).filter(|_| !next.is_alphanumeric())?,
    };
    Some(&rest[..length]).filter(|found| !found.is_empty())
}

/// The layer in which two renders of a field are compared, with its depth, and the stretches in which they differ.
fn holes(new: &str, other: &str) -> (usize, String, Vec<Range<usize>>) {
    let (mut new, other) = (layers(new), layers(other));
    let depth = new.len().min(other.len()) - 1;
    let (new, other) = (new.swap_remove(depth), &other[depth]);
    if new.lines().count() != other.lines().count() || (new.starts_with("-----BEGIN") && blocks(&new).len() == 1) {
        return (depth, new.clone(), Vec::from_iter(Some(0..new.len())));
    }
    let is_delimiter = |c: char| c.is_whitespace() || "\"':@,;&".contains(c);
    let (mut found, mut start) = (Vec::new(), 0);
    for (ours, theirs) in new.split_inclusive('\n').zip(other.split_inclusive('\n')) {
        let same = |pairs: &mut dyn Iterator<Item = (char, char)>| {
            pairs.take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum::<usize>()
        };
        let head = same(&mut ours.chars().zip(theirs.chars()));
        let tail = ours.len() - same(&mut ours[head..].chars().rev().zip(theirs[head..].chars().rev()));
        let head = ours[..head].trim_end_matches(|c| !is_delimiter(c) && c != '=').len();
        let tail = ours.len() - ours[tail..].trim_start_matches(|c| !is_delimiter(c)).len();
        found.extend((ours != theirs).then_some(start + head..start + tail));
        start += ours.len();
    }
    (depth, new, found)
}

/// For each stretch in which `new` differs from its `other` render, what `live` has there.
pub fn counterparts(new: &str, other: &str, live: &str) -> BTreeMap<String, String> {
    let (depth, text, holes) = holes(new, other);
    let live = layers(live).into_iter().nth(depth).unwrap_or_default();
    let found = |hole: &Range<usize>| {
        Some((text[hole.clone()].to_owned(), at_same_place(&text, hole.clone(), &holes, &live)?.to_owned()))
    };
    holes.iter().filter_map(found).collect()
}

/// `new` with the `live` text for each of those stretches, and whether there was one for all.
pub fn mended<'a>(new: &str, other: &str, live: impl Fn(&str) -> Option<&'a String>) -> (String, bool) {
    let ((depth, mut text, holes), mut is_whole) = (holes(new, other), true);
    for hole in holes.into_iter().rev() {
        match live(&text[hole.clone()]) {
            Some(live) => text.replace_range(hole, live),
            None => is_whole = false,
        }
    }
    ((0..depth).fold(text, |text, _| BASE64_STANDARD.encode(text)), is_whole)
}

/// The words of a Secret's value that look as if a chart had drawn them. Bytes that are no text count as one.
pub fn random_words(value: &str) -> Vec<String> {
    let looks_random = |word: &&str| {
        let count = |is: fn(&u8) -> bool| word.bytes().filter(is).count();
        let [digits, upper, lower] = [u8::is_ascii_digit, u8::is_ascii_uppercase, u8::is_ascii_lowercase].map(count);
        let is_name = upper == 0
            && word.split(['-', '.', '_', '/']).any(|part| {
                part.len() > 3 && part.bytes().all(|it| it.is_ascii_lowercase()) && part.bytes().any(|it| it > b'f')
            });
        word.len() >= 8 && !is_name && (digits >= 8 || (digits > 0 && upper + lower > 0) || upper.min(lower) >= 2)
    };
    match decoded(value) {
        Some(text) if text.contains("-----BEGIN CERTIFICATE") => Vec::new(),
        Some(text) => text
            .split(|c: char| c.is_whitespace() || "\"':@,;&=".contains(c))
            .filter(looks_random)
            .map(Into::into)
            .collect(),
        None => Vec::from_iter((value.len() >= 16).then(|| value.to_owned())),
    }
}
