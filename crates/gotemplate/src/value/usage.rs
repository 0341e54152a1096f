use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::Str;

/// What has happened to one tracked key, and to the map under it.
#[derive(Debug, Default)]
pub(super) struct Marks {
    pub read: Cell<bool>,
    absent: RefCell<BTreeSet<Str>>,
}

impl Marks {
    pub fn note_absent(&self, key: &[u8]) {
        let mut absent = self.absent.borrow_mut();
        if !absent.contains(key) {
            absent.insert(key.into());
        }
    }
}

/// What templates have done with a key since [`Map::track`](super::Map::track): a tree shaped as the map was then.
///
/// Reads of copies made by `deepCopy`, `merge`, `pick` and `omit` count for the original. Functions that consume a
/// whole value, such as `toYaml`, read every key below it.
#[derive(Debug)]
pub struct Usage {
    key: Rc<Marks>,
    pub(super) map: Rc<Marks>,
    pub(super) children: BTreeMap<String, Usage>,
}

impl Usage {
    pub(super) fn new(marks: Rc<Marks>) -> Self {
        Self { key: marks.clone(), map: marks, children: BTreeMap::new() }
    }

    /// Whether the key was looked up, or the map that holds it was listed.
    pub fn was_read(&self) -> bool {
        self.key.read.get()
    }

    /// Keys that were looked for in the map under the key, and were not there.
    pub fn absent_keys(&self) -> Vec<String> {
        self.map.absent.borrow().iter().map(Str::to_string).collect()
    }

    /// The keys of the map under the key.
    pub fn children(&self) -> &BTreeMap<String, Usage> {
        &self.children
    }
}
