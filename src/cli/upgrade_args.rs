//! Which releases `execute` and `plan` are about: the one that is named, or those of `chartup.yaml`.

use std::path::PathBuf;

use super::release_args::ReleaseArgs;
use super::session::Session;
use super::stack_args::{Chosen, ConfigArgs, for_every_release};
use crate::Result;
use crate::base::threads::blocking;
use crate::cluster::Cluster;
use crate::ops::plan_upgrade;
use crate::ops::release::{UpgradeRequest, ValueRule};
use crate::plan::Plan;
use crate::report::{Exit, Report};
use crate::stack::config::{Config, Files};
use crate::stack::gitops::{self, GitOps};
use crate::stack::{Member, StackPlan, StepSize, plan_stack};

pub enum Planned {
    One(Box<Plan>),
    Stack(StackPlan),
}

#[derive(clap::Args)]
pub struct UpgradeArgs {
    /// The release's name [default: every release in chartup.yaml]
    release: Option<String>,
    /// A folder, a .tgz, a URL, repo/name, a name with --repo, or oci://…
    chart: Option<String>,
    #[command(flatten)]
    pub flags: ReleaseArgs,
    #[command(flatten)]
    stack: StackArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Version steps")]
struct StackArgs {
    #[command(flatten)]
    files: ConfigArgs,
    /// Walk through the newest patch of each minor version in the repository
    #[arg(long, value_name = "SIZE", hide_possible_values = true)]
    step: Option<StepSize>,
    /// With `minor`, refuse a jump of more than one minor version
    #[arg(long, value_name = "SIZE", hide_possible_values = true)]
    max_skew: Option<StepSize>,
}

impl UpgradeArgs {
    pub fn misuse(&self) -> Option<Result<Report>> {
        let ConfigArgs { config, only } = &self.stack.files;
        if self.release.is_some() && !only.is_empty() {
            return Some(super::usage("--only cannot be used with a release's name", "leave one of the two out"));
        }
        if self.release.is_some() && self.chart.is_none() && config.is_empty() {
            let hint = "as in `chartup plan web ./charts/web`; --only NAME takes one release of chartup.yaml";
            return Some(super::usage("a chart is needed after the release's name", hint));
        }
        if self.release.is_none() && Files::paths(config).is_empty() {
            let hint =
                "as in `chartup plan web ./charts/web`; --config names another file, and `chartup init` writes one";
            return Some(super::usage("name a release and a chart: there is no chartup.yaml here", hint));
        }
        if self.release.is_none() && only.len() != 1 && self.flags.is_about_one_release() {
            return Some(for_every_release());
        }
        if let Some(error) = self.flags.refused.refusal() {
            return Some(Ok(Report::failure(Exit::Usage, &error)));
        }
        (self.flags.helms_value_rule() == ValueRule::Reuse).then(|| {
            let hint = "leave it out: chartup keeps the release's own values anyway, over the new chart's defaults";
            super::usage("--reuse-values would keep the old chart's defaults, and hide the new ones", hint)
        })
    }

    pub async fn plan(&self, session: &Session, for_review: bool) -> Result<(Cluster, Planned)> {
        let (cluster, config, members) = self.members(session, for_review).await?;
        session.progress.busy("Planning");
        if let (None, None, [only]) = (&config, self.stack.step.or(self.stack.max_skew), &members[..]) {
            let plan = plan_upgrade(&cluster, &only.request).await?;
            return Ok((cluster, Planned::One(plan.into())));
        }
        let view = cluster.view();
        let mut stack = plan_stack(&view, &members).await?;
        if let Some(error) = stack.error().filter(|_| stack.releases.is_empty()) {
            return Err(error);
        }
        if let Some(config) = &config {
            stack = stack.of_config(&view, config).await;
        }
        let is_one = self.release.is_some() && stack.releases[0].steps.len() == 1;
        let planned = if is_one {
            Planned::One(stack.releases.remove(0).steps.remove(0).plan.into())
        } else {
            Planned::Stack(stack)
        };
        Ok((cluster, planned))
    }

    pub async fn plan_gitops(&self, files: &[PathBuf], session: &Session) -> Result<StackPlan> {
        let files = files.to_vec();
        let (objects, cluster) = (blocking(move || gitops::read(&files)).await?, session.cluster().await?);
        let adjust = |request: &mut UpgradeRequest| self.flags.apply(request, None, session, true);
        let asked =
            GitOps { objects, namespace: session.namespace(&cluster)?, only: &self.stack.files.only, adjust: &adjust };
        session.progress.busy("Planning");
        gitops::plan_gitops(&cluster.view(), &asked).await
    }

    /// Those that the command is about, each with its options, and the stack that they are from.
    pub async fn members(&self, session: &Session, for_review: bool) -> Result<(Cluster, Option<Config>, Vec<Member>)> {
        let args = &self.stack.files;
        let (cluster, config, mut members) = match if self.release.is_some() { args.named()? } else { args.or_usual()? }
        {
            Some(files) => {
                let Chosen { cluster, config, members } = args.choose(&files, self.release.as_deref(), session).await?;
                (cluster, Some(config), members)
            }
            None => {
                let cluster = session.cluster().await?;
                let release = session.release(&cluster, self.release.as_deref().unwrap_or_default())?;
                (cluster, None, vec![Member::new(UpgradeRequest::new(release, ""))])
            }
        };
        members.iter_mut().for_each(|member| self.apply(member, session, for_review));
        Ok((cluster, config, members))
    }

    /// A flag wins over the entry, and a list adds to the entry's.
    fn apply(&self, member: &mut Member, session: &Session, for_review: bool) {
        member.may_skip = self.release.is_none();
        member.step = self.stack.step.or(member.step);
        member.max_skew = self.stack.max_skew.or(member.max_skew);
        self.flags.apply(&mut member.request, self.chart.as_deref(), session, for_review);
    }
}
