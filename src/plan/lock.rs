//! The Leases that keep a run alone with what it changes.

use super::{Code, Finding, Plan, RecordAction};
use crate::cluster::{Resource, Target};
use crate::helm::{History, Release, Status};

/// Where the Leases of work that concerns no release are.
const CLUSTER_WIDE: &str = "kube-system";
const LONGEST_NAME: usize = 253;

#[derive(Debug, Clone)]
pub struct Lock {
    pub lease: Target,
    /// What its holder has to itself, as in `release ns/web`.
    pub subject: String,
    /// The command that cleans up after a holder that has died.
    pub recovery: String,
    /// A pending record backs it, so a dead holder must be recovered from, and cannot just be waited out.
    pub has_record: bool,
    /// The run writes only while the Lease is being renewed.
    pub fences: bool,
}

impl Lock {
    pub fn of_release(release: &Release) -> Self {
        Self {
            lease: release.lease_target(),
            subject: format!("release {release}"),
            recovery: format!("chartup recover {}", release.arguments()),
            has_record: true,
            fences: true,
        }
    }

    /// Two upgrades would take down twice the nodes. The API server may be away for longer than a Lease lasts.
    pub fn of_nodes() -> Self {
        Self { fences: false, ..Self::cluster_wide("cluster-upgrade", "the upgrade of this cluster's nodes".into()) }
    }

    /// Two migrations would start each other's controllers, even if they moved different objects.
    pub fn of_migration(crd: &str) -> Self {
        Self::cluster_wide(&format!("migrate.{crd}"), format!("the migration of {crd}"))
    }

    /// It keeps nobody out, and only tells that the run is alive.
    fn of_run(id: &str) -> Self {
        Self { fences: false, ..Self::cluster_wide(&format!("run.{id}"), "its journal".into()) }
    }

    fn cluster_wide(name: &str, subject: String) -> Self {
        let name: String = format!("chartup.{name}").chars().take(LONGEST_NAME).collect();
        let lease = Resource::leases().target(CLUSTER_WIDE, name.trim_end_matches(['.', '-']));
        Self { lease, subject, recovery: "chartup recover".into(), has_record: false, fences: true }
    }

    pub fn held_by(&self, run: &str) -> Finding {
        let hint = format!("wait for it to end; if it has died, run `{}`", self.recovery);
        Finding::new(Code::ReleaseLocked, format!("chartup run {run} holds {}", self.subject), hint)
    }

    /// For a user who may not have it.
    pub fn denial(&self) -> String {
        let consequence = match self.has_record {
            true => "the pending record alone locks the release, and cannot tell whether this run is alive".into(),
            false => format!("nothing keeps a second run out of {}", self.subject),
        };
        format!("no right to Leases in {}: {consequence}", self.lease.namespace)
    }
}

impl Plan {
    /// Its own lock, and those of the releases that it writes to.
    pub(crate) fn locks(&self) -> impl Iterator<Item = Lock> {
        let written = self.releases.iter().filter(|planned| planned.action != RecordAction::Watch);
        self.own_lock.iter().cloned().chain(written.map(|planned| Lock::of_release(&planned.release)))
    }

    /// All that its run holds. One that `needs_sign_of_life`, having no locked file, holds at least one.
    pub(crate) fn leases(&self, id: &str, needs_sign_of_life: bool) -> Vec<Lock> {
        let reserve =
            |release| Lock { recovery: "chartup recover".into(), has_record: false, ..Lock::of_release(release) };
        let mut all: Vec<_> = self.locks().chain(self.reserved.iter().map(reserve)).collect();
        if all.is_empty() && needs_sign_of_life && !self.stages.is_empty() {
            all.push(Lock::of_run(id));
        }
        all
    }
}

/// The blocker for a release that somebody is at work on.
pub fn busy(history: &History) -> Option<Finding> {
    let newest =
        history.newest().filter(|newest| newest.status.is_pending() || newest.status == Status::Uninstalling)?;
    let release = &history.release;
    let writer = newest.run.as_ref().map_or("Helm".into(), |run| format!("chartup run {run}"));
    let message =
        format!("revision {} of {release} is {}: {writer} is at work, or has died", newest.number, newest.status);
    let hint = match newest.status {
        Status::Uninstalling => "finish it with `helm uninstall`".into(),
        _ => format!("wait for it to end; if it has died, run `chartup recover {}`", release.arguments()),
    };
    Some(Finding::new(Code::ReleaseLocked, message, hint).about([release.record_target(newest.number)]))
}
