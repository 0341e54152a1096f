//! A stack's plan, and the table that closes its run.

use std::time::Duration;

use serde_json::{Value, json};

use super::findings::findings;
use super::markdown::{Page, Rank};
use super::plan::{cluster, cluster_json, plan_json, text_with};
use super::text::{BOLD, CYAN, DIM, GREEN, PLAIN, RED, Text, YELLOW};
use super::{Detail, Exit, Report};
use crate::base::text::{count, some_of};
use crate::cluster::Identity;
use crate::helm::Release;
use crate::object::Fields;
use crate::plan::{Finding, Operation};
use crate::runner::Verdict;
use crate::stack::{ReleasePlan, ReleaseResult, ReleaseRun, StackPlan, VersionStep};

fn is_shown(step: &VersionStep) -> bool {
    step.plan.has_changes() || !step.plan.findings.is_empty()
}

fn later(step: &VersionStep) -> Option<String> {
    step.later.as_ref().map(|later| format!("this step can only be planned when its turn comes: {}", later.why))
}

fn steps(planned: &ReleasePlan, detail: Detail) -> Text {
    let mut text = Text::default();
    for (number, step) in planned.steps.iter().enumerate().filter(|(_, step)| is_shown(step)) {
        text.gap();
        if number == 0 {
            text.append(text_with(&step.plan, detail, Text::default()));
        } else {
            text.styled(BOLD, format!("Then {}: {}", planned.release, step.plan.title));
            text.append(findings(&step.plan.findings));
        }
        let caveat = if number == 0 { "; the above is a forecast" } else { "" };
        later(step).into_iter().for_each(|why| text.labelled(CYAN, "Later   ", 8, &format!("{why}{caveat}")));
    }
    text
}

fn action(planned: &ReleasePlan) -> &'static str {
    match &planned.from {
        _ if planned.is_blocked() => "blocked",
        _ if !planned.has_changes() => "skip",
        _ if planned.steps[0].plan.operation == Operation::Rollback => "rollback",
        Some(_) => "upgrade",
        None => "install",
    }
}

fn table(stack: &StackPlan) -> Text {
    let row = |planned: &ReleasePlan| {
        let versions: Vec<_> =
            planned.from.iter().chain(planned.steps.iter().map(|step| &step.version)).cloned().collect();
        let versions = if planned.has_changes() { versions.join(" → ") } else { planned.target().into() };
        let after = some_of(planned.after.iter().map(|release| &release.name), 5);
        vec![planned.release.to_string(), versions, action(planned).into(), after]
    };
    let refused =
        stack.refused.iter().map(|(release, _)| [&release.to_string(), "-", "error", ""].map(String::from).into());
    let unchecked =
        stack.unchecked.iter().map(|release| [&release.to_string(), "-", "not checked", ""].map(String::from).into());
    let rows: Vec<_> = stack.releases.iter().map(row).chain(refused).chain(unchecked).collect();
    if rows.is_empty() { Text::default() } else { Text::table(&["RELEASE", "VERSIONS", "ACTION", "AFTER"], rows) }
}

fn verdict(stack: &StackPlan) -> Text {
    let mut text = Text::default();
    let all_steps = || stack.releases.iter().flat_map(|planned| &planned.steps);
    let steps = all_steps().filter(|step| step.plan.has_changes()).count();
    let mut tally = match stack.releases.iter().filter(|planned| planned.has_changes()).count() {
        0 if !stack.refused.is_empty() || !stack.unchecked.is_empty() => {
            "Stack: no changes in what could be planned".into()
        }
        0 => "Stack: no changes".into(),
        changing => format!("Stack: {} in {}", count(steps, "step"), count(changing, "release")),
    };
    if !stack.unchecked.is_empty() {
        tally += &format!("; {} not checked", count(stack.unchecked.len(), "release"));
    }
    match all_steps().filter(|step| step.later.is_some()).count() {
        0 => tally.push('.'),
        later => tally += &format!("; {later} planned only later, when a blocker can still come up."),
    }
    match stack.findings().filter(|finding| finding.blocks()).count() {
        _ if !stack.refused.is_empty() => {
            let refused = count(stack.refused.len(), "release");
            text.styled(RED.bold(), format!("{tally} {refused} cannot be planned; nothing was changed."))
        }
        0 => text.styled(BOLD, tally),
        blockers => {
            text.styled(RED.bold(), format!("{tally} Stopped by {}; nothing was changed.", count(blockers, "blocker")))
        }
    }
    text
}

fn release_json(planned: &ReleasePlan) -> Value {
    let step = |step: &VersionStep| {
        let mut json = plan_json(&step.plan);
        json["version"] = json!(step.version);
        json["planned_later"] = json!(step.later.as_ref().map(|later| &later.why));
        json
    };
    json!({
        "name": planned.release.name, "namespace": planned.release.namespace, "from": planned.from, "to": planned.target(),
        "action": action(planned), "after": planned.after.iter().map(ToString::to_string).collect::<Vec<_>>(),
        "steps": planned.steps.iter().map(step).collect::<Vec<_>>(),
    })
}

fn refused_json((release, error): &(Release, crate::Error)) -> Value {
    let error = Report::failure(Exit::Error, error).json["error"].take();
    json!({"name": release.name, "namespace": release.namespace, "action": "error", "error": error, "after": [], "steps": []})
}

fn unchecked_json(release: &Release) -> Value {
    json!({"name": release.name, "namespace": release.namespace, "action": "not-checked", "after": [], "steps": []})
}

fn of_release<'a>(planned: &'a ReleasePlan, found: impl Iterator<Item = &'a Finding>) -> impl Iterator<Item = Value> {
    found.map(|finding| {
        let mut finding = json!(finding);
        finding["release"] = planned.release.to_string().into();
        finding
    })
}

impl Report {
    pub fn of_stack(stack: &StackPlan, detail: Detail) -> Self {
        let identity = stack
            .releases
            .iter()
            .flat_map(|it| &it.steps)
            .map(|step| step.plan.cluster.clone())
            .next()
            .unwrap_or_default();
        let identity = Identity { context: identity.context.or(stack.context.clone()), ..identity };
        let (mut text, mut markdown) = (cluster(&identity), Page::default());
        text.append(verdict(stack));
        for planned in &stack.releases {
            for it in planned.steps.iter().flat_map(|step| &step.plan.findings).filter(|it| it.blocks()).take(5) {
                text.labelled(
                    RED.bold(),
                    &format!("blocker[{}] ", it.code),
                    2,
                    &format!("{}: {}", planned.release, it.message),
                );
            }
        }
        text.gap();
        text.append(table(stack));
        text.gap();
        stack.remarks.iter().for_each(|remark| text.row("Also", remark));
        markdown.text(Rank::Heading, &text);
        let mut complaint = Text::default();
        stack.refused.iter().for_each(|(_, error)| complaint.append(Self::failure(Exit::Error, error).complaint));
        markdown.text(Rank::Blockers, &complaint);
        markdown.findings(Rank::Findings, &stack.findings);
        text.append(findings(&stack.findings));
        let mut found: Vec<_> = stack.findings.iter().map(|finding| json!(finding)).collect();
        for planned in &stack.releases {
            text.append(steps(planned, detail));
            text.gap();
            found.extend(of_release(planned, planned.steps.iter().flat_map(|step| &step.plan.findings)));
            for step in planned.steps.iter().filter(|step| is_shown(step)) {
                markdown.plan(&step.plan, detail, Text::default());
                later(step).into_iter().for_each(|why| markdown.text(Rank::Summary, &Text::of(why)));
            }
        }
        if stack.releases.iter().flat_map(|it| &it.steps).any(is_shown) {
            text.append(verdict(stack));
        }
        let releases: Vec<_> = stack
            .releases
            .iter()
            .map(release_json)
            .chain(stack.refused.iter().map(refused_json))
            .chain(stack.unchecked.iter().map(unchecked_json))
            .collect();
        let mut json = json!({"cluster": cluster_json(&identity), "releases": releases, "has_changes": stack.has_changes(), "findings": found});
        let exit = match stack.error() {
            Some(error) => {
                json["error"] = Self::failure(Exit::Error, &error).json["error"].take();
                Exit::Error
            }
            None if stack.is_blocked() => Exit::Blocked,
            None => Exit::Done,
        };
        Self { exit, complaint, markdown: Some(markdown), ..Self::new(text, json) }
    }

    pub fn of_stack_run(stack: &StackPlan, records: &[ReleaseRun], time: Duration) -> Self {
        let mut report =
            Self { exit: exit(records), ..Self::new(Text::of(""), Self::of_stack(stack, Detail::Short).json) };
        let (mut rows, mut found) = (Vec::new(), report.json.items("/findings").to_vec());
        for (at, (planned, record)) in stack.releases.iter().zip(records).enumerate() {
            let runs: Vec<_> = record.all_runs().map(|run| Self::of_outcome(run).document()).collect();
            let ids: Vec<_> = record.all_runs().filter_map(|run| run.id.as_deref()).collect();
            let patch = json!({"result": record.result, "version": record.version, "runs": runs, "id": ids.last()});
            json_patch::merge(&mut report.json["releases"][at], &patch);
            found.extend(of_release(
                planned,
                record.findings.iter().chain(record.all_runs().flat_map(|run| &run.findings)),
            ));
            let version = |version: &Option<String>| version.clone().unwrap_or_else(|| "-".into());
            let (result, backup) = (json!(record.result).text("").replace('-', " "), ids.first().unwrap_or(&"-"));
            rows.push(vec![
                planned.release.to_string(),
                version(&planned.from),
                planned.target().into(),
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
        if let Some(folder) =
            records.iter().flat_map(ReleaseRun::all_runs).find_map(|run| run.backup.as_ref()?.parent())
        {
            report.text.line(format!("Backups: {}", folder.display()));
            report.json["backup"] = folder.to_string_lossy().into();
        }
        report.conclude(stack, records, time);
        report
    }

    fn conclude(&mut self, stack: &StackPlan, records: &[ReleaseRun], time: Duration) {
        let all = || stack.releases.iter().zip(records);
        if let Some((planned, error)) =
            all().find_map(|(planned, it)| Some((planned, it.all_runs().find_map(|run| run.error.as_ref())?)))
        {
            self.json["error"] = json!({"message": format!("{}: {error}", planned.release), "hint": error.hint()});
        }
        let state = |(planned, record): (&ReleasePlan, &ReleaseRun)| match record.result {
            ReleaseResult::Incomplete => format!("{} is between two versions", planned.release),
            _ => format!("{} is at {}", planned.release, record.version.as_deref().unwrap_or_default()),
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
                let mut commands = records.iter().flat_map(ReleaseRun::all_runs).filter_map(|run| run.next.clone());
                let next = commands.next();
                let first = next.as_ref().map(|next| format!("run `{next}`, ")).unwrap_or_default();
                self.text.labelled(RED.bold(), "Failed, and changes remain: ", 2, &some_of(&remains, 20));
                let advice = format!(
                    "fix the cause, {first}then run the same command again, or plan again if the plan was saved; it skips what is done"
                );
                let has_lost_data = records.iter().flat_map(ReleaseRun::all_runs).any(|run| run.has_lost_data);
                self.text.labelled(BOLD, "Next: ", 6, if has_lost_data { super::run::AFTER_A_LOSS } else { &advice });
                (self.json["remains"], self.json["next"]) = (json!(remains), json!(next));
            }
            Exit::RolledBack => {
                let left = records.iter().flat_map(ReleaseRun::all_runs).flat_map(|run| &run.findings).count();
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

fn exit(records: &[ReleaseRun]) -> Exit {
    let any =
        |verdicts: &[Verdict]| records.iter().flat_map(ReleaseRun::all_runs).any(|run| verdicts.contains(&run.verdict));
    match () {
        () if records.iter().all(ReleaseRun::has_arrived) => Exit::Done,
        () if records.iter().any(ReleaseRun::has_moved) => Exit::Incomplete,
        () if any(&[Verdict::Done, Verdict::RolledBack]) => Exit::RolledBack,
        () if any(&[Verdict::Blocked]) => Exit::Blocked,
        () => Exit::Error,
    }
}
