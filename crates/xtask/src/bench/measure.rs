//! The time, memory and requests of commands.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use xtask::lab::Lab;

#[derive(Clone, Copy, Default)]
pub struct Figures {
    pub seconds: f64,
    pub peak_bytes: u64,
    pub requests: usize,
}

impl Figures {
    pub fn median(samples: &[Self]) -> Self {
        let middle = |of: fn(&Self) -> f64| {
            let mut values: Vec<_> = samples.iter().map(of).collect();
            values.sort_by(f64::total_cmp);
            values[values.len() / 2]
        };
        Self {
            seconds: middle(|it| it.seconds),
            peak_bytes: middle(|it| it.peak_bytes as f64) as u64,
            requests: middle(|it| it.requests as f64) as usize,
        }
    }
}

/// Adds up the commands that it runs.
pub struct Meter<'a> {
    lab: &'a Lab,
    pub figures: Figures,
    /// Its first command waits for a quiet machine.
    pub settles: bool,
}

impl<'a> Meter<'a> {
    pub fn new(lab: &'a Lab) -> Self {
        Self { lab, figures: Figures::default(), settles: false }
    }

    /// The control plane goes on working for a while after it has been set up, which would count against whoever is next.
    fn settle() {
        let ticks = || {
            let line = std::fs::read_to_string("/proc/stat").unwrap_or_default();
            let ticks: Vec<u64> = line.split_whitespace().skip(1).take(4).filter_map(|it| it.parse().ok()).collect();
            (ticks.iter().sum::<u64>(), ticks.last().copied().unwrap_or_default())
        };
        for _ in 0..60 {
            let (all, idle) = ticks();
            std::thread::sleep(Duration::from_millis(500));
            let now = ticks();
            if (now.1 - idle) * 100 >= (now.0 - all) * 85 {
                return;
            }
        }
    }

    /// Gives the file that holds the command's output, until the next one runs.
    pub fn run(&mut self, mut command: Command) -> Result<PathBuf> {
        if std::mem::take(&mut self.settles) {
            Self::settle();
        }
        let [output, errors] = ["stdout", "stderr"].map(|name| self.lab.dir().join(name));
        let mut audit = File::open(self.lab.audit_log())?;
        audit.seek(SeekFrom::End(0))?;
        command.stdin(Stdio::null()).stdout(File::create(&output)?).stderr(File::create(&errors)?);
        let (started, ended) = (Instant::now(), AtomicBool::new(false));
        let mut child = command.spawn()?;
        let process = child.id();
        let (status, peak) = std::thread::scope(|scope| {
            let watcher = scope.spawn(|| peak_memory(process, &ended));
            let status = child.wait();
            self.figures.seconds += started.elapsed().as_secs_f64();
            ended.store(true, Ordering::SeqCst);
            (status, watcher.join().unwrap_or_default())
        });
        ensure!(
            status?.success(),
            "{command:?} failed:\n{}{}",
            std::fs::read_to_string(&output)?,
            std::fs::read_to_string(errors)?
        );
        self.figures.peak_bytes = self.figures.peak_bytes.max(peak);
        // The server logs a request once it has answered it.
        std::thread::sleep(Duration::from_millis(100));
        let events = BufReader::new(audit).lines().map_while(Result::ok);
        self.figures.requests += events.filter(|event| event.contains(r#""stage":"ResponseComplete""#)).count();
        Ok(output)
    }
}

/// The kernel keeps the highest resident size, but only while the process lives.
fn peak_memory(process: u32, ended: &AtomicBool) -> u64 {
    let mut peak = 0;
    while !ended.load(Ordering::SeqCst) {
        let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
        let kibibytes =
            status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse::<u64>().ok());
        peak = peak.max(kibibytes.unwrap_or_default() << 10);
        std::thread::sleep(Duration::from_millis(5));
    }
    peak
}
