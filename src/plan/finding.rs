//! What a check has found.

use serde::{Deserialize, Serialize};

use crate::object::Fields;
use crate::object::secrets::Secrets;

/// How much a finding weighs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Stops the run, unless it is waived.
    Blocker,
    /// Deserves a look.
    Warning,
    /// For information.
    Note,
}

/// The kind of a finding. Each is described in `docs/findings.md`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Code {
    ValueUnused,
    ValuePinned,
    ValueTypeChanged,
    CrFieldLost,
    CrInvalid,
    CrdSchemaChange,
    CrdStoredVersion,
    CrdKept,
    CrdShared,
    CrdUnusable,
    ImmutableField,
    Rejected,
    ForeignOwner,
    DataDeleted,
    Drift,
    RemovedApi,
    ReleaseTooLarge,
    ReleaseLocked,
    VersionDowngrade,
    VersionSkip,
    RequirementUnmet,
    Unhealthy,

    NotChecked,
    NotRestored,
    ObjectKept,
    PlanOutdated,
    StillRendered,
    CrDefaulted,
}

impl Code {
    fn severity(self) -> Severity {
        use Code::*;
        match self {
            CrdSchemaChange | NotChecked => Severity::Note,
            ValueUnused | ValuePinned | ValueTypeChanged | CrdKept | CrdShared | Drift | VersionSkip | Unhealthy
            | NotRestored | ObjectKept | StillRendered | CrDefaulted => Severity::Warning,
            _ => Severity::Blocker,
        }
    }
}

impl std::fmt::Display for Code {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(serde_json::json!(self).text(""))
    }
}

/// Something that a person should know before a run, or after it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// Its kind.
    pub code: Code,
    /// How much it weighs.
    pub severity: Severity,
    /// What was found.
    pub message: String,
    /// What to do about it.
    pub hint: String,
    /// The objects concerned, as `Kind/namespace/name`, or `Kind/name` for those of cluster scope.
    pub objects: Vec<String>,
    /// A blocker that has been waived.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allowed: bool,
}

impl Finding {
    pub(crate) fn new(code: Code, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self {
            code,
            severity: code.severity(),
            message: message.into(),
            hint: hint.into(),
            objects: Vec::new(),
            allowed: false,
        }
    }

    pub(crate) fn not_checked(what: impl std::fmt::Display, why: impl std::fmt::Display) -> Self {
        Self::new(Code::NotChecked, format!("not checked: {what}: {}", crate::text::shorten(&why.to_string(), 300)), "")
    }

    pub(crate) fn scaled_away(set: &crate::object::ObjectId) -> Self {
        let message = format!(
            "scaling {set} down deletes the claims of the replicas that go: its policy is `whenScaled: Delete`"
        );
        Self::new(
            Code::DataDeleted,
            message,
            "keep its replicas, or set that policy to Retain; --allow data-deleted deletes them",
        )
        .about([set])
    }

    pub(crate) fn about<T: ToString>(mut self, objects: impl IntoIterator<Item = T>) -> Self {
        self.objects.extend(objects.into_iter().map(|object| object.to_string()));
        self
    }

    pub(crate) fn at(self, severity: Severity) -> Self {
        Self { severity, ..self }
    }

    pub(crate) fn blocks(&self) -> bool {
        self.severity == Severity::Blocker && !self.allowed
    }

    pub(crate) fn hide(&mut self, secrets: &Secrets) {
        self.message = secrets.hide_text(&self.message);
        self.hint = secrets.hide_text(&self.hint);
    }
}
