//! `chartup show`

use std::path::PathBuf;

use crate::Result;
use crate::plan::Plan;
use crate::report::{Detail, Report};
use crate::stack::StackPlan;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  chartup show production.plan -o markdown")]
pub struct Args {
    /// A file that `chartup plan --out` has saved
    file: PathBuf,
    /// Name the objects that change, but not their fields
    #[arg(long)]
    no_diff: bool,
}

pub fn run(args: &Args, show_secrets: bool) -> Result<Report> {
    let detail = if args.no_diff { Detail::Short } else { Detail::Diff };
    let Some(mut stack) = StackPlan::load(&args.file)? else {
        return Ok(Report::of_plan(&Plan::load(&args.file)?.finish(show_secrets), detail));
    };
    stack.finish(show_secrets);
    Ok(Report::of_stack(&stack, detail))
}
