//! What the steps of a run share.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::outages::Outages;
use super::{ById, Event, Objects, Operations, RunOptions};
use crate::base::compressed::Compressed;
use crate::cluster::{Cluster, Discovery, Fence, Target, View, Warnings, Writer};
use crate::helm::{HookRun, Release, owner};
use crate::object::secrets::Secrets;
use crate::plan::{Finding, Plan, Settings, Step, Waivers};
use crate::store::{Backup, Journal, Store, Superseded};
use crate::{Error, Result};

pub struct Run {
    pub id: String,
    /// Who runs it, if that is known.
    pub user: Option<String>,
    pub backup: Backup,
    /// Where earlier runs are.
    pub store: Store,
    pub cluster: Cluster,
    pub view: View,
    pub(super) operations: &'static dyn Operations,
    pub(super) fence: Fence,
    pub(super) warnings: Warnings,
    pub journal: Journal,
    pub settings: Settings,
    /// Those that the run concerns.
    pub releases: Vec<Release>,
    pub waivers: Waivers,
    pub options: RunOptions,
    /// The objects as they were before the run.
    pub before: Objects,
    /// Those of them that only a migration's own steps need, which `before` lacks.
    pub compressed: ById<Compressed>,
    /// Another process began it, so `before` may be old.
    pub is_taken_over: bool,
    pub(super) superseded: Superseded,
    /// Pods from before this are not the run's doing.
    pub since: Timestamp,
    pub interrupt: CancellationToken,
    pub secrets: Secrets,
    pub notes: Mutex<Notes>,
    /// What the plan has said, and the run need not repeat.
    pub(super) plan_findings: Vec<Finding>,
    pub(super) outages: tokio::sync::Mutex<Outages>,
    /// The webhook configurations that may have an exemption.
    pub(super) set_aside: Mutex<HashSet<Target>>,
    pub discovery: tokio::sync::Mutex<Option<Arc<Discovery>>>,
}

/// What steps leave for later ones, and for the report.
#[derive(Default)]
pub struct Notes {
    pub findings: Vec<Finding>,
    pub hook_runs: Vec<HookRun>,
    /// The objects that the present stage applies, as they were at its start.
    pub seen: Objects,
    /// The Secrets or ConfigMaps of release records, as the run has last written them.
    pub records: Objects,
    /// The present uids of owners, by their address.
    pub owners: std::collections::HashMap<crate::object::ObjectId, String>,
}

tokio::task_local! {
    /// The step that is being performed, in builds that check assertions.
    static STEP: Step;
}

impl Run {
    /// In the tests, it fails at a write that the step's effects do not declare.
    pub fn writer(&self) -> Writer {
        let audit = |target: &Target| {
            let _ = STEP
                .try_with(|step| assert!(step.effects().covers(target), "to {step}, it writes to {target} undeclared"));
        };
        self.cluster.writer(self.fence.clone()).observed(&self.warnings, audit)
    }

    pub(super) async fn perform(&self, plan: &Plan, step: &Step, repeated: bool) -> Result<Option<Value>> {
        let work = self.operations.perform(self, plan, step, repeated);
        if cfg!(debug_assertions) { STEP.scope(step.clone(), work).await } else { work.await }
    }

    /// An object as it was before the run, wherever it is kept.
    pub fn former(&self, id: &crate::object::ObjectId) -> Option<Value> {
        self.before.get(id).cloned().or_else(|| self.compressed.get(id).map(Compressed::unpack))
    }

    /// The third release that has taken an object since the run began.
    pub fn taker(&self, live: &serde_json::Value) -> Option<String> {
        let is_ours = self.releases.iter().any(|release| release.owns(live));
        owner(live).filter(|now| {
            !is_ours && self.former(&crate::object::ObjectId::of(live)).as_ref().and_then(owner).as_ref() != Some(now)
        })
    }

    pub fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether a pod is younger than the run, or than its undoing.
    pub fn has_made(&self, pod: &Value) -> bool {
        let created =
            pod["metadata"]["creationTimestamp"].as_str().and_then(|text| text.parse::<jiff::Timestamp>().ok());
        created.is_some_and(|created| created.as_second() >= self.since.as_second() - 3)
    }

    pub fn report(&self, mut finding: Finding) {
        finding.hide(&self.secrets);
        let mut notes = self.notes();
        if !notes.findings.contains(&finding) && !self.plan_findings.contains(&finding) {
            notes.findings.push(finding);
        }
    }

    pub fn emit(&self, event: Event) {
        self.options.emit(event);
    }

    pub fn hide(&self, error: Error) -> Error {
        error.map_text(|text| crate::base::text::shorten(&self.secrets.hide_text(text), 4000))
    }

    /// The cluster's kinds, read again if `suffices` says that those known do not.
    pub async fn discovery(&self, suffices: impl Fn(&Discovery) -> bool) -> Result<Arc<Discovery>> {
        let mut known = self.discovery.lock().await;
        match known.clone().filter(|known| suffices(known)) {
            Some(discovery) => Ok(discovery),
            None => Ok(known.insert(self.view.discover().await?.into()).clone()),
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

pub fn interrupted() -> Error {
    Error::new("interrupted")
}
