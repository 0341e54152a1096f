//! A plan for a pull request.

use super::Detail;
use super::plan::{changes, circumstances, tally};
use super::text::clean;
use crate::object::Fields;
use crate::plan::Plan;

pub fn plan_markdown(plan: &Plan, detail: Detail) -> String {
    let mut page = format!("### {}\n\n**{}**\n\n", escape(&plan.title), escape(&tally(plan)));
    if !plan.findings.is_empty() {
        page.push_str("| Severity | Code | Finding | Hint |\n|---|---|---|---|\n");
        for finding in &plan.findings {
            let severity = if finding.allowed {
                "allowed".into()
            } else {
                serde_json::json!(finding.severity).text("").to_owned()
            };
            page.push_str(&format!(
                "| {severity} | `{}` | {} | {} |\n",
                finding.code,
                escape(&finding.message),
                escape(&finding.hint)
            ));
        }
        page.push('\n');
    }
    let mut overview = changes(plan, Detail::Short);
    overview.gap();
    overview.append(circumstances(plan));
    page.push_str(&fenced("text", &overview.render(false)));
    let diff = changes(plan, Detail::Diff).render(false);
    if detail == Detail::Diff && !diff.is_empty() {
        let diff: String = diff.lines().map(mark_first).collect();
        page.push_str(&format!("\n<details><summary>Diff</summary>\n\n{}\n</details>\n", fenced("diff", &diff)));
    }
    page
}

/// A diff is coloured by the first character of each line.
fn mark_first(line: &str) -> String {
    let rest = line.trim_start();
    let indent = &line[..line.len() - rest.len()];
    match rest.split_once(' ') {
        Some((mark @ ("+" | "-"), rest)) => format!("{mark}{indent} {rest}\n"),
        Some(("~" | "±" | "»" | "!", rest)) => format!("!{indent} {rest}\n"),
        _ => format!("{line}\n"),
    }
}

/// With a fence that nothing inside can close.
pub fn fenced(language: &str, content: &str) -> String {
    let longest = content.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{content}{fence}\n")
}

fn escape(text: &str) -> String {
    let escape = |c: char| if "\\`*_[]<>|@&~".contains(c) { format!("\\{c}") } else { c.to_string() };
    clean(&text.replace('\n', " ")).chars().map(escape).collect()
}
