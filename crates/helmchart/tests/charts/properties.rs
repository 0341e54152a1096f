//! Generated flags and layers of values, against both Helms. `PROPTEST_CASES` asks for more than the few run here.

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::support::{DUMP, Fixture};

fn config() -> ProptestConfig {
    let cases = std::env::var("PROPTEST_CASES").map_or(24, |cases| cases.parse().unwrap());
    let rng_seed = RngSeed::Fixed(20);
    ProptestConfig { cases, rng_seed, max_shrink_iters: 400, failure_persistence: None, ..ProptestConfig::default() }
}

fn key() -> impl Strategy<Value = String> {
    let first = select(vec!["a", "b", "c", "d", "e", "f", "g", r"h\.i", "j k", "é"]);
    let step = select(vec![".a", ".b", r".c\=", "[0]", "[1]", "[3]", "[0].a"]);
    (first, vec(step, 0..3)).prop_map(|(first, steps)| format!("{first}{}", steps.concat()))
}

fn flag() -> impl Strategy<Value = [String; 2]> {
    let text = select(vec![
        "",
        "x",
        "0",
        "00",
        "007",
        "-7",
        "+7",
        "-0",
        "1.5",
        "1e3",
        "1000000",
        "9223372036854775808",
        "TRUE",
        "False",
        "Null",
        "yes",
        "a=b",
        r"a\,b",
        r"a\\",
        r"\{a}",
        "{}",
        "{a,1,null}",
        r"{a\,b,}",
        "[]",
        " x ",
        "a.b[0]",
    ]);
    let json =
        select(vec!["", " ", "null", "1000000", "\"a,b\"", "[1, {\"a\": null}]", "{\"a\": {\"b\": true}} ", "{}"]);
    let joined =
        |pairs: Vec<(String, &str)>| pairs.iter().map(|(k, v)| format!("{k}={v}")).collect::<Vec<_>>().join(",");
    prop_oneof![
        4 => (select(vec!["--set", "--set", "--set-string", "--set-literal"]), vec((key(), text), 1..4).prop_map(joined)),
        1 => (Just("--set-json"), vec((key(), json), 1..3).prop_map(joined)),
    ]
    .prop_map(|(flag, text)| [flag.to_owned(), text])
}

/// Few keys, so that layers collide.
fn tree() -> impl Strategy<Value = Value> + Clone {
    let leaf =
        select(vec![json!(null), json!(null), json!(1), json!("text"), json!(false), json!([null, {"a": null}])]);
    let map = |values| btree_map(select(vec!["a", "b", "c"]), values, 0..4).prop_map(|entries| json!(entries));
    map(leaf.prop_recursive(3, 40, 2, map).boxed())
}

/// One layer of values for the chain of charts `names`.
fn layer(names: &'static [&'static str]) -> BoxedStrategy<Value> {
    let below = if names.is_empty() { Just(None).boxed() } else { proptest::option::of(layer(&names[1..])).boxed() };
    let combine = |(mut own, global, below): (Value, Option<Value>, Option<Value>)| {
        let sections = global.map(|global| ("global", global)).into_iter().chain(below.map(|below| (names[0], below)));
        sections.for_each(|(key, section)| own[key] = section);
        own
    };
    (tree(), proptest::option::of(tree()), below).prop_map(combine).boxed()
}

fn dependency(name: &'static str) -> impl Strategy<Value = String> {
    let extras =
        select(vec!["", "", ", condition: a.b", ", import-values: [{child: a, parent: b}, {child: b, parent: .}]"]);
    let declared = move |extra| format!("dependencies: [{{name: {name}, version: 1.x{extra}}}]");
    prop_oneof![1 => Just(String::new()), 2 => extras.prop_map(declared)]
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn set_flags(flags in vec(flag(), 1..4)) {
        let flags: Vec<&str> = flags.iter().flatten().map(String::as_str).collect();
        Fixture::new(&[("templates/dump.yaml", DUMP)]).assert_agrees(&flags);
    }

    #[test]
    fn coalescing(
        user in layer(&["sub", "inner"]),
        defaults in (layer(&["sub", "inner"]), layer(&["inner"]), layer(&[])),
        dependencies in (dependency("sub"), dependency("inner")),
    ) {
        let fixture = Fixture::new(&[]);
        fixture
            .dumping_chart("", "app", &dependencies.0, &defaults.0.to_string())
            .dumping_chart("charts/sub/", "sub", &dependencies.1, &defaults.1.to_string())
            .dumping_chart("charts/sub/charts/inner/", "inner", "", &defaults.2.to_string());
        fixture.assert_agrees(&["-f", &fixture.write("../user.json", user.to_string())]);
    }
}
