//! Workloads that would no longer find their data, or would find it in another state than they expect.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::base::error::Read;
use crate::base::text::some_of;
use crate::cluster::Resource;
use crate::graph::mounts::{Detached, Instead, Mount, detached, mounts};
use crate::graph::{Graph, data_paths};
use crate::helm::is_kept;
use crate::object::claim::{SIZE, is_unbound_claim};
use crate::object::quantity::same_amount;
use crate::object::workload::{claim_ordinal, deletes_claims_when_deleted, pod_template, split_image};
use crate::object::{Fields, ObjectId};
use crate::ops::release::hints::{Renamed, flag_that};
use crate::ops::release::transition::Facts;
use crate::plan::{Code, Finding, Severity};

pub async fn check(facts: Facts<'_>) -> Vec<Finding> {
    let (before, after, mut findings) = (facts.survey.before(), facts.survey.after(), Vec::new());
    // A move takes the volumes along, and has checks of its own for that.
    for (id, old) in before
        .workloads()
        .filter(|(_, old)| !facts.state.is_moving() && mounts(old).iter().any(|it| it.claim.is_some()))
    {
        match after.get(id).or_else(|| before.successor(old, &after)) {
            Some(new) => {
                findings.extend(cut_off(facts, (old, &before), (new, &after)).await);
                findings.extend(major_step(old, new));
            }
            None if facts.survey.is_pruned(id) => findings.extend(left_unused(facts, old, &after).await),
            None => {}
        }
    }
    for item in &facts.survey.items {
        let Some(live) = &item.live else { continue };
        findings.extend(made_deletable(live, &item.planned));
        findings.extend(stale_claims(live, &item.planned, &facts.survey.set_claims));
    }
    findings
}

fn claim_id(workload: &Value, claim: &str) -> ObjectId {
    Resource::claims().target(workload.namespace(), claim).id()
}

async fn read_claim(Facts { view, survey, .. }: Facts<'_>, id: &ObjectId) -> Read<Value> {
    match survey.live.get(id) {
        Some(live) => Read::Known(live.clone()),
        None => view.read(&Resource::claims().target(&id.namespace, &id.name)).await,
    }
}

/// A claim that cannot be read may hold data. One that the user lets go needs no second waiver.
async fn has_data_to_keep(facts: Facts<'_>, workload: &Value, claim: &ObjectId) -> bool {
    let goes_with_it = deletes_claims_when_deleted(workload) && facts.survey.is_pruned(&ObjectId::of(workload));
    let is_given_up =
        (goes_with_it || facts.survey.is_pruned(claim)) && facts.waivers().permits(Code::DataDeleted, claim);
    !is_given_up
        && match read_claim(facts, claim).await {
            Read::Known(live) => !is_unbound_claim(&live) && !live.uid().is_empty(),
            Read::Absent => false,
            Read::Unknown(_) => true,
        }
}

/// Whether a claim that a workload is about to get has something on it: it is bound already, or is made from a volume or a snapshot.
async fn comes_filled(facts: Facts<'_>, workload: &Value, claim: &ObjectId, after: &Graph<'_>) -> bool {
    let has_origin = |claim: &Value| {
        ["dataSource", "dataSourceRef"].iter().any(|key| !claim["spec"][key].is_null())
            || !claim.text("/spec/volumeName").is_empty()
    };
    let mut templates = workload.items("/spec/volumeClaimTemplates").iter();
    let template =
        templates.find(|template| claim.name.starts_with(&format!("{}-{}-", template.name(), workload.name())));
    match read_claim(facts, claim).await {
        Read::Known(live) => has_origin(&live),
        Read::Absent => after.get(claim).or(template).is_some_and(has_origin),
        Read::Unknown(_) => false,
    }
}

fn is_mounted_in(graph: &Graph, claim: &ObjectId) -> bool {
    let mut workloads = graph.workloads().filter(|(id, _)| id.namespace == claim.namespace);
    workloads.any(|(_, workload)| mounts(workload).iter().any(|mount| mount.claim.as_ref() == Some(&claim.name)))
}

/// Whether another workload that runs all the time has the claim afterwards.
fn is_taken_up(old: &Value, claim: &ObjectId, after: &Graph) -> bool {
    let others = after.workloads().filter(|(id, _)| id.kind != "CronJob" && **id != ObjectId::of(old));
    is_mounted_in(&others.map(|(_, workload)| workload).collect(), claim)
}

/// Whether only revisions that failed have given the workload this mount.
fn is_from_failed_revision(Facts { survey, state, .. }: Facts, mount: &Mount) -> bool {
    let has_it =
        |object: &Value| mounts(object).iter().any(|it| (&it.claim, &it.folder) == (&mount.claim, &mount.folder));
    let [good, failed @ ..] = &survey.earlier[..] else { return false };
    state.good().is_some()
        && !good.iter().any(|it| has_it(&it.object))
        && failed.iter().flatten().any(|it| has_it(&it.object))
}

/// With what the ConfigMaps and Secrets around each workload tell its program.
fn lost((old, before): (&Value, &Graph), (new, after): (&Value, &Graph)) -> Vec<Detached> {
    let mut all = detached(&before.with_variables(old), &after.with_variables(new));
    let containers = pod_template(new).map_or(&[][..], |pod| pod.items("/spec/containers"));
    all.retain(|Detached { mount, instead }| {
        let Some(container) = containers.iter().find(|it| it["name"] == *mount.container) else { return true };
        match instead {
            Instead::Moved(path) => !after.tells_of((new, container), path, Some(&mount.path)),
            Instead::OtherSetting { was: Some(path), .. } => !after.tells_of((new, container), path, None),
            _ => true,
        }
    });
    all
}

/// Whether a workload finds its data just where the last good revision had it, after others that failed.
fn is_as_last_good(Facts { survey, state, .. }: Facts, new: (&Value, &Graph)) -> bool {
    let [good, _, ..] = &survey.earlier[..] else { return false };
    let good = Graph::from_iter(good.iter().map(|it| &it.object));
    state.good().is_some() && good.get(&ObjectId::of(new.0)).is_some_and(|old| lost((old, &good), new).is_empty())
}

fn is_kept_by_another(workload: &Value, mount: &Mount) -> bool {
    let running = pod_template(workload).map_or(&[][..], |pod| pod.items("/spec/containers"));
    let kept = |container: &Value| Mount { container: container.text("/name").into(), ..mount.clone() };
    running.iter().any(|container| mounts(workload).contains(&kept(container)))
}

fn server_image(workload: &Value) -> Option<&Value> {
    pod_template(workload).map(|pod| pod.at("/spec/containers/0/image"))
}

fn place(claim: &str, folder: &str) -> String {
    match folder.strip_prefix('/') {
        Some(folder) => format!("folder {folder} of claim {claim}"),
        None => format!("claim {claim}"),
    }
}

async fn cut_off(
    facts: Facts<'_>,
    (old, before): (&Value, &Graph<'_>),
    (new, after): (&Value, &Graph<'_>),
) -> Option<Finding> {
    let (id, mut found) = (ObjectId::of(old), Vec::new());
    for Detached { mount, instead } in lost((old, before), (new, after)) {
        let claim = claim_id(old, mount.claim.as_deref()?);
        let is_handed_on =
            matches!(instead, Instead::NoVolume | Instead::NoContainer) && is_taken_up(old, &claim, after);
        if is_handed_on || !has_data_to_keep(facts, old, &claim).await {
            continue;
        }
        let (is_empty, what) = match &instead {
            Instead::Claim(other) if comes_filled(facts, new, &claim_id(new, other), after).await => {
                (false, format!("claim {other}"))
            }
            Instead::Claim(other) => (true, format!("the empty claim {other}")),
            Instead::Folder(folder) if folder.is_empty() => (true, "the root of that claim".into()),
            Instead::Folder(folder) => (true, place(&claim.name, folder)),
            Instead::OtherVolume => (true, "a volume that is no claim".into()),
            Instead::NoVolume => (true, "no volume".into()),
            Instead::OtherPath { setting, path } => (true, format!("{setting} at {path}, where that data is not")),
            Instead::OtherSetting { setting, was: Some(_) } => {
                (false, format!("no {setting} that is known to lead there"))
            }
            Instead::OtherSetting { setting, .. } => (false, format!("a new {setting}, which may lead past that data")),
            // Another image may look there by itself, and a container that keeps the mount may be the real server.
            Instead::Moved(path) => (
                server_image(old) == server_image(new) && !is_kept_by_another(new, &mount),
                format!("it at {path}, which no setting names"),
            ),
            Instead::NoContainer => (false, format!("no container {} any more", mount.container)),
        };
        let change = format!("{} at {}, and would have {what}", place(&claim.name, &mount.folder), mount.path);
        let goes_back = match instead {
            Instead::OtherPath { .. } | Instead::Moved(_) => is_as_last_good(facts, (new, after)),
            _ => is_from_failed_revision(facts, &mount),
        };
        found.push((is_empty && !goes_back, change, mount, instead));
    }
    found.sort_by_key(|(is_empty, ..)| !is_empty);
    let (is_empty, _, mount, instead) = found.first()?;
    let renamed =
        if ObjectId::of(new) == id { String::new() } else { format!(" becomes {}/{}: it", new.kind(), new.name()) };
    let changes = BTreeSet::from_iter(found.iter().filter(|it| it.0 == *is_empty).map(|it| &it.1));
    let message = format!("{id}{renamed} has {}", some_of(changes, 2));
    if !is_empty {
        let hint = match instead {
            Instead::OtherSetting { .. } | Instead::Moved(_) => "check where the program will look for its data",
            _ => "the old claim stays, with its data",
        };
        return Some(Finding::new(Code::DataDetached, message, hint).at(Severity::Warning).about([id]));
    }
    let [claim, folder] = [mount.claim.as_deref()?, mount.folder.trim_start_matches('/')];
    let other = match instead {
        Instead::Claim(other) => Renamed { old: claim, new: other },
        Instead::Folder(other) => Renamed { old: folder, new: other.trim_start_matches('/') },
        _ => Renamed { old: claim, new: "" },
    };
    let keeps_data = |objects: &[Value]| {
        let then = Graph::from_iter(objects);
        let has_claim = !facts.survey.is_pruned(&claim_id(old, claim)) || then.get(&claim_id(old, claim)).is_some();
        has_claim
            && then
                .get(&id)
                .or_else(|| before.successor(old, &then))
                .is_some_and(|new| lost((old, before), (new, &then)).is_empty())
    };
    let names = [Renamed { old: old.name(), new: new.name() }, other];
    let hint = match flag_that(facts, new, &names[usize::from(old.name() == new.name())..], keeps_data).await {
        Some(flag) => format!("{flag} keeps it on its data"),
        None if old.name() != new.name() => {
            "keep its old name, or give it the old claim, through the chart's values".into()
        }
        None if matches!(instead, Instead::OtherPath { .. } | Instead::Moved(_)) => {
            "keep the mount and the data's setting as they are, or move both alike, through the chart's values".into()
        }
        None => "keep the mount as it is through the chart's values, or move the data first".into(),
    };
    Some(
        Finding::new(Code::DataDetached, message, hint)
            .about([id])
            .or_waive("starts it without the data", facts.namespace()),
    )
}

async fn left_unused(facts: Facts<'_>, old: &Value, after: &Graph<'_>) -> Option<Finding> {
    let (id, mut unused) = (ObjectId::of(old), Vec::new());
    let deletes_them = deletes_claims_when_deleted(old);
    for claim in BTreeSet::from_iter(mounts(old).into_iter().filter_map(|mount| Some(claim_id(old, &mount.claim?)))) {
        if !deletes_them
            && !facts.survey.is_pruned(&claim)
            && !is_mounted_in(after, &claim)
            && has_data_to_keep(facts, old, &claim).await
        {
            unused.push(claim.name);
        }
    }
    let message = format!("{id} is pruned, and its data stays behind on claim {}", some_of(&unused, 3));
    let finding = Finding::new(Code::DataDetached, message, "delete its claims by hand once the data is not needed");
    (!unused.is_empty()).then(|| finding.at(Severity::Warning).about([id]))
}

/// Not a year or a build's number, which grow all the time.
fn major(tag: &str) -> Option<u32> {
    let tag = tag.trim_start_matches('v');
    let (number, rest) = tag.split_at(tag.bytes().take_while(u8::is_ascii_digit).count());
    number.parse().ok().filter(|major| *major < 1000 && (rest.is_empty() || rest.starts_with(['.', '-'])))
}

fn major_step(old: &Value, new: &Value) -> Option<Finding> {
    let (had, has) = (mounts(old), mounts(new));
    let containers = |workload| pod_template(workload).into_iter().flat_map(|pod| pod.items("/spec/containers"));
    // The server is the first, or is told where its data is. A sidecar seldom has a format of its own on the volume.
    let is_server =
        |(at, container): &(usize, &Value)| *at == 0 || data_paths(container).values().any(|it| !it.is_empty());
    let (container, from, to, claim) = containers(new).enumerate().filter(is_server).find_map(|(_, container)| {
        let (name, to) = split_image(container.text("/image"));
        let (_, from) = containers(old).map(|it| split_image(it.text("/image"))).find(|(old, _)| *old == name)?;
        let kept = has.iter().find(|it| {
            container["name"] == *it.container && it.claim.is_some() && had.iter().any(|old| old.claim == it.claim)
        })?;
        (major(from)? != major(to)?).then_some((name, from, to, kept.claim.as_ref()?))
    })?;
    let id = ObjectId::of(new);
    let message =
        format!("{id} goes from {container} {from} to {to}, another major version, over the data on claim {claim}");
    let hint = "check whether the data has to be migrated, and save it first: a rollback does not take back what the new version writes";
    Some(Finding::new(Code::DataVersionChange, message, hint).about([id]))
}

fn made_deletable(live: &Value, planned: &Value) -> Option<Finding> {
    let turns = |pointer: &str| live.text(pointer) != "Delete" && planned.text(pointer) == "Delete";
    let has_claims = !live.items("/spec/volumeClaimTemplates").is_empty();
    let what = match live.kind() {
        "StatefulSet" if has_claims && turns("/spec/persistentVolumeClaimRetentionPolicy/whenDeleted") => {
            "its claims would be deleted with it"
        }
        "StatefulSet" if has_claims && turns("/spec/persistentVolumeClaimRetentionPolicy/whenScaled") => {
            "scaling it down would delete claims"
        }
        "PersistentVolume" if turns("/spec/persistentVolumeReclaimPolicy") => {
            "its data would be deleted with its claim"
        }
        "PersistentVolumeClaim" if is_kept(live) && !is_kept(planned) => {
            "`helm uninstall` would delete it, since it loses its mark `keep`"
        }
        _ => return None,
    };
    let id = ObjectId::of(live);
    Some(
        Finding::new(
            Code::DataVersionChange,
            format!("{id}: from now on {what}"),
            "keep the old policy through the chart's values",
        )
        .about([id]),
    )
}

/// A template is only for claims that are yet to be made.
fn stale_claims(live: &Value, planned: &Value, claims: &[Value]) -> Option<Finding> {
    let (old, new) = planned.items("/spec/volumeClaimTemplates").iter().find_map(|new| {
        let old = live.items("/spec/volumeClaimTemplates").iter().find(|old| old.name() == new.name())?;
        let is_same = (old.at(SIZE) == new.at(SIZE) || same_amount(old.at(SIZE), new.at(SIZE)))
            && ["storageClassName", "accessModes"].iter().all(|key| old["spec"][key] == new["spec"][key]);
        (!is_same).then_some((old, new))
    })?;
    let made = claims
        .iter()
        .filter(|claim| claim.namespace() == live.namespace() && claim_ordinal(live, old, claim).is_some());
    let ids: Vec<_> = made.map(ObjectId::of).collect();
    let message = format!(
        "the new claim template of {} does not change the claims that exist: {}",
        ObjectId::of(live),
        some_of(ids.iter().map(|id| &id.name), 3)
    );
    let hint = match same_amount(old.at(SIZE), new.at(SIZE)) {
        true => "only new replicas get the new class and access modes".into(),
        false => {
            format!("if their class lets them grow, set spec.resources.requests.storage to {} on each", new.text(SIZE))
        }
    };
    (!ids.is_empty()).then(|| Finding::new(Code::ObjectKept, message, hint).about(ids))
}
