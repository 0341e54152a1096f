//! A file or a folder, on a disk or in a bucket.

use std::fs::{self, File};
use std::io::{ErrorKind, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use tempfile::{NamedTempFile, SpooledTempFile};

use super::bucket::{Bucket, spool};
use crate::base::files;
use crate::{Error, Result};

#[derive(Debug, Clone)]
pub enum Place {
    Disk(PathBuf),
    Bucket(Arc<Bucket>, String),
}

pub trait Source: Read + Seek + Send {}
impl<T: Read + Seek + Send> Source for T {}

/// A file that is being written. It takes its place whole, or not at all.
pub enum Draft {
    Disk(NamedTempFile, PathBuf),
    Bucket(SpooledTempFile, Arc<Bucket>, String),
}

impl Place {
    pub fn parse(path: &Path) -> Result<Self> {
        let url = path.to_str().and_then(|text| text.split_once("://"));
        match url.filter(|(scheme, _)| scheme.chars().all(|c| c.is_ascii_alphanumeric())) {
            Some((scheme, rest)) => {
                Bucket::of(&scheme.to_lowercase(), rest).map(|(it, key)| Self::Bucket(it.into(), key))
            }
            None => std::path::absolute(path).map(Self::Disk).map_err(|cause| Error::file("use", path, cause)),
        }
    }

    pub fn join(&self, name: &str) -> Self {
        match self {
            Self::Disk(path) => Self::Disk(path.join(name)),
            Self::Bucket(bucket, key) if key.is_empty() => Self::Bucket(bucket.clone(), name.into()),
            Self::Bucket(bucket, key) => Self::Bucket(bucket.clone(), format!("{key}/{name}")),
        }
    }

    /// What [`Self::parse`] takes: in a bucket, a URL.
    pub fn path(&self) -> PathBuf {
        match self {
            Self::Disk(path) => path.clone(),
            Self::Bucket(bucket, key) => format!("{}/{key}", bucket.url).into(),
        }
    }

    pub fn folders(&self) -> Result<Vec<String>> {
        match self {
            Self::Disk(path) => Ok(entries(path)?.into_iter().filter(|name| path.join(name).is_dir()).collect()),
            Self::Bucket(bucket, key) => bucket.folders(key),
        }
    }

    /// Whether a folder is there.
    pub fn exists(&self) -> Result<bool> {
        match self {
            Self::Disk(path) => Ok(path.is_dir()),
            Self::Bucket(..) => Ok(!self.files()?.is_empty()),
        }
    }

    /// All that a folder holds, by its path from there, with when it was written. A link counts as a file.
    pub fn files(&self) -> Result<Vec<(String, SystemTime)>> {
        let (mut found, mut open) = (Vec::new(), vec![String::new()]);
        match self {
            Self::Bucket(bucket, key) => found.extend(bucket.list(key)?.into_iter().filter_map(|it| {
                Some((it.location.as_ref().strip_prefix(key)?.strip_prefix('/')?.to_owned(), it.last_modified.into()))
            })),
            Self::Disk(root) => {
                while let Some(folder) = open.pop() {
                    for name in entries(&root.join(&folder))?.into_iter().map(|name| format!("{folder}{name}")) {
                        match root.join(&name).symlink_metadata().and_then(|it| Ok((it.is_dir(), it.modified()?))) {
                            Ok((true, _)) => open.push(format!("{name}/")),
                            Ok((false, time)) => found.push((name, time)),
                            // A live run has just renamed it.
                            Err(cause) if cause.kind() == ErrorKind::NotFound => {}
                            Err(cause) => return Err(Error::file("read", &root.join(name), cause)),
                        }
                    }
                }
            }
        }
        found.sort();
        Ok(found)
    }

    pub fn open(&self) -> Result<Option<Box<dyn Source>>> {
        match self {
            Self::Disk(path) => match File::open(path) {
                Ok(file) => Ok(Some(Box::new(file))),
                Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
                Err(cause) => Err(Error::file("read", path, cause)),
            },
            Self::Bucket(bucket, key) => Ok(bucket.download(key)?.map(|file| Box::new(file) as _)),
        }
    }

    pub fn read(&self) -> Result<Option<Vec<u8>>> {
        let Some(mut source) = self.open()? else { return Ok(None) };
        let mut bytes = Vec::new();
        source.read_to_end(&mut bytes).map_err(|cause| Error::file("read", &self.path(), cause))?;
        Ok(Some(bytes))
    }

    pub fn draft(&self) -> Result<Draft> {
        match self {
            Self::Disk(path) => {
                let folder = path.parent().unwrap_or(path);
                files::create_folder(folder)?;
                let file = tempfile::Builder::new().suffix(".partial").tempfile_in(folder);
                Ok(Draft::Disk(file.map_err(|cause| Error::file("write", path, cause))?, path.clone()))
            }
            Self::Bucket(bucket, key) => Ok(Draft::Bucket(spool(), bucket.clone(), key.clone())),
        }
    }

    pub fn write(&self, content: &[u8]) -> Result<()> {
        let mut draft = self.draft()?;
        draft.write_all(content).map_err(|cause| Error::file("write", &self.path(), cause))?;
        draft.finish()
    }

    /// Tells whether it was absent. On a disk, the run's lock is what keeps others out.
    pub fn write_if_absent(&self, content: &[u8]) -> Result<bool> {
        match self {
            Self::Disk(path) if path.exists() => Ok(false),
            Self::Disk(_) => self.write(content).map(|()| true),
            Self::Bucket(bucket, key) => bucket.put_if_absent(key, content.into()),
        }
    }

    /// Makes a folder's entries durable.
    pub fn sync(&self) -> Result<()> {
        if let Self::Disk(path) = self { files::sync_folder(path) } else { Ok(()) }
    }

    /// Deletes files of a folder, and the folders that this leaves empty.
    pub fn delete(&self, names: Vec<String>) -> Result<()> {
        let root = match self {
            Self::Disk(root) => root,
            Self::Bucket(bucket, key) => return bucket.delete(key, names),
        };
        for path in names.iter().map(|name| root.join(name)) {
            match fs::remove_file(&path) {
                Err(cause) if cause.kind() != ErrorKind::NotFound => return Err(Error::file("delete", &path, cause)),
                _ => {}
            }
        }
        remove_if_empty(root);
        Ok(())
    }
}

fn entries(folder: &Path) -> Result<Vec<String>> {
    let names =
        |entries: fs::ReadDir| entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect();
    match fs::read_dir(folder).and_then(names) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        names => names.map_err(|cause| Error::file("read", folder, cause)),
    }
}

fn remove_if_empty(folder: &Path) {
    let inner = fs::read_dir(folder).into_iter().flatten().flatten();
    inner.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir())).for_each(|it| remove_if_empty(&it.path()));
    let _ = fs::remove_dir(folder);
}

impl Draft {
    pub fn finish(self) -> Result<()> {
        match self {
            Self::Disk(file, path) => {
                let kept = file.as_file().sync_all().and_then(|()| Ok(file.persist(&path)?));
                kept.map_err(|cause| Error::file("write", &path, cause))?;
                files::sync_folder(path.parent().unwrap_or(&path))
            }
            Self::Bucket(file, bucket, key) => bucket.upload(&key, file),
        }
    }
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        match self {
            Self::Disk(file, _) => file.as_file_mut().write(bytes),
            Self::Bucket(file, ..) => file.write(bytes),
        }
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
