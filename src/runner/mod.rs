//! The one runner: backup first, a journal entry ahead of each write, and undoing on failure.

mod by_id;
mod context;
mod course;
mod data_guard;
mod exemptions;
mod lease;
mod lock;
mod outages;
mod prepare;
mod stages;
mod start;
mod state;
mod trace;
mod vanished;

use std::path::PathBuf;
use std::sync::Arc;

pub use by_id::ById;
pub use context::{Run, interrupted};
pub use data_guard::has_lasted;
use futures::future::BoxFuture;
pub use prepare::{Objects, preflight, state_before};
use serde_json::Value;
pub use start::{execute, take_over};
pub use state::{Evidence, Next, Recovery, RunState};
use tokio_util::sync::CancellationToken;

use crate::cluster::Target;
use crate::plan::{Finding, Plan, Step};
use crate::store::{Ending, Keys, Store};
use crate::{Error, Result};

/// All that the runner asks of the operations. It knows none of them.
pub trait Operations: Sync {
    /// Gives the object as the step left it, where undoing has a use for that. `repeated` says that a run which then died
    /// had begun the step.
    fn perform<'a>(
        &self,
        run: &'a Run,
        plan: &'a Plan,
        step: &'a Step,
        repeated: bool,
    ) -> BoxFuture<'a, Result<Option<Value>>>;

    /// The way back from what the run's journal shows of `plan`.
    fn plan_undo<'a>(&self, run: &'a Run, plan: &'a Plan, reason: &'a str) -> BoxFuture<'a, Result<Undo>>;

    /// How things stand once that has run, each as a line.
    fn describe<'a>(&self, run: &'a Run, plan: &'a Plan) -> BoxFuture<'a, Vec<String>>;
}

pub struct Undo {
    pub plan: Plan,
    /// What leaves the records truthful, and unlocked, if the plan cannot be completed.
    pub on_failure: Vec<Step>,
    /// What the plan cannot take back, each as a line.
    pub lasting: Vec<String>,
    /// The objects whose data has gone.
    pub lost: Vec<Target>,
    /// How the run has ended once the plan is done. `None` leaves it for `recover` to look at again.
    pub ending: Option<Ending>,
}

impl Undo {
    pub fn new(plan: Plan) -> Self {
        Self { plan, on_failure: Vec::new(), lasting: Vec::new(), lost: Vec::new(), ending: Some(Ending::Undone) }
    }
}

/// How a plan is run.
#[derive(Clone)]
#[non_exhaustive]
pub struct RunOptions {
    /// Where the run's folder, with its backup and journal, is made: in a folder, or at a bucket's URL.
    pub backup_dir: PathBuf,
    /// Let secret values show in errors.
    pub show_secrets: bool,
    /// Called as the run goes on.
    pub on_event: Arc<dyn Fn(Event) + Send + Sync>,
    pub(crate) interrupt: CancellationToken,
    pub(crate) keys: Keys,
    /// The run's folder is held against pruning, until the caller lets it go.
    pub(crate) holds: bool,
}

impl RunOptions {
    /// Options for a run that reports no events.
    pub fn new(backup_dir: impl Into<PathBuf>) -> Self {
        Self {
            backup_dir: backup_dir.into(),
            show_secrets: false,
            on_event: Arc::new(drop),
            interrupt: Default::default(),
            keys: Keys::default(),
            holds: false,
        }
    }

    /// Has runs encrypted to these age public keys.
    ///
    /// # Errors
    /// If one of them is no such key.
    pub fn encrypt_to(mut self, recipients: &[String]) -> Result<Self> {
        self.keys = Keys::new(recipients, &[""; 0])?;
        Ok(self)
    }

    pub(crate) fn store(&self) -> Result<Store> {
        Store::at(&self.backup_dir, self.keys.clone())
    }

    /// Makes runs with these options, or a clone of them, stop and undo their work.
    pub fn interrupt(&self) {
        self.interrupt.cancel();
    }

    pub(crate) fn emit(&self, event: Event) {
        (self.on_event)(event);
    }
}

/// Something that happens during a run.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Event {
    /// A stage begins.
    Started {
        /// What it does.
        title: String,
        /// How many steps it has.
        steps: usize,
    },
    /// One of its steps has ended.
    Advanced,
    /// What it is waiting for, each with its reason.
    Waiting(Vec<String>),
    /// The stage has ended.
    Ended {
        /// Whether all of its steps succeeded.
        ok: bool,
        /// More about it, or nothing.
        detail: String,
    },
    /// The run has failed, and is being undone.
    Undoing(String),
    /// Something to know that does not stop the run.
    Warning(String),
    /// A line from a command that the user has given.
    Output(String),
}

/// How a run ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Verdict {
    /// The plan was carried out.
    Done,
    /// An error came before the first change.
    Error,
    /// A blocker came before the first change.
    Blocked,
    /// It failed, and was undone.
    RolledBack,
    /// It failed, and changes remain.
    Incomplete,
}

/// What became of a run.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Outcome {
    /// How it ended.
    pub verdict: Verdict,
    /// The run's ID, if it left a folder.
    pub id: Option<String>,
    /// That folder.
    pub backup: Option<PathBuf>,
    /// Why it failed.
    pub error: Option<Error>,
    /// The changes that are still in place, or the steps that were not done, each as a line.
    pub remains: Vec<String>,
    /// The command that deals with what remains.
    pub next: Option<String>,
    /// What was found while it ran.
    pub findings: Vec<Finding>,
    /// `None` if the run is still to be recovered.
    pub(crate) ending: Option<Ending>,
    /// Data has gone, which no command of ours brings back.
    pub(crate) has_lost_data: bool,
    /// Another command began the run.
    pub(crate) was_taken_over: bool,
}

impl Outcome {
    pub(crate) fn new(verdict: Verdict) -> Self {
        Self {
            verdict,
            id: None,
            backup: None,
            error: None,
            remains: Vec::new(),
            next: None,
            findings: Vec::new(),
            ending: None,
            has_lost_data: false,
            was_taken_over: false,
        }
    }

    pub(crate) fn error(error: Error) -> Self {
        Self { error: Some(error), ..Self::new(Verdict::Error) }
    }

    pub(crate) fn blocked(findings: Vec<Finding>) -> Self {
        Self { findings, ..Self::new(Verdict::Blocked) }
    }
}
