//! `chartup helm`, or the binary under the name `chartup-helm`: three of Helm's commands are ours, and the rest is Helm's.

mod diff;
mod real;
mod rollback;
mod status;
mod upgrade;

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::ExitCode;

use clap::{Args, Command, FromArgMatches};

use super::global_args::Global;
use super::helm_args::FolderArgs;
use super::session::Session;
use super::words;
use crate::plan::{Finding, Plan};
use crate::report::{Detail, Exit, Format, Report, Text, plan_text};
use crate::{Error, Result};

/// The words that are meant for Helm, if the command line is.
pub fn words_for_helm(line: &[OsString]) -> Option<Vec<OsString>> {
    let (program, words) = line.split_first()?;
    if is_helms_name(program) {
        return Some(words.to_vec());
    }
    let at = *positions(words).first().filter(|at| words[**at] == "helm")?;
    // That help is about the stand-in.
    Some([&words[..at], &words[at + 1..]].concat())
        .filter(|words| !(words.len() == 1 && (words[0] == "--help" || words[0] == "-h")))
}

fn is_helms_name(program: &OsStr) -> bool {
    Path::new(program).file_name().is_some_and(|name| name == "chartup-helm" || name == "helm")
}

/// Helm's global flags may stand before its command.
fn positions(words: &[OsString]) -> Vec<usize> {
    words::positions(&FolderArgs::augment_args(Global::augment_args(Command::new(""))), words)
}

pub fn main(mut words: Vec<OsString>) -> ExitCode {
    let places = positions(&words);
    let word = |number: usize| places.get(number).and_then(|at| words[*at].to_str());
    let (length, run): (_, fn(_) -> _) = match (word(0), word(1)) {
        (Some("upgrade"), _) => (1, |words| start("upgrade", words, |it| it, upgrade::run)),
        (Some("rollback"), _) => (1, |words| start("rollback", words, |it| it, rollback::run)),
        (Some("diff"), Some("upgrade")) => {
            (2, |words| start("diff upgrade", words, diff::with_its_own_flags, diff::run))
        }
        _ => return end(Report::failure(Exit::Error, &real::become_helm(&words))),
    };
    places[..length].iter().rev().for_each(|at| drop(words.remove(*at)));
    run(words)
}

fn start<A: Args>(
    name: &str,
    words: Vec<OsString>,
    adjust: fn(Command) -> Command,
    run: impl AsyncFnOnce(A, &Session) -> Result<Report>,
) -> ExitCode {
    let command = Command::new("chartup-helm").bin_name(format!("chartup-helm {name}")).max_term_width(120);
    let parsed = words::parse(adjust(A::augment_args(Global::augment_args(command))), words)
        .and_then(|matches| Ok((A::from_arg_matches(&matches)?, Global::from_arg_matches(&matches)?)));
    match parsed {
        Ok((args, mut global)) => {
            global.stands_in = true;
            end(super::with_session(global, async |session| run(args, session).await))
        }
        Err(error) => {
            let _ = error.print();
            u8::from(error.use_stderr()).into()
        }
    }
}

/// Helm has one exit code for all failures, and its diff plugin has 2 for changes.
fn end(mut report: Report) -> ExitCode {
    let exit = report.exit;
    report.exit = if exit == Exit::Changes { Exit::Done } else { exit };
    if !matches!(exit, Exit::Done | Exit::Changes) {
        // A failure prints nothing on stdout.
        report.complaint.append(std::mem::take(&mut report.text));
        report.exit = Exit::Error;
    }
    match report.print(Format::Text) {
        code if code == ExitCode::SUCCESS && exit == Exit::Changes => 2.into(),
        code => code,
    }
}

/// Shows the plan on stderr and, unless it is blocked or only to be shown, runs it. Helm never asks.
async fn carry_out(
    cluster: &crate::cluster::Cluster,
    plan: &Plan,
    is_dry_run: bool,
    session: &Session,
) -> Result<Report> {
    plan_text(plan, Detail::Short).eprint();
    if let Some(error) = blocked(plan.findings()) {
        return Err(error);
    }
    if is_dry_run {
        return Ok(Report::new(Text::default(), serde_json::json!({})));
    }
    let mut report = session.run(cluster, plan).await?;
    report.text = match report.json["backup"].as_str() {
        Some(backup) if report.exit == Exit::Done => Text::of(format!("Backup: {backup}")),
        _ => report.text,
    };
    report.complaint.append(std::mem::take(&mut report.text));
    Ok(report)
}

fn blocked(findings: &[Finding]) -> Option<Error> {
    let blockers: Vec<_> = findings.iter().filter(|finding| finding.blocks()).collect();
    let first = blockers.first()?;
    // Scripts look for Helm's words, to try again or to roll back.
    if first.code == crate::plan::Code::ReleaseLocked {
        return Some(Error::new("another operation (install/upgrade/rollback) is in progress").with_hint(&first.hint));
    }
    let narrow = |it: &&Finding| match it.objects.len() {
        1..=4 => it.objects.iter().map(|object| format!("{}={object}", it.code)).collect(),
        _ => vec![it.code.to_string()],
    };
    let waivers = Vec::from_iter(std::collections::BTreeSet::from_iter(blockers.iter().flat_map(narrow))).join(",");
    let hint = format!("where a blocker names --allow, CHARTUP_ALLOW={waivers} does the same");
    Some(Error::new(&first.message).with_hint(hint))
}

/// Ends a failure with the line that Helm would print. `lead` is as in `UPGRADE FAILED: `.
fn in_helms_words(result: Result<Report>, lead: &str) -> Report {
    match result {
        Ok(report) if report.exit == Exit::Done => report,
        Ok(mut report) => {
            let cause = report.json["error"]["message"].as_str().unwrap_or("see above");
            let end = if report.exit == Exit::RolledBack { ", and it has been rolled back" } else { "" };
            report.complaint.line(format!("Error: {lead}{}{end}", cause.lines().next().unwrap_or_default()));
            report
        }
        Err(error) => {
            let mut report = Report { exit: Exit::Error, ..Report::new(Text::default(), serde_json::json!({})) };
            format!("Error: {lead}{error}").lines().for_each(|line| report.complaint.line(line));
            error.hint().into_iter().for_each(|hint| report.complaint.line(format!("hint: {hint}")));
            report
        }
    }
}
