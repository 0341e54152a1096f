//! Times chartup beside Helm 3, Helm 4, helmfile and kubectl, on one control plane.

mod measure;
mod real_chart;
mod relay;
mod resources;
mod stacks;
mod upgrades;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use measure::{Figures, Meter};
use relay::Relay;
use xtask::lab::{Helm, Lab, Options};
use xtask::tools;

use crate::project;

const ROUND_TRIP: Duration = Duration::from_millis(20);

#[derive(clap::Args)]
pub struct Args {
    /// What to measure [default: upgrade, stack, backup and, with --chart, chart]
    #[arg(value_name = "PART")]
    parts: Vec<Part>,
    /// A folder with a real chart's `old/` and `new/`, and perhaps a `values.yaml`
    #[arg(long, value_name = "FOLDER", required_if_eq("parts", "chart"))]
    chart: Option<PathBuf>,
    /// How often each is run, for its median
    #[arg(long, value_name = "N", default_value = "3")]
    runs: std::num::NonZeroUsize,
    /// Leave the other tools out
    #[arg(long)]
    alone: bool,
    /// A chartup to measure, instead of a release build of this one
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    /// 500 ConfigMaps
    Upgrade,
    /// Ten releases
    Stack,
    /// The real chart: its render, its comparison and its upgrade
    Chart,
    /// 20,000 custom resources, into a folder and into a bucket
    Backup,
    /// The same, from a bucket back into the cluster, once
    Restore,
    /// chartup alone, at one and at ten times the size
    Scale,
    /// 500 and 5,000 custom resources, to another API group
    Migrate,
    /// 50,000 of them, once
    MigrateLarge,
}

#[derive(Clone, Copy, PartialEq)]
enum Tool {
    Chartup,
    Helm(Helm),
    Helmfile(Helm),
    Kubectl,
}

impl Tool {
    fn name(self) -> &'static str {
        match self {
            Tool::Chartup => "chartup",
            Tool::Helm(Helm::V3) => "Helm 3",
            Tool::Helm(Helm::V4) => "Helm 4",
            Tool::Helmfile(Helm::V3) => "helmfile, Helm 3",
            Tool::Helmfile(Helm::V4) => "helmfile, Helm 4",
            Tool::Kubectl => "kubectl",
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Link {
    Loopback,
    Distant,
}

struct Bench {
    lab: Lab,
    relay: Relay,
    binary: PathBuf,
    helmfile: PathBuf,
    runs: usize,
    alone: bool,
}

pub fn run(args: Args) -> Result<()> {
    let binary = args.binary.map_or_else(|| project::build_chartup(true), |path| Ok(std::path::absolute(path)?))?;
    let usual = [Some(Part::Upgrade), Some(Part::Stack), args.chart.as_ref().map(|_| Part::Chart), Some(Part::Backup)];
    let parts = if args.parts.is_empty() { usual.into_iter().flatten().collect() } else { args.parts };
    println!(
        "| Work | Tool | Median | Peak memory | Requests | chartup's share of the time |\n|---|---|--:|--:|--:|--:|"
    );
    for part in parts {
        let lab = Lab::start(Options { audit_log: true, ..Options::default() })?;
        let relay = Relay::start(&lab, ROUND_TRIP)?;
        let bench = Bench {
            lab,
            relay,
            binary: binary.clone(),
            helmfile: tools::helmfile()?,
            runs: args.runs.get(),
            alone: args.alone,
        };
        match part {
            Part::Upgrade => upgrades::beside_helm(&bench)?,
            Part::Stack => stacks::beside_helmfile(&bench)?,
            Part::Restore => resources::restore(&bench)?,
            Part::Chart => {
                real_chart::beside_helm(&bench, &std::path::absolute(args.chart.clone().unwrap_or_default())?)?
            }
            Part::Backup => resources::beside_kubectl(&bench)?,
            Part::Scale => upgrades::at_scale(&bench).and_then(|()| resources::at_scale(&bench))?,
            Part::Migrate => resources::migrations(&bench, &[500, 5000], bench.runs)?,
            Part::MigrateLarge => resources::migrations(&bench, &[50_000], 1)?,
        }
    }
    Ok(())
}

impl Bench {
    /// `line` is split at its spaces; paths go in through the command's own `arg`.
    fn command(&self, tool: Tool, link: Link, line: &str) -> Command {
        let mut command = match tool {
            Tool::Chartup => project::chartup(&self.binary, &self.lab),
            Tool::Helm(helm) => self.lab.helm(helm),
            Tool::Helmfile(helm) => {
                let helm = self.lab.helm(helm);
                let mut command = Command::new(&self.helmfile);
                command.env_clear().envs(helm.get_envs().filter_map(|(name, value)| Some((name, value?))));
                command.env("HELMFILE_UPGRADE_NOTICE_DISABLED", "true").arg("--helm-binary").arg(helm.get_program());
                command
            }
            Tool::Kubectl => self.lab.kubectl(),
        };
        if link == Link::Distant {
            command.env("KUBECONFIG", self.relay.kubeconfig());
        }
        // Helm does not wait for pods to settle.
        command.current_dir(self.lab.dir()).env("CHARTUP_SETTLE", "0s").args(line.split_whitespace());
        command
    }

    /// Runs a command that only sets the stage.
    fn prepare(&self, tool: Tool, line: &str) -> Result<()> {
        Meter::new(&self.lab).run(self.command(tool, Link::Loopback, line)).map(drop)
    }

    fn write(&self, path: &str, text: &str) -> Result<()> {
        let path = self.lab.dir().join(path);
        std::fs::create_dir_all(path.parent().unwrap_or(Path::new(".")))?;
        Ok(std::fs::write(path, text)?)
    }

    /// Prints a row for chartup, and one for each peer. They take turns, so that a slow spell hits all alike.
    fn compare(&self, work: &str, peers: &[Tool], once: impl FnMut(Tool, &mut Meter) -> Result<()>) -> Result<()> {
        self.compare_often(self.runs, work, peers, once)
    }

    fn compare_often(
        &self,
        runs: usize,
        work: &str,
        peers: &[Tool],
        mut once: impl FnMut(Tool, &mut Meter) -> Result<()>,
    ) -> Result<()> {
        let tools: Vec<_> = [Tool::Chartup].iter().chain(peers.iter().filter(|_| !self.alone)).copied().collect();
        let mut samples = vec![Vec::new(); tools.len()];
        for _ in 0..runs {
            for (tool, samples) in tools.iter().zip(&mut samples) {
                let mut meter = Meter::new(&self.lab);
                meter.settles = true;
                once(*tool, &mut meter)?;
                samples.push(meter.figures);
            }
        }
        let medians: Vec<_> = samples.iter().map(|samples| Figures::median(samples)).collect();
        for (tool, Figures { seconds, peak_bytes, requests }) in tools.iter().zip(&medians) {
            let (work, share) = match tool {
                Tool::Chartup => (work, String::new()),
                _ => ("", format!("{:.3}", medians[0].seconds / seconds)),
            };
            let name = tool.name();
            let digits = if *seconds < 1.0 { 3 } else { 2 };
            println!(
                "| {work} | {name} | {seconds:.digits$} s | {} MB | {requests} | {share} |",
                peak_bytes / 1_000_000
            );
        }
        Ok(())
    }
}
