//! Decides which of a backup's objects come back. Nothing here reads the cluster.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::RestoreRequest;
use super::item::{Choice, Fate, Item, Now, differences};
use super::lost::{Cause, Loss, is_on_another_volume, losses, make_room};
use super::survey::Survey;
use crate::Result;
use crate::base::text::{count, some_of};
use crate::graph;
use crate::helm::{Record, Status, manifest, owner};
use crate::object::workload::claim_ordinal;
use crate::object::{Fields, ObjectId};
use crate::plan::{Code, Finding, Severity};
use crate::steps::revert::is_half_restored;
use crate::store::Role;

/// Up to this many objects that differ get a finding each.
const MOST_APART: usize = 20;

pub fn decide(survey: &mut Survey, request: &RestoreRequest) -> Result<()> {
    if request.only_lost {
        take_lost(survey);
    } else {
        take_chosen(survey, request);
    }
    add_what_is_needed(survey);
    take_records(survey)?;
    refuse_the_impossible(survey);
    Ok(())
}

fn take_lost(survey: &mut Survey) {
    let (mut without_room, mut doubtful) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
    for (at, loss) in losses(survey) {
        let item = &mut survey.items[at];
        match loss {
            _ if item.choice == Choice::No => {}
            Loss::Gone if item.is("PersistentVolume") => {}
            Loss::Gone => item.fate = Fate::Create,
            Loss::Volume => {}
            Loss::Fields { cause: Cause::Pruned, .. } => {
                without_room.entry(item.target.resource.qualified()).or_default().push(item.id())
            }
            Loss::Fields { cause, paths } => {
                item.fate = Fate::Refill;
                if cause == Cause::Unclear {
                    doubtful.insert(item.id(), paths);
                }
            }
        }
    }
    if !doubtful.is_empty() {
        let paths = some_of(BTreeSet::from_iter(doubtful.values().flatten()), 5);
        let message =
            format!("somebody may have removed on purpose what {} get back: {paths}", some_of(doubtful.keys(), 3));
        let finding = Finding::new(Code::Drift, message, "--kind and --name choose what comes back");
        survey.findings.push(finding.about_many(doubtful.keys()));
    }
    for (crd, ids) in without_room {
        let message = format!("{crd} has no place for the lost fields of {}", some_of(&ids, 3));
        let hint = format!("{}; --allow cr-field-lost restores the rest", make_room(&survey.id, &crd));
        survey.findings.push(Finding::new(Code::CrFieldLost, message, hint).about_many(&ids));
    }
}

fn take_chosen(survey: &mut Survey, request: &RestoreRequest) {
    let (mut withheld, mut differing) = (BTreeMap::new(), Vec::new());
    for at in 0..survey.items.len() {
        let item = &survey.items[at];
        if item.choice == Choice::No
            || item.role == Role::Records
            || (item.is("PersistentVolume") && item.role == Role::Related)
        {
            continue;
        }
        let fate = match (item.live(), why_withheld(survey, item)) {
            (None, Some(why)) if item.is_gone() => {
                withheld.insert(at, why);
                Fate::Leave
            }
            (None, _) if item.is_gone() => Fate::Create,
            (None, _) => Fate::Leave,
            (Some(live), _) => {
                let (saved, mut paths) = (item.saved(), Vec::new());
                if !item.is("PersistentVolume") && !item.is("Node") {
                    paths.extend(differences(&saved, &live).into_iter().map(|change| change.path));
                }
                let has_other_status =
                    item.is_custom() && !saved["status"].is_null() && saved["status"] != live["status"];
                if is_half_restored(&live, &saved) {
                    Fate::Finish
                } else if item.is("PersistentVolumeClaim") && is_on_another_volume(&saved, &live) {
                    Fate::Leave
                } else if (has_other_status || !paths.is_empty()) && may_overwrite(survey, item, request) {
                    Fate::Overwrite
                } else {
                    if !paths.is_empty() {
                        differing.push((at, paths));
                    }
                    Fate::Leave
                }
            }
        };
        survey.items[at].fate = fate;
    }
    // Without its owner, a child would outlive what it was made for.
    loop {
        let why = |item: &Item| survey.owners_of(item).find_map(|owner| withheld.get(&owner).copied());
        let open = survey
            .items
            .iter()
            .enumerate()
            .filter(|(_, item)| item.fate == Fate::Create && item.choice != Choice::ByName);
        let children: Vec<_> = open.filter_map(|(at, item)| Some((at, why(item)?))).collect();
        if children.is_empty() {
            break;
        }
        children.iter().for_each(|(at, _)| survey.items[*at].fate = Fate::Leave);
        withheld.extend(children);
    }
    add_what_is_needed(survey);
    let mut reasons = BTreeMap::<_, Vec<_>>::new();
    for (item, why) in
        withheld.into_iter().map(|(at, why)| (&survey.items[at], why)).filter(|(item, _)| item.fate == Fate::Leave)
    {
        reasons.entry(why).or_default().push(item.id());
    }
    for (why, ids) in reasons {
        let hint = if ids[0].kind == "Node" { "" } else { "--name NAME brings one back anyway" };
        let message = format!("left out, since {why}: {}", some_of(&ids, 10));
        survey.findings.push(Finding::new(Code::NotRestored, message, hint).about(ids));
    }
    let is_bare_pod = |it: &&Item| it.is("Pod") && it.is_gone() && it.fate == Fate::Leave && it.owners.is_empty();
    let pods: Vec<_> = survey.items.iter().filter(is_bare_pod).map(Item::id).collect();
    if !pods.is_empty() && request.selection.is_whole() {
        let message = format!("left out, since a pod would run again: {}", some_of(&pods, 10));
        survey.findings.push(Finding::new(Code::NotRestored, message, "--kind Pod brings them back").about(pods));
    }
    name_differences(survey, &differing, request);
}

fn why_withheld(survey: &Survey, item: &Item) -> Option<&'static str> {
    match item.choice {
        _ if item.is("Node") => Some("only a kubelet can bring a node back"),
        Choice::ByName => None,
        _ if item.was_terminating => Some("the deletion had begun before the backup"),
        _ => survey.is_pruned(item).then_some("a later revision of the release no longer has that"),
    }
}

fn may_overwrite(survey: &Survey, item: &Item, request: &RestoreRequest) -> bool {
    request.overwrite
        && match item.role {
            // It would go back for the whole cluster, under whichever operator runs now.
            Role::Crd => request.selection.is_whole() || request.selection.names_kind(&item.target.resource),
            // What is only read or named is somebody else's, who may have changed it for good reason.
            Role::Related => item.choice > Choice::Yes || survey.owners_of(item).next().is_some(),
            _ => true,
        }
}

fn name_differences(survey: &mut Survey, differing: &[(usize, Vec<String>)], request: &RestoreRequest) {
    let (apart, rest) = differing.split_at(differing.len().min(MOST_APART));
    for (at, paths) in apart {
        let Item { target, role, .. } = &survey.items[*at];
        let hint = match role {
            Role::Crd | Role::Related if request.overwrite || *role == Role::Related => {
                let within =
                    if target.namespace.is_empty() { String::new() } else { format!(" -n {}", target.namespace) };
                format!("--overwrite{within} --kind {} --name {} puts it back", target.resource.kind, target.name)
            }
            _ => "--overwrite puts it back".into(),
        };
        let message = format!("{target} differs from the backup, and stays as it is: {}", some_of(paths, 3));
        survey.findings.push(Finding::new(Code::Drift, message, hint).about([target]));
    }
    if !rest.is_empty() {
        let ids: Vec<_> = rest.iter().map(|(at, _)| survey.items[*at].id()).collect();
        let message = format!("so it is with {} more: {}", count(ids.len(), "object"), some_of(&ids, 10));
        survey.findings.push(Finding::new(Code::Drift, message, "-o json names them all").about(ids));
    }
}

/// What has gone, and an object that comes back cannot do without.
fn add_what_is_needed(survey: &mut Survey) {
    let mut children = HashMap::<_, Vec<_>>::new();
    for (at, item) in survey.items.iter().enumerate().filter(|(_, item)| item.holds_data) {
        survey.owners_of(item).for_each(|owner| children.entry(owner).or_default().push(at));
    }
    let may_come = |item: &Item| {
        item.is_gone() && item.fate == Fate::Leave && item.role != Role::Records && !item.is("PersistentVolume")
    };
    let mut open: Vec<_> = (0..survey.items.len()).filter(|at| survey.items[*at].fate == Fate::Create).collect();
    while let Some(at) = open.pop() {
        let item = &survey.items[at];
        let frame = [
            ObjectId::crd(&item.target.resource.qualified()),
            crate::cluster::Resource::namespaces().target("", &item.target.namespace).id(),
        ];
        let (saved, mut ids) = (item.saved(), Vec::from(frame));
        ids.extend(if item.is_custom() { graph::names(&saved) } else { Vec::from_iter(graph::uses(&saved)) });
        let mut needed: Vec<_> =
            ids.iter().filter_map(|id| survey.place(id)).chain(children.remove(&at).unwrap_or_default()).collect();
        for template in saved.items("/spec/volumeClaimTemplates").iter().filter(|_| item.is("StatefulSet")) {
            let is_its = |other: &Item| {
                other.is("PersistentVolumeClaim")
                    && other.target.namespace == item.target.namespace
                    && claim_ordinal(&saved, template, &other.saved()).is_some()
            };
            needed.extend((0..survey.items.len()).filter(|at| is_its(&survey.items[*at])));
        }
        for at in needed {
            if may_come(&survey.items[at]) {
                survey.items[at].fate = Fate::Create;
                open.push(at);
            }
        }
    }
}

/// Old records beside newer ones would give a release two deployed revisions, and without its objects they would lie.
fn take_records(survey: &mut Survey) -> Result<()> {
    let mut releases = BTreeMap::<_, Vec<_>>::new();
    for (at, item) in survey.items.iter().enumerate().filter(|(_, item)| item.role == Role::Records) {
        releases.entry(item.release.clone().unwrap_or_default()).or_default().push(at);
    }
    let fates: HashMap<_, _> = survey
        .items
        .iter()
        .filter(|_| !releases.is_empty())
        .map(|it| ((it.target.resource.kind.clone(), it.target.name.clone()), it.will_exist() || it.was_terminating))
        .collect();
    for (name, places) in releases {
        let records = || places.iter().map(|at| &survey.items[*at]);
        let wanted: Vec<_> = places
            .iter()
            .copied()
            .filter(|at| survey.items[*at].choice != Choice::No && survey.items[*at].is_gone())
            .collect();
        let is_a_copy =
            |item: &&Item| item.is_renewed() && item.live().is_some_and(|live| live["data"] == item.saved()["data"]);
        let has_only_copies = survey
            .releases
            .get(&name)
            .is_some_and(|live| live.history.revisions.len() == records().filter(is_a_copy).count());
        if wanted.is_empty() || !has_only_copies {
            let is_uninstalled = survey
                .releases
                .get(&name)
                .is_some_and(|live| live.history.newest().is_some() && !live.history.is_installed());
            if is_uninstalled
                && survey.items.iter().any(|it| it.fate == Fate::Create && it.release.as_ref() == Some(&name))
            {
                let message = format!("release {name} stays uninstalled in Helm's eyes, since it has kept its history");
                survey.findings.push(Finding::new(
                    Code::NotRestored,
                    message,
                    "`helm rollback` to its last revision makes it deployed again",
                ));
            }
            continue;
        }
        let mut missing = Vec::new();
        for holder in
            records().map(Item::saved).filter(|holder| Status::parse(holder.label("status")) == Status::Deployed)
        {
            let comes_back = |id: &ObjectId| {
                id.runs_once() || fates.get(&(id.kind.clone(), id.name.clone())).copied().unwrap_or(survey.is_whole)
            };
            let objects = manifest::parse(Record::decode(&holder)?.manifest(), holder.name())?;
            missing.extend(objects.iter().map(ObjectId::of).filter(|id| !comes_back(id)));
        }
        if missing.is_empty() {
            wanted.into_iter().for_each(|at| survey.items[at].fate = Fate::Create);
        } else {
            let short = name.rsplit('/').next().unwrap_or_default();
            let message = format!(
                "the records of release {short} are left out, since this does not bring back {}",
                some_of(&missing, 3)
            );
            let hint = "restore all of a backup that holds the whole release, or install its chart again";
            survey.findings.push(Finding::new(Code::NotRestored, message, hint));
        }
    }
    add_what_is_needed(survey);
    Ok(())
}

fn refuse_the_impossible(survey: &mut Survey) {
    let (mut findings, mut unknown, mut unserved) = (Vec::new(), BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
    let mut leaving = BTreeMap::<_, Vec<_>>::new();
    let written: BTreeSet<_> =
        survey.items.iter().filter(|it| it.fate != Fate::Leave).map(|it| &it.target.namespace).collect();
    for item in &survey.items {
        let (target, resource) = (&item.target, &item.target.resource);
        match &item.now {
            Now::Unknown(why) if item.choice != Choice::No && !item.is("Namespace") && !item.is("PersistentVolume") => {
                unknown.entry(resource).or_insert((why, item.role, Vec::new())).2.push(item.id());
            }
            Now::Terminating if item.role == Role::Crd && item.fate == Fate::Create => {
                findings.push(
                    Finding::new(
                        Code::CrdUnusable,
                        format!("CRD {} is being deleted", target.name),
                        "wait until it has gone",
                    )
                    .about([target]),
                );
            }
            Now::Terminating
                if item.fate == Fate::Create || (item.is("Namespace") && written.contains(&target.name)) =>
            {
                // What needs a claim would wait for nothing, and an operator that comes back would finish the deletion.
                leaving.entry(item.is_custom() || item.id().holds_data()).or_default().push(item.id());
            }
            _ => {}
        }
        let is_served = || {
            survey.discovery.find(&resource.api_version(), &resource.kind).is_some()
                || survey.crd_of(resource).is_some()
        };
        if item.fate == Fate::Create && !is_served() {
            unserved.entry(resource).or_default().push(item.id());
        }
        if item.fate == Fate::Overwrite
            && let Some(rival) =
                item.live().as_ref().and_then(owner).filter(|now| owner(&item.saved()).as_ref() != Some(now))
        {
            let finding = Finding::new(
                Code::ForeignOwner,
                format!("{target} belongs to release {rival} now"),
                "leave it out by --kind or --name",
            );
            findings.push(finding.about([target]).or_waive("overwrites it", ""));
        }
    }
    for (stops, ids) in leaving {
        let message = format!("still being deleted: {}", some_of(&ids, 5));
        let hint = if stops { "wait until that has gone" } else { "the restore waits for that, up to --timeout" };
        let finding = Finding::new(Code::Rejected, message, format!("{hint}; its finalizers tell what holds it"));
        let finding = finding.about_many(&ids);
        findings.push(if stops { finding.or_waive("waits for it", "") } else { finding.at(Severity::Warning) });
    }
    for (why, role, ids) in unknown.into_values() {
        let finding = Finding::new(
            Code::Rejected,
            format!("cannot tell whether {} is there: {why}", some_of(&ids, 3)),
            "fix that, or narrow the restore by -n or --kind",
        );
        // Whoever has rights in a namespace alone cannot have lost a CRD, or make one.
        let finding = if role == Role::Crd {
            finding.at(Severity::Warning)
        } else {
            finding.about_many(&ids).or_waive("leaves that out", "")
        };
        findings.push(finding);
    }
    let mut left_out = Vec::new();
    for (resource, ids) in unserved {
        let message = format!(
            "the cluster does not serve {} in {}, for {}",
            resource.kind,
            resource.api_version(),
            some_of(&ids, 3)
        );
        let finding = Finding::new(Code::RemovedApi, message, "install what defines that kind first");
        findings.push(finding.about_many(&ids).or_waive("leaves them out", ""));
        left_out.extend(ids.iter().filter_map(|id| survey.place(id)));
    }
    left_out.into_iter().for_each(|at| survey.items[at].fate = Fate::Leave);
    survey.findings.extend(findings);
}
