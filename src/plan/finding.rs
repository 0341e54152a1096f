//! What a check has found.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::cluster::{Need, Needs};
use crate::object::Fields;
use crate::object::secrets::Secrets;
use crate::object::workload::{pod_template, starts_no_pod, wants_pods};
use serde_json::Value;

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
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, clap::ValueEnum)]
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
    PdbBlocksDrain,
    VersionSkew,
    NoRoom,

    NotChecked,
    NotRestored,
    ObjectKept,
    PlanOutdated,
    StillRendered,
    CrDefaulted,
    CrdSkipped,
    DataDetached,
    StillInUse,
    SecretRegenerated,
    AddressLost,
    SelectorUnmatched,
    PodRejected,
    DataVersionChange,
    FieldKept,
    NotVerified,
    BackupIncomplete,
    ValueRemoved,
    ValueCarried,
    ServerWarning,
    ValueSwitchedOff,
    JobRunning,
    DoNotEvict,
    Downtime,
    ReleaseUnlisted,
    ManagedElsewhere,
}

impl Code {
    fn severity(self) -> Severity {
        use Code::*;
        match self {
            CrdSchemaChange | NotChecked | FieldKept | ReleaseUnlisted => Severity::Note,
            JobRunning | Downtime => Severity::Warning,
            DoNotEvict | ManagedElsewhere => Severity::Blocker,
            ValueUnused | ValuePinned | ValueTypeChanged | CrdKept | CrdShared | Drift | VersionSkip | Unhealthy
            | NotRestored | ObjectKept | StillRendered | CrDefaulted | CrdSkipped | StillInUse | DataVersionChange
            | NotVerified | ValueRemoved | ValueCarried | ServerWarning | ValueSwitchedOff => Severity::Warning,
            CrFieldLost | CrInvalid | CrdStoredVersion | CrdUnusable | ImmutableField | Rejected | ForeignOwner
            | DataDeleted | RemovedApi | ReleaseTooLarge | ReleaseLocked | VersionDowngrade | RequirementUnmet
            | PdbBlocksDrain | VersionSkew | NoRoom | PlanOutdated | DataDetached | SecretRegenerated | AddressLost
            | SelectorUnmatched | PodRejected | BackupIncomplete => Severity::Blocker,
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
    /// The value concerned, spelled as for `--set`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// Where that value belongs in the new chart, if the evidence settles it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moved_to: Option<String>,
}

/// Between the two parts of a message. Saved plans hold it.
const UNREAD: &str = " cannot be read for the backup: ";

impl Finding {
    /// A finding about many objects names this many.
    pub(crate) const MOST_NAMED: usize = 200;

    pub(crate) fn new(code: Code, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self {
            code,
            severity: code.severity(),
            message: message.into(),
            hint: hint.into(),
            objects: Vec::new(),
            allowed: false,
            key: None,
            moved_to: None,
        }
    }

    pub(crate) fn not_checked(what: impl std::fmt::Display, why: impl std::fmt::Display) -> Self {
        Self::new(
            Code::NotChecked,
            format!("not checked: {what}: {}", crate::base::text::shorten(&why.to_string(), 300)),
            "",
        )
    }

    pub(crate) fn unlisted_webhooks(why: impl std::fmt::Display) -> Self {
        Self::not_checked("whether custom resources must wait for webhooks that an operator has set up", why)
    }

    pub(crate) fn lacks_rights(needs: &Needs, unmet: &[&Need]) -> Self {
        let mut lines = BTreeMap::<_, Vec<_>>::new();
        for (verb, resource, namespace) in unmet {
            let place = if namespace.is_empty() { String::new() } else { format!(" in {namespace}") };
            let (verb, subresource) =
                verb.split_once(' ').map_or((*verb, String::new()), |(verb, it)| (verb, format!("/{it}")));
            lines.entry(format!("{}{subresource}{place}", resource.qualified())).or_default().push(verb);
        }
        let lines: Vec<_> = lines.into_iter().map(|(what, verbs)| format!("{} {what}", verbs.join(", "))).collect();
        let objects: BTreeSet<_> = unmet.iter().flat_map(|need| needs.targets(need)).map(|it| it.id()).collect();
        let message = format!("the user lacks permission to: {}", lines.join("; "));
        Self::new(Code::Rejected, message, "ask for these, or choose another --kube-context").about(objects)
    }

    pub(crate) fn may_hold_data(id: crate::object::ObjectId) -> Self {
        let message = format!("{id} stays if the run made it: it may hold data by now");
        Self::new(Code::ObjectKept, message, "delete it by hand if it is not needed").about([id])
    }

    pub(crate) fn backup_incomplete(crd: &str, why: impl std::fmt::Display) -> Self {
        let message = format!("the objects of {crd}{UNREAD}{why}");
        let hint = format!("fix that first; --allow backup-incomplete=crd/{crd} goes on without them");
        Self::new(Code::BackupIncomplete, message, hint).about([crate::object::ObjectId::crd(crd)])
    }

    /// Whoever has rights in one namespace can never read what has none, so only the lack of the others is a blocker.
    pub(crate) fn unread(gap: &crate::graph::Gap) -> Self {
        let message = format!("{}{UNREAD}{}", gap.what, gap.why);
        let finding = Self::new(Code::BackupIncomplete, message, "get the right to read that").about_many(&gap.ids);
        if gap.is_namespaced { finding.or_waive("goes on without", "") } else { finding.at(Severity::Warning) }
    }

    /// What a backup will lack, and why.
    pub(crate) fn as_unread(&self) -> Option<(&str, &str)> {
        self.message.split_once(UNREAD).filter(|_| self.code == Code::BackupIncomplete)
    }

    /// For a workload whose pod template has changed from `before`, if no pod of the new one is to be seen.
    pub(crate) fn not_verified(before: Option<&Value>, workload: &Value) -> Option<Self> {
        let is_idle = !wants_pods(workload) || workload.flag("/spec/paused");
        let is_news = before.map_or(is_idle, |before| pod_template(before) != pod_template(workload));
        let (id, why) = (crate::object::ObjectId::of(workload), starts_no_pod(workload).filter(|_| is_news)?);
        let message = format!("no new pod of {id} is seen to run: {why}");
        let finding = Self::new(Code::NotVerified, message, "watch its pods when they start").about([id]);
        // A strategy that holds pods back is the chart's own way to roll out.
        Some(if is_idle { finding } else { finding.at(Severity::Note) })
    }

    pub(crate) fn scaled_away(set: &crate::object::ObjectId) -> Self {
        let message = format!(
            "scaling {set} down deletes the claims of the replicas that go: its policy is `whenScaled: Delete`"
        );
        Self::new(Code::DataDeleted, message, "keep its replicas, or set that policy to Retain")
            .about([set])
            .or_waive("deletes them", &set.namespace)
    }

    pub(crate) fn about<T: ToString>(mut self, objects: impl IntoIterator<Item = T>) -> Self {
        self.objects.extend(objects.into_iter().map(|object| object.to_string()));
        self
    }

    /// For a list that may be very long: only the first [`Self::MOST_NAMED`] are named.
    pub(crate) fn about_many<T: ToString>(self, objects: impl IntoIterator<Item = T>) -> Self {
        self.about(objects.into_iter().take(Self::MOST_NAMED))
    }

    /// Ends the hint with the waiver for just its objects, and what that does. `namespace` needs no naming there.
    pub(crate) fn or_waive(self, effect: &str, namespace: &str) -> Self {
        let waiver = |object: &String| match object.split('/').collect::<Vec<_>>()[..] {
            [kind, within, name] if within == namespace => format!("{}={kind}/{name}", self.code),
            _ => format!("{}={object}", self.code),
        };
        let waivers = match self.objects.len() {
            1..=4 => self.objects.iter().map(waiver).collect::<Vec<_>>().join(","),
            _ => self.code.to_string(),
        };
        let hint = format!("{}; {} {effect}", self.hint, crate::base::text::flag("allow", &waivers));
        self.with_hint(hint)
    }

    pub(crate) fn still_in_use(
        id: &crate::object::ObjectId,
        users: &BTreeSet<crate::object::ObjectId>,
        fate: &str,
    ) -> Self {
        let verb = if users.len() == 1 { "needs" } else { "need" };
        let message = format!("{id} {fate}: {} still {verb} it", crate::base::text::some_of(users, 3));
        Self::new(Code::StillInUse, message, "delete it by hand once nothing needs it").about([id])
    }

    pub(crate) fn of_key(self, key: String, moved_to: Option<String>) -> Self {
        Self { key: Some(key), moved_to, ..self }
    }

    pub(crate) fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: hint.into(), ..self }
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
