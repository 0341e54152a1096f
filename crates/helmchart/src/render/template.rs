//! The output of `helm template`.

use super::capabilities::KubeVersion;
use super::{Rendered, Request, assemble, compile, crds, lookup, render_files};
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
    let kube_version = match options.kube_version.as_deref() {
        None | Some("") => KubeVersion::of(request.capabilities),
        Some(text) => KubeVersion::parse(text, request.dialect)?,
    };
    let (mut output, hooks) = lookup::serving(request.lookup, |cluster| {
        let (root, workshop) = compile::prepare(chart, request, cluster)?;
        let files = render_files(&root, request, kube_version, workshop, &mut Rendered::default())?;
        assemble(files, &if options.include_crds { crds(&root) } else { Vec::new() }, request)
    })?;
    output.truncate(output.trim_end().len());
    output.drain(..output.len() - output.trim_start().len());
    output.push('\n');
    for hook in hooks {
        let is_test = hook.events.iter().any(|event| event == "test");
        if !(options.no_hooks || (options.skip_tests && is_test)) {
            sort::append(&mut output, &hook.path, &hook.manifest);
        }
    }
    if options.show_only.is_empty() {
        return Ok(output);
    }
    options.show_only.iter().map(|pattern| select(&output, pattern, request.dialect)).collect()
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
