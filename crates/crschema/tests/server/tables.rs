//! Cases that were chosen by hand. They hold no expected results: those are the server's.

use std::collections::BTreeSet;

use crschema::validate::Validator;
use serde_json::{Value, json};
use xtask::lab::Api;

use crate::oracle::{Scratch, causes, judge};

fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter(|line| !line.is_empty() && !line.starts_with("// "))
}

/// Every rule must come out the same: true, false or an error.
pub fn expressions(api: &Api) {
    let rules: Vec<_> = lines(include_str!("expressions.txt")).collect();
    let subject: Value = serde_json::from_str(include_str!("subject.json")).unwrap();
    let mut schema = subject["schema"].clone();
    schema["x-kubernetes-validations"] = (rules.iter().enumerate())
        .map(|(index, rule)| {
            let mut entry = json!({"rule": rule, "message": format!("<{index}>")});
            if rule.starts_with("oldSelf.") {
                entry["optionalOldSelf"] = true.into();
            }
            entry
        })
        .collect();
    let scratch = Scratch::install(api, "expressions", schema);
    let object = scratch.object("subject", subject["object"].clone());
    let refusal = scratch.create(&object).unwrap_err();
    let (_, verdict) = judge(&Validator::new(&scratch.schema), &scratch.schema, &object);
    let (mut differences, mut seen) = (verdict.unchecked, BTreeSet::new());
    for (index, rule) in rules.iter().enumerate() {
        let tag = format!("<{index}>");
        let theirs = causes(&refusal).map(|(_, message)| message).find(|message| message.contains(&tag));
        let ours = verdict.violations.iter().map(|violation| &violation.message).find(|message| message.contains(&tag));
        let is_error = theirs.map(|message| message.contains(&format!("rule: {tag}")));
        seen.insert(is_error);
        if is_error != ours.map(|message| !message.ends_with(&tag)) {
            differences.push(format!("{rule}\n  server: {theirs:?}\n  we: {ours:?}"));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    assert_eq!(seen.len(), 3, "each outcome should occur");
}

/// Each line has schemas, then values. Every value is tried under every schema of its line.
pub fn values(api: &Api) {
    let mut cases = Vec::new();
    for line in lines(include_str!("values.txt")) {
        let (schemas, values) = line.split_once(" <- ").unwrap();
        let list = |text| serde_json::from_str::<Vec<Value>>(&format!("[{text}]")).expect(text);
        cases.extend(list(schemas).into_iter().map(|schema| (spell_out(schema), list(values))));
    }
    let lists = cases.iter().enumerate().map(|(index, (schema, _))| {
        (format!("case{index}"), json!({"type": "array", "maxItems": 99, "items": schema}))
    });
    let scratch = Scratch::install(api, "values", json!({"type": "object", "properties": Value::from_iter(lists)}));
    let validator = Validator::new(&scratch.schema);
    let mut differences = Vec::new();
    for (index, (schema, values)) in cases.iter().enumerate() {
        for value in values {
            let object = scratch.object("a", json!({format!("case{index}"): [value]}));
            let (theirs, (_, ours)) = (scratch.create(&object), judge(&validator, &scratch.schema, &object));
            if theirs.is_ok() != ours.violations.is_empty() || !ours.unchecked.is_empty() {
                let theirs = theirs.err().map(|refusal| refusal["message"].to_string());
                differences.push(format!("{value} under {schema}\n  server: {theirs:?}\n  we: {ours:?}"));
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

/// A schema is for strings unless it says otherwise, and a bare text is a rule.
fn spell_out(mut schema: Value) -> Value {
    if schema.is_string() {
        schema = json!({"maxLength": 99, "x-kubernetes-validations": [{"rule": schema}]});
    }
    if schema["type"].is_null() && schema["x-kubernetes-int-or-string"].is_null() {
        schema["type"] = "string".into();
    }
    schema
}
