//! The part of a plan that is for people: what will change.

use serde_json::Value;

use super::Changes;
use crate::cluster::Target;
use crate::crd::Crd;
use crate::crd::diff::SchemaChange;
use crate::crd::policy::CrdPolicy;
use crate::object::diff::{FieldChange, diff};
use crate::object::secrets::{HIDDEN, Secrets, is_sensitive_key};
use crate::object::{ObjectId, intent, take};

#[derive(Debug, Clone, Default)]
pub struct Preview {
    pub changes: Changes,
    pub unchanged: usize,
    /// The chart or the values differ, even if no object does.
    pub record_changes: bool,
    pub crd_policy: Option<CrdChoice>,
    pub values: Vec<ValueChange>,
    /// What becomes of each of the user's keys.
    pub keys: Vec<KeyFate>,
    /// The chart's changed defaults that reach the release's objects.
    pub defaults: Vec<ValueChange>,
    pub images: Vec<ImageChange>,
    /// For the versions that are crossed, the oldest first.
    pub upgrade_notes: Vec<UpgradeNote>,
    /// Further things that the run does, each as a sentence.
    pub remarks: Vec<String>,
    /// What undoing would not reverse.
    pub irreversible: Vec<String>,
    /// The chart's NOTES.txt.
    pub notes: String,
}

#[derive(Debug, Clone, serde::Serialize)]
pub struct KeyFate {
    pub key: String,
    pub fate: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub moved_to: Option<String>,
}

#[derive(Debug, Clone)]
pub struct ImageChange {
    pub object: ObjectId,
    /// In a custom resource, the path of the field.
    pub container: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

/// What a chart's own documents say about one of its versions.
#[derive(Debug, Clone, PartialEq)]
pub struct UpgradeNote {
    pub file: String,
    pub title: String,
    pub text: String,
}

#[derive(Debug, Clone)]
pub struct CrdChoice {
    pub policy: CrdPolicy,
    pub reason: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    Create,
    Change,
    Recreate,
    Delete,
    /// It becomes another release's.
    Adopt,
}

/// What happens to one object.
#[derive(Debug, Clone)]
pub struct Change {
    pub id: ObjectId,
    pub action: Action,
    /// Its pods will be replaced.
    pub restarts: bool,
    pub fields: Vec<FieldChange>,
    /// For a CRD, in place of the fields of its schemas.
    pub schema: Vec<SchemaChange>,
}

impl Change {
    pub fn new(id: ObjectId, action: Action) -> Self {
        Self { id, action, restarts: false, fields: Vec::new(), schema: Vec::new() }
    }

    pub fn of_owners(id: ObjectId, owners: &[super::migration::OwnerChange]) -> Self {
        let name =
            |owner: &Target| Some(format!("{}.{}/{}", owner.resource.kind, owner.resource.group, owner.name).into());
        let path = || "metadata.ownerReferences".into();
        let fields = owners.iter().map(|it| FieldChange { path: path(), before: name(&it.from), after: name(&it.to) });
        Self { fields: fields.collect(), ..Self::new(id, Action::Change) }
    }

    /// How an object's intent changes. A CRD's schemas are compared as schemas.
    pub fn between(id: ObjectId, live: &Value, planned: &Value) -> Self {
        let mut change = Self::new(id, Action::Change);
        let [mut before, mut after] = [intent(live), intent(planned)];
        if change.id.is_crd() {
            change.schema = crate::crd::diff::diff(Crd(live), Crd(planned));
            take(&mut before, &["spec", "versions"]);
            take(&mut after, &["spec", "versions"]);
        }
        change.fields = diff(&before, &after);
        change
    }
}

/// A change to the values that the user has given the release.
type ValueChange = FieldChange;

impl Preview {
    pub fn hide(&mut self, secrets: &Secrets) {
        self.changes.edit(|change| {
            for field in &mut change.fields {
                let is_data = ["data", "stringData"].iter().any(|key| field.path.starts_with(key));
                let is_copy = field.path.contains("last-applied-configuration");
                hide_field(field, change.id.is("", "Secret") && (is_data || is_copy), |value| {
                    secrets.hide_within(value)
                });
            }
        });
        for field in self.values.iter_mut().chain(&mut self.defaults) {
            hide_field(field, false, |value| secrets.hide_values(value));
        }
        self.notes = secrets.hide_text(&self.notes);
    }
}

fn hide_field(field: &mut FieldChange, wholly: bool, hide: impl Fn(&mut Value)) {
    // In `env[DB_PASSWORD].value`, the name that tells comes before the last key.
    let named = field.path.strip_suffix(".value").unwrap_or(&field.path);
    let key = named.rsplit(['.', '[']).next().unwrap_or_default();
    // It refers to an object, whose name may be some other value too. A data source's name is an address.
    let is_name = |value: &Value| {
        key.ends_with("Name") && value.as_str().is_some_and(|text| !text.contains([':', '=', ' ', '\n']))
    };
    for value in [&mut field.before, &mut field.after].into_iter().flatten() {
        if wholly || (is_sensitive_key(key) && (value.is_string() || value.is_number())) {
            *value = HIDDEN.into();
        } else if !is_name(value) {
            hide(value);
        }
    }
}
