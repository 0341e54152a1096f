//! Registry logins as `helm registry login` and `docker login` save them: in a file, or with a credential helper.

use docker_credential::{CredentialRetrievalError as Failure, DockerCredential, get_credential_from_reader};
use serde_json::Value as Json;

use super::http::Login;
use super::{ChartRef, helm_file, path_variable, read_config};
use crate::error::Context;
use crate::{Error, Result, yaml};

pub(super) enum Saved {
    Login(Login),
    /// A token that is exchanged for access tokens.
    IdentityToken(String),
}

/// Helm's login for a registry, or else Docker's.
pub(super) fn find(host: &str, reference: &ChartRef) -> Result<Option<Saved>> {
    let server =
        if matches!(host, "docker.io" | "registry-1.docker.io") { "https://index.docker.io/v1/" } else { host };
    let helm = helm_file(&reference.registry_config, "HELM_REGISTRY_CONFIG", "registry/config.json");
    let docker = path_variable("DOCKER_CONFIG").or_else(|| Some(std::env::home_dir()?.join(".docker")));
    for path in helm.into_iter().chain(docker.map(|folder| folder.join("config.json"))) {
        if let Some(saved) = find_in(&read_config(&path)?, server).context(path.display())? {
            return Ok(Some(saved));
        }
    }
    Ok(None)
}

fn find_in(file: &[u8], server: &str) -> Result<Option<Saved>> {
    let text = yaml::decode(file).map_err(Error::new)?;
    if text.trim_ascii().is_empty() {
        return Ok(None);
    }
    let mut config: Json = serde_json::from_str(&text).context("not JSON")?;
    drop_empty_texts(&mut config);
    // To Helm a helper comes before a login in the file, which may be stale. The library would take that first.
    if config["credsStore"].is_string() || config["credHelpers"][server].is_string() {
        config["auths"].take();
    }
    // Helm reads this field, and the library does not.
    if let Some(token) = config["auths"][server]["registrytoken"].as_str() {
        return Ok(Some(Saved::Login(Login::Bearer(token.to_owned()))));
    }
    match get_credential_from_reader(config.to_string().as_bytes(), server) {
        Ok(DockerCredential::IdentityToken(secret) | DockerCredential::UsernamePassword(_, secret))
            if secret.is_empty() =>
        {
            Ok(None)
        }
        Ok(DockerCredential::IdentityToken(token)) => Ok(Some(Saved::IdentityToken(token))),
        Ok(DockerCredential::UsernamePassword(username, password)) => {
            Ok(Some(Saved::Login(Login::Basic { username, password })))
        }
        Err(Failure::NoCredentialConfigured) => Ok(None),
        Err(Failure::HelperFailure { stdout, .. }) if stdout.contains("credentials not found") => Ok(None),
        // The library's own words quote the helper's standard output, which could hold a password.
        Err(Failure::HelperFailure { helper, stderr, .. }) => {
            Err(Error::new(format!("{helper} gave no login for {server}\n{stderr}").trim_end()))
        }
        Err(Failure::HelperCommunicationError) => {
            let name = config["credHelpers"][server].as_str().or(config["credsStore"].as_str()).unwrap_or_default();
            Err(Error::new(format!("cannot run docker-credential-{name}"))
                .with_hint("put it on PATH, or pass --username and --password"))
        }
        Err(Failure::MalformedHelperResponse) => Err(Error::new("its credential helper's answer is malformed")),
        Err(_) => Err(Error::new("the saved login is malformed")),
    }
}

/// To Helm an empty text is an absent one, and `"credsStore": ""` is a common way to switch a helper off.
fn drop_empty_texts(config: &mut Json) {
    if let Json::Object(fields) = config {
        fields.retain(|_, value| value != "");
        fields.values_mut().for_each(drop_empty_texts);
    }
}
