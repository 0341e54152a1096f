//! Renders the new chart against the live cluster.

use helmchart::render::{Capabilities, Rendered, Request};
use helmchart::{Chart, Dialect, Values};
use serde_json::{Value, json};

use super::{ReleaseState, UpgradeRequest, values};
use crate::base::error::blocking;
use crate::cluster::{Absent, Discovery, Listing, View};
use crate::crd::Crd;
use crate::crd::policy::{self, CrdPolicy};
use crate::helm::{Release, manifest};
use crate::object::secrets::Secrets;
use crate::object::{CRD_KIND, ObjectId, set};
use crate::{Error, Result};

pub(super) struct Rendering {
    pub rendered: Rendered,
    /// The user's values, with those that the CRD policy adds.
    pub config: Values,
    /// From `crds/` of the chart and its enabled subcharts.
    pub crds: Vec<Value>,
}

struct Renderer {
    view: View,
    runtime: tokio::runtime::Handle,
    request: UpgradeRequest,
    chart: std::sync::Arc<Chart>,
    discovery: Discovery,
    dialect: Dialect,
    revision: u32,
    is_upgrade: bool,
    /// Where the release is moving from.
    origin: Option<Release>,
}

pub(super) async fn render(
    view: &View,
    request: &UpgradeRequest,
    state: &ReleaseState,
    chart: std::sync::Arc<Chart>,
    values: &values::Resolved,
    dialect: Dialect,
) -> Result<Rendering> {
    let mut renderer = Renderer {
        view: view.clone(),
        runtime: tokio::runtime::Handle::current(),
        request: request.clone(),
        chart,
        discovery: state.discovery.clone(),
        dialect,
        revision: state.history.next_number(),
        is_upgrade: state.base().is_some(),
        origin: state.is_moving().then(|| state.origin().clone()),
    };
    view.announce(&mut renderer.discovery);
    let (config, old_defaults) = (values.config.clone(), values.old_defaults.clone().unwrap_or_default());
    blocking(move || renderer.settle(config.clone()).map_err(|error| renderer.explain(error, config, &old_defaults)))
        .await
}

impl Renderer {
    /// A render can show that its own inputs were not final. Only the last one is used.
    fn settle(&mut self, mut config: Values) -> Result<Rendering> {
        let mut rendered = self.once(&config)?;
        if let Some(switch) = self.crd_switch(&rendered) {
            let mut values = Value::from(config);
            set(&mut values, &switch, true);
            config = values.as_object().cloned().unwrap_or_default();
            rendered = self.once(&config)?;
        }
        let mut crds = Vec::new();
        for file in &rendered.crds {
            crds.extend(manifest::parse(&file.text, &file.path)?);
        }
        // As in Helm's install, templates see the kinds that crds/ is about to bring.
        let known = self.discovery.api_versions();
        if matches!(self.request.options.crd_policy, CrdPolicy::Auto | CrdPolicy::Apply | CrdPolicy::Create) {
            crds.iter().filter(|crd| ObjectId::of(crd).is_crd()).for_each(|crd| Crd(crd).announce(&mut self.discovery));
        }
        if self.discovery.api_versions() != known {
            rendered = self.once(&config)?;
        }
        Ok(Rendering { rendered, config, crds })
    }

    /// The value that makes a well-known chart render its CRDs, if the policy asks for that and it renders none.
    fn crd_switch(&self, rendered: &Rendered) -> Option<Vec<&'static str>> {
        let is_needed = self.request.options.crd_policy == CrdPolicy::Chart
            && !rendered.manifest.contains(&format!("kind: {CRD_KIND}"));
        let switches = policy::known(self.chart.name()).filter(|_| is_needed)?.switches;
        let mut paths = switches.iter().map(|switch| switch.split('.').collect::<Vec<_>>());
        paths.find(|path| values::get(&rendered.stored_chart["values"], path).is_some())
    }

    fn once(&self, config: &Values) -> Result<Rendered> {
        let capabilities = Capabilities {
            kube_version: self.discovery.server_version.clone(),
            kube_minor: Some(self.discovery.server_minor.clone()),
            api_versions: self.discovery.api_versions(),
        };
        let lookup = |api_version: &str, kind: &str, namespace: &str, name: &str| {
            self.runtime.block_on(self.lookup(api_version, kind, namespace, name)).map_err(|error| error.to_string())
        };
        let release = &self.request.release;
        let request = Request {
            revision: self.revision,
            is_upgrade: self.is_upgrade,
            lookup: Some(&lookup),
            post_renderer: self.request.post_renderer.as_ref(),
            check_kube_version: false,
            skip_schema_validation: self.request.skip_schema_validation,
            trace_values: !config.is_empty(),
            ..Request::new(&release.name, &release.namespace, config, self.dialect, &capabilities)
        };
        Ok(helmchart::render::render(&self.chart, &request)?)
    }

    async fn lookup(&self, api_version: &str, kind: &str, namespace: &str, name: &str) -> Result<Option<Value>> {
        let Some(resource) = self.discovery.find(api_version, kind) else {
            let unknown = || Error::new(format!("the cluster does not serve {api_version}"));
            let may_come = self.view.server_of(crate::object::split_api_version(api_version).0).is_some();
            return if self.discovery.serves(api_version) || may_come { Ok(None) } else { Err(unknown()) };
        };

        if name.is_empty() {
            let items = self.view.list(&Listing::of(resource).within(namespace)).await.or_absent()?;
            return Ok(items.map(|items| json!({"apiVersion": api_version, "kind": format!("{kind}List"), "metadata": {}, "items": items})));
        }
        let (found, release) = (self.view.get(&resource.target(namespace, name)).await?, &self.request.release);
        let Some(origin) = self.origin.as_ref().filter(|_| found.is_none() && namespace == release.namespace) else {
            return Ok(found);
        };
        // A chart that looks for its own password must find it where the release still is.
        let old =
            self.view.get(&resource.target(&origin.namespace, &name.replacen(&release.name, &origin.name, 1))).await?;
        Ok(old.filter(|old| origin.owns(old)))
    }

    /// A carried value whose shape no longer fits is the usual reason why a new chart fails to render.
    fn explain(&self, mut error: Error, config: Values, old_defaults: &Value) -> Error {
        let new_defaults = helmchart::values::effective(&self.chart, &Values::new(), self.dialect).unwrap_or_default();
        let config = Value::from(config);
        if let Some(finding) = values::type_changes(&config, old_defaults, &new_defaults.into()).first() {
            error = error.with_hint(format!("{}: {}", finding.message, finding.hint));
        }
        let mut secrets = Secrets::default();
        if !self.request.options.show_secrets {
            secrets.learn_values(&config);
        }
        error.map_text(|text| secrets.hide_text(text))
    }
}
