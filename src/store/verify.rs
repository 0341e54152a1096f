//! Checks all of a run's folder: beside the backup, its plan, its journal and what it has rescued.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use helmchart::yaml::{self, Numbers};

use super::backup::damaged;
use super::run::PLAN_FILE;
use super::{Backup, PastRun, Role, index, journal};
use crate::base::files;
use crate::base::text::random_suffix;
use crate::plan::Plan;
use crate::{Error, Result};
use serde_json::Value;

/// As `sha256sum` writes it. It lists the files that the index does not, once the run has ended.
pub(super) const CHECKSUMS: &str = "SHA256SUMS";
const RESCUED: &str = "rescued-";
const DISPLACED: &str = "displaced";

impl Backup {
    /// A new folder for objects that are saved during the run.
    pub fn rescue_folder(&self) -> PathBuf {
        self.folder.join(format!("{RESCUED}{}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S%.3f")))
    }

    /// Saves objects that are about to be overwritten or deleted, and gives their file.
    pub fn keep_displaced(&self, objects: &[Value]) -> Result<PathBuf> {
        let name = format!("{}-{}.yaml", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"), random_suffix(6));
        let (folder, text) =
            (self.folder.join(DISPLACED), objects.iter().flat_map(|it| ["---\n".into(), yaml::to_string(it)]));
        files::create_folder(&folder)?;
        files::write_whole(&folder.join(&name), text.collect::<String>().as_bytes())?;
        files::sync_folder(&self.folder).map(|()| folder.join(name))
    }

    pub fn verify_run(&self) -> Result<()> {
        self.verify()?;
        self.verify_checksums()?;
        // A run that has not ended has no checksums, so its files are read as well.
        for path in saved_meanwhile(&self.folder)?.iter().map(|path| self.folder.join(path)) {
            yaml::parse_all(&read(&path)?, Numbers::Exact)
                .map_err(|cause| damaged(&path, format!("line {}", cause.line)))?;
        }
        let (run, path) = (PastRun::open(self.clone())?, self.folder.join(PLAN_FILE));
        let Some(run) = run else { return Ok(()) };
        let steps: HashSet<_> = Plan::load(&path)?.positioned_steps().map(|(at, _)| at).collect();
        match run.progress.steps.keys().any(|at| !steps.contains(at)) {
            true => Err(damaged(&self.folder.join(journal::FILE), "it names a step that the plan lacks")),
            false => Ok(()),
        }
    }

    fn verify_checksums(&self) -> Result<()> {
        let list = self.folder.join(CHECKSUMS);
        if !list.exists() {
            return Ok(());
        }
        let (listed, present) = (read(&list)?, checksums(&self.folder)?);
        let listed = String::from_utf8_lossy(&listed);
        let [listed, present] = [&*listed, &present].map(|text| text.lines().collect::<BTreeSet<_>>());
        match listed
            .symmetric_difference(&present)
            .next()
            .map(|line| line.split_once("  ").map_or(CHECKSUMS, |it| it.1))
        {
            Some(path) => Err(damaged(&self.folder.join(path), "it is not as the run left it")),
            None => Ok(()),
        }
    }
}

pub(super) fn write_checksums(folder: &Path) -> Result<()> {
    files::write_whole(&folder.join(CHECKSUMS), checksums(folder)?.as_bytes())
}

fn checksums(folder: &Path) -> Result<String> {
    let paths = [index::FILE, PLAN_FILE, journal::FILE].map(PathBuf::from).into_iter().chain(saved_meanwhile(folder)?);
    paths.map(|path| Ok(format!("{}  {}\n", files::sha256(&read(&folder.join(&path))?), path.display()))).collect()
}

fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|cause| damaged(path, cause))
}

/// The files of rescued objects, from the run's folder.
pub(super) fn rescued(folder: &Path) -> Result<Vec<PathBuf>> {
    yaml_files(folder, |name| name.starts_with(RESCUED).then(|| Path::new(name).join(Role::CustomResources.folder())))
}

fn saved_meanwhile(folder: &Path) -> Result<Vec<PathBuf>> {
    Ok([rescued(folder)?, yaml_files(folder, |name| (name == DISPLACED).then(|| name.into()))?].concat())
}

/// `within` gives, for an entry of the run's folder, the folder to look into.
fn yaml_files(folder: &Path, within: impl Fn(&str) -> Option<PathBuf>) -> Result<Vec<PathBuf>> {
    let names = |path: PathBuf| {
        let names = std::fs::read_dir(&path).and_then(|entries| entries.map(|it| Ok(it?.file_name())).collect());
        names.map_err(|cause| Error::file("read", &path, cause))
    };
    let (mut found, all): (_, Vec<_>) = (Vec::new(), names(folder.into())?);
    for inner in all.iter().filter_map(|name| within(&name.to_string_lossy())) {
        found.extend(names(folder.join(&inner))?.iter().map(|name| inner.join(name)));
    }
    found.retain(|path| path.extension().is_some_and(|ending| ending == "yaml"));
    Ok(found)
}
