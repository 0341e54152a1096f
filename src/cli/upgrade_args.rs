//! The flags that `execute` and `plan` share, and how they combine with `chartup.yaml`.

use std::sync::Arc;

use super::change_args::{ChangeArgs, pair};
use super::chart_args::{RenderArgs, SourceArgs, ValueArgs};
use super::session::Session;
use super::stack_args::{Chosen, ConfigArgs, for_every_release};
use crate::Result;
use crate::cluster::Cluster;
use crate::crd::policy::CrdPolicy;
use crate::object::ObjectRef;
use crate::ops::plan_upgrade;
use crate::ops::release::{UpgradeRequest, split_renaming};
use crate::plan::{Code, HealthGate, Plan, Waivers};
use crate::report::Report;
use crate::stack::config::{Config, Files};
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
    /// Install the release if it is absent
    #[arg(short, long)]
    install: bool,
    /// With --install, create the namespace if it is absent
    #[arg(long)]
    create_namespace: bool,
    /// Who updates the CRDs [default: auto]
    #[arg(long, value_name = "POLICY")]
    crd_policy: Option<CrdPolicy>,
    /// As in Helm: leave crds/ alone
    #[arg(long, conflicts_with = "crd_policy", hide = true)]
    skip_crds: bool,
    /// Rewrite stored custom resources in the new storage version, so that a CRD can drop an old one
    #[arg(long)]
    migrate_storage: bool,
    /// Let the chart draw this Secret's generated passwords, keys and certificates anew
    #[arg(long, value_name = "KIND/NAME")]
    regenerate: Vec<ObjectRef>,
    /// Adopt objects that exist and are not this release's; the same as --allow foreign-owner
    #[arg(long)]
    take_ownership: bool,
    /// What workloads and nodes that are failing already mean for the run [default: relaxed]
    #[arg(long, value_name = "GATE")]
    health_gate: Option<HealthGate>,
    /// Labels for the release's record; KEY=null removes one
    #[arg(short, long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = label, hide_short_help = true)]
    labels: Vec<(String, String)>,
    /// A description for the new revision
    #[arg(long, value_name = "TEXT", hide_short_help = true)]
    description: Option<String>,
    #[command(flatten)]
    pub change: ChangeArgs,
    #[command(flatten)]
    stack: StackArgs,
    #[command(flatten)]
    carried: CarriedArgs,
    #[command(flatten)]
    values: ValueArgs,
    #[command(flatten)]
    render: RenderArgs,
    #[command(flatten)]
    source: SourceArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Values")]
struct CarriedArgs {
    /// Drop a value that the release was given
    #[arg(long, value_name = "KEY")]
    unset: Vec<String>,
    /// Move a value that the release was given to another key
    #[arg(long, value_name = "OLD=NEW", value_parser = split_renaming)]
    rename_value: Vec<(String, String)>,
    /// Drop each of the release's values that only repeats the old chart's default
    #[arg(long)]
    follow_defaults: bool,
    /// Drop all the values that the release was given
    #[arg(long)]
    reset_values: bool,
    /// As in Helm; this is the default
    #[arg(long, hide = true)]
    reset_then_reuse_values: bool,
    #[arg(long, hide = true)]
    reuse_values: bool,
    #[arg(long, alias = "force-replace", hide = true)]
    force: bool,
}

fn label(text: &str) -> Result<(String, String), String> {
    let (key, value) = pair(text)?;
    match &*key {
        "name" | "owner" | "status" | "version" | "createdAt" | "modifiedAt" => {
            Err(format!("{key} is one of Helm's own labels"))
        }
        _ => Ok((key, value)),
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Stacks and steps")]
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
        if self.release.is_none() && only.len() != 1 && self.is_about_one_release() {
            return Some(for_every_release());
        }
        if self.carried.force {
            let hint = "--recreate KIND/NAME recreates one object; conflicts with other managers are always overruled";
            return Some(super::usage("--force would replace every object, which can cost data", hint));
        }
        self.carried.reuse_values.then(|| {
            let hint = "leave it out: chartup keeps the release's own values anyway, over the new chart's defaults";
            super::usage("--reuse-values would keep the old chart's defaults, and hide the new ones", hint)
        })
    }

    fn is_about_one_release(&self) -> bool {
        let carried = &self.carried;
        self.values.are_given()
            || self.source.is_about_one_chart()
            || !(carried.unset.is_empty()
                && carried.rename_value.is_empty()
                && self.regenerate.is_empty()
                && self.change.options(false).recreate.is_empty())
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

        let request = &mut member.request;
        request.chart = self.source.over(&request.chart, self.chart.as_deref());
        request.install |= self.install;
        request.create_namespace |= self.create_namespace;
        self.values.apply(request);
        request.reset_values |= self.carried.reset_values;
        request.follow_defaults |= self.carried.follow_defaults;
        request.rename.extend(self.carried.rename_value.iter().cloned());
        request.unset.extend(self.carried.unset.iter().cloned());
        request.labels.extend(self.labels.iter().cloned());
        request.description = self.description.clone();
        let progress = session.progress.clone();
        request.on_event = Arc::new(move |event| progress.show(event));
        self.render.apply(request);

        let options = &mut request.options;
        self.change.apply(options, session.global.show_secrets);
        options.crd_policy =
            if self.skip_crds { CrdPolicy::None } else { self.crd_policy.unwrap_or(options.crd_policy) };
        options.regenerate.extend(self.regenerate.iter().cloned());
        options.migrate_storage |= self.migrate_storage;
        options.health_gate = self.health_gate.unwrap_or(options.health_gate);
        options.waivers.extend(self.waivers().iter().cloned());
        options.for_review = for_review;
    }

    pub fn waivers(&self) -> Waivers {
        let mut waivers = self.change.allow.waivers();
        waivers.extend(self.take_ownership.then_some(Code::ForeignOwner));
        waivers
    }
}
