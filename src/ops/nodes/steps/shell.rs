//! Runs a command that the user has given, so that none of its processes outlives chartup.

use std::collections::VecDeque;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe::Receiver;
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};

use crate::runner::{Event, Run};
use crate::{Error, Result};

const SHELL: &str = "/bin/sh";
/// Leads the command's process group. A line of input terminates the group, and a second kills it. The end of the
/// input does both, and the kernel brings that about even if chartup is killed.
const WATCHDOG: &str = "trap '' TERM HUP TTIN TTOU; read -r _; kill -s TERM 0; read -r _ || sleep 5; kill -s KILL 0";
const TIME_TO_END: Duration = Duration::from_secs(5);
const LONGEST_LINE: u64 = 4096;
const LINES_IN_ERROR: usize = 5;

/// `label` goes ahead of each line of its output. Values reach it as variables only.
pub async fn execute(run: &Run, command: &str, label: &str, variables: &[(&str, &str)]) -> Result<()> {
    let (mut watchdog, mut child, pipe) =
        start(command, variables).map_err(|cause| Error::new(format!("cannot run {SHELL}: {cause}")))?;
    let mut output = Output { pipe: BufReader::new(pipe), line: Vec::new(), last: VecDeque::new() };
    let limit = run.settings.timeout;
    let failure = tokio::select! {
        status = child.wait() => match status {
            Ok(status) if status.success() => None,
            Ok(status) => Some(format!("the command failed ({status})")),
            Err(cause) => Some(format!("cannot wait for the command: {cause}")),
        },
        () = sleep(limit) => Some(format!("the command timed out after {limit:?}, and was stopped")),
        error = run.stopped() => Some(format!("{error}, so the command was stopped")),
        () = async { output.relay(run, label).await; std::future::pending().await } => None,
    };
    if failure.is_some() {
        signal(&mut watchdog).await;
        let _ = timeout(TIME_TO_END, child.wait()).await;
        signal(&mut watchdog).await;
        let _ = timeout(TIME_TO_END, watchdog.wait()).await;
    }
    // A child in the background may hold the pipe open.
    let _ = timeout(Duration::from_millis(200), output.relay(run, label)).await;
    let Some(failure) = failure else {
        // Such a child may be what finishes the work, so it has as long as the wait that follows.
        tokio::spawn(async move {
            let discard = async { tokio::io::copy(&mut output.pipe, &mut tokio::io::sink()).await };
            let _ = tokio::join!(timeout(limit, discard), sleep(limit));
            drop(watchdog);
        });
        return Ok(());
    };
    let lines: Vec<_> = std::iter::once(failure).chain(output.last).collect();
    Err(Error::new(lines.join("\n")))
}

fn start(command: &str, variables: &[(&str, &str)]) -> std::io::Result<(Child, Child, Receiver)> {
    let mut watchdog = Command::new(SHELL);
    watchdog.args(["-c", WATCHDOG]).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    let watchdog = watchdog.process_group(0).spawn()?;
    let group = watchdog.id().and_then(|id| i32::try_from(id).ok()).ok_or(std::io::ErrorKind::NotFound)?;
    let (reader, writer) = std::io::pipe()?;
    let pipe = Receiver::from_owned_fd(reader.into())?;
    let mut child = Command::new(SHELL);
    child.args(["-c", command]).envs(variables.iter().copied()).process_group(group);
    Ok((watchdog, child.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).spawn()?, pipe))
}

async fn signal(watchdog: &mut Child) {
    if let Some(input) = &mut watchdog.stdin {
        let _ = input.write_all(b"\n").await;
    }
}

struct Output {
    pipe: BufReader<Receiver>,
    /// Kept here, so that a read that is given up loses nothing.
    line: Vec<u8>,
    last: VecDeque<String>,
}

impl Output {
    /// Returns at the end of the output.
    async fn relay(&mut self, run: &Run, label: &str) {
        while (&mut self.pipe).take(LONGEST_LINE).read_until(b'\n', &mut self.line).await.is_ok()
            && !self.line.is_empty()
        {
            let line = run.secrets.hide_text(String::from_utf8_lossy(&std::mem::take(&mut self.line)).trim_end());
            run.emit(Event::Output(format!("{label}: {line}")));
            self.last.push_back(crate::base::text::shorten(&line, 300));
            if self.last.len() > LINES_IN_ERROR {
                self.last.pop_front();
            }
            // A command that never pauses must not keep its timeout from being seen.
            tokio::task::yield_now().await;
        }
    }
}
