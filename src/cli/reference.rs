//! The list of commands in the help, `chartup completions` and `chartup man`

use std::path::Path;

use clap::{Arg, Command};
use clap_mangen::Man;
use serde_json::json;

use crate::report::{Report, Text};
use crate::{Error, Result};

const JOBS: [(&str, &[&str]); 6] = [
    ("Upgrade", &["plan", "execute", "compare", "show", "rollback", "recover", "helm"]),
    ("Back up", &["backup", "restore"]),
    ("Move", &["adopt", "migrate", "undo"]),
    ("Stacks and clusters", &["init", "outdated", "cluster"]),
    ("Look", &["list", "history", "values", "template"]),
    ("Set up", &["completions", "man"]),
];

/// With its commands listed by job.
pub fn by_job(command: Command) -> Command {
    let width = super::session::number_in("COLUMNS").unwrap_or_else(crate::report::text::width);
    let layout = textwrap::Options::new(width.min(120)).subsequent_indent("               ");
    let mut list = String::new();
    for (job, names) in JOBS {
        list += &format!("{job}:\n");
        for found in names.iter().filter_map(|name| command.find_subcommand(name)) {
            let line = format!("  {:13}{}", found.get_name(), found.get_about().unwrap_or_default());
            list += &(textwrap::fill(&line, &layout) + "\n");
        }
        list.push('\n');
    }
    command.help_template(format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n{list}Global options:\n{{options}}{{after-help}}"
    ))
}

/// Only what completions need of the flags that the help shows.
fn without_hidden(command: &'static Command) -> Command {
    let copy = |arg: &'static Arg| {
        let copy = arg.get_long().into_iter().fold(Arg::new(arg.get_id()), Arg::long);
        let copy = copy
            .short(arg.get_short())
            .help(arg.get_help().cloned().unwrap_or_default())
            .global(arg.is_global_set())
            .action(arg.get_action().clone());
        if arg.get_action().takes_values() {
            copy.value_parser(arg.get_value_parser().clone()).value_hint(arg.get_value_hint())
        } else {
            copy
        }
    };
    Command::new(command.get_name())
        .about(command.get_about().cloned().unwrap_or_default())
        .args(command.get_arguments().filter(|arg| !arg.is_hide_set()).map(copy))
        .subcommands(command.get_subcommands().map(without_hidden))
}

pub fn completions(command: Command, shell: clap_complete::Shell) -> Report {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut without_hidden(Box::leak(command.into())), "chartup", &mut script);
    Report::verbatim("script", String::from_utf8_lossy(&script).into_owned())
}

pub fn man(command: Command, folder: Option<&Path>) -> Result<Report> {
    let mut command = command.disable_help_subcommand(true);
    command.build();
    let Some(folder) = folder else { return Ok(Report::verbatim("page", page(&command))) };
    let written = std::fs::create_dir_all(folder).and_then(|()| write_pages(&command, folder));
    written.map_err(|cause| Error::file("write to", folder, cause).with_hint("name another folder with --out"))?;
    Ok(Report::new(
        Text::of(format!("Wrote the man pages to {}.", folder.display())),
        json!({"folder": folder.to_string_lossy()}),
    ))
}

fn write_pages(command: &Command, folder: &Path) -> std::io::Result<()> {
    command.get_subcommands().try_for_each(|command| write_pages(command, folder))?;
    std::fs::write(folder.join(Man::new(command.clone()).get_filename()), page(command))
}

/// Examples are not filled or hyphenated, so that they can be pasted.
fn page(command: &Command) -> String {
    let mut page = Vec::new();
    Man::new(command.clone()).render(&mut page).expect("memory takes every write");
    let page = String::from_utf8_lossy(&page).replace(".SH VERSION\n", ".fi\n.SH VERSION\n");
    page.replace(".SH EXTRA\n", ".SH EXAMPLES\n.nf\n").replace("\nExamples:\n", "\n").replace("\nExample:\n", "\n")
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::super::Cli;
    use super::*;

    #[test]
    fn every_command_has_its_job() {
        let mut listed = JOBS.map(|(_, names)| names).concat();
        let command = Cli::command();
        let mut all = Vec::from_iter(command.get_subcommands().map(Command::get_name));
        listed.sort();
        all.sort();
        assert_eq!(listed, all);
    }

    #[test]
    fn completions_offer_no_hidden_flag() {
        for shell in [clap_complete::Shell::Bash, clap_complete::Shell::Zsh, clap_complete::Shell::Fish] {
            let script = completions(Cli::command(), shell).json.to_string();
            assert!(script.contains("crd-policy") && script.contains("markdown") && !script.contains("recreate-pods"));
        }
    }
}
