//! Kubernetes' version skew policy: no kubelet newer than the API server, or too far behind it, and no minor skipped.

mod components;

use super::{Layout, Member};
use crate::base::text::some_of;
use crate::object::KubeVersion;
use crate::plan::{Code, Finding, Severity};

/// The newest API server that a kubelet, or kube-proxy, works with.
fn newest_server(kubelet: u32) -> u32 {
    kubelet + if kubelet < 25 { 2 } else { 3 }
}

/// The newest API server once the control plane has made its next move.
fn next_server(layout: &Layout, target: &KubeVersion) -> Option<u32> {
    layout.server_minors().map(|(oldest, newest)| newest.max(oldest + u32::from(target.minor > oldest)))
}

/// A finding about the nodes that are `wanted` with their minor version, if there are any.
fn about(layout: &Layout, wanted: impl Fn(&Member, Option<u32>) -> bool, what: &str, hint: &str) -> Option<Finding> {
    let is_wanted = |member: &&Member| wanted(member, member.kubelet.as_ref().map(|kubelet| kubelet.minor));
    let members: Vec<_> = layout.members.iter().filter(is_wanted).collect();
    let names = some_of(members.iter().map(|member| format!("{} ({})", member.name(), member.version)), 5);
    let finding = Finding::new(Code::VersionSkew, format!("{what}: {names}"), hint);
    (!members.is_empty()).then(|| finding.about(members.iter().map(|member| &member.id)))
}

/// What is wrong however the cluster is upgraded.
fn common(layout: &Layout, target: &KubeVersion) -> Vec<Finding> {
    let hint = "a node that has no kubelet yet must join or be deleted first";
    let mut findings =
        Vec::from_iter(about(layout, |_, minor| minor.is_none(), "kubelets give no known version", hint));
    let Some((server, (oldest, newest))) = layout.server_version().zip(layout.server_minors()) else {
        let message = format!("the API server gives no known version: {:?}", layout.server);
        findings.push(Finding::new(Code::VersionSkew, message, "check that --kube-context names the right cluster"));
        return findings;
    };
    let behind = if oldest < server.minor { format!("one is at 1.{oldest}") } else { layout.describe_server() };
    let what = format!("kubelets are newer than the API server ({behind})");
    // The control plane is upgraded node by node, each kubelet after its own server.
    let is_ahead = |member: &Member, minor| minor > Some(if member.is_control_plane() { newest } else { oldest });
    findings.extend(about(layout, is_ahead, &what, "upgrade the API server first"));
    if layout.emulated.is_some() && target.minor > server.minor {
        let message = format!("the API server is {}, and the skew policy goes by that", layout.describe_server());
        let hint = format!("raise its --emulated-version before any kubelet goes past {server}");
        findings.push(Finding::new(Code::VersionSkew, message, hint).at(Severity::Warning));
    }
    if layout.is_managed() && layout.emulated.is_none() && target.minor == server.minor && target.patch > server.patch {
        let message = format!("kubelets at {target} would be of a newer patch version than the API server ({server})");
        let hint = "Kubernetes allows that, but a provider may not; have it upgrade the control plane first";
        findings.push(Finding::new(Code::VersionSkew, message, hint).at(Severity::Warning));
    }
    // Pools may well go to a version that the control plane has passed.
    let is_past = |member: &Member| member.kubelet.as_ref().is_none_or(|kubelet| kubelet.minor > target.minor);
    if server.minor > target.minor && layout.members.iter().all(is_past) {
        let message = format!("{target} is older than the cluster, which is at {server}");
        findings.push(Finding::new(Code::VersionDowngrade, message, "Kubernetes cannot be downgraded; check --to"));
    }
    findings
}

fn too_old(layout: &Layout, server: u32) -> Option<Finding> {
    let what = format!("kubelets are too old for an API server at 1.{server}");
    let hint = "upgrade these nodes before the control plane goes on";
    about(layout, |_, minor| minor.is_some_and(|minor| newest_server(minor) < server), &what, hint)
}

fn via_flags(minors: &[u32]) -> String {
    minors.iter().map(|minor| format!("--via 1.{minor}")).collect::<Vec<_>>().join(" ")
}

/// For an upgrade by any means, whose next move may be the control plane's.
pub fn for_check(layout: &Layout, target: &KubeVersion, via: &[KubeVersion]) -> Vec<Finding> {
    let mut findings = common(layout, target);
    findings.extend(next_server(layout, target).and_then(|next| too_old(layout, next)));
    findings.extend(components::for_check(layout, target, via));
    let stops: Vec<_> = layout.minors_before(target).collect();
    if stops.iter().any(|minor| via.iter().all(|stop| stop.minor != *minor)) {
        let message = format!("{target} is {} minor versions away, and each is a step of its own", stops.len() + 1);
        let hint = format!("give `chartup cluster upgrade` the stops: {}", via_flags(&stops));
        findings.push(Finding::new(Code::VersionSkip, message, hint));
    }
    findings
}

/// For our own upgrade, which brings every pool to each stop before the control plane goes on.
pub fn for_upgrade(layout: &Layout, target: &KubeVersion, via: &[KubeVersion]) -> Vec<Finding> {
    let mut findings = common(layout, target);
    let unnamed: Vec<_> =
        layout.minors_before(target).filter(|minor| via.iter().all(|it| it.minor != *minor)).collect();
    if !unnamed.is_empty() {
        let message =
            format!("the way to {target} would skip {}", some_of(unnamed.iter().map(|it| format!("1.{it}")), 9));
        let hint = format!("name each stop, with its patch version if the command needs one: {}", via_flags(&unnamed));
        findings.push(Finding::new(Code::VersionSkew, message, hint));
    }
    findings.extend(components::for_upgrade(layout, target));
    let Some(server) = layout.server_version() else { return findings };
    findings.extend(too_old(layout, server.minor).map(|finding| finding.at(Severity::Warning)));
    if layout.is_managed() && target.minor > server.minor {
        let message = format!(
            "kubelets at {target} would be newer than the API server ({}), which has no nodes here",
            layout.describe_server()
        );
        let hint = format!(
            "a managed control plane is the provider's to upgrade: have it taken to 1.{}, then let the pools follow",
            server.minor + 1
        );
        findings.push(Finding::new(Code::VersionSkew, message, hint));
    }
    findings
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::ops::nodes::fleet::samples::{fleet, node, pod, summary};

    /// The first kubelet is the control plane's, unless it is `-`.
    fn layout(server: &str, kubelets: &str) -> Layout {
        let control_plane = json!({"metadata": {"labels": {"node-role.kubernetes.io/control-plane": ""}}});
        let nodes =
            kubelets.split(' ').zip([control_plane, json!({}), json!({})]).filter(|(version, _)| *version != "-");
        Layout::new(server.into(), &nodes.map(|(version, patch)| node("n", version, patch)).collect::<Vec<_>>(), None)
    }

    #[test]
    fn the_policy_holds_at_every_stop() {
        for (server, kubelets, target, via, checked, upgraded) in [
            ("v1.33.1", "v1.33.1 v1.33.0", "1.34", "", "", ""),
            ("v1.33.1", "v1.33.1 v1.33.5", "1.33.5", "", "", ""),
            ("v1.32.1", "v1.32.1 v1.32.1", "1.34", "", "version-skip", "version-skew!"),
            ("v1.32.1", "v1.32.1 v1.32.1", "1.34", "1.33.4", "version-skip", ""),
            ("v1.34.1", "v1.34.1 v1.33.1", "1.34", "1.33.4", "", ""),
            ("v1.33.1", "v1.33.1 v1.34.0", "1.34", "", "version-skew!", "version-skew!"),
            ("v1.33.1", "v1.33.1 v1.31.0", "1.34", "1.32 1.33", "version-skip", ""),
            ("v1.33.1", "v1.33.1 v1.30.0", "1.34", "1.31 1.32 1.33", "version-skew! version-skip", ""),
            ("v1.27.1", "v1.27.1 v1.24.0", "1.25", "", "version-skew!", "version-skew"),
            ("v1.33.1-gke.100", "- v1.33.1-gke.100", "1.34", "", "", "version-skew!"),
            ("v1.34.1-eks-1552ad0", "- v1.33.1-eks-a737599", "1.34", "", "", ""),
            ("v1.34.1+k3s1", "v1.34.1+k3s1 v1.34.1+k3s1", "1.33", "", "version-downgrade!", "version-downgrade!"),
            ("v1.34.3", "- v1.34.1", "1.34.9", "", "version-skew", "version-skew"),
            ("v1.34.3", "- v1.34.1", "1.34.3", "", "", ""),
            ("v1.34.1", "v1.34.1 unknown", "1.34", "", "version-skew!", "version-skew!"),
        ] {
            let (layout, target) = (layout(server, kubelets), target.parse().unwrap());
            let via: Vec<KubeVersion> = via.split_whitespace().map(|stop| stop.parse().unwrap()).collect();
            let found = [for_check(&layout, &target, &[]), for_upgrade(&layout, &target, &via)].map(|it| summary(&it));
            assert_eq!(found, [checked, upgraded], "{server} with {kubelets} to {target}");
        }
    }

    #[test]
    fn a_server_counts_as_the_version_that_it_emulates() {
        for (kubelets, target, checked, upgraded) in [
            ("- v1.33.1", "1.33.5", "", ""),
            ("- v1.34.1", "1.34", "version-skew! version-skew", "version-skew! version-skew version-skew!"),
            ("- v1.33.1", "1.34", "version-skew", "version-skew version-skew!"),
            ("v1.33.1 v1.33.1", "1.35", "version-skew version-skip", "version-skew version-skew!"),
        ] {
            let (layout, target) =
                (Layout { emulated: Some(33), ..layout("v1.34.3", kubelets) }, target.parse().unwrap());
            let found = [for_check(&layout, &target, &[]), for_upgrade(&layout, &target, &[])].map(|it| summary(&it));
            assert_eq!(found, [checked, upgraded], "{kubelets} to {target}");
        }
    }

    #[test]
    fn the_policy_holds_for_what_runs_in_pods() {
        let running = |image: &str, kind: &str, namespace: &str| {
            let (image, flag) = image.split_once(' ').unwrap_or((image, ""));
            let mirror = (kind == "Node").then_some(json!({"kubernetes.io/config.mirror": ""}));
            let owners = json!([{"kind": kind, "name": "owner", "controller": true}]);
            let metadata = json!({"namespace": namespace, "annotations": mirror, "ownerReferences": owners});
            pod("p", "m", json!({"metadata": metadata, "spec": {"containers": [{"image": image, "args": [flag]}]}}))
        };
        let daemon = |image| running(image, "DaemonSet", "kube-system");
        let mirror = |image| running(image, "Node", "kube-system");
        for (pod, target, checked, upgraded) in [
            (daemon("k8s.io/kube-proxy:v1.31.0"), "1.34", "", ""),
            (daemon("k8s.io/kube-proxy:v1.31.0-eksbuild.2"), "1.35", "version-skew!", "version-skew!"),
            (daemon("k8s.io/kube-proxy:v1.32.0"), "1.35", "", ""),
            (daemon("k8s.io/kube-proxy:v1.32.0"), "1.36", "version-skew version-skip", "version-skew! version-skew"),
            (daemon("k8s.io/kube-proxy:v1.35.0"), "1.35", "version-skew!", "version-skew"),
            (daemon("k8s.io/kube-proxy@sha256:1"), "1.35", "not-checked?", "not-checked?"),
            (mirror("gke.io/kube-proxy-amd64:v1.31.0_gke.1"), "1.35", "version-skew!", "version-skew"),
            (mirror("kube-scheduler:v1.33.0"), "1.34", "", ""),
            (mirror("kube-scheduler:v1.33.0"), "1.35", "version-skew!", "version-skew"),
            (mirror("kube-controller-manager:v1.35.0"), "1.35", "version-skew!", "version-skew"),
            (mirror("kube-controller-manager:v1.35.0 --emulated-version=kube=1.34"), "1.35", "", ""),
            (daemon("cloud-controller-manager:v1.32.0"), "1.34", "version-skew", "version-skew"),
            (daemon("hcloud-cloud-controller-manager:v1.20.0"), "1.34", "", ""),
            (running("kube-apiserver:v1.30.0", "ReplicaSet", "tenant"), "1.35", "", ""),
            (mirror("kube-apiserver:v1.33.0"), "1.34", "", ""),
            (mirror("kube-apiserver:v1.33.0"), "1.35", "version-skew! version-skip", "version-skew!"),
            (mirror("kube-apiserver:v1.32.0"), "1.34", "version-skew! version-skip", "version-skew! version-skew"),
        ] {
            let layout = Layout { components: fleet([pod.clone()]).components(), ..layout("v1.34.3", "v1.34.3") };
            let target = target.parse().unwrap();
            let found = [for_check(&layout, &target, &[]), for_upgrade(&layout, &target, &[])].map(|it| summary(&it));
            assert_eq!(found, [checked, upgraded], "{} to {target}", pod["spec"]);
        }
    }
}
