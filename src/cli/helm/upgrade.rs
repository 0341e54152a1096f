//! `helm upgrade`

use helmchart::Dialect;

use super::{carry_out, in_helms_words, real, status};
use crate::cli::global_args::WriteArgs;
use crate::cli::release_args::ReleaseArgs;
use crate::cli::session::Session;
use crate::cluster::Cluster;
use crate::helm::Status;
use crate::ops::release::{ReleaseState, UpgradeRequest, fetch, plan_from};
use crate::plan::{Operation, Plan, Step};
use crate::report::{Exit, Format, Report, Text};
use crate::{Error, Result};

/// Upgrade a release as Helm does, with chartup's checks, CRD upgrades and backup
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    write: WriteArgs,
    #[command(flatten)]
    upgrade: Upgrade,
}

/// What `upgrade` and `diff upgrade` share.
#[derive(clap::Args)]
pub struct Upgrade {
    /// The release's name
    release: String,
    /// A folder, a .tgz, a URL, repo/name, a name with --repo, or oci://…
    chart: String,
    #[command(flatten)]
    pub flags: ReleaseArgs,
}

impl Upgrade {
    /// The request, by the rules of the Helm that it stands in for.
    pub async fn request(&self, session: &Session, for_review: bool) -> Result<(Cluster, UpgradeRequest)> {
        self.flags.refused.refusal().map_or(Ok(()), Err)?;
        let cluster = session.cluster().await?;
        let mut request = UpgradeRequest::new(session.release(&cluster, &self.release)?, "");
        request.dialect = real::dialect();
        let takes_plugins = request.dialect == Some(Dialect::Helm4);
        self.flags.apply(&mut request, Some(&self.chart), session, for_review);
        self.flags.change.only_as_asked(&mut request.options);
        request.options.value_rule = self.flags.helms_value_rule();
        if takes_plugins {
            request.post_renderer = request.post_renderer.take().map(real::plugin_for).transpose()?;
        }
        Ok((cluster, request))
    }
}

pub async fn plan(cluster: &Cluster, request: &UpgradeRequest) -> Result<Plan> {
    let view = cluster.view();
    let (state, chart) = futures::try_join!(ReleaseState::read(&view, &request.release), fetch(request))?;
    if !state.history.is_installed() && !request.install {
        return Err(Error::new(format!("{:?} has no deployed releases", request.release.name))
            .with_hint("--install installs it"));
    }
    plan_from(&view, request, &state, chart).await
}

pub async fn run(args: Args, session: &Session) -> Result<Report> {
    Ok(in_helms_words(upgrade(&args, session).await, "UPGRADE FAILED: "))
}

async fn upgrade(args: &Args, session: &Session) -> Result<Report> {
    let (is_dry_run, flags) = (args.write.is_dry_run(), &args.upgrade.flags);
    let (cluster, mut request) = session.interruptible(args.upgrade.request(session, is_dry_run)).await?;
    // Helm's dry run does not look for the namespace, and a pull request's job relies on that.
    request.create_namespace |= is_dry_run;
    session.progress.busy("Planning");
    let plan = session.interruptible(plan(&cluster, &request)).await?;
    let report = carry_out(&cluster, &plan, is_dry_run, session).await?;
    let planned =
        plan.steps().find_map(|step| if let Step::CreateRecord { record, .. } = step { Some(record) } else { None });
    let (Exit::Done, Some(mut record)) = (report.exit, planned.cloned()) else { return Ok(report) };
    record.set_deployed_at(jiff::Timestamp::now());
    if is_dry_run {
        record.set_status(record.status(), Some("Dry run complete"));
    } else {
        record.set_status(Status::Deployed, None);
        // The upgrade stands, whether or not its record can be read again.
        record = request.release.record(&cluster.view(), record.revision()).await.unwrap_or(record);
    }
    let is_table = !matches!(session.global.output, Format::Json | Format::Yaml);
    if !session.global.show_secrets {
        record = status::without_secrets(record, &plan.known_secrets());
    }
    let printed = if is_table {
        let mut text = Text::of(match plan.operation {
            Operation::Install => format!("Release {:?} does not exist. Installing it now.", request.release.name),
            _ => format!("Release {:?} has been upgraded. Happy Helming!", request.release.name),
        });
        let notes = if flags.hide_notes { "" } else { &plan.preview.notes };
        text.append(status::table(&record, is_dry_run, notes)?);
        Report::new(text, serde_json::json!({}))
    } else {
        Report::verbatim("release", status::document(record, session.global.output))
    };
    Ok(Report { complaint: report.complaint, ..printed })
}
