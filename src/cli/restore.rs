//! `chartup restore`

use super::change_args::pair;
use super::session::{AllowArgs, Session, WriteArgs};
use crate::Result;
use crate::helm::check_namespace;
use crate::ops::restore::{RestoreRequest, Selection, plan_restore};
use crate::report::Report;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  chartup restore 20261225-101500-web-x7k2
  chartup restore ./copied-backup --kind Widget --name 'cart-*'
  chartup restore ./copied-backup -n shop --namespace-map shop=shop-copy

Here -n limits the restore to one namespace.")]
pub struct Args {
    /// The backup's ID, or its folder
    id: String,
    /// Only objects of this kind, and the CRDs that they need
    #[arg(long, value_delimiter = ',')]
    kind: Vec<String>,
    /// Only objects of this name; * and ? are wildcards
    #[arg(long, value_delimiter = ',')]
    name: Vec<String>,
    /// Every namespace; this is the default, except under `helm chartup`
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    /// Restore a namespace's objects into another
    #[arg(long, value_name = "OLD=NEW", value_delimiter = ',', value_parser = pair)]
    namespace_map: Vec<(String, String)>,
    /// Put objects and CRDs that exist back as they were too
    #[arg(long)]
    overwrite: bool,
    /// Restore into another cluster than the backup's
    #[arg(long)]
    other_cluster: bool,
    #[command(flatten)]
    allow: AllowArgs,
    #[command(flatten)]
    write: WriteArgs,
}

pub async fn run(args: Args, session: &Session) -> Result<Report> {
    args.namespace_map.iter().try_for_each(|(_, new)| check_namespace(new))?;
    let backup = session.store()?.find(&args.id)?;
    let cluster = session.cluster().await?;
    let namespace = Some(session.limit(&cluster, args.all_namespaces)?).filter(|namespace| !namespace.is_empty());
    let request = RestoreRequest {
        selection: Selection {
            kinds: args.kind,
            namespace,
            names: args.name,
            namespace_map: args.namespace_map.into_iter().collect(),
        },
        overwrite: args.overwrite,
        other_cluster: args.other_cluster,
        for_review: args.write.is_dry_run(),
    };
    session.plan_and_run(&cluster, plan_restore(&cluster.view(), &backup, &request), &args.allow, &args.write).await
}
