//! The flags that say how a release is to be upgraded.

use std::sync::Arc;

use super::change_args::{ChangeArgs, OBJECTS, RECORD, WAITING};
use super::chart_args::{RenderArgs, SourceArgs, ValueArgs};
use super::helm_args::RefusedArgs;
use super::session::Session;
use crate::crd::policy::CrdPolicy;
use crate::object::ObjectRef;
use crate::ops::release::{UpgradeRequest, ValueRule, split_renaming};
use crate::plan::{Code, HealthGate, Waivers};

#[derive(clap::Args)]
pub struct ReleaseArgs {
    /// Install the release if it is absent
    #[arg(short, long)]
    install: bool,
    /// With --install, create the namespace if it is absent
    #[arg(long)]
    create_namespace: bool,
    /// Who updates the CRDs [default: auto]
    #[arg(long, value_name = "POLICY", help_heading = OBJECTS)]
    crd_policy: Option<CrdPolicy>,
    /// As in Helm: leave crds/ alone
    #[arg(long, conflicts_with = "crd_policy", hide = true)]
    skip_crds: bool,
    /// Rewrite stored custom resources in the new storage version, so that a CRD can drop an old one
    #[arg(long, help_heading = OBJECTS)]
    migrate_storage: bool,
    /// Let the chart generate new passwords, keys and certificates for this Secret
    #[arg(long, value_name = "KIND/NAME", help_heading = OBJECTS)]
    regenerate: Vec<ObjectRef>,
    /// Adopt objects that exist and are not this release's; the same as --allow foreign-owner
    #[arg(long, help_heading = OBJECTS)]
    take_ownership: bool,
    /// What workloads and nodes that are failing already mean for the run [default: relaxed]
    #[arg(long, value_name = "GATE", help_heading = WAITING)]
    health_gate: Option<HealthGate>,
    /// Labels for the release's record; KEY=null removes one
    #[arg(short, long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = label, hide_short_help = true, help_heading = RECORD)]
    labels: Vec<(String, String)>,
    /// A description for the new revision
    #[arg(long, value_name = "TEXT", hide_short_help = true, help_heading = RECORD)]
    description: Option<String>,
    /// Show the subcharts' notes too
    #[arg(long, hide_short_help = true, help_heading = RECORD)]
    render_subchart_notes: bool,
    /// Show no notes
    #[arg(long, hide_short_help = true, help_heading = RECORD)]
    pub hide_notes: bool,
    /// As in Helm; this is the default
    #[arg(long, hide = true, conflicts_with = "show_secrets")]
    hide_secret: bool,
    /// As in Helm; this is the default, since the server validates
    #[arg(long, hide = true)]
    disable_openapi_validation: bool,
    #[command(flatten)]
    pub refused: RefusedArgs,
    #[command(flatten)]
    pub change: ChangeArgs,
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
}

fn label(text: &str) -> Result<(String, String), String> {
    let (key, value) =
        text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("it needs a key, `=` and a value")?;
    match key {
        "name" | "owner" | "status" | "version" | "createdAt" | "modifiedAt" => {
            Err(format!("{key} is one of Helm's own labels"))
        }
        _ => Ok((key.into(), value.into())),
    }
}

impl ReleaseArgs {
    pub fn is_about_one_release(&self) -> bool {
        let carried = &self.carried;
        self.values.are_given()
            || self.source.is_about_one_chart()
            || !(carried.unset.is_empty()
                && carried.rename_value.is_empty()
                && self.regenerate.is_empty()
                && self.change.options(false).recreate.is_empty())
    }

    /// The one that these flags choose in Helm.
    pub fn helms_value_rule(&self) -> ValueRule {
        match () {
            () if self.carried.reset_values => ValueRule::UnlessGiven,
            () if self.carried.reuse_values => ValueRule::Reuse,
            () if self.carried.reset_then_reuse_values => ValueRule::ResetThenReuse,
            () => ValueRule::UnlessGiven,
        }
    }

    /// A flag wins over what the request has, and a list adds to its own.
    pub fn apply(&self, request: &mut UpgradeRequest, chart: Option<&str>, session: &Session, for_review: bool) {
        request.chart = self.source.over(&request.chart, chart);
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
        options.subchart_notes |= self.render_subchart_notes;
        options.for_review = for_review;
    }

    pub fn waivers(&self) -> Waivers {
        let mut waivers = self.change.allow.waivers();
        waivers.extend(self.take_ownership.then_some(Code::ForeignOwner));
        waivers
    }
}
