//! Reads a chart's folder. As in Helm, symbolic links are followed.

use std::fs;
use std::path::{Path, PathBuf};

use super::ignore::Ignore;
use super::{Budget, File, missing_chart_yaml};
use crate::error::Context;
use crate::{Error, Result, limits, threads};

/// The files that `.helmignore` lets through, depth first and by name.
pub(super) fn read(root: &Path, budget: &mut Budget) -> Result<Vec<File>> {
    // Checked first, so that a wrong path does not get a whole disk read.
    if let Ok(false) = root.join("Chart.yaml").try_exists() {
        return Err(missing_chart_yaml());
    }
    let rules = root.join(".helmignore");
    let rules = if rules.is_file() { budget.read_file(&rules, ".helmignore".to_owned())?.data } else { Vec::new() };
    let ignore = Ignore::parse(&String::from_utf8_lossy(&rules))?;
    let mut walk = Walk { ignore, budget, found: Vec::new() };
    walk.folder(root, "")?;
    let found = walk.found;
    budget.read_files(found)
}

/// A file's path on disk and in the chart.
type Found = (PathBuf, String);

struct Walk<'a> {
    ignore: Ignore,
    budget: &'a mut Budget,
    found: Vec<Found>,
}

impl Walk<'_> {
    /// `prefix` is the folder's path in the chart, with a final slash.
    fn folder(&mut self, folder: &Path, prefix: &str) -> Result<()> {
        if prefix.matches('/').count() > limits::CHART_DEPTH {
            let error = Error::new(format!("{prefix} is nested more than {} folders deep", limits::CHART_DEPTH));
            return Err(error.with_hint("look for a symbolic link that leads back up"));
        }
        let mut entries: Vec<_> = fs::read_dir(folder).and_then(Iterator::collect).context(folder.display())?;
        entries.sort_by_cached_key(fs::DirEntry::file_name);
        for entry in entries {
            let (path, name) = (entry.path(), format!("{prefix}{}", entry.file_name().to_string_lossy()));
            let kind = match entry.file_type() {
                Ok(kind) if !kind.is_symlink() => kind,
                _ => fs::metadata(&path).context(&name)?.file_type(),
            };
            if self.ignore.excludes(&name, kind.is_dir()) {
                continue;
            }
            self.budget.count_entry()?;
            if kind.is_dir() {
                self.folder(&path, &format!("{name}/"))?;
            } else if kind.is_file() {
                self.found.push((path, name));
            } else {
                return Err(Error::new(format!("{name} is not a regular file")).with_hint("list it in .helmignore"));
            }
        }
        Ok(())
    }
}

impl Budget {
    /// Two threads take the files in turn. Each keeps to the limit, which their sum must as well.
    fn read_files(&mut self, found: Vec<Found>) -> Result<Vec<File>> {
        let share = |first: usize| {
            let mut budget = Self::default();
            let files = found.iter().skip(first).step_by(2).map(|(path, name)| budget.read_file(path, name.clone()));
            Ok((files.collect::<Result<Vec<_>>>()?, budget.bytes))
        };
        let ((odd, odd_bytes), even) = threads::join(|| share(1), || share(0))?;
        let (even, even_bytes) = even?;
        self.count_bytes(even_bytes + odd_bytes)?;
        let mut odd = odd.into_iter();
        Ok(even.into_iter().flat_map(|file| [Some(file), odd.next()]).flatten().collect())
    }

    fn read_file(&mut self, path: &Path, name: String) -> Result<File> {
        let file = fs::File::open(path).context(&name)?;
        let metadata = file.metadata().context(&name)?;
        self.read(name, file, metadata.len(), metadata.modified().ok().and_then(|time| time.try_into().ok()))
    }
}
