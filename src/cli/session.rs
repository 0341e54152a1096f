//! What every command shares: the cluster, signals, and the way from a plan to its report.

use std::io::{IsTerminal, Write};
use std::os::unix::fs::FileTypeExt;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::global_args::{AllowArgs, Global, WriteArgs};
use super::progress::Progress;
use super::words::boolean;
use crate::base::variable;
use crate::cluster::{Cluster, ConnectOptions, Endpoint, Rate};
use crate::helm::{Driver, Release, check_namespace};
use crate::plan::Plan;
use crate::report::{Exit, Format, Report, plan_text};
use crate::runner::{Event, RunOptions};
use crate::stack::config::{Config, Files};
use crate::store::{Keys, Store};
use crate::{Error, Result, ops};

pub struct Session {
    pub global: Global,
    pub progress: Arc<Progress>,
    interrupt: CancellationToken,
    /// An identity may come from a pipe, which can be read only once.
    store: OnceLock<Result<Store>>,
    stack_context: OnceLock<String>,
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
            stack_context: OnceLock::new(),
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
            context: given(&self.global.kube_context).or(self.stack_context.get().cloned()),
            as_user: given(&self.global.kube_as_user),
            as_groups: groups.into_iter().filter(|group| !group.is_empty()).collect(),
        };
        Cluster::connect(&options).await
    }

    /// The context to use unless a flag names a cluster.
    pub fn prefer_context(&self, context: &str) {
        if given(&self.global.kube_apiserver).is_none() {
            let _ = self.stack_context.set(context.into());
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
    pub fn namespace_filter(&self, cluster: &Cluster, all_namespaces: bool) -> Result<String> {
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
