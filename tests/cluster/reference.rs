//! The manual stays in step with the program.

use std::fs;
use std::path::Path;
use std::process::Command;

use clap::ValueEnum;

fn help(command: &[&str]) -> String {
    let output = Command::new(env!("CARGO_BIN_EXE_chartup")).env_clear().args(command).arg("--help").output().unwrap();
    String::from_utf8(output.stdout).unwrap().lines().map(|line| format!("{}\n", line.trim_end())).collect()
}

fn describe(command: &[&str], page: &mut String) {
    let text = help(command);
    assert!(text.contains("Example"), "`chartup {}` has no example", command.join(" "));
    let examples: Vec<_> =
        text.lines().skip_while(|it| !it.starts_with("Example")).take_while(|it| !it.is_empty()).collect();
    let is_whole = |pair: &[&str]| pair[1].starts_with("  ") || pair[0].ends_with('\\');
    assert!(examples.windows(2).all(is_whole), "an example is wrapped, and so cannot be pasted: {examples:?}");
    // The global options are the same everywhere, so only the first section has them.
    let is_shown = |section: &&str| command.is_empty() || !section.starts_with("Global options:");
    let sections = regex::Regex::new(r"\n\n(\S)").unwrap().replace_all(&text, "\0$1");
    let shown: Vec<_> = sections.split('\0').filter(is_shown).map(|section| section.replace("\n\n", "\n")).collect();
    page.push_str(&format!(
        "\n## {}\n\n```text\n{}```\n",
        [&["chartup"], command].concat().join(" "),
        shown.join("\n\n")
    ));
    let listed = text.split_once("\nUsage: ").unwrap().1.split("ptions:\n").next().unwrap();
    let name = regex::Regex::new(r"(?m)^  ([a-z]+)  ").unwrap();
    for name in name.captures_iter(listed).map(|it| it.get(1).unwrap().as_str()).filter(|name| *name != "help") {
        describe(&[command, &[name]].concat(), page);
    }
}

#[test]
fn the_command_reference_is_the_help() {
    let mut page = String::from("# Commands\n\nThis page is made from `--help`.\n");
    describe(&[], &mut page);
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/commands.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, &page).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == page, "run `UPDATE_DOCS=1 cargo test reference`");
}

#[test]
fn every_finding_is_documented() {
    for code in chartup::Code::value_variants() {
        assert!(include_str!("../../docs/findings.md").contains(&format!("| `{code}` |")), "{code}");
    }
}
