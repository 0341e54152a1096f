//! The flags of the commands that take a release to another revision.

use std::time::Duration;

use super::global_args::AllowArgs;
use super::session::number_in;
use super::words::boolean;
use crate::Result;
use crate::base::text::duration_or_zero;
use crate::object::ObjectRef;
use crate::ops::release::ChangeOptions;

// The help starts with the everyday flags, which have no heading.
pub const OBJECTS: &str = "CRDs and objects";
pub const WAITING: &str = "Waiting and failure";
pub const RECORD: &str = "Record and notes";

#[derive(clap::Args)]
pub struct ChangeArgs {
    /// How long to wait for each hook, and for the release to be ready; 0 is a day [default: 5m]
    #[arg(long, value_name = "DURATION", value_parser = timeout)]
    pub timeout: Option<Duration>,
    /// How long a new pod must stay ready, without a restart [default: 10s]
    #[arg(long, value_name = "DURATION", env = "CHARTUP_SETTLE", value_parser = duration_or_zero, help_heading = WAITING)]
    pub settle: Option<Duration>,
    /// Run the chart's test hooks once the release is ready; a failure rolls back
    #[arg(long, conflicts_with_all = ["no_wait", "no_hooks"], help_heading = WAITING)]
    test: bool,
    /// Do not wait until the release is ready
    #[arg(long, help_heading = WAITING)]
    no_wait: bool,
    /// Leave a failed run as it is
    #[arg(long, help_heading = WAITING)]
    no_rollback: bool,
    /// Run no hooks
    #[arg(long, help_heading = WAITING)]
    no_hooks: bool,
    /// Fail once a new pod in CrashLoopBackOff has restarted this often [default: 3]
    #[arg(long, value_name = "N", help_heading = WAITING)]
    pub max_restarts: Option<u32>,
    /// How many revisions to keep; 0 keeps all [default: HELM_MAX_HISTORY, or 10]
    #[arg(long, value_name = "N", help_heading = RECORD)]
    history_max: Option<i64>,
    /// Delete and recreate this object, to change an immutable field
    #[arg(long, value_name = "KIND/NAME", help_heading = OBJECTS)]
    recreate: Vec<ObjectRef>,
    /// Back up the CRDs of this API group too
    #[arg(long, value_name = "GROUP", value_delimiter = ',', help_heading = OBJECTS)]
    crd_group: Vec<String>,
    #[command(flatten)]
    pub allow: AllowArgs,
    /// As in Helm; this is the default
    #[arg(long, value_name = "HOW", num_args = 0..=1, require_equals = true, default_missing_value = "true", hide = true, value_parser = waits)]
    wait: Option<bool>,
    /// As in Helm; this is the default
    #[arg(long, alias = "rollback-on-failure", num_args = 0..=1, require_equals = true, default_missing_value = "true", hide = true, value_parser = boolean)]
    atomic: Option<bool>,
    /// As in Helm; this is the default
    #[arg(long, hide = true)]
    wait_for_jobs: bool,
    /// As in Helm; this is the default
    #[arg(long, hide = true)]
    cleanup_on_fail: bool,
    /// As in Helm; this is the default
    #[arg(long, hide = true)]
    force_conflicts: bool,
    /// As in Helm 4, which applies the release this way from here on
    #[arg(long, value_name = "HOW", hide = true, value_parser = ["auto", "true", "false"])]
    server_side: Option<String>,
}

/// Helm gives a hook all the time that it needs for 0.
fn timeout(text: &str) -> Result<Duration, String> {
    duration_or_zero(text).map(|limit| if limit.is_zero() { Duration::from_secs(24 * 3600) } else { limit })
}

fn waits(how: &str) -> Result<bool, String> {
    match how {
        "watcher" | "legacy" => Ok(true),
        "hookOnly" => Ok(false),
        _ => boolean(how).map_err(|_| "it is watcher, legacy, hookOnly, true or false".into()),
    }
}

impl ChangeArgs {
    /// A flag wins over what the options have, and a list adds to theirs.
    pub fn apply(&self, options: &mut ChangeOptions, show_secrets: bool) {
        options.timeout = self.timeout.unwrap_or(options.timeout);
        options.wait &= !self.no_wait && self.wait != Some(false);
        options.settle = self.settle.unwrap_or(options.settle);
        options.hooks &= !self.no_hooks;
        options.test |= self.test;
        options.rollback &= !self.no_rollback && self.atomic != Some(false);
        options.max_restarts = self.max_restarts.unwrap_or(options.max_restarts);
        options.history_max = self.history_max().unwrap_or(options.history_max);
        options.server_side = self.server_side.as_deref().and_then(|how| how.parse().ok());
        options.recreate.extend(self.recreate.iter().cloned());
        options.crd_groups.extend(self.crd_group.iter().cloned());
        options.waivers.extend(self.allow.waivers().iter().cloned());
        options.show_secrets = show_secrets;
    }

    pub fn history_max(&self) -> Option<usize> {
        self.history_max.or_else(|| number_in("HELM_MAX_HISTORY")).map(|most| most.try_into().unwrap_or(0))
    }

    /// Helm's defaults in place of ours: no waiting and no rolling back unless a flag asks for it.
    pub fn only_as_asked(&self, options: &mut ChangeOptions) {
        let is_atomic = self.atomic == Some(true);
        options.wait = !self.no_wait && (is_atomic || self.test || self.wait == Some(true));
        options.wait_for_jobs = self.wait_for_jobs;
        options.rollback = !self.no_rollback && (is_atomic || self.cleanup_on_fail);
    }

    pub fn options(&self, show_secrets: bool) -> ChangeOptions {
        let mut options = ChangeOptions::default();
        self.apply(&mut options, show_secrets);
        options
    }
}

pub fn pair(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((left, right)) if !left.is_empty() && !right.is_empty() => Ok((left.into(), right.into())),
        _ => Err("it needs two parts with `=` between them".into()),
    }
}
