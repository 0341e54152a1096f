//! The one runner: backup first, a journal entry ahead of each write, and undoing on failure.

mod conduct;
mod context;
mod custody;
mod journal;
mod lease;
mod prepare;
mod stages;
mod steps;
mod undo;

use std::path::PathBuf;
use std::sync::Arc;

pub use conduct::execute;
pub(crate) use conduct::{Recovery, take_over};
pub(crate) use journal::{Ending, PastRun};

pub(crate) use prepare::preflight;
pub(crate) use steps::is_half_restored;
use tokio_util::sync::CancellationToken;
pub(crate) use undo::plan_undo;

use crate::Error;
use crate::plan::Finding;

/// How a plan is run.
#[derive(Clone)]
#[non_exhaustive]
pub struct RunOptions {
    /// Where the run's folder, with its backup and journal, is made.
    pub backup_dir: PathBuf,
    /// Let secret values show in errors.
    pub show_secrets: bool,
    /// Called as the run goes on.
    pub on_event: Arc<dyn Fn(Event) + Send + Sync>,
    pub(crate) interrupt: CancellationToken,
}

impl RunOptions {
    /// Options for a run that reports no events.
    pub fn new(backup_dir: impl Into<PathBuf>) -> Self {
        Self {
            backup_dir: backup_dir.into(),
            show_secrets: false,
            on_event: Arc::new(drop),
            interrupt: Default::default(),
        }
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
}

impl Outcome {
    pub(crate) fn new(verdict: Verdict) -> Self {
        Self { verdict, id: None, backup: None, error: None, remains: Vec::new(), next: None, findings: Vec::new() }
    }

    pub(crate) fn error(error: Error) -> Self {
        Self { error: Some(error), ..Self::new(Verdict::Error) }
    }

    pub(crate) fn blocked(findings: Vec<Finding>) -> Self {
        Self { findings, ..Self::new(Verdict::Blocked) }
    }
}
