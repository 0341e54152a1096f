//! The journal: one line of JSON ahead of each write, and one after it.

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use serde_json::Value;

use crate::base::error::blocking;
use crate::base::files;
use crate::base::keys::keys;
use crate::cluster::Target;
use crate::plan::{Phase, Plan, Position, Step};
use crate::{Error, Result};

const FORMAT: u32 = 1;
pub(super) const FILE: &str = "journal.jsonl";

#[derive(Debug)]
pub enum JournalEntry {
    Opened {
        format: u32,
        host: String,
    },
    Begun {
        at: Position,
        step: String,
    },
    /// With the object as the step left it.
    Done {
        at: Position,
        object: Option<Value>,
    },
    Undoing {
        reason: String,
    },
    /// For people only: undoing is planned afresh each time.
    UndoBegun {
        step: String,
    },
    /// A webhook configuration is about to be given an exemption.
    SetAside {
        target: Target,
    },
    Ended {
        ending: Ending,
        /// The objects whose data went during the run, and did not come back.
        lost: Option<Vec<Target>>,
    },
}

keys!(enum JournalEntry by "event" {
    Opened "opened" { format: "format", host: "host" }
    Begun "begun" { at: "at", step: "step" }
    Done "done" { at: "at", object: "object" }
    Undoing "undoing" { reason: "reason" }
    UndoBegun "undo-begun" { step: "step" }
    SetAside "set-aside" { target: "target" }
    Ended "ended" { ending: "ending", lost: "lost" }
});
keys!(words Ending { Done: "done", Undone: "undone", Failed: "failed", Overtaken: "overtaken" });

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Ending {
    Done,
    Undone,
    /// It failed, and was not meant to be undone.
    Failed,
    /// Others have changed the release since, so it can no longer be finished or undone.
    Overtaken,
}

/// What a journal says so far.
#[derive(Debug, Default, Clone)]
pub struct Progress {
    host: String,
    /// The steps that were begun; for those that are done, what they returned.
    pub steps: BTreeMap<Position, Option<Option<Value>>>,
    pub undoing: Option<String>,
    pub ending: Option<Ending>,
    pub lost: Vec<Target>,
    /// The webhook configurations that may have an exemption.
    pub set_aside: Vec<Target>,
}

impl Progress {
    pub fn note(&mut self, entry: JournalEntry) {
        match entry {
            JournalEntry::Opened { host, .. } => self.host = host,
            JournalEntry::Begun { at, .. } => drop(self.steps.insert(at, None)),
            JournalEntry::Done { at, object } => drop(self.steps.insert(at, Some(object))),
            JournalEntry::Undoing { reason } => (self.undoing, self.ending) = (Some(reason), None),
            JournalEntry::UndoBegun { .. } => {}
            JournalEntry::SetAside { target } => self.set_aside.push(target),
            JournalEntry::Ended { ending, lost } => (self.ending, self.lost) = (Some(ending), lost.unwrap_or_default()),
        }
    }

    pub fn is_done(&self, at: Position) -> bool {
        matches!(self.steps.get(&at), Some(Some(_)))
    }

    pub fn has_begun(&self, plan: &Plan, phase: Phase) -> bool {
        self.steps.keys().any(|at| plan.stages.get(at.0).is_some_and(|stage| stage.phase == phase))
    }

    pub fn objects(&self) -> impl Iterator<Item = &Value> {
        self.steps.values().flatten().flatten()
    }

    /// Whether the file's lock can tell if the run is alive.
    pub fn is_of_this_machine(&self) -> bool {
        !self.host.is_empty() && self.host == host()
    }

    /// The steps that may have had an effect, in order, each with the object that it is known to have left.
    pub fn begun<'a>(&'a self, plan: &'a Plan) -> impl Iterator<Item = (&'a Step, Option<&'a Value>)> {
        self.steps.iter().filter_map(|((stage, step), result)| {
            Some((plan.stages.get(*stage)?.steps.get(*step)?, result.as_ref().and_then(Option::as_ref)))
        })
    }

    /// Also gives the length of the journal's whole lines: a crash may have torn the last.
    pub(super) fn read(path: &Path) -> Result<(Self, u64)> {
        let bytes = std::fs::read(path).map_err(|cause| Error::file("read", path, cause))?;
        let whole = bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
        let mut progress = Self::default();
        for (number, line) in bytes[..whole].split_inclusive(|byte| *byte == b'\n').enumerate() {
            let entry = serde_json::from_slice(line)
                .map_err(|_| Error::new(format!("the journal {} is damaged at line {}", path.display(), number + 1)))?;
            if let JournalEntry::Opened { format, .. } = &entry {
                files::check_format(path, *format, FORMAT)?;
            }
            progress.note(entry);
        }
        Ok((progress, whole as u64))
    }
}

/// An open journal. Its file stays locked, which tells others on this machine that the run is alive.
pub struct Journal {
    path: PathBuf,
    file: Arc<File>,
    progress: Mutex<Progress>,
    written: AtomicU64,
    synced: tokio::sync::Mutex<u64>,
}

impl Journal {
    /// Opens a run's journal, or starts it. `None` if a live run has it.
    pub async fn open(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(FILE);
        let unwritable = |cause| Error::file("write", &path, cause);
        let file = files::private().append(true).create(true).open(&path).map_err(unwritable)?;
        // Others take the lock for an instant, to see whether it is free. Where there are no locks, the Lease decides.
        let mut attempts = 0..10;
        while let Err(TryLockError::WouldBlock) = file.try_lock() {
            if attempts.next().is_none() {
                return Ok(None);
            }
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
        let (progress, length) = Progress::read(&path)?;
        file.set_len(length).map_err(unwritable)?;
        files::sync_folder(folder)?;
        let journal = Self { path, file: file.into(), progress: progress.into(), written: 0.into(), synced: 0.into() };
        Ok(Some(journal))
    }

    /// Notes that this machine is running it from here on.
    pub async fn sign(&self) -> Result<()> {
        self.commit(JournalEntry::Opened { format: FORMAT, host: host() }).await
    }

    /// Writes an entry that may be lost in a crash of the machine without harm.
    pub fn append(&self, entry: JournalEntry) -> Result<()> {
        let mut line = serde_json::to_vec(&entry).map_err(|cause| Error::file("write", &self.path, cause))?;
        line.push(b'\n');
        let mut progress = self.progress.lock().unwrap_or_else(PoisonError::into_inner);
        progress.note(entry);
        let length = self.file.metadata().map(|file| file.len());
        if let Err(cause) = (&*self.file).write_all(&line) {
            // Half a line would spoil the next.
            let _ = length.and_then(|length| self.file.set_len(length));
            return Err(Error::file("write", &self.path, cause));
        }
        self.written.fetch_add(1, Ordering::SeqCst);
        Ok(())
    }

    /// Returns once the entry is on disk. Steps that run side by side share a sync.
    pub async fn commit(&self, entry: JournalEntry) -> Result<()> {
        self.append(entry)?;
        let ours = self.written.load(Ordering::SeqCst);
        let mut synced = self.synced.lock().await;
        if *synced < ours {
            let (upto, file, path) = (self.written.load(Ordering::SeqCst), self.file.clone(), self.path.clone());
            blocking(move || file.sync_data().map_err(|cause| Error::file("sync", &path, cause))).await?;
            *synced = upto;
        }
        Ok(())
    }

    /// Ends the run, and notes the checksums of its files.
    pub async fn end(&self, ending: Ending, lost: Vec<Target>) -> Result<()> {
        self.commit(JournalEntry::Ended { ending, lost: Some(lost).filter(|lost| !lost.is_empty()) }).await?;
        super::verify::write_checksums(self.path.parent().unwrap_or(&self.path))
    }

    pub fn progress(&self) -> std::sync::MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn host() -> String {
    // The boot's ID tells apart machines that share a name, as containers do.
    let read = |path| std::fs::read_to_string(path).unwrap_or_default().trim().to_owned();
    read("/proc/sys/kernel/random/boot_id")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_torn_last_line_is_dropped_and_a_live_journal_is_not_opened_twice() {
        let folder = tempfile::tempdir().unwrap();
        let journal = Journal::open(folder.path()).await.unwrap().unwrap();
        journal.commit(JournalEntry::Begun { at: (1, 2), step: String::new() }).await.unwrap();
        (&*journal.file).write_all(b"{\"event\":\"do").unwrap();
        assert!(Journal::open(folder.path()).await.unwrap().is_none());
        drop(journal);

        let journal = Journal::open(folder.path()).await.unwrap().unwrap();
        assert!(!journal.progress().is_done((1, 2)));
        journal.append(JournalEntry::Done { at: (1, 2), object: None }).unwrap();
        assert!(Progress::read(&journal.path).unwrap().0.is_done((1, 2)));
    }
}
