//! Dependencies that are fetched on request.

use helmchart::Dialect;
use helmchart::render::{Capabilities, Request, render};
use helmchart::source::{self, ChartRef};
use serde_json::json;

use crate::repositories::open;
use crate::server::{Server, reference};
use crate::support::{Fixture, assert_mentions, described};

/// Each subchart with its version, or the error.
fn fetched(dependencies: serde_json::Value, lock: Option<serde_json::Value>) -> String {
    let fixture = Fixture::new(&[]);
    let metadata = |name: &str| json!({"apiVersion": "v2", "name": name, "version": "1.0.0"});
    let mut top = metadata("top");
    top["dependencies"] = dependencies;
    fixture.write("near/Chart.yaml", metadata("near").to_string());
    lock.map(|lock| fixture.write("top/Chart.lock", json!({"dependencies": lock}).to_string()));
    fixture.write("top/templates/NOTES.txt", "{{ range .Subcharts }}{{ .Chart.Name }} {{ .Chart.Version }};{{ end }}");
    let file = fixture.write("top/Chart.yaml", top.to_string());
    let asked = ChartRef { dependency_update: true, ..reference(&fixture, file.trim_end_matches("/Chart.yaml")) };
    match source::fetch(&asked, &|_| {}) {
        Ok(chart) => {
            let (values, capabilities) = (Default::default(), Capabilities::offline(Dialect::Helm4));
            render(&chart, &Request::new("rel", "ns", &values, Dialect::Helm4, &capabilities)).unwrap().notes
        }
        Err(error) => described(&error),
    }
}

#[test]
fn by_constraint_lock_alias_and_folder() {
    let server = Server::start(open);
    let web = |version: &str, alias: &str| json!({"name": "web", "version": version, "repository": server.url(), "alias": alias});
    let near = json!({"name": "near", "version": "1.x", "repository": "file://../near"});
    assert_eq!(fetched(json!([web("1.x", "a"), web("1.x", "b"), near]), None), "a 1.10.0;b 1.10.0;near 1.0.0;");
    assert_eq!(fetched(json!([web("1.x", "a")]), Some(json!([web("1.2.0", "a")]))), "a 1.2.0;");
    assert_mentions(&fetched(json!([web("7.x", "a")]), None), &["web", "7.x"]);
}
