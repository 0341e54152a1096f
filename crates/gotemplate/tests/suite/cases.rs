//! The cases under `cases/`, each compared with both Helms.
//!
//! A line is a template, in which `⏎` is a line break, or else a pipeline whose result is shown with its type.
//! `‹a ¦ b›` makes one case for each alternative, and `‹ANY›` one for each kind of value.

use std::collections::BTreeSet;

use crate::oracle;

const DATA: &str = r#"{nothing: null, flag: true, count: 3, half: 0.5, text: abc, items: [1, a, null, [b]],
  map: {b: 1, a: {c: null, d: x}}, none: {}}"#;

const ANY: &str = r#".nothing ¦ (.missing) ¦ true ¦ 0 ¦ 7 ¦ (int64 -2) ¦ .count ¦ -2.5 ¦ "" ¦ "12" ¦ .items ¦ list ¦
(splitList "," "b,a") ¦ .map ¦ .none"#;

fn expand(line: &str) -> Vec<String> {
    let Some((before, rest)) = line.split_once('‹') else { return vec![line.to_owned()] };
    let (choices, after) = rest.split_once('›').unwrap();
    let choices = if choices == "ANY" { ANY } else { choices };
    choices.split('¦').flat_map(|choice| expand(&format!("{before}{}{after}", choice.trim()))).collect()
}

fn templates(file: &str) -> Vec<String> {
    let lines = file.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).flat_map(expand);
    let template = |line: String| match line.contains("{{") {
        true => line.replace('⏎', "\n"),
        false => format!("{{{{ $r := {line} }}}}{{{{ typeOf $r }}}} {{{{ $r }}}} {{{{ toJson $r }}}}"),
    };
    lines.map(template).collect()
}

fn words<'a>(templates: impl IntoIterator<Item = &'a str>) -> BTreeSet<&'a str> {
    templates.into_iter().flat_map(|text| text.split(|next: char| !next.is_alphanumeric() && next != '_')).collect()
}

fn compare(file: &str) {
    let templates = templates(file);
    let rendered = words(oracle::assert_same_as_helm(&templates, DATA));
    // A mistyped case is refused on both sides, and would pass without showing anything.
    let called = words(templates.iter().map(String::as_str));
    let engine = oracle::engine();
    let is_only_refused = |name: &&str| called.contains(name) && !rendered.contains(name) && *name != "call";
    assert_eq!(engine.function_names().filter(is_only_refused).collect::<Vec<_>>(), [""; 0]);
}

macro_rules! case_files {
    ($($name:ident),*) => {
        const FILES: &[&str] = &[$(include_str!(concat!("cases/", stringify!($name), ".txt"))),*];
        $(
            #[test]
            fn $name() {
                compare(include_str!(concat!("cases/", stringify!($name), ".txt")));
            }
        )*
    };
}

case_files!(language, printf, strings, numbers, collections, patterns, dates, versions, formats, crypto);

#[test]
fn every_function_has_a_case() {
    let templates: Vec<_> = FILES.iter().flat_map(|file| templates(file)).collect();
    let called = words(templates.iter().map(String::as_str));
    let engine = oracle::engine();
    assert_eq!(engine.function_names().filter(|name| !called.contains(name)).collect::<Vec<_>>(), [""; 0]);
}
