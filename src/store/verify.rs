//! The checksums of a run's folder: writing them, and holding the files against them.

use std::collections::{BTreeSet, HashSet};

use super::backup::damaged;
use super::folder::{CHECKSUMS, END, JOURNAL, Listed, Part};
use super::run::End;
use super::{Backup, Ending, PastRun, yaml_file};
use crate::base::files;
use crate::base::threads::side_by_side;
use crate::{Error, Result};

impl Backup {
    pub(super) fn seal(&self, ending: Ending, has_loss: bool) -> Result<()> {
        if self.index.has_segments() {
            self.folder.place.join(END).write(serde_json::json!(End { ending, has_loss }).to_string().as_bytes())?;
        }
        self.folder.place.join(CHECKSUMS).write(self.checksums(&self.folder.list()?)?.as_bytes())
    }

    /// Without a key, an encrypted run is checked as far as its checksums go.
    pub fn verify_run(&self) -> Result<()> {
        let listed = self.folder.list()?;
        self.verify_checksums(&listed)?;
        if !self.can_be_opened() {
            return self.verify();
        }
        self.verify_contents()?;
        // A run that has not ended has no checksums, so its files are read as well.
        for Listed { path, .. } in listed.iter().filter(|it| matches!(it.part, Part::Rescued | Part::Displaced)) {
            let content = self.folder.decrypted(path, self.folder.source(path)?)?;
            yaml_file::objects(content, self.folder.path().join(path)).try_for_each(|object| object.map(drop))?;
        }
        let Some(run) = PastRun::open(self.clone())? else { return Ok(()) };
        let steps: HashSet<_> = run.plan()?.positioned_steps().map(|(at, _)| at).collect();
        match run.progress.steps.keys().any(|at| !steps.contains(at)) {
            true => Err(damaged(&self.folder.path().join(JOURNAL), "it names a step that the plan lacks")),
            false => Ok(()),
        }
    }

    fn verify_checksums(&self, listed: &[Listed]) -> Result<()> {
        if listed.iter().all(|it| it.part != Part::Checksums) {
            return Ok(());
        }
        let (noted, present) = (self.folder.read(CHECKSUMS)?, self.checksums(listed)?);
        let noted = String::from_utf8_lossy(&noted);
        let [noted, present] = [&*noted, &present].map(|text| text.lines().collect::<BTreeSet<_>>());
        match noted.symmetric_difference(&present).next().map(|line| line.split_once("  ").map_or(CHECKSUMS, |it| it.1))
        {
            Some(path) => Err(damaged(&self.folder.path().join(path), "it is not as the run left it")),
            None => Ok(()),
        }
    }

    /// As `sha256sum` writes them, for the files that the index does not list.
    fn checksums(&self, listed: &[Listed]) -> Result<String> {
        use Part::*;
        let paths: Vec<_> =
            listed.iter().filter(|it| matches!(it.part, Index | Plan | Journal | End | Rescued | Displaced)).collect();
        let line = |Listed { path, .. }: &&Listed| {
            let sum = files::sha256_of(&mut self.folder.source(path)?);
            Ok(format!(
                "{}  {path}\n",
                sum.map_err(|cause| Error::file("read", &self.folder.path().join(path), cause))?
            ))
        };
        side_by_side(&paths, line).into_iter().collect()
    }
}
