//! Earlier runs, as their folders tell them.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::backup::damaged;
use super::folder::{END, JOURNAL, PLAN, Part};
use super::{Backup, Ending, Folder, Progress, Purpose, Store, log};
use crate::base::error::Read;
use crate::base::threads::side_by_side;
use crate::cluster::Identity;
use crate::object::ObjectId;
use crate::plan::{Plan, Step};
use crate::{Error, Result};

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
    pub id: String,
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

/// How far a run has come, which needs no key to tell.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum RunStatus {
    /// Its backup is all there is.
    NotRun,
    Open,
    Ended(End),
}

/// Beside a journal in segments, it spares others the reading of those.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct End {
    pub ending: Ending,
    pub has_loss: bool,
}

impl Backup {
    pub fn save_plan(&self, plan: &Plan) -> Result<()> {
        let mut sink = self.folder.create(&self.folder.stored(PLAN))?;
        sink.fill(|file| plan.write_to(file))?;
        sink.finish().map(drop)
    }

    pub(super) fn plan(&self) -> Result<Plan> {
        let path = self.folder.stored(PLAN);
        match Plan::stream(self.folder.decrypted(&path, self.folder.source(&path)?)?) {
            Some(plan) => Ok(plan),
            None => Plan::parse(&self.folder.read(&path)?, &self.folder.path().join(path)),
        }
    }

    /// From its index, or else from its plan. `None` for a backup that no run went on from, and whose index does not tell.
    pub fn purpose(&self) -> Result<Option<Purpose>> {
        match &self.index.purpose {
            None if self.run_status()? != RunStatus::NotRun => Ok(Some(Purpose::of(&self.plan()?))),
            known => Ok(known.clone()),
        }
    }

    pub fn run_status(&self) -> Result<RunStatus> {
        if self.index.has_segments()
            && let Some(bytes) = self.folder.place.join(END).read()?
        {
            let end = serde_json::from_slice(&bytes).map_err(|cause| damaged(&self.folder.path().join(END), cause))?;
            return Ok(RunStatus::Ended(end));
        }
        if !self.can_be_opened() {
            return Ok(if self.folder.list()?.iter().any(|it| it.part == Part::Plan) {
                RunStatus::Open
            } else {
                RunStatus::NotRun
            });
        }
        Ok(match progress(&self.folder)? {
            None => RunStatus::NotRun,
            Some(Progress { ending: None, .. }) => RunStatus::Open,
            Some(Progress { ending: Some(ending), lost, .. }) => {
                RunStatus::Ended(End { ending, has_loss: !lost.is_empty() })
            }
        })
    }

    /// It is not encrypted, or there is a key to try.
    pub fn can_be_opened(&self) -> bool {
        !self.folder.keys.encrypts() || self.folder.keys.has_identity()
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
        self.backup.plan()
    }

    /// By the lock that a live run holds.
    pub fn liveness(&self) -> Liveness {
        match log::liveness(&self.backup) {
            Liveness::Dead if !self.progress.is_of_this_machine() => Liveness::Unknown,
            told => told,
        }
    }
}

fn progress(folder: &Folder) -> Result<Option<Progress>> {
    let (listed, path) = (folder.list()?, folder.path().join(JOURNAL));
    let has = |part| listed.iter().any(|it| it.part == part);
    // The journal comes before the plan, so that a plan without one is known to be damage.
    if has(Part::Plan) && !has(Part::Journal) && !folder.list()?.iter().any(|it| it.part == Part::Journal) {
        return Err(damaged(&path, "it is missing"));
    }
    match Progress::parse(&log::read(folder, &listed)?, &folder.path())? {
        progress if has(Part::Checksums) && progress.ending.is_none() => Err(damaged(&path, "it lacks its end")),
        progress if !has(Part::Plan) && progress.steps.is_empty() && progress.ending.is_none() => Ok(None),
        progress => Ok(Some(progress)),
    }
}

impl Store {
    /// Oldest first.
    pub fn open_runs(&self, cluster: &Identity) -> Result<Vec<OpenRun>> {
        let look = |(folder, backup): &(Folder, Read<Backup>)| {
            let is_over = |progress: &Progress| progress.ending.is_some() && progress.lost.is_empty();
            let unreadable = |releases: &[String], why| {
                OpenRun::Unreadable(Unreadable { id: folder.id(), releases: releases.into(), why })
            };
            let Read::Known(backup) = backup else {
                let is_open = progress(folder).transpose().is_some_and(|it| !it.is_ok_and(|it| is_over(&it)));
                return Backup::open(folder).err().filter(|_| is_open).map(|why| unreadable(&[], why));
            };
            let open = || match backup.run_status()? {
                RunStatus::NotRun | RunStatus::Ended(End { has_loss: false, .. }) => Ok(None),
                _ => PastRun::open(backup.clone())?
                    .filter(|run| !is_over(&run.progress))
                    .map(|run| Ok((run.plan()?, run)))
                    .transpose(),
            };
            match backup.index.cluster.is_same(cluster).then(open)?.transpose()? {
                Ok((plan, run)) => Some(OpenRun::Readable((run, plan).into())),
                Err(why) => Some(unreadable(&backup.index.releases, why)),
            }
        };
        Ok(side_by_side(&self.read_all()?, look).into_iter().flatten().collect())
    }

    /// For work that leaves no record behind, and so can be run again while its first run is unfinished.
    pub fn superseded(&self, past: &PastRun, plan: &Plan) -> Result<Superseded> {
        let mut superseded = Superseded::default();
        if plan.locks().next().is_some() {
            return Ok(superseded);
        }
        let own = written_by(plan.steps());
        let doubt =
            |error: Error| error.context(format!("cannot tell whether a later run has overtaken {}", past.id()));
        // An ID names the operation of a run that concerns no release.
        for backup in self.later(&past.backup, &plan.label()).map_err(doubt)? {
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
