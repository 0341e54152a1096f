//! What stands in a migration's way, as far as the facts tell.

use std::collections::BTreeSet;

use super::pairing::{Gap, Move};
use super::{MigrateRequest, Survey};
use crate::base::text::some_of;
use crate::crd::Crd;
use crate::crd::diff::may_prune;
use crate::crd::impact::{Impact, Judge};
use crate::helm::owner;
use crate::object::{Fields, ObjectId};
use crate::plan::impact::findings_of;
use crate::plan::{Code, Finding, Severity};

pub fn all(survey: &Survey, moves: &[Move], request: &MigrateRequest) -> Vec<Finding> {
    let mut findings = schema(survey, moves);
    let mut report = |ids: Vec<ObjectId>, code, message: &str, hint: &str| {
        let finding = || Finding::new(code, format!("{message}: {}", some_of(&ids, 3)), hint).about_many(&ids);
        findings.extend((!ids.is_empty()).then(finding));
    };
    let those =
        |is: &dyn Fn(&Move) -> bool| moves.iter().filter(|each| is(each)).map(|each| each.pair.new.id()).collect();
    let terminating = [&survey.old_crd, &survey.new_crd].into_iter().filter(|crd| crd.is_terminating());
    report(terminating.map(ObjectId::of).collect(), Code::CrdUnusable, "being deleted", "resolve that first");
    report(
        those(&|each| each.gap.is_foreign),
        Code::ForeignOwner,
        &format!("{} has a different object in the place of", request.to),
        "delete or rename it; with --allow foreign-owner it stays as it is, and gets the children",
    );
    let fields =
        |of: fn(&Gap) -> &Vec<String>| some_of(moves.iter().flat_map(|each| of(&each.gap)).collect::<BTreeSet<_>>(), 4);
    report(
        those(&|each| !each.gap.by_rules.is_empty()),
        Code::ForeignOwner,
        &format!("copies were made by other rules, and differ in {}", fields(|gap| &gap.by_rules)),
        "`chartup undo` the run that made them; with --allow foreign-owner they stay as they are",
    );
    let (code, hint) = match request.delete_old {
        true => (
            Code::DataDeleted,
            "give the copy those values; with --allow data-deleted they are left only in the backup",
        ),
        false => (Code::Drift, "give the copy those values, and stop what writes to the old objects"),
    };
    let lacks = |each: &Move| !each.gap.lacking.is_empty() && (request.delete_old || !each.gap.is_foreign);
    report(those(&lacks), code, &format!("copies lack the old object's {}", fields(|gap| &gap.lacking)), hint);
    report(
        those(&|each| !each.gap.overtaken.is_empty()),
        Code::Drift,
        &format!(
            "the old object's {} changed later, and the copy keeps a status of its own",
            fields(|gap| &gap.overtaken)
        ),
        "stop the old controller",
    );
    report(
        survey.leaving.clone(),
        Code::ObjectKept,
        "not migrated, since they are being deleted",
        "their children go with them; with their controller stopped, they wait for it to remove their finalizers",
    );
    findings.extend(unlisted(survey, request));
    findings.extend(hidden_fields(survey));
    if request.delete_old {
        findings.extend(still_rendered(survey, moves));
    }
    findings
}

fn schema(survey: &Survey, moves: &[Move]) -> Vec<Finding> {
    let (crd, mut impact) = (Crd(&survey.new_crd), Impact::default());
    let judge = Judge::new(None, crd);
    moves
        .iter()
        .filter(|each| each.present.is_none())
        .for_each(|each| judge.rendered(&each.converted.unpack(), &mut impact));
    let mut findings = findings_of(crd, &impact, "");
    for finding in &mut findings {
        match finding.code {
            Code::CrFieldLost => {
                finding.hint =
                    "move or remove those fields with --rules; with --allow cr-field-lost the copies go without them"
                        .into()
            }
            Code::CrInvalid => finding.hint = "fix them with --rules".into(),
            _ => {}
        }
    }
    findings
}

fn unlisted(survey: &Survey, request: &MigrateRequest) -> Option<Finding> {
    let finding = Finding::not_checked("whether there are other children", survey.unlisted_kinds.as_ref()?);
    let hint = "get the right to list those, or bring their API up; until then the old objects must stay";
    Some(finding.with_hint(hint).at(if request.delete_old { Severity::Blocker } else { Severity::Warning }))
}

/// Without a webhook, a version shows only the stored fields that its own schema has.
fn hidden_fields(survey: &Survey) -> Option<Finding> {
    let (crd, read) = (Crd(&survey.old_crd), survey.extent.old.version.as_str());
    let hides =
        |stored: &&str| crd.schema(stored).zip(crd.schema(read)).is_some_and(|(all, shown)| may_prune(all, shown));
    let stored = crd.stored().filter(|_| !crd.converts_by_webhook()).find(hides)?;
    let message =
        format!("objects of {} may be stored in {stored}, which has fields that {read} does not show", crd.name());
    let hint =
        format!("read them with --from-version {stored}, or run `chartup migrate --storage {}` first", crd.name());
    Some(Finding::new(Code::CrFieldLost, message, hint).about([ObjectId::crd(crd.name())]))
}

fn still_rendered(survey: &Survey, moves: &[Move]) -> Option<Finding> {
    let of_objects = moves.iter().filter_map(|each| owner(&each.old.unpack()));
    let releases: BTreeSet<_> = of_objects.chain(owner(&survey.old_crd).filter(|_| survey.is_all)).collect();
    let message =
        format!("what is deleted is part of release {}, whose next upgrade may recreate it", some_of(&releases, 3));
    (!releases.is_empty())
        .then(|| Finding::new(Code::StillRendered, message, "upgrade it to a chart without the old kind"))
}
