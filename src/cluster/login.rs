//! The user's credentials, which may change while a run lasts.

use std::io::IsTerminal;
use std::process::Stdio;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use helmchart::yaml::{self, Numbers};
use http::{HeaderMap, HeaderName, HeaderValue};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::client::{Client, basic};
use super::kubeconfig::{Context, content, word};
use super::oidc;
use super::resource::escape;
use crate::object::Fields;
use crate::{Error, Result};

/// So that a request does not leave with a credential that lapses on the way.
const MARGIN: SignedDuration = SignedDuration::from_secs(5);
/// The kubelet replaces a pod's token long before the old one lapses.
const FILE_LIFETIME: SignedDuration = SignedDuration::from_secs(60);
/// Requests that are refused side by side need only one new credential.
const LEAST_PAUSE: Duration = Duration::from_secs(1);

pub(super) struct Login {
    context: Context,
    source: Source,
    state: Mutex<State>,
}

enum Source {
    /// The kubeconfig holds all there is.
    Fixed,
    File,
    Plugin,
    Oidc,
}

struct State {
    access: Access,
    credential: Credential,
    expires: Option<Timestamp>,
    /// When the source was last asked again, and how that went.
    renewed: Option<(Instant, Result<()>)>,
}

/// A client with one credential.
#[derive(Clone)]
pub(super) struct Access {
    pub client: Client,
    pub headers: HeaderMap,
    number: u64,
}

#[derive(Default, PartialEq)]
struct Credential {
    token: String,
    certificate: String,
    key: String,
}

impl Login {
    pub async fn new(context: Context) -> Result<Self> {
        let source = Source::of(&context.user.fields)?;
        let (credential, expires) = source.ask(&context).await?;
        let access = credential.access(&context, 0)?;
        Ok(Self { context, source, state: Mutex::new(State { access, credential, expires, renewed: None }) })
    }

    pub async fn access(&self) -> Result<Access> {
        let mut state = self.state.lock().await;
        if let Some(expires) = state.expires.filter(|expires| Timestamp::now() + MARGIN >= *expires) {
            let renewed = self.renew(&mut state).await;
            // A token file may be removed once it has been read.
            if Timestamp::now() >= expires && !matches!(self.source, Source::File) {
                renewed?;
            }
        }
        Ok(state.access.clone())
    }

    pub fn can_renew(&self) -> bool {
        !matches!(self.source, Source::Fixed)
    }

    /// A newer credential than one that the server has refused, if there is one to be had.
    pub async fn instead_of(&self, refused: &Access) -> Result<Option<Access>> {
        let mut state = self.state.lock().await;
        if state.access.number == refused.number {
            self.renew(&mut state).await?;
        }
        Ok((state.access.number != refused.number).then(|| state.access.clone()))
    }

    async fn renew(&self, state: &mut State) -> Result<()> {
        if let Some((_, result)) = state.renewed.as_ref().filter(|(time, _)| time.elapsed() < LEAST_PAUSE) {
            return result.clone();
        }
        let result = self.ask_again(state).await;
        state.renewed = Some((Instant::now(), result.clone()));
        result
    }

    async fn ask_again(&self, state: &mut State) -> Result<()> {
        let (credential, expires) = self.source.ask(&self.context).await?;
        if credential != state.credential {
            state.access = credential.access(&self.context, state.access.number + 1)?;
        }
        (state.credential, state.expires) = (credential, expires);
        Ok(())
    }
}

impl Source {
    /// As for kubectl, any other credential comes before a plugin's.
    fn of(user: &Value) -> Result<Self> {
        let has = |keys: &[&str]| keys.iter().any(|key| !user[key].is_null());
        Ok(match user.text("/auth-provider/name") {
            _ if has(&["tokenFile"]) => Self::File,
            _ if has(&["token", "username"]) => Self::Fixed,
            "oidc" => Self::Oidc,
            "" if has(&["exec"]) && !has(&["client-certificate", "client-certificate-data"]) => Self::Plugin,
            "" => Self::Fixed,
            other => {
                return Err(Error::new(format!(
                    "the kubeconfig's auth-provider {other:?} has been removed from kubectl"
                ))
                .with_hint("use the provider's exec plugin, such as gke-gcloud-auth-plugin or kubelogin"));
            }
        })
    }

    async fn ask(&self, context: &Context) -> Result<(Credential, Option<Timestamp>)> {
        let user = &context.user.fields;
        let (token, expires) = match self {
            Self::Plugin => return run(&user["exec"], &context.cluster).await,
            Self::Fixed => (word(&user["token"]), None),
            Self::Oidc => oidc::token(&context.user).await?,
            Self::File => {
                let path = user.text("/tokenFile");
                let read = tokio::fs::read_to_string(path).await.map_err(|cause| cause.to_string());
                let read = read.and_then(|text| {
                    Some(text.trim().to_owned()).filter(|it| !it.is_empty()).ok_or("it is empty".into())
                });
                let token =
                    read.or_else(|cause| user["token"].as_str().map(Into::into).ok_or(cause)).map_err(|cause| {
                        Error::file("read the token in", path.as_ref(), cause)
                            .with_hint("check the kubeconfig's tokenFile")
                    })?;
                (token, Some(Timestamp::now() + FILE_LIFETIME))
            }
        };
        Ok((Credential { token, ..Credential::default() }, expires))
    }
}

/// What a plugin is told of the cluster, if it asks.
fn cluster_info(cluster: &Value) -> Result<Value> {
    let keys = ["server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url", "disable-compression"];
    let mut info = Value::from_iter(keys.map(|key| (key, cluster[key].clone())));
    info["certificate-authority-data"] =
        json!(content(cluster, "certificate-authority")?.map(|it| BASE64_STANDARD.encode(it)));
    let extension = cluster.items("/extensions").iter().find(|it| it["name"] == "client.authentication.k8s.io/exec");
    info["config"] = json!(extension.map(|it| &it["extension"]));
    Ok(info)
}

/// What the plugin prints on stdout is secret, even if it fails. Its stderr is the user's, for a login's prompts.
async fn run(plugin: &Value, cluster: &Value) -> Result<(Credential, Option<Timestamp>)> {
    let program = plugin.text("/command");
    let failure = |what: &str| Error::new(format!("the kubeconfig's credential plugin {program:?} {what}"));
    let is_interactive = plugin["interactiveMode"] != "Never" && std::io::stdin().is_terminal();
    let mut info =
        json!({"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": {"interactive": is_interactive}});
    if plugin.flag("/provideClusterInfo") {
        info["spec"]["cluster"] = cluster_info(cluster)?;
    }
    let variables = plugin.items("/env").iter().map(|entry| (word(&entry["name"]), word(&entry["value"])));
    let child = tokio::process::Command::new(program)
        .args(plugin.items("/args").iter().map(word))
        .envs(variables)
        .env("KUBERNETES_EXEC_INFO", info.to_string())
        .stdin(if is_interactive { Stdio::inherit() } else { Stdio::null() })
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn();
    let output = async { child?.wait_with_output().await }.await.map_err(|cause| {
        let hint = plugin["installHint"].as_str().unwrap_or("install it, or choose another --kube-context");
        failure(&format!("cannot be run: {cause}")).with_hint(hint)
    })?;
    let hint = "log in again, or run the plugin by hand to see why";
    if !output.status.success() {
        return Err(failure(&format!("has failed, with {}", output.status)).with_hint(hint));
    }
    let reply =
        serde_json::from_slice(&output.stdout).ok().or_else(|| yaml::parse(&output.stdout, Numbers::Exact).ok());
    let reply = reply.unwrap_or_default();
    let [token, certificate, key] =
        ["token", "clientCertificateData", "clientKeyData"].map(|key| reply.at("/status")[key].text("").to_owned());
    if token.is_empty() && (certificate.is_empty() || key.is_empty()) {
        return Err(failure("has printed no ExecCredential with a token or a certificate").with_hint(hint));
    }
    Ok((Credential { token, certificate, key }, reply.text("/status/expirationTimestamp").parse().ok()))
}

impl Credential {
    fn access(&self, Context { server, cluster, user, .. }: &Context, number: u64) -> Result<Access> {
        let identity = match self.certificate.is_empty() {
            true => (content(&user.fields, "client-certificate")?, content(&user.fields, "client-key")?),
            false => (Some(self.certificate.clone().into()), Some(self.key.clone().into())),
        };
        let identity =
            identity.0.as_deref().map(|certificate| (certificate, identity.1.as_deref().unwrap_or_default()));
        let client = Client::new(server, cluster, identity).map_err(|error| {
            let hint = error.hint().unwrap_or("check the context's certificates in the kubeconfig").to_owned();
            error.context(format!("cannot set up the connection to {server}")).with_hint(hint)
        })?;
        Ok(Access { client, headers: self.headers(&user.fields)?, number })
    }

    fn headers(&self, user: &Value) -> Result<HeaderMap> {
        let authorization = match (self.token.trim_end(), word(&user["username"])) {
            ("", name) if name.is_empty() => name,
            ("", name) => basic(&name, &word(&user["password"])),
            (token, _) => format!("Bearer {token}"),
        };
        let mut all = vec![("authorization".to_owned(), authorization)];
        all.extend(
            [("user", "as"), ("uid", "as-uid")].map(|(name, key)| (format!("impersonate-{name}"), word(&user[key]))),
        );
        all.extend(user.items("/as-groups").iter().map(|group| ("impersonate-group".into(), word(group))));
        for (key, values) in user.entries("/as-user-extra") {
            all.extend(values.items("").iter().map(|it| (format!("impersonate-extra-{}", escape(key)), word(it))));
        }
        let header = |(name, value): (String, String)| {
            Some((HeaderName::try_from(name).ok()?, HeaderValue::try_from(value).ok()?))
        };
        all.into_iter().filter(|(_, value)| !value.is_empty()).map(header).collect::<Option<_>>().ok_or_else(|| {
            Error::new("the token, or the name to impersonate, has a line break or another control character")
                .with_hint("log in again")
        })
    }
}
