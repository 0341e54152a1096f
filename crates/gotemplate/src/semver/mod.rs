//! Versions and constraints as Helm reads them, which is after Masterminds' semver.

mod constraint;
mod version;

pub use constraint::Constraint;
pub use version::Version;

/// False if either is malformed, as in Helm.
pub fn satisfies(version: &str, constraint: &str) -> bool {
    Version::parse(version).is_ok_and(|version| Constraint::parse(constraint).is_ok_and(|it| it.matches(&version)))
}

/// Why a text is not a version or a constraint.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The text is not a version.
    #[error("{0:?} is not a semantic version such as 1.2.3")]
    Version(String),
    /// The text is not a constraint.
    #[error("{0:?} is not a version constraint such as \">=1.2 <2\"")]
    Constraint(String),
}
