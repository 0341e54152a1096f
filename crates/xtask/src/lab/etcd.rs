//! Talks straight to the lab's etcd, for what the API lets nobody do: to choose a uid, or when to compact.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::blocking::{Client, Response};
use serde_json::{Value, json};

use super::START_TIMEOUT;

fn client(socket: &Path) -> reqwest::Result<Client> {
    Client::builder().no_proxy().tls_certs_only([]).unix_socket(socket).build()
}

fn call(client: &Client, verb: &str, request: &Value) -> reqwest::Result<Value> {
    client
        .post(format!("http://localhost/v3/kv/{verb}"))
        .json(request)
        .send()
        .and_then(Response::error_for_status)?
        .json()
}

/// As the API server does it, which notes the revision under a key of its own.
pub(super) fn compact(socket: &Path) -> Result<()> {
    let (client, key) = (client(socket)?, BASE64_STANDARD.encode("compact_rev_key"));
    let reply = call(&client, "range", &json!({"key": key}))?;
    let revision = reply["header"]["revision"].as_str().context("etcd has named no revision")?;
    call(&client, "put", &json!({"key": key, "value": BASE64_STANDARD.encode(revision)}))?;
    call(&client, "compaction", &json!({"revision": revision}))?;
    Ok(())
}

/// The API server reads JSON under any key, also where it writes protobuf.
pub(super) fn put(socket: &Path, objects: &[(String, Value)]) -> Result<()> {
    let started = Instant::now();
    let client = client(socket)?;
    for (key, object) in objects {
        let pair = json!({"key": BASE64_STANDARD.encode(key), "value": BASE64_STANDARD.encode(object.to_string())});
        while let Err(error) = call(&client, "put", &pair) {
            // etcd may still be starting.
            if started.elapsed() > START_TIMEOUT {
                return Err(error).with_context(|| format!("cannot write {key} to etcd"));
            }
            std::thread::sleep(Duration::from_millis(100));
        }
    }
    Ok(())
}
