//! What planners and checks can see. A view has no way to write.

use std::collections::{BTreeMap, HashMap};

use futures::future::try_join_all;
use serde_json::Value;

use super::overlay::Overlay;
use super::{ApiError, ApiResult, Cluster, Discovery, Identity, Listing, Request, Resource, Target};
use crate::Result;
use crate::base::error::Read;
use crate::object::{Fields, ObjectId};

/// From this many objects of one kind and namespace, a list is quicker than a get for each.
const WORTH_A_LIST: usize = 48;

/// A cluster's objects, perhaps as they will be once earlier plans have run.
#[derive(Clone)]
pub struct View {
    pub(super) source: Source,
    pub(super) overlay: Overlay,
}

#[derive(Clone)]
pub(super) enum Source {
    Live(Cluster),
    Offline(std::sync::Arc<super::offline::Objects>),
}

impl Cluster {
    pub(crate) fn view(&self) -> View {
        View { source: Source::Live(self.clone()), overlay: Overlay::default() }
    }
}

impl View {
    pub fn is_offline(&self) -> bool {
        matches!(self.source, Source::Offline(_))
    }

    /// For what only a server can answer.
    pub(super) fn live(&self) -> ApiResult<&Cluster> {
        match &self.source {
            Source::Live(cluster) => Ok(cluster),
            Source::Offline(_) => Err(ApiError::local(super::ErrorKind::NoDryRun, "there is no cluster to ask".into())),
        }
    }

    /// For a check, which goes on in doubt and says so.
    pub async fn read(&self, target: &Target) -> Read<Value> {
        self.get(target).await.into()
    }

    /// For work that stops in doubt.
    pub async fn get(&self, target: &Target) -> ApiResult<Option<Value>> {
        let present = match &self.source {
            Source::Live(cluster) => cluster.get(target).await?,
            Source::Offline(objects) => objects.get(target)?,
        };
        Ok(match present {
            Some(live) => self.future_of(live),
            None => self.created(&target.id()).cloned(),
        })
    }

    /// What it gives need not say its kind.
    pub async fn get_metadata(&self, target: &Target) -> ApiResult<Option<Value>> {
        match self.live() {
            Ok(cluster) if self.earlier(&target.id()).is_none() => cluster.get_metadata(target).await,
            _ => self.get(target).await,
        }
    }

    /// Folds over every object of one moment, in flat memory. `start` is called again if the list has to start over.
    pub async fn fold<T, E: From<ApiError>>(
        &self,
        listing: &Listing,
        start: impl FnMut() -> Result<T, E>,
        mut visit: impl FnMut(&mut T, Value) -> Result<(), E>,
    ) -> Result<T, E> {
        let visit_future = |state: &mut T, live| self.future_of(live).map_or(Ok(()), |object| visit(state, object));
        let mut state = match &self.source {
            Source::Live(cluster) => cluster.fold_with_version(listing, start, visit_future).await?.0,
            Source::Offline(objects) => objects.fold(listing, start, visit_future)?,
        };
        for object in self.coming(|object| listing.holds(object)) {
            visit(&mut state, object.clone())?;
        }
        Ok(state)
    }

    pub async fn list(&self, listing: &Listing) -> ApiResult<Vec<Value>> {
        self.list_where(listing, |_| true).await
    }

    pub async fn list_where(&self, listing: &Listing, wanted: impl Fn(&Value) -> bool) -> ApiResult<Vec<Value>> {
        let keep = |objects: &mut Vec<Value>, object| {
            objects.extend(Some(object).filter(&wanted));
            Ok(())
        };
        self.fold(listing, || Ok(Vec::new()), keep).await
    }

    /// Those of the targets that exist.
    pub async fn get_many<'a>(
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

    /// The uids of those of the targets that exist, in little memory.
    pub async fn uids<'a>(
        &self,
        targets: impl IntoIterator<Item = &'a Target>,
    ) -> ApiResult<HashMap<ObjectId, String>> {
        let (mut groups, mut uids) = (BTreeMap::<_, Vec<_>>::new(), HashMap::new());
        targets.into_iter().for_each(|it| groups.entry((&it.resource, &it.namespace)).or_default().push(it));
        let entry = |object: Value| (ObjectId::of(&object), object.uid().to_owned());
        let (many, few): (Vec<_>, Vec<_>) = groups.into_iter().partition(|(_, all)| all.len() >= 4 * WORTH_A_LIST);
        for ((resource, namespace), _) in many {
            let listing = Listing::of(resource).within(namespace).metadata_only();
            let visit = |found: &mut Vec<_>, object| {
                found.push(entry(object));
                Ok::<_, ApiError>(())
            };
            uids.extend(self.fold(&listing, || Ok(Vec::new()), visit).await?);
        }
        let few: Vec<_> = few.into_iter().flat_map(|(_, all)| all).collect();
        for some in few.chunks(1000) {
            uids.extend(self.get_many(some.iter().copied()).await?.into_values().map(entry));
        }
        Ok(uids)
    }

    /// As [`Self::get_many`]. With its conversion webhook down, an object comes in the version that it is stored in.
    pub async fn get_many_as_stored(
        &self,
        targets: &[&Target],
        discovery: &Discovery,
    ) -> ApiResult<HashMap<ObjectId, Value>> {
        let failure = match self.get_many(targets.iter().copied()).await {
            Err(error) if error.may_lack_conversion() => error,
            found => return found,
        };
        let as_stored = async |target: &Target| {
            for resource in std::iter::once(&target.resource).chain(discovery.versions_of(&target.resource)) {
                match self.get(&resource.target(&target.namespace, &target.name)).await {
                    Err(error) if error.may_lack_conversion() => {}
                    found => return found,
                }
            }
            Err(failure.clone())
        };
        let found = try_join_all(targets.iter().map(|target| as_stored(target)).collect::<Vec<_>>()).await?;
        Ok(found.into_iter().flatten().map(|object| (ObjectId::of(&object), object)).collect())
    }

    /// For a read that is not worth waiting for a webhook.
    pub async fn get_impatiently(&self, target: &Target) -> ApiResult<Value> {
        self.live()?.json(Request::get(target.path()).impatient()).await
    }

    /// Any one object of a kind.
    pub async fn first(&self, resource: &Resource) -> ApiResult<Option<Value>> {
        Ok(self.some(&Listing::of(resource), 1).await?.pop())
    }

    /// The first few objects of a listing.
    pub async fn some(&self, listing: &Listing, most: usize) -> ApiResult<Vec<Value>> {
        let page = self.live()?.json(listing.clone().impatient().request().query("limit", &most.to_string())).await?;
        Ok(page.items("/items").iter().map(|item| listing.typed(item.clone())).collect())
    }

    pub async fn identity(&self) -> Result<Identity> {
        let uid = match self.get(&Resource::namespaces().target("", "kube-system")).await {
            Ok(namespace) => namespace.map(|namespace| namespace.uid().to_owned()),
            Err(error) if error.is_denied() => None,
            Err(error) => return Err(error.into()),
        };
        let cluster = &self.live()?.0;
        Ok(Identity { server: cluster.server.clone(), context: cluster.context.clone(), uid })
    }

    async fn has_at_most(&self, listing: &Listing, most: usize) -> bool {
        match self.live() {
            Ok(cluster) => cluster.has_at_most(listing, most).await,
            Err(_) => false,
        }
    }

    /// The kinds that are served now. [`Self::announce`] adds those that earlier plans bring.
    pub async fn discover(&self) -> ApiResult<Discovery> {
        self.live()?.discover().await
    }

    /// As in `v1.34.3`.
    pub async fn server_version(&self) -> ApiResult<String> {
        Ok(self.live()?.json(Request::get("/version")).await?.text("/gitVersion").into())
    }

    /// Its version, and the older minor version that it behaves as under `--emulated-version`.
    pub async fn server_emulation(&self) -> ApiResult<(String, Option<u32>)> {
        let version = self.live()?.json(Request::get("/version")).await?;
        let minor = |pointer| version.text(pointer).trim_end_matches('+').parse::<u32>().ok();
        let binary = version.text("/gitVersion");
        let own = binary.parse::<crate::object::KubeVersion>().ok().map(|it| it.minor);
        Ok((binary.into(), minor("/emulationMinor").or(minor("/minor")).filter(|emulated| Some(*emulated) < own)))
    }
}
