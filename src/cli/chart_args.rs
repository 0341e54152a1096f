//! The flags that every command which renders a chart shares with Helm.

use std::path::PathBuf;

use helmchart::Dialect;
use helmchart::render::PostRenderer;
use helmchart::source::{ChartRef, Tls};
use helmchart::values::Overrides;

use super::helm_args::FolderArgs;
use crate::ops::release::UpgradeRequest;

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Chart source")]
pub struct SourceArgs {
    /// The URL of the repository that has the chart
    #[arg(long, value_name = "URL", help_heading = None, display_order = 0)]
    pub repo: Option<String>,
    /// The chart's version, or a constraint such as 1.15.x [default: the newest]
    #[arg(long = "version", id = "chart_version", value_name = "VERSION", help_heading = None, display_order = 0)]
    pub version: Option<String>,
    /// Take pre-releases too, unless --version is given
    #[arg(long)]
    devel: bool,
    /// The user for the repository or registry
    #[arg(long, hide_short_help = true)]
    username: Option<String>,
    /// That user's password
    #[arg(
        long,
        env = "CHARTUP_REPO_PASSWORD",
        hide_env_values = true,
        allow_hyphen_values = true,
        hide_short_help = true
    )]
    password: Option<String>,
    /// Send the login to the chart's URL even if the index points to another host
    #[arg(long, hide_short_help = true)]
    pass_credentials: bool,
    /// Verify the repository or registry with these authorities
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    ca_file: Option<PathBuf>,
    /// Identify to the repository or registry with this certificate
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    cert_file: Option<PathBuf>,
    /// That certificate's key
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    key_file: Option<PathBuf>,
    /// Accept any certificate from the repository or registry
    #[arg(long, hide_short_help = true)]
    insecure_skip_tls_verify: bool,
    /// Reach an OCI registry without TLS
    #[arg(long, hide_short_help = true)]
    plain_http: bool,
    /// Fetch the dependencies that the chart's charts/ lacks; its folder stays as it is
    #[arg(long)]
    dependency_update: bool,
    /// As in Helm, it counts only with --verify
    #[arg(long, hide = true)]
    keyring: Option<PathBuf>,
    #[command(flatten)]
    folders: FolderArgs,
}

impl SourceArgs {
    pub fn is_about_one_chart(&self) -> bool {
        [&self.repo, &self.version, &self.username].iter().any(|given| given.is_some())
    }

    /// An entry's chart with these flags over it, and perhaps another chart in its place.
    pub fn over(&self, own: &ChartRef, chart: Option<&str>) -> ChartRef {
        let given = self.chart_ref(chart.filter(|chart| !chart.is_empty()).unwrap_or(&own.chart));
        let is_its_chart = given.chart == own.chart;
        ChartRef {
            repo: given.repo.or(own.repo.clone().filter(|_| is_its_chart)),
            version: given.version.or(own.version.clone()),
            plain_http: given.plain_http || own.plain_http,
            pass_credentials: given.pass_credentials || own.pass_credentials,
            password: if given.username.is_none() && own.username.is_some() {
                own.password.clone()
            } else {
                given.password
            },
            username: given.username.or(own.username.clone()),
            dependency_update: given.dependency_update || own.dependency_update,
            ..given
        }
    }

    pub fn chart_ref(&self, chart: &str) -> ChartRef {
        let args = self.clone();
        ChartRef {
            chart: chart.to_owned(),
            repo: args.repo,
            version: args.version,
            devel: args.devel,
            username: args.username,
            password: args.password,
            pass_credentials: args.pass_credentials,
            tls: Tls {
                ca_file: args.ca_file,
                cert_file: args.cert_file,
                key_file: args.key_file,
                insecure_skip_verify: args.insecure_skip_tls_verify,
            },
            plain_http: args.plain_http,
            repository_config: args.folders.repository_config,
            registry_config: args.folders.registry_config,
            cache_dir: args.folders.repository_cache.map(|folder| folder.join("chartup")),
            dependency_update: args.dependency_update,
        }
    }
}

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Values")]
pub struct ValueArgs {
    /// A values file, its URL, or - for standard input; later ones win
    #[arg(short = 'f', long = "values", value_name = "FILE", value_delimiter = ',', help_heading = None, display_order = 0)]
    files: Vec<String>,
    /// Set values, as in a.b=1,c[0]=x,d={x,y},e=null
    #[arg(long, value_name = "KEY=VALUE", help_heading = None, display_order = 0)]
    set: Vec<String>,
    /// Set values that stay strings
    #[arg(long, value_name = "KEY=VALUE")]
    set_string: Vec<String>,
    /// Set values written as JSON
    #[arg(long, value_name = "KEY=JSON")]
    set_json: Vec<String>,
    /// Set values to the content of files
    #[arg(long, value_name = "KEY=FILE")]
    set_file: Vec<String>,
    /// Set one string, with no escapes, lists or commas
    #[arg(long, value_name = "KEY=TEXT")]
    set_literal: Vec<String>,
}

impl ValueArgs {
    /// Over an entry's.
    pub fn apply(&self, request: &mut UpgradeRequest) {
        request.overrides = Overrides { below: std::mem::take(&mut request.overrides.below), ..self.overrides() };
    }

    pub fn are_given(&self) -> bool {
        let Overrides { files, set, set_string, set_json, set_file, set_literal, .. } = self.overrides();
        [files, set, set_string, set_json, set_file, set_literal].iter().any(|values| !values.is_empty())
    }

    pub fn overrides(&self) -> Overrides {
        let Self { mut files, set, set_string, set_json, set_file, set_literal } = self.clone();
        // Scripts pass `-f "$EXTRA"` with nothing in it, and Helm lets them.
        files.retain(|file| !file.is_empty());
        Overrides { below: Vec::new(), files, set, set_string, set_json, set_file, set_literal }
    }
}

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Rendering")]
pub struct RenderArgs {
    /// Render as this Helm does [default: the one that wrote the release, or else 4]
    #[arg(long, value_name = "VERSION")]
    helm_compat: Option<HelmVersion>,
    /// Pass the rendered manifests through this executable
    #[arg(long, value_name = "PROGRAM")]
    post_renderer: Option<PathBuf>,
    /// One argument for the post-renderer; may be repeated
    #[arg(long, value_name = "ARG", requires = "post_renderer", allow_hyphen_values = true)]
    post_renderer_args: Vec<String>,
    /// Do not check the values against values.schema.json
    #[arg(long)]
    pub skip_schema_validation: bool,
}

#[derive(clap::ValueEnum, Clone, Copy)]
enum HelmVersion {
    #[value(name = "3")]
    Three,
    #[value(name = "4")]
    Four,
}

impl RenderArgs {
    pub fn apply(&self, request: &mut UpgradeRequest) {
        request.dialect = self.dialect().or(request.dialect);
        request.post_renderer = self.post_renderer().or(request.post_renderer.take());
        request.skip_schema_validation |= self.skip_schema_validation;
    }

    pub fn dialect(&self) -> Option<Dialect> {
        self.helm_compat.map(|version| match version {
            HelmVersion::Three => Dialect::Helm3,
            HelmVersion::Four => Dialect::Helm4,
        })
    }

    pub fn post_renderer(&self) -> Option<PostRenderer> {
        Some(PostRenderer { program: self.post_renderer.clone()?, args: self.post_renderer_args.clone() })
    }
}
