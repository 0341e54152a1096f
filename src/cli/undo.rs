//! `chartup undo`

use super::migrate::finish_earlier;
use super::output::Report;
use super::session::{AllowArgs, Session, WriteArgs};
use crate::Result;
use crate::backup::Shelf;
use crate::migrate::hold_controllers;
use crate::plan::{Operation, Plan};
use crate::run::plan_undo;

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
    let (cluster, shelf) = (session.cluster().await?, Shelf(session.backup_dir()?));
    let id = shelf.find(&args.id)?.index.id;
    let is_same = |plan: &Plan| plan.undoes.as_ref() == Some(&id);
    if let Some(report) = finish_earlier(&cluster, session, &args.write, is_same, is_same).await? {
        return Ok(report);
    }
    session.progress.busy("Planning");
    let planning = async {
        let (forward, reversal) =
            plan_undo(&cluster, &shelf, &args.id, &[Operation::Adopt, Operation::Migrate]).await?;
        hold_controllers(&cluster, &forward, reversal).await
    };
    let mut plan = session.interruptible(planning).await?;
    plan.allow(&args.allow.allow);
    session.carry_out(&cluster, &plan.finish(session.global.show_secrets), &args.write).await
}
