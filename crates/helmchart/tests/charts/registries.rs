//! OCI registries.

use base64::prelude::{BASE64_STANDARD, Engine};
use helmchart::source::{self, ChartRef};
use serde_json::json;

use crate::repositories::fetched;
use crate::server::{Seen, Server, reference, reply};
use crate::support::{Fixture, assert_mentions, packaged, sha256};

const VERSIONS: [&str; 4] = ["1.0.0", "1.1.0+build", "2.0.0", "3.0.0-rc.1"];

fn manifest(version: &str) -> String {
    let digest = format!("sha256:{}", sha256(&packaged(version)));
    json!({"layers": [{"mediaType": "application/vnd.cncf.helm.chart.content.v1.tar+gzip", "digest": digest}]})
        .to_string()
}

fn digest_of(version: &str) -> String {
    format!("sha256:{}", sha256(manifest(version).as_bytes()))
}

/// A registry that wants a token, lists its tags in two pages, and keeps its blobs on another host.
fn registry(storage: &Server) -> Server {
    let storage = storage.url();
    Server::start(move |request: &Seen| {
        if request.path.starts_with("/token") {
            let asks_to_pull = format!("{}{}", request.path, request.body).contains("repository%3Ateam%2Fweb%3Apull");
            let is_known = request.has_login("user:hunter2") || request.body.contains("refresh_token=identity");
            return if asks_to_pull && is_known {
                reply(200, "", r#"{"token": "granted"}"#)
            } else {
                reply(401, "", "")
            };
        }
        if request.header("authorization") != Some("Bearer granted") {
            let realm = format!("http://{}/token", request.header("host").unwrap());
            return reply(401, &format!("WWW-Authenticate: Bearer realm=\"{realm}\",scope=\"a,b\",service=it\r\n"), "");
        }
        match request.path.strip_prefix("/v2/team/web/").and_then(|rest| rest.split_once('/')).unwrap() {
            ("tags", "list") => reply(200, "Link: <list?last=1>; rel=\"next\"\r\n", r#"{"tags": ["1.0.0", "latest"]}"#),
            ("tags", _) => reply(200, "", r#"{"tags": ["1.1.0_build", "2.0.0", "3.0.0-rc.1"]}"#),
            ("blobs", digest) => reply(307, &format!("Location: {storage}/{digest}\r\n"), ""),
            (_, "0.0.1") => reply(200, "", r#"{"layers": [{"mediaType": "image", "digest": ""}]}"#),
            (_, name) => match VERSIONS.into_iter().find(|v| v.replace('+', "_") == name || digest_of(v) == name) {
                Some(version) => reply(200, "", manifest(version)),
                None => reply(404, "", ""),
            },
        }
    })
}

fn storage() -> Server {
    Server::start(|request| {
        reply(200, "", VERSIONS.map(packaged).into_iter().find(|blob| request.path.ends_with(&sha256(blob))).unwrap())
    })
}

#[test]
fn by_tag_constraint_and_digest() {
    let (storage, fixture) = (storage(), Fixture::new(&[]));
    let registry = registry(&storage);
    let web = |suffix: &str, version: &str| ChartRef {
        version: Some(version.to_owned()),
        plain_http: true,
        username: Some("user".into()),
        password: Some("hunter2".into()),
        ..reference(&fixture, &format!("oci://{}/team/web{suffix}", registry.address))
    };
    let first = digest_of("1.0.0");
    for (suffix, version, expected) in [
        ("", "", "2.0.0"),
        ("", "1.x", "1.1.0+build"),
        ("", "1.1.0+build", "1.1.0+build"),
        (":3.0.0-rc.1", "", "3.0.0-rc.1"),
        (&format!("@{first}"), "", "1.0.0"),
        (&format!(":1.0.0@{first}"), "", "1.0.0"),
    ] {
        assert_eq!(fetched(&web(suffix, version)), expected);
    }
    assert_eq!(source::versions(&web("", "")).unwrap(), VERSIONS);
    let downloads = storage.seen();
    assert_eq!(downloads.len(), VERSIONS.len());
    assert!(downloads.iter().all(|request| request.header("authorization").is_none()));

    for (suffix, version, expected) in [
        (":1.0.0", "2.0.0", "--version is 2.0.0"),
        (&format!(":2.0.0@{first}"), "", "the tag 2.0.0 is now sha256:"),
        ("", "9.0.0", "no version 9.0.0"),
        ("", "0.0.1", "not a Helm chart"),
        ("/../other", "", "not the address of a chart"),
    ] {
        assert_mentions(&fetched(&web(suffix, version)), &[expected]);
    }
}

#[test]
fn saved_logins() {
    let (storage, fixture) = (storage(), Fixture::new(&[]));
    let host = registry(&storage).address;
    let web = ChartRef { plain_http: true, ..reference(&fixture, &format!("oci://{host}/team/web")) };
    let auth = |pair| json!({"auth": BASE64_STANDARD.encode(pair)});
    for (config, expected) in [
        (json!({"auths": {&host: auth("user:hunter2")}}), "2.0.0"),
        (json!({"auths": {format!("https://{host}/v1/"): auth("user:hunter2")}}), "2.0.0"),
        (json!({"auths": {&host: {"identitytoken": "identity"}}}), "2.0.0"),
        (json!({"auths": {&host: auth("user:wrong")}}), "401 Unauthorized"),
        (json!({"credHelpers": {&host: "absent"}}), "cannot run docker-credential-absent"),
    ] {
        fixture.write("../helm/config/registry/config.json", config.to_string());
        assert_mentions(&fetched(&web), &[expected]);
    }
}
