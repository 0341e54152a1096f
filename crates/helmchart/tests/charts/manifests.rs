//! Splitting, sorting, hooks and post-renderers.

use helmchart::{Dialect, manifest};
use serde_json::{Value, json};
use xtask::tools::Helm;

use crate::support::{Fixture, assert_mentions};

fn object(kind: &str, name: &str, annotations: &str) -> String {
    format!("apiVersion: v1\nkind: {kind}\nmetadata:\n  name: {name}\n  annotations: {{{annotations}}}\n")
}

fn mixed() -> Fixture {
    let kinds = ["Widget", "ValidatingWebhookConfiguration", "Service", "Gadget", "Namespace", "Service"];
    let hooks = [
        object("Job", "late", "helm.sh/hook: 'post-install, PRE-UPGRADE', helm.sh/hook-weight: -5"),
        object("Pod", "check", "helm.sh/hook: test-success"),
        object("Secret", "dropped", "helm.sh/hook: 'crd-install,pre-install'"),
    ];
    Fixture::new(&[
        ("templates/b.yaml", &kinds.map(|kind| object(kind, "old", "")).join("---\n")),
        ("templates/a.yaml", &object("Service", "first", "")),
        ("templates/hooks/all.yaml", &hooks.join("---\n")),
        ("templates/NOTES.txt", "not: [yaml"),
        ("templates/.hidden.yaml", "{{ broken"),
        ("crds/widget.yaml", &format!("---\n{}\n", object("CustomResourceDefinition", "'{{ old }}'", ""))),
        ("crds/README.md", "not a manifest"),
    ])
}

#[test]
fn order_hooks_and_flags() {
    let fixture = mixed();
    fixture.assert_renders(&["--include-crds"]);
    fixture.assert_renders(&["--no-hooks"]);
    fixture.assert_renders(&["--skip-tests"]);
    fixture.assert_renders(&["--show-only", "templates/hooks/*", "--show-only", "templates/[ab].yaml"]);
    fixture.assert_renders(&["--include-crds", "--show-only", "crds/widget.yaml"]);
    fixture.assert_refused(&["--show-only", "templates/NOTES.txt"]);
    Fixture::new(&[]).assert_renders(&[]);
}

#[test]
fn separators_and_whitespace() {
    let contents = [
        "\n\n---\n\n  a: 1  \n\n\n---   \n# comment only\n---\n---\n---\nb: 2\n\n \n",
        "a: 1\r\n---\r\nb: |+\r\n  kept\r\n\r\n",
        "a: 1\n---b: 2\n--- # comment\nc: 3\n---",
        "a: |\n  ---\n  text\n...\n",
        "---\n---\n",
        "\u{A0}a: 1\u{A0}\n---\nnull",
        " \n\t\n",
    ];
    let fixture = Fixture::new(&[("templates/z.yaml", "kind: Last")]);
    for (index, content) in contents.iter().enumerate() {
        fixture.write(&format!("templates/{index}.yaml"), content);
    }
    fixture.assert_renders(&[]);
}

#[test]
fn documents_that_helm_refuses() {
    for content in ["text", "- item", "a: b: c", "kind: [a]", "metadata: name", "metadata: {annotations: {a: {b: c}}}"]
    {
        Fixture::new(&[("templates/a.yaml", content)]).assert_refused(&[]);
    }
}

#[test]
fn post_renderers() {
    let fixture = mixed();
    let added = object("ConfigMap", "added", "").replace("  annotations: {}\n", "");
    let program =
        fixture.script("../plugin/run", &format!("sed 's/late/later/; s/old/new/'; printf -- '---\\n{added}'"));
    let flags = ["--include-crds", "--post-renderer", &program];
    assert_eq!(fixture.template(Dialect::Helm3, &flags).unwrap(), fixture.helm_template(Helm::V3, &flags).unwrap());

    // Helm 4 runs a post-renderer as a plugin, and formats its output anew, so the objects are compared.
    let plugin = json!({
        "apiVersion": "v1", "type": "postrenderer/v1", "name": "edit", "version": "1.0.0", "runtime": "subprocess",
        "runtimeConfig": {"platformCommand": [{"command": program}]},
    });
    fixture.write("../helm/data/plugins/edit/plugin.yaml", plugin.to_string());
    let theirs = fixture.helm_template(Helm::V4, &["--include-crds", "--post-renderer", "edit"]).unwrap();
    let ours = fixture.template(Dialect::Helm4, &flags).unwrap();
    assert_eq!(manifest::objects(&ours).unwrap(), manifest::objects(&theirs).unwrap());

    for (name, body, expected) in [
        ("fails", "echo no patch >&2; exit 3", "no patch"),
        ("silent", "true", "wrote no objects"),
        ("blank", "echo ---; echo null", "wrote no objects"),
    ] {
        let program = fixture.script(&format!("../{name}"), body);
        assert_mentions(&fixture.error(&["--post-renderer", &program]), &[&program, expected]);
    }
}

#[test]
fn objects_of_a_manifest() {
    let text = "---\n# Source: app/templates/a.yaml\n# nothing\n---\n# Source: app/templates/b.yaml\n\
                apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: A, port: 80}\n\
                - {apiVersion: v1, kind: PodList, items: [{size: 1.5}]}\n---\napiVersion: v1\nkind: AllowList\ntext: |\n  end";
    let documents = manifest::objects(text).unwrap();
    let found: Vec<Value> = documents.into_iter().map(|document| json!([document.source, document.object])).collect();
    let expected = [
        json!(["app/templates/b.yaml", {"apiVersion": "v1", "kind": "A", "port": 80}]),
        json!(["app/templates/b.yaml", {"apiVersion": "v1", "kind": "Pod", "size": 1.5}]),
        json!([null, {"apiVersion": "v1", "kind": "AllowList", "text": "end\n"}]),
    ];
    assert_eq!(found, expected);
    assert_eq!(manifest::objects(&r#"{"apiVersion": "v1", "kind": "A"} "#.repeat(2)).unwrap().len(), 2);
    let error = manifest::objects("# Source: app/templates/a.yaml\napiVersion: v1\n").unwrap_err();
    assert_eq!(error.to_string(), "app/templates/a.yaml: an object has no kind");
}
