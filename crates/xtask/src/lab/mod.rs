//! A real Kubernetes control plane on loopback.
//!
//! etcd, the API server, the controller manager and the scheduler are real. Only the kubelet is simulated: a pod
//! turns Ready, or Succeeded if it is not to restart, unless an image's name holds `broken` (CrashLoopBackOff, or
//! Failed), `missing` (ImagePullBackOff) or `slow` (never ready). One with `dying` ends a moment after
//! it has turned ready, and one with the annotation `lab/start-seconds` takes that long to start.
//!
//! Nothing leaves loopback. The API server reaches Services through their endpoints, and pods have no address unless
//! [`Webhooks::Live`] answers for them.

mod api;
mod bucket;
mod credentials;
mod etcd;
mod kubelet;
mod operator;
mod supervisor;
mod webhooks;

use std::fs::{self, File};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use serde_json::{Value, json};

pub use self::api::Api;
pub use self::bucket::Bucket;
pub use self::credentials::PLAIN_USERS;
use self::credentials::{ADMIN, Credentials, SYSTEM};
use self::kubelet::Simulation;
use self::supervisor::Supervisor;
pub use crate::tools::Helm;
use crate::tools::{Tools, kubernetes_minor, kubernetes_version};

/// The names of the lab's nodes.
pub const NODES: [&str; 3] = ["node-a", "node-b", "node-c"];

const API_SERVER: &str = "kube-apiserver";
const START_TIMEOUT: Duration = Duration::from_secs(180);

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub webhooks: Webhooks,
    /// Log the requests of the kubeconfig's users to [`Lab::audit_log`].
    pub audit_log: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum Webhooks {
    /// No admission webhook is called
    #[default]
    Off,
    /// They are called, and no pod answers
    Dead,
    /// Each ready pod whose image is one of the lab's operators answers
    Live,
}

/// A running cluster. Its processes and its folder go when it is dropped, or when this process ends in any way.
///
/// The API blocks, so it is not for use on an async runtime's threads.
pub struct Lab {
    tools: &'static Tools,
    options: Options,
    dir: PathBuf,
    port: u16,
    credentials: Credentials,
    api: Api,
    simulation: Option<Simulation>,
    servers: Mutex<Vec<(&'static str, Child)>>,
    supervisor: Supervisor,
}

impl Lab {
    /// Returns once pods can be created and scheduled.
    pub fn start(options: Options) -> Result<Lab> {
        Lab::start_with(options, &[])
    }

    /// Starts a cluster that has these objects already, uids included, each under its key in etcd.
    pub fn start_with(options: Options, objects: &[(String, Value)]) -> Result<Lab> {
        let tools = Tools::get()?;
        let private = fs::Permissions::from_mode(0o700);
        let dir = tempfile::Builder::new().prefix("chartup-lab-").permissions(private).tempdir()?;
        let supervisor = Supervisor::start(dir.path())?;
        let dir = dir.keep();
        let credentials = Credentials::create(&dir)?;
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let api = Api::new(format!("https://127.0.0.1:{port}"), &credentials.ca_pem, &credentials.token(SYSTEM))?;
        let servers = Mutex::default();
        let mut lab = Lab { tools, options, dir, port, credentials, api, simulation: None, servers, supervisor };
        for (path, user) in [(lab.kubeconfig(), ADMIN), (lab.dir.join("system.kubeconfig"), SYSTEM)] {
            lab.credentials.write_kubeconfig(&path, &lab.url(), &lab.ca_file(), user)?;
        }

        lab.start_etcd()?;
        etcd::put(&lab.dir.join("etcd:0"), objects)?;
        let simulation = Simulation::new(&lab.api);
        if options.webhooks == Webhooks::Live {
            webhooks::serve(&lab.dir, &simulation)?;
        }
        lab.start_api_server()?;
        lab.start_controllers()?;
        simulation.start_nodes(options.webhooks == Webhooks::Live)?;
        lab.simulation = Some(simulation);
        lab.wait_for("/api/v1/namespaces/default/serviceaccounts/default", "kube-controller-manager")?;
        Ok(lab)
    }

    /// The lab's folder. Tests may keep their own files in it.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Its current context is the user `admin`. The contexts `user-1` to `user-8` are users without rights.
    pub fn kubeconfig(&self) -> PathBuf {
        self.dir.join("kubeconfig")
    }

    /// The API server's port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    /// The authority that signed the API server's certificate, as PEM.
    pub fn ca_file(&self) -> PathBuf {
        self.dir.join("ca.crt")
    }

    /// A certificate and its key, as PEM, for a user in the group that has every right.
    pub fn client_certificate(&self) -> [PathBuf; 2] {
        ["client.crt", "client.key"].map(|name| self.dir.join(name))
    }

    /// The bearer token of one of the kubeconfig's users.
    pub fn token(&self, user: &str) -> String {
        self.credentials.token(user)
    }

    /// One JSON event per line, at the Metadata level, if [`Options::audit_log`] is set.
    pub fn audit_log(&self) -> PathBuf {
        self.dir.join("audit.log")
    }

    pub fn api(&self) -> &Api {
        &self.api
    }

    pub fn tools(&self) -> &'static Tools {
        self.tools
    }

    /// Helm, set up for this cluster alone.
    pub fn helm(&self, helm: Helm) -> Command {
        let mut command = self.tools.helm(helm, &self.dir);
        command.env("KUBECONFIG", self.kubeconfig());
        command
    }

    /// kubectl, set up for this cluster alone.
    pub fn kubectl(&self) -> Command {
        let mut command = self.tools.command("kubectl", &self.dir);
        command.env("KUBECONFIG", self.kubeconfig());
        command
    }

    /// Adds a simulated node that is ready, with a kubelet of this version.
    pub fn add_node(&self, name: &str, version: &str, labels: &Value) -> Result<()> {
        kubelet::register_node(&self.api, name, version, labels, &Value::Null)
    }

    /// Adds a node with the label `pool`, which takes only pods that tolerate a taint of that key and value.
    pub fn add_reserved_node(&self, name: &str, pool: &str) -> Result<()> {
        let taints = json!([{"key": "pool", "value": pool, "effect": "NoSchedule"}]);
        kubelet::register_node(&self.api, name, &format!("v{}", kubernetes_version()), &json!({"pool": pool}), &taints)
    }

    /// Compacts etcd, as happens every five minutes, and returns once the API server's caches have learnt of it.
    pub fn compact(&self) -> Result<()> {
        etcd::compact(&self.dir.join("etcd:0"))?;
        // They look every 15 s.
        std::thread::sleep(Duration::from_secs(17));
        Ok(())
    }

    /// Kills the API server, and returns once a new one is ready on the same port.
    pub fn restart_api_server(&self) -> Result<()> {
        for (_, mut server) in self.servers().extract_if(.., |(name, _)| *name == API_SERVER) {
            server.kill()?;
            server.wait()?;
        }
        self.start_api_server()
    }

    /// etcd has no login, so it listens on sockets inside the lab's private folder.
    fn start_etcd(&self) -> Result<()> {
        let flags = [
            "--data-dir=etcd",
            "--listen-client-urls=unix://etcd:0",
            "--advertise-client-urls=unix://etcd:0",
            "--listen-peer-urls=unix://etcd-peer:0",
            "--initial-advertise-peer-urls=unix://etcd-peer:0",
            "--initial-cluster=default=unix://etcd-peer:0",
            "--heartbeat-interval=10",
            "--election-timeout=100",
            "--unsafe-no-fsync",
            "--quota-backend-bytes=8000000000",
        ];
        self.spawn("etcd", &flags)
    }

    fn start_api_server(&self) -> Result<()> {
        let port = format!("--secure-port={}", self.port);
        let mut flags = vec![
            port.as_str(),
            "--etcd-servers=unix://etcd:0",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--enable-aggregator-routing",
            "--service-cluster-ip-range=127.96.0.0/16",
            "--tls-cert-file=server.crt",
            "--tls-private-key-file=server.key",
            "--token-auth-file=tokens.csv",
            "--client-ca-file=ca.crt",
            "--authorization-mode=RBAC",
            "--allow-privileged",
            "--service-account-issuer=https://localhost",
            "--service-account-key-file=accounts.pub",
            "--service-account-signing-key-file=accounts.key",
        ];
        match self.options.webhooks {
            Webhooks::Off => {
                flags.push("--disable-admission-plugins=MutatingAdmissionWebhook,ValidatingAdmissionWebhook")
            }
            Webhooks::Dead => {}
            Webhooks::Live => flags.push("--egress-selector-config-file=egress.json"),
        }
        if kubernetes_minor() < 30 {
            flags.push("--feature-gates=ValidatingAdmissionPolicy=true");
            flags.push("--runtime-config=admissionregistration.k8s.io/v1beta1=true");
        }
        if self.options.audit_log {
            flags.extend(["--audit-policy-file=audit-policy.json", "--audit-log-path=audit.log"]);
        }
        self.spawn(API_SERVER, &flags)?;
        self.wait_for("/readyz", API_SERVER)
    }

    fn start_controllers(&self) -> Result<()> {
        let shared = [
            "--kubeconfig=system.kubeconfig",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=500",
            "--kube-api-burst=1000",
        ];
        // The simulated nodes send no heartbeat, and would be declared dead.
        let controllers = [
            "--controllers=*,-nodelifecycle,-taint-eviction-controller",
            "--service-account-private-key-file=accounts.key",
            "--root-ca-file=ca.crt",
            "--flex-volume-plugin-dir=volume-plugins",
        ];
        self.spawn("kube-controller-manager", &[shared.as_slice(), &controllers].concat())?;
        self.spawn("kube-scheduler", &shared)
    }

    fn spawn(&self, program: &'static str, flags: &[&str]) -> Result<()> {
        let log = File::options().create(true).append(true).open(self.log_of(program))?;
        let mut command = self.tools.command(program, &self.dir);
        command.args(flags).current_dir(&self.dir).stdout(log.try_clone()?).stderr(log);
        let server = self.supervisor.spawn(&mut command)?;
        self.servers().push((program, server));
        Ok(())
    }

    /// Waits until `path` answers, which is up to `program`.
    fn wait_for(&self, path: &str, program: &str) -> Result<()> {
        let started = Instant::now();
        while self.api.get(path).is_none() {
            for (name, server) in self.servers().iter_mut() {
                if let Some(status) = server.try_wait()? {
                    bail!("{name} ended with {status}:\n{}", self.last_log_lines(name));
                }
            }
            if started.elapsed() > START_TIMEOUT {
                bail!("{program} was not ready after {START_TIMEOUT:?}:\n{}", self.last_log_lines(program));
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        Ok(())
    }

    fn log_of(&self, program: &str) -> PathBuf {
        self.dir.join(format!("{program}.log"))
    }

    fn last_log_lines(&self, program: &str) -> String {
        let log = fs::read_to_string(self.log_of(program)).unwrap_or_default();
        let lines: Vec<&str> = log.lines().collect();
        lines[lines.len().saturating_sub(15)..].join("\n")
    }

    fn servers(&self) -> MutexGuard<'_, Vec<(&'static str, Child)>> {
        self.servers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        for (_, server) in self.servers().iter_mut() {
            let _ = server.kill();
            let _ = server.wait();
        }
    }
}
