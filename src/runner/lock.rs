//! Keeps a run alone with its releases: their Leases, and the records that tell whether somebody has overtaken it.

use super::context::interrupted;
use super::lease::Lease;
use super::{Event, Evidence, Outcome, Recovery, Run, RunOptions};
use crate::cluster::{Cluster, Target};
use crate::helm::History;
use crate::helm::lock::Holder;
use crate::plan::{Finding, Plan};
use crate::store::{Liveness, PastRun};
use crate::{Error, Result};

impl Run {
    /// Does the work under the plan's locks.
    pub async fn locked(&mut self, plan: &Plan, recovery: Option<Recovery>) -> Outcome {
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
        let (store, was_here) = (self.store.clone(), self.journal.has_outlived());
        let is_in_a_bucket = self.backup.folder.is_in_a_bucket();
        let is_dead = |run: &str| match run == self.id {
            true => was_here,
            false if is_in_a_bucket => false,
            false => store
                .find(run)
                .and_then(PastRun::open)
                .is_ok_and(|past| past.is_some_and(|past| past.liveness() == Liveness::Dead)),
        };
        for lock in plan.leases(&self.id, is_in_a_bucket) {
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
                // The pending record keeps others out too, and the run may be what fixes the webhook.
                Err(error) if error.is_webhook_down() && (lock.has_record || plan.own_lock.is_none()) => {
                    self.emit(Event::Warning(format!("going on without {}: {error}", lock.lease)))
                }
                // Only a run that died before it had made its namespace has none, and so nothing to lock.
                Err(error) if is_recovery && error.is_not_found() => {}
                Err(error) => return Err(Error::from(error).context(format!("cannot lock {}", lock.subject))),
            }
        }
        Ok(None)
    }

    pub async fn histories(&self, plan: &Plan) -> Result<Vec<History>> {
        plan.histories(&self.view).await
    }

    pub fn with_evidence<T>(&self, plan: &Plan, histories: &[History], ask: impl FnOnce(Evidence) -> T) -> T {
        let (journal, superseded) = (&*self.journal.progress(), &self.superseded);
        ask(Evidence { id: &self.id, plan, journal, histories, liveness: Liveness::Dead, superseded })
    }

    pub fn overtakers(&self, plan: &Plan, histories: &[History]) -> Vec<Finding> {
        self.with_evidence(plan, histories, |evidence| evidence.overtakers())
    }

    /// Helm's rollback and uninstall ignore a pending record.
    pub async fn still_newest(&self, plan: &Plan) -> Result<Vec<History>> {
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
