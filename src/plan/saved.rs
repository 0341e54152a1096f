//! A plan in a file.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Plan;
use crate::files::{self, sha256};
use crate::{Error, Result};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Envelope<'a> {
    #[serde(rename = "chartup-plan")]
    format: u32,
    /// Of the text of `plan`: what runs is what was reviewed.
    sha256: String,
    #[serde(borrow)]
    plan: &'a RawValue,
}

impl Plan {
    /// Writes the plan to a file that only its owner can read: it holds the release's Secrets.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn save(&self, path: &Path) -> Result<()> {
        let unwritable = |cause| Error::file("write", path, cause);
        let plan = serde_json::value::to_raw_value(self).map_err(unwritable)?;
        let envelope = Envelope { format: FORMAT, sha256: sha256(plan.get().as_bytes()), plan: &plan };
        files::write_whole(path, &serde_json::to_vec(&envelope).map_err(unwritable)?)
    }

    /// Reads a plan that [`Plan::save`] wrote.
    ///
    /// # Errors
    /// If the file is not such a plan, or has been changed.
    pub fn load(path: &Path) -> Result<Self> {
        let again = "make it again with `chartup plan --out FILE`";
        let bytes = std::fs::read(path).map_err(|cause| Error::file("read", path, cause).with_hint(again))?;
        let unreadable =
            |why: String| Error::new(format!("{} is not a usable plan: {why}", path.display())).with_hint(again);
        // The parser's own words could quote a secret.
        let place = |cause: serde_json::Error| {
            unreadable(format!("it cannot be read at line {}, column {}", cause.line(), cause.column()))
        };
        let envelope: Envelope = serde_json::from_slice(&bytes).map_err(place)?;
        files::check_format(path, envelope.format, FORMAT)?;
        if envelope.sha256 != sha256(envelope.plan.get().as_bytes()) {
            return Err(unreadable("it has changed since it was saved".into()));
        }
        serde_json::from_str(envelope.plan.get()).map_err(place)
    }
}
