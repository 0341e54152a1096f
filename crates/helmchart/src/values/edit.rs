//! Moves a key in the text of a values file. All else stays as it was written: comments, order, quotes and line ends.

use std::ops::Range;

use serde_json::Value as Json;

use super::{get, put, remove};
use crate::yaml::{self, Numbers, Outline};
use crate::{Error, Result, Values, threads};

/// The text with the value at `from` moved to `to`, in each document that has it.
pub fn move_key(text: &str, from: &[String], to: &[String]) -> Result<String> {
    let mut documents = vec![String::new()];
    for line in text.split_inclusive('\n') {
        documents.extend(line.starts_with("---").then(String::new));
        documents.last_mut().into_iter().for_each(|document| document.push_str(line));
    }
    threads::on_deep_stack(|| documents.iter().map(|document| in_document(document, from, to)).collect(), || ())
}

fn parse(text: &str) -> Option<Values> {
    yaml::parse(text.as_bytes(), Numbers::Float).ok()?.as_object().cloned()
}

fn in_document(text: &str, from: &[String], to: &[String]) -> Result<String> {
    let Some(mut wanted) = parse(text).filter(|values| get(values, from).is_some()) else { return Ok(text.into()) };
    let value = remove(&mut wanted, from).unwrap_or_default();
    let is_in_the_way = |value: &Json| !value.is_object() && !value.is_null();
    if get(&wanted, to).is_some() || (1..to.len()).any(|end| get(&wanted, &to[..end]).is_some_and(is_in_the_way)) {
        return Err(Error::new("the file has another value there"));
    }
    put(&mut wanted, to, value.clone());
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let whole = if text.ends_with('\n') { text.to_owned() } else { format!("{text}{newline}") };
    let moved = Move { text: &whole, newline, from, to, value }.apply().map(|moved| match text.ends_with('\n') {
        true => moved,
        false => moved.strip_suffix(newline).unwrap_or(&moved).to_owned(),
    });
    // The text is changed by hand, so the parser has the last word.
    moved
        .filter(|moved| parse(moved).as_ref() == Some(&wanted))
        .ok_or_else(|| Error::new("that could change other values, as with an anchor, a `<<` or a rare form of YAML"))
}

struct Move<'a> {
    /// It ends with a line break.
    text: &'a str,
    newline: &'a str,
    from: &'a [String],
    to: &'a [String],
    value: Json,
}

type Edit = (Range<usize>, String);

/// The root, and each node on the way to a key, as far as they are written out.
fn trail<'a>(root: &'a Outline, key: &[String]) -> Vec<&'a Outline> {
    let mut trail = vec![root];
    for name in key {
        let node = trail[trail.len() - 1];
        match node.parts.iter().rfind(|(other, _)| other == name).filter(|_| node.is_flow_map.is_some()) {
            Some((_, part)) => trail.push(part),
            None => break,
        }
    }
    trail
}

impl Move<'_> {
    fn apply(&self) -> Option<String> {
        let root = yaml::outline(self.text.as_bytes()).ok()?;
        let source = Some(trail(&root, self.from)).filter(|trail| trail.len() == self.from.len() + 1)?;
        let mut target = trail(&root, self.to);
        target.truncate(self.to.len().min(if self.to.starts_with(self.from) { self.from.len() } else { usize::MAX }));
        let shared = source.iter().zip(&target).take_while(|(a, b)| std::ptr::eq(**a, **b)).count();
        // The maps that hold nothing else go too, unless the value is to come back into them.
        let top = (shared..source.len()).rev().find(|at| *at == shared || source[at - 1].parts.len() > 1)?;
        let (home, missing) = (target[target.len() - 1], &self.to[target.len() - 1..]);
        let takes_its_place = top == target.len() && shared == target.len();
        let (parent, gone) = (source[top - 1], source[top]);

        let mut edits = Vec::new();
        let entry = self.flow_entry(&source, missing)?;
        if takes_its_place && parent.is_flow_map? {
            edits.push((gone.key.start..gone.span.end, entry));
        } else if takes_its_place {
            edits.push((self.lines(gone, &root), self.block(&source[top..], &root, missing, self.column(gone))?));
        } else {
            edits.push(if parent.is_flow_map? {
                cut_from_flow(parent, gone)?
            } else {
                (self.lines(gone, &root), String::new())
            });
            let block = |column| self.block(&source[top..], &root, missing, column);
            let beside = source.get(shared).filter(|_| shared == target.len()).copied();
            match (home.is_flow_map, home.parts.last().map(|(_, last)| last)) {
                (Some(true), Some(last)) => edits.push((last.span.end..last.span.end, self.separator(home) + &entry)),
                (Some(false), Some(last)) => {
                    let end = self.line_end(beside.unwrap_or(last).span.end);
                    edits.push((end..end, block(self.column(last))?));
                }
                // It is empty, or null.
                _ if target[target.len().checked_sub(2)?].is_flow_map? => {
                    edits.push((home.span.clone(), format!("{{{entry}}}")))
                }
                _ => {
                    let (colon, end) = (self.after_colon(home)?, self.line_end(home.span.end));
                    edits.push((colon..home.span.end.max(colon), String::new()));
                    edits.push((end..end, block(self.column(home) + self.step(&root))?));
                }
            }
        }
        edits.sort_by_key(|(range, _)| (range.start, range.end));
        let (mut result, mut done) = (String::new(), 0);
        for (range, replacement) in edits {
            result = result + self.text.get(done..range.start)? + &replacement;
            done = range.end;
        }
        Some(result + self.text.get(done..)?)
    }

    fn line_start(&self, at: usize) -> usize {
        self.text.as_bytes()[..at.min(self.text.len())].iter().rposition(|byte| *byte == b'\n').map_or(0, |it| it + 1)
    }

    /// Past the line on which something ends. A block scalar's own end lies beyond the empty lines after it.
    fn line_end(&self, end: usize) -> usize {
        let end = self.text.get(..end).map_or(end, |before| before.trim_end().len());
        self.text.as_bytes().iter().skip(end).position(|byte| *byte == b'\n').map_or(self.text.len(), |it| end + it + 1)
    }

    fn column(&self, node: &Outline) -> usize {
        node.key.start - self.line_start(node.key.start)
    }

    fn after_colon(&self, node: &Outline) -> Option<usize> {
        Some(node.key.end + self.text.get(node.key.end..)?.find(':')? + 1)
    }

    /// How far this file indents.
    fn step(&self, root: &Outline) -> usize {
        let mut maps = root.parts.iter().map(|(_, part)| part).filter(|part| part.is_flow_map == Some(false));
        let step = maps.find_map(|map| self.column(&map.parts.first()?.1).checked_sub(self.column(map)));
        step.filter(|step| *step > 0).unwrap_or(2)
    }

    /// An entry's lines, with the comments that stand right above it. Those at the top are the whole file's.
    fn lines(&self, node: &Outline, root: &Outline) -> Range<usize> {
        let (mut start, lead) = (self.line_start(node.key.start), format!("{}#", " ".repeat(self.column(node))));
        let is_first = root.parts.first().is_some_and(|(_, first)| std::ptr::eq(first, node));
        while start > 0 && !is_first && self.text[self.line_start(start - 1)..].starts_with(&lead) {
            start = self.line_start(start - 1);
        }
        start..self.line_end(node.span.end)
    }

    /// In the quotes of the key that it replaces.
    fn spell(&self, name: &str, like: &Outline) -> String {
        let plain = yaml::to_string(&name.into());
        match self.text.as_bytes().get(like.key.start) {
            Some(b'\'') => format!("'{}'", name.replace('\'', "''")),
            Some(b'"') => Json::from(name).to_string(),
            _ if plain.trim_end() == name && !name.contains([',', '[', ']', '{', '}', '?']) => name.into(),
            _ => Json::from(name).to_string(),
        }
    }

    /// The moved value as it was written, if that reads the same between braces.
    fn flow_value(&self, leaf: &Outline) -> Option<String> {
        let written = self.text.get(leaf.span.clone())?;
        let is_same =
            parse(&format!("{{k: {written}}}")).is_some_and(|it| it.len() == 1 && it.get("k") == Some(&self.value));
        Some(if is_same { written.into() } else { super::with_integers(&self.value).to_string() })
    }

    fn flow_entry(&self, source: &[&Outline], keys: &[String]) -> Option<String> {
        let leaf = source.last()?;
        let opening: Vec<_> = keys.iter().map(|name| format!("{}: ", self.spell(name, leaf))).collect();
        Some(opening.join("{") + &self.flow_value(leaf)? + &"}".repeat(keys.len() - 1))
    }

    /// What stands between two entries of a map in braces.
    fn separator(&self, map: &Outline) -> String {
        match map.parts.last() {
            Some((_, last)) if self.line_start(last.key.start) > map.span.start => {
                format!(",{}{}", self.newline, &self.text[self.line_start(last.key.start)..last.key.start])
            }
            _ => ", ".into(),
        }
    }

    /// The lines of the new entry. `gone` leads from the outermost entry that goes to the one that moves.
    fn block(&self, gone: &[&Outline], root: &Outline, keys: &[String], column: usize) -> Option<String> {
        let (leaf, newline, step) = (*gone.last()?, self.newline, self.step(root));
        let starts_line = |node: &Outline| self.text[self.line_start(node.key.start)..node.key.start].trim().is_empty();
        let is_in_block = starts_line(leaf)
            && trail(root, self.from).iter().all(|it| std::ptr::eq(*it, leaf) || it.is_flow_map == Some(false));
        let (all, own) = (self.lines(gone[0], root), self.lines(leaf, root));
        let (depth, mut block) = (column + step * (keys.len() - 1), String::new());
        // The comments of the maps that go stay above what they were about.
        let end = if is_in_block { own.start } else { all.end };
        for line in self.text.get(all.start..end).filter(|_| starts_line(gone[0])).unwrap_or_default().lines() {
            let comment = line.match_indices('#').map(|(at, _)| at).find(|at| {
                let before = &line[..*at];
                before.trim().is_empty()
                    || (before.ends_with([' ', '\t']) && before.trim_end().ends_with([':', '}', '{', ',']))
            });
            block.extend(comment.map(|at| format!("{:column$}{}{newline}", "", &line[at..])));
        }
        for (level, name) in keys[..keys.len() - 1].iter().enumerate() {
            block += &format!("{:indent$}{}:{newline}", "", self.spell(name, leaf), indent = column + step * level);
        }
        let key = self.spell(keys.last()?, leaf);
        if !is_in_block {
            return Some(block + &format!("{:depth$}{key}: {}{newline}", "", self.flow_value(leaf)?));
        }
        let renamed = [self.text.get(own.start..leaf.key.start)?, &key, self.text.get(leaf.key.end..own.end)?].concat();
        let lead = " ".repeat(self.column(leaf));
        for line in renamed.split_inclusive('\n') {
            match line.strip_prefix(&lead).filter(|_| !line.trim_end_matches(['\r', '\n']).is_empty()) {
                Some(rest) => block += &format!("{:depth$}{rest}", ""),
                None => block += line,
            }
        }
        Some(block)
    }
}

/// With the comma that goes with it.
fn cut_from_flow(map: &Outline, entry: &Outline) -> Option<Edit> {
    let at = map.parts.iter().position(|(_, part)| std::ptr::eq(part, entry))?;
    let range = match (map.parts.get(at + 1), at.checked_sub(1)) {
        (Some((_, next)), _) => entry.key.start..next.key.start,
        (None, Some(before)) => map.parts[before].1.span.end..entry.span.end,
        (None, None) => entry.key.start..entry.span.end,
    };
    Some((range, String::new()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moved(text: &str, from: &str, to: &str) -> Result<String> {
        let [from, to] = [from, to].map(|key| key.split('.').map(String::from).collect::<Vec<_>>());
        move_key(text, &from, &to)
    }

    #[test]
    fn all_else_stays_as_it_was_written() {
        for (text, from, to, expected) in [
            ("# top\na: 'x'  # why\nb: 1\n", "a", "c", "# top\nc: 'x'  # why\nb: 1\n"),
            (
                "k: 1\n# big\ncache:\n    size: 64 # MiB\nz: 1",
                "cache",
                "s.cache",
                "k: 1\ns:\n    # big\n    cache:\n        size: 64 # MiB\nz: 1",
            ),
            (
                "s:\n  # public\n  type: A\n  spec:\n    x: 1\nz: 1\n",
                "s.type",
                "s.spec.type",
                "s:\n  spec:\n    x: 1\n    # public\n    type: A\nz: 1\n",
            ),
            (
                "k: 1\nlogs: # ours\n  general:\n    level: I\n",
                "logs.general",
                "log",
                "k: 1\n# ours\nlog:\n  level: I\n",
            ),
            ("l:\n  a: 1\n  b: 2\nz: 1\n", "l.a", "m.a", "l:\n  b: 2\nm:\n  a: 1\nz: 1\n"),
            ("l:\n  a: 1\n  b: 2\nz: 1\n", "l.b", "b", "l:\n  a: 1\nb: 2\nz: 1\n"),
            ("a: |\n  one\n\n  two\n\nb: {}  # none\n", "a", "b.a", "\nb:  # none\n  a: |\n    one\n\n    two\n"),
            ("a:\n- 1\n- 2\nb:\n", "a", "b.c", "b:\n  c:\n  - 1\n  - 2\n"),
            ("e: true\n", "e", "e.default", "e:\n  default: true\n"),
            ("a: {x: 1, 'y': \"2\"}\nb: {z: 3}\n", "a.y", "b.c.y", "a: {x: 1}\nb: {z: 3, 'c': {'y': \"2\"}}\n"),
            ("a: {x: 1}\nb:\n  z: 3\n", "a.x", "b.x", "b:\n  z: 3\n  x: 1\n"),
            ("{\n  \"a\": {\"x\": 1},\n  \"b\": 2\n}\n", "a.x", "c.x", "{\n  \"c\": {\"x\": 1},\n  \"b\": 2\n}\n"),
            ("a: 1\n---\n# two\nb: 1\n", "b", "c", "a: 1\n---\n# two\nc: 1\n"),
            ("é: ü\na: ß # ö\n", "a", "b.c", "é: ü\nb:\n  c: ß # ö\n"),
            ("other: 1\n", "a", "b", "other: 1\n"),
        ] {
            assert_eq!(moved(text, from, to).unwrap(), expected, "{text}");
            let [text, expected] = [text, expected].map(|it| it.replace('\n', "\r\n"));
            assert_eq!(moved(&text, from, to).unwrap(), expected, "{text:?}");
        }
    }

    #[test]
    fn a_move_that_would_change_other_values_is_refused() {
        for (text, from, to) in [
            ("a: &shared {x: 1, z: 2}\nb: *shared\n", "a.x", "c"),
            ("base: &base {x: 1}\na:\n  <<: *base\n", "a.x", "c"),
            ("a: 1\nb: 2\n", "a", "b"),
            ("a: 1\nb: 2\n", "a", "b.c"),
        ] {
            assert!(moved(text, from, to).is_err(), "{text}");
        }
    }
}
