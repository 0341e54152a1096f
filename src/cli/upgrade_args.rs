//! The flags that `execute` and `plan` share, and how they combine with `chartup.yaml`.

use std::path::PathBuf;
use std::sync::Arc;

use helmchart::source::ChartRef;

use super::change_args::{ChangeArgs, pair};
use super::chart_args::{RenderArgs, SourceArgs, ValueArgs};
use super::output::Report;
use super::session::Session;
use crate::Result;
use crate::cluster::Cluster;
use crate::crd::policy::CrdPolicy;
use crate::plan::{Code, Plan};
use crate::release::Release;
use crate::run::Event;
use crate::stack::config::{self, Config, Entry};
use crate::stack::{Member, Requirement, Strategy, Stride, Subject, plan_stack};
use crate::upgrade::{ChangeOptions, HealthGate, UpgradeRequest, plan_upgrade};

pub enum Planned {
    One(Box<Plan>),
    Stack(Strategy),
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
    /// Who updates the CRDs
    #[arg(long, value_name = "POLICY", default_value = "auto")]
    crd_policy: CrdPolicy,
    /// As in Helm: leave crds/ alone
    #[arg(long, conflicts_with = "crd_policy", hide = true)]
    skip_crds: bool,
    /// Rewrite stored custom resources in the new storage version, so that a CRD can drop an old one
    #[arg(long)]
    migrate_storage: bool,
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
    #[arg(long, value_name = "OLD=NEW", value_parser = pair)]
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
    /// The stack's file; with a release, use its entry [default, with no release: chartup.yaml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Only these releases of the file
    #[arg(long, value_name = "NAME", value_delimiter = ',', conflicts_with = "release")]
    only: Vec<String>,
    /// Walk through the newest patch of each minor version in the repository
    #[arg(long, value_name = "SIZE", hide_possible_values = true)]
    step: Option<Stride>,
    /// With `minor`, refuse a jump of more than one minor version
    #[arg(long, value_name = "SIZE", hide_possible_values = true)]
    max_skew: Option<Stride>,
}

impl UpgradeArgs {
    pub fn misuse(&self) -> Option<Result<Report>> {
        if self.release.is_some() && self.chart.is_none() && self.stack.config.is_none() {
            let hint = "as in `chartup plan web ./charts/web`; --only NAME takes one release of chartup.yaml";
            return Some(super::usage("a chart is needed after the release's name", hint));
        }
        if self.release.is_none() && Config::place(self.stack.config.clone()).is_none() {
            let hint =
                "as in `chartup plan web ./charts/web`; --config names another file, and `chartup init` writes one";
            return Some(super::usage("name a release and a chart: there is no chartup.yaml here", hint));
        }
        if self.release.is_none() && self.stack.only.len() != 1 && self.is_about_one_release() {
            let message = "values, versions, logins and objects on the command line would apply to every release";
            return Some(super::usage(message, "put them into the file, or choose one release with --only NAME"));
        }
        if self.carried.force {
            let hint = "--recreate KIND/NAME makes one object anew; conflicts with other managers are always overruled";
            return Some(super::usage("--force would replace every object, which can cost data", hint));
        }
        self.carried.reuse_values.then(|| {
            let hint = "leave it out: chartup keeps the release's own values anyway, over the new chart's defaults";
            super::usage("--reuse-values would keep the old chart's defaults, and hide the new ones", hint)
        })
    }

    fn is_about_one_release(&self) -> bool {
        let (source, carried) = (self.source.chart_ref(""), &self.carried);
        self.values.are_given()
            || [&source.repo, &source.version, &source.username].iter().any(|given| given.is_some())
            || !(carried.unset.is_empty()
                && carried.rename_value.is_empty()
                && self.change.options(false).recreate.is_empty())
            || carried.reset_values
    }

    pub async fn plan(&self, session: &Session, for_review: bool) -> Result<(Cluster, Planned)> {
        let cluster = session.cluster().await?;
        let members = self.members(&cluster, session, for_review)?;
        session.progress.busy("Planning");
        let is_plain = self.stack.config.is_none() && self.stack.step.is_none() && self.stack.max_skew.is_none();
        let planned = match (&self.release, &members[..]) {
            (Some(_), [only]) if is_plain => Planned::One(plan_upgrade(&cluster, &only.request).await?.into()),
            _ => match plan_stack(&cluster, &members).await? {
                mut one if self.release.is_some() && one.courses[0].legs.len() == 1 => {
                    Planned::One(one.courses.remove(0).legs.remove(0).plan.into())
                }
                strategy => Planned::Stack(strategy),
            },
        };
        Ok((cluster, planned))
    }

    fn members(&self, cluster: &Cluster, session: &Session, for_review: bool) -> Result<Vec<Member>> {
        if let (Some(name), None) = (&self.release, &self.stack.config) {
            return Ok(vec![self.member(session.release(cluster, name)?, session, for_review)]);
        }
        let (path, namespace) = (self.stack.config.clone().unwrap_or(config::FILE.into()), session.namespace(cluster)?);
        let config = Config::read(&path, &namespace, session.driver()?)?;
        let words = match &self.release {
            Some(name) if session.names_namespace() => vec![format!("{namespace}/{name}")],
            Some(name) => vec![name.clone()],
            None => self.stack.only.clone(),
        };
        let chosen =
            words.iter().map(|word| Ok(&config.find(word, &namespace)?.release)).collect::<Result<Vec<_>>>()?;
        let (entries, others): (Vec<_>, Vec<_>) =
            config.entries.iter().partition(|it| chosen.is_empty() || chosen.contains(&&it.release));
        if session.names_namespace() && entries.iter().any(|entry| entry.release.namespace != namespace) {
            session.progress.show(Event::Warning(
                "-n is only the default for entries without a namespace; --only chooses releases".into(),
            ));
        }
        let member = |entry: &Entry| {
            let mut member = self.over(entry.clone(), self.member(entry.release.clone(), session, for_review));
            for other in &others {
                let is_about_it = |it: &&Requirement| it.subject == Subject::Release(entry.release.clone());
                member
                    .required_by
                    .extend(other.requires.iter().filter(is_about_it).map(|it| (other.release.clone(), it.clone())));
                member.requires.extend(
                    entry.needs.contains(&other.release).then(|| Requirement::any_version_of(other.release.clone())),
                );
            }
            member
        };
        Ok(entries.into_iter().map(member).collect())
    }

    /// What the flags alone ask for.
    fn member(&self, release: Release, session: &Session, for_review: bool) -> Member {
        let mut options = ChangeOptions {
            crd_policy: if self.skip_crds { CrdPolicy::None } else { self.crd_policy },
            migrate_storage: self.migrate_storage,
            health_gate: self.health_gate.unwrap_or_default(),
            for_review,
            ..self.change.options(session.global.show_secrets)
        };
        options.allow.extend(self.take_ownership.then_some(Code::ForeignOwner));
        let progress = session.progress.clone();
        let request = UpgradeRequest {
            install: self.install,
            create_namespace: self.create_namespace,
            options,
            release,
            chart: self.source.chart_ref(self.chart.as_deref().unwrap_or_default()),
            overrides: self.values.overrides(),
            reset_values: self.carried.reset_values,
            unset: self.carried.unset.clone(),
            rename: self.carried.rename_value.clone(),
            follow_defaults: self.carried.follow_defaults,
            dialect: self.render.dialect(),
            post_renderer: self.render.post_renderer(),
            skip_schema_validation: self.render.skip_schema_validation,
            labels: self.labels.iter().cloned().collect(),
            description: self.description.clone(),
            on_event: Arc::new(move |event| progress.show(event)),
        };
        let (step, max_skew) = (self.stack.step, self.stack.max_skew);
        Member {
            request,
            place: None,
            needs: Vec::new(),
            requires: Vec::new(),
            required_by: Vec::new(),
            may_skip: self.release.is_none(),
            step,
            max_skew,
        }
    }

    /// A flag wins over the entry, and a list adds to the entry's.
    fn over(&self, entry: Entry, member: Member) -> Member {
        let mut request = member.request;
        let (given, own) = (request.chart, entry.chart);
        let is_its_chart = given.chart.is_empty() || given.chart == own.chart;
        request.chart = ChartRef {
            chart: if is_its_chart { own.chart } else { given.chart },
            repo: given.repo.or(own.repo.filter(|_| is_its_chart)),
            version: given.version.or(own.version),
            plain_http: given.plain_http || own.plain_http,
            ..given
        };
        request.install |= entry.install;
        request.create_namespace |= entry.install;
        request.overrides.below = entry.values;
        request.rename.splice(0..0, entry.rename);
        request.unset.extend(entry.unset);
        let options = &mut request.options;
        if options.crd_policy == CrdPolicy::Auto {
            options.crd_policy = entry.crd_policy;
        }
        options.crd_groups.extend(entry.crd_groups);
        options.migrate_storage |= entry.migrate_storage;
        options.allow.extend(entry.allow);
        options.timeout = self.change.timeout.or(entry.timeout).unwrap_or(options.timeout);
        options.health_gate = self.health_gate.or(entry.health_gate).unwrap_or_default();
        let Entry { place, needs, requires, .. } = entry;
        Member {
            request,
            place: Some(place),
            needs,
            requires,
            step: member.step.or(entry.step),
            max_skew: member.max_skew.or(entry.max_skew),
            ..member
        }
    }
}
