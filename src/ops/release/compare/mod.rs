//! Plans an upgrade with no cluster: what the old chart renders stands in for what is live.

mod cluster;
mod rewrite;

use std::path::PathBuf;
use std::sync::Arc;

use helmchart::Chart;
use helmchart::source::ChartRef;
use helmchart::values::Overrides;
pub use rewrite::Rewritten;
use serde_json::Value;

use super::render::Renderer;
use super::values::{self, Verdicts};
use super::{ChangeOptions, Loaded, ReleaseState, Transition, UpgradeRequest, fetch, goal};
use crate::base::document;
use crate::base::threads::blocking;
use crate::cluster::{Identity, View};
use crate::helm::{History, Revision, Status, manifest};
use crate::object::KubeVersion;
use crate::plan::{Finding, HealthGate, KeyFate, Plan};
use crate::{Error, Result};

pub struct CompareRequest {
    /// To the new chart.
    pub upgrade: UpgradeRequest,
    pub old_chart: ChartRef,
    /// The values that the old chart had, if they were others.
    pub old_values: Option<Overrides>,
    pub kube_version: Option<KubeVersion>,
    pub api_versions: Vec<String>,
    /// Files of objects that count as live.
    pub objects: Vec<PathBuf>,
    /// Move keys in the values files.
    pub write: bool,
}

pub struct Comparison {
    pub rewritten: Rewritten,
    pub plan: Result<Plan, Box<Refusal>>,
}

/// The new chart does not render. What has become of the user's keys is known anyway.
pub struct Refusal {
    pub error: Error,
    pub findings: Vec<Finding>,
    pub keys: Vec<KeyFate>,
}

pub async fn compare(request: CompareRequest) -> Result<Comparison> {
    let options = ChangeOptions { wait: false, health_gate: HealthGate::Off, ..request.upgrade.options.clone() };
    let mut new = UpgradeRequest { options, reset_values: true, ..request.upgrade.clone() };
    let mut old = UpgradeRequest { chart: request.old_chart.clone(), skip_schema_validation: true, ..new.clone() };
    old.options.regenerate.clear();
    let files = new.overrides.all_files();
    if request.write {
        rewrite::check_files(&files)?;
    }
    new.loaded = Some(load(&new).await?);
    old.loaded = match request.old_values.clone() {
        Some(overrides) => Some(load(&UpgradeRequest { overrides, entries: Vec::new(), ..old.clone() }).await?),
        None => new.loaded.clone(),
    };
    let (old_chart, new_chart) = futures::try_join!(fetch(&old), fetch(&new))?;
    let (view, mut state) = install(&request, &old, old_chart).await?;

    let mut rewritten = Rewritten::default();
    // One move can bring another to light.
    for _ in (0..4).filter(|_| request.write) {
        let Rewritten { moved, left } = rewrite::files(&files, &judge(&view, &new, &state, &new_chart).await?.moves)?;
        rewritten.left = left;
        if moved.is_empty() {
            break;
        }
        rewritten.moved.extend(moved);
        new.loaded = Some(load(&new).await?);
    }
    let goal = match goal(&view, &new, &state, new_chart.clone()).await {
        Ok(goal) => goal,
        Err(error) => {
            let Verdicts { findings, keys, .. } = judge(&view, &new, &state, &new_chart).await?;
            return Ok(Comparison { rewritten, plan: Err(Refusal { error, findings, keys }.into()) });
        }
    };
    cluster::serve(&mut state.discovery, &manifest::parse(&goal.record.documents()?, "the new chart")?, false);
    let mut plan = Transition::plan(&view, &state, &goal, &new.options).await?;
    plan.title = format!("Compare {}", plan.title.split_once(": ").map_or(&*plan.title, |(_, charts)| charts));
    let what =
        if request.objects.is_empty() { "live custom resources, edits" } else { "other live custom resources, edits" };
    let unchecked = Finding::not_checked(format!("{what}, admission and permissions"), "there is no cluster");
    plan.findings.push(unchecked.with_hint("`chartup plan` checks these; --objects gives custom resources from files"));
    Ok(Comparison { rewritten, plan: Ok(plan) })
}

async fn load(request: &UpgradeRequest) -> Result<Loaded> {
    let request = UpgradeRequest { loaded: None, ..request.clone() };
    blocking(move || Loaded::of(&request, request.dialect.unwrap_or_default())).await
}

async fn judge(view: &View, request: &UpgradeRequest, state: &ReleaseState, chart: &Arc<Chart>) -> Result<Verdicts> {
    let dialect = request.dialect.unwrap_or_default();
    let resolved = values::resolve(view, request, state, dialect).await?;
    let renderer = Renderer::new(view, request.clone(), state, chart.clone(), resolved.config.clone(), dialect);
    values::judge(&resolved, &renderer, state, None).await
}

/// A cluster in which the old chart has just been installed.
async fn install(request: &CompareRequest, old: &UpgradeRequest, chart: Arc<Chart>) -> Result<(View, ReleaseState)> {
    let (mut given, release) = (Vec::<Value>::new(), &old.release);
    for path in &request.objects {
        let (bytes, name) = (document::read(path)?, path.to_string_lossy());
        let text = helmchart::yaml::decode(&bytes).map_err(|cause| Error::file("read", path, cause))?;
        given.extend(
            manifest::parse(&text, &name)
                .map_err(|error| error.with_hint("--objects takes what `kubectl get -o yaml` prints"))?,
        );
    }
    let mut state = ReleaseState {
        may_do_all: false,
        identity: Identity::default(),
        discovery: cluster::discovery(request.kube_version.as_ref(), &request.api_versions),
        history: History::new(release.clone(), Vec::new()),
        present: Vec::new(),
        donor: None,
        passes: Vec::new(),
        controller: None,
        chart: Some(chart.clone()),
    };
    cluster::serve(&mut state.discovery, &given, true);
    let view = View::offline(cluster::populate(Vec::new(), given.clone(), release, &state.discovery), &[]);
    let explain = |error: Error| {
        error
            .context("the old chart")
            .with_hint("if it had other values, name their files with --old-values; -a adds APIs that it asks for")
    };
    let mut is_last = false;
    let (installed, objects) = loop {
        // With no record yet, this is an install.
        let installed =
            goal(&view, old, &ReleaseState { chart: None, ..state.clone() }, chart.clone()).await.map_err(explain)?;
        let objects = manifest::parse(installed.record.manifest(), "the old chart")?;
        cluster::serve(&mut state.discovery, &[&installed.folder_crds[..], &objects].concat(), true);
        // Both charts must see the same kinds, the release's own among them.
        if is_last || installed.renderer.as_ref().is_some_and(|it| it.has_seen(&state.discovery)) {
            break (installed, objects);
        }
        is_last = true;
    };
    state.history.revisions.push(Revision { number: 1, status: Status::Deployed, uid: String::new(), run: None });
    state.present.push(installed.record.into_revision(1, Status::Deployed, "Install complete"));
    let live = cluster::populate(objects, [installed.folder_crds, given].concat(), release, &state.discovery);
    Ok((View::offline(live, &[]), state))
}
