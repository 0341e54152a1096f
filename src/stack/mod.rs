//! Several releases, and several versions of each, upgraded in order. Each step is a plan for the one runner.

mod conduct;
pub mod config;
pub mod inventory;
mod order;
mod planner;
mod recipe;
mod requirement;
mod walk;

use std::path::Path;

pub use conduct::{Conductor, Fate, Observer, OnFailure, Record};
pub use planner::{Member, plan_stack};
pub use recipe::Recipe;
pub use requirement::{Requirement, Subject};
use serde::{Deserialize, Serialize};
pub use walk::Stride;

use crate::Result;
use crate::cluster::Cluster;
use crate::plan::{Code, Envelope, Finding, Plan};
use crate::release::Release;

const SAVED: Envelope = Envelope { key: "chartup-stack-plan", format: 1 };

#[derive(Serialize, Deserialize)]
pub struct Strategy {
    /// Each comes after all that it waits for.
    pub courses: Vec<Course>,
}

/// One release's way to its target.
#[derive(Serialize, Deserialize)]
pub struct Course {
    pub release: Release,
    /// The installed chart's version.
    pub from: Option<String>,
    /// The releases that it waits for.
    pub after: Vec<Release>,
    pub requires: Vec<Requirement>,
    pub allow: Vec<Code>,
    /// At least one.
    pub legs: Vec<Leg>,
}

/// One upgrade.
#[derive(Serialize, Deserialize)]
pub struct Leg {
    pub version: String,
    pub plan: Plan,
    /// With this, `plan` is only a forecast.
    pub later: Option<Later>,
}

/// For a step that can only be planned when its turn comes.
#[derive(Serialize, Deserialize)]
pub struct Later {
    pub why: String,
    pub recipe: Recipe,
}

impl Course {
    pub fn target(&self) -> &str {
        self.legs.last().map_or("", |leg| &leg.version)
    }

    pub fn has_changes(&self) -> bool {
        self.legs.iter().any(|leg| leg.plan.has_changes())
    }

    pub fn is_blocked(&self) -> bool {
        self.legs.iter().any(|leg| leg.plan.is_blocked())
    }
}

impl Strategy {
    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.courses.iter().flat_map(|course| &course.legs).flat_map(|leg| leg.plan.findings())
    }

    pub fn is_blocked(&self) -> bool {
        self.courses.iter().any(Course::is_blocked)
    }

    pub fn has_changes(&self) -> bool {
        self.courses.iter().any(Course::has_changes)
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        SAVED.write(path, self)
    }

    /// `None` for a file that is no stack's plan.
    pub fn load(path: &Path) -> Result<Option<Self>> {
        SAVED.read(path)
    }

    /// For a saved one: finds all that has changed since, before any release is touched.
    pub async fn recheck(&mut self, cluster: &Cluster, allow: &[Code], show_secrets: bool) -> Result<()> {
        let unmet = requirement::unmet(cluster, &self.courses).await?;
        for (course, unmet) in self.courses.iter_mut().zip(unmet) {
            course.allow.extend(allow);
            let Some(first) = course.legs.first_mut().map(|leg| &mut leg.plan) else { continue };
            crate::upgrade::recheck(cluster, first).await?;
            let outdated = crate::run::preflight(cluster, first).await?;
            first.add_new([unmet, outdated].concat());
            for leg in &mut course.legs {
                leg.plan.allow(&course.allow);
                leg.plan = leg.plan.clone().finish(show_secrets);
            }
        }
        Ok(())
    }
}
