//! Builds and runs the project's own binary and tests.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xtask::lab::Lab;

pub const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

pub fn cargo() -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(ROOT);
    // Build scripts watch these, and would run again because `cargo run` has set them for us.
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
            cargo.env_remove(name);
        }
    }
    cargo
}

pub fn build_chartup(release: bool) -> Result<PathBuf> {
    let mut build = cargo();
    build
        .args(["build", "--bin", "chartup", "--message-format", "json-render-diagnostics"])
        .args(release.then_some("--release"));
    let built = build.stderr(Stdio::inherit()).output()?;
    ensure!(built.status.success(), "cannot build chartup");
    let messages =
        built.stdout.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice::<Value>(line).ok());
    messages
        .filter_map(|message| message["executable"].as_str().map(PathBuf::from))
        .next_back()
        .context("cargo named no binary")
}

/// chartup with none of the caller's settings, so that no other cluster is in reach.
pub fn chartup(program: &Path, lab: &Lab) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("HOME", lab.dir()).env("KUBECONFIG", lab.kubeconfig()).stdin(Stdio::null());
    command.envs(std::env::vars_os().filter(|(name, _)| name == "TERM" || name == "NO_COLOR"));
    command
}
