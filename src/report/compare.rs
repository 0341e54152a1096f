//! A comparison of two charts.

use serde_json::{Value, json};

use super::findings::findings;
use super::markdown::{Page, Rank};
use super::text::{GREEN, Text, YELLOW};
use super::{Detail, Exit, Report};
use crate::ops::release::compare::Comparison;

impl Report {
    pub fn of_comparison(Comparison { mended, plan }: &Comparison, detail: Detail) -> Self {
        let (mut text, mut page) = (Text::default(), Page::default());
        for [file, from, to] in &mended.moved {
            text.labelled(GREEN.bold(), "Moved ", 2, &format!("{from} to {to} in {file}"));
        }
        mended.left.iter().for_each(|line| text.labelled(YELLOW.bold(), "warning: ", 2, line));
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
                            .with_hint("mend the keys that are named; --write moves those that have a new place"),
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
        let written = mended.moved.iter().map(|[file, key, to]| json!({"file": file, "key": key, "moved_to": to}));
        (report.json["written"], report.json["not_written"]) = (Value::from_iter(written), json!(mended.left));
        Self { text, markdown: Some(page), ..report }
    }
}
