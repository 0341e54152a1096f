//! Whatever works with Helm: its flags, its releases, and the stand-in under its name.

mod flags;
mod helmfile;
mod releases;
mod stand_in;

use std::process::Command;

use xtask::lab::Helm;

use crate::site::{Ran, Site};

/// `chartup helm`, before this Helm.
fn command(site: &Site, helm: Helm, line: &str) -> Command {
    let mut command = site.command(&format!("helm {line}"));
    command.env("CHARTUP_HELM", site.lab.tools().dir().join(helm.program())).env("PATH", "/usr/bin:/bin");
    command
}

fn stand_in(site: &Site, helm: Helm, line: &str) -> Ran {
    Ran::of(command(site, helm, line))
}
