//! Renders a chart as Helm does.

mod capabilities;
mod chart_object;
mod compile;
mod diagnosis;
mod engine;
mod files;
mod lookup;
mod parsed;
mod post_render;
mod record;
mod template;
mod usage;

use std::borrow::Cow;

pub use gotemplate::{Draw, DrawKind};
use serde_json::Value as Json;

pub(crate) use self::capabilities::API_VERSIONS_METHODS;
pub use self::capabilities::Capabilities;
use self::capabilities::KubeVersion;
use self::compile::TemplateCache;
pub(crate) use self::engine::VALUES_METHODS;
pub use self::lookup::Lookup;
pub use self::parsed::{Answers, Output, ParsedChart};
pub use self::post_render::PostRenderer;
pub use self::template::{Piece, TemplateOptions, pieces, template};
pub use self::usage::ValuesUsage;
pub use crate::manifest::sort::Hook;
use crate::manifest::sort::{self, Files, Heads};
use crate::values::tree::Node;
use crate::{Chart, Dialect, Error, Result, Values, values, yaml};

/// The release to render a chart for.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// `.Release.Name`
    pub name: &'a str,
    /// `.Release.Namespace`
    pub namespace: &'a str,
    /// `.Release.Revision`
    pub revision: u32,
    /// `.Release.IsUpgrade`, and the opposite of `.Release.IsInstall`.
    pub is_upgrade: bool,
    /// The user's values, without the chart's defaults.
    pub values: &'a Values,
    /// The Helm to match.
    pub dialect: Dialect,
    /// `.Capabilities`
    pub capabilities: &'a Capabilities,
    /// Without it, `lookup` finds nothing.
    pub lookup: Option<&'a Lookup<'a>>,
    /// A program that rewrites the result.
    pub post_renderer: Option<&'a PostRenderer>,
    /// Fail if the chart's `kubeVersion` does not hold.
    pub check_kube_version: bool,
    /// Ignore values.schema.json.
    pub skip_schema_validation: bool,
    /// Add the subcharts' NOTES.txt to the root chart's.
    pub subchart_notes: bool,
    /// What the random functions are to give, from [`Rendered::draws`].
    pub draws: &'a [Draw],
}

impl<'a> Request<'a> {
    /// A first install with no cluster to look into, and every check on.
    pub fn new(
        name: &'a str,
        namespace: &'a str,
        values: &'a Values,
        dialect: Dialect,
        capabilities: &'a Capabilities,
    ) -> Self {
        Self {
            name,
            namespace,
            revision: 1,
            is_upgrade: false,
            values,
            dialect,
            capabilities,
            lookup: None,
            post_renderer: None,
            check_kube_version: true,
            skip_schema_validation: false,
            subchart_notes: false,
            draws: &[],
        }
    }
}

/// What a chart gives for one release.
#[derive(Clone, Debug, Default)]
pub struct Rendered {
    /// The record's `manifest`: everything but hooks and `crds/`, in install order.
    pub manifest: String,
    /// The record's `hooks`, tests included.
    pub hooks: Vec<Hook>,
    /// The root chart's NOTES.txt.
    pub notes: String,
    /// The `crds/` of the chart and of its enabled subcharts, at any depth.
    pub crds: Vec<CrdFile>,
    /// The record's `chart`, as the dialect's Helm stores it.
    pub stored_chart: Json,
    /// The names of the root chart and of its enabled subcharts: as in their Chart.yaml, not their aliases.
    pub charts: Vec<String>,
    /// What the random functions gave.
    pub draws: Vec<Draw>,
}

/// A file in a `crds/` folder. It is not a template.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CrdFile {
    /// Such as `app/charts/operator/crds/widgets.yaml`.
    pub path: String,
    /// Its content, which may be several documents.
    pub text: String,
}

/// Renders a chart, on a thread with a stack of its own. [`Request::lookup`] is called on the caller's thread.
pub fn render(chart: &Chart, request: &Request<'_>) -> Result<Rendered> {
    lookup::serving(request.lookup, |cluster| {
        let (root, cache) = compile::prepare(chart, request, cluster)?;
        let mut rendered =
            Rendered { stored_chart: record::stored_chart(&root, request.dialect)?, ..Rendered::default() };
        let files = render_files(&root, request, KubeVersion::of(request.capabilities), cache, &mut rendered)?;
        (rendered.manifest, rendered.hooks) = assemble(files, &[], request)?;
        rendered.crds = crds(&root).into_iter().map(|(path, text)| CrdFile { path, text: text.into() }).collect();
        rendered.charts = root.descendants().iter().map(|(_, node)| node.chart.name().to_owned()).collect();
        Ok(rendered)
    })
}

/// Runs the checks and the templates. The notes and the draws go into `rendered`.
fn render_files(
    root: &Node<'_>,
    request: &Request<'_>,
    kube_version: KubeVersion,
    mut cache: TemplateCache,
    rendered: &mut Rendered,
) -> Result<(Files, Heads)> {
    check_release_name(request.name)?;
    let values = root.coalesce(request.values.into(), request.dialect)?;
    if !request.skip_schema_validation {
        values::schema::validate(root, &values, request.dialect)?;
    }
    if request.check_kube_version && !root.chart.supports_kubernetes(kube_version.comparable()) {
        let (name, constraint) = (root.name(), &root.metadata.kube_version);
        let error = Error::new(format!("{name} needs Kubernetes {constraint}, not {}", kube_version.comparable()));
        return Err(error.with_hint("choose a version of the chart that supports this version of Kubernetes"));
    }

    let capabilities = capabilities::object(request.capabilities, kube_version, request.dialect);
    let run = |on_file: &dyn Fn(&str, &str)| engine::run(root, request, &values, capabilities, &mut cache, on_file);
    let ((mut files, draws), heads) = Heads::beside(request.dialect, run)?;
    rendered.draws = draws;
    rendered.notes = files.remove(&format!("{}/templates/NOTES.txt", root.name())).unwrap_or_default();
    if request.subchart_notes {
        let others = files.iter().filter(|(path, _)| path.ends_with("NOTES.txt")).map(|(_, text)| text.as_str());
        let all = [rendered.notes.as_str()].into_iter().chain(others).filter(|text| !text.is_empty());
        rendered.notes = Vec::from_iter(all).join("\n");
    }
    files.retain(|path, _| !path.ends_with("NOTES.txt"));
    Ok((files, heads))
}

/// Sorts and post-renders. The manifest starts with `crds`.
fn assemble(
    (mut files, mut heads): (Files, Heads),
    crds: &[(String, Cow<'_, str>)],
    request: &Request<'_>,
) -> Result<(String, Vec<Hook>)> {
    let early = request.dialect.post_renders_hooks();
    if let Some(post_renderer) = request.post_renderer.filter(|_| early) {
        (files, heads) = (post_renderer.rewrite_files(&files, request.dialect)?, Heads::default());
    }
    let ((mut manifest, hooks), mut start) = (sort::sort(&files, heads, request.dialect)?, String::new());
    crds.iter().for_each(|(path, text)| sort::append(&mut start, path, text));
    manifest.insert_str(0, &start);
    match request.post_renderer.filter(|_| !early) {
        Some(post_renderer) => Ok((post_renderer.rewrite(&manifest)?, hooks)),
        None => Ok((manifest, hooks)),
    }
}

/// Each file in a `crds/`, with its path.
fn crd_files<'a>(root: &Node<'a>) -> Vec<(String, &'a [u8])> {
    let is_manifest =
        |name: &str| [".yaml", ".yml", ".json"].iter().any(|end| name.to_ascii_lowercase().ends_with(end));
    let mut crds = Vec::new();
    for (_, node) in root.descendants() {
        let files = node.chart.files.iter().filter(|file| file.name.starts_with("crds/") && is_manifest(&file.name));
        crds.extend(files.map(|file| (format!("{}/{}", node.folder, file.name), file.data.as_slice())));
    }
    crds
}

/// Each file's path and text. Helm renders and upgrades a chart whatever bytes its `crds/` hold.
fn crds<'a>(root: &Node<'a>) -> Vec<(String, Cow<'a, str>)> {
    let decode = |(path, data)| (path, yaml::decode(data).unwrap_or_else(|_| String::from_utf8_lossy(data)));
    crd_files(root).into_iter().map(decode).collect()
}

/// Fails unless Helm would take this name for a release.
pub fn check_release_name(name: &str) -> Result<()> {
    let is_label = |label: &str| {
        let allowed = label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        allowed && !label.is_empty() && !label.starts_with('-') && !label.ends_with('-')
    };
    if name.len() <= 53 && name.split('.').all(is_label) {
        return Ok(());
    }
    Err(Error::new(format!("{name:?} is not a valid release name"))
        .with_hint("use up to 53 lower-case letters, digits, `-` and `.`, with a letter or digit at each end"))
}
