//! Where the parts of a document stand.

use libyaml_safer::{Event, EventData};

use super::Error;
use super::events::{self, Events, Failure};
use crate::limits;

/// The lines of a node and of its parts.
#[derive(Debug, Default)]
pub struct Outline {
    /// The line of the node, or of its key if it has one, from 1.
    pub line: usize,
    /// It is a scalar with a tag such as `!` or `!name`, which reading drops.
    pub has_local_tag: bool,
    /// A map's entries by key, repeated ones too, or a list's items by index. An alias has none.
    pub parts: Vec<(String, Outline)>,
}

/// Outlines the first document of a text that [`parse`](super::parse) accepts.
pub fn outline(text: &[u8]) -> Result<Outline, Error> {
    let first = |events: &mut Events<'_>| loop {
        match events.next()?.data {
            EventData::StreamEnd => return Ok(Outline { line: 1, ..Outline::default() }),
            EventData::DocumentStart { .. } => return events.next().and_then(|root| node(events, root)),
            _ => {}
        }
    };
    events::read(text, first).map_err(|failure| failure.error)
}

fn node(events: &mut Events<'_>, start: Event) -> Result<Outline, Failure> {
    let has_local_tag = matches!(&start.data, EventData::Scalar { tag: Some(tag), .. } if tag.starts_with('!'));
    let mut outline = Outline { line: start.start_mark.line as usize + 1, has_local_tag, parts: Vec::new() };
    let is_map = matches!(start.data, EventData::MappingStart { .. });
    if !is_map && !matches!(start.data, EventData::SequenceStart { .. }) {
        return Ok(outline);
    }
    loop {
        let event = events.next()?;
        let name = match &event.data {
            EventData::MappingEnd | EventData::SequenceEnd => break,
            EventData::Scalar { value, .. } if is_map => value.clone(),
            _ => outline.parts.len().to_string(),
        };
        let mut part = limits::recurse(|| node(events, event))?;
        if is_map {
            part =
                Outline { line: part.line, ..events.next().and_then(|value| limits::recurse(|| node(events, value)))? };
        }
        outline.parts.push((name, part));
    }
    Ok(outline)
}
