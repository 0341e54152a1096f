//! OCI registries.

use std::env;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use helmchart::source::{self, ChartRef};
use serde_json::json;

use crate::repositories::fetched;
use crate::server::{Seen, Server, reference, reply};
use crate::support::{Fixture, assert_mentions, output_of, packaged, sha256};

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
            (_, "0.0.2") => reply(
                200,
                "",
                json!({"manifests": [{"mediaType": "manifest", "digest": digest_of("2.0.0")}]}).to_string(),
            ),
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
fn through_an_image_index_and_from_a_repositorys_index() {
    let (storage, fixture) = (storage(), Fixture::new(&[]));
    let web = format!("oci://{}/team/web", registry(&storage).address);
    let index = json!({"apiVersion": "v1", "entries": {"web": [{"name": "web", "version": "1.0.0", "urls": [format!("{web}:1.0.0")]}]}});
    let repository = Server::start(move |_| reply(200, "", index.to_string()));
    let host = web.split('/').nth(2).unwrap();
    let logins = fixture
        .write("logins.json", json!({"auths": {host: {"auth": BASE64_STANDARD.encode("user:hunter2")}}}).to_string());
    let at = |chart: &str| ChartRef {
        plain_http: true,
        registry_config: Some(logins.clone().into()),
        ..reference(&fixture, chart)
    };
    assert_eq!(fetched(&at(&format!("{web}:0.0.2"))), "2.0.0");
    assert_eq!(fetched(&ChartRef { repo: Some(repository.url()), ..at("web") }), "1.0.0");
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
        (json!({"auths": {&host: {"registrytoken": "granted"}}}), "2.0.0"),
        (json!({"auths": {&host: {"auth": "", "username": "user", "password": "hunter2"}}}), "2.0.0"),
        (json!({"auths": {&host: {}}, "credsStore": ""}), "401 Unauthorized"),
        (json!({"auths": {&host: auth("hunter2")}}), "config.json: the saved login is malformed"),
        (json!({"auths": "hunter2"}), "config.json: the saved login is malformed"),
        (json!({"auths": {&host: auth("user:wrong")}}), "401 Unauthorized"),
        (
            json!({"auths": {&host: auth("user:hunter2")}, "credsStore": "absent"}),
            "cannot run docker-credential-absent",
        ),
        (json!({"credHelpers": {&host: "absent"}}), "cannot run docker-credential-absent"),
    ] {
        fixture.write("../helm/config/registry/config.json", config.to_string());
        assert_mentions(&fetched(&web), &[expected]);
    }

    let marked = format!("\u{FEFF}{}\r\n", json!({"auths": {&host: auth("user:hunter2")}}));
    for (content, expected) in [
        (marked.clone().into_bytes(), "2.0.0"),
        (marked.encode_utf16().flat_map(u16::to_le_bytes).collect(), "2.0.0"),
        (b"{\n\"auths\": hunter2}".to_vec(), "config.json: not JSON: expected value at line 2"),
    ] {
        fixture.write("../helm/config/registry/config.json", content);
        assert_mentions(&fetched(&web), &[expected]);
    }
}

#[test]
fn credential_helpers_and_dockers_file() {
    let (storage, fixture) = (storage(), Fixture::new(&[]));
    // Both are found through the environment, which only a new process can be given.
    let Some(folder) = env::var_os("HELPER_FOLDER") else {
        let mut again = Command::new(env::current_exe().unwrap());
        again.args(["--exact", "registries::credential_helpers_and_dockers_file", "--nocapture"]);
        again.env("PATH", format!("{}:{}", fixture.home().display(), env::var("PATH").unwrap()));
        again.env("HELPER_FOLDER", fixture.home()).env("DOCKER_CONFIG", fixture.home());
        return assert_mentions(&output_of(&mut again).unwrap(), &["1 passed"]);
    };
    let folder = std::path::PathBuf::from(folder);
    let host = registry(&storage).address;
    let web = ChartRef { plain_http: true, ..reference(&fixture, &format!("oci://{host}/team/web")) };
    fixture.write("../helm/config/registry/config.json", r#"{"credsStore": "test"}"#);
    let fetched_with = |answer: &str| {
        let script = fixture.script("../helper", &format!("[ \"$1 $(cat)\" = 'get {host}' ] || exit 9\n{answer}"));
        std::fs::rename(script, folder.join("docker-credential-test")).unwrap();
        fetched(&web)
    };
    let unknown = "echo credentials not found in native keychain; exit 1";
    for (answer, expected) in [
        (r#"echo '{"Username": "user", "Secret": "hunter2"}'"#, "2.0.0"),
        (r#"echo '{"Username": "<token>", "Secret": "identity"}'"#, "2.0.0"),
        (unknown, "401 Unauthorized"),
        ("echo hunter2", "answer is malformed"),
        ("echo hunter2; echo the keychain is locked >&2; exit 1", "the keychain is locked"),
    ] {
        let outcome = fetched_with(answer);
        assert!(outcome.contains(expected) && !outcome.contains("hunter2"), "{answer}: {outcome}");
    }

    let docker = json!({"auths": {&host: {"auth": BASE64_STANDARD.encode("user:hunter2")}}});
    std::fs::write(folder.join("config.json"), docker.to_string()).unwrap();
    for answer in [unknown, r#"echo '{"Username": "", "Secret": ""}'"#] {
        assert_eq!(fetched_with(answer), "2.0.0");
    }
    assert_mentions(&fetched_with(r#"echo '{"Username": "user", "Secret": "wrong"}'"#), &["401 Unauthorized"]);
}
