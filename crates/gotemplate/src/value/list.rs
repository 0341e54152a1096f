use std::cell::OnceCell;
use std::fmt;
use std::ops::Deref;
use std::rc::Rc;

use super::{Str, Type, Value};
use crate::limits;

/// A Go slice. Collecting values gives a `[]interface{}`.
#[derive(Clone)]
pub struct List {
    /// `None` is a nil slice, which is empty but marshals as `null`.
    items: Option<Rc<Items>>,
    go_type: &'static Type,
}

struct Items {
    original: Vec<Value>,
    /// Sorting is the only change that a template can make to a slice.
    sorted: OnceCell<Vec<Value>>,
}

impl Drop for Items {
    fn drop(&mut self) {
        limits::release(size_of_val(&*self.original));
        // A loop can nest lists to any depth.
        limits::recurse(|| self.original.clear());
    }
}

impl List {
    /// A slice of the given type.
    pub fn new(go_type: &'static Type, items: Vec<Value>) -> Self {
        limits::hold(size_of_val(&*items));
        Self { items: Some(Rc::new(Items { original: items, sorted: OnceCell::new() })), go_type }
    }

    /// A nil slice of the given type.
    pub fn nil(go_type: &'static Type) -> Self {
        Self { items: None, go_type }
    }

    /// A `[]string`.
    pub fn of_strings(items: impl IntoIterator<Item = impl Into<Str>>) -> Self {
        Self::new(Type::STRING_LIST, items.into_iter().map(|item| Value::Str(item.into())).collect())
    }

    /// The slice's Go type.
    pub fn go_type(&self) -> &'static Type {
        self.go_type
    }

    pub(crate) fn is_nil(&self) -> bool {
        self.items.is_none()
    }

    /// Sorts a `[]string`, which shows through all its clones.
    pub(crate) fn sort_strings(&self) {
        if let Some(items) = &self.items {
            items.sorted.get_or_init(|| {
                let mut sorted = items.original.clone();
                sorted.sort_by(|left, right| left.bytes().cmp(right.bytes()));
                sorted
            });
        }
    }

    /// What Go's `append` builds from a nil slice: nil again if nothing was added.
    pub(crate) fn nil_if_empty(self) -> Self {
        if self.is_empty() { Self::nil(self.go_type) } else { self }
    }
}

impl Deref for List {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        self.items.as_ref().map_or(&[], |items| items.sorted.get().unwrap_or(&items.original))
    }
}

impl FromIterator<Value> for List {
    fn from_iter<I: IntoIterator<Item = Value>>(items: I) -> Self {
        Self::new(Type::LIST, items.into_iter().collect())
    }
}

impl fmt::Debug for List {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}
