//! Where the parts of a document stand.

use std::ops::Range;

use libyaml_safer::{Event, EventData, MappingStyle};

use super::Error;
use super::events::{self, Events, Failure};
use crate::limits;

/// The place of a node and of its parts.
#[derive(Debug, Default)]
pub struct Outline {
    /// The line of the node, or of its key if it has one, from 1.
    pub line: usize,
    /// The bytes of its key in the decoded text. Without a key this is empty.
    pub key: Range<usize>,
    /// The bytes of the node itself.
    pub span: Range<usize>,
    /// For a map, whether it is written in braces.
    pub is_flow_map: Option<bool>,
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
    let is_flow_map = match &start.data {
        EventData::MappingStart { style, .. } => Some(*style == MappingStyle::Flow),
        _ => None,
    };
    let (line, span) =
        (start.start_mark.line as usize + 1, start.start_mark.index as usize..start.end_mark.index as usize);
    let (mut outline, is_map) = (Outline { line, span, is_flow_map, ..Outline::default() }, is_flow_map.is_some());
    if !is_map && !matches!(start.data, EventData::SequenceStart { .. }) {
        return Ok(outline);
    }
    loop {
        let event = events.next()?;
        let name = match &event.data {
            EventData::MappingEnd | EventData::SequenceEnd => {
                // The end of a block has no text of its own, and is noticed only at the next token.
                let last = outline.parts.last().filter(|_| event.start_mark.index == event.end_mark.index);
                outline.span.end = last.map_or(event.end_mark.index as usize, |(_, part)| part.span.end);
                break;
            }
            EventData::Scalar { value, .. } if is_map => value.clone(),
            _ => outline.parts.len().to_string(),
        };
        let mut part = limits::recurse(|| node(events, event))?;
        if is_map {
            let value = events.next().and_then(|value| limits::recurse(|| node(events, value)))?;
            part = Outline { line: part.line, key: part.span, ..value };
        }
        outline.parts.push((name, part));
    }
    Ok(outline)
}
