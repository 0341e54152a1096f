//! `chartup rollback`

use super::change_args::ChangeArgs;
use super::session::{Session, WriteArgs};
use super::stack_args::{Chosen, ConfigArgs};
use crate::Result;
use crate::ops::release::ChangeOptions;
use crate::ops::release::rollback::plan_rollback;
use crate::report::Report;
use crate::stack::{self, OnFailure};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  chartup rollback web -n shop
  chartup rollback web 4 -n shop --dry-run
  chartup rollback --config chartup.yaml")]
pub struct Args {
    /// The release's name; without one, --config takes back the stack's last run
    #[arg(required_unless_present = "config", conflicts_with = "only")]
    release: Option<String>,
    /// The revision to go back to [default: the last good one]
    revision: Option<u32>,
    #[command(flatten)]
    write: WriteArgs,
    #[command(flatten)]
    change: ChangeArgs,
    #[command(flatten)]
    stack: ConfigArgs,
}

pub async fn run(args: Args, session: &Session) -> Result<Report> {
    let (store, name) = (session.store()?, args.release.as_deref());
    let (cluster, release, options) = match args.stack.named()? {
        Some(files) => {
            let Chosen { cluster, config, mut members } = args.stack.choose(&files, name, session).await?;
            members.iter_mut().for_each(|member| args.adjust(&mut member.request.options, session));
            if name.is_none() {
                session.progress.busy("Planning");
                let stack =
                    session.interruptible(stack::plan_rollback(&cluster.view(), &config, &members, &store)).await?;
                return super::stack::carry_out(&cluster, &stack, (1, OnFailure::Rollback), &args.write, session).await;
            }
            let request = members.remove(0).request;
            (cluster, request.release, request.options)
        }
        None => {
            let cluster = session.cluster().await?;
            let release = session.release(&cluster, name.unwrap_or_default())?;
            (cluster, release, args.change.options(session.global.show_secrets))
        }
    };
    session.progress.busy("Planning");
    let plan = session.interruptible(plan_rollback(&cluster.view(), &release, args.revision, &store, &options)).await?;
    session.carry_out(&cluster, &plan, &args.write).await
}

impl Args {
    /// An entry's waivers and tests are not meant for the way back.
    fn adjust(&self, options: &mut ChangeOptions, session: &Session) {
        let ChangeOptions { timeout, settle, crd_groups, .. } = std::mem::take(options);
        *options = ChangeOptions { timeout, settle, crd_groups, ..ChangeOptions::default() };
        self.change.apply(options, session.global.show_secrets);
    }
}
