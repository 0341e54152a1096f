//! `chartup completions` and `chartup man`

use std::path::Path;

use serde_json::json;

use super::output::{Report, Text};
use crate::{Error, Result};

pub fn completions(mut command: clap::Command, shell: clap_complete::Shell) -> Report {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "chartup", &mut script);
    Report::verbatim("script", String::from_utf8_lossy(&script).into_owned())
}

pub fn man(command: clap::Command, folder: Option<&Path>) -> Result<Report> {
    let Some(folder) = folder else {
        let mut page = Vec::new();
        clap_mangen::Man::new(command).render(&mut page).map_err(|cause| Error::new(cause.to_string()))?;
        return Ok(Report::verbatim("page", String::from_utf8_lossy(&page).into_owned()));
    };
    let written = std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(command, folder));
    written.map_err(|cause| Error::file("write to", folder, cause).with_hint("name another folder with --out"))?;
    Ok(Report::new(
        Text::of(format!("Wrote the man pages to {}.", folder.display())),
        json!({"folder": folder.to_string_lossy()}),
    ))
}
