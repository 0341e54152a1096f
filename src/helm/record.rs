//! One revision of a release, as Helm's JSON.

use std::collections::BTreeMap;

use helmchart::render::{Hook, Rendered};
use helmchart::{Dialect, Values};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Release;
use crate::object::secrets::Secrets;
use crate::object::{Fields, set, take};
use helmchart::values::{get, leaves};

use crate::base::text::from_base64;
use crate::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Deployed,
    Superseded,
    Failed,
    PendingInstall,
    PendingUpgrade,
    PendingRollback,
    Uninstalling,
    Uninstalled,
    #[serde(other)]
    Unknown,
}

impl Status {
    pub fn parse(text: &str) -> Self {
        serde_json::from_value(text.into()).unwrap_or(Self::Unknown)
    }

    pub fn is_pending(self) -> bool {
        matches!(self, Self::PendingInstall | Self::PendingUpgrade | Self::PendingRollback)
    }
}

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(json!(self).text(""))
    }
}

/// What became of a hook.
#[derive(Debug, Clone)]
pub struct HookRun {
    pub path: String,
    pub name: String,
    pub started: Timestamp,
    pub ended: Timestamp,
    pub succeeded: bool,
}

/// The JSON is kept whole, so that fields of later Helms survive a rewrite.
#[derive(Debug, Clone, PartialEq)]
pub struct Record {
    pub body: Value,
    /// The user's labels, which Helm keeps beside the JSON.
    pub labels: BTreeMap<String, String>,
}

impl Record {
    /// A new revision. `base` is the one that it follows, if any.
    pub fn new(
        release: &Release,
        rendered: &Rendered,
        config: Values,
        dialect: Dialect,
        base: Option<&Record>,
    ) -> Self {
        let mut body = json!({
            "name": release.name, "namespace": release.home(), "chart": rendered.stored_chart,
            "manifest": rendered.manifest, "info": {},
        });
        if !config.is_empty() {
            body["config"] = config.into();
        }
        if !rendered.notes.is_empty() {
            body["info"]["notes"] = rendered.notes.as_str().into();
        }
        if !rendered.hooks.is_empty() {
            body["hooks"] = json!(rendered.hooks);
        }
        let mut record = Self { body, labels: BTreeMap::new() };
        record.reset_hooks(dialect);
        if let Some(base) = base {
            record.labels = base.labels.clone();
            record.body["info"]["first_deployed"] = base.body["info"]["first_deployed"].clone();
            // Helm 4 treats the objects' field ownership by this, so it must stay true to their past.
            if let Some(method) = base.body.get("apply_method") {
                record.body["apply_method"] = method.clone();
            }
        }
        record
    }

    /// Helm 3 spells out unset times and Helm 4 leaves them out, which is all that tells their records apart.
    fn reset_hooks(&mut self, dialect: Dialect) {
        let last_run = match dialect {
            Dialect::Helm3 => {
                set(&mut self.body, &["info", "deleted"], "");
                json!({"started_at": "", "completed_at": "", "phase": ""})
            }
            Dialect::Helm4 => {
                take(&mut self.body, &["info", "deleted"]);
                json!({"phase": ""})
            }
        };
        for hook in self.body.get_mut("hooks").and_then(Value::as_array_mut).into_iter().flatten() {
            set(hook, &["last_run"], last_run.clone());
        }
    }

    /// A copy to be stored as another revision.
    pub fn into_revision(mut self, revision: u32, status: Status, description: &str) -> Self {
        self.reset_hooks(self.dialect());
        self.body["version"] = revision.into();
        self.set_status(status, Some(description));
        self
    }

    pub fn with_manifest(mut self, manifest: String) -> Self {
        self.body["manifest"] = manifest.into();
        self
    }

    /// The same revision of another release. `rewrite` changes its manifest and its hooks'.
    pub fn moved(mut self, release: &Release, rewrite: impl Fn(&str) -> Result<String>) -> Result<Self> {
        self.body["name"] = release.name.as_str().into();
        self.body["namespace"] = release.namespace.as_str().into();
        self.body["manifest"] = rewrite(self.manifest())?.into();
        // They name the old place, in words that cannot be rewritten.
        take(&mut self.body, &["info", "notes"]);
        for hook in self.body.get_mut("hooks").and_then(Value::as_array_mut).into_iter().flatten() {
            set(hook, &["manifest"], rewrite(hook.text("/manifest"))?);
        }
        Ok(self)
    }

    /// Keeps the hooks whose templates' paths `wanted` accepts.
    pub fn retain_hooks(&mut self, wanted: impl Fn(&str) -> bool) {
        if let Some(hooks) = self.body.get_mut("hooks").and_then(Value::as_array_mut) {
            hooks.retain(|hook| wanted(hook.text("/path")));
        }
    }

    pub fn chart(&self) -> &Value {
        &self.body["chart"]
    }

    pub fn set_status(&mut self, status: Status, description: Option<&str>) {
        set(&mut self.body, &["info", "status"], status.to_string());
        if let Some(description) = description {
            set(&mut self.body, &["info", "description"], description);
        }
    }

    pub fn set_deployed_at(&mut self, now: Timestamp) {
        set(&mut self.body, &["info", "last_deployed"], now.to_string());
        if self.first_deployed().is_empty() {
            set(&mut self.body, &["info", "first_deployed"], now.to_string());
        }
    }

    pub fn note_hook_runs(&mut self, runs: &[HookRun]) {
        for hook in self.body.get_mut("hooks").and_then(Value::as_array_mut).into_iter().flatten() {
            if let Some(run) = runs.iter().rfind(|run| hook["path"] == *run.path && hook["name"] == *run.name) {
                let phase = if run.succeeded { "Succeeded" } else { "Failed" };
                set(hook, &["last_run"], json!({"started_at": run.started, "completed_at": run.ended, "phase": phase}));
            }
        }
    }

    /// Helm stores no subchart, so this is the only trace of their `crds/`. Helm ignores the field.
    pub fn set_crd_names(&mut self, names: Vec<String>) {
        if !names.is_empty() {
            set(&mut self.body, &["chartup", "crds"], names);
        }
    }

    /// Marks these CRDs `keep` in the manifest, which is all that Helm's uninstall reads.
    pub fn keeping_crds(mut self, names: Vec<String>) -> Result<Self> {
        if names.is_empty() {
            return Ok(self);
        }
        let manifest = super::manifest::keeping_crds(self.manifest(), &names)?;
        set(&mut self.body, &["chartup", "kept_crds"], names);
        Ok(self.with_manifest(manifest))
    }

    pub fn kept_crds(&self) -> Vec<String> {
        self.body.items("/chartup/kept_crds").iter().map(|name| name.text("").into()).collect()
    }

    /// Helm's description names the target only once a rollback has succeeded.
    pub fn set_rollback_target(&mut self, revision: u32) {
        set(&mut self.body, &["chartup", "back_to"], revision);
    }

    pub fn rollback_target(&self) -> Option<u32> {
        u32::try_from(self.body["chartup"]["back_to"].as_u64()?).ok()
    }

    pub fn set_server_side(&mut self, choice: Option<bool>) {
        if let Some(is) = choice {
            self.body["apply_method"] = if is { "ssa" } else { "csa" }.into();
        }
    }

    pub fn set_post_rendered(&mut self, is: bool) {
        set(&mut self.body, &["chartup", "post_rendered"], is);
    }

    /// `None` if the record does not tell, as Helm's do not.
    pub fn was_post_rendered(&self) -> Option<bool> {
        self.body["chartup"]["post_rendered"].as_bool()
    }

    /// Whether chartup has rendered it, and Helm has not rewritten it since.
    pub fn is_by_chartup(&self) -> bool {
        self.was_post_rendered().is_some()
    }

    pub fn has_subcharts(&self) -> bool {
        let is_from_one = |line: &str| line.starts_with("# Source: ") && line.contains("/charts/");
        !self.metadata().items("/dependencies").is_empty() || self.manifest().lines().any(is_from_one)
    }

    /// By source, the keys that it gave; and the keys that were encrypted. Each is a tree of names.
    pub fn value_notes(&self) -> (Values, Values) {
        let note = |name: &str| self.body["chartup"][name].as_object().cloned().unwrap_or_default();
        (note("sources"), note("encrypted"))
    }

    pub fn set_value_notes(&mut self, sources: Values, encrypted: Values) {
        for (name, note) in
            [("sources", sources), ("encrypted", encrypted)].into_iter().filter(|(_, it)| !it.is_empty())
        {
            set(&mut self.body, &["chartup", name], note);
        }
    }

    /// Makes these keys of its values count as secret.
    pub fn hide_keys<'a>(&mut self, keys: impl IntoIterator<Item = &'a Vec<String>>) {
        let (sources, mut encrypted) = self.value_notes();
        keys.into_iter().for_each(|key| helmchart::values::put(&mut encrypted, key, true.into()));
        self.set_value_notes(sources, encrypted);
    }

    /// Learns which of the user's values are secret.
    pub fn add_secrets_to(&self, secrets: &mut Secrets) {
        let config = self.config();
        for (key, _) in leaves(&self.value_notes().1) {
            get(&config, &key).into_iter().for_each(|value| secrets.learn_contents(value));
        }
        secrets.learn_values(&config.into());
    }

    /// Hides the secrets among values of this revision.
    pub fn hide_values(&self, values: &mut Value) -> Result<()> {
        let (mut secrets, hooks) = (Secrets::default(), self.hooks()?);
        for text in hooks.iter().map(|hook| hook.manifest.as_str()).chain([self.manifest()]) {
            super::manifest::parse(text, "").unwrap_or_default().iter().for_each(|object| secrets.learn_object(object));
        }
        self.add_secrets_to(&mut secrets);
        secrets.hide_values(values);
        Ok(())
    }

    /// Whether it names all of the chart's CRDs, those in its subcharts' `crds/` too.
    pub fn knows_its_crds(&self) -> bool {
        self.is_by_chartup() || self.crd_names().next().is_some()
    }

    pub fn crd_names(&self) -> impl Iterator<Item = &str> {
        self.body.items("/chartup/crds").iter().filter_map(Value::as_str)
    }

    /// The paths and texts of the root chart's `crds/`.
    pub fn crd_files(&self) -> impl Iterator<Item = (&str, String)> {
        self.body.items("/chart/files").iter().filter_map(|file| {
            let name = file.text("/name");
            let is_manifest = [".yaml", ".yml", ".json"].iter().any(|ending| name.to_lowercase().ends_with(ending));
            (name.starts_with("crds/") && is_manifest).then_some(())?;
            Some((name, from_base64(file.text("/data"))?))
        })
    }

    pub fn dialect(&self) -> Dialect {
        let spelt_out = self.body["info"]["deleted"] == "";
        let uninstalled_by_helm_3 = self.body["info"]["deleted"].is_string() && self.body["apply_method"].is_null();
        if spelt_out || (uninstalled_by_helm_3 && self.status() == Status::Uninstalled) {
            Dialect::Helm3
        } else {
            Dialect::Helm4
        }
    }

    /// The objects of its hooks, tests aside, and then of its manifest, as one text.
    pub fn documents(&self) -> Result<String> {
        Ok(super::manifest::with_hooks(self.manifest(), &self.hooks()?))
    }

    pub fn hooks(&self) -> Result<Vec<Hook>> {
        let hooks = self.body.items("/hooks").iter().map(Hook::deserialize);
        hooks.collect::<Result<_, _>>().map_err(|cause| {
            Error::new(format!("revision {} of the release has a hook that cannot be read: {cause}", self.revision()))
        })
    }

    /// Whether it was once deployed in full. Helm marks failed and pending revisions as superseded too, but keeps their description.
    pub fn was_good(&self) -> bool {
        let story = self.description();
        let failed = story.contains("\" failed") || story.ends_with("underway") || story == "Preparing upgrade";
        self.status() == Status::Deployed || (self.status() == Status::Superseded && !failed)
    }

    pub fn revision(&self) -> u32 {
        u32::try_from(self.body.int("/version")).unwrap_or_default()
    }

    pub fn status(&self) -> Status {
        Status::parse(self.body.text("/info/status"))
    }

    pub fn description(&self) -> &str {
        self.body.text("/info/description")
    }

    pub fn first_deployed(&self) -> &str {
        self.body.text("/info/first_deployed")
    }

    pub fn updated(&self) -> &str {
        self.body.text("/info/last_deployed")
    }

    pub fn notes(&self) -> &str {
        self.body.text("/info/notes")
    }

    pub fn manifest(&self) -> &str {
        self.body.text("/manifest")
    }

    pub fn config(&self) -> Values {
        self.body["config"].as_object().cloned().unwrap_or_default()
    }

    pub fn defaults(&self) -> Values {
        self.body["chart"]["values"].as_object().cloned().unwrap_or_default()
    }

    /// The chart's `Chart.yaml`.
    pub fn metadata(&self) -> &Value {
        &self.body["chart"]["metadata"]
    }

    pub fn chart_name(&self) -> &str {
        self.metadata().text("/name")
    }

    pub fn chart_version(&self) -> &str {
        self.metadata().text("/version")
    }

    pub fn app_version(&self) -> &str {
        self.metadata().text("/appVersion")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_superseded_revision_was_good_only_if_its_story_has_an_end() {
        for (story, expected) in [
            ("Upgrade complete", true),
            ("Rollback to 1", true),
            ("Preparing upgrade", false),
            ("Initial install underway", false),
            ("Upgrade \"web\" failed: why", false),
        ] {
            let record =
                Record { body: json!({}), labels: BTreeMap::new() }.into_revision(2, Status::Superseded, story);
            assert_eq!(record.was_good(), expected, "{story}");
        }
    }
}
