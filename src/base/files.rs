//! Files that only their owner can read, and that survive a crash.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Component, Path, PathBuf};

use aws_lc_rs::digest;
use data_encoding::HEXLOWER;
use encoding_rs::{Encoding, UTF_8, UTF_16LE};

use crate::{Error, Result};

pub fn create_folder(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(|cause| Error::file("create", path, cause))
}

pub fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.mode(0o600);
    options
}

/// Makes a folder's entries durable.
pub fn sync_folder(path: &Path) -> Result<()> {
    let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
    File::open(path).and_then(|folder| folder.sync_all()).map_err(|cause| Error::file("sync", path, cause))
}

/// Writes a file so that it is there whole or not at all.
pub fn write_whole(path: &Path, content: &[u8]) -> Result<()> {
    if path.metadata().is_ok_and(|existing| !existing.is_file()) {
        return Err(Error::file("write", path, "it is not a regular file"));
    }
    let folder = path.parent().unwrap_or(path);
    let write = || {
        let mut file = tempfile::Builder::new().suffix(".partial").tempfile_in(folder)?;
        file.write_all(content)?;
        file.as_file().sync_all()?;
        std::io::Result::Ok(file.persist(path)?)
    };
    write().map_err(|cause| Error::file("write", path, cause))?;
    sync_folder(folder)
}

/// A user's file that is edited in place. It keeps its encoding, its mode, and a link that leads to it.
pub struct TextFile {
    pub path: PathBuf,
    pub text: String,
    bytes: Vec<u8>,
}

impl TextFile {
    pub fn read(path: &Path) -> Result<Self> {
        let failed = |cause| Error::file("read", path, cause);
        let path = path.canonicalize().map_err(failed)?;
        let bytes = std::fs::read(&path).map_err(failed)?;
        Ok(Self { text: UTF_8.decode(&bytes).0.into(), path, bytes })
    }

    /// Unless the text is as it was read.
    pub fn write(&self) -> Result<()> {
        let Self { path, text, bytes } = self;
        if UTF_8.decode(bytes).0 == *text {
            return Ok(());
        }
        let units = || std::iter::once(0xfeff).chain(text.encode_utf16());
        let content: Vec<u8> = match Encoding::for_bom(bytes) {
            None => text.as_str().into(),
            Some((encoding, _)) if encoding == UTF_8 => format!("\u{feff}{text}").into(),
            Some((encoding, _)) if encoding == UTF_16LE => units().flat_map(u16::to_le_bytes).collect(),
            Some(_) => units().flat_map(u16::to_be_bytes).collect(),
        };
        let failed = |cause| Error::file("write", path, cause);
        let permissions = path.metadata().map_err(failed)?.permissions();
        write_whole(path, &content)?;
        std::fs::set_permissions(path, permissions).map_err(failed)
    }
}

/// The way from one folder to a path, both given from the working folder.
pub fn relative(folder: &Path, path: &Path) -> Option<PathBuf> {
    let here = std::env::current_dir().ok()?;
    let [folder, path] = [folder, path].map(|it| without_dots(&here.join(it)));
    let shared = folder.components().zip(path.components()).take_while(|(a, b)| a == b).count();
    Some(folder.components().skip(shared).map(|_| Component::ParentDir).chain(path.components().skip(shared)).collect())
}

pub fn without_dots(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut path, part| {
        match part {
            Component::ParentDir => _ = path.pop(),
            other => path.push(other),
        }
        path
    })
}

pub fn sha256(bytes: &[u8]) -> String {
    HEXLOWER.encode(digest::digest(&digest::SHA256, bytes).as_ref())
}

pub fn sha256_of(source: &mut impl std::io::Read) -> std::io::Result<String> {
    let mut summing = Summing::new(std::io::sink());
    std::io::copy(source, &mut summing).map(|_| summing.finish().2)
}

/// Sums up what is written through it.
pub struct Summing<W>(W, u64, digest::Context);

impl<W> Summing<W> {
    pub fn new(inner: W) -> Self {
        Self(inner, 0, digest::Context::new(&digest::SHA256))
    }

    /// Gives the writer back, with the size and the checksum.
    pub fn finish(self) -> (W, u64, String) {
        (self.0, self.1, HEXLOWER.encode(self.2.finish().as_ref()))
    }
}

impl<W: Write> Write for Summing<W> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        let written = self.0.write(bytes)?;
        self.2.update(&bytes[..written]);
        self.1 += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.0.flush()
    }
}

pub fn check_format(path: &Path, found: u32, newest_known: u32) -> Result<()> {
    if found > newest_known {
        return Err(Error::new(format!(
            "{} has format {found}, and this chartup reads up to {newest_known}",
            path.display()
        ))
        .with_hint("use the chartup that wrote it, or a later one"));
    }
    Ok(())
}
