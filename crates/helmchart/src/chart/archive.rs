//! Reads a `.tgz` chart into memory. Nothing is written to disk, and no link is followed.

use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::MultiGzDecoder;
use jiff::Timestamp;

use super::{Budget, File, too_large};
use crate::{Error, Result, limits};

const MAX_PATH_BYTES: usize = 4096;

pub(super) fn read(archive: impl Read, budget: &mut Budget) -> Result<Vec<File>> {
    let mut archive = BufReader::new(archive);
    if !archive.fill_buf().map_err(Error::new)?.starts_with(b"\x1F\x8B") {
        return Err(Error::new("it is not a gzip archive").with_hint("give a chart's folder, or its .tgz file"));
    }
    // The tar reader buffers long names and skips padding unseen, so the stream as a whole is bounded too.
    let allowance = 2 * limits::CHART_BYTES - budget.unpacked;
    let mut tar = tar::Archive::new(MultiGzDecoder::new(archive).take(allowance));
    let mut files = read_entries(&mut tar, budget);
    // The checksum comes after the last file. Stray bytes after that do no harm.
    let mut rest = tar.into_inner();
    if files.is_ok() && io::copy(&mut rest, &mut io::sink()).is_err_and(|error| error.to_string().contains("checksum"))
    {
        files = Err(damaged("its checksum does not match"));
    }
    match rest.limit() {
        0 => Err(too_large()),
        left => {
            budget.unpacked += allowance - left;
            files
        }
    }
}

fn read_entries(tar: &mut tar::Archive<impl Read>, budget: &mut Budget) -> Result<Vec<File>> {
    let mut files = Vec::new();
    for entry in tar.entries().map_err(damaged)? {
        let entry = entry.map_err(damaged)?;
        budget.count_entry()?;
        let (kind, path) = (entry.header().entry_type(), entry.path_bytes());
        if kind.is_dir() || kind.is_pax_global_extensions() || path.ends_with(b"/") {
            continue;
        }
        if path.len() > MAX_PATH_BYTES {
            return Err(Error::new(format!("a path in the archive is longer than {MAX_PATH_BYTES} bytes")));
        }
        let name = path_in_chart(&String::from_utf8_lossy(&path))?;
        let seconds = entry.header().mtime().ok().and_then(|seconds| i64::try_from(seconds).ok());
        let modified = seconds.and_then(|seconds| Timestamp::from_second(seconds).ok());
        let size = entry.size();
        let mut content = entry.take(size);
        let file = budget.read(name, &mut content, size, modified);
        if content.limit() > 0 && size <= limits::CHART_FILE_BYTES {
            return Err(damaged("it ends in the middle of a file"));
        }
        files.push(file?);
    }
    Ok(files)
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::new(format!("the archive is damaged: {cause}")).with_hint("download or pack it again")
}

/// Takes off the archive's top folder, and refuses a path that leads out of it.
fn path_in_chart(path: &str) -> Result<String> {
    let outside = || {
        Error::new(format!("the archive's entry {path:?} lies outside the chart's folder"))
            .with_hint("pack the chart with `helm package`, which puts every file under one folder")
    };
    let slashed = path.replace('\\', "/");
    let (_, inner) = slashed.split_once('/').ok_or_else(outside)?;
    let mut parts = Vec::new();
    for part in inner.split('/') {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop().ok_or_else(outside)?,
            name => parts.push(name),
        }
    }
    let name = parts.join("/");
    let has_drive = matches!(name.as_bytes(), [letter, b':', b'/', ..] if letter.is_ascii_alphabetic());
    if name.is_empty() || name.starts_with("..") || inner.starts_with('/') || has_drive {
        return Err(outside());
    }
    Ok(name)
}
