//! Changing the case of letters and words.

use super::{Library, Outcome, ok};
use crate::Param::Str;
use crate::Value;
use crate::go::text::{self, is_lower, is_upper, to_lower, to_title, to_upper};

pub(super) fn register(library: &mut Library) {
    library.add("upper", &[Str], |a| map(&a[0], |_, character| to_upper(character)));
    library.add("lower", &[Str], |a| map(&a[0], |_, character| to_lower(character)));
    library.add("title", &[Str], |a| {
        map(&a[0], |previous, character| {
            let starts_word =
                previous.is_whitespace() || (previous.is_ascii() && !previous.is_alphanumeric() && previous != '_');
            if starts_word { to_title(character) } else { character }
        })
    });
    library.add("untitle", &[Str], |a| {
        map(&a[0], |previous, character| if previous.is_whitespace() { to_lower(character) } else { character })
    });
    library.add("swapcase", &[Str], |a| {
        map(&a[0], |previous, character| match is_lower(character) {
            true if previous.is_whitespace() => to_title(character),
            true => to_upper(character),
            false if text::is_letter(character) => to_lower(character),
            false => character,
        })
    });
    library.add("camelcase", &[Str], |a| ok(pascal_case(&text::lossy(a[0].bytes()))));
    library.add("snakecase", &[Str], |a| ok(separate_words(&text::lossy(a[0].bytes()), '_')));
    library.add("kebabcase", &[Str], |a| ok(separate_words(&text::lossy(a[0].bytes()), '-')));
}

/// Converts each character, given the one before it.
fn map(input: &Value, convert: fn(char, char) -> char) -> Outcome {
    let mut previous = ' ';
    ok(text::runes(input.bytes()).map(|next| convert(std::mem::replace(&mut previous, next), next)).collect::<String>())
}

fn is_connector(character: char) -> bool {
    character == '-' || character == '_' || character.is_whitespace()
}

fn pascal_case(input: &str) -> String {
    let words = input.trim_start_matches(is_connector);
    let mut out = input[..input.len() - words.len()].to_owned();
    if words.is_empty() {
        // Sprig repeats the last character of a string that has no word.
        out.extend(input.chars().last());
    }
    let (mut previous, mut in_capitals) = (None, false);
    for character in words.chars() {
        if is_connector(character) {
            out.push(character);
        } else if previous.is_none_or(is_connector) {
            if previous.is_some() {
                out.pop();
            }
            in_capitals = is_upper(character);
            out.push(to_upper(character));
        } else {
            in_capitals &= is_upper(character);
            out.push(if in_capitals { to_lower(character) } else { character });
        }
        previous = Some(character);
    }
    out
}

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Connector,
    Punctuation,
    Upper,
    Lower,
    Number,
    Other,
}

fn classify(character: char) -> Class {
    let is_ideograph =
        matches!(character, '\u{4e00}'..='\u{9fcc}' | '\u{3400}'..='\u{4d85}' | '\u{20000}'..='\u{2b81d}');
    match character {
        _ if is_connector(character) => Class::Connector,
        _ if text::is_punctuation(character) => Class::Punctuation,
        _ if is_upper(character) => Class::Upper,
        _ if text::is_letter(character) && !is_ideograph => Class::Lower,
        _ if character.is_numeric() => Class::Number,
        _ => Class::Other,
    }
}

/// Splits into runs of one class, except that the last capital before lower case starts that word.
fn words(mut input: &str) -> Vec<(Class, &str)> {
    let run = |text: &str, class| {
        let goes_on = |next| classify(next) == class || (class == Class::Punctuation && text::is_punctuation(next));
        text.find(|next| !goes_on(next)).unwrap_or(text.len())
    };
    let mut words = Vec::new();
    while let Some(class) = input.chars().next().map(classify) {
        let mut end = run(input, class);
        let lower_after = run(&input[end..], Class::Lower);
        if class == Class::Upper && lower_after > 0 {
            end = input[..end]
                .char_indices()
                .map(|(at, _)| at)
                .next_back()
                .filter(|&at| at > 0)
                .unwrap_or(end + lower_after);
        }
        words.push((class, &input[..end]));
        input = &input[end..];
    }
    words
}

fn separate_words(input: &str, connector: char) -> String {
    let is_gap = |class| matches!(class, Class::Connector | Class::Punctuation);
    let words = words(input);
    let mut out = String::new();
    let (mut previous, mut in_number) = (Class::Connector, false);
    for (index, &(class, word)) in words.iter().enumerate() {
        // A number starts a word if lower case follows (`http_2xx`), and otherwise ends one (`bld4_floor`).
        let precedes_lower = words.get(index + 1).is_some_and(|next| next.0 == Class::Lower);
        let continues_number = in_number && matches!(class, Class::Lower | Class::Number);
        let ends_word = class == Class::Number && !precedes_lower;
        if !(is_gap(previous) || is_gap(class) || continues_number || ends_word) {
            out.push(connector);
        }
        out.extend(word.chars().map(|character| match class {
            Class::Connector => connector,
            Class::Upper => to_lower(character),
            _ => character,
        }));
        (previous, in_number) = (class, continues_number || class == Class::Number);
    }
    out
}
