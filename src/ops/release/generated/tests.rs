use base64::prelude::*;

use super::text::{counterpart, counterparts, looks_random, with_live_parts, words};

fn encoded(text: &str) -> String {
    BASE64_STANDARD.encode(text)
}

#[test]
fn a_value_is_found_at_its_place_whatever_changes_around_it() {
    let pem = |label: &str, body: &str| format!("-----BEGIN {label}-----\n{body}\n-----END {label}-----\n");
    for (new, live, expected) in [
        ("FRESH!".to_owned(), "given by hand".to_owned(), Some("given by hand")),
        (encoded("FRESH!"), encoded("old"), Some("old")),
        (encoded(&encoded("FRESH!")), encoded(&encoded("old")), Some("old")),
        (format!("base64:{}", encoded("FRESH!")), format!("base64:{}", encoded("old")), Some("old")),
        ("db://me:FRESH!@new-host".into(), "db://me:p@ss#1@old-host".into(), Some("p@ss#1")),
        ("a: 2\nkey: FRESH!\nb: 1".into(), "key: old\na: 1".into(), Some("old")),
        ("key: OTHER!\nkey: FRESH!\n".into(), "key: first\nkey: second\n".into(), Some("second")),
        ("OTHER!:FRESH!".into(), "me:old".into(), Some("old")),
        ("key: FRESH!\n".into(), "key: first\nkey: second\n".into(), None),
        ("token: FRESH!".into(), "key: old".into(), None),
        ("b:\n  key: OTHER!\na:\n  key: FRESH!".into(), "a:\n  key: first\nb:\n  key: second".into(), Some("first")),
        ("[a]\nkey=FRESH!\n[new]\nkey=none".into(), "[a]\nkey=old".into(), Some("old")),
        ("b:\n  key: OTHER!\nc:\n  key: FRESH!".into(), "a:\n  key: first\nb:\n  key: second".into(), None),
    ] {
        assert_eq!(counterpart(&new, "FRESH!", &["FRESH!", "OTHER!"], &live).as_deref(), expected, "{new} over {live}");
    }
    let (fresh, old) = (pem("CERTIFICATE", "new"), pem("CERTIFICATE", "old"));
    let indented = |key: String, certificate: &str| format!("tls:\n  {}", (key + certificate).replace('\n', "\n  "));
    let [new, live] = [&fresh, &old].map(|certificate| indented(pem("EC PRIVATE KEY", "key"), certificate));
    assert_eq!(counterpart(&new, &fresh, &[], &live), Some(old));
}

#[test]
fn what_two_renders_differ_in_is_taken_from_the_live_text() {
    for (new, other, live, expected, is_whole) in [
        ("ab12", "ac32", "old", "old", true),
        (
            r#"{"a":"x1","host":"new","z":"y1"}"#,
            r#"{"a":"x2","host":"new","z":"y2"}"#,
            r#"{"a":"p","host":"old","z":"q"}"#,
            r#"{"a":"p","host":"new","z":"q"}"#,
            true,
        ),
        ("https://new/hook/x1", "https://new/hook/x2", "https://old/hook/p", "https://new/hook/p", true),
        ("https://new/hook/a/b=", "https://new/hook/c+d=", "https://old/hook/p/q=", "https://new/hook/p/q=", true),
        ("level=2\nid=a-1\n", "level=2\nid=b-2\n", "id=z-9\nlevel=1\n", "level=2\nid=z-9\n", true),
        ("a: x1\nb: y1", "a: x2\nb: y2", "a: old", "a: old\nb: y1", false),
    ] {
        for wrap in [str::to_owned, encoded] {
            let found = counterparts(&wrap(new), &wrap(other), &wrap(live));
            assert_eq!(
                with_live_parts(&wrap(new), &wrap(other), |fresh| found.get(fresh)),
                (wrap(expected), is_whole),
                "{new}"
            );
        }
    }
}

#[test]
fn names_and_plain_words_are_not_taken_for_generated() {
    for (text, expected) in [
        ("x7Kq9mZp2L", &["x7Kq9mZp2L"][..]),
        ("postgres://app:HwTzqLmnAb@rel-postgresql-0.shop.svc:5432/app", &["HwTzqLmnAb"]),
        ("3f1c2a9e-7b44-4c1d-9a55-0e2d6f8b1c33", &["3f1c2a9e-7b44-4c1d-9a55-0e2d6f8b1c33"]),
        ("administrator ReadWriteOnce -Xmx512m postgres://db:5432/app", &[]),
        ("qhzkvtmwuxplrdbnaykc", &["qhzkvtmwuxplrdbnaykc"]),
    ] {
        assert_eq!(Vec::from_iter(words(text).filter(|word| looks_random(word))), expected);
    }
}
