//! What the user asks of an upgrade or a rollback.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use helmchart::Dialect;
use helmchart::render::PostRenderer;
use helmchart::source::ChartRef;
use helmchart::values::Overrides;
use serde::{Deserialize, Serialize};

use crate::crd::policy::CrdPolicy;
use crate::helm::Release;
use crate::object::ObjectRef;
use crate::plan::{Code, HealthGate, OnFailure, Settings, Waivers};
use crate::runner::Event;

/// How a release is taken to another revision.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ChangeOptions {
    /// For each hook, and for the release to become ready.
    pub timeout: Duration,
    /// Wait until the release is ready.
    pub wait: bool,
    /// How long a new pod must stay ready, without a restart.
    pub settle: Duration,
    /// Run the chart's hooks.
    pub hooks: bool,
    /// Run its test hooks too, before the commit.
    pub test: bool,
    /// Undo the run if it fails.
    pub rollback: bool,
    /// Who updates the CRDs.
    pub crd_policy: CrdPolicy,
    /// API groups whose CRDs are backed up as well.
    pub crd_groups: Vec<String>,
    /// Rewrite stored objects, so that a CRD can drop their version.
    pub migrate_storage: bool,
    /// Kinds of blockers to waive.
    pub allow: Vec<Code>,
    /// Leave secret values in the plan's diff and findings.
    pub show_secrets: bool,
    /// Those of `allow` aside.
    pub(crate) waivers: Waivers,
    pub(crate) max_restarts: u32,
    pub(crate) history_max: usize,
    pub(crate) recreate: Vec<ObjectRef>,
    pub(crate) regenerate: Vec<ObjectRef>,
    pub(crate) health_gate: HealthGate,
    pub(crate) value_rule: ValueRule,
    pub(crate) subchart_notes: bool,
    pub(crate) wait_for_jobs: bool,
    /// What the record tells Helm 4 about how to apply from here on; by default, as the last one did.
    pub(crate) server_side: Option<bool>,
    /// The plan is only for reading, perhaps by somebody who may not write.
    pub(crate) for_review: bool,
}

/// What becomes of the values that a release has, unless they are reset.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ValueRule {
    /// They stay, but for those that have left their file.
    #[default]
    Carry,
    /// Helm's default: they stay only if none is given.
    UnlessGiven,
    ResetThenReuse,
    /// The old chart's defaults stay too.
    Reuse,
}

impl Default for ChangeOptions {
    fn default() -> Self {
        let Settings { timeout, wait, settle, hooks, max_restarts, history_max, .. } = Settings::default();
        Self {
            timeout,
            wait,
            settle,
            hooks,
            test: false,
            rollback: true,
            crd_policy: CrdPolicy::Auto,
            crd_groups: Vec::new(),
            migrate_storage: false,
            allow: Vec::new(),
            waivers: Waivers::default(),
            show_secrets: false,
            max_restarts,
            history_max,
            recreate: Vec::new(),
            regenerate: Vec::new(),
            health_gate: HealthGate::Relaxed,
            value_rule: ValueRule::default(),
            subchart_notes: false,
            wait_for_jobs: true,
            server_side: None,
            for_review: false,
        }
    }
}

impl ChangeOptions {
    /// Has an object deleted and recreated, to change an immutable field.
    ///
    /// # Errors
    /// Unless it is named as `KIND/NAME` or `KIND/NAMESPACE/NAME`.
    pub fn recreate(&mut self, object: &str) -> crate::Result<()> {
        self.recreate.push(object.parse::<ObjectRef>().map_err(crate::Error::new)?);
        Ok(())
    }

    /// Lets the chart regenerate an object's generated values.
    ///
    /// # Errors
    /// Unless it is named as `KIND/NAME` or `KIND/NAMESPACE/NAME`.
    pub fn regenerate(&mut self, object: &str) -> crate::Result<()> {
        self.regenerate.push(object.parse::<ObjectRef>().map_err(crate::Error::new)?);
        Ok(())
    }

    /// An upgrade's waivers and tests are not meant for the way back.
    pub(crate) fn for_going_back(&self) -> Self {
        let Self { timeout, settle, history_max, show_secrets, .. } = *self;
        Self { timeout, settle, history_max, show_secrets, crd_groups: self.crd_groups.clone(), ..Self::default() }
    }

    pub(crate) fn waivers(&self) -> Waivers {
        let mut waivers = self.waivers.clone();
        waivers.extend(self.allow.iter().copied());
        waivers
    }

    pub(crate) fn settings(&self) -> Settings {
        let Self { timeout, wait, settle, hooks, max_restarts, history_max, .. } = *self;
        let on_failure = if self.rollback { OnFailure::Undo } else { OnFailure::Stop };
        Settings { on_failure, hooks, wait, timeout, settle, max_restarts, history_max, ..Settings::default() }
    }
}

/// An upgrade of one release to one chart. Flags and entries of `chartup.yaml` are both read into this.
#[derive(Clone)]
pub struct UpgradeRequest {
    /// Install the release if it is absent.
    pub install: bool,
    /// With `install`, create its namespace if that is absent.
    pub create_namespace: bool,
    /// How the upgrade is carried out.
    pub options: ChangeOptions,
    pub(crate) release: Release,
    pub(crate) chart: ChartRef,
    pub(crate) overrides: Overrides,
    /// The stack's files whose entries have given the overrides' `below`, each with its number of layers there.
    pub(crate) entries: Vec<(String, usize)>,
    /// What the overrides came to earlier, which takes their place.
    pub(crate) loaded: Option<super::Loaded>,
    pub(crate) reset_values: bool,
    pub(crate) unset: Vec<String>,
    pub(crate) rename: Vec<(String, String)>,
    pub(crate) follow_defaults: bool,
    pub(crate) dialect: Option<Dialect>,
    pub(crate) post_renderer: Option<PostRenderer>,
    pub(crate) skip_schema_validation: bool,
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) description: Option<String>,
    pub(crate) on_event: Arc<dyn Fn(Event) + Send + Sync>,
}

impl UpgradeRequest {
    /// `chart` is a folder, an archive, a URL, `repo/name` or `oci://…`.
    pub fn new(release: Release, chart: &str) -> Self {
        Self {
            install: false,
            create_namespace: false,
            options: ChangeOptions::default(),
            release,
            chart: ChartRef { chart: chart.into(), ..Default::default() },
            overrides: Overrides::default(),
            entries: Vec::new(),
            loaded: None,
            reset_values: false,
            unset: Vec::new(),
            rename: Vec::new(),
            follow_defaults: false,
            dialect: None,
            post_renderer: None,
            skip_schema_validation: false,
            labels: BTreeMap::new(),
            description: None,
            on_event: Arc::new(drop),
        }
    }

    /// Chooses the chart's version by a constraint, as `--version` does.
    pub fn version(mut self, constraint: &str) -> Self {
        self.chart.version = Some(constraint.into());
        self
    }

    /// Adds a values file, as `-f` does.
    pub fn values_file(mut self, path: &str) -> Self {
        self.overrides.files.push(path.into());
        self
    }

    /// Sets values, as `--set` does.
    pub fn set(mut self, assignments: &str) -> Self {
        self.overrides.set.push(assignments.into());
        self
    }
}
