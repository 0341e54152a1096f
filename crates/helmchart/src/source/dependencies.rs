//! Fetches the dependencies that a chart's `charts/` lacks. Its folder stays as it is.

use std::path::Path;

use super::{ChartRef, Reporter, Tls, fetch_one};
use crate::chart::Dependency;
use crate::error::Context;
use crate::semver::satisfies;
use crate::{Chart, Error, Result, limits};

/// `reference` is the chart's own.
pub(super) fn complete(chart: &mut Chart, reference: &ChartRef, progress: Reporter<'_>, depth: usize) -> Result<()> {
    let declared = chart.metadata.declared().to_vec();
    let is_it = |dependency: &Dependency, subchart: &Chart| {
        subchart.name() == dependency.name
            && (dependency.version.is_empty() || satisfies(subchart.version(), &dependency.version))
    };
    for dependency in declared.iter().filter(|dependency| !dependency.repository.is_empty()) {
        if chart.subcharts.iter().any(|subchart| is_it(dependency, subchart)) {
            continue;
        }
        let fetch = || {
            if depth > limits::CHART_DEPTH {
                return Err(Error::new("the charts depend on each other"));
            }
            let source = source_of(dependency, locked(chart, dependency), reference)?;
            let mut subchart = fetch_one(&source, progress)?;
            if !is_it(dependency, &subchart) {
                let message = format!("{source} is {} {}", subchart.name(), subchart.version());
                return Err(Error::new(message).with_hint("correct the dependency in Chart.yaml"));
            }
            complete(&mut subchart, &source, progress, depth + 1).map(|()| subchart)
        };
        let subchart = fetch().context(format_args!("the dependency {} {}", dependency.name, dependency.version))?;
        // An outdated copy would be rendered beside it.
        chart.subcharts.retain(|old| old.name() != dependency.name || declared.iter().any(|it| is_it(it, old)));
        chart.subcharts.push(subchart);
    }
    Ok(())
}

/// The version in Chart.lock, unless Chart.yaml no longer admits it.
fn locked<'a>(chart: &'a Chart, dependency: &'a Dependency) -> &'a str {
    let entries = chart.lock.iter().flat_map(|lock| lock.dependencies.iter().flatten());
    let mut fitting = entries.filter(|it| it.name == dependency.name && satisfies(&it.version, &dependency.version));
    fitting.next().map_or(&dependency.version, |entry| &entry.version)
}

/// The chart names these hosts, so they get only the logins that are saved for them.
fn source_of(dependency: &Dependency, version: &str, parent: &ChartRef) -> Result<ChartRef> {
    let Dependency { name, repository, .. } = dependency;
    let alias = repository.strip_prefix('@').or(repository.strip_prefix("alias:"));
    let (chart, repo) = match (repository.strip_prefix("file://"), alias) {
        (Some(path), _) if parent.repo.is_none() && Path::new(&parent.chart).is_dir() => {
            (Path::new(".").join(&parent.chart).join(path).to_string_lossy().into_owned(), None)
        }
        (Some(_), _) => return Err(Error::new("only a chart in a folder can depend on another by its path")),
        (_, Some(alias)) => (format!("{alias}/{name}"), None),
        _ => (name.clone(), Some(repository.clone())),
    };
    let tls = Tls { cert_file: None, key_file: None, ..parent.tls.clone() };
    Ok(ChartRef { chart, repo, version: Some(version.into()), username: None, password: None, tls, ..parent.clone() })
}
