//! Runaway input ends in an error, on a test thread's small stack.

use gotemplate::yaml::{self, Numbers};
use gotemplate::{ErrorKind, Map};

use crate::oracle::render;

fn assert_hits_limit(template: &str) {
    let error = render(template, &Map::new().into()).expect_err(template);
    assert_eq!(*error.kind(), ErrorKind::Limit, "{template}: {error}");
}

#[test]
fn endless_recursion_is_refused() {
    assert_hits_limit(r#"{{ include "test" . }}"#);
    assert_hits_limit(r#"{{ template "test" . }}"#);
    assert_hits_limit(r#"{{ tpl "{{ tpl . . }}" "{{ tpl . . }}" }}"#);
}

#[test]
fn huge_values_are_refused() {
    for pipeline in
        ["repeat 9999999999 `a`", "until 9999999999", "seq 9999999999", "indent 9999999999 ``", "randAlpha 9999999999"]
    {
        assert_hits_limit(&format!("{{{{ {pipeline} }}}}"));
    }
    assert_hits_limit("{{ regexMatch (print (repeat 300 `(`) (repeat 300 `)`)) `` }}");
    assert_hits_limit("{{ $s := repeat 9999999 `a` }}{{ range 99 }}{{ $s }}{{ end }}");
    assert_hits_limit("{{ $l := list }}{{ range 999 }}{{ $l = append $l (repeat 9999999 `a`) }}{{ end }}");
}

#[test]
fn a_map_that_contains_itself_is_refused() {
    for function in ["print", "toYaml", "toYamlPretty", "toJson", "toToml", "deepCopy", "deepEqual $b", "merge $b"] {
        assert_hits_limit(&format!(
            "{{{{ $b := dict }}}}{{{{ $_ := set $b `a` $b }}}}{{{{ set . `a` . | {function} }}}}"
        ));
    }
}

#[test]
fn a_very_deep_value_is_dropped_safely() {
    let template = "{{ $v := 0 }}{{ range 50000 }}{{ $v = list (dict `a` $v) }}{{ end }}{{ len $v }}";
    assert_eq!(render(template, &Map::new().into()).unwrap(), "1");
}

#[test]
fn deep_syntax_works_up_to_its_limit() {
    let parentheses = |depth| format!("{{{{ {}1{} }}}}", "(".repeat(depth), ")".repeat(depth));
    let blocks = |depth| format!("{}1{}", "{{ if 1 }}".repeat(depth), "{{ end }}".repeat(depth));
    for template in [parentheses, blocks] {
        assert_eq!(render(&template(1000), &Map::new().into()).unwrap(), "1");
        assert!(render(&template(1001), &Map::new().into()).unwrap_err().message().contains("limit of 1000 levels"));
    }
}

#[test]
fn yaml_that_nests_or_expands_without_end_is_refused() {
    let refusal = |text: &str| yaml::parse(text.as_bytes(), Numbers::Exact).unwrap_err().message;
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    assert!(yaml::parse(nested(1000).as_bytes(), Numbers::Exact).is_ok());
    assert!(refusal(&nested(100_000)).contains("limit of 1000 levels"));
    assert!(refusal(&format!("- &a {}\n- {}*a", nested(600), "- ".repeat(600))).contains("limit of 1000 levels"));
    let doubling: String = (1..40).map(|level| format!("- &a{level} [*a{0}, *a{0}]\n", level - 1)).collect();
    assert!(refusal(&format!("- &a0 x\n{doubling}")).contains("aliases expand"));
    assert_hits_limit(&format!("{{{{ fromYaml `{}` }}}}", nested(2000)));
}
