//! Whether each Helm release can live on the target version.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use helmchart::semver::{Constraint, Version};
use serde_json::Value;

use super::Destination;
use crate::Result;
use crate::base::text::some_of;
use crate::cluster::{Discovery, View};
use crate::helm::{Driver, History, Record, Status, manifest};
use crate::object::removals::{KNOWN_UP_TO, removal};
use crate::object::{Fields, KubeVersion, ObjectId, is_built_in, split_api_version};
use crate::plan::{Code, Finding, HealthGate, Severity, busy};

/// Each holds its records in memory.
const RELEASES_AT_ONCE: usize = 8;

/// How many releases there are, and what was found in them.
pub async fn check(view: &View, destination: &Destination) -> Result<(usize, Vec<Finding>)> {
    let target = &destination.version;
    let discovery = view.discover().await?;
    let (mut histories, mut findings) = (Vec::new(), Vec::new());
    // Not every team need keep its records where this user does.
    for driver in [Driver::Secret, Driver::ConfigMap] {
        match driver.histories(view, "").await {
            Ok(found) => histories.extend(found.into_iter().filter(History::is_installed)),
            Err(error) if driver == destination.driver => {
                findings.push(Finding::not_checked("the Helm releases", error))
            }
            Err(error) => {
                findings.push(Finding::not_checked(format!("releases kept in {}", driver.resource().plural), error))
            }
        }
    }
    if target.minor > KNOWN_UP_TO {
        let why = format!("{target} is newer than chartup's table of removals, which ends at 1.{KNOWN_UP_TO}");
        let hint = "read Kubernetes' Deprecated API Migration Guide, or use a newer chartup".into();
        findings.push(Finding { hint, ..Finding::not_checked(format!("APIs removed after 1.{KNOWN_UP_TO}"), why) });
    }
    let examined: Vec<_> = histories.iter().map(|history| examine(view, history, destination, &discovery)).collect();
    findings.extend(stream::iter(examined).buffered(RELEASES_AT_ONCE).concat().await);
    Ok((histories.len(), findings))
}

async fn examine(view: &View, history: &History, destination: &Destination, discovery: &Discovery) -> Vec<Finding> {
    let release = &history.release;
    let mut findings = Vec::from_iter(busy(history).or_else(|| failed(history, destination.health_gate)));
    let mut uses = BTreeMap::<_, BTreeSet<_>>::new();
    for revision in history.present() {
        let holder = release.record_target(revision.number);
        let mut home = release.clone();
        let read = release.record(view, revision.number).await.and_then(|record| {
            if Some(revision) == history.base() {
                let unmet = requirement(
                    &release.to_string(),
                    record.metadata(),
                    &destination.version,
                    &discovery.server_version,
                );
                findings.extend(unmet.map(|finding| finding.about([&holder])));
            }
            home = release.as_in(&record);
            objects(&record)
        });
        for object in read.as_deref().unwrap_or_default() {
            let mut id = ObjectId::of(object);
            if id.namespace.is_empty() && is_namespaced(object, discovery) {
                id.namespace = home.home().into();
            }
            uses.entry((object.api_version().to_owned(), object.kind().to_owned())).or_default().insert(id);
        }
        let what = format!("revision {} of release {release}", revision.number);
        findings.extend(read.err().map(|error| Finding::not_checked(what, error).about([holder])));
    }
    let judge = |((api, kind), ids): (&(String, String), &BTreeSet<ObjectId>)| {
        let used = format!("release {release} has {} in {api}", some_of(ids, 3));
        Some(api_use(&used, api, kind, &destination.version, discovery)?.about(ids))
    };
    findings.extend(uses.iter().filter_map(judge));
    findings
}

fn failed(history: &History, gate: HealthGate) -> Option<Finding> {
    let newest = history.newest().filter(|newest| matches!(newest.status, Status::Failed | Status::Unknown))?;
    let release = &history.release;
    let message = format!("revision {} of release {release} is {}", newest.number, newest.status);
    let hint = format!("upgrade it again, or run `chartup rollback {}`", release.arguments());
    let finding = Finding::new(Code::Unhealthy, message, hint).about([release.record_target(newest.number)]);
    gate.severity().map(|severity| finding.at(severity))
}

/// Helm reads the hooks too, for a rollback or an uninstall.
fn objects(record: &Record) -> Result<Vec<Value>> {
    let mut objects = manifest::parse(record.manifest(), "its manifest")?;
    for hook in record.hooks()? {
        objects.extend(manifest::parse(&hook.manifest, &hook.path)?);
    }
    Ok(objects)
}

fn is_namespaced(object: &Value, discovery: &Discovery) -> bool {
    let successor = removal(object.api_version(), object.kind()).map_or(object.api_version(), |it| it.replacement);
    discovery.nearest(successor, object.kind()).map_or(object.kind() != "PodSecurityPolicy", |it| it.namespaced)
}

fn api_use(used: &str, api: &str, kind: &str, target: &KubeVersion, discovery: &Discovery) -> Option<Finding> {
    let blocker = |what: String, replacement: &str| {
        let hint = format!("first upgrade the release to a chart, or values, that use {replacement}");
        Finding::new(Code::RemovedApi, format!("{used}, which {what}; it is replaced by {replacement}"), hint)
    };
    if let Some(removal) = removal(api, kind) {
        let what = format!("was removed in 1.{}", removal.minor);
        return (removal.minor <= target.minor).then(|| blocker(what, removal.replacement));
    }
    // The guide leaves out alpha APIs, and beta ones that were never on by default.
    let (group, version) = split_api_version(api);
    let is_early = version.contains("alpha") || version.contains("beta");
    if !is_early || !is_built_in(group) {
        return None;
    }
    if discovery.find(api, kind).is_some() {
        return Some(Finding::not_checked(
            format!("whether {target} serves {api}"),
            format!("{used}, which is not stable"),
        ));
    }
    let served = discovery.preferred(group, kind).map(|resource| resource.api_version());
    Some(blocker("the cluster no longer serves".into(), served.as_deref().unwrap_or("a stable API")))
}

fn requirement(release: &str, chart: &Value, target: &KubeVersion, server: &str) -> Option<Finding> {
    let needed = Some(chart.text("/kubeVersion")).filter(|needed| !needed.is_empty())?;
    let Ok(constraint) = Constraint::parse(needed) else {
        return Some(Finding::not_checked(
            format!("the kubeVersion of release {release}"),
            format!("{needed:?} is no constraint"),
        ));
    };
    let holds =
        |patch: u32| Version::parse(&format!("1.{}.{patch}", target.minor)).is_ok_and(|it| constraint.matches(&it));
    // A target with no patch version may turn out to be any that is not behind the server.
    let present =
        server.parse::<KubeVersion>().ok().filter(|server| server.minor == target.minor).and_then(|it| it.patch);
    let patches = target.patch.map_or(present.unwrap_or(0)..=present.unwrap_or(0).max(99), |patch| patch..=patch);
    let (severity, verdict) = match (patches.clone().all(holds), patches.into_iter().any(holds)) {
        (true, _) => return None,
        (_, true) => (Severity::Warning, format!("only some patch versions of {target} meet")),
        _ => (Severity::Blocker, format!("{target} does not meet")),
    };
    let chart = format!("{} {}", chart.text("/name"), chart.text("/version"));
    let message = format!("release {release} is of chart {chart}, whose kubeVersion is {needed}, which {verdict}");
    Some(
        Finding::new(Code::RequirementUnmet, message, "first upgrade the release to a chart that supports it")
            .at(severity),
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cluster::Resource;

    #[test]
    fn a_kube_version_is_held_against_every_patch_that_the_target_may_be() {
        for (needed, target, expected) in [
            ("", "1.35", None),
            (">=1.25.0", "v1.35.1-gke.100", None),
            (">=1.25.0-0 <1.35.0-0", "1.34", None),
            (">=1.25.0-0 <1.35.0-0", "1.35", Some(Severity::Blocker)),
            (">=1.34.2", "1.34", None),
            ("<=1.35.0", "1.35", Some(Severity::Warning)),
            ("<=1.35.0", "1.35.1", Some(Severity::Blocker)),
            ("recent", "1.35", Some(Severity::Note)),
        ] {
            let found = requirement("ns/rel", &json!({"kubeVersion": needed}), &target.parse().unwrap(), "v1.34.3");
            assert_eq!(found.map(|finding| finding.severity), expected, "{needed} for {target}");
        }
    }

    #[test]
    fn an_api_counts_from_the_version_that_removes_it_and_an_unlisted_beta_never_passes() {
        let mut discovery = Discovery::default();
        discovery.expect("resource.k8s.io", "A", vec![Resource::new("resource.k8s.io", "v1beta2", "A", "as", true)]);
        for (api, kind, target, expected) in [
            ("batch/v1beta1", "CronJob", "1.24.9", None),
            ("batch/v1beta1", "CronJob", "1.25", Some(Code::RemovedApi)),
            ("batch/v1", "CronJob", "1.34", None),
            ("example.io/v1beta1", "CronJob", "1.34", None),
            ("resource.k8s.io/v1beta2", "A", "1.34", Some(Code::NotChecked)),
            ("resource.k8s.io/v1alpha3", "A", "1.34", Some(Code::RemovedApi)),
        ] {
            let found = api_use("", api, kind, &target.parse().unwrap(), &discovery);
            assert_eq!(found.map(|finding| finding.code), expected, "{api} for {target}");
        }
    }
}
