//! What a chart's own README, upgrade guide or changelog says about the versions that an upgrade crosses.

use std::sync::LazyLock;

use helmchart::semver::Version;
use regex::Regex;

use crate::base::text::shorten;
use crate::plan::UpgradeNote;

type Numbers = (u64, u64, u64);

const LONGEST: usize = 4000;

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("it is valid")
}

static TOPIC: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?i-u)upgrad|migrat|breaking|change ?log|notable changes|release notes"));
static VERSION: LazyLock<Regex> = LazyLock::new(|| regex(r"(?i-u)\b(v)?(\d+)(?:\.(\d+|x))?(?:\.(\d+|x))?\b"));
static BREAKING: LazyLock<Regex> = LazyLock::new(|| regex(r"(?i-u)breaking|!:|upgrade notes?"));

pub fn between<'a>(files: impl Iterator<Item = (&'a str, &'a [u8])>, from: &str, to: &str) -> Vec<UpgradeNote> {
    let numbers = |text| Version::parse(text).ok().map(|it| (it.major, it.minor, it.patch));
    let Some((from, to)) = numbers(from).zip(numbers(to)).filter(|(from, to)| from < to) else { return Vec::new() };
    let mut notes = Vec::new();
    for (file, content) in files {
        let name = file.strip_prefix("docs/").unwrap_or(file).to_lowercase();
        if name.ends_with(".md") && !name.contains('/') && (name == "readme.md" || TOPIC.is_match(&name)) {
            let text = String::from_utf8_lossy(content);
            for (version, title, lines) in
                sections(&text, name != "readme.md").into_iter().filter(|it| from < it.0 && it.0 <= to)
            {
                // A changelog has an entry for everything.
                let lines = if name.starts_with("change") { breaking(&lines) } else { lines };
                let text = shorten(lines.join("\n").trim(), LONGEST);
                notes.extend((!text.is_empty()).then(|| (version, UpgradeNote { file: file.into(), title, text })));
            }
        }
    }
    notes.sort_by_key(|(version, _)| *version);
    notes.into_iter().map(|(_, note)| note).collect()
}

fn heading(line: &str) -> Option<(usize, &str)> {
    let title = line.trim_start_matches('#');
    (title.len() < line.len() && title.starts_with(' ')).then(|| (line.len() - title.len(), title.trim()))
}

/// Those under a heading that names a version, in a part about upgrading.
fn sections(text: &str, is_all_about_it: bool) -> Vec<(Numbers, String, Vec<&str>)> {
    let (mut found, mut is_code) = (Vec::<(Numbers, String, Vec<&str>)>::new(), false);
    let (mut topic_level, mut section_level) = (None, None);
    for line in text.lines() {
        is_code ^= line.trim_start().starts_with("```");
        if let Some((level, title)) = heading(line).filter(|_| !is_code) {
            section_level.take_if(|open| level <= *open);
            topic_level.take_if(|open| level <= *open);
            topic_level = topic_level.or(TOPIC.is_match(title).then_some(level));
            let title = title.split("![").next().unwrap_or(title).trim();
            if let Some(version) =
                version_in(title).filter(|_| section_level.is_none() && (is_all_about_it || topic_level.is_some()))
            {
                section_level = Some(level);
                found.push((version, shorten(title, 80), Vec::new()));
                continue;
            }
        }
        found.last_mut().filter(|_| section_level.is_some()).into_iter().for_each(|section| section.2.push(line));
    }
    found
}

/// The first version that a heading's notes apply to.
fn version_in(title: &str) -> Option<Numbers> {
    let title = title.to_lowercase();
    let target =
        [" to ", "->", "→"].iter().find_map(|sign| Some(title.split_once(sign)?.1)).or(title.strip_prefix("to "));
    let is_version =
        |it: &regex::Captures| it.get(1).or(it.get(3)).is_some() || target.is_some_and(|text| text.trim() == &it[0]);
    let in_target = target.and_then(|text| VERSION.captures_iter(text).find(is_version));
    let is_origin = in_target.is_none()
        && title.contains("from")
        && !["<", "before", "prior", "below"].iter().any(|it| title.contains(it));
    let found = in_target.or_else(|| VERSION.captures_iter(&title).find(is_version))?;
    let [major, minor, patch] = [2, 3, 4].map(|group| found.get(group).and_then(|it| it.as_str().parse::<u64>().ok()));
    Some(match (major?, minor) {
        (major, None) if is_origin => (major.saturating_add(1), 0, 0),
        (major, Some(minor)) if is_origin => (major, minor.saturating_add(1), 0),
        (major, minor) => (major, minor.unwrap_or(0), patch.unwrap_or(0)),
    })
}

/// The lines that are marked as breaking, and the parts that are headed so.
fn breaking<'a>(lines: &[&'a str]) -> Vec<&'a str> {
    let mut is_inside = false;
    let mut keeps = |line: &str| match heading(line) {
        Some((_, title)) => {
            is_inside = BREAKING.is_match(title);
            false
        }
        None => is_inside || BREAKING.is_match(line),
    };
    lines.iter().copied().filter(|line| keeps(line)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_versions_that_are_crossed_are_quoted() {
        let readme = "# App\n## Install 2.0.0\nno\n## Upgrading\n### To 4.0.0\nno\n### 3.0.0\nthree\n```sh\n# 2.5.0\n```\n#### Kubernetes 1.30\nmore\n\
                      ### From 1.x to 2.x\ntwo\n### 1.2.0\nno\n## Values\n### 2.1.0\nno";
        let changelog = "## 2.2.0 ![App: v9.9](badge)\n* fix: a\n* feat(ports)!: b\n## 2.1.0\n* fix: c";
        let guide = "# Migrating from v2\nleft";
        let files = [
            ("README.md", readme),
            ("Changelog.md", changelog),
            ("docs/UPGRADING.md", guide),
            ("files/upgrade.md", guide),
        ];
        let notes = between(files.iter().map(|(name, text)| (*name, text.as_bytes())), "1.2.0", "v3.1.0");
        let quoted: Vec<_> = notes.iter().map(|it| format!("{}: {}", it.title, it.text.replace('\n', "|"))).collect();
        let three = "3.0.0: three|```sh|# 2.5.0|```|#### Kubernetes 1.30|more";
        assert_eq!(quoted, ["From 1.x to 2.x: two", "2.2.0: * feat(ports)!: b", three, "Migrating from v2: left"]);
    }
}
