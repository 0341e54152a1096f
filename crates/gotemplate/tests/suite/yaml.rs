//! The parts of the YAML module that no template can reach.

use gotemplate::yaml::{self, Numbers};
use serde_json::json;

#[test]
fn manifests_keep_their_integers() {
    let text = b"[9007199254740993, 1.0, 1.5, 0755]";
    assert_eq!(yaml::parse(text, Numbers::Exact), Ok(json!([9007199254740993i64, 1, 1.5, 493])));
    assert_eq!(yaml::parse(text, Numbers::Float), Ok(json!([9007199254740992.0, 1.0, 1.5, 493.0])));
}

#[test]
fn every_document_is_read() {
    assert_eq!(
        yaml::parse_all(b"a\n---\n# none\n---\n- |\n b", Numbers::Exact),
        Ok(vec![json!("a"), json!(null), json!(["b"])])
    );
    assert_eq!(yaml::parse_all(b"# nothing\n", Numbers::Exact), Ok(vec![]));
}

#[test]
fn utf16_is_read_in_both_byte_orders() {
    for encode in [u16::to_le_bytes, u16::to_be_bytes] {
        let text: Vec<_> = "\u{feff}a: 😀\r\n".encode_utf16().flat_map(encode).collect();
        assert_eq!(yaml::parse(&text, Numbers::Exact), Ok(json!({"a": "😀"})));
    }
}

#[test]
fn decoding_drops_the_mark_and_refuses_broken_text() {
    assert_eq!(yaml::decode("\u{feff}é\u{fffd}\r\n".as_bytes()).unwrap(), "é\u{fffd}\r\n");
    let error = |bytes: &[u8]| yaml::decode(bytes).unwrap_err().to_string();
    assert_eq!(error(b"\xff\xfea\0\n\0b"), "line 2, column 1: invalid UTF-16LE; save the file as UTF-8");
    assert_eq!(error(b"\xfe\xff\0a\xd8\0\0b"), "line 1, column 2: invalid UTF-16BE; save the file as UTF-8");
}

#[test]
fn errors_point_to_the_cause() {
    let error = |text: &[u8]| yaml::parse(text, Numbers::Exact).unwrap_err().to_string();
    assert_eq!(error(b"a: 1\nb: c: d\n"), "line 2, column 5: mapping values are not allowed in this context");
    assert_eq!(error(b"a: 'open\nb: 1\n"), "line 1, column 4: found unexpected end of stream");
    assert_eq!(error(b"a: 1\nb: caf\xe9\n"), "line 2, column 7: invalid UTF-8; save the file as UTF-8");
    assert_eq!(error(b"a: 1\nb: \x07\n"), "line 2, column 4: control characters are not allowed");
    assert_eq!(error(b"a:\n  b: *c\n"), "line 2, column 6: unknown anchor; a value that starts with `*` needs quotes");
}

#[test]
fn a_panic_of_the_parser_becomes_an_error() {
    assert!(yaml::parse(b"[!tag,a]", Numbers::Exact).unwrap_err().message.contains("malformed YAML"));
}
