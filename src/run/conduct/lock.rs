//! Keeps a run alone with its releases: their Leases, and the records that tell whether somebody has overtaken it.

use super::Recovery;
use crate::backup::Shelf;
use crate::cluster::{Cluster, Target};
use crate::plan::{Claim, Finding, Phase, Plan, Stake};
use crate::release::History;
use crate::release::lock::Holder;
use crate::run::context::{Run, interrupted};
use crate::run::lease::Lease;
use crate::run::{Event, Outcome, PastRun, RunOptions, prepare};
use crate::{Error, Result};

impl Run {
    /// Does the work under the plan's locks.
    pub(super) async fn locked(&mut self, plan: &Plan, recovery: Option<Recovery>) -> Outcome {
        let mut leases = Vec::new();
        let outcome = match (self.lock(plan, recovery.is_some(), &mut leases).await, recovery) {
            (Err(error), _) => Outcome::error(error),
            (Ok(Some(blocker)), _) => Outcome::blocked(vec![blocker]),
            (Ok(None), None) => self.begin(plan).await,
            (Ok(None), Some(recovery)) => self.recover(plan, recovery).await.unwrap_or_else(Outcome::error),
        };
        futures::future::join_all(leases.into_iter().map(Lease::release)).await;
        outcome
    }

    async fn lock(&mut self, plan: &Plan, is_recovery: bool, leases: &mut Vec<Lease>) -> Result<Option<Finding>> {
        let shelf = Shelf(self.options.backup_dir.clone());
        let was_here = self.journal.progress().is_of_this_machine();
        let is_dead = |run: &str| match run == self.id {
            true => was_here,
            false => {
                shelf.find(run).and_then(PastRun::open).is_ok_and(|past| past.is_some_and(|past| past.is_known_dead()))
            }
        };
        for lock in plan.locks() {
            let mut attempt = Lease::acquire(&self.cluster, &lock.lease, &self.id, is_dead).await;
            if (is_recovery || !lock.has_record)
                && matches!(attempt, Ok(Err(_)))
                && self.options.outlive_lease(&self.cluster, &lock.lease).await?.is_none()
            {
                attempt = Lease::acquire(&self.cluster, &lock.lease, &self.id, is_dead).await;
            }
            match attempt {
                Ok(Ok(lease)) => {
                    if lock.fences {
                        self.fence.add(lease.permit.clone());
                    }
                    leases.push(lease);
                }
                Ok(Err(holder)) => return Ok(Some(lock.held_by(&holder.run))),
                Err(error) if error.is_denied() => self.emit(Event::Warning(lock.denial())),
                // Only a run that died before it had made its namespace has none, and so nothing to lock.
                Err(error) if is_recovery && error.is_not_found() => {}
                Err(error) => return Err(Error::from(error).context(format!("cannot lock {}", lock.subject))),
            }
        }
        Ok(None)
    }

    pub(super) async fn histories(&self, plan: &Plan) -> Result<Vec<History>> {
        futures::future::try_join_all(plan.claims.iter().map(|claim| claim.release.history(&self.cluster))).await
    }

    pub(super) fn overtakers(&self, plan: &Plan, histories: &[History]) -> Vec<Finding> {
        let is_ours = |claim: &Claim, history: &History| match history.newest() {
            Some(newest) if self.wrote(newest) => true,
            // Its records are the run's to delete, and undoing's to make anew.
            newest if claim.stake == Stake::Retires && self.has_begun(plan, Phase::Lock) => {
                newest.is_none_or(|newest| newest.number < claim.revision)
            }
            _ => false,
        };
        let foreign = plan.claims.iter().zip(histories).filter(|(claim, history)| !is_ours(claim, history));
        foreign.filter_map(|(claim, history)| prepare::overtaken(claim, history)).collect()
    }

    pub(super) fn wrote(&self, revision: &crate::release::Revision) -> bool {
        revision.run.as_ref() == Some(&self.id)
    }

    /// Helm's rollback and uninstall pay no heed to a pending record.
    pub(super) async fn still_newest(&self, plan: &Plan) -> Result<Vec<History>> {
        let histories = self.histories(plan).await?;
        match self.overtakers(plan, &histories).into_iter().next() {
            Some(finding) => Err(Error::new(finding.message).context("somebody has overtaken this run")),
            None => Ok(histories),
        }
    }
}

impl RunOptions {
    /// Waits out a dead run's Lease. Gives the run that holds it, if that is alive.
    pub(crate) async fn outlive_lease(&self, cluster: &Cluster, lease: &Target) -> Result<Option<String>> {
        let waited = std::sync::atomic::AtomicBool::new(false);
        let announce = |holder: &Holder| {
            waited.store(true, std::sync::atomic::Ordering::SeqCst);
            self.emit(Event::Started {
                title: format!("Wait for the Lease of run {} to expire", holder.run),
                steps: 1,
            });
        };
        let holder = tokio::select! {
            holder = Holder::outlive(cluster, lease, announce) => holder,
            () = self.interrupt.cancelled() => return Err(interrupted()),
        };
        if waited.into_inner() {
            self.emit(Event::Ended { ok: matches!(holder, Ok(None)), detail: String::new() });
        }
        match holder {
            Err(error) if error.is_denied() => Ok(None),
            holder => Ok(holder?.map(|holder| holder.run)),
        }
    }
}
