//! The journal: one line of JSON ahead of each write, and one after it.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use serde::Deserialize;
use serde_json::Value;

use super::Backup;
use super::log::Log;
use crate::base::keys::keys;
use crate::base::threads::blocking;
use crate::base::{files, json};
use crate::cluster::Target;
use crate::plan::migration::Checksums;
use crate::plan::{Phase, Plan, Position, Step};
use crate::{Error, Result};

const FORMAT: u32 = 1;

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
    /// What a migration's steps returned in place of an object. As JSON it would take ten times the memory.
    pub checksums: BTreeMap<Position, Checksums>,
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
            JournalEntry::Begun { at, .. } => {
                self.checksums.remove(&at);
                self.steps.insert(at, None);
            }
            JournalEntry::Done { at, object } => {
                let checksums =
                    object.as_ref().filter(|it| it["spec"].is_string()).and_then(|it| Checksums::deserialize(it).ok());
                self.steps.insert(at, Some(object.filter(|_| checksums.is_none())));
                self.checksums.extend(checksums.map(|it| (at, it)));
            }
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

    pub(super) fn parse(lines: &[u8], folder: &Path) -> Result<Self> {
        let mut progress = Self::default();
        for (number, line) in lines.split_inclusive(|byte| *byte == b'\n').enumerate() {
            let entry = json::parse(line).map_err(|_| {
                Error::new(format!("the journal of {} is damaged at line {}", folder.display(), number + 1))
            })?;
            if let JournalEntry::Opened { format, .. } = &entry {
                files::check_format(&folder.join(super::folder::JOURNAL), *format, FORMAT)?;
            }
            progress.note(entry);
        }
        Ok(progress)
    }
}

/// An open journal.
pub struct Journal {
    backup: Backup,
    log: Arc<Log>,
    progress: Mutex<Progress>,
    written: AtomicU64,
    /// Up to which entry the last sync went, and how.
    synced: tokio::sync::Mutex<(u64, Result<()>)>,
}

impl Journal {
    /// Opens a run's journal, or starts it. `None` if a live run has it.
    pub async fn open(backup: &Backup) -> Result<Option<Self>> {
        let Some(log) = Log::open(backup).await? else { return Ok(None) };
        let (progress, written, synced) = (Mutex::default(), 0.into(), (0, Ok(())).into());
        Ok(Some(Self { backup: backup.clone(), log: log.into(), progress, written, synced }))
    }

    /// Reads what others have written. In a bucket that is final only once their Lease has run out.
    pub fn catch_up(&self) -> Result<()> {
        *self.progress() = Progress::parse(&self.log.resume()?, &self.backup.folder.path())?;
        Ok(())
    }

    /// Notes that this process is running it from here on.
    pub async fn sign(&self) -> Result<()> {
        // Without a lock, the machine tells nothing. The name then only sets this process's segment apart.
        let host = if self.log.has_lock() { host() } else { crate::base::text::random_suffix(12) };
        self.commit(JournalEntry::Opened { format: FORMAT, host }).await
    }

    /// Whether the lock that this holds shows that the process before it has died.
    pub fn has_outlived(&self) -> bool {
        self.log.has_lock() && self.progress().is_of_this_machine()
    }

    /// Whether another process has gone on with the run.
    pub fn is_taken(&self) -> bool {
        self.log.is_taken()
    }

    /// Writes an entry that may be lost in a crash without harm.
    pub fn append(&self, entry: JournalEntry) -> Result<()> {
        let mut line = serde_json::to_vec(&entry).map_err(|cause| Error::new(format!("internal error: {cause}")))?;
        line.push(b'\n');
        let mut progress = self.progress();
        progress.note(entry);
        self.log.append(&line)?;
        self.written.fetch_add(1, Ordering::SeqCst);
        Ok(())
    }

    /// Returns once the entry would outlast the machine. Steps that run side by side share a sync, and its failure.
    pub async fn commit(&self, entry: JournalEntry) -> Result<()> {
        self.append(entry)?;
        let ours = self.written.load(Ordering::SeqCst);
        // The steps that begin together get their entries in first.
        tokio::task::yield_now().await;
        let mut synced = self.synced.lock().await;
        if synced.0 < ours {
            let (upto, log) = (self.written.load(Ordering::SeqCst), self.log.clone());
            *synced = (upto, blocking(move || log.sync()).await);
        }
        synced.1.clone()
    }

    /// Ends the run, and notes the checksums of its files.
    pub async fn end(&self, ending: Ending, lost: Vec<Target>) -> Result<()> {
        let (has_loss, backup) = (!lost.is_empty(), self.backup.clone());
        self.commit(JournalEntry::Ended { ending, lost: has_loss.then_some(lost) }).await?;
        blocking(move || backup.seal(ending, has_loss)).await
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
    use std::io::Write;

    use serde_json::json;

    use super::*;
    use crate::store::{PastRun, Store};

    fn backup(folder: &Path, format: u32) -> Backup {
        let cluster = crate::plan::samples::identity();
        let index = json!({"format": format, "id": "", "created": "2026-01-01T00:00:00Z", "description": "", "cluster": cluster, "releases": [], "files": []});
        let folder = Store::at(folder, Default::default()).unwrap().create("web").unwrap();
        Backup { folder, index: serde_json::from_value(index).unwrap() }
    }

    fn begun(step: usize) -> JournalEntry {
        JournalEntry::Begun { at: (1, step), step: String::new() }
    }

    #[tokio::test]
    async fn a_torn_last_line_is_dropped_and_a_live_journal_is_not_opened_twice() {
        let folder = tempfile::tempdir().unwrap();
        let backup = backup(folder.path(), 1);
        let journal = Journal::open(&backup).await.unwrap().unwrap();
        journal.commit(begun(2)).await.unwrap();
        let mut file = std::fs::File::options().append(true).open(backup.folder.path().join("journal.jsonl")).unwrap();
        file.write_all(b"{\"event\":\"do").unwrap();
        assert!(Journal::open(&backup).await.unwrap().is_none());
        drop(journal);

        let journal = Journal::open(&backup).await.unwrap().unwrap();
        journal.catch_up().unwrap();
        assert!(!journal.progress().is_done((1, 2)));
        journal.append(JournalEntry::Done { at: (1, 2), object: None }).unwrap();
        assert!(PastRun::open(backup).unwrap().unwrap().progress.is_done((1, 2)));
    }

    #[tokio::test]
    async fn a_writer_stops_at_anothers_segment_and_a_missing_one_is_damage() {
        let folder = tempfile::tempdir().unwrap();
        let backup = backup(folder.path(), 2);
        let (journal, segment) = (Journal::open(&backup).await.unwrap().unwrap(), |it| {
            backup.folder.path().join(format!("journal/00000{it}.jsonl"))
        });
        journal.commit(begun(1)).await.unwrap();
        std::fs::write(segment(2), "{\"event\":\"opened\",\"format\":1,\"host\":\"other\"}\n").unwrap();
        assert!(journal.commit(begun(2)).await.is_err() && journal.is_taken());
        assert_eq!(PastRun::open(backup.clone()).unwrap().unwrap().progress.steps.len(), 1);
        std::fs::remove_file(segment(1)).unwrap();
        assert!(PastRun::open(backup.clone()).is_err_and(|error| error.to_string().contains("000001.jsonl")));
    }
}
