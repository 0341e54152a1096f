//! How a plan is carried out.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Severity, Waivers};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(from = "super::format::StoredSettings", into = "super::format::StoredSettings")]
pub struct Settings {
    pub on_failure: OnFailure,
    pub hooks: bool,
    pub wait: bool,
    pub timeout: Duration,
    /// How long a new pod must stay ready.
    pub settle: Duration,
    pub max_restarts: u32,
    pub history_max: usize,
    pub waivers: Waivers,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum OnFailure {
    Undo,
    /// As `Undo`, until the commit begins: that starts controllers, and undoing under them would be the greater risk.
    UndoUntilCommit,
    /// Take back what can be, for work that cannot be undone: the cordons of a run over nodes.
    Uncordon,
    Stop,
    /// Do all that can be done: for work that only brings things back.
    GoOn,
}

impl Default for Settings {
    fn default() -> Self {
        let timeout = Duration::from_secs(300);
        Self {
            on_failure: OnFailure::Undo,
            hooks: true,
            wait: true,
            timeout,
            settle: Duration::from_secs(10),
            max_restarts: 3,
            history_max: 10,
            waivers: Waivers::default(),
        }
    }
}

/// What failing workloads and nodes mean for a run.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum HealthGate {
    /// They stop it
    Strict,
    /// They are a warning
    #[default]
    Relaxed,
    /// They are not looked at
    Off,
}

impl HealthGate {
    /// Of what is failing already; `None` if that is not looked at.
    pub(crate) fn severity(self) -> Option<Severity> {
        match self {
            Self::Strict => Some(Severity::Blocker),
            Self::Relaxed => Some(Severity::Warning),
            Self::Off => None,
        }
    }
}
