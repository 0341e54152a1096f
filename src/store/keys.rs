//! The age keys that runs are encrypted to, and opened with.
#![expect(deprecated, reason = "X25519 keys are what `age-keygen` makes unless it is told otherwise")]

use std::io::{Read, Write};
use std::path::Path;
use std::sync::{Arc, LazyLock};

use age::stream::{StreamReader, StreamWriter};
use age::{DecryptError, Decryptor, Encryptor, Identity, IdentityFile, Recipient, pq, x25519};
use base64::prelude::*;

use super::backup::damaged;
use crate::{Error, Result};

// A process that has only a public key must still read its own runs, to undo them. These never leave its memory.
static OWN: LazyLock<x25519::Identity> = LazyLock::new(x25519::Identity::generate);
static OWN_PQ: LazyLock<pq::Identity> = LazyLock::new(pq::Identity::generate);

#[derive(Clone, Default)]
pub struct Keys {
    /// Public keys. With none, nothing is encrypted.
    pub(super) recipients: Vec<String>,
    identities: Vec<Arc<dyn Identity + Send + Sync>>,
}

impl std::fmt::Debug for Keys {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.recipients.fmt(f)
    }
}

impl Keys {
    /// With no recipient, an identity's own public key is one: a restore's run holds what the backup does.
    pub fn new(recipients: &[String], identity_files: &[impl AsRef<Path>]) -> Result<Self> {
        let lines = recipients.iter().flat_map(|it| it.trim().split('\n')).map(|it| it.trim().into());
        let mut keys = Self { recipients: lines.collect(), ..Self::default() };
        let (files, unnamed): (Vec<_>, Vec<_>) =
            identity_files.iter().partition(|it| !it.as_ref().as_os_str().is_empty());
        // That is what a job gets for a secret that is not set, and it must not end in plain text.
        if !unnamed.is_empty() && files.is_empty() && recipients.is_empty() {
            return Err(Error::new("the backup's identity is empty")
                .with_hint("name the key's file, or unset CHARTUP_BACKUP_IDENTITY"));
        }
        for path in files {
            let (file, mut public) = (read_identities(path.as_ref())?, Vec::new());
            let unusable = |cause: &dyn std::fmt::Display| unusable(path.as_ref(), cause);
            file.write_recipients_file(&mut public).map_err(|_| unusable(&"it holds no key"))?;
            keys.identities.extend(file.into_identities().map_err(|it| unusable(&it))?.into_iter().map(Arc::from));
            if recipients.is_empty() {
                keys.recipients.extend(String::from_utf8_lossy(&public).lines().map(Into::into));
            }
        }
        if recipients.is_empty() && keys.is_post_quantum() {
            keys.recipients.retain(|it| is_post_quantum(it));
        }
        if keys.encrypts() {
            keys.encryptor()?;
        }
        Ok(keys)
    }

    pub fn encrypts(&self) -> bool {
        !self.recipients.is_empty()
    }

    pub fn has_identity(&self) -> bool {
        !self.identities.is_empty()
    }

    fn is_post_quantum(&self) -> bool {
        self.recipients.iter().any(|it| is_post_quantum(it))
    }

    fn encryptor(&self) -> Result<Encryptor> {
        let own: Box<dyn Recipient> =
            if self.is_post_quantum() { Box::new(OWN_PQ.to_public()) } else { Box::new(OWN.to_public()) };
        let all: Vec<_> = self.recipients.iter().map(|it| recipient(it)).chain([Ok(own)]).collect::<Result<_>>()?;
        Encryptor::with_recipients(all.iter().map(|it| &**it)).map_err(|_| {
            Error::new("post-quantum recipients cannot be mixed with others").with_hint("give keys of one kind")
        })
    }

    pub(super) fn encrypt<W: Write>(&self, output: W, path: &Path) -> Result<StreamWriter<W>> {
        self.encryptor()?.wrap_output(output).map_err(|cause| Error::file("write", path, cause))
    }

    pub(super) fn decrypt<R: Read>(&self, input: R, path: &Path) -> Result<StreamReader<R>> {
        let own: &dyn Identity = if self.is_post_quantum() { &*OWN_PQ } else { &*OWN };
        let identities = self.identities.iter().map(|it| &**it as &dyn Identity).chain([own]);
        Decryptor::new(input).and_then(|it| it.decrypt(identities)).map_err(|cause| match cause {
            DecryptError::NoMatchingKeys => {
                let why = if self.has_identity() { "none of the given identities opens it" } else { "no key is given" };
                let recipients =
                    crate::base::text::some_of(self.recipients.iter().map(|it| crate::base::text::shorten(it, 62)), 3);
                Error::new(format!("{} is encrypted, and {why}", path.display()))
                    .with_hint(format!("give --backup-identity the file with the private key of {recipients}"))
                    .out_of_reach()
            }
            cause => damaged(path, cause),
        })
    }
}

fn is_post_quantum(recipient: &str) -> bool {
    recipient.starts_with("age1pq1")
}

/// What is given instead may be a private key, so no message shows it.
fn recipient(text: &str) -> Result<Box<dyn Recipient>> {
    let classic = text.parse::<x25519::Recipient>().map(|it| Box::new(it) as _);
    classic.or_else(|_| text.parse::<pq::Recipient>().map(|it| Box::new(it) as _)).map_err(|_| {
        let what = match text {
            "" => "is empty",
            _ if text.contains(PRIVATE) => "is a private key",
            _ => "is no age public key, or has a typing mistake",
        };
        Error::new(format!("the backup's recipient {what}"))
            .with_hint("give the `age1…` that `age-keygen -y KEY-FILE` prints; keys of SSH or of plugins are not taken")
    })
}

const PRIVATE: &str = "AGE-SECRET-KEY-";

fn read_identities(path: &Path) -> Result<IdentityFile<age::NoCallbacks>> {
    let given = path.to_string_lossy();
    let decoded = BASE64_STANDARD.decode(given.replace('\n', "")).unwrap_or_default();
    if given.contains(PRIVATE) || String::from_utf8_lossy(&decoded).contains(PRIVATE) {
        return Err(Error::new("--backup-identity takes the name of a file, and was given the key itself")
            .with_hint("write it to a file, or pass <(printenv VARIABLE)"));
    }
    let bytes = std::fs::read(path).map_err(|cause| unusable(path, &cause))?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    let lines: Vec<_> = text.lines().flat_map(|line| line.split('\r')).map(str::trim).collect();
    IdentityFile::from_buffer(lines.join("\n").as_bytes()).map_err(|cause| unusable(path, &cause))
}

fn unusable(path: &Path, cause: &dyn std::fmt::Display) -> Error {
    Error::file("use the identity", path, cause).with_hint("name a file as `age-keygen` writes it, with no passphrase")
}

#[cfg(test)]
mod tests {
    use age::secrecy::ExposeSecret;

    use super::*;

    #[test]
    fn an_identity_is_read_as_people_save_it_and_no_error_shows_a_private_key() {
        let (folder, key) = (tempfile::tempdir().unwrap(), x25519::Identity::generate());
        let (path, private) = (folder.path().join("key"), key.to_string().expose_secret().to_owned());
        let utf16 = |text: String| text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for saved in [
            format!("# created\n{private}\n").into_bytes(),
            format!("\u{feff}# created\r\n  {private} ").into_bytes(),
            utf16(format!("\u{feff}{private}\r\n")),
        ] {
            std::fs::write(&path, saved).unwrap();
            assert_eq!(Keys::new(&[], &[&path]).unwrap().recipients, [key.to_public().to_string()]);
        }
        std::fs::write(&path, &private[..60]).unwrap();
        let mixed = [key.to_public().to_string(), pq::Identity::generate().to_public().to_string()];
        for (keys, says) in [
            (Keys::new(&[], &[&path]), "line 1"),
            (Keys::new(&[], &[&private]), "the key itself"),
            (Keys::new(&[], &[BASE64_STANDARD.encode(&private)]), "the key itself"),
            (Keys::new(&[], &[""]), "is empty"),
            (Keys::new(std::slice::from_ref(&private), &[""; 0]), "is a private key"),
            (Keys::new(&[String::new()], &[""; 0]), "is empty"),
            (Keys::new(&mixed, &[""; 0]), "mixed"),
        ] {
            let message = keys.unwrap_err().to_string();
            assert!(message.contains(says) && !message.contains(&private[20..40]), "{message}");
        }
    }
}
