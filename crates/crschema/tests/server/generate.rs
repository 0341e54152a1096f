//! Random structural schemas, and values that mostly fit them.

use fastrand::Rng;
use serde_json::{Value, json};

const KEYS: [&str; 4] = ["a", "b", "c-d", "namespace"];
const TEXTS: [&str; 9] = ["", "a", "ab", "abc", "aü", "B1", "50%", "10.0.0.1", "1h"];

pub struct Generator(pub Rng);

impl Generator {
    fn one_in(&mut self, odds: u32) -> bool {
        self.0.u32(..odds) == 0
    }

    fn pick(&mut self, choices: Value) -> Value {
        self.0.choice(choices.as_array().unwrap()).unwrap().clone()
    }

    /// Merges one of the choices into the schema, half of the time.
    fn maybe(&mut self, schema: &mut Value, choices: Value) {
        if self.0.bool() {
            let choice = self.pick(choices);
            schema.as_object_mut().unwrap().extend(choice.as_object().unwrap().clone());
        }
    }

    fn maybe_rule(&mut self, schema: &mut Value, rules: &[&str]) {
        if self.one_in(3) {
            schema["x-kubernetes-validations"] = json!([{"rule": self.0.choice(rules)}]);
        }
    }

    pub fn root(&mut self) -> Value {
        let mut root = json!({"type": "object", "properties": {"spec": self.object(2), "status": self.schema(1)}});
        if self.one_in(3) {
            let name = json!({"type": "string", "maxLength": 3});
            root["properties"]["metadata"] = json!({"type": "object", "properties": {"name": name}});
        }
        self.maybe_rule(&mut root, &["self.metadata.name != 'abc' || has(self.spec)", "self.kind == 'Thing'"]);
        root
    }

    fn schema(&mut self, depth: u32) -> Value {
        let mut schema = match self.0.u32(..if depth == 0 { 5 } else { 11 }) {
            0 | 1 => self.string(),
            2 | 3 => self.number(),
            4 => self.pick(json!([
                {"type": "boolean"},
                {"type": "boolean", "default": true},
                {"type": "integer", "default": 2},
                {"x-kubernetes-preserve-unknown-fields": true},
                {"x-kubernetes-int-or-string": true, "maxLength": 9, "pattern": "%$", "minimum": 1},
                {"x-kubernetes-int-or-string": true, "maxLength": 9, "x-kubernetes-validations": [
                    {"rule": "type(self) == int ? self < 4 : self.size() > 1"},
                ]},
            ])),
            5..=7 => self.list(depth - 1),
            8 => self.map(depth - 1),
            _ => self.object(depth - 1),
        };
        if self.one_in(5) {
            schema["nullable"] = true.into();
        }
        schema
    }

    fn string(&mut self) -> Value {
        let mut schema = json!({"type": "string", "maxLength": self.0.u32(2..16)});
        self.maybe(&mut schema, json!([
            {"minLength": 2}, {"pattern": "^\\w*$"}, {"enum": ["a", "ab", "B1"]}, {"format": "hostname"}, {"format": "odd"},
            {"not": {"enum": ["a"]}}, {"anyOf": [{"pattern": "^a"}, {"format": "ipv4"}]},
            {"oneOf": [{"minLength": 2}, {"pattern": "b"}]}, {"allOf": [{"minLength": 1}, {"pattern": "[^%]$"}]},
        ]));
        self.maybe_rule(
            &mut schema,
            &[
                "size(self) != 2",
                "self.lowerAscii() == self",
                "!isIP(self)",
                "self.charAt(1) != 'b'",
                "self != oldSelf",
            ],
        );
        schema
    }

    fn number(&mut self) -> Value {
        let mut schema = self.pick(json!([{"type": "integer"}, {"type": "number"}]));
        self.maybe(&mut schema, json!([
            {"minimum": 0}, {"minimum": 0, "exclusiveMinimum": true}, {"maximum": 4}, {"maximum": 4, "exclusiveMaximum": true},
            {"multipleOf": 2}, {"enum": [1, 2, 3]}, {"oneOf": [{"minimum": 2}, {"maximum": 3}]},
        ]));
        self.maybe_rule(&mut schema, &["self < 4.5", "6 / int(self) != 2", "string(self).size() == 1"]);
        schema
    }

    fn list(&mut self, depth: u32) -> Value {
        let mut schema = json!({"type": "array", "maxItems": self.0.u32(2..5), "items": self.schema(depth)});
        let sets = json!({"x-kubernetes-list-type": "set", "items": self.string()});
        let maps = json!({"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["a", "b"], "items": {
            "type": "object", "required": ["a"],
            "properties": {"a": {"type": "boolean"}, "b": {"type": "integer", "default": 1}, "c-d": self.schema(depth)},
        }});
        // The server refuses a transition rule where it cannot tell which old item is which.
        self.maybe(&mut schema, json!([{"minItems": 1}, sets, maps]));
        schema = serde_json::from_str(&schema.to_string().replace("self != oldSelf", "self != 'abc'")).unwrap();
        self.maybe_rule(&mut schema, &["size(self) != 1"]);
        if schema["items"]["type"].is_null() {
            schema.as_object_mut().unwrap().remove("x-kubernetes-validations");
        }
        schema
    }

    fn map(&mut self, depth: u32) -> Value {
        let mut schema = json!({"type": "object", "maxProperties": 3, "additionalProperties": self.schema(depth)});
        self.maybe(&mut schema, json!([{"minProperties": 2}, {"required": ["a"]}]));
        if schema["additionalProperties"]["type"].is_string() {
            self.maybe_rule(&mut schema, &["self.all(key, key.size() < 9)", "'a' in self", "self.a == self['b']"]);
        }
        schema
    }

    fn object(&mut self, depth: u32) -> Value {
        let mut schema = json!({"type": "object", "properties": {
            "a": self.number(), "b": self.schema(depth), "c-d": self.string(), "namespace": self.schema(depth),
        }});
        self.maybe(
            &mut schema,
            json!([
                {"required": ["b"]}, {"minProperties": 2}, {"x-kubernetes-preserve-unknown-fields": true},
                {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]}, {"not": {"required": ["a", "c-d"]}},
                {"anyOf": [{"properties": {"a": {"minimum": 2}}}, {"required": ["namespace"]}]},
                {"x-kubernetes-embedded-resource": true},
            ]),
        );
        self.maybe_rule(
            &mut schema,
            &["has(self.a) || has(self.c__dash__d)", "self.a > 0", "self.?c__dash__d.orValue('') != 'a'"],
        );
        schema
    }

    pub fn value(&mut self, schema: &Value) -> Value {
        let kind = match schema["type"].as_str() {
            _ if self.one_in(25) => return Value::Null,
            _ if self.one_in(40) => "any",
            None if schema["x-kubernetes-int-or-string"] == true => self.0.choice(["integer", "string"]).unwrap(),
            kind => kind.unwrap_or("any"),
        };
        match kind {
            "string" => self.0.choice(TEXTS).into(),
            "number" if self.0.bool() => (f64::from(self.0.i32(-1..11)) / 2.0).into(),
            "integer" | "number" => self.0.i64(-1..6).into(),
            "boolean" => self.0.bool().into(),
            "array" => (0..self.0.u32(..4)).map(|_| self.value(&schema["items"])).collect(),
            "object" => self.fields(schema),
            _ => self.pick(json!([1, 1.5, "a", true, [{"x": 1}], {"x": {"y": null}}])),
        }
    }

    fn fields(&mut self, schema: &Value) -> Value {
        let mut fields = json!({});
        for key in KEYS.into_iter().chain(["spec", "status"]) {
            let declared = crschema::prune::property(schema, key);
            let odds = if schema["properties"].get(key).is_some() { 6 } else { 2 };
            if self.0.u32(..10) < odds {
                fields[key] = self.value(declared.unwrap_or(&Value::Null));
            }
        }
        if schema["x-kubernetes-embedded-resource"] == true && !self.one_in(8) {
            fields["apiVersion"] = "v1".into();
            fields["kind"] = "Pod".into();
            fields["metadata"] = json!({"name": "p", "labels": {"a": "b"}, "other": 1});
        }
        fields
    }

    pub fn resource(&mut self, schema: &Value) -> (&'static str, Value) {
        let mut fields = self.fields(schema);
        if !self.one_in(10) {
            fields["spec"] = self.value(&schema["properties"]["spec"]);
        }
        (self.0.choice(["a", "ab", "abc", "abcd"]).unwrap(), fields)
    }
}
