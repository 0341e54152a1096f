//! Findings as text.

use std::collections::HashMap;

use super::text::{CYAN, DIM, RED, Text, YELLOW};
use crate::base::text::{count, some_of};
use crate::plan::{Code, Finding, Severity};

const MOST_OF_A_KIND: usize = 4;

pub(super) fn weight(finding: &Finding) -> &'static str {
    match finding.severity {
        Severity::Blocker if finding.allowed => "allowed",
        Severity::Blocker => "blocker",
        Severity::Warning => "warning",
        Severity::Note => "note",
    }
}

/// Many findings that differ only by their key become one that lists the keys.
pub(super) fn folded(findings: &[Finding]) -> Vec<Finding> {
    let mut findings = findings.to_vec();
    for (code, what, hint) in [
        (
            Code::ValueCarried,
            "stay in force, which the release has and no values file does",
            "add them to a file; --unset KEY drops one, and --reset-values all",
        ),
        (
            Code::ValuePinned,
            "stay at old defaults that the new chart has changed",
            "to follow the chart, take them out; --follow-defaults drops the release's own",
        ),
    ] {
        let keys: Vec<_> = findings.iter().filter(|it| it.code == code).filter_map(|it| it.key.clone()).collect();
        if let Some(first) = findings.iter().position(|it| it.code == code).filter(|_| keys.len() > MOST_OF_A_KIND) {
            findings.retain(|it| it.code != code);
            findings.insert(
                first,
                Finding::new(code, format!("{} {what}: {}", count(keys.len(), "key"), some_of(keys, 30)), hint),
            );
        }
    }
    findings
}

pub(super) fn findings(findings: &[Finding]) -> Text {
    let (mut text, findings) = (Text::default(), &folded(findings));
    let (mut seen, mut totals) = (HashMap::<_, usize>::new(), HashMap::<_, usize>::new());
    let kind = |finding: &Finding| (finding.code, finding.severity as u8, finding.allowed);
    findings.iter().for_each(|finding| *totals.entry(kind(finding)).or_default() += 1);
    for finding in findings {
        let style = match finding.severity {
            _ if finding.blocks() => RED.bold(),
            Severity::Note => CYAN,
            _ => YELLOW.bold(),
        };
        let (number, all) = (seen.entry(kind(finding)).or_default(), totals[&kind(finding)]);
        *number += 1;
        // Every blocker and every unchecked thing is shown; a long run of other notes is not.
        let most =
            if finding.severity == Severity::Note && finding.code != Code::NotChecked { MOST_OF_A_KIND } else { 50 };
        if *number > most {
            if *number == all {
                text.styled(DIM, format!("  … and {} more like these; -o json has them all", all - most));
            }
            continue;
        }
        text.labelled(style, &format!("{}[{}] ", weight(finding), finding.code), 2, &finding.message);
        if !finding.hint.is_empty() && !finding.allowed {
            text.labelled(DIM, "  hint: ", 8, &finding.hint);
        }
    }
    text
}
