//! The command line and the terminal: one file for each command.

mod adopt;
mod backup;
mod backup_args;
mod change_args;
mod chart_args;
mod cluster;
mod compare;
mod execute;
mod global_args;
mod helm;
mod helm_args;
mod init;
mod migrate;
mod outdated;
mod progress;
mod records;
mod recover;
mod reference;
mod release_args;
mod restore;
mod rollback;
mod session;
mod show;
mod stack;
mod stack_args;
mod template;
mod terminal;
mod undo;
mod upgrade_args;
mod words;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};
use global_args::Global;
use session::Session;

use crate::Result;
use crate::base::json::STACK;
use crate::report::{Exit, Report};

#[derive(Parser)]
#[command(
    name = "chartup",
    version,
    about = "Upgrades Helm releases without losing data",
    max_term_width = 120,
    after_help = "Examples:
  chartup plan web ./charts/web -n shop
  chartup execute web ./charts/web -n shop

Exit codes: 0 done, 1 error and nothing changed, 2 wrong usage, 3 blocked, 4 failed and rolled back,
5 failed and changes remain, 10 changes found with --exit-code."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Plan, back up, upgrade and wait; roll back on failure
    #[command(alias = "upgrade")]
    Execute(Box<execute::ExecuteArgs>),
    /// Show what an upgrade would change, and what it would harm; write nothing
    Plan(Box<execute::PlanArgs>),
    /// Print a saved plan, with no cluster
    Show(show::Args),
    /// Show what an upgrade would do, from two charts and the values, with no cluster
    Compare(Box<compare::Args>),
    /// Render a chart as `helm template` does, with no cluster
    #[command(after_help = "Example:\n  chartup template web ./charts/web -n shop --set replicas=3")]
    Template(Box<template::Args>),
    /// Write a chartup.yaml from the cluster's releases
    Init(init::Args),
    /// Show the installed and the newest version of each release's chart
    Outdated(outdated::Args),
    /// List releases
    #[command(alias = "ls")]
    List(records::ListArgs),
    /// Show a release's revisions
    History(records::HistoryArgs),
    /// Show the values that a release was given
    Values(records::ValuesArgs),
    /// Make, inspect and prune backups
    #[command(subcommand, after_help = "Example:\n  chartup backup create web -n shop")]
    Backup(backup::Command),
    /// Bring back what a backup holds
    Restore(restore::Args),
    /// Go back to the last good revision, with its CRDs and their data
    Rollback(rollback::Args),
    /// Clean up after a run that died, chartup's or Helm's
    Recover(recover::Args),
    /// Move custom resources to another API group, children and all, or to their storage version
    Migrate(Box<migrate::Args>),
    /// Hand objects, or a whole release, to another release or namespace
    Adopt(Box<adopt::Args>),
    /// Reverse an adoption or a migration
    Undo(undo::Args),
    /// Get releases and nodes through a Kubernetes version upgrade
    #[command(subcommand, after_help = "Example:\n  chartup cluster check --to 1.35")]
    Cluster(cluster::Command),
    /// Stand in for Helm: upgrade, rollback and diff upgrade are chartup's, and all else goes to the real Helm
    #[command(
        after_help = "Examples:\n  chartup helm upgrade --install web ./charts/web -n shop --atomic\n  helmfile --helm-binary chartup-helm apply"
    )]
    Helm {
        /// Helm's command line
        words: Vec<std::ffi::OsString>,
    },
    /// Print a shell's completions
    #[command(after_help = "Example:\n  chartup completions bash > /etc/bash_completion.d/chartup")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the man page, or write one for every command
    #[command(after_help = "Examples:\n  chartup man | man -l -\n  chartup man --out ~/.local/share/man/man1")]
    Man {
        /// The folder for the pages
        #[arg(long, value_name = "FOLDER")]
        out: Option<std::path::PathBuf>,
    },
}

/// Runs the command line.
pub fn main() -> ExitCode {
    match std::thread::Builder::new().stack_size(STACK).spawn(run) {
        Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        Err(_) => run(),
    }
}

fn run() -> ExitCode {
    let line: Vec<_> = std::env::args_os().collect();
    if let Some(words) = helm::words_for_helm(&line) {
        return helm::main(words);
    }
    let parsed = words::parse(reference::by_job(Cli::command()).bin_name("chartup"), line.into_iter().skip(1))
        .and_then(|matches| {
            execute::refuse_what_is_settled(&matches)?;
            Cli::from_arg_matches(&matches)
        });
    match parsed {
        Ok(Cli { command, global }) => {
            let format = global.output;
            with_session(global, async |session| dispatch(command, session).await).print(format)
        }
        Err(error) => wrong_usage(&error),
    }
}

fn with_session(global: Global, work: impl AsyncFnOnce(&Session) -> Result<Report>) -> Report {
    let report = match tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(STACK).build() {
        Ok(runtime) => {
            let report = runtime.block_on(async { work(&Session::start(global)).await });
            // A prompt or a download may still be blocking a thread.
            runtime.shutdown_background();
            report
        }
        Err(cause) => Err(crate::Error::new(format!("cannot start: {cause}"))),
    };
    report.unwrap_or_else(|error| Report::failure(Exit::Error, &error))
}

async fn dispatch(command: Command, session: &Session) -> Result<Report> {
    match command {
        Command::Execute(args) => execute::execute(*args, session).await,
        Command::Plan(args) => session.interruptible(execute::plan(*args, session)).await,
        Command::Compare(args) => session.interruptible(compare::run(*args, session)).await,
        Command::Show(args) => show::run(&args, session.global.show_secrets),
        Command::Template(args) => session.interruptible(template::run(*args, session)).await,
        Command::Init(args) => session.interruptible(init::run(args, session)).await,
        Command::Outdated(args) => session.interruptible(outdated::run(args, session)).await,
        Command::List(args) => session.interruptible(records::list(args, session)).await,
        Command::History(args) => session.interruptible(records::history(args, session)).await,
        Command::Values(args) => session.interruptible(records::values(args, session)).await,
        Command::Backup(command) => backup::run(command, session).await,
        Command::Restore(args) => restore::run(args, session).await,
        Command::Rollback(args) => rollback::run(args, session).await,
        Command::Recover(args) => recover::run(args, session).await,
        Command::Adopt(args) => adopt::run(*args, session).await,
        Command::Undo(args) => undo::run(args, session).await,
        Command::Migrate(args) => migrate::run(*args, session).await,
        Command::Cluster(command) => cluster::run(command, session).await,
        Command::Helm { .. } => usage("`helm` must be the first word", "as in `chartup helm upgrade web ./charts/web`"),
        Command::Completions { shell } => Ok(reference::completions(Cli::command(), shell)),
        Command::Man { out } => reference::man(Cli::command(), out.as_deref()),
    }
}

fn wrong_usage(error: &clap::Error) -> ExitCode {
    let _ = error.print();
    if !error.use_stderr() {
        return ExitCode::SUCCESS;
    }
    // The flags could not be parsed, but a script that asked for JSON still gets its one document.
    let words: Vec<_> = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    let asks = |pair: &[String]| {
        matches!((&*pair[0], &*pair[1]), ("-o" | "--output", "json") | (_, "-ojson" | "-o=json" | "--output=json"))
    };
    if words.windows(2).any(asks) {
        let text = error.render().to_string();
        let message = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
        let _ = terminal::print_json(&Report::failure(Exit::Usage, &crate::Error::new(message)));
    }
    Exit::Usage.into()
}

/// For mistakes in the flags that only show once they are read together.
fn usage(message: impl Into<String>, hint: impl Into<String>) -> Result<Report> {
    Ok(Report::failure(Exit::Usage, &crate::Error::new(message).with_hint(hint)))
}
