//! What a restore will not bring back, although it may seem to.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Facts, RestoreRequest};
use crate::Result;
use crate::base::error::Read;
use crate::base::text::some_of;
use crate::cluster::{Resource, View};
use crate::crd::Crd;
use crate::helm::{Record, Status, manifest, owner};
use crate::object::{Fields, ObjectId, intent};
use crate::plan::{Code, Finding, Severity};
use crate::store::{Backup, Role};

pub(super) async fn note(view: &View, backup: &Backup, facts: &mut Facts, request: &RestoreRequest) -> Result<()> {
    let mut findings = hidden_fields(backup, facts)?;
    findings.extend(untrue_records(facts)?);
    let absent = facts.objects.iter().filter(|(target, _)| !facts.live.contains_key(&target.id()));
    for (target, claim) in absent.filter(|(target, _)| target.id().is("", "PersistentVolumeClaim")) {
        let name = claim.text("/spec/volumeName");
        let volumes = Resource::volumes();
        let volume = if name.is_empty() { Read::Absent } else { view.read(&volumes.target("", name)).await };
        let hint = match volume {
            Read::Known(_) => format!("it stays Pending until the claimRef of volume {name} is cleared"),
            Read::Absent => "its volume has gone: restore that from the storage's own backup".into(),
            Read::Unknown(_) => format!("volume {name} cannot be read; if it is there, clear its claimRef"),
        };
        findings.push(
            Finding::new(
                Code::NotRestored,
                format!("{target} comes back, but a backup holds no volume's contents"),
                hint,
            )
            .about([target]),
        );
    }
    let overwritten = facts.objects.iter().filter(|_| request.overwrite).filter_map(|(target, saved)| {
        owner(facts.live.get(&target.id()).filter(|live| intent(live) != intent(saved))?)
    });
    for release in overwritten.collect::<BTreeSet<_>>() {
        let message =
            format!("objects of release {release} go back, but its record does not: its next upgrade overwrites them");
        findings.push(Finding::new(Code::Drift, message, "`chartup rollback` takes a release back as a whole"));
    }
    facts.findings.extend(findings);
    Ok(())
}

/// An object is created in the storage version, which has no place for what only an older one showed.
fn hidden_fields(backup: &Backup, facts: &Facts) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for entry in backup.index.entries(Role::OlderVersion) {
        let Some(crd) = facts.crds.iter().map(Crd).find(|crd| crd.name() == entry.resource.qualified()) else {
            continue;
        };
        let mut ids = Vec::new();
        for object in backup.objects(entry)? {
            let object = object?;
            let id = ObjectId::of(&object);
            ids.extend((!facts.live.contains_key(&id) && !crd.loses(crd, &object).is_empty()).then_some(id));
        }
        if !ids.is_empty() {
            let message =
                format!("fields that only {} has do not come back, of {}", entry.resource.version, some_of(&ids, 3));
            let hint =
                format!("the storage version lacks them; they are in {}", backup.folder.join(&entry.path).display());
            findings.push(
                Finding::new(Code::CrFieldLost, message, hint)
                    .at(Severity::Warning)
                    .about(ids.iter().take(Finding::MOST_NAMED)),
            );
        }
    }
    Ok(findings)
}

/// Leaves out the records of a release whose objects do not all come back: they would call it deployed.
fn untrue_records(facts: &mut Facts) -> Result<Vec<Finding>> {
    let saved = facts.objects.iter().map(|(_, saved)| saved).chain(&facts.crds);
    let saved: BTreeSet<_> = saved.map(|saved| (saved.kind(), saved.name())).collect();
    let comes_back =
        |object: &Value| ObjectId::of(object).runs_once() || saved.contains(&(object.kind(), object.name()));
    let (mut findings, mut partial) = (Vec::new(), BTreeSet::new());
    for (target, holder) in
        facts.records.iter().filter(|(_, holder)| Status::parse(holder.label("status")) == Status::Deployed)
    {
        let objects = manifest::parse(Record::decode(holder)?.manifest(), &target.name)?;
        let missing = some_of(objects.iter().filter(|object| !comes_back(object)).map(ObjectId::of), 3);
        if !missing.is_empty() {
            let message = format!(
                "the records of release {} are left out, since this does not bring back {missing}",
                holder.label("name")
            );
            findings.push(Finding::new(
                Code::NotRestored,
                message,
                "restore all of a backup that holds the whole release, or install its chart again",
            ));
            partial.insert((target.namespace.clone(), holder.label("name").to_owned()));
        }
    }
    facts
        .records
        .retain(|(target, holder)| !partial.contains(&(target.namespace.clone(), holder.label("name").to_owned())));
    Ok(findings)
}
