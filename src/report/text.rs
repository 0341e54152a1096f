//! Lines of styled text. Whatever a chart or a cluster has put into them reaches the terminal as plain characters.

use anstyle::{AnsiColor, Style};
use textwrap::{Options, WordSplitter};

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const RED: Style = AnsiColor::Red.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

#[derive(Debug, Default, Clone)]
pub struct Text(Vec<Vec<(Style, String)>>);

impl Text {
    pub fn of(line: impl Into<String>) -> Self {
        Self(vec![vec![(PLAIN, line.into())]])
    }

    pub fn heading(line: impl Into<String>) -> Self {
        Self(vec![vec![(BOLD, line.into())]])
    }

    pub fn table(headings: &[impl AsRef<str>], rows: Vec<Vec<String>>) -> Self {
        Self::table_within(headings, rows, width())
    }

    /// One that would not fit becomes a block for each row.
    fn table_within(headings: &[impl AsRef<str>], rows: Vec<Vec<String>>, room: usize) -> Self {
        let headings: Vec<_> = headings.iter().map(|heading| heading.as_ref().to_owned()).collect();
        let all = || std::iter::once(&headings).chain(&rows);
        let widths: Vec<_> =
            (0..headings.len()).map(|column| all().map(|row| row[column].chars().count()).max().unwrap_or(0)).collect();
        let mut text = Self::default();
        if widths.iter().map(|width| width + 2).sum::<usize>() > room.saturating_add(2) {
            let indent = headings.iter().map(String::len).max().unwrap_or(0) + 2;
            for row in &rows {
                text.gap();
                let cells = headings.iter().zip(row).filter(|(_, cell)| !cell.is_empty());
                cells.for_each(|(heading, cell)| text.labelled(BOLD, &format!("{heading:indent$}"), indent, cell));
            }
            return text;
        }
        for (number, row) in all().enumerate() {
            let cells: Vec<_> = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}")).collect();
            text.styled(if number == 0 { BOLD } else { PLAIN }, cells.join("  ").trim_end());
        }
        text
    }

    pub fn line(&mut self, line: impl Into<String>) {
        self.styled(PLAIN, line);
    }

    pub fn styled(&mut self, style: Style, line: impl Into<String>) {
        self.0.push(vec![(style, line.into())]);
    }

    pub fn parts<const N: usize>(&mut self, parts: [(Style, &str); N]) {
        self.0.push(parts.map(|(style, part)| (style, part.to_owned())).into());
    }

    /// A label, and text of any number of lines, wrapped and indented under it.
    pub fn labelled(&mut self, style: Style, label: &str, indent: usize, text: &str) {
        let (indent, mut label) = (" ".repeat(indent), label);
        for paragraph in text.trim_end().split('\n') {
            let options = Options::new(width()).initial_indent(label).subsequent_indent(&indent);
            // A name or a path stays whole, so that it can be copied.
            for line in textwrap::wrap(paragraph, options.break_words(false).word_splitter(WordSplitter::NoHyphenation))
            {
                self.parts([(style, label), (PLAIN, line.strip_prefix(label).unwrap_or_default())]);
                label = &indent;
            }
        }
    }

    /// An empty line, unless there is one already or nothing to set apart.
    pub fn gap(&mut self) {
        if self.0.last().is_some_and(|line| !line.is_empty()) {
            self.0.push(Vec::new());
        }
    }

    /// Appends a part after a gap, unless it is empty.
    pub fn section(&mut self, part: Self) {
        if !part.is_empty() {
            self.gap();
            self.append(part);
        }
    }

    /// A line of an overview, with its label in a column of its own.
    pub fn row(&mut self, label: &str, content: &str) {
        self.labelled(BOLD, &format!("{label:8}"), 8, content);
    }

    /// With `label` at the start of each line.
    pub fn behind(mut self, label: &str) -> Self {
        self.0.iter_mut().for_each(|line| line.insert(0, (CYAN, label.into())));
        self
    }

    pub fn without(mut self, is_unwanted: impl Fn(&str) -> bool) -> Self {
        self.0.retain(|parts| !is_unwanted(&String::from_iter(parts.iter().map(|(_, text)| text.as_str()))));
        self
    }

    pub fn append(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The lines for a block that is coloured by each one's first character. The style tells a mark from a list's dash.
    pub fn diff_lines(&self) -> Vec<String> {
        let line = |parts: &Vec<(Style, String)>| {
            let whole: String = parts.iter().map(|(_, text)| clean(text)).collect();
            let (indent, rest) = whole.split_at(whole.len() - whole.trim_start().len());
            match rest.split_once(' ').filter(|_| parts.first().is_some_and(|(style, _)| ![DIM, PLAIN].contains(style)))
            {
                Some((mark @ ("+" | "-"), rest)) => format!("{mark}{indent} {rest}"),
                Some(("~" | "±" | "»" | "!", rest)) => format!("!{indent} {rest}"),
                _ => whole,
            }
        };
        self.0.iter().map(line).collect()
    }

    pub fn render(&self, colour: bool) -> String {
        let part = |(style, text): &(Style, String)| {
            if colour { format!("{style}{}{style:#}", clean(text)) } else { clean(text) }
        };
        self.0.iter().map(|line| line.iter().map(part).collect::<String>() + "\n").collect()
    }
}

/// Spells out the characters that would move the cursor, or reorder the line.
pub fn clean(text: &str) -> String {
    let is_unsafe =
        |c: char| (c.is_control() && c != '\t') || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().flat_map(|c| if is_unsafe(c) { c.escape_default().collect() } else { vec![c] }).collect()
}

/// Logs are searched by line, so only a terminal gets its lines wrapped.
pub fn width() -> usize {
    terminal_size::terminal_size_of(std::io::stdout()).map_or(usize::MAX, |(width, _)| usize::from(width.0).max(40))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_that_is_too_wide_becomes_blocks() {
        let rows = || vec![vec!["web".into(), "deployed".into()], vec!["db".into(), String::new()]];
        let within = |room| Text::table_within(&["NAME", "STATUS"], rows(), room).render(false);
        assert_eq!(within(14), "NAME  STATUS\nweb   deployed\ndb\n");
        assert_eq!(within(13), "NAME    web\nSTATUS  deployed\n\nNAME    db\n");
    }

    #[test]
    fn escape_sequences_are_shown_and_not_obeyed() {
        assert_eq!(Text::of("a\x1b[2J\rb").render(false), "a\\u{1b}[2J\\rb\n");
    }
}
