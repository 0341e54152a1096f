//! Values files that SOPS has encrypted. The user's own `sops` has the keys, and decrypts them.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::Value as Json;

use super::{Key, leaves};
use crate::{Error, Result, Values};

pub(super) fn is_encrypted(values: &Values) -> bool {
    values.get("sops").is_some_and(|metadata| metadata["mac"].is_string())
}

/// An object with SOPS metadata of its own, such as a `SopsSecret`, is meant to reach the cluster as it is.
fn holds_ciphertext(value: &Json) -> bool {
    match value {
        Json::String(text) => text.starts_with("ENC[AES256_GCM,data:") && text.ends_with(']'),
        Json::Array(items) => items.iter().any(holds_ciphertext),
        Json::Object(entries) => !is_encrypted(entries) && entries.values().any(holds_ciphertext),
        _ => false,
    }
}

pub(super) fn encrypted_keys(values: &Values) -> impl Iterator<Item = Key> {
    leaves(values).into_iter().filter(|(key, value)| key[0] != "sops" && holds_ciphertext(value)).map(|(key, _)| key)
}

pub(super) fn refuse_ciphertext(values: &Values) -> Result<()> {
    let Some((key, _)) = values.iter().find(|(_, value)| holds_ciphertext(value)) else { return Ok(()) };
    Err(Error::new(format!("the value {key} holds SOPS ciphertext, without the `sops` metadata that decrypts it"))
        .with_hint("give the whole encrypted file with -f, or the decrypted value"))
}

pub(super) fn decrypt(text: &str) -> Result<String> {
    let run = || {
        let mut sops = Command::new("sops");
        sops.args(["--decrypt", "--input-type", "yaml", "--output-type", "yaml", "/dev/stdin"]);
        let mut child = sops.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let input = child.stdin.take();
        std::thread::scope(|scope| {
            // If it stops reading, its exit status says why.
            scope.spawn(|| input.map(|mut input| input.write_all(text.as_bytes())));
            child.wait_with_output()
        })
    };
    let output = run().map_err(|cause| {
        Error::new(format!("it is encrypted with SOPS, and `sops` cannot be run: {cause}"))
            .with_hint("put sops on the PATH, or pass the decrypted values")
    })?;
    if !output.status.success() || output.stdout.is_empty() {
        let said = String::from_utf8_lossy(&output.stderr);
        let said = said.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or("it has written nothing");
        return Err(Error::new(format!("`sops` cannot decrypt it: {said}"))
            .with_hint("`sops --decrypt` on the file tells which key is missing"));
    }
    String::from_utf8(output.stdout).map_err(|_| Error::new("what `sops` has written is not UTF-8"))
}
