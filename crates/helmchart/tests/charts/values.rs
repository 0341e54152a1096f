//! Values files as people save them, the `--set` family, and schemas.

use helmchart::{Chart, Dialect, Values, values};
use serde_json::{Value, json};

use crate::support::{DUMP, Fixture, assert_mentions};

fn dumping(defaults: &str) -> Fixture {
    Fixture::new(&[("templates/dump.yaml", DUMP), ("values.yaml", defaults)])
}

fn map(value: Value) -> Values {
    serde_json::from_value(value).unwrap()
}

#[test]
fn files_as_people_save_them() {
    let fixture = dumping("a: default");
    for content in [
        "",
        "# only a comment",
        "\u{FEFF}a: 1\n",
        "\u{FEFF}---\na: 1\n",
        "a: |\r\n  one\r\n  two\r\nb: 2\r\n",
        "a: |\n  no final newline",
        "---\na: {x: 1}\n--- # next\na: {y: 2}\n---\n",
        "# comment\n---\na: 1\n...\n",
        "%YAML 1.1\n---\na: 1\n",
        "--- {a: 1}\n",
        "base: &base {x: 1, y: 1}\na: {<<: *base, y: 2}\n",
        "{\n\t\"a\": [1, 1000000, 1.5, null],\n\t\"b\": \"\\u00e9\"\n}",
        "on: yes\n1: 0755\nb: 1_000\nb: 2001-01-01\n",
        "- a list",
        "a: [unclosed",
    ] {
        fixture.assert_agrees(&["-f", &fixture.write("../given.yaml", content)]);
    }
}

#[test]
fn utf16_gives_the_values_of_the_same_text_in_utf8() {
    let text = "\u{FEFF}a: é😀\r\nb: [1]\r\n";
    let little: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let big: Vec<u8> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
    for dialect in [Dialect::Helm3, Dialect::Helm4] {
        for encoded in [&little, &big] {
            assert_eq!(values::parse(encoded, dialect).unwrap(), map(json!({"a": "é😀", "b": [1.0]})));
        }
    }
}

#[test]
fn a_file_in_another_encoding_is_refused_with_its_place() {
    for dialect in [Dialect::Helm3, Dialect::Helm4] {
        let error = values::parse(b"---\r\na: 1\r\nb: caf\xe9\r\n", dialect).unwrap_err();
        assert_eq!(error.to_string(), "line 3, column 7: invalid UTF-8; save the file as UTF-8");
    }
}

#[test]
fn flags_apply_in_helms_order() {
    let fixture = dumping("");
    let file = fixture.write("../given.yaml", "a: file\nb: file\nc: file\nd: file\ne: file\nlist: [{x: 1}, 2]");
    fixture.assert_renders(&[
        "--set-literal",
        "a=literal,\\{",
        "--set-file",
        &format!("a={file},b={file}"),
        "--set-string",
        "b=1,c=1",
        "--set",
        "c=1,d=1000000,list[0].y=,list[3]=4",
        "--set-json",
        "d=1, e=[1000000, {\"x\": null}] ,f=",
        "-f",
        &file,
    ]);
    assert_eq!(fixture.assert_agrees(&["--set-json", r#"{"a": {"b": 1}}"#]), [false, true]);
}

#[test]
fn errors_in_flags_name_the_key_and_not_the_value() {
    let fixture = dumping("");
    for (flags, expected) in [
        (["--set", "password=hunter,2hunter"], "--set: at character 17: a key has no value"),
        (["--set", "a=hunter,a.b=1"], "--set: a.b: the key needs a map"),
        (["--set", "a[70000]=hunter"], "from 0 to 65536"),
        (["--set", "a={hunter"], "--set: a: the list has no closing"),
        (["--set-json", "a={hunter}"], "--set-json: a: the value is not JSON"),
        (["--set-file", "a=absent.txt"], "cannot read absent.txt"),
    ] {
        fixture.assert_refused(&flags);
        let error = fixture.error(&flags);
        assert!(error.contains(expected) && !error.contains("hunter"), "{error}");
    }
}

#[test]
fn schemas() {
    let schema = json!({
        "$schema": "https://json-schema.org/draft-07/schema#",
        "required": ["replicas"],
        "properties": {
            "replicas": {"type": "integer", "minimum": 1},
            "password": {"$ref": "#/definitions/word"},
            "address": {"format": "ipv4"},
        },
        "definitions": {"word": {"type": "string", "pattern": "^\\w{8,}$"}},
    });
    let fixture = dumping("replicas: 2");
    fixture.write("values.schema.json", schema.to_string());
    fixture.chart("charts/sub/", "sub", "");
    fixture.write(
        "charts/sub/values.schema.json",
        r#"{"properties": {"on": {"type": "boolean"}, "at": {"format": "ipv4"}}}"#,
    );
    fixture.assert_renders(&["--set", "password=long_enough,sub.at=nowhere"]);
    fixture.assert_renders(&["--set", "replicas=0", "--skip-schema-validation"]);
    for refused in ["replicas=null", "replicas=1.5", "address=nowhere", "sub.on=yes"] {
        fixture.assert_refused(&["--set", refused]);
    }
    let error = fixture.error(&["--set", "password=hunter2,sub.on=1"]);
    assert_mentions(&error, &["password: the value does not match", "sub.on: the value is not of type \"boolean\""]);
    assert!(!error.contains("hunter2"));

    for odd in [
        "{",
        "",
        r#"{"type": "text"}"#,
        r#"{"$ref": "other.json"}"#,
        r#"{"$ref": "urn:a:b"}"#,
        r#"{"pattern": "(?!a)"}"#,
    ] {
        fixture.write("values.schema.json", odd);
        fixture.assert_agrees(&[]);
    }
}

#[test]
fn new_defaults_arrive_under_carried_values() {
    let carried = map(json!({"image": {"pull": "Always", "name": "given"}, "replicas": 3.0, "limits": null}));
    let fixture = dumping("image: {tag: new}\nlimits: {cpu: 1}\nadded: true");
    let effective = values::effective(&Chart::load(&fixture.path()).unwrap(), &carried, Dialect::Helm4).unwrap();
    let expected = json!({"image": {"tag": "new", "pull": "Always", "name": "given"}, "replicas": 3.0, "added": true});
    assert_eq!(effective, map(expected));
}
