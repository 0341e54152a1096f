//! Plans that take a release to another revision: upgrades, installs and rollbacks.

mod build;
mod checks;
mod describe;
mod foresight;
mod options;
mod recheck;
mod recover;
mod regenerated;
mod render;
mod rollback;
mod survey;
mod transition;
mod values;

use std::sync::Arc;

pub(crate) use checks::{busy, version_step};
pub(crate) use foresight::Foresight;
use futures::future::try_join_all;
use helmchart::Chart;
use helmchart::source::ChartRef;
pub use options::{ChangeOptions, HealthGate, UpgradeRequest};
pub use recheck::recheck;
pub(crate) use recover::{Casualty, casualties, plan_recovery};
pub(crate) use regenerated::only_regenerates;
pub use rollback::plan_rollback;
pub(crate) use survey::{Survey, crd_names, placed_objects};
pub(crate) use transition::{Donor, Goal, Standing, plan_amended};
pub(crate) use values::{comparable, has_key};

use crate::Result;
use crate::cluster::{Cluster, Discovery, Identity};
use crate::error::blocking;

use crate::plan::{Operation, Plan};
use crate::release::{History, Record, Release, Status};
use crate::run::Event;

/// Works out what an upgrade would do. Writes nothing but dry runs.
///
/// # Errors
/// If the cluster, the release or the chart cannot be read, or the chart cannot be rendered.
pub async fn plan_upgrade(cluster: &Cluster, request: &UpgradeRequest) -> Result<Plan> {
    let (standing, chart) = futures::try_join!(Standing::read(cluster, &request.release), fetch(request))?;
    plan_from(cluster, request, &standing, chart).await
}

pub(crate) async fn plan_from(
    cluster: &Cluster,
    request: &UpgradeRequest,
    standing: &Standing,
    chart: Arc<Chart>,
) -> Result<Plan> {
    if !standing.history.is_installed() && !request.install {
        return Err(request.release.not_found(cluster, " To install it, add --install.").await);
    }
    let goal = goal(cluster, request, standing, chart).await?;
    Ok(transition::plan(cluster, standing, goal, &request.options).await?.finish(request.options.show_secrets))
}

/// Renders the chart into the revision that is wanted.
pub(crate) async fn goal(
    cluster: &Cluster,
    request: &UpgradeRequest,
    standing: &Standing,
    chart: Arc<Chart>,
) -> Result<Goal> {
    let base = standing.base();
    let dialect = request.dialect.or(base.map(Record::dialect)).unwrap_or_default();
    let values = values::resolve(cluster, request, standing, dialect).await?;
    let mut findings = checks::versions(base, &chart, &standing.discovery);
    let rendering = render::render(cluster, request, standing, chart, &values, dialect).await?;
    findings.extend(values::findings(&values, &rendering.config, &rendering.rendered));

    let (operation, status, story) = match base {
        Some(_) => (Operation::Upgrade, Status::PendingUpgrade, "Preparing upgrade"),
        None => (Operation::Install, Status::PendingInstall, "Initial install underway"),
    };
    let mut record = Record::new(&request.release, &rendering.rendered, rendering.config, dialect, base);
    record.set_crd_names(rendering.crds.iter().map(|crd| crate::object::Fields::name(crd).to_owned()).collect());
    record.labels.extend(request.labels.clone());
    record.labels.retain(|_, value| value != "null");
    let record = record.reissued(standing.history.next_number(), status, story);

    Ok(Goal {
        description: request.description.clone(),
        create_namespace: request.create_namespace,
        charts: rendering.rendered.charts,
        findings,
        remarks: values.remarks,
        ..Goal::new(operation, record, rendering.crds)
    })
}

pub(crate) async fn fetch(request: &UpgradeRequest) -> Result<Arc<Chart>> {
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

impl Standing {
    pub async fn read(cluster: &Cluster, release: &Release) -> Result<Self> {
        let records = async {
            let history: History = release.history(cluster).await?;
            let present =
                try_join_all(history.present().iter().map(|revision| release.record(cluster, revision.number))).await?;
            Ok((history, present))
        };
        let discovery = async { Result::<Discovery>::Ok(cluster.discover().await?) };
        let (discovery, identity, (history, present)): (_, Identity, _) =
            futures::try_join!(discovery, cluster.identity(), records)?;
        Ok(Self { identity, discovery, history, present, donor: None, foresight: Foresight::default() })
    }
}
