//! The marks by which a copy is known, and the references that lead to it.

use serde_json::{Value, json};

use crate::base::keys::keys;
use crate::cluster::Target;
use crate::object::{Fields, set, take};
use crate::plan::migration::{Checksums, Pair, Sum};

const LINEAGE: &str = "chartup/migrated-from";

/// On an object that a run's rules made.
pub const MADE_BY: &str = "chartup/made-by";

/// What a copy says about the object that it was made from. Later runs read it, so it only ever gains fields.
#[derive(Debug, Clone)]
pub struct Lineage {
    pub crd: String,
    pub name: String,
    pub uid: String,
    pub run: String,
    /// Of the old object, and of what the rules made of it.
    pub source: Checksums,
    pub converted: Checksums,
}

keys!(struct Lineage { crd: "crd", name: "name", uid: "uid", run: "run", source: "source", converted: "converted" });

impl Lineage {
    pub fn of(copy: &Value) -> Option<Self> {
        serde_json::from_str(copy.annotation(LINEAGE)).ok()
    }

    pub fn stamp(copy: &mut Value, (source, old): (&Target, &Value), run: &str) {
        let (crd, name, uid) = (source.resource.qualified(), source.name.clone(), old.uid().into());
        let lineage =
            Self { crd, name, uid, run: run.into(), source: Checksums::of(old), converted: Checksums::of(copy) };
        set(copy, &["metadata", "annotations", LINEAGE], json!(lineage).to_string());
    }

    /// An old object that was restored from a backup has another uid, and the same content.
    pub fn is_from(&self, source: &Target, old: &Value) -> bool {
        self.crd == source.resource.qualified()
            && self.name == source.name
            && (self.uid == old.uid() || !Checksums::of(old).is_edit_of(&self.source))
    }
}

impl Checksums {
    pub fn of(object: &Value) -> Self {
        let marks = json!([object["metadata"]["labels"], object["metadata"]["annotations"]]);
        Self { metadata: Sum::of(&marks), spec: Sum::of(&spec_fields(object)), status: Sum::of(&object["status"]) }
    }

    /// A controller's writes to the status are no edit.
    pub fn is_edit_of(&self, earlier: &Self) -> bool {
        self.metadata != earlier.metadata || self.spec != earlier.spec
    }
}

/// An object's `spec`, and whatever stands beside it.
pub fn spec_fields(object: &Value) -> Value {
    let mut object = object.clone();
    for key in ["apiVersion", "kind", "metadata", "status"] {
        take(&mut object, &[key]);
    }
    object
}

/// Replaces whole references: an old kind with a new uid would get the child collected at once.
pub fn repoint(child: &mut Value, from_uid: &str, to: &Target, to_uid: &str) {
    let mut references = child.owners().to_vec();
    let Some(place) = references.iter().position(|reference| reference["uid"] == from_uid) else { return };
    let mut replacement = references[place].clone();
    json_patch::merge(&mut replacement, &reference(to, to_uid));
    if let Some(present) =
        references.iter().find(|reference| reference["uid"] == to_uid && reference.flag("/controller"))
    {
        replacement = present.clone();
    }
    references.retain(|reference| reference["uid"] != from_uid && reference["uid"] != to_uid);
    references.insert(place.min(references.len()), replacement);
    set(child, &["metadata", "ownerReferences"], references);
}

pub fn reference(owner: &Target, uid: &str) -> Value {
    json!({"apiVersion": owner.resource.api_version(), "kind": owner.resource.kind, "name": owner.name, "uid": uid})
}

impl Pair {
    /// Whether nothing has been written to `old` since it was copied or, for an earlier copy, since the plan.
    /// `source` is what the copy's lineage says of it.
    pub fn is_carried(&self, old: &Value, source: Option<&Checksums>) -> bool {
        let copied = if self.earlier { Some(&self.checksums) } else { source };
        copied == Some(&Checksums::of(old))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::Resource;

    #[test]
    fn a_reference_is_replaced_in_its_place_and_never_doubled() {
        let to = Resource::new("new.io", "v2", "B", "bs", true).target("n", "b");
        let repointed = |references: Value| {
            let mut child = json!({"metadata": {"ownerReferences": references}});
            repoint(&mut child, "old", &to, "new");
            child["metadata"]["ownerReferences"].take()
        };
        let new = json!({"apiVersion": "new.io/v2", "kind": "B", "name": "b", "uid": "new", "controller": true});
        let (old, other) = (json!({"apiVersion": "old.io/v1", "uid": "old", "controller": true}), json!({"uid": "x"}));
        assert_eq!(repointed(json!([old, other])), json!([new, other]));
        assert_eq!(repointed(json!([reference(&to, "new"), old])), json!([new]));
        assert_eq!(repointed(json!([{"uid": "old"}, new])), json!([new]));
        assert_eq!(repointed(json!([other])), json!([other]));
    }
}
