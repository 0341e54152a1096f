//! A plan in a file.

use std::collections::HashMap;
use std::io::{BufReader, BufWriter, Read, Write};
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::Plan;
use crate::base::files::{self, Summing, sha256};
use crate::base::json;
use crate::{Error, Result};

const AGAIN: &str = "make it again with `chartup plan --out FILE`";
const PLAN: Envelope = Envelope { key: "chartup-plan", format: 1 };

/// A kind of file that holds a plan with its checksum, so that what runs is what was reviewed.
pub struct Envelope {
    /// The first key, whose value is the format.
    pub key: &'static str,
    pub format: u32,
}

impl Envelope {
    pub fn write(&self, path: &Path, plan: &impl Serialize) -> Result<()> {
        let mut text = Vec::new();
        self.write_to(&mut text, plan).map_err(|cause| Error::file("write", path, cause))?;
        files::write_whole(path, &text)
    }

    /// The plan is spelled out twice rather than kept, since it may be as large as a backup.
    fn write_to(&self, file: &mut dyn Write, plan: &impl Serialize) -> std::io::Result<()> {
        let mut summing = BufWriter::new(Summing::new(std::io::sink()));
        serde_json::to_writer(&mut summing, plan)?;
        let (Self { key, format }, (.., sum), mut file) = (self, summing.into_inner()?.finish(), BufWriter::new(file));
        write!(file, r#"{{"{key}":{format},"sha256":"{sum}","plan":"#)?;
        serde_json::to_writer(&mut file, plan)?;
        file.write_all(b"}").and_then(|()| file.flush())
    }

    /// `None` for a file of another kind.
    pub fn read<T: DeserializeOwned>(&self, path: &Path) -> Result<Option<T>> {
        self.parse(&read(path)?, path)
    }

    /// Reads a sound file that is just as [`Self::write_to`] has left it, without holding its text.
    fn stream<T: DeserializeOwned>(&self, file: impl Read) -> Option<T> {
        let head = |sum: &str| format!(r#"{{"{}":{},"sha256":"{sum}","plan":"#, self.key, self.format);
        let (mut file, mut found_head) = (BufReader::new(file), head(&sha256(b"")).into_bytes());
        file.read_exact(&mut found_head).ok()?;
        let mut tee = Tee(&mut file, BufWriter::new(Summing::new(std::io::sink())));
        let plan = T::deserialize(&mut serde_json::Deserializer::from_reader(&mut tee)).ok()?;
        let ((.., sum), mut rest) = (tee.1.into_inner().ok()?.finish(), Vec::new());
        file.read_to_end(&mut rest).ok()?;
        (found_head == head(&sum).as_bytes() && rest == b"}").then_some(plan)
    }

    fn parse<T: DeserializeOwned>(&self, bytes: &[u8], path: &Path) -> Result<Option<T>> {
        // The parser's own words could quote a secret.
        let place = |cause: serde_json::Error| {
            unusable(path, &format!("it cannot be read at line {}, column {}", cause.line(), cause.column()))
        };
        let parts: HashMap<&str, &RawValue> = serde_json::from_slice(bytes).map_err(place)?;
        let part = |key| parts.get(key).map(|raw| raw.get());
        let Some(format) = part(self.key) else { return Ok(None) };
        files::check_format(path, format.parse().unwrap_or(u32::MAX), self.format)?;
        let is_sealed =
            |plan: &&str| part("sha256").is_some_and(|sum| sum.trim_matches('"') == sha256(plan.as_bytes()));
        let plan = part("plan").filter(is_sealed).ok_or_else(|| unusable(path, "it has changed since it was saved"))?;
        let unknown = |_| unusable(path, "it holds something that this chartup does not know");
        json::parse(plan.as_bytes()).map(Some).map_err(unknown)
    }
}

/// Writes down what is read from it.
struct Tee<R, W>(R, W);

impl<R: Read, W: Write> Read for Tee<R, W> {
    fn read(&mut self, bytes: &mut [u8]) -> std::io::Result<usize> {
        let length = self.0.read(bytes)?;
        self.1.write_all(&bytes[..length]).map(|()| length)
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|cause| Error::file("read", path, cause).with_hint(AGAIN))
}

fn unusable(path: &Path, why: &str) -> Error {
    Error::new(format!("{} is not a usable plan: {why}", path.display())).with_hint(AGAIN)
}

impl Plan {
    /// Writes the plan to a file that only its owner can read: it holds the release's Secrets.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn save(&self, path: &Path) -> Result<()> {
        PLAN.write(path, self)
    }

    /// Reads a plan that [`Plan::save`] wrote. Give it to [`recheck`](crate::recheck) before it is run.
    ///
    /// # Errors
    /// If the file is not such a plan, or has been changed.
    pub fn load(path: &Path) -> Result<Self> {
        Self::parse(&read(path)?, path)
    }

    /// For a plan that may be as large as a backup. Where this gives none, [`Self::parse`] reads it or says why not.
    pub(crate) fn stream(file: impl Read) -> Option<Self> {
        let mut plan: Self = PLAN.stream(file)?;
        plan.share_pairs();
        Some(plan)
    }

    pub(crate) fn parse(bytes: &[u8], path: &Path) -> Result<Self> {
        PLAN.parse(bytes, path)?.ok_or_else(|| unusable(path, "it is not the plan of one release"))
    }

    pub(crate) fn write_to(&self, file: &mut dyn Write) -> std::io::Result<()> {
        PLAN.write_to(file, self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::Operation;
    use crate::plan::samples::*;

    #[test]
    fn only_a_plan_that_is_as_it_was_written_is_streamed() {
        let text_of = |plan: &Plan| {
            let mut text = Vec::new();
            plan.write_to(&mut text).unwrap();
            String::from_utf8(text).unwrap()
        };
        let text = text_of(&plan(Operation::Upgrade, [apply(&config_map("a", "one"))]));
        assert_eq!(text_of(&Plan::stream(text.as_bytes()).unwrap()), text);
        let later = text.replace(r#""chartup-plan":1"#, r#""chartup-plan":2"#);
        for changed in [text.replace(r#""one""#, r#""two""#), later, format!("{text}x"), text[..text.len() - 1].into()]
        {
            assert!(Plan::stream(changed.as_bytes()).is_none(), "{changed}");
        }
    }
}
