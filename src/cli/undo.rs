//! `chartup undo`

use super::recover::finish_earlier;
use super::session::{AllowArgs, Session, WriteArgs};
use crate::Result;
use crate::ops::recover::plan_undo;
use crate::plan::{Operation, Plan};
use crate::report::Report;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  chartup undo 20261225-101500-kueue-x7k2")]
pub struct Args {
    /// The run's ID, or its folder
    id: String,
    #[command(flatten)]
    allow: AllowArgs,
    #[command(flatten)]
    write: WriteArgs,
}

pub async fn run(args: Args, session: &Session) -> Result<Report> {
    let (cluster, store) = (session.cluster().await?, session.store()?);
    let id = store.find(&args.id)?.index.id;
    let is_same = |plan: &Plan| plan.undoes.as_ref() == Some(&id);
    if let Some(report) = finish_earlier(&cluster, session, &args.write, is_same, is_same).await? {
        return Ok(report);
    }
    let view = cluster.view();
    let planning = plan_undo(&view, &store, &args.id, &[Operation::Adopt, Operation::Migrate]);
    session.plan_and_run(&cluster, planning, &args.allow, &args.write).await
}
