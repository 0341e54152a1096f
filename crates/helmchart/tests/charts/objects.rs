//! Helm's own objects and functions.

use helmchart::render::{self, Capabilities, Request};
use helmchart::{Chart, Dialect, Values};
use serde_json::json;

use crate::support::{Fixture, assert_mentions};

/// A template that prints each expression on a line of its own.
fn printing(expressions: &[&str]) -> String {
    let line = |(index, expression)| format!("line{index}: {{{{ {expression} | toString | toJson }}}}\n");
    expressions.iter().enumerate().map(line).collect()
}

const FULL_METADATA: &str = "\
description: \"two\\nlines,\\ta bell\\a and é\"
appVersion: 1.10
home: https://example.com
keywords: [one, 2, true]
sources: [https://example.com/source]
maintainers: [{name: team, email: team@example.com}]
annotations: {example.com/level: 3, empty: null}
kubeVersion: '>=1.20.0-0'
type: application
unknown: ignored
dependencies:
  - {name: sub, version: 1.x, alias: db, tags: [data], import-values: [shared, {child: a, parent: b}]}
";

#[test]
fn chart() {
    let template = printing(&[
        "toJson .Chart",
        "toYaml .Chart",
        "list .Chart.Name .Chart.AppVersion .Chart.APIVersion .Chart.IsRoot .Chart.Deprecated .Chart.Icon",
        "list (kindOf .Chart) (typeOf .Chart) (typeOf .Chart.Keywords) (typeOf .Chart.Maintainers)",
        "list .Chart.Annotations.absent (index .Chart.Annotations \"example.com/level\") | toJson",
        "list .Chart.Keywords .Chart.Sources .Chart.Annotations .Chart.Dependencies | toJson",
        "join \",\" .Chart.Keywords",
    ]);
    let template = template + "names: '{{ range .Chart.Maintainers }}{{ .Name }} {{ .URL }}{{ end }}'\n";
    let fixture = Fixture::new(&[("templates/a.yaml", &template), ("charts/sub/templates/a.yaml", &template)]);
    fixture.chart("", "app", FULL_METADATA).chart("charts/sub/", "sub", "");
    fixture.assert_renders(&[]);
}

#[test]
fn what_only_helm_4_renders() {
    for expression in [".Chart.Unknown", "hasKey .Chart \"Name\"", "mustToYaml .Release"] {
        let fixture = Fixture::new(&[("templates/a.yaml", &printing(&[expression]))]);
        assert_eq!(fixture.assert_agrees(&[]), [false, true], "{expression}");
    }
}

#[test]
fn release_template_and_values() {
    let template = printing(&[
        "toJson .Release",
        "toJson .Template",
        "keys . | sortAlpha",
        "list (typeOf .) (typeOf .Values) (typeOf .Release) (typeOf .Release.Revision) (typeOf .Template)",
        "list (typeOf .Values.a) (typeOf .Values.AsMap) (typeOf .Files) (typeOf .Subcharts) (kindOf .Values)",
        ".Values.YAML",
        "list (.Values.Table \"a.b\") (.Values.PathValue \"a.b.c\") (typeOf (.Values.Table \"a\"))",
        "dig \"a\" \"b\" \"c\" 0 .Values.AsMap",
        "merge (dict \"z\" 1) .Values | toJson",
    ]);
    let fixture = Fixture::new(&[("templates/deep/a.yaml", &template), ("values.yaml", "a: {b: {c: 1}}")]);
    fixture.assert_renders(&[]);
    fixture.assert_renders(&["--is-upgrade"]);
}

#[test]
fn capabilities() {
    let template = printing(&[
        "toJson .Capabilities.KubeVersion",
        "list .Capabilities.KubeVersion.GitVersion .Capabilities.KubeVersion.String .Capabilities.KubeVersion.Minor",
        "toJson .Capabilities.APIVersions",
        "list (.Capabilities.APIVersions.Has \"apps/v1\") (.Capabilities.APIVersions.Has \"example.com/v1/Widget\")",
        "has \"apps/v1/Deployment\" .Capabilities.APIVersions",
        "list (typeOf .Capabilities) (typeOf .Capabilities.KubeVersion) (typeOf .Capabilities.APIVersions)",
        "splitList \"+\" .Capabilities.HelmVersion.Version | first",
        "toString .Capabilities | regexMatch \"{(v[0-9])*[^}]*}}$\"",
    ]);
    let fixture = Fixture::new(&[("templates/a.yaml", &(template + "direct: {{ .Capabilities.KubeVersion }}"))]);
    fixture.assert_renders(&[]);
    fixture.assert_renders(&["--kube-version", "1.29", "--api-versions", "example.com/v1/Widget"]);
    fixture.assert_renders(&["--kube-version", "v1.30.2-gke.100"]);
    fixture.assert_refused(&["--kube-version", "latest"]);

    fixture.chart("", "app", "kubeVersion: '>=1.30.0'");
    fixture.assert_renders(&["--kube-version", "1.30.2-gke.100"]);
    fixture.assert_refused(&["--kube-version", "1.29.0"]);
}

#[test]
fn files() {
    let patterns = [
        "*",
        "**",
        "conf/*",
        "conf/**",
        "**.ini",
        "conf/**/a.ini",
        "conf/**/*.ini",
        "**/*.{ini,txt}",
        "conf/?.ini",
        "conf/[ab].*",
        "conf/[!a].*",
        "conf/[a-c].ini",
        "conf/[a-cx-z].ini",
        "{top,conf/b}.txt",
        "top.txt",
        "[",
        "",
        "./conf/*",
        "conf/{a,b",
        "conf/*.i\\\\ni",
    ];
    let glob = |pattern| {
        format!("# {pattern}: {{{{ range $name, $_ := .Files.Glob \"{pattern}\" }}}}{{{{ $name }}}} {{{{ end }}}}\n")
    };
    let template = patterns.map(glob).concat()
        + &printing(&[
            "list (.Files.Get \"top.txt\") (.Files.Get \"none\") (.Files.Get \"values.yaml\") (.Files.Get \"marked\")",
            "list (.Files.Lines \"conf/b.txt\") (.Files.Lines \"none\") (.Files.Lines \"top.txt\") | toJson",
            "list (.Files.GetBytes \"top.txt\") (typeOf (.Files.GetBytes \"none\")) (len .Files)",
            "(.Files.Glob \"conf/*\").AsConfig",
            "(.Files.Glob \"{binary,conf/*}\").AsSecrets",
            "(.Files.Glob \"none\").AsConfig",
            ".Files.Get \"binary\" | b64enc",
            ".Files.Glob \"conf/*\" | toYaml",
            "empty (.Files.Glob \"none\")",
        ]);
    let fixture = Fixture::new(&[
        ("templates/a.yaml", &template),
        ("values.yaml", "a: 1"),
        ("top.txt", "top"),
        ("marked", "\u{FEFF}text"),
        ("conf/a.ini", "[main]\nkey = value \n"),
        ("conf/b.txt", "one\r\n\ntwo\n"),
        ("conf/deep/c.ini", "yes"),
        ("empty", ""),
    ]);
    fixture.write("binary", [0xFF, 0, 0x80]);
    fixture.assert_renders(&[]);
    fixture.write("templates/a.yaml", "a: {{ .Files.Lines \"empty\" }}");
    fixture.assert_refused(&[]);
}

#[test]
fn include_tpl_and_required() {
    let helpers = r#"{{ define "nothing" }}[{{ .absent }}]{{ end }}{{ define "name" }}{{ .Release.Name }}{{ end }}"#;
    let template = printing(&[
        "include \"nothing\" . | len",
        "tpl \"[{{ .absent }}<no value>]\" . | len",
        "tpl .Values.text .",
        "tpl \"{{ define \\\"name\\\" }}local{{ end }}{{ include \\\"name\\\" . }}\" .",
        "include \"name\" .",
        "tpl \"{{ .Template.Name }}\" .",
        "tpl \"\" .",
        "include (print .Template.BasePath \"/b.yaml\") . | sha256sum",
        "list (required \"m\" 0) (required \"m\" false) (required \"m\" list)",
        "lookup \"v1\" \"Secret\" \"ns\" \"name\" | toJson",
    ]);
    let fixture = Fixture::new(&[
        ("templates/_helpers.tpl", helpers),
        ("templates/a.yaml", &template),
        ("templates/b.yaml", "from: {{ .Template.Name }} {{ .Values.absent }}"),
        ("values.yaml", "text: '{{ include \"name\" . }}-{{ tpl \"{{ 1 }}\" . }}'"),
    ]);
    fixture.assert_renders(&[]);
    for refused in ["required \"m\" .Values.absent", "required \"m\" \"\"", "include \"absent\" .", "env \"HOME\""] {
        fixture.write("templates/a.yaml", printing(&[refused]));
        fixture.assert_refused(&[]);
    }
}

#[test]
fn lookup_reaches_the_callers_cluster() {
    let template =
        r#"a: {{ (lookup "v1" "Secret" .Release.Namespace .Values.name).spec | toJson }} {{ .Release.Revision }}"#;
    let chart = Chart::load(&Fixture::new(&[("templates/NOTES.txt", template)]).path()).unwrap();
    let lookup = |api_version: &str, kind: &str, namespace: &str, name: &str| match name {
        "present" => Ok(Some(json!({"spec": [api_version, kind, namespace]}))),
        "absent" => Ok(None),
        _ => Err("secrets is forbidden".to_owned()),
    };
    let notes = |name: &str| {
        let (values, capabilities) = (Values::from_iter([("name".into(), name.into())]), Capabilities::default());
        let request = Request::new("rel", "ns", &values, Dialect::Helm4, &capabilities);
        render::render(&chart, &Request { lookup: Some(&lookup), revision: 7, ..request })
            .map(|rendered| rendered.notes)
    };
    assert_eq!(notes("present").unwrap(), r#"a: ["v1","Secret","ns"] 7"#);
    assert_eq!(notes("absent").unwrap(), "a: null 7");
    assert_mentions(&notes("other").unwrap_err().to_string(), &["secrets is forbidden", "NOTES.txt:1"]);
}
