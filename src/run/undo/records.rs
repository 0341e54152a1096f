//! What undoing does to the releases' records.

use super::Past;
use crate::Result;
use crate::cluster::Cluster;
use crate::plan::{Claim, Operation, Phase, Plan, Step};
use crate::release::{History, Record, Status};

/// A release to which the run has added revisions.
pub(super) struct Claimed<'a> {
    pub claim: &'a Claim,
    history: &'a History,
    /// Their numbers.
    added: Vec<u32>,
    pub good: Option<Record>,
}

impl<'a> Claimed<'a> {
    pub async fn read(cluster: &Cluster, plan: &'a Plan, histories: &'a [History], run: &str) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for (claim, history) in plan.claims.iter().zip(histories) {
            let added: Vec<_> =
                history.revisions.iter().filter(|it| it.run.as_deref() == Some(run)).map(|it| it.number).collect();
            let good = match claim.good {
                _ if added.is_empty() => continue,
                Some(revision) => Some(claim.release.record(cluster, revision).await?),
                None => None,
            };
            all.push(Self { claim, history, added, good });
        }
        Ok(all)
    }
}

impl Claimed<'_> {
    /// The number of the revision that undoing adds. Undoing a failure may be taken up again, after it has added it.
    fn next(&self, past: &Past) -> u32 {
        if past.failure.is_some() { self.claim.revision + 1 } else { self.history.next_number() }
    }
}

pub(in crate::run) fn mark_failed(plan: &Plan, claim: &Claim, reason: &str) -> Step {
    let verb = match plan.operation {
        Operation::Install => "Release",
        Operation::Rollback => "Rollback",
        _ => "Upgrade",
    };
    let reason = crate::text::shorten(reason.lines().next().unwrap_or_default(), 300);
    let description = format!("{verb} \"{}\" failed: {reason}", claim.release.name);
    Step::set_status(&claim.release, claim.revision, Status::Failed, Some(description))
}

/// Adds the rollback's revision before it marks the failed one, so that the newest is pending throughout. Gives the
/// steps for a rollback that fails.
pub(super) fn lock(plan: &mut Plan, past: &Past) -> Vec<Step> {
    let mut on_failure = Vec::new();
    for claimed @ Claimed { claim, good, .. } in &past.claimed {
        let (release, failed) = (&claim.release, past.failure.map(|reason| mark_failed(past.plan, claim, reason)));
        on_failure.extend(failed.clone());
        let Some(good) = good else { continue };
        plan.lock(release, good.clone().reissued(claimed.next(past), Status::PendingRollback, "Rollback underway"));
        plan.stage(Phase::Lock, format!("Record revision {} of {} as failed", claim.revision, release), failed);
        let unfinished = format!("Rollback \"{}\" failed: `chartup recover` goes on with it", release.name);
        on_failure.extend([
            Step::set_status(release, good.revision(), Status::Deployed, None),
            Step::set_status(release, claimed.next(past), Status::Failed, Some(unfinished)),
        ]);
    }
    let deleted = past.begun.iter().filter_map(|(step, _)| match step {
        Step::DeleteRecord { release, revision } => Some(release.record_target(*revision)),
        _ => None,
    });
    let recreate =
        |target: crate::cluster::Target| Some(Step::Create { object: past.before.get(&target.id())?.clone(), target });
    plan.stage(Phase::Lock, "Put back release records", deleted.filter_map(recreate));
    on_failure
}

pub(super) fn commit(plan: &mut Plan, past: &Past) {
    for claimed @ Claimed { claim, history, added, good } in &past.claimed {
        let Some(good) = good else {
            plan.delete_records(&claim.release, added);
            continue;
        };
        // A revision that has failed is marked so already.
        let below = claimed.next(past) - u32::from(past.failure.is_some());
        let deployed = history.with_status(|status| status == Status::Deployed).map(|revision| revision.number);
        plan.commit(
            &claim.release,
            deployed.filter(|number| *number < below),
            claimed.next(past),
            &format!("Rollback to {}", good.revision()),
        );
    }
}
