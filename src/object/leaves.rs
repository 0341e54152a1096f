//! The single values of an object, each with a path that finds its counterpart in another state of that object.

use serde_json::Value;

use super::Fields;
use super::diff::join;

#[derive(Debug, Clone, PartialEq)]
pub enum Segment {
    Key(String),
    /// An item's position, and its name if it has one.
    Item(usize, Option<String>),
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Path(pub Vec<Segment>);

/// An empty list or map is a leaf too.
pub fn leaves_where(value: &Value, is_wanted: impl Fn(&Value) -> bool) -> Vec<(Path, &Value)> {
    fn visit<'a>(
        value: &'a Value,
        path: &mut Path,
        is_wanted: &dyn Fn(&Value) -> bool,
        found: &mut Vec<(Path, &'a Value)>,
    ) {
        let entries = value.entries("").map(|(key, child)| (Segment::Key(key.clone()), child));
        let items = value.items("").iter().enumerate();
        let items = items.map(|(index, item)| (Segment::Item(index, item["name"].as_str().map(Into::into)), item));
        let mut children = entries.chain(items).peekable();
        if children.peek().is_none() && is_wanted(value) {
            found.push((path.clone(), value));
        }
        for (segment, child) in children {
            path.0.push(segment);
            visit(child, path, is_wanted, found);
            path.0.pop();
        }
    }
    let mut found = Vec::new();
    visit(value, &mut Path::default(), &is_wanted, &mut found);
    found
}

impl Segment {
    /// An item that has a name is found by it, wherever it has moved to.
    fn position(index: usize, name: &Option<String>, list: &Value) -> Option<usize> {
        match name {
            Some(name) if list[index]["name"] != **name => {
                list.items("").iter().position(|item| item["name"] == **name)
            }
            _ => Some(index),
        }
    }

    fn get_mut<'a>(&self, value: &'a mut Value) -> Option<&'a mut Value> {
        match self {
            Self::Key(key) => value.get_mut(key),
            Self::Item(index, name) => Self::position(*index, name, value).and_then(|index| value.get_mut(index)),
        }
    }
}

impl Path {
    pub fn get<'a>(&self, object: &'a Value) -> Option<&'a Value> {
        self.0.iter().try_fold(object, |value, segment| match segment {
            Segment::Key(key) => value.get(key),
            Segment::Item(index, name) => value.get(Segment::position(*index, name, value)?),
        })
    }

    /// Does nothing if what would hold it is absent. `None` removes a key.
    pub fn put(&self, object: &mut Value, value: Option<Value>) {
        let Some((last, parents)) = self.0.split_last() else { return };
        let Some(parent) = parents.iter().try_fold(object, |value, segment| segment.get_mut(value)) else { return };
        match (last, value) {
            (Segment::Key(key), Some(value)) => drop(parent.as_object_mut().map(|map| map.insert(key.clone(), value))),
            (Segment::Key(key), None) => drop(parent.as_object_mut().map(|map| map.remove(key))),
            (item, value) => item.get_mut(parent).zip(value).into_iter().for_each(|(place, value)| *place = value),
        }
    }

    /// Whether it lies under a pointer of keys, such as `/spec/template`.
    pub fn is_under(&self, pointer: &str) -> bool {
        let mut own = self.0.iter();
        pointer.split('/').skip(1).all(|wanted| matches!(own.next(), Some(Segment::Key(key)) if key == wanted))
    }

    pub fn is_in_list(&self) -> bool {
        self.0.iter().any(|segment| matches!(segment, Segment::Item(..)))
    }
}

/// As a diff spells it.
impl std::fmt::Display for Path {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0.iter().fold(String::new(), |path, segment| match segment {
            Segment::Key(key) => join(&path, key),
            Segment::Item(_, Some(name)) => format!("{path}[{name}]"),
            Segment::Item(index, None) => format!("{path}[{index}]"),
        }))
    }
}
