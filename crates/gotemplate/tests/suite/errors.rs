//! What an error tells its reader.

use gotemplate::{Error, ErrorKind, Map};
use serde_json::json;

use crate::oracle::{engine, render};

fn marked(error: &Error) -> Vec<String> {
    error
        .trace()
        .iter()
        .map(|place| format!("{place} {}", String::from_utf8_lossy(&place.text()[place.span()])))
        .collect()
}

#[test]
fn a_nil_field_names_the_key_to_set_and_the_chain_of_calls() {
    let mut engine = engine();
    engine.parse("helpers", "{{ define \"image\" }}\né {{ .Values.image.tag }}{{ end }}".as_bytes()).unwrap();
    engine.parse("main", br#"{{ tpl `{{ template "image" . }}` . | quote }}"#).unwrap();
    let error = engine.render("main", &(&json!({"Values": {}})).into()).unwrap_err();
    assert_eq!(*error.kind(), ErrorKind::NilField { nil: ".Values.image".into(), path: ".Values.image.tag".into() });
    assert_eq!(error.trace()[0].template(), Some("image"));
    assert_eq!(
        marked(&error),
        [
            "helpers:2:6 .Values.image.tag",
            r#"tpl:1:4 template "image""#,
            r#"main:1:4 tpl `{{ template "image" . }}` ."#
        ]
    );
}

#[test]
fn fail_keeps_its_authors_words() {
    let error = render(r#"{{ fail "set a password" }}"#, &Map::new().into()).unwrap_err();
    assert_eq!((error.kind(), error.message()), (&ErrorKind::Raised, "set a password"));
}

#[test]
fn errors_name_the_place_and_show_no_value() {
    let data = (&json!({"secret": "hunter2"})).into();
    for (template, expected) in [
        ("a\n{{ if . }}", "test:2:4: unexpected end of file: this block has no {{end}}"),
        ("{{ nope 1 }}", "test:1:4: function \"nope\" not defined"),
        ("{{ until .secret }}", "test:1:10: wrong type for value; expected int; got string"),
        ("{{ range .secret }}{{ end }}", "test:1:10: range can't iterate over a value of type string"),
        ("{{ 1 | eq .secret }}", "test:1:8: error calling eq: incompatible types for comparison: string and int"),
    ] {
        assert_eq!(render(template, &data).unwrap_err().to_string(), expected);
    }
}
