//! A small blocking JSON client for the lab's API server.

use std::io::{BufRead, BufReader};
use std::time::Duration;

use anyhow::Result;
use reqwest::blocking::Client;
use reqwest::{Certificate, Method};
use serde_json::Value;

/// Has every right. Its user is not the kubeconfig's, and its requests stay out of the audit log.
#[derive(Clone)]
pub struct Api {
    client: Client,
    url: String,
    token: String,
}

impl Api {
    pub(super) fn new(url: String, ca_pem: &str, token: &str) -> Result<Api> {
        let authority = Certificate::from_pem(ca_pem.as_bytes())?;
        let client =
            Client::builder().no_proxy().tls_certs_only([authority]).timeout(Duration::from_secs(60)).build()?;
        Ok(Api { client, url, token: token.to_owned() })
    }

    /// Returns the status and the body. `PATCH` sends a merge patch, or a JSON patch if the body is an array.
    ///
    /// A body that is not JSON comes back as a string. The status is 0, with the reason, if no reply came.
    pub fn request(&self, method: &str, path: &str, body: Option<&Value>) -> (u16, Value) {
        self.send(method, path, body).unwrap_or_else(|error| (0, format!("{error:#}").into()))
    }

    /// The object or list at `path`, if the server has it.
    pub fn get(&self, path: &str) -> Option<Value> {
        let (status, body) = self.request("GET", path, None);
        (status == 200).then_some(body)
    }

    fn send(&self, method: &str, path: &str, body: Option<&Value>) -> Result<(u16, Value)> {
        let mut request = self.client.request(Method::from_bytes(method.as_bytes())?, format!("{}{path}", self.url));
        if let Some(body) = body {
            let media_type = match method {
                "PATCH" if body.is_array() => "application/json-patch+json",
                "PATCH" => "application/merge-patch+json",
                _ => "application/json",
            };
            request = request.header("Content-Type", media_type).body(body.to_string());
        }
        let reply = request.bearer_auth(&self.token).header("User-Agent", "lab").send()?;
        let status = reply.status().as_u16();
        let text = reply.text()?;
        Ok((status, serde_json::from_str(&text).unwrap_or(Value::String(text))))
    }

    /// Hands over every object of a collection, then each that changes in the next few seconds.
    pub(super) fn watch(&self, path: &str, mut handle: impl FnMut(&Value)) -> Result<()> {
        let url = format!("{}{path}?watch=1&resourceVersion=0&timeoutSeconds=10", self.url);
        let reply = self.client.get(url).bearer_auth(&self.token).send()?.error_for_status()?;
        for line in BufReader::new(reply).lines() {
            let event: Value = serde_json::from_str(&line?)?;
            if event["type"] == "ADDED" || event["type"] == "MODIFIED" {
                handle(&event["object"]);
            }
        }
        Ok(())
    }
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
