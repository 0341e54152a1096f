use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;

use super::usage::Marks;
use super::{Str, Type, Usage, Value};
use crate::{Error, limits};

/// A Go map with string keys. Clones share the entries, so `set` shows through all of them.
///
/// Collecting pairs gives a `map[string]interface{}`.
#[derive(Clone)]
pub struct Map {
    shared: Rc<Shared>,
    go_type: &'static Type,
}

type Entries = RefCell<BTreeMap<Str, Entry>>;

struct Shared {
    entries: Entries,
    /// Makes the entries when they are first wanted.
    pending: Cell<Option<Box<dyn FnOnce() -> Map>>>,
    marks: RefCell<Option<Rc<Marks>>>,
    is_nil: bool,
}

impl Shared {
    fn new(is_nil: bool) -> Self {
        Self { entries: Entries::default(), pending: Cell::default(), marks: RefCell::default(), is_nil }
    }

    fn entries(&self) -> &Entries {
        if let Some(make) = self.pending.take() {
            self.entries.swap(make().shared.entries());
        }
        &self.entries
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // A loop can nest maps to any depth.
        limits::recurse(|| self.entries.get_mut().clear());
    }
}

/// A value with the marks of the tracked key that it came from. Functions that move entries from map to map keep the
/// two together, so that a read of the copy counts for the original.
#[derive(Clone)]
pub(crate) struct Entry {
    pub value: Value,
    marks: Option<Rc<Marks>>,
    _held: limits::Held<128>,
}

impl Entry {
    fn new(value: Value) -> Self {
        Self { value, marks: None, _held: limits::Held::default() }
    }

    /// The value, which now counts as read.
    pub fn read(&self) -> &Value {
        if let Some(marks) = &self.marks {
            marks.read.set(true);
        }
        &self.value
    }
}

impl Map {
    /// An empty `map[string]interface{}`.
    pub fn new() -> Self {
        Self { shared: Rc::new(Shared::new(false)), go_type: Type::MAP }
    }

    /// A map that costs nothing until something looks into it.
    pub fn lazy(make: impl FnOnce() -> Self + 'static) -> Self {
        let map = Self::new();
        map.shared.pending.set(Some(Box::new(make)));
        map
    }

    /// A nil map, which is empty but marshals as `null`.
    pub fn nil(go_type: &'static Type) -> Self {
        Self { shared: Rc::new(Shared::new(true)), go_type }
    }

    /// The same entries, still shared, as another Go type.
    pub fn with_type(&self, go_type: &'static Type) -> Self {
        Self { shared: self.shared.clone(), go_type }
    }

    /// The map's Go type.
    pub fn go_type(&self) -> &'static Type {
        self.go_type
    }

    /// The value under `key`, which counts as read.
    pub fn get(&self, key: impl AsRef<[u8]>) -> Option<Value> {
        let found = self.shared.entries().borrow().get(key.as_ref()).map(|entry| entry.read().clone());
        if found.is_none()
            && let Some(marks) = &*self.shared.marks.borrow()
        {
            marks.note_absent(key.as_ref());
        }
        found
    }

    /// Sets `key`.
    pub fn insert(&self, key: impl Into<Str>, value: impl Into<Value>) {
        self.put(key.into(), Entry::new(value.into()));
    }

    /// Removes `key`.
    pub fn remove(&self, key: impl AsRef<[u8]>) -> Option<Value> {
        self.shared.entries().borrow_mut().remove(key.as_ref()).map(|entry| entry.value)
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.shared.entries().borrow().len()
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The entries in key order. All count as read.
    pub fn entries(&self) -> Vec<(Str, Value)> {
        self.shared.entries().borrow().iter().map(|(key, entry)| (key.clone(), entry.read().clone())).collect()
    }

    /// Starts recording what is read from this map and the maps below it. Ask the result after rendering.
    ///
    /// Lists count as single values. Fails if the map contains itself.
    pub fn track(&self) -> Result<Usage, Error> {
        self.track_as(Rc::default(), &mut limits::Walk::default())
    }

    fn track_as(&self, marks: Rc<Marks>, walk: &mut limits::Walk) -> Result<Usage, Error> {
        let mut usage = Usage::new(marks.clone());
        // A map that sits under two keys keeps its first marks, so both report the same reads.
        usage.map = self.shared.marks.borrow_mut().get_or_insert(marks).clone();
        let entries = self.unread_entries();
        walk.descend(entries.len(), |walk| {
            for (key, mut entry) in entries {
                let marks = entry.marks.get_or_insert_default().clone();
                let child = match &entry.value {
                    Value::Map(map) => map.track_as(marks, walk)?,
                    _ => Usage::new(marks),
                };
                usage.children.insert(key.to_string(), child);
                self.put(key, entry);
            }
            Ok(usage)
        })
    }

    pub(crate) fn is_nil(&self) -> bool {
        self.shared.is_nil
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.shared, &other.shared)
    }

    pub(crate) fn unread_entry(&self, key: &[u8]) -> Option<Entry> {
        self.shared.entries().borrow().get(key).cloned()
    }

    pub(crate) fn is_tracked(&self) -> bool {
        self.shared.marks.borrow().is_some()
    }

    /// The entries, for putting into another map. They do not count as read.
    pub(crate) fn unread_entries(&self) -> Vec<(Str, Entry)> {
        self.shared.entries().borrow().iter().map(|(key, entry)| (key.clone(), entry.clone())).collect()
    }

    pub(crate) fn put(&self, key: Str, entry: Entry) {
        self.shared.entries().borrow_mut().insert(key, entry);
    }

    /// A new map with the same entries and marks, each value replaced by `convert`'s result.
    pub(crate) fn copy_with(&self, mut convert: impl FnMut(&Value) -> Result<Value, Error>) -> Result<Self, Error> {
        let mut entries = self.shared.entries().borrow().clone();
        for entry in entries.values_mut() {
            entry.value = convert(&entry.value)?;
        }
        let mut shared = Shared::new(self.shared.is_nil);
        (shared.entries, shared.marks) = (entries.into(), self.shared.marks.clone());
        Ok(Self { shared: Rc::new(shared), go_type: self.go_type })
    }
}

impl Default for Map {
    fn default() -> Self {
        Self::new()
    }
}

impl<K: Into<Str>, V: Into<Value>> FromIterator<(K, V)> for Map {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let map = Self::new();
        let entries = pairs.into_iter().map(|(key, value)| (key.into(), Entry::new(value.into())));
        map.shared.entries.replace(entries.collect());
        map
    }
}

impl From<&serde_json::Map<String, serde_json::Value>> for Map {
    fn from(entries: &serde_json::Map<String, serde_json::Value>) -> Self {
        entries.iter().map(|(key, value)| (key.as_str(), value)).collect()
    }
}

/// Shows keys only: values may be secret, or contain the map itself.
impl fmt::Debug for Map {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.shared.entries().borrow().keys()).finish()
    }
}
