//! Finds the CRDs of a release that its record does not name: those in subcharts' `crds/`, and those that its operator makes.

use jiff::Timestamp;
use serde_json::Value;

use crate::cluster::{ApiError, ApiResult, Listing, Resource, View};
use crate::helm::manifest::{self, crd_names};
use crate::helm::{Record, Release, owner};
use crate::object::{Fields, managed};

/// How many seconds Helm may take from a chart's CRDs to its record, and how many where no subchart is in sight.
const INSTALLING: i64 = 120;
const AT_ONCE: i64 = 5;

/// What one release's record says about one CRD.
#[derive(Debug, Default, Clone, Copy)]
pub struct Signs {
    pub ships: bool,
    /// Its roles let it write the status of that kind, as only its operator needs to.
    pub controls: bool,
    pub renders: bool,
    /// It was installed so many seconds after Helm made the CRD.
    pub followed: Option<i64>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Verdict {
    Its,
    /// Nothing tells whose it is.
    Perhaps,
    Not,
}

/// What is known of the release itself.
#[derive(Clone, Copy)]
pub struct Chart {
    pub has_subcharts: bool,
    pub knows_its_crds: bool,
}

pub fn verdict(chart: Chart, is_by_helm: bool, own: Signs, others: &[Signs]) -> Verdict {
    let within = if chart.has_subcharts { INSTALLING } else { AT_ONCE };
    let came_next = own
        .followed
        .is_some_and(|own| own <= within && others.iter().all(|it| it.followed.is_none_or(|its| its >= own)));
    if others.iter().any(|it| it.ships) {
        Verdict::Not
    } else if own.controls {
        Verdict::Its
    } else if chart.knows_its_crds || !is_by_helm {
        Verdict::Not
    } else if came_next {
        if chart.has_subcharts { Verdict::Its } else { Verdict::Perhaps }
    } else if !chart.has_subcharts || others.iter().any(|it| it.controls || it.followed.is_some()) {
        Verdict::Not
    } else if own.renders {
        Verdict::Its
    } else {
        Verdict::Perhaps
    }
}

/// Helm's field manager is its program's name, or that of what embeds it.
fn is_by_helm(crd: &Value) -> bool {
    let entries = managed::entries(crd);
    entries.is_empty() || entries.iter().any(|entry| entry.text("/manager").to_lowercase().contains("helm"))
}

/// For the metadata of each CRD.
fn signs(record: &Record, crds: &[Value]) -> Vec<Signs> {
    let parts = |crd: &'_ Value| {
        crd.name().split_once('.').map(|(plural, group)| (plural.to_owned(), group.to_owned())).unwrap_or_default()
    };
    // Parsing is the slow part, and most releases never mention the group.
    let is_mentioned = crds.iter().any(|crd| record.manifest().contains(&parts(crd).1));
    let objects = if is_mentioned { manifest::parse(record.manifest(), "").unwrap_or_default() } else { Vec::new() };
    let rules: Vec<_> =
        objects.iter().filter(|it| it.kind().ends_with("Role")).flat_map(|role| role.items("/rules")).collect();
    let (shipped, installed) = (crd_names(record), record.first_deployed().parse::<Timestamp>().ok());
    let of = |crd: &Value| {
        let (plural, group) = parts(crd);
        let has = |rule: &Value, list, words: &[&str]| rule.items(list).iter().any(|it| words.contains(&it.text("")));
        let controls = |rule: &&Value| {
            has(rule, "/apiGroups", &[&group])
                && has(
                    rule,
                    "/resources",
                    &[&format!("{plural}/status"), &format!("{plural}/finalizers"), "*/status", "*"],
                )
                && has(rule, "/verbs", &["update", "patch", "*"])
        };
        let made = crd.text("/metadata/creationTimestamp").parse::<Timestamp>().ok().filter(|_| is_by_helm(crd));
        // The two times are from different clocks.
        let gap = installed
            .zip(made)
            .map(|(installed, made)| installed.as_second() - made.as_second())
            .filter(|gap| (-1..=INSTALLING).contains(gap));
        Signs {
            ships: shipped.contains(crd.name()),
            controls: rules.iter().any(controls),
            renders: objects.iter().any(|it| it.group() == group),
            followed: gap.map(i64::abs).filter(|_| !record.knows_its_crds()),
        }
    };
    crds.iter().map(of).collect()
}

/// Each with whether it is sure to be the release's.
pub async fn find(
    view: &View,
    release: &Release,
    record: &Record,
    known: &[String],
) -> ApiResult<Vec<(String, Verdict)>> {
    let is_open = |crd: &Value| owner(crd).is_none() && !known.iter().any(|name| name == crd.name());
    let all = view.list_where(&Listing::of(&Resource::crds()).metadata_only(), is_open).await?;
    let chart = Chart { has_subcharts: record.has_subcharts(), knows_its_crds: record.knows_its_crds() };
    let candidates = signs(record, &all)
        .into_iter()
        .zip(all)
        .filter(|(own, crd)| verdict(chart, is_by_helm(crd), *own, &[]) != Verdict::Not);
    let (own, crds): (Vec<_>, Vec<_>) = candidates.unzip();
    if crds.is_empty() {
        return Ok(Vec::new());
    }
    let listing = Listing::of(&release.driver.resource())
        .labelled("owner=helm,status notin (superseded,uninstalled)")
        .page_size(25);
    let visit = |all: &mut Vec<Vec<Signs>>, holder: Value| {
        let is_other = holder.namespace() != release.namespace || holder.label("name") != release.name;
        all.extend(is_other.then(|| Record::decode(&holder).ok()).flatten().map(|record| signs(&record, &crds)));
        Ok::<_, ApiError>(())
    };
    // Without the others' records nothing speaks against a CRD, and the backup only holds more.
    let others = view.fold(&listing, || Ok(Vec::new()), visit).await.unwrap_or_default();
    let judge = |(at, crd): (usize, &Value)| {
        let others: Vec<_> = others.iter().map(|its| its[at]).collect();
        (crd.name().to_owned(), verdict(chart, is_by_helm(crd), own[at], &others))
    };
    Ok(crds.iter().enumerate().map(judge).filter(|(_, verdict)| *verdict != Verdict::Not).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crd_is_the_releases_by_its_roles_by_its_age_or_in_doubt() {
        let (none, plain) = (Signs::default(), Chart { has_subcharts: false, knows_its_crds: false });
        let (umbrella, after) =
            (Chart { has_subcharts: true, ..plain }, |seconds| Signs { followed: Some(seconds), ..none });
        for (name, chart, is_by_helm, own, other, expected) in [
            ("installed just after it", umbrella, true, after(30), none, Verdict::Its),
            ("another came sooner", umbrella, true, after(30), after(2), Verdict::Not),
            ("another ships it", umbrella, true, after(1), Signs { ships: true, ..none }, Verdict::Not),
            ("left by an earlier install", umbrella, true, Signs { renders: true, ..none }, none, Verdict::Its),
            ("nobody's", umbrella, true, none, none, Verdict::Perhaps),
            ("applied by hand", umbrella, false, none, none, Verdict::Not),
            ("its operator's", plain, false, Signs { controls: true, ..none }, none, Verdict::Its),
            ("only used", plain, true, Signs { renders: true, ..none }, none, Verdict::Not),
            ("of a subchart that is not declared", plain, true, after(1), none, Verdict::Perhaps),
            (
                "not in a record that names them all",
                Chart { knows_its_crds: true, ..umbrella },
                true,
                after(1),
                none,
                Verdict::Not,
            ),
        ] {
            assert_eq!(verdict(chart, is_by_helm, own, &[other]), expected, "{name}");
        }
    }
}
