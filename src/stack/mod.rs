//! Several releases, and several versions of each, upgraded in order. Each step is a plan for the one runner.

pub mod config;
mod format;
pub mod gitops;
pub mod inventory;
mod last_run;
mod layer;
mod mark;
mod order;
mod passing;
mod planner;
mod prepare;
mod recipe;
mod requirement;
mod rollback;
mod run;
mod walk;

pub use prepare::{Member, other_version, plan_stack};
use recipe::{Recipe, Upgrade};
pub use requirement::{Requirement, Subject};
pub use rollback::plan_rollback;
pub use run::{Observer, OnFailure, ReleaseResult, ReleaseRun, StackRunner};
pub use walk::StepSize;

use crate::cluster::View;
use crate::helm::Release;
use crate::ops::release::{Pass, ReleaseState};
use crate::plan::{Finding, Plan, Waivers};
use crate::{Error, Result};

#[derive(Default)]
pub struct StackPlan {
    /// Each comes after all that it waits for.
    pub releases: Vec<ReleasePlan>,
    /// Those that could not be planned. With any, the plan is only for reading.
    pub refused: Vec<(Release, Error)>,
    /// The one that its files are bound to.
    pub context: Option<String>,
    /// Those of a controller's that chartup cannot reproduce. Each has a finding.
    pub unchecked: Vec<Release>,
    /// Of no release in it.
    pub findings: Vec<Finding>,
    pub remarks: Vec<String>,
}

/// One release's way to its target.
pub struct ReleasePlan {
    pub release: Release,
    /// The installed chart's version.
    pub from: Option<String>,
    /// The releases that it waits for.
    pub after: Vec<Release>,
    pub requires: Vec<Requirement>,
    pub waivers: Waivers,
    /// The objects that it gives to other releases, or takes from them.
    pub passes: Vec<Pass>,
    /// At least one.
    pub steps: Vec<VersionStep>,
}

/// One upgrade.
pub struct VersionStep {
    pub version: String,
    pub plan: Plan,
    /// With this, `plan` is only a forecast.
    pub later: Option<Later>,
}

/// For a step that can only be planned when its turn comes.
pub struct Later {
    pub why: String,
    /// The API groups that an earlier release's operator is to bring, or change.
    pub groups: Vec<String>,
    recipe: Recipe,
}

fn blame(release: &Release, place: Option<&str>, error: Error) -> Error {
    match place {
        Some(place) => error.context(format!("{place}: {release}")),
        None => error,
    }
}

impl ReleasePlan {
    fn with_passes(&self, state: ReleaseState) -> ReleaseState {
        ReleaseState { passes: self.passes.clone(), ..state }
    }

    /// The one that it has before the run.
    fn good_revision(&self) -> Option<u32> {
        self.steps.first()?.plan.releases.first()?.good
    }

    pub fn target(&self) -> &str {
        self.steps.last().map_or("", |step| &step.version)
    }

    pub fn has_changes(&self) -> bool {
        self.steps.iter().any(|step| step.plan.has_changes())
    }

    pub fn is_blocked(&self) -> bool {
        self.steps.iter().any(|step| step.plan.is_blocked())
    }
}

impl StackPlan {
    fn refuse(&mut self, release: &Release, place: Option<&str>, error: Error) {
        self.refused.push((release.clone(), blame(release, place, error)));
    }

    /// It names each release that has one, so that a file is not fixed one run at a time.
    pub fn error(&self) -> Option<Error> {
        let messages: Vec<_> = self.refused.iter().map(|(_, error)| error.to_string()).collect();
        self.refused.first().map(|(_, first)| first.clone().with_message(messages.join("\n")))
    }

    /// Takes secret values out of all that is for showing.
    pub fn finish(&mut self, show_secrets: bool) {
        for step in self.releases.iter_mut().flat_map(|planned| &mut planned.steps) {
            step.plan = step.plan.clone().finish(show_secrets);
        }
    }

    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.releases
            .iter()
            .flat_map(|planned| &planned.steps)
            .flat_map(|step| step.plan.findings())
            .chain(&self.findings)
    }

    pub fn is_blocked(&self) -> bool {
        self.findings().any(Finding::blocks)
    }

    pub fn has_changes(&self) -> bool {
        self.releases.iter().any(ReleasePlan::has_changes)
    }

    /// For a saved one: finds all that has changed since, before any release is touched.
    pub async fn recheck(&mut self, view: &View, waivers: &Waivers, show_secrets: bool) -> Result<()> {
        let unmet = requirement::unmet(view, self).await?;
        for (planned, unmet) in self.releases.iter_mut().zip(unmet) {
            planned.waivers.extend(waivers.iter().cloned());
            let Some(first) = planned.steps.first_mut().map(|step| &mut step.plan) else { continue };
            crate::ops::release::recheck(view, first).await?;
            let outdated = crate::runner::preflight(view, first).await?;
            first.add_new([unmet, outdated].concat());
            planned.steps.iter_mut().for_each(|step| step.plan.waive(&planned.waivers));
        }
        self.finish(show_secrets);
        Ok(())
    }
}
