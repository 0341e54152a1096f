//! Which of the user's values a chart ignores.

use crate::support::Fixture;

fn unread(fixture: &Fixture, values: &str) -> Vec<String> {
    let flags = ["-f", &fixture.write("../user.yaml", values)];
    let unread = fixture.on_parsed(&flags, |parsed, values| parsed.read(values).unwrap().1.unread(values));
    unread.iter().map(|path| path.join(".")).collect()
}

fn chart(defaults: &str, template: &str) -> Fixture {
    Fixture::new(&[("values.yaml", defaults), ("templates/NOTES.txt", template)])
}

#[test]
fn keys_that_were_renamed_or_dropped() {
    let template = "{{ .Values.image.repository }} {{ with .Values.service }}{{ .port }}{{ end }} {{ .Values.extra }}";
    let fixture = chart("image: {repository: app}\nservice: {port: 80}\nstale: 1", template);
    let given = "image: {name: a, repository: a}\nservice: {number: 1, port: 1}\nold: {a: 1, b: 2}\nstale: 2";
    assert_eq!(unread(&fixture, given), ["image.name", "old", "service.number", "stale"]);

    let known = fixture.on_parsed(&[], |parsed, values| parsed.read(values).unwrap().1.known());
    let known: Vec<_> = known.iter().map(|path| path.join(".")).collect();
    assert_eq!(known, ["extra", "global", "image", "image.repository", "service", "service.port", "stale"]);
}

#[test]
fn maps_that_are_used_whole() {
    let template = r#"{{ toYaml .Values.labels }} {{ range $k, $v := .Values.env }}{{ $v }}{{ end }}
        {{ merge (dict) (deepCopy .Values.config) | toJson }} {{ if .Values.flags }}on{{ end }}
        {{ index .Values "with-dash" (print "na" "me") }}"#;
    let given = "labels: {a: {b: 1}}\nenv: {A: 1}\nconfig: {a: {b: 1}}\nflags: {a: 1}\nwith-dash: {name: 1}";
    assert_eq!(unread(&chart("", template), given), [""; 0]);
}

#[test]
fn branches_that_are_switched_off() {
    let defaults =
        "ingress: {enabled: false, annotations: {}}\ncontext: {enabled: false, user: 1}\nlater: '{{ .Values.domain }}'";
    let template = r#"{{ if .Values.ingress.enabled }}{{ toYaml .Values.ingress.annotations }} {{ $.Values.ingress.host }}
        {{ with .Values.tls }}{{ .secret.name }}{{ end }} {{ tpl .Values.later . }} {{ index .Values "a-b" }}
        {{ include "valueAt" (list "auth.password" .) }}{{ end }}
        {{ if .Values.context.enabled }}{{ omit .Values.context "enabled" | toYaml }}{{ end }}"#;
    let given = "ingress: {annotations: {a: b}, host: a, hostname: a}\ntls: {secret: {name: a}}\ncontext: {group: 1}\n\
                 domain: a\na-b: {c: 1}\nauth: {password: a}";
    assert_eq!(unread(&chart(defaults, template), given), ["ingress.hostname"]);
}

#[test]
fn subcharts_conditions_tags_and_globals() {
    let fixture = chart("removed: 1", "");
    let dependencies = "dependencies:
      - {name: db, version: 1.x, condition: features.db}
      - {name: db, version: 1.x, alias: spare, tags: [spare]}";
    fixture.chart("", "app", dependencies).chart("charts/db/", "db", "");
    fixture.write("charts/db/templates/NOTES.txt", "{{ .Values.size }}");
    let given = "features: {db: true, other: true}\ntags: {spare: false}\nglobal: {a: 1}\nremoved: null\n\
                 db: {size: 1, sise: 1}\nspare: {anything: 1}\nsize: 1";
    assert_eq!(unread(&fixture, given), ["db.sise", "features.other", "size"]);
}

#[test]
fn a_bench_renders_alike_until_a_value_differs() {
    let template = "{{ $_ := set .Values.seen \"count\" (add1 .Values.seen.count) }}{{ .Values.seen.count }} {{ uuidv4 }} {{ .Values.a }}";
    let fixture = Fixture::new(&[("values.yaml", "seen: {count: 0}"), ("templates/a.yaml", template)]);
    fixture.on_parsed(&["--set", "a=1"], |parsed, values| {
        let first = parsed.read(values).unwrap().0.unwrap();
        assert_eq!(parsed.render(values).unwrap(), first);
        let other = parsed.render(&Default::default()).unwrap();
        assert_eq!(format!("{}1", other["app/templates/a.yaml"]), first["app/templates/a.yaml"]);
    });
}
