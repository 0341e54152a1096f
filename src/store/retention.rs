//! Which backups are no longer needed.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use super::folder::{HELD, Listed, Part};
use super::{Backup, Folder, Index, RunStatus, Store};
use crate::Result;
use crate::base::error::Read;
use crate::base::threads::side_by_side;
use crate::plan::Operation;

/// Nobody is at work on a folder that has had no index, or has been held, for longer than this.
const ABANDONED: Duration = Duration::from_secs(24 * 3600);

#[derive(Default)]
pub struct Surplus {
    pub folders: Vec<Folder>,
    /// The IDs of those that their age alone would give up, each with why it stays.
    pub spared: Vec<(String, &'static str)>,
}

/// What tells whether a backup may go.
struct Candidate {
    backup: Backup,
    /// Backups of one subject take each other's place.
    subject: (String, String),
    is_deliberate: bool,
    /// For a run that has not ended, the backups that it reads.
    needs: Option<Vec<String>>,
    keeps: Option<&'static str>,
}

impl Folder {
    /// Keeps it from being pruned, for a day at most.
    pub fn hold(&self) -> Result<()> {
        self.place.join(HELD).write(b"A stack that is running may have to go back to this backup.\n")
    }

    pub fn let_go(&self) -> Result<()> {
        self.place.delete(vec![HELD.into()])
    }

    /// Another tool may name its folders by the time too, so this must hold nothing but the start of a backup.
    fn is_abandoned(&self) -> bool {
        let is_ours = |it: &Listed| matches!(it.part, Part::Saved | Part::Held | Part::Scrap) && is_old(it);
        let has_our_ending = self.id().rsplit('-').next().is_some_and(crate::base::text::may_be_random_suffix);
        has_our_ending && self.list().is_ok_and(|listed| !listed.is_empty() && listed.iter().all(is_ours))
    }
}

fn is_old(file: &Listed) -> bool {
    file.written.elapsed().is_ok_and(|age| age > ABANDONED)
}

impl Candidate {
    /// What a run could not read around its objects does not count, since that varies from run to run.
    fn lacks(&self) -> HashSet<&str> {
        let Index { lacking, unread, .. } = &self.backup.index;
        let others = unread.iter().filter(|_| self.is_deliberate).map(|it| &*it.what);
        lacking.iter().map(|it| &*it.crd).chain(others).collect()
    }

    fn of(backup: &Backup) -> Result<Self> {
        let (run_status, purpose, listed) = (backup.run_status()?, backup.purpose()?, backup.folder.list()?);
        let Index { id, cluster, releases, description, .. } = &backup.index;
        let operation = purpose.as_ref().map(|it| it.operation);
        let subject = match operation {
            _ if !releases.is_empty() => releases.join(" "),
            Some(Operation::Drain | Operation::UpgradeNodes) => "nodes".into(),
            _ => description.clone(),
        };
        let keeps = if listed.iter().any(|it| it.part == Part::Rescued) {
            Some("it holds the only copy of rescued fields; delete it by hand once they are safe")
        } else if matches!(run_status, RunStatus::Ended(end) if end.has_loss) {
            Some("data went during its run; delete it by hand once that is back")
        } else if listed.iter().any(|it| it.part == Part::Held && !is_old(it)) {
            Some("a running stack may have to go back to it")
        } else {
            (*id != backup.folder.id() || backup.folder.path().is_symlink())
                .then_some("somebody has renamed or linked it")
        };
        Ok(Self {
            backup: backup.clone(),
            subject: (cluster.uid.clone().unwrap_or_else(|| cluster.server.clone()), subject),
            is_deliberate: operation == Some(Operation::Backup),
            needs: (run_status == RunStatus::Open).then(|| purpose.map(|it| it.needs).unwrap_or_default()),
            keeps,
        })
    }
}

impl Store {
    /// The folders beyond the newest `keep` sound backups of each subject. A run that has not ended, or cannot be read, is
    /// never among them.
    pub fn surplus(&self, keep: usize) -> Result<Surplus> {
        let (mut surplus, mut backups) = (Surplus::default(), Vec::new());
        for (folder, backup) in self.read_all()?.into_iter().rev() {
            match backup {
                Read::Known(backup) => backups.push(backup),
                Read::Absent if folder.is_abandoned() => surplus.folders.push(folder),
                Read::Absent | Read::Unknown(_) => {}
            }
        }
        let read = side_by_side(&backups, Candidate::of).into_iter();
        // What is out of reach may be the run that needs another.
        let candidates =
            read.filter(|it| it.as_ref().err().is_none_or(|why| why.is_out_of_reach())).collect::<Result<Vec<_>>>()?;
        // A run whose journal is damaged may not have ended.
        let known: HashSet<_> = candidates.iter().map(|it| it.backup.folder.id()).collect();
        let damaged = backups.iter().filter(|it| !known.contains(&it.folder.id()));
        let needed_by_damaged = damaged.flat_map(|it| &it.index.purpose).flat_map(|it| &it.needs);
        let needed: HashSet<_> =
            candidates.iter().flat_map(|it| it.needs.iter().flatten()).chain(needed_by_damaged).collect();
        let mut kept = HashMap::<_, Vec<&Candidate>>::new();
        for candidate in candidates.iter().filter(|it| it.needs.is_none()) {
            let Candidate { backup, subject, is_deliberate, keeps, .. } = candidate;
            let (all, id) = (kept.entry(subject).or_default(), backup.folder.id());
            let newer: Vec<_> = all.iter().filter(|it| it.lacks().is_subset(&candidate.lacks())).collect();
            // One that was asked for is replaced only by one of the same things. A run's holds only what the run concerns.
            let is_repeated =
                newer.iter().any(|it| it.is_deliberate && it.backup.index.description == backup.index.description);
            if newer.len() < keep || (keep > 0 && *is_deliberate && !is_repeated) {
                if backup.verify().is_ok() {
                    all.push(candidate);
                }
            } else if let Some(why) = keeps.or(needed.contains(&id).then_some("a run that has not ended reads it")) {
                surplus.spared.push((id, why));
            } else {
                surplus.folders.push(backup.folder.clone());
            }
        }
        surplus.folders.sort_by_key(Folder::id);
        Ok(surplus)
    }
}
