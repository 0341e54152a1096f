//! Semantic versions as templates see them.

use super::{Library, Outcome, ok};
use crate::Param::{Named, Str};
use crate::semver::{self, Constraint, Version};
use crate::{Error, Method, Object, Param, Value};

const POINTER: &str = "*semver.Version";
const OTHER: &[Param] = &[Named(POINTER)];

pub(super) fn register(library: &mut Library) {
    library.add("semver", &[Str], |a| {
        Ok(Value::object(Wrapped { version: Version::parse(&a[0].text()).map_err(refuse)?, type_name: POINTER }))
    });
    library.add("semverCompare", &[Str, Str], |a| {
        let constraint = Constraint::parse(&a[0].text()).map_err(refuse)?;
        ok(constraint.matches(&Version::parse(&a[1].text()).map_err(refuse)?))
    });
}

fn refuse(error: semver::Error) -> Error {
    Error::new(error.to_string())
}

struct Wrapped {
    version: Version,
    type_name: &'static str,
}

fn version(value: &Value) -> Result<&Version, Error> {
    value.downcast().map(|wrapped: &Wrapped| &wrapped.version).ok_or_else(|| Error::new("expected a version"))
}

/// A copy with `change` made to it, which keeps the original's `v`.
fn changed(value: &Value, change: impl FnOnce(&mut Version)) -> Outcome {
    let mut next = version(value)?.clone();
    change(&mut next);
    let prefix = if next.original.starts_with('v') { "v" } else { "" };
    let version = Version::parse(&format!("{prefix}{next}")).map_err(refuse)?;
    Ok(Value::object(Wrapped { version, type_name: &POINTER[1..] }))
}

/// The release with the numbers that `numbers` picks.
fn released(value: &Value, numbers: fn(&Version) -> [u64; 3]) -> Outcome {
    changed(value, |next| {
        [next.major, next.minor, next.patch] = numbers(next);
        next.prerelease.clear();
        next.metadata.clear();
    })
}

const METHODS: &[Method] = &[
    Method { name: "Major", params: &[], call: |v, _| Ok(Value::Uint64(version(v)?.major)) },
    Method { name: "Minor", params: &[], call: |v, _| Ok(Value::Uint64(version(v)?.minor)) },
    Method { name: "Patch", params: &[], call: |v, _| Ok(Value::Uint64(version(v)?.patch)) },
    Method { name: "Prerelease", params: &[], call: |v, _| ok(&*version(v)?.prerelease) },
    Method { name: "Metadata", params: &[], call: |v, _| ok(&*version(v)?.metadata) },
    Method { name: "Original", params: &[], call: |v, _| ok(&*version(v)?.original) },
    Method { name: "String", params: &[], call: |v, _| ok(version(v)?.to_string()) },
    Method { name: "Compare", params: OTHER, call: |v, a| Ok(Value::Int(version(v)?.cmp(version(&a[0])?) as i64)) },
    Method { name: "Equal", params: OTHER, call: |v, a| ok(version(v)? == version(&a[0])?) },
    Method { name: "LessThan", params: OTHER, call: |v, a| ok(version(v)? < version(&a[0])?) },
    Method { name: "LessThanEqual", params: OTHER, call: |v, a| ok(version(v)? <= version(&a[0])?) },
    Method { name: "GreaterThan", params: OTHER, call: |v, a| ok(version(v)? > version(&a[0])?) },
    Method { name: "GreaterThanEqual", params: OTHER, call: |v, a| ok(version(v)? >= version(&a[0])?) },
    Method { name: "IncMajor", params: &[], call: |v, _| released(v, |v| [v.major.wrapping_add(1), 0, 0]) },
    Method { name: "IncMinor", params: &[], call: |v, _| released(v, |v| [v.major, v.minor.wrapping_add(1), 0]) },
    Method {
        name: "IncPatch",
        params: &[],
        call: |v, _| released(v, |v| [v.major, v.minor, v.patch.wrapping_add(v.prerelease.is_empty().into())]),
    },
    Method {
        name: "SetPrerelease",
        params: &[Str],
        call: |v, a| changed(v, |next| next.prerelease = a[0].text().into()),
    },
    Method { name: "SetMetadata", params: &[Str], call: |v, a| changed(v, |next| next.metadata = a[0].text().into()) },
];

impl Object for Wrapped {
    fn type_name(&self) -> &'static str {
        self.type_name
    }

    fn methods(&self) -> &'static [Method] {
        METHODS
    }

    fn to_text(&self) -> Option<String> {
        Some(self.version.to_string())
    }

    fn marshal(&self) -> Option<Value> {
        Some(self.version.to_string().into())
    }
}
