//! Measures the share of distinct CEL rules that the validator evaluates, and has a real API server judge the same
//! values. Reads CRDs in JSON, one after another, from standard input.

#[path = "../tests/server/oracle.rs"]
mod oracle;

use std::collections::BTreeMap;

use crschema::validate::Validator;
use fastrand::Rng;
use oracle::{Scratch, judge};
use serde_json::{Value, json};
use xtask::lab::{Lab, Options};

const VALUES_PER_RULE: usize = 40;
const RULES_PER_CRD: usize = 10;

fn main() {
    let mut rules = BTreeMap::new();
    for crd in serde_json::Deserializer::from_reader(std::io::stdin().lock()).into_iter::<Value>() {
        for version in crd.expect("the input should be JSON")["spec"]["versions"].as_array().into_iter().flatten() {
            collect(&version["schema"]["openAPIV3Schema"], true, &mut rules);
        }
    }
    let lab = Lab::start(Options::default()).expect("the control plane should start");
    let rules: Vec<_> = rules.into_iter().collect();
    let installed: Vec<_> = (rules.chunks(RULES_PER_CRD).enumerate())
        .map(|(number, rules)| {
            let fields = rules.iter().enumerate().map(|(index, (_, schema))| (format!("rule{index}"), schema.clone()));
            let schema = json!({"type": "object", "properties": Value::from_iter(fields)});
            (Scratch::install(lab.api(), &format!("rules-{number}"), schema), rules)
        })
        .collect();
    let (mut rng, mut tally) = (Rng::with_seed(0), BTreeMap::<_, usize>::new());
    for (scratch, rules) in &installed {
        let validator = Validator::new(&scratch.schema);
        for (index, (rule, schema)) in rules.iter().enumerate() {
            let mut words: Vec<_> = rule.split(['\'', '"']).skip(1).step_by(2).collect();
            words.extend(["", "a", "10s", "1", "10.0.0.1", "10.0.0.0/8", "https://example.com/a"]);
            let (mut passes, mut trouble) = (0, None);
            for _ in 0..VALUES_PER_RULE {
                let object = scratch.object("a", json!({format!("rule{index}"): value(schema, &words, &mut rng)}));
                let (_, verdict) = judge(&validator, &scratch.schema, &object);
                passes += usize::from(verdict.violations.is_empty());
                if !verdict.unchecked.is_empty() {
                    trouble = Some(("unchecked", verdict.unchecked.join("; ")));
                } else if scratch.create(&object).is_ok() != verdict.violations.is_empty() {
                    trouble = Some(("judged otherwise by the server", format!("{object} {verdict:?}")));
                }
            }
            let is_skipped =
                rule.contains("oldSelf") && schema["x-kubernetes-validations"][0]["optionalOldSelf"] != true;
            let class = match trouble {
                Some((class, detail)) => {
                    println!("{class}: {rule}\n  {detail}");
                    class
                }
                None if is_skipped => "transition rules, compiled and skipped",
                None if (1..VALUES_PER_RULE).contains(&passes) => "evaluated, with both verdicts",
                None => "evaluated, with one verdict",
            };
            *tally.entry(class).or_default() += 1;
        }
    }
    println!("{} distinct rules: {tally:#?}", rules.len());
}

/// Each rule's text, with a schema for the first place that has it.
fn collect(schema: &Value, is_root: bool, rules: &mut BTreeMap<String, Value>) {
    for rule in schema["x-kubernetes-validations"].as_array().into_iter().flatten() {
        let text = rule["rule"].as_str().unwrap_or_default();
        rules.entry(text.into()).or_insert_with(|| {
            let mut alone = types_only(schema, text);
            alone["x-kubernetes-validations"] = json!([{"rule": text, "optionalOldSelf": rule["optionalOldSelf"]}]);
            if is_root {
                alone["x-kubernetes-embedded-resource"] = true.into();
            }
            alone
        });
    }
    let properties = schema["properties"].as_object().into_iter().flat_map(|properties| properties.values());
    for child in properties.chain(schema.get("items")).chain(schema.get("additionalProperties")) {
        collect(child, false, rules);
    }
}

/// Keeps the fields that the rule names, and no constraint that could decide in the rule's place.
fn types_only(schema: &Value, rule: &str) -> Value {
    let kept = ["type", "format", "x-kubernetes-int-or-string", "x-kubernetes-preserve-unknown-fields"];
    let mut bare: Value = kept.iter().filter_map(|key| Some((*key, schema.get(key)?.clone()))).collect();
    if schema["type"] == "array" {
        (bare["items"], bare["maxItems"]) = (types_only(&schema["items"], rule), 4.into());
    } else if schema["additionalProperties"].is_object() {
        (bare["additionalProperties"], bare["maxProperties"]) =
            (types_only(&schema["additionalProperties"], rule), 4.into());
    } else if schema["type"] == "object" {
        let named = schema["properties"]
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(key, _)| key.split(['-', '.', '/']).all(|part| rule.contains(part)));
        bare["properties"] = named
            .map(|(key, child)| (key, types_only(child, rule)))
            .chain([(&"other".to_owned(), json!({"type": "boolean"}))])
            .collect();
        if bare["properties"]["metadata"].is_object() {
            bare["properties"]["metadata"]["properties"].as_object_mut().map(|fields| fields.remove("other"));
        }
    } else if schema["type"] == "string" || schema["type"].is_null() {
        bare["maxLength"] = 400.into();
    }
    bare
}

fn value(schema: &Value, words: &[&str], rng: &mut Rng) -> Value {
    let word = |rng: &mut Rng| words[rng.usize(..words.len())];
    match (schema["type"].as_str().unwrap_or(if rng.bool() { "string" } else { "integer" }), schema["format"].as_str())
    {
        ("string", Some("date-time")) => format!("202{}-01-01T00:00:00Z", rng.u8(..9)).into(),
        ("string", Some("duration")) => format!("{}s", rng.u8(..)).into(),
        ("string", _) => word(rng).into(),
        ("boolean", _) => rng.bool().into(),
        ("array", _) => (0..rng.usize(..4)).map(|_| value(&schema["items"], words, rng)).collect(),
        ("object", _) => {
            let mut fields = json!({});
            let density = rng.f32().sqrt();
            for (key, child) in schema["properties"].as_object().into_iter().flatten() {
                if rng.f32() < density {
                    fields[key] = value(child, words, rng);
                }
            }
            for _ in 0..if schema["additionalProperties"].is_object() { rng.usize(..4) } else { 0 } {
                fields[word(rng)] = value(&schema["additionalProperties"], words, rng);
            }
            if schema["x-kubernetes-embedded-resource"] == true {
                (fields["apiVersion"], fields["kind"]) = ("v1".into(), "Thing".into());
                fields["metadata"] = json!({"name": word(rng).replace(['/', '%', '.'], "")});
            }
            fields
        }
        _ => rng.choice([-1, 0, 1, 2, 80, 70_000]).into(),
    }
}
