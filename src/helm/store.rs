//! Records in Secrets and ConfigMaps.

use std::io::{Read, Write};

use base64::prelude::*;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{History, Record, Release, Revision, Status};
use crate::cluster::{Listing, Resource, Target, View};
use crate::object::Fields;
use crate::{Error, Result};

/// What a Secret or ConfigMap can hold.
pub const MAX_RECORD_BYTES: usize = 1 << 20;
/// The most that a record may unpack to.
const MAX_UNPACKED_BYTES: u64 = 128 << 20;

const SYSTEM_LABELS: [&str; 6] = ["name", "owner", "status", "version", "createdAt", "modifiedAt"];
/// The run that wrote a record. Not a label, which Helm would carry on to later revisions as the user's.
const RUN_ANNOTATION: &str = "chartup/run";
pub const USER_ANNOTATION: &str = "chartup/user";
pub const STACK_ANNOTATION: &str = "chartup/stack";

/// What chartup has noted beside a record. Helm drops the notes when it rewrites one.
#[derive(Clone)]
pub struct Stamp {
    pub release: Release,
    pub revision: Revision,
    /// By the server's clock.
    pub created: String,
    pub user: Option<String>,
    pub stack: Option<String>,
}

/// Where Helm keeps its records.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Driver {
    /// In Secrets, as Helm does by default.
    #[default]
    Secret,
    /// In ConfigMaps.
    ConfigMap,
}

impl std::str::FromStr for Driver {
    type Err = Error;

    /// Reads a value of `HELM_DRIVER`.
    fn from_str(text: &str) -> Result<Self> {
        match text {
            "" | "secret" | "secrets" => Ok(Self::Secret),
            "configmap" | "configmaps" => Ok(Self::ConfigMap),
            _ => Err(Error::new(format!("HELM_DRIVER={text:?} is not supported"))
                .with_hint("chartup reads records from Secrets (`secret`) and ConfigMaps (`configmap`)")),
        }
    }
}

impl Driver {
    pub(crate) fn resource(self) -> Resource {
        Resource::core(if self == Self::Secret { "Secret" } else { "ConfigMap" })
    }

    /// The history of every release in a namespace, or in all if that is empty.
    pub(crate) async fn histories(self, view: &View, namespace: &str) -> Result<Vec<History>> {
        let listing = Listing::of(&self.resource()).within(namespace).labelled("owner=helm").metadata_only();
        let mut releases = std::collections::BTreeMap::<_, Vec<_>>::new();
        for holder in view.list(&listing).await.map_err(|cause| Error::from(cause).context("cannot list releases"))? {
            let release = Release::at(holder.namespace(), holder.label("name"), self);
            releases.entry(release).or_default().extend(revision_of(&holder));
        }
        Ok(releases.into_iter().map(|(release, revisions)| History::new(release, revisions)).collect())
    }

    pub(crate) async fn deployed_stamps(self, view: &View, namespace: &str) -> Result<Vec<Stamp>> {
        let listing = Listing::of(&self.resource()).within(namespace).labelled("owner=helm,status=deployed");
        Ok(view.list(&listing.metadata_only()).await?.iter().filter_map(|holder| self.stamp_of(holder)).collect())
    }

    fn stamp_of(self, holder: &Value) -> Option<Stamp> {
        let note = |name| Some(holder.annotation(name).to_owned()).filter(|text| !text.is_empty());
        Some(Stamp {
            release: Release::at(holder.namespace(), holder.label("name"), self),
            revision: revision_of(holder)?,
            created: holder.text("/metadata/creationTimestamp").into(),
            user: note(USER_ANNOTATION),
            stack: note(STACK_ANNOTATION),
        })
    }
}

fn revision_of(holder: &Value) -> Option<Revision> {
    Some(Revision {
        number: holder.label("version").parse().ok()?,
        status: Status::parse(holder.label("status")),
        uid: holder.uid().into(),
        run: Some(holder.annotation(RUN_ANNOTATION).to_owned()).filter(|run| !run.is_empty()),
    })
}

impl Release {
    pub(crate) fn record_target(&self, revision: u32) -> Target {
        self.driver.resource().target(&self.namespace, &format!("sh.helm.release.v1.{}.v{revision}", self.name))
    }

    pub(crate) async fn history(&self, view: &View) -> Result<History> {
        Ok(History::new(self.clone(), self.stamps(view).await?.into_iter().map(|stamp| stamp.revision).collect()))
    }

    /// The history, whose release knows where its objects are, and the records of [`History::present`].
    pub(crate) async fn present(&self, view: &View) -> Result<(History, Vec<Record>)> {
        let mut history = self.history(view).await?;
        let reads = history.present().iter().map(|revision| self.record(view, revision.number));
        let present = futures::future::try_join_all(reads).await?;
        history.release = present.last().map_or(history.release, |record| self.as_in(record));
        Ok((history, present))
    }

    /// One for each revision.
    pub(crate) async fn stamps(&self, view: &View) -> Result<Vec<Stamp>> {
        let selector = format!("owner=helm,name={}", self.name);
        let listing = Listing::of(&self.driver.resource()).within(&self.namespace).labelled(&selector).metadata_only();
        let holders = view.list(&listing).await;
        let holders = holders.map_err(|cause| Error::from(cause).context(format!("cannot read release {self}")))?;
        Ok(holders.iter().filter_map(|holder| self.driver.stamp_of(holder)).collect())
    }

    /// The history, or an error that says where the release might be instead.
    pub(crate) async fn existing_history(&self, view: &View) -> Result<History> {
        let history = self.history(view).await?;
        if history.newest().is_none() { Err(self.not_found(view, "").await) } else { Ok(history) }
    }

    pub(crate) async fn not_found(&self, view: &View, otherwise: &str) -> Error {
        let error = Error::new(format!("there is no release {} in namespace {}", self.name, self.namespace));
        let other_driver = if self.driver == Driver::Secret { Driver::ConfigMap } else { Driver::Secret };
        let elsewhere = Self { driver: other_driver, ..self.clone() };
        if elsewhere.history(view).await.is_ok_and(|history| history.newest().is_some()) {
            return error.with_hint(format!(
                "its records are kept otherwise: set HELM_DRIVER={}",
                json!(other_driver).text("")
            ));
        }
        let all = match self.driver.histories(view, "").await {
            Ok(all) => all,
            Err(_) => self.driver.histories(view, &self.namespace).await.unwrap_or_default(),
        };
        let distance = |other: &&Release| {
            (strsim::damerau_levenshtein(&other.name, &self.name), other.namespace != self.namespace)
        };
        let nearest = all.iter().map(|history| &history.release).min_by_key(distance);
        error.with_hint(match nearest.filter(|other| distance(other).0 <= self.name.len().min(8) / 4) {
            Some(other) => format!("did you mean `{}`?{otherwise}", other.arguments()),
            None => format!("`chartup list -A` shows the releases.{otherwise}"),
        })
    }

    pub(crate) async fn record(&self, view: &View, revision: u32) -> Result<Record> {
        let Some(holder) = view.get(&self.record_target(revision)).await? else {
            return Err(Error::new(format!("release {self} has no revision {revision}"))
                .with_hint(format!("`chartup history {}` shows those that it has", self.arguments())));
        };
        Record::decode(&holder)
    }

    /// The Secret or ConfigMap that holds a record.
    pub(crate) fn holder(&self, record: &Record, run: Option<&str>, time_label: &str) -> Value {
        let target = self.record_target(record.revision());
        let mut labels = record.labels.clone();
        labels.extend([
            ("name".into(), self.name.clone()),
            ("owner".into(), "helm".into()),
            ("status".into(), record.status().to_string()),
            ("version".into(), record.revision().to_string()),
            (time_label.into(), jiff::Timestamp::now().as_second().to_string()),
        ]);
        let metadata = json!({"name": target.name, "namespace": target.namespace, "labels": labels});
        let mut holder = json!({"apiVersion": "v1", "kind": target.resource.kind, "metadata": metadata});
        if let Some(run) = run {
            holder["metadata"]["annotations"] = json!({RUN_ANNOTATION: run});
        }
        let mut payload = record.encode();
        if self.driver == Driver::Secret {
            holder["type"] = "helm.sh/release.v1".into();
            payload = BASE64_STANDARD.encode(payload);
        }
        holder["data"] = json!({"release": payload});
        holder
    }
}

impl Record {
    /// The run that wrote the record in this Secret or ConfigMap.
    pub fn run_of(holder: &Value) -> Option<&str> {
        Some(holder.annotation(RUN_ANNOTATION)).filter(|run| !run.is_empty())
    }

    pub fn decode(holder: &Value) -> Result<Self> {
        let body = unpack(holder).map_err(|why| {
            let (kind, namespace, name) = (holder.kind(), holder.namespace(), holder.name());
            Error::new(format!("the release record {kind}/{namespace}/{name} is corrupt: {why}")).with_hint(format!(
                "put it back from a backup, or give that revision up with `kubectl delete {} -n {namespace} {name}`",
                kind.to_lowercase()
            ))
        })?;
        let labels = holder.entries("/metadata/labels").filter(|(key, _)| !SYSTEM_LABELS.contains(&key.as_str()));
        Ok(Self { body, labels: labels.map(|(key, value)| (key.clone(), value.text("").to_owned())).collect() })
    }

    /// The text that counts towards [`MAX_RECORD_BYTES`].
    pub fn encode(&self) -> String {
        let json = self.body.to_string();
        let pack = |level| {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::new(level));
            let packed = encoder.write_all(json.as_bytes()).and_then(|()| encoder.finish());
            BASE64_STANDARD.encode(packed.expect("writing to memory cannot fail"))
        };
        // The best compression is several times slower, and matters only near the limit.
        Some(pack(3)).filter(|quick| quick.len() < MAX_RECORD_BYTES * 9 / 10).unwrap_or_else(|| pack(9))
    }
}

fn unpack(holder: &Value) -> Result<Value, String> {
    // Go skips line breaks, which `base64` puts into a record that was fixed by hand.
    let decode = |text: &[u8]| {
        let unbroken: Vec<_> = text.iter().copied().filter(|byte| !matches!(byte, b'\r' | b'\n')).collect();
        BASE64_STANDARD.decode(unbroken).map_err(|_| "its data is not base64".to_owned())
    };
    let stored = holder["data"]["release"].as_str().ok_or("it has no `release` key")?;
    let mut bytes = decode(stored.as_bytes())?;
    if holder.kind() == "Secret" {
        bytes = decode(&bytes)?;
    }
    if bytes.starts_with(&[0x1f, 0x8b]) {
        let mut unpacked = Vec::new();
        let read = GzDecoder::new(&*bytes).take(MAX_UNPACKED_BYTES + 1).read_to_end(&mut unpacked);
        if read.map_err(|cause| format!("it cannot be unpacked ({cause})"))? as u64 > MAX_UNPACKED_BYTES {
            return Err(format!("it unpacks to more than {} MiB", MAX_UNPACKED_BYTES >> 20));
        }
        bytes = unpacked;
    }
    let body: Value = crate::base::json::parse(&bytes).map_err(|cause| format!("it is not JSON ({cause})"))?;
    if !body["info"].is_object() || !body["chart"].is_object() || !body["version"].is_u64() {
        return Err("it lacks `info`, `chart` or `version`".into());
    }
    if body["version"].as_u64().is_none_or(|version| holder.label("version").parse() != Ok(version)) {
        return Err(format!("it holds revision {}, which its label denies", body["version"]));
    }
    Ok(body)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(manifest: &str) -> Record {
        let body = json!({"version": 2, "info": {"status": "deployed"}, "chart": {}, "manifest": manifest, "later": 1});
        Record { body, labels: [("team".to_owned(), "a".to_owned())].into() }
    }

    #[test]
    fn a_record_reads_back_whole_under_both_drivers() {
        for driver in [Driver::Secret, Driver::ConfigMap] {
            let holder = Release::new("ns", "rel", driver).unwrap().holder(&record("a: b"), Some("run"), "createdAt");
            assert_eq!(Record::decode(&holder).unwrap(), record("a: b"));
            assert_eq!(Record::run_of(&holder), Some("run"));
        }
    }

    #[test]
    fn a_record_whose_base64_is_wrapped_reads_as_helm_reads_it() {
        let release = Release::new("ns", "rel", Driver::ConfigMap).unwrap();
        let mut holder = release.holder(&record("a: b"), None, "createdAt");
        let lines: Vec<_> = holder.text("/data/release").as_bytes().chunks(76).map(String::from_utf8_lossy).collect();
        holder["data"]["release"] = (lines.join("\r\n") + "\n").into();
        assert_eq!(Record::decode(&holder).unwrap(), record("a: b"));
    }

    #[test]
    fn a_record_that_unpacks_without_end_is_refused() {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        let block = vec![b' '; 1 << 20];
        (0..=MAX_UNPACKED_BYTES >> 20).for_each(|_| encoder.write_all(&block).unwrap());
        let holder =
            json!({"kind": "ConfigMap", "data": {"release": BASE64_STANDARD.encode(encoder.finish().unwrap())}});
        assert!(Record::decode(&holder).unwrap_err().to_string().contains("more than 128 MiB"));
    }
}
