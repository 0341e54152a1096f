//! Earlier runs, as their folders tell them.

use super::backup::damaged;
use super::verify::CHECKSUMS;
use std::collections::HashSet;
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use super::{Backup, Ending, Progress, Store, journal};
use crate::base::error::Read;
use crate::cluster::Identity;
use crate::object::ObjectId;
use crate::plan::{Plan, Step};
use crate::{Error, Result};

pub(super) const PLAN_FILE: &str = "plan.json";

pub struct PastRun {
    pub backup: Backup,
    pub progress: Progress,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Liveness {
    Alive,
    Dead,
    /// It ran on another machine, so only its Lease can tell.
    Unknown,
}

/// A run that has not ended, or has ended with a loss.
pub enum OpenRun {
    Readable(Box<(PastRun, Plan)>),
    Unreadable(Unreadable),
}

/// A run that may not have ended, as far as can be read.
pub struct Unreadable {
    pub folder: PathBuf,
    /// Those that it concerns, as `namespace/name`, if its index tells.
    pub releases: Vec<String>,
    pub why: Error,
}

/// What later runs of the same operation have done over again.
#[derive(Debug, Default)]
pub struct Superseded {
    /// The last of those runs.
    pub by: Option<String>,
    pub objects: HashSet<ObjectId>,
}

impl Backup {
    pub fn save_plan(&self, plan: &Plan) -> Result<()> {
        plan.save(&self.folder.join(PLAN_FILE))
    }
}

impl PastRun {
    /// `None` for a backup that no run went on from.
    pub fn open(backup: Backup) -> Result<Option<Self>> {
        Ok(progress(&backup.folder)?.map(|progress| Self { backup, progress }))
    }

    pub fn id(&self) -> &str {
        &self.backup.index.id
    }

    pub fn plan(&self) -> Result<Plan> {
        Plan::load(&self.backup.folder.join(PLAN_FILE))
    }

    /// By the lock that a live run holds on its journal.
    pub fn liveness(&self) -> Liveness {
        match File::open(self.backup.folder.join(journal::FILE)).map(|file| file.try_lock_shared()) {
            Ok(Err(TryLockError::WouldBlock)) => Liveness::Alive,
            Ok(Ok(())) if self.progress.is_of_this_machine() => Liveness::Dead,
            _ => Liveness::Unknown,
        }
    }
}

fn progress(folder: &Path) -> Result<Option<Progress>> {
    let has = |name| folder.join(name).try_exists().unwrap_or(true);
    // In this order, since the run may be alive.
    let (has_ended, has_plan, path) = (has(CHECKSUMS), has(PLAN_FILE), folder.join(journal::FILE));
    if !has_plan && !has_ended && !has(journal::FILE) {
        return Ok(None);
    }
    match Progress::read(&path)? {
        (_, 0) if !has_plan && !has_ended => Ok(None),
        (progress, _) if has_ended && progress.ending.is_none() => Err(damaged(&path, "it lacks its end")),
        (progress, _) => Ok(Some(progress)),
    }
}

impl Store {
    /// Oldest first.
    pub fn open_runs(&self, cluster: &Identity) -> Result<Vec<OpenRun>> {
        let mut runs = Vec::new();
        for (folder, backup) in self.read_all()? {
            let backup = match backup {
                Read::Known(backup) if !backup.index.cluster.is_same(cluster) => continue,
                Read::Known(backup) => Ok(backup),
                Read::Absent => Backup::open(&folder),
                Read::Unknown(why) => Err(why),
            };
            let Some(progress) = progress(&folder).transpose() else { continue };
            if progress.as_ref().is_ok_and(|progress| progress.ending.is_some() && progress.lost.is_empty()) {
                continue;
            }
            let releases = backup.as_ref().map(|backup| backup.index.releases.clone()).unwrap_or_default();
            let run = backup.and_then(|backup| Ok(PastRun { backup, progress: progress? }));
            runs.push(match run.and_then(|run| Ok((run.plan()?, run))) {
                Ok((plan, run)) => OpenRun::Readable((run, plan).into()),
                Err(why) => OpenRun::Unreadable(Unreadable { folder, releases, why }),
            });
        }
        Ok(runs)
    }

    /// For work that holds no lock, and so can be run again while its first run is unfinished.
    pub fn superseded(&self, past: &PastRun, plan: &Plan) -> Result<Superseded> {
        let mut superseded = Superseded::default();
        if plan.locks().next().is_some() {
            return Ok(superseded);
        }
        let own = written_by(plan.steps());
        for backup in
            self.readable(&plan.cluster)?.into_iter().filter(|it| it.index.created > past.backup.index.created)
        {
            // An ID names the operation of a run that concerns no release.
            if !backup.index.id.contains(&plan.label()) {
                continue;
            }
            let doubt =
                |error: Error| error.context(format!("cannot tell whether a later run has overtaken {}", past.id()));
            let Some(later) = PastRun::open(backup).map_err(doubt)? else { continue };
            if !matches!(later.progress.ending, Some(Ending::Done | Ending::Failed)) {
                continue;
            }
            let its_plan = later.plan().map_err(doubt)?;
            let done = its_plan.positioned_steps().filter(|(at, _)| later.progress.is_done(*at));
            let objects = &written_by(done.map(|(_, step)| step)) & &own;
            if its_plan.operation == plan.operation && (its_plan.title == plan.title || !objects.is_empty()) {
                superseded.by = Some(later.id().into());
                superseded.objects.extend(objects);
            }
        }
        Ok(superseded)
    }
}

fn written_by<'a>(steps: impl Iterator<Item = &'a Step>) -> HashSet<ObjectId> {
    steps.flat_map(Step::written).collect()
}

impl Superseded {
    /// Whether all that the step writes has been written since.
    pub fn covers(&self, step: &Step) -> bool {
        if self.objects.is_empty() {
            return false;
        }
        let written = step.written();
        !written.is_empty() && written.iter().all(|id| self.objects.contains(id))
    }
}
