//! Moves a saved object to another namespace, with its references to that one.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::object::{Fields, is_built_in};

pub fn relocate(object: &mut Value, map: &BTreeMap<String, String>) {
    let mut places =
        vec!["/metadata/namespace".to_owned(), "/metadata/annotations/meta.helm.sh~1release-namespace".into()];
    let mut each =
        |list: &str, rest: &str| places.extend((0..object.items(list).len()).map(|at| format!("{list}/{at}{rest}")));
    match if is_built_in(object.group()) { object.kind() } else { "" } {
        "RoleBinding" | "ClusterRoleBinding" => each("/subjects", "/namespace"),
        "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => {
            each("/webhooks", "/clientConfig/service/namespace")
        }
        "Namespace" => places.extend(["/metadata/name".into(), "/metadata/labels/kubernetes.io~1metadata.name".into()]),
        "PersistentVolume" => places.push("/spec/claimRef/namespace".into()),
        "APIService" => places.push("/spec/service/namespace".into()),
        crate::object::CRD_KIND => places.push("/spec/conversion/webhook/clientConfig/service/namespace".into()),
        _ => {}
    }
    // Where the namespace is one part of a text, after this start and up to this sign.
    let subjects = (0..object.items("/subjects").len()).filter(|_| object.group() == "rbac.authorization.k8s.io");
    let accounts = subjects.flat_map(|at| {
        ["system:serviceaccount:", "system:serviceaccounts:"].map(|start| (format!("/subjects/{at}/name"), start, ':'))
    });
    let injections =
        ["", "-secret"].map(|end| (format!("/metadata/annotations/cert-manager.io~1inject-ca-from{end}"), "", '/'));
    let all: Vec<_> = places.into_iter().map(|place| (place, "", '/')).chain(accounts).chain(injections).collect();
    for (place, start, sign) in all {
        let Some(Value::String(text)) = object.pointer_mut(&place) else { continue };
        let old = text.strip_prefix(start).and_then(|rest| rest.split(sign).next());
        if let Some((old, new)) = old.and_then(|old| map.get_key_value(old)) {
            text.replace_range(start.len()..start.len() + old.len(), new);
        }
    }
}
