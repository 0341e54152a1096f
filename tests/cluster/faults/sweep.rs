//! Chooses the cases, runs them, and counts what became of them.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Mutex;

use xtask::lab::Helm;

use super::trial::{Case, Mishap, Survey};
use super::{Part, Scenario};

const CASES_AT_ONCE: usize = 4;

#[derive(Default)]
struct Tally {
    /// Those under way, and those whose fault has fired.
    taken: usize,
    survived: usize,
    failed: Vec<Case>,
    /// Their fault never fired: a write that only a conflict brings about need not come up again.
    not_run: Vec<Case>,
}

/// Decides a case's place in the sample, its Helm and its recovery, whatever other cases there are.
fn seed(case: &Case) -> u64 {
    let mut hasher = DefaultHasher::new();
    case.hash(&mut hasher);
    hasher.finish()
}

fn fires<S: Scenario>(survey: &Survey, case: &Case) -> bool {
    let (helm, resume) = (Helm::BOTH[(seed(case) % 2) as usize], (seed(case) / 2).is_multiple_of(4));
    survey.try_case::<S>(case, helm, resume)
        || (helm != Survey::HELM && survey.try_case::<S>(case, Survey::HELM, resume))
}

/// Runs cases until the fault has fired in `sample` of them. `CHARTUP_FAULTS` may give another number, or `all`.
pub fn sweep<S: Scenario>(part: Part, sample: usize) {
    let survey = Survey::of::<S>(part);
    let mishaps = [Mishap::KillBefore, Mishap::KillAfter, Mishap::RefuseForGood];
    let mut cases: Vec<_> =
        survey.writes.iter().flat_map(|write| mishaps.map(|mishap| Case { write: write.clone(), mishap })).collect();
    cases.sort_by_key(seed);
    let wanted = match std::env::var("CHARTUP_FAULTS").as_deref() {
        Ok("all") => cases.len(),
        Ok(number) => number.parse().expect("CHARTUP_FAULTS is a number, or `all`"),
        Err(_) => sample,
    };

    let (queue, tally) = (Mutex::new(cases.iter()), Mutex::new(Tally::default()));
    let next = || {
        let mut tally = tally.lock().unwrap();
        let case = (tally.taken < wanted).then(|| queue.lock().unwrap().next())??;
        tally.taken += 1;
        Some(case)
    };
    let work = || {
        while let Some(case) = next() {
            // The other cases go on, so that one sweep shows every failure.
            let fired = std::panic::catch_unwind(|| fires::<S>(&survey, case));
            let mut tally = tally.lock().unwrap();
            match fired {
                Ok(true) => tally.survived += 1,
                Ok(false) => {
                    tally.taken -= 1;
                    tally.not_run.push(case.clone());
                }
                Err(_) => tally.failed.push(case.clone()),
            }
        }
    };
    std::thread::scope(|scope| (0..CASES_AT_ONCE).for_each(|_| drop(scope.spawn(work))));

    let Tally { taken, survived, failed, not_run } = tally.into_inner().unwrap();
    println!(
        "{} writes, {} cases: {taken} run ({survived} survived, {} failed), {} not run, {} not drawn",
        survey.writes.len(),
        cases.len(),
        failed.len(),
        not_run.len(),
        cases.len() - taken - not_run.len()
    );
    not_run.iter().for_each(|case| println!("  not run: {case:?}"));
    assert!(failed.is_empty(), "not survived: {failed:#?}");
    assert!(
        not_run.iter().all(|case| case.write.1 > 0 || S::is_raced(&case.write.0)),
        "only a repeated or raced write may fail to come up"
    );
    assert!(survived > 0 && survived >= wanted.min(cases.len() / 2), "too few faults fired");
}
