//! TLS settings for a repository or registry.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

use crate::error::Context;
use crate::{Error, Result};

/// How to verify a server, and how to identify to it. All files are PEM.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tls {
    /// Trust these authorities, in place of the system's.
    pub ca_file: Option<PathBuf>,
    /// A client certificate.
    pub cert_file: Option<PathBuf>,
    /// Its key.
    pub key_file: Option<PathBuf>,
    /// Accept any server.
    pub insecure_skip_verify: bool,
}

impl Tls {
    pub(super) fn or(&self, saved: Tls) -> Tls {
        Tls {
            ca_file: self.ca_file.clone().or(saved.ca_file),
            cert_file: self.cert_file.clone().or(saved.cert_file),
            key_file: self.key_file.clone().or(saved.key_file),
            insecure_skip_verify: self.insecure_skip_verify || saved.insecure_skip_verify,
        }
    }

    /// `identify` tells whether the server is one that may be shown the client certificate.
    pub(super) fn configure(
        &self,
        builder: reqwest::blocking::ClientBuilder,
        identify: bool,
    ) -> Result<reqwest::blocking::ClientBuilder> {
        let identity = match (&self.cert_file, &self.key_file) {
            (Some(certificate), Some(key)) => Some((certificate, key)).filter(|_| identify),
            (None, None) => None,
            _ => return Err(Error::new("a client certificate needs both --cert-file and --key-file")),
        };
        let Some(ca_file) = self.ca_file.as_ref().filter(|_| !self.insecure_skip_verify) else {
            let builder = builder.tls_danger_accept_invalid_certs(self.insecure_skip_verify);
            let Some((certificate, key)) = identity else { return Ok(builder) };
            let pem = [read(certificate)?, read(key)?].join(&b'\n');
            let identity = reqwest::Identity::from_pem(&pem).map_err(|_| bad_identity(certificate, key))?;
            return Ok(builder.identity(identity));
        };

        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let (trusted, mut roots) = (certificates(ca_file)?, RootCertStore::empty());
        roots.add_parsable_certificates(trusted.iter().cloned());
        let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone()).build();
        let chains = chains.map_err(|_| Error::new(format!("{} holds no PEM certificate", ca_file.display())))?;
        let config = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let config = config.map_err(Error::new)?.dangerous();
        let config = config.with_custom_certificate_verifier(Arc::new(Verifier { trusted, chains }));
        let config = match identity {
            None => config.with_no_client_auth(),
            Some((certificate, key)) => {
                let secret = PrivateKeyDer::from_pem_slice(&read(key)?).map_err(|_| bad_identity(certificate, key))?;
                config
                    .with_client_auth_cert(certificates(certificate)?, secret)
                    .map_err(|_| bad_identity(certificate, key))?
            }
        };
        Ok(builder.tls_backend_preconfigured(config))
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).context(format_args!("cannot read {}", path.display()))
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    Ok(CertificateDer::pem_slice_iter(&read(path)?).flatten().collect())
}

fn bad_identity(certificate: &Path, key: &Path) -> Error {
    Error::new(format!("{} and {} are not a PEM certificate and its key", certificate.display(), key.display()))
}

/// The usual checks, but a server may also present the very certificate that is trusted as an authority.
/// `openssl req -x509` makes such certificates, and Helm accepts them.
#[derive(Debug)]
struct Verifier {
    trusted: Vec<CertificateDer<'static>>,
    chains: Arc<WebPkiServerVerifier>,
}

type Verdict<T> = Result<T, rustls::Error>;

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        server: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Verdict<ServerCertVerified> {
        match self.chains.verify_server_cert(server, intermediates, name, ocsp, now) {
            // The dates are checked before this fault is found.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(fault)))
                if fault.to_string().contains("CaUsedAsEndEntity") && self.trusted.contains(server) =>
            {
                verify_server_name(&ParsedCertificate::try_from(server)?, name)
                    .map(|()| ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        server: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        self.chains.verify_tls12_signature(message, server, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        server: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        self.chains.verify_tls13_signature(message, server, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}
