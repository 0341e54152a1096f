//! The way through a chart's minor versions.

use std::collections::BTreeMap;

use helmchart::semver::Version;
use serde_json::Value;

use crate::Result;
use crate::ops::release::has_key;

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum StepSize {
    /// One minor version at a time
    Minor,
}

/// The newest release of each minor version that lies between the two.
pub fn stops(from: &str, to: &str, offered: &[String]) -> Vec<String> {
    let minor = |version: &Version| (version.major, version.minor);
    let (Ok(from), Ok(to)) = (Version::parse(from), Version::parse(to)) else { return Vec::new() };
    let mut between: Vec<_> = offered.iter().filter_map(|text| Version::parse(text).ok()).collect();
    between.retain(|it| it.prerelease.is_empty() && minor(&from) < minor(it) && minor(it) < minor(&to));
    between.sort();
    between.into_iter().map(|it| (minor(&it), it.original)).collect::<BTreeMap<_, _>>().into_values().collect()
}

/// The step at which a value moves: the first whose chart has the new key among its defaults, or has dropped the old
/// one; else the last. `defaults` starts with the installed chart's.
pub fn step_of_rename((old, new): &(String, String), defaults: &[Value]) -> Result<usize> {
    for (step, pair) in defaults.windows(2).enumerate() {
        if has_key(&pair[1], new)? || (has_key(&pair[0], old)? && !has_key(&pair[1], old)?) {
            return Ok(step);
        }
    }
    Ok(defaults.len().saturating_sub(2))
}

/// The step at which a value is dropped: the one whose chart drops the key from its defaults; else the first.
pub fn step_of_unset(key: &str, defaults: &[Value]) -> Result<usize> {
    let has = defaults.iter().map(|values| has_key(values, key)).collect::<Result<Vec<_>>>()?;
    Ok(has.windows(2).position(|pair| pair == [true, false]).unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_stops_are_the_newest_patches_between() {
        let offered = ["1.0.5", "1.1.10", "1.1.9", "v1.2.0", "1.2.1-rc.1", "1.3.0-rc.1", "2.0.0", "2.1.0", "2.1.1"]
            .map(String::from);
        assert_eq!(stops("1.0.0", "2.1.0", &offered), ["1.1.10", "v1.2.0", "2.0.0"]);
        assert!(stops("1.1.9", "1.2.0", &offered).is_empty() && stops("2.1.0", "1.0.0", &offered).is_empty());
    }

    #[test]
    fn a_value_is_renamed_when_the_chart_renames_it() {
        let step = |defaults: Value| step_of_rename(&("a".into(), "b".into()), defaults.as_array().unwrap()).unwrap();
        assert_eq!(step(json!([{"a": 1}, {"a": 1}, {"a": 1, "b": 1}, {"b": 1}])), 1);
        assert_eq!(step(json!([{"a": 1}, {}, {}])), 0);
        assert_eq!(step(json!([{}, {}, {}])), 1);
        assert_eq!(step_of_unset("a", &[json!({"a": 1}), json!({"a": 1}), json!({})]).unwrap(), 1);
    }
}
