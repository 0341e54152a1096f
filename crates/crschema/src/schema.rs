//! A schema, read once into a tree that is quick to apply.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};

use regex::Regex;
use serde_json::Value;

use crate::formats::{self, Format};
use crate::rules::Program;

/// A text that is compiled when first needed, once for all the places that have it.
pub struct Lazy<'a, T> {
    pub source: &'a str,
    compiled: OnceLock<T>,
}

impl<T> Lazy<'_, T> {
    pub fn get(&self, compile: impl FnOnce(&str) -> T) -> &T {
        self.compiled.get_or_init(|| compile(self.source))
    }
}

type Shared<'a, T> = HashMap<&'a str, Arc<Lazy<'a, T>>>;

fn share<'a, T>(shared: &mut Shared<'a, T>, source: &'a str) -> Arc<Lazy<'a, T>> {
    shared.entry(source).or_insert_with(|| Arc::new(Lazy { source, compiled: OnceLock::new() })).clone()
}

pub struct Rule<'a> {
    pub program: Arc<Lazy<'a, Result<Program, String>>>,
    pub message: Option<&'a str>,
    pub has_optional_old_self: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Type {
    #[default]
    Any,
    Object,
    Array,
    String,
    Boolean,
    Integer,
    Number,
    IntOrString,
}

#[derive(Default)]
pub enum ListType<'a> {
    #[default]
    Atomic,
    Set,
    Map(Vec<&'a str>),
}

#[derive(Clone, Copy)]
pub struct Bound {
    pub limit: f64,
    pub is_exclusive: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Size {
    pub least: Option<u64>,
    pub most: Option<u64>,
}

#[derive(Default)]
pub struct Node<'a> {
    pub kind: Type,
    pub is_nullable: bool,
    /// The root or an embedded resource.
    pub is_resource: bool,
    pub choices: &'a [Value],
    pub minimum: Option<Bound>,
    pub maximum: Option<Bound>,
    pub multiple_of: Option<f64>,
    pub length: Size,
    pub pattern: Option<Arc<Lazy<'a, Option<Regex>>>>,
    pub format: &'a str,
    pub known_format: Option<Format>,
    pub items: Option<Box<Node<'a>>>,
    pub item_count: Size,
    pub list_type: ListType<'a>,
    pub properties: BTreeMap<&'a str, Node<'a>>,
    pub additional: Option<Box<Node<'a>>>,
    pub forbids_additional: bool,
    pub property_count: Size,
    pub required: Vec<&'a str>,
    pub all_of: Vec<Node<'a>>,
    pub any_of: Vec<Node<'a>>,
    pub one_of: Vec<Node<'a>>,
    pub not: Option<Box<Node<'a>>>,
    pub rules: Vec<Rule<'a>>,
}

impl<'a> Node<'a> {
    pub fn root(schema: &'a Value) -> Self {
        Self { is_resource: true, ..Reader::default().node(schema) }
    }

    pub fn property(&self, key: &str) -> Option<&Self> {
        self.properties.get(key).or(self.additional.as_deref())
    }
}

#[derive(Default)]
struct Reader<'a> {
    patterns: Shared<'a, Option<Regex>>,
    programs: Shared<'a, Result<Program, String>>,
}

impl<'a> Reader<'a> {
    fn node(&mut self, schema: &'a Value) -> Node<'a> {
        crate::with_stack(|| self.read(schema))
    }

    fn child(&mut self, schema: &'a Value) -> Option<Box<Node<'a>>> {
        schema.is_object().then(|| Box::new(self.node(schema)))
    }

    fn read(&mut self, schema: &'a Value) -> Node<'a> {
        let list = |key: &str| schema[key].as_array().map_or(&[][..], Vec::as_slice);
        let names = |key| list(key).iter().filter_map(Value::as_str).collect();
        let size = |least: &str, most: &str| Size { least: schema[least].as_u64(), most: schema[most].as_u64() };
        let bound = |limit: &str, exclusive: &str| {
            schema[limit].as_f64().map(|limit| Bound { limit, is_exclusive: schema[exclusive] == true })
        };
        let format = schema["format"].as_str().unwrap_or_default();
        let kind = match schema["type"].as_str() {
            _ if schema["x-kubernetes-int-or-string"] == true => Type::IntOrString,
            Some("object") => Type::Object,
            Some("array") => Type::Array,
            Some("string") => Type::String,
            Some("boolean") => Type::Boolean,
            Some("integer") => Type::Integer,
            Some("number") => Type::Number,
            _ => Type::Any,
        };
        Node {
            kind,
            is_nullable: schema["nullable"] == true,
            is_resource: schema["x-kubernetes-embedded-resource"] == true,
            choices: list("enum"),
            minimum: bound("minimum", "exclusiveMinimum"),
            maximum: bound("maximum", "exclusiveMaximum"),
            multiple_of: schema["multipleOf"].as_f64(),
            length: size("minLength", "maxLength"),
            pattern: schema["pattern"].as_str().map(|source| share(&mut self.patterns, source)),
            format,
            known_format: formats::named(format),
            items: self.child(&schema["items"]),
            item_count: size("minItems", "maxItems"),
            list_type: match schema["x-kubernetes-list-type"].as_str() {
                Some("set") => ListType::Set,
                Some("map") => ListType::Map(names("x-kubernetes-list-map-keys")),
                _ => ListType::Atomic,
            },
            properties: (schema["properties"].as_object().into_iter().flatten())
                .map(|(key, child)| (key.as_str(), self.node(child)))
                .collect(),
            additional: self.child(&schema["additionalProperties"]),
            forbids_additional: schema["additionalProperties"] == false,
            property_count: size("minProperties", "maxProperties"),
            required: names("required"),
            all_of: list("allOf").iter().map(|child| self.node(child)).collect(),
            any_of: list("anyOf").iter().map(|child| self.node(child)).collect(),
            one_of: list("oneOf").iter().map(|child| self.node(child)).collect(),
            not: self.child(&schema["not"]),
            rules: (list("x-kubernetes-validations").iter())
                .map(|rule| Rule {
                    program: share(&mut self.programs, rule["rule"].as_str().unwrap_or_default()),
                    message: rule["message"].as_str().filter(|message| !message.trim().is_empty()),
                    has_optional_old_self: rule["optionalOldSelf"] == true,
                })
                .collect(),
        }
    }
}
