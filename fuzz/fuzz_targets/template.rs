//! Parses and runs the input as a template.
#![no_main]

use gotemplate::{Engine, Param, Signature, Value};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut engine = Engine::new();
    // These are slow on purpose.
    for name in "bcrypt htpasswd derivePassword genPrivateKey genCA genSelfSignedCert genSignedCert".split(' ') {
        engine.add_function(name, Signature::new(&[]), |_, _| Ok(Value::Nil));
    }
    let signature = Signature::new(&[Param::Str, Param::Any]);
    engine.add_function("include", signature, |context, a| context.include(a[0].bytes(), &a[1]).map(Value::from));
    engine.add_function("tpl", signature, |context, a| context.render_text(a[0].bytes(), &a[1]).map(Value::from));

    let data = serde_json::json!({"count": 3.0, "text": "abc", "items": [1, "a", null], "map": {"a": {"c": null}}});
    if let Err(error) = engine.parse("input", input).and_then(|()| engine.render("input", &(&data).into())) {
        for place in error.trace() {
            assert!(place.text().get(place.span()).is_some(), "{place} lies outside its text");
        }
    }
    engine.mentions();
});
