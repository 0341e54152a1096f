//! Finds known secrets in a text, whole or in part, in one pass.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use base64::prelude::*;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

/// No secret is shorter, and its start is all that most places in a text are held against.
const HEAD: usize = 4;
/// So much of any secret is hidden wherever it stands.
const LONG: usize = 64;

#[derive(Debug, Default, Clone)]
pub struct Known {
    /// Each with whether it is one opaque credential, of which even a small part tells too much.
    texts: BTreeMap<Arc<str>, bool>,
    /// The names of objects, which are never hidden.
    names: String,
    index: OnceLock<Arc<Index>>,
}

#[derive(Debug)]
struct Index {
    /// The secrets, and the ends of the credentials, in order.
    pieces: Vec<Piece>,
    heads: Vec<bool>,
    short: HashSet<Vec<u8>>,
}

#[derive(Debug)]
struct Piece {
    text: Arc<str>,
    start: usize,
    is_credential: bool,
}

impl Piece {
    fn bytes(&self) -> &[u8] {
        &self.text.as_bytes()[self.start..]
    }

    /// Whether `length` bytes of it, followed by `rest`, are a part that was cut from it and no chance likeness.
    fn is_revealed_by(&self, length: usize, rest: &str) -> bool {
        let is_cut = match self.is_credential {
            true => {
                length >= 20
                    || (length >= if self.start == 0 { 8 } else { 12 } && !rest.starts_with(char::is_alphanumeric))
            }
            false => length >= 12 && (rest.starts_with('…') || rest.starts_with("...")),
        };
        is_cut || length >= LONG
    }
}

fn slot(bytes: &[u8]) -> Option<usize> {
    Some((u32::from_le_bytes(*bytes.first_chunk::<HEAD>()?).wrapping_mul(0x9e37_79b1) >> 14) as usize)
}

impl Known {
    pub fn spare(&mut self, name: &str) {
        self.names.extend([name, "\0"]);
    }

    /// It may be a `namespace/name`, or be cut from one.
    pub fn is_in_a_name(&self, text: &str) -> bool {
        text.split('/').all(|part| self.names.contains(part))
    }

    pub fn add(&mut self, text: String, is_credential: bool) {
        if text.len() >= HEAD {
            *self.texts.entry(text.into()).or_default() |= is_credential;
            self.index.take();
        }
    }

    /// With the forms that a template may give it: encoded, escaped, or indented line by line.
    pub fn learn(&mut self, text: &str, is_credential: bool) {
        const QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
        self.add(BASE64_STANDARD.encode(text), false);
        let is_key_material =
            |line: &str| line.len() >= 32 && line.bytes().all(|it| it.is_ascii_alphanumeric() || b"+/=".contains(&it));
        let is_telling = |line: &&str| {
            !line.starts_with("-----") && if is_credential { line.len() >= 8 } else { is_key_material(line) }
        };
        let whole = text.trim();
        for part in whole.lines().map(str::trim).filter(|line| *line != whole).filter(is_telling).chain([whole]) {
            let is_opaque = is_credential
                && !part.contains("://")
                && !part.contains('\n')
                && !super::patterns::is_placeholder(part);
            self.add(part.into(), is_opaque);
            if part.len() <= 4096 && !part.bytes().all(|it| it.is_ascii_alphanumeric()) {
                let quoted = Value::from(part).to_string();
                let (escaped, query) = (&quoted[1..quoted.len() - 1], utf8_percent_encode(part, QUERY).to_string());
                let as_go = escaped.replace('&', "\\u0026").replace('<', "\\u003c").replace('>', "\\u003e");
                let forms = [escaped.into(), as_go, query.replace("%20", "+"), query, part.replace('\'', "''")];
                forms.into_iter().for_each(|form| self.add(form, false));
            }
        }
    }

    fn index(&self) -> Index {
        let mut pieces = Vec::new();
        for (text, &is_credential) in &self.texts {
            let starts = if is_credential && text.len() <= 512 { text.len().saturating_sub(11).max(1) } else { 1 };
            pieces.extend((0..starts).map(|start| Piece { text: text.clone(), start, is_credential }));
        }
        pieces.sort_by(|a, b| a.bytes().cmp(b.bytes()));
        let mut heads = vec![false; 1 << 18];
        pieces.iter().filter_map(|piece| slot(piece.bytes())).for_each(|slot| heads[slot] = true);
        Index {
            pieces,
            heads,
            short: self.texts.keys().filter(|it| it.len() < LONG).map(|it| it.as_bytes().into()).collect(),
        }
    }

    pub fn find(&self, text: &str) -> Vec<Range<usize>> {
        if self.texts.is_empty() {
            return Vec::new();
        }
        let (index, mut found, mut at) = (self.index.get_or_init(|| self.index().into()), Vec::new(), 0);
        while let Some(slot) = slot(&text.as_bytes()[at..]) {
            let length =
                (index.heads[slot] && text.is_char_boundary(at)).then(|| index.length_at(&text[at..])).flatten();
            let length = length.filter(|length| !self.is_in_a_name(&text[at..at + length]));
            found.extend(length.map(|length| at..at + length));
            at += length.unwrap_or(1);
        }
        found
    }
}

impl Index {
    /// How much of the start of a text is secret. The pieces that share most with it are its neighbours in their order.
    fn length_at(&self, text: &str) -> Option<usize> {
        let place = self.pieces.partition_point(|piece| piece.bytes() < text.as_bytes());
        let shared = |piece: &Piece| {
            text.floor_char_boundary(piece.bytes().iter().zip(text.bytes()).take_while(|(a, b)| **a == *b).count())
        };
        let neighbours: Vec<_> =
            self.pieces.iter().skip(place.saturating_sub(1)).take(2).map(|it| (it, shared(it))).collect();
        let part = neighbours
            .iter()
            .filter(|(piece, length)| piece.is_revealed_by(*length, &text[*length..]))
            .map(|it| it.1)
            .max();
        let most = neighbours.iter().map(|it| it.1).max()?;
        part.max((HEAD..=most.min(LONG)).rev().find(|length| self.short.contains(&text.as_bytes()[..*length])))
    }
}
