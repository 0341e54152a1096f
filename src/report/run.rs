//! What a command ends with.

use std::collections::BTreeMap;
use std::io::Write;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};

use super::Detail;
use super::findings::findings;
use super::markdown::Page;
use super::plan::{change_json, json_without_changes, plan_text};
use super::text::{BOLD, DIM, GREEN, RED, Text, YELLOW};
use crate::Error;
use crate::object::Fields;
use crate::plan::{Changes, Finding, OnFailure, Operation, Plan, RecordAction};
use crate::runner::{Outcome, Verdict};

pub(super) const AFTER_A_LOSS: &str = "bring that data back before the next upgrade, which would start without it; \
    all else has been undone, and `chartup recover` can do no more";

/// The exit codes, which scripts rely on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Done = 0,
    Error = 1,
    Usage = 2,
    Blocked = 3,
    RolledBack = 4,
    Incomplete = 5,
    Changes = 10,
}

pub struct Report {
    pub exit: Exit,
    /// For stdout.
    pub text: Text,
    /// For stderr, in every format.
    pub complaint: Text,
    /// The key of the text in `json` that stands in for `text`, byte for byte.
    pub verbatim: Option<&'static str>,
    pub markdown: Option<Page>,
    pub json: Value,
    /// A plan's, which become JSON only when that is asked for.
    pub changes: Option<Changes>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Entry<'a> {
    Ready(&'a Value),
    #[serde(serialize_with = "one_at_a_time")]
    Changes(&'a Changes),
}

fn one_at_a_time<S: serde::Serializer>(changes: &Changes, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(changes.iter().map(|change| change_json(&change)))
}

impl Report {
    pub fn new(text: Text, json: Value) -> Self {
        Self { exit: Exit::Done, text, complaint: Text::default(), verbatim: None, markdown: None, json, changes: None }
    }

    pub fn verbatim(key: &'static str, content: String) -> Self {
        Self { verbatim: Some(key), ..Self::new(Text::default(), Value::from_iter([(key, content)])) }
    }

    pub fn failure(exit: Exit, error: &Error) -> Self {
        let mut report = Self { exit, ..Self::new(Text::default(), json!({})) };
        report.complain(error);
        report
    }

    fn complain(&mut self, error: &Error) {
        self.json["error"] = json!({"message": error.to_string(), "hint": error.hint()});
        for (number, line) in error.to_string().lines().enumerate() {
            self.complaint.labelled(RED.bold(), if number == 0 { "error: " } else { "  " }, 4, line);
        }
        if let Some(hint) = error.hint() {
            self.complaint.labelled(BOLD, "hint: ", 6, hint);
        }
    }

    pub fn with_findings(mut self, found: &[Finding]) -> Self {
        self.complaint.append(findings(found));
        self.json["findings"] =
            self.json.items("/findings").iter().cloned().chain(found.iter().map(|finding| json!(finding))).collect();
        self
    }

    pub fn of_plan(plan: &Plan, detail: Detail) -> Self {
        let exit = if plan.is_blocked() { Exit::Blocked } else { Exit::Done };
        Self {
            exit,
            markdown: Some(Page::of_plan(plan, detail)),
            changes: Some(plan.preview.changes.clone()),
            ..Self::new(plan_text(plan, detail), json_without_changes(plan))
        }
    }

    pub fn of_outcome(outcome: &Outcome) -> Self {
        Self::new(Text::default(), json!({})).ended(outcome)
    }

    pub fn of_run(plan: &Plan, outcome: &Outcome, time: Duration) -> Self {
        let mut text = Text::default();
        let planned = plan
            .releases
            .first()
            .filter(|planned| planned.action == RecordAction::Add && plan.operation != Operation::Undo);
        match (outcome.verdict, planned) {
            (Verdict::Done, _) => {
                if !plan.preview.notes.trim().is_empty() {
                    text.styled(BOLD, "NOTES:");
                    // Some charts colour their notes.
                    anstream::adapter::strip_str(plan.preview.notes.trim_end())
                        .to_string()
                        .lines()
                        .for_each(|line| text.line(line));
                    text.gap();
                }
                let what = planned.map_or_else(
                    || plan.title.clone(),
                    |planned| format!("{} is at revision {}", planned.release, planned.revision),
                );
                let unready = if plan.settings.wait || planned.is_none() { "" } else { ", and was not waited for" };
                text.parts([
                    (GREEN.bold(), "Done: "),
                    (BOLD, &format!("{what}{unready}")),
                    (DIM, &format!("  {:.1}s", time.as_secs_f32())),
                ]);
            }
            (Verdict::RolledBack, _) => {
                text.parts([(YELLOW.bold(), "Failed, and rolled back: "), (BOLD, &undone(plan))])
            }
            _ => {}
        }
        if let (Operation::Adopt | Operation::Migrate, Verdict::Done, Some(id)) =
            (plan.operation, outcome.verdict, &outcome.id)
        {
            text.line(format!("To reverse it: chartup undo {id}"));
        }
        let mut report =
            Self { changes: Some(plan.preview.changes.clone()), ..Self::new(text, json_without_changes(plan)) };
        if plan.operation == Operation::Backup {
            report.json["findings"] = json!([]);
            report = report.with_findings(&plan.findings);
        }
        report.json["notes"] = plan.preview.notes.as_str().into();
        report.ended(outcome)
    }

    /// For a run that was undone on request.
    pub(super) fn of_undoing(plan: &Plan, outcome: &Outcome) -> Self {
        let mut text = Text::default();
        if outcome.verdict != Verdict::Incomplete {
            text.parts([(GREEN.bold(), "Undone: "), (BOLD, &undone(plan))]);
        }
        Self::new(text, json!({"undone": true})).ended(outcome)
    }

    pub(super) fn ended(mut self, outcome: &Outcome) -> Self {
        self = self.with_findings(&outcome.findings);
        if let Some(error) = &outcome.error {
            self.complain(error);
        }
        self.exit = match outcome.verdict {
            Verdict::Done => Exit::Done,
            Verdict::Error => Exit::Error,
            Verdict::Blocked => Exit::Blocked,
            Verdict::RolledBack => Exit::RolledBack,
            Verdict::Incomplete => Exit::Incomplete,
        };
        if outcome.verdict == Verdict::Blocked {
            self.complaint.styled(RED.bold(), "Stopped; nothing was changed.");
        }
        if outcome.verdict == Verdict::Incomplete {
            self.complaint.styled(RED.bold(), "Failed, and changes remain:");
            outcome.remains.iter().take(50).for_each(|line| self.complaint.labelled(RED, "  - ", 4, line));
            if outcome.remains.len() > 50 {
                self.complaint
                    .line(format!("  … and {} more; the run's journal has them all", outcome.remains.len() - 50));
            }
            let next = match &outcome.next {
                Some(next) => format!("fix the cause, then run `{next}`"),
                None if outcome.has_lost_data => AFTER_A_LOSS.into(),
                None if outcome.was_taken_over => {
                    "the run is closed; to do the rest, give its own command again".into()
                }
                None => "fix the cause, then run the same command again".into(),
            };
            self.complaint.labelled(BOLD, "Next: ", 6, &next);
        }
        let backup = outcome.backup.as_ref().map(|folder| folder.to_string_lossy());
        if let Some(backup) = &backup {
            self.text.line(format!("Backup: {backup}"));
        }
        json_patch::merge(
            &mut self.json,
            &json!({"id": outcome.id, "backup": backup, "remains": outcome.remains, "next": outcome.next}),
        );
        self
    }

    /// Several as one, with the worst exit code; `None` for none.
    pub fn combine(mut reports: Vec<Self>) -> Option<Self> {
        if reports.len() < 2 {
            return reports.pop();
        }
        let findings: Vec<_> = reports.iter().flat_map(|report| report.json.items("/findings")).cloned().collect();
        let mut all = Self::new(
            Text::default(),
            json!({"runs": reports.iter().map(Self::document).collect::<Vec<_>>(), "findings": findings}),
        );
        for report in reports {
            all.exit = all.exit.max(report.exit);
            all.text.append(report.text);
            all.complaint.append(report.complaint);
        }
        Some(all)
    }

    pub fn document(&self) -> Value {
        let mut document = self.document_without_changes();
        if let Some(changes) = &self.changes {
            document["changes"] = changes.iter().map(|change| change_json(&change)).collect();
        }
        document
    }

    /// Writes [`Self::document`] without holding all of it.
    pub fn write_json(&self, out: impl Write) -> std::io::Result<()> {
        let (document, mut out) = (self.document_without_changes(), std::io::BufWriter::new(out));
        let mut entries: BTreeMap<_, _> =
            document.entries("").map(|(key, it)| (key.as_str(), Entry::Ready(it))).collect();
        entries.extend(self.changes.as_ref().map(|changes| ("changes", Entry::Changes(changes))));
        serde_json::to_writer_pretty(&mut out, &entries)?;
        out.write_all(b"\n").and_then(|()| out.flush())
    }

    fn document_without_changes(&self) -> Value {
        let result = match self.exit {
            Exit::Done | Exit::Changes => "done",
            Exit::Error | Exit::Usage => "error",
            Exit::Blocked => "blocked",
            Exit::RolledBack => "rolled-back",
            Exit::Incomplete => "incomplete",
        };
        let mut document = self.json.clone();
        document["result"] = result.into();
        document["exit_code"] = (self.exit as u8).into();
        document["findings"] = self.json.items("/findings").into();
        document
    }
}

fn undone(plan: &Plan) -> String {
    match plan
        .releases
        .first()
        .filter(|_| plan.operation != Operation::Adopt)
        .map(|planned| (&planned.release, planned.good))
    {
        Some((release, Some(good))) => format!("{release} is as it was at revision {good}"),
        Some((release, None)) if plan.operation == Operation::Install => format!("{release} is not installed"),
        _ if plan.settings.on_failure == OnFailure::Uncordon => {
            "the run's cordons are lifted; pods that have moved stay where they are".into()
        }
        _ => match plan.created_namespace() {
            Some(namespace) => format!("all is as it was before, except that {namespace} stays"),
            None => "all is as it was before".into(),
        },
    }
}
