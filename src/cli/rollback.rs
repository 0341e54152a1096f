//! `chartup rollback`

use super::change_args::ChangeArgs;
use super::session::{Session, WriteArgs};
use crate::Result;
use crate::ops::release::rollback::plan_rollback;
use crate::report::Report;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  chartup rollback web -n shop\n  chartup rollback web 4 -n shop --dry-run")]
pub struct Args {
    /// The release's name
    release: String,
    /// The revision to go back to [default: the last good one]
    revision: Option<u32>,
    #[command(flatten)]
    write: WriteArgs,
    #[command(flatten)]
    change: ChangeArgs,
}

pub async fn run(args: Args, session: &Session) -> Result<Report> {
    let cluster = session.cluster().await?;
    let (release, store) = (session.release(&cluster, &args.release)?, session.store()?);
    let options = args.change.options(session.global.show_secrets);
    session.progress.busy("Planning");
    let plan = session.interruptible(plan_rollback(&cluster.view(), &release, args.revision, &store, &options)).await?;
    session.carry_out(&cluster, &plan, &args.write).await
}
