//! A chart in memory, as it is before any values are given.

mod archive;
mod folder;
mod ignore;
mod metadata;
mod stored;

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::{fmt, fs};

use jiff::Timestamp;
use serde_json::Value as Json;

pub(crate) use self::metadata::{Dependency, Lock, Maintainer, Metadata, NO_TIME};
use crate::error::Context;
use crate::semver::satisfies;
use crate::yaml::{self, Numbers};
use crate::{Error, Result, limits, threads};

/// A chart with its subcharts. It serializes as the list of its files.
#[derive(Clone)]
pub struct Chart {
    pub(crate) metadata: Metadata,
    pub(crate) modified: Option<Timestamp>,
    pub(crate) lock: Option<Lock>,
    /// Not parsed yet, because the dialects read it differently.
    pub(crate) values: Option<File>,
    pub(crate) schema: Option<File>,
    pub(crate) templates: Vec<File>,
    /// What `.Files` holds, `crds/` included.
    pub(crate) files: Arc<Vec<File>>,
    pub(crate) subcharts: Vec<Chart>,
    /// The files that `metadata` and `lock` were read from, other than those in `files`.
    descriptions: Vec<File>,
}

#[derive(Clone)]
pub(crate) struct File {
    /// The path inside the chart.
    pub name: String,
    pub data: Vec<u8>,
    pub modified: Option<Timestamp>,
}

impl Chart {
    /// Loads a chart's folder or its `.tgz` archive.
    pub fn load(path: &Path) -> Result<Chart> {
        let load = || {
            if fs::metadata(path).map_err(Error::new)?.is_dir() {
                let mut budget = Budget::default();
                Chart::assemble(folder::read(path, &mut budget)?, &mut budget, 0)
            } else {
                Chart::unpack(fs::File::open(path).map_err(Error::new)?)
            }
        };
        threads::on_deep_stack(load, || ()).context(format_args!("cannot load the chart {}", path.display()))
    }

    /// The `chart` of a release's record. Helm stores no subchart there, so one that declares any is refused.
    pub fn from_record(stored: &Json) -> Result<Chart> {
        if stored["metadata"]["dependencies"].as_array().is_some_and(|all| !all.is_empty()) {
            return Err(Error::new("the record does not hold the chart's subcharts"));
        }
        Self::stored_with(stored, Vec::new())
    }

    /// A record's chart without its subcharts. The helpers of `newer`'s stand in for theirs, which its templates may call.
    pub fn root_of_record(stored: &Json, newer: &Chart) -> Result<Chart> {
        let (mut files, mut charts) = (Vec::new(), Vec::from_iter(&newer.subcharts));
        let mut seen = std::collections::HashSet::new();
        while let Some(chart) = charts.pop() {
            charts.extend(&chart.subcharts);
            if seen.insert(chart.name()) {
                let file =
                    |name: &str, data| File { name: format!("charts/{}/{name}", seen.len()), data, modified: None };
                let about = serde_json::json!({"apiVersion": "v2", "name": chart.name(), "version": chart.version(), "type": "library"});
                files.push(file("Chart.yaml", about.to_string().into()));
                files.extend(chart.templates.iter().map(|template| file(&template.name, template.data.clone())));
            }
        }
        Self::stored_with(stored, files)
    }

    fn stored_with(stored: &Json, mut files: Vec<File>) -> Result<Chart> {
        use base64::prelude::{BASE64_STANDARD, Engine};
        let file = |name: &str, data| File { name: name.into(), data, modified: None };
        let decoded = |text: &Json| BASE64_STANDARD.decode(text.as_str().unwrap_or_default()).map_err(Error::new);
        let as_yaml = |value| crate::yaml::to_string(value).into_bytes();
        let mut metadata = stored["metadata"].clone();
        metadata.as_object_mut().map(|fields| fields.remove("dependencies"));
        files.extend([file("Chart.yaml", as_yaml(&metadata)), file("values.yaml", as_yaml(&stored["values"]))]);
        if stored["schema"].is_string() {
            files.push(file("values.schema.json", decoded(&stored["schema"])?));
        }
        for entry in ["templates", "files"].iter().filter_map(|list| stored[list].as_array()).flatten() {
            let name = entry["name"].as_str().unwrap_or_default();
            if name != "requirements.yaml" {
                files.push(file(name, decoded(&entry["data"])?));
            }
        }
        threads::on_deep_stack(|| Chart::assemble(files, &mut Budget::default(), 0), || ())
    }

    /// With these in place of its values.yaml, as under Helm's `--reuse-values`.
    pub fn with_defaults(&self, defaults: &crate::Values) -> Chart {
        let data = yaml::to_string(&defaults.clone().into()).into_bytes();
        Chart { values: Some(File { name: "values.yaml".into(), data, modified: None }), ..self.clone() }
    }

    /// Under another version, as Flux makes it.
    pub fn with_version(&self, version: &str) -> Chart {
        let mut chart = self.clone();
        chart.metadata.version = version.into();
        chart
    }

    /// The content of values.yaml, or of a file in `.Files`.
    pub fn file(&self, path: &str) -> Option<&[u8]> {
        self.values.iter().chain(self.files.iter()).find(|file| file.name == path).map(|file| file.data.as_slice())
    }

    /// The path and the content of each file that templates see in `.Files`.
    pub fn files(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.files.iter().map(|file| (file.name.as_str(), file.data.as_slice()))
    }

    pub(crate) fn unpack(archive: impl Read) -> Result<Chart> {
        let mut budget = Budget::default();
        Chart::assemble(archive::read(archive, &mut budget)?, &mut budget, 0)
    }

    /// `name` in Chart.yaml.
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    /// `version` in Chart.yaml, which [`semver::Version`](crate::semver::Version) can parse.
    pub fn version(&self) -> &str {
        &self.metadata.version
    }

    /// `appVersion` in Chart.yaml.
    pub fn app_version(&self) -> Option<&str> {
        Some(self.metadata.app_version.as_str()).filter(|text| !text.is_empty())
    }

    /// `kubeVersion` in Chart.yaml: a constraint on the cluster's version.
    pub fn kube_version(&self) -> Option<&str> {
        Some(self.metadata.kube_version.as_str()).filter(|text| !text.is_empty())
    }

    /// Whether the chart's `kubeVersion`, if it has one, admits this version of Kubernetes.
    pub fn supports_kubernetes(&self, version: &str) -> bool {
        self.kube_version().is_none_or(|constraint| satisfies(version, constraint))
    }

    fn assemble(files: Vec<File>, budget: &mut Budget, depth: usize) -> Result<Chart> {
        if depth > limits::CHART_DEPTH {
            return Err(Error::new(format!("subcharts are nested more than {} deep", limits::CHART_DEPTH)));
        }
        let mut chart = Chart::described_by(&files)?;
        let (mut nested, mut others) = (BTreeMap::<String, Vec<File>>::new(), Vec::new());
        for file in files {
            let name = file.name.as_str();
            if matches!(name, "Chart.lock" | "requirements.lock") {
                let document = file.document()?;
                chart.lock = (!document.is_null()).then(|| Lock::read(&document)).transpose().context(name)?;
            }
            match (name, name.split_once('/')) {
                ("Chart.yaml" | "Chart.lock", _) => chart.descriptions.push(file),
                ("requirements.yaml" | "requirements.lock", _) if chart.metadata.api_version != "v1" => {
                    chart.descriptions.push(file)
                }
                ("values.yaml", _) => chart.values = Some(file),
                ("values.schema.json", _) => chart.schema = Some(file),
                (_, Some(("templates", _))) => chart.templates.push(file),
                (_, Some(("charts", rest))) if !rest.ends_with(".prov") => {
                    let (entry, inner) = rest.split_once('/').unwrap_or((rest, ""));
                    let (entry, name) = (entry.to_owned(), inner.to_owned());
                    nested.entry(entry).or_default().push(File { name, ..file });
                }
                _ => others.push(file),
            }
        }
        chart.files = others.into();
        for (entry, files) in nested.into_iter().filter(|(entry, _)| !entry.starts_with(['_', '.'])) {
            let files =
                if entry.ends_with(".tgz") { archive::read(files[0].data.as_slice(), budget) } else { Ok(files) };
            let subchart = files.and_then(|files| Chart::assemble(files, budget, depth + 1));
            chart.subcharts.push(subchart.context(format_args!("charts/{entry}"))?);
        }
        Ok(chart)
    }

    /// A chart with nothing but its metadata. Older charts keep part of that in requirements.yaml.
    fn described_by(files: &[File]) -> Result<Chart> {
        let find = |name| files.iter().rfind(|file| file.name == name);
        let chart_yaml = find("Chart.yaml").ok_or_else(missing_chart_yaml)?;
        let (mut document, mut place) = (chart_yaml.document()?, "Chart.yaml");
        if let (Some(requirements), Json::Object(fields)) = (find("requirements.yaml"), &mut document) {
            place = "Chart.yaml with requirements.yaml";
            match requirements.document()? {
                Json::Object(more) => fields.extend(more),
                Json::Null => {}
                _ => return Err(Error::new("requirements.yaml: the file must be a map")),
            }
        }
        Ok(Chart {
            metadata: Metadata::read(&document).context(place)?,
            modified: chart_yaml.modified,
            lock: None,
            values: None,
            schema: None,
            templates: Vec::new(),
            files: Arc::default(),
            subcharts: Vec::new(),
            descriptions: Vec::new(),
        })
    }
}

impl fmt::Debug for Chart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Chart({} {})", self.name(), self.version())
    }
}

fn missing_chart_yaml() -> Error {
    Error::new("there is no Chart.yaml").with_hint("a chart is a folder with a Chart.yaml, or a .tgz archive of one")
}

impl File {
    fn document(&self) -> Result<Json> {
        yaml::parse(&self.data, Numbers::Exact).context(&self.name)
    }
}

/// What has been read so far, of a chart and all the archives in it.
#[derive(Default)]
struct Budget {
    entries: usize,
    bytes: u64,
    /// Bytes that came out of gzip, headers and padding included.
    unpacked: u64,
}

impl Budget {
    fn count_entry(&mut self) -> Result<()> {
        self.entries += 1;
        if self.entries > limits::CHART_FILES {
            return Err(Error::new(format!("it has more than the limit of {} files", limits::CHART_FILES)));
        }
        Ok(())
    }

    fn count_bytes(&mut self, bytes: u64) -> Result<()> {
        self.bytes += bytes;
        if self.bytes > limits::CHART_BYTES { Err(too_large()) } else { Ok(()) }
    }

    fn read(&mut self, name: String, content: impl Read, size: u64, modified: Option<Timestamp>) -> Result<File> {
        let mut data = limits::read_expecting(content, size, limits::CHART_FILE_BYTES).context(&name)?;
        self.count_bytes((data.len() + name.len()) as u64)?;
        // Helm cuts this mark off every file, binary ones too, and decodes none.
        if data.starts_with(b"\xEF\xBB\xBF") {
            data.drain(..3);
        }
        Ok(File { name, data, modified })
    }
}

fn too_large() -> Error {
    Error::new(format!("it is larger than the limit of {} MiB, unpacked", limits::CHART_BYTES >> 20))
}
