//! `.helmignore`, which looks like `.gitignore` but has its own rules.

use crate::pattern::{Pattern, base_name};
use crate::{Error, Result};

pub(super) struct Ignore(Vec<Rule>);

struct Rule {
    pattern: Pattern,
    /// `!` does not bring a file back: it excludes everything that does not match.
    inverted: bool,
    folders_only: bool,
    whole_path: bool,
}

impl Ignore {
    pub fn parse(text: &str) -> Result<Self> {
        let lines = text.lines().map(str::trim).zip(1..);
        let rules = lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#')).map(|(line, number)| {
            let problem = if line.contains("**") { "`**` is not supported" } else { "the pattern is malformed" };
            Rule::parse(line).ok_or_else(|| Error::new(format!(".helmignore: line {number}: {problem}")))
        });
        rules.collect::<Result<_>>().map(Self)
    }

    pub fn excludes(&self, path: &str, is_folder: bool) -> bool {
        let is_hidden_template = path.starts_with("templates/.");
        is_hidden_template || self.0.iter().any(|rule| rule.matches(path, is_folder) != rule.inverted)
    }
}

impl Rule {
    fn parse(line: &str) -> Option<Self> {
        if line.contains("**") {
            return None;
        }
        let pattern = line.strip_prefix('!').unwrap_or(line);
        let pattern = pattern.strip_suffix('/').unwrap_or(pattern);
        Some(Self {
            pattern: Pattern::shell(pattern.strip_prefix('/').unwrap_or(pattern))?,
            inverted: line.starts_with('!'),
            folders_only: line.ends_with('/'),
            whole_path: pattern.contains('/'),
        })
    }

    fn matches(&self, path: &str, is_folder: bool) -> bool {
        (is_folder || !self.folders_only) && self.pattern.matches(if self.whole_path { path } else { base_name(path) })
    }
}
