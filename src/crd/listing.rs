//! Reads CRDs and their custom resources from the cluster.

use serde_json::Value;

use super::Crd;
use crate::base::error::Unanswered;
use crate::cluster::{ApiError, ErrorKind, Listing, Resource, View};
use crate::object::Fields;
use crate::{Error, Result};

/// What can go wrong while visiting custom resources.
enum Visit {
    Api(ApiError),
    Visitor(Error),
}

impl From<ApiError> for Visit {
    fn from(error: ApiError) -> Self {
        Self::Api(error)
    }
}

impl Crd<'_> {
    /// Whether its conversion webhook fails on an object. A ready pod proves nothing: it may be the old operator's.
    pub async fn fails_to_convert(self, view: &View) -> bool {
        let (mut sample, mut has_failed) = (None, false);
        for version in self.served().filter(|_| self.converts_by_webhook()) {
            match view.first(&self.resource(version)).await {
                Ok(found) => sample = sample.or(found),
                Err(error) => has_failed |= error.kind == ErrorKind::ConversionDown,
            }
        }
        // A list may come from the server's cache.
        for (version, sample) in self.served().filter_map(|version| Some((version, sample.as_ref()?))) {
            let target = self.resource(version).target_of(sample);
            has_failed = has_failed
                || view.get_impatiently(&target).await.is_err_and(|error| error.kind == ErrorKind::ConversionDown);
        }
        has_failed
    }

    /// Folds over all of its objects. With the conversion webhook down, only the version that they are really stored
    /// in can be listed, so each is tried after `preferred`; `start` is told which, and is called again for each fresh attempt.
    pub async fn fold<T>(
        self,
        view: &View,
        preferred: &str,
        shape: impl Fn(Listing) -> Listing,
        start: impl FnMut(&Resource) -> Result<T>,
        visit: impl FnMut(&mut T, Value) -> Result<()>,
    ) -> Result<T> {
        let folded = self.try_fold(view, preferred, shape, start, visit).await?;
        folded.map_err(|why| why.context(format!("cannot list {}", self.name())))
    }

    /// As [`Self::fold`]. The inner error says why a server that is in reach does not list them.
    pub async fn try_fold<T>(
        self,
        view: &View,
        preferred: &str,
        shape: impl Fn(Listing) -> Listing,
        mut start: impl FnMut(&Resource) -> Result<T>,
        mut visit: impl FnMut(&mut T, Value) -> Result<()>,
    ) -> Result<Result<T>> {
        let mut candidates: Vec<&str> = Vec::new();
        for version in [preferred, self.storage()].into_iter().chain(self.stored()).chain(self.versions()) {
            if self.serves(version) && !candidates.contains(&version) {
                candidates.push(version);
            }
        }
        let mut failure = Error::new("it serves no version").with_hint("set `served: true` on its storage version");
        for version in candidates {
            let resource = self.resource(version);
            let listing = shape(Listing::of(&resource));
            let begin = || start(&resource).map_err(Visit::Visitor);
            match view.fold(&listing, begin, |state, object| visit(state, object).map_err(Visit::Visitor)).await {
                Ok(state) => return Ok(Ok(state)),
                Err(Visit::Visitor(error)) => return Err(error),
                // A CRD whose names were never accepted has no endpoint, and no objects.
                Err(Visit::Api(error)) if error.is_not_found() && !self.0.holds("Established") => {
                    return start(&resource).map(Ok);
                }
                Err(Visit::Api(error)) if error.is_cut_off() => return Err(error.into()),
                Err(Visit::Api(error)) if error.may_lack_conversion() => failure = self.unconverted(error),
                Err(Visit::Api(error)) => return Ok(Err(error.into())),
            }
        }
        Ok(Err(view.explain(failure).await))
    }

    /// Ties an error to its conversion webhook, which the server does not always name.
    pub fn unconverted(self, error: ApiError) -> Error {
        let service = self.converter().map(|id| (id.namespace, id.name));
        Error::from(error).with_unanswered(self.converts_by_webhook().then_some(Unanswered { name: None, service }))
    }

    pub async fn count_objects(self, view: &View) -> Result<usize> {
        let add = |count: &mut usize, _| {
            *count += 1;
            Ok(())
        };
        self.fold(view, self.storage(), Listing::metadata_only, |_| Ok(0), add).await
    }

    /// The metadata of all of its objects.
    pub async fn list_metadata(self, view: &View) -> Result<Vec<Value>> {
        let push = |objects: &mut Vec<Value>, object| {
            objects.push(object);
            Ok(())
        };
        self.fold(view, self.storage(), Listing::metadata_only, |_| Ok(Vec::new()), push).await
    }
}

/// The names of the live CRDs of these groups, or of all.
pub async fn names_in_groups(view: &View, groups: Option<&[String]>) -> Result<Vec<String>> {
    if groups.is_some_and(<[_]>::is_empty) {
        return Ok(Vec::new());
    }
    let is_wanted = |crd: &Value| {
        let group = crd.name().split_once('.').map(|(_, group)| group.to_owned()).unwrap_or_default();
        groups.is_none_or(|groups| groups.contains(&group))
    };
    let crds = view.list_where(&Listing::of(&Resource::crds()).metadata_only(), is_wanted).await;
    Ok(crds
        .map_err(|cause| Error::from(cause).context("cannot list CRDs"))?
        .iter()
        .map(|crd| crd.name().to_owned())
        .collect())
}

/// A live CRD, or an error that says what it may be called.
pub async fn existing(view: &View, name: &str) -> Result<Value> {
    let is_name = !name.is_empty()
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c))
        && name.contains(char::is_alphanumeric);
    if is_name && let Some(live) = view.get(&crate::cluster::Target::crd(name)).await? {
        return Ok(live);
    }
    let names = names_in_groups(view, None).await.unwrap_or_default();
    let word = name.to_lowercase();
    let nearest =
        names.iter().filter(|other| other.starts_with(&word) || strsim::damerau_levenshtein(other, &word) <= 3).min();
    let hint = nearest.map_or("a CRD is named as PLURAL.GROUP; `kubectl get crd` shows them".into(), |other| {
        format!("did you mean {other}?")
    });
    Err(Error::new(format!("there is no CRD {name:?}")).with_hint(hint))
}
