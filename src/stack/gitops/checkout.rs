//! The Git checkout that chartup runs in, which stands in for a controller's repository.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use crate::{Error, Result};

/// A path in a Git repository, if the working folder is a checkout of that. It stands for every branch.
pub fn in_checkout(url: &str, revision: &str, path: &str) -> Result<PathBuf> {
    static CHECKOUT: OnceLock<Option<(PathBuf, Vec<String>)>> = OnceLock::new();
    let git = |words: &[&str]| {
        let output = Command::new("git").args(words).stdin(Stdio::null()).output().ok()?;
        String::from_utf8(output.stdout).ok().filter(|_| output.status.success())
    };
    let look = || {
        let root = Path::new(git(&["rev-parse", "--show-toplevel"])?.trim_end()).canonicalize().ok()?;
        Some((
            root,
            git(&["remote", "-v"])?.lines().filter_map(|line| line.split_whitespace().nth(1)).map(repository).collect(),
        ))
    };
    let Some((root, _)) = CHECKOUT.get_or_init(look).as_ref().filter(|(_, remotes)| remotes.contains(&repository(url)))
    else {
        return Err(Error::new(format!(
            "it reads {path} from the Git repository {}, of which this is no checkout",
            repository(url)
        )));
    };
    let is_commit = revision.len() >= 7 && revision.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_tag = || git(&["show-ref", "--verify", &format!("refs/tags/{revision}")]).is_some();
    if is_commit
        || revision.starts_with("refs/tags/")
        || (!revision.is_empty() && is_tag())
        || (!revision.is_empty() && helmchart::semver::Constraint::parse(revision).is_ok())
    {
        return Err(Error::new(format!("it reads {path} at {revision}, and the checkout stands only for branches")));
    }
    let file = crate::base::files::without_dots(&root.join(path.trim_start_matches('/')));
    let is_inside = file.canonicalize().as_ref().unwrap_or(&file).starts_with(root);
    is_inside.then_some(file).ok_or_else(|| Error::new(format!("{path} lies outside the repository")))
}

/// Host and path, however the URL is spelled.
fn repository(url: &str) -> String {
    let place = url.split_once("://").map_or(url, |(_, rest)| rest).rsplit('@').next().unwrap_or_default();
    place.replace(":22/", "/").replacen(':', "/", 1).trim_end_matches('/').trim_end_matches(".git").to_lowercase()
}
