//! A migration's rules: what becomes of each custom resource and of its children, and what is made for it.

mod edit;
mod size;
mod template;

use std::path::Path;
use std::sync::Arc;

use base64::prelude::*;
use edit::{Edit, Scope, When};
use serde_json::{Value, json};
use size::Size;
use template::Template;

use crate::base::document::{self, Document, Node};
use crate::cluster::{Discovery, Resource};
use crate::object::secrets::Secrets;
use crate::object::{Fields, ObjectId, set, take, without_server_metadata};
use crate::plan::Plan;
use crate::plan::migration::RulesFile;
use crate::{Error, Result};

#[derive(Clone, Default)]
pub struct Rules(Arc<Parsed>);

#[derive(Default)]
struct Parsed {
    source: RulesFile,
    objects: Vec<Edit>,
    /// Each with its kind.
    children: Vec<(String, Edit)>,
    creations: Vec<(When, Template)>,
}

impl PartialEq for Rules {
    fn eq(&self, other: &Self) -> bool {
        self.0.source.content == other.0.source.content
    }
}

/// Stands for a copy's uid until the server has chosen it. It is valid as a label's value.
pub fn future_uid(source_uid: &str) -> String {
    format!("uid-of-the-copy-of-{source_uid}")
}

impl Rules {
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = document::read(path).map_err(|error| error.with_hint("check the path after --rules"))?;
        Self::parse(&path.to_string_lossy(), &bytes)
    }

    /// As a plan holds them.
    pub fn file(&self) -> &RulesFile {
        &self.0.source
    }

    pub fn of(plan: &Plan) -> Result<Self> {
        let Some(RulesFile { name, content }) = &plan.rules else { return Ok(Self::default()) };
        Self::parse(name, &BASE64_STANDARD.decode(content).map_err(|cause| Error::new(format!("{name}: {cause}")))?)
    }

    fn parse(file: &str, bytes: &[u8]) -> Result<Self> {
        let document = Document::parse(file, bytes)?;
        let root = document.root().with_keys(&["rules", "children", "create"])?;
        let object = |node: Node| Edit::parse(node.with_keys(&["when", "merge", "patch"])?);
        let child = |node: Node| {
            let edit = Edit::parse(node.with_keys(&["kind", "when", "merge", "patch"])?)?;
            Ok((node.required("kind")?.text()?.to_owned(), edit))
        };
        let creation = |node: Node| {
            let template = node.with_keys(&["when", "template"])?.required("template")?;
            Ok((When::parse(node)?, Template::parse(template, template.text()?)?))
        };
        Ok(Self(Arc::new(Parsed {
            source: RulesFile { name: file.into(), content: BASE64_STANDARD.encode(bytes) },
            objects: root.get("rules").each(object)?,
            children: root.get("children").each(child)?,
            creations: root.get("create").each(creation)?,
        })))
    }

    /// Refuses a rule for children of a kind that the cluster lacks, which would silently never apply.
    pub fn check_kinds(&self, discovery: &Discovery) -> Result<()> {
        self.0.children.iter().try_for_each(|(kind, edit)| discovery.meant(kind, &edit.place).map(drop))
    }

    pub fn changes_children_of(&self, resource: &Resource, discovery: &Discovery) -> bool {
        self.0.children.iter().any(|(kind, _)| discovery.is_called(resource, kind))
    }

    pub fn creates(&self) -> bool {
        !self.0.creations.is_empty()
    }

    /// The copy of `old` as a `resource`. Finalizers are the old controller's, and do not come along.
    pub fn convert(&self, old: &Value, resource: &Resource) -> Result<Value> {
        let mut object = without_server_metadata(old);
        take(&mut object, &["metadata", "finalizers"]);
        set(&mut object, &["apiVersion"], resource.api_version());
        set(&mut object, &["kind"], resource.kind.clone());
        let scope = Scope { subject: ObjectId::of(old), old, owner: &Value::Null };
        let mut size = Size::starting_at(&object);
        for edit in &self.0.objects {
            edit.apply(
                &mut object,
                &scope,
                &["/apiVersion", "/kind", "/metadata/namespace", "/metadata/ownerReferences"],
                &mut size,
            )?;
        }
        size.check()?;
        Ok(without_server_metadata(&object))
    }

    /// Changes a child of `old`, whose copy is `owner`.
    pub fn change_child(
        &self,
        child: &mut Value,
        is_its_kind: impl Fn(&str) -> bool,
        old: &Value,
        owner: &Value,
    ) -> Result<()> {
        const FIXED: [&str; 6] =
            ["/apiVersion", "/kind", "/metadata/name", "/metadata/namespace", "/metadata/ownerReferences", "/status"];
        let scope = Scope { subject: ObjectId::of(child), old, owner };
        let mut edits = self.0.children.iter().filter(|(kind, _)| is_its_kind(kind));
        let mut size = Size::starting_at(child);
        let changed = edits.try_for_each(|(_, edit)| edit.apply(child, &scope, &FIXED, &mut size));
        changed.and_then(|()| size.check()).map_err(|error| {
            let secrets = Secrets::of(child);
            error.map_text(|text| secrets.hide_text(text))
        })
    }

    /// The objects to make for `owner`, the copy of `old`, each with the place of its rule and the old object's name.
    pub fn creations(&self, old: &Value, owner: &Value) -> Result<Vec<(String, Value)>> {
        let (scope, mut all) = (Scope { subject: ObjectId::of(old), old, owner }, Vec::new());
        for (when, template) in &self.0.creations {
            if when.holds(owner, &scope)? {
                let objects =
                    template.objects(&json!({"object": owner, "owner": owner, "old": old}), &scope.subject)?;
                let place = format!("{}: for {}", template.place, scope.subject);
                let named = |object: &Value| ![object.api_version(), object.kind(), object.name()].contains(&"");
                if !objects.iter().all(named) {
                    return Err(Error::new(format!("{place}: the template gives an object without a name or a kind"))
                        .with_hint("each needs apiVersion, kind and metadata.name"));
                }
                for object in &objects {
                    let mut size = Size::starting_at(&Value::Null);
                    size.note(object, &template.place, &scope.subject).and_then(|()| size.check())?;
                }
                all.extend(objects.into_iter().map(|object| (place.clone(), object)));
            }
        }
        Ok(all)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn convert(rules: &str) -> Result<Value> {
        let old = json!({"apiVersion": "old.io/v1", "kind": "A", "spec": {"size": 1.5, "type": "S3"},
            "metadata": {"name": "a", "namespace": "n", "uid": "1", "finalizers": ["x"]}});
        Rules::parse("r.yaml", rules.as_bytes())?.convert(&old, &Resource::new("new.io", "v2", "B", "bs", true))
    }

    #[test]
    fn each_rule_sees_the_work_of_those_before_it() {
        let rules = "rules:
- when: object.spec.size > 1.0 && old.metadata.uid == '1'
  patch: [{op: move, from: /spec/type, path: /spec/kind}]
- when: object.spec.kind == 'S3'
  merge: {spec: {size: null, '{{ .old.kind }}': '{{ .object.spec.kind | lower }}'}}
- {when: 'false', merge: {spec: null}}";
        let expected = json!({"apiVersion": "new.io/v2", "kind": "B", "metadata": {"name": "a", "namespace": "n"},
            "spec": {"kind": "S3", "A": "s3"}});
        assert_eq!(convert(rules).unwrap(), expected);
    }

    #[test]
    fn a_rule_that_makes_an_object_too_large_is_named() {
        let text = |bytes: usize| format!("'{{{{ repeat {bytes} \"x\" }}}}'");
        let spec = |bytes| format!("\n- merge: {{spec: {{a: {}}}}}", text(bytes));
        let note = |key, bytes| format!("\n- merge: {{metadata: {{annotations: {{{key}: {}}}}}}}", text(bytes));
        let double = |number| format!("\n- patch: [{{op: copy, from: /spec, path: /spec/k{number}}}]");
        let remove = "\n- patch: [{op: remove, path: /spec/a}]";
        for (rules, complaint) in [
            (spec(1_500_000), None),
            (spec(1_600_000), Some("r.yaml:2: for A/n/a: this rule makes B/a 1563 KiB, and the server takes 1532 KiB")),
            (spec(1_572_600), Some("r.yaml:2: for A/n/a: this rule makes B/a")),
            (spec(300_000).replace('x', "<"), Some("r.yaml:2: for A/n/a: this rule makes B/a 17")),
            (spec(1_000_000) + &double(0) + remove, None),
            (spec(1_000_000) + &double(0) + &note("a", 1), Some("r.yaml:3: for A/n/a: this rule makes B/a 19")),
            (spec(1000) + &String::from_iter((0..60).map(double)), Some("r.yaml:13: for A/n/a: this rule makes B/a")),
            (spec(7_000_000), Some("r.yaml:2: for A/n/a: this rule gives over 6 MiB of text")),
            (note("a", 250_000), None),
            (
                note("a", 250_000) + &note("b", 20_000),
                Some("r.yaml:3: for A/n/a: this rule makes the annotations of B/a"),
            ),
        ] {
            let error = convert(&format!("rules:{rules}")).err().map(|error| error.to_string());
            assert_eq!(error.is_some(), complaint.is_some(), "{rules}: {error:?}");
            assert!(error.iter().zip(complaint).all(|(error, start)| error.starts_with(start)), "{error:?}");
        }
    }

    #[test]
    fn a_mistake_names_its_line_and_the_object_that_met_it() {
        for (rules, complaint) in [
            ("rule: []", "r.yaml:1: unknown key \"rule\""),
            ("rules:\n- merge: {a: 1}\n  merge: {}", "r.yaml:3: the key \"merge\" is repeated"),
            ("rules:\n- when: 'true'", "r.yaml:2: this rule has neither"),
            ("rules:\n- merge: {}\n  when: obj.a", "r.yaml:3: `when` is not valid: the name obj is unknown"),
            ("rules:\n- merge: {}\n  when: object.spec.no == 1", "r.yaml:3: for A/n/a: `when` fails"),
            ("rules:\n- patch:\n  - {op: mv, path: /a}", "r.yaml:3: this is no JSON Patch operation"),
            ("rules:\n- patch:\n  - {op: add, path: /a, value: 1}\n  - {op: remove, path: /b}", "r.yaml:4: for A/n/a"),
            ("rules:\n- merge:\n    spec:\n      a: '{{ nope }}'", "r.yaml:4: the template is not valid"),
            ("rules:\n- merge:\n    spec:\n      a: '{{ .object.no }}'", "r.yaml:4: for A/n/a: the template prints"),
            (
                "rules:\n- merge: {metadata: {namespace: x}}",
                "r.yaml:2: for A/n/a: this rule changes metadata.namespace",
            ),
            ("rules:\n- merge: {metadata: {lables: {}}}", "r.yaml:2: for A/n/a: this rule sets metadata.lables"),
            ("rules:\n- merge: {metadata: {labels: {a: 1}}}", "r.yaml:2: for A/n/a: this rule gives a a value"),
            ("rules:\n- merge: {}\n  when: ! has(object.a)", "r.yaml:3: YAML takes"),
            ("create:\n- template: |\n    a: 1\n    b: {{ end }}", "r.yaml:2: the template is not valid at its line 2"),
        ] {
            let error = convert(rules).unwrap_err().to_string();
            assert!(error.starts_with(complaint), "{error}");
        }
    }
}
