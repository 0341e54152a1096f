//! What stands in a migration's way, as far as the facts tell.

use std::collections::BTreeSet;

use super::pairing::Move;
use super::{MigrateRequest, Survey};
use crate::crd::Crd;
use crate::crd::impact::{Impact, Judge};
use crate::object::{Fields, ObjectId};
use crate::plan::impact::findings_of;
use crate::plan::{Code, Finding, Severity};
use crate::release::owner;
use crate::text::some_of;

pub fn all(survey: &Survey, moves: &[Move], request: &MigrateRequest) -> Vec<Finding> {
    let mut findings = schema(survey, moves);
    let mut report = |ids: Vec<ObjectId>, code, message: &str, hint: &str| {
        let finding =
            || Finding::new(code, format!("{message}: {}", some_of(&ids, 3)), hint).about(ids.iter().take(200));
        findings.extend((!ids.is_empty()).then(finding));
    };
    let those =
        |is: &dyn Fn(&Move) -> bool| moves.iter().filter(|each| is(each)).map(|each| each.pair.new.id()).collect();
    let terminating = [&survey.old_crd, &survey.new_crd].into_iter().filter(|crd| crd.is_terminating());
    report(terminating.map(ObjectId::of).collect(), Code::CrdUnusable, "being deleted", "see to that first");
    report(
        those(&|each| each.is_taken()),
        Code::ForeignOwner,
        &format!("{} has a different object in the place of", request.to),
        "delete or rename it; with --allow foreign-owner it stays as it is, and gets the children",
    );
    let (code, hint) = match request.delete_old {
        true => {
            (Code::DataDeleted, "repeat the edit on the copy; with --allow data-deleted it is left only in the backup")
        }
        false => (Code::Drift, "repeat the edit on the copy, and stop what writes to the old objects"),
    };
    let is_behind = |each: &Move| each.is_behind() && (request.delete_old || !each.is_taken());
    report(those(&is_behind), code, "the old object has changes that its copy lacks", hint);
    report(
        survey.leaving.iter().map(ObjectId::of).collect(),
        Code::ObjectKept,
        "not migrated, since they are being deleted",
        "their children go with them; with their controller stopped, they wait for it to remove their finalizers",
    );
    findings.extend(unlisted(survey, request));
    findings.extend(still_rendered(survey, moves).filter(|_| request.delete_old));
    findings
}

fn schema(survey: &Survey, moves: &[Move]) -> Vec<Finding> {
    let (crd, mut impact) = (Crd(&survey.new_crd), Impact::default());
    let judge = Judge::new(None, crd);
    moves.iter().filter(|each| each.present.is_none()).for_each(|each| judge.rendered(&each.converted, &mut impact));
    let mut findings = findings_of(crd, &impact, "");
    for finding in &mut findings {
        match finding.code {
            Code::CrFieldLost => {
                finding.hint =
                    "move or remove those fields with --rules; with --allow cr-field-lost the copies go without them"
                        .into()
            }
            Code::CrInvalid => {
                finding.message = finding.message.replace("no longer", "not");
                finding.hint = "mend them with --rules".into();
            }
            _ => {}
        }
    }
    findings
}

fn unlisted(survey: &Survey, request: &MigrateRequest) -> Vec<Finding> {
    let Some(why) = survey.children.unlisted_kinds() else { return Vec::new() };
    let refusal = Finding::new(
        Code::DataDeleted,
        format!("the old objects may have children that cannot be seen: {why}"),
        "get the right to list those, or bring their API up; or leave --delete-old for later",
    );
    let note = Finding::not_checked("whether there are other children", why).at(Severity::Warning);
    [note].into_iter().chain(request.delete_old.then_some(refusal)).collect()
}

fn still_rendered(survey: &Survey, moves: &[Move]) -> Option<Finding> {
    let deleted = moves.iter().map(|each| each.old).chain(survey.is_all.then_some(&survey.old_crd));
    let releases: BTreeSet<_> = deleted.filter_map(owner).collect();
    let message =
        format!("what is deleted is part of release {}, whose next upgrade may make it anew", some_of(&releases, 3));
    (!releases.is_empty())
        .then(|| Finding::new(Code::StillRendered, message, "upgrade it to a chart without the old kind"))
}
