//! The output of `helm template`.

use std::borrow::Cow;

use super::capabilities::KubeVersion;
use super::{Hook, Rendered, Request, assemble, compile, crds, lookup, render_files};
use crate::manifest::sort;
use crate::pattern::Pattern;

use crate::{Chart, Dialect, Error, Result};

/// The flags that only `helm template` has.
#[derive(Clone, Debug, Default)]
pub struct TemplateOptions {
    /// `--kube-version`, which replaces the version in the request's capabilities.
    pub kube_version: Option<String>,
    /// `--include-crds`
    pub include_crds: bool,
    /// `--no-hooks`
    pub no_hooks: bool,
    /// `--skip-tests`
    pub skip_tests: bool,
    /// `--show-only`: patterns for paths inside the chart.
    pub show_only: Vec<String>,
}

/// Renders a chart into the text that `helm template` prints.
pub fn template(chart: &Chart, request: &Request<'_>, options: &TemplateOptions) -> Result<String> {
    let (mut output, hooks) = parts(chart, request, options, |_| true)?;
    output.truncate(output.trim_end().len());
    output.drain(..output.len() - output.trim_start().len());
    output.push('\n');
    hooks.iter().for_each(|hook| sort::append(&mut output, &hook.path, &hook.manifest));
    if options.show_only.is_empty() {
        return Ok(output);
    }
    options.show_only.iter().map(|pattern| select(&output, pattern, request.dialect)).collect()
}

/// One document of `helm template --output-dir`.
#[derive(Clone, Debug)]
pub struct Piece {
    /// Its template's, starting with the chart's name.
    pub path: String,
    /// With its `---` and `# Source:` lines.
    pub text: String,
    /// Whether it is a file of `crds/`.
    pub is_crd: bool,
}

/// Renders a chart into what `helm template --output-dir` writes, in that order.
pub fn pieces(chart: &Chart, request: &Request<'_>, options: &TemplateOptions) -> Result<Vec<Piece>> {
    let piece = |path: &str, content: &str, is_crd| {
        let mut text = String::new();
        sort::append(&mut text, path, content);
        Piece { path: path.into(), text, is_crd }
    };
    let mut all = Vec::new();
    let (manifest, hooks) = parts(chart, request, options, |crds| {
        all.extend(crds.iter().map(|(path, text)| piece(path, text, true)));
        false
    })?;
    for document in format!("\n{}", manifest.strip_suffix('\n').unwrap_or(&manifest))
        .split("\n---\n")
        .filter(|it| !it.trim().is_empty())
    {
        let (path, content) =
            document.strip_prefix("# Source: ").and_then(|rest| rest.split_once('\n')).ok_or_else(|| {
                Error::new("the post-renderer has dropped the comment that names an object's template")
                    .with_hint("leave --output-dir out")
            })?;
        all.push(piece(path, content, false));
    }
    all.extend(hooks.iter().map(|hook| piece(&hook.path, &hook.manifest, false)));
    Ok(all)
}

/// The manifest, which starts with the files of `crds/` if `takes_crds` says so, and the hooks that are wanted.
fn parts(
    chart: &Chart,
    request: &Request<'_>,
    options: &TemplateOptions,
    takes_crds: impl FnOnce(&[(String, Cow<'_, str>)]) -> bool + Send,
) -> Result<(String, Vec<Hook>)> {
    let kube_version = match options.kube_version.as_deref() {
        None | Some("") => KubeVersion::of(request.capabilities),
        Some(text) => KubeVersion::parse(text, request.dialect)?,
    };
    let (manifest, mut hooks) = lookup::serving(request.lookup, |cluster| {
        let (root, cache) = compile::prepare(chart, request, cluster)?;
        let files = render_files(&root, request, kube_version, cache, &mut Rendered::default())?;
        let crds = if options.include_crds { crds(&root) } else { Vec::new() };
        assemble(files, if takes_crds(&crds) { &crds } else { &[] }, request)
    })?;
    hooks.retain(|hook| !(options.no_hooks || (options.skip_tests && hook.events.iter().any(|event| event == "test"))));
    Ok((manifest, hooks))
}

fn select(output: &str, wanted: &str, dialect: Dialect) -> Result<String> {
    let pattern = Pattern::shell(wanted);
    let matches = |document: &&str| {
        let source = document.split_once("# Source: ").and_then(|(_, rest)| rest.split('\n').next()?.split_once('/'));
        source.zip(pattern.as_ref()).is_some_and(|((_, path), pattern)| pattern.matches(path))
    };
    let selected: String =
        sort::cut(output, dialect).into_iter().filter(matches).map(|text| format!("---\n{text}\n")).collect();
    if selected.is_empty() {
        return Err(Error::new(format!("nothing was rendered from {wanted}"))
            .with_hint("give a path inside the chart, such as templates/service.yaml, that these values switch on"));
    }
    Ok(selected)
}
