//! Streams of YAML documents, cut apart line by line as Kubernetes' tools do.

use serde_json::Value as Json;

use crate::limits::{self, Tally};
use crate::yaml::{self, Numbers};
use crate::{Error, Result};

/// One document of a stream.
pub(crate) struct Part {
    /// Every line ends in a newline, the last one too, which a block scalar at the very end keeps.
    pub text: Vec<u8>,
    lines_before: usize,
}

impl Part {
    pub fn parse(&self, numbers: Numbers, tally: &mut Tally) -> Result<Json> {
        let document = yaml::parse(&self.text, numbers).map_err(|error| self.in_stream(error))?;
        tally.add(limits::weight(&document))?;
        Ok(document)
    }

    pub fn first_loss(&self) -> Result<Option<Error>> {
        Ok(yaml::first_loss(&self.text).map_err(|error| self.in_stream(error))?.map(|loss| self.in_stream(loss)))
    }

    /// With its line counted from the start of the stream.
    fn in_stream(&self, error: yaml::Error) -> Error {
        Error::new(yaml::Error { line: error.line + self.lines_before, ..error })
    }
}

/// Cuts at each line that starts with `---`, where nothing but a comment may follow.
pub(crate) fn split(stream: &[u8]) -> Result<Vec<Part>> {
    let mut parts = Vec::new();
    let mut part = Part { text: Vec::new(), lines_before: 0 };
    for (index, line) in stream.split_inclusive(|&byte| byte == b'\n').enumerate() {
        if let Some(rest) = line.strip_prefix(b"---") {
            if rest.trim_ascii().first().is_some_and(|&next| next != b'#') {
                return Err(Error::new(format!("line {}: only a comment may follow `---`", index + 1)));
            }
            parts.push(std::mem::replace(&mut part, Part { text: Vec::new(), lines_before: index + 1 }));
        } else {
            part.text.extend(line);
        }
    }
    if part.text.last().is_some_and(|&last| last != b'\n') {
        part.text.push(b'\n');
    }
    parts.push(part);
    parts.retain(|part| !part.text.is_empty());
    Ok(parts)
}
