//! Seeded schemas and objects. `CHARTUP_SEEDS` sets the number of schemas.

use crschema::validate::Validator;
use fastrand::Rng;
use serde_json::Value;
use xtask::lab::Api;

use crate::generate::Generator;
use crate::oracle::{Scratch, judge};

const SCHEMAS: u64 = 30;
const OBJECTS: u64 = 40;

pub fn schemas_and_objects(api: &Api) {
    let seeds = std::env::var("CHARTUP_SEEDS").map_or(SCHEMAS, |count| count.parse().unwrap());
    // All are installed first, since the server holds up creates under a CRD that is seconds old.
    let installed: Vec<_> = (0..seeds)
        .map(|seed| {
            let mut generator = Generator(Rng::with_seed(seed));
            (Scratch::install(api, &format!("seed-{seed}"), generator.root()), generator)
        })
        .collect();
    let (mut valid, mut differences) = (0, Vec::new());
    for (scratch, mut generator) in installed {
        let validator = Validator::new(&scratch.schema);
        for _ in 0..OBJECTS {
            let (name, fields) = generator.resource(&scratch.schema);
            let object = scratch.object(name, fields);
            let (theirs, (stored, verdict)) = (scratch.create(&object), judge(&validator, &scratch.schema, &object));
            let agrees = match &theirs {
                Ok(theirs) => verdict.violations.is_empty() && content(theirs) == content(&stored),
                Err(_) => !verdict.violations.is_empty(),
            };
            valid += u64::from(theirs.is_ok());
            if !agrees || !verdict.unchecked.is_empty() {
                let theirs = theirs.map_or_else(|refusal| refusal["message"].clone(), |stored| content(&stored));
                differences.push(format!(
                    "{object}\n  schema: {}\n  server: {theirs}\n  we: {stored} {verdict:?}",
                    scratch.schema
                ));
            }
        }
    }
    let total = seeds * OBJECTS;
    println!("{valid} of {total} objects are valid");
    assert!(
        differences.is_empty(),
        "{} differ:\n{}",
        differences.len(),
        differences[..differences.len().min(5)].join("\n")
    );
    assert!((total / 5..total * 4 / 5).contains(&valid), "both verdicts should be common");
}

/// Without the metadata, to which the server adds.
fn content(object: &Value) -> Value {
    let mut content = with_floats(object);
    content["metadata"].take();
    content
}

/// So that 1.0 is the same as 1.
fn with_floats(value: &Value) -> Value {
    match value {
        Value::Number(number) => number.as_f64().into(),
        Value::Array(items) => items.iter().map(with_floats).collect(),
        Value::Object(fields) => fields.iter().map(|(key, child)| (key, with_floats(child))).collect(),
        _ => value.clone(),
    }
}
