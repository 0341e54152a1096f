//! The rights that a drain needs, asked for before it has cordoned anything.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use serde_json::Value;

use super::obstacles::Obstacles;
use crate::cluster::{Cluster, Resource, Target};
use crate::fleet::ledger::Ledger;
use crate::object::Fields;
use crate::plan::{Code, Finding};
use crate::text::some_of;

pub async fn check(
    cluster: &Cluster,
    nodes: &[&str],
    evicted: &[&Value],
    obstacles: &Obstacles,
    keeps_ledger: bool,
) -> Option<Finding> {
    let mut needs: Vec<(&str, Target, &str)> = Vec::new();
    // A role may name its nodes, but one that names some of many is not worth a request for each.
    needs.extend(nodes.iter().take(20).map(|node| ("patch", Resource::nodes().target("", node), "")));
    let namespaces: BTreeSet<_> = evicted.iter().map(|pod| pod.namespace()).collect();
    needs.extend(namespaces.into_iter().map(|it| ("create", Resource::core("Pod").target(it, ""), "eviction")));
    for id in obstacles.rolled.keys().filter(|id| id.is("apps", "Deployment") || id.is("apps", "StatefulSet")) {
        needs.push(("patch", crate::fleet::workloads(&id.kind).target(&id.namespace, &id.name), ""));
    }
    if keeps_ledger {
        needs.extend(["get", "create", "patch", "delete"].map(|verb| (verb, Ledger::target(), "")));
    }
    let asked: Vec<_> =
        needs.iter().map(|(verb, target, subresource)| cluster.may(verb, target, subresource)).collect();
    let granted = match try_join_all(asked).await {
        Ok(granted) => granted,
        Err(error) => return Some(Finding::not_checked("the user's permissions", error)),
    };
    let describe = |(verb, target, subresource): &(&str, Target, &str)| match subresource.is_empty() {
        true => format!("{verb} {target}"),
        false => format!("{verb} pods/{subresource} in {}", target.namespace),
    };
    let missing: Vec<_> =
        needs.iter().zip(granted).filter(|(_, granted)| !granted).map(|(need, _)| describe(need)).collect();
    let message = format!("the user lacks permission to: {}", some_of(&missing, 10));
    (!missing.is_empty())
        .then(|| Finding::new(Code::Rejected, message, "ask for these, or choose another --kube-context"))
}
