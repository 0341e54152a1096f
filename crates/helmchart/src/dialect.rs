//! Every difference between Helm 3 and Helm 4 that reaches a release.

use gotemplate::{Element, Method, Type};
use serde::{Deserialize, Serialize};

use crate::render::{API_VERSIONS_METHODS, VALUES_METHODS};

/// The Helm whose rendering to match: 3.19 or 4.2.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Dialect {
    /// Helm 3
    Helm3,
    /// Helm 4
    #[default]
    Helm4,
}

use Dialect::{Helm3, Helm4};

/// The Go types of Helm's objects, which templates see through `typeOf`.
pub(crate) struct GoTypes {
    pub values: Type,
    pub api_versions: Type,
    pub capabilities: &'static str,
    pub kube_version: &'static str,
}

const fn named(name: &'static str, element: Element, methods: &'static [Method]) -> Type {
    Type { name, element, methods }
}

static HELM3_TYPES: GoTypes = GoTypes {
    values: named("chartutil.Values", Element::Any, VALUES_METHODS),
    api_versions: named("chartutil.VersionSet", Element::Str, API_VERSIONS_METHODS),
    capabilities: "*chartutil.Capabilities",
    kube_version: "chartutil.KubeVersion",
};

static HELM4_TYPES: GoTypes = GoTypes {
    values: named("common.Values", Element::Any, VALUES_METHODS),
    api_versions: named("common.VersionSet", Element::Str, API_VERSIONS_METHODS),
    capabilities: "*common.Capabilities",
    kube_version: "common.KubeVersion",
};

/// The groups that Helm knows with no cluster, in its order: the versions in Helm 3, then in Helm 4 if they differ.
const OFFLINE_APIS: &[(&str, &str, Option<&str>)] = &[
    ("admissionregistration.k8s.io", "v1 v1alpha1 v1beta1", None),
    ("internal.apiserver.k8s.io", "v1alpha1", None),
    ("apps", "v1 v1beta1 v1beta2", None),
    ("authentication.k8s.io", "v1 v1alpha1 v1beta1", None),
    ("authorization.k8s.io", "v1 v1beta1", None),
    ("autoscaling", "v1 v2 v2beta1 v2beta2", Some("v1 v2")),
    ("batch", "v1 v1beta1", None),
    ("certificates.k8s.io", "v1 v1beta1 v1alpha1", None),
    ("coordination.k8s.io", "v1alpha2 v1beta1 v1", None),
    ("discovery.k8s.io", "v1 v1beta1", None),
    ("events.k8s.io", "v1 v1beta1", None),
    ("extensions", "v1beta1", None),
    ("flowcontrol.apiserver.k8s.io", "v1 v1beta1 v1beta2 v1beta3", None),
    ("networking.k8s.io", "v1 v1beta1", None),
    ("node.k8s.io", "v1 v1alpha1 v1beta1", None),
    ("policy", "v1 v1beta1", None),
    ("rbac.authorization.k8s.io", "v1 v1beta1 v1alpha1", None),
    ("resource.k8s.io", "v1 v1beta2 v1beta1 v1alpha3", None),
    ("scheduling.k8s.io", "v1alpha1 v1beta1 v1", Some("v1alpha2 v1beta1 v1")),
    ("storage.k8s.io", "v1beta1 v1 v1alpha1", None),
    ("storagemigration.k8s.io", "v1alpha1", Some("v1beta1")),
    ("apiextensions.k8s.io", "v1beta1 v1", None),
];

/// Charts and values.
impl Dialect {
    /// Helm 3 takes any `apiVersion` in Chart.yaml.
    pub(crate) fn loads_api_version(self, api_version: &str) -> bool {
        self == Helm3 || matches!(api_version, "v1" | "v2")
    }

    /// Helm 3 reads only the first document of a values file.
    pub(crate) fn merges_values_documents(self) -> bool {
        self == Helm4
    }

    /// `--set-json '{"a": 1}'`, with no key before it.
    pub(crate) fn takes_bare_json_objects(self) -> bool {
        self == Helm4
    }

    /// In Helm 3 a null default reaches the templates as a key that holds nil.
    pub(crate) fn drops_null_defaults(self) -> bool {
        self == Helm4
    }

    /// In Helm 3 the aliases of one chart share its dependencies. From the second alias on, those lose their own
    /// aliases and their `import-values`, and a subchart that is not declared renders once for all.
    pub(crate) fn aliases_share_dependencies(self) -> bool {
        self == Helm3
    }

    /// Where two `import-values` overlap, a null in the first also lands in the table that the second reads.
    pub(crate) fn imported_nulls_spread(self) -> bool {
        self == Helm4
    }

    /// A `$ref` to a `urn:` accepts any value, where Helm 3 fails.
    pub(crate) fn ignores_urn_references(self) -> bool {
        self == Helm4
    }
}

/// What templates see.
impl Dialect {
    pub(crate) fn go_types(self) -> &'static GoTypes {
        match self {
            Helm3 => &HELM3_TYPES,
            Helm4 => &HELM4_TYPES,
        }
    }

    /// In Helm 3 `.Chart` is a struct: an unknown field is an error, and `toJson` uses Chart.yaml's keys.
    pub(crate) fn chart_is_a_map(self) -> bool {
        self == Helm4
    }

    pub(crate) fn choose_functions(self, engine: &mut gotemplate::Engine) {
        if self == Helm3 {
            engine.use_helm3_functions();
        }
    }

    /// `.Capabilities.HelmVersion`: each field's name, JSON key and value.
    pub(crate) fn build_info(self) -> &'static [(&'static str, &'static str, &'static str)] {
        match self {
            Helm3 => &[
                ("Version", "version", "v3.19.0"),
                ("GitCommit", "git_commit", ""),
                ("GitTreeState", "git_tree_state", "clean"),
                ("GoVersion", "go_version", ""),
            ],
            Helm4 => &[
                ("Version", "version", "v4.2.0"),
                ("GitCommit", "git_commit", ""),
                ("GitTreeState", "git_tree_state", "clean"),
                ("GoVersion", "go_version", ""),
                ("KubeClientVersion", "kube_client_version", "v1.36"),
            ],
        }
    }

    pub(crate) fn offline_kube_version(self) -> &'static str {
        match self {
            Helm3 => "v1.34.0",
            Helm4 => "v1.36.0",
        }
    }

    pub(crate) fn offline_api_versions(self) -> Vec<String> {
        let grouped = OFFLINE_APIS.iter().flat_map(|&(group, helm3, helm4)| {
            let versions = helm4.filter(|_| self == Helm4).unwrap_or(helm3);
            versions.split(' ').map(move |version| format!("{group}/{version}"))
        });
        std::iter::once("v1".to_owned()).chain(grouped).collect()
    }

    /// Helm 3 cuts `--kube-version 1.30.2-gke.1` down to its numbers. Helm 4 keeps both forms.
    pub(crate) fn keeps_kube_version_suffix(self) -> bool {
        self == Helm4
    }
}

/// The manifest and the record.
impl Dialect {
    /// Helm 4 keeps the whitespace that ends a file.
    pub(crate) fn trims_last_document(self) -> bool {
        self == Helm3
    }

    /// Helm 3 sorts these among the kinds that it does not know.
    pub(crate) fn orders_kind(self, kind: &str) -> bool {
        self == Helm4 || !matches!(kind, "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration")
    }

    /// Helm 4 post-renders the files, hooks included, and sorts the result. Helm 3 post-renders the sorted manifest.
    pub(crate) fn post_renders_hooks(self) -> bool {
        self == Helm4
    }

    pub(crate) fn stores_modification_times(self) -> bool {
        self == Helm4
    }
}
