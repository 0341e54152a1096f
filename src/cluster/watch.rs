//! Follows a collection across dropped connections and restarts of the server.

use std::time::Duration;

use http_body_util::BodyExt;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::transport::asked_to_wait;
use super::{ApiError, Cluster, ErrorKind, Listing};
use crate::object::Fields;

/// The server ends a watch after this long, so a silent connection is known to be dead a little later.
const WATCH_SECONDS: u64 = 30;

#[derive(Debug)]
pub enum Change {
    /// Everything that there is now.
    All(Vec<Value>),
    Put(Value),
    Gone(Value),
}

impl Cluster {
    /// Reports the collection, then each change, until it can no longer be listed.
    /// Given a resource version, it starts with the changes since then.
    pub(crate) async fn follow(&self, listing: Listing, since: Option<String>, report: impl Fn(Change)) -> ApiError {
        if let Some(mut version) = since {
            self.watch(&listing, &mut version, &report).await;
        }
        loop {
            let mut version = match self.snapshot(&listing).await {
                Ok((objects, version)) => {
                    report(Change::All(objects));
                    version
                }
                Err(error) if error.kind == ErrorKind::Expired => continue,
                Err(error) => return error,
            };
            while self.watch(&listing, &mut version, &report).await.is_some() {
                sleep(Duration::from_millis(20)).await;
            }
            // Whatever broke the watch, a list makes up for it; without the right to watch, this is polling.
            sleep(Duration::from_millis(400)).await;
        }
    }

    /// `Some` if the server ended the watch in good order, so that it can go on from `version`.
    async fn watch(&self, listing: &Listing, version: &mut String, report: &impl Fn(Change)) -> Option<()> {
        let request = (listing.request().query("watch", "true").query("allowWatchBookmarks", "true"))
            .query("resourceVersion", version)
            .query("timeoutSeconds", &WATCH_SECONDS.to_string());
        let patience = Duration::from_secs(WATCH_SECONDS + 5);
        let response = timeout(patience, self.open(&request)).await.ok()?.ok()?;
        if !response.status().is_success() {
            sleep(asked_to_wait(response.headers()).unwrap_or_default()).await;
            return None;
        }
        let (mut body, mut buffer) = (response.into_body(), Vec::new());
        while let Some(frame) = timeout(patience, body.frame()).await.ok()? {
            buffer.extend(frame.ok()?.into_data().unwrap_or_default());
            while let Some(end) = buffer.iter().position(|byte| *byte == b'\n') {
                let mut event: Value = crate::base::json::parse(&buffer[..end]).ok()?;
                buffer.drain(..=end);
                let object = event.get_mut("object")?.take();
                *version = object.resource_version().to_owned();
                match event.text("/type") {
                    "ADDED" | "MODIFIED" => report(Change::Put(listing.typed(object))),
                    "DELETED" => report(Change::Gone(listing.typed(object))),
                    "BOOKMARK" => {}
                    _ => return None,
                }
            }
        }
        Some(())
    }
}
