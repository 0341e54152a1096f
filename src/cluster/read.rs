//! Gets and paged lists.

use bytes::Bytes;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Absent, ApiError, ApiResult, Cluster, ErrorKind, Request, Resource, Target};
use crate::Result;
use crate::object::{Fields, ObjectId};

const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
const PAGE_SIZE: usize = 500;
/// The server goes through all that is left of a list for each page, so a long list soon gets pages of this size.
const LONG_PAGE_BYTES: usize = 8 << 20;
const SHORT_PAGES: usize = 6;
/// A list of known length gets no longer pages than it needs to end within so many.
const MOST_PAGES: usize = 32;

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

    /// For objects that are not on the server. It knows the selectors that chartup writes itself: `key` and `key=value`.
    pub(super) fn holds(&self, object: &Value) -> bool {
        let has_label = |term: &str| match term.split_once('=') {
            Some((key, value)) => object.label(key) == value,
            None => term.is_empty() || !object.label(term).is_empty(),
        };
        let has_field = |(path, value): (&str, &str)| object.text(&format!("/{}", path.replace('.', "/"))) == value;
        ObjectId::of(object).is(&self.resource.group, &self.resource.kind)
            && (self.namespace.is_empty() || !self.resource.namespaced || self.namespace == object.namespace())
            && self.labels.split(',').all(has_label)
            && self.fields.split_once('=').is_none_or(has_field)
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
struct Page {
    listing: Listing,
    items: Vec<Bytes>,
    version: String,
    next: String,
    /// How many items follow, which the server says only of a list without a selector.
    left: Option<usize>,
}

impl Page {
    pub fn objects(&self) -> impl Iterator<Item = ApiResult<Value>> {
        self.items.iter().map(|item| match crate::base::json::parse(item) {
            Ok(object) => Ok(self.listing.typed(object)),
            Err(cause) => {
                let message = format!("cannot read an item of {}: {cause}", self.listing.resource.qualified());
                Err(ApiError::local(ErrorKind::Unusable, message))
            }
        })
    }

    /// The listing for the page after this one, which is the `number`th and ends after `seen` items.
    fn sequel(&self, number: usize, seen: usize) -> Listing {
        let bytes: usize = self.items.iter().map(Bytes::len).sum();
        let fitting = LONG_PAGE_BYTES * self.items.len() / bytes.max(1);
        let needed = self.left.map_or(fitting, |left| PAGE_SIZE.max((seen + left) / MOST_PAGES));
        let is_short = number < SHORT_PAGES || fitting == 0;
        self.listing.clone().page_size(if is_short { self.listing.page_size } else { fitting.min(needed) })
    }
}

impl Cluster {
    pub(super) async fn get(&self, target: &Target) -> ApiResult<Option<Value>> {
        self.json(Request::get(target.path())).await.or_absent()
    }

    /// What it gives does not say its kind.
    pub(super) async fn get_metadata(&self, target: &Target) -> ApiResult<Option<Value>> {
        self.json(Request::get(target.path()).accept(METADATA)).await.or_absent()
    }

    /// The page at `token`, which is empty for the first. The token expires after some minutes.
    async fn page(&self, listing: &Listing, token: &str) -> ApiResult<Page> {
        #[derive(Deserialize)]
        struct List<'a> {
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
            #[serde(default)]
            metadata: Value,
        }
        let request = listing.request().query("limit", &listing.page_size.to_string()).query("continue", token);
        let request = if listing.metadata_only { request.accept(METADATA_LIST) } else { request };
        let body = self.send(&request).await?;
        let list: List = serde_json::from_slice(&body).map_err(|cause| self.not_kubernetes(&request, cause))?;
        Ok(Page {
            listing: listing.clone(),
            items: list.items.iter().flatten().map(|item| body.slice_ref(item.get().as_bytes())).collect(),
            left: list.metadata["remainingItemCount"].as_u64().map(|left| left as usize),
            version: list.metadata.text("/resourceVersion").into(),
            next: list.metadata.text("/continue").into(),
        })
    }

    /// The objects, and the resource version that they are of.
    pub(super) async fn snapshot(&self, listing: &Listing) -> ApiResult<(Vec<Value>, String)> {
        let keep = |objects: &mut Vec<Value>, object| {
            objects.push(object);
            Ok(())
        };
        self.fold_with_version(listing, || Ok(Vec::new()), keep).await
    }

    /// Fetches each page while the one before is worked on. If the list's token expires it starts again, from a fresh
    /// `start`, so the result is always of one moment.
    pub(super) async fn fold_with_version<T, E: From<ApiError>>(
        &self,
        listing: &Listing,
        mut start: impl FnMut() -> Result<T, E>,
        mut visit: impl FnMut(&mut T, Value) -> Result<(), E>,
    ) -> Result<(T, String), E> {
        let mut restarts = 0;
        'list: loop {
            let mut state = start()?;
            let (mut page, mut number, mut seen) = (self.page(listing, "").await?, 0, 0);
            loop {
                (number, seen) = (number + 1, seen + page.items.len());
                let ahead = Some(page.next.clone()).filter(|token| !token.is_empty()).map(|token| {
                    let (cluster, listing) = (self.clone(), page.sequel(number, seen));
                    tokio::spawn(async move { cluster.page(&listing, &token).await })
                });
                for object in page.objects() {
                    visit(&mut state, object?)?;
                }
                let Some(ahead) = ahead else { return Ok((state, page.version)) };
                drop(page);
                page = match ahead.await.map_err(|cause| ApiError::local(ErrorKind::Unusable, cause.to_string()))? {
                    Err(error) if error.kind == ErrorKind::Expired && restarts < 5 => {
                        restarts += 1;
                        continue 'list;
                    }
                    page => page?,
                };
            }
        }
    }

    pub(super) async fn has_at_most(&self, listing: &Listing, most: usize) -> bool {
        let first = self.json(listing.request().query("limit", "1").accept(METADATA_LIST)).await;
        let left = first.ok().and_then(|page| page["metadata"]["remainingItemCount"].as_u64());
        left.is_some_and(|left| left < most as u64)
    }
}
