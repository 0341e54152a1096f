//! What the CRDs make of a restore, and what it will not bring back although it may seem to.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::item::{Choice, Fate, Item};
use super::lost::make_room;
use super::survey::Survey;
use crate::Result;
use crate::base::text::some_of;
use crate::cluster::View;
use crate::crd::Crd;
use crate::crd::impact::{Impact, Judge};
use crate::object::{Fields, ObjectId};
use crate::plan::impact::findings_of;
use crate::plan::{Code, Finding, Operation, Severity};
use crate::store::{Backup, Ending, Role, RunStatus};

pub(super) async fn note(view: &View, backup: &Backup, survey: &mut Survey) -> Result<()> {
    for at in 0..survey.items.len() {
        let item = &survey.items[at];
        let Some((saved, live)) =
            Some(item).filter(|it| it.role == Role::Crd).and_then(|it| Some((it.saved(), it.live()?)))
        else {
            continue;
        };
        if item.fate != Fate::Overwrite {
            fit_to(Crd(&live), Crd(&saved), survey);
        } else if live["spec"]["versions"] != saved["spec"]["versions"] {
            // An older CRD can cost the objects that came after the backup their data.
            let written: HashSet<_> =
                survey.items.iter().filter(|it| it.fate == Fate::Overwrite).map(Item::id).collect();
            let others = |object| Some(object).filter(|object| !written.contains(&ObjectId::of(object)));
            let impact = Judge::new(Some(Crd(&live)), Crd(&saved)).survey(view, others).await?;
            let message =
                format!("CRD {} goes back for the whole cluster, under whichever operator runs now", saved.name());
            survey.findings.push(
                Finding::new(Code::Drift, message, "--kind leaves CRDs alone unless it names them")
                    .about([ObjectId::of(&saved)]),
            );
            survey.findings.extend(findings_of(Crd(&saved), &impact, ""));
        }
    }
    let mut findings = hidden_fields(backup, survey)?;
    findings.extend(releases_left_behind(survey));
    findings.extend(outdated(backup, survey));
    let is_unasked = |what: &str| {
        let crd = what.strip_prefix("the objects of ").and_then(|name| survey.find(&ObjectId::crd(name)));
        crd.is_some_and(|crd| crd.choice == Choice::No)
    };
    for (what, why) in survey.gaps.iter().filter(|(what, _)| !is_unasked(what)) {
        findings.push(Finding::new(
            Code::NotRestored,
            format!("the backup lacks {what}, which could not be read: {why}"),
            "",
        ));
    }
    survey.findings.extend(findings);
    Ok(())
}

/// Checks the objects that are to be written against a live CRD that stays as it is.
fn fit_to(live: Crd, saved: Crd, survey: &mut Survey) {
    let (judge, mut impact, hint) = (Judge::new(None, live), Impact::default(), make_room(&survey.id, live.name()));
    let is_its = |item: &&mut Item| {
        matches!(item.fate, Fate::Create | Fate::Overwrite)
            && live.defines(&item.target.resource.group, &item.target.resource.kind)
    };
    for item in survey.items.iter_mut().filter(is_its) {
        if !live.serves(&item.target.resource.version) {
            if live.converts_by_webhook() || saved.converts_by_webhook() || !live.serves(live.storage()) {
                let message = format!(
                    "the live CRD {} no longer serves {}, which the backup holds",
                    live.name(),
                    item.target.resource.version
                );
                survey.findings.push(Finding::new(
                    Code::RemovedApi,
                    message,
                    hint.replace("those fields", "that version"),
                ));
                return;
            }
            item.target.resource = live.resource(live.storage());
            item.edit(|object| object["apiVersion"] = live.resource(live.storage()).api_version().into());
        }
        judge.rendered(&item.saved(), &mut impact);
    }
    let mut findings = findings_of(live, &impact, "the backup's ");
    findings.iter_mut().filter(|finding| finding.blocks()).for_each(|finding| finding.hint = hint.clone());
    survey.findings.extend(findings);
}

/// An object is created in the storage version, which has no place for what only an older one showed.
fn hidden_fields(backup: &Backup, survey: &Survey) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for entry in backup.index.entries(Role::OlderVersion) {
        let Some(crd) = survey.crd_of(&entry.resource).map(Item::saved) else { continue };
        let mut ids = Vec::new();
        for object in backup.objects(entry)? {
            let object = object?;
            let id = ObjectId::of(&object);
            let is_made = survey.find(&id).is_some_and(|item| item.fate == Fate::Create);
            if is_made && !Crd(&crd).loses(Crd(&crd), &object).is_empty() {
                ids.push(id);
            }
        }
        if !ids.is_empty() {
            let message =
                format!("fields that only {} has do not come back, of {}", entry.resource.version, some_of(&ids, 3));
            let hint = format!(
                "the storage version lacks them; they are in {}",
                backup.folder.path().join(&entry.path).display()
            );
            findings.push(Finding::new(Code::CrFieldLost, message, hint).at(Severity::Warning).about_many(&ids));
        }
    }
    Ok(findings)
}

/// A run's backup is of the time before the run.
fn outdated(backup: &Backup, survey: &Survey) -> Option<Finding> {
    let record = survey.items.iter().find(|it| it.role == Role::Records && it.fate == Fate::Create)?;
    let has_run = backup.purpose().ok()??.operation != Operation::Backup;
    let has_succeeded = matches!(backup.run_status(), Ok(RunStatus::Ended(end)) if end.ending == Ending::Done);
    let (release, run) = (record.release.as_ref()?, &backup.index.description);
    let message = format!("release {release} comes back as it was before \"{run}\", and its volumes as they are now");
    let hint = "if the old pods cannot run on the newer data, upgrade it straight afterwards";
    (has_run && has_succeeded).then(|| Finding::new(Code::VersionDowngrade, message, hint).at(Severity::Warning))
}

/// The releases that have moved on, and get objects of an earlier revision.
fn releases_left_behind(survey: &Survey) -> Vec<Finding> {
    let saved: BTreeSet<_> =
        survey.items.iter().filter(|it| it.role == Role::Records).map(|it| &it.target).map(|it| it.id()).collect();
    let mut behind = BTreeMap::<_, Vec<_>>::new();
    for item in
        survey.items.iter().filter(|it| it.role != Role::Records && matches!(it.fate, Fate::Create | Fate::Overwrite))
    {
        let Some(history) = item.release.as_ref().and_then(|name| survey.releases.get(name)).map(|it| &it.history)
        else {
            continue;
        };
        let newer = history
            .newest()
            .filter(|it| !saved.is_empty() && !saved.contains(&history.release.record_target(it.number).id()));
        if let Some(newer) = newer {
            behind.entry((&history.release, newer.number)).or_default().push(item.id());
        }
    }
    let finding = |((release, revision), ids): (_, Vec<ObjectId>)| {
        let message = format!(
            "release {release} stays at revision {revision}, though these go back to an earlier state: {}",
            some_of(&ids, 3)
        );
        let hint = "its next upgrade brings them up to date; `chartup rollback` takes a release back as a whole";
        Finding::new(Code::Drift, message, hint).about_many(&ids)
    };
    behind.into_iter().map(finding).collect()
}
