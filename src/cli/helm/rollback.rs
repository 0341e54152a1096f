//! `helm rollback`

use super::{carry_out, in_helms_words};
use crate::Result;
use crate::cli::recover;
use crate::cli::rollback::Flags;
use crate::cli::session::Session;
use crate::ops::release::rollback::plan_rollback;
use crate::report::{Exit, Report, Text};

/// Go back to an earlier revision as Helm does, with its CRDs and their data
#[derive(clap::Args)]
pub struct Args {
    /// The release's name
    release: String,
    /// The revision to go back to [default: the last good one]
    revision: Option<u32>,
    #[command(flatten)]
    flags: Flags,
}

pub async fn run(args: Args, session: &Session) -> Result<Report> {
    let mut report = in_helms_words(roll_back(&args, session).await, "");
    if report.exit == Exit::Done {
        report.text = Text::of("Rollback was a success! Happy Helming!");
    }
    Ok(report)
}

async fn roll_back(Args { release, revision, flags }: &Args, session: &Session) -> Result<Report> {
    flags.refused.refusal().map_or(Ok(()), Err)?;
    let (cluster, mut options) = (session.cluster().await?, flags.change.options(session.global.show_secrets));
    let (release, is_dry_run) = (session.release(&cluster, release)?, flags.write.is_dry_run());
    flags.change.only_as_asked(&mut options);
    // This is how Helm's users free a release that a dead run has left pending.
    let mut recovery = recover::named(&cluster, &release, &options, &flags.write, session).await?;
    if let Some(report) = &mut recovery {
        report.complaint.append(std::mem::take(&mut report.text));
    }
    if let Some(report) = recovery.take_if(|it| it.exit != Exit::Done || is_dry_run || revision.unwrap_or(0) == 0) {
        return Ok(report);
    }
    session.progress.busy("Planning");
    let (view, store) = (cluster.view(), session.store()?);
    let plan = session.interruptible(plan_rollback(&view, &release, *revision, &store, &options)).await?;
    if let Some(report) = recovery.take_if(|_| !plan.has_changes()) {
        return Ok(report);
    }
    recovery.inspect(|report| report.complaint.eprint());
    carry_out(&cluster, &plan, is_dry_run, session).await
}
