//! What the steps of a run share.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::journal::Journal;
use super::prepare::State;
use super::{Event, RunOptions};
use crate::cluster::{Cluster, Discovery, Fence, Writer};
use crate::object::secrets::Secrets;
use crate::plan::{Finding, Settings};
use crate::release::{HookRun, Release, owner};
use crate::{Error, Result};

pub(super) struct Run {
    pub id: String,
    pub folder: PathBuf,
    pub cluster: Cluster,
    pub fence: Fence,
    pub journal: Journal,
    pub settings: Settings,
    /// Those that the run concerns.
    pub releases: Vec<Release>,
    /// `cr-field-lost` has been waived.
    pub may_lose_fields: bool,
    pub rules: crate::rules::Rules,
    pub options: RunOptions,
    /// The objects as they were before the run.
    pub before: State,
    /// Another process began it, so `before` may be old.
    pub is_taken_over: bool,
    /// Pods from before this are not the run's doing.
    pub since: Timestamp,
    pub interrupt: CancellationToken,
    pub secrets: Secrets,
    pub notes: Mutex<Notes>,
    pub discovery: tokio::sync::Mutex<Option<Arc<Discovery>>>,
}

/// What steps leave for later ones, and for the report.
#[derive(Default)]
pub(super) struct Notes {
    pub findings: Vec<Finding>,
    pub hook_runs: Vec<HookRun>,
    /// The present uids of owners, by their address.
    pub owners: std::collections::HashMap<crate::object::ObjectId, String>,
}

impl Run {
    pub fn writer(&self) -> Writer {
        self.cluster.writer(self.fence.clone())
    }

    /// The third release that has taken an object since the run began.
    pub fn taker(&self, live: &serde_json::Value) -> Option<String> {
        let is_ours = self.releases.iter().any(|release| release.owns(live));
        owner(live).filter(|now| {
            !is_ours && self.before.get(&crate::object::ObjectId::of(live)).and_then(owner).as_ref() != Some(now)
        })
    }

    pub fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn report(&self, mut finding: Finding) {
        finding.hide(&self.secrets);
        let mut notes = self.notes();
        if !notes.findings.contains(&finding) {
            notes.findings.push(finding);
        }
    }

    pub fn emit(&self, event: Event) {
        self.options.emit(event);
    }

    pub fn hide(&self, error: Error) -> Error {
        error.map_text(|text| crate::text::shorten(&self.secrets.hide_text(text), 4000))
    }

    /// The cluster's kinds, read again if `suffices` says that those known do not.
    pub async fn discovery(&self, suffices: impl Fn(&Discovery) -> bool) -> Result<Arc<Discovery>> {
        let mut known = self.discovery.lock().await;
        match known.clone().filter(|known| suffices(known)) {
            Some(discovery) => Ok(discovery),
            None => Ok(known.insert(self.cluster.discover().await?.into()).clone()),
        }
    }

    /// Returns when the run must stop waiting, with the reason.
    pub async fn stopped(&self) -> Error {
        tokio::select! {
            () = self.interrupt.cancelled() => interrupted(),
            why = self.fence.revoked() => Error::new(why),
        }
    }

    /// Asks again and again, more slowly each time, until `check` gives an answer or `limit` has passed.
    pub async fn poll<T, F>(&self, limit: Duration, mut check: impl FnMut() -> F) -> Result<Option<T>>
    where
        F: Future<Output = Result<Option<T>>>,
    {
        let (started, mut pause) = (tokio::time::Instant::now(), Duration::from_millis(10));
        loop {
            match check().await? {
                None if started.elapsed() < limit => {}
                answer => return Ok(answer),
            }
            tokio::select! {
                () = tokio::time::sleep(pause) => pause = (pause * 3 / 2).min(Duration::from_secs(1)),
                error = self.stopped() => return Err(error),
            }
        }
    }
}

pub(super) fn interrupted() -> Error {
    Error::new("interrupted")
}
