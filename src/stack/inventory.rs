//! The cluster's releases as entries of a `chartup.yaml`, and the newer versions of their charts.

use std::path::{Path, PathBuf};

use futures::{StreamExt, stream};
use helmchart::semver::{Constraint, Version};
use helmchart::source::{self, ChartRef};
use helmchart::values::{Key, get};
use serde_json::{Value, json};

use super::config::FORMAT;
use crate::Result;
use crate::base::threads::blocking;
use crate::cluster::{CONCURRENCY, View};
use crate::crd::policy::{self, CrdPolicy};
use crate::helm::manifest::{self, crd_names};
use crate::helm::{Driver, History, Record, Release};
use crate::object::{Fields, ObjectId, set};
use crate::ops::release::{Note, comparable};
use crate::plan::Finding;

pub struct Installed {
    pub release: Release,
    pub chart: String,
    pub version: String,
    /// The entry's `crds`.
    crds: Value,
    /// Those that it was given.
    pub values: Value,
    pub has_secret_values: bool,
    /// The stack files whose entries have given it values, beyond the switches in `crds`.
    pub configured_by: Vec<String>,
    /// The chart as `repo/name`, with its versions, if one of Helm's saved repositories has the installed one.
    pub source: Option<(String, Vec<String>)>,
}

/// The releases of a namespace, or of all if that is empty, and what could not be read.
pub async fn installed(view: &View, driver: Driver, namespace: &str) -> Result<(Vec<Installed>, Vec<Finding>)> {
    let histories = driver.histories(view, namespace).await?;
    let reads = histories.iter().map(|history| async move { (history, read(view, history).await) });
    let (mut all, mut findings) = (Vec::new(), Vec::new());
    for (history, read) in stream::iter(reads).buffered(CONCURRENCY).collect::<Vec<_>>().await {
        match read {
            Ok(one) => all.extend(one),
            Err(error) => findings.push(Finding::not_checked(format!("release {}", history.release), error)),
        }
    }
    let mut names: Vec<_> = all.iter().map(|one| one.chart.clone()).collect();
    names.sort();
    names.dedup();
    for repository in blocking(move || Ok(source::search(&names)?)).await? {
        let charts = repository.charts.unwrap_or_else(|error| {
            findings.push(Finding::not_checked(format!("repository {}", repository.alias), error));
            Vec::new()
        });
        for one in all.iter_mut().filter(|one| one.source.is_none()) {
            let offer = charts.iter().find(|(name, versions)| *name == one.chart && versions.contains(&one.version));
            one.source = offer.map(|(name, versions)| (format!("{}/{name}", repository.alias), versions.clone()));
        }
    }
    Ok((all, findings))
}

pub async fn read(view: &View, history: &History) -> Result<Option<Installed>> {
    let Some(base) = history.base() else { return Ok(None) };
    let record = history.release.record(view, base.number).await?;
    let (chart, version) = (record.chart_name().into(), record.chart_version().into());
    let values = comparable(record.config());
    let mut shown = values.clone();
    let has_secret_values = !record.config().is_empty() && (record.hide_values(&mut shown).is_err() || shown != values);
    let (release, crds) = (history.release.clone(), crds(&record));
    let is_switch = |key: &Key| crds["values"].as_object().is_some_and(|switches| get(switches, key).is_some());
    let entries = Note::of(Some(&record)).entries().into_iter();
    let configured_by = entries.filter(|(_, keys)| !keys.iter().all(is_switch)).map(|(file, _)| file).collect();
    Ok(Some(Installed { release, chart, version, crds, values, has_secret_values, configured_by, source: None }))
}

/// Of the release's values, only a known switch for its CRDs is ever written.
fn crds(record: &Record) -> Value {
    let objects = manifest::parse(record.manifest(), "").unwrap_or_default();
    let in_templates = objects.iter().filter(|object| ObjectId::of(object).is_crd()).count();
    let policy = match policy::choose(record.chart_name(), crd_names(record).len(), in_templates).0 {
        CrdPolicy::Chart if policy::known(record.chart_name()).is_some() => CrdPolicy::Chart,
        // A later version may bring a crds/, which these would leave stale.
        CrdPolicy::None | CrdPolicy::Chart => CrdPolicy::Auto,
        policy => policy,
    };
    let (mut crds, config) = (json!({"policy": policy}), Value::from(record.config()));
    let Some(known) = policy::known(record.chart_name()) else { return crds };
    if policy == CrdPolicy::Operator {
        crds["groups"] = known.groups.into();
    }
    for switch in known.switches.iter().filter(|switch| config.flag(&format!("/{}", switch.replace('.', "/")))) {
        set(&mut crds, &["values"].into_iter().chain(switch.split('.')).collect::<Vec<_>>(), true);
    }
    crds
}

impl Installed {
    pub fn values_file(&self, folder: &Path) -> PathBuf {
        folder.join(&self.release.namespace).join(format!("{}.yaml", self.release.name))
    }
}

/// `values` is the folder of the values files, from the file's own.
pub fn as_config(all: &[Installed], context: Option<&str>, values: Option<&Path>) -> String {
    let scalar = |text: &str| {
        let plain = helmchart::yaml::to_string(&text.into());
        if plain.trim_end().contains('\n') { json!(text).to_string() } else { plain.trim_end().to_owned() }
    };
    let mut text = format!("format: {FORMAT}\n");
    text.extend(context.map(|context| format!("kubeContext: {}\n", scalar(context))));
    text += match values {
        Some(_) => "# A release has the values that this file gives it, and no others.\nresetValues: true\n",
        None => "# Each release keeps the values that it has in the cluster.\n",
    };
    text += if all.is_empty() { "releases: []\n" } else { "releases:\n" };
    for one in all {
        let Installed { release, chart, version, crds, source, .. } = one;
        let chart = match source {
            Some((chart, _)) => scalar(chart),
            None => format!(
                "{}  # a guess: Helm does not record where a chart came from",
                scalar(&format!("./charts/{chart}"))
            ),
        };
        let [name, namespace, version] = [&release.name, &release.namespace, version].map(|text| scalar(text));
        text += &format!("  - name: {name}\n    namespace: {namespace}\n    chart: {chart}\n    version: {version}\n");
        if let Some(folder) = values {
            text += &format!("    valuesFiles:\n      - {}\n", scalar(&one.values_file(folder).to_string_lossy()));
        }
        text += "    crds:\n";
        text.extend(helmchart::yaml::to_string(crds).lines().map(|line| format!("      {line}\n")));
    }
    text
}

pub async fn offered(reference: ChartRef) -> Result<Vec<String>> {
    blocking(move || Ok(source::versions(&reference)?)).await
}

/// The newest of the versions that meets a constraint.
pub fn newest(offered: &[String], constraint: &str) -> Option<String> {
    let constraint = Constraint::parse(constraint).ok()?;
    let matching = offered.iter().filter_map(|text| Version::parse(text).ok()).filter(|it| constraint.matches(it));
    matching.max().map(|version| version.original)
}
