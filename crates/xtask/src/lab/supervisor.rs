//! Makes sure that the lab's processes and files end with their owner, however that ends.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};

/// Waits for its input to close, which the kernel does for a dead owner too. A dying server can still
/// write a file, hence the second try.
const CLEAN_UP: &str = r#"read -r _; kill -s KILL -- "-$1"; rm -rf -- "$2" || { sleep 1; rm -rf -- "$2"; }"#;

pub struct Supervisor {
    /// Leads the process group that the servers join, so that they are covered from the moment they exist.
    anchor: Child,
    cleaner: Child,
}

impl Supervisor {
    /// Takes over `dir`, which is removed in the end.
    pub fn start(dir: &Path) -> Result<Supervisor> {
        let anchor = detached(Command::new("sh").args(["-c", "read -r _"]))?;
        let cleaner = detached(Command::new("sh").args(["-c", CLEAN_UP, "sh", &anchor.id().to_string()]).arg(dir))?;
        Ok(Supervisor { anchor, cleaner })
    }

    pub fn spawn(&self, command: &mut Command) -> Result<Child> {
        let child = command.process_group(i32::try_from(self.anchor.id())?).spawn();
        child.with_context(|| format!("cannot run {}", command.get_program().display()))
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        // `wait` closes the child's input first.
        let _ = self.cleaner.wait();
        let _ = self.anchor.wait();
    }
}

/// In a process group of its own, a Ctrl-C that ends the owner does not reach the child.
fn detached(command: &mut Command) -> Result<Child> {
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
    command.spawn().context("cannot run sh")
}
