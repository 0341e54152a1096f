//! Chart.yaml and Chart.lock. They serialize as in Helm's record.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value as Json;

use crate::error::Context;
use crate::fields::Fields;
use crate::semver::Version;
use crate::{Error, Result};

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Metadata {
    pub name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub home: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<String>,
    pub version: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub keywords: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub maintainers: Vec<Maintainer>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub icon: String,
    pub api_version: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub condition: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub tags: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub app_version: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub deprecated: bool,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub kube_version: String,
    /// Helm treats subcharts differently under an empty list than under none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dependencies: Option<Vec<Dependency>>,
    #[serde(rename = "type", skip_serializing_if = "String::is_empty")]
    pub kind: String,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Maintainer {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub email: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub url: String,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Dependency {
    pub name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub version: String,
    pub repository: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub condition: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub enabled: bool,
    #[serde(rename = "import-values", skip_serializing_if = "Vec::is_empty")]
    pub imports: Vec<Import>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub alias: String,
}

/// An entry of `import-values`: dotted paths in the subchart and in its parent, where `.` is the top.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Import {
    pub child: String,
    pub parent: String,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Lock {
    generated: String,
    digest: String,
    pub dependencies: Option<Vec<Dependency>>,
}

/// How Go writes a time that was never set.
pub(crate) const NO_TIME: &str = "0001-01-01T00:00:00Z";

impl Metadata {
    pub fn read(document: &Json) -> Result<Self> {
        let fields = Fields::of(document, "the file")?;
        let maintainers = entries(fields, "maintainers", |fields| {
            Ok(Maintainer { name: line(fields, "name")?, email: line(fields, "email")?, url: line(fields, "url")? })
        })?;
        let api_version = fields.text("apiVersion")?;
        let metadata = Self {
            name: line(fields, "name")?,
            home: line(fields, "home")?,
            sources: lines(fields, "sources")?,
            version: fields.text("version")?,
            description: line(fields, "description")?,
            keywords: lines(fields, "keywords")?,
            maintainers: maintainers.unwrap_or_default(),
            icon: line(fields, "icon")?,
            api_version: if api_version.is_empty() { "v1".to_owned() } else { api_version },
            condition: line(fields, "condition")?,
            tags: line(fields, "tags")?,
            app_version: line(fields, "appVersion")?,
            deprecated: fields.flag("deprecated")?,
            annotations: fields.text_map("annotations")?,
            kube_version: line(fields, "kubeVersion")?,
            dependencies: entries(fields, "dependencies", Dependency::read)?,
            kind: fields.text("type")?,
        };
        metadata.validate()?;
        Ok(metadata)
    }

    fn validate(&self) -> Result<()> {
        for (key, value) in [("name", &self.name), ("version", &self.version)] {
            if value.is_empty() {
                return Err(Error::new(format!("{key} is missing")));
            }
        }
        if self.name.contains('/') || matches!(self.name.as_str(), "." | "..") {
            return Err(Error::new(format!("the name {:?} is a path, not a name", self.name)));
        }
        Version::parse(&self.version).context("version")?;
        if !matches!(self.kind.as_str(), "" | "application" | "library") {
            return Err(Error::new(format!("type must be application or library, not {:?}", self.kind)));
        }
        let mut seen = BTreeSet::new();
        for dependency in self.declared() {
            if !dependency.alias.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_')) {
                let alias = &dependency.alias;
                return Err(Error::new(format!("the alias {alias:?} may hold only letters, digits, `-` and `_`")));
            }
            if !seen.insert(dependency.key()) {
                let error = Error::new(format!("two dependencies are called {:?}", dependency.key()));
                return Err(error.with_hint("give one of them an alias"));
            }
        }
        Ok(())
    }

    pub fn declared(&self) -> &[Dependency] {
        self.dependencies.as_deref().unwrap_or_default()
    }

    pub fn is_library(&self) -> bool {
        self.kind == "library"
    }
}

impl Dependency {
    fn read(fields: Fields<'_>) -> Result<Self> {
        let import = |entry: &Json| match entry {
            Json::String(name) => Some(Import { child: format!("exports.{name}"), parent: ".".to_owned() }),
            Json::Object(_) => {
                let path = |key: &str| match &entry[key] {
                    Json::String(path) => path.clone(),
                    Json::Null => "<nil>".to_owned(),
                    other => other.to_string(),
                };
                Some(Import { child: path("child"), parent: path("parent") })
            }
            _ => None,
        };
        Ok(Self {
            name: line(fields, "name")?,
            version: line(fields, "version")?,
            repository: line(fields, "repository")?,
            condition: line(fields, "condition")?,
            tags: lines(fields, "tags")?,
            enabled: fields.flag("enabled")?,
            imports: fields.list("import-values")?.iter().filter_map(import).collect(),
            alias: fields.text("alias")?,
        })
    }

    /// The subchart's name in this release, and the key of its values.
    pub fn key(&self) -> &str {
        if self.alias.is_empty() { &self.name } else { &self.alias }
    }
}

impl Lock {
    pub fn read(document: &Json) -> Result<Self> {
        let fields = Fields::of(document, "the file")?;
        let generated = Some(fields.text("generated")?).filter(|time| !time.is_empty());
        let generated = generated.unwrap_or_else(|| NO_TIME.to_owned());
        // Helm could not read a record back if this were not a time.
        if generated.parse::<jiff::Timestamp>().is_err() || generated.as_bytes().get(10) != Some(&b'T') {
            return Err(Error::new(format!(
                "generated must be a time such as 2024-05-01T12:00:00Z, not {generated:?}"
            )));
        }
        let dependencies = entries(fields, "dependencies", Dependency::read)?;
        Ok(Self { generated, digest: fields.text("digest")?, dependencies })
    }
}

fn entries<T>(fields: Fields<'_>, key: &str, read: impl Fn(Fields<'_>) -> Result<T>) -> Result<Option<Vec<T>>> {
    if fields.get(key).is_null() {
        return Ok(None);
    }
    let entry = |(index, item): (usize, &Json)| {
        let place = format!("{key}[{index}]");
        if item.is_null() {
            return Err(Error::new(format!("{place} is empty")));
        }
        read(Fields::of(item, &place)?).context(place)
    };
    fields.list(key)?.iter().enumerate().map(entry).collect::<Result<_>>().map(Some)
}

fn line(fields: Fields<'_>, key: &str) -> Result<String> {
    Ok(one_line(&fields.text(key)?))
}

fn lines(fields: Fields<'_>, key: &str) -> Result<Vec<String>> {
    Ok(fields.texts(key)?.iter().map(|text| one_line(text)).collect())
}

/// Helm turns all whitespace into spaces, and drops what does not print.
fn one_line(text: &str) -> String {
    let prints = |c: &char| c.is_ascii_graphic() || *c == ' ' || !format!("a{c}").escape_debug().any(|c| c == '\\');
    text.chars().map(|c| if c.is_whitespace() { ' ' } else { c }).filter(prints).collect()
}
