//! Answers the API server's webhook calls in the name of the simulated pods.
//!
//! The server resolves a Service to a ready pod as ever. Its egress selector then asks a Unix socket to connect to that pod,
//! and this module ends the TLS there. Like cert-manager's injector, it also puts its authority into every `caBundle` that
//! lacks one.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::Arc;
use std::thread;

use anyhow::{Context, Result, anyhow};
use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::server::Acceptor;
use rustls::{ServerConfig, StreamOwned};
use serde_json::{Value, json};

use super::Api;
use super::api::{items, text};
use super::kubelet::Simulation;
use super::operator::Operator;

type Authority = CertifiedIssuer<'static, KeyPair>;

const INJECTED: [&str; 3] = [
    "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
    "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations",
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
];

/// Writes the egress selector's configuration into `dir`, and listens there.
pub(super) fn serve(dir: &Path, simulation: &Simulation) -> Result<()> {
    let connection = json!({"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": "egress.sock"}}});
    let selector = json!({
        "apiVersion": "apiserver.k8s.io/v1beta1", "kind": "EgressSelectorConfiguration",
        "egressSelections": [{"name": "cluster", "connection": connection}],
    });
    std::fs::write(dir.join("egress.json"), selector.to_string())?;

    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "chartup lab webhooks");
    let authority = Arc::new(CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?);
    for collection in INJECTED {
        let bundle = BASE64_STANDARD.encode(authority.pem());
        simulation.follow(collection, move |api, object| inject(api, collection, object, &bundle));
    }
    Operator::run_all(simulation);

    let (listener, api) = (UnixListener::bind(dir.join("egress.sock"))?, simulation.api.clone());
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let (api, authority) = (api.clone(), authority.clone());
            // The server reports a call that breaks off.
            thread::spawn(move || answer(stream, &api, &authority).ok());
        }
    });
    Ok(())
}

fn inject(api: &Api, collection: &str, object: &Value, bundle: &str) {
    let admission = (0..items(&object["webhooks"]).count()).map(|number| format!("/webhooks/{number}/clientConfig"));
    let is_bare =
        |path: &String| object.pointer(path).is_some_and(|it| it["service"].is_object() && it["caBundle"].is_null());
    let bare = admission.chain(["/spec/conversion/webhook/clientConfig".into()]).filter(is_bare);
    let patch: Vec<_> =
        bare.map(|path| json!({"op": "add", "path": format!("{path}/caBundle"), "value": bundle})).collect();
    if !patch.is_empty() {
        let path = format!("{collection}/{}?fieldManager=cainjector", text(&object["metadata"]["name"]));
        api.request("PATCH", &path, Some(&patch.into()));
    }
}

/// One call for each connection, which the server would otherwise go on using after its pod has gone.
fn answer(mut stream: UnixStream, api: &Api, authority: &Authority) -> Result<()> {
    // The server sends nothing more until it has been answered, so this reads no further than the request.
    let (target, _) = read_request(&mut stream)?;
    let address = target.split(':').next().unwrap_or_default();
    let pods =
        api.get(&format!("/api/v1/pods?resourceVersion=0&fieldSelector=status.podIP%3D{address}")).unwrap_or_default();
    let Some(operator) = items(&pods["items"]).find_map(Operator::in_pod) else {
        return Ok(stream.write_all(b"HTTP/1.1 503 connection refused\r\n\r\n")?);
    };
    stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;

    let mut tls = accept(stream, authority)?;
    let (path, body) = read_request(&mut tls)?;
    let review: Value = serde_json::from_slice(&body)?;
    let (status, body) = match operator.respond(path.split('?').next().unwrap_or_default(), &review["request"]) {
        Some(mut response) => {
            response["uid"] = review["request"]["uid"].clone();
            (
                "200 OK",
                json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response}).to_string(),
            )
        }
        None => ("404 Not Found", String::new()),
    };
    let headers = format!("Content-Type: application/json\r\nConnection: close\r\nContent-Length: {}", body.len());
    write!(tls, "HTTP/1.1 {status}\r\n{headers}\r\n\r\n{body}")?;
    tls.conn.send_close_notify();
    Ok(tls.flush()?)
}

/// With a certificate for whichever Service is asked for.
fn accept(mut stream: UnixStream, authority: &Authority) -> Result<StreamOwned<rustls::ServerConnection, UnixStream>> {
    let mut acceptor = Acceptor::default();
    let hello = loop {
        anyhow::ensure!(acceptor.read_tls(&mut stream)? > 0, "the server has hung up");
        if let Some(hello) = acceptor.accept().map_err(|(error, _)| error)? {
            break hello;
        }
    };
    let (name, key) = (hello.client_hello().server_name().context("no name")?.to_owned(), KeyPair::generate()?);
    let certificate = CertificateParams::new([name])?.signed_by(&key, authority)?;
    let key = PrivateKeyDer::try_from(key.serialize_der()).map_err(|why| anyhow!(why))?;
    let config = ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let config = config
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![certificate.der().clone()], key)?;
    Ok(StreamOwned::new(hello.into_connection(config.into()).map_err(|(error, _)| error)?, stream))
}

/// Its target and its body.
fn read_request(stream: impl Read) -> Result<(String, Vec<u8>)> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    Ok((head.first().and_then(|line| line.split(' ').nth(1)).context("no request")?.into(), body))
}
