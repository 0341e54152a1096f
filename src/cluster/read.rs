//! Gets and paged lists.

use std::collections::{BTreeMap, HashMap};

use futures::future::try_join_all;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Absent, ApiResult, Cluster, Request, Resource, Target};
use crate::object::{Fields, ObjectId};

const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
const PAGE_SIZE: usize = 500;
/// The server goes through all that is left of a list for each page, so a long list soon gets pages of this size.
const LONG_PAGE_BYTES: usize = 8 << 20;
const SHORT_PAGES: usize = 6;
/// From this many objects of one kind and namespace, a list is quicker than a get for each.
const WORTH_A_LIST: usize = 48;

/// Which objects to list.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Listing {
    pub resource: Resource,
    namespace: String,
    labels: String,
    fields: String,
    metadata_only: bool,
    page_size: usize,
    impatient: bool,
}

impl Listing {
    /// Every object of a kind, in all namespaces.
    pub fn of(resource: &Resource) -> Self {
        let (namespace, labels, fields) = Default::default();
        Self {
            resource: resource.clone(),
            namespace,
            labels,
            fields,
            metadata_only: false,
            page_size: PAGE_SIZE,
            impatient: false,
        }
    }

    pub fn within(self, namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..self }
    }

    pub fn labelled(self, selector: &str) -> Self {
        Self { labels: selector.into(), ..self }
    }

    pub fn where_field(self, field: &str, value: &str) -> Self {
        let value = value.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=");
        Self { fields: format!("{field}={value}"), ..self }
    }

    pub fn metadata_only(self) -> Self {
        Self { metadata_only: true, ..self }
    }

    pub fn page_size(self, page_size: usize) -> Self {
        Self { page_size, ..self }
    }

    pub fn impatient(self) -> Self {
        Self { impatient: true, ..self }
    }

    pub(super) fn request(&self) -> Request {
        let request = Request::get(self.resource.path(&self.namespace));
        let request = request.query("labelSelector", &self.labels).query("fieldSelector", &self.fields);
        if self.impatient { request.impatient() } else { request }
    }

    /// Items of a built-in list, and of a metadata list, do not say what they are.
    pub(super) fn typed(&self, mut item: Value) -> Value {
        if let Some(item) = item.as_object_mut() {
            item.insert("apiVersion".into(), self.resource.api_version().into());
            item.insert("kind".into(), self.resource.kind.clone().into());
        }
        item
    }
}

/// One page of a list. Its items are parsed one at a time, which keeps memory near the size of the reply.
pub struct Page {
    listing: Listing,
    items: Vec<Box<RawValue>>,
    version: String,
    next: String,
}

impl Page {
    pub fn objects(&self) -> impl Iterator<Item = ApiResult<Value>> {
        self.items.iter().map(|item| match serde_json::from_str(item.get()) {
            Ok(object) => Ok(self.listing.typed(object)),
            Err(cause) => {
                let message = format!("cannot read an item of {}: {cause}", self.listing.resource.qualified());
                Err(super::ApiError::local("Unreadable", message))
            }
        })
    }

    /// The listing for the page after this one, which is the `number`th.
    fn sequel(&self, number: usize) -> Listing {
        let bytes: usize = self.items.iter().map(|item| item.get().len()).sum();
        let fitting = LONG_PAGE_BYTES * self.items.len() / bytes.max(1);
        self.listing.clone().page_size(if number < SHORT_PAGES || fitting == 0 {
            self.listing.page_size
        } else {
            fitting
        })
    }

    pub fn is_last(&self) -> bool {
        self.next.is_empty()
    }

    /// Where the next page starts; `None` after the last.
    pub fn next_token(&self) -> Option<String> {
        (!self.is_last()).then(|| self.next.clone())
    }
}

impl Cluster {
    pub(crate) async fn get(&self, target: &Target) -> ApiResult<Option<Value>> {
        self.json(Request::get(target.path())).await.or_absent()
    }

    /// What it gives does not say its kind.
    pub(crate) async fn get_metadata(&self, target: &Target) -> ApiResult<Option<Value>> {
        self.json(Request::get(target.path()).accept(METADATA)).await.or_absent()
    }

    /// The page at `token`, which is empty for the first. The token expires after some minutes.
    pub(crate) async fn page(&self, listing: &Listing, token: &str) -> ApiResult<Page> {
        #[derive(Deserialize)]
        struct List {
            items: Option<Vec<Box<RawValue>>>,
            #[serde(default)]
            metadata: Value,
        }
        let request = listing.request().query("limit", &listing.page_size.to_string()).query("continue", token);
        let request = if listing.metadata_only { request.accept(METADATA_LIST) } else { request };
        let body = self.send(&request).await?;
        let list: List = serde_json::from_slice(&body).map_err(|cause| self.not_kubernetes(&request, cause))?;
        Ok(Page {
            listing: listing.clone(),
            items: list.items.unwrap_or_default(),
            version: list.metadata.text("/resourceVersion").into(),
            next: list.metadata.text("/continue").into(),
        })
    }

    /// Folds over every object, fetching each page while the one before is worked on. If the list's token expires it
    /// starts again, from a fresh `start`, so the result is always of one moment.
    pub(crate) async fn fold<T, E: From<super::ApiError>>(
        &self,
        listing: &Listing,
        start: impl FnMut() -> Result<T, E>,
        visit: impl FnMut(&mut T, Value) -> Result<(), E>,
    ) -> Result<T, E> {
        Ok(self.fold_with_version(listing, start, visit).await?.0)
    }

    /// The objects, and the resource version that they are of.
    pub(super) async fn snapshot(&self, listing: &Listing) -> ApiResult<(Vec<Value>, String)> {
        let keep = |objects: &mut Vec<Value>, object| {
            objects.push(object);
            Ok(())
        };
        self.fold_with_version(listing, || Ok(Vec::new()), keep).await
    }

    async fn fold_with_version<T, E: From<super::ApiError>>(
        &self,
        listing: &Listing,
        mut start: impl FnMut() -> Result<T, E>,
        mut visit: impl FnMut(&mut T, Value) -> Result<(), E>,
    ) -> Result<(T, String), E> {
        let mut restarts = 0;
        'list: loop {
            let mut state = start()?;
            let (mut page, mut number) = (self.page(listing, "").await?, 0);
            loop {
                number += 1;
                let ahead = page.next_token().map(|token| {
                    let (cluster, listing) = (self.clone(), page.sequel(number));
                    tokio::spawn(async move { cluster.page(&listing, &token).await })
                });
                for object in page.objects() {
                    visit(&mut state, object?)?;
                }
                let Some(ahead) = ahead else { return Ok((state, page.version)) };
                drop(page);
                page = match ahead.await.map_err(|cause| super::ApiError::local("Internal", cause.to_string()))? {
                    Err(error) if error.is_expired() && restarts < 5 => {
                        restarts += 1;
                        continue 'list;
                    }
                    page => page?,
                };
            }
        }
    }

    pub(crate) async fn list(&self, listing: &Listing) -> ApiResult<Vec<Value>> {
        self.list_where(listing, |_| true).await
    }

    pub(crate) async fn list_where(&self, listing: &Listing, wanted: impl Fn(&Value) -> bool) -> ApiResult<Vec<Value>> {
        let keep = |objects: &mut Vec<Value>, object| {
            objects.extend(Some(object).filter(&wanted));
            Ok(())
        };
        self.fold(listing, || Ok(Vec::new()), keep).await
    }

    async fn has_at_most(&self, listing: &Listing, most: usize) -> bool {
        let first = self.json(listing.request().query("limit", "1").accept(METADATA_LIST)).await;
        let left = first.ok().and_then(|page| page["metadata"]["remainingItemCount"].as_u64());
        left.is_some_and(|left| left < most as u64)
    }

    /// Those of the targets that exist.
    pub(crate) async fn get_many<'a>(
        &self,
        targets: impl IntoIterator<Item = &'a Target>,
    ) -> ApiResult<HashMap<ObjectId, Value>> {
        let mut groups: BTreeMap<_, BTreeMap<&str, &Target>> = BTreeMap::new();
        for target in targets {
            groups.entry((&target.resource, &target.namespace)).or_default().insert(&target.name, target);
        }
        let read = groups.into_iter().map(|((resource, namespace), mut wanted)| async move {
            let mut found = Vec::new();
            // The label keeps Helm's own records, and other people's objects, out of the reply.
            for labels in ["app.kubernetes.io/managed-by=Helm", ""] {
                let listing = Listing::of(resource).within(namespace).labelled(labels);
                if wanted.len() >= WORTH_A_LIST
                    && (!labels.is_empty() || self.has_at_most(&listing, wanted.len() * 4).await)
                {
                    let listed = self.list_where(&listing, |object| wanted.contains_key(object.name())).await;
                    found.extend(listed.into_iter().flatten().inspect(|object| _ = wanted.remove(object.name())));
                }
            }
            found.extend(try_join_all(wanted.values().map(|target| self.get(target))).await?.into_iter().flatten());
            ApiResult::Ok(found)
        });
        let objects = try_join_all(read.collect::<Vec<_>>()).await?.into_iter().flatten();
        Ok(objects.map(|object| (ObjectId::of(&object), object)).collect())
    }
}
