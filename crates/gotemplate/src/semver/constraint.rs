use std::str::FromStr;

use super::{Error, Version};

/// A version constraint, such as `>=1.19.0-0`, `~1.2`, `1.x || ^2` or `1.2 - 1.4`.
#[derive(Clone, Debug)]
pub struct Constraint {
    /// A version must pass every comparison of one alternative.
    alternatives: Vec<Vec<Comparison>>,
}

#[derive(Clone, Debug)]
struct Comparison {
    operator: &'static str,
    /// With zeros for the numbers that were left out.
    bound: Version,
    /// How many numbers came before the first missing one or wildcard.
    given: usize,
}

/// A longer operator comes before any that it starts with.
const OPERATORS: [&str; 12] = ["!=", ">=", "=>", "<=", "=<", "~>", "=", ">", "<", "~", "^", ""];

impl Constraint {
    /// Parses a constraint.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let alternatives = text.split("||").map(comparisons).collect::<Option<_>>();
        Ok(Self { alternatives: alternatives.ok_or_else(|| Error::Constraint(text.to_owned()))? })
    }

    /// Whether `version` meets the constraint. A pre-release meets only an alternative that names a pre-release.
    pub fn matches(&self, version: &Version) -> bool {
        self.alternatives.iter().any(|comparisons| {
            (version.prerelease.is_empty() || comparisons.iter().any(|each| !each.bound.prerelease.is_empty()))
                && comparisons.iter().all(|each| each.admits(version))
        })
    }
}

impl FromStr for Constraint {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::parse(text)
    }
}

fn comparisons(alternative: &str) -> Option<Vec<Comparison>> {
    let mut comparisons = Vec::new();
    let mut rest = alternative.trim_ascii();
    loop {
        let operator = OPERATORS.into_iter().find(|operator| rest.starts_with(operator))?;
        let (first, after) = split_word(&rest[operator.len()..], ",");
        rest = after;
        match rest.strip_prefix('-').filter(|after| after.starts_with(|next: char| next.is_ascii_whitespace())) {
            Some(after) if operator.is_empty() => {
                let (last, after) = split_word(after, ",<>=~^!");
                comparisons.extend([Comparison::new(">=", first)?, Comparison::new("<=", last)?]);
                rest = after;
            }
            _ => comparisons.push(Comparison::new(operator, first)?),
        }
        if rest.is_empty() {
            return Some(comparisons);
        }
        rest = rest.strip_prefix(',').unwrap_or(rest).trim_ascii_start();
    }
}

/// The text up to a space or one of `stops`, and what follows it.
fn split_word<'a>(text: &'a str, stops: &str) -> (&'a str, &'a str) {
    let text = text.trim_ascii_start();
    let (word, rest) =
        text.split_at(text.find(|next: char| next.is_ascii_whitespace() || stops.contains(next)).unwrap_or(text.len()));
    (word, rest.trim_ascii_start())
}

impl Comparison {
    fn new(operator: &'static str, word: &str) -> Option<Self> {
        let word = word.strip_prefix('v').unwrap_or(word);
        let (core, suffix) = word.split_at(word.find(['-', '+']).unwrap_or(word.len()));
        let numbers: Vec<_> = core.split('.').collect();
        let is_well_formed =
            |number: &&str| !number.is_empty() && number.bytes().all(|b| b"0123456789xX*".contains(&b));
        if numbers.len() > 3 || !numbers.iter().all(is_well_formed) {
            return None;
        }
        let given = numbers.iter().take_while(|number| !matches!(**number, "x" | "X" | "*")).count();
        let core = if given == 0 { "0".to_owned() } else { numbers[..given].join(".") };
        Some(Self { operator, bound: Version::parse(&(core + suffix)).ok()?, given })
    }

    fn admits(&self, version: &Version) -> bool {
        let Self { operator, bound, given } = self;
        let [actual, wanted] = [version, bound].map(|version| [version.major, version.minor, version.patch]);
        let leading = |count: usize| actual[..count].cmp(&wanted[..count]);
        match (*operator, *given) {
            ("" | "=", 3) => version == bound,
            ("!=", 0 | 3) => version != bound,
            ("!=", 1) => leading(1).is_ne(),
            ("!=", _) => leading(2).is_ne() || version.prerelease != bound.prerelease,
            (">", 0 | 3) => version > bound,
            (">", given) => leading(given).is_gt(),
            ("<", _) => version < bound,
            (">=" | "=>", _) => version >= bound,
            ("<=" | "=<", 3) => version <= bound,
            ("<=" | "=<", given) => leading(if given == 1 { 1 } else { 2 }).is_le(),
            _ if version < bound => false,
            ("^", 1) => leading(1).is_eq(),
            ("^", given) => {
                let first_nonzero = wanted.iter().position(|&number| number > 0).unwrap_or(2);
                leading((first_nonzero + 1).min(if given == 2 { 2 } else { 3 })).is_eq()
            }
            (_, 0 | 3) if wanted == [0; 3] => true,
            (_, given) => leading(given.min(2)).is_eq(),
        }
    }
}
