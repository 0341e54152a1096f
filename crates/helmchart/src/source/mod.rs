//! Finds a chart where its user keeps it: on disk, at a URL, in a repository or in an OCI registry.

mod cache;
mod dependencies;
mod http;
mod index;
mod logins;
mod oci;
mod repository;

use std::env;
use std::path::{Path, PathBuf};

use self::cache::Cache;
pub(crate) use self::http::{download, is_http, without_secrets};
use self::oci::Registry;
use self::repository::Repository;
use crate::error::Context;
pub use crate::net::Tls;
use crate::semver::{Constraint, Version};
use crate::{Chart, Error, Result, limits, threads};

/// Where a chart is, and how to get in there. The fields are Helm's flags.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct ChartRef {
    /// A folder, a `.tgz`, a URL, `repo/name`, a name in [`repo`](Self::repo), or `oci://host/path[:tag][@digest]`.
    pub chart: String,
    /// The URL of a repository.
    pub repo: Option<String>,
    /// A version or a constraint; by default the newest release. Paths and direct URLs ignore it.
    pub version: Option<String>,
    /// With no version given, take pre-releases too.
    pub devel: bool,
    /// Replaces the saved login.
    pub username: Option<String>,
    /// Goes with the username.
    pub password: Option<String>,
    /// Send the login to the chart's URL even if the index points to another host. Redirects never get it.
    pub pass_credentials: bool,
    /// Replaces the repository's saved settings, field by field.
    pub tls: Tls,
    /// Reach an OCI registry without TLS.
    pub plain_http: bool,
    /// Fetch the dependencies that `charts/` lacks.
    pub dependency_update: bool,
    /// Helm's repositories.yaml, if it is not in its usual place.
    pub repository_config: Option<PathBuf>,
    /// Helm's registry logins, if they are not in their usual place.
    pub registry_config: Option<PathBuf>,
    /// Where downloads are kept; by default `CHARTUP_CACHE`, or `chartup` in the user's cache folder.
    pub cache_dir: Option<PathBuf>,
}

/// What a fetch is doing. The texts hold no secrets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Sent when a download starts, and as it goes on.
    Downloading {
        /// The URL.
        url: String,
        /// Bytes so far.
        received: u64,
        /// Bytes in all, if the server tells.
        total: Option<u64>,
    },
    /// A request failed, and is about to be sent again.
    Retrying {
        /// The URL.
        url: String,
        /// How it failed.
        reason: String,
    },
}

type Reporter<'a> = &'a (dyn Fn(Progress) + Sync);

enum Source<'a> {
    Local(&'a Path),
    Url(Repository<'a>, &'a str),
    Named(Repository<'a>, &'a str),
    Oci(Registry<'a>),
}

/// Gets and loads a chart. A download is checked against its digest, and cached by it.
pub fn fetch(reference: &ChartRef, progress: &(dyn Fn(Progress) + Sync)) -> Result<Chart> {
    let fetch = || {
        let mut chart = fetch_one(reference, progress)?;
        if reference.dependency_update {
            dependencies::complete(&mut chart, reference, progress, 0)?;
        }
        Ok(chart)
    };
    threads::on_deep_stack(fetch, || ())
}

fn fetch_one(reference: &ChartRef, progress: Reporter<'_>) -> Result<Chart> {
    let archive = match Source::of(reference, progress)? {
        Source::Local(path) => return Chart::load(path),
        Source::Url(repository, url) => repository.download(url, None)?,
        Source::Named(repository, name) => repository.pull(name, reference, progress)?,
        Source::Oci(mut registry) => registry.pull()?,
    };
    Chart::unpack(archive.as_slice()).context(format_args!("cannot load the chart {reference}"))
}

/// Every version on offer, oldest first, whatever [`ChartRef::version`] asks for. Pre-releases are included.
///
/// A path or a direct URL offers one.
pub fn versions(reference: &ChartRef) -> Result<Vec<String>> {
    let list = || match Source::of(reference, &|_| ())? {
        Source::Local(_) | Source::Url(..) => {
            Ok(Vec::from_iter(Version::parse(fetch_one(reference, &|_| ())?.version())))
        }
        Source::Named(repository, name) => Ok(repository.entries(name)?.into_iter().map(|e| e.version).collect()),
        Source::Oci(mut registry) => registry.versions(),
    };
    let mut versions: Vec<Version> = threads::on_deep_stack(list, || ())?;
    versions.sort();
    let mut texts: Vec<String> = versions.into_iter().map(|version| version.original).collect();
    texts.dedup();
    Ok(texts)
}

/// Charts in one of Helm's saved repositories.
#[derive(Debug)]
pub struct SearchResult {
    /// The repository's name.
    pub alias: String,
    /// Each chart that was asked for and is there, with its versions; or why the repository cannot be read.
    pub charts: Result<Vec<(String, Vec<String>)>>,
}

/// Looks for charts of these names in every repository that Helm has saved.
pub fn search(names: &[String]) -> Result<Vec<SearchResult>> {
    let reference = ChartRef::default();
    let look = |alias: &str| {
        let index = Repository::saved_as(alias, &reference, &|_| ())?.index()?;
        let mut charts = Vec::new();
        for name in names {
            if let Ok(entries) = index::entries(&index, name)? {
                charts.push((name.clone(), entries.into_iter().map(|entry| entry.version.original).collect()));
            }
        }
        Ok(charts)
    };
    let found = |alias: String| SearchResult { charts: threads::on_deep_stack(|| look(&alias), || ()), alias };
    let aliases = repository::aliases(&reference)?;
    Ok(std::thread::scope(|scope| {
        let threads: Vec<_> = aliases.into_iter().map(|alias| scope.spawn(|| found(alias))).collect();
        threads.into_iter().filter_map(|thread| thread.join().ok()).collect()
    }))
}

impl<'a> Source<'a> {
    fn of(reference: &'a ChartRef, progress: Reporter<'a>) -> Result<Self> {
        let chart = reference.chart.trim();
        if chart.starts_with("oci://") {
            return Registry::new(chart, reference, progress).map(Source::Oci);
        }
        match reference.repo.as_deref().map(str::trim).filter(|repo| !repo.is_empty()) {
            Some(repo) if repo.starts_with("oci://") => {
                Registry::new(&format!("{}/{chart}", repo.trim_end_matches('/')), reference, progress).map(Source::Oci)
            }
            Some(repo) => Ok(Source::Named(Repository::at(repo, reference, progress)?, chart)),
            None if Path::new(chart).exists() => Ok(Source::Local(Path::new(chart))),
            None if is_http(chart) => Ok(Source::Url(Repository::at(chart, reference, progress)?, chart)),
            None if chart.contains("://") => {
                let error = Error::new(format!("cannot fetch {reference}: its scheme is not http, https or oci"));
                Err(error.with_hint("Helm's downloader plugins are not run: `helm pull` the chart, and give the file"))
            }
            None => match chart.split_once('/') {
                Some((alias, name)) if !chart.starts_with(['.', '/']) && !chart.ends_with(".tgz") => {
                    Ok(Source::Named(Repository::saved_as(alias, reference, progress)?, name))
                }
                _ => Err(Error::new(format!("there is no chart at {chart:?}"))
                    .with_hint("give a folder, a .tgz file, a URL, REPO/NAME, a name with --repo, or oci://…")),
            },
        }
    }
}

impl ChartRef {
    fn given_version(&self) -> Option<&str> {
        self.version.as_deref().map(str::trim).filter(|version| !version.is_empty())
    }

    fn constraint(&self) -> &str {
        self.given_version().unwrap_or(if self.devel { ">0.0.0-0" } else { "*" })
    }

    fn login(&self) -> Option<http::Login> {
        let username = self.username.clone().filter(|name| !name.is_empty())?;
        Some(http::Login::Basic { username, password: self.password.clone().unwrap_or_default() })
    }

    fn cache(&self) -> Cache {
        let usual = || Some(user_folder("XDG_CACHE_HOME", ".cache", "Library/Caches")?.join("chartup"));
        Cache::new(self.cache_dir.clone().or_else(|| path_variable("CHARTUP_CACHE")).or_else(usual))
    }
}

/// The chart as the user named it, less any login or query in a URL.
impl std::fmt::Display for ChartRef {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&without_secrets(&self.chart))
    }
}

impl std::fmt::Debug for ChartRef {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "ChartRef({self} {})", self.constraint())
    }
}

/// The position of the version written exactly as `wanted`, or else of the newest that meets it as a constraint.
fn choose(offered: &[&Version], wanted: &str) -> Result<usize> {
    let constraint = Constraint::parse(wanted).map_err(Error::new)?;
    let exact = offered.iter().position(|version| version.original == wanted);
    let matching = (0..offered.len()).rev().filter(|&index| constraint.matches(offered[index]));
    exact.or(matching.max_by_key(|&index| offered[index])).ok_or_else(|| {
        let mut newest = offered.to_vec();
        newest.sort_by(|a, b| b.cmp(a));
        let newest: Vec<&str> = newest.iter().take(5).map(|version| version.original.as_str()).collect();
        match wanted {
            _ if newest.is_empty() => Error::new("it has no versions"),
            "*" => {
                Error::new("it has only pre-releases").with_hint(format!("pass --devel, or --version {}", newest[0]))
            }
            _ => Error::new(format!("no version matches {wanted:?}"))
                .with_hint(format!("the newest are {}", newest.join(", "))),
        }
    })
}

fn path_variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn user_folder(variable: &str, on_linux: &str, on_macos: &str) -> Option<PathBuf> {
    let in_home = if cfg!(target_os = "macos") { on_macos } else { on_linux };
    path_variable(variable).or_else(|| Some(env::home_dir()?.join(in_home)))
}

/// One of Helm's configuration files: where the flag says, or the variable, or in Helm's folder.
fn helm_file(flag: &Option<PathBuf>, variable: &str, name: &str) -> Option<PathBuf> {
    let usual = || Some(user_folder("XDG_CONFIG_HOME", ".config", "Library/Preferences")?.join("helm"));
    let in_folder = || Some(path_variable("HELM_CONFIG_HOME").or_else(usual)?.join(name));
    flag.clone().or_else(|| path_variable(variable)).or_else(in_folder)
}

/// A configuration file's content. One that does not exist is empty.
fn read_config(path: &Path) -> Result<Vec<u8>> {
    match std::fs::File::open(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(Vec::new()),
        opened => opened.and_then(|file| limits::read_at_most(file, limits::VALUES_BYTES)),
    }
    .context(format_args!("cannot read {}", path.display()))
}

/// Feeds bytes to all that parses an address or a server's reply. Nothing is sent.
#[cfg(fuzzing)]
#[doc(hidden)]
pub fn fuzz(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let _ = (index::entries(bytes, "web"), oci::challenge_parameters(&text), without_secrets(&text));
    let _ = Registry::new(&text, &ChartRef::default(), &|_| ());
}
