//! Several releases, and several versions of each, upgraded in order. Each step is a plan for the one runner.

pub mod config;
mod format;
pub mod inventory;
mod layer;
mod order;
mod planner;
mod requirement;
mod run;
mod upgrade;
mod walk;

pub use planner::{Member, plan_stack};
pub use requirement::{Requirement, Subject};
pub use run::{Observer, OnFailure, ReleaseResult, ReleaseRun, StackRunner};
pub use upgrade::Upgrade;
pub use walk::StepSize;

use crate::Result;
use crate::cluster::View;
use crate::helm::Release;
use crate::plan::{Finding, Plan, Waivers};

pub struct StackPlan {
    /// Each comes after all that it waits for.
    pub releases: Vec<ReleasePlan>,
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
    pub upgrade: Upgrade,
}

impl ReleasePlan {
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
    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.releases.iter().flat_map(|planned| &planned.steps).flat_map(|step| step.plan.findings())
    }

    pub fn is_blocked(&self) -> bool {
        self.releases.iter().any(ReleasePlan::is_blocked)
    }

    pub fn has_changes(&self) -> bool {
        self.releases.iter().any(ReleasePlan::has_changes)
    }

    /// For a saved one: finds all that has changed since, before any release is touched.
    pub async fn recheck(&mut self, view: &View, waivers: &Waivers, show_secrets: bool) -> Result<()> {
        let unmet = requirement::unmet(view, &self.releases).await?;
        for (planned, unmet) in self.releases.iter_mut().zip(unmet) {
            planned.waivers.extend(waivers.iter().cloned());
            let Some(first) = planned.steps.first_mut().map(|step| &mut step.plan) else { continue };
            crate::ops::release::recheck(view, first).await?;
            let outdated = crate::runner::preflight(view, first).await?;
            first.add_new([unmet, outdated].concat());
            for step in &mut planned.steps {
                step.plan.waive(&planned.waivers);
                step.plan = step.plan.clone().finish(show_secrets);
            }
        }
        Ok(())
    }
}
