//! Finds the cluster and the user, as kubectl and Helm would.

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use helmchart::net::Url;
use helmchart::yaml::{self, Numbers};
use serde_json::{Value, json};

use super::ConnectOptions;
use crate::base::text::some_of;
use crate::base::variable;
use crate::object::{Fields, take};
use crate::{Error, Result};

const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const HINT: &str = "name a kubeconfig with --kubeconfig or KUBECONFIG, and its context with --kube-context";

/// Helm's flags that override the context's cluster and user.
#[derive(Clone, Default)]
pub struct Endpoint {
    pub server: Option<String>,
    pub token: Option<String>,
    pub ca_file: Option<String>,
    pub tls_server_name: Option<String>,
    pub insecure: bool,
}

/// A context with the flags laid over it. Its parts have the kubeconfig's keys, and no empty field.
pub(super) struct Context {
    /// Unless the server is another than that context's.
    pub name: Option<String>,
    pub namespace: String,
    pub server: Url,
    pub cluster: Value,
    pub user: Entry,
}

/// A cluster, a user or a context of a kubeconfig.
#[derive(Clone, Default)]
pub(super) struct Entry {
    pub name: String,
    pub file: PathBuf,
    pub fields: Value,
}

/// The files of `KUBECONFIG`, of which the first to have a name wins.
struct Files(Vec<(PathBuf, Value)>);

pub(super) fn read(path: &Path) -> Result<Value> {
    let bytes = std::fs::read(path).map_err(|cause| Error::file("read", path, cause).with_hint(HINT))?;
    // The parser's own words could quote a token.
    let unusable = |why: String| Error::file("use the kubeconfig", path, why).with_hint(HINT);
    match yaml::parse(&bytes, Numbers::Exact).map_err(|cause| unusable(format!("line {} is not YAML", cause.line)))? {
        document if document.is_object() || document.is_null() => Ok(document),
        _ => Err(unusable("it is not a map".into())),
    }
}

/// YAML takes a name such as `2024` for a number.
pub(super) fn word(value: &Value) -> String {
    value.as_str().map_or_else(|| if value.is_null() { String::new() } else { value.to_string() }, Into::into)
}

/// The content of the file that `key` names, or of the base64 beside it.
pub(super) fn content(fields: &Value, key: &str) -> Result<Option<Vec<u8>>> {
    let Some(data) = fields[format!("{key}-data")].as_str() else {
        let read = |path: &str| std::fs::read(path).map_err(|cause| Error::file("read", path.as_ref(), cause));
        return fields[key]
            .as_str()
            .map(read)
            .transpose()
            .map_err(|it| it.with_hint(format!("check the kubeconfig's {key}")));
    };
    let decoded = BASE64_STANDARD.decode(data.replace(['\r', '\n'], ""));
    decoded.map(Some).map_err(|_| Error::new(format!("the kubeconfig's {key}-data is not base64")))
}

impl Files {
    fn find(&self, kind: &str, name: &str) -> Option<Entry> {
        let mut entries =
            self.0.iter().flat_map(|(file, it)| it[format!("{kind}s")].items("").iter().map(move |it| (file, it)));
        let (file, entry) = entries.find(|(_, entry)| word(&entry["name"]) == name)?;
        let mut fields = entry[kind].as_object().cloned().unwrap_or_default();
        fields.retain(|_, value| !value.is_null() && value != "");
        let mut fields = Value::from(fields);
        for pointer in ["/certificate-authority", "/client-certificate", "/client-key", "/tokenFile", "/exec/command"] {
            let is_path = |path: &&mut Value| pointer != "/exec/command" || path.text("").contains('/');
            if let Some(path) = fields.pointer_mut(pointer).filter(is_path) {
                *path = file.with_file_name(word(path)).to_string_lossy().into();
            }
        }
        Some(Entry { name: name.into(), file: file.clone(), fields })
    }

    fn context(&self, name: &str) -> Result<Value> {
        let names = self.0.iter().flat_map(|(_, file)| file.items("/contexts")).map(|it| word(&it["name"]));
        let hint =
            Some(some_of(names, 10)).filter(|it| !it.is_empty()).map_or(HINT.into(), |it| format!("it has: {it}"));
        let context = self.find("context", name).map(|entry| entry.fields);
        context.ok_or_else(|| Error::new(format!("the kubeconfig has no context {name:?}")).with_hint(hint))
    }
}

/// The cluster, the user and the namespace of the pod that this runs in.
fn own_pod() -> Option<(Value, Value, Option<String>)> {
    let (host, port) = (variable("KUBERNETES_SERVICE_HOST")?, variable("KUBERNETES_SERVICE_PORT")?);
    let host = if host.contains(':') { format!("[{host}]") } else { host };
    let cluster =
        json!({"server": format!("https://{host}:{port}"), "certificate-authority": format!("{ACCOUNT}/ca.crt")});
    let (token, namespace) = (format!("{ACCOUNT}/token"), std::fs::read_to_string(format!("{ACCOUNT}/namespace")));
    let namespace = variable("POD_NAMESPACE").or(namespace.ok().map(|it| it.trim().into())).filter(|it| !it.is_empty());
    Path::new(&token).is_file().then(|| (cluster, json!({"tokenFile": token}), namespace))
}

pub(super) fn load(options: &ConnectOptions) -> Result<Context> {
    let paths: Vec<PathBuf> = match (&options.kubeconfig, std::env::var_os("KUBECONFIG").filter(|it| !it.is_empty())) {
        (Some(path), _) => vec![path.clone()],
        (None, Some(paths)) => std::env::split_paths(&paths).collect(),
        (None, None) => std::env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
    };
    // As for kubectl, a listed file that does not exist is no error.
    let present = paths.iter().filter(|path| options.kubeconfig.is_some() || path.exists());
    let files = Files(present.map(|path| Ok((path.clone(), read(path)?))).collect::<Result<_>>()?);
    let current = files.0.iter().map(|(_, file)| word(&file["current-context"])).find(|name| !name.is_empty());
    let (name, pod, endpoint) = (options.context.clone().or(current), own_pod(), &options.endpoint);
    let context = name.as_deref().map(|name| files.context(name)).transpose()?.unwrap_or_default();
    let mut cluster = files.find("cluster", &word(&context["cluster"])).map_or(json!({}), |entry| entry.fields);
    let mut user =
        files.find("user", &word(&context["user"])).unwrap_or(Entry { fields: json!({}), ..Entry::default() });
    if let Some((own_cluster, own_user, _)) = pod.clone().filter(|_| name.is_none() && endpoint.server.is_none()) {
        (cluster, user.fields) = (own_cluster, own_user);
    }
    endpoint.apply(&mut cluster, &mut user.fields);
    if let Some(other) = &options.as_user {
        user.fields["as"] = json!(other);
    }
    if !options.as_groups.is_empty() {
        user.fields["as-groups"] = json!(options.as_groups);
    }
    let Some(server) = cluster["server"].as_str() else {
        return Err(Error::new(match &name {
            Some(name) => format!("the kubeconfig's context {name:?} leads to no server"),
            None if files.0.is_empty() => {
                format!("there is no kubeconfig at {}", some_of(paths.iter().map(|it| it.display()), 5))
            }
            None => "the kubeconfig has no current context".into(),
        })
        .with_hint(HINT));
    };
    let server = server_url(server)?;
    // As in kubectl, no credential goes out in plain text.
    if server.scheme() != "https" {
        user.fields = user
            .fields
            .entries("")
            .filter(|(key, _)| key.starts_with("as"))
            .map(|(key, it)| (key, it.clone()))
            .collect();
    }
    let namespace = Some(word(&context["namespace"])).filter(|it| !it.is_empty()).or(pod.and_then(|(.., it)| it));
    let name = name.filter(|_| endpoint.server.is_none());
    Ok(Context { name, namespace: namespace.unwrap_or_else(|| "default".into()), server, cluster, user })
}

/// As for kubectl, one without a scheme speaks plain HTTP.
fn server_url(text: &str) -> Result<Url> {
    let url = if text.contains("://") { Url::parse(text) } else { Url::parse(&format!("http://{text}")) };
    let mut url = url.ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
        Error::new("the cluster's server is not an http or https URL").with_hint("write it as https://HOST:PORT")
    })?;
    let _ = (url.set_username(""), url.set_password(None));
    Ok(url)
}

impl Endpoint {
    fn apply(&self, cluster: &mut Value, user: &mut Value) {
        if let Some(server) = &self.server {
            cluster["server"] = json!(server);
            take(cluster, &["tls-server-name"]);
        }
        if let Some(name) = &self.tls_server_name {
            cluster["tls-server-name"] = json!(name);
        }
        if self.ca_file.is_some() || self.insecure {
            take(cluster, &["certificate-authority-data"]);
            (cluster["certificate-authority"], cluster["insecure-skip-tls-verify"]) =
                (json!(self.ca_file), self.insecure.into());
        }
        if let Some(token) = &self.token {
            user["token"] = json!(token);
            take(user, &["tokenFile"]);
        }
    }
}
