//! HTTP repositories and direct URLs.

use std::sync::{Arc, Mutex};

use helmchart::source::{self, ChartRef, Progress, Tls};
use helmchart::{Dialect, yaml};
use serde_json::{Value, json};
use xtask::tools::Helm;

use crate::server::{Seen, Server, reference, reply};
use crate::support::{DUMP, Fixture, assert_mentions, described, output_of, packaged, sha256};

const VERSIONS: [&str; 5] = ["1.2.0", "1.10.0", "2.0.0-rc.1", "v0.9.0", "1.2.3+build"];

fn index(url_prefix: &str) -> Value {
    let entry = |version| {
        let url = format!("{url_prefix}web-{version}.tgz");
        json!({"name": "web", "version": version, "urls": [url], "digest": sha256(&packaged(version))})
    };
    json!({"apiVersion": "v1", "entries": {"other": [], "web": VERSIONS.map(entry), "website": []}})
}

/// Serves the index and the archives under any folder.
fn serve(request: &Seen, index: &str) -> Vec<u8> {
    let file = request.path.split('?').next().unwrap().rsplit('/').next().unwrap();
    match file.strip_prefix("web-").and_then(|rest| rest.strip_suffix(".tgz")) {
        Some(version) => reply(200, "", packaged(version)),
        None if request.header("if-none-match") == Some("\"1\"") => reply(304, "", ""),
        None if file == "index.yaml" => reply(200, "ETag: \"1\"\r\n", index),
        None => reply(404, "", ""),
    }
}

pub fn open(request: &Seen) -> Vec<u8> {
    serve(request, &yaml::to_string(&index("")))
}

fn private(request: &Seen) -> Vec<u8> {
    if request.has_login("user:hunter2") { open(request) } else { reply(401, "", "") }
}

fn named(fixture: &Fixture, repo: &str) -> ChartRef {
    ChartRef { repo: Some(repo.to_owned()), ..reference(fixture, "web") }
}

fn with_login(reference: ChartRef) -> ChartRef {
    ChartRef { username: Some("user".into()), password: Some("hunter2".into()), ..reference }
}

/// The version that was fetched, or the error.
pub fn fetched(reference: &ChartRef) -> String {
    source::fetch(reference, &|_| ()).map_or_else(|error| described(&error), |chart| chart.version().to_owned())
}

#[test]
fn versions_are_chosen_as_helm_chooses() {
    let (server, fixture) = (Server::start(open), Fixture::new(&[]));
    let web = named(&fixture, &server.url());
    for wanted in ["", "1.2", "1.2.0", "0.9.0", "~1.2.1", ">=2.0.0-0", "<1.10 || 3.x"] {
        let mut helm = fixture.helm(Helm::V3);
        let theirs = output_of(helm.args(["show", "chart", "web", "--repo", &server.url(), "--version", wanted]));
        let ours = fetched(&ChartRef { version: Some(wanted.into()), ..web.clone() });
        assert_mentions(&theirs.unwrap(), &[&format!("version: {ours}\n")]);
    }
    assert_eq!(fetched(&ChartRef { devel: true, ..web.clone() }), "2.0.0-rc.1");
    assert_eq!(source::versions(&web).unwrap(), ["v0.9.0", "1.2.0", "1.2.3+build", "1.10.0", "2.0.0-rc.1"]);
    let absent = fetched(&ChartRef { version: Some("3.x".into()), ..web.clone() });
    assert_mentions(&absent, &["no version matches \"3.x\"", "the newest are 2.0.0-rc.1, 1.10.0"]);
    assert_mentions(
        &fetched(&ChartRef { chart: "webb".into(), ..web }),
        &["no chart of that name", "did you mean web?"],
    );
}

#[test]
fn indexes_in_any_layout() {
    let entry = "{name: web, version: 1.2.0, urls: [web-1.2.0.tgz]}";
    for text in [
        index("").to_string().replace("1.10.0", "0.1.0").replace("1.2.3", "0.2.3"),
        format!(
            "entries:\r\n    # comment\r\n    \"web\":\r\n        - null\r\n        - {entry}\r\ngenerated: now\r\n"
        ),
        format!("entries:\n  other: &shared\n  - {entry}\n  web: *shared\n"),
        format!("entries: {{web: [{entry}]}}"),
    ] {
        let server = Server::start(move |request| serve(request, &text));
        assert_eq!(fetched(&named(&Fixture::new(&[]), &server.url())), "1.2.0");
    }
    let server = Server::start(|_| reply(200, "", "<html>Sign in</html>"));
    assert_mentions(&fetched(&named(&Fixture::new(&[]), &server.url())), &["not a chart repository's index"]);
}

#[test]
fn logins_from_flags_urls_and_helms_file() {
    let (server, fixture) = (Server::start(private), Fixture::new(&[]));
    let url = format!("{}/charts", server.url());
    assert_mentions(&fetched(&named(&fixture, &url)), &["401 Unauthorized", "--username"]);
    assert_eq!(fetched(&with_login(named(&fixture, &url))), "1.10.0");
    assert_eq!(fetched(&named(&fixture, &url.replace("://", "://user:hunter%32@"))), "1.10.0");
    let refused = fetched(&named(&fixture, &format!("{}?token=hunter3", url.replace("://", "://user:hunter3@"))));
    assert!(refused.contains("401") && !refused.contains("hunter"), "{refused}");

    assert_mentions(&fetched(&reference(&fixture, "team/web")), &["no repository called \"team\""]);
    let add = ["repo", "add", "team", &url, "--username", "user", "--password", "hunter2"];
    output_of(fixture.helm(Helm::V4).args(add)).unwrap();
    assert_eq!(fetched(&reference(&fixture, "team/web")), "1.10.0");
    assert_eq!(fetched(&reference(&fixture, &format!("{url}/web-1.2.0.tgz"))), "1.2.0");
}

#[test]
fn a_login_stays_with_its_host() {
    let elsewhere = Server::start(open);
    let (far, target) = (yaml::to_string(&index(&format!("{}/", elsewhere.url()))), elsewhere.url());
    let pointing = Server::start(move |request| serve(request, &far));
    let redirecting = Server::start(move |request| reply(302, &format!("Location: {target}{}\r\n", request.path), ""));
    let leaked = |server: &Server, pass_credentials| {
        let fixture = Fixture::new(&[]);
        assert_eq!(fetched(&ChartRef { pass_credentials, ..with_login(named(&fixture, &server.url())) }), "1.10.0");
        assert!(server.seen().iter().all(|request| request.has_login("user:hunter2")));
        elsewhere.seen().iter().any(|request| request.header("authorization").is_some())
    };
    assert!(!leaked(&pointing, false));
    assert!(!leaked(&redirecting, false));
    assert!(!leaked(&redirecting, true));
    assert!(leaked(&pointing, true));
}

#[test]
fn downloads_are_verified_and_cached() {
    let (server, fixture) = (Server::start(open), Fixture::new(&[]));
    let web = named(&fixture, &format!("{}/charts/?key=1", server.url()));
    let requests = || {
        assert_eq!(fetched(&web), "1.10.0");
        let seen = server.seen().into_iter();
        seen.map(|request| (request.header("if-none-match").is_some(), request.path)).collect::<Vec<_>>()
    };
    let cold = [(false, "/charts/index.yaml?key=1".to_owned()), (false, "/charts/web-1.10.0.tgz?key=1".to_owned())];
    assert_eq!(requests(), cold);
    assert_eq!(requests(), [(true, cold[0].1.clone())]);
    for file in std::fs::read_dir(fixture.home().join("cache/downloads")).unwrap() {
        std::fs::write(file.unwrap().path(), "damaged on\ndisk").unwrap();
    }
    assert_eq!(requests(), cold);

    let swapped = Server::start(|request| open(&Seen { path: request.path.replace("1.10", "1.2"), ..request.clone() }));
    assert_mentions(&fetched(&named(&Fixture::new(&[]), &swapped.url())), &["web 1.10.0", "digest is sha256:"]);
}

#[test]
fn passing_failures_are_retried() {
    let whole = reply(200, "", packaged("1.2.0"));
    let mut answers = [reply(503, "Retry-After: 0\r\n", ""), whole[..whole.len() - 9].to_vec(), whole].into_iter();
    let (server, events) = (Server::start(move |_| answers.next().unwrap()), Mutex::new(Vec::new()));
    let (url, size) = (format!("{}/web.tgz", server.url()), packaged("1.2.0").len() as u64);
    source::fetch(&reference(&Fixture::new(&[]), &url), &|event| events.lock().unwrap().push(event)).unwrap();
    let events = events.into_inner().unwrap();
    assert_eq!(events.iter().filter(|event| matches!(event, Progress::Retrying { .. })).count(), 2);
    assert_eq!(events.last(), Some(&Progress::Downloading { url, received: size, total: Some(size) }));

    let down = Server::start(|_| reply(503, "Retry-After: 0\r\n", ""));
    assert_mentions(&fetched(&named(&Fixture::new(&[]), &down.url())), &["503"]);
    assert_eq!(down.seen().len(), 4);
}

#[test]
fn a_private_authority_and_a_client_certificate() {
    let fixture = Fixture::new(&[]);
    // As `openssl req -x509` makes it: one certificate is both the authority and the server's.
    let mut own_authority = rcgen::CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    own_authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    let key = rcgen::KeyPair::generate().unwrap();
    let certificate = own_authority.self_signed(&key).unwrap();
    let client = rcgen::generate_simple_self_signed(["client".to_owned()]).unwrap();
    let mut clients = rustls::RootCertStore::empty();
    clients.add(client.cert.der().clone()).unwrap();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let clients = rustls::server::WebPkiClientVerifier::builder_with_provider(clients.into(), provider.clone());
    let config = rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let config = config.unwrap().with_client_cert_verifier(clients.build().unwrap());
    let config = config.with_single_cert(vec![certificate.der().clone()], key.serialize_der().try_into().unwrap());
    let server = Server::start_with(Some(config.unwrap()), open);

    let file = |name: &str, pem: String| Some(fixture.write(&format!("../{name}.pem"), pem).into());
    let identified = Tls {
        cert_file: file("client", client.cert.pem()),
        key_file: file("key", client.signing_key.serialize_pem()),
        ..Tls::default()
    };
    let with = |tls| fetched(&ChartRef { tls, ..named(&fixture, &format!("https://{}", server.address)) });
    assert_eq!(with(Tls { ca_file: file("ca", certificate.pem()), ..identified.clone() }), "1.10.0");
    assert_eq!(with(Tls { insecure_skip_verify: true, ..identified.clone() }), "1.10.0");
    assert_mentions(&with(Tls { ca_file: file("wrong", client.cert.pem()), ..identified.clone() }), &["certificate"]);
    assert_mentions(&with(identified), &["certificate", "--ca-file"]);
}

#[test]
fn values_and_schemas_by_url() {
    let server = Server::start(|request| match request.path.as_str() {
        "/values.yaml" => reply(200, "", "size: 3"),
        _ => reply(200, "", r#"{"$schema": "http://json-schema.org/schema#", "$defs": {"small": {"maximum": 5}}}"#),
    });
    let schema = json!({"properties": {"size": {"$ref": format!("{}/shared.json#/$defs/small", server.url())}}});
    let fixture = Fixture::new(&[("templates/dump.yaml", DUMP), ("values.schema.json", &schema.to_string())]);
    fixture.assert_renders(&["-f", &format!("{}/values.yaml", server.url())]);
    fixture.assert_refused(&["--set", "size=6"]);

    let local = json!({"$ref": format!("file://{}", fixture.write("../local.json", "{}"))});
    fixture.write("values.schema.json", local.to_string());
    assert_mentions(&fixture.template(Dialect::Helm4, &[]).unwrap_err().to_string(), &["only http and https"]);
}
