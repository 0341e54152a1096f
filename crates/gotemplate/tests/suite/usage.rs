//! Which values a render has read, and which names the templates mention.

use gotemplate::{Usage, Value};
use serde_json::json;

use crate::oracle::{engine, render};

fn usage(template: &str) -> Usage {
    let data = Value::from(&json!({"a": {"x": 1, "y": {"z": 2}}, "b": {"x": 3}}));
    let usage = data.as_map().unwrap().track().unwrap();
    render(template, &data).unwrap();
    usage
}

fn read_paths(usage: &Usage, prefix: &str) -> Vec<String> {
    let below = usage.children().iter().flat_map(|(key, child)| {
        let path = format!("{prefix}.{key}");
        child.was_read().then(|| path.clone()).into_iter().chain(read_paths(child, &path))
    });
    below.collect()
}

#[test]
fn reads_are_recorded_through_functions_and_copies() {
    for (template, expected) in [
        ("{{ .a.x }}{{ if false }}{{ .b }}{{ end }}", ".a .a.x"),
        ("{{ index . `a` `y` `z` }}", ".a .a.y .a.y.z"),
        ("{{ dig `a` `x` 0 . }}{{ hasKey .b `x` }}", ".a .a.x .b .b.x"),
        ("{{ toYaml .a }}", ".a .a.x .a.y .a.y.z"),
        ("{{ range .a }}{{ end }}", ".a .a.x .a.y"),
        ("{{ (deepCopy .).a.x }}", ".a .a.x"),
        ("{{ omit .a `y` | toJson }}", ".a .a.x"),
        ("{{ (merge dict .a).y.z }}", ".a .a.y .a.y.z"),
        ("{{ (mergeOverwrite (deepCopy .a) .b).x }}", ".a .a.x .b .b.x"),
        ("{{ $_ := set .a `x` 5 }}{{ .a.x }}", ".a"),
    ] {
        assert_eq!(read_paths(&usage(template), "").join(" "), expected, "{template}");
    }
}

#[test]
fn absent_keys_are_recorded() {
    let usage = usage("{{ if .a }}{{ .a.wanted }}{{ .a.x }}{{ end }}");
    assert_eq!(usage.children()["a"].absent_keys(), ["wanted"]);
}

#[test]
fn mentions_cover_branches_not_taken() {
    let mut engine = engine();
    engine
        .parse("test", br#"{{ if false }}{{ ($.Values.a).b }}{{ else }}{{ get (.c | default dict) "d" }}{{ end }}"#)
        .unwrap();
    let mentions = engine.mentions();
    assert_eq!(mentions.field_chains.iter().map(|chain| chain.join(".")).collect::<Vec<_>>(), ["Values.a.b", "c"]);
    assert_eq!(Vec::from_iter(mentions.strings), ["d"]);
}
