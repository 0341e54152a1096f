//! Writes block-style YAML, with go-yaml's choice of quotes and line breaks.

use super::events::is_break;
use super::node::Node;
use super::scalar;
use crate::limits;

/// A long scalar folds at its first space past this column.
const WIDTH: usize = 80;
/// A longer key is written after `?`.
const LONGEST_SIMPLE_KEY: usize = 128;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Flavor {
    /// `toYaml`
    Helm,
    /// `toYaml`, except that the key `<<` is quoted, and line breaks that only YAML 1.1 knows are escaped.
    Lossless,
    /// `toYamlPretty`: lists are indented, and nothing folds.
    Pretty,
}

/// Gives up with `None` soon after the text passes `most_bytes`.
pub(super) fn document(root: &Node<'_>, flavor: Flavor, most_bytes: usize) -> Option<String> {
    let mut writer = Writer { out: String::new(), column: 0, flavor, most_bytes };
    writer.node(root, if is_block(root) { 0 } else { 2 }, true);
    writer.new_line(0);
    (!writer.is_full()).then_some(writer.out)
}

fn is_block(node: &Node<'_>) -> bool {
    matches!(node, Node::List(items) if !items.is_empty()) || matches!(node, Node::Map(entries) if !entries.is_empty())
}

fn is_printable(character: char) -> bool {
    matches!(character, '\n' | ' '..='~' | '\u{a0}'..='\u{fffd}') && character != '\u{feff}'
}

#[derive(Clone, Copy, PartialEq)]
enum Style {
    Plain,
    Single,
    Double,
    Literal,
}

fn choose_style(text: &str, flavor: Flavor) -> Style {
    let (mut has_break, mut has_tab, mut space_after_break, mut has_indicator) = (false, false, false, false);
    let mut previous = '\0';
    for character in text.chars() {
        match character {
            ' ' => {
                space_after_break |= is_break(previous);
                has_indicator |= previous == ':';
            }
            '#' => has_indicator |= previous == ' ',
            '!'..='~' => {}
            '\t' if flavor == Flavor::Pretty => has_tab = true,
            '\u{2028}' | '\u{2029}' if flavor == Flavor::Lossless => return Style::Double,
            _ if !is_printable(character) || (is_break(character) && previous == ' ') => return Style::Double,
            _ => has_break |= is_break(character),
        }
        previous = character;
    }
    if has_break && text.contains('\n') {
        return if previous == ' ' { Style::Double } else { Style::Literal };
    }
    if has_tab
        || space_after_break
        || scalar::resembles_other_type(text)
        || (matches!(text, "<<" | "=") && flavor == Flavor::Lossless)
    {
        return Style::Double;
    }
    let starts_badly = match text.as_bytes() {
        [b'-' | b'?'] | [b'-' | b'?', b' ', ..] | [b'-', b'-', b'-', ..] | [b'.', b'.', b'.', ..] => true,
        bytes => bytes.first().is_some_and(|first| b" #,[]{}&*!|>'\"%@`".contains(first)),
    };
    if has_break || has_indicator || starts_badly || matches!(previous, ' ' | ':') {
        Style::Single
    } else {
        Style::Plain
    }
}

struct Writer {
    out: String,
    column: usize,
    flavor: Flavor,
    most_bytes: usize,
}

impl Writer {
    fn is_full(&self) -> bool {
        self.out.len() > self.most_bytes
    }

    fn put(&mut self, text: &str) {
        self.out += text;
        self.column += text.chars().count();
    }

    fn put_char(&mut self, character: char) {
        self.out.push(character);
        self.column = if is_break(character) { 0 } else { self.column + 1 };
    }

    /// Moves to `indent` on a fresh line. A block scalar may have ended the last line already.
    fn new_line(&mut self, indent: usize) {
        if self.column > 0 {
            self.out.push('\n');
        }
        if !self.is_full() {
            self.out.extend(std::iter::repeat_n(' ', indent));
        }
        self.column = indent;
    }

    /// Writes a node whose lines start at `indent`. A collection that `shares_line` starts right here, as after `- `.
    fn node(&mut self, node: &Node<'_>, indent: usize, shares_line: bool) {
        match node {
            Node::Word(word) => self.put(word),
            Node::Text(text) => self.text(text, indent, true),
            Node::Binary(lines) => {
                self.put("!!binary ");
                if lines.contains('\n') { self.literal(lines, indent) } else { self.put(lines) }
            }
            Node::List(items) if items.is_empty() => self.put("[]"),
            Node::Map(entries) if entries.is_empty() => self.put("{}"),
            Node::List(items) => limits::recurse(|| {
                for (index, item) in items.iter().enumerate() {
                    if index > 0 || !shares_line {
                        self.new_line(indent);
                    }
                    self.put("- ");
                    self.node(item, indent + 2, true);
                }
            }),
            Node::Map(entries) => limits::recurse(|| {
                for (index, (key, item)) in entries.iter().enumerate() {
                    if index > 0 || !shares_line {
                        self.new_line(indent);
                    }
                    self.entry(key, item, indent);
                }
            }),
        }
    }

    fn entry(&mut self, key: &str, item: &Node<'_>, indent: usize) {
        if key.len() > LONGEST_SIMPLE_KEY || key.contains(is_break) {
            self.put("? ");
            self.text(key, indent + 2, true);
            self.new_line(indent);
            self.put(": ");
            return self.node(item, indent + 2, true);
        }
        self.text(key, indent + 2, false);
        self.put(if is_block(item) { ":" } else { ": " });
        let stays_level = matches!(item, Node::List(_)) && self.flavor != Flavor::Pretty;
        self.node(item, if stays_level { indent } else { indent + 2 }, false);
    }

    fn text(&mut self, text: &str, indent: usize, may_fold: bool) {
        let may_fold = may_fold && self.flavor != Flavor::Pretty;
        match choose_style(text, self.flavor) {
            Style::Literal => self.literal(text, indent),
            Style::Plain if !may_fold || self.column + text.len() <= WIDTH || !text.contains(' ') => self.put(text),
            style => self.flow(text, style, indent, may_fold),
        }
    }

    fn flow(&mut self, text: &str, style: Style, indent: usize, may_fold: bool) {
        let quote = match style {
            Style::Single => "'",
            Style::Double => "\"",
            _ => "",
        };
        // go-yaml means to escape a byte order mark, but looks at the string's start for every character.
        let escapes_all = text.starts_with('\u{feff}');
        self.put(quote);
        for (at, character) in text.char_indices() {
            let needs_escape =
                escapes_all || !is_printable(character) || is_break(character) || "\"\\".contains(character);
            if style == Style::Double && needs_escape {
                self.escape(character);
                continue;
            }
            if character == ' ' && may_fold && self.column > WIDTH && at > 0 && !text[..at].ends_with(' ') {
                let rest = &text[at + 1..];
                if !rest.is_empty() && (style == Style::Double || !rest.starts_with(' ')) {
                    self.new_line(indent);
                    self.put(if rest.starts_with(' ') { "\\" } else { "" });
                    continue;
                }
            }
            if self.column == 0 && at > 0 && !is_break(character) {
                self.new_line(indent);
            }
            if character == '\'' && style == Style::Single {
                self.put_char(character);
            }
            self.put_char(character);
        }
        self.put(quote);
    }

    fn escape(&mut self, character: char) {
        const NAMED: &str = "\0\u{7}\u{8}\t\n\u{b}\u{c}\r\u{1b}\"\\\u{85}\u{a0}\u{2028}\u{2029}";
        const NAMES: &str = "0abtnvfre\"\\N_LP";
        self.put(&match (NAMED.chars().zip(NAMES.chars()).find(|pair| pair.0 == character), u32::from(character)) {
            (Some((_, name)), _) => format!("\\{name}"),
            (_, code @ ..=0xff) => format!("\\x{code:02X}"),
            (_, code @ ..=0xffff) => format!("\\u{code:04X}"),
            (_, code) => format!("\\U{code:08X}"),
        });
    }

    fn literal(&mut self, text: &str, indent: usize) {
        self.put(if text.starts_with(|first| first == ' ' || is_break(first)) { "|2" } else { "|" });
        self.put(match text.strip_suffix(is_break) {
            None => "-",
            Some(rest) if rest.is_empty() || rest.ends_with(is_break) => "+",
            Some(_) => "",
        });
        self.put_char('\n');
        for line in text.split_inclusive(is_break) {
            if !line.starts_with(is_break) {
                self.new_line(indent);
            }
            self.put(line);
            if line.ends_with(is_break) {
                self.column = 0;
            }
        }
    }
}
