//! Downloads kept on disk. The cache is only a shortcut: one that is missing, read-only or damaged costs a download.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use aws_lc_rs::digest::{SHA256, digest};
use data_encoding::HEXLOWER;

use crate::{Error, Result};

pub(super) struct Cache(Option<PathBuf>);

impl Cache {
    pub fn new(root: Option<PathBuf>) -> Self {
        Self(root.map(|root| root.join("downloads")))
    }

    /// The content that has this SHA-256 digest, from the cache or else from `download`.
    pub fn verified(&self, expected: &str, download: impl FnOnce() -> Result<Vec<u8>>) -> Result<Vec<u8>> {
        let expected = expected.strip_prefix("sha256:").unwrap_or(expected).to_ascii_lowercase();
        if let Some(cached) = self.read(&expected).filter(|content| sha256(content) == expected) {
            return Ok(cached);
        }
        let content = download()?;
        let actual = sha256(&content);
        if actual != expected {
            return Err(Error::new(format!(
                "the download's digest is sha256:{actual}, but should be sha256:{expected}"
            ))
            .with_hint("it was damaged, or replaced after it was published: try again, then tell its publisher"));
        }
        self.write(&expected, &content);
        Ok(content)
    }

    /// Content that changes, with the server's tag for the version that is kept.
    pub fn read_tagged(&self, key: &str) -> Option<(String, Vec<u8>)> {
        let mut content = self.read(key)?;
        let first_line: Vec<u8> = content.drain(..=memchr::memchr(b'\n', &content)?).collect();
        let (digest, tag) = std::str::from_utf8(&first_line).ok()?.trim_end().split_once(' ')?;
        (sha256(&content) == digest).then(|| (tag.to_owned(), content))
    }

    pub fn write_tagged(&self, key: &str, tag: &str, content: &[u8]) {
        self.write(key, &[format!("{} {tag}\n", sha256(content)).as_bytes(), content].concat());
    }

    fn read(&self, key: &str) -> Option<Vec<u8>> {
        fs::read(self.0.as_ref()?.join(file_name(key))).ok()
    }

    fn write(&self, key: &str, content: &[u8]) {
        let Some(folder) = &self.0 else { return };
        let _ = || -> std::io::Result<()> {
            let mut builder = fs::DirBuilder::new();
            #[cfg(unix)]
            std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
            builder.recursive(true).create(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(content)?;
            file.persist(folder.join(file_name(key)))?;
            Ok(())
        }();
    }
}

/// Keys come from servers, so they are never used as paths.
fn file_name(key: &str) -> String {
    sha256(key.as_bytes())
}

pub(super) fn sha256(content: &[u8]) -> String {
    HEXLOWER.encode(digest(&SHA256, content).as_ref())
}
