//! The list of what happens to each object, which may be very long.

use std::borrow::Cow;

use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Change;
use crate::base::compressed::Compressed;

const BATCH: usize = 1024;

/// Each full batch is kept compressed.
#[derive(Debug, Clone, Default)]
pub struct Changes {
    batches: Vec<Compressed<Vec<Change>>>,
    rest: Vec<Change>,
}

impl Changes {
    pub fn push(&mut self, change: Change) {
        self.rest.push(change);
        if self.rest.len() == BATCH {
            self.batches.push(Compressed::new(&std::mem::take(&mut self.rest)));
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Cow<'_, Change>> {
        self.batches.iter().flat_map(Compressed::unpack).map(Cow::Owned).chain(self.rest.iter().map(Cow::Borrowed))
    }

    /// Leaves the list empty.
    pub fn drain(&mut self) -> impl Iterator<Item = Change> + use<> {
        let Self { batches, rest } = std::mem::take(self);
        batches.into_iter().flat_map(|batch| batch.unpack()).chain(rest)
    }

    pub fn retain(&mut self, stays: impl FnMut(&Change) -> bool) {
        *self = self.drain().filter(stays).collect();
    }

    pub fn edit(&mut self, mut edit: impl FnMut(&mut Change)) {
        for mut change in self.drain() {
            edit(&mut change);
            self.push(change);
        }
    }

    pub fn len(&self) -> usize {
        self.batches.len() * BATCH + self.rest.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl Extend<Change> for Changes {
    fn extend<I: IntoIterator<Item = Change>>(&mut self, changes: I) {
        changes.into_iter().for_each(|change| self.push(change));
    }
}

impl FromIterator<Change> for Changes {
    fn from_iter<I: IntoIterator<Item = Change>>(changes: I) -> Self {
        let mut all = Self::default();
        all.extend(changes);
        all
    }
}

impl Serialize for Changes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl<'de> Deserialize<'de> for Changes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self::default())
    }
}

impl<'de> Visitor<'de> for Changes {
    type Value = Self;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("a list of changes")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(change) = items.next_element()? {
            self.push(change);
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::object::ObjectId;
    use crate::object::diff::diff;
    use crate::plan::Action;

    #[test]
    fn a_long_list_gives_back_what_was_put_in() {
        let change = |number: usize| Change {
            fields: diff(&json!({"a": null, "b": number}), &json!({"a": [number], "c": null})),
            ..Change::new(ObjectId::crd(&number.to_string()), Action::Change)
        };
        let plain: Vec<_> = (0..2 * BATCH + 5).map(change).collect();
        let mut list: Changes = serde_json::from_value(json!(plain)).unwrap();
        assert_eq!((list.batches.len(), list.len(), json!(list)), (2, plain.len(), json!(plain)));
        assert_eq!(list.iter().next().unwrap().fields, plain[0].fields);
        list.retain(|change| change.id.name != "0");
        assert_eq!(json!(list), json!(plain[1..]));
    }
}
