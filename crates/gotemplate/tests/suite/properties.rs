//! Generated values and texts, compared with both Helms.

use gotemplate::yaml::{self, Numbers};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::Value as Json;

use crate::oracle;

/// The same samples on every run.
fn samples<S: Strategy>(count: usize, strategy: S) -> Vec<S::Value> {
    let mut runner = TestRunner::deterministic();
    (0..count).map(|_| strategy.new_tree(&mut runner).unwrap().current()).collect()
}

fn joined(pieces: &'static [&'static str], most: usize) -> impl Strategy<Value = String> {
    prop::collection::vec(select(pieces), 0..=most).prop_map(|pieces| pieces.concat())
}

fn text() -> impl Strategy<Value = String> {
    const SYNTAX: &[&str] = &[
        " ", " ", "\n", "\t", ":", "#", "-", "?", "'", "\"", "\\", ",", "[", "}", "*", "|", ".", "0", "1", "_", "e",
        "x", "y", "no", "é", "😀", "\u{2028}", "\u{a0}", "\r", "<<",
    ];
    const PROSE: &[&str] = &["word ", "word ", "a-much-longer-word ", "é ", " ", "it's ", "key: "];
    const LINES: &[&str] = &["line\n", "  indented\n", "\n", "end", "# note\n", "\ttab\n"];
    let long = (joined(SYNTAX, 1), joined(PROSE, 40), joined(SYNTAX, 2)).prop_map(|(a, b, c)| a + &b + &c);
    prop_oneof![3 => joined(SYNTAX, 5), 2 => long, 1 => joined(LINES, 5)]
}

fn json(text: impl Strategy<Value = String> + 'static) -> impl Strategy<Value = Json> {
    let text = text.boxed();
    let float =
        (-9999..9999, -12..25).prop_map(|(digits, exponent)| format!("{digits}e{exponent}").parse::<f64>().unwrap());
    let leaf = prop_oneof![
        8 => text.clone().prop_map(Json::from),
        2 => float.prop_map(Json::from),
        1 => any::<i64>().prop_map(Json::from),
        1 => any::<Option<bool>>().prop_map(Json::from),
    ];
    leaf.prop_recursive(4, 30, 5, move |inner| {
        let key = prop_oneof![4 => joined(&["a", "B", "_", "-", "1", "20", "é"], 2), 1 => text.clone()];
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5).prop_map(Json::from),
            prop::collection::vec((key, inner), 0..5).prop_map(|entries| entries.into_iter().collect()),
        ]
    })
}

/// A template that gives `text` to `pipeline`.
fn piped(text: &str, pipeline: &str) -> String {
    format!("{{{{ {} | {pipeline} }}}}", Json::from(text))
}

fn compare_values(pipeline: &str) {
    let templates: Vec<_> = samples(600, json(text())).iter().map(|json| piped(&json.to_string(), pipeline)).collect();
    assert_eq!(oracle::assert_same_as_helm(&templates, "{}").len(), 2 * templates.len());
}

#[test]
fn to_yaml_writes_what_helm_writes() {
    compare_values("mustFromJson | toYaml");
}

#[test]
fn to_yaml_pretty_writes_what_helm_writes() {
    compare_values("mustFromJson | toYamlPretty");
}

#[test]
fn to_json_and_to_toml_write_what_helm_writes() {
    compare_values("mustFromJson | dict \"k\" | toToml | list | toPrettyJson");
}

#[test]
fn from_yaml_reads_written_documents_as_helm_does() {
    compare_values("mustFromJson | dict \"k\" | toYaml | fromYaml | toJson");
}

#[test]
fn from_yaml_reads_and_refuses_loose_text_as_helm_does() {
    const PIECES: &[&str] = &[
        "\nb: ", "\n  c: ", "\n  - ", "\n- ", "\n  ", "\n    ", "\n", " ", ", ", "[", "]", "{", "}", "[a, 1]",
        "{d: e}", "'", "\"", "|", ">", "-", "+", ":", " #", "&x ", "*x", "<<: ", "a", "on", "0", "7", ".", "e", "_",
        "~", "\t", "\\", "!!str ",
    ];
    let check = r#"fromYaml }}{{ if hasKey $map "Error" }}refused{{ else }}{{ toJson $map }}{{ end"#;
    let template = |text: &String| piped(&format!("a: {text}"), check).replacen("{{", "{{ $map :=", 1);
    let templates: Vec<_> = samples(3000, joined(PIECES, 7)).iter().map(template).collect();
    assert_eq!(oracle::assert_same_as_helm(&templates, "{}").len(), 2 * templates.len());
}

/// Compares `template` with `TEXT` replaced by texts made of `pieces`.
fn compare_texts(count: usize, pieces: &'static [&'static str], most: usize, template: &str) {
    let templates: Vec<_> =
        samples(count, joined(pieces, most)).iter().map(|text| template.replace("TEXT", text)).collect();
    assert!(oracle::assert_same_as_helm(&templates, "{a: {b: 1}, c: [x]}").len() > count / 10);
}

#[test]
fn loose_actions_are_run_or_refused_as_by_helm() {
    const PIECES: &[&str] = &[
        " ",
        " ",
        " ",
        " | ",
        "(",
        ")",
        ".",
        ".a",
        ".b",
        ".c",
        "$",
        "$v",
        " := ",
        " = ",
        "1",
        "-",
        "\"s\"",
        "nil",
        "print ",
        "print ",
        "or ",
        "len ",
        "}}{{",
        " -}} {{- ",
        "if ",
        "range ",
        "with ",
        "else ",
        "end",
        "/**/",
    ];
    compare_texts(300, PIECES, 4, "{{ $v := .a }}{{ with . }}{{TEXT}}{{ end }}{{ $v }}");
}

#[test]
fn loose_formats_print_as_in_helm() {
    const PIECES: &[&str] = &[
        "%", "%", "+", "-", "#", " ", "0", "3", ".", "*", "[1]", "[3]", "[", "v", "d", "s", "q", "x", "g", "f", "e",
        "U", "t",
    ];
    compare_texts(
        1000,
        PIECES,
        6,
        r#"{{ printf "%TEXT" 5 -0.25 "é" }} {{ printf "%TEXT" . }} {{ printf "%TEXT" 120.0 }}"#,
    );
}

#[test]
fn loose_patterns_match_as_in_helm() {
    const PIECES: &[&str] = &[
        "a", "b", "é", ".", "*", "+", "?", "|", "(", ")", "(a|)", "(?i)", "[", "]", "[^", "-", "^", "$", "{", "}",
        "{2}", ",", "\\", "\\w", "\\b", "\\S", "&", ":",
    ];
    let template = r#"{{ if regexMatch `TEXT` "aab-é]{A" }}{{ regexReplaceAll `TEXT` "aab-é]{A" "<$0,$1>" }}{{ end }}"#;
    compare_texts(1000, PIECES, 5, template);
}

#[test]
fn loose_constraints_are_read_as_by_helm() {
    const PIECES: &[&str] =
        &["1", "1.2", "0", ".3", ".x", "*", "-0", " ", " - ", ",", "||", ">", "<", "=", "~", "^", "!=", "v"];
    let template = r#"{{ range list "0.3.0" "1.2.0-a" "1.2.3" "1.3.0" }}{{ semverCompare "TEXT1" . }}{{ end }}"#;
    compare_texts(200, PIECES, 4, template);
}

#[test]
fn words_change_case_and_wrap_as_in_helm() {
    const PIECES: &[&str] = &["a", "bc", "D", "EF", "1", "_", "-", " ", ".", "+", "é", "世"];
    let functions = ["camelcase", "snakecase", "title", "swapcase", "initials", "wrap 2", "wrapWith 2 `|`", "b64dec"];
    compare_texts(500, PIECES, 7, &functions.map(|function| format!("{{{{ {function} `TEXT` }}}}")).join("\n"));
}

#[test]
fn encoded_texts_are_read_and_written_as_in_helm() {
    const PIECES: &[&str] = &["MF", "R", "7", "GGZD", "=", "==", "====", "+/", "\\n", "~", " ", "é"];
    compare_texts(300, PIECES, 5, r#"{{ b32dec "TEXT" }} {{ b64dec "TEXT" }} {{ urlquery "TEXT" }}"#);
}

#[test]
fn any_json_value_survives_writing_and_reading() {
    fn whole_floats_as_integers(json: &mut Json) {
        match json {
            Json::Array(items) => items.iter_mut().for_each(whole_floats_as_integers),
            Json::Object(entries) => entries.values_mut().for_each(whole_floats_as_integers),
            Json::Number(number) if number.is_f64() => {
                let digits = number.as_f64().unwrap().to_string();
                *json = serde_json::from_str(&digits).unwrap();
            }
            _ => {}
        }
    }
    let any_text = prop::collection::vec(any::<char>(), 0..6).prop_map(String::from_iter);
    for mut value in samples(2000, json(prop_oneof![text(), any_text])) {
        let written = yaml::to_string(&value);
        whole_floats_as_integers(&mut value);
        assert_eq!(yaml::parse(written.as_bytes(), Numbers::Exact), Ok(value), "{written}");
    }
}
