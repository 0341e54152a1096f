//! Plans a backup: a plan with no step, which the runner backs up for like any other.

use crate::base::text::some_of;
use crate::cluster::View;
use crate::crd::{names_in_groups, policy};
use crate::helm::Release;
use crate::helm::manifest::{crd_names, placed_objects};
use crate::plan::{Finding, OnFailure, Operation, Plan, Settings};
use crate::{Error, Result};

/// What to back up.
#[derive(Debug, Default)]
pub struct Subject {
    pub release: Option<Release>,
    pub groups: Vec<String>,
    pub all_crds: bool,
}

pub async fn plan_backup(view: &View, subject: &Subject) -> Result<Plan> {
    let mut names: Vec<_> = subject
        .release
        .iter()
        .map(|release| format!("release {release}"))
        .chain(subject.groups.iter().cloned())
        .collect();
    names.extend(subject.all_crds.then(|| "all CRDs".into()));
    let settings = Settings { on_failure: OnFailure::GoOn, ..Settings::default() };
    let mut plan =
        Plan::new(Operation::Backup, format!("Back up {}", some_of(names, 5)), view.identity().await?, settings);
    let mut groups = subject.groups.clone();
    if let Some(release) = &subject.release {
        let (history, discovery) = (release.existing_history(view).await?, view.discover().await?);
        plan.backup_objects.extend(history.revisions.iter().map(|revision| release.record_target(revision.number)));
        for revision in history.present() {
            let record = release.record(view, revision.number).await?;
            plan.backup_objects
                .extend(placed_objects(&record, release, &discovery)?.into_iter().map(|placed| placed.target));
            plan.backup_crds.extend(crd_names(&record));
            groups.extend(
                policy::known(record.chart_name())
                    .iter()
                    .flat_map(|known| known.groups)
                    .map(|group| (*group).to_owned()),
            );
            // Helm stores no subchart, so their crds/ can only be guessed at from the kinds that the release renders.
            let guessed = plan
                .backup_objects
                .iter()
                .map(|target| target.resource.group.clone())
                .filter(|group| !crate::object::is_built_in(group));
            if record.crd_names().next().is_none()
                && !crate::object::Fields::items(record.metadata(), "/dependencies").is_empty()
            {
                groups.extend(guessed);
                let why = "Helm's record does not hold them; the API groups that the release renders objects of are backed up";
                plan.findings
                    .push(Finding::not_checked("CRDs in subcharts' crds/", why).with_hint("name others with --group"));
            }
        }
    }
    plan.findings.dedup();
    plan.backup_crds.extend(names_in_groups(view, Some(&groups[..]).filter(|_| !subject.all_crds)).await?);
    let has_crd = |group: &&String| {
        plan.backup_crds.iter().any(|name| name.split_once('.').is_some_and(|(_, its)| its == *group))
    };
    if let Some(empty) = subject.groups.iter().find(|group| !has_crd(group)) {
        return Err(Error::new(format!("the cluster has no CRD in API group {empty:?}"))
            .with_hint("`kubectl get crd` shows them, as PLURAL.GROUP"));
    }
    Ok(plan)
}
