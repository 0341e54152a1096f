//! `chartup completions` and `chartup man`

use std::path::Path;

use clap_mangen::Man;
use serde_json::json;

use crate::report::{Report, Text};
use crate::{Error, Result};

pub fn completions(mut command: clap::Command, shell: clap_complete::Shell) -> Report {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "chartup", &mut script);
    Report::verbatim("script", String::from_utf8_lossy(&script).into_owned())
}

pub fn man(command: clap::Command, folder: Option<&Path>) -> Result<Report> {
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

fn write_pages(command: &clap::Command, folder: &Path) -> std::io::Result<()> {
    command.get_subcommands().try_for_each(|command| write_pages(command, folder))?;
    std::fs::write(folder.join(Man::new(command.clone()).get_filename()), page(command))
}

/// Examples are not filled or hyphenated, so that they can be pasted.
fn page(command: &clap::Command) -> String {
    let mut page = Vec::new();
    Man::new(command.clone()).render(&mut page).expect("memory takes every write");
    let page = String::from_utf8_lossy(&page).replace(".SH VERSION\n", ".fi\n.SH VERSION\n");
    page.replace(".SH EXTRA\n", ".SH EXAMPLES\n.nf\n").replace("\nExamples:\n", "\n").replace("\nExample:\n", "\n")
}
