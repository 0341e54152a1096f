//! The flags of every command, and of every command that writes.

use std::path::PathBuf;

use super::words::boolean;
use crate::base::variable;
use crate::plan::{Waiver, Waivers};
use crate::report::{Detail, Format};

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The namespace to work in [default: HELM_NAMESPACE, or the context's]
    #[arg(short, long, global = true, help_heading = None, display_order = 0)]
    pub namespace: Option<String>,
    /// How to print the result
    #[arg(short, long, global = true, value_name = "FORMAT", default_value = "text", help_heading = None, display_order = 0)]
    pub output: Format,
    /// The kubeconfig [default: KUBECONFIG, or ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context
    #[arg(long, global = true, value_name = "NAME", env = "HELM_KUBECONTEXT")]
    pub kube_context: Option<String>,
    /// A user to impersonate
    #[arg(long, global = true, value_name = "USER", env = "HELM_KUBEASUSER", hide_short_help = true)]
    pub kube_as_user: Option<String>,
    /// A group to impersonate [default: those in HELM_KUBEASGROUPS]
    #[arg(long, global = true, value_name = "GROUP", hide_short_help = true)]
    pub kube_as_group: Vec<String>,
    /// The API server, instead of the context's
    #[arg(long, global = true, value_name = "URL", env = "HELM_KUBEAPISERVER", hide_short_help = true)]
    pub kube_apiserver: Option<String>,
    /// A bearer token, instead of the context's user
    #[arg(
        long,
        global = true,
        value_name = "TOKEN",
        env = "HELM_KUBETOKEN",
        hide_env_values = true,
        hide_short_help = true
    )]
    pub kube_token: Option<String>,
    /// Verify the API server with these authorities
    #[arg(long, global = true, value_name = "FILE", env = "HELM_KUBECAFILE", hide_short_help = true)]
    pub kube_ca_file: Option<String>,
    /// The name to expect in the API server's certificate
    #[arg(long, global = true, value_name = "NAME", env = "HELM_KUBETLS_SERVER_NAME", hide_short_help = true)]
    pub kube_tls_server_name: Option<String>,
    /// Accept any certificate from the API server [default: HELM_KUBEINSECURE_SKIP_TLS_VERIFY]
    #[arg(long, global = true, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true",
        value_parser = boolean, hide_short_help = true)]
    pub kube_insecure_skip_tls_verify: Option<bool>,
    /// Send at most this many requests a second, after a burst [default: HELM_QPS, or no limit]
    #[arg(long, global = true, value_name = "N", hide_short_help = true)]
    pub qps: Option<f64>,
    /// How many requests may go out at once [default: HELM_BURST_LIMIT]
    #[arg(long, global = true, value_name = "N", hide_short_help = true)]
    pub burst_limit: Option<i64>,
    /// When to print colours: auto, always or never
    #[arg(long, alias = "colour", global = true, value_name = "WHEN", value_parser = colour, hide_short_help = true)]
    pub color: Option<anstream::ColorChoice>,
    /// Log each request to the cluster on stderr, without its body
    #[arg(short, long, global = true, alias = "debug", action = clap::ArgAction::Count)]
    pub verbose: u8,
    /// Where backups and journals are kept: a folder, or s3://, gs:// or az:// [default: chartup/backups in the user's state folder]
    #[arg(long, global = true, value_name = "FOLDER")]
    pub backup_dir: Option<PathBuf>,
    /// Encrypt backups to this age public key
    #[arg(
        long,
        global = true,
        value_name = "KEY",
        env = "CHARTUP_BACKUP_RECIPIENT",
        hide_env_values = true,
        value_delimiter = ',',
        hide_short_help = true
    )]
    pub backup_recipient: Vec<String>,
    /// Open encrypted backups with this file's age keys; with no recipient, encrypt to them too
    #[arg(
        long,
        global = true,
        value_name = "FILE",
        env = "CHARTUP_BACKUP_IDENTITY",
        hide_env_values = true,
        hide_short_help = true
    )]
    pub backup_identity: Vec<std::ffi::OsString>,
    /// Show secret values in diffs, values and errors
    #[arg(long, global = true)]
    pub show_secrets: bool,
    /// Stdout is for what Helm would print, and nobody is asked.
    #[arg(skip)]
    pub stands_in: bool,
}

/// The flags of every command that writes.
#[derive(clap::Args)]
pub struct WriteArgs {
    /// Show the plan, and stop
    #[arg(long, value_name = "HOW", num_args = 0..=1, require_equals = true, default_missing_value = "server", value_parser = dry_run)]
    dry_run: Option<bool>,
    /// Do not ask
    #[arg(short, long)]
    pub yes: bool,
    /// Show every field that changes
    #[arg(long)]
    diff: bool,
}

fn dry_run(how: &str) -> Result<bool, String> {
    match how {
        "server" | "client" | "unset" => Ok(true),
        "none" => Ok(false),
        _ => boolean(how).map_err(|_| "it is server, client or none".into()),
    }
}

fn colour(when: &str) -> Result<anstream::ColorChoice, String> {
    match when {
        "auto" => Ok(anstream::ColorChoice::Auto),
        "always" | "true" => Ok(anstream::ColorChoice::Always),
        "never" | "false" => Ok(anstream::ColorChoice::Never),
        _ => Err("it is auto, always or never".into()),
    }
}

impl WriteArgs {
    pub fn detail(&self) -> Detail {
        if self.diff || self.is_dry_run() { Detail::Diff } else { Detail::Short }
    }

    pub fn is_dry_run(&self) -> bool {
        self.dry_run == Some(true)
    }
}

#[derive(clap::Args)]
pub struct AllowArgs {
    /// Waive a kind of blocker, such as cr-field-lost, or with CODE=KIND/NAME for one object; the run records it
    #[arg(long, value_name = "CODE", env = "CHARTUP_ALLOW", value_parser = waivers)]
    allow: Vec<Waivers>,
}

fn waivers(list: &str) -> Result<Waivers, String> {
    list.split(',')
        .map(str::trim)
        .filter(|it| !it.is_empty())
        .map(str::parse::<Waiver>)
        .collect::<Result<_, _>>()
        .map_err(|why| {
            if variable("CHARTUP_ALLOW").as_deref() == Some(list) {
                format!("CHARTUP_ALLOW has it, and {why}")
            } else {
                why
            }
        })
}

impl AllowArgs {
    pub fn waivers(&self) -> Waivers {
        self.allow.iter().flat_map(Waivers::iter).cloned().collect()
    }
}
