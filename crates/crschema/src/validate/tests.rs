//! What the server cannot judge: our wording, our gaps, and rules that it would not install.

use serde_json::json;

use super::*;

fn under_rule(rule: &str) -> Verdict {
    let schema = json!({"type": "object", "x-kubernetes-validations": [{"rule": rule}], "properties": {
        "numbers": {"type": "array", "items": {"type": "integer"}},
    }});
    Validator::new(&schema).check(&json!({"numbers": [3, 1, 2, 1]}))
}

#[test]
fn messages_read_on_from_the_path_and_quote_no_value() {
    let schema = json!({"type": "object", "properties": {"status": {
        "type": "object",
        "required": ["phase"],
        "x-kubernetes-validations": [
            {"rule": "self.size < 5", "message": "too big", "messageExpression": "self.token"},
            {"rule": "self.phase == 'a'"},
        ],
        "properties": {
            "phase": {"type": "string"},
            "size": {"type": "integer", "maximum": 8},
            "token": {"type": "string", "enum": ["a"], "x-kubernetes-validations": [{"rule": "true"}]},
            "word": {"type": "string", "x-kubernetes-validations": [{"rule": "int(self)\n  > 0"}]},
        },
    }}});
    let verdict = Validator::new(&schema).check(&json!({"status": {"size": 9, "token": "secret", "word": "secret"}}));
    let lines: Vec<_> = verdict.violations.iter().map(|it| format!("{} {}", it.path, it.message)).collect();
    assert_eq!(
        lines,
        [
            "status.phase is required",
            "status.size must be at most 8",
            "status.token must be one of \"a\"",
            "status.word fails the rule: int(self) > 0 (a value cannot be converted)",
            "status fails the rule: too big",
        ]
    );
}

#[test]
fn a_rule_beyond_us_is_unchecked_and_no_violation() {
    let gap = "'%e'.format([1.0]) == ''";
    for rule in [
        String::new(),
        "self.numbers.(".into(),
        "'\\ud800' == 99999999999999999999".into(),
        "self.numbers.shuffle() == []".into(),
        "'a'.matches('(')".into(),
        "format.uuid().validate('a').value().size() == 1".into(),
        "lists.range(9000000000).size() == 0".into(),
        "lists.range(2000).all(a, lists.range(2000).all(b, true))".into(),
        format!("1 / 0 == 1 || {gap}"),
        format!("{gap} || 1 / 0 == 1"),
        format!("{}true{}", "(".repeat(5000), ")".repeat(5000)),
        format!("1{} == 0", "+1".repeat(3000)),
        format!("self{}", ".a".repeat(3000)),
    ] {
        let verdict = under_rule(&rule);
        assert_eq!((verdict.violations.len(), verdict.unchecked.len()), (0, 1), "{}", shorten(&rule));
    }
    assert_eq!(under_rule(&format!("{gap} && false")).violations.len(), 1);
    assert_eq!(under_rule("other(1)").unchecked, ["rule `other(1)`: the function other is unknown"]);
}

#[test]
fn long_rules_that_differ_at_the_end_stay_apart() {
    let text = |end| under_rule(&format!("other('{}{end}')", "a".repeat(200))).unchecked;
    assert_ne!(text(1), text(2));
}

#[test]
fn a_format_that_only_later_servers_enforce_gives_no_verdict() {
    let schema = json!({"properties": {"name": {"type": "string", "format": "k8s-short-name"}}});
    let counts = |name| {
        let verdict = Validator::new(&schema).check(&json!({"name": name}));
        (verdict.violations.len(), verdict.unchecked.len())
    };
    assert_eq!([counts("a-b"), counts("a.b")], [(0, 0), (0, 1)]);
}

#[test]
fn functions_that_kubernetes_1_34_does_not_install_are_evaluated() {
    for rule in [
        "self.numbers.slice(1, 3) == [1, 2] && [[1], [2, 3]].flatten() == [1, 2, 3] && lists.range(2) == [0, 1]",
        "self.numbers.distinct() == [3, 1, 2] && self.numbers.reverse() == [1, 2, 1, 3]",
        "self.numbers.sort() == [1, 1, 2, 3] && self.numbers.sortBy(n, -n) == [3, 2, 1, 1]",
        "cel.bind(total, self.numbers.sum(), total * total == 49)",
    ] {
        let verdict = under_rule(rule);
        assert!(verdict.violations.is_empty() && verdict.unchecked.is_empty(), "{rule}: {verdict:?}");
        assert_eq!(under_rule(&format!("!({rule})")).violations.len(), 1, "{rule}");
    }
}

#[test]
fn threads_share_a_validator() {
    let schema = json!({"type": "object", "x-kubernetes-validations": [{"rule": "false"}]});
    let validator = Validator::new(&schema);
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| assert_eq!(validator.check(&json!({})).violations.len(), 1));
        }
    });
}

#[test]
fn a_write_that_changes_nothing_fails_on_transition_rules_and_without_ratcheting_on_all() {
    let with = |rule: Value| {
        let size = serde_json::json!({"type": "integer", "maximum": 9});
        serde_json::json!({"type": "object", "properties": {"size": size}, "x-kubernetes-validations": [rule]})
    };
    let fixed = with(serde_json::json!({"rule": "self.size == oldSelf.size"}));
    let optional = with(serde_json::json!({"rule": "!oldSelf.hasValue()", "optionalOldSelf": true}));
    for (schema, object, with_ratcheting, without) in [
        (&fixed, serde_json::json!({"size": 1}), 0, 0),
        (&fixed, serde_json::json!({"size": 10}), 0, 1),
        (&fixed, serde_json::json!({}), 1, 1),
        (&optional, serde_json::json!({}), 1, 1),
    ] {
        let count = |ratchets| Validator::new(schema).check_unchanged(&object, ratchets).violations.len();
        assert_eq!((count(true), count(false)), (with_ratcheting, without), "{object}");
    }
}
