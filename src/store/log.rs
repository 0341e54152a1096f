//! Where a journal's lines go: to the end of a file, or, in a bucket or encrypted, into segments that are only ever created.

use std::fs::{File, TryLockError};
use std::io::Write;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::backup::damaged;
use super::folder::{JOURNAL, LOCK, Listed, Part, SEGMENTS};
use super::place::Place;
use super::{Backup, Folder, Liveness};
use crate::base::files;
use crate::base::threads::side_by_side;
use crate::{Error, Result};

pub(super) struct Log {
    folder: Folder,
    /// It stays locked, which tells others on this machine that the run is alive.
    file: Option<File>,
    segments: Option<Segments>,
}

#[derive(Default)]
struct Segments {
    waiting: Mutex<Vec<u8>>,
    /// How many there are, and the next one if it may have arrived: only the same bytes tell that it is ours.
    sent: Mutex<(usize, Option<Vec<u8>>)>,
    is_taken: AtomicBool,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn lock_file(backup: &Backup) -> Option<PathBuf> {
    let Place::Disk(folder) = &backup.folder.place else { return None };
    Some(folder.join(if backup.index.has_segments() { LOCK } else { JOURNAL }))
}

/// As far as the lock tells. That it is free says nothing of a run on another machine.
pub(super) fn liveness(backup: &Backup) -> Liveness {
    match lock_file(backup).map(|path| File::open(path).map(|file| file.try_lock_shared())) {
        Some(Ok(Err(TryLockError::WouldBlock))) => Liveness::Alive,
        Some(Ok(Ok(()))) => Liveness::Dead,
        _ => Liveness::Unknown,
    }
}

/// The journal's whole lines: a crash may have torn the last.
pub(super) fn read(folder: &Folder, listed: &[Listed]) -> Result<Vec<u8>> {
    let parts: Vec<_> = listed.iter().filter(|it| it.part == Part::Journal).map(|it| it.path.as_str()).collect();
    let segments = parts.iter().filter(|path| **path != JOURNAL);
    if let Some((_, lacking)) = segments.zip(1..).find(|(path, number)| **path != segment(folder, *number)) {
        return Err(damaged(&folder.path().join(segment(folder, lacking)), "it is missing"));
    }
    let mut lines = side_by_side(&parts, |path| folder.read(path)).into_iter().collect::<Result<Vec<_>>>()?.concat();
    lines.truncate(lines.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1));
    Ok(lines)
}

fn segment(folder: &Folder, number: usize) -> String {
    folder.stored(&format!("{SEGMENTS}/{number:06}.jsonl"))
}

impl Log {
    /// `None` if a live run has it.
    pub async fn open(backup: &Backup) -> Result<Option<Self>> {
        // A folder that was copied into a bucket goes on in segments, also once it has been copied back.
        let has_segments = backup.index.has_segments()
            || backup.folder.is_in_a_bucket()
            || backup.folder.place.join(SEGMENTS).exists()?;
        let mut log =
            Self { folder: backup.folder.clone(), file: None, segments: has_segments.then(Segments::default) };
        if let Some(path) = lock_file(backup) {
            let file = files::private().append(true).create(true).open(&path);
            let file = log.file.insert(file.map_err(|cause| Error::file("write", &path, cause))?);
            // Others take the lock for an instant, to see whether it is free. Where there are no locks, the Lease decides.
            let mut attempts = 0..10;
            while let Err(TryLockError::WouldBlock) = file.try_lock() {
                if attempts.next().is_none() {
                    return Ok(None);
                }
                tokio::time::sleep(std::time::Duration::from_millis(10)).await;
            }
            backup.folder.place.sync()?;
        }
        Ok(Some(log))
    }

    /// Gives the lines so far, and goes on after them.
    pub fn resume(&self) -> Result<Vec<u8>> {
        let listed = self.folder.list()?;
        let lines = read(&self.folder, &listed)?;
        match (&self.segments, &self.file) {
            (Some(segments), _) => {
                let count = listed.iter().filter(|it| it.part == Part::Journal && it.path != JOURNAL).count();
                *locked(&segments.sent) = (count, None);
            }
            (None, Some(file)) => file.set_len(lines.len() as u64).map_err(|cause| self.unwritable(cause))?,
            (None, None) => {}
        }
        Ok(lines)
    }

    pub fn has_lock(&self) -> bool {
        self.file.is_some()
    }

    /// Another process has written the next segment.
    pub fn is_taken(&self) -> bool {
        self.segments.as_ref().is_some_and(|it| it.is_taken.load(Ordering::SeqCst))
    }

    /// For one caller at a time.
    pub fn append(&self, line: &[u8]) -> Result<()> {
        match (&self.segments, self.file.as_ref()) {
            (Some(segments), _) => locked(&segments.waiting).extend(line),
            (None, Some(mut file)) => {
                let length = file.metadata().map(|file| file.len());
                if let Err(cause) = file.write_all(line) {
                    // Half a line would spoil the next.
                    let _ = length.and_then(|length| file.set_len(length));
                    return Err(self.unwritable(cause));
                }
            }
            (None, None) => {}
        }
        Ok(())
    }

    /// Returns once all that was appended would outlast the machine.
    pub fn sync(&self) -> Result<()> {
        let Some(segments) = &self.segments else {
            return self.file.iter().try_for_each(File::sync_data).map_err(|cause| self.unwritable(cause));
        };
        let (count, next) = &mut *locked(&segments.sent);
        let mut send = |next: &mut Option<Vec<u8>>| {
            let Some(content) = next else { return Ok(()) };
            let place = self.folder.place.join(&segment(&self.folder, *count + 1));
            if !place.write_if_absent(content)? && place.read()?.as_ref() != Some(content) {
                segments.is_taken.store(true, Ordering::SeqCst);
                return Err(Error::new("another process has taken the run over, so this one has stopped writing"));
            }
            if *count == 0 && place.write_if_absent(content)? {
                return Err(Error::new(format!("{} ignores the condition of a write", place.path().display()))
                    .with_hint("two runs could then write one journal; choose another bucket, or a folder"));
            }
            (*count, *next) = (*count + 1, None);
            if *count == 1 { self.folder.place.sync() } else { Ok(()) }
        };
        send(next)?;
        let waiting = std::mem::take(&mut *locked(&segments.waiting));
        *next = (!waiting.is_empty()).then(|| self.folder.sealed(waiting)).transpose()?;
        send(next)
    }

    fn unwritable(&self, cause: std::io::Error) -> Error {
        Error::file("write", &self.folder.path().join(JOURNAL), cause)
    }
}
