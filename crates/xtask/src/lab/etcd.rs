//! Writes objects straight into the lab's etcd, since the API lets nobody choose a uid.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::blocking::{Client, Response};
use serde_json::{Value, json};

use super::START_TIMEOUT;

/// The API server reads JSON under any key, also where it writes protobuf.
pub(super) fn put(socket: &Path, objects: &[(String, Value)]) -> Result<()> {
    let client = Client::builder().no_proxy().tls_certs_only([]).unix_socket(socket).build()?;
    let started = Instant::now();
    for (key, object) in objects {
        let pair = json!({"key": BASE64_STANDARD.encode(key), "value": BASE64_STANDARD.encode(object.to_string())});
        let send = || client.post("http://localhost/v3/kv/put").json(&pair).send().and_then(Response::error_for_status);
        while let Err(error) = send() {
            // etcd may still be starting.
            if started.elapsed() > START_TIMEOUT {
                return Err(error).with_context(|| format!("cannot write {key} to etcd"));
            }
            std::thread::sleep(Duration::from_millis(100));
        }
    }
    Ok(())
}
