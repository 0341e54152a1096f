//! Who updates a chart's CRDs.

use helmchart::semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::object::Fields;

/// Who updates a chart's CRDs. Those in `templates/` are part of the release under every policy.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum CrdPolicy {
    /// Choose from the chart and the cluster
    #[default]
    Auto,
    /// chartup applies crds/ of the chart and its enabled subcharts
    Apply,
    /// chartup creates the missing ones, and changes none
    Create,
    /// The chart's templates hold them
    Chart,
    /// The running operator updates them
    Operator,
    /// Nobody does
    None,
}

impl std::fmt::Display for CrdPolicy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(serde_json::json!(self).text(""))
    }
}

/// What a chart's own files do not say about its CRDs.
pub struct KnownChart {
    pub name: &'static str,
    pub operator_updates: bool,
    pub groups: &'static [&'static str],
    /// Values that put the CRDs into the templates. The first that the chart has a default for is the one.
    pub switches: &'static [&'static str],
}

const KNOWN_CHARTS: &[KnownChart] = &[
    KnownChart { name: "cilium", operator_updates: true, groups: &["cilium.io"], switches: &[] },
    KnownChart { name: "tetragon", operator_updates: true, groups: &["cilium.io"], switches: &[] },
    KnownChart {
        name: "cert-manager",
        operator_updates: false,
        groups: &["cert-manager.io", "acme.cert-manager.io"],
        switches: &["crds.enabled", "installCRDs"],
    },
    KnownChart {
        name: "external-secrets",
        operator_updates: false,
        groups: &["external-secrets.io", "generators.external-secrets.io"],
        switches: &["installCRDs"],
    },
    KnownChart { name: "argo-cd", operator_updates: false, groups: &[], switches: &["crds.install"] },
    KnownChart {
        name: "keda",
        operator_updates: false,
        groups: &["keda.sh", "eventing.keda.sh"],
        switches: &["crds.install"],
    },
];

/// Annotations and labels in which projects state the release that a CRD is from.
const VERSION_MARKS: [&str; 4] = [
    "operator.prometheus.io/version",
    "gateway.networking.k8s.io/bundle-version",
    "app.kubernetes.io/version",
    "io.cilium.k8s.crd.schema.version",
];

pub fn known(chart: &str) -> Option<&'static KnownChart> {
    KNOWN_CHARTS.iter().find(|known| known.name == chart)
}

/// The policy that `auto` stands for, and why.
pub fn choose(chart: &str, in_folder: usize, in_templates: usize) -> (CrdPolicy, String) {
    let crds = |number| crate::base::text::count(number, "CRD");
    if in_folder > 0 {
        (CrdPolicy::Apply, format!("the chart has {} in crds/", crds(in_folder)))
    } else if in_templates > 0 {
        (CrdPolicy::Chart, format!("the chart's templates render {}", crds(in_templates)))
    } else if known(chart).is_some_and(|known| known.operator_updates) {
        (CrdPolicy::Operator, format!("{chart}'s operator updates its CRDs"))
    } else {
        (CrdPolicy::None, "the chart brings no CRD".into())
    }
}

/// The two versions, if the CRDs say that `new` is from an earlier release than `live`.
pub fn is_older(new: &Value, live: &Value) -> Option<(String, String)> {
    VERSION_MARKS.iter().find_map(|mark| {
        let read = |crd: &Value| {
            [crd.annotation(mark), crd.label(mark)].into_iter().find(|text| !text.is_empty()).map(str::to_owned)
        };
        let (new, live) = (read(new)?, read(live)?);
        (Version::parse(&new).ok()? < Version::parse(&live).ok()?).then_some((new, live))
    })
}
