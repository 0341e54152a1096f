//! Aliases, conditions, tags, globals and imports.

use helmchart::Dialect;

use crate::support::{Fixture, archive, assert_mentions};

#[test]
fn conditions_and_tags() {
    let fixture = Fixture::new(&[("charts/db/crds/a.yaml", "kind: A"), ("charts/db/charts/inner/crds/b.JSON", "{}")]);
    let dependencies = "dependencies:
      - {name: db, version: 1.x, condition: 'db.enabled,global.db', tags: [data]}
      - {name: db, version: 1.x, alias: replica, tags: [data, extra]}
      - {name: old, version: 2.x, condition: old.enabled}";
    let inner = "dependencies: [{name: inner, version: '*', condition: inner.enabled, tags: [deep]}]";
    fixture
        .dumping_chart("", "app", dependencies, "tags: {extra: false}")
        .dumping_chart("charts/db/", "db", inner, "size: 1\ntags: {deep: true}")
        .dumping_chart("charts/db/charts/inner/", "inner", "", "own: 1")
        .dumping_chart("charts/old/", "old", "", "")
        .dumping_chart("charts/stray/", "stray", "", "enabled: false");
    for values in [
        "unrelated=1",
        "tags.data=true,replica.inner.enabled=false",
        "tags.data=false,db.enabled=true,tags.deep=false",
        "db.enabled=text,global.db=false,old.enabled=false,tags.extra=null",
    ] {
        fixture.assert_renders(&["--include-crds", "--set", values]);
    }
    fixture.assert_refused(&["--set", "db=off"]);

    let rendered = fixture.render(Dialect::Helm4, &[]).unwrap();
    assert_eq!(rendered.charts, ["app", "old", "stray", "db", "inner"]);
    let crds: Vec<_> = rendered.crds.iter().map(|file| file.path.as_str()).collect();
    assert_eq!(crds, ["app/charts/db/crds/a.yaml", "app/charts/db/charts/inner/crds/b.JSON"]);
}

#[test]
fn a_chart_under_two_aliases_with_dependencies_of_its_own() {
    let fixture = Fixture::new(&[]);
    let twice = "dependencies: [{name: db, version: 1.x, alias: one}, {name: db, version: 1.x, alias: two}]";
    for inner in [
        "dependencies: [{name: inner, version: 1.x, condition: inner.enabled}]",
        "dependencies: [{name: inner, version: 1.x, alias: cache, condition: cache.enabled}]",
        "dependencies: [{name: inner, version: 1.x, import-values: [{child: own, parent: got}]}]",
        "",
    ] {
        fixture.dumping_chart("", "app", twice, "").dumping_chart("charts/db/", "db", inner, "").dumping_chart(
            "charts/db/charts/inner/",
            "inner",
            "",
            "own: {a: 1}",
        );
        fixture.assert_renders(&[]);
        fixture.assert_renders(&["--set", "two.inner.enabled=false,two.cache.enabled=false"]);
    }
}

#[test]
fn globals_and_imports() {
    let fixture = Fixture::new(&[]);
    let dependencies = "dependencies:
      - {name: one, version: 1.x, import-values: [data, {child: tuning, parent: imported.tuning}, absent]}
      - {name: two, version: 1.x, import-values: [{child: tuning, parent: imported.tuning}]}";
    let one =
        "exports: {data: {top: child, more: 1}}\ntuning: {a: 1, b: 1}\nglobal: {x: {y: {from: one}}, flat: {a: 1}}";
    fixture
        .dumping_chart("", "app", dependencies, "top: parent\nglobal: {x: {y: {z: 1}}, flat: 2, map: {a: 1}}")
        .dumping_chart("charts/one/", "one", "", one)
        .dumping_chart("charts/two/", "two", "", "tuning: {b: 2, c: 2}\nglobal: {map: 3, own: two}");
    fixture.assert_renders(&[]);
    fixture.assert_renders(&["--set", "one.tuning.a=9,imported.tuning.c=null,global.x.y.z=null,two.global.x.w=1"]);
}

#[test]
fn the_order_of_files_shows() {
    let visit = r#"{{ $_ := set .Values.global.a.b "seen" (append .Values.global.a.b.seen .Template.Name) }}
seen: {{ toJson .Values.global.a.b.seen }}
who: {{ include "who" . }} {{ include "library" . }}"#;
    let fixture = Fixture::new(&[
        ("values.yaml", "global: {a: {b: {seen: []}}}"),
        ("templates/_a.tpl", r#"{{ define "who" }}a{{ end }}"#),
        ("templates/_b.tpl", r#"{{ define "who" }}b{{ end }}{{ define "library" }} {{ end }}"#),
        ("templates/a.yaml", visit),
        ("templates/z.yaml", "sub: {{ .Subcharts.sub.Chart.Name }} {{ .Subcharts.sub.Template.Name }}"),
        ("templates/deep/a.yaml", visit),
        ("charts/sub/templates/_a.tpl", r#"{{ define "who" }}sub{{ end }}"#),
        ("charts/sub/templates/a.yaml", visit),
        ("charts/lib/templates/_a.tpl", r#"{{ define "library" }}library{{ end }}"#),
        ("charts/lib/templates/ignored.yaml", "{{ not even valid"),
    ]);
    fixture.chart("charts/sub/", "sub", "").chart("charts/lib/", "lib", "type: library");
    fixture.assert_renders(&[]);
}

#[test]
fn an_old_chart_with_requirements_and_an_archive() {
    let fixture = Fixture::new(&[
        ("Chart.yaml", "name: app\nversion: v1.2"),
        ("requirements.yaml", "dependencies: [{name: web, version: ^3, alias: front, repository: 'file://web'}]"),
        ("templates/a.yaml", "a: {{ toJson .Chart }}\nb: {{ .Files.Get \"requirements.yaml\" | len }}"),
        ("charts/_skipped/Chart.yaml", "broken"),
    ]);
    fixture.assert_refused(&[]);
    assert_mentions(&fixture.error(&[]), &["not in its charts/ folder: web", "helm dependency build"]);

    let web = [
        ("web/Chart.yaml", b"name: web\nversion: 3.1.0".as_slice()),
        ("web/templates/a.yaml", b"a: {{ .Chart.Name }}"),
    ];
    fixture.write("charts/web-3.1.0.tgz", archive(&web));
    fixture.assert_renders(&[]);
}
