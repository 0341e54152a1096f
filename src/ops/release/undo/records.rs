//! What undoing does to the releases' records.

use crate::Result;
use crate::cluster::View;
use crate::helm::{History, Record, Status};
use crate::plan::{Phase, Plan, PlannedRelease, Step};
use crate::steps::undo::Past;

/// A release to which the run has added revisions.
pub struct Revised<'a> {
    pub planned: &'a PlannedRelease,
    history: &'a History,
    /// Their numbers.
    added: Vec<u32>,
    pub good: Option<Record>,
}

impl<'a> Revised<'a> {
    pub async fn read(view: &View, plan: &'a Plan, histories: &'a [History], run: &str) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for (planned, history) in plan.releases.iter().zip(histories) {
            let added: Vec<_> = history.revisions.iter().filter(|it| it.is_by(run)).map(|it| it.number).collect();
            let good = match planned.good {
                _ if added.is_empty() => continue,
                Some(revision) => Some(planned.release.record(view, revision).await?),
                None => None,
            };
            all.push(Self { planned, history, added, good });
        }
        Ok(all)
    }

    /// The number of the revision that undoing adds. Undoing a failure may be taken up again, after it has added it.
    fn next(&self, past: &Past) -> u32 {
        if past.failure.is_some() { self.planned.revision + 1 } else { self.history.next_number() }
    }
}

/// Adds the rollback's revision before it marks the failed one, so that the newest is pending throughout. Gives the
/// steps for a rollback that fails.
pub fn lock(plan: &mut Plan, past: &Past, all: &[Revised]) -> Vec<Step> {
    let mut on_failure = Vec::new();
    for revised @ Revised { planned, good, .. } in all {
        let (release, failed) = (&planned.release, past.failure.map(|reason| past.plan.mark_failed(planned, reason)));
        on_failure.extend(failed.clone());
        let Some(good) = good else { continue };
        plan.lock(
            release,
            good.clone().into_revision(revised.next(past), Status::PendingRollback, "Rollback underway"),
        );
        plan.stage(Phase::Lock, format!("Record revision {} of {} as failed", planned.revision, release), failed);
        let unfinished = format!("Rollback \"{}\" failed: `chartup recover` goes on with it", release.name);
        on_failure.extend([
            Step::set_status(release, good.revision(), Status::Deployed, None),
            Step::set_status(release, revised.next(past), Status::Failed, Some(unfinished)),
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

pub fn commit(plan: &mut Plan, past: &Past, all: &[Revised]) {
    for revised @ Revised { planned, history, added, good } in all {
        let Some(good) = good else {
            plan.delete_records(&planned.release, added);
            continue;
        };
        // A revision that has failed is marked so already.
        let below = revised.next(past) - u32::from(past.failure.is_some());
        let deployed = history.with_status(|status| status == Status::Deployed).map(|revision| revision.number);
        plan.commit(
            &planned.release,
            deployed.filter(|number| *number < below),
            revised.next(past),
            &format!("Rollback to {}", good.revision()),
        );
    }
}
