//! A plan: what a command will do, as plain data.

mod finding;
pub(crate) mod hooks;
pub(crate) mod impact;
mod lock;
pub(crate) mod migration;
pub(crate) mod node;
mod preview;
mod saved;
mod step;
pub(crate) mod stop;

use std::collections::HashSet;
use std::time::Duration;

pub use finding::{Code, Finding, Severity};
pub(crate) use lock::Lock;
pub(crate) use preview::{Action, Change, CrdChoice, Preview};
pub(crate) use saved::Envelope;
use serde::{Deserialize, Serialize};
pub(crate) use step::{Apply, Ensure, Hook, Rebind, Reversed, Revert, Step};

use crate::cluster::{Identity, Target};
use crate::object::Fields;
use crate::object::secrets::Secrets;
use crate::release::{History, Record, Release, Revision, Status, manifest};

/// Everything that a run will write, in order, and what was found on the way to it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Plan {
    pub(crate) operation: Operation,
    /// As in `Upgrade ns/web: web 1.0.0 → 1.1.0`.
    pub(crate) title: String,
    pub(crate) cluster: Identity,
    /// The run that this one reverses.
    pub(crate) undoes: Option<String>,
    pub(crate) claims: Vec<Claim>,
    /// For work that no release's lock covers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) own_lock: Option<Lock>,
    pub(crate) expectations: Vec<Expectation>,
    /// Claims, volumes, namespaces and CRDs that must outlast the run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) guarded: Vec<Target>,
    /// Under the strict health gate, the workloads that must be well, like the nodes, whenever the plan is run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) gated: Option<Vec<Target>>,
    /// CRDs to back up with all their objects. What the steps touch is backed up in any case.
    pub(crate) backup_crds: Vec<String>,
    pub(crate) backup_objects: Vec<Target>,
    pub(crate) stages: Vec<Stage>,
    pub(crate) settings: Settings,
    /// For a migration: how it converts an object that has changed since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) rules: Option<crate::rules::Rules>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) selection: Option<migration::Selection>,
    pub(crate) findings: Vec<Finding>,
    pub(crate) preview: Preview,
    #[serde(skip)]
    pub(crate) secrets: Secrets,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Operation {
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

/// A release that the run concerns.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Claim {
    pub release: Release,
    /// The newest revision when the plan was made.
    pub newest: Option<Revision>,
    /// The revision that undoing goes back to.
    pub good: Option<u32>,
    pub revision: u32,
    /// What takes the objects back to `good` that failed revisions had changed before this run.
    pub repair: Vec<Step>,
    pub stake: Stake,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Stake {
    /// The run adds a revision, with its hooks.
    Revises,
    /// It adds a revision that only lists fewer objects.
    Trims,
    /// It deletes the release's records.
    Retires,
    /// It writes no record, but relies on nobody else doing so.
    Watches,
}

impl Claim {
    pub fn new(history: &History, stake: Stake) -> Self {
        let good = history
            .deployed()
            .map(|revision| revision.number)
            .filter(|_| matches!(stake, Stake::Revises | Stake::Trims));
        Self {
            release: history.release.clone(),
            newest: history.newest().cloned(),
            good,
            revision: history.next_number(),
            repair: Vec::new(),
            stake,
        }
    }
}

/// A fact about an object that the plan relies on.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "kebab-case")]
pub(crate) enum Expectation {
    Absent {
        target: Target,
    },
    /// The same object with the same spec.
    Unchanged {
        target: Target,
        uid: String,
        generation: i64,
    },
    /// Gone, or belonging to the same release as before, or like before to none.
    OwnedBy {
        target: Target,
        owner: Option<String>,
    },
    /// Applying it overwrites nothing but these, which are from [`Apply::overwrites`].
    Overwrites {
        target: Target,
        fields: Vec<String>,
    },
}

impl Expectation {
    pub fn unchanged(target: Target, live: &serde_json::Value) -> Self {
        Self::Unchanged { target, uid: live.uid().into(), generation: live.int("/metadata/generation") }
    }

    pub fn target(&self) -> &Target {
        let (Self::Absent { target }
        | Self::Unchanged { target, .. }
        | Self::OwnedBy { target, .. }
        | Self::Overwrites { target, .. }) = self;
        target
    }
}

/// Steps that run side by side.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Stage {
    pub phase: Phase,
    pub title: String,
    pub steps: Vec<Step>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Phase {
    /// Makes a place for the locks.
    Prepare,
    /// Writes the pending records.
    Lock,
    Work,
    /// Declares the work done.
    Commit,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Settings {
    pub on_failure: OnFailure,
    pub hooks: bool,
    pub wait: bool,
    pub timeout: Duration,
    pub max_restarts: u32,
    pub history_max: usize,
    /// `data-deleted` has been waived.
    #[serde(default)]
    pub may_delete_data: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum OnFailure {
    Undo,
    /// As `Undo`, until the commit begins: that starts controllers, and undoing under them would be the greater risk.
    UndoUntilCommit,
    /// Lift the run's cordons and no more: for work on nodes, which cannot be undone.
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
            max_restarts: 3,
            history_max: 10,
            may_delete_data: false,
        }
    }
}

impl Plan {
    pub(crate) fn new(operation: Operation, title: String, cluster: Identity, settings: Settings) -> Self {
        let (claims, expectations, backup_crds, backup_objects, stages, findings, preview, secrets) =
            Default::default();
        Self {
            operation,
            title,
            cluster,
            undoes: None,
            own_lock: None,
            rules: None,
            selection: None,
            gated: None,
            guarded: Vec::new(),
            claims,
            expectations,
            backup_crds,
            backup_objects,
            stages,
            settings,
            findings,
            preview,
            secrets,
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
        self.settings.may_delete_data |= codes.contains(&Code::DataDeleted);
        for finding in &mut self.findings {
            finding.allowed |= finding.severity == Severity::Blocker
                && finding.code != Code::PlanOutdated
                && codes.contains(&finding.code);
        }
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
            step.objects().for_each(|object| secrets.learn_object(object));
            if let Step::CreateRecord { record, .. } = step {
                secrets.learn_values(&record.config().into());
            }
        }
        secrets
    }

    pub(crate) fn expect_unchanged(&mut self, target: &Target, live: &serde_json::Value) {
        self.expectations.push(Expectation::unchanged(target.clone(), live));
    }

    pub(crate) fn steps(&self) -> impl Iterator<Item = &Step> {
        self.stages.iter().flat_map(|stage| &stage.steps)
    }

    /// Adds a stage, unless it has nothing to do.
    pub(crate) fn stage(&mut self, phase: Phase, title: impl Into<String>, steps: impl IntoIterator<Item = Step>) {
        let steps: Vec<_> = steps.into_iter().collect();
        if !steps.is_empty() {
            self.stages.push(Stage { phase, title: title.into(), steps });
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

    /// For going back: the StatefulSets among the targets may be stuck on a pod of the revision that is given up.
    pub(crate) fn unstick(&mut self, targets: &[Target]) {
        let sets = targets.iter().filter(|target| target.id().is("apps", "StatefulSet"));
        self.stage(Phase::Work, "Replace broken pods", sets.map(|target| Step::Unstick { target: target.clone() }));
    }

    pub(crate) fn lock(&mut self, release: &Release, pending: Record) {
        let title = format!("Record revision {} of {release} as pending", pending.revision());
        self.stage(Phase::Lock, title, [Step::CreateRecord { release: release.clone(), record: pending }]);
    }

    /// Takes in another plan's work, ahead of its own within each phase.
    pub(crate) fn put_first(&mut self, other: Self) {
        // What that work does to an object, such as stopping it, is no drift.
        let touched: HashSet<_> = other.steps().filter_map(Step::target).map(|target| target.id()).collect();
        for stage in &mut self.stages {
            stage.steps.retain(|step| !matches!(step, Step::Ensure(it) if touched.contains(&it.apply.target.id())));
        }
        self.stages.retain(|stage| !stage.steps.is_empty());
        self.stages.splice(0..0, other.stages);
        self.stages.sort_by_key(|stage| stage.phase);
        self.claims.extend(other.claims);
        self.expectations.extend(other.expectations);
        self.guarded.extend(other.guarded);
        self.backup_crds.extend(other.backup_crds);
        self.backup_crds.sort();
        self.backup_crds.dedup();
        self.backup_objects.extend(other.backup_objects);
        self.findings.extend(other.findings);
        self.preview.remarks.extend(other.preview.remarks);
        self.preview.record_changes |= other.preview.record_changes;
        let own: HashSet<_> = self.preview.changes.iter().map(|change| &change.id).collect();
        let is_new = |change: &Change| !own.contains(&change.id);
        let others: Vec<_> = other.preview.changes.into_iter().filter(is_new).collect();
        self.preview.changes.extend(others);
    }

    pub(crate) fn wait_for(&mut self, targets: Vec<Target>) {
        let step = (self.settings.wait && !targets.is_empty()).then_some(Step::Wait { targets });
        self.stage(Phase::Work, "Wait until ready", step);
    }

    /// Adds the stages that delete records. The newest goes last, since it may be the one that locks the release.
    pub(crate) fn delete_records(&mut self, release: &Release, revisions: &[u32]) {
        let Some((newest, older)) = revisions.split_last() else { return };
        let delete = |revision: &u32| Step::DeleteRecord { release: release.clone(), revision: *revision };
        self.stage(Phase::Commit, format!("Delete the history of {release}"), older.iter().map(delete));
        self.stage(Phase::Commit, format!("Delete revision {newest} of {release}"), [delete(newest)]);
    }

    /// Adds the stages that make `revision` the deployed one. Until the last, the newest revision stays pending.
    pub(crate) fn commit(
        &mut self,
        release: &Release,
        superseded: impl IntoIterator<Item = u32>,
        revision: u32,
        description: &str,
    ) {
        let supersede = |number| Step::set_status(release, number, Status::Superseded, None);
        self.stage(Phase::Commit, "Retire the old revision", superseded.into_iter().map(supersede));
        let deploy = Step::set_status(release, revision, Status::Deployed, Some(description.into()));
        self.stage(Phase::Commit, format!("Record revision {revision} of {release} as deployed"), [deploy]);
    }
}
