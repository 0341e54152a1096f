//! `.Capabilities`

use gotemplate::{List, Method, Object, Param, Value};

use super::chart_object::Struct;
use crate::{Dialect, Error, Result};

/// What a cluster tells a chart about itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Capabilities {
    /// The server's `gitVersion`, such as `v1.34.3-eks-113cf36`.
    pub kube_version: String,
    /// The server's `minor`, which on some clusters reads `34+`. By default it is taken from the version.
    pub kube_minor: Option<String>,
    /// Each `group/version` that it serves, and each `group/version/Kind`.
    pub api_versions: Vec<String>,
}

impl Capabilities {
    /// What `helm template` assumes.
    pub fn offline(dialect: Dialect) -> Self {
        let kube_version = dialect.offline_kube_version().to_owned();
        Self { kube_version, kube_minor: None, api_versions: dialect.offline_api_versions() }
    }
}

#[derive(Clone)]
pub(super) struct KubeVersion {
    version: String,
    /// The numbers alone, if the version came from `--kube-version`.
    numbers: Option<String>,
    major: String,
    minor: String,
}

impl KubeVersion {
    pub fn of(capabilities: &Capabilities) -> Self {
        let mut numbers = leading_numbers(&capabilities.kube_version).split('.').map(str::to_owned);
        let (major, minor) = (numbers.next().unwrap_or_default(), numbers.next().unwrap_or_default());
        let minor = capabilities.kube_minor.clone().unwrap_or(minor);
        Self { version: capabilities.kube_version.clone(), numbers: None, major, minor }
    }

    /// Reads `--kube-version`, where the `v` and the patch number are optional.
    pub fn parse(text: &str, dialect: Dialect) -> Result<Self> {
        let digits = leading_numbers(text.trim_start());
        let parts: Vec<u64> = digits.split('.').map_while(|part| part.parse().ok()).collect();
        if parts.len() < 2 || (digits.starts_with('0') && parts[0] != 0) {
            return Err(Error::new(format!("{text:?} is not a Kubernetes version such as 1.34.3")));
        }
        let numbers = format!("v{}", parts.iter().map(u64::to_string).collect::<Vec<_>>().join("."));
        let whole = format!("v{}", text.strip_prefix('v').unwrap_or(text));
        let version = if dialect.keeps_kube_version_suffix() { whole } else { numbers.clone() };
        Ok(Self { version, numbers: Some(numbers), major: parts[0].to_string(), minor: parts[1].to_string() })
    }

    /// What a chart's `kubeVersion` is checked against.
    pub fn comparable(&self) -> &str {
        self.numbers.as_ref().unwrap_or(&self.version)
    }
}

fn leading_numbers(version: &str) -> &str {
    let version = version.strip_prefix('v').unwrap_or(version);
    version.split(|c: char| !c.is_ascii_digit() && c != '.').next().unwrap_or_default()
}

struct KubeVersionObject(KubeVersion, Dialect);

impl Object for KubeVersionObject {
    fn type_name(&self) -> &'static str {
        self.1.go_types().kube_version
    }

    fn fields(&self) -> Vec<(&'static str, Value)> {
        let KubeVersion { version, major, minor, .. } = &self.0;
        [("Version", version), ("Major", major), ("Minor", minor)]
            .map(|(name, text)| (name, text.as_str().into()))
            .into()
    }

    fn methods(&self) -> &'static [Method] {
        fn text(this: &Value, pick: fn(&KubeVersion) -> &str) -> Result<Value, gotemplate::Error> {
            Ok(this.downcast::<KubeVersionObject>().map(|object| pick(&object.0)).unwrap_or_default().into())
        }
        &[
            Method { name: "GitVersion", params: &[], call: |this, _| text(this, |kube| &kube.version) },
            Method { name: "String", params: &[], call: |this, _| text(this, KubeVersion::comparable) },
        ]
    }

    fn to_text(&self) -> Option<String> {
        Some(self.0.comparable().to_owned())
    }
}

pub(crate) const API_VERSIONS_METHODS: &[Method] = &[Method {
    name: "Has",
    params: &[Param::Str],
    call: |this, args| {
        Ok(this.as_list().is_some_and(|all| all.iter().any(|one| one.bytes() == args[0].bytes())).into())
    },
}];

pub(super) fn object(capabilities: &Capabilities, kube_version: KubeVersion, dialect: Dialect) -> Value {
    let types = dialect.go_types();
    let api_versions = capabilities.api_versions.iter().map(|version| version.as_str().into()).collect();
    let build_info = dialect.build_info().iter().map(|&(name, key, text)| (name, key, text.into())).collect();
    let helm_version = Struct { type_name: "version.BuildInfo", fields: build_info, always_written: &[] };
    Value::object(Struct {
        type_name: types.capabilities,
        fields: vec![
            ("KubeVersion", "KubeVersion", Value::object(KubeVersionObject(kube_version, dialect))),
            ("APIVersions", "APIVersions", List::new(&types.api_versions, api_versions).into()),
            ("HelmVersion", "HelmVersion", Value::object(helm_version)),
        ],
        always_written: &["APIVersions"],
    })
}
