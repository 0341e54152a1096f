//! A stack's plan, and the table that closes its run.

use std::time::Duration;

use serde_json::{Value, json};

use super::markdown::{fenced, plan_markdown};
use super::plan::{Detail, findings, plan_json, plan_text};
use super::text::{BOLD, CYAN, DIM, GREEN, PLAIN, RED, Text, YELLOW};
use super::{Exit, Report};
use crate::object::Fields;
use crate::plan::Finding;
use crate::run::Verdict;
use crate::stack::{Course, Fate, Leg, Record, Strategy};
use crate::text::{count, some_of};

fn is_shown(leg: &Leg) -> bool {
    leg.plan.has_changes() || !leg.plan.findings.is_empty()
}

fn later(leg: &Leg) -> Option<String> {
    leg.later.as_ref().map(|later| format!("this step can only be planned when its turn comes: {}", later.why))
}

fn steps(course: &Course, detail: Detail) -> Text {
    let mut text = Text::default();
    for (number, leg) in course.legs.iter().enumerate().filter(|(_, leg)| is_shown(leg)) {
        text.gap();
        if number == 0 {
            text.append(plan_text(&leg.plan, detail));
        } else {
            text.styled(BOLD, format!("Then {}: {}", course.release, leg.plan.title));
            text.append(findings(&leg.plan.findings));
        }
        let caveat = if number == 0 { "; the above is a forecast" } else { "" };
        later(leg).into_iter().for_each(|why| text.labelled(CYAN, "Later   ", 8, &format!("{why}{caveat}")));
    }
    text
}

fn action(course: &Course) -> &'static str {
    match &course.from {
        _ if course.is_blocked() => "blocked",
        _ if !course.has_changes() => "skip",
        Some(_) => "upgrade",
        None => "install",
    }
}

fn overview(strategy: &Strategy) -> Text {
    let row = |course: &Course| {
        let versions: Vec<_> = course.from.iter().chain(course.legs.iter().map(|leg| &leg.version)).cloned().collect();
        let versions = if course.has_changes() { versions.join(" → ") } else { course.target().into() };
        let after = some_of(course.after.iter().map(|release| &release.name), 5);
        vec![course.release.to_string(), versions, action(course).into(), after]
    };
    let mut text = Text::table(&["RELEASE", "VERSIONS", "ACTION", "AFTER"], strategy.courses.iter().map(row).collect());
    let legs = || strategy.courses.iter().flat_map(|course| &course.legs);
    let steps = legs().filter(|leg| leg.plan.has_changes()).count();
    let mut tally = match strategy.courses.iter().filter(|course| course.has_changes()).count() {
        0 => "Stack: no changes".into(),
        changing => format!("Stack: {} in {}", count(steps, "step"), count(changing, "release")),
    };
    match legs().filter(|leg| leg.later.is_some()).count() {
        0 => tally.push('.'),
        later => tally += &format!("; {later} planned only later, when a blocker can still come up."),
    }
    match strategy.findings().filter(|finding| finding.blocks()).count() {
        0 => text.styled(BOLD, tally),
        blockers => {
            text.styled(RED.bold(), format!("{tally} Stopped by {}; nothing was changed.", count(blockers, "blocker")))
        }
    }
    text
}

fn course_json(course: &Course) -> Value {
    let step = |leg: &Leg| {
        let mut step = plan_json(&leg.plan);
        (step["version"], step["planned_later"]) =
            (json!(leg.version), json!(leg.later.as_ref().map(|later| &later.why)));
        step
    };
    json!({
        "name": course.release.name, "namespace": course.release.namespace, "from": course.from, "to": course.target(),
        "action": action(course), "after": course.after.iter().map(ToString::to_string).collect::<Vec<_>>(),
        "steps": course.legs.iter().map(step).collect::<Vec<_>>(),
    })
}

fn of_release<'a>(course: &'a Course, found: impl Iterator<Item = &'a Finding>) -> impl Iterator<Item = Value> {
    found.map(|finding| {
        let mut finding = json!(finding);
        finding["release"] = course.release.to_string().into();
        finding
    })
}

impl Report {
    pub fn of_strategy(strategy: &Strategy, detail: Detail) -> Self {
        let (mut text, mut markdown) = (Text::default(), fenced("text", &overview(strategy).render(false)));
        let mut found = Vec::new();
        for course in &strategy.courses {
            text.append(steps(course, detail));
            text.gap();
            found.extend(of_release(course, course.legs.iter().flat_map(|leg| &leg.plan.findings)));
            for leg in course.legs.iter().filter(|leg| is_shown(leg)) {
                markdown += &format!("\n{}", plan_markdown(&leg.plan, detail));
                markdown.extend(later(leg).map(|why| format!("\n{}", fenced("text", &Text::of(why).render(false)))));
            }
        }
        text.append(overview(strategy));
        let releases: Vec<_> = strategy.courses.iter().map(course_json).collect();
        let json = json!({"releases": releases, "has_changes": strategy.has_changes(), "findings": found});
        let exit = if strategy.is_blocked() { Exit::Blocked } else { Exit::Done };
        Self { exit, markdown: Some(markdown), ..Self::new(text, json) }
    }

    pub fn of_stack_run(strategy: &Strategy, records: &[Record], time: Duration) -> Self {
        let mut report =
            Self { exit: exit(records), ..Self::new(Text::of(""), Self::of_strategy(strategy, Detail::Short).json) };
        let (mut rows, mut found) = (Vec::new(), report.json.items("/findings").to_vec());
        for (at, (course, record)) in strategy.courses.iter().zip(records).enumerate() {
            let runs: Vec<_> = record.all_runs().map(|run| Self::of_outcome(run).document()).collect();
            let ids: Vec<_> = record.all_runs().filter_map(|run| run.id.as_deref()).collect();
            let patch = json!({"result": record.fate, "version": record.version, "runs": runs, "id": ids.last()});
            json_patch::merge(&mut report.json["releases"][at], &patch);
            found.extend(of_release(
                course,
                record.findings.iter().chain(record.all_runs().flat_map(|run| &run.findings)),
            ));
            let version = |version: &Option<String>| version.clone().unwrap_or_else(|| "-".into());
            let (result, backup) = (json!(record.fate).text("").replace('-', " "), ids.first().unwrap_or(&"-"));
            rows.push(vec![
                course.release.to_string(),
                version(&course.from),
                course.target().into(),
                version(&record.version),
                result,
                (*backup).into(),
            ]);
            for (what, runs) in [("", record.runs.get(1..).unwrap_or_default()), ("(reversal)", &record.reversals)] {
                let ids = runs.iter().filter_map(|run| run.id.as_deref());
                rows.extend(ids.map(|id| ["", "", "", "", what, id].map(String::from).to_vec()));
            }
        }
        report.json["findings"] = found.into();
        report.text.append(Text::table(&["RELEASE", "FROM", "TO", "NOW", "RESULT", "BACKUP"], rows));
        if let Some(folder) = records.iter().flat_map(Record::all_runs).find_map(|run| run.backup.as_ref()?.parent()) {
            report.text.line(format!("Backups: {}", folder.display()));
            report.json["backup"] = folder.to_string_lossy().into();
        }
        report.conclude(strategy, records, time);
        report
    }

    fn conclude(&mut self, strategy: &Strategy, records: &[Record], time: Duration) {
        let all = || strategy.courses.iter().zip(records);
        if let Some((course, error)) =
            all().find_map(|(course, it)| Some((course, it.all_runs().find_map(|run| run.error.as_ref())?)))
        {
            self.json["error"] = json!({"message": format!("{}: {error}", course.release), "hint": error.hint()});
        }
        let state = |(course, record): (&Course, &Record)| match record.fate {
            Fate::Incomplete => format!("{} is between two versions", course.release),
            _ => format!("{} is at {}", course.release, record.version.as_deref().unwrap_or_default()),
        };
        let remains: Vec<_> = all().filter(|(_, record)| record.has_moved()).map(state).collect();
        match self.exit {
            Exit::Done => {
                let what = format!("{} changed", count(remains.len(), "release"));
                self.text.parts([
                    (GREEN.bold(), "Done: "),
                    (BOLD, &what),
                    (DIM, &format!("  {:.1}s", time.as_secs_f32())),
                ]);
            }
            Exit::Incomplete => {
                let mut commands = records.iter().flat_map(Record::all_runs).filter_map(|run| run.next.clone());
                let next = commands.next();
                let first = next.as_ref().map(|next| format!("run `{next}`, ")).unwrap_or_default();
                self.text.labelled(RED.bold(), "Failed, and changes remain: ", 2, &some_of(&remains, 20));
                let advice = format!(
                    "mend the cause, {first}then run the same command again, or plan afresh if the plan was saved; it skips what is done"
                );
                self.text.labelled(BOLD, "Next: ", 6, &advice);
                (self.json["remains"], self.json["next"]) = (json!(remains), json!(next));
            }
            Exit::RolledBack => {
                let left = records.iter().flat_map(Record::all_runs).flat_map(|run| &run.findings).count();
                let caveat =
                    if left > 0 { format!(", but see the {} above", count(left, "finding")) } else { String::new() };
                self.text.parts([
                    (YELLOW.bold(), "Failed, and rolled back: "),
                    (PLAIN, &format!("every release is as it was{caveat}")),
                ]);
            }
            _ => self.text.styled(RED.bold(), "Stopped; nothing was changed."),
        }
    }
}

fn exit(records: &[Record]) -> Exit {
    let any =
        |verdicts: &[Verdict]| records.iter().flat_map(Record::all_runs).any(|run| verdicts.contains(&run.verdict));
    match () {
        () if records.iter().all(Record::has_arrived) => Exit::Done,
        () if records.iter().any(Record::has_moved) => Exit::Incomplete,
        () if any(&[Verdict::Done, Verdict::RolledBack]) => Exit::RolledBack,
        () if any(&[Verdict::Blocked]) => Exit::Blocked,
        () => Exit::Error,
    }
}
