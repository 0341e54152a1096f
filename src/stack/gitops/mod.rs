//! HelmReleases and Applications as one more input to the planner. Their plans are only for reading.

mod argo;
mod checkout;
mod flux;
mod input;
mod subjects;
mod wording;

use futures::{StreamExt, stream};
use helmchart::Chart;
use helmchart::source::ChartRef;
use input::Lookup;
pub use input::read;
use serde_json::Value;
use subjects::{is_helm_release, release_of, subjects};
use wording::as_its_own;

use super::planner::{Prepared, plan_in_order};
use super::recipe::{Recipe, Upgrade};
use super::{Member, ReleasePlan, StackPlan, VersionStep, order};
use crate::base::text::some_of;
use crate::cluster::{Identity, View};
use crate::gitops::{Controller, Managers};
use crate::helm::{History, Release};
use crate::object::{Fields, ObjectId};
use crate::ops::release::{ReleaseState, UpgradeRequest};
use crate::plan::{Finding, OnFailure, Operation, Plan, Settings, Severity};
use crate::{Error, Result};

const RESOLVED_AT_ONCE: usize = 16;

pub struct GitOps<'a> {
    pub objects: Vec<Value>,
    /// For those that name none, unless the cluster has just one of their name.
    pub namespace: String,
    /// The names of those to plan, or none for all.
    pub only: &'a [String],
    /// Lays the command's flags over a request.
    pub adjust: &'a (dyn Fn(&mut UpgradeRequest) + Sync),
}

enum Resolution {
    Unchanged {
        release: Release,
        version: String,
        findings: Vec<Finding>,
    },
    Upgrade(Box<Prepared>),
    /// The controller would fail too.
    Refused(Release, Error),
    NotHelm,
}

struct Planner<'a> {
    lookup: Lookup<'a>,
    identity: Identity,
    adjust: &'a (dyn Fn(&mut UpgradeRequest) + Sync),
}

pub async fn plan_gitops(view: &View, asked: &GitOps<'_>) -> Result<StackPlan> {
    let (identity, discovery) = futures::try_join!(view.identity(), async { Ok(view.discover().await?) })?;
    let managers = Managers::read(view, &discovery).await;
    let lookup = Lookup { view, discovery: &discovery, input: &asked.objects };
    let live: Vec<_> = managers.helm_releases.iter().chain(&managers.applications).flatten().collect();
    let (subjects, mut findings) = subjects(asked, lookup, &live)?;
    if let Err(error) = &managers.helm_releases {
        findings.push(Finding::not_checked("HelmReleases outside the input that read its sources or values", error));
    }
    let planner = &Planner { lookup, identity, adjust: asked.adjust };
    let resolve = async |subject: &Value| {
        let id = ObjectId::of(subject);
        let listed = live.iter().find(|it| ObjectId::of(it) == id).map(|it| Ok(Some((*it).clone())));
        planner.resolve(subject, if let Some(found) = listed { found } else { lookup.live(&id).await }).await
    };
    let results: Vec<_> = stream::iter(&subjects).map(&resolve).buffered(RESOLVED_AT_ONCE).collect().await;

    let (mut rest, mut upgrades, mut others) = (StackPlan::default(), Vec::new(), Vec::new());
    for (subject, result) in subjects.iter().zip(results) {
        match result {
            Ok(Resolution::Unchanged { release, version, findings }) => {
                rest.releases.push(planner.unchanged(release, version, findings))
            }
            Ok(Resolution::Upgrade(prepared)) => {
                upgrades.push((subject, Prepared { place: Some(ObjectId::of(subject).to_string()), ..*prepared }))
            }
            Ok(Resolution::Refused(release, error)) => {
                rest.refuse(&release, Some(&ObjectId::of(subject).to_string()), error)
            }
            Ok(Resolution::NotHelm) => others.push(ObjectId::of(subject)),
            Err(finding) => {
                rest.unchecked.push(release_of(subject));
                findings.push(finding);
            }
        }
    }
    if !others.is_empty() {
        findings.push(Finding::not_checked(some_of(&others, 10), "no source is a Helm chart").about(&others));
    }
    let controllers: Vec<_> =
        upgrades.iter().map(|(_, it)| (it.release().clone(), it.state.controller.clone())).collect();
    let mut stack = plan_in_order(view, in_order(upgrades)).await;
    for planned in &mut stack.releases {
        let controller =
            controllers.iter().find(|(release, _)| *release == planned.release).and_then(|(_, it)| it.as_ref());
        controller.into_iter().zip(&mut planned.steps).for_each(|(controller, step)| as_its_own(step, controller));
    }
    stack.releases.extend(rest.releases);
    stack.refused.extend(rest.refused);
    planner
        .request(Release::at("", "", Default::default()), ChartRef::default())
        .options
        .waivers()
        .within(&asked.namespace)
        .mark(&mut findings);
    findings.sort_by_key(|finding| finding.severity);
    Ok(StackPlan { unchecked: rest.unchecked, findings, ..stack })
}

/// By `dependsOn`, and by sync wave.
fn in_order(mut all: Vec<(&Value, Prepared)>) -> Vec<Prepared> {
    all.sort_by_key(|(subject, _)| subject.annotation("argocd.argoproj.io/sync-wave").parse::<i64>().unwrap_or(0));
    let ids: Vec<_> = all.iter().map(|(subject, _)| ObjectId::of(subject)).collect();
    let awaited = |(subject, _): &(&Value, Prepared)| {
        let named = |it: &Value| {
            ObjectId::new(
                subject.group(),
                subject.kind(),
                it["namespace"].as_str().unwrap_or(subject.namespace()),
                it.text("/name"),
            )
        };
        order::positions(&ids, &Vec::from_iter(subject.items("/spec/dependsOn").iter().map(named)))
    };
    let waits_for: Vec<_> = all.iter().map(awaited).collect();
    let releases: Vec<_> = all.iter().map(|(_, it)| it.release().clone()).collect();
    let order = order::sorted(&waits_for).unwrap_or_else(|_| (0..all.len()).collect());
    let with_needs = |(at, (_, prepared)): (usize, (&Value, Prepared))| {
        (
            at,
            Prepared {
                after: Vec::from_iter(waits_for[at].iter().map(|it: &usize| releases[*it].clone())),
                ..prepared
            },
        )
    };
    let mut all: Vec<(usize, _)> = all.into_iter().enumerate().map(with_needs).collect();
    all.sort_by_key(|(at, _)| order.iter().position(|it| it == at));
    all.into_iter().map(|(_, prepared)| prepared).collect()
}

impl Planner<'_> {
    /// One that cannot be resolved stops the merge only if the input changes it.
    async fn resolve(&self, subject: &Value, live: Result<Option<Value>>) -> Result<Resolution, Finding> {
        let (error, is_changed) = match (&live, is_helm_release(subject)) {
            (Err(error), _) => (error.clone(), true),
            (Ok(live), true) => match flux::resolve(self, subject, live.as_ref()).await {
                Ok(resolution) => return Ok(resolution),
                Err(error) => (
                    error,
                    if let Some(live) = live { flux::is_changed(self.lookup, subject, live).await } else { false },
                ),
            },
            (Ok(live), false) => match argo::resolve(self, subject, live.as_ref()).await {
                Ok(resolution) => return Ok(resolution),
                Err(error) => (error, live.as_ref().is_some_and(|live| argo::is_changed(subject, live))),
            },
        };
        let id = ObjectId::of(subject);
        let finding = Finding::not_checked(&id, error).about([&id]).at(Severity::Warning);
        Err(if is_changed {
            finding.with_hint("the input changes it").at(Severity::Blocker).or_waive("lets it pass", "")
        } else {
            finding
        })
    }

    fn request(&self, release: Release, chart: ChartRef) -> UpgradeRequest {
        let is_given = |it: &Value| it.kind() == "Namespace" && it.name() == release.home();
        let create_namespace = self.lookup.input.iter().any(is_given);
        let mut request = UpgradeRequest {
            chart,
            install: true,
            reset_values: true,
            create_namespace,
            ..UpgradeRequest::new(release, "")
        };
        (self.adjust)(&mut request);
        request.options.wait = false;
        request
    }

    /// That of a release with no revision.
    fn state(&self, release: &Release, controller: Controller) -> ReleaseState {
        let history = History::new(release.clone(), Vec::new());
        ReleaseState {
            controller: Some(controller),
            ..ReleaseState::new(self.identity.clone(), self.lookup.discovery.clone(), history, Vec::new())
        }
    }

    fn upgrade(
        &self,
        request: UpgradeRequest,
        state: ReleaseState,
        chart: Chart,
        findings: Vec<Finding>,
    ) -> Resolution {
        let member = Member::new(request.clone());
        let recipe = Recipe::Upgrade(
            Upgrade { chart: chart.into(), request, refuses_jumps: false, skips_restart: false }.into(),
        );
        Resolution::Upgrade(Prepared { findings, ..Prepared::new(&member, state, vec![recipe]) }.into())
    }

    fn unchanged(&self, release: Release, version: String, findings: Vec<Finding>) -> ReleasePlan {
        let settings = Settings { on_failure: OnFailure::GoOn, ..Settings::default() };
        let plan = Plan {
            findings,
            ..Plan::new(Operation::Upgrade, format!("Release {release}"), self.identity.clone(), settings)
        };
        let (after, requires, waivers, passes) = Default::default();
        ReleasePlan {
            release,
            from: Some(version.clone()),
            after,
            requires,
            waivers,
            passes,
            steps: vec![VersionStep { version, plan, later: None }],
        }
    }
}
