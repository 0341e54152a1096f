//! TLS settings.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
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
    pub(crate) fn or(&self, saved: Tls) -> Tls {
        Tls {
            ca_file: self.ca_file.clone().or(saved.ca_file),
            cert_file: self.cert_file.clone().or(saved.cert_file),
            key_file: self.key_file.clone().or(saved.key_file),
            insecure_skip_verify: self.insecure_skip_verify || saved.insecure_skip_verify,
        }
    }

    /// `identify` tells whether the server is one that may be shown the client certificate.
    pub(crate) fn config(&self, identify: bool) -> Result<ClientConfig> {
        let read = |path: &PathBuf| std::fs::read(path).context(format_args!("cannot read {}", path.display()));
        let identity = match (&self.cert_file, &self.key_file) {
            (Some(certificate), Some(key)) if identify => Some((read(certificate)?, read(key)?)),
            (Some(_), Some(_)) | (None, None) => None,
            _ => return Err(Error::new("a client certificate needs both --cert-file and --key-file")),
        };
        let authorities = self.ca_file.as_ref().filter(|_| !self.insecure_skip_verify).map(read).transpose()?;
        let usual = if self.insecure_skip_verify { Trust::Anybody } else { Trust::System };
        let files = [&self.ca_file, &self.cert_file, &self.key_file].into_iter().flatten();
        client_config(
            authorities.as_deref().map_or(usual, Trust::Authorities),
            identity.as_ref().map(|(a, b)| (&**a, &**b)),
        )
        .context(Vec::from_iter(files.map(|path| path.to_string_lossy())).join(", "))
    }
}

/// Whose word is taken for a server.
#[derive(Clone, Copy)]
pub enum Trust<'a> {
    /// The system's authorities.
    System,
    /// These, as PEM.
    Authorities(&'a [u8]),
    /// Its own.
    Anybody,
}

/// `identity` is a client certificate and its key, as PEM.
pub fn client_config(trust: Trust<'_>, identity: Option<(&[u8], &[u8])>) -> Result<ClientConfig> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let certificates = |pem| Vec::from_iter(CertificateDer::pem_slice_iter(pem).flatten());
    let checks = match trust {
        Trust::System => Checks::System(OnceLock::new()),
        Trust::Anybody => Checks::None,
        Trust::Authorities(pem) => {
            let (trusted, mut roots) = (certificates(pem), RootCertStore::empty());
            roots.add_parsable_certificates(trusted.iter().cloned());
            let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone()).build();
            Checks::Own(trusted, chains.map_err(|_| Error::new("the authority holds no PEM certificate"))?)
        }
    };
    let config = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions();
    let verifier = Arc::new(Verifier { checks, provider: provider.clone() });
    let config = config.map_err(Error::new)?.dangerous().with_custom_certificate_verifier(verifier);
    let Some((chain, key)) = identity else { return Ok(config.with_no_client_auth()) };
    let key = PrivateKeyDer::from_pem_slice(key).ok().and_then(|key| provider.key_provider.load_private_key(key).ok());
    let (chain, key) = Some(certificates(chain))
        .filter(|chain| !chain.is_empty())
        .zip(key)
        .ok_or_else(|| Error::new("the client's are not a PEM certificate and its key"))?;
    // The usual way would parse the certificate, and refuse those of X.509 version 1 that `openssl x509 -req` makes.
    Ok(config.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, key)))))
}

#[derive(Debug)]
enum Checks {
    None,
    /// Reading the system's authorities takes a while, and plain HTTP needs none.
    System(OnceLock<Verdict<rustls_platform_verifier::Verifier>>),
    Own(Vec<CertificateDer<'static>>, Arc<WebPkiServerVerifier>),
}

/// The usual checks, but a server may also present the very certificate that is trusted as an authority.
/// `openssl req -x509` makes such certificates, and Helm accepts them.
#[derive(Debug)]
struct Verifier {
    checks: Checks,
    provider: Arc<CryptoProvider>,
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
        let (trusted, chains) = match &self.checks {
            Checks::None => return Ok(ServerCertVerified::assertion()),
            Checks::System(system) => {
                let system = system.get_or_init(|| rustls_platform_verifier::Verifier::new(self.provider.clone()));
                return system.as_ref().map_err(Clone::clone)?.verify_server_cert(
                    server,
                    intermediates,
                    name,
                    ocsp,
                    now,
                );
            }
            Checks::Own(trusted, chains) => (trusted, chains),
        };
        match chains.verify_server_cert(server, intermediates, name, ocsp, now) {
            // The dates are checked before this fault is found.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(fault)))
                if fault.to_string().contains("CaUsedAsEndEntity") && trusted.contains(server) =>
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
        verify_tls12_signature(message, server, signature, &self.provider.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        server: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        verify_tls13_signature(message, server, signature, &self.provider.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
