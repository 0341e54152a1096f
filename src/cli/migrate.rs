//! `chartup migrate`

use super::output::Report;
use super::session::{AllowArgs, Session, WriteArgs};
use crate::Result;
use crate::migrate::plan_storage_migration;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  chartup migrate --storage widgets.example.io")]
pub struct Args {
    /// Rewrite this CRD's objects in its storage version, so that it can drop the older ones
    #[arg(long, value_name = "CRD")]
    storage: String,
    #[command(flatten)]
    allow: AllowArgs,
    #[command(flatten)]
    write: WriteArgs,
}

pub async fn run(args: Args, session: &Session) -> Result<Report> {
    let cluster = session.cluster().await?;
    session.progress.busy("Planning");
    let mut plan = session.interruptible(plan_storage_migration(&cluster, &args.storage)).await?;
    plan.allow(&args.allow.allow);
    session.carry_out(&cluster, &plan.finish(session.global.show_secrets), &args.write).await
}
