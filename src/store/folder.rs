//! One run's folder: which files it has, and their encryption.

use std::io::{BufWriter, Read, Write};
use std::path::PathBuf;
use std::time::SystemTime;

use age::stream::StreamWriter;

use super::backup::damaged;
use super::place::{Draft, Place, Source};
use super::{Keys, Role};
use crate::base::files::Summing;
use crate::{Error, Result};

pub(super) const INDEX: &str = "index.json";
pub(super) const PLAN: &str = "plan.json";
pub(super) const JOURNAL: &str = "journal.jsonl";
pub(super) const SEGMENTS: &str = "journal";
pub(super) const END: &str = "end.json";
pub(super) const CHECKSUMS: &str = "SHA256SUMS";
pub(super) const RESCUED: &str = "rescued-";
pub(super) const DISPLACED: &str = "displaced";
pub(super) const LOCK: &str = "lock";
pub(super) const HELD: &str = "held";
const ENCRYPTED: &str = ".age";

#[derive(Debug, Clone)]
pub struct Folder {
    pub(super) place: Place,
    /// Its recipients are the run's own.
    pub(super) keys: Keys,
}

/// What a file in a run's folder is.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Part {
    Index,
    Saved,
    Plan,
    Journal,
    End,
    Checksums,
    Rescued,
    Displaced,
    Held,
    /// It holds nothing.
    Scrap,
    Foreign,
}

pub(super) struct Listed {
    pub path: String,
    pub part: Part,
    pub written: SystemTime,
}

impl Part {
    fn of(path: &str) -> Self {
        let plain = path.strip_suffix(ENCRYPTED).unwrap_or(path);
        let is_yaml = plain.ends_with(".yaml");
        match plain.split('/').collect::<Vec<_>>()[..] {
            [INDEX] => Self::Index,
            [PLAN] => Self::Plan,
            [JOURNAL] => Self::Journal,
            [SEGMENTS, name] if name.strip_suffix(".jsonl").is_some_and(|it| it.parse::<usize>().is_ok()) => {
                Self::Journal
            }
            [END] => Self::End,
            [CHECKSUMS] => Self::Checksums,
            [HELD] => Self::Held,
            [LOCK] => Self::Scrap,
            [.., name] if name.ends_with(".partial") && (name.starts_with('.') || name.contains(".json")) => {
                Self::Scrap
            }
            // An archiver's `._NAME` is not ours.
            [.., name] if name.starts_with('.') => Self::Foreign,
            [DISPLACED, _] if is_yaml => Self::Displaced,
            [folder, _] if is_yaml && Role::ALL.iter().any(|role| role.folder() == folder) => Self::Saved,
            [folder, _, _] if is_yaml && folder.starts_with(RESCUED) => Self::Rescued,
            _ => Self::Foreign,
        }
    }
}

impl Folder {
    /// In a bucket, a URL.
    pub fn path(&self) -> PathBuf {
        self.place.path()
    }

    pub fn id(&self) -> String {
        self.path().file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// No lock of a file can then tell whether its run is alive.
    pub fn is_in_a_bucket(&self) -> bool {
        matches!(self.place, Place::Bucket(..))
    }

    pub(super) fn list(&self) -> Result<Vec<Listed>> {
        Ok(self
            .place
            .files()?
            .into_iter()
            .map(|(path, written)| Listed { part: Part::of(&path), path, written })
            .collect())
    }

    /// Leaves what others have put there.
    pub fn delete(&self) -> Result<()> {
        // The index goes first, so that half a backup is never taken for a whole one.
        self.place.delete(vec![INDEX.into()])?;
        self.place.delete(self.list()?.into_iter().filter(|it| it.part != Part::Foreign).map(|it| it.path).collect())
    }

    /// The name under which a file that holds objects is stored.
    pub(super) fn stored(&self, name: &str) -> String {
        format!("{name}{}", if self.keys.encrypts() { ENCRYPTED } else { "" })
    }

    pub(super) fn source(&self, path: &str) -> Result<Box<dyn Source>> {
        self.place.join(path).open()?.ok_or_else(|| damaged(&self.path().join(path), "it is missing"))
    }

    /// The content of a file that is stored under `path`.
    pub(super) fn decrypted(&self, path: &str, source: Box<dyn Source>) -> Result<Box<dyn Read + Send>> {
        match path.ends_with(ENCRYPTED) {
            true => Ok(Box::new(self.keys.decrypt(source, &self.path().join(path))?)),
            false => Ok(source),
        }
    }

    pub(super) fn read(&self, path: &str) -> Result<Vec<u8>> {
        let mut content = Vec::new();
        let read = self.decrypted(path, self.source(path)?)?.read_to_end(&mut content);
        read.map(|_| content).map_err(|cause| damaged(&self.path().join(path), cause))
    }

    /// For a name that [`Self::stored`] gave.
    pub(super) fn create(&self, path: &str) -> Result<Sink> {
        let (draft, path) = (Summing::new(self.place.join(path).draft()?), self.path().join(path));
        let inner = match self.keys.encrypts() {
            true => Layer::Encrypted(self.keys.encrypt(draft, &path)?),
            false => Layer::Plain(BufWriter::with_capacity(1 << 16, draft)),
        };
        Ok(Sink { inner, path })
    }

    /// What is to be stored for this content.
    pub(super) fn sealed(&self, content: Vec<u8>) -> Result<Vec<u8>> {
        if !self.keys.encrypts() {
            return Ok(content);
        }
        let mut writer = self.keys.encrypt(Vec::new(), &self.path())?;
        writer
            .write_all(&content)
            .and_then(|()| writer.finish())
            .map_err(|cause| Error::file("write", &self.path(), cause))
    }
}

/// A file that is being written. Unless it is finished, nothing of it stays.
pub(super) struct Sink {
    inner: Layer,
    path: PathBuf,
}

enum Layer {
    Plain(BufWriter<Summing<Draft>>),
    Encrypted(StreamWriter<Summing<Draft>>),
}

impl Sink {
    pub fn fill(&mut self, write: impl FnOnce(&mut dyn Write) -> std::io::Result<()>) -> Result<()> {
        let written = match &mut self.inner {
            Layer::Plain(file) => write(file),
            Layer::Encrypted(file) => write(file),
        };
        written.map_err(|cause| Error::file("write", &self.path, cause))
    }

    /// Gives the size and the checksum of what is stored.
    pub fn finish(self) -> Result<(u64, String)> {
        let summing = match self.inner {
            Layer::Plain(file) => file.into_inner().map_err(Into::into),
            Layer::Encrypted(file) => file.finish(),
        };
        let (draft, size, sha256) = summing.map_err(|cause| Error::file("write", &self.path, cause))?.finish();
        draft.finish().map(|()| (size, sha256))
    }
}

#[cfg(test)]
mod tests {
    use super::Part::{self, *};

    #[test]
    fn only_what_a_run_writes_is_taken_for_its_own() {
        for (path, part) in [
            ("resources/widgets.example.io.yaml.age", Saved),
            ("journal/000012.jsonl", Journal),
            ("rescued-20260101-000000.000/resources/widgets.example.io.yaml", Rescued),
            ("objects/.tmpAbc.partial", Scrap),
            ("resources/pods/namespaces/shop/web.json", Foreign),
            ("objects/._secrets.v1.yaml", Foreign),
            ("dump.sql.partial", Foreign),
            ("journal/notes.jsonl", Foreign),
        ] {
            assert_eq!(Part::of(path), part, "{path}");
        }
    }
}
