//! Edits made in the cluster that the run would overwrite.

use crate::base::text::some_of;
use crate::object::diff::diff;
use crate::object::preview::preview;
use crate::object::{Fields, intent, managed};
use crate::ops::release::transition::Facts;
use crate::plan::{Code, Finding};

pub fn drift(Facts { survey, .. }: Facts) -> Vec<Finding> {
    let mut findings = Vec::new();
    for item in survey.items.iter().filter(|item| !item.apply.previous.is_empty() && item.changes_live()) {
        let id = item.id();
        let Some(live) = &item.live else {
            // Revisions that failed may never have made it, and a Job may be meant to go.
            if survey.earlier.len() == 1 && !id.runs_once() {
                let how = if id.holds_data() || id.is_crd() { " without its data" } else { "" };
                let message = format!("{id} was deleted in the cluster, and comes back{how}");
                findings.push(Finding::new(Code::Drift, message, "").about([id]));
            }
            continue;
        };
        // Only a write by somebody else can be an edit, but one that removes a field leaves no entry.
        let editors: Vec<_> = managed::entries(live)
            .iter()
            .filter(|entry| {
                entry["manager"] != managed::HELM && !managed::is_helms(entry) && entry["subresource"] != "status"
            })
            .collect();
        let present = intent(live);
        let mut overwritten = diff(&present, &intent(&item.planned));
        overwritten.retain(|field| {
            (field.before.is_none() && item.confirmed) || (field.before.is_some() && !editors.is_empty())
        });
        // What others have added, and the new chart now sets, is in no earlier manifest.
        let theirs = diff(&managed::written_by_others(live), &item.planned);
        let added: Vec<_> =
            overwritten.iter().filter(|field| field.before.is_some() && theirs.contains(field)).cloned().collect();
        for previous in item.apply.previous.iter().filter(|previous| previous.api_version() == live.api_version()) {
            if overwritten.is_empty() {
                break;
            }
            let edits = diff(&present, &intent(&preview(live, std::slice::from_ref(previous), previous)));
            overwritten.retain(|field| edits.iter().any(|edit| !edit.adds_nothing() && edit.overlaps(field)));
        }
        overwritten.retain(|field| !added.contains(field));
        overwritten.extend(added);
        overwritten.sort_by(|a, b| a.path.cmp(&b.path));
        if !overwritten.is_empty()
            && item.apply.previous.iter().any(|previous| previous.api_version() == live.api_version())
        {
            let fields = some_of(overwritten.iter().map(|field| &field.path), 3);
            let message = format!("an edit of {id} in the cluster will be overwritten: {fields}");
            findings
                .push(Finding::new(Code::Drift, message, "to keep it, put it into the release's values").about([id]));
        }
    }
    findings
}
