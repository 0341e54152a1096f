//! What a new CRD would do to its objects, as findings.

use super::{Code, Finding};
use crate::base::text::some_of;
use crate::crd::Crd;
use crate::crd::impact::{Affected, Impact};
use crate::crd::storage::RewriteCheck;
use crate::object::ObjectId;

/// `whose` goes ahead of the objects' names.
pub fn findings_of(crd: Crd, impact: &Impact, whose: &str) -> Vec<Finding> {
    let mut findings = Vec::new();
    let named = |affected| format!("{whose}{}", named(affected));
    if impact.lost.total > 0 {
        let message = format!(
            "{} would erase {} from {}",
            crd.name(),
            some_of(impact.lost.fields.keys(), 5),
            named(&impact.lost)
        );
        let hint = "move the data to the new fields first; with --allow cr-field-lost it is left only in the backup";
        findings.push(Finding::new(Code::CrFieldLost, message, hint).about(&impact.lost.ids));
    }
    for version in &impact.unreadable {
        let message = format!(
            "{} may erase fields of {version}, which cannot be read or backed up: it is not served",
            crd.name()
        );
        findings.push(
            Finding::new(Code::CrFieldLost, message, format!("set `served: true` on {version} first"))
                .about([ObjectId::crd(crd.name())]),
        );
    }
    if let Some(version) = &impact.unconverted {
        let message = format!(
            "{} may erase fields of {version}, which cannot be read: its conversion webhook is down",
            crd.name()
        );
        let finding = Finding::new(Code::CrFieldLost, message, "bring that webhook up first");
        findings.push(finding.about([ObjectId::crd(crd.name())]).or_waive("goes on without knowing", ""));
    }
    if impact.invalid.total > 0 {
        let message =
            format!("{} would not accept {}: {}", crd.name(), named(&impact.invalid), faults(&impact.invalid));
        let hint = "fix them first; with --allow cr-invalid they stay, but may refuse later changes and cannot be created again";
        findings.push(Finding::new(Code::CrInvalid, message, hint).about(&impact.invalid.ids));
    }
    if impact.defaulted.total > 0 {
        let defaults = impact
            .defaulted
            .fields
            .iter()
            .map(|(path, value)| format!("{path}: {}", crate::base::text::shorten(value, 40)));
        let message =
            format!("new defaults of {} change {}: {}", crd.name(), named(&impact.defaulted), some_of(defaults, 3));
        findings.push(
            Finding::new(Code::CrDefaulted, message, "set those fields first if the defaults do not suit")
                .about(&impact.defaulted.ids),
        );
    }
    if !impact.unchecked.is_empty() {
        findings.push(
            Finding::not_checked(format!("the objects of {}", crd.name()), some_of(&impact.unchecked, 2))
                .about([ObjectId::crd(crd.name())]),
        );
    }
    findings
}

/// Blockers for a move of stored objects that could not be finished.
pub fn findings_of_rewrite(crd: Crd, RewriteCheck { refused, obstacle }: &RewriteCheck) -> Vec<Finding> {
    let cannot = format!("the objects of {} cannot be rewritten as {}", crd.name(), crd.storage());
    let mut findings = Vec::new();
    if refused.total > 0 {
        let message = format!("{cannot}: the server would refuse {}: {}", named(refused), faults(refused));
        findings.push(Finding::new(Code::Rejected, message, "fix those objects first").about(&refused.ids));
    }
    if let Some(why) = obstacle {
        let hint = match why.unanswered() {
            Some(_) => "bring that webhook up first, by an upgrade that keeps the CRD's versions if need be",
            None => "serve one of its versions first, or get the right to list them",
        };
        findings.push(
            Finding::new(Code::CrdStoredVersion, format!("{cannot}: {why}"), hint).about([ObjectId::crd(crd.name())]),
        );
    }
    findings
}

fn named(affected: &Affected) -> String {
    let first = affected.ids.iter().take(3).map(ToString::to_string).collect::<Vec<_>>().join(", ");
    if affected.total > 3 { format!("{first} and {} more", affected.total - 3) } else { first }
}

fn faults(affected: &Affected) -> String {
    some_of(affected.fields.iter().map(|(path, what)| format!("{path} {what}").trim().to_owned()), 3)
}
