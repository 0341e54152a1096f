//! `cargo xtask`: commands for working on chartup.

mod bench;
mod demo;
mod project;

use anyhow::Result;
use clap::Parser;
use xtask::lab::{Lab, Options, Webhooks};
use xtask::tools::Tools;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about = "Commands for working on chartup")]
enum Task {
    /// Time chartup beside Helm 3, Helm 4, helmfile and kubectl
    Bench(bench::Args),
    /// Run a good upgrade and a failing one on a local control plane
    Demo,
    /// Kill chartup before and after every write of each kind of run, and refuse each write for good
    Faults {
        /// Only the sweeps whose names go on like this after `faults_in_`, such as `a_drain`
        sweep: Option<String>,
    },
    /// Keep a local control plane up, until Ctrl-C
    Lab {
        /// What becomes of calls to webhooks
        #[arg(long, default_value = "off")]
        webhooks: Webhooks,
        /// Log the requests of the kubeconfig's users
        #[arg(long)]
        audit_log: bool,
    },
    /// Install the control plane's programs and Helm, and print their folder
    Tools,
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Bench(args) => bench::run(args),
        Task::Demo => demo::run(),
        Task::Faults { sweep } => {
            let filter = format!("faults_in_{}", sweep.unwrap_or_default());
            let mut cargo = project::cargo();
            cargo.args(["test", "--package", "chartup", "--test", "cluster", &filter]);
            let status = cargo.args(["--", "--nocapture", "--test-threads=1"]).env("CHARTUP_FAULTS", "all").status()?;
            anyhow::ensure!(status.success(), "a fault was not survived");
            Ok(())
        }
        Task::Lab { webhooks, audit_log } => keep_lab(Options { webhooks, audit_log }),
        Task::Tools => {
            println!("{}", Tools::get()?.dir().display());
            Ok(())
        }
    }
}

fn keep_lab(options: Options) -> Result<()> {
    let lab = Lab::start(options)?;
    println!("The control plane is up at {}. In another terminal:\n", lab.url());
    println!("  export KUBECONFIG={}", shell_word(&lab.kubeconfig().to_string_lossy()));
    println!(
        "  export PATH={}:\"$PATH\"   # kubectl, helm3, helm4\n",
        shell_word(&lab.tools().dir().to_string_lossy())
    );
    if options.audit_log {
        println!("Requests are logged to {}.", lab.audit_log().display());
    }
    println!("Pods turn Ready at once, unless an image's name holds `broken`, `missing` or `slow`.");
    println!("Ctrl-C stops the cluster and removes its files.");
    loop {
        std::thread::park();
    }
}

fn shell_word(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
