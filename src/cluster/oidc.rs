//! The kubeconfig's `oidc` provider. A refresh token may be good only once, so its successor is written back.

use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use helmchart::net::Url;
use helmchart::net::root_cause;
use http::Request;
use http_body_util::BodyExt;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::client::{Client, basic};
use super::kubeconfig::{self, Entry, word};
use super::resource::escape;
use crate::base::files::TextFile;
use crate::base::threads::blocking;
use crate::object::Fields;
use crate::{Error, Result};

const MARGIN: SignedDuration = SignedDuration::from_secs(10);
const DEADLINE: Duration = Duration::from_secs(30);

fn expiry(token: &str) -> Option<Timestamp> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    Timestamp::from_second(serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_f64()? as i64).ok()
}

/// An ID token, and when it lapses.
pub(super) async fn token(user: &Entry) -> Result<(String, Option<Timestamp>)> {
    // Runs side by side take turns, and each reads what the one before has written.
    let folder = std::path::absolute(&user.file).unwrap_or_default().with_file_name("");
    let _turn = blocking(move || Ok(std::fs::File::open(folder).inspect(|it| drop(it.lock())).ok())).await?;
    let mut document = kubeconfig::read(&user.file)?;
    let mut users = document.get_mut("users").and_then(Value::as_array_mut).into_iter().flatten();
    let config =
        users.find(|it| word(&it["name"]) == user.name).and_then(|it| it.pointer_mut("/user/auth-provider/config"));
    let config =
        config.filter(|it| it.is_object()).ok_or_else(|| Error::new("the kubeconfig's oidc provider has no config"))?;
    let token = config.text("/id-token").to_owned();
    if let Some(expires) = expiry(&token).filter(|expires| Timestamp::now() + MARGIN < *expires) {
        return Ok((token, Some(expires)));
    }
    let grant = refresh(config)
        .await
        .map_err(|error| error.context("cannot refresh the OIDC token").with_hint("log in again"))?;
    for (key, field) in [("id-token", "/id_token"), ("refresh-token", "/refresh_token")] {
        if !grant.text(field).is_empty() {
            config[key] = grant.text(field).into();
        }
    }
    let mut file = TextFile::read(&user.file)?;
    file.text = helmchart::yaml::to_string(&document);
    file.write().map_err(|error| error.context("the OIDC token was refreshed, and cannot be saved"))?;
    Ok((grant.text("/id_token").into(), expiry(grant.text("/id_token"))))
}

async fn refresh(config: &Value) -> Result<Value> {
    let [issuer, id, secret, token] =
        ["idp-issuer-url", "client-id", "client-secret", "refresh-token"].map(|key| word(&config[key]));
    if token.is_empty() {
        return Err(Error::new("it has lapsed, and the kubeconfig has no refresh-token"));
    }
    let known = format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
    let endpoint = ask(config, Request::get(known), String::new()).await?.text("/token_endpoint").to_owned();
    let form = format!("grant_type=refresh_token&refresh_token={}", escape(&token));
    let post = || Request::post(&endpoint).header("content-type", "application/x-www-form-urlencoded");
    // Issuers take the client's login in one of these two ways.
    let grant = match ask(
        config,
        post()
            .header("authorization", basic(&escape(&id).to_string().replace(':', "%3A"), &escape(&secret).to_string())),
        form.clone(),
    )
    .await
    {
        Ok(grant) => grant,
        Err(_) => {
            let secret = if secret.is_empty() { String::new() } else { format!("&client_secret={}", escape(&secret)) };
            ask(config, post(), format!("{form}&client_id={}{secret}", escape(&id))).await?
        }
    };
    Some(grant).filter(|it| !it.text("/id_token").is_empty()).ok_or_else(|| Error::new("the issuer gave no id_token"))
}

async fn ask(config: &Value, request: http::request::Builder, body: String) -> Result<Value> {
    let malformed = || Error::new("the issuer's URL is malformed");
    let request = request.body(body.into()).map_err(|_| malformed())?;
    let url = Url::parse(&request.uri().to_string()).map_err(|_| malformed())?;
    let given = |key: &str| config[key].as_str().filter(|it| !it.is_empty());
    let trust = json!({"certificate-authority": given("idp-certificate-authority"), "certificate-authority-data": given("idp-certificate-authority-data")});
    let exchange = async {
        let failed = |cause: &(dyn std::error::Error + 'static)| Error::new(format!("{url}: {}", root_cause(cause)));
        let (head, body) = Client::new(&url, &trust, None)?.send(request).await.map_err(|it| failed(&it))?.into_parts();
        let reply: Value =
            serde_json::from_slice(&body.collect().await.map_err(|it| failed(&it))?.to_bytes()).unwrap_or_default();
        if head.status.is_success() {
            Ok(reply)
        } else {
            Err(Error::new(format!("{url} answered {} {}", head.status, reply.text("/error"))))
        }
    };
    tokio::time::timeout(DEADLINE, exchange).await.unwrap_or_else(|_| Err(Error::new(format!("{url} does not answer"))))
}
