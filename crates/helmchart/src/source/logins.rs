//! Registry logins as `helm registry login` and `docker login` save them: in a file, or with a credential helper.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::{Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;

use super::http::Login;
use super::{ChartRef, helm_file, path_variable, read_config};
use crate::{Error, Result};

pub(super) enum Saved {
    Login(Login),
    /// A token that is exchanged for access tokens.
    IdentityToken(String),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    auths: Option<BTreeMap<String, Entry>>,
    cred_helpers: Option<BTreeMap<String, String>>,
    creds_store: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    auth: String,
    username: String,
    password: String,
    identitytoken: String,
    registrytoken: String,
}

/// Helm's login for a registry, or else Docker's.
pub(super) fn find(host: &str, reference: &ChartRef) -> Result<Option<Saved>> {
    let server =
        if matches!(host, "docker.io" | "registry-1.docker.io") { "https://index.docker.io/v1/" } else { host };
    let helm = helm_file(&reference.registry_config, "HELM_REGISTRY_CONFIG", "registry/config.json");
    let docker = path_variable("DOCKER_CONFIG").or_else(|| Some(std::env::home_dir()?.join(".docker")));
    for path in helm.into_iter().chain(docker.map(|folder| folder.join("config.json"))) {
        let text = read_config(&path)?;
        if text.trim_ascii().is_empty() {
            continue;
        }
        // The parser's own words could quote a password.
        let malformed =
            |error: serde_json::Error| Error::new(format!("{} is malformed at line {}", path.display(), error.line()));
        let config: Config = serde_json::from_slice(&text).map_err(malformed)?;
        if let Some(saved) = config.find(server).map_err(|error| error.within(path.display()))? {
            return Ok(Some(saved));
        }
    }
    Ok(None)
}

impl Config {
    fn find(self, server: &str) -> Result<Option<Saved>> {
        let helper = self.cred_helpers.unwrap_or_default().remove(server).or(self.creds_store);
        if let Some(helper) = helper.filter(|name| !name.is_empty()) {
            return ask_helper(&helper, server);
        }
        let mut entries = self.auths.unwrap_or_default();
        let exact = entries.remove(server);
        let by_host = || entries.into_iter().find(|(key, _)| host_of(key) == host_of(server)).map(|(_, entry)| entry);
        exact.or_else(by_host).map_or(Ok(None), Entry::saved)
    }
}

/// Older logins are saved under a URL.
fn host_of(server: &str) -> &str {
    server.split_once("://").map_or(server, |(_, rest)| rest).split('/').next().unwrap_or_default()
}

impl Entry {
    fn saved(self) -> Result<Option<Saved>> {
        let Entry { auth, username, password, identitytoken, registrytoken } = self;
        Ok(if !registrytoken.is_empty() {
            Some(Saved::Login(Login::Bearer(registrytoken)))
        } else if !identitytoken.is_empty() {
            Some(Saved::IdentityToken(identitytoken))
        } else if !auth.is_empty() {
            let pair =
                BASE64_STANDARD.decode(auth).ok().and_then(|pair| String::from_utf8(pair).ok()).unwrap_or_default();
            let (username, password) =
                pair.split_once(':').ok_or_else(|| Error::new("the saved login is malformed"))?;
            Some(Saved::Login(Login::Basic { username: username.to_owned(), password: password.to_owned() }))
        } else {
            (!username.is_empty()).then_some(Saved::Login(Login::Basic { username, password }))
        })
    }
}

fn ask_helper(name: &str, server: &str) -> Result<Option<Saved>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Answer {
        username: String,
        secret: String,
    }
    let program = format!("docker-credential-{name}");
    let run = || {
        let mut command = Command::new(&program);
        let mut child =
            command.arg("get").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        // A helper that does not read its input can still answer.
        let _ = child.stdin.take().map(|mut stdin| stdin.write_all(server.as_bytes()));
        child.wait_with_output()
    };
    let output = run().map_err(|error| {
        Error::new(format!("cannot run {program}: {error}"))
            .with_hint("put it on PATH, or pass --username and --password")
    })?;
    match serde_json::from_slice(&output.stdout).ok().filter(|_| output.status.success()) {
        Some(Answer { secret, .. }) if secret.is_empty() => Ok(None),
        Some(Answer { username, secret }) if username == "<token>" => Ok(Some(Saved::IdentityToken(secret))),
        Some(Answer { username, secret }) => Ok(Some(Saved::Login(Login::Basic { username, password: secret }))),
        None if String::from_utf8_lossy(&output.stdout).contains("credentials not found") => Ok(None),
        None => {
            let complaint = String::from_utf8_lossy(&output.stderr);
            Err(Error::new(format!("{program} gave no login for {server} ({})\n{complaint}", output.status).trim_end()))
        }
    }
}
