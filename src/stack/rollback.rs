//! Plans the way back from a stack's last run: a rollback of each release that it changed, the last one first.

use futures::future::try_join_all;

use super::config::Config;
use super::mark::Mark;
use super::planner::{Prepared, plan_in_order};
use super::recipe::{Recipe, Rollback};
use super::{Member, StackPlan};
use crate::cluster::View;
use crate::helm::{Release, Stamp, Status};
use crate::ops::release::ReleaseState;
use crate::ops::release::rollback::{rollback_target, target};
use crate::plan::{Code, Finding};
use crate::store::Store;
use crate::{Error, Result};

/// Where a release stands, as to one run.
#[derive(Debug, PartialEq)]
enum State {
    /// The run has not changed it, or it is back already.
    AsBefore,
    AsLeft,
    /// Something else has changed it since the run did.
    Overtaken,
    /// It has changed since, and no record tells whether the run did too: Helm drops the mark of one that it supersedes.
    Unknown,
}

/// `members` are those of the entries that may go back, each with its options.
pub async fn plan_rollback(view: &View, config: &Config, members: &[Member], store: &Store) -> Result<StackPlan> {
    let releases = config.releases();
    let stamps = try_join_all(releases.iter().map(|release| release.stamps(view))).await?.concat();
    let marks = stamps.iter().filter_map(|stamp| Some((&stamp.created, Mark::of(stamp)?)));
    let Some((_, mark)) = marks.max_by_key(|(created, mark)| (*created, mark.planned)) else {
        return Err(Error::new(format!("no release of {} has a revision from a run of the stack", config.file))
            .with_hint("`chartup rollback RELEASE` takes one release back"));
    };
    let (mut all, mut findings) = (Vec::<Prepared>::new(), Vec::new());
    for (name, before) in mark.releases.iter().rev() {
        let Some(member) = members.iter().find(|member| member.release().to_string() == *name) else {
            if releases.iter().all(|release| release.to_string() != *name) {
                findings.push(stays(
                    name,
                    "it is no longer in the file",
                    "`chartup rollback` takes it back by its name",
                ));
            }
            continue;
        };
        match prepare(view, member, (&mark, *before), &stamps, store).await.map_err(|error| member.blame(error))? {
            // One that cannot go back keeps those that it may rely on from going back.
            Ok(prepared) => {
                all.push(Prepared { after: Vec::from_iter(all.last().map(Prepared::release).cloned()), ..prepared })
            }
            Err(finding) => findings.extend(finding),
        }
    }
    let note =
        format!("this takes back the run that was planned at {}", mark.planned.strftime("%Y-%m-%d %H:%M:%S UTC"));
    let mut stack = plan_in_order(view, all).await;
    stack.findings.extend(findings);
    stack.remarks.push(if stack.releases.is_empty() {
        format!("{note}, of which nothing is left to take back")
    } else {
        note
    });
    Ok(stack)
}

fn stays(release: &str, why: &str, hint: impl Into<String>) -> Finding {
    Finding::new(Code::NotRestored, format!("release {release} stays as it is: {why}"), hint)
}

/// For a release that is not to go back, this gives what there is to say about that.
async fn prepare(
    view: &View,
    member: &Member,
    (mark, before): (&Mark, Option<u32>),
    stamps: &[Stamp],
    store: &Store,
) -> Result<Result<Prepared, Option<Finding>>> {
    let (release, options) = (member.release(), &member.request.options);
    let (state, name) = (ReleaseState::read(view, release).await?, release.to_string());
    let own = stamps.iter().filter(|stamp| stamp.release == *release && Mark::of(stamp).as_ref() == Some(mark));
    let written: Vec<_> = own.map(|stamp| stamp.revision.number).collect();
    let Some(newest) = state.history.newest().filter(|_| state.history.is_installed()) else {
        return Ok(Err(before.map(|_| stays(&name, "it has been uninstalled", ""))));
    };
    let Some(before) = before else {
        let hint = format!("it may hold data by now; `helm uninstall {}` removes it", release.arguments());
        return Ok(Err((!written.is_empty()).then(|| stays(&name, "the run installed it", hint))));
    };
    let deployed = state.history.deployed().unwrap_or(newest);
    let copied = (original(view, &state, deployed.number).await?, original(view, &state, before).await?);
    let by_hand = format!("`chartup rollback {} {before} -n {}` takes it back", release.name, release.namespace);
    let mut findings = Vec::new();
    match classify(&written, copied, (newest.number, newest.status)) {
        State::AsBefore => return Ok(Err(None)),
        State::Unknown => return Ok(Err(Some(stays(&name, "something else has changed it since", by_hand)))),
        State::AsLeft => {}
        State::Overtaken => findings.push(overtaken(release, newest.number, &by_hand)),
    }
    let target = target(view, &state, Some(before)).await?;
    let recipe = Recipe::Rollback(Rollback { target, store: store.clone(), options: options.clone() }.into());
    Ok(Ok(Prepared { findings, ..Prepared::new(member, state, vec![recipe]) }))
}

fn overtaken(release: &Release, newest: u32, by_hand: &str) -> Finding {
    let message = format!("release {release} has changed since that run, and its revision {newest} would go back too");
    let hint = format!("choose the others with --only; {by_hand} all the same");
    Finding::new(Code::PlanOutdated, message, hint)
}

/// The revision that this one is a copy of, through any number of rollbacks.
async fn original(view: &View, state: &ReleaseState, mut revision: u32) -> Result<u32> {
    while state.history.revisions.iter().any(|it| it.number == revision) {
        match rollback_target(state.release().record(view, revision).await?.description()) {
            Some(earlier) if earlier < revision => revision = earlier,
            _ => break,
        }
    }
    Ok(revision)
}

/// `written` are the run's revisions. `now` and `before` are originals.
fn classify(written: &[u32], (now, before): (u32, u32), (newest, status): (u32, Status)) -> State {
    let is_left_broken = written.contains(&newest) && status != Status::Deployed;
    match () {
        () if is_left_broken || written.contains(&now) => State::AsLeft,
        () if now == before => State::AsBefore,
        () if written.is_empty() => State::Unknown,
        () => State::Overtaken,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_run_has_left_goes_back_unasked() {
        use State::*;
        use Status::*;
        for (story, written, now, newest, expected) in [
            ("upgraded", &[5][..], 5, (5, Deployed), AsLeft),
            ("walked", &[5, 6], 6, (6, Deployed), AsLeft),
            ("the walk's second step was undone", &[5, 6], 5, (7, Deployed), AsLeft),
            ("failed, and was left so", &[5], 4, (5, Failed), AsLeft),
            ("killed", &[5], 4, (5, PendingUpgrade), AsLeft),
            ("taken back", &[5], 4, (6, Deployed), AsBefore),
            ("skipped", &[], 4, (4, Deployed), AsBefore),
            ("mended by hand", &[5], 6, (6, Deployed), Overtaken),
            ("upgraded by Helm", &[], 6, (6, Deployed), State::Unknown),
        ] {
            assert_eq!(classify(written, (now, 4), newest), expected, "{story}");
        }
    }
}
