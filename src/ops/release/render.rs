//! Renders the new chart against the live cluster.

use std::sync::{Arc, Mutex, PoisonError};

use helmchart::render::{Answers, Capabilities, Draw, ParsedChart, Rendered, Request};
use helmchart::{Chart, Dialect, Values};
use serde_json::{Value, json};

use super::values::numbers::Numbers;
use super::{ReleaseState, UpgradeRequest};
use crate::base::threads::{blocking, side_by_side};
use crate::cluster::{Absent, Discovery, Listing, View};
use crate::crd::Crd;
use crate::crd::policy::{self, CrdPolicy};
use crate::helm::{Release, manifest};
use crate::object::secrets::Secrets;
use crate::object::{CRD_KIND, ObjectId, set};
use crate::{Error, Result};

const OLD_KUBERNETES: &str = "v1.24.0";

#[derive(Clone)]
pub(super) struct Rendering {
    pub rendered: Rendered,
    /// From `crds/` of the chart and its enabled subcharts.
    pub crds: Vec<Value>,
    /// It gives the same again.
    pub renderer: Renderer,
}

/// All that goes into a render. A changed copy tells what the chart would make of something else.
#[derive(Clone)]
pub struct Renderer {
    pub chart: Arc<Chart>,
    /// The user's values, with those that the CRD policy adds.
    pub config: Values,
    pub dialect: Dialect,
    pub revision: u32,
    pub is_upgrade: bool,
    pub draws: Vec<Draw>,
    /// Whether it sees the cluster. Otherwise it sees an old one that has nothing.
    pub sees_cluster: bool,
    /// Argo CD renders with no `lookup`.
    looks_up: bool,
    pub request: UpgradeRequest,
    view: View,
    runtime: tokio::runtime::Handle,
    discovery: Discovery,
    /// Where the release is moving from.
    origin: Option<Release>,
    /// So that all renders see the same, and none asks twice.
    answers: Arc<Mutex<Answers>>,
}

impl Renderer {
    pub fn new(
        view: &View,
        request: UpgradeRequest,
        state: &ReleaseState,
        chart: Arc<Chart>,
        config: Values,
        dialect: Dialect,
    ) -> Self {
        let mut discovery = state.discovery.clone();
        view.announce(&mut discovery);
        let is_helm = state.argo().is_none();
        Self {
            chart,
            config,
            dialect,
            revision: if is_helm { state.history.next_number() } else { 1 },
            is_upgrade: is_helm && state.base().is_some(),
            looks_up: is_helm,
            draws: Vec::new(),
            sees_cluster: true,
            request,
            view: view.clone(),
            runtime: tokio::runtime::Handle::current(),
            discovery,
            origin: state.is_moving().then(|| state.origin().clone()),
            answers: Arc::default(),
        }
    }

    pub(super) async fn render(self, numbers: Numbers) -> Result<Rendering> {
        blocking(move || self.clone().settle(&numbers).map_err(|error| self.without_secrets(error))).await
    }

    /// Runs experiments. They see what this renderer's lookups have found, and render as for an install, which needs none.
    pub(super) fn on_deep_stack<T: Send>(&self, work: impl FnOnce(Request<'_>, Answers) -> T + Send) -> Result<T> {
        let (release, capabilities) = (&self.request.release, self.capabilities());
        let answers = self.answers.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let request = Request::new(&release.name, release.home(), &self.config, self.dialect, &capabilities);
        Ok(ParsedChart::on_own_thread(|| work(Request { draws: &self.draws, ..request }, answers))?)
    }

    /// Whether templates have seen just these kinds.
    pub(super) fn has_seen(&self, discovery: &Discovery) -> bool {
        self.discovery.api_versions() == discovery.api_versions()
    }

    /// Renders once, with something changed.
    pub async fn with(&self, change: impl FnOnce(&mut Self)) -> Result<Rendered> {
        let mut other = self.clone();
        change(&mut other);
        blocking(move || other.once().map_err(|error| other.without_secrets(error))).await
    }

    /// A render can show that its own inputs were not final. Only the last one is used.
    fn settle(mut self, numbers: &Numbers) -> Result<Rendering> {
        let (config, rendered) = numbers.render(self.config.clone(), |config| {
            self.config.clone_from(config);
            self.once()
        });
        let mut rendered = rendered?;
        self.config = config;
        self.draws.clone_from(&rendered.draws);
        if let Some(switch) = self.crd_switch(&rendered) {
            let mut values = Value::from(self.config);
            set(&mut values, &switch, true);
            self.config = values.as_object().cloned().unwrap_or_default();
            rendered = self.once()?;
        }
        let mut crds = Vec::new();
        for parsed in side_by_side(&rendered.crds, |file| manifest::parse(&file.text, &file.path)) {
            crds.extend(parsed?);
        }
        // As in Helm's install, templates see the kinds that crds/ is about to bring.
        let known = self.discovery.api_versions();
        if matches!(self.request.options.crd_policy, CrdPolicy::Auto | CrdPolicy::Apply | CrdPolicy::Create) {
            crds.iter().filter(|crd| ObjectId::of(crd).is_crd()).for_each(|crd| Crd(crd).announce(&mut self.discovery));
        }
        if self.discovery.api_versions() != known {
            rendered = self.once()?;
        }
        Ok(Rendering { rendered, crds, renderer: self })
    }

    /// The value that makes a well-known chart render its CRDs, if the policy asks for that and it renders none.
    fn crd_switch(&self, rendered: &Rendered) -> Option<Vec<&'static str>> {
        let is_needed = self.request.options.crd_policy == CrdPolicy::Chart
            && !rendered.manifest.contains(&format!("kind: {CRD_KIND}"));
        let switches = policy::known(self.chart.name()).filter(|_| is_needed)?.switches;
        let mut paths = switches.iter().map(|switch| switch.split('.').collect::<Vec<_>>());
        paths.find(|path| {
            path.iter().try_fold(&rendered.stored_chart["values"], |values, key| values.get(key)).is_some()
        })
    }

    fn capabilities(&self) -> Capabilities {
        match self.sees_cluster {
            true => Capabilities {
                kube_version: self.discovery.server_version.clone(),
                kube_minor: Some(self.discovery.server_minor.clone()),
                api_versions: self.discovery.api_versions(),
            },
            false => Capabilities { kube_version: OLD_KUBERNETES.into(), ..Capabilities::offline(self.dialect) },
        }
    }

    fn once(&mut self) -> Result<Rendered> {
        let capabilities = self.capabilities();
        let lookup = |api_version: &str, kind: &str, namespace: &str, name: &str| {
            let mut answers = self.answers.lock().unwrap_or_else(PoisonError::into_inner);
            let question = [api_version, kind, namespace, name].map(str::to_owned);
            if !answers.contains_key(&question) {
                let answer = self.runtime.block_on(self.lookup(api_version, kind, namespace, name));
                answers.insert(question.clone(), answer.map_err(|error| error.to_string())?);
            }
            Ok(answers[&question].clone())
        };
        let (release, config) = (&self.request.release, &self.config);
        let request = Request {
            revision: self.revision,
            is_upgrade: self.is_upgrade,
            lookup: if self.sees_cluster && self.looks_up { Some(&lookup) } else { None },
            draws: &self.draws,
            post_renderer: self.request.post_renderer.as_ref(),
            check_kube_version: false,
            skip_schema_validation: self.request.skip_schema_validation,
            subchart_notes: self.request.options.subchart_notes,
            ..Request::new(&release.name, release.home(), config, self.dialect, &capabilities)
        };
        let rendered = helmchart::render::render(&self.chart, &request)?;
        self.draws.clone_from(&rendered.draws);
        Ok(rendered)
    }

    async fn lookup(&self, api_version: &str, kind: &str, namespace: &str, name: &str) -> Result<Option<Value>> {
        let Some(resource) = self.discovery.find(api_version, kind) else {
            let unknown = || Error::new(format!("the cluster does not serve {api_version}"));
            let may_come = self.view.server_of(crate::object::split_api_version(api_version).0).is_some();
            return if self.discovery.serves(api_version) || may_come || self.view.is_offline() {
                Ok(None)
            } else {
                Err(unknown())
            };
        };

        if name.is_empty() {
            let items = self.view.list(&Listing::of(resource).within(namespace)).await.or_absent()?;
            return Ok(items.map(|items| json!({"apiVersion": api_version, "kind": format!("{kind}List"), "metadata": {}, "items": items})));
        }
        let (found, release) = (self.view.get(&resource.target(namespace, name)).await?, &self.request.release);
        let Some(origin) = self.origin.as_ref().filter(|_| found.is_none() && namespace == release.home()) else {
            return Ok(found);
        };
        // A chart that looks for its own password must find it where the release still is.
        let old =
            self.view.get(&resource.target(&origin.namespace, &name.replacen(&release.name, &origin.name, 1))).await?;
        Ok(old.filter(|old| origin.rival(old).is_none()))
    }

    fn without_secrets(&self, error: Error) -> Error {
        let mut secrets = Secrets::default();
        if !self.request.options.show_secrets {
            secrets.learn_values(&self.config.clone().into());
        }
        error.map_text(|text| secrets.hide_text(text))
    }
}
