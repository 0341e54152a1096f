//! A bucket of S3, Google Cloud Storage or Azure, behind calls that block.

use std::io::{Read, Seek, Write};
use std::sync::{Arc, LazyLock, Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::path::Path as Key;
use object_store::{BackoffConfig, Error as Failure, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, RetryConfig};
use tempfile::SpooledTempFile;
use tokio::runtime::{Builder, Handle, Runtime, RuntimeFlavor};

use crate::base::text::shorten;
use crate::object::secrets::Secrets;
use crate::{Error, Result};

/// The most that one request carries. S3 takes no part under 5 MiB but the last.
const PART: u64 = 8 << 20;
/// How long a request is tried again. One that is under way may take as long once more.
const PATIENCE: Duration = Duration::from_secs(20);

/// Its own, so that a call can be waited for on any thread, of any runtime.
static RUNTIME: LazyLock<std::io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_all().build());

#[derive(Debug)]
pub struct Bucket {
    /// As in `s3://backups`.
    pub url: String,
    client: Arc<dyn ObjectStore>,
    /// Once it has been waited for in vain, calls fail at once for a while, so that an undo is not held up by each.
    silence: Mutex<Option<(Instant, Error)>>,
    /// One large upload at a time keeps memory flat.
    uploading: Mutex<()>,
}

/// What is on its way to a bucket or from it: in memory while small, and then in a file that has no name.
pub fn spool() -> SpooledTempFile {
    SpooledTempFile::new(1 << 20)
}

impl Bucket {
    /// Gives the bucket, and the prefix within it. It makes no request.
    pub fn of(scheme: &str, rest: &str) -> Result<(Self, String)> {
        let (name, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let (url, prefix) = (format!("{scheme}://{name}"), prefix.trim_matches('/'));
        let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        // What is there instead may be a login, so it is not shown.
        if !is_name || prefix.contains(['?', '#']) || Key::parse(prefix).is_err() {
            return Err(Error::new(format!(
                "a bucket is named as {scheme}://BUCKET/PREFIX, with no login, query or `..`"
            ))
            .with_hint("credentials and the endpoint come from the provider's environment variables"));
        }
        let backoff = BackoffConfig { max_backoff: Duration::from_secs(3), ..BackoffConfig::default() };
        let retry = RetryConfig { backoff, max_retries: 8, retry_timeout: PATIENCE };
        let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
        let client = match scheme {
            // The client would pass the profile over, and act as whoever the machine is.
            "s3" if is_set("AWS_PROFILE") && !is_set("AWS_ACCESS_KEY_ID") => {
                return Err(Error::new("AWS_PROFILE is set, and chartup reads no profile")
                    .with_hint("run `eval \"$(aws configure export-credentials --format env)\"` first"));
            }
            "s3" => AmazonS3Builder::from_env().with_url(&url).with_retry(retry).build().map(shared),
            "gs" => GoogleCloudStorageBuilder::from_env().with_url(&url).with_retry(retry).build().map(shared),
            "az" => MicrosoftAzureBuilder::from_env().with_url(&url).with_retry(retry).build().map(shared),
            _ => {
                return Err(Error::new(format!("backups cannot be kept at {scheme}://"))
                    .with_hint("name a folder, or a bucket as s3://, gs:// or az://"));
            }
        };
        let client = client.map_err(|cause| failure("use", &url, &cause))?;
        Ok((Self { url, client, silence: Mutex::default(), uploading: Mutex::default() }, prefix.into()))
    }

    /// The names of what lies directly under a prefix, and has something under it.
    pub fn folders(&self, prefix: &str) -> Result<Vec<String>> {
        let listed = self.call("list", prefix, async |client, key| client.list_with_delimiter(Some(&key)).await)?;
        Ok(listed.common_prefixes.iter().filter_map(Key::filename).map(Into::into).collect())
    }

    pub fn list(&self, prefix: &str) -> Result<Vec<ObjectMeta>> {
        self.call("list", prefix, async |client, key| client.list(Some(&key)).try_collect().await)
    }

    /// All of it is fetched first: a reader may be slower than a request is allowed to last.
    pub fn download(&self, key: &str) -> Result<Option<SpooledTempFile>> {
        let begin = async |client: Arc<dyn ObjectStore>, key| match client.get(&key).await {
            Err(Failure::NotFound { .. }) => Ok(None),
            Ok(found) if found.meta.size > PART => Ok(Some((found.meta.size, Bytes::new()))),
            found => found?.bytes().await.map(|bytes| Some((bytes.len() as u64, bytes))),
        };
        let Some((size, mut bytes)) = self.call("read", key, begin)? else { return Ok(None) };
        let (mut file, mut done) = (spool(), 0);
        loop {
            file.write_all(&bytes).map_err(unspooled)?;
            done += bytes.len() as u64;
            if done >= size {
                return file.rewind().map(|()| Some(file)).map_err(unspooled);
            }
            bytes = self.call("read", key, async move |client, key| {
                client.get_range(&key, done..size.min(done + PART)).await
            })?;
        }
    }

    pub fn upload(&self, key: &str, mut file: SpooledTempFile) -> Result<()> {
        let size = file.stream_position().and_then(|size| file.rewind().map(|()| size)).map_err(unspooled)?;
        let _alone = file.is_rolled().then(|| self.uploading.lock());
        let mut next_part = move || {
            let mut part = Vec::with_capacity(size.min(PART) as usize);
            let read = (&mut file).take(PART).read_to_end(&mut part);
            read.map(|_| part).map_err(|cause| Failure::Generic { store: "temporary file", source: cause.into() })
        };
        self.call("write", key, async move |client, key| {
            if size <= PART {
                return client.put(&key, next_part()?.into()).await.map(drop);
            }
            let mut upload = client.put_multipart(&key).await?;
            let sent = async {
                for _ in 0..size.div_ceil(PART) {
                    upload.put_part(next_part()?.into()).await?;
                }
                upload.complete().await.map(drop)
            };
            let result = sent.await;
            if result.is_err() {
                // Parts that are left behind are invisible, and billed.
                let _ = upload.abort().await;
            }
            result
        })
    }

    /// Tells whether it was absent.
    pub fn put_if_absent(&self, key: &str, content: Vec<u8>) -> Result<bool> {
        self.call("create", key, async move |client, key| {
            match client.put_opts(&key, content.into(), PutMode::Create.into()).await {
                Err(Failure::AlreadyExists { .. } | Failure::Precondition { .. }) => Ok(false),
                other => other.map(|_| true),
            }
        })
    }

    /// `names` are from the prefix on.
    pub fn delete(&self, prefix: &str, names: Vec<String>) -> Result<()> {
        self.call("delete in", prefix, async move |client, prefix| {
            let keys = stream::iter(names).map(move |name| Ok(Key::parse(format!("{prefix}/{name}"))?));
            let is_failure =
                |it: &Result<Key, Failure>| std::future::ready(!matches!(it, Err(Failure::NotFound { .. })));
            client.delete_stream(keys.boxed()).filter(is_failure).try_collect::<Vec<_>>().await.map(drop)
        })
    }

    fn call<T: Send + 'static, F: Future<Output = Result<T, Failure>> + Send + 'static>(
        &self,
        action: &str,
        key: &str,
        work: impl FnOnce(Arc<dyn ObjectStore>, Key) -> F,
    ) -> Result<T> {
        let silence = || self.silence.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, error)) = silence().clone().filter(|(since, _)| since.elapsed() < PATIENCE) {
            return Err(error);
        }
        let (url, started, (sender, answer)) = (format!("{}/{key}", self.url), Instant::now(), mpsc::channel());
        let work = work(self.client.clone(), Key::parse(key).map_err(|cause| failure(action, &url, &cause.into()))?);
        let runtime = RUNTIME.as_ref().map_err(|cause| Error::new(format!("cannot start: {cause}")))?;
        runtime.spawn(async move { drop(sender.send(work.await)) });
        // The thread may be the one that renews a Lease.
        let answer = match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
            Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(|| answer.recv()),
            _ => answer.recv(),
        };
        let answer = answer.map_err(|cause| Error::new(format!("internal error: {cause}")).out_of_reach())?;
        answer.map_err(|cause| {
            let error = failure(action, &url, &cause);
            *silence() = (started.elapsed() >= PATIENCE).then(|| (Instant::now(), error.clone()));
            error
        })
    }
}

fn shared(client: impl ObjectStore) -> Arc<dyn ObjectStore> {
    Arc::new(client)
}

fn unspooled(cause: std::io::Error) -> Error {
    let error = Error::file("write a temporary file in", &std::env::temp_dir(), cause);
    error.with_hint("free some space there, or name another folder with TMPDIR").out_of_reach()
}

fn failure(action: &str, url: &str, cause: &Failure) -> Error {
    let mut text = cause.to_string();
    for source in std::iter::successors(std::error::Error::source(cause), |it| it.source()).map(ToString::to_string) {
        if !text.contains(&source) {
            text = format!("{text}: {source}");
        }
    }
    // A refusal's body may repeat the request, with its token.
    let body = regex::Regex::new(r"(?s)(<\?xml|<Error>).*?<Code>(\w+)</Code>.*").expect("it is valid");
    let text = shorten(&Secrets::default().hide_text(&body.replace(&text, "$2")), 500);
    let hint = match cause {
        Failure::PermissionDenied { .. } | Failure::Unauthenticated { .. } => {
            "the credentials need the rights to list, read, write and delete there"
        }
        _ if action == "create" => "a run needs a bucket that is in reach, and that takes conditional writes",
        _ => {
            "check the bucket's name, and the provider's variables for credentials, region and endpoint; http:// needs AWS_ALLOW_HTTP=true"
        }
    };
    Error::new(format!("cannot {action} {url}: {text}")).with_hint(hint).out_of_reach()
}
