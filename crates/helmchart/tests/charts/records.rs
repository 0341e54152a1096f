//! What goes into a release's record, against the record that each Helm writes on a real API server.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use helmchart::render::Hook;
use helmchart::{Values, values, yaml};
use serde_json::Value;
use xtask::lab::{Lab, Options};

use crate::support::{Fixture, HELMS, output_of};

const HOOK: &str = "apiVersion: v1
kind: ConfigMap
metadata:
  name: hook
  annotations: {helm.sh/hook: post-rollback, helm.sh/hook-weight: '2', helm.sh/hook-delete-policy: 'hook-failed, a'}
";

const DEPENDENCIES: &str = "appVersion: 2.0.0
dependencies:
  - {name: sub, version: 1.x, alias: db, import-values: [shared]}
  - {name: sub, version: 1.x, condition: sub.enabled}";

#[test]
fn the_record_is_helms() {
    let lab = Lab::start(Options::default()).unwrap();
    let full = Fixture::new(&[
        ("values.yaml", "size: 1000000\nratio: 0.5\nunset: null\nmap: {a: 1, b: null}\nsub: {enabled: false}"),
        ("values.schema.json", "{}"),
        ("Chart.lock", "generated: '2024-05-01T12:00:00.5+02:00'\ndigest: sha256:0\ndependencies: [{name: sub}]"),
        ("README.md", "text"),
        ("templates/map.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: plain}\n\n"),
        ("templates/hook.yaml", HOOK),
        ("templates/NOTES.txt", "Installed {{ .Release.Name }}.\n"),
        ("charts/sub/templates/NOTES.txt", "not shown"),
        ("charts/sub/values.yaml", "exports: {shared: {port: 5432}}"),
    ]);
    full.chart("", "app", DEPENDENCIES).chart("charts/sub/", "sub", "");

    for fixture in [&full, &Fixture::new(&[])] {
        for (helm, dialect) in HELMS {
            let flags = ["--set", "map.a=null,db.given=1"];
            let run = |args: &[&str]| output_of(lab.helm(helm).args(args).args(["--namespace", "ns"])).unwrap();
            run(&["install", "rel", fixture.path().to_str().unwrap(), "--create-namespace", flags[0], flags[1]]);
            let (record, ours) = (stored_record(&lab), fixture.render(dialect, &flags).unwrap());
            assert_eq!(ours.stored_chart, record["chart"], "{helm:?}");
            assert_eq!(ours.manifest, record["manifest"].as_str().unwrap_or_default());
            assert_eq!(ours.notes, record["info"]["notes"].as_str().unwrap_or_default());
            assert_eq!(ours.hooks, field::<Vec<Hook>>(&record["hooks"]));

            let all =
                values::coalesce(&field::<Values>(&record["chart"]["values"]), &field(&record["config"]), dialect);
            assert_eq!(yaml::to_string(&all.into()), run(&["get", "values", "rel", "--all", "--output", "yaml"]));
            run(&["uninstall", "rel"]);
        }
    }
}

fn field<T: serde::de::DeserializeOwned + Default>(value: &Value) -> T {
    serde_json::from_value::<Option<T>>(value.clone()).unwrap().unwrap_or_default()
}

fn stored_record(lab: &Lab) -> Value {
    let secret = lab.api().get("/api/v1/namespaces/ns/secrets/sh.helm.release.v1.rel.v1").unwrap();
    let encoded = BASE64_STANDARD.decode(secret["data"]["release"].as_str().unwrap()).unwrap();
    let mut json = String::new();
    flate2::read::GzDecoder::new(BASE64_STANDARD.decode(encoded).unwrap().as_slice())
        .read_to_string(&mut json)
        .unwrap();
    serde_json::from_str(&json).unwrap()
}
