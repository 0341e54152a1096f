//! `chartup restore`

use std::collections::BTreeMap;
use std::time::Duration;

use super::backup_args::{WORTH_RESTORING, Which};
use super::change_args::pair;
use super::global_args::{AllowArgs, WriteArgs};
use super::session::Session;
use crate::base::text::{duration, some_of};
use crate::helm::check_namespace;
use crate::ops::restore::{RestoreRequest, Selection, plan_restore};
use crate::plan::Operation;
use crate::report::Report;
use crate::{Error, Result};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  chartup restore 20261225-101500-web-x7k2
  chartup restore latest --release web -n shop --lost
  chartup restore ./copied-backup --kind Widget --name 'cart-*'
  chartup restore ./copied-backup -n shop --namespace-map shop=shop-copy

Without --release, -n limits the restore to one namespace.")]
pub struct Args {
    /// The backup's ID, its folder, or `latest`
    id: String,
    #[command(flatten)]
    which: Which,
    /// Only what `backup diff` names as lost
    #[arg(long, conflicts_with_all = ["overwrite", "namespace_map"])]
    lost: bool,
    /// Only objects of this kind, and what they need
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
    /// Put objects that exist back as they were too; with a filter, CRDs only if --kind names them
    #[arg(long)]
    overwrite: bool,
    /// Restore into another cluster than the backup's
    #[arg(long)]
    other_cluster: bool,
    /// How long to wait for an operator's webhook, and for claims to be bound [default: 5m]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    allow: AllowArgs,
    #[command(flatten)]
    write: WriteArgs,
}

pub async fn run(args: Args, session: &Session) -> Result<Report> {
    let mut namespace_map = BTreeMap::new();
    for (old, new) in args.namespace_map {
        check_namespace(&new)?;
        if namespace_map.insert(old.clone(), new.clone()).is_some_and(|other| other != new) {
            return super::usage(format!("--namespace-map gives {old} two places"), "restore once for each");
        }
    }
    namespace_map.retain(|old, new| old != new);
    let backup =
        session.interruptible(args.which.find(&args.id, &WORTH_RESTORING, args.other_cluster, session)).await?;
    let is_of_a_stack =
        backup.index.releases.len() > 1 && backup.purpose()?.is_some_and(|it| it.operation == Operation::Backup);
    if is_of_a_stack && args.which.release.is_some() {
        let (id, releases) = (&backup.index.id, some_of(&backup.index.releases, 5));
        return Err(Error::new(format!(
            "backup {id} is of several releases, and --release does not limit a restore: {releases}"
        ))
        .with_hint(format!("`chartup restore {id}` takes all of it; -n, --kind and --name choose among its objects")));
    }
    let cluster = session.cluster().await?;
    let namespace = session.namespace_filter(&cluster, args.all_namespaces || args.which.release.is_some())?;
    let request = RestoreRequest {
        selection: Selection {
            kinds: args.kind,
            namespace: Some(namespace).filter(|it| !it.is_empty()),
            names: args.name,
            namespace_map,
        },
        overwrite: args.overwrite,
        only_lost: args.lost,
        other_cluster: args.other_cluster,
        timeout: args.timeout,
        driver: session.driver()?,
        for_review: args.write.is_dry_run(),
    };
    session.plan_and_run(&cluster, plan_restore(&cluster.view(), &backup, &request), &args.allow, &args.write).await
}
