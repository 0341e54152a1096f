//! What must hold before an upgrade goes on.

use std::time::Duration;

use serde_json::Value;

use super::deadline::Deadline;
use crate::base::text::some_of;
use crate::cluster::{ApiResult, Listing, Resource};
use crate::object::{Fields, KubeVersion, ObjectId};
use crate::ops::nodes::fleet::topology::describe;
use crate::ops::nodes::fleet::{Fleet, Part, health, pod};
use crate::runner::Run;
use crate::{Error, Result};

/// The control plane's nodes are ready by now, so its servers have little left to do.
const SERVER_START: Duration = Duration::from_secs(120);

pub async fn server(run: &Run, version: &KubeVersion) -> Result<()> {
    let hint = "no kubelet may be newer than the API server, so upgrade that first";
    let mut deadline = Deadline::new(run, hint).at_most(SERVER_START);
    loop {
        let (answering, emulated) = deadline.ask(|| run.view.server_emulation()).await?;
        let mut reasons = Vec::new();
        if !answering.parse::<KubeVersion>().is_ok_and(|server| server.minor >= version.minor) {
            reasons.push(format!("the API server is at {answering}"));
        }
        if let Some(minor) = emulated.filter(|minor| *minor < version.minor) {
            reasons.push(format!("the API server emulates 1.{minor}"));
        }
        for pod in deadline.ask(|| server_pods(run)).await? {
            let tag = server_tag(&pod).filter(|tag| tag.minor < version.minor);
            reasons.extend(tag.map(|tag| format!("{} is at {tag}", pod.name())));
        }
        if reasons.is_empty() {
            return Ok(());
        }
        deadline.wait(reasons).await?;
    }
}

pub async fn own_servers(run: &Run) -> Result<()> {
    let hint = "the command must upgrade the node's API server, and not only its kubelet";
    let (mut deadline, listing) = (Deadline::new(run, hint).at_most(SERVER_START), Listing::of(&Resource::nodes()));
    loop {
        let nodes = deadline.ask(|| run.view.list(&listing)).await?;
        let lag = |server: &Value| {
            let node = nodes.iter().find(|node| node.name() == pod::node(server))?;
            let (tag, kubelet) = (server_tag(server)?, KubeVersion::of_kubelet(node)?);
            (tag.minor < kubelet.minor).then(|| format!("{} is at {tag}, and its kubelet at {kubelet}", server.name()))
        };
        let reasons: Vec<_> = deadline.ask(|| server_pods(run)).await?.iter().filter_map(lag).collect();
        if reasons.is_empty() {
            return Ok(());
        }
        deadline.wait(reasons).await?;
    }
}

fn server_tag(pod: &Value) -> Option<KubeVersion> {
    pod.text("/spec/containers/0/image").split('@').next()?.rsplit(':').next()?.parse().ok()
}

/// Only one server answers a request. Under kubeadm their pods tell of the others.
async fn server_pods(run: &Run) -> ApiResult<Vec<Value>> {
    run.view.list(&Listing::of(&Resource::pods()).within("kube-system").labelled("component=kube-apiserver")).await
}

pub async fn health(run: &Run, tolerated: &[(ObjectId, i64)]) -> Result<()> {
    let mut deadline = Deadline::new(run, "fix them before more nodes are taken down, or raise --step-timeout");
    loop {
        let parts = [Part::Nodes, Part::Pods, Part::Workloads];
        let mut lacking = deadline.ask(|| Fleet::read(&run.view, &parts)).await?.with(&parts[..2])?.shortfalls();
        lacking.retain(|id, now| !health::is_tolerated(tolerated, id, *now));
        if lacking.is_empty() {
            return Ok(());
        }
        deadline.wait(lacking.iter().map(|(id, shortfall)| health::describe(id, *shortfall)).collect()).await?;
    }
}

pub async fn all_nodes(run: &Run, version: &KubeVersion) -> Result<()> {
    let listing = Listing::of(&Resource::nodes());
    let mut behind = Deadline::new(run, "check that the API server is up").ask(|| run.view.list(&listing)).await?;
    behind.retain(|node| !version.is_reached_by(node) && !node.is_terminating());
    if behind.is_empty() {
        return Ok(());
    }
    let nodes = some_of(behind.iter().map(|node| format!("{} ({})", node.name(), describe(node))), 5);
    Err(Error::new(format!("nodes are still behind: {nodes}"))
        .with_hint("if they have joined meanwhile, their pool still makes nodes of the old version"))
}
