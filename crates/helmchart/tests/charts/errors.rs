//! What a user reads when a template fails.

use crate::support::{Fixture, assert_mentions};

#[test]
fn a_nil_value_shows_the_source_the_callers_and_the_key() {
    let fixture = Fixture::new(&[
        ("charts/db/templates/_helpers.tpl", "{{ define \"image\" -}}\n  {{ .Values.image.tag }}\n{{- end }}"),
        ("charts/db/templates/pod.yaml", "kind: Pod\nimage: {{ include \"image\" . }}"),
    ]);
    fixture.chart("charts/db/", "db", "");
    let expected = [
        "app/charts/db/templates/_helpers.tpl:2:",
        "2 |   {{ .Values.image.tag }}",
        "called from app/charts/db/templates/pod.yaml:2:",
        "hint: the value db.image is not set: set db.image.tag",
    ];
    assert_mentions(&fixture.error(&[]), &expected);
}

#[test]
fn values_stay_out_of_errors() {
    let fixture = Fixture::new(&[("templates/a.yaml", "kind: Secret\ndata:\n  key: {{ tpl .Values.text . }}\n")]);
    for (text, expected) in [
        ("text=hunter2 {{ fail \"stop\" }}", ["stop", "text given to tpl", "a.yaml:3:"]),
        ("text=hunter2: hunter2", ["a.yaml does not render as valid YAML", "line 3", ">    3 |   key: …"]),
    ] {
        let error = fixture.error(&["--set-literal", text]);
        assert_mentions(&error, &expected);
        assert!(!error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_chart_cannot_steer_the_terminal() {
    let error = Fixture::new(&[("templates/a.yaml", "{{ fail \"\\x1b[2Jgone\" }} \x1b[2J")]).error(&[]);
    assert!(error.contains("gone") && !error.contains('\x1b'), "{error:?}");
}

#[test]
fn endless_recursion_ends_in_a_short_error() {
    for template in
        ["{{ define \"a\" }}{{ include \"a\" . }}{{ end }}{{ include \"a\" . }}", "{{ tpl .Values.again . }}"]
    {
        let fixture =
            Fixture::new(&[("templates/a.yaml", template), ("values.yaml", "again: '{{ tpl .Values.again . }}'")]);
        let error = fixture.error(&[]);
        assert!(error.contains("a.yaml:1:") && error.lines().count() < 25, "{error}");
    }
}
