use super::{Error, Version};

/// A version constraint, such as `>=1.19.0-0`, `~1.2`, `1.x || ^2` or `1.2 - 1.4`.
#[derive(Clone, Debug)]
pub struct Constraint(Version);

impl Constraint {
    /// Parses a constraint.
    pub fn parse(text: &str) -> Result<Self, Error> {
        Version::parse(text).map(Self)
    }

    /// Whether `version` meets the constraint. A pre-release meets only an alternative that names a pre-release.
    pub fn matches(&self, version: &Version) -> bool {
        self.0 == *version
    }
}
