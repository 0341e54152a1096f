//! One test's corner of the shared cluster: a namespace, an API group and a backup folder of its own.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::{Value, json};
use xtask::lab::{Helm, Lab, Options};
use xtask::proxy::{Fault, Proxy, Request};

use crate::charts::{owned_by, with};

static LAB: LazyLock<Lab> = LazyLock::new(|| Lab::start(Options { audit_log: true, ..Options::default() }).unwrap());
static NUMBER: AtomicUsize = AtomicUsize::new(100);

/// In charts and objects this group stands for the site's own.
const GROUP: &str = "example.io";
/// The custom kinds that tests define.
const PLURALS: [&str; 3] = ["widgets", "gadgets", "relics"];

pub struct Site<'a> {
    pub lab: &'a Lab,
    pub namespace: String,
    pub group: String,
    pub dir: PathBuf,
}

impl Site<'static> {
    pub fn new() -> Self {
        Site::on(&LAB)
    }
}

impl<'a> Site<'a> {
    pub fn on(lab: &'a Lab) -> Self {
        let site = Self::named(lab, &format!("site{}", NUMBER.fetch_add(1, Ordering::SeqCst)));
        site.request("POST", "/api/v1/namespaces", &json!({"metadata": {"name": site.namespace}}));
        site.until("the default account", || site.find("ServiceAccount/default").is_some());
        site
    }

    /// The site of a namespace that the cluster has already.
    pub fn named(lab: &'a Lab, namespace: &str) -> Self {
        let dir = lab.dir().join(namespace);
        fs::create_dir(&dir).unwrap();
        Self { lab, group: format!("{namespace}.test"), dir, namespace: namespace.into() }
    }

    pub fn localise(&self, text: &str) -> String {
        text.replace(GROUP, &self.group)
    }

    /// The texts without this site's name.
    pub fn anonymous(&self, texts: BTreeMap<String, String>) -> BTreeMap<String, String> {
        texts.into_iter().map(|(key, text)| (key, text.replace(&self.namespace, "ns"))).collect()
    }

    pub fn write(&self, path: &str, text: &str) {
        let path = self.dir.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, self.localise(text)).unwrap();
    }

    /// Copies a folder of `charts-fixtures/` here, where commands find it by the same path.
    pub fn fixture(&self, path: &str) {
        for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("charts-fixtures").join(path)).unwrap() {
            let entry = entry.unwrap();
            let path = format!("{path}/{}", entry.file_name().to_str().unwrap());
            if entry.path().is_dir() {
                self.fixture(&path)
            } else {
                self.write(&path, &fs::read_to_string(entry.path()).unwrap())
            }
        }
    }

    /// Writes a chart into the folder `v<version>`. `files` are paths with their texts.
    pub fn chart(&self, version: &str, files: &[(&str, &str)]) {
        let _ = fs::remove_dir_all(self.dir.join(format!("v{version}")));
        let metadata = format!("apiVersion: v2\nname: app\nversion: {version}\n");
        for (path, text) in [("Chart.yaml", &*metadata)].iter().chain(files) {
            self.write(&format!("v{version}/{path}"), text);
        }
    }

    /// A chart that renders just these objects.
    pub fn chart_of(&self, version: &str, objects: &[Value]) {
        self.chart(version, &[("templates/all.yaml", &yaml(objects))]);
    }

    /// A chart with this CRD in `crds/`.
    pub fn chart_with_crd(&self, version: &str, crd: &Value, objects: &[Value]) {
        self.chart(
            version,
            &[("crds/crd.yaml", &yaml(std::slice::from_ref(crd))), ("templates/all.yaml", &yaml(objects))],
        );
    }

    /// Packs these charts, serves them on loopback, and gives the URL.
    pub fn repository(&self, charts: &str) -> String {
        self.helm(Helm::V4, &format!("package -d repo {charts}"));
        self.helm(Helm::V4, "repo index repo");
        let (listener, folder) = (TcpListener::bind("127.0.0.1:0").unwrap(), self.dir.join("repo"));
        let url = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let head: Vec<_> =
                    BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
                let body = std::fs::read(folder.join(&head[0].split(' ').nth(1).unwrap()[1..])).unwrap();
                write!(stream, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len())
                    .unwrap();
                stream.write_all(&body).unwrap();
            }
        });
        url
    }

    fn words(&self, mut command: Command, line: &str) -> Command {
        command.args(self.localise(line).split_whitespace()).current_dir(&self.dir);
        command
    }

    pub fn helm_command(&self, helm: Helm, line: &str) -> Command {
        let mut command = self.words(self.lab.helm(helm), line);
        command.env("HELM_NAMESPACE", &self.namespace);
        command
    }

    #[track_caller]
    pub fn helm(&self, helm: Helm, line: &str) -> Ran {
        let ran = Ran::of(self.helm_command(helm, line)).exits(0);
        // Helm does not wait for a CRD that is a template.
        for crd in PLURALS.map(|plural| format!("CRD/{plural}")) {
            let is_established = |it: &Value| it["type"] == "Established" && it["status"] == "True";
            let is_served =
                |crd: Value| crd["status"]["conditions"].as_array().is_some_and(|it| it.iter().any(is_established));
            self.until("the CRD", || self.find(&crd).is_none_or(is_served));
        }
        ran
    }

    #[track_caller]
    pub fn kubectl(&self, line: &str) -> Ran {
        Ran::of(self.words(self.lab.kubectl(), &format!("-n {} {line}", self.namespace))).exits(0)
    }

    pub fn command(&self, line: &str) -> Command {
        let binary = std::env::var_os("CHARTUP_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_chartup").into());
        let mut command = self.words(Command::new(std::path::absolute(binary).unwrap()), line);
        command
            .env_clear()
            .env("HOME", &self.dir)
            .env("KUBECONFIG", self.lab.kubeconfig())
            .env("HELM_NAMESPACE", &self.namespace);
        command
            .env("CHARTUP_BACKUP_DIR", self.backups())
            .env("CHARTUP_SETTLE", "0s")
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub fn chartup(&self, line: &str) -> Ran {
        Ran::of(self.command(line))
    }

    /// Runs with `-o json`, and gives the document.
    #[track_caller]
    pub fn json(&self, line: &str, exit: i32) -> Value {
        self.chartup(&format!("{line} -o json")).exits(exit).json()
    }

    /// Runs `line`, and kills it ahead of a write.
    pub fn killed(&self, line: &str, is_fatal: fn(&Request) -> bool) {
        let process = Arc::new(OnceLock::new());
        let victim = process.clone();
        let kill = move |request: &Request| match request.is_write() && is_fatal(request) {
            true => {
                signal(*victim.wait(), Signal::KILL);
                Fault::Drop
            }
            false => Fault::None,
        };
        let proxy = Proxy::start(self.lab, kill).unwrap();
        let run = self.command(line).env("KUBECONFIG", proxy.kubeconfig()).spawn().unwrap();
        process.set(run.id()).unwrap();
        assert_eq!(Ran::from(run).code, None);
    }

    /// Runs `line`, and holds its first write to a path with `part` in it until `meanwhile` has run.
    pub fn disturbed(&self, line: &str, part: &'static str, meanwhile: impl FnOnce()) -> Ran {
        let ((reached, arrival), go, first) = (mpsc::channel(), Arc::new(OnceLock::new()), OnceLock::new());
        let leave = go.clone();
        let hold = move |request: &Request| {
            if request.is_write() && request.path().contains(part) && first.set(()).is_ok() {
                reached.send(()).unwrap();
                leave.wait();
            }
            Fault::None
        };
        let proxy = Proxy::start(self.lab, hold).unwrap();
        let run = self.command(line).env("KUBECONFIG", proxy.kubeconfig()).spawn().unwrap();
        arrival.recv_timeout(Duration::from_secs(200)).unwrap();
        meanwhile();
        go.set(()).unwrap();
        run.into()
    }

    pub fn backups(&self) -> PathBuf {
        self.dir.join("backups")
    }

    /// The API path of `Kind/name`, or of all of a `Kind`. A custom kind may name its version, as in `Widget.v2`.
    pub fn path(&self, reference: &str) -> String {
        let (kind, name) =
            reference.split_once('/').map_or((reference, String::new()), |(kind, name)| (kind, format!("/{name}")));
        let (kind, version) = kind.split_once('.').unwrap_or((kind, "v1"));
        let (namespace, plural) = (&self.namespace, kind.to_lowercase() + "s");
        let api = match kind {
            "CRD" => return format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions{name}.{}", self.group),
            "ValidatingWebhookConfiguration" | "MutatingWebhookConfiguration" => {
                return format!("/apis/admissionregistration.k8s.io/v1/{plural}{name}");
            }
            "ConfigMap"
            | "Secret"
            | "Service"
            | "ServiceAccount"
            | "Pod"
            | "PersistentVolumeClaim"
            | "ResourceQuota" => "api/v1".into(),
            "Deployment" | "StatefulSet" | "DaemonSet" => "apis/apps/v1".into(),
            "Job" => "apis/batch/v1".into(),
            "Lease" => "apis/coordination.k8s.io/v1".into(),
            "Role" | "RoleBinding" => "apis/rbac.authorization.k8s.io/v1".into(),
            _ => format!("apis/{}/{version}", self.group),
        };
        format!("/{api}/namespaces/{namespace}/{plural}{name}")
    }

    pub fn find(&self, reference: &str) -> Option<Value> {
        match self.lab.api().request("GET", &self.path(reference), None) {
            (200, object) => Some(object),
            (404, _) => None,
            (status, why) => panic!("cannot read {reference}: {status} {why}"),
        }
    }

    #[track_caller]
    pub fn get(&self, reference: &str) -> Value {
        self.request("GET", &self.path(reference), &Value::Null)
    }

    pub fn list(&self, kind: &str) -> Vec<Value> {
        self.find(kind).and_then(|list| list["items"].as_array().cloned()).unwrap_or_default()
    }

    #[track_caller]
    pub fn request(&self, method: &str, path: &str, body: &Value) -> Value {
        let body: Value = serde_json::from_str(&self.localise(&body.to_string())).unwrap();
        let send = || self.lab.api().request(method, path, Some(&body).filter(|body| !body.is_null()));
        let (started, (mut status, mut reply)) = (Instant::now(), send());
        // A kind is served a moment after its CRD is there. Until then the refusal is plain text.
        while status == 404 && reply.is_string() && started.elapsed() < Duration::from_secs(20) {
            std::thread::sleep(Duration::from_millis(40));
            (status, reply) = send();
        }
        assert!((200..300).contains(&status), "{method} {path}: {status} {reply}");
        reply
    }

    /// Creates an object, with its status if it has one.
    #[track_caller]
    pub fn create(&self, object: Value) -> Value {
        let (kind, version) =
            (object["kind"].as_str().unwrap(), object["apiVersion"].as_str().unwrap().rsplit('/').next().unwrap());
        if kind == "CustomResourceDefinition" {
            let created = self.request("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &object);
            let all = format!(
                "{}.{}",
                object["spec"]["names"]["kind"].as_str().unwrap(),
                created["status"]["storedVersions"][0].as_str().unwrap()
            );
            self.until("the CRD", || self.find(&all).is_some());
            return created;
        }
        let created = self.request("POST", &self.path(&format!("{kind}.{version}")), &object);
        match object.get("status") {
            Some(status) => {
                self.patch(&format!("{kind}.{version}/{}/status", name(&object)), json!({"status": status}))
            }
            None => created,
        }
    }

    #[track_caller]
    pub fn patch(&self, reference: &str, patch: Value) -> Value {
        self.request("PATCH", &format!("{}?fieldManager=somebody", self.path(reference)), &patch)
    }

    #[track_caller]
    pub fn delete(&self, reference: &str) {
        self.request("DELETE", &self.path(reference), &Value::Null);
    }

    #[track_caller]
    pub fn until(&self, what: &str, holds: impl Fn() -> bool) {
        let started = Instant::now();
        while !holds() {
            assert!(started.elapsed() < Duration::from_secs(240), "gave up waiting for {what}");
            std::thread::sleep(Duration::from_millis(40));
        }
    }

    /// Returns once the garbage collector has dealt with every object there is of the kind of `canary`.
    pub fn await_collector(&self, canary: &Value) {
        // That the first orphan goes shows that it watches the kind. The second then queues behind all the others.
        for number in 0..2 {
            let gone = with(
                canary.clone(),
                json!({"metadata": {"name": "gone", "uid": format!("{}-{number}", self.namespace)}}),
            );
            self.create(owned_by(canary.clone(), &gone));
            let reference = format!("{}/{}", canary["kind"].as_str().unwrap(), name(canary));
            self.until("the collector", || self.lab.api().request("GET", &self.path(&reference), None).0 == 404);
        }
    }

    /// Starts an upgrade to a `slow` image, and returns once that has been applied and is being waited for.
    pub fn start_slow(&self, mut command: Command, deployment: &str) -> Child {
        let mut child = command.spawn().unwrap();
        let started = Instant::now();
        while !self.find(deployment).is_some_and(|live| image(&live).contains("slow")) {
            if child.try_wait().unwrap().is_some() || started.elapsed() > Duration::from_secs(240) {
                let _ = child.kill();
                panic!("the upgrade never got to its wait: {}", Ran::from(child).all());
            }
            std::thread::sleep(Duration::from_millis(40));
        }
        child
    }

    /// The status of each revision of `rel`, oldest first.
    pub fn statuses(&self) -> Vec<String> {
        let mut records = self.list("Secret");
        records.retain(|secret| secret["metadata"]["labels"]["name"] == "rel");
        records.sort_by_key(|record| record["metadata"]["labels"]["version"].as_str().unwrap().parse::<u32>().unwrap());
        records.iter().map(|record| record["metadata"]["labels"]["status"].as_str().unwrap().to_owned()).collect()
    }

    /// The writes of chartup in this namespace and group that the server has logged, as method and URL.
    pub fn audited_writes(&self) -> Vec<String> {
        let log = fs::read_to_string(self.lab.audit_log()).unwrap();
        let lines = log.lines().filter(|line| line.contains(&self.namespace) && line.contains("chartup/"));
        let events = lines.filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let writes = events.filter(|event| !matches!(event["verb"].as_str().unwrap(), "get" | "list" | "watch"));
        writes
            .map(|event| format!("{} {}", event["verb"].as_str().unwrap(), event["requestURI"].as_str().unwrap()))
            .collect()
    }

    /// Asserts that chartup has made no write here but dry runs.
    #[track_caller]
    pub fn assert_untouched(&self) {
        let writes: Vec<_> = self.audited_writes().into_iter().filter(|write| !write.contains("dryRun=All")).collect();
        assert_eq!(writes, [""; 0]);
    }
}

impl Drop for Site<'_> {
    /// Every CRD and pod that stays slows the server down for the other tests.
    fn drop(&mut self) {
        for plural in PLURALS {
            self.lab.api().request("DELETE", &self.path(&format!("CRD/{plural}")), None);
        }
        self.lab.api().request("DELETE", &self.path("Deployment"), None);
    }
}

/// A command that has ended.
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl From<Child> for Ran {
    fn from(child: Child) -> Self {
        child.wait_with_output().unwrap().into()
    }
}

impl Ran {
    pub fn of(mut command: Command) -> Self {
        command.output().unwrap().into()
    }

    pub fn all(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}", self.all());
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.all().contains(text), "no {text:?} in:\n{}", self.all());
        self
    }

    #[track_caller]
    pub fn omits(self, text: &str) -> Self {
        assert!(!self.all().contains(text), "{text:?} in:\n{}", self.all());
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|cause| panic!("{cause}:\n{}", self.all()))
    }
}

pub fn signal(process: u32, signal: rustix::process::Signal) {
    rustix::process::kill_process(rustix::process::Pid::from_raw(process as i32).unwrap(), signal).unwrap();
}

pub fn yaml(objects: &[Value]) -> String {
    objects.iter().map(|object| format!("---\n{}", helmchart::yaml::to_string(object))).collect()
}

pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

pub fn uid(object: &Value) -> &str {
    object["metadata"]["uid"].as_str().unwrap()
}

pub fn image(workload: &Value) -> &str {
    workload["spec"]["template"]["spec"]["containers"][0]["image"].as_str().unwrap()
}

/// The codes of a document's findings, sorted.
pub fn codes(document: &Value) -> Vec<&str> {
    let mut codes: Vec<_> =
        document["findings"].as_array().unwrap().iter().map(|finding| finding["code"].as_str().unwrap()).collect();
    codes.sort();
    codes
}

/// The one finding of this code, with its message, hint and objects as text.
#[track_caller]
pub fn finding(document: &Value, code: &str) -> String {
    let found: Vec<_> =
        document["findings"].as_array().unwrap().iter().filter(|finding| finding["code"] == code).collect();
    assert_eq!(found.len(), 1, "{:#}", document["findings"]);
    found[0].to_string()
}
