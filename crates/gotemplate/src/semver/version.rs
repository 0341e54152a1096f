use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use super::Error;

/// A semantic version. Parsing is loose: `v1.2` is 1.2.0. Comparisons ignore build metadata.
#[derive(Clone, Debug)]
pub struct Version {
    /// The first number.
    pub major: u64,
    /// The second number.
    pub minor: u64,
    /// The third number.
    pub patch: u64,
    /// What follows `-`; empty for a release.
    pub prerelease: String,
    /// What follows `+`.
    pub metadata: String,
    /// The text as it was given.
    pub original: String,
}

impl Version {
    /// Parses a version.
    pub fn parse(text: &str) -> Result<Self, Error> {
        Self::read(text).ok_or_else(|| Error::Version(text.to_owned()))
    }

    /// Parses a version that has all three numbers, with no `v` and no leading zero.
    pub fn parse_strict(text: &str) -> Result<Self, Error> {
        Self::read(text).filter(|version| version.to_string() == text).ok_or_else(|| Error::Version(text.to_owned()))
    }

    fn read(text: &str) -> Option<Self> {
        let (rest, metadata) = split_identifiers(text.strip_prefix('v').unwrap_or(text), '+')?;
        let (core, prerelease) = split_identifiers(rest, '-')?;
        if prerelease.split('.').any(|part| part.len() > 1 && part.starts_with('0') && is_number(part)) {
            return None;
        }
        let mut numbers = [0; 3];
        for (index, part) in core.split('.').enumerate() {
            *numbers.get_mut(index)? = part.parse().ok()?;
        }
        let [major, minor, patch] = numbers;
        Some(Self {
            major,
            minor,
            patch,
            prerelease: prerelease.into(),
            metadata: metadata.into(),
            original: text.into(),
        })
    }
}

fn is_number(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Splits off the dotted identifiers after `separator`, if they are well formed.
fn split_identifiers(text: &str, separator: char) -> Option<(&str, &str)> {
    let Some((head, tail)) = text.split_once(separator) else { return Some((text, "")) };
    let is_valid =
        |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    tail.split('.').all(is_valid).then_some((head, tail))
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        // Numeric identifiers sort by value, and before all others.
        fn identifiers(version: &Version) -> impl Iterator<Item = Result<u64, &str>> {
            version.prerelease.split('.').map(|part| part.parse().map_err(|_| part))
        }
        let rank = |version: &Self| (version.major, version.minor, version.patch, version.prerelease.is_empty());
        rank(self).cmp(&rank(other)).then_with(|| identifiers(self).cmp(identifiers(other)))
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Version {}

impl FromStr for Version {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::parse(text)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.patch)?;
        for (separator, part) in [('-', &self.prerelease), ('+', &self.metadata)] {
            if !part.is_empty() {
                write!(f, "{separator}{part}")?;
            }
        }
        Ok(())
    }
}
