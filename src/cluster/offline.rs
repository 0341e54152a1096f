//! A view of given objects, with no cluster behind it.

use std::collections::BTreeMap;

use serde_json::Value;

use super::view::Source;
use super::{ApiError, ApiResult, ErrorKind, Listing, Resource, Target, View};
use crate::Result;
use crate::object::ObjectId;

pub(super) struct Objects {
    all: BTreeMap<ObjectId, Value>,
    unreadable_kinds: Vec<String>,
}

impl View {
    /// Reading an object of the `unreadable_kinds` is denied.
    pub fn offline(objects: Vec<Value>, unreadable_kinds: &[&str]) -> Self {
        let unreadable_kinds = unreadable_kinds.iter().map(|kind| (*kind).into()).collect();
        let all = objects.into_iter().map(|object| (ObjectId::of(&object), object)).collect();
        Self { source: Source::Offline(Objects { all, unreadable_kinds }.into()), overlay: Default::default() }
    }
}

impl Objects {
    fn readable(&self, resource: &Resource) -> ApiResult<&BTreeMap<ObjectId, Value>> {
        match self.unreadable_kinds.contains(&resource.kind) {
            true => Err(ApiError::local(ErrorKind::Denied, format!("cannot read {}", resource.qualified()))),
            false => Ok(&self.all),
        }
    }

    pub fn get(&self, target: &Target) -> ApiResult<Option<Value>> {
        Ok(self.readable(&target.resource)?.get(&target.id()).cloned())
    }

    pub fn fold<T, E: From<ApiError>>(
        &self,
        listing: &Listing,
        mut start: impl FnMut() -> Result<T, E>,
        mut visit: impl FnMut(&mut T, Value) -> Result<(), E>,
    ) -> Result<T, E> {
        let mut state = start()?;
        for object in self.readable(&listing.resource)?.values().filter(|object| listing.holds(object)) {
            visit(&mut state, object.clone())?;
        }
        Ok(state)
    }
}
