//! `chartup rollback`

use super::change_args::ChangeArgs;
use super::global_args::WriteArgs;
use super::helm_args::RefusedArgs;
use super::session::Session;
use super::stack_args::{Chosen, ConfigArgs};
use crate::Result;
use crate::ops::release::rollback::plan_rollback;
use crate::report::{Exit, Report};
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
    flags: Flags,
    #[command(flatten)]
    stack: ConfigArgs,
}

#[derive(clap::Args)]
pub struct Flags {
    #[command(flatten)]
    pub write: WriteArgs,
    #[command(flatten)]
    pub change: ChangeArgs,
    #[command(flatten)]
    pub refused: RefusedArgs,
    /// As in Helm, where a rollback has no use for them either
    #[arg(long, hide = true, aliases = ["registry-config", "repository-cache", "content-cache"])]
    repository_config: Option<std::path::PathBuf>,
}

pub async fn run(args: Args, session: &Session) -> Result<Report> {
    let Flags { write, change, refused, .. } = &args.flags;
    if let Some(error) = refused.refusal() {
        return Ok(Report::failure(Exit::Usage, &error));
    }
    let (store, name) = (session.store()?, args.release.as_deref());
    let (cluster, release, options) = match args.stack.named()? {
        Some(files) => {
            let Chosen { cluster, config, mut members } = args.stack.choose(&files, name, session).await?;
            for options in members.iter_mut().map(|member| &mut member.request.options) {
                *options = options.for_going_back();
                change.apply(options, session.global.show_secrets);
            }
            if name.is_none() {
                session.progress.busy("Planning");
                let stack =
                    session.interruptible(stack::plan_rollback(&cluster.view(), &config, &members, &store)).await?;
                return super::stack::carry_out(&cluster, &stack, (1, OnFailure::Rollback), write, session).await;
            }
            let request = members.remove(0).request;
            (cluster, request.release, request.options)
        }
        None => {
            let cluster = session.cluster().await?;
            let release = session.release(&cluster, name.unwrap_or_default())?;
            (cluster, release, change.options(session.global.show_secrets))
        }
    };
    session.progress.busy("Planning");
    let plan = session.interruptible(plan_rollback(&cluster.view(), &release, args.revision, &store, &options)).await?;
    session.carry_out(&cluster, &plan, write).await
}
