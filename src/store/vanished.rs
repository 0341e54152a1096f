//! Which of a backup's custom resources are no longer there.

use std::collections::HashMap;

use serde_json::Value;

use super::{Backup, Entry};
use crate::Result;
use crate::cluster::{Target, View};
use crate::crd::Crd;
use crate::object::diff::diff;
use crate::object::{Fields, ObjectId};

#[derive(Default)]
pub struct Vanished {
    pub gone: Vec<(Target, Value)>,
    /// Only finalizers still hold them.
    pub doomed: Vec<ObjectId>,
    /// Recreated without some of their fields.
    pub emptied: Vec<ObjectId>,
    /// All the saved objects that had no owner.
    pub unowned: Vec<ObjectId>,
}

impl Backup {
    /// What has become of the saved objects of a live CRD.
    pub async fn vanished(&self, view: &View, live: Crd<'_>) -> Result<Vanished> {
        let Some(entry) = self.resources_of(live.name()).filter(|entry| entry.count > 0) else {
            return Ok(Default::default());
        };
        self.vanished_among(view, entry, &live.list_metadata(view).await?).await
    }

    /// `present` is the metadata of all that there are now.
    pub async fn vanished_among(&self, view: &View, entry: &Entry, present: &[Value]) -> Result<Vanished> {
        let present: HashMap<_, _> = present.iter().map(|it| (ObjectId::of(it), it)).collect();
        let (mut found, mut recreated) = (Vanished::default(), Vec::new());
        for saved in self.objects(entry)? {
            let saved = saved?;
            let (id, target) = (ObjectId::of(&saved), entry.resource.target_of(&saved));
            if saved.is_terminating() {
                continue;
            }
            found.unowned.extend(saved.owners().is_empty().then(|| id.clone()));
            match present.get(&id) {
                None => found.gone.push((target, saved)),
                Some(live) if live.is_terminating() && live.uid() == saved.uid() => found.doomed.push(id),
                Some(live) if live.uid() != saved.uid() && saved.owners().is_empty() => recreated.push((target, saved)),
                Some(_) => {}
            }
        }
        let live = view.get_many(recreated.iter().map(|(target, _)| target)).await?;
        let has_lost = |(target, saved): &&(Target, Value)| {
            live.get(&target.id()).is_some_and(|live| {
                diff(&saved["spec"], &live["spec"]).iter().any(|field| field.after.as_ref().is_none_or(Value::is_null))
            })
        };
        found.emptied = recreated.iter().filter(has_lost).map(|(target, _)| target.id()).collect();
        Ok(found)
    }
}
