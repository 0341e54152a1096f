//! Plans that take a release to another revision: upgrades, installs and rollbacks.

mod build;
mod checks;
pub mod compare;
mod describe;
mod generated;
mod hints;
mod patches;
mod recheck;
mod render;
mod request;
mod restarts;
pub mod rollback;
pub mod steps;
mod survey;
mod transition;
pub mod undo;
mod upgrade_notes;
mod values;

use std::sync::Arc;

pub use checks::{health_of_need, version_step};
use helmchart::Chart;
use helmchart::source::ChartRef;
pub use patches::patches;
pub use recheck::recheck;
use render::Renderer;
pub use request::{ChangeOptions, UpgradeRequest, ValueRule};
pub use restarts::only_restarts;
pub use survey::Survey;
pub use transition::{Donor, Goal, Pass, ReleaseState, Transition};
use values::numbers::Numbers;
pub use values::{Loaded, Note, Origins, comparable, has_key, split_renaming};

use crate::Result;
use crate::base::threads::blocking;
use crate::cluster::{Discovery, Identity, View};
use crate::helm::{History, Record, Release, Status};
use crate::plan::{Operation, Plan};
use crate::runner::Event;

pub async fn plan_upgrade(view: &View, request: &UpgradeRequest) -> Result<Plan> {
    let (state, chart) = futures::try_join!(ReleaseState::read(view, &request.release), fetch(request))?;
    plan_from(view, request, &state, chart).await
}

pub async fn plan_from(view: &View, request: &UpgradeRequest, state: &ReleaseState, chart: Arc<Chart>) -> Result<Plan> {
    if !state.history.is_installed() && !request.install {
        return Err(request.release.not_found(view, " To install it, add --install.").await);
    }
    let goal = goal(view, request, state, chart).await?;
    Transition::plan(view, state, &goal, &request.options).await
}

/// Renders the chart into the revision that is wanted.
pub async fn goal(view: &View, request: &UpgradeRequest, state: &ReleaseState, chart: Arc<Chart>) -> Result<Goal> {
    let (base, request) = (
        state.base(),
        &UpgradeRequest { release: request.release.with_home(state.release().home()), ..request.clone() },
    );
    let dialect = request.dialect.or(base.map(Record::dialect)).unwrap_or_default();
    let values = values::resolve(view, request, state, dialect).await?;
    let chart = match base.filter(|_| request.options.value_rule == ValueRule::Reuse && !request.reset_values) {
        Some(base) => {
            chart.with_defaults(&helmchart::values::coalesce(&base.defaults(), &base.config(), dialect)).into()
        }
        None => chart,
    };
    let mut findings = checks::versions(base, &chart, &state.discovery);
    let renderer = Renderer::new(view, request.clone(), state, chart, values.config.clone(), dialect);
    let mut rendering = match renderer.clone().render(Numbers::of(&values, base)?).await {
        Ok(rendering) => rendering,
        Err(error) => {
            let error = if request.options.show_secrets { error } else { values.without_secrets(error) };
            return Err(values::explain(error, &values, &renderer, state).await);
        }
    };
    let kept = match &state.controller {
        None => generated::keep(view, state, &mut rendering).await?,
        Some(controller) => {
            let lost = generated::regenerated_keys(view, state, &rendering).await?;
            controller.post_render(&mut rendering.rendered)?;
            rendering.crds.retain(|crd| {
                !rendering.rendered.crds.is_empty()
                    && (controller.argo().is_some() || crate::object::ObjectId::of(crd).is_crd())
            });
            lost
        }
    };
    findings.extend(kept.findings);

    let (operation, status, story) = match base {
        Some(_) => (Operation::Upgrade, Status::PendingUpgrade, "Preparing upgrade"),
        None => (Operation::Install, Status::PendingInstall, "Initial install underway"),
    };
    let mut record =
        Record::new(&request.release, &rendering.rendered, rendering.renderer.config.clone(), dialect, base);
    record.set_post_rendered(request.post_renderer.is_some());
    record.set_server_side(request.options.server_side);
    values.note.write(&mut record);
    record.set_crd_names(rendering.crds.iter().map(|crd| crate::object::Fields::name(crd).to_owned()).collect());
    record.labels.extend(request.labels.clone());
    record.labels.retain(|_, value| value != "null");
    let record = record.into_revision(state.history.next_number(), status, story);
    let record = record.keeping_crds(base.map(Record::kept_crds).unwrap_or_default())?;

    Ok(Goal {
        description: request.description.clone(),
        create_namespace: request.create_namespace,
        charts: rendering.rendered.charts,
        findings,
        remarks: values.remarks.clone(),
        values: Some(values),
        regenerated: kept.regenerated,
        regenerated_keys: kept.regenerated_keys,
        renderer: Some(rendering.renderer),
        ..Goal::new(operation, record, rendering.crds)
    })
}

pub async fn fetch(request: &UpgradeRequest) -> Result<Arc<Chart>> {
    use helmchart::source::Progress;
    let (reference, on_event): (ChartRef, _) = (request.chart.clone(), request.on_event.clone());
    let report = move |progress| match progress {
        Progress::Downloading { url, received, .. } => {
            on_event(Event::Waiting(vec![format!("{url}: {} KiB", received >> 10)]))
        }
        Progress::Retrying { url, reason } => on_event(Event::Warning(format!("trying {url} again: {reason}"))),
    };
    blocking(move || Ok(helmchart::source::fetch(&reference, &report)?.into())).await
}

impl ReleaseState {
    pub async fn read(view: &View, release: &Release) -> Result<Self> {
        let discovery = async { Result::<Discovery>::Ok(view.discover().await?) };
        let may_do_all = async { Ok(view.may_do_all().await.is_ok_and(|may| may)) };
        let (discovery, identity, (history, present), may_do_all) =
            futures::try_join!(discovery, view.identity(), release.present(view), may_do_all)?;
        Ok(Self { may_do_all, ..Self::new(identity, discovery, history, present) })
    }

    pub fn new(identity: Identity, discovery: Discovery, history: History, present: Vec<Record>) -> Self {
        Self {
            identity,
            discovery,
            history,
            present,
            donor: None,
            passes: Vec::new(),
            chart: None,
            controller: None,
            may_do_all: false,
        }
    }
}
