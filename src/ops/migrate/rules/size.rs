//! Keeps rules from making an object larger than the server takes.

use serde_json::Value;

use crate::object::{Fields, ObjectId, is_built_in};
use crate::{Error, Result};

/// etcd's default, less room for the request and for the metadata that the server adds.
const OBJECT_BYTES: usize = 1532 << 10;
/// The API server's own limit, which is all that is known of a cluster that holds a larger object already.
const REQUEST_BYTES: usize = 3 << 20;
const ANNOTATION_BYTES: usize = 256 << 10;
/// For the annotation by which chartup knows what it has made.
const MARK_BYTES: usize = 512;
/// Of all that one rule's templates give for one object.
pub const RENDERED_BYTES: usize = 2 * REQUEST_BYTES;

/// Follows an object from rule to rule.
pub struct Size {
    most: usize,
    most_annotations: usize,
    /// About the rule since which it has been too large.
    excess: Option<Error>,
}

impl Size {
    /// For an object that has come from the server, or that is null.
    pub fn starting_at(object: &Value) -> Self {
        let most = if bytes(object) > OBJECT_BYTES { REQUEST_BYTES } else { OBJECT_BYTES };
        Self { most, most_annotations: annotation_bytes(object).max(ANNOTATION_BYTES - MARK_BYTES), excess: None }
    }

    /// A later rule may still shrink it, as after a `copy`. This fails only where going on would take ever more memory.
    pub fn note(&mut self, object: &Value, place: &str, subject: &ObjectId) -> Result<()> {
        let (bytes, annotations) = (bytes(object), annotation_bytes(object));
        let excess = |what: &str, size: usize, most: usize| {
            let (size, most) = (size.div_ceil(1024), most / 1024);
            too_large(place, subject, &format!("{what} {size} KiB, and the server takes {most} KiB"))
        };
        if bytes > self.most {
            let what = format!("makes {}/{}", object.kind(), object.name());
            let first = self.excess.get_or_insert_with(|| excess(&what, bytes, self.most));
            if bytes > 2 * self.most {
                return Err(first.clone());
            }
        } else if annotations > self.most_annotations {
            let what = format!("makes the annotations of {}/{}, with chartup's own,", object.kind(), object.name());
            self.excess.get_or_insert_with(|| excess(&what, annotations + MARK_BYTES, ANNOTATION_BYTES));
        } else {
            self.excess = None;
        }
        Ok(())
    }

    /// After the last rule.
    pub fn check(self) -> Result<()> {
        self.excess.map_or(Ok(()), Err)
    }
}

pub fn too_large(place: &str, subject: &ObjectId, what: &str) -> Error {
    Error::new(format!("{place}: for {subject}: this rule {what}"))
        .with_hint("look for a rule that copies a field into itself, or that repeats a long text")
}

/// As it is stored: in a custom resource, Go writes each of some characters as six bytes.
fn bytes(object: &Value) -> usize {
    let text = object.to_string();
    let escaped = text.matches(['<', '>', '&', '\u{2028}', '\u{2029}']).filter(|_| !is_built_in(object.group()));
    text.len() + escaped.map(|it| 6 - it.len()).sum::<usize>()
}

fn annotation_bytes(object: &Value) -> usize {
    object.entries("/metadata/annotations").map(|(key, value)| key.len() + value.text("").len()).sum()
}
