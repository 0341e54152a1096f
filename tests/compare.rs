//! `chartup compare`, and how values files are read. None of it needs a cluster.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};

struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn chart(&self, name: &str, defaults: &str, template: &str) {
        self.write(
            &format!("{name}/Chart.yaml"),
            format!("apiVersion: v2\nname: app\nversion: 1.{}.0", u8::from(name == "new")),
        );
        self.write(&format!("{name}/values.yaml"), defaults);
        self.write(&format!("{name}/templates/all.yaml"), template);
    }

    /// Charts that print `cache.size`, and then `store.cache.size`.
    fn with_a_move() -> Self {
        let folder = Self::new();
        folder.chart("old", "cache: {size: 1}", &config_map("{{ .Values.cache.size | quote }}"));
        folder.chart("new", "store: {cache: {size: 1}}", &config_map("{{ .Values.store.cache.size | quote }}"));
        folder
    }

    #[track_caller]
    fn run(&self, line: &str, exit: i32) -> String {
        let mut command = Command::new(env!("CARGO_BIN_EXE_chartup"));
        command.args(line.split(' ')).current_dir(self.0.path()).env_clear().env("PATH", self.0.path().join("bin"));
        let output = command.env("KUBECONFIG", self.0.path().join("absent")).output().unwrap();
        let text = String::from_utf8(
            [output.stdout, if line.ends_with("json") { Vec::new() } else { output.stderr }].concat(),
        )
        .unwrap();
        assert_eq!(output.status.code(), Some(exit), "{line}: {text}");
        text
    }

    #[track_caller]
    fn json(&self, line: &str, exit: i32) -> Value {
        self.run(&format!("{line} -o json"), exit).parse().unwrap()
    }
}

fn config_map(value: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a}}\ndata:\n  value: {value}\n")
}

fn codes(document: &Value, severity: &str) -> Vec<String> {
    let findings = document["findings"].as_array().unwrap().iter().filter(|it| it["severity"] == severity);
    findings.map(|it| it["code"].as_str().unwrap().into()).collect()
}

#[test]
fn a_file_is_mended_as_it_was_saved() {
    let (before, after) = ("# prod\ncache:\n  size: 64  # MiB\n", "# prod\nstore:\n  cache:\n    size: 64  # MiB\n");
    let utf16 = |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let forms: [fn(&str) -> Vec<u8>; 5] = [
        |text| text.into(),
        |text| text.replace('\n', "\r\n").into(),
        |text| format!("\u{feff}{}", text.trim_end()).into(),
        |text| format!("---\n{text}").into(),
        utf16,
    ];
    for form in forms {
        let folder = Folder::with_a_move();
        let file = folder.0.path().join("real.yaml");
        folder.write("real.yaml", form(before));
        fs::set_permissions(&file, fs::Permissions::from_mode(0o640)).unwrap();
        std::os::unix::fs::symlink(&file, folder.0.path().join("prod.yaml")).unwrap();
        let found = folder.json("compare old new -f prod.yaml --exit-code", 10);
        assert_eq!(
            (&found["findings"][0]["key"], &found["findings"][0]["moved_to"]),
            (&json!("cache"), &json!("store.cache"))
        );
        assert_eq!(fs::read(&file).unwrap(), form(before));

        let fixed = folder.json("compare old new -f prod.yaml --write", 0);
        assert_eq!((codes(&fixed, "warning"), &fixed["changes"]), (Vec::new(), &json!([])));
        assert_eq!(
            (fs::read(&file).unwrap(), file.metadata().unwrap().permissions().mode() & 0o777),
            (form(after), 0o640)
        );
    }
}

#[test]
fn the_keys_are_judged_though_the_new_chart_refuses_them() {
    let folder = Folder::with_a_move();
    folder.write(
        "new/values.schema.json",
        json!({"additionalProperties": false, "properties": {"store": {}}}).to_string(),
    );
    folder.write("prod.yaml", "shared: &it {size: 64}\ncache: *it\n");
    let refused = folder.json("compare old new -f prod.yaml", 1);
    assert_eq!(refused["keys"][0], json!({"key": "cache.size", "fate": "moved", "moved_to": "store.cache.size"}));
    assert!(folder.run("compare old new -f prod.yaml -o markdown", 1).contains("| `value-unused` |"));
    assert!(folder.run("compare old new --set cache.size=2 --write", 1).contains("no values file"));
}

#[test]
fn a_key_that_only_holds_an_anchor_is_not_called_unused() {
    let folder = Folder::with_a_move();
    folder.write("prod.yaml", "x-size: &size 64\ncache: {size: *size}\n");
    assert_eq!(codes(&folder.json("compare old old -f prod.yaml", 0), "warning"), [""; 0]);
}

#[test]
fn the_checks_that_need_no_live_object_run() {
    let set = |name: &str, label: &str| {
        let container =
            json!({"name": "db", "image": "db:1", "volumeMounts": [{"name": "data", "mountPath": "/data"}]});
        let pod = json!({"metadata": {"labels": {"app": label}}, "spec": {"containers": [container]}});
        let spec = json!({"selector": {"matchLabels": {"app": label}}, "template": pod, "volumeClaimTemplates": [{"metadata": {"name": "data"}}]});
        json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": name}, "spec": spec})
    };
    let named = |api: &str, kind: &str, name: &str, spec| json!({"apiVersion": api, "kind": kind, "metadata": {"name": name}, "spec": spec});
    let balancer = |name| named("v1", "Service", name, json!({"type": "LoadBalancer", "ports": [{"port": 80}]}));
    let (budget, monitor) =
        (|api| named(api, "PodDisruptionBudget", "a", json!({})), named("other.io/v1", "Monitor", "a", json!({})));
    for (old, new, expected) in [
        (set("db", "a"), set("store", "a"), &["data-detached"][..]),
        (set("db", "a"), set("db", "b"), &["immutable-field"]),
        (named("v1", "PersistentVolumeClaim", "a", json!({})), monitor.clone(), &["data-deleted"]),
        (balancer("a"), balancer("b"), &["address-lost"]),
        (budget("policy/v1"), budget("policy/v1beta1"), &["removed-api"]),
        (budget("policy/v1beta1"), budget("policy/v1"), &[]),
        (set("db", "a"), json!({"apiVersion": "v1", "kind": "List", "items": [set("db", "a"), monitor]}), &[]),
    ] {
        let folder = Folder::new();
        folder.chart("old", "", &old.to_string());
        folder.chart("new", "", &new.to_string());
        assert_eq!(
            codes(&folder.json("compare old new", if expected.is_empty() { 0 } else { 3 }), "blocker"),
            expected
        );
    }
}

#[test]
fn custom_resources_from_files_are_held_against_the_new_crd() {
    let folder = Folder::new();
    for (name, field) in [("old", "size"), ("new", "capacity")] {
        let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": {field: {"type": "integer"}}}}});
        let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}});
        let spec = json!({"group": "example.io", "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"}, "versions": [version]});
        let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "widgets.example.io"}, "spec": spec});
        folder.chart(name, "", &config_map("{{ randAlphaNum 20 }}"));
        folder.write(&format!("{name}/crds/widgets.json"), crd.to_string());
    }
    folder.write("live.yaml", "apiVersion: example.io/v1\nkind: Widget\nmetadata: {name: w}\nspec: {size: 1}\n");
    assert_eq!(folder.json("compare old new", 0)["changes"].as_array().unwrap().len(), 1);
    assert!(folder.run("compare old new", 0).contains("none of its objects is given"));
    assert_eq!(codes(&folder.json("compare old new --objects live.yaml", 3), "blocker"), ["cr-field-lost"]);
}

#[test]
fn a_plan_leads_with_what_matters_and_counts_the_noise() {
    let folder = Folder::new();
    let template = r#"{{ range until 3 }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: c{{ . }}, labels: {helm.sh/chart: app-{{ $.Chart.Version }} }}}
{{ end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec: {template: {spec: {containers: [{name: web, image: "web:{{ .Values.tag }}", args: [stays, "{{ .Values.mode }}"]}]}}}"#;
    folder.chart("old", "tag: v1.0\nmode: open", template);
    folder.chart("new", "tag: v2.0\nmode: closed", template);
    folder.write("new/README.md", "## Upgrading\n### To 1.1.0\nMind the gap.\n### To 1.0.0\nOld news.");
    let expected = "Compare app 1.0.0 → 1.1.0\nPlan: 4 to change.\n\n  ↻ restart   Deployment/web\n  ↻ image     web:v1.0 → v2.0 in Deployment/web\n  \
        ~ change    Deployment/web\n  ~ minor     3 objects with only version labels, checksums or dashboards\n\n\
        Defaults  mode: \"open\" → \"closed\"\nRead      README.md, To 1.1.0: Mind the gap.\n";
    let text = folder.run("compare old new", 0);
    assert!(text.starts_with(expected) && text.contains("~ 3 version labels"), "{text}");
    let markdown = folder.run("compare old new -o markdown", 0);
    let marked: Vec<_> =
        markdown.lines().filter(|line| line.starts_with(['-', '+'])).map(|line| line.replace(' ', "")).collect();
    assert_eq!(marked, ["--open", "+-closed"]);
    assert_eq!(
        folder.json("compare old new", 0)["images"],
        json!([{"object": "Deployment/default/web", "container": "web", "before": "web:v1.0", "after": "web:v2.0"}])
    );
}

#[test]
fn no_part_of_a_values_file_is_dropped_in_silence() {
    let folder = Folder::new();
    folder.chart("old", "", &config_map("{{ toJson .Values | quote }}"));
    for (text, cause) in [
        ("a: 1\n---\nb: 2\n", "line 2, column 1: another document"),
        (" a: 1\nb: 2\n", "line 2, column 1: the document ends"),
        ("db: {a: 1}\ndb: {b: 2}\n", "line 2, column 1: the key \"db\" is repeated"),
        ("x: &x {a: 1}\nz: {a: 2, <<: *x}\n", "replaces the key \"a\""),
        ("password: !hunter2\n", "a leading `!`"),
        ("password: &hunter2\n", "a leading `&`"),
        ("image:\n\ttag: a\n", "line 2, column 1: a tab"),
        ("password: ENC[AES256_GCM,data:Zm9v,type:str]\n", "SOPS ciphertext"),
    ] {
        folder.write("v.yaml", text);
        let said = folder.run("compare old old -f v.yaml --helm-compat 3", 1);
        assert!(said.contains(cause) && !said.contains("hunter2"), "{text}: {said}");
    }
    for text in
        ["# joined\n\u{feff}a: 1\nb: 2\n", "a: 1\n---\nb: 2\n", "a: 1\na: 1\nb: 2\n", "<<: {a: 1, b: 1}\nb: 2\n"]
    {
        folder.write("v.yaml", text);
        assert!(folder.run("template old -f v.yaml", 0).ends_with("\"{\\\"a\\\":1,\\\"b\\\":2}\"\n"), "{text}");
    }
}

#[test]
fn an_encrypted_file_is_decrypted_by_the_users_sops_and_stays_hidden() {
    let folder = Folder::new();
    folder.chart("old", "", &config_map("none"));
    folder.chart("new", "", &config_map("{{ .Values.pin | quote }}"));
    folder.write(
        "v.yaml",
        "pin: ENC[AES256_GCM,data:Zm9v,type:str]\nsops: {mac: 'ENC[AES256_GCM,data:bWFj,type:str]'}\n",
    );
    assert!(folder.run("compare old new -f v.yaml", 1).contains("`sops` cannot be run"));
    folder.write("bin/sops", "#!/bin/sh\necho 'pin: in-the-clear'\n");
    fs::set_permissions(folder.0.path().join("bin/sops"), fs::Permissions::from_mode(0o755)).unwrap();
    assert!(folder.run("compare old new -f v.yaml", 0).contains("none → (hidden)"));
    folder.chart("bad", "", "{{ fail .Values.pin }}");
    assert!(folder.run("compare old bad -f v.yaml", 1).contains("error: (hidden)"));
    assert!(folder.run("compare old new -f v.yaml --show-secrets", 0).contains("none → in-the-clear"));
}

#[test]
fn a_crd_that_stays_as_it_is_is_no_change() {
    let folder = Folder::new();
    for chart in ["old", "new"] {
        folder.chart(chart, "", &config_map("same"));
        folder.write(
            &format!("{chart}/crds/a.yaml"),
            include_str!("../charts-fixtures/operator/1.1.0/crds/gadgets.yaml"),
        );
    }
    assert_eq!(folder.json("compare old new", 0)["changes"], json!([]));
}
