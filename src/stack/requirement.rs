//! `requires`: a version that another release, or Kubernetes, must have.

use serde::{Deserialize, Serialize};

use super::config::Config;
use super::{ReleasePlan, StackPlan};
use crate::Result;
use crate::cluster::View;
use crate::helm::Release;
use crate::object::KubeVersion;
use crate::plan::{Code, Finding};

const ANY: &str = ">=0.0.0-0";

#[derive(Debug, Clone)]
pub struct Requirement {
    pub subject: Subject,
    /// A constraint.
    pub version: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Subject {
    Kubernetes,
    Release(Release),
}

impl Requirement {
    pub fn any_version_of(release: Release) -> Self {
        Self { subject: Subject::Release(release), version: ANY.into() }
    }

    /// Judges the subject's version, which is `None` for a release that is not deployed. `when` reads on from the
    /// subject's name, as in `is at`.
    pub fn judge(&self, of: &Release, version: Option<&str>, when: &str) -> Option<Finding> {
        let (name, hint) = match &self.subject {
            Subject::Kubernetes => {
                ("Kubernetes".into(), "choose another version of one of the two, or change `requires`")
            }
            Subject::Release(release) => {
                (format!("release {release}"), "bring that release there first, or change `requires`")
            }
        };
        let state = match version {
            Some(version) if self.admits(version) => return None,
            Some(version) => format!("{when} {version}"),
            None => "is not deployed".into(),
        };
        let wanted = if self.version == ANY { String::new() } else { format!(" {}", self.version) };
        let message = format!("{of} requires {name}{wanted}, which {state}");
        Some(Finding::new(Code::RequirementUnmet, message, hint))
    }

    pub fn admits(&self, version: &str) -> bool {
        // A provider's suffix, as in v1.30.2-gke.100, marks no pre-release.
        let version =
            if self.subject == Subject::Kubernetes { version.split('-').next().unwrap_or(version) } else { version };
        helmchart::semver::satisfies(version, &self.version)
    }

    /// Judges the cluster as it is. A version that cannot be read does not meet it.
    pub async fn check(&self, view: &View, of: &Release) -> Result<Option<Finding>> {
        let version = match &self.subject {
            Subject::Kubernetes => Some(view.server_version().await?),
            Subject::Release(release) => match release.history(view).await?.deployed() {
                Some(deployed) => Some(release.record(view, deployed.number).await?.chart_version().to_owned()),
                None => None,
            },
        };
        Ok(self.judge(of, version.as_deref(), "is at"))
    }
}

/// For each release, the requirements that will not hold when its turn comes, or at the end.
pub async fn unmet(view: &View, StackPlan { releases, refused, .. }: &StackPlan) -> Result<Vec<Vec<Finding>>> {
    let is_unplanned =
        |it: &Requirement| refused.iter().any(|(other, _)| it.subject == Subject::Release(other.clone()));
    let mut all = Vec::new();
    for planned in releases {
        let mut findings = Vec::new();
        for requirement in planned.requires.iter().filter(|it| !is_unplanned(it)) {
            let is_it = |other: &&ReleasePlan| requirement.subject == Subject::Release(other.release.clone());
            let member = releases.iter().filter(|other| other.release != planned.release).find(is_it);
            let at_end =
                member.and_then(|other| requirement.judge(&planned.release, Some(other.target()), "is to be at"));
            findings.extend(match member {
                Some(other) if at_end.is_some() || planned.after.contains(&other.release) => at_end,
                _ => requirement.check(view, &planned.release).await?,
            });
        }
        all.push(findings);
    }
    Ok(all)
}

impl Config {
    /// The requirements that would not hold with the releases as they are, and Kubernetes at `target`.
    pub async fn unmet_at(&self, view: &View, target: &KubeVersion) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (of, requirement) in
            self.entries.iter().flat_map(|entry| entry.requires.iter().map(|it| (entry.release(), it)))
        {
            findings.extend(match requirement.subject {
                Subject::Kubernetes => requirement.judge(of, Some(&target.to_string()), "is to be at"),
                Subject::Release(_) => requirement
                    .check(view, of)
                    .await
                    .unwrap_or_else(|error| Some(Finding::not_checked(format!("what {of} requires"), error))),
            });
        }
        findings
    }
}
