//! `chartup undo`

use super::backup_args::Which;
use super::global_args::{AllowArgs, WriteArgs};
use super::recover::finish_earlier;
use super::session::Session;
use crate::Result;
use crate::ops::recover::plan_undo;
use crate::plan::{Operation, Plan};
use crate::report::Report;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  chartup undo 20261225-101500-kueue-x7k2")]
pub struct Args {
    /// The run's ID, its folder, or `latest`
    id: String,
    #[command(flatten)]
    which: Which,
    #[command(flatten)]
    allow: AllowArgs,
    #[command(flatten)]
    write: WriteArgs,
}

pub async fn run(args: Args, session: &Session) -> Result<Report> {
    let (cluster, store) = (session.cluster().await?, session.store()?);
    let operations = [Operation::Adopt, Operation::Migrate];
    let backup = args.which.find(&args.id, &operations, false, session).await?;
    let (name, id) = (store.name_of(&backup), backup.index.id);
    let is_same = |plan: &Plan| plan.undoes.as_ref() == Some(&id);
    if let Some(report) = finish_earlier(&cluster, session, &args.write, is_same, is_same).await? {
        return Ok(report);
    }
    let view = cluster.view();
    let planning = plan_undo(&view, &store, &name, &operations);
    session.plan_and_run(&cluster, planning, &args.allow, &args.write).await
}
