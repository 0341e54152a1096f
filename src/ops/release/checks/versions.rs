//! Whether the chart's version fits the cluster's, and follows the installed one.

use helmchart::Chart;
use helmchart::semver::Version;

use crate::cluster::Discovery;
use crate::helm::Record;
use crate::plan::{Code, Finding, Severity};

pub fn versions(base: Option<&Record>, chart: &Chart, discovery: &Discovery) -> Vec<Finding> {
    let mut findings = Vec::new();
    if !chart.supports_kubernetes(&discovery.server_version) {
        let (needed, present) = (chart.kube_version().unwrap_or_default(), &discovery.server_version);
        let message =
            format!("{} {} needs Kubernetes {needed}, and the cluster is at {present}", chart.name(), chart.version());
        findings.push(Finding::new(
            Code::RequirementUnmet,
            message,
            "upgrade the cluster first, or choose another --version",
        ));
    }
    match base {
        Some(base) if base.chart_name() != chart.name() => {
            let why = format!("the release is of chart {}, and this is {}", base.chart_name(), chart.name());
            findings.push(Finding::not_checked("the step between the versions", why).at(Severity::Warning));
        }
        Some(base) => findings.extend(version_step(base.chart_version(), chart.version())),
        None => {}
    }
    findings
}

pub fn version_step(from: &str, to: &str) -> Option<Finding> {
    let (Ok(old), Ok(new)) = (Version::parse(from), Version::parse(to)) else {
        return Some(Finding::not_checked(
            "the step between the versions",
            format!("{from} or {to} is not a semantic version"),
        ));
    };
    if new < old {
        let hint =
            "`chartup rollback` goes back with the CRDs and their data; --allow version-downgrade installs it anyway";
        return Some(Finding::new(
            Code::VersionDowngrade,
            format!("the chart, {to}, is older than the installed {from}"),
            hint,
        ));
    }
    let skips =
        if new.major == old.major { new.minor - old.minor > 1 } else { new.major - old.major > 1 || new.minor > 0 };
    let hint = "read the chart's upgrade notes for the versions in between, or go through them one by one";
    skips.then(|| Finding::new(Code::VersionSkip, format!("{from} → {to} is more than one minor step"), hint))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_minor_step_is_ordinary_and_so_is_none() {
        let code = |from, to| version_step(from, to).map(|finding| finding.code);
        for (from, to) in [("1.2.3", "1.2.3"), ("v1.2.3", "1.3.9"), ("1.9.0", "2.0.4"), ("1.0.0-rc.1", "1.0.0")] {
            assert_eq!(code(from, to), None, "{from} to {to}");
        }
        for (from, to) in [("1.2.3", "1.4.0"), ("1.9.0", "2.1.0"), ("1.0.0", "3.0.0")] {
            assert_eq!(code(from, to), Some(Code::VersionSkip), "{from} to {to}");
        }
        assert_eq!(code("1.10.0", "1.9.0"), Some(Code::VersionDowngrade));
    }
}
