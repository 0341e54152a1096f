//! Something about each of very many objects, in little memory.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::cluster::{ApiError, ApiResult, Listing, Target, View};
use crate::object::{Fields, ObjectId};

/// No more objects than this are held whole at a time.
const AT_ONCE: usize = 100;

pub struct ById<T>(BTreeMap<Box<str>, T>);

impl<T> Default for ById<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

fn key(id: &ObjectId) -> Box<str> {
    format!("{}/{id}", id.group).as_str().into()
}

impl<T> ById<T> {
    pub fn get(&self, id: &ObjectId) -> Option<&T> {
        self.0.get(&key(id))
    }

    pub fn insert(&mut self, id: &ObjectId, value: T) {
        self.0.insert(key(id), value);
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.0.values()
    }

    /// What `keep` gives for the objects of a listing.
    pub async fn list(view: &View, listing: &Listing, keep: impl Fn(&Value) -> Option<T>) -> ApiResult<Self> {
        let visit = |all: &mut Self, object: Value| {
            all.0.extend(keep(&object).map(|kept| (key(&ObjectId::of(&object)), kept)));
            Ok::<_, ApiError>(())
        };
        view.fold(listing, || Ok(Self::default()), visit).await
    }

    /// What `keep` gives for those of the targets that exist.
    pub async fn read(view: &View, targets: Vec<&Target>, keep: impl Fn(&Value) -> T) -> ApiResult<Self> {
        let (mut groups, mut all, mut rest) = (BTreeMap::<_, Vec<_>>::new(), Self::default(), Vec::new());
        for target in targets {
            groups.entry((&target.resource, &target.namespace)).or_default().push(target);
        }
        for ((resource, namespace), targets) in groups {
            if targets.len() > AT_ONCE {
                let names = BTreeSet::from_iter(targets.iter().map(|target| target.name.as_str()));
                let wanted = |object: &Value| names.contains(object.name()).then(|| keep(object));
                // The user may have the right to get them, and not to list them.
                if let Ok(listed) = Self::list(view, &Listing::of(resource).within(namespace), wanted).await {
                    all.0.extend(listed.0);
                    continue;
                }
            }
            rest.extend(targets);
        }
        for some in rest.chunks(AT_ONCE) {
            for (id, object) in view.get_many(some.to_vec()).await? {
                all.insert(&id, keep(&object));
            }
        }
        Ok(all)
    }
}
