//! Credentials that change while a run lasts: those in a token file, and those of an exec plugin.
//!
//! The client library would do this too, but never asks again after a refusal, and quotes credentials in its errors.

use std::io::IsTerminal;
use std::process::Stdio;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use helmchart::yaml::{self, Numbers};
use jiff::{SignedDuration, Timestamp};
use kube::config::{AuthInfo, Config, ExecConfig, ExecInteractiveMode};
use serde_json::json;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::connect::root_cause;
use crate::object::Fields;
use crate::{Error, Result};

/// So that a request does not leave with a credential that lapses on the way.
const MARGIN: SignedDuration = SignedDuration::from_secs(5);
/// The kubelet replaces a pod's token long before the old one lapses.
const FILE_LIFETIME: SignedDuration = SignedDuration::from_secs(60);
/// Requests that are refused side by side need only one new credential.
const LEAST_PAUSE: Duration = Duration::from_secs(1);

pub(super) struct Login {
    config: Config,
    source: Source,
    state: Mutex<State>,
}

enum Source {
    /// The kubeconfig holds all there is.
    Fixed,
    File(String),
    Plugin(Box<ExecConfig>),
}

struct State {
    pass: Pass,
    credential: Credential,
    expires: Option<Timestamp>,
    /// When the source was last asked again, and how that went.
    renewed: Option<(Instant, Result<()>)>,
}

/// A client with one credential.
#[derive(Clone)]
pub(super) struct Pass {
    pub client: kube::Client,
    number: u64,
}

#[derive(Default, PartialEq)]
struct Credential {
    token: String,
    certificate: String,
    key: String,
}

impl Login {
    pub async fn new(mut config: Config) -> Result<Self> {
        let source = Source::take_from(&mut config.auth_info);
        let (credential, expires) = source.ask().await?;
        let pass = Pass { client: credential.client(&config)?, number: 0 };
        Ok(Self { config, source, state: Mutex::new(State { pass, credential, expires, renewed: None }) })
    }

    pub async fn pass(&self) -> Result<Pass> {
        let mut state = self.state.lock().await;
        if let Some(expires) = state.expires.filter(|expires| Timestamp::now() + MARGIN >= *expires) {
            let renewed = self.renew(&mut state).await;
            // A token file may be removed once it has been read.
            if Timestamp::now() >= expires && matches!(self.source, Source::Plugin(_)) {
                renewed?;
            }
        }
        Ok(state.pass.clone())
    }

    pub fn can_renew(&self) -> bool {
        !matches!(self.source, Source::Fixed)
    }

    /// Another pass than one that the server has refused, if there is one to be had.
    pub async fn instead_of(&self, refused: &Pass) -> Result<Option<Pass>> {
        let mut state = self.state.lock().await;
        if state.pass.number == refused.number {
            self.renew(&mut state).await?;
        }
        Ok((state.pass.number != refused.number).then(|| state.pass.clone()))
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
        let (credential, expires) = self.source.ask().await?;
        if credential != state.credential {
            state.pass = Pass { client: credential.client(&self.config)?, number: state.pass.number + 1 };
        }
        (state.credential, state.expires) = (credential, expires);
        Ok(())
    }
}

impl Source {
    /// As for kubectl, any other credential comes before a plugin's.
    fn take_from(user: &mut AuthInfo) -> Self {
        let (file, plugin) = (user.token_file.take(), user.exec.take());
        let has_certificate = user.client_certificate.is_some() || user.client_certificate_data.is_some();
        match (file, plugin) {
            _ if user.token.is_some() || user.auth_provider.is_some() || user.password.is_some() => Self::Fixed,
            (Some(file), _) => Self::File(file),
            (None, Some(plugin)) if !has_certificate => Self::Plugin(plugin.into()),
            _ => Self::Fixed,
        }
    }

    async fn ask(&self) -> Result<(Credential, Option<Timestamp>)> {
        match self {
            Self::Fixed => Ok(Default::default()),
            Self::File(path) => {
                let unusable = |cause: &dyn std::fmt::Display| {
                    Error::file("read the token in", path.as_ref(), cause).with_hint("check the kubeconfig's tokenFile")
                };
                let text = tokio::fs::read_to_string(path).await.map_err(|cause| unusable(&cause))?;
                if text.trim().is_empty() {
                    return Err(unusable(&"it is empty"));
                }
                let credential = Credential { token: text.trim().into(), ..Credential::default() };
                Ok((credential, Some(Timestamp::now() + FILE_LIFETIME)))
            }
            Self::Plugin(plugin) => run(plugin).await,
        }
    }
}

/// What the plugin prints on stdout is secret, even if it fails. Its stderr is the user's, for a login's prompts.
async fn run(plugin: &ExecConfig) -> Result<(Credential, Option<Timestamp>)> {
    let program = plugin.command.as_deref().unwrap_or_default();
    let failure = |what: &str| Error::new(format!("the kubeconfig's credential plugin {program:?} {what}"));
    let is_interactive = plugin.interactive_mode != Some(ExecInteractiveMode::Never) && std::io::stdin().is_terminal();
    let mut info =
        json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": {"interactive": is_interactive}});
    if let Some(cluster) = &plugin.cluster {
        info["spec"]["cluster"] = json!(cluster);
    }
    let variables = plugin.env.iter().flatten().filter_map(|entry| entry.get("name").zip(entry.get("value")));
    let child = tokio::process::Command::new(program)
        .args(plugin.args.iter().flatten())
        .envs(variables)
        .env("KUBERNETES_EXEC_INFO", info.to_string())
        .stdin(if is_interactive { Stdio::inherit() } else { Stdio::null() })
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn();
    let output = async { child?.wait_with_output().await }.await.map_err(|cause| {
        let hint = plugin.install_hint.as_deref().unwrap_or("install it, or choose another --kube-context");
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
    fn client(&self, config: &Config) -> Result<kube::Client> {
        let (mut config, server) = (config.clone(), &config.cluster_url);
        let user = &mut config.auth_info;
        if !self.token.is_empty() {
            user.token = Some(self.token.clone().into());
        }
        // The client library would panic.
        if json!(user).text("/token").contains(char::is_control) {
            return Err(
                Error::new("the token has a line break, or another control character").with_hint("log in again")
            );
        }
        if !self.certificate.is_empty() {
            user.client_certificate_data = Some(BASE64_STANDARD.encode(&self.certificate));
            user.client_key_data = Some(BASE64_STANDARD.encode(&self.key).into());
        }
        kube::Client::try_from(config).map_err(|cause| match root_cause(&cause) {
            cause if cause.contains("UnsupportedCertVersion") => {
                Error::new("the kubeconfig's client certificate is X.509 version 1, and chartup needs version 3")
                    .with_hint("have it issued by a CertificateSigningRequest, or with an extension such as clientAuth")
            }
            cause => Error::new(format!("cannot set up the connection to {server}: {cause}"))
                .with_hint("check the context's certificates and credentials in the kubeconfig"),
        })
    }
}
