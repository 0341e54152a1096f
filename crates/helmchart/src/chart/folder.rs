//! Reads a chart's folder. As in Helm, symbolic links are followed.

use std::fs;
use std::path::Path;

use super::ignore::Ignore;
use super::{Budget, File, missing_chart_yaml};
use crate::error::Context;
use crate::{Error, Result, limits};

/// The files that `.helmignore` lets through, depth first and by name.
pub(super) fn read(root: &Path, budget: &mut Budget) -> Result<Vec<File>> {
    // Checked first, so that a wrong path does not get a whole disk read.
    if let Ok(false) = root.join("Chart.yaml").try_exists() {
        return Err(missing_chart_yaml());
    }
    let rules = root.join(".helmignore");
    let rules = if rules.is_file() { budget.read_file(&rules, ".helmignore".to_owned())?.data } else { Vec::new() };
    let ignore = Ignore::parse(&String::from_utf8_lossy(&rules))?;
    let mut walk = Walk { ignore, budget, files: Vec::new() };
    walk.folder(root, "")?;
    Ok(walk.files)
}

struct Walk<'a> {
    ignore: Ignore,
    budget: &'a mut Budget,
    files: Vec<File>,
}

impl Walk<'_> {
    /// `prefix` is the folder's path in the chart, with a final slash.
    fn folder(&mut self, folder: &Path, prefix: &str) -> Result<()> {
        if prefix.matches('/').count() > limits::CHART_DEPTH {
            let error = Error::new(format!("{prefix} is nested more than {} folders deep", limits::CHART_DEPTH));
            return Err(error.with_hint("look for a symbolic link that leads back up"));
        }
        let listing = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
        let mut entries: Vec<_> = listing.context(folder.display())?;
        entries.sort();
        for entry in entries {
            let (path, name) = (folder.join(&entry), format!("{prefix}{}", entry.to_string_lossy()));
            let kind = fs::metadata(&path).context(&name)?.file_type();
            if self.ignore.excludes(&name, kind.is_dir()) {
                continue;
            }
            self.budget.count_entry()?;
            if kind.is_dir() {
                self.folder(&path, &format!("{name}/"))?;
            } else if kind.is_file() {
                self.files.push(self.budget.read_file(&path, name)?);
            } else {
                return Err(Error::new(format!("{name} is not a regular file")).with_hint("list it in .helmignore"));
            }
        }
        Ok(())
    }
}

impl Budget {
    fn read_file(&mut self, path: &Path, name: String) -> Result<File> {
        let file = fs::File::open(path).context(&name)?;
        let metadata = file.metadata().context(&name)?;
        self.read(name, file, metadata.len(), metadata.modified().ok().and_then(|time| time.try_into().ok()))
    }
}
