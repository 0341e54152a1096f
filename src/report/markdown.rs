//! A plan for a pull request. It fits into one comment, and what is cut to that end is what matters least.

use super::findings::{folded, weight};
use super::plan::{cluster, tally};
use super::text::{Text, clean};
use super::{Detail, diff, summary};
use crate::base::text::{count, shorten};
use crate::plan::{Finding, Plan, Severity};

/// GitHub takes 65,536 characters. The rest is for what a job puts around it.
const LONGEST: usize = 60_000;
const LONGEST_LINE: usize = 1500;
/// For the line that says how much of a block is left out.
const CUT_NOTE: usize = 40;
const FOOTER: &str = "\n*Cut to fit a comment. The text and JSON forms have the rest.*\n";

/// In the order in which blocks get their room.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Heading,
    Blockers,
    Summary,
    Findings,
    UpgradeNotes,
    Diff,
}

/// Lines between a start and an end that stay, so that it is valid wherever it is cut.
struct Block {
    rank: Rank,
    start: String,
    lines: Vec<String>,
    end: String,
}

#[derive(Default)]
pub struct Page(Vec<Block>);

impl Page {
    pub fn of_plan(plan: &Plan, detail: Detail) -> Self {
        let mut page = Self::default();
        page.plan(plan, detail, cluster(&plan.cluster));
        page
    }

    pub fn plan(&mut self, plan: &Plan, detail: Detail, cluster: Text) {
        let cluster: String = cluster.render(false).lines().map(|line| format!("{}\n\n", escape(line))).collect();
        self.heading(format!("### {}\n\n{cluster}**{}**", escape(&plan.title), escape(&tally(plan))));
        let (blockers, others): (Vec<_>, Vec<_>) =
            folded(&plan.findings).into_iter().partition(|it| it.severity == Severity::Blocker);
        self.findings(Rank::Blockers, &blockers);
        let mut overview = Text::default();
        for part in [summary::changes(plan), summary::chart(plan), summary::circumstances(plan)] {
            overview.section(part);
        }
        self.text(Rank::Summary, &overview);
        self.findings(Rank::Findings, &others);
        if detail == Detail::Diff {
            self.fenced(
                Rank::UpgradeNotes,
                Some("The chart's upgrade notes"),
                "text",
                lines(&summary::upgrade_notes(plan)),
            );
            self.fenced(Rank::Diff, Some("Diff"), "diff", diff::all(plan).diff_lines());
        }
    }

    pub fn append(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    fn heading(&mut self, markdown: String) {
        self.0.push(Block { rank: Rank::Heading, start: markdown + "\n", lines: Vec::new(), end: "\n".into() });
    }

    pub fn text(&mut self, rank: Rank, text: &Text) {
        self.fenced(rank, None, "text", lines(text));
    }

    pub fn findings(&mut self, rank: Rank, findings: &[Finding]) {
        let row = |it: &Finding| {
            format!("| {} | `{}` | {} | {} |", weight(it), it.code, escape(&it.message), with_code(&it.hint))
        };
        if !findings.is_empty() {
            let start = "| Severity | Code | Finding | Hint |\n|---|---|---|---|\n".into();
            self.0.push(Block { rank, start, lines: findings.iter().map(row).collect(), end: "\n".into() });
        }
    }

    /// With a fence that nothing inside can close.
    fn fenced(&mut self, rank: Rank, folded_under: Option<&str>, language: &str, lines: Vec<String>) {
        let lines: Vec<_> = lines.iter().map(|line| shorten(line, LONGEST_LINE)).collect();
        let longest = lines.iter().flat_map(|line| line.split(|c| c != '`')).map(str::len).max().unwrap_or(0);
        let fence = "`".repeat(longest.max(2) + 1);
        let (start, end) = match folded_under {
            Some(title) => (
                format!("<details><summary>{title}</summary>\n\n{fence}{language}\n"),
                format!("{fence}\n\n</details>\n\n"),
            ),
            None => (format!("{fence}{language}\n"), format!("{fence}\n\n")),
        };
        if !lines.is_empty() {
            self.0.push(Block { rank, start, lines, end });
        }
    }

    pub fn render(&self) -> String {
        let mut order: Vec<_> = self.0.iter().enumerate().collect();
        order.sort_by_key(|(_, block)| (block.rank, block.size()));
        let (mut texts, mut room) = (vec![String::new(); self.0.len()], LONGEST - FOOTER.len());
        for (place, (at, block)) in order.iter().enumerate() {
            // Blocks of one rank share alike, and leave a third to those after them.
            let (peers, later): (Vec<&(usize, &Block)>, Vec<_>) =
                order[place..].iter().partition(|(_, other)| other.rank == block.rank);
            let kept = later.iter().map(|(_, other)| other.size()).sum::<usize>().min(room / 3);
            texts[*at] = block.within((room - kept) / peers.len());
            room -= texts[*at].len();
        }
        let is_cut = self.0.iter().zip(&texts).any(|(block, text)| block.size() != text.len());
        format!("{}\n{}", texts.concat().trim_end(), if is_cut { FOOTER } else { "" })
    }
}

impl Block {
    fn size(&self) -> usize {
        self.start.len() + self.lines.iter().map(|line| line.len() + 1).sum::<usize>() + self.end.len()
    }

    fn within(&self, room: usize) -> String {
        let (mut text, is_whole) = (self.start.clone(), self.size() <= room);
        let Some(most) =
            room.checked_sub(self.end.len() + if is_whole { 0 } else { CUT_NOTE }).filter(|most| *most >= text.len())
        else {
            return String::new();
        };
        for (number, line) in self.lines.iter().enumerate() {
            if text.len() + line.len() >= most {
                text += &format!("… and {}\n", count(self.lines.len() - number, "more line"));
                break;
            }
            text.extend([line, "\n"]);
        }
        text + &self.end
    }
}

fn lines(text: &Text) -> Vec<String> {
    text.render(false).lines().map(Into::into).collect()
}

/// What a hint has between backticks stays code.
fn with_code(text: &str) -> String {
    let text = shorten(text, LONGEST_LINE);
    let parts: Vec<_> = text.split('`').collect();
    if parts.len() % 2 == 0 || parts.iter().any(|part| part.contains(['|', '\n'])) || text.contains("``") {
        return escape(&text);
    }
    parts
        .iter()
        .enumerate()
        .map(|(at, part)| if at % 2 == 1 { format!("`{}`", clean(part)) } else { escape(part) })
        .collect()
}

fn escape(text: &str) -> String {
    let escape = |c: char| if "\\`*_[]<>|@&~$#".contains(c) { format!("\\{c}") } else { c.to_string() };
    clean(&shorten(text, LONGEST_LINE).replace('\n', " ")).chars().map(escape).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::Code;

    #[test]
    fn a_page_that_is_too_long_loses_diffs_first_and_stays_valid() {
        for releases in [1, 5, 40] {
            let mut page = Page::default();
            for release in 0..releases {
                page.heading(format!("### {release}"));
                page.findings(Rank::Blockers, &[Finding::new(Code::DataDeleted, format!("claim {release} | é"), "")]);
                page.fenced(Rank::Diff, Some("Diff"), "diff", vec![format!("+ ``` {}", "é".repeat(70)); 2000]);
            }
            let text = page.render();
            assert!((LONGEST * 9 / 10..=LONGEST).contains(&text.len()) && text.ends_with(FOOTER), "{}", text.len());
            for part in ["data-deleted", "````diff\n+", "more lines\n````\n\n</details>"] {
                assert_eq!(text.matches(part).count(), releases, "{part}");
            }
        }
    }
}
