//! A plan: what a command will do, as plain data.

mod changes;
mod effects;
mod expectation;
mod finding;
mod format;
pub mod hooks;
pub mod impact;
mod lock;
pub mod migration;
pub mod node;
mod preview;
mod records;
mod rights;
#[cfg(test)]
pub mod samples;
mod saved;
mod settings;
mod step;
mod waivers;
mod webhooks;

pub use changes::Changes;
pub use effects::{Category, Effect, Verb};
pub use expectation::Expectation;
pub use finding::{Code, Finding, Severity};
pub use lock::{Lock, busy};
pub use preview::{Action, Change, CrdChoice, ImageChange, KeyFate, Preview, UpgradeNote};
pub use records::{PlannedRelease, RecordAction};
pub use saved::Envelope;
use serde_json::json;
pub use settings::{HealthGate, OnFailure, Settings};
pub use step::{AdoptStep, Apply, Ensure, Hook, Rebind, ReleaseStep, RestoreStep, Reversed, Revert, Step};
pub use waivers::{Waiver, Waivers};
pub use webhooks::Rollout;

use crate::cluster::{Identity, Target};
use crate::graph::Reach;
use crate::helm::{Release, manifest};
use crate::object::Fields;
use crate::object::secrets::Secrets;

/// Everything that a run will write, in order, and what was found on the way to it.
#[derive(Debug, Clone)]
pub struct Plan {
    pub(crate) operation: Operation,
    /// As in `Upgrade ns/web: web 1.0.0 → 1.1.0`.
    pub(crate) title: String,
    pub(crate) cluster: Identity,
    /// The run that this one reverses.
    pub(crate) undoes: Option<String>,
    /// The mark of the stack's run that it is a step of, for its record.
    pub(crate) stack: Option<String>,
    pub(crate) releases: Vec<PlannedRelease>,
    /// For work that no release's lock covers.
    pub(crate) own_lock: Option<Lock>,
    /// Releases whose Leases the run holds, though it adds no revision to them.
    pub(crate) reserved: Vec<Release>,
    pub(crate) expectations: Vec<Expectation>,
    /// Claims, volumes, namespaces and CRDs that must outlast the run.
    pub(crate) guarded: Vec<Target>,
    /// Under the strict health gate, the workloads that must be well, like the nodes, whenever the plan is run.
    pub(crate) gated: Option<Vec<Target>>,
    /// CRDs to back up with all their objects. What the steps touch is backed up in any case.
    pub(crate) backup_crds: Vec<String>,
    pub(crate) backup_objects: Vec<Target>,
    /// Those that the backup is of, though they have no record.
    pub(crate) backup_releases: Vec<Release>,
    pub(crate) backup_reach: Option<Reach>,
    pub(crate) stages: Vec<Stage>,
    pub(crate) settings: Settings,
    /// For a migration: how it converts an object that has changed since.
    pub(crate) rules: Option<migration::RulesFile>,
    pub(crate) selection: Option<migration::Selection>,
    pub(crate) findings: Vec<Finding>,
    pub(crate) preview: Preview,
    pub(crate) secrets: Secrets,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Operation {
    Install,
    Upgrade,
    Rollback,
    Backup,
    Restore,
    MigrateStorage,
    Migrate,
    Adopt,
    Undo,
    Drain,
    UpgradeNodes,
}

/// A step's place in the plan: its stage, and its number there.
pub type Position = (usize, usize);

/// Steps that run side by side.
#[derive(Debug, Clone)]
pub struct Stage {
    pub phase: Phase,
    pub title: String,
    pub steps: Vec<Step>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// Makes a place for the locks.
    Prepare,
    /// Writes the pending records.
    Lock,
    Work,
    /// Declares the work done.
    Commit,
}

impl Plan {
    pub(crate) fn new(operation: Operation, title: String, cluster: Identity, settings: Settings) -> Self {
        Self {
            operation,
            title,
            cluster,
            settings,
            undoes: None,
            stack: None,
            releases: Vec::new(),
            own_lock: None,
            reserved: Vec::new(),
            expectations: Vec::new(),
            guarded: Vec::new(),
            gated: None,
            backup_crds: Vec::new(),
            backup_objects: Vec::new(),
            backup_releases: Vec::new(),
            backup_reach: None,
            stages: Vec::new(),
            rules: None,
            selection: None,
            findings: Vec::new(),
            preview: Preview::default(),
            secrets: Secrets::default(),
        }
    }

    /// What was found, the gravest first.
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    /// Whether a blocker stands that has not been waived.
    pub fn is_blocked(&self) -> bool {
        self.findings.iter().any(Finding::blocks)
    }

    /// Whether running it would change an object, or a release's chart or values.
    pub fn has_changes(&self) -> bool {
        !self.preview.changes.is_empty() || self.preview.record_changes
    }

    /// Waives every blocker of these kinds.
    pub fn allow(&mut self, codes: &[Code]) {
        self.waive(&codes.iter().copied().collect());
    }

    /// Marks the blockers that the waivers cover, and keeps the waivers for what the run meets.
    pub(crate) fn waive(&mut self, waivers: &Waivers) {
        let waivers = waivers.within(self.namespace());
        waivers.mark(&mut self.findings);
        // The loss of fields is accepted only where the plan has named some.
        let has_named_loss = self.findings.iter().any(|finding| finding.code == Code::CrFieldLost && finding.allowed);
        self.settings
            .waivers
            .extend(waivers.iter().filter(|it| it.code != Code::CrFieldLost || has_named_loss).cloned());
    }

    /// What the ID of its run has between the time and the random ending.
    pub(crate) fn label(&self) -> String {
        let operation = || json!(self.operation).text("").to_owned();
        self.releases.first().map_or_else(operation, |planned| planned.release.name.clone())
    }

    /// That of its release, or nothing.
    pub(crate) fn namespace(&self) -> &str {
        self.releases.first().map_or("", |planned| planned.release.home())
    }

    /// Adds those that it does not have yet.
    pub(crate) fn add_new(&mut self, findings: impl IntoIterator<Item = Finding>) {
        for finding in findings {
            if !self.findings.iter().any(|known| known.message == finding.message) {
                self.findings.push(finding);
            }
        }
    }

    /// Sorts the findings, and takes secret values out of all that is for showing.
    pub(crate) fn finish(mut self, show_secrets: bool) -> Self {
        self.findings.sort_by_key(|finding| finding.severity);
        if !show_secrets {
            let secrets = self.known_secrets();
            self.preview.hide(&secrets);
            self.findings.iter_mut().for_each(|finding| finding.hide(&secrets));
        }
        self
    }

    pub(crate) fn known_secrets(&self) -> Secrets {
        let mut secrets = self.secrets.clone();
        for step in self.steps() {
            let effects = step.effects();
            effects.objects.into_iter().for_each(|object| secrets.learn_object(object));
            effects.compressed.into_iter().for_each(|object| secrets.learn_object(&object.unpack()));
            if let Step::CreateRecord { record, .. } = step {
                record.add_secrets_to(&mut secrets);
            }
        }
        secrets
    }

    /// Undoing leaves it, since others may have put something into it by then.
    pub(crate) fn created_namespace(&self) -> Option<crate::object::ObjectId> {
        let first = self.stages.iter().filter(|stage| stage.phase == Phase::Prepare).flat_map(|stage| &stage.steps);
        first.filter_map(Step::target).map(|target| target.id()).find(|id| id.is("", "Namespace"))
    }

    pub(crate) fn steps(&self) -> impl Iterator<Item = &Step> {
        self.stages.iter().flat_map(|stage| &stage.steps)
    }

    pub(crate) fn positioned_steps(&self) -> impl Iterator<Item = (Position, &Step)> {
        let stages = self.stages.iter().enumerate();
        stages.flat_map(|(stage, it)| it.steps.iter().enumerate().map(move |(number, step)| ((stage, number), step)))
    }

    /// Adds a stage at the end of its phase, unless it has nothing to do.
    pub(crate) fn stage(&mut self, phase: Phase, title: impl Into<String>, steps: impl IntoIterator<Item = Step>) {
        let steps: Vec<_> = steps.into_iter().collect();
        if !steps.is_empty() {
            let end = self.stages.partition_point(|stage| stage.phase <= phase);
            self.stages.insert(end, Stage { phase, title: title.into(), steps });
        }
    }

    /// Adds the steps in stages by the kind of their objects, so that each comes after those it may need.
    pub(crate) fn stages_by_kind(&mut self, verb: &str, steps: impl IntoIterator<Item = Step>) {
        let mut ranks = std::collections::BTreeMap::<_, Vec<_>>::new();
        for step in steps {
            ranks.entry(step.target().as_ref().map(manifest::rank)).or_default().push(step);
        }
        for (rank, steps) in ranks {
            self.stage(Phase::Work, format!("{verb} {}", rank.map_or("", |(_, kinds)| kinds)), steps);
        }
    }

    /// The StatefulSets among the targets may be stuck on a pod of the revision that is given up.
    pub(crate) fn replace_stuck_pods(&mut self, targets: &[Target]) {
        let sets = targets.iter().filter(|target| target.id().is("apps", "StatefulSet"));
        self.stage(
            Phase::Work,
            "Replace stuck pods",
            sets.map(|target| Step::Release(ReleaseStep::ReplaceStuckPods { target: target.clone() })),
        );
    }

    pub(crate) fn wait_for(&mut self, targets: Vec<Target>) {
        let step = (self.settings.wait && !targets.is_empty()).then_some(Step::Wait { targets });
        self.stage(Phase::Work, "Wait until ready", step);
    }
}
