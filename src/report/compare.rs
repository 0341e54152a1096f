//! A comparison of two charts.

use serde_json::{Value, json};

use super::findings::findings;
use super::markdown::{Page, Rank};
use super::text::{GREEN, Text, YELLOW};
use super::{Detail, Exit, Report};
use crate::Result;
use crate::helm::Release;
use crate::object::Fields;
use crate::ops::release::compare::Comparison;

impl Report {
    /// Those of a stack's releases as one, with the worst exit code.
    pub fn of_comparisons(all: &[(Release, Result<Comparison>)], detail: Detail) -> Self {
        let (mut whole, mut page) = (Self::new(Text::default(), json!({})), Page::default());
        let (mut releases, mut found) = (Vec::new(), Vec::new());
        for (release, comparison) in all {
            let report = match comparison {
                Ok(comparison) => Self::of_comparison(comparison, detail),
                Err(error) => Self::failure(Exit::Error, error),
            };
            let mut json = report.document();
            (json["name"], json["namespace"]) = (json!(release.name), json!(release.namespace));
            for mut finding in json.items("/findings").iter().cloned() {
                finding["release"] = release.to_string().into();
                found.push(finding);
            }
            releases.push(json);
            if whole.exit != Exit::Error && report.exit != Exit::Done {
                whole.exit = report.exit;
            }
            let heading = Text::heading(format!("Release {release}"));
            page.text(Rank::Heading, &heading);
            match report.markdown {
                Some(own) => page.append(own),
                None => page.text(Rank::Blockers, &report.complaint),
            }
            whole.text.gap();
            [heading, report.text, report.complaint].into_iter().for_each(|text| whole.text.append(text));
        }
        let has_changes = releases.iter().any(|release| release.flag("/has_changes"));
        let json = json!({"releases": releases, "findings": found, "has_changes": has_changes});
        Self { json, markdown: Some(page), ..whole }
    }

    pub fn of_comparison(Comparison { rewritten, plan }: &Comparison, detail: Detail) -> Self {
        let (mut text, mut page) = (Text::default(), Page::default());
        for [file, from, to] in &rewritten.moved {
            text.labelled(GREEN.bold(), "Moved ", 2, &format!("{from} to {to} in {file}"));
        }
        rewritten.left.iter().for_each(|line| text.labelled(YELLOW.bold(), "warning: ", 2, line));
        page.text(Rank::Summary, &text);
        text.gap();
        let mut report = match plan {
            Ok(plan) => {
                page.plan(plan, detail, Text::default());
                Self::of_plan(plan, detail)
            }
            Err(refusal) => {
                // The findings say what to do.
                let error =
                    match refusal.findings.iter().any(|it| {
                        it.key.is_some() && refusal.error.hint().is_some_and(|hint| hint.contains(&it.message))
                    }) {
                        true => refusal
                            .error
                            .clone()
                            .with_hint("fix the keys that are named; --write moves those that have a new place"),
                        false => refusal.error.clone(),
                    };
                let mut report = Self { text: findings(&refusal.findings), ..Self::failure(Exit::Error, &error) };
                (report.json["findings"], report.json["keys"]) = (json!(refusal.findings), json!(refusal.keys));
                page.text(Rank::Blockers, &report.complaint);
                page.findings(Rank::Findings, &refusal.findings);
                report
            }
        };
        text.append(report.text);
        let written = rewritten.moved.iter().map(|[file, key, to]| json!({"file": file, "key": key, "moved_to": to}));
        (report.json["written"], report.json["not_written"]) = (Value::from_iter(written), json!(rewritten.left));
        Self { text, markdown: Some(page), ..report }
    }
}
