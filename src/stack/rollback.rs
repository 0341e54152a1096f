//! Plans the way back from a stack's last run: a rollback of each release that it changed, the last one first.

use std::collections::HashSet;

use futures::future::try_join_all;

use super::config::Config;
use super::mark::Mark;
use super::planner::{Prepared, plan_in_order};
use super::recipe::{Recipe, Rollback};
use super::{Member, StackPlan, Subject, last_run};
use crate::Result;
use crate::base::text::some_of;
use crate::cluster::{Target, View};
use crate::helm::manifest::{self, placed_objects};
use crate::helm::{Record, Release, Stamp, Status};
use crate::object::ObjectId;
use crate::ops::release::rollback::{rollback_target, target};
use crate::ops::release::{ChangeOptions, ReleaseState};
use crate::plan::{Action, Code, Finding, Severity};
use crate::store::Store;

/// Where a release stands, as to one run.
#[derive(Debug, Clone, Copy, PartialEq)]
enum State {
    /// The run has not changed it, or it is back already.
    AsBefore,
    AsLeft,
    /// Something else has changed it since the run did.
    Overtaken,
    /// It has changed since, and no record tells whether the run did too: Helm drops the mark of one that it supersedes.
    Unknown,
    /// The run has installed it.
    New,
    Absent,
}

/// A release of the run.
struct Candidate<'a> {
    /// With the command's options if it is chosen, and else as in the file.
    member: &'a Member,
    is_chosen: bool,
    release: ReleaseState,
    state: State,
    /// Its good revision from before the run.
    before: Option<u32>,
    /// That revision, unless the release was not there.
    target: Result<Option<Record>>,
}

/// `members` are those of the entries that may go back, each with its options.
pub async fn plan_rollback(view: &View, config: &Config, members: &[Member], store: &Store) -> Result<StackPlan> {
    let releases = config.releases();
    let stamps = try_join_all(releases.iter().map(|release| release.stamps(view))).await?.concat();
    let (mark, doubt) = last_run::find(view, config, &stamps, store).await?;
    let (mut all, mut findings) = (Vec::new(), Vec::new());
    for (name, before) in mark.releases.iter().rev() {
        let is_it = |member: &&Member| member.release().to_string() == *name;
        match members.iter().chain(&config.entries).find(is_it) {
            Some(member) => {
                let candidate =
                    Candidate::read(view, member, (&mark, *before), &stamps).await.map_err(|it| member.blame(it))?;
                all.push(Candidate { is_chosen: members.iter().any(|it| is_it(&it)), ..candidate });
            }
            None => findings.push(stays(
                name,
                "it is no longer in the file",
                "`chartup rollback` takes it back by its name",
            )),
        }
    }
    let (mut prepared, mut owed) = (Vec::<Prepared>::new(), Vec::new());
    for candidate in all.iter().filter(|it| it.is_chosen && (it.goes_back() || it.state == State::AsBefore)) {
        owed.extend(candidate.held_by_others(view, &all).await?);
    }
    for candidate in all.iter().filter(|it| it.is_chosen) {
        findings.extend(candidate.why_it_stays());
        // One that cannot go back keeps those that it may rely on from going back.
        let after = Vec::from_iter(prepared.last().map(Prepared::release).cloned());
        prepared.extend(candidate.prepare(&owed, store)?.map(|it| Prepared { after, ..it }));
    }
    let mut stack = plan_in_order(view, prepared).await;
    for candidate in all.iter().filter(|it| it.is_chosen && it.goes_back()) {
        if let Err(error) = &candidate.target {
            stack.refuse(candidate.member.release(), candidate.member.place.as_deref(), error.clone());
        }
    }
    guard(&mut stack, &all, doubt);
    stack.findings.extend(findings);
    let note =
        format!("this takes back the run that was planned at {}", mark.planned.strftime("%Y-%m-%d %H:%M:%S UTC"));
    stack.remarks.push(if stack.releases.is_empty() && stack.refused.is_empty() {
        format!("{note}, of which nothing is left to take back")
    } else {
        note
    });
    Ok(stack)
}

fn stays(release: &str, why: &str, hint: impl Into<String>) -> Finding {
    Finding::new(Code::NotRestored, format!("release {release} stays as it is: {why}"), hint)
}

/// An object that one release had before the run, and that another has now.
struct Owed {
    id: ObjectId,
    by: Release,
    to: Release,
}

impl<'a> Candidate<'a> {
    async fn read(
        view: &View,
        member: &'a Member,
        (mark, before): (&Mark, Option<u32>),
        stamps: &[Stamp],
    ) -> Result<Self> {
        let release = ReleaseState::read(view, member.release()).await?;
        let written: Vec<_> = mark.written(member.release(), stamps).map(|it| it.number).collect();
        let state = match (release.history.newest().filter(|_| release.history.is_installed()), before) {
            (None, _) => State::Absent,
            (Some(_), None) => State::New,
            (Some(newest), Some(before)) => {
                let deployed = release.history.deployed().unwrap_or(newest);
                let copied =
                    (original(view, &release, deployed.number).await?, original(view, &release, before).await?);
                classify(&written, copied, (newest.number, newest.status))
            }
        };
        let target = match state {
            State::New | State::Absent => Ok(None),
            _ => target(view, &release, before).await.map(Some),
        };
        Ok(Self { member, is_chosen: true, release, state, before, target })
    }

    fn goes_back(&self) -> bool {
        matches!(self.state, State::AsLeft | State::Overtaken)
    }

    fn by_hand(&self) -> String {
        let Release { name, namespace, .. } = self.member.release();
        format!("`chartup rollback {name} {} -n {namespace}` takes it back", self.before.unwrap_or_default())
    }

    fn why_it_stays(&self) -> Option<Finding> {
        let (name, uninstall) = (&self.member.release().to_string(), self.member.release().arguments());
        match self.state {
            State::Unknown => Some(stays(name, "something else has changed it since", self.by_hand())),
            State::Absent => self.before.map(|_| stays(name, "it has been uninstalled", "")),
            State::New => {
                let hint = format!(
                    "it may hold data by now; once the others are back, `helm uninstall {uninstall}` removes it"
                );
                Some(stays(name, "the run installed it", hint))
            }
            _ => None,
        }
    }

    /// What it rendered before the run.
    fn former_objects(&self) -> Vec<Target> {
        let placed =
            |record| placed_objects(record, self.release.release(), &self.release.discovery).unwrap_or_default();
        self.target.iter().flatten().flat_map(placed).map(|it| it.target).collect()
    }

    async fn held_by_others(&self, view: &View, all: &[Self]) -> Result<Vec<Owed>> {
        let (former, to) = (self.former_objects(), self.member.release());
        let live = view.get_many_as_stored(&Vec::from_iter(&former), &self.release.discovery).await?;
        let holder = |live| all.iter().map(|it| it.release.release()).find(|other| *other != to && other.owns(live));
        Ok(live
            .iter()
            .filter_map(|(id, live)| Some(Owed { id: id.clone(), by: holder(live)?.clone(), to: to.clone() }))
            .collect())
    }

    /// `None` for one that gets no revision.
    fn prepare(&self, owed: &[Owed], store: &Store) -> Result<Option<Prepared>> {
        let (release, options) = (self.member.release(), self.member.request.options.clone());
        let quiet = ChangeOptions { hooks: false, wait: false, ..options.clone() };
        let gives: HashSet<_> = owed.iter().filter(|it| it.by == *release).map(|it| &it.id).collect();
        let (target, options) = match (self.state, &self.target, self.release.base()) {
            (State::AsLeft | State::Overtaken, Ok(Some(target)), _) => (target.clone(), options),
            (State::AsBefore, Ok(Some(target)), _) if owed.iter().any(|it| it.to == *release) => {
                (target.clone(), quiet)
            }
            // Its uninstall would delete all that its manifest lists.
            (State::New, _, Some(base)) if !gives.is_empty() => {
                let stays = |object: &serde_json::Value| {
                    !manifest::place(object.clone(), self.release.release().home(), &self.release.discovery)
                        .is_ok_and(|it| gives.contains(&it.target.id()))
                };
                (
                    base.clone()
                        .with_manifest(manifest::rewrite(base.manifest(), |_, object| Some(object).filter(stays))?),
                    quiet,
                )
            }
            _ => return Ok(None),
        };
        let overtaken = self.release.history.newest().filter(|_| self.state == State::Overtaken).map(|newest| {
            let message = format!(
                "release {release} has changed since that run, and its revision {} would go back too",
                newest.number
            );
            Finding::new(
                Code::PlanOutdated,
                message,
                format!("choose the others with --only; {} anyway", self.by_hand()),
            )
        });
        let recipe = Recipe::Rollback(Rollback { target, store: store.clone(), options }.into());
        Ok(Some(Prepared {
            findings: Vec::from_iter(overtaken),
            ..Prepared::new(self.member, self.release.clone(), vec![recipe])
        }))
    }
}

/// Adds blockers for what the rollbacks would do to the releases that stay.
fn guard(stack: &mut StackPlan, all: &[Candidate], mut doubt: Option<Finding>) {
    let staying: Vec<_> = all.iter().filter(|it| !(it.is_chosen && it.goes_back())).collect();
    for planned in &mut stack.releases {
        let (release, version) = (&planned.release.clone(), planned.target().to_owned());
        let plan = &mut planned.steps[0].plan;
        // It would go back without objects that another release keeps.
        for finding in plan
            .findings
            .iter_mut()
            .filter(|it| it.code == Code::NotRestored && it.message.contains("belongs to release"))
        {
            finding.severity = Severity::Blocker;
            finding.hint = "take that release back too; --allow not-restored goes back without the object".into();
        }
        for other in staying.iter().filter(|it| it.member.release() != release) {
            let name = other.member.release();
            let former = HashSet::<_>::from_iter(other.former_objects().iter().map(Target::id));
            let lost = plan.preview.changes.iter().filter(|it| it.action == Action::Delete && former.contains(&it.id));
            let lost: Vec<_> = lost.map(|it| it.id.clone()).collect();
            if !lost.is_empty() {
                let message =
                    format!("what came from release {name} would be deleted, since that stays: {}", some_of(&lost, 5));
                plan.findings
                    .insert(0, Finding::new(Code::DataDeleted, message, "take the two back together").about(&lost));
            }
            let asked = other.member.requires.iter().filter(|it| it.subject == Subject::Release(release.clone()));
            let held = asked.filter(|it| planned.from.as_ref().is_some_and(|from| it.admits(from)));
            // The file speaks of the versions that the run was to bring.
            let binding = held.filter(|_| !matches!(other.state, State::AsBefore | State::Absent));
            let unmet = binding.filter_map(|it| it.judge(name, Some(&version), "would go back to"));
            plan.findings
                .splice(0..0, unmet.map(|it| it.with_hint(format!("take {name} back first, or uninstall it"))));
        }
        plan.findings.splice(0..0, doubt.take());
        plan.waive(&planned.waivers);
    }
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
            ("fixed by hand", &[5], 6, (6, Deployed), Overtaken),
            ("upgraded by Helm", &[], 6, (6, Deployed), State::Unknown),
        ] {
            assert_eq!(classify(written, (now, 4), newest), expected, "{story}");
        }
    }
}
