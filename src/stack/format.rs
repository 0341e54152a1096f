//! Format 1 of a stack's saved plan. Each plan in it is in the format of a single one.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use helmchart::render::PostRenderer;
use helmchart::{Chart, Dialect, Values};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::recipe::Recipe;
use super::{Later, ReleasePlan, Requirement, StackPlan, Upgrade, VersionStep};
use crate::Result;
use crate::base::keys::keys;
use crate::helm::Release;
use crate::ops::release::{ChangeOptions, Loaded, Origins, Pass, UpgradeRequest};
use crate::plan::Envelope;

const SAVED: Envelope = Envelope { key: "chartup-stack-plan", format: 1 };

impl StackPlan {
    pub fn save(&self, path: &Path) -> Result<()> {
        SAVED.write(path, self)
    }

    /// `None` for a file that is no stack's plan.
    pub fn load(path: &Path) -> Result<Option<Self>> {
        SAVED.read(path)
    }
}

keys!(struct StackPlan { releases: "courses", context: "context", findings: "findings" or default;; remarks refused unchecked });
keys!(struct Pass { id: "id", from: "from", to: "to", manifest: "manifest" });
keys!(struct ReleasePlan {
    release: "release", from: "from", after: "after", requires: "requires", waivers: "allow", steps: "legs",
    passes: "passes" or default
});
keys!(struct Requirement { subject: "subject", version: "version" });
keys!(struct VersionStep { version: "version", plan: "plan", later: "later" });
keys!(struct Later { why: "why", groups: "groups" or default, recipe: "recipe" });

impl Serialize for Recipe {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Upgrade(upgrade) => upgrade.serialize(serializer),
            Self::Rollback(_) => Err(serde::ser::Error::custom("a stack's rollback cannot be saved")),
        }
    }
}

impl<'de> Deserialize<'de> for Recipe {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Box::deserialize(deserializer).map(Self::Upgrade)
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct StoredUpgrade {
    #[serde(serialize_with = "write_chart", deserialize_with = "read_chart")]
    chart: Arc<Chart>,
    options: ChangeOptions,
    rename: Vec<(String, String)>,
    refuses_jumps: bool,
    #[serde(rename = "skips_regenerated")]
    skips_restart: bool,
    values: Values,
    #[serde(default)]
    origins: Origins,
    install: bool,
    create_namespace: bool,
    reset_values: bool,
    unset: Vec<String>,
    follow_defaults: bool,
    dialect: Option<Dialect>,
    post_renderer: Option<(PathBuf, Vec<String>)>,
    skip_schema_validation: bool,
    labels: BTreeMap<String, String>,
    description: Option<String>,
}

fn write_chart<S: Serializer>(chart: &Arc<Chart>, serializer: S) -> Result<S::Ok, S::Error> {
    Chart::serialize(chart, serializer)
}

fn read_chart<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Arc<Chart>, D::Error> {
    Chart::deserialize(deserializer).map(Arc::new)
}

impl From<Upgrade> for StoredUpgrade {
    fn from(Upgrade { chart, request, refuses_jumps, skips_restart }: Upgrade) -> Self {
        let Loaded { values, origins } = request.loaded.unwrap_or_default();
        Self {
            chart,
            values,
            origins,
            refuses_jumps,
            skips_restart,
            options: request.options,
            rename: request.rename,
            install: request.install,
            create_namespace: request.create_namespace,
            reset_values: request.reset_values,
            unset: request.unset,
            follow_defaults: request.follow_defaults,
            dialect: request.dialect,
            post_renderer: request.post_renderer.map(|it| (it.program, it.args)),
            skip_schema_validation: request.skip_schema_validation,
            labels: request.labels,
            description: request.description,
        }
    }
}

impl From<StoredUpgrade> for Upgrade {
    fn from(it: StoredUpgrade) -> Self {
        // With no `..`, so that a new option does not compile until it is stored.
        let request = UpgradeRequest {
            options: it.options,
            rename: it.rename,
            install: it.install,
            create_namespace: it.create_namespace,
            reset_values: it.reset_values,
            unset: it.unset,
            follow_defaults: it.follow_defaults,
            dialect: it.dialect,
            post_renderer: it.post_renderer.map(|(program, args)| PostRenderer { program, args }),
            skip_schema_validation: it.skip_schema_validation,
            labels: it.labels,
            description: it.description,
            loaded: Some(Loaded { values: it.values, origins: it.origins }),
            // The step has these.
            entries: Vec::new(),
            release: Release::at("", "", Default::default()),
            chart: Default::default(),
            overrides: Default::default(),
            on_event: Arc::new(drop),
        };
        let StoredUpgrade { chart, refuses_jumps, skips_restart, .. } = it;
        Self { chart, request, refuses_jumps, skips_restart }
    }
}
