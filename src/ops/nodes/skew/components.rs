//! The skew policy for what runs in pods: kube-proxy, and the control plane's parts among themselves.

use std::collections::{BTreeMap, BTreeSet};

use super::{newest_server, next_server};
use crate::base::text::some_of;
use crate::object::KubeVersion;
use crate::ops::nodes::Layout;
use crate::ops::nodes::fleet::component::{API_SERVER, CLOUD_CONTROLLER, Component, PROXY};
use crate::plan::{Code, Finding, Severity};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Skew {
    Unknown,
    /// It is newer than an API server of this minor version.
    Ahead(u32),
    /// It is too old for the API server's next minor version.
    Behind(u32),
    /// It is too old for the target, though not for the next stop.
    LeftBehind(u32),
}

pub fn for_check(layout: &Layout, target: &KubeVersion, via: &[KubeVersion]) -> Vec<Finding> {
    let mut findings = findings(layout, target, |_, _| true);
    if let Some((oldest, newest)) = layout.server_minors()
        && oldest + 1 == newest
        && target.minor > newest
        && via.iter().all(|stop| stop.minor != newest)
    {
        let message = format!("the API servers are at 1.{oldest} and 1.{newest}, so none may go further yet");
        findings.push(Finding::new(Code::VersionSkew, message, format!("finish the upgrade to 1.{newest} first")));
    }
    findings
}

/// The upgrade itself fixes the control plane, and what is static. kube-proxy's DaemonSet it would leave behind.
pub fn for_upgrade(layout: &Layout, target: &KubeVersion) -> Vec<Finding> {
    findings(layout, target, |it, skew| it.name == PROXY && !it.is_static && matches!(skew, Skew::Behind(_)))
}

fn findings(layout: &Layout, target: &KubeVersion, may_block: fn(&Component, Skew) -> bool) -> Vec<Finding> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    let Some(((oldest, _), next)) = layout.server_minors().zip(next_server(layout, target)) else { return Vec::new() };
    let servers = layout.components.iter().filter(|it| it.name == API_SERVER);
    let own_servers: BTreeMap<_, _> = servers.filter_map(|it| Some((&it.node, it.minor?))).collect();
    for component in &layout.components {
        // Beside an API server, it talks to that one.
        let server = own_servers.get(&component.node).copied().unwrap_or(oldest);
        if let Some(skew) = skew(component, server, next, target.minor) {
            groups.entry((component.name, component.minor, skew)).or_default().push(component);
        }
    }
    let finding = |((name, minor, skew), group): ((&str, Option<u32>, Skew), Vec<&Component>)| {
        let owners: BTreeSet<_> = group.iter().map(|it| &it.owner).collect();
        let subject = format!("{name} 1.{} of {}", minor.unwrap_or_default(), some_of(&owners, 3));
        let (fault, hint) = match skew {
            Skew::Unknown => {
                let what = format!("the version of {name} in {}", some_of(&owners, 3));
                return Finding::not_checked(what, "its image's tag gives none").about(owners);
            }
            Skew::Ahead(server) => {
                (format!("is newer than an API server at 1.{server}"), "upgrade the API server first")
            }
            Skew::Behind(server) => (format!("is too old for an API server at 1.{server}"), "upgrade it first"),
            Skew::LeftBehind(server) => {
                (format!("will be too old for an API server at 1.{server}"), "upgrade it on the way, as kubeadm does")
            }
        };
        // Each provider says which versions its cloud controller works with.
        let blocks = name != CLOUD_CONTROLLER
            && !matches!(skew, Skew::LeftBehind(_))
            && group.iter().any(|it| may_block(it, skew));
        let severity = if blocks { Severity::Blocker } else { Severity::Warning };
        Finding::new(Code::VersionSkew, format!("{subject} {fault}"), hint).at(severity).about(owners)
    };
    groups.into_iter().map(finding).collect()
}

/// `server` is the minor version of the one that it talks to, and `next` that of the newest after the next move.
fn skew(component: &Component, server: u32, next: u32, target: u32) -> Option<Skew> {
    let Some(minor) = component.minor else { return Some(Skew::Unknown) };
    let newest = if component.name == PROXY { newest_server(minor) } else { minor + 1 };
    match () {
        () if minor > server => Some(Skew::Ahead(server)),
        () if newest < next => Some(Skew::Behind(next)),
        () if newest < target && component.name == PROXY && !component.is_static => Some(Skew::LeftBehind(target)),
        () => None,
    }
}
