//! The APIs that Kubernetes has stopped serving, from its Deprecated API Migration Guide.

/// The newest minor version that the table is known to be complete for.
pub const KNOWN_UP_TO: u32 = 34;

const FLOW_CONTROL: &str = "FlowSchema PriorityLevelConfiguration";
const ACCESS_REVIEWS: &str =
    "LocalSubjectAccessReview SelfSubjectAccessReview SelfSubjectRulesReview SubjectAccessReview";

/// The first minor version without it, the API, its kinds, and the API that serves them today.
#[rustfmt::skip]
const TABLE: [(u32, &str, &str, &str); 31] = [
    (16, "apps/v1beta1", "Deployment ReplicaSet StatefulSet", "apps/v1"),
    (16, "apps/v1beta2", "DaemonSet Deployment ReplicaSet StatefulSet", "apps/v1"),
    (16, "extensions/v1beta1", "DaemonSet Deployment ReplicaSet", "apps/v1"),
    (16, "extensions/v1beta1", "NetworkPolicy", "networking.k8s.io/v1"),
    (16, "extensions/v1beta1", "PodSecurityPolicy", "Pod Security Admission"),
    (22, "admissionregistration.k8s.io/v1beta1", "MutatingWebhookConfiguration", "admissionregistration.k8s.io/v1"),
    (22, "admissionregistration.k8s.io/v1beta1", "ValidatingWebhookConfiguration", "admissionregistration.k8s.io/v1"),
    (22, "apiextensions.k8s.io/v1beta1", "CustomResourceDefinition", "apiextensions.k8s.io/v1"),
    (22, "apiregistration.k8s.io/v1beta1", "APIService", "apiregistration.k8s.io/v1"),
    (22, "authentication.k8s.io/v1beta1", "TokenReview", "authentication.k8s.io/v1"),
    (22, "authorization.k8s.io/v1beta1", ACCESS_REVIEWS, "authorization.k8s.io/v1"),
    (22, "certificates.k8s.io/v1beta1", "CertificateSigningRequest", "certificates.k8s.io/v1"),
    (22, "coordination.k8s.io/v1beta1", "Lease", "coordination.k8s.io/v1"),
    (22, "extensions/v1beta1", "Ingress", "networking.k8s.io/v1"),
    (22, "networking.k8s.io/v1beta1", "Ingress IngressClass", "networking.k8s.io/v1"),
    (22, "rbac.authorization.k8s.io/v1beta1", "ClusterRole ClusterRoleBinding", "rbac.authorization.k8s.io/v1"),
    (22, "rbac.authorization.k8s.io/v1beta1", "Role RoleBinding", "rbac.authorization.k8s.io/v1"),
    (22, "scheduling.k8s.io/v1beta1", "PriorityClass", "scheduling.k8s.io/v1"),
    (22, "storage.k8s.io/v1beta1", "CSIDriver CSINode StorageClass VolumeAttachment", "storage.k8s.io/v1"),
    (25, "autoscaling/v2beta1", "HorizontalPodAutoscaler", "autoscaling/v2"),
    (25, "batch/v1beta1", "CronJob", "batch/v1"),
    (25, "discovery.k8s.io/v1beta1", "EndpointSlice", "discovery.k8s.io/v1"),
    (25, "events.k8s.io/v1beta1", "Event", "events.k8s.io/v1"),
    (25, "node.k8s.io/v1beta1", "RuntimeClass", "node.k8s.io/v1"),
    (25, "policy/v1beta1", "PodDisruptionBudget", "policy/v1"),
    (25, "policy/v1beta1", "PodSecurityPolicy", "Pod Security Admission"),
    (26, "autoscaling/v2beta2", "HorizontalPodAutoscaler", "autoscaling/v2"),
    (26, "flowcontrol.apiserver.k8s.io/v1beta1", FLOW_CONTROL, "flowcontrol.apiserver.k8s.io/v1"),
    (27, "storage.k8s.io/v1beta1", "CSIStorageCapacity", "storage.k8s.io/v1"),
    (29, "flowcontrol.apiserver.k8s.io/v1beta2", FLOW_CONTROL, "flowcontrol.apiserver.k8s.io/v1"),
    (32, "flowcontrol.apiserver.k8s.io/v1beta3", FLOW_CONTROL, "flowcontrol.apiserver.k8s.io/v1"),
];

#[derive(Debug, PartialEq)]
pub struct Removal {
    pub minor: u32,
    pub replacement: &'static str,
}

/// Each of them that a minor version still serves, as its API and its kind.
pub fn not_yet_removed(minor: u32) -> impl Iterator<Item = (&'static str, &'static str)> {
    TABLE
        .into_iter()
        .filter(move |row| row.0 > minor)
        .flat_map(|(_, api, kinds, _)| kinds.split(' ').map(move |kind| (api, kind)))
}

pub fn removal(api_version: &str, kind: &str) -> Option<Removal> {
    let row = TABLE.iter().find(|(_, api, kinds, _)| *api == api_version && kinds.split(' ').any(|it| it == kind));
    row.map(|&(minor, _, _, replacement)| Removal { minor, replacement })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kinds_of_one_api_go_at_their_own_times() {
        for (api, kind, minor) in [
            ("extensions/v1beta1", "Deployment", Some(16)),
            ("extensions/v1beta1", "Ingress", Some(22)),
            ("storage.k8s.io/v1beta1", "CSIStorageCapacity", Some(27)),
            ("storage.k8s.io/v1beta1", "Storage", None),
            ("policy/v1", "PodDisruptionBudget", None),
        ] {
            assert_eq!(removal(api, kind).map(|removal| removal.minor), minor, "{api} {kind}");
        }
    }

    #[test]
    fn no_replacement_has_been_removed_itself() {
        for (minor, _, kinds, replacement) in TABLE {
            assert!(
                minor <= KNOWN_UP_TO && kinds.split(' ').all(|kind| removal(replacement, kind).is_none()),
                "{kinds}"
            );
        }
    }
}
