//! Builds JSON values from the parser's events.

use base64::Engine as _;
use foldhash::{HashMap, HashSet};
use libyaml_safer::{Event, EventData, MappingStyle, Mark, ScalarStyle, SequenceStyle};
use serde_json::map::Entry;
use serde_json::{Map, Value as Json};

use super::Numbers;
use super::events::{self, Events, Failure};
use super::scalar::{self, Meaning};
use crate::go::{number, text};
use crate::limits;

const TAG_PREFIX: &str = "tag:yaml.org,2002:";

pub(crate) fn first_document(text: &[u8], numbers: Numbers) -> Result<Json, Failure> {
    Ok(documents(text, numbers, 1)?.pop().unwrap_or_default())
}

pub(super) fn documents(text: &[u8], numbers: Numbers, most: usize) -> Result<Vec<Json>, Failure> {
    events::read(text, |events| {
        let mut documents = Vec::new();
        let mut builder = Builder::new(events, numbers);
        while documents.len() < most {
            match builder.events.next()?.data {
                EventData::StreamEnd => break,
                EventData::DocumentStart { .. } => documents.push(builder.document()?),
                _ => {}
            }
        }
        Ok(documents)
    })
}

pub(super) fn first_loss(text: &[u8]) -> Result<Option<Failure>, Failure> {
    events::read(text, |events| {
        let (mut builder, mut is_first) = (Builder::new(events, Numbers::Float), true);
        while builder.loss.is_none() {
            let event = match builder.events.next() {
                Err(failure) if !is_first => {
                    let why =
                        "the document ends before this line, as when its first key is indented, so the rest is dropped";
                    return Ok(Some(failure.reworded(why)));
                }
                event => event?,
            };
            match event.data {
                EventData::StreamEnd => break,
                EventData::DocumentStart { .. } => {
                    if !builder.document()?.is_null() && !is_first {
                        builder.lose("another document starts here, and only the first is read", event.start_mark);
                    }
                    is_first = false;
                }
                _ => {}
            }
        }
        Ok(builder.loss)
    })
}

/// A finished node. Scalars wait until it is known whether they are keys.
#[derive(Clone)]
enum Node {
    Scalar(Meaning, String),
    MergeKey,
    Collection(Json),
}

struct Anchored {
    node: Node,
    size: usize,
    height: usize,
}

#[derive(Clone, Copy)]
struct Place {
    depth: usize,
    /// The closing bracket of the flow collection around the node.
    closer: Option<char>,
}

struct Builder<'a, 'text> {
    events: &'a mut Events<'text>,
    numbers: Numbers,
    anchors: HashMap<String, Anchored>,
    /// Anchors on nothing, to which no alias has referred yet.
    unused: Vec<(String, Mark)>,
    /// Values so far, with a long string counting as several.
    size: usize,
    /// How much has been copied for anchors and aliases.
    copied: usize,
    deepest: usize,
    /// The first part of the text that the result lacks.
    loss: Option<Failure>,
}

impl<'a, 'text> Builder<'a, 'text> {
    fn new(events: &'a mut Events<'text>, numbers: Numbers) -> Self {
        Self {
            events,
            numbers,
            anchors: HashMap::default(),
            unused: Vec::new(),
            size: 0,
            copied: 0,
            deepest: 0,
            loss: None,
        }
    }

    fn lose(&mut self, why: impl Into<String>, mark: Mark) {
        self.loss.get_or_insert_with(|| Failure::new(why, mark));
    }

    fn document(&mut self) -> Result<Json, Failure> {
        self.anchors.clear();
        let first = self.events.next()?;
        let root = self.value(first, Place { depth: 0, closer: None })?;
        self.events.next()?;
        if let Some((_, mark)) = self.unused.drain(..).next().filter(|_| self.loss.is_none()) {
            self.loss = Some(Failure::new("YAML takes a leading `&` for an anchor; put the value in quotes", mark));
        }
        Ok(root)
    }

    fn value(&mut self, event: Event, place: Place) -> Result<Json, Failure> {
        let mark = event.start_mark;
        Ok(match self.node(event, place)? {
            Node::Collection(json) => json,
            Node::MergeKey => "<<".into(),
            Node::Scalar(Meaning::Null, _) => Json::Null,
            Node::Scalar(Meaning::Bool(flag), _) => flag.into(),
            Node::Scalar(Meaning::Text, text) => text.into(),
            Node::Scalar(Meaning::Integer(integer), _) => match self.numbers {
                Numbers::Float => (integer as f64).into(),
                Numbers::Exact => i64::try_from(integer).map_or_else(|_| (integer as u64).into(), Json::from),
            },
            Node::Scalar(Meaning::Float(float), _) if !float.is_finite() => {
                return Err(Failure::new(format!("json: unsupported value: {}", number::shortest(float)), mark));
            }
            Node::Scalar(Meaning::Float(float), _) => match self.numbers {
                Numbers::Exact if number::truncate(float) as f64 == float => (float as i64).into(),
                _ => float.into(),
            },
        })
    }

    fn node(&mut self, event: Event, place: Place) -> Result<Node, Failure> {
        let mark = event.start_mark;
        let (size_before, deepest_before) = (self.size, std::mem::take(&mut self.deepest));
        self.reach(place.depth, mark)?;
        self.size += 1;
        let inside = |closer| Place { depth: place.depth + 1, closer };
        let (anchor, node) = match event.data {
            EventData::Alias { anchor } => (None, self.alias(&anchor, place, mark)?),
            EventData::Scalar { anchor, tag, value, style, .. } => {
                self.size += value.len() / 64;
                if tag.as_ref().is_some_and(|tag| tag.starts_with('!')) {
                    self.lose("YAML takes a leading `!` for a tag and drops it; put the value in quotes", mark);
                } else if anchor.is_some() && value.is_empty() && style == ScalarStyle::Plain {
                    self.unused.extend(anchor.clone().map(|name| (name, mark)));
                }
                // go-yaml ends a plain scalar at a question mark there.
                if let Some(closer) = place.closer.filter(|_| style == ScalarStyle::Plain && value.contains('?')) {
                    return Err(Failure::in_syntax(&format!("did not find expected ',' or '{closer}'"), mark));
                }
                (anchor, read_scalar(value, tag.as_deref(), style).map_err(|message| Failure::new(message, mark))?)
            }
            EventData::SequenceStart { anchor, style, .. } => {
                let place = inside((style == SequenceStyle::Flow).then_some(']'));
                (anchor, limits::recurse(|| self.sequence(place))?)
            }
            EventData::MappingStart { anchor, style, .. } => {
                let place = inside((style == MappingStyle::Flow).then_some('}'));
                (anchor, limits::recurse(|| self.mapping(place))?)
            }
            _ => return Err(Failure::new("did not find expected node content", mark)),
        };
        if let Some(anchor) = anchor {
            let (size, height) = (self.size - size_before, self.deepest - place.depth);
            self.count_copy(size, mark)?;
            self.anchors.insert(anchor, Anchored { node: node.clone(), size, height });
        }
        self.deepest = self.deepest.max(deepest_before);
        Ok(node)
    }

    fn reach(&mut self, depth: usize, mark: Mark) -> Result<(), Failure> {
        self.deepest = self.deepest.max(depth);
        if depth > limits::VALUE_DEPTH {
            return Err(Failure::limit(
                format!("nested more than the limit of {} levels deep", limits::VALUE_DEPTH),
                mark,
            ));
        }
        Ok(())
    }

    fn count_copy(&mut self, size: usize, mark: Mark) -> Result<(), Failure> {
        self.copied += size;
        if self.copied > limits::ALIAS_VALUES {
            let message = format!("aliases expand to more than the limit of {} values", limits::ALIAS_VALUES);
            return Err(Failure::limit(message, mark));
        }
        Ok(())
    }

    fn alias(&mut self, name: &str, place: Place, mark: Mark) -> Result<Node, Failure> {
        let Some(&Anchored { size, height, .. }) = self.anchors.get(name) else {
            return Err(Failure::unknown_anchor(name, mark));
        };
        self.unused.retain(|(other, _)| other != name);
        self.size += size;
        self.count_copy(size, mark)?;
        self.reach(place.depth + height, mark)?;
        Ok(self.anchors[name].node.clone())
    }

    fn sequence(&mut self, place: Place) -> Result<Node, Failure> {
        let mut items = Vec::new();
        loop {
            match self.events.next()? {
                Event { data: EventData::SequenceEnd, .. } => return Ok(Node::Collection(items.into())),
                event => items.push(self.value(event, place)?),
            }
        }
    }

    fn mapping(&mut self, place: Place) -> Result<Node, Failure> {
        let (mut entries, mut merged) = (Map::new(), HashSet::default());
        loop {
            let event = self.events.next()?;
            if matches!(event.data, EventData::MappingEnd) {
                return Ok(Node::Collection(entries.into()));
            }
            let mark = event.start_mark;
            let key = self.node(event, place)?;
            let event = self.events.next()?;
            let value = self.value(event, place)?;
            let loss =
                add_entry(&mut entries, &mut merged, key, value).map_err(|message| Failure::new(message, mark))?;
            loss.into_iter().for_each(|why| self.lose(why, mark));
        }
    }
}

/// `merged` are the keys that a `<<` has brought, which are there to be replaced. Tells of any other value that is.
fn add_entry(
    entries: &mut Map<String, Json>,
    merged: &mut HashSet<String>,
    key: Node,
    value: Json,
) -> Result<Option<String>, &'static str> {
    let key = match key {
        Node::MergeKey => {
            // Merged keys replace those written before the `<<`, and the first of several maps wins.
            let sources = if let Json::Array(sources) = value { sources } else { vec![value] };
            let mut loss = None;
            for source in sources.into_iter().rev() {
                let Json::Object(source) = source else {
                    return Err("map merge requires map or sequence of maps as the value");
                };
                for (key, value) in source {
                    if entries.get(&key).is_some_and(|own| *own != value && !merged.contains(&key)) {
                        loss = Some(format!("this `<<` replaces the key {key:?} above it; put the `<<` first"));
                    }
                    merged.insert(key.clone());
                    entries.insert(key, value);
                }
            }
            return Ok(loss);
        }
        Node::Collection(_) => return Err("invalid map key: a map or list cannot be a key"),
        Node::Scalar(Meaning::Null, _) => return Err("unsupported map key: null cannot be a key"),
        Node::Scalar(Meaning::Text, text) => text,
        Node::Scalar(Meaning::Bool(flag), _) => flag.to_string(),
        Node::Scalar(Meaning::Integer(integer), _) => {
            i64::try_from(integer).map_err(|_| "unsupported map key: the number is too large")?.to_string()
        }
        // Such a key keeps only the digits of a 32-bit float.
        Node::Scalar(Meaning::Float(float), _) => {
            scalar::float_text((float as f32).to_string().parse().unwrap_or(float))
        }
    };
    let was_merged = !merged.is_empty() && merged.remove(&key);
    Ok(match entries.entry(key) {
        Entry::Vacant(place) => {
            place.insert(value);
            None
        }
        Entry::Occupied(mut place) => {
            let earlier = place.insert(value);
            (earlier != *place.get() && !was_merged)
                .then(|| format!("the key {:?} is repeated, which drops its earlier value; join the two", place.key()))
        }
    })
}

fn read_scalar(value: String, tag: Option<&str>, style: ScalarStyle) -> Result<Node, String> {
    let name = tag.and_then(|tag| tag.strip_prefix(TAG_PREFIX));
    let is_implicit = tag.is_none() && style == ScalarStyle::Plain;
    if value == "<<" && (is_implicit || tag == Some("!") || name == Some("merge")) {
        return Ok(Node::MergeKey);
    }
    let meaning = match name {
        None if is_implicit => scalar::resolve(&value),
        Some("binary") => {
            let bytes = base64::prelude::BASE64_STANDARD.decode(value.replace(['\r', '\n'], ""));
            let bytes = bytes.map_err(|_| "!!binary value contains invalid base64 data")?;
            return Ok(Node::Scalar(Meaning::Text, text::lossy(&bytes).into_owned()));
        }
        Some(name @ ("null" | "bool" | "int" | "float" | "timestamp")) => match (name, scalar::resolve(&value)) {
            ("float", Meaning::Integer(integer)) => Meaning::Float(integer as f64),
            ("timestamp", _) if scalar::is_timestamp(&value) => Meaning::Text,
            ("null", meaning @ Meaning::Null)
            | ("bool", meaning @ Meaning::Bool(_))
            | ("int", meaning @ Meaning::Integer(_))
            | ("float", meaning @ Meaning::Float(_)) => meaning,
            _ => return Err(format!("cannot decode the value as a !!{name}")),
        },
        _ => Meaning::Text,
    };
    Ok(Node::Scalar(meaning, value))
}
