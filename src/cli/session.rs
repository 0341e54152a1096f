//! What every command shares: the global flags, the cluster, signals, and the way from a plan to its report.

use std::io::{IsTerminal, Write};
use std::os::unix::fs::FileTypeExt;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::progress::Progress;
use super::words::boolean;
use crate::cluster::{Cluster, ConnectOptions, Endpoint, Rate};
use crate::helm::{Driver, Release, check_namespace};
use crate::plan::{Plan, Waiver, Waivers};
use crate::report::{Detail, Exit, Format, Report, plan_text};
use crate::runner::{Event, RunOptions};
use crate::stack::config::{Config, Files};
use crate::store::{Keys, Store};
use crate::{Error, Result, ops};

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
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context
    #[arg(long, global = true, value_name = "NAME", env = "HELM_KUBECONTEXT")]
    kube_context: Option<String>,
    /// A user to impersonate
    #[arg(long, global = true, value_name = "USER", env = "HELM_KUBEASUSER", hide_short_help = true)]
    kube_as_user: Option<String>,
    /// A group to impersonate [default: those in HELM_KUBEASGROUPS]
    #[arg(long, global = true, value_name = "GROUP", hide_short_help = true)]
    kube_as_group: Vec<String>,
    /// The API server, instead of the context's
    #[arg(long, global = true, value_name = "URL", env = "HELM_KUBEAPISERVER", hide_short_help = true)]
    kube_apiserver: Option<String>,
    /// A bearer token, instead of the context's user
    #[arg(
        long,
        global = true,
        value_name = "TOKEN",
        env = "HELM_KUBETOKEN",
        hide_env_values = true,
        hide_short_help = true
    )]
    kube_token: Option<String>,
    /// Verify the API server with these authorities
    #[arg(long, global = true, value_name = "FILE", env = "HELM_KUBECAFILE", hide_short_help = true)]
    kube_ca_file: Option<String>,
    /// The name to expect in the API server's certificate
    #[arg(long, global = true, value_name = "NAME", env = "HELM_KUBETLS_SERVER_NAME", hide_short_help = true)]
    kube_tls_server_name: Option<String>,
    /// Accept any certificate from the API server [default: HELM_KUBEINSECURE_SKIP_TLS_VERIFY]
    #[arg(long, global = true, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true",
        value_parser = boolean, hide_short_help = true)]
    kube_insecure_skip_tls_verify: Option<bool>,
    /// Send at most this many requests a second, after a burst [default: HELM_QPS, or no limit]
    #[arg(long, global = true, value_name = "N", hide_short_help = true)]
    qps: Option<f64>,
    /// How many requests may go out at once [default: HELM_BURST_LIMIT]
    #[arg(long, global = true, value_name = "N", hide_short_help = true)]
    burst_limit: Option<i64>,
    /// When to print colours: auto, always or never
    #[arg(long, alias = "colour", global = true, value_name = "WHEN", value_parser = colour, hide_short_help = true)]
    color: Option<anstream::ColorChoice>,
    /// Log each request to the cluster on stderr, without its body
    #[arg(short, long, global = true, alias = "debug", action = clap::ArgAction::Count)]
    verbose: u8,
    /// Where backups and journals are kept: a folder, or s3://, gs:// or az:// [default: chartup/backups in the user's state folder]
    #[arg(long, global = true, value_name = "FOLDER")]
    backup_dir: Option<PathBuf>,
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
    backup_recipient: Vec<String>,
    /// Open encrypted backups with this file's age keys; with no recipient, encrypt to them too
    #[arg(
        long,
        global = true,
        value_name = "FILE",
        env = "CHARTUP_BACKUP_IDENTITY",
        hide_env_values = true,
        hide_short_help = true
    )]
    backup_identity: Vec<std::ffi::OsString>,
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
    yes: bool,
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

pub struct Session {
    pub global: Global,
    pub progress: Arc<Progress>,
    interrupt: CancellationToken,
    /// An identity may come from a pipe, which can be read only once.
    store: OnceLock<Result<Store>>,
    /// The context that a stack is bound to.
    bound: OnceLock<String>,
}

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// As in Helm, a value that makes no sense is none.
pub fn number_in<T: std::str::FromStr>(name: &str) -> Option<T> {
    variable(name)?.parse().ok()
}

fn is_on(name: &str) -> bool {
    variable(name).is_some_and(|value| boolean(&value) == Ok(true))
}

fn given(text: &Option<String>) -> Option<String> {
    text.clone().filter(|text| !text.is_empty())
}

impl Session {
    pub fn start(global: Global) -> Self {
        let session = Self {
            global,
            progress: Arc::new(Progress::new()),
            interrupt: CancellationToken::new(),
            store: OnceLock::new(),
            bound: OnceLock::new(),
        };
        session.global.color.into_iter().for_each(anstream::ColorChoice::write_global);
        if session.global.verbose > 0 || is_on("HELM_DEBUG") {
            session.progress.log_requests();
        }
        let (interrupt, progress, format) =
            (session.interrupt.clone(), session.progress.clone(), session.global.output);
        let kinds = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()];
        if let [Ok(mut keyboard), Ok(mut terminate), Ok(mut hangup)] = kinds.map(signal) {
            tokio::spawn(async move {
                tokio::select! { _ = keyboard.recv() => {}, _ = terminate.recv() => {}, _ = hangup.recv() => {} }
                interrupt.cancel();
                progress.interrupted();
                // Supervisors repeat their signal; only a person at the keyboard can mean "stop undoing".
                tokio::time::sleep(std::time::Duration::from_millis(200)).await;
                let _ = futures::FutureExt::now_or_never(keyboard.recv());
                keyboard.recv().await;
                progress.clear();
                let error = Error::new("interrupted again, so changes may remain").with_hint("run `chartup recover`");
                Report::failure(Exit::Incomplete, &error).print(format);
                std::process::exit(Exit::Incomplete as i32);
            });
        }
        session
    }

    /// For work that writes nothing.
    pub async fn interruptible<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let result = tokio::select! {
            result = work => result,
            () = self.interrupt.cancelled() => Err(Error::new("interrupted; nothing was changed")),
        };
        self.progress.clear();
        result
    }

    pub async fn cluster(&self) -> Result<Cluster> {
        // A group's name may hold commas, so only the variable is a list.
        let mut groups = self.global.kube_as_group.clone();
        if groups.is_empty() {
            groups.extend(variable("HELM_KUBEASGROUPS").unwrap_or_default().split(',').map(String::from));
        }
        let options = ConnectOptions {
            endpoint: Endpoint {
                server: given(&self.global.kube_apiserver),
                token: given(&self.global.kube_token),
                ca_file: given(&self.global.kube_ca_file),
                tls_server_name: given(&self.global.kube_tls_server_name),
                insecure: self
                    .global
                    .kube_insecure_skip_tls_verify
                    .unwrap_or_else(|| is_on("HELM_KUBEINSECURE_SKIP_TLS_VERIFY")),
            },
            rate: Rate {
                per_second: self.global.qps.or_else(|| number_in("HELM_QPS")).unwrap_or_default(),
                burst: self
                    .global
                    .burst_limit
                    .or_else(|| number_in("HELM_BURST_LIMIT"))
                    .and_then(|it| it.try_into().ok())
                    .unwrap_or_default(),
            },
            kubeconfig: self.global.kubeconfig.clone(),
            context: given(&self.global.kube_context).or(self.bound.get().cloned()),
            as_user: given(&self.global.kube_as_user),
            as_groups: groups.into_iter().filter(|group| !group.is_empty()).collect(),
        };
        Cluster::connect(&options).await
    }

    /// The context to use unless a flag names a cluster.
    pub fn prefer_context(&self, context: &str) {
        if given(&self.global.kube_apiserver).is_none() {
            let _ = self.bound.set(context.into());
        }
    }

    /// Reads a stack, and connects to the cluster that it is bound to. So does all that follows.
    pub async fn stack(&self, files: &Files) -> Result<(Cluster, Config)> {
        let cluster = match files.context()? {
            None => self.cluster().await?,
            Some((context, place)) => {
                let other_context = given(&self.global.kube_context).filter(|named| *named != context);
                let other = other_context.map(|named| format!("--kube-context names {named:?}"));
                if let Some(other) =
                    other.or(given(&self.global.kube_apiserver).map(|_| "--kube-apiserver names a server".into()))
                {
                    return Err(Error::new(format!("{place}: the file is for context {context:?}, and {other}"))
                        .with_hint("leave that flag, or its HELM_ variable, out; or lay a file with another `kubeContext` over this one"));
                }
                self.prefer_context(&context);
                self.cluster().await.map_err(|error| error.context(place))?
            }
        };
        let config = Config::of(files, &self.namespace(&cluster)?, self.driver()?)?;
        Ok((cluster, config))
    }

    fn given_namespace(&self) -> Option<String> {
        self.global.namespace.clone().filter(|namespace| !namespace.is_empty()).or_else(|| variable("HELM_NAMESPACE"))
    }

    /// Helm takes `-n` for itself, and hands a plugin the namespace whether or not it was named. To assume that it was
    /// is the smaller harm.
    pub fn names_namespace(&self) -> bool {
        self.global.namespace.as_ref().is_some_and(|it| !it.is_empty()) || variable("HELM_PLUGIN_NAME").is_some()
    }

    /// For a command that covers every namespace unless one is named: that one, or else nothing.
    pub fn limit(&self, cluster: &Cluster, all_namespaces: bool) -> Result<String> {
        if all_namespaces || !self.names_namespace() {
            return Ok(String::new());
        }
        let namespace = self.namespace(cluster)?;
        if self.global.namespace.is_none() {
            let warning = format!("only namespace {namespace} is covered, since Helm passes it; -A covers all");
            self.progress.show(Event::Warning(warning));
        }
        Ok(namespace)
    }

    pub fn offline_namespace(&self) -> String {
        self.given_namespace().unwrap_or_else(|| "default".into())
    }

    pub fn namespace(&self, cluster: &Cluster) -> Result<String> {
        let namespace = self.given_namespace().unwrap_or_else(|| cluster.default_namespace().into());
        check_namespace(&namespace).map(|()| namespace)
    }

    pub fn driver(&self) -> Result<Driver> {
        variable("HELM_DRIVER").unwrap_or_default().parse()
    }

    pub fn release(&self, cluster: &Cluster, name: &str) -> Result<Release> {
        Release::new(&self.namespace(cluster)?, name, self.driver()?)
    }

    fn backup_dir(&self) -> Result<PathBuf> {
        let state = variable("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        let state = state.or_else(|| Some(std::env::home_dir()?.join(".local/state")));
        (self.global.backup_dir.clone().or_else(|| variable("CHARTUP_BACKUP_DIR").map(Into::into)))
            .or_else(|| Some(state?.join("chartup/backups")))
            .ok_or_else(|| {
                Error::new("there is no home folder to keep backups in").with_hint("name a folder with --backup-dir")
            })
    }

    pub fn store(&self) -> Result<Store> {
        let identities = &self.global.backup_identity;
        self.store
            .get_or_init(|| Store::at(&self.backup_dir()?, Keys::new(&self.global.backup_recipient, identities)?))
            .clone()
    }

    pub fn run_options(&self) -> Result<RunOptions> {
        let (progress, store) = (self.progress.clone(), self.store()?);
        Ok(RunOptions {
            backup_dir: store.path(),
            keys: store.keys().clone(),
            holds: false,
            show_secrets: self.global.show_secrets,
            on_event: Arc::new(move |event| progress.show(event)),
            interrupt: self.interrupt.clone(),
        })
    }

    /// Shows what is about to happen, and asks if there is somebody to ask, wherever the output goes.
    pub async fn confirm(&self, what: &crate::report::Text, write: &WriteArgs) -> Result<()> {
        if self.global.stands_in {
            what.eprint();
            return Ok(());
        }
        let is_text = self.global.output == Format::Text;
        if is_text {
            what.print();
        }
        if write.yes || !std::io::stdin().is_terminal() {
            return Ok(());
        }
        let is_piped = std::fs::metadata("/dev/stderr").is_ok_and(|it| it.file_type().is_fifo());
        let is_seen = is_text && (std::io::stdout().is_terminal() || is_piped);
        let question = format!("{}Go on? [y/N] ", if is_seen { String::new() } else { what.render(false) });
        // A question in a log file would never be answered.
        let terminal = std::fs::OpenOptions::new()
            .write(true)
            .open("/dev/tty")
            .ok()
            .filter(|_| !is_piped && !std::io::stderr().is_terminal());
        match terminal {
            Some(mut terminal) => _ = terminal.write_all(question.as_bytes()),
            None => anstream::eprint!("{question}"),
        }
        let read = || {
            let mut answer = String::new();
            Ok(std::io::stdin().read_line(&mut answer).map(|_| answer.trim().to_lowercase()).unwrap_or_default())
        };
        match &*self.interruptible(crate::base::threads::blocking(read)).await? {
            "y" | "yes" => Ok(()),
            _ => Err(Error::new("cancelled; nothing was changed")),
        }
    }

    /// Plans, waives what is allowed, and goes on as [`Self::carry_out`].
    pub async fn plan_and_run(
        &self,
        cluster: &Cluster,
        planning: impl Future<Output = Result<Plan>>,
        allow: &AllowArgs,
        write: &WriteArgs,
    ) -> Result<Report> {
        self.progress.busy("Planning");
        let mut plan = self.interruptible(planning).await?;
        plan.waive(&allow.waivers());
        self.carry_out(cluster, &plan.finish(self.global.show_secrets), write).await
    }

    /// Shows a plan and, unless it is blocked or only to be shown, runs it.
    pub async fn carry_out(&self, cluster: &Cluster, plan: &Plan, write: &WriteArgs) -> Result<Report> {
        let detail = write.detail();
        if write.is_dry_run() || plan.is_blocked() || plan.stages.is_empty() {
            return Ok(Report::of_plan(plan, detail));
        }
        self.confirm(&plan_text(plan, detail), write).await?;
        self.run(cluster, plan).await
    }

    pub async fn run(&self, cluster: &Cluster, plan: &Plan) -> Result<Report> {
        let (options, started) = (self.run_options()?, std::time::Instant::now());
        self.progress.begin_run();
        let outcome = ops::execute(cluster, plan, &options).await;
        self.progress.clear();
        Ok(Report::of_run(plan, &outcome, started.elapsed()))
    }
}
