//! From two small charts and the user's values to what becomes of each key.

use helmchart::Dialect;
use helmchart::render::Capabilities;

use super::*;
use crate::ops::release::values::spell;

/// Defaults, and the lines of a ConfigMap's data in which `<a.b>` prints that value. Further files may follow, after a line
/// `== PATH`.
type Source<'a> = (&'a str, &'a str);

fn chart((defaults, body): Source) -> Chart {
    let folder = tempfile::tempdir().unwrap();
    let body = body.replace('<', "{{ .Values.").replace('>', " }}");
    let head = "Chart.yaml\napiVersion: v2\nname: app\nversion: 1.0.0";
    let all = format!("{head}\n== values.yaml\n{defaults}\n== templates/a.yaml\n{body}");
    for (path, text) in all.split("\n== ").filter_map(|file| file.split_once('\n')) {
        let object = format!(
            "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a}}\ndata:\n  {}\n",
            text.replace('\n', "\n  ")
        );
        let path = folder.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, if path.ends_with("templates/a.yaml") { &object } else { text }).unwrap();
    }
    Chart::load(folder.path()).unwrap()
}

fn reviewed(old: Source, new: Source, given: &str) -> Review {
    let (old, new, values) =
        (chart(old), chart(new), helmchart::values::parse(given.as_bytes(), Dialect::Helm4).unwrap());
    let capabilities = Capabilities::offline(Dialect::Helm4);
    let request = Request::new("rel", "ns", &values, Dialect::Helm4, &capabilities);
    let documents = helmchart::render::render(&old, &request).unwrap().manifest;
    let installed = Installed {
        chart: Some(&old),
        is_whole: true,
        subcharts: Vec::new(),
        config: values.clone(),
        defaults: None,
        documents,
    };
    ParsedChart::on_own_thread(|| review(&new, request, Answers::new(), Some(installed), false)).unwrap()
}

/// Each key that is named, with `?` if it still passes through, and its successor.
fn named(old: Source, new: Source, given: &str) -> String {
    let word = |it: &Judged| {
        let mark = match it.fate {
            Fate::Unused => "",
            Fate::Removed => "?",
            _ => return None,
        };
        Some(format!(
            "{}{mark}{}",
            spell(&it.key),
            it.successor.as_ref().map(|to| format!("={}", spell(to))).unwrap_or_default()
        ))
    };
    reviewed(old, new, given).keys.iter().filter_map(word).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_dead_keys_successor_is_the_key_that_moves_the_same_field() {
    let omitted = |field: &str| format!("{{{{ $s := omit .Values.svc \"x\" }}}}type: {{{{ $s.{field} }}}}");
    let guarded =
        |section: &str| format!("{{{{ if .Values.{section}.enabled }}}}format: <{section}.format>{{{{ end }}}}");
    let labels =
        |key: &str| format!("{{{{ range $k, $v := .Values.{key} }}}}\n{{{{ $k }}}}: {{{{ $v }}}}\n{{{{ end }}}}");
    for (old, new, given, expected) in [
        (("size: 1", "a: <size>"), ("store: {capacity: 2}", "a: <store.capacity>"), "size: 9", "size=store.capacity"),
        (
            ("svc: {type: A}", &omitted("type")),
            ("svc: {spec: {type: A}}", &omitted("spec.type")),
            "svc: {type: B}",
            "svc.type=svc.spec.type",
        ),
        (
            ("logs: {access: {enabled: false, format: text}}", &guarded("logs.access")),
            ("accessLog: {enabled: false, format: text}", &guarded("accessLog")),
            "logs: {access: {enabled: true, format: json}}",
            "logs.access.enabled=accessLog.enabled logs.access.format=accessLog.format",
        ),
        (
            ("labels: {}", &labels("labels")),
            ("web: {labels: {}}", &labels("web.labels")),
            "labels: {team: x}",
            "labels.team=web.labels.team",
        ),
        (
            ("installCRDs: false", "a: <installCRDs>"),
            ("crds: {enabled: false}", "a: <crds.enabled>"),
            "installCRDs: true",
            "installCRDs=crds.enabled",
        ),
        (
            ("name: ''", "a: {{ required \"x\" .Values.name }}"),
            ("settings: {name: ''}", "a: {{ required \"x\" .Values.settings.name }}"),
            "name: lab",
            "name=settings.name",
        ),
        (
            ("old: ''", "a: <old>"),
            ("fresh: ''", "{{ if .Values.old }}{{ fail \"gone\" }}{{ end }}a: <fresh>"),
            "old: value",
            "old=fresh",
        ),
        (
            ("global: {tag: a}", "a: <global.tag>"),
            ("global: {image: {tag: a}}", "a: <global.image.tag>"),
            "global: {tag: b}",
            "global.tag=global.image.tag",
        ),
        // Both keys are set by now.
        (("a: 1", "x: <a>"), ("b: 1", "x: <b>"), "a: 5\nb: 5", "a=b"),
    ] {
        assert_eq!(named(old, new, given), expected, "{new:?}");
    }
}

#[test]
fn no_successor_is_given_unless_the_evidence_settles_it() {
    for (old, new, given, expected) in [
        (
            ("gates: {drift: true}", "a: <gates.drift>"),
            ("gates: {wipe: false}", "a: <gates.wipe>"),
            "gates: {drift: true}",
            "gates.drift",
        ),
        (("off: false", "a: <off>"), ("enabled: true", "a: {{ not .Values.enabled }}"), "'off': true", "off"),
        (
            ("level: a", "x: <level>\nz: <level>"),
            ("x: {level: a}\nz: {level: a}", "x: <x.level>\nz: <z.level>"),
            "level: b",
            "level",
        ),
        (("side: {tag: a}\ntag: a", "s: <side.tag>\nm: <tag>"), ("tag: a", "m: <tag>"), "side: {tag: b}", "side.tag"),
        (
            ("verify: false", "a: {{ not .Values.verify }}"),
            ("skipVerify: true", "a: <skipVerify>"),
            "verify: true",
            "verify",
        ),
        (("timeout: 1", "a: <timeout>000"), ("timeoutMs: 1000", "a: <timeoutMs>"), "timeout: 90", "timeout"),
        (
            ("imageName: a", "a: <imageName>"),
            ("image: {name: a}", "a: hub/<image.name>"),
            "imageName: my/app",
            "imageName",
        ),
        (("seconds: 1", "a: <seconds>s"), ("period: 1s", "a: <period>"), "seconds: 9", "seconds"),
        (
            ("hub: {enabled: false}", "{{ if .Values.hub.enabled }}a: x\nb: x\nc: x{{ end }}"),
            ("hub: {api: {enabled: false}}", "{{ if .Values.hub.api.enabled }}a: x{{ end }}"),
            "hub: {enabled: true}",
            "hub.enabled",
        ),
        (("a: 1", "a: <a>"), ("a: 1", "a: <a>"), "typo: 1", "typo"),
        (("stale: 1", "a: <stale>"), ("stale: 1", "a: b"), "stale: 2", "stale"),
    ] {
        let old = (&*old.0.replace("off:", "'off':"), old.1);
        assert_eq!(named(old, new, given), expected, "{new:?}");
    }
}

#[test]
fn a_key_that_still_works_or_only_rests_is_not_named() {
    let (whole, guarded) =
        ("a: {{ toYaml .Values.res | quote }}", "{{ if .Values.web.enabled }}a: <web.port>{{ end }}");
    for (old, new, given) in [
        (("res: {limits: {cpu: 1}}", whole), ("res: {}", whole), "res: {limits: {cpu: 2}}"),
        (("res: {a: 1, b: 1}", whole), ("res:\n  a: 1\n  # b: 1", whole), "res: {b: 2}"),
        (("res: {a: 1, b: 1, c: 1, d: 1, e: 1}", whole), ("res: {e: 1}", whole), "res: {b: 2}"),
        (("old: a", "a: <old>"), ("fresh: a", "a: {{ .Values.old | default .Values.fresh }}"), "old: b"),
        (("web: {enabled: false, port: 1}", guarded), ("web: {enabled: false, port: 1}", guarded), "web: {port: 2}"),
        (("web: {enabled: true, port: 1}", guarded), ("web: {enabled: false, port: 1}", guarded), "web: {port: 2}"),
        (("a: 1", "a: <a>"), ("a: 1", "a: <a>"), "global: {ours: 1}\ngone: null"),
        (("stale: 1", "a: b"), ("stale: 1", "a: b"), "stale: 2"),
    ] {
        assert_eq!(named(old, new, given), "", "{new:?}");
    }
    let moved = "{{ if .Values.web.create }}a: <web.port>{{ end }}";
    let (old, new) = (("web: {enabled: false, port: 1}", guarded), ("web: {create: false, port: 1}", moved));
    assert_eq!(named(old, new, "web: {enabled: true, port: 2}"), "web.enabled=web.create");
}

#[test]
fn a_key_that_has_left_the_defaults_is_named_though_its_map_is_passed_on() {
    let whole = "{{- toYaml .Values.spec | nindent 2 }}";
    assert_eq!(named(("spec: {old: a, mode: a}", whole), ("spec: {mode: a}", whole), "spec: {old: b}"), "spec.old?");
}

#[test]
fn a_key_that_loses_its_effect_is_named_with_its_new_switch() {
    let new = ("sso: {enabled: false, issuer: ''}", "{{ if .Values.sso.enabled }}a: <sso.issuer>{{ end }}");
    let judged = reviewed(("sso: {issuer: ''}", "a: <sso.issuer>"), new, "sso: {issuer: mine}").keys.remove(0);
    assert_eq!((judged.fate, judged.switch.as_deref().map(spell)), (Fate::SwitchedOff, Some("sso.enabled".into())));
    let old = ("app: {port: 1}", "a: {{ toJson .Values.app.config | quote }}");
    assert_eq!(
        named(old, ("app: {port: 1}", "{{ with .Values.app }}a: {{ .port }}{{ end }}"), "app: {config: {x: 1}}"),
        "app.config.x"
    );
}

#[test]
fn a_subcharts_keys_are_judged_alike() {
    let sub = |defaults: &str, key: &str| {
        format!(
            "a: b\n== charts/db/Chart.yaml\nname: db\nversion: 1.0.0\n== charts/db/values.yaml\n{defaults}\n== charts/db/templates/a.yaml\nsize: <{key}>"
        )
    };
    assert_eq!(
        named(("", &sub("size: 1", "size")), ("", &sub("disk: {size: 1}", "disk.size")), "db: {size: 5}"),
        "db.size=db.disk.size"
    );
}

#[test]
fn only_the_changed_defaults_that_reach_an_object_are_listed() {
    let body = "{{ if .Values.policy }}policy: x{{ end }}\nset: <set>\n{{ if .Values.rests }}r: <idle>{{ end }}";
    let newer = format!("{body}\n{{{{ if .Values.added }}}}added: x{{{{ end }}}}");
    let old = ("policy: false\nset: a\nrests: false\nidle: a\nunread: a", body);
    let review =
        reviewed(old, ("policy: true\nset: b\nrests: false\nidle: b\nunread: b\nadded: true", &newer), "set: c");
    assert_eq!(Vec::from_iter(review.changed_defaults.iter().map(|it| &it.path)), ["policy", "added"]);
}
