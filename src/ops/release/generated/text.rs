//! Finds a generated value in a field's text, and what stands at the same place in another text.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::LazyLock;

use base64::prelude::*;
use regex::Regex;

use crate::base::text::from_base64;

/// A shorter one turns up by chance.
const SHORTEST: usize = 4;

static PEM: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"-----BEGIN ([A-Z ]+)-----([^-]+)-----END [A-Z ]+-----").expect("it is valid"));

fn decoded(text: &str) -> Option<String> {
    from_base64(text).filter(|text| !text.is_empty())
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

/// The place is known by the text ahead of it on its line, and its end by the text that follows.
fn at_same_place<'a>(new: &str, hole: Range<usize>, holes: &[Range<usize>], live: &'a str) -> Option<&'a str> {
    let rest = &live[start_in(live, new, hole.start, holes)?..];
    let line = rest.split('\n').next().unwrap_or_default();
    let latest = holes.iter().map(|other| other.start).filter(|start| *start >= hole.end).min().unwrap_or(new.len());
    let behind = new[hole.end..latest].split('\n').next().unwrap_or_default();
    let length = match behind.chars().next() {
        None if hole == (0..new.len()) => rest.len(),
        None if hole.end == new.len() || new[hole.end..].starts_with('\n') => line.len(),
        None => line.get(..hole.len())?.len(),
        Some(next) if line.get(hole.len()..).is_some_and(|after| after.starts_with(next)) => hole.len(),
        // A value may hold the character that ends it, which would cut it short.
        Some(next) => line
            .find(behind)
            .or_else(|| line.find(next).filter(|_| !next.is_alphanumeric() && !new[hole].contains(next)))?,
    };
    Some(&rest[..length]).filter(|found| !found.is_empty())
}

/// Where in `live` the value starts that starts at `start` in `new`.
fn start_in(live: &str, new: &str, start: usize, holes: &[Range<usize>]) -> Option<usize> {
    let earliest = holes.iter().map(|other| other.end).filter(|end| *end <= start).max().unwrap_or(0);
    let ahead = &new[earliest..start];
    let lead = ahead[ahead.trim_end().rfind('\n').map_or(0, |end| end + 1)..].trim_start();
    if lead.is_empty() {
        return (earliest == 0).then(|| live.len() - live.trim_start().len());
    }
    let ends = |text: &str, lead: &str| Vec::from_iter(text.match_indices(lead).map(|(at, _)| at + lead.len()));
    let own = |lead: &str| {
        Vec::from_iter(ends(new, lead).into_iter().filter(|end| holes.iter().all(|hole| !hole.contains(&(end - 1)))))
    };
    let (ours, theirs) = (own(lead), ends(live, lead));
    if theirs.is_empty() {
        // Something else on the line has changed, so its last words must do, if they tell one place from all others.
        let words =
            lead.match_indices(|c: char| !c.is_alphanumeric()).map(|(at, delimiter)| &lead[at + delimiter.len()..]);
        let shorter = words.filter(|rest| rest.contains(char::is_alphanumeric)).find(|rest| live.contains(rest))?;
        return (own(shorter).len() == 1).then(|| ends(live, shorter)).filter(|all| all.len() == 1)?.pop();
    }
    // Places that look alike are told apart by their sections, which may have moved.
    let alike = |text, all: &[usize]| {
        Vec::from_iter(all.iter().copied().filter(|end| sections(text, *end) == sections(new, start)))
    };
    let (ours, theirs) =
        if ours.len() == 1 && theirs.len() == 1 { (ours, theirs) } else { (alike(new, &ours), alike(live, &theirs)) };
    theirs.get(ours.iter().position(|end| *end == start)?).filter(|_| ours.len() == theirs.len()).copied()
}

/// The lines that a place stands under: each that is indented less, and a heading in brackets.
fn sections(text: &str, at: usize) -> Vec<&str> {
    let (mut depth, mut found) = (usize::MAX, Vec::new());
    for line in text[..at].rsplit('\n').filter(|line| !line.trim().is_empty()) {
        let indent = line.len() - line.trim_start().len();
        if line.starts_with('[') && depth != usize::MAX {
            found.push(line.trim());
            break;
        } else if indent < depth {
            if depth != usize::MAX {
                found.push(line.trim());
            }
            depth = indent;
        }
    }
    found
}

/// The layer in which two renders of a field are compared, with its depth, and the stretches in which they differ.
fn holes(new: &str, other: &str) -> (usize, String, Vec<Range<usize>>) {
    let (mut new, other) = (layers(new), layers(other));
    let depth = new.len().min(other.len()) - 1;
    let (new, other) = (new.swap_remove(depth), &other[depth]);
    if new.lines().count() != other.lines().count() || (new.starts_with("-----BEGIN") && blocks(&new).len() == 1) {
        return (depth, new.clone(), Vec::from_iter(Some(0..new.len())));
    }
    let (mut found, mut start) = (Vec::new(), 0);
    for (ours, theirs) in new.split_inclusive('\n').zip(other.split_inclusive('\n')) {
        found.extend(differing_words(ours, theirs).into_iter().map(|word| start + word.start..start + word.end));
        start += ours.len();
    }
    (depth, new, found)
}

/// Words are cut as finely as leaves both lines with the same delimiters, since base64 and worse bring their own.
fn differing_words(ours: &str, theirs: &str) -> Vec<Range<usize>> {
    let cuts: [fn(char) -> bool; 3] =
        [|c| !c.is_alphanumeric(), |c| c.is_whitespace() || "\"':@,;&<>?".contains(c), |c| c == '\n'];
    let cut = cuts.into_iter().find(|cut| ours.matches(*cut).eq(theirs.matches(*cut))).unwrap_or(cuts[2]);
    let (mut found, mut start) = (Vec::<Range<usize>>::new(), 0);
    for (piece, other) in ours.split_inclusive(cut).zip(theirs.split(cut)) {
        let word = piece.strip_suffix(cut).unwrap_or(piece);
        if word != other {
            let same = |pairs: &mut dyn Iterator<Item = (char, char)>| {
                pairs.take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum::<usize>()
            };
            let head = same(&mut word.chars().zip(other.chars()));
            let tail = word.len() - same(&mut word[head..].chars().rev().zip(other[head..].chars().rev()));
            let head = start + word[..head].trim_end_matches(char::is_alphanumeric).len();
            let tail =
                start + word.len() - word[tail..].trim_start_matches(|c: char| c.is_alphanumeric() || c == '=').len();
            match found.last_mut() {
                // The groups of a UUID.
                Some(last) if ours.get(last.end..head) == Some("-") => last.end = tail,
                _ => found.push(head..tail),
            }
        }
        start += piece.len();
    }
    found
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
pub fn with_live_parts<'a>(new: &str, other: &str, live: impl Fn(&str) -> Option<&'a String>) -> (String, bool) {
    let ((depth, mut text, holes), mut is_whole) = (holes(new, other), true);
    for hole in holes.into_iter().rev() {
        match live(&text[hole.clone()]) {
            Some(live) => text.replace_range(hole, live),
            None => is_whole = false,
        }
    }
    ((0..depth).fold(text, |text, _| BASE64_STANDARD.encode(text)), is_whole)
}

/// Whether a word has too many changes between digits, capitals and small letters, or too few vowels, to be a name.
pub fn looks_random(word: &str) -> bool {
    let class = |byte: u8| {
        [byte.is_ascii_digit(), byte.is_ascii_uppercase(), byte.is_ascii_lowercase()].iter().position(|is| *is)
    };
    let classes: Vec<_> = word.bytes().filter_map(class).collect();
    // A capital ahead of small letters only starts a word.
    let changes = classes.windows(2).filter(|pair| pair[0] != pair[1] && **pair != [1, 2]).count();
    let vowels = word.bytes().filter(|byte| b"aeiouAEIOU".contains(byte)).count();
    let is_unspeakable =
        word.len() >= 16 && word.bytes().all(|byte| byte.is_ascii_alphanumeric()) && vowels * 4 <= word.len();
    classes.len() >= 8 && ((changes >= 2 && changes * 6 >= word.len()) || is_unspeakable)
}

/// The words of a text that are long enough for a password.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    let is_url = text.contains("://");
    text.split(move |c: char| c.is_whitespace() || "\"':@,;&=<>".contains(c) || (c == '/' && is_url))
        .filter(|word| word.len() >= 8)
}

/// Whether a field holds a certificate, or else a private key. `None` for neither.
pub fn is_certificate(value: &str) -> Option<bool> {
    layers(value).iter().flat_map(|layer| blocks(layer)).map(|(is_certificate, _)| is_certificate).max()
}
