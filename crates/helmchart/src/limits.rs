//! Bounds on what is read. Those on templates and YAML are in [`gotemplate::limits`].

use std::io::Read;

use serde_json::Value as Json;

use crate::{Error, Result, Values};

/// Bytes in one file of a chart. This is Helm's own limit.
pub const CHART_FILE_BYTES: u64 = 5 << 20;
/// Bytes in a chart with all its subcharts, unpacked.
pub const CHART_BYTES: u64 = 100 << 20;
/// Files and folders in a chart with all its subcharts.
pub const CHART_FILES: usize = 50_000;
/// Levels of folders in a chart, and of charts in charts.
pub const CHART_DEPTH: usize = 64;
/// Charts in one release, counting each alias.
pub const CHARTS: usize = 2_000;
/// Bytes in a values file, or in a file for `--set-file`.
pub const VALUES_BYTES: u64 = 32 << 20;
/// Bytes that a chart's templates, or a post-renderer, may produce in all.
pub const OUTPUT_BYTES: u64 = 256 << 20;
/// Values in all documents of a file, or in all charts of a release, with aliases expanded. 64 bytes of text count as one.
pub const VALUES: usize = 5_000_000;
/// Bytes in a repository's index.
pub const INDEX_BYTES: u64 = 512 << 20;

/// Reads to the end, which has to come within `limit` bytes.
pub(crate) fn read_at_most(reader: impl Read, limit: u64) -> std::io::Result<Vec<u8>> {
    read_expecting(reader, 0, limit)
}

/// As [`read_at_most`], with room for the `expected` size set aside at once.
pub(crate) fn read_expecting(reader: impl Read, expected: u64, limit: u64) -> std::io::Result<Vec<u8>> {
    let mut data = Vec::with_capacity(expected.min(limit) as usize);
    reader.take(limit + 1).read_to_end(&mut data)?;
    if data.len() as u64 > limit {
        let message = format!("it is larger than the limit of {} MiB", limit >> 20);
        return Err(std::io::Error::new(std::io::ErrorKind::FileTooLarge, message));
    }
    Ok(data)
}

/// Counts towards [`VALUES`]. The parser bounds each document, but there may be very many of them.
#[derive(Default)]
pub(crate) struct Tally(usize);

impl Tally {
    pub fn add(&mut self, weight: usize) -> Result<()> {
        self.0 += weight;
        if self.0 > VALUES {
            return Err(Error::new(format!("it expands to more than the limit of {VALUES} values")));
        }
        Ok(())
    }
}

pub(crate) fn weight_of_bytes(bytes: usize) -> usize {
    1 + bytes / 64
}

pub(crate) fn weight(value: &Json) -> usize {
    match value {
        Json::String(text) => weight_of_bytes(text.len()),
        Json::Array(items) => 1 + items.iter().map(weight).sum::<usize>(),
        Json::Object(entries) => 1 + weight_of_map(entries),
        _ => 1,
    }
}

pub(crate) fn weight_of_map(entries: &Values) -> usize {
    entries.iter().map(|(key, value)| weight_of_bytes(key.len()) + weight(value)).sum()
}
