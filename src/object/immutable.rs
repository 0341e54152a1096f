//! The fields of Kubernetes' own kinds that no update may change, for where there is no server to ask.

use serde_json::Value;

use super::Fields;
use super::diff::diff;
use super::quantity::amount;

/// By kind, pointers to them. After a `=` stands what the server puts there if a manifest does not.
const FIELDS: [(&str, &str); 9] = [
    ("Deployment DaemonSet ReplicaSet", "/spec/selector"),
    ("StatefulSet", "/spec/selector /spec/serviceName /spec/podManagementPolicy=OrderedReady"),
    ("Job", "/spec/template"),
    ("RoleBinding ClusterRoleBinding", "/roleRef/kind /roleRef/name"),
    ("Secret", "/type=Opaque"),
    ("PersistentVolumeClaim", "/spec/accessModes /spec/volumeMode=Filesystem"),
    ("StorageClass", "/provisioner /parameters /reclaimPolicy=Delete /volumeBindingMode=Immediate"),
    ("PriorityClass", "/value"),
    ("CustomResourceDefinition", "/spec/scope /spec/names/kind"),
];

/// The paths of those that differ.
pub fn changed(live: &Value, planned: &Value) -> Vec<String> {
    let of_kind = FIELDS
        .iter()
        .filter(|(kinds, _)| super::is_built_in(live.group()) && kinds.split(' ').any(|it| it == live.kind()));
    let mut fields: Vec<_> = of_kind.flat_map(|(_, fields)| fields.split(' ')).collect();
    let both_have = |pointer| [live, planned].iter().all(|it| !it.text(pointer).is_empty());
    match (live.group(), live.kind()) {
        ("", "ConfigMap" | "Secret") if live.flag("/immutable") => {
            fields.extend(["/data", "/binaryData", "/immutable"])
        }
        ("", "PersistentVolumeClaim") if both_have("/spec/storageClassName") => fields.push("/spec/storageClassName"),
        ("", "Service") if planned.text("/spec/clusterIP") == "None" || both_have("/spec/clusterIP") => {
            fields.extend((live.text("/spec/type") != "ExternalName").then_some("/spec/clusterIP"))
        }
        _ => {}
    }
    let differs = |field: &&str| {
        let (pointer, default) = field.split_once('=').unwrap_or((field, ""));
        let [before, after] =
            [live, planned].map(|it| Some(it.at(pointer).clone()).filter(|it| !it.is_null()).unwrap_or(default.into()));
        is_different(&before, &after)
    };
    let mut paths: Vec<_> = fields
        .into_iter()
        .filter(differs)
        .map(|it| it.split('=').next().unwrap_or(it)[1..].replace('/', "."))
        .collect();
    let [before, after] = [live, planned].map(claim_templates);
    if live.group() == "apps" && is_different(&before, &after) {
        paths.push("spec.volumeClaimTemplates".into());
    }
    paths
}

/// An empty value is the same as none.
fn is_different(before: &Value, after: &Value) -> bool {
    let is_empty = |value: Option<&Value>| {
        value.is_none_or(|it| {
            it.is_null()
                || *it == ""
                || it.entries("").count() + it.items("").len() == 0 && (it.is_object() || it.is_array())
        })
    };
    diff(before, after).iter().any(|it| !(is_empty(it.before.as_ref()) && is_empty(it.after.as_ref())))
}

fn claim_templates(set: &Value) -> Value {
    let essence = |it: &Value| {
        let (spec, metadata) = (&it["spec"], &it["metadata"]);
        serde_json::json!({
            "name": it.name(), "labels": metadata["labels"], "annotations": metadata["annotations"], "class": spec["storageClassName"],
            "modes": spec["accessModes"], "size": amount(spec.at("/resources/requests/storage")),
        })
    };
    set.items("/spec/volumeClaimTemplates").iter().map(essence).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_real_change_of_such_a_field_counts() {
        let claim = |size: &str| json!({"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": {"resources": {"requests": {"storage": size}}}}]});
        for (api, kind, before, after, expected) in [
            (
                "apps/v1",
                "Deployment",
                json!({"selector": {"matchLabels": {"a": "1"}}}),
                json!({"selector": {"matchLabels": {"a": "2"}}}),
                "spec.selector",
            ),
            ("apps/v1", "Deployment", json!({"replicas": 1}), json!({"replicas": 2}), ""),
            ("apps/v1", "StatefulSet", json!({}), json!({"podManagementPolicy": "OrderedReady"}), ""),
            (
                "apps/v1",
                "StatefulSet",
                json!({}),
                json!({"podManagementPolicy": "Parallel"}),
                "spec.podManagementPolicy",
            ),
            ("apps/v1", "StatefulSet", claim("1Gi"), claim("1024Mi"), ""),
            ("apps/v1", "StatefulSet", claim("1Gi"), claim("2Gi"), "spec.volumeClaimTemplates"),
            ("v1", "Service", json!({}), json!({"clusterIP": "None"}), "spec.clusterIP"),
            ("v1", "Service", json!({"clusterIP": "10.0.0.9"}), json!({}), ""),
            ("example.io/v1", "Job", json!({"template": 1}), json!({"template": 2}), ""),
        ] {
            let [before, after] = [before, after].map(|spec| json!({"apiVersion": api, "kind": kind, "spec": spec}));
            assert_eq!(changed(&before, &after).join(" "), expected, "{before} to {after}");
        }
    }
}
